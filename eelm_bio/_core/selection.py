"""Which samples or features to use: `mask_obs`, `mask_var` and the filter by valid values."""

from numbers import Real
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Bools, Ints
from eelm_bio._runtime.messages import check_choice, listing, option, term

# Readers set these boolean fields. Such rows are no features of the organism.
FLAGS = ("decoy", "contaminant")
_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def as_selection(given: Any, count: int, axis: str, *, is_column: bool = False) -> Bools:
    """`axis` is "obs" or "var". A column may spell its answers as a sample sheet does."""
    mask, item = np.asarray(given), "sample" if axis == "obs" else "feature"
    if mask.dtype != bool and is_column:
        cells = mask.tolist()
        words = (str(each).strip().lower().removesuffix(".0") for each in cells)
        answers = [_WORDS.get(word) for word in words]
        if unclear := {
            str(cell) for cell, said in zip(cells, answers, strict=True) if said is None
        }:
            raise ValueError(
                f"The column in {option(f'mask_{axis}')} must say TRUE or FALSE for each {item}, "
                f"but has {listing(sorted(unclear))}. Fill in or mend those cells."
            )
        mask = np.array(answers, bool)
    elif mask.dtype == object:  # pandas' nullable booleans.
        mask = np.array(mask.tolist())
    if mask.dtype != bool or mask.shape != (count,):
        raise ValueError(
            f"{option(f'mask_{axis}')} must be {term('True')} or {term('False')} for each of the "
            f"{count} {item}s, or name such a column of {term(axis)}. "
            f"Got {np.asarray(given).dtype} of shape {mask.shape}."
        )
    if count and not mask.any():
        raise ValueError(f"No {item} is left to use: {option(f'mask_{axis}')} marks none.")
    return mask


def with_enough_values(seen: Bools, groups: Ints | None, min_valid: float, mode: str) -> Bools:
    """The features with `min_valid` values, a count or a share, in any group or in all."""
    check_choice("mode", mode, ("any", "all"))
    if not isinstance(min_valid, Real) or not (
        0 <= min_valid < 1 or min_valid % 1 == 0 < min_valid
    ):
        raise ValueError(
            f"{option('min_valid', min_valid)} must be a whole number, or a share below 1."
        )
    groups = np.zeros(len(seen), int) if groups is None else groups
    if not (groups >= 0).any():
        raise ValueError(f"No sample has a value in the column that {option('groupby')} names.")
    counts = np.array([seen[groups == code].sum(axis=0) for code in range(groups.max() + 1)])
    sizes = np.bincount(groups[groups >= 0])[:, None]
    enough = (counts / sizes if min_valid < 1 else counts) >= min_valid
    kept = enough.any(axis=0) if mode == "any" else enough.all(axis=0)
    if not kept.any():
        size = sizes.max() if mode == "any" else sizes.min()
        raise ValueError(
            f"No feature has {min_valid:g} values in {mode} of the groups; the "
            f"{'largest' if mode == 'any' else 'smallest'} has {size} samples. "
            f"Ask for fewer in {option('min_valid')}."
        )
    return kept
