"""From the transitions that MSstats and Skyline list to their precursors."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from eelm_bio._core.arrays import Floats, Ints

from .table import Axis

_LIGHT = ("l", "light", "")
_ROUNDS = 20


def totals(areas: Floats, precursor: Ints) -> Floats:
    """The sum of each precursor's transitions in each run.

    One without a value, such as a truncated peak, counts at its usual share of the sum, which is
    found by iterative proportional fitting. Left out, it would look like a fall of the precursor.
    """
    count = len(precursor)
    members = csr_array((np.ones(count), (np.arange(count), precursor)))
    seen, areas = ~np.isnan(areas), np.nan_to_num(areas)
    sums, by_transition = areas @ members, areas.sum(axis=0)
    found = sums
    for _ in range(0 if seen.all() else _ROUNDS):
        shares = _ratio(by_transition, np.sum(found[:, precursor], axis=0, where=seen))
        lacking, present = (~seen * shares) @ members, (seen * shares) @ members
        found = sums * (1 + _ratio(lacking, present))
    return np.where(seen @ members > 0, found, np.nan)


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)


def set_apart(features: Axis, labels: Sequence[str], keys: Sequence[str]) -> None:
    """A heavy standard is no evidence on the light protein, so its fields name another one."""
    for key in keys:
        pairs = zip(features.fields[key], labels, strict=True)
        features.fields[key] = np.array(
            [name if name is None or x.lower() in _LIGHT else f"{name}_{x}" for name, x in pairs],
            dtype=object,
        )


def identities(names: Sequence[str], values: Floats) -> Ints:
    """One number for all the listings of a precursor, whose name lacks its protein here.

    Where most names recur, they may only count each protein's peptides, so the values must agree.
    """
    codes = np.unique(names, return_inverse=True)[1]
    if 2 * (codes.max() + 1) > len(codes):
        return codes
    return np.unique(
        np.column_stack([codes, np.nan_to_num(values.T)]), axis=0, return_inverse=True
    )[1].ravel()
