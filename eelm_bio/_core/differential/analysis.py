"""The test from start to end, on arrays of samples by features with NaN at the gaps.

1. Put the values on a scale where effects add up, and take out the samples' offsets (`normalize`).
2. Average the replicates of each biological unit (`replicates`).
3. Fit each feature's linear model, and moderate its variance (`fit`).
4. For each contrast, join the measured values with the evidence of the gaps (`differences`).
5. Shrink the effects. Only this step learns from the other features' changes (`shrinkage`).

Complete data get limma's results. What is ours grows with the share of gaps, and has no switch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from eelm_bio._core.aggregate.support import Support
from eelm_bio._core.arrays import Floats, Ints, placed
from eelm_bio._core.design import Contrast, Design
from eelm_bio._core.order import content_order
from eelm_bio._core.qc import SampleQC, judge_samples
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.memory import require_memory

from . import normalize
from .counts import poisson_variances
from .differences import Differences
from .ebayes import FEWEST_FEATURES
from .fit import Fit, KnownNoise
from .offsets import Offsets
from .replicates import Averaging, averagings
from .shrinkage import EffectPrior

if TYPE_CHECKING:
    from .question import Question, Test

_COPIES = 9
_JUDGED_FEATURES = 400
# The work of normalising and of fitting, beside that of one contrast.
_NORMALIZING, _FITTING = 1, 3


@dataclass(frozen=True)
class Result:
    """Of one contrast, or of all together."""

    differences: Differences
    shrunk: Floats
    largest: Ints | None = None
    """In a joint test, the contrast whose effect each feature shows."""


@dataclass(frozen=True)
class Applied:
    """Which parts of the method had something to do."""

    moderation: bool = False
    precisions: bool = False
    weights: bool = False
    skew: bool = False
    selection: bool = False
    gap_counts: bool = False
    absences: bool = False
    f_test: bool = False

    def __or__(self, other: Applied) -> Applied:
        return Applied(*(a or b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Analysis:
    offsets: Offsets | None
    tested: Floats
    """The values on the tested scale, less the offsets."""
    results: list[Result]
    qc: SampleQC
    """Samples that fail it stay in the test, since leaving data out is the analyst's to decide."""
    applied: Applied


def work_of(test: Test) -> float:
    """The sum of what `analyse` passes to `advance`."""
    return _NORMALIZING + _FITTING + len(test.contrasts)


def analyse(
    values: Floats,
    value_type: ValueType,
    support: Support | None,
    question: Question,
    test: Test,
    advance: Callable[[float], None],
) -> Analysis:
    """`values` are in the data's own units."""
    require_memory(_COPIES * values.nbytes, "The test", "Test a subset of the features.")
    normalize.check_finite(values)
    samples, features = content_order(value_type.working.in_log2(values))
    values, design = values[samples].take(features, axis=1), test.design.take(samples)
    contrasts = [
        each if each.sides is None else replace(each, sides=each.sides[:, samples])
        for each in test.contrasts
    ]
    averaged = [] if design.replicates is None else averagings(design, contrasts, question.joint)
    if averaged and all(each.within for each in averaged):  # Then the units are batches.
        design = replace(design, strata=design.replicates)

    offsets, tested, known = _normalized(values, value_type, question, design, contrasts)
    advance(_NORMALIZING)

    fitted = tested
    if support is not None and not known.skewed:
        support = support.take(samples, features)
        known = replace(known, errors=support.se**2)
        # Whether a run finds a protein at all follows its precursors' sum, and not their mean.
        fitted = tested + np.log2(support.usual_number) * (not design.against_zero)

    differences, applied, f_test = [], Applied(), np.full(len(features), np.nan)
    for present, fit in _fits(fitted, known, design, contrasts, averaged, advance):
        for at in range(len(fit.contrasts)):
            found = Differences.of(fit, at, question.min_effect)
            differences.append(placed(found, present, len(features)))
            advance(1)
        if question.joint and not question.min_effect and 1 < len(contrasts) == len(fit.contrasts):
            f_test[present] = fit.f_test()
        applied |= _applied_in(fit)
    applied |= Applied(
        absences=any(each.absent.any() for each in differences), f_test=not np.isnan(f_test).all()
    )
    if question.joint:
        gap_share = np.isnan(tested).mean(axis=0) * applied.gap_counts
        results = [_shrunk(differences, *Differences.together(differences, f_test, gap_share))]
    else:
        results = [_shrunk([each], each) for each in differences]

    back, n_measured = np.argsort(samples), np.count_nonzero(~np.isnan(tested), axis=1)
    original = design.take(back)
    qc = judge_samples(
        tested[back, :_JUDGED_FEATURES],
        n_measured=n_measured[back],
        groups=original.groups,
        units=original.replicates,
    )
    return Analysis(
        None if offsets is None else replace(offsets, per_sample=offsets.per_sample[back]),
        tested[back].take(np.argsort(features), axis=1),
        [placed(each, features, len(features)) for each in results],
        qc,
        applied,
    )


def _normalized(
    values: Floats,
    value_type: ValueType,
    question: Question,
    design: Design,
    contrasts: Sequence[Contrast],
) -> tuple[Offsets | None, Floats, KnownNoise]:
    if design.against_zero:
        normalize.check_ratios(values, value_type)
    found, offsets, variance, least = None, None, 0.0, None
    if question.normalize and not normalize.why_no_offsets(values, value_type):
        shift = question.group_shift
        found = normalize.estimate_offsets(values, value_type, design, contrasts, shift)
        offsets, variance = found.per_sample, found.variance
    if value_type.scale == "counts":
        least = poisson_variances(normalize.as_counts(values, value_type), offsets, design.groups)
    tested = normalize.on_tested_scale(values, value_type, offsets, design.groups)
    return found, tested, KnownNoise(value_type.scale in ("counts", "proportions"), variance, least)


def _fits(
    tested: Floats,
    known: KnownNoise,
    design: Design,
    contrasts: Sequence[Contrast],
    averaged: Sequence[Averaging],
    advance: Callable[[float], None],
) -> Iterator[tuple[Ints, Fit]]:
    """One for each way of averaging, with the features that have a value in it."""
    work = _FITTING / max(len(averaged), 1)
    for averaging in [*averaged] or (None,):
        values, noise = tested, known
        if averaging is not None:
            values = averaging.means(tested)
            noise = known.for_cells(partial(averaging.variances, ~np.isnan(tested)))
            design, contrasts = averaging.design, averaging.contrasts
        present = np.flatnonzero(~np.isnan(values).all(axis=0))
        if len(present) < values.shape[1]:
            values = values[:, present]
            noise = noise.for_cells(partial(np.take, indices=present, axis=1))
        yield present, Fit.of(values, noise, design, contrasts, lambda share: advance(share * work))


def _applied_in(fit: Fit) -> Applied:
    censored = fit.gap_table is not None
    return Applied(
        moderation=len(fit.means) >= FEWEST_FEATURES,
        precisions=fit.precisions is not None,
        weights=fit.sample_noise is not None,
        skew=bool(fit.skewness.any()),
        selection=censored,
        gap_counts=censored and any(contrast.counts_gaps for contrast in fit.contrasts),
    )


def _shrunk(
    learnt_from: Sequence[Differences], found: Differences, largest: Ints | None = None
) -> Result:
    """A joint test's effects were picked for their size, so its prior is that of all contrasts."""
    effects = np.column_stack([each.effect for each in learnt_from]).ravel()
    prior = EffectPrior.of(effects, np.column_stack([each.z for each in learnt_from]).ravel())
    return Result(
        found, found.effect if prior is None else prior.shrunk(found.effect, found.z), largest
    )
