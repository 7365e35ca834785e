"""Which protein each precursor belongs to."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools, Ints
from eelm_bio._core.differential.terms import level_name


@dataclass(frozen=True)
class Grouping:
    names: pd.Index
    """Of the proteins, in the order of their first precursors."""
    protein: Ints
    """For each precursor; -1 if it is left out."""
    unassigned: Bools
    shared: Bools

    @classmethod
    def of(cls, labels: pd.Series, use: Bools) -> Self:
        """`labels` are indexed by the precursors' names. "P1;P2" is a protein group of its own."""
        codes, distinct = pd.factorize(labels)
        typed = [level_name(label).strip() or None for label in distinct.tolist()]
        stripped, names = pd.factorize(np.array(typed, object))
        codes = np.append(stripped, -1)[codes]
        unassigned, use = use & (codes < 0), use & (codes >= 0)
        codes = codes[use]
        shared = np.zeros(len(use), bool)
        shared[use] = _listed_twice(labels.index[use], codes)
        protein = np.full(len(use), -1)
        protein[use & ~shared], kept = pd.factorize(codes[~shared[use]])
        return cls(pd.Index(names[kept], dtype=object), protein, unassigned, shared)


def _listed_twice(precursors: pd.Index, codes: Ints) -> Bools:
    """Some tables repeat a shared precursor under each of its proteins."""
    if precursors.is_unique:
        return np.zeros(len(codes), bool)
    return pd.Series(codes).groupby(precursors.to_numpy()).transform("nunique").to_numpy() > 1
