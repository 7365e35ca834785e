"""Whether the gaps are MCAR or left-censored: two score tests that need no distribution.

Do low features have more gaps? And within a feature, do the gaps fall on the samples that its other
values predict to be low? Each feature counts as one observation, so gaps may come in blocks.
Where whole samples lie far lower, as a pull-down's controls do, their gaps answer the second.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit

from eelm_bio._core.arrays import Floats, median

from .curve import Curve
from .factors import LARGEST_LEVERAGE, FactorModel, FactorPrediction, Measured

SIGNIFICANCE = 4.0  # Standard errors, before gaps are taken as anything but MCAR.
_PRIOR_ODDS = 4.0  # That low values go missing, where low features do.
_CLEAR_BY_OFFSETS = 1.0  # In log odds. Plexes of one study differ by less.
# Under one limit for all, the slope within features was 1 to 7 times that between them.
_WITHIN_OVER_BETWEEN = (1.0, 8.0)
# Per sd of the features' means and of the noise, that between was at least 0.7 of that within.
_OWN_LIMITS_SHARE = 0.25  # Where each feature has its own limit, it is 0.
_SHARPEST_OWN_LIMIT = 0.2  # The least softness, as a share of that of the evidence.
_FEWEST_TO_RANK = 8  # Fewer features are in order by chance too often.
_FURTHEST_PREDICTION = 3  # In sds of the noise. A few changed features must not decide the test.


@dataclass(frozen=True)
class Slope:
    """Of the log odds of detection."""

    value: float
    error: float

    @classmethod
    def of(cls, scores: Floats, information: float) -> Self:
        information = max(information, 1e-9)
        return cls(
            float(scores.sum() / information), float(np.linalg.norm(scores) / information) or np.inf
        )

    @property
    def is_clear(self) -> bool:
        return self.value > SIGNIFICANCE * self.error


@dataclass(frozen=True)
class CensoringEvidence:
    between: Slope
    within: Slope
    noise_sd: float
    sd_of_means: float
    clarity: float  # Of the factors. Without any, `within` is 0 whatever the gaps.
    by_offsets: float  # The sd of the samples' log odds of detection that their offsets explain.

    @classmethod
    def of(
        cls, data: Measured, weights: Floats, model: FactorModel, prediction: FactorPrediction
    ) -> Self:
        counted = data.seen + data.gaps
        n_seen, sizes = data.seen.sum(axis=0), counted.sum(axis=0)
        share = 1 - n_seen / sizes
        overall = np.average(share, weights=weights)
        mean = data.mean - np.average(data.mean, weights=weights)
        between = Slope.of(
            weights * (overall - share) * mean, float(overall * (1 - overall) * weights @ mean**2)
        )

        # A measured cell is predicted without its own value, less the mean of the other values.
        # The offsets go first: through that mean they would tie a prediction to the other gaps.
        cells, offsets = prediction.cells, model.offsets[:, None]
        usual = offsets - model.offsets @ data.seen / n_seen
        leverage = np.minimum(cells.factor_variance / cells.noise, LARGEST_LEVERAGE)
        left_out = (data.deviation - usual) * (n_seen / np.maximum(n_seen - 1, 1))
        left_out -= (data.deviation - cells.deviation) / (1 - leverage)
        predicted = np.where(data.gaps, cells.deviation - usual, left_out)
        noise_sd = float(np.sqrt(median(prediction.scores.noise)))
        reach = _FURTHEST_PREDICTION * noise_sd
        predicted = reach * np.tanh(predicted / reach)
        # Each sample and each feature has its own rate of gaps.
        variance = counted * (weights * share * (1 - share) * (n_seen > 1))
        totals = variance.sum(axis=1, keepdims=True) + 1e-9
        predicted -= np.sum(variance * predicted, axis=1, keepdims=True) / totals
        predicted -= np.sum(counted * predicted, axis=0) / sizes
        surplus = (data.gaps - share) * counted * (weights * (n_seen > 1))
        surplus -= variance * (surplus.sum(axis=1, keepdims=True) / totals)
        within = Slope.of(-np.sum(surplus * predicted, axis=0), np.sum(variance * predicted**2))
        return cls(
            between,
            within,
            noise_sd,
            float(np.sqrt(weights @ mean**2 / weights.sum())),
            model.clarity,
            _explained_by_offsets(data, weights, model.offsets, noise_sd),
        )

    def turned(self) -> Self:
        """For the values with their sign turned."""
        between, within = (replace(each, value=-each.value) for each in (self.between, self.within))
        return replace(self, between=between, within=within, by_offsets=-self.by_offsets)

    def with_ranks(self, data: Measured) -> Self:
        """With Spearman's test between the features, where that is the surer.

        A robust score cannot reach four errors unless dozens of features have gaps, which a qPCR
        panel has not. A test for differences can do without that evidence, but a fill cannot.
        Where MCAR gaps could not have made the slope, two errors of the ranks are enough.
        """
        share = data.gaps.sum(axis=0) / (data.seen + data.gaps).sum(axis=0)
        a, b = (ranks - ranks.mean() for ranks in map(_ranks, (share, data.mean)))
        r = -np.sign(self.between.value) * (a @ b) / np.sqrt((a @ a) * (b @ b) + 1e-9)
        if r <= 0 or len(a) < _FEWEST_TO_RANK:
            return self
        error = abs(self.between.value) * np.sqrt(max(1 - r * r, 0) / (len(a) - 2)) / r
        if_mcar = 1 / (self.sd_of_means * np.sqrt(data.gaps.sum() * (1 - share.mean())) + 1e-9)
        error = min(self.between.error, float(np.clip(if_mcar, error / 2, error)))
        return replace(self, between=Slope(self.between.value, error))

    def is_sharp(self, curve: Curve) -> bool:
        """The features' levels alone cannot make a limit that is sharp within a feature's noise."""
        return curve.has_one_limit and curve.slope * self.noise_sd > SIGNIFICANCE

    @property
    def has_own_limits(self) -> bool:
        """Low cells go missing, but low features do not."""
        between, within = self.between.value * self.sd_of_means, self.within.value * self.noise_sd
        return self.within.is_clear and between < _OWN_LIMITS_SHARE * within

    @property
    def chance_of_censoring(self) -> float:
        """That the gaps are MNAR. Faint features may drop out whatever their values."""
        if self.has_own_limits or not self.between.is_clear:
            return float(self.has_own_limits)
        if self.by_offsets > _CLEAR_BY_OFFSETS:
            return 1.0
        error = min(self.within.error, 1e9)
        expected = np.geomspace(*_WITHIN_OVER_BETWEEN, 16) * self.between.value / error
        expected *= self.clarity
        found = min(self.within.value / error, expected[-1])
        # The likelihood of what was found, under each expected slope, over that under no slope.
        ratio = np.exp(np.minimum(expected * (found - expected / 2), 50)).mean()
        return float(1 - 1 / (1 + _PRIOR_ODDS * ratio))

    def own_slope(self, *, surely_sharp: bool) -> float:
        """Predictions miss a cell's own noise, so the test sees at most about 1 / `noise_sd`."""
        seen = 1 - _SHARPEST_OWN_LIMIT if surely_sharp else self.within.value * self.noise_sd
        return seen / max(1 - seen, _SHARPEST_OWN_LIMIT) / self.noise_sd


def _ranks(values: Floats) -> Floats:
    """Twice the mid-ranks."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) * 1.0


def _explained_by_offsets(
    data: Measured, weights: Floats, offsets: Floats, noise_sd: float
) -> float:
    """Offsets that are small beside the noise explain little, however well they line up."""
    detected = logit((data.seen @ weights + 1) / ((data.seen + data.gaps) @ weights + 2))
    return float(np.mean(detected * (offsets - offsets.mean())) / np.hypot(offsets.std(), noise_sd))
