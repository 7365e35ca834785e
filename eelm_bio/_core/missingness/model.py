"""Why cells are missing: completely at random (MCAR), or because they are low (MNAR).

This is a selection model. Matrices are samples by features on the working scale, with NaN at the
gaps. `factors.py` describes the values, `curve.py` the probability that a value is detected, and
`evidence.py` whether the gaps are left-censored at all. Here they are fitted in turn, and give the
mean and the variance of a value that went undetected. No group labels are used.

Constants marked "Trial" in this package were chosen with `benchmarks/gaps_*.py`.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from eelm_bio._core.arrays import Bools, Floats, Ints, median
from eelm_bio._core.design import Design
from eelm_bio._core.qc import have_few_values
from eelm_bio._runtime.threads import SERIAL, Workers

from .curve import Curve, block_directions, fit_curve
from .evidence import SIGNIFICANCE, CensoringEvidence
from .factors import FactorModel, FactorPrediction, Measured, Prior, Units
from .kernels import LOGISTIC_VARIANCE, gap_shifts

# The model is fitted on this many cells, but at least this many features.
_FITTED_CELLS, _FITTED_FEATURES = 10_000, 600
# Changed and absent features are rare, and cheap to count, so they are sought in more.
_SURVEYED_CELLS = 60_000
_INCOMPLETE_SHARE = 0.7  # Of the fitted features, if there are enough: they say the most.
_OUTLYING_RANGES = 3  # A feature this many ranges of the others' values away holds a typo.
_FIRST_ROUNDS, _FURTHER_ROUNDS = 1, 2  # Of EM for the factors: to weigh the evidence, and to fill.
_NEGLIGIBLE = 0.05  # A chance of censoring that would hardly shift a gap.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def fit_missingness(
    values: Floats, design: Design | None = None, *, shuffled: bool = False
) -> "Missingness":
    """The model, whatever the gaps' kind. Some feature has a value.

    It is fitted to some of the features: the first ones if they are `shuffled`.
    """
    return _Survey.of(values, design, shuffled).model(all_low=False)


def find_censoring(values: Floats, design: Design, *, all_low: bool) -> "Missingness | None":
    """The model, or None where the gaps are MCAR. If `all_low`, every gap is left-censored."""
    survey = _Survey.of(values, design, shuffled=False)
    matters = all_low or survey.evidence.chance_of_censoring > _NEGLIGIBLE
    return survey.model(all_low=all_low) if matters and survey.data.gaps.any() else None


@dataclass(frozen=True)
class Missingness:
    """A fitted model."""

    units: Units
    batches: Ints | None
    factors: FactorModel
    curve: Curve
    absences: "Absences"
    chance_of_censoring: float  # That the gaps are MNAR: a cell's own value matters.
    depth: float | None = None  # How far below a sharp limit a gap may lie.
    unpicked: float = 0.0  # How often a named batch lacks a feature, whatever its values.

    @property
    def censored(self) -> bool:
        """Whether the data show that low values go missing."""
        return self.chance_of_censoring > 0.5

    @property
    def slope(self) -> float:
        """Of the log odds of detection within a feature, per unit of the values; 0 if random."""
        return self.chance_of_censoring * self.curve.slope / self.units.sd

    @property
    def feature_sd(self) -> float:
        """Of the log odds of detection, between features of one mean."""
        return self.curve.feature_sd

    def gap_probability(self, values: Floats, means: Floats) -> Floats:
        """Of cells with these true `values`, in features whose measured values have these `means`.

        It is averaged over the offsets of features and blocks.
        """
        curve = self.curve
        deviation = self.chance_of_censoring * (values - means) / self.units.sd
        width = np.sqrt(1 + (curve.feature_sd**2 + curve.block_variance) / LOGISTIC_VARIANCE)
        return self._with_chance(curve.log_odds(self.units.of(means), deviation) / width)

    def gap_share(self, means: Floats) -> Floats:
        """Samples x means: how often a feature of that measured mean and no offset is lost."""
        curve, factors, means = self.curve, self.factors, self.units.of(means)
        variance = np.outer(factors.sample_noise, factors.expected_noise(means))
        width = np.sqrt(1 + (curve.slope**2 * variance + curve.block_variance) / LOGISTIC_VARIANCE)
        return self._with_chance(curve.log_odds(means, factors.offsets[:, None]) / width)

    def _with_chance(self, log_odds: Floats) -> Floats:
        chance = self.curve.chance[:, None].astype(float)
        return chance + (1 - chance) * expit(-log_odds.astype(float))

    def predict(self, values: Floats) -> tuple[Measured, Prior]:
        """Some features' gaps as the factors predict them, in `units`."""
        data = self.units.measured(values, self.batches)
        return data, self.factors.predict(data).cells

    def shifts(
        self, data: Measured, prior: Prior, workers: Workers = SERIAL
    ) -> tuple[Floats, Floats]:
        """Under MNAR: the shift of each gap's conditional mean from `prior`, and its variance."""
        found = gap_shifts(self.curve.terms(), data, prior, self.units, workers)
        if self.depth is not None:
            found = _kept_above(self.depth, self.curve, data, prior, *found)
        return self.absences.averaged(data, prior, self.units, *found)

    def chance_below_limit(self, data: Measured, prior: Prior, batches: Ints) -> Floats:
        """Where a named batch lacks a feature: that its values there all went undetected."""
        below = (1 - self.unpicked) * _all_undetected(self.curve, data, prior, batches)
        return below / (below + self.unpicked) * ((data.seen == 0) & ~data.gaps)

    def for_lone_gaps(self) -> Self:
        """For one further sample of the usual depth."""
        curve = self.curve
        limit, chance = (
            np.median(each, keepdims=True) for each in (curve.intercepts, curve.chance)
        )
        sd = float(np.hypot(curve.feature_sd, curve.block_sd))
        no_blocks = curve.blocks[:1, :0]
        curve = replace(
            curve, intercepts=limit, chance=chance, feature_sd=sd, block_sd=0, blocks=no_blocks
        )
        return replace(self, curve=curve, absences=Absences(no_blocks))


@dataclass(frozen=True)
class _Survey:
    """Some of the features, and what they say before the curve is fitted."""

    sampler: "_FeatureSampler"
    units: Units
    data: Measured
    weights: Floats
    factors: FactorModel
    evidence: CensoringEvidence

    @classmethod
    def of(cls, values: Floats, design: Design | None, shuffled: bool) -> Self:
        sampler = _FeatureSampler(values, None if design is None else design.batches, shuffled)
        units, data, weights = sampler.draw(_FITTED_CELLS)
        factors, prediction = _after_em(
            FactorModel.start(data, weights), data, weights, _FIRST_ROUNDS
        )
        evidence = CensoringEvidence.of(data, weights, factors, prediction)
        return cls(sampler, units, data, weights, factors, evidence)

    def model(self, *, all_low: bool) -> Missingness:
        data, weights, evidence = self.data, self.weights, self.evidence
        _, wider, wider_weights = self.sampler.draw(_SURVEYED_CELLS, self.units)
        factors, prediction = _after_em(self.factors, wider, wider_weights, _FURTHER_ROUNDS)
        factors = factors.with_skew(wider_weights, prediction)
        prior = factors.predict(data).cells
        chance, own_slope = evidence.chance_of_censoring, None
        if evidence.has_own_limits or (all_low and chance < 0.5):
            own_slope = evidence.own_slope(surely_sharp=all_low)
        outliers = factors.outlier_share(data, prior)
        curve = fit_curve(
            data, weights, prior, own_slope, evidence.noise_sd, outliers, all_low=all_low
        )
        # The features' levels alone cannot make a limit that is sharp within a feature's noise.
        sharp = curve.has_one_limit and curve.slope * evidence.noise_sd > SIGNIFICANCE
        chance = 1 if all_low or (sharp and chance > _NEGLIGIBLE) else chance
        depth = _greatest_depth(curve, data, weights) if sharp else None
        absences = Absences.of(wider, wider_weights, curve, all_low=all_low)
        batches = self.sampler.batches
        unpicked = 0 if batches is None else _unpicked_share(curve, data, weights, prior, batches)
        return Missingness(self.units, batches, factors, curve, absences, chance, depth, unpicked)


def _after_em(
    factors: FactorModel, data: Measured, weights: Floats, rounds: int
) -> tuple[FactorModel, FactorPrediction]:
    prediction = factors.predict(data, factors.expected_noise(data.mean))
    for _ in range(rounds):
        factors = factors.improved(data, weights, prediction)
        prediction = factors.predict(data, prediction.scores.noise)
    return factors, prediction


class _FeatureSampler:
    """Draws features from all over the matrix, in two strata: with gaps, and complete."""

    def __init__(self, values: Floats, batches: Ints | None, shuffled: bool) -> None:
        self._values, self.batches, missing = values, batches, np.isnan(values)
        self._choose = _first if shuffled else _evenly
        # A blank lacks nearly every feature, which does not make them all worth a look.
        blank = have_few_values(missing.shape[1] - np.count_nonzero(missing, axis=1))
        has_gap, has_value = missing[~blank].any(axis=0), ~missing.all(axis=0)
        self._strata = np.flatnonzero(has_gap & has_value), np.flatnonzero(~has_gap)

    def draw(self, cells: int, units: Units | None = None) -> tuple[Units, Measured, Floats]:
        """Features without a typo, with their sampling weights. They set the `units` if need be."""
        count = max(_FITTED_FEATURES, cells // len(self._values))
        incomplete, complete = map(len, self._strata)
        incomplete = min(max(int(_INCOMPLETE_SHARE * count), count - complete), incomplete)
        sizes = incomplete, min(count - incomplete, complete)
        strata = list(zip(self._strata, sizes, strict=True))
        chosen = np.concatenate([self._choose(stratum, size) for stratum, size in strata if size])
        weights = np.repeat([len(stratum) / max(size, 1) for stratum, size in strata], sizes)
        values = self._values.T[chosen].T.astype(float, order="C")

        lows, highs = np.fmin.reduce(values), np.fmax.reduce(values)
        trim = len(lows) // 20
        low, high = np.partition(lows, trim)[trim], np.partition(highs, -1 - trim)[-1 - trim]
        reach = _OUTLYING_RANGES * (high - low)
        kept = (lows >= low - reach) & (highs <= high + reach)
        values, weights = values[:, kept], weights[kept].astype(np.float32)
        units = units or _units(values, float(low), float(high), lows[kept][: incomplete or None])
        return units, units.measured(values, self.batches), weights / weights.mean()


def _first(features: Ints, count: int) -> Ints:
    return features[:count]


def _evenly(features: Ints, count: int) -> Ints:
    """Evenly, by the golden ratio, so that a change in one feature leaves the other choices."""
    turns = features * _GOLDEN_RATIO
    return np.sort(features[np.argpartition(turns - np.floor(turns), count - 1)[:count]])


def _units(values: Floats, low: float, high: float, lows_of_incomplete: Floats) -> Units:
    means = np.nanmean(values, axis=0)
    sds = np.nanstd(values, axis=0, mean=means[None])
    # Rounding can give a constant feature an sd.
    varied = (sds > 0) & (np.fmax.reduce(values) > np.fmin.reduce(values))
    sd = median(sds[varied]) if varied.any() else high - low or 1.0
    # Around the limit, the curve's intercept is the least bound up with its slope.
    centre = median(lows_of_incomplete)
    return Units(centre, sd, (low - centre) / sd, float(means.std()) / sd)


# A feature that a whole block of samples lacks.

_THINNING = 0.8  # Dropouts are 1 - this as dense at the top as on average.
_OFF_SD = 1.5  # Of a value that is switched off, in sds of the features' means.


@dataclass(frozen=True)
class Absences:
    """Why a feature that is well above the limit is absent from a whole block of samples.

    The curve cannot say: any explanation fits such gaps equally well. But the features together
    can. Ordinary gaps often spare a sample of the block. A plex that never picked up a feature
    spares none, and lacks fewer of the highest features. Being switched off spares none either, at
    any height.
    """

    axes: Floats  # Samples x directions: the blocks of the upper half of the features.
    off: float = 0.0  # The chance that an absence means switched off,
    unmeasured: float = 0.0  # and that it says nothing of the values.

    @classmethod
    def of(cls, data: Measured, weights: Floats, curve: Curve, *, all_low: bool) -> Self:
        order = np.argsort(-data.mean)
        rank = np.empty(len(order))  # From 0 at the top to 1 at the median.
        rank[order] = 2 * (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        weights = weights * (rank < 1)
        blocks = block_directions(data, weights, np.vecdot(curve.blocks, curve.blocks) > 0)
        axes = blocks / np.linalg.norm(blocks, axis=0)
        whole, spared = cls(axes).found(data)
        absent = whole.any(axis=0) * weights
        excess = absent.sum() - spared @ weights - np.linalg.norm(absent)
        # This share is near 0 or near 1; what lies a quarter from an end is taken as that end.
        strict = float(np.clip(2 * excess / (absent.sum() + 1e-9) - 0.5, 0, 1))
        # The ranks of the absent features: even, or thinning out toward the top?
        otherwise_complete = (absent > 0) & (whole == data.gaps).all(axis=0)
        thinning = 1 + _THINNING * (2 * rank[otherwise_complete] - 1)
        at_the_top = float(expit(-np.log(thinning).sum()))
        if all_low:
            return cls(axes, strict * curve.has_one_limit)
        unexplained = curve.block_sd**2 / (curve.block_sd**2 + LOGISTIC_VARIANCE)
        return cls(axes, strict * at_the_top, strict * (1 - at_the_top) * unexplained)

    def found(self, data: Measured) -> tuple[Bools, Bools]:
        """The gaps that make up whole blocks, and the features that lack only most of a block."""
        share = data.gaps.mean(axis=0, dtype=np.float32)
        in_block = share + self.axes @ (self.axes.T @ data.gaps) > 0.5
        spared = np.einsum("ig,ig->g", data.seen, in_block) > 0
        whole = in_block & data.gaps
        return whole & (~spared & (whole.sum(axis=0) > 1)), spared

    def averaged(
        self, data: Measured, prior: Prior, units: Units, shift: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        """The curve's `shift` and `variance`, averaged with the two other explanations.

        Switched off, a gap lies a usual feature's sd below the lowest values, give or take half of
        the drop from its prediction. Nothing tells how much further it may be.
        """
        if not self.off and not self.unmeasured:
            return shift, variance
        whole = self.found(data)[0]
        drop = (np.maximum(data.mean + prior.deviation - units.lowest, 0) + 1) * whole
        absent = (shift > -drop).any(axis=0, where=whole)
        off, unmeasured = np.float32(self.off) * absent, np.float32(self.unmeasured) * absent
        by_curve = 1 - off - unmeasured
        mean = by_curve * shift - off * drop
        further = (_OFF_SD * units.sd_of_means) ** 2 * whole
        squares = by_curve * shift**2 + off * (1.25 * drop**2 + further)
        return mean * data.gaps, variance + np.maximum(squares - mean**2, 0)


# A feature that a named batch lacks: it never picked it up, or every value was below the limit.

_LEAST_UNPICKED = 0.005


def _unpicked_share(
    curve: Curve, data: Measured, weights: Floats, prior: Prior, batches: Ints
) -> float:
    """How often a batch lacks a feature, beyond what the curve explains."""
    lacking = np.average(np.mean((data.seen == 0) & ~data.gaps, axis=0), weights=weights)
    explained = np.average(
        _all_undetected(curve, data, prior, batches).mean(axis=0), weights=weights
    )
    return max(float((lacking - explained) / (1 - explained + 1e-6)), _LEAST_UNPICKED)


def _all_undetected(curve: Curve, data: Measured, prior: Prior, batches: Ints) -> Floats:
    """The chance that the curve takes all of a cell's batch. Cells that share much count as few."""
    shared = curve.slope**2 * prior.factor_variance + curve.feature_sd**2 + curve.block_variance
    variance = shared + curve.slope**2 * prior.noise + LOGISTIC_VARIANCE
    log_odds = curve.log_odds(data.mean, prior.deviation) * np.sqrt(LOGISTIC_VARIANCE / variance)
    others = np.bincount(batches)[batches, None] - 1
    surprise = np.logaddexp(0, log_odds) / (1 + others * shared / variance)
    totals = np.zeros((batches.max() + 1, len(data.mean)))
    np.add.at(totals, batches, surprise)
    return np.exp(-totals)[batches]


# How far below a sharp limit values can lie. Normal noise knows no floor, but an array's background
# is one. Where values crowd against the limit from above, the censored ones are as close below.

_DEPTH_PER_HEIGHT = 2.0  # Trial.
_LEAST_TAKEN = 0.05  # Of the values, so that the height is no accident.


def _greatest_depth(curve: Curve, data: Measured, weights: Floats) -> float:
    """A multiple of the height above the limit that holds as many values as the limit took."""
    heights = (data.mean + data.deviation - curve.limits)[data.seen > 0]
    counted, order = np.broadcast_to(weights, data.seen.shape)[data.seen > 0], np.argsort(heights)
    by_chance = curve.chance @ (data.seen + data.gaps) @ weights
    taken = max(float(np.sum(data.gaps @ weights) - by_chance), _LEAST_TAKEN * float(counted.sum()))
    height = np.interp(taken, np.cumsum(counted[order]), heights[order])
    return _DEPTH_PER_HEIGHT * max(float(height), 1 / curve.slope)


def _kept_above(
    depth: float, curve: Curve, data: Measured, prior: Prior, shift: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """The `shift` of the gaps and their `variance`, levelling off at `depth` below the limit."""
    below = np.maximum(curve.limits - data.mean - prior.deviation - shift, 0) * data.gaps
    return (
        shift + below - depth * np.tanh(below / depth),
        np.where(below > 0, np.minimum(variance, depth**2), variance),
    )
