"""How samples relate to each other, for plots and reports. Whether one is odd is for `qc` to say.

Matrices are samples by features, with NaN for gaps, and no gap needs to be filled.
"""

from dataclasses import dataclass

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, row_medians
from eelm_bio._core.qc import outlier_limit
from eelm_bio._runtime.threads import blocks, single_threaded_blas

_CELLS_PER_BLOCK = 2_000_000
# Beyond this many samples, a random set of them defines the axes, so that time grows linearly.
_MOST_LANDMARKS = 1000
_ROUNDING = 1e-12
# The nearest quarter of a group is near whether or not the rest is bad, or in another batch.
_NEAR_SHARE = 0.25
_NEARER = 1.25  # The least ratio of two distances that tells of a wrong label.


def distances(values: Floats, to: Ints | slice = slice(None)) -> Floats:
    """The root mean square difference of each sample `to` some, over the features that both have.

    It is NaN where they share none.
    """
    squares, shared = np.zeros((2, len(values), len(values[to, :0])))
    with single_threaded_blas():
        for part in blocks(values.shape[1], max(1, _CELLS_PER_BLOCK // len(values))):
            block = values[:, part].astype(float)
            seen = np.isfinite(block)
            # Any shift of a feature cancels. This one keeps the sums small, and so exact.
            block = np.where(seen, block - np.fmin.reduce(block, axis=0), 0)
            weight, squared = seen.astype(float), block**2
            squares += squared @ weight[to].T + weight @ squared[to].T - 2 * block @ block[to].T
            shared += weight @ weight[to].T
    return np.sqrt(np.maximum(squares, 0) / np.where(shared > 0, shared, np.nan))


@dataclass(frozen=True)
class Components:
    scores: Floats
    """Samples by components; NaN for a sample without values."""
    explained: Floats
    """Each component's share of the variance."""


def principal_components(values: Floats, count: int = 2, fitted: Bools | None = None) -> Components:
    """By classical scaling of the samples' distances (Gower 1966), which without gaps is PCA.

    Each pair is compared on the features that both have, so a sample with many gaps is neither
    drawn to the centre, as by filling with means, nor does it cost the others their features.
    If only some samples are `fitted`, the others are placed on their axes.
    """
    seen = np.isfinite(values)
    used = np.count_nonzero(seen, axis=1) > 0
    shaping = used & (True if fitted is None else fitted)
    n_features = np.count_nonzero(seen[shaping].sum(axis=0) > 1)
    if not n_features:
        raise ValueError("Principal components need 2 samples or more that share a feature.")
    landmarks = np.sort(
        np.random.default_rng(0).permutation(np.flatnonzero(shaping[used]))[:_MOST_LANDMARKS]
    )
    squares = n_features * distances(values if used.all() else values[used], landmarks) ** 2
    squares = np.nan_to_num(squares, nan=np.nanmax(squares))
    products = squares[landmarks].mean(axis=0) - squares
    products = (products - products.mean(axis=1, keepdims=True)) / 2
    with single_threaded_blas():
        eigenvalues, axes = np.linalg.eigh(products[landmarks])
    total = eigenvalues.sum()
    real = np.flatnonzero(eigenvalues > _ROUNDING * total)[::-1][:count]
    eigenvalues, axes = eigenvalues[real], axes[:, real]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), range(len(real))])  # The same on any machine.
    scores, explained = np.zeros((len(values), count)), np.zeros(count)
    scores[used, : len(real)], scores[~used] = products @ axes / np.sqrt(eigenvalues), np.nan
    explained[: len(real)] = np.minimum(eigenvalues / total, 1)
    return Components(scores, explained)


def likelier_groups(between: Floats, groups: Ints, units: Ints) -> Ints:
    """For each sample, the other group that it fits better than its own, or -1.

    `between` holds the samples' `distances`, and `groups` are codes from 0.
    """
    # Runs of one unit are near each other whatever its label.
    between = np.where(units[:, None] == units, np.nan, between)
    rows, sizes = np.arange(len(groups)), np.bincount(groups)
    to_groups = np.full((len(groups), len(sizes)), np.nan)
    for group in np.flatnonzero(sizes):
        ordered = np.sort(between[:, groups == group], axis=1)  # NaN comes last.
        place = (_NEAR_SHARE * np.isfinite(ordered).sum(axis=1)).astype(int)
        to_groups[:, group] = ordered[rows, place]
    own = to_groups[rows, groups]
    # As in `qc`, pairs and very tight groups are held to the whole study's standard.
    counted = (groups == np.arange(len(sizes))[:, None]) & (sizes > 2)[:, None]
    usual = np.fmax(row_medians(np.where(counted, own, np.nan)), row_medians(own[None]))
    ratio = own / np.where(usual > 0, usual, np.nan)[groups]
    fits = (to_groups < _NEARER * usual) & (_NEARER * to_groups < own[:, None])
    misplaced = fits.any(axis=1) & (ratio > outlier_limit(ratio, _NEARER))
    return np.where(misplaced, np.where(fits, to_groups, np.inf).argmin(axis=1), -1)


def median_sd(values: Floats) -> float:
    """The standard deviation over these samples of the median feature."""
    sds = np.nanstd(values[:, np.isfinite(values).sum(axis=0) > 1], axis=0, ddof=1)
    return float(np.median(sds)) if len(sds) else np.nan


def z_scores(values: Floats) -> Floats:
    """Each feature less its mean, over its sd. Gaps stay gaps, and a constant feature is 0."""
    count = np.maximum(np.isfinite(values).sum(axis=0), 1)
    centred = values - np.nansum(values, axis=0, dtype=float) / count
    sd = np.sqrt(np.nansum(centred**2, axis=0) / np.maximum(count - 1, 1))
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    return centred / np.where(varies, sd, np.inf)


def similar_together(scores: Floats) -> Ints:
    """An order of the features, by Ward's clustering of their z-scores. A gap counts as low."""
    from scipy.cluster.hierarchy import leaves_list, ward

    if scores.shape[1] < 3:
        return np.arange(scores.shape[1])
    between = distances(np.nan_to_num(scores, nan=float(np.nanmin(scores, initial=0))).T)
    return leaves_list(ward(between[np.triu_indices(len(between), 1)]))
