"""What the numbers of gaps say about a contrast, where values are missing not at random (MNAR).

If low values are left-censored, more gaps on one side are evidence that it is lower. The statistic
is Mantel and Haenszel's (1959), extended to covariates. With no real difference it is uncorrelated
with the t-test of the measured values, so the weight that the model of missingness gives it affects
the power only. Features that one side lacks altogether are in `absence.py`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Design
from eelm_bio._core.missingness import fit_missingness

from .linear import LinearModel

DEEPEST_GAP = 1.6
"""Cut in half by a sharp limit, a normal has its two parts' means this many sd apart."""
_BINS = 48
_SUREST = 1e-7
# Beyond these log odds a cell is as good as certain, and more of them explain no more gaps.
_CERTAIN = 5
_FLOOR_QUANTILE = 0.05


@dataclass(frozen=True)
class GapTable:
    """The detection probability curve, looked up once in bins of the features' means."""

    edges: Floats
    log_odds: Floats
    """Of a gap: samples by bins."""
    slope: Floats
    """How fast the log odds of a gap fall as the value rises, in each bin."""
    floor: float
    """A feature that one group lacks is taken to lie this low there."""

    @classmethod
    def of(cls, values: Floats, means: Floats, strata: Ints | None) -> Self:
        """The features are in `content_order`."""
        model = fit_missingness(values, Design(strata), shuffled=True)
        quantiles = np.quantile(means, np.linspace(0, 1, 2 * _BINS + 1))
        # An edge can be a feature's very mean, whose bin must not depend on rounding.
        edges, middles = quantiles[2:-1:2] + 1e-9 * np.ptp(means), quantiles[1::2]
        gaps = np.clip(model.gap_share(middles), _SUREST, 1 - _SUREST)
        # Among high features, the few gaps are missing completely at random (MCAR).
        censored = np.maximum(1 - model.curve.chance.mean() / gaps.mean(axis=0), 0)
        floor = float(np.quantile(values[~np.isnan(values)], _FLOOR_QUANTILE))
        return cls(edges, logit(gaps), model.slope * censored, floor)

    def bins(self, means: Floats) -> Ints:
        return np.searchsorted(self.edges, means)

    def selection_bias(self, seen: Bools, means: Floats, sds: Floats) -> Floats:
        """How far above its expectation a value lies, for having been detected; NaN at the gaps.

        Shallow samples and noisy ones show only their high values. `sds` are the cells'.
        """
        bins = self.bins(means)
        log_odds = np.clip(self.log_odds, -_CERTAIN, _CERTAIN)[:, bins]
        depth = np.minimum(self.slope[bins] * sds, DEEPEST_GAP)
        return np.where(seen, depth * sds * expit(log_odds), np.nan)


@dataclass(frozen=True)
class GapEvidence:
    """Per feature."""

    surplus: Floats
    """Of measured values on the contrast's high side, beyond what the samples' depths explain."""
    variance: Floats
    """Of `surplus`, with no real difference."""
    most: Floats
    """The largest `surplus` that this many values could give."""
    informative: Floats
    """The `surplus` that stands for a difference of 1 in the share of samples with a value."""
    depth: Floats
    """How many sd a missing value lies below a measured one."""

    @classmethod
    def of(
        cls,
        seen: Bools,
        model: LinearModel,
        weights: Floats,
        table: GapTable,
        bins: Ints,
        sd: Floats,
    ) -> Self:
        """`model` has the strata as batches. `bins` places each feature in `table`."""
        estimator = model.estimator(weights)
        tested = estimator / (estimator @ estimator)
        found = seen.astype(float)
        surplus = tested @ found

        # Residuals from the model without the contrast.
        residuals = model.within_batches(found) - model.basis @ (model.basis.T @ found)
        residuals += np.outer(estimator, surplus)
        free = np.maximum(1 - model.leverage + estimator * tested, 1e-9)
        fitted = np.clip(found - residuals, 0, 1)
        binomial = fitted * (1 - fitted)
        # In unequal groups the count is skewed, and the second form guards its long tail.
        variance = np.maximum(tested**2 / free @ binomial, tested**2 / free @ residuals**2)

        log_odds = np.clip(table.log_odds, -_CERTAIN, _CERTAIN)
        surplus = beyond_expected(
            surplus, -(tested / free) @ (binomial * model.within_batches(log_odds)[:, bins])
        )

        most = np.maximum(np.abs(tested) @ np.minimum(fitted, 1 - fitted), np.abs(surplus))
        informative = (model.in_batch @ tested**2) @ (model.in_batch @ found > 0)
        depth = np.minimum(table.slope[bins] * sd, DEEPEST_GAP)
        return cls(surplus, variance, most, informative, depth)


def beyond_expected(observed: Floats, expected: Floats) -> Floats:
    """Less what was expected, but only toward 0: a wrong expectation then creates no evidence."""
    return np.clip(observed - expected, np.minimum(observed, 0), np.maximum(observed, 0))
