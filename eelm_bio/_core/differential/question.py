"""From the user's question, by the names of the samples' columns, to designs and contrasts.

Groups, covariates and a formula all become a list of the model's terms. From there one path
builds the design, so a model is the same however it was spelt.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Contrast, Design, crossed, indicators, label_codes
from eelm_bio._runtime.messages import check_choice, listing, option, warn

from .linear import LinearModel
from .normalize import GROUP_SHIFTS
from .terms import (
    Term,
    as_factor,
    between_groups,
    complete_column,
    is_number,
    is_slope,
    level_name,
    sample_column,
)

# All pairs of 45 groups. More than that is a column of identifiers, not of conditions.
MOST_CONTRASTS = 1000


@dataclass(frozen=True)
class Question:
    """The fields are arguments of `tl.differential_test`."""

    groupby: str | None
    group: Any
    reference: Any
    contrasts: Any
    covariates: list[str]
    design: str | None
    coef: list[str]
    batch_key: str | None
    replicate_key: str | None
    min_effect: float
    normalize: bool
    group_shift: str
    prioritize: bool
    joint: bool

    def __post_init__(self) -> None:
        group, design, coef = option("groupby"), option("design"), option("coef")
        if self.groupby is None and self.design is None:
            raise ValueError(f"Name the samples' column to test in {group}, or give a {design}.")
        if self.design is None and self.coef:
            raise ValueError(f"{coef} names a term of a formula. Give that formula in {design}.")
        if self.design is not None and self.covariates:
            raise ValueError(
                f"Drop {option('covariates')}, and add them to the formula in {design}."
            )
        if self.contrasts is not None and (self.group, self.reference) != (None, None):
            raise ValueError(f"Choose the groups with {option('contrasts')} or by name, not both.")
        if self.chooses_groups and (self.groupby is None or self.coef):
            raise ValueError(f"To compare groups, name their column in {group}, and drop {coef}.")
        if not isinstance(self.min_effect, Real) or not 0 <= self.min_effect < np.inf:
            raise ValueError(
                f"{option('min_effect', self.min_effect)} must be 0 or more, such as 1 for a "
                "twofold change."
            )
        check_choice("group_shift", self.group_shift, GROUP_SHIFTS)
        if self.group_shift == "remove" and not self.normalize:
            raise ValueError(f"{option('normalize', False)} removes no shift. Drop it.")
        if self.groupby in self.covariates:
            raise ValueError(
                f"{self.groupby!r} is what is tested. Drop it from {option('covariates')}."
            )

    @property
    def every_pair(self) -> bool:
        asked = self.contrasts
        return asked is None or list(map(str, [asked] if isinstance(asked, str) else asked)) == [
            "all"
        ]

    @property
    def chooses_groups(self) -> bool:
        return any(given is not None for given in (self.group, self.reference, self.contrasts))


def as_names(given: str | Sequence[str] | None) -> list[str]:
    names = [] if given is None else [given] if np.isscalar(given) else [*dict.fromkeys(given)]
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"Columns and coefficients go by their names, not by {given!r}.")
    return list(map(str, names))


@dataclass(frozen=True)
class Test:
    """A design, and contrasts that all concern the same variables."""

    design: Design
    contrasts: list[Contrast]
    joint_name: str | None = None
    """If the contrasts are tested together, what the table calls that test."""


def designs_for(question: Question, samples: pd.DataFrame, used: Bools) -> tuple[Bools, list[Test]]:
    """The samples that take part, of those that are `used`, and the tests that answer it."""
    samples, used, pairs = _with_groups(question, samples, used)
    if question.design is None:
        terms, asked = _from_columns(question, samples, pairs)
    else:
        from .formula import FormulaModel  # formulaic is slow to import.

        model, name = FormulaModel.of(question.design, samples), question.groupby
        terms = model.terms
        if pairs:
            asked = [(frozenset({str(name)}), model.between(str(name), *pair)) for pair in pairs]
        else:
            asked = model.coefficients(question.coef or as_names(name))
    known = Design.of(
        batches=sample_column(samples, question.batch_key) if question.batch_key else None,
        replicates=sample_column(samples, question.replicate_key)
        if question.replicate_key
        else None,
    )
    if question.joint:
        variables = frozenset().union(*(each for each, _ in asked))
        test = _test(terms, variables, [each for _, each in asked], samples, known, question)
        name = ", ".join(question.coef) or question.groupby or ":".join(sorted(variables))
        return used, [replace(test, joint_name=f"{name or 'Intercept'} (joint)")]
    tests = [
        _test(terms, variables, [contrast for _, contrast in contrasts], samples, known, question)
        for variables, contrasts in groupby(asked, key=lambda pair: pair[0])
    ]
    return used, tests


def _test(
    terms: list[Term],
    variables: frozenset[str],
    contrasts: list[Contrast],
    samples: pd.DataFrame,
    known: Design,
    question: Question,
) -> Test:
    """The one way from terms to a design. `contrasts` weigh the columns of all the terms."""
    if not variables:
        matrix = np.hstack([term.columns for term in terms])
        alike = np.zeros(len(samples), int)
        return Test(Design(None, None, known.replicates, matrix, None, alike, True), contrasts)
    is_factor = [term.levels is not None and not term.variables & variables for term in terms]
    factors = [term.levels for term in terms if not term.variables & variables]
    levels = [term.levels for term in terms if term.variables <= variables]
    kept = np.repeat(np.logical_not(is_factor), [term.columns.shape[1] for term in terms])
    matrix = np.hstack([term.columns for term in terms])[:, kept]
    contrasts = [replace(each, weights=each.weights[kept]) for each in contrasts]
    tested = crossed(*(pd.factorize(samples[name])[0] for name in variables))
    groups = crossed(*known_levels) if (known_levels := _given(levels)) else None

    def design_with(batches: Ints | None) -> Design:
        return Design.linear(matrix, _given([batches, *factors]), tested, groups, known.replicates)

    design = design_with(known.batches)
    model = LinearModel.of(design.matrix, design.batches)
    for contrast in contrasts:
        if not model.can_estimate(contrast.weights):
            raise ValueError(_why_confounded(contrast, design_with(None), question))
    if model.residual_df < 1:
        raise ValueError(
            f"The design has as many coefficients as its {len(samples)} samples, so the noise "
            "cannot be measured. Use fewer covariates, or store a number as a number and not as "
            "text."
        )
    return Test(design, contrasts)


def _given(codes: list[Ints | None]) -> list[Ints]:
    return [each for each in codes if each is not None and each.any()]


def _why_confounded(contrast: Contrast, unbatched: Design, question: Question) -> str:
    if LinearModel.of(unbatched.matrix, unbatched.batches).can_estimate(contrast.weights):
        return (
            f"{contrast.name!r} cannot be told from a difference between the batches in "
            f"{question.batch_key!r}, since it does not vary within them. If these are runs of "
            f"one sample, name the column in {option('replicate_key')}. To test anyway: "
            f"{option('batch_key', False)}."
        )
    others = listing(question.covariates) if question.design is None else "the other terms"
    return (
        f"{contrast.name!r} cannot be told from the effect of {others}: they go together in "
        "these samples. Leave one out. If a column names units that were sampled repeatedly, "
        f"give it as {option('replicate_key')}."
    )


def _from_columns(
    question: Question, samples: pd.DataFrame, pairs: list[tuple[int, int]]
) -> tuple[list[Term], list[tuple[frozenset[str], Contrast]]]:
    """As the formula `~ groupby + covariates`, without a column for each level of a factor."""
    name = str(question.groupby)
    column, variables = complete_column(samples, name), frozenset({name})
    columns = indicators(column.cat.codes.to_numpy(int)) if pairs else _as_column(column)
    terms = [Term.of(variables, columns)]
    for other in (complete_column(samples, each) for each in question.covariates):
        own = frozenset({str(other.name)})
        if is_number(other):
            terms.append(Term.of(own, _as_column(other)))
        else:
            terms.append(Term(own, np.empty((len(other), 0)), other.cat.codes.to_numpy(int)))
    unit = np.eye(columns.shape[1], sum(term.columns.shape[1] for term in terms))
    contrasts = [between_groups(column, a, b, unit[a] - unit[b]) for a, b in pairs]
    return terms, [(variables, each) for each in contrasts or [Contrast(name, unit[0])]]


def _as_column(numbers: pd.Series) -> Floats:
    return numbers.to_numpy(float)[:, None]


def _with_groups(
    question: Question, samples: pd.DataFrame, used: Bools
) -> tuple[pd.DataFrame, Bools, list[tuple[int, int]]]:
    """The samples that take part, with `groupby` as a factor if its groups are compared; which
    they are; and the pairs of a group and its reference, as codes of that factor."""
    if question.groupby is None:
        return samples[used], used, []
    column = sample_column(samples, question.groupby)
    used = used & (label_codes(column) >= 0)
    column = column[used]
    # In a formula a number is a slope, as it is in R.
    sloped = is_slope(column) or (question.design and is_number(column) and column.nunique() > 2)
    if question.coef or (sloped and not question.chooses_groups):
        return samples[used], used, []
    factor, pairs = _Groups(as_factor(column), question.groupby).compared(question)
    used[used] = kept = factor.codes >= 0
    return samples[used].assign(**{question.groupby: factor[kept]}), used, pairs


@dataclass(frozen=True)
class _Groups:
    factor: pd.Categorical
    column: str

    @property
    def names(self) -> list[str]:
        return [level_name(level) for level in self.factor.categories]

    def __str__(self) -> str:
        return f"the column {self.column!r} has {listing(self.names, 20)}."

    def compared(self, question: Question) -> tuple[pd.Categorical, list[tuple[int, int]]]:
        """Each sample's group, or none for one that is left out; and the pairs to compare."""
        factor, reference = self.factor, question.reference
        if reference == "rest" and "rest" not in self.names:
            reference = None
        if len(self.names) < 2:
            raise ValueError(f"The test compares two groups or more, but {self}")
        if question.group is not None:
            factor, pairs = self._one_pair(question.group, reference), [(1, 0)]
        elif reference is not None:
            base = self._code(reference)
            pairs = [(other, base) for other in self._replicated() if other != base]
        elif question.every_pair:
            pairs = [(later, first) for first, later in combinations(self._replicated(), 2)]
        else:
            pairs = self._named_pairs(question.contrasts)
        _Groups(factor, self.column)._check(pairs)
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

    def _check(self, pairs: list[tuple[int, int]]) -> None:
        if not pairs:
            raise ValueError(f"The test needs two groups of 2 samples or more, but {self}")
        if len(pairs) > MOST_CONTRASTS:
            raise ValueError(
                f"That makes {len(pairs):,} contrasts, and the limit is {MOST_CONTRASTS:,}. Name a "
                f"{option('reference')}, or the pairs in {option('contrasts')}."
            )
        names, sizes = self.names, self.factor.value_counts().to_numpy()
        for first, second in pairs:
            if first == second or min(sizes[first], sizes[second]) < 2:
                raise ValueError(
                    "The test needs two different groups of 2 samples or more. "
                    f"{names[first]!r} has {sizes[first]} and {names[second]!r} has "
                    f"{sizes[second]}."
                )
