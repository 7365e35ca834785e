"""The features' order and their false discovery rates, among those that are reported."""

import numpy as np

from eelm_bio._core.arrays import Floats


def ranks(pvalues: Floats, effects: Floats, shrunk: Floats | None) -> Floats:
    """From 1, by the size of the `shrunk` effects or else by the p-values; NaN without one."""
    keys = [-np.abs(effects), pvalues] + ([] if shrunk is None else [-np.abs(shrunk)])
    untested = np.isnan(pvalues)
    return np.where(untested, np.nan, np.argsort(np.lexsort([*keys, untested])) + 1)


def qvalues(pvalues: Floats) -> Floats:
    """Benjamini and Hochberg's, over those that are not NaN.

    Importing `scipy.stats.false_discovery_control` would take longer than most tests.
    """
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    rates = pvalues[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return adjusted
