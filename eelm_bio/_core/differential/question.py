"""From the user's question, by the names of the samples' columns, to designs and contrasts.

Groups, covariates and a formula all become a list of the model's terms. From there one path
builds the design, so a model is the same however it was spelt.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Contrast, Design, crossed, label_codes
from eelm_bio._runtime.messages import check_choice, listing, option

from .formula.coefficients import Asked, between_groups, coefficients
from .formula.model import Model, Variable
from .formula.syntax import Call, Name, Node, deparse, parse, quoted
from .groups import Groups, pair_labels, pair_sides
from .linear import LinearModel
from .normalize import GROUP_SHIFTS
from .terms import as_factor, is_number, is_slope, level_name, sample_column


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
    def ranks_by_effect(self) -> bool:
        """No one effect sums up a joint test."""
        return self.prioritize and not self.joint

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
    formula: str = ""
    """The model that is fitted, batches included, as R would take it."""
    notes: tuple[str, ...] = ()
    """Sentences on how the question was read, where that is not plain from the formula."""


def designs_for(question: Question, samples: pd.DataFrame, used: Bools) -> tuple[Bools, list[Test]]:
    """The samples that take part, of those that are `used`, and the tests that answer it."""
    grouping = _Grouping.of(question, samples, used)
    name, taking_part = question.groupby, samples[grouping.used]
    if grouping.groups is not None:
        taking_part = taking_part.assign(**{str(name): grouping.groups})
    if question.design is None:
        model = Model.of_columns([str(name), *question.covariates], taking_part)
    else:
        model = Model.of_formula(question.design, taking_part)
    if grouping.groups is None:
        asked = coefficients(model, _tested_terms(question, model), question.joint)
    else:
        asked = between_groups(model, str(name), grouping.compared)

    batches, replicates = (
        sample_column(taking_part, key) if key else None
        for key in (question.batch_key, question.replicate_key)
    )
    known = Design.of(batches=batches, replicates=replicates)
    joint_name = None
    if question.joint:
        subject = ", ".join(question.coef) or name or model.terms[-1].name.replace("`", "")
        joint_name, together = f"{subject} (joint)", [asked]
    else:
        together = [[*some] for _, some in groupby(asked, lambda a: (a.variables, a.is_level))]
    formula = _formula(model, question, samples, grouping)
    is_pooled = question.group is not None and grouping.pairs is None
    unpooled, tests = label_codes(samples[name][grouping.used]) if is_pooled else None, []
    for some in together:
        design, contrasts = _design(model, some, known, grouping.pairs, question)
        design = replace(design, unpooled=unpooled, technical=known.batches)
        notes = [] if grouping.pairs is None else [_PAIRED_NOTE.format(name)]
        if levels := [each.contrast.name for each in some if each.is_level]:
            notes.append(
                f"A level was tested against zero, and not a difference: {listing(levels)}."
            )
        tests.append(Test(design, contrasts, joint_name, formula, tuple(notes)))
    return grouping.used, tests


_PAIRED_TERMS = "factor(abs({0})) + I({0} > 0)"
_PAIRED_NOTE = (
    "The labels in {!r} were read as pairs, as in MetaboAnalyst: -k and k are one pair, and the "
    "positive samples were compared with the negative ones within pairs."
)


@dataclass(frozen=True)
class _Grouping:
    """How `groupby` divides the samples. All but `used` are for those that take part."""

    used: Bools
    groups: pd.Categorical | None = None
    """None if no groups are compared."""
    compared: Sequence[tuple[int, int]] = ()
    """The codes of each group and its reference."""
    pairs: Ints | None = None
    """Each sample's pair, if the labels run from -n to n."""

    @classmethod
    def of(cls, question: Question, samples: pd.DataFrame, used: Bools) -> Self:
        if question.groupby is None:
            return cls(used)
        whole = sample_column(samples, question.groupby)
        used = used & (label_codes(whole) >= 0)
        column = whole[used]
        labels = None if question.design is not None else _labels_of_pairs(whole, used)
        # In a formula a number is a slope, as it is in R.
        sloped = is_slope(column) or (
            question.design and is_number(column) and column.nunique() > 2
        )
        if labels is None and (question.coef or (sloped and not question.chooses_groups)):
            return cls(used)
        groups = as_factor(column) if labels is None else pair_sides(labels)
        groups, compared = Groups(groups, question.groupby).compared(question)
        used[used] = kept = groups.codes >= 0
        pairs = None if labels is None else label_codes(np.abs(labels[kept]))
        return cls(used, groups[kept], compared, pairs)


def _labels_of_pairs(column: pd.Series, used: Bools) -> Floats | None:
    """Of the samples in use. A pair is still one if a mask takes half of it."""
    labels = pair_labels(column)
    if (given := pair_labels(column[used]) if labels is None else labels) is None:
        return None
    if len(lone := given[~np.isnan(given) & ~np.isin(-given, given)]):
        number = _as_number(column)
        raise ValueError(
            f"The labels in {column.name!r} look like pairs from -n to n, but there is no partner "
            f"for {listing(map(level_name, lone))}. For pairs, pass "
            f"{option('design', '~ ' + _PAIRED_TERMS.format(number))}; for a slope, "
            f"{option('design', f'~ {number}')}."
        )
    return given if labels is None else labels[used]


def _as_number(column: pd.Series) -> str:
    name = quoted(str(column.name))
    return name if is_number(column) else f"as.numeric(as.character({name}))"


def _tested_terms(question: Question, model: Model) -> list[str]:
    """A joint test of a number takes in its powers too."""
    if question.coef or question.groupby is None:
        return question.coef
    own = [term.name for term in model.terms if term.sources == {question.groupby}]
    return own if question.joint and own else [question.groupby]


def _design(
    model: Model, asked: list[Asked], known: Design, pairs: Ints | None, question: Question
) -> tuple[Design, list[Contrast]]:
    """The one way from terms to a design, and the contrasts for its columns."""
    variables = frozenset().union(*(each.variables for each in asked))
    is_level, batches = any(each.is_level for each in asked), _given([known.batches])
    if is_level and batches:
        raise ValueError(
            f"A level cannot be told from the effects of the batches in {question.batch_key!r}. To "
            f"test it against zero, pass {option('batch_key', False)}; and if a batch's samples "
            f"share an error, name the column in {option('replicate_key')}."
        )
    against_zero = is_level or (model.constant is None and not batches)
    # A factor that is only allowed for needs no columns.
    factors = {
        term: term.levels
        for term in model.terms
        if not against_zero and variables.isdisjoint(term.variables) and term.levels is not None
    }
    matrix = model.matrix(term for term in model.terms if term not in factors)
    kept = np.repeat([t not in factors for t in model.terms], [t.width for t in model.terms])
    contrasts = [replace(each.contrast, weights=each.contrast.weights[kept]) for each in asked]

    def design_with(batches: list[Ints]) -> Design:
        if against_zero:
            # A level does not cancel within a unit, so all of a unit's samples are averaged.
            alike, groups = np.zeros(len(matrix), int), _cells(model, variables)
            return Design(None, groups, known.replicates, matrix, None, alike, against_zero=True)
        tested = crossed(*(each.codes for each in sorted(variables, key=lambda each: each.name)))
        allowed = [*batches, *_given([pairs, *factors.values()])]
        return Design.linear(matrix, allowed, tested, _cells(model, variables), known.replicates)

    if against_zero:
        contrasts = [replace(each, sides=None, counts_gaps=False) for each in contrasts]
    design = design_with(batches)
    linear = LinearModel.of(design.matrix, design.batches, against_zero)
    for contrast in contrasts:
        if not linear.can_estimate(contrast.weights):
            raise ValueError(_why_confounded(contrast, design_with([]), question))
    if linear.residual_df < 1:
        raise ValueError(
            f"The design has as many coefficients as its {len(matrix)} samples, so the noise "
            "cannot be measured. Use fewer covariates, or store a number as a number and not as "
            "text."
        )
    return design, contrasts


def _cells(model: Model, variables: frozenset[Variable]) -> Ints | None:
    """The samples that share a variance: the tested factors, crossed with those that they interact
    with as long as most cells keep replicates. The intercept depends on all factors."""
    terms = model.touching(variables) if variables else model.terms
    met = dict.fromkeys(variable for term in terms for variable in term.variables)
    tested = _given([each.levels for each in met if each in variables])
    partners = _given([each.levels for each in met if each not in variables])
    for partner in sorted(partners, key=np.max):
        if np.median(np.bincount(crossed(*tested, partner))) > 1:
            tested.append(partner)
    return crossed(*tested) if tested else None


def _given(codes: list[Ints | None]) -> list[Ints]:
    return [each for each in codes if each is not None and each.any()]


def _why_confounded(contrast: Contrast, unbatched: Design, question: Question) -> str:
    model = LinearModel.of(unbatched.matrix, unbatched.batches, unbatched.against_zero)
    if model.can_estimate(contrast.weights):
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


def _formula(model: Model, question: Question, samples: pd.DataFrame, grouping: _Grouping) -> str:
    """For the `samples` as they were given, so numbers that name groups stand in factor()."""

    def as_categories(name: str) -> Node:
        return Call("factor", (Name(name),), ("",)) if is_number(samples[name]) else Name(name)

    def as_fitted(node: Node) -> Node:
        if isinstance(node, Call) and not node.keywords:
            return replace(node, arguments=tuple(map(as_fitted, node.arguments)))
        if grouping.groups is None or node != Name(name := str(question.groupby)):
            return node
        if grouping.pairs is None:
            return as_categories(name)
        return parse(_PAIRED_TERMS.format(_as_number(samples[name])))

    parts, batch = [as_fitted(model.formula)], question.batch_key
    if batch and not any(
        term.sources == {batch} and term.levels is not None for term in model.terms
    ):
        parts.append(as_categories(batch))
    return "~ " + " + ".join(map(deparse, parts))
