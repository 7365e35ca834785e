"""The test from start to end, on arrays of samples by features with NaN at the gaps.

1. Put the values on a scale where effects add up, and take out the samples' offsets.
2. Average the replicates of each biological unit.
3. Fit each feature's linear model, and moderate its variance (Smyth 2004).
4. For each contrast, join the t-test of the measured values with the evidence of the gaps.

Complete data get limma's results. What is ours grows with the share of gaps, and has no switch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Contrast, Design
from eelm_bio._core.order import content_order
from eelm_bio._core.qc import SampleQC, judge_samples
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.memory import require_memory

from . import normalize
from .absence import AbsentFeatures
from .counts import poisson_variances
from .ebayes import moderate, moderate_by_bin, noise_skewness, skew_passed_on, without_skew
from .linear import LinearModel, fit_linear, group_weights, membership
from .missing import DEEPEST_GAP, GapEvidence, GapTable, beyond_expected
from .offsets import Offsets
from .ranking import allow_for_drift, pooled_pvalues
from .replicates import averagings

_COPIES = 9
_CONFIDENCE = 0.95
_JUDGED_FEATURES = 400
_TINY, _NO_EFFECT = np.finfo(float).tiny, 1e-6
_GAPPY = 0.05  # From this share of gaps on, the allowances for data with gaps apply in full.
# A feature that one group lacks is taken to lie, there, as low as this quantile of all values.
_FLOOR_QUANTILE = 0.05

_Vectors = TypeVar("_Vectors", bound=Any)


@dataclass(frozen=True)
class Differences:
    """Of one contrast, per feature; NaN where it cannot be tested."""

    effect: Floats
    se: Floats
    ci_low: Floats
    ci_high: Floats
    pvalue: Floats
    absent: Bools
    """Whether one group has no value, in strata where the other has."""


@dataclass(frozen=True)
class Analysis:
    offsets: Offsets | None
    tested: Floats
    """The values on the tested scale, less the offsets."""
    differences: list[Differences]
    qc: SampleQC
    """Samples that fail it stay in the test, since leaving data out is the analyst's to decide."""
    groups_weighted: bool
    """Whether a group was weighted down for its noise."""
    prioritized: bool
    """Whether the likelier changes could gain weight."""


def analyse(
    values: Floats,
    value_type: ValueType,
    design: Design,
    contrasts: Sequence[Contrast],
    *,
    normalized: bool,
    group_shift: str,
    min_effect: float,
    prioritize: bool,
) -> Analysis:
    """`values` are in the data's own units."""
    require_memory(_COPIES * values.nbytes, "The test", "Test a subset of the features.")
    normalize.check_finite(values)
    samples, features = content_order(value_type.working.in_log2(values))
    values, design = values[samples].take(features, axis=1), design.take(samples)
    contrasts = [
        each if each.sides is None else replace(each, sides=each.sides[:, samples])
        for each in contrasts
    ]

    averaged = [] if design.replicates is None else list(averagings(design, contrasts))
    if averaged and all(each.within for each in averaged):  # Then the units are batches.
        design = replace(design, strata=design.replicates)

    if design.against_zero:
        normalize.check_ratios(values, value_type)
    estimate, offsets, added_variance = None, None, 0.0
    if normalized and not normalize.why_no_offsets(values, value_type):
        estimate = normalize.estimate_offsets(values, value_type, design, contrasts, group_shift)
        offsets, added_variance = estimate.per_sample, estimate.variance
    tested, least = normalize.on_tested_scale(values, value_type, offsets, design.groups), None
    if value_type.scale == "counts":
        least = poisson_variances(normalize.as_counts(values, value_type), offsets, design.groups)
    gaps = np.isnan(tested).mean(axis=0)
    gappiness = min(1.0, gaps[gaps < 1].mean() / _GAPPY)
    noise = _Noise(value_type.scale in ("counts", "proportions"), gappiness, added_variance)

    parts = [(*each.apply(tested, least), each.design, each.contrasts) for each in averaged]
    differences, groups_weighted = [], False
    for part, part_least, its_design, its_contrasts in parts or [
        (tested, least, design, contrasts)
    ]:
        present = ~np.isnan(part).all(axis=0)
        if not present.all():
            part = part.compress(present, axis=1)
            part_least = None if part_least is None else part_least.compress(present, axis=1)
        fit = _Fit.of(part, part_least, noise, its_design, its_contrasts)
        groups_weighted |= fit.groups_weighted
        for at, contrast in enumerate(its_contrasts):
            found = _differences(fit, at, contrast, min_effect, prioritize * gappiness)
            differences.append(_placed(found, features[present], len(features)))

    back, n_measured = np.argsort(samples), np.count_nonzero(~np.isnan(tested), axis=1)
    original = design.take(back)
    qc = judge_samples(
        tested[back, :_JUDGED_FEATURES],
        n_measured=n_measured[back],
        groups=original.groups,
        units=original.replicates,
    )
    return Analysis(
        None if estimate is None else replace(estimate, per_sample=estimate.per_sample[back]),
        tested[back].take(np.argsort(features), axis=1),
        differences,
        qc,
        groups_weighted,
        bool(prioritize and gappiness),
    )


@dataclass(frozen=True)
class _Noise:
    """What is known of the noise before any model is fitted."""

    skewed: bool
    """Whether the values come from counts or proportions."""
    gappiness: float
    """From 0 for complete data to 1."""
    added_variance: float
    """By the error of the samples' offsets."""


@dataclass(frozen=True)
class _Fit:
    """What all contrasts share. Features are on the last axis, and each has a value."""

    values: Floats
    seen: Floats
    """1 where there is a value, and 0 at a gap."""
    least_variances: Floats | None
    """Of each cell, where that is known: a count varies at least as a Poisson's does."""
    design: Design
    model: LinearModel
    effects: Floats
    information: Floats
    """For each contrast, the noise's variance over the effect's; 0 where that is undetermined."""
    means: Floats
    sd: Floats
    df: Floats
    skewness: Floats
    groups_weighted: bool
    gap_table: GapTable | None
    floor: float

    @classmethod
    def of(
        cls,
        values: Floats,
        least_variances: Floats | None,
        noise: _Noise,
        design: Design,
        contrasts: Sequence[Contrast],
    ) -> Self:
        seen = 1.0 - np.isnan(values)
        model = LinearModel.of(design.matrix, design.batches, design.against_zero)
        in_basis = np.array([model.in_basis(contrast.weights) for contrast in contrasts])
        weights = None
        if design.groups is not None:
            weights = group_weights(values, model, design.groups, noise.gappiness)
        fit = fit_linear(values, model, in_basis, weights)
        means = np.nansum(values, axis=0) / seen.sum(axis=0)
        variances, df = (moderate_by_bin if noise.skewed else moderate)(fit.squares, fit.df, means)
        skewness: Floats = np.zeros_like(means)
        if strength := max(noise.skewed, noise.gappiness):
            skewness = strength * noise_skewness(fit.residuals, seen, model.leverage, means)
        complete = seen.all()
        return cls(
            values,
            seen,
            least_variances,
            design,
            model,
            fit.effects,
            np.where(df > 0, fit.information, 0),
            means,
            np.sqrt(variances + noise.added_variance),
            np.maximum(df, 1),
            skewness,
            weights is not None,
            None if complete else GapTable.of(values, means, design.strata),
            np.nan if complete else float(np.quantile(values[seen > 0], _FLOOR_QUANTILE)),
        )


def _differences(
    fit: _Fit, at: int, contrast: Contrast, min_effect: float, priority: float
) -> Differences:
    """Of the contrast in row `at` of the fit. A `priority` of 0 weights all features alike."""
    gaps, absences = _read_gaps(fit, contrast)
    effect, se, z = _estimate(fit, at, contrast, gaps)
    z = allow_for_drift(z, se, fit.df, priority)
    absent, falls = np.zeros(len(z), bool), z < 0
    if absences is not None:
        absent = absences.absent[0] | absences.absent[1]
        drop = np.maximum(fit.means - fit.floor, DEEPEST_GAP * fit.sd)
        effect = np.select([*absences.absent], [-drop, drop], effect)
        falls = np.where(absent, absences.absent[0], falls)
    pvalue = np.where(absent, np.nan, 2 * ndtr(-np.abs(z)))
    pvalue = pooled_pvalues(pvalue, falls, absences, priority)
    pvalue[~absent & (np.abs(z) < _NO_EFFECT)] = 1  # It has no direction to favour.

    # No value bounds an absence's effect, so its interval is the one that its p-value implies.
    implied_t = -stdtrit(fit.df[absent], np.clip(pvalue[absent], 1e-12, 0.5) / 2)
    se[absent] = np.maximum(np.abs(effect[absent]) / implied_t, fit.sd[absent])
    if min_effect:  # McCarthy and Smyth's (2009) test against a threshold.
        margins = np.array([[min_effect], [-min_effect]]) - np.abs(effect)
        pvalue = np.maximum(pvalue, stdtr(fit.df, _in_errors(margins, se)).sum(axis=0))
    distinct, which = np.unique(fit.df, return_inverse=True)
    reach = se * stdtrit(distinct, (1 + _CONFIDENCE) / 2)[which]
    return Differences(effect, se, effect - reach, effect + reach, pvalue, absent)


def _read_gaps(fit: _Fit, contrast: Contrast) -> tuple[GapEvidence, AbsentFeatures | None]:
    """Two groups' gaps are compared without those of other groups, which may differ at will."""
    table, sides, n_features = fit.gap_table, contrast.sides, len(fit.means)
    no_evidence = GapEvidence(*np.zeros((5, n_features)))
    rows = np.ones(len(fit.values), bool) if sides is None else sides[0] | sides[1]
    if table is None or not contrast.counts_gaps or not rows.any():
        return no_evidence, None
    design, values = fit.design.take(rows), fit.values[rows]
    model = LinearModel.of(design.matrix, design.strata)
    if not model.can_estimate(contrast.weights):  # The groups are linked only through others.
        return no_evidence, None
    seen, table = ~np.isnan(values), replace(table, log_odds=table.log_odds[rows])
    gappy = np.flatnonzero(~seen.all(axis=0))
    bins = table.bins(fit.means[gappy])
    evidence = GapEvidence.of(seen[:, gappy], model, contrast.weights, table, bins, fit.sd[gappy])
    evidence = _placed(evidence, gappy, n_features, elsewhere=0)
    if sides is None or not sides.any(axis=1).all():
        return evidence, None
    # Every feature has this many values in some group, perhaps because a filter asked for that.
    in_group = sides if fit.design.groups is None else membership(fit.design.groups)
    min_valid = int(np.max(in_group @ fit.seen, axis=0).min())
    absences = AbsentFeatures.of(values, sides[:, rows], model, contrast.weights, table, min_valid)
    return evidence, absences


def _estimate(
    fit: _Fit, at: int, contrast: Contrast, gaps: GapEvidence
) -> tuple[Floats, Floats, Floats]:
    """The effect, its standard error and its z; NaN without values on both sides."""
    information = np.where(fit.information[at] > 0, fit.information[at], np.nan)
    estimator = fit.model.estimator(contrast.weights)
    estimator /= np.linalg.norm(estimator)
    sd = fit.sd
    if fit.least_variances is not None:
        sd = np.maximum(sd, np.sqrt(estimator**2 @ fit.least_variances))

    effect, se = beyond_expected(fit.effects[at], gaps.selection * sd), sd / np.sqrt(information)
    tail = stdtr(fit.df, -np.abs(_in_errors(effect, se)))
    z = -np.sign(effect) * ndtri(np.maximum(tail, _TINY))
    if fit.skewness.any():
        z = without_skew(z, fit.skewness * skew_passed_on(estimator, fit.seen))

    score = np.sqrt(information) * z + gaps.depth * gaps.surplus
    z = score / np.sqrt(information + gaps.depth**2 * gaps.variance)
    return np.where(np.isnan(z), np.nan, effect + gaps.depth * sd * gaps.share), se, z


def _in_errors(effect: Floats, se: Floats) -> Floats:
    return effect / np.maximum(se, np.sqrt(_TINY))


def _placed(result: _Vectors, places: Ints, count: int, elsewhere: float = np.nan) -> _Vectors:
    """A dataclass of vectors for some features, as one for all. Booleans are False elsewhere."""
    vectors = []
    for field in fields(result):
        part = getattr(result, field.name)
        vectors.append(np.full(count, part.dtype != bool and elsewhere, part.dtype))
        vectors[-1][places] = part
    return type(result)(*vectors)
