"""Features that one of two groups lacks altogether, and the chance of that with no real change.

It follows from the feature's mean and gaps in the other group, by the two groups' detection curves.
Those are fitted to features whose measured values agree, so real changes do not shape them, however
many there are; and a shallow group has a curve to match. An absence is the most extreme count that
there is, in one of two directions, so its chance is the two-sided mid-p-value (Lancaster 1961).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from eelm_bio._core.arrays import Bools, Floats

from .detection import Counts, DetectionCurves
from .linear import LinearModel

_FITTED_FEATURES, _LOWEST_SHARE = 3000, 0.02
_BUDGET = 0.1  # The most that chance absences from a group add to an error rate, as a share of it.
_STEADY_T = 2.5  # Beyond this, a feature's measured values soon stop counting as unchanged.
# Covariates set an unchanged feature's groups apart. These are multiples of how far they usually
# do, and their shares of a t with 5 degrees of freedom, since a few features depend on them most.
_SHIFTS = np.sinh(np.arange(-7, 4) / 2)
_SHARES = np.diff(stdtr(5, np.sinh(np.arange(-6.5, 3) / 2)), prepend=0, append=1)


@dataclass(frozen=True)
class TwoGroups:
    """Their samples alone. The first features must be a fair sample."""

    values: Floats
    sides: Bools
    model: LinearModel
    """With the strata as batches."""
    contrast: Floats
    min_valid: int
    """Every feature has this many values in some group, perhaps because a filter asked for that."""

    def absence_pvalues(self, t: Floats) -> Floats:
        """For the group's absences and then the reference's; NaN for other features.

        `t` is that of the measured values.
        """
        pvalues, by_covariates = np.full((2, len(t)), np.nan), self._covariates_shift()
        steadiness = 1 / (1 + np.minimum(np.abs(np.nan_to_num(t)) / _STEADY_T, 1e9) ** 8)
        for side, (own, other) in enumerate([self.sides, self.sides[::-1]]):
            counts, unit = self._counts(own, other)
            absent = (counts.sizes[0] > 0) & np.isnan(self.values[own]).all(axis=0)
            if not absent.any():
                continue
            # Where the other group passes the filter, this group's gaps had no say in it.
            fewest = np.array([1, np.clip(self.min_valid, 1, other.sum())])
            some = np.flatnonzero((counts.found >= fewest[:, None]).all(axis=0))[:_FITTED_FEATURES]
            higher = np.nan_to_num(self._lowest(own) - self._lowest(other)) / unit
            curves = DetectionCurves.of(counts.take(some), steadiness[some], fewest, higher)
            counts.sizes[1] = other.sum()  # Here all gaps count, which can only raise the chance.
            shifts, shares = (_SHIFTS * by_covariates, _SHARES) if by_covariates else ([0], [1])
            chances, of_any = (
                shares @ curves.chance_of_none(counts.take(which), np.divide(shifts, unit))
                for which in (absent, np.flatnonzero(counts.found[1])[:_FITTED_FEATURES])
            )
            pvalues[side, absent] = _within_budget(chances, of_any)
        return pvalues

    def _counts(self, own: Bools, other: Bools) -> tuple[Counts, float]:
        """At the other group's means; and the sd of those.

        A stratum in which that group has no value may not have measured the feature. It counts as
        one gap there, and this group's gaps in it are no evidence.
        """
        seen, in_stratum = ~np.isnan(self.values), self.model.in_batch
        measured = in_stratum[:, other] @ (1.0 * seen[other]) > 0
        exposed, others = in_stratum[:, own].T @ measured > 0, (in_stratum @ other)[:, None]
        sizes = [exposed.sum(axis=0), np.where(measured, others, others > 0).sum(axis=0)]
        found = np.array([np.sum(exposed & seen[own], axis=0), seen[other].sum(axis=0)])
        means = np.nansum(self.values[other], axis=0) / np.maximum(found[1], 1)
        known = means[found[1] > 0] if found[1].any() else np.zeros(1)
        unit = float(known.std()) or 1.0
        return Counts((means - known.mean()) / unit, np.array(sizes, int), found), unit

    def _lowest(self, group: Bools) -> float:
        values = self.values[group, :_FITTED_FEATURES]
        values = values[~np.isnan(values)]
        return float(np.quantile(values, _LOWEST_SHARE)) if values.size else np.nan

    def _covariates_shift(self) -> float:
        """The RMS of what they add to the groups' difference, in the better measured features."""
        unadjusted = LinearModel.of(self.sides[:1].T.astype(float), self.model.batches)
        explained = unadjusted.estimator(np.ones(1)) - self.model.estimator(self.contrast)
        if np.allclose(explained, 0):
            return 0.0
        n_found = np.sum(~np.isnan(self.values), axis=0)
        values = self.values[:, n_found >= np.median(n_found)]
        seen = 1.0 - np.isnan(values)
        centred = self.model.within_batches(np.nan_to_num(values), seen)
        return float(np.sqrt(np.mean((explained @ (centred * seen)) ** 2)))


def _within_budget(chances: Floats, of_any: Floats) -> Floats:
    """Features with values in both groups use up the error rate, and absences come on top of it.

    That matters where many features have the same small chance of one, as when gaps are random.
    `of_any` are the chances of a fair sample of all features.
    """
    of_any = np.sort(of_any)
    expected_share = np.cumsum(of_any) / len(of_any)
    return np.maximum(chances, np.interp(chances, of_any, expected_share, left=0) / _BUDGET)
