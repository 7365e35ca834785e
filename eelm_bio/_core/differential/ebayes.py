"""What all features together say of the noise in each: its variance, and its skew.

Each variance is drawn toward those of features with a like mean (Smyth 2004). With equal degrees
of freedom throughout, this is limma's `eBayes(trend = TRUE)`.

The noise of counts and proportions is skewed near their bounds, and that of intensities with gaps
has low outliers. This hardly moves a p-value of 0.05, but a call among thousands of features needs
one of 0.00001. So the long tail of the test is corrected by the skew that the residuals show.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import digamma, polygamma

from eelm_bio._core.arrays import Floats, Ints

FEWEST_FEATURES = 10
"""Fewer say too little of each other's noise, and get Student's test."""
# limma's: the lowest variance as a share of the median, and the features that a fourth knot needs.
_LOWEST_VARIANCE, _FEATURES_FOR_FOUR_KNOTS = 1e-5, 30
# A typical variance of the features' true log variances. It only sets how much more a feature
# with many values counts in the trend than one with few.
_TYPICAL_SCATTER = 0.5
_MOST_BINS, _FEATURES_PER_BIN = 10, 200


def moderate(
    squares: Floats, df: Floats, means: Floats, cautious: bool = False, least_prior_df: float = 0
) -> tuple[Floats, Floats]:
    """The variances and their degrees of freedom, from residual sums of squares.

    If `cautious`, the variances are taken to scatter one standard error more than they seem to. Too
    little scatter, as a few hundred features show by chance, makes the smallest p-values too small.
    """
    if (found := VarianceTrend.of(squares, df, means)) is None:
        return squares / np.maximum(df, 1), df
    trend, excess = found.at(means), max(found.excess, 0) + cautious * found.excess_se
    if excess <= 0:
        return np.exp(trend), np.full_like(df, df.sum())
    prior_df = max(2 * _inverse_trigamma(excess), least_prior_df)
    prior_squares = 2 * np.exp(trend + digamma(prior_df / 2))
    return (squares + prior_squares) / (df + prior_df), np.minimum(df + prior_df, df.sum())


@dataclass(frozen=True)
class VarianceTrend:
    """The features' log variances, as a smooth function of their means or of another predictor."""

    _known: Floats
    _coefficients: Floats
    excess: float
    """How much more they scatter about it than their sampling explains."""
    excess_se: float

    @classmethod
    def of(cls, squares: Floats, df: Floats, predictor: Floats) -> Self | None:
        usable = (df > 0) & (squares > 0)  # A constant feature says nothing of the others' noise.
        if usable.sum() < FEWEST_FEATURES:
            return None
        variances, known = squares[usable] / df[usable], predictor[usable]
        halves, which = np.unique(df[usable] / 2, return_inverse=True)
        floored = np.maximum(variances, _LOWEST_VARIANCE * np.median(variances))
        logs = np.log(floored) + (np.log(halves) - digamma(halves))[which]
        noise = polygamma(1, halves)[which]

        weights = 1 / (noise + _TYPICAL_SCATTER)
        basis, root = _natural_spline(known, known), np.sqrt(weights)
        coefficients, _, rank, _ = np.linalg.lstsq(basis * root[:, None], logs * root)
        scatter = (logs - basis @ coefficients) ** 2 * len(logs) / (len(logs) - rank)
        excess = float(np.average(scatter - noise, weights=weights**2))
        return cls(known, coefficients, excess, np.std(scatter) / np.sqrt(len(scatter)))

    def at(self, predictor: Floats) -> Floats:
        return _natural_spline(predictor, self._known) @ self._coefficients


def _natural_spline(x: Floats, known: Floats) -> Floats:
    """A basis of cubic splines with knots at quantiles of `known`, and constant beyond them."""
    n_knots = 4 if len(known) >= _FEATURES_FOR_FOUR_KNOTS else 3
    knots = np.unique(np.quantile(known, np.linspace(0, 1, n_knots)))
    if len(knots) == 1:
        return np.ones((len(x), 1))
    x, knots = ((part - knots[0]) / np.ptp(knots) for part in (x, knots))
    x = np.clip(x, 0, 1)[:, None]
    beyond = np.maximum(x - knots[:-1], 0)
    cubes = beyond * beyond * beyond / (1 - knots[:-1])
    return np.hstack([np.ones_like(x), x, cubes[:, :-1] - cubes[:, -1:]])


def _inverse_trigamma(value: float) -> float:
    """By Newton's method on 1 / trigamma, which is nearly straight (Smyth 2004, appendix)."""
    root, step = 0.5 + 1 / value, np.inf
    while step > 1e-8 * root:
        trigamma = polygamma(1, root)
        step = trigamma * (trigamma / value - 1) / polygamma(2, root)
        root -= step
    return float(root)


def moderate_by_bin(squares: Floats, df: Floats, means: Floats) -> tuple[Floats, Floats]:
    """Where the variances scatter more, as among high counts, they are moderated less."""
    moderated = np.empty((2, len(means)))
    for members in _bins(means):
        moderated[:, members] = moderate(
            squares[members], df[members], means[members], cautious=True
        )
    return moderated[0], moderated[1]


def _bins(means: Floats) -> list[Ints]:
    """The features, in a few bins by their means."""
    count = np.clip(len(means) // _FEATURES_PER_BIN, 1, _MOST_BINS)
    return np.array_split(np.argsort(means, kind="stable"), count)


def noise_skewness(residuals: Floats, seen: Floats, leverage: Floats, means: Floats) -> Floats:
    """For each feature, that of its bin. A residual keeps only part of its noise's skew."""
    kept = 1 - leverage
    squares = np.einsum("ij,ij->j", residuals, residuals) / np.maximum(kept @ seen, 1e-9)
    cubes = np.einsum("ij,ij,ij->j", residuals, residuals, residuals)
    cubes /= np.maximum(kept**3 @ seen, 1e-9)
    skewness = np.zeros(len(means))
    for members in _bins(means):
        varied = members[squares[members] > 0]
        if len(varied):
            skewness[members] = np.mean(cubes[varied] / squares[varied] ** 1.5)
    return skewness


def skew_passed_on(estimator: Floats, seen: Floats) -> Floats:
    """The share of the noise's skew that each feature's effect keeps: none if its two sides have
    equally many values, and most if one has a single value."""
    sides = np.maximum([estimator, -estimator], 0)
    totals, squares, cubes = np.array([sides, sides**2, sides**3]) @ seen
    totals = np.where(totals > 0, totals, 1)
    variance = np.sum(squares / totals**2, axis=0)
    return np.subtract(*cubes / totals**3) / np.where(variance > 0, variance, 1) ** 1.5


def skew_factor(t: Floats, df: Floats, skewness: Floats) -> Floats:
    """By which a standard error grows, so that a t in its long tail has the normal's p-value
    (Wilson and Hilferty 1931). The short tail is left."""
    along, t = np.maximum(skewness * np.sign(t), 1e-6), np.maximum(np.abs(t), 1e-6)
    z = nearly_z(t, df)
    z = np.minimum(6 / along * (np.cbrt(1 + along * z / 2) - 1) + along / 6, z)
    return t / np.sqrt(df * np.expm1(z * z / df))


def nearly_z(t: Floats, df: Floats) -> Floats:
    """The normal deviate with about the tail of this t. It is far quicker than the exact one."""
    return np.sign(t) * np.sqrt(df * np.log1p(t * t / df))
