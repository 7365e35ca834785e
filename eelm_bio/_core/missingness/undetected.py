"""The mean and the variance of values, given that they went undetected.

All is said for values that go missing when low. Those that go missing when high, as cycle
thresholds do, are turned over by the model's `Units`.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.design import Design
from eelm_bio._runtime.threads import SERIAL, Workers

from .absences import Absences
from .curve import Curve
from .factors import Measured, Prior
from .kernels import LOGISTIC_VARIANCE, gap_log_likelihoods, gap_shifts
from .kinds import Kinds, normalised, telling_features
from .model import NEGLIGIBLE, Missingness, Survey
from .tilt import tilt

# Between these weights of a cell's own noise in its detection, `tilt` comes to have a say.
_CHECKED_WEIGHTS = 0.6, 0.8
_GAIN_SD, _LEAST_GAIN = 0.4, 0.25  # Trial. The latter is for the variance.
_NODE_STRIDE = 2  # Half of the nodes do, since a fill sums over the kinds of features too.


def find_censoring(values: Floats, design: Design, end: str = "auto") -> "Censoring | None":
    """None where the gaps are MCAR. An `end` of "low" or "high" says that all lie beyond it."""

    def surveyed(sign: int) -> Survey:
        survey = Survey.of(values, design, sign=sign)
        return replace(survey, evidence=survey.evidence.with_ranks(survey.data))

    survey, known = surveyed(-1 if end == "high" else 1), end != "auto"
    if_low, if_high = survey.evidence, survey.evidence.turned()
    may_be_high = not (known or if_low.between.is_clear)
    if may_be_high and if_high.chance_of_censoring > max(if_low.chance_of_censoring, NEGLIGIBLE):
        survey = surveyed(-1)
    matters = known or survey.evidence.chance_of_censoring > NEGLIGIBLE
    return Censoring.of(survey, all_low=known) if matters and survey.data.gaps.any() else None


@dataclass(frozen=True)
class Censoring:
    """The model of missingness, with what a fill needs beside it."""

    model: Missingness
    kinds: Kinds
    absences: Absences
    depth: float | None  # How far below a sharp limit a gap may lie.
    unpicked: float  # How often a named batch lacks a feature, whatever its values.
    gain: float = 1  # On the shifts, for values that are not distributed as the model has them.

    @classmethod
    def of(cls, survey: Survey, *, all_low: bool) -> Self:
        model, prior, wider, wider_weights = survey.model(all_low=all_low)
        model = replace(model, curve=replace(model.curve, node_stride=_NODE_STRIDE))
        data, weights, curve, batches = survey.data, survey.weights, model.curve, model.batches
        terms = curve.terms()
        some, some_weights = telling_features(
            model.factors, (data, weights), (wider, wider_weights)
        )

        def gap_likelihood(prior: Prior) -> Floats:
            return gap_log_likelihoods(terms, some, prior)

        found = cls(
            model,
            Kinds.fit(model.factors, some, some_weights, gap_likelihood),
            Absences.of(wider, wider_weights, curve, all_low=all_low),
            _greatest_depth(curve, data, weights) if survey.evidence.is_sharp(curve) else None,
            0 if batches is None else _unpicked_share(curve, data, weights, prior, batches),
        )
        return found._checked(wider, wider_weights)

    def _checked(self, data: Measured, weights: Floats) -> Self:
        """With the gain that takes the gaps' mean toward that of `tilt`, as far as that is sure."""
        curve = self.model.curve
        say = np.interp(curve.noise_weight, _CHECKED_WEIGHTS, (0, 1)) * curve.has_one_limit
        if not say or not (check := tilt(data, weights)) or not check.fit:
            return self
        found = self.kinds.explain(data)
        predicted = np.einsum("kj,kij->ij", normalised(found.log_weights), found.cells.deviation)
        shift = np.vdot(
            check.cells, self.shifts(data, found.cells, found.log_weights, predicted)[0]
        )
        wanted = check.mean - np.vdot(check.cells, data.mean + predicted)
        doubt = (_GAIN_SD * shift) ** 2
        step = _GAIN_SD**2 * shift * (wanted - shift) / (doubt + check.error**2 + 1e-12)
        return replace(self, gain=max(1 + float(say * check.fit * step), 0))

    def shifts(
        self,
        data: Measured,
        priors: Prior,
        log_weights: Floats,
        predicted: Floats,
        workers: Workers = SERIAL,
    ) -> tuple[Floats, Floats]:
        """Under MNAR: the shift of each gap's mean from what was `predicted`, and its variance.

        `priors` and `log_weights` are stacked by kind, and `predicted` is their mean.
        """
        curve, units = self.model.curve, self.model.units
        terms, kinds = curve.terms(), map(Prior._make, zip(*priors, strict=True))
        shifts, variances, of_gaps = zip(
            *(gap_shifts(terms, data, prior, units, workers) for prior in kinds), strict=True
        )
        chances = normalised(log_weights + of_gaps)
        shift, variance = np.zeros((2, *predicted.shape), np.float32)
        for chance, mean, deviation in zip(chances, shifts, priors.deviation, strict=True):
            mean += deviation - predicted
            shift += chance * mean
        for chance, mean, own in zip(chances, shifts, variances, strict=True):
            variance += chance * (np.square(mean - shift) + own)
        found = shift * data.gaps, variance
        if self.depth is not None:
            found = _kept_above(self.depth, curve, data, predicted, *found)
        found = self.gain * found[0], max(self.gain, _LEAST_GAIN) * found[1]
        return self.absences.averaged(data, predicted, units, *found)

    def chance_below_limit(self, data: Measured, batches: Ints) -> Floats:
        """Where a named batch lacks a feature: that its values there all went undetected."""
        prior = self.model.factors.predict(data).cells
        below = (1 - self.unpicked) * _all_undetected(self.model.curve, data, prior, batches)
        return below / (below + self.unpicked) * ((data.seen == 0) & ~data.gaps)

    def for_usual_samples(self, count: int) -> Self:
        """For further samples of the usual depth, which are in no block."""
        curve = self.model.curve
        limit, chance = (
            np.full(count, np.median(each)) for each in (curve.intercepts, curve.chance)
        )
        sd = float(np.hypot(curve.feature_sd, curve.block_sd))
        no_blocks = np.zeros((count, 0), np.float32)
        curve = replace(
            curve, intercepts=limit, chance=chance, feature_sd=sd, block_sd=0, blocks=no_blocks
        )
        return replace(self, model=replace(self.model, curve=curve), absences=Absences(no_blocks))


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
    depth: float, curve: Curve, data: Measured, predicted: Floats, shift: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """The `shift` of the gaps and their `variance`, levelling off at `depth` below the limit."""
    below = np.maximum(curve.limits - data.mean - predicted - shift, 0) * data.gaps
    return (
        shift + below - depth * np.tanh(below / depth),
        np.where(below > 0, np.minimum(variance, depth**2), variance),
    )
