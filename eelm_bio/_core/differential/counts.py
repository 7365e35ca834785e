"""From counts at unequal depths to logs that can be compared.

The log of a low count, less the log of its sample's depth, is biased in a way that depends on that
depth, so deeper sequencing of one group passes for change. Thinning each sample at random to a
common depth removes the bias, at a cost in information. The expected log over all such thinnings
removes it at next to none.

The common depth is the lowest, but for libraries far shallower than the rest of their group. Those
take part only in the features for which they have enough reads.
"""

import numpy as np

from eelm_bio._core.arrays import Floats, Ints

# Expected logs are computed at these counts and interpolated; beyond them thinning only scales.
_KNOTS = np.concatenate([np.arange(32), np.geomspace(32, 2**20, 61)])
_LOG_STEP = 0.5
_NODES = np.exp(np.arange(-32, 4.5, _LOG_STEP))
# In log2, how far below a typical library another may draw the common depth.
_SHALLOW = 2.0
# From this expected count on, a log's bias is a small part of its noise at any depth.
_ENOUGH_READS = 10


def common_depth(offsets: Floats, groups: Ints | None) -> float:
    """As an offset. The further a library falls below the shallow, the less it has a say."""
    groups = np.zeros(len(offsets), int) if groups is None else groups
    codes, sizes = np.unique(groups, return_counts=True)
    members = [offsets[groups == code] for code in codes[sizes > 1]] or [offsets]
    typical = np.log2([np.median(np.exp2(each)) for each in members])
    # Among three groups or more, one may be blanks.
    lowest = _lowest(typical, float(np.quantile(typical, 0.5, method="lower")) - 2 * _SHALLOW)
    return _lowest(offsets, lowest - _SHALLOW)


def _lowest(depths: Floats, limit: float) -> float:
    """A depth below the limit counts as one twice as far above it, so that nothing jumps."""
    return float(np.maximum(depths, limit + 2 * (limit - depths)).min())


def log_counts(counts: Floats, offsets: Floats | None, groups: Ints | None = None) -> Floats:
    """log2(count + 1) at the common depth, moved up to the mean depth. NaN where a shallower
    library is expected to have too few reads, whatever it has."""
    if offsets is None:
        return np.log2(counts + 1)
    common, logs = common_depth(offsets, groups), np.empty(counts.shape)
    shares = np.exp2(common - offsets)
    means = _means(counts, shares) if shares.max() > 1 else np.zeros(0)
    for sample, kept in enumerate(shares):
        if kept <= 1:
            logs[sample] = _thinned_logs(counts[sample], kept)
        else:  # With this pseudocount the bias is that of the others, to the order of 1 / mean.
            enough = means >= _ENOUGH_READS * (kept - 1)
            logs[sample] = np.where(enough, np.log(kept * counts[sample] + (kept + 1) / 2), np.nan)
    return logs / np.log(2) - common


def _thinned_logs(counts: Floats, kept: float) -> Floats:
    """The mean of log(1 + count) if each read is kept with this chance."""
    # Frullani's integral: log x is that of (exp(-t) - exp(-xt)) / t over all t > 0.
    of_one_read = np.log1p(np.maximum(kept * np.expm1(-_NODES), np.nextafter(-1, 0)))
    transforms = np.exp(np.outer(_KNOTS, of_one_read) - _NODES)
    expected = _LOG_STEP * np.sum(np.exp(-_NODES) - transforms, axis=1)
    scaled, at_knots = (np.log1p(kept * k) for k in (counts, _KNOTS))
    return scaled + np.interp(scaled, at_knots, expected - at_knots)


def _means(counts: Floats, shares: Floats) -> Floats:
    """Of each feature, at the common depth."""
    return np.nansum(counts, axis=0) / np.maximum(1 / shares @ ~np.isnan(counts), 1)


def poisson_variances(counts: Floats, offsets: Floats | None, groups: Ints | None = None) -> Floats:
    """The variance that counting alone gives each of `log_counts`, with no real change."""
    shares = np.ones(len(counts))
    if offsets is not None:
        shares = np.exp2(common_depth(offsets, groups) - offsets)
    means = _means(counts, shares)
    variances = np.outer(shares, means / (means + 1) ** 2) / np.log(2) ** 2
    # A cell that is left out counts as one at the common depth.
    left_out = means < _ENOUGH_READS * (shares[:, None] - 1)
    return np.where(left_out, variances / shares[:, None], variances)
