"""What is known about the samples, as codes and a model matrix.

However a question is put, by groups, covariates, batches or a formula, it becomes one `Design`
and its `Contrast`s. Nothing in them shows how it was spelt, but for the coding of the matrix, on
which no result depends.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.messages import option

# A batch holds several samples, so few are alone in theirs. Whole years of age leave a third of
# 40 people alone, and a tenth of 100.
_MOST_ALONE_SHARE, _MOST_ALONE = 0.1, 2
# Strata may be so fine that only this share of the samples has one to be compared with.
_LEAST_COMPARED = 0.75


@dataclass(frozen=True, eq=False)
class Design:
    """One entry for each sample. Codes count from 0 without a skip; None means not given."""

    batches: Ints | None = None
    """In a linear model, a factor whose means are taken out instead of being columns."""
    groups: Ints | None = None
    """The groups that are compared, each with a variance of its own; -1 for a sample in none.
    Beside an interaction they are its cells."""
    replicates: Ints | None = None
    """Samples that share a code are runs of one biological unit."""
    matrix: Floats | None = None
    """The model matrix. The intercept and the batches need no columns."""
    strata: Ints | None = None
    """Samples that are alike in the factors that are allowed for. Gaps are compared within
    these, and a feature that a whole stratum lacks counts as not measured there."""
    tested: Ints | None = None
    """Samples that share a code are alike in all that is tested."""
    against_zero: bool = False
    """Whether a level is tested, and not a difference. No means are then taken out: `matrix` is
    the whole model, with the intercept's and the factors' columns, and `batches` is None."""
    unpooled: Ints | None = None
    """For normalising: the groups as they were given, before any were pooled as the rest."""
    technical: Ints | None = None
    """For normalising: the batches that were named as such, and so are no baits."""

    @classmethod
    def of(
        cls,
        *,
        batches: Any = None,
        groups: Any = None,
        replicates: Any = None,
        used: Bools | None = None,
    ) -> Self:
        """From labels of any type. Only the samples that are `used` must have a batch."""
        return cls(
            None if batches is None else _batch_codes(batches, used),
            None if groups is None else label_codes(groups),
            None if replicates is None else _own_code_if_missing(label_codes(replicates)),
        )

    @classmethod
    def linear(
        cls,
        matrix: Floats,
        factors: Sequence[Ints],
        tested: Ints,
        groups: Ints | None,
        replicates: Ints | None,
    ) -> Self:
        """The model of `matrix` and the `factors` to allow for, whose order does not matter."""
        factors = sorted(factors, key=np.max, reverse=True)
        strata = next(_strata(factors, tested), None)
        batches = None if strata is None else factors.pop(0)
        if batches is not None:  # What is the same within each batch goes out with its mean.
            factors = [codes for codes in factors if crossed(batches, codes).max() > batches.max()]
        matrix = np.hstack([matrix, *(indicators(codes)[:, 1:] for codes in factors)])
        return cls(batches, groups, replicates, matrix, strata, tested)

    def take(self, samples: Ints | Bools | slice) -> Self:
        """The design of some samples, with the codes closed up."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        taken: dict[str, Any] = {
            name: part[samples] if name == "matrix" else _closed_up(part[samples])
            for name, part in given.items()
            if isinstance(part, np.ndarray)
        }
        return replace(self, **taken)


@dataclass(frozen=True, eq=False)
class Contrast:
    """One combination of a linear model's coefficients."""

    name: str
    weights: Floats
    """For the first columns of the model matrix. The others have none."""
    sides: Bools | None = None
    """The samples of the group, then those of the reference. None for a slope or an interaction."""
    counts_gaps: bool = True
    """False beside an interaction: effects that add up in the values do not in the gap counts."""
    side_names: tuple[str, str] = ("", "")


def _strata(factors: list[Ints], tested: Ints) -> Iterator[Ints]:
    """All factors crossed or, where that leaves too little to compare, those with more levels."""
    for fewest in sorted({codes.max() for codes in factors}):
        strata = crossed(*(codes for codes in factors if codes.max() >= fewest))
        kinds = np.bincount(strata[np.unique(crossed(strata, tested), return_index=True)[1]])
        if strata.max() == factors[0].max() or np.mean(kinds[strata] > 1) >= _LEAST_COMPARED:
            yield strata


def crossed(*columns: Floats | Ints) -> Ints:
    """A code for each combination of values."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def indicators(codes: Ints) -> Floats:
    return (codes[:, None] == np.arange(codes.max() + 1)).astype(float)


def label_codes(labels: Any) -> Ints:
    """Codes in order of appearance, and -1 for None, NaN, NA and blank text."""
    codes: dict[Any, int] = {}
    return np.array(
        [
            -1 if _is_missing(label) else codes.setdefault(label, len(codes))
            for label in np.asarray(labels, object)
        ],
        np.intp,
    )


def natural_order(text: str) -> list[str | float]:
    """A key by which "day 2" comes before "day 10", and "0.5 mM" after "0.25 mM"."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return [float(part) if at % 2 else part for at, part in enumerate(parts)]


def _is_missing(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    equals_itself = label == label  # Neither True nor False for pandas' NA.
    return label is None or not isinstance(equals_itself, bool | np.bool_) or not equals_itself


def _closed_up(codes: Ints) -> Ints:
    return np.where(codes < 0, -1, np.searchsorted(np.unique(codes[codes >= 0]), codes))


def _own_code_if_missing(codes: Ints) -> Ints:
    return np.where(codes < 0, codes.max(initial=-1) + np.cumsum(codes < 0), codes)


def _batch_codes(labels: Any, used: Bools | None) -> Ints:
    codes = label_codes(labels)
    used = np.ones(len(codes), bool) if used is None else used
    name = getattr(labels, "name", None)
    subject = option("batch_key") if name is None else option("batch_key", name)
    if missing := np.count_nonzero(codes[used] < 0):
        raise ValueError(
            f"{subject} has no batch for {missing} samples. Give each one, or leave them out."
        )
    if is_continuous(labels, used):
        raise ValueError(
            f"{subject} looks continuous: it has {len(set(codes[used]))} different numbers for "
            f"{used.sum()} samples, and each would be a batch. A test can allow for it as a "
            "covariate. If the numbers do name batches, write them as text, such as 'b1'."
        )
    return _own_code_if_missing(codes)


def is_continuous(labels: Any, used: Bools) -> bool:
    """Whether these are numbers such as ages or injection order, and not numbers used as names."""
    if str(getattr(labels, "dtype", "")) == "category":
        return False
    labels = np.asarray(labels, object)[used]
    if not all(isinstance(label, Real) for label in labels):
        return False
    numbers, sizes = np.unique(labels.astype(float), return_counts=True)
    alone = int(np.sum(sizes == 1))
    if (numbers % 1).any():
        return bool(alone)
    if (np.diff(numbers) == 1).all():  # Counted off, as patients are, some of whom lack a pair.
        return alone > max(_MOST_ALONE, len(labels) / 2)
    return alone > max(_MOST_ALONE, _MOST_ALONE_SHARE * len(labels))
