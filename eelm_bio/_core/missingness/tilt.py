"""The gaps' mean under a soft limit, without assuming a distribution of the values.

Under a logistic curve, the missing values are distributed as the measured ones times their odds of
being lost (Kim and Yu 2011). The slope of those odds is the one at which the cells so weighted have
the same levels as the gaps, where a cell's level is the mean of its feature's other values. Those
tell of the cell's value, but have no say in its detection (Wang, Shao and Kim 2014).
"""

from typing import NamedTuple

import numpy as np

from eelm_bio._core.arrays import Floats

from .factors import Measured

_MOST_STEPS, _SETTLED = 12, 0.02  # The latter is in standard errors.
_MISFITS = 0.04, 0.1  # Trial: the Kolmogorov distances of a good fit and of none.


class Tilt(NamedTuple):
    cells: Floats  # The weight of each gap in the mean. They add up to 1.
    mean: float  # Of their values.
    error: float
    fit: float  # From 1, where the weighted cells are distributed as the gaps are, down to 0.


def tilt(data: Measured, weights: Floats) -> Tilt | None:
    """None where no slope makes the levels agree, as under a sharp limit."""
    others = data.seen.sum(axis=0) - data.seen
    values, counted = data.mean + data.deviation, weights * (others > 0)
    seen = data.seen * counted
    gaps = data.gaps * counted * seen.any(axis=1, keepdims=True)
    if not gaps.any():
        return None
    gaps /= gaps.sum()
    levels = data.mean - data.deviation / np.maximum(others, 1)
    levels -= np.vdot(gaps, levels)
    lowest = values.min(axis=1, keepdims=True, where=seen > 0, initial=values.max())
    heights, slope = (values - lowest) * (seen > 0), 0.0
    for _ in range(_MOST_STEPS):  # Newton's method.
        odds = seen * np.exp(-np.minimum(slope * heights, 60))
        odds /= odds.sum(axis=1, keepdims=True) + 1e-30
        centred = values - np.vecdot(odds, values)[:, None]
        # Each sample has its own limit, and so stands for its own gaps.
        odds *= gaps.sum(axis=1, keepdims=True)
        surplus = np.sum((odds - gaps) * levels, axis=0)
        covariance = float(np.vdot(odds * centred, levels))
        if covariance <= 0:
            return None
        if abs(surplus.sum()) <= _SETTLED * np.linalg.norm(surplus):
            break
        slope = max(slope + float(surplus.sum()) / covariance, 0)
    else:
        return None
    moved = odds * centred
    influence = moved.sum(axis=0) - np.vdot(moved, centred) / covariance * surplus
    mean, error = float(np.vdot(odds, values)), float(np.linalg.norm(influence))
    return Tilt(gaps, mean, error, _fit(odds - gaps, levels, others))


def _fit(excess: Floats, levels: Floats, others: Floats) -> float:
    """The slope matches one mean. If the curve is right, levels and numbers of values match too."""
    by_level = excess.flat[np.argsort(levels, None)]
    by_count = np.bincount(others.astype(int).flat, excess.flat)
    misfit = max(np.abs(np.cumsum(each)).max() for each in (by_level, by_count))
    return float(np.interp(misfit, _MISFITS, (1, 0)))
