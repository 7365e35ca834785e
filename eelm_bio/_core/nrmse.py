"""The error by which fills are scored."""

import numpy as np
from numpy.typing import ArrayLike

from eelm_bio._runtime.messages import option


def nrmse(truth: ArrayLike, imputed: ArrayLike, mask: ArrayLike | None = None) -> float:
    r"""Normalised root mean squared error: Eq. 6 of the EELMimpute paper.

    .. math:: \sqrt{\operatorname{mean}((t - \hat t)^2)} \,/\, \operatorname{sd}(t)

    Parameters
    ----------
    truth, imputed
        Real and filled values, of one shape.
    mask
        True on the cells to score: those that were hidden. Default: all.

    Examples
    --------
    >>> nrmse([1.0, 3.0], [1.5, 2.5])
    0.5
    """
    real, predicted = np.asarray(truth, dtype=float), np.asarray(imputed, dtype=float)
    scored = np.ones(real.shape, bool) if mask is None else np.asarray(mask)
    if not real.shape == predicted.shape == scored.shape or scored.dtype != bool:
        raise ValueError(
            f"truth {real.shape}, imputed {predicted.shape} and mask {scored.shape} must have one "
            "shape, and the mask must be boolean."
        )
    real, predicted = real[scored], predicted[scored]
    if unknown := np.count_nonzero(~np.isfinite(real) | ~np.isfinite(predicted)):
        raise ValueError(
            f"{unknown} scored cells are NaN or infinite. Leave them out with {option('mask')}."
        )
    if real.size < 2 or real.min() == real.max():
        raise ValueError("NRMSE needs true values that vary. Score more cells.")
    return float(np.sqrt(np.mean((predicted - real) ** 2)) / real.std())
