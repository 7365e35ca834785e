"""Kinds of features: a mixture of t factor analysers (McLachlan, Bean and Jones 2007).

One normal for all features would give each a little of every change. But in most studies most
features are steady and a few change much, while in a pull-down nearly all fall one way. So each
kind has its own mean and covariance of the factors' scores, and these and the kinds' shares are
learnt from the matrix, by EM. A feature's values and its gaps both say which kind it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.products import ROWS, product_tile
from eelm_bio._core.simd import (
    LANES,
    Pointer,
    Vector,
    buffer,
    larger,
    load,
    padded,
    pointer,
    read,
    require_shape,
    shifted,
    splat,
    store,
    write,
)
from eelm_bio._core.vector_math import log
from eelm_bio._runtime.jit import helper, kernel
from eelm_bio._runtime.threads import SERIAL, Workers

from .factors import LEAST_VARIANCE, FactorModel, Measured, Prior, invert

# The scores' mean along their most skewed direction, and their sd: steady, changed and erratic.
_STARTS = ((0, 0.1), (2, 0.5), (-1, 1.2))
_MOST_CHANGED = 0.1  # This share of the features says the most of the rare kinds.
_PRIOR_FEATURES = 5  # Each kind is drawn toward the factors' own normal as by this many.
_STEPS = 2, 4  # Of EM: on the values alone, and then with the gaps.
# The usual choice for a robust t (Lange, Little and Taylor 1989). It serves twice: for a cell's
# noise within its feature, and for a feature's noise among those of its mean.
_DEGREES = 4.0
_ROUNDS = 2  # Of fitting a feature and reweighting its cells.


class Explained(NamedTuple):
    """Some features, as each kind explains their values. The first axis is the kinds."""

    cells: Prior
    log_weights: Floats  # The kind's share times the values' likelihood, up to a constant.
    scores: Floats  # In the kind's own standard form, after the shift of the feature's mean.
    covariances: Floats

    def prior(self, kind: int) -> Prior:
        return Prior._make(each[kind] for each in self.cells)


@dataclass(frozen=True)
class Kinds:
    factors: FactorModel
    shares: Floats
    means: Floats  # Kinds x factors.
    roots: Floats  # Of the covariances.

    @classmethod
    def fit(
        cls,
        factors: FactorModel,
        data: Measured,
        weights: Floats,
        gap_likelihood: Callable[[Prior], Floats],
    ) -> Self:
        """`gap_likelihood` gives the log likelihood of each feature's gaps."""
        scores = factors.predict(data).scores.mean[1:]
        skew = scores * np.sum(scores**2, axis=0) @ weights
        centres, sds = np.transpose(_STARTS)
        means = np.outer(centres, skew / (np.linalg.norm(skew) + 1e-9))
        kinds = cls(factors, np.ones(len(sds)), means, sds[:, None, None] * np.eye(len(skew)))
        of_gaps, found = np.zeros((len(sds), 1), np.float32), None
        for step in range(sum(_STEPS)):
            found = kinds.explain(data, earlier=found)
            if step == _STEPS[0]:  # Once, since it costs as much as all the steps.
                of_gaps = np.array([gap_likelihood(found.prior(k)) for k in range(len(sds))])
            kinds = kinds._improved(found, normalised(found.log_weights + of_gaps) * weights)
        return kinds

    def _improved(self, found: Explained, members: Floats) -> Self:
        """`members` is kinds x features."""
        size, counts = found.scores.shape[1], members.sum(axis=1) + _PRIOR_FEATURES
        scores = self.means[..., None] + self.roots @ found.scores[:, 1:]
        means = np.vecdot(scores, members[:, None]) / counts[:, None]
        scores -= means[..., None]
        unknown = (found.covariances @ members[..., None]).reshape(-1, size, size)[:, 1:, 1:]
        scatter = scores * members[:, None] @ scores.mT + self.roots @ unknown @ self.roots.mT
        covariances = (scatter + _PRIOR_FEATURES * np.eye(size - 1)) / counts[:, None, None]
        return type(self)(
            self.factors, counts / counts.sum(), means, np.linalg.cholesky(covariances)
        )

    def explain(
        self, data: Measured, workers: Workers = SERIAL, earlier: Explained | None = None
    ) -> Explained:
        """An `earlier` explanation of the same features is taken one round further, in place."""
        factors, count, m = self.factors, len(self.shares), len(data.mean)
        n, size = factors.loadings.shape
        require_shape((n, m), data.seen, data.gaps, data.deviation)
        found = earlier or Explained(
            Prior(*np.empty((4, count, n, m), np.float32)),
            np.empty((count, m), np.float32),
            np.empty((count, size, m), np.float32),
            np.empty((count, size * size, m), np.float32),
        )
        require_shape((count, n, m), *found.cells)
        designs, noise = self._designs(), factors.expected_noise(data.mean)
        first, end = (0, _ROUNDS) if earlier is None else (_ROUNDS, _ROUNDS + 1)

        def run(features: Ints) -> None:
            starts, space = features[::LANES].copy(), buffer(6, padded(max(n, size**2)), LANES)
            for k, design in enumerate(designs):
                own = found.prior(k), found.log_weights[k], found.scores[k], found.covariances[k]
                _explain(starts, data, design, noise, first, end, space, *own)

        workers.share(run, m, n)
        found.log_weights[:] += np.log(self.shares)[:, None]
        return found

    def _designs(self) -> list["_Design"]:
        factors, count = self.factors, len(self.shares)
        n, size = factors.loadings.shape
        offsets = (factors.offsets + self.means @ factors.loadings[:, 1:].T).astype(np.float32)
        rows, columns = np.nonzero(np.tri(size, dtype=bool))
        loadings = np.zeros((count, padded(n), padded(size)), np.float32)
        loadings[:, :n, 0], loadings[:, :n, 1:size] = 1, factors.loadings[:, 1:] @ self.roots
        products = np.zeros((count, padded(n), padded(len(rows))), np.float32)
        products[..., : len(rows)] = loadings[..., rows] * loadings[..., columns]
        each = zip(offsets, loadings, products, loadings.mT.copy(), products.mT.copy(), strict=True)
        return [_Design(factors.sample_noise.astype(np.float32), *own) for own in each]


class _Design(NamedTuple):
    """A kind as the kernel takes it. The matrices are padded with zeros."""

    sample_noise: Floats
    offsets: Floats
    loadings: Floats  # Samples x scores. The first score shifts the feature's mean.
    products: Floats  # Of each pair of loadings in a lower triangle.
    loadings_turned: Floats
    products_turned: Floats


def telling_features(
    factors: FactorModel, narrow: tuple[Measured, Floats], wide: tuple[Measured, Floats]
) -> tuple[Measured, Floats]:
    """Of two weighted draws: the wide one's most changed features, and the narrow one's others."""
    sizes = [np.sum(factors.predict(data).scores.mean[1:] ** 2, 0) for data, _ in (narrow, wide)]
    large = np.quantile(sizes[1], 1 - _MOST_CHANGED)
    usual, changed = np.flatnonzero(sizes[0] < large), np.flatnonzero(sizes[1] >= large)
    parts = zip(narrow[0].take(usual), wide[0].take(changed), strict=True)
    weights = narrow[1][usual] * (len(sizes[1]) / len(sizes[0])), wide[1][changed]
    return Measured._make(np.concatenate(each, -1) for each in parts), np.concatenate(weights)


def normalised(log_weights: Floats) -> Floats:
    """The chance of each kind."""
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return weights / weights.sum(axis=0)


@kernel
def _explain(
    starts: Ints,
    data: Measured,
    design: _Design,
    expected_noise: Floats,
    first_round: int,
    end: int,
    space: Floats,
    cells: Prior,
    log_likelihoods: Floats,
    means: Floats,
    covariances: Floats,
) -> None:
    """Each lane is a feature. A `first_round` other than 0 goes on from what `cells` hold.

    The likelihood is the variational bound, at the cells' weights and the noise that were found.
    """
    n, size, step = len(design.offsets), len(means), space[0].size
    values = pointer(space)
    precisions, fitted = shifted(values, step), shifted(values, 2 * step)
    variances, covariance = shifted(values, 3 * step), shifted(values, 4 * step)
    scores = shifted(values, 5 * step)
    for at in starts:
        expected, count = larger(read(expected_noise, 0, at), LEAST_VARIANCE), splat(0)
        noise = read(cells.noise, 0, at) / design.sample_noise[0] if first_round else expected
        for i in range(n):
            store(values, i * LANES, read(data.deviation, i, at) - design.offsets[i])
            store(precisions, i * LANES, read(data.seen, i, at) * (1 / design.sample_noise[i]))
            count += read(data.seen, i, at)
            if first_round:
                store(fitted, i * LANES, read(cells.deviation, i, at) - design.offsets[i])
                store(variances, i * LANES, read(cells.factor_variance, i, at))
        cost = splat(0)
        for turn in range(first_round, end):
            if turn:
                squares, spare, unit = splat(0), count, 1 / larger(noise, LEAST_VARIANCE)
                for i in range(n):
                    miss = load(values, i * LANES) - load(fitted, i * LANES)
                    variance = load(variances, i * LANES) * unit
                    scatter = _DEGREES * design.sample_noise[i] + miss * miss * unit + variance
                    precision = read(data.seen, i, at) * (_DEGREES + 1) / scatter
                    store(precisions, i * LANES, precision)
                    squares, spare = squares + precision * miss * miss, spare - precision * variance
                noise = (squares + _DEGREES * expected) / (_DEGREES + larger(spare, 0))
                noise = larger(noise, LEAST_VARIANCE)
            cost = _solve(design, size, precisions, values, noise, variances, covariance, scores)
            _cells(design, size, scores, covariance, fitted, variances)

        squares = _DEGREES * expected
        for i in range(n):
            miss = load(values, i * LANES) - load(fitted, i * LANES)
            squares += load(precisions, i * LANES) * miss * miss
            weight = load(precisions, i * LANES) * design.sample_noise[i]
            weight += 1 - read(data.seen, i, at)
            cost += _DEGREES * (weight - 1) - (_DEGREES + 1) * log(weight)
            write(cells.deviation, i, at, load(fitted, i * LANES) + design.offsets[i])
            write(cells.factor_variance, i, at, larger(load(variances, i * LANES), 0))
            write(cells.noise, i, at, noise * design.sample_noise[i])
            store(precisions, i * LANES, read(data.gaps, i, at))
        cost += squares / noise + (count + _DEGREES) * log(noise)
        for a in range(size):
            write(means, a, at, load(scores, a * LANES))
            cost += load(scores, a * LANES) * load(scores, a * LANES) * min(a, 1)
        write(log_likelihoods, 0, at, -0.5 * cost)
        for pair in range(size * size):
            write(covariances, pair, at, load(covariance, pair * LANES))

        _product(fitted, design.loadings, precisions, size, n)
        _times(scores, covariance, fitted, size)
        _product(fitted, design.loadings_turned, scores, n, size)
        for i in range(n):
            write(cells.shared_covariance, i, at, load(fitted, i * LANES))


@helper
def _solve(
    design: _Design,
    size: int,
    precisions: Pointer,
    values: Pointer,
    noise: Vector,
    spare: Pointer,
    covariance: Pointer,
    scores: Pointer,
) -> Vector:
    """Set the scores and their covariance. Gives the log determinant of their precision.

    The first score has a flat prior.
    """
    n, unit, pair = len(design.offsets), 1 / noise, 0
    _product(spare, design.products, precisions, size * (size + 1) // 2, n)
    for a in range(size):
        for b in range(a + 1):
            total = load(spare, pair * LANES) * unit + int(a == b and a > 0)
            store(covariance, (a * size + b) * LANES, total)
            store(covariance, (b * size + a) * LANES, total)
            pair += 1
    determinant = invert(covariance, size)
    for i in range(n):
        store(scores, i * LANES, load(precisions, i * LANES) * load(values, i * LANES) * unit)
    _product(spare, design.loadings, scores, size, n)
    _times(scores, covariance, spare, size)
    return determinant


@helper
def _cells(
    design: _Design,
    size: int,
    scores: Pointer,
    covariance: Pointer,
    means: Pointer,
    variances: Pointer,
) -> None:
    """Set each cell's mean and variance, without its offset and its noise."""
    n, pair = len(design.offsets), 0
    for a in range(size):
        for b in range(a + 1):
            store(means, pair * LANES, load(covariance, (a * size + b) * LANES) * (1 + int(a != b)))
            pair += 1
    _product(variances, design.products_turned, means, n, pair)
    _product(means, design.loadings_turned, scores, n, size)


@helper
def _product(out: Pointer, matrix: Floats, vectors: Pointer, height: int, depth: int) -> None:
    """out[:height] = matrix[:depth, :height].T @ vectors, for a matrix that all lanes share."""
    for top in range(0, height, ROWS):
        left = shifted(pointer(matrix), top)
        product_tile(shifted(out, top * LANES), LANES, left, vectors, matrix.shape[1], LANES, depth)


@helper
def _times(out: Pointer, matrix: Pointer, vector: Pointer, size: int) -> None:
    for a in range(size):
        total = splat(0)
        for b in range(size):
            total += load(matrix, (a * size + b) * LANES) * load(vector, b * LANES)
        store(out, a * LANES, total)
