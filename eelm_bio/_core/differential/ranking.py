"""One p-value from each feature's evidence, weighted toward the likelier changes.

Features are put in order first, with hypothesis weights (Genovese, Roeder and Wasserman 2006) for
the direction of the change and for absences. A feature's p-value is then the share of all features
that would rank as high with no real change. Whatever the order, a share t of unchanged features
then has p <= t, which is what Benjamini and Hochberg's adjustment needs.
"""

import numpy as np
from scipy.special import ndtri, stdtr

from eelm_bio._core.arrays import Bools, Floats

from .absence import AbsentFeatures

_ALPHA = 0.05
# Pseudo-counts of calls in each direction, so that a handful of real ones hardly move the weights.
_PRIOR_CALLS = 5
# Absences may use this many false calls for each of the measured features', times their weight.
# However many are real, and however wrong the model, the measured features keep a fair share.
_ABSENCE_BUDGET, _ABSENCE_WEIGHTS = 1 / 3, (0.25, 5)

_FEWEST_FEATURES = 200
# Drift shows in this share of the features, the most precise, and this share of those is steady.
_PRECISE, _STEADY = 0.25, 0.25
# Of the median standard error. Where most features really change, that would pass for drift.
_MOST_DRIFT = 0.5
_T_GRID, _ERROR_QUANTILES = np.sinh(np.linspace(0, 15, 100)), np.linspace(0, 1, 25)[1:]


def pooled_pvalues(
    pvalues: Floats, falls: Bools, absences: AbsentFeatures | None, priority: float
) -> Floats:
    """Rank the absences among the other features, and the likelier direction above the other.

    `pvalues` is NaN for absences and for features that cannot be tested. A `priority` of 0
    weights falls and rises equally, and 1 as they share the calls, if there are any.
    """
    n_measured = int(np.sum(~np.isnan(pvalues)))
    if absences is not None:
        side_weights = _absence_weights(absences, priority)
        budgets = _ABSENCE_BUDGET * side_weights * max(n_measured, 1) / 2
        pvalues = pvalues.copy()
        for side, absent in enumerate(absences.absent):
            chance = absences.chance[side, absent]
            by_count = absences.expected(side, chance) / budgets[side]
            pvalues[absent] = np.maximum(chance / side_weights[side], by_count)
    n_tested = max(np.count_nonzero(~np.isnan(pvalues)), 1)

    def pooled(weights: Floats) -> Floats:
        """`weights` are for a fall and for a rise, and have a mean of 1."""
        limits = np.outer(weights, pvalues / np.where(falls, *weights))
        expected = n_measured * np.minimum(limits, 1).mean(axis=0)
        if absences is not None:
            for side, limit in enumerate(limits):
                by_chance = absences.expected(side, limit * side_weights[side])
                expected += np.minimum(by_chance, limit * budgets[side])
        return np.minimum(expected / n_tested, 1)

    even = pooled(np.ones(2))
    called = qvalues(even) < _ALPHA
    if not priority or not called.any():
        return even
    calls = np.array([np.sum(called & falls), np.sum(called & ~falls)]) + _PRIOR_CALLS
    return pooled(1 + priority * (calls / calls.mean() - 1))


def _absence_weights(absences: AbsentFeatures, priority: float) -> Floats:
    """A weight for each side's absences, by how much commoner they are than chance makes them."""
    found = np.sum(absences.absent & (absences.chance <= _ALPHA), axis=1)
    expected = np.concatenate([absences.expected(side, np.array([_ALPHA])) for side in (0, 1)])
    # Halved, since an absence can go two ways.
    side_weights = np.clip((found + 1) / (expected + 1) / 2, *_ABSENCE_WEIGHTS)
    return side_weights.mean() + priority * (side_weights - side_weights.mean())


def allow_for_drift(z: Floats, se: Floats, df: Floats, strength: float) -> Floats:
    """Rank tiny, precise differences lower where the steady features drift between the groups.

    Run order and preparation move every feature a little. That is significant in the most precise
    features, which would then head the list. As in SAM and Perseus (s0; Tusher et al. 2001), the
    order is that of the effect over a widened standard error. Here the widening is measured, so a
    study without drift keeps its order, and the order is turned back into z-scores that hold over
    all features. `z` is NaN where there is no test. A `strength` of 0 leaves it as it is.
    """
    tested = ~np.isnan(z) & (se > 0)
    if tested.sum() < _FEWEST_FEATURES or not (drift := strength * _drift(z[tested], se[tested])):
        return z
    kept, typical_df = se / np.hypot(se, drift), np.median(df[tested])

    def z_grid(shares: Floats) -> Floats:
        """Of each t, among unchanged features whose t is cut to one of these shares."""
        tails = stdtr(typical_df, -_T_GRID[:, None] / shares).mean(axis=1)
        return -ndtri(np.maximum(tails, np.finfo(float).tiny))

    t = np.interp(np.abs(z), z_grid(np.ones(1)), _T_GRID)
    pooled = z_grid(np.quantile(kept[tested], _ERROR_QUANTILES))
    return np.where(tested, np.sign(z) * np.interp(t * kept, _T_GRID, pooled), z)


def _drift(z: Floats, se: Floats) -> float:
    """The sd that, added to the errors, leaves as many z near 0 as chance would."""
    precise = se <= np.quantile(se, _PRECISE)
    needed = se[precise] ** 2 * ((z[precise] / ndtri((1 + _STEADY) / 2)) ** 2 - 1)
    return float(min(np.sqrt(max(np.quantile(needed, _STEADY), 0)), _MOST_DRIFT * np.median(se)))


def qvalues(pvalues: Floats) -> Floats:
    """Benjamini and Hochberg's, over those that are not NaN.

    Importing `scipy.stats.false_discovery_control` would take longer than most tests.
    """
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    rates = pvalues[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return adjusted
