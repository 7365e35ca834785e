"""Factor analysis over the samples: what a feature's values say of its gaps, were these MCAR.

A feature is its mean, plus each sample's offset, plus factors, plus noise. The model is fitted by
EM. The factors' variance is that of all features and not robust: a feature that one group lacks
shows nothing of its own change, so the changed features must count.
"""

from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, median
from eelm_bio._core.simd import (
    LANES,
    Pointer,
    Vector,
    buffer,
    larger,
    load,
    pointer,
    read,
    require_shape,
    root,
    shifted,
    splat,
    store,
    write,
)
from eelm_bio._core.splines import even_knots, hats
from eelm_bio._core.subspace import subspace_iteration
from eelm_bio._core.vector_math import log, tanh
from eelm_bio._runtime.jit import helper, kernel

_MOST_FACTORS = 7
_FACTOR_THRESHOLD = 2.0  # A factor's variance, over that of the noise.
_CLEAR_FACTOR = 1.5  # Over the largest eigenvalue that noise makes, before its predictions count.
_PRIOR_VALUES = 8.0  # Trial. The noise of features of one mean counts as this many values.
_NOISE_KNOTS = 4
_MOST_SKEW = 0.9  # The share of a factor's variance that may lie on one side alone.
_LARGEST_SCORE = 5  # Scores are winsorised here for their third moments.
_LARGEST_SURPRISE = 10  # A feature's variance over the expected, as far as it moves the expected.
LARGEST_LEVERAGE = 0.98
_OUTLIER_SHARES = (0.002, 0.05)  # The range of the share of outliers in the noise.
# Their share per excess of Geary's ratio: twice what it takes, as a limit hides one tail.
_OUTLIERS_PER_EXCESS = 0.4
_FAR = 5 * 1.48  # Five sds, in median absolute errors.
# In `Units`. Both leave single precision some digits.
LEAST_VARIANCE, _LARGEST = 1e-3, 1e4


class Measured(NamedTuple):
    """Samples x features in float32, in units of the usual feature's sd."""

    seen: Floats  # 1 or 0.
    gaps: Bools  # Those that may say something of their values.
    mean: Floats  # Per feature, of its measured values.
    deviation: Floats  # From that mean; 0 where there is no value.

    def take(self, features: Ints) -> "Measured":
        return Measured._make(each.take(features, axis=-1) for each in self)


class Prior(NamedTuple):
    """Of each cell's deviation, before it is known that the gaps went undetected."""

    deviation: Floats
    factor_variance: Floats
    shared_covariance: Floats  # With the sum of its feature's gaps, without the noise.
    noise: Floats


@dataclass(frozen=True)
class Units:
    """The model works on (value - centre) / sd. Where high values go missing, `sd` is negative."""

    centre: float
    sd: float
    # In these units:
    lowest: float  # Where the lowest values lie.
    sd_of_means: float

    def of(self, values: Floats) -> Floats:
        return np.clip((values - self.centre) / self.sd, -_LARGEST, _LARGEST).astype(np.float32)

    def measured(self, values: Floats, batches: Ints | None) -> Measured:
        rows = np.require(values.T, float, ["C", "W"])
        seen, deviation = np.empty((2, *values.shape), np.float32)
        mean = np.empty(len(rows), np.float32)
        _centre(rows, self.centre, self.sd, seen, mean, deviation)
        gaps = seen == 0
        return Measured(
            seen, gaps if batches is None else gaps & _in_batch(seen, batches), mean, deviation
        )


def _in_batch(seen: Floats, batches: Ints) -> Bools:
    """Whether the sample's batch has the feature at all. If not, that is no sign of its value."""
    order = np.argsort(batches, kind="stable")
    starts = np.flatnonzero(np.diff(batches[order], prepend=-1))
    return np.maximum.reduceat(seen[order], starts)[batches] > 0


@dataclass(frozen=True)
class Scores:
    """The last axis is the features."""

    mean: Floats
    covariance: Floats  # Flattened.
    with_gaps: Floats  # Their covariance with the sum of the feature's gaps.
    assumed_noise: Floats  # On which all that rests.
    noise: Floats  # A better estimate.


@dataclass(frozen=True)
class FactorPrediction:
    cells: Prior  # At a measured cell, it includes that cell's own value.
    scores: Scores


@dataclass(frozen=True)
class FactorModel:
    offsets: Floats
    loadings: Floats  # Samples x (a constant, then the factors).
    sample_noise: Floats
    knots: Floats  # The log of a feature's noise is piecewise linear in its mean.
    log_noise: Floats
    third_moments: Floats  # Of the factors' scores.
    clarity: float  # 0 if noise alone could have made the factors, 1 if it could not.

    @classmethod
    def start(cls, data: Measured, weights: Floats) -> Self:
        """From the principal components, with each gap at its feature's mean."""
        n, counts = len(data.seen), data.seen @ weights + 1
        offsets = data.deviation @ weights / counts
        scaled = (data.deviation - offsets[:, None] * data.seen) * np.sqrt(
            weights / np.maximum(counts, median(counts) / 2)[:, None]
        )
        rank = max(min(_MOST_FACTORS, n // 2), 1)
        steps = subspace_iteration(lambda axes: scaled @ (scaled.T @ axes), n, rank, seed=0)
        axes, eigenvalues = (each[..., ::-1] for each in next(islice(steps, 3, None)))
        rest = np.vdot(scaled, scaled) - np.cumsum(eigenvalues)
        noises = np.maximum(rest / np.maximum(n - 2 - np.arange(rank), 1), LEAST_VARIANCE)
        count = max(int(np.cumprod(eigenvalues > _FACTOR_THRESHOLD * noises).sum()), 1)
        factors = axes[:, :count] * np.sqrt(np.maximum(eigenvalues[:count] - noises[count - 1], 0))
        strongest = eigenvalues[0] / noises[0] / noise_edge(n, len(weights))
        knots = even_knots(data.mean, _NOISE_KNOTS)
        return cls(
            offsets,
            np.column_stack([np.ones(n), factors]).astype(np.float32),
            np.ones(n, np.float32),
            knots,
            np.full(len(knots), np.log(noises[count - 1])),
            np.zeros((count, count, count), np.float32),
            float(np.clip(strongest - _CLEAR_FACTOR, 0, 1)),
        )

    def expected_noise(self, mean: Floats) -> Floats:
        return np.exp(self.log_noise.astype(np.float32) @ hats(mean, self.knots))

    def predict(self, data: Measured, feature_noise: Floats | None = None) -> FactorPrediction:
        """`feature_noise` is an earlier estimate; without one, this takes a second round."""
        loadings, precision = self.loadings, 1 / self.sample_noise
        products = (loadings[:, :, None] * loadings[:, None]).reshape(len(loadings), -1)
        centred = data.deviation - self.offsets[:, None] * data.seen
        expected, counts = self.expected_noise(data.mean), data.seen.sum(axis=0)
        earlier = expected if feature_noise is None else feature_noise
        scores = _solve_scores(
            (products.T * precision) @ data.seen,
            (loadings.T * precision) @ centred,
            loadings.T @ data.gaps.astype(np.float32),
            np.array([precision @ np.square(centred), counts, expected, earlier]),
            self.third_moments,
            1 + (feature_noise is None),
        )
        cells = Prior(
            loadings @ scores.mean + self.offsets[:, None],
            np.maximum(products @ scores.covariance, 0),
            loadings @ scores.with_gaps,
            self.sample_noise[:, None] * scores.assumed_noise,
        )
        return FactorPrediction(cells, scores)

    def with_skew(self, weights: Floats, prediction: FactorPrediction) -> Self:
        scores = prediction.scores.mean[1:]
        scores = scores - (scores @ weights / weights.sum())[:, None]
        scores = scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        pairs = (scores[:, None] * scores).reshape(-1, len(weights))
        moments = pairs @ (scores * weights).T / weights.sum()
        return replace(self, third_moments=moments.reshape(self.third_moments.shape))

    def outlier_share(self, data: Measured, cells: Prior) -> float:
        """From the tails of the errors in the best measured features, by Geary's ratio."""
        counts = data.seen.sum(axis=0)
        usable = np.flatnonzero(data.seen * (counts >= median(counts)))
        leverage = np.minimum(cells.factor_variance / cells.noise, LARGEST_LEVERAGE)
        noise = (1 - leverage) * self.sample_noise[:, None] * self.expected_noise(data.mean)
        errors = np.abs((data.deviation - cells.deviation) / np.sqrt(noise)).take(usable)
        errors = np.minimum(errors, _FAR * median(errors)) + 1e-9
        excess = 2 / np.pi * np.mean(errors**2) / errors.mean() ** 2 - 1
        return float(np.clip(_OUTLIERS_PER_EXCESS * excess, *_OUTLIER_SHARES))

    def improved(self, data: Measured, weights: Floats, prediction: FactorPrediction) -> Self:
        """One step of EM, after which the factors are made standard again to speed it up."""
        n, size = self.loadings.shape
        # Each sample's values are regressed on the scores. The shift of the mean gives way to 1.
        found, cells = prediction.scores, prediction.cells
        scores, shift = found.mean.copy(), found.mean[0]
        covariance = found.covariance.reshape(size, size, -1)
        scores[0] = 1
        moments = scores[:, None] * scores
        moments[1:, 1:] += covariance[1:, 1:]
        with_shift = scores * shift
        with_shift[1:] += covariance[0, 1:]
        counted = data.seen * (weights / found.noise)
        gram = (counted @ moments.reshape(size * size, -1).T).reshape(n, size, size)
        target = (counted * data.deviation) @ scores.T - counted @ with_shift.T
        solved = np.linalg.solve(gram + np.eye(size), target[..., None])[..., 0]

        average = moments @ weights / weights.sum()
        centre = average[0, 1:]
        root = np.linalg.cholesky(
            average[1:, 1:] - np.outer(centre, centre) + 1e-6 * np.eye(size - 1)
        )
        solved = np.column_stack([solved[:, 0] + solved[:, 1:] @ centre, solved[:, 1:] @ root])
        solved = (solved - solved.mean(axis=0)).astype(np.float32)

        errors = np.square(data.deviation - cells.deviation) + cells.factor_variance
        prior = _PRIOR_VALUES
        noise = (np.einsum("ig,ig->i", counted, errors) + prior) / (data.seen @ weights + prior)
        return replace(
            self,
            offsets=solved[:, 0],
            loadings=np.column_stack([self.loadings[:, 0], solved[:, 1:]]),
            sample_noise=noise / noise.mean(),
            log_noise=self._improved_noise(data, weights, found.noise),
        )

    def _improved_noise(self, data: Measured, weights: Floats, noise: Floats) -> Floats:
        shares = hats(data.mean, self.knots) * weights
        spare = data.seen.sum(axis=0) - 1
        own_share = spare / (spare + _PRIOR_VALUES)
        surprise = np.minimum(noise / self.expected_noise(data.mean) - 1, _LARGEST_SURPRISE)
        ratio = 1 + shares @ surprise / (shares @ own_share + 1)
        return np.maximum(self.log_noise + np.log(np.maximum(ratio, 0.2)), np.log(LEAST_VARIANCE))


def noise_edge(n_samples: int, n_features: int) -> float:
    """The largest eigenvalue of pure noise of variance 1, after Marchenko and Pastur."""
    return float((1 + np.sqrt(n_samples / n_features)) ** 2)


def _solve_scores(
    gram: Floats, pull: Floats, lost: Floats, totals: Floats, third_moments: Floats, rounds: int
) -> Scores:
    """Over the values, weighted by their samples' precision, `gram` sums the loadings' products and
    `pull` the loadings times the values. `lost` sums the gaps' loadings.

    The rows of `totals` are the weighted sum of squares, the number of values, the noise expected
    at the feature's mean, and an earlier estimate of its own.
    """
    size, m = pull.shape
    require_shape((size * size, m), gram)
    require_shape((size, m), lost)
    require_shape((4, m), totals)
    require_shape((size - 1,) * 3, third_moments)
    found = Scores(*map(np.empty_like, (pull, gram, pull, pull[0], pull[0])))
    space = buffer(size + 2, size, LANES)
    _solve(gram, pull, lost, totals, third_moments, rounds, space, *vars(found).values())
    return found


@kernel
def _solve(
    gram: Floats,
    pull: Floats,
    lost: Floats,
    totals: Floats,
    third_moments: Floats,
    rounds: int,
    space: Floats,
    means: Floats,
    covariances: Floats,
    with_gaps: Floats,
    assumed_noises: Floats,
    noises: Floats,
) -> None:
    """Each lane is a feature. The first score shifts the feature's mean, and has a flat prior."""
    size, covariance = len(pull), pointer(space)
    scores = shifted(covariance, size * size * LANES)
    direction = shifted(scores, size * LANES)
    for at in range(0, len(noises), LANES):
        noise = larger(read(totals, 3, at), LEAST_VARIANCE)
        for _ in range(rounds):
            write(assumed_noises, 0, at, noise)
            precision = 1 / noise
            for pair in range(size * size):
                is_factor = pair > 0 and pair % (size + 1) == 0
                store(covariance, pair * LANES, read(gram, pair, at) * precision + int(is_factor))
            invert(covariance, size)
            _multiply(scores, covariance, pull, size, at)
            squares, spare = read(totals, 0, at), read(totals, 1, at) - 1
            for a in range(size):
                score = load(scores, a * LANES) * precision
                store(scores, a * LANES, score)
                squares -= score * read(pull, a, at)
                if a:
                    squares -= noise * score * score
                    spare += load(covariance, a * (size + 1) * LANES) - 1
            squares = larger(squares, 0) + _PRIOR_VALUES * read(totals, 2, at)
            noise = larger(squares / (_PRIOR_VALUES + larger(spare, 0)), LEAST_VARIANCE)
        write(noises, 0, at, noise)
        _multiply(direction, covariance, lost, size, at)
        downward = _downward_variance(shifted(direction, LANES), third_moments)
        for a in range(size):
            write(means, a, at, load(scores, a * LANES))
            write(with_gaps, a, at, load(direction, a * LANES) * downward)
        for pair in range(size * size):
            write(covariances, pair, at, load(covariance, pair * LANES) * downward)


@helper
def invert(matrix: Pointer, size: int) -> Vector:
    """In place, by Gauss-Jordan elimination: a matrix to a lane, which LAPACK cannot do.

    Gives the log of the determinant.
    """
    determinant = splat(0)
    for p in range(size):
        row = shifted(matrix, p * size * LANES)
        pivot = 1 / larger(load(row, p * LANES), 1e-6)
        determinant -= log(pivot)
        store(row, p * LANES, splat(1))
        for at in range(0, size * LANES, LANES):
            store(row, at, load(row, at) * pivot)
        for a in range(size):
            if a != p:
                other = shifted(matrix, a * size * LANES)
                factor = load(other, p * LANES)
                store(other, p * LANES, splat(0))
                for at in range(0, size * LANES, LANES):
                    store(other, at, load(other, at) - factor * load(row, at))
    return determinant


@helper
def _multiply(out: Pointer, matrix: Pointer, vectors: Floats, size: int, at: int) -> None:
    for a in range(size):
        total = splat(0)
        for b in range(size):
            total += load(matrix, (a * size + b) * LANES) * read(vectors, b, at)
        store(out, a * LANES, total)


@helper
def _downward_variance(direction: Pointer, third_moments: Floats) -> Vector:
    """How much more the factors vary toward lower gaps than they do on average.

    In a pull-down or a knock-out, features fall in some samples and never in the others.
    """
    square, cube = splat(1e-20), splat(0)
    for a in range(len(third_moments)):
        square += load(direction, a * LANES) * load(direction, a * LANES)
        for b in range(len(third_moments)):
            total = splat(0)
            for c in range(len(third_moments)):
                total += third_moments[a, b, c] * load(direction, c * LANES)
            cube += total * load(direction, a * LANES) * load(direction, b * LANES)
    return 1 - _MOST_SKEW * tanh(cube / square / root(square))


@kernel
def _centre(
    rows: Floats, centre: float, unit: float, seen: Floats, mean: Floats, deviation: Floats
) -> None:
    for j in range(len(rows)):
        total = count = 0.0
        for i in range(rows.shape[1]):
            has_value = not np.isnan(rows[j, i])
            value = min(max((rows[j, i] - centre) / unit, -_LARGEST), _LARGEST) if has_value else 0
            seen[i, j], deviation[i, j] = has_value, value
            total, count = total + value, count + has_value
        mean[j] = total / max(count, 1)
    for i in range(len(seen)):
        for j in range(len(mean)):
            deviation[i, j] -= seen[i, j] * mean[j]
