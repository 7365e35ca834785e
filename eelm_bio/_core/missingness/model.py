"""Why cells are missing: completely at random (MCAR), or because they are low (MNAR).

This is a selection model. Matrices are samples by features on the working scale, with NaN at the
gaps. `factors.py` describes the values, `curve.py` the probability that a value is detected, and
`evidence.py` whether the gaps are left-censored at all. Here they are fitted in turn. A fill goes
on in `undetected.py`. No group labels are used.

Constants marked "Trial" in this package were chosen with `benchmarks/gaps_*.py`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from eelm_bio._core.arrays import Floats, Ints, median
from eelm_bio._core.design import Design
from eelm_bio._core.qc import have_few_values

from .curve import Curve, fit_curve
from .evidence import CensoringEvidence
from .factors import FactorModel, FactorPrediction, Measured, Prior, Units
from .kernels import LOGISTIC_VARIANCE

# The model is fitted on this many cells, but at least this many features.
_FITTED_CELLS, _FITTED_FEATURES = 10_000, 600
# Changed and absent features are rare, and cheap to count, so they are sought in more.
_SURVEYED_CELLS = 60_000
_INCOMPLETE_SHARE = 0.7  # Of the fitted features, if there are enough: they say the most.
_OUTLYING_RANGES = 3  # A feature this many ranges of the others' values away holds a typo.
_FIRST_ROUNDS, _FURTHER_ROUNDS = 1, 2  # Of EM for the factors: to weigh the evidence, and to fill.
NEGLIGIBLE = 0.05  # A chance of censoring that would hardly shift a gap.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def fit_missingness(
    values: Floats, design: Design | None = None, *, shuffled: bool = False
) -> "Missingness":
    """The model, whatever the gaps' kind. Some feature has a value.

    It is fitted to some of the features: the first ones if they are `shuffled`.
    """
    return Survey.of(values, design, shuffled=shuffled).model()[0]


@dataclass(frozen=True)
class Missingness:
    """A fitted model."""

    units: Units
    batches: Ints | None
    factors: FactorModel
    curve: Curve
    chance_of_censoring: float  # That the gaps are MNAR: a cell's own value matters.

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


@dataclass(frozen=True)
class Survey:
    """Some of the features, and what they say before the curve is fitted."""

    sampler: "_FeatureSampler"
    units: Units
    data: Measured
    weights: Floats
    factors: FactorModel
    evidence: CensoringEvidence

    @classmethod
    def of(
        cls, values: Floats, design: Design | None, *, shuffled: bool = False, sign: int = 1
    ) -> Self:
        """With a `sign` of -1 the values are turned over, so that the high ones count as low."""
        batches = None if design is None else design.batches
        sampler = _FeatureSampler(values, batches, shuffled, sign)
        units, data, weights = sampler.draw(_FITTED_CELLS)
        factors, prediction = _after_em(
            FactorModel.start(data, weights), data, weights, _FIRST_ROUNDS
        )
        evidence = CensoringEvidence.of(data, weights, factors, prediction)
        return cls(sampler, units, data, weights, factors, evidence)

    def model(self, *, all_low: bool = False) -> tuple[Missingness, Prior, Measured, Floats]:
        """With its prediction of `data`, and the wider draw of features and their weights."""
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
        if all_low or (evidence.is_sharp(curve) and chance > NEGLIGIBLE):
            chance = 1
        model = Missingness(self.units, self.sampler.batches, factors, curve, chance)
        return model, prior, wider, wider_weights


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

    def __init__(self, values: Floats, batches: Ints | None, shuffled: bool, sign: int) -> None:
        self._values, self.batches, missing = values, batches, np.isnan(values)
        self._choose, self._sign = _first if shuffled else _evenly, sign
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
        if units is None:
            sign, (end, ends) = self._sign, (low, lows) if self._sign > 0 else (high, highs)
            units = _units(
                values, sign, float(end), float(high - low), ends[kept][: incomplete or None]
            )
        return units, units.measured(values, self.batches), weights / weights.mean()


def _first(features: Ints, count: int) -> Ints:
    return features[:count]


def _evenly(features: Ints, count: int) -> Ints:
    """Evenly, by the golden ratio, so that a change in one feature leaves the other choices."""
    turns = features * _GOLDEN_RATIO
    return np.sort(features[np.argpartition(turns - np.floor(turns), count - 1)[:count]])


def _units(values: Floats, sign: int, end: float, span: float, ends_of_incomplete: Floats) -> Units:
    """The ends are those at which values go missing."""
    means = np.nanmean(values, axis=0)
    sds = np.nanstd(values, axis=0, mean=means[None])
    # Rounding can give a constant feature an sd.
    varied = (sds > 0) & (np.fmax.reduce(values) > np.fmin.reduce(values))
    sd = median(sds[varied]) if varied.any() else span or 1.0
    # Around the limit, the curve's intercept is the least bound up with its slope.
    centre = median(ends_of_incomplete)
    return Units(centre, sign * sd, sign * (end - centre) / sd, float(means.std()) / sd)
