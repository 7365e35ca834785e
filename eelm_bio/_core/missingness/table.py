"""The model of missingness as a table, for tools that look it up in every cell."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Design

from .model import fit_missingness

DEEPEST_GAP = 1.6
"""Cut in half by a sharp limit, a normal has its two parts' means this many sd apart."""
_BINS = 48
_SUREST = 1e-7
# Beyond these log odds a cell is as good as certain, and more of them explain no more gaps.
CERTAIN = 5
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
        log_odds = np.clip(self.log_odds, -CERTAIN, CERTAIN)[:, bins]
        depth = np.minimum(self.slope[bins] * sds, DEEPEST_GAP)
        return np.where(seen, depth * sds * expit(log_odds), np.nan)
