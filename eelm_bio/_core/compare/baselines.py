"""The usual imputers, against which EELM is compared.

In order: the feature mean and KNNimpute; SVDimpute and Bayesian PCA, which model the whole matrix;
local least squares, which regresses a feature on its neighbours; and those that take every gap for
a left-censored value. Each cites its source, and has the defaults of its usual program.

A `Baseline` takes features as rows, standardised as a whole, with NaN for gaps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import wraps

import numpy as np
import scipy.linalg  # noqa: F401  (numba inverts with its LAPACK, whose threads Workers must find.)
from scipy.special import ndtri

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.jit import kernel
from eelm_bio._runtime.threads import Workers, blocks

from .hiding import hide

Baseline = Callable[[Floats, Workers], Floats]

# The feature mean and KNNimpute

_NEIGHBOURS, _KNN_ROWS_PER_BLOCK = 10, 128
# Stands for a distance of 0, so that an identical feature outweighs all others.
_TINY = 1e-20


def feature_mean(x: Floats, workers: Workers | None = None) -> Floats:
    return np.where(np.isnan(x), np.nanmean(x, axis=1, keepdims=True), x)


def knn(x: Floats, workers: Workers) -> Floats:
    """KNNimpute (Troyanskaya et al. 2001): the 10 nearest features, weighted by closeness.

    It gives the values of scikit-learn's `KNNImputer`, in a small part of its time.
    """
    gaps = np.isnan(x)
    seen, known = (~gaps).astype(np.float32), np.where(gaps, 0, x).astype(np.float32)
    # One product gives a^2 - 2ab + b^2, summed over the samples that both features have.
    left, right = np.c_[known**2, -2 * known, seen], np.c_[seen, known, known**2]
    filled = np.where(gaps, known.sum(axis=0) / np.maximum(seen.sum(axis=0), 1), x)
    targets = np.flatnonzero(gaps.any(axis=1))

    def fill(part: slice) -> None:
        rows = targets[part]
        squares, shared = left[rows] @ right.T, seen[rows] @ seen.T
        for at, row in enumerate(rows):
            _fill_from_nearest(filled[row], gaps[row], squares[at], shared[at], x)

    workers.map(fill, blocks(len(targets), _KNN_ROWS_PER_BLOCK))
    return filled


@kernel
def _fill_from_nearest(
    row: Floats, gaps: Bools, squares: Floats, shared: Floats, x: Floats
) -> None:
    """One pass over the features keeps, for each gap, the nearest ones that have a value there."""
    samples = np.flatnonzero(gaps)
    nearest = np.full((len(samples), _NEIGHBOURS), np.inf)
    values = np.zeros((len(samples), _NEIGHBOURS))
    reach = np.inf
    for other in range(len(x)):
        if not (shared[other] > 0 and squares[other] < reach * shared[other]):
            continue
        distance, reach = max(squares[other] / shared[other], _TINY), 0.0
        for gap, sample in enumerate(samples):
            if distance < nearest[gap, -1] and not np.isnan(x[other, sample]):
                place = _NEIGHBOURS - 1
                while place and nearest[gap, place - 1] > distance:
                    nearest[gap, place] = nearest[gap, place - 1]
                    values[gap, place] = values[gap, place - 1]
                    place -= 1
                nearest[gap, place], values[gap, place] = distance, x[other, sample]
            reach = max(reach, nearest[gap, -1])
    for gap, sample in enumerate(samples):
        total = weights = 0.0
        for place in range(_NEIGHBOURS):
            weight = 1 / np.sqrt(nearest[gap, place])
            total, weights = total + weight * values[gap, place], weights + weight
        if weights > 0:
            row[sample] = total / weights


# SVDimpute and Bayesian PCA

_SVD_RANKS, _SVD_STEPS = 12, 8
# The rank is tuned on a share of the known cells, drawn more often from a small matrix.
_SVD_HELD_OUT, _SVD_TUNING_CELLS, _SVD_MOST_DRAWS = 0.05, 200_000, 8
_BPCA_FILLS, _BPCA_UPDATES_PER_FILL = 12, 8
_VAGUE = 1e-10


def _on_the_long_side(baseline: Baseline) -> Baseline:
    """A covariance needs more rows than columns, so samples are the rows where they are more."""

    @wraps(baseline)
    def oriented(x: Floats, workers: Workers) -> Floats:
        if len(x) >= x.shape[1]:
            return baseline(x, workers)
        return baseline(np.ascontiguousarray(x.T), workers).T if len(x) > 1 else feature_mean(x)

    return oriented


@_on_the_long_side
def svd(x: Floats, workers: Workers) -> Floats:
    """SVDimpute (Troyanskaya et al. 2001), with the rank and steps tuned on known cells."""
    rng = np.random.default_rng(0)
    n_draws = np.clip(_SVD_TUNING_CELLS // x.size, 1, _SVD_MOST_DRAWS)
    draws = [hide(~np.isnan(x).T, _SVD_HELD_OUT, rng).T for _ in range(n_draws)]

    def errors(rank: int) -> Floats:
        total = np.zeros(_SVD_STEPS)
        for held_out in draws:
            at = np.nonzero(held_out)
            fills = _project(np.where(held_out, np.nan, x), rank, _SVD_STEPS)
            total += [np.square(filled[at] - x[at]).sum() for filled in fills]
        return total

    ranks = np.unique(np.geomspace(1, max(1, x.shape[1] // 2), _SVD_RANKS).round().astype(int))
    best, step = divmod(int(np.argmin(workers.map(errors, ranks))), _SVD_STEPS)
    *_, filled = _project(x, ranks[best], step + 1)
    return filled


def _project(x: Floats, rank: int, steps: int) -> Iterator[Floats]:
    """Refill the gaps from the leading eigengenes, yielding the same matrix after each step."""
    gaps, filled = np.nonzero(np.isnan(x)), feature_mean(x)
    for _ in range(steps):
        centred = filled - filled.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, -rank:]
        filled[gaps] += (centred @ axes @ axes.T)[gaps] - centred[gaps]
        yield filled


@_on_the_long_side
def bpca(x: Floats, workers: Workers) -> Floats:
    """Bayesian PCA (Oba et al. 2003) with one component fewer than there are columns.

    The variational updates depend on the rows only through their expected covariance. So the
    gaps are filled once for several updates, which are then cheap.
    """
    gaps, start = np.isnan(x), feature_mean(x)
    (count, size), mean = x.shape, start.mean(axis=0)
    covariance = (start - mean).T @ (start - mean) / count
    eigenvalues, axes = np.linalg.eigh(covariance)
    eigenvalues = np.maximum(eigenvalues, 1e-8)
    loadings, tau = axes[:, 1:] * np.sqrt(eigenvalues[1:]), 1 / eigenvalues[0]
    identity = uncertainty = np.eye(size - 1)
    for _ in range(_BPCA_FILLS):
        for _ in range(_BPCA_UPDATES_PER_FILL):
            gram = tau * loadings.T @ loadings + uncertainty
            relevance = size / (gram.diagonal() + _VAGUE)
            posterior = np.linalg.inv(identity + gram)
            projection = tau * loadings @ posterior
            cross = covariance @ projection
            inverse = np.linalg.inv(posterior + cross.T @ projection + np.diag(relevance / count))
            loadings, uncertainty = cross @ inverse, inverse * size / count
            tau = size / max(covariance.trace() - np.sum(cross * loadings), 1e-8)
        inner = np.linalg.solve(identity + tau * loadings.T @ loadings + uncertainty, loadings.T)
        precision = tau * (np.eye(size) - tau * loadings @ inner)
        centred, unexplained = conditional_fill(x - mean, gaps, precision, workers)
        filled, mean = centred + mean, centred.mean(axis=0) + mean
        covariance = ((filled - mean).T @ (filled - mean) + unexplained) / count
    return np.where(gaps, filled, x)


def conditional_fill(
    centred: Floats, gaps: Bools, precision: Floats, workers: Workers
) -> tuple[Floats, Floats]:
    """Each row with its gaps at their conditional mean, and the sum of the gaps' covariances."""
    filled = np.where(gaps, 0.0, centred)

    def fill(rows: slice) -> Floats:
        return _fill_rows(filled[rows], gaps[rows], filled[rows] @ precision, precision)

    size = max(16, 100_000 // len(precision))
    return filled, np.sum(workers.map(fill, blocks(len(filled), size)), axis=0)


@kernel
def _fill_rows(rows: Floats, gaps: Bools, pull: Floats, precision: Floats) -> Floats:
    unexplained = np.zeros_like(precision)
    for row in range(len(rows)):
        at = np.flatnonzero(gaps[row])
        block = np.empty((len(at), len(at)))
        for i in range(len(at)):
            for j in range(len(at)):
                block[i, j] = precision[at[i], at[j]]
        covariance = np.linalg.inv(block)
        for i in range(len(at)):
            for j in range(len(at)):
                rows[row, at[i]] -= covariance[i, j] * pull[row, at[j]]
                unexplained[at[i], at[j]] += covariance[i, j]
    return unexplained


# Local least squares

_NEIGHBOUR_COUNTS = (3, 10, 30, 100, 300, 1000)
_LLS_TUNING_FEATURES, _LLS_TUNING_CELLS, _LLS_HELD_OUT = 128, 8000, 0.1
_CELLS_PER_BLOCK, _ROWS_PER_BLOCK = 500_000, (8, 128)  # Of gathered inputs, to stay in the cache.
# Just enough to stand in for the pseudo-inverse, given sums in single precision.
_RIDGE = 1e-3
# Weights can leave about as many neighbours that matter as samples, where a plain fit is wildest.
_WEIGHTED_RIDGE = 0.2
# Keeps a duplicate of the feature from taking all of the weight.
_LEAST_UNEXPLAINED = 0.05


def lls(x: Floats, workers: Workers) -> Floats:
    """LLSimpute (Kim et al. 2005)."""
    return _local_fill(x, _Regression(), workers)


def shrinkage_lls(x: Floats, workers: Workers) -> Floats:
    """LLSimpute with James-Stein shrinkage of the coefficients (Wang et al. 2013)."""
    return _local_fill(x, _Regression(shrink=True), workers)


def iterated_weighted_lls(x: Floats, workers: Workers) -> Floats:
    """Our stand-in for ILAW-LS: neighbours weighted by their correlation, then chosen anew."""
    return _local_fill(x, _Regression(weighted=True), workers, passes=2)


@dataclass(frozen=True)
class _Regression:
    n_neighbors: int = 0
    shrink: bool = False
    weighted: bool = False

    def predict(
        self, pool: Floats, nearest: Ints, similarity: Floats, targets: Floats, gaps: Bools
    ) -> Floats:
        """Every cell of `targets`, from a fit to its known cells on rows of `pool`.

        `nearest` lists enough of these for each target, with the best last; `similarity` is theirs.
        """
        count, size = self.n_neighbors, pool.shape[1]
        inputs = pool.take(nearest[:, -count:], axis=0)
        if self.weighted:
            r2 = similarity[:, -count:] ** 2
            odds = r2 / (1 + _LEAST_UNEXPLAINED - r2) + 1e-6
            inputs *= (odds / np.sqrt(np.mean(odds**2, axis=1, keepdims=True)))[..., None]
        seen = (~gaps).astype(np.float32)
        n_seen = seen.sum(axis=1, keepdims=True)
        mean = np.sum(targets * seen, axis=1, keepdims=True) / n_seen
        ridge = (_WEIGHTED_RIDGE if self.weighted else _RIDGE) * count / size
        coefficients = _least_squares(inputs, seen, (targets - mean) * seen, ridge)
        if self.shrink and count > 2:
            variance = coefficients.var(axis=1, ddof=1)
            length = np.square(coefficients).sum(axis=1) + 1e-30
            coefficients *= (1 - (count - 2) * variance / (n_seen * length))[..., None]
        predictions = (coefficients.mT @ inputs).reshape(-1, size)
        return mean + predictions - np.sum(predictions * seen, axis=1, keepdims=True) / n_seen


def _local_fill(x: Floats, regression: _Regression, workers: Workers, passes: int = 1) -> Floats:
    if len(x) < 2 or not np.isnan(x).any():
        return feature_mean(x)
    gaps, filled = np.isnan(x), _first_fill(x, workers)
    regression = _tuned(regression, filled, gaps, workers)
    rows = np.flatnonzero(gaps.any(axis=1))
    for _ in range(passes):
        pool, mean, length = _standardise(filled)
        (predictions,) = _predict([regression], pool, rows, pool[rows], gaps[rows], workers)
        filled[rows] = np.where(gaps[rows], mean[rows] + length[rows] * predictions, x[rows])
    return np.where(gaps, filled, x)


def _first_fill(x: Floats, workers: Workers) -> Floats:
    """Least squares on all features at once, so that a feature with gaps can be a neighbour."""
    filled = feature_mean(x)
    if len(x) < 2 * x.shape[1]:
        return filled
    pool, mean, length = _standardise(filled)
    gram = pool.T.astype(float) @ pool / len(x) + 1
    precision = np.linalg.inv(gram + _RIDGE / len(gram) * np.eye(len(gram)))
    return mean + length * conditional_fill(pool.astype(float), np.isnan(x), precision, workers)[0]


def _tuned(regression: _Regression, filled: Floats, gaps: Bools, workers: Workers) -> _Regression:
    """With the number of neighbours that best restores some known cells, as Kim et al. advise."""
    rng = np.random.default_rng(0)
    pool, _, length = _standardise(filled)
    # Features are drawn by their variance, as the error is mostly that of the variable ones.
    count = max(_LLS_TUNING_FEATURES, _LLS_TUNING_CELLS // pool.shape[1])
    rows = rng.choice(len(pool), count, p=length[:, 0] ** 2 / np.sum(length**2))
    held_out = hide(~gaps[rows].T, _LLS_HELD_OUT, rng).T
    unknown = gaps[rows] | held_out
    targets, mean, length = _standardise(feature_mean(np.where(unknown, np.nan, pool[rows])))
    counts = np.unique(np.minimum(_NEIGHBOUR_COUNTS, len(pool) - 1))
    candidates = [replace(regression, n_neighbors=int(count)) for count in counts]
    predictions = _predict(candidates, pool, rows, targets, unknown, workers)
    errors = np.square(mean + length * predictions - pool[rows])[:, held_out].sum(axis=1)
    return candidates[errors.argmin()]


def _predict(
    regressions: list[_Regression],
    pool: Floats,
    rows: Ints,
    targets: Floats,
    gaps: Bools,
    workers: Workers,
) -> Floats:
    """A matrix for each regression. `targets` stand for `pool[rows]`, which are passed over."""
    most = max(each.n_neighbors for each in regressions)

    def predict(part: slice) -> Floats:
        similarity = targets[part] @ pool.T
        np.abs(similarity, out=similarity)
        each_row = np.arange(len(similarity))[:, None]
        similarity[each_row, rows[part, None]] = -1
        nearest = np.argpartition(similarity, -most, axis=1)[:, -most:]
        if len(regressions) > 1:
            nearest = nearest[each_row, np.argsort(similarity[each_row, nearest], axis=1)]
        given = pool, nearest, similarity[each_row, nearest], targets[part], gaps[part]
        return np.array([each.predict(*given) for each in regressions])

    size = int(np.clip(_CELLS_PER_BLOCK // (most * pool.shape[1]), *_ROWS_PER_BLOCK))
    return np.concatenate(workers.map(predict, blocks(len(rows), size)), axis=1)


def _standardise(filled: Floats) -> tuple[Floats, Floats, Floats]:
    """Rows whose products are correlations, and the mean and length that restore them."""
    mean = filled.mean(axis=1, keepdims=True)
    length = np.linalg.norm(filled - mean, axis=1, keepdims=True) + 1e-30
    return ((filled - mean) / length).astype(np.float32), mean, length


def _least_squares(inputs: Floats, seen: Floats, targets: Floats, penalty: float) -> Floats:
    """Stacked minimum-norm solutions on the `seen` cells, with the inputs centred on those.

    They go through the smaller of the two Gram matrices. With many neighbours, that one is centred
    and masked, which is far less work than doing so to the inputs.
    """
    count, size = inputs.shape[1:]
    ridge = penalty * np.eye(min(count, size), dtype=np.float32)
    share = (seen / seen.sum(axis=1, keepdims=True))[..., None]
    if count < size:
        known = (inputs - inputs @ share) * seen[:, None, :]
        return np.linalg.solve(known @ known.mT + ridge, known @ targets[..., None])
    gram = inputs.mT @ inputs
    gram -= gram @ share
    gram -= share.mT @ gram
    gram *= seen[:, None, :] * seen[..., None]
    dual = np.linalg.solve(gram + ridge, targets[..., None])
    return inputs @ (dual - share * dual.sum(axis=1, keepdims=True))


# For left-censored values

_DOWNSHIFT, _WIDTH = 1.8, 0.3  # In standard deviations of the sample.
_MINPROB_QUANTILE = 0.01
_QRILC_QUANTILES = np.linspace(0.001, 0.991, 100)


def downshift(x: Floats, workers: Workers) -> Floats:
    """Perseus' draws (Tyanova et al. 2016) from a narrow normal below each sample's mean."""
    mean, sd = np.nanmean(x, axis=0), _sd(x, axis=0)
    noise = np.random.default_rng(0).standard_normal(x.shape)
    return np.where(np.isnan(x), mean + sd * (_WIDTH * noise - _DOWNSHIFT), x)


def minprob(x: Floats, workers: Workers) -> Floats:
    """imputeLCMD's draws around each sample's 1% quantile.

    Their sd is the median one of the features that more than half of the samples have.
    """
    common = np.isnan(x).mean(axis=1) < 0.5
    sd = np.median(_sd(x[common] if common.any() else x, axis=1))
    noise = np.random.default_rng(0).standard_normal(x.shape)
    return np.where(np.isnan(x), np.nanquantile(x, _MINPROB_QUANTILE, axis=0) + sd * noise, x)


def qrilc(x: Floats, workers: Workers) -> Floats:
    """imputeLCMD's draws from the missing tail of a normal that fits each sample's quantiles."""
    rng, filled = np.random.default_rng(0), x.copy()
    for sample in filled.T:
        gaps = np.isnan(sample)
        lowest, highest = _QRILC_QUANTILES[[0, -1]]
        # The measured values are the upper part of the distribution, and the gaps its lower tail.
        tail = gaps.mean() + lowest * (1 - gaps.mean())
        upper = highest if tail < highest else (1 + tail) / 2
        expected = ndtri(np.linspace(tail, upper, len(_QRILC_QUANTILES)))
        sd, mean = np.polyfit(expected, np.quantile(sample[~gaps], _QRILC_QUANTILES), 1)
        sample[gaps] = mean + sd * ndtri(tail * (1 - rng.random(gaps.sum())))
    return filled


def half_minimum(values: Floats, value_type: ValueType) -> Floats:
    """Half of each feature's lowest positive value. This one takes samples by features, in their
    own units; if those are logarithms already, their base is taken to be 2.
    """
    # Intensities stay intensities, also where the user has them filled as they are.
    recorded = (value_type.record or {}).get("scale", "linear")
    if value_type.scale == recorded == "linear":
        half = np.nanmin(values, axis=0) - 1
    else:
        half = np.nan_to_num(np.fmin.reduce(np.where(values > 0, values, np.nan), axis=0)) / 2
    return np.where(np.isnan(values), half, values)


def _sd(x: Floats, axis: int) -> Floats:
    """0 for a single value."""
    count = np.count_nonzero(~np.isnan(x), axis=axis)
    return np.nanstd(x, axis=axis) * np.sqrt(count / np.maximum(count - 1, 1))
