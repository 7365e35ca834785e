"""Which groups of a column are compared, and the pairs that labels of -n to n stand for."""

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Floats
from eelm_bio._core.design import label_codes
from eelm_bio._runtime.messages import listing, option, warn

from .formula.coefficients import MOST_CONTRASTS, pairs_to_test
from .terms import is_slope, level_name

if TYPE_CHECKING:
    from .question import Question

# Of the labels -n to n. Samples get lost, but measurements seldom fill so many places once each.
_LEAST_PAIR_LABELS = 0.75


def pair_labels(column: pd.Series) -> Floats | None:
    """The labels as numbers, if they run from -n to n without 0 or a repeat; NaN for a blank.

    That is how MetaboAnalyst marks pairs: -k and k are one. A few labels may be lacking.
    """
    given = label_codes(column) >= 0
    numbers = pd.to_numeric(column.astype(str), errors="coerce").to_numpy(float, na_value=np.nan)
    labels = numbers[given]
    if len(labels) < 4 or not np.isfinite(labels).all() or (labels % 1).any() or not labels.all():
        return None
    n_pairs = np.isin(-labels, labels).sum() // 2
    filled = len(labels) / (2 * np.abs(labels).max())
    if len(set(labels)) < len(labels) or n_pairs < 2 or filled < _LEAST_PAIR_LABELS:
        return None
    return numbers


def pair_sides(labels: Floats) -> pd.Categorical:
    """The two groups of `pair_labels`."""
    codes = np.select([labels < 0, labels > 0], [0, 1], -1)
    return pd.Categorical.from_codes(codes, ["negative", "positive"])


def as_groups(column: pd.Series) -> pd.Series | None:
    """The groups that the test would compare; None for a measurement, which gets a slope."""
    if (labels := pair_labels(column)) is not None:
        return pd.Series(pair_sides(labels), column.index, name=column.name)
    return None if is_slope(column) else column


@dataclass(frozen=True)
class Groups:
    factor: pd.Categorical
    column: str

    @property
    def names(self) -> list[str]:
        return [level_name(level) for level in self.factor.categories]

    def __str__(self) -> str:
        return f"the column {self.column!r} has {listing(self.names, 20)}."

    def compared(self, question: "Question") -> tuple[pd.Categorical, list[tuple[int, int]]]:
        """Each sample's group, or none for one that is left out; and the pairs to compare."""
        factor, reference = self.factor, question.reference
        if reference == "rest" and "rest" not in self.names:
            reference = None
        if len(self.names) < 2:
            raise ValueError(f"The test compares two groups or more, but {self}")
        everyone = range(len(self.names))
        if question.group is not None:
            factor, pairs = self._one_pair(question.group, reference), [(1, 0)]
        elif reference is not None:
            base = self._code(reference)
            others = everyone if question.joint else self._replicated()
            pairs = [(other, base) for other in others if other != base]
        elif question.every_pair and question.joint:
            pairs = pairs_to_test(len(everyone), every_pair=True)
        elif question.every_pair:
            pairs = [(later, first) for first, later in combinations(self._replicated(), 2)]
        else:
            pairs = self._named_pairs(question.contrasts)
        Groups(factor, self.column)._check(pairs, least=1 if question.joint else 2)
        return factor, pairs

    def _code(self, name: Any) -> int:
        for at, level in enumerate(self.factor.categories):
            if str(name) in (str(level), level_name(level)) or (
                np.isscalar(name) and name == level
            ):
                return at
        if isinstance(name, bool) and str(name).upper() in self.names:  # As a sheet spells it.
            return self.names.index(str(name).upper())
        raise ValueError(f"There is no group {name!r}: {self}")

    def _replicated(self) -> list[int]:
        sizes = self.factor.value_counts().to_numpy()
        if (sizes > 1).sum() > 1 and (sizes == 1).any():
            alone = [name for name, size in zip(self.names, sizes, strict=True) if size == 1]
            warn(f"Groups of one sample are not compared: {listing(alone)}.")
        return np.flatnonzero(sizes > 1).tolist()

    def _one_pair(self, group: Any, reference: Any) -> pd.Categorical:
        """Other groups are left out; without a reference, they are pooled to be it."""
        codes, names, chosen = self.factor.codes, self.names, self._code(group)
        others = [*range(len(names))] if reference is None else [self._code(reference)]
        others = [code for code in others if code != chosen]
        if not others:
            raise ValueError(f"The test needs two different groups, and got {group!r} twice.")
        rest = "others" if names[chosen] == "rest" else "rest"
        codes = np.select([codes == chosen, np.isin(codes, others)], [1, 0], -1)
        return pd.Categorical.from_codes(
            codes, [names[others[0]] if len(others) == 1 else rest, names[chosen]]
        )

    def _named_pairs(self, contrasts: Any) -> list[tuple[int, int]]:
        contrasts = [contrasts] if isinstance(contrasts, str) else contrasts
        if len(contrasts) == 2 and all(
            np.isscalar(name) and " vs " not in str(name) for name in contrasts
        ):
            contrasts = [contrasts]
        pairs = []
        for given in contrasts:
            pair = given.split(" vs ") if isinstance(given, str) else given
            if np.isscalar(pair) or len(pair) != 2:
                raise ValueError(
                    f"{given!r} is no contrast. Give 'all', or pairs of a group and its reference "
                    f"such as '{self.names[1]} vs {self.names[0]}'."
                )
            pairs.append((self._code(pair[0]), self._code(pair[1])))
        return list(dict.fromkeys(pairs))

    def _check(self, pairs: list[tuple[int, int]], least: int) -> None:
        if not pairs:
            counts = zip(self.names, self.factor.value_counts(), strict=True)
            raise ValueError(
                f"The test needs two groups of 2 samples or more, but the column {self.column!r} "
                f"has {listing(f'{name} ({size})' for name, size in counts)}."
            )
        if len(pairs) > MOST_CONTRASTS:
            raise ValueError(
                f"That makes {len(pairs):,} contrasts, and the limit is {MOST_CONTRASTS:,}. Name a "
                f"{option('reference')}, or the pairs in {option('contrasts')}."
            )
        names, sizes = self.names, self.factor.value_counts().to_numpy()
        for first, second in pairs:
            if first == second or min(sizes[first], sizes[second]) < least:
                raise ValueError(
                    "The test needs two different groups of 2 samples or more. "
                    f"{names[first]!r} has {sizes[first]} and {names[second]!r} has "
                    f"{sizes[second]}."
                )
