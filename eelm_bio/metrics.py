"""Scores that the two papers use."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eelm_bio._core.nrmse import nrmse

__all__ = ["goodman_kruskal_gamma", "nrmse"]


def goodman_kruskal_gamma(x: ArrayLike, y: ArrayLike, *, return_pvalue: bool = False) -> Any:
    r"""Goodman and Kruskal's rank correlation, exact with ties.

    .. math:: \Gamma = (C - D) / (C + D)

    C and D count the pairs of samples that `x` and `y` put in the same and in opposite order.

    Parameters
    ----------
    x
        One value per sample, or a matrix of samples by features.
    y
        One value per sample. Either may be a categorical, whose order counts. A sample that is
        NaN in either is left out.
    return_pvalue
        Also return the two-sided p-value, from Kendall's tie-corrected variance of C - D.

    Returns
    -------
    Gamma, or gamma and p: a float each, or one per feature. NaN where every pair is tied.

    Examples
    --------
    >>> x, y = [1, 2, 2, 3, 4, 4, 5, 6, 7, 7], [0, 0, 1, 0, 0, 1, 1, 0, 1, 1]
    >>> round(goodman_kruskal_gamma(x, y), 4)
    0.5652
    """
    # These load numba, which `nrmse` does not need.
    from eelm_bio._core.classify.gamma import FeatureRanks
    from eelm_bio._runtime.threads import Workers

    values, order = _ranked(x), _ranked(y)
    if values.ndim not in (1, 2) or order.shape != values.shape[:1] or not values.size:
        raise ValueError(
            f"x {values.shape} needs one value or row, and y {order.shape} one value, per sample."
        )
    levels, codes = np.unique(order, return_inverse=True)
    with Workers(None) as workers:
        ranking = FeatureRanks(values.reshape(len(values), -1), workers)
    found = ranking.along_order(np.where(np.isnan(order), -1, codes), len(levels))[:, 0]
    gamma, pvalue = np.where(found.untied > 0, [found.gamma, found.pvalue], np.nan)
    results = (gamma.item(), pvalue.item()) if values.ndim == 1 else (gamma, pvalue)
    return results if return_pvalue else results[0]


def _ranked(values: Any) -> np.ndarray:
    """Finite numbers in the same order, with NaN for what is missing."""
    import pandas as pd

    from eelm_bio._core.arrays import as_floats

    if np.ndim(values) == 1 and not np.ma.isMaskedArray(values):
        codes = pd.Categorical(values).codes
        return np.where(codes < 0, np.nan, codes)
    return np.nan_to_num(as_floats(values), nan=np.nan)
