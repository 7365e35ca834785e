"""From counts at unequal depths to logs that can be compared."""

import numpy as np

from eelm_bio._core.arrays import Floats

# Expected logs are computed at these counts and interpolated; beyond them thinning only scales.
_KNOTS = np.concatenate([np.arange(32), np.geomspace(32, 2**20, 61)])
_LOG_STEP = 0.5
_NODES = np.exp(np.arange(-32, 4.5, _LOG_STEP))


def log_counts(counts: Floats, offsets: Floats | None) -> Floats:
    """log2(count + 1) at the lowest depth, moved up to the mean depth.

    The log of a low count, less the log of its sample's depth, is biased in a way that depends on
    that depth, so deeper sequencing of one group passes for change. Thinning each sample at random
    to the lowest depth removes the bias, at a cost in information. The expected log over all such
    thinnings removes it at next to none.
    """
    if offsets is None:
        return np.log2(counts + 1)
    logs = np.empty(counts.shape)
    for sample, kept in enumerate(np.exp2(offsets.min() - offsets)):
        # Frullani's integral: log x is that of (exp(-t) - exp(-xt)) / t over all t > 0.
        of_one_read = np.log1p(np.maximum(kept * np.expm1(-_NODES), np.nextafter(-1, 0)))
        transforms = np.exp(np.outer(_KNOTS, of_one_read) - _NODES)
        expected = _LOG_STEP * np.sum(np.exp(-_NODES) - transforms, axis=1)
        scaled, at_knots = (np.log1p(kept * k) for k in (counts[sample], _KNOTS))
        logs[sample] = scaled + np.interp(scaled, at_knots, expected - at_knots)
    return logs / np.log(2) - offsets.min()


def poisson_variances(counts: Floats, offsets: Floats | None) -> Floats:
    """The variance that counting alone gives each of `log_counts`, with no real change."""
    kept = np.ones(len(counts)) if offsets is None else np.exp2(offsets.min() - offsets)
    means = np.nansum(counts, axis=0) / np.maximum(1 / kept @ ~np.isnan(counts), 1)
    return np.outer(kept, means / (means + 1) ** 2) / np.log(2) ** 2
