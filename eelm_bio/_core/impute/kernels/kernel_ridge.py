"""Each feature's kernel ELM: kernel ridge regression, in its dual form or its primal one.

Between samples s and t, with u the weighted neighbours and z all other features, the kernel is

    LINEAR * u_s . u_t + RADIAL * exp(-REACH * |u_s - u_t|^2) + SHARED * mean(z_s z_t) + 1

and on the diagonal each cell's own noise, plus LOCAL_NOISE * |u_s|^2.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.products import ROWS, product_tile
from eelm_bio._core.simd import (
    LANES,
    Pointer,
    buffer,
    larger,
    load,
    multiply_add,
    padded,
    padded_rows,
    permuted,
    pointer,
    require_indices,
    require_shape,
    shifted,
    splat,
    store,
)
from eelm_bio._core.vector_math import decay
from eelm_bio._runtime.jit import helper, kernel
from eelm_bio._runtime.threads import SERIAL, Workers

from .linalg import back_substitute, cholesky_rows, tile_space, upper_gram
from .neighbors import Neighbors

LINEAR, RADIAL, REACH, SHARED, LOCAL_NOISE = 0.75, 0.3, 1.3, 0.4, 0.1  # Trial.


@dataclass(frozen=True)
class Problems:
    """One regression per row."""

    own: Ints  # The pool's row that is this feature, and no input.
    targets: Floats
    gaps: Bools
    noise: Floats
    wanted: Bools  # The pool's columns to predict.
    neighbors: Neighbors

    @cached_property
    def n_wanted(self) -> Ints:
        return np.count_nonzero(self.wanted, axis=1)

    @property
    def first_cells(self) -> Ints:
        """Where each row's wanted cells begin in a `Fit`."""
        return np.cumsum(self.n_wanted) - self.n_wanted

    def empty_fit(self) -> "Fit":
        mean, variance = np.empty((2, self.n_wanted.sum()), np.float32)
        return Fit(mean, variance, np.empty(len(self.own), np.float32))

    def check(self, n_samples: int, pool_shape: tuple[int, ...]) -> None:
        near, count = self.neighbors, len(self.own)
        require_shape((count, n_samples), self.targets, self.gaps, self.noise)
        require_shape((count, pool_shape[1]), self.wanted)
        require_shape((count, near.indices.shape[1]), near.indices, near.weights)
        require_shape((count,), near.counts)
        require_indices(near.counts, near.indices.shape[1])
        require_indices(self.own, pool_shape[0])
        require_indices(near.indices, pool_shape[0])


@dataclass(frozen=True)
class Fit:
    mean: Floats  # Per wanted cell, row by row.
    variance: Floats  # Likewise, without the cell's own noise.
    misfit: Floats  # Per row: y' K^-1 y, near the number of values if the kernel's size is right.


Solver = Callable[[Problems, Workers], Fit]

# The dual form: one small system over the samples.

# A piece of a row is the lanes to take from one vector, where it starts, and where they go.
_SOURCE, _DESTINATION, _PIECE = LANES, LANES + 1, LANES + 2
_PER_PAIR = 40  # What the kernel between two samples costs, in multiplications.


class Dual:
    def __init__(self, pool: Floats, n_samples: int) -> None:
        """Columns of `pool` past `n_samples` are new samples."""
        self._shape, self._pool, known = pool.shape, padded_rows(pool), pool[:, :n_samples]
        # New columns go one by one, so that not even rounding depends on the other new samples.
        new = [np.ascontiguousarray(column) @ known for column in pool.T[n_samples:]]
        self._shared = padded_rows(np.column_stack([known.T @ known, *new]) / len(pool))
        self._diagonal = np.einsum("ji,ji->i", self._pool, self._pool) / np.float32(len(pool))

    @staticmethod
    def cost(n_samples: int, n_values: Ints, n_neighbors: int) -> float:
        """Multiplications per feature: the inner products, the kernel, and Cholesky's method."""
        seen = n_values.astype(float)
        pairs = seen * (n_samples - seen / 2)
        return float(np.mean(pairs * (n_neighbors + _PER_PAIR + seen / 3)))

    def __call__(self, problems: Problems, workers: Workers = SERIAL) -> Fit:
        problems.check(len(self._shared), self._shape)
        n_columns = len(self._shared) - np.count_nonzero(problems.gaps, axis=1) + problems.n_wanted
        stride, near = padded(int(n_columns.max()) + LANES), problems.neighbors
        gaps, wanted = (
            np.ascontiguousarray(flags).view(np.uint8) for flags in (problems.gaps, problems.wanted)
        )
        pool, fit = (self._pool, self._shared, self._diagonal), problems.empty_fit()
        given: list[Any] = [problems.first_cells, *pool, problems.own, problems.targets, gaps]
        given += problems.noise, wanted, near.indices, near.weights, near.counts

        def run(rows: Ints) -> None:
            spaces = [
                np.zeros(stride, np.int64),
                np.zeros((2 * self._pool.shape[1] // LANES + 1, _PIECE), np.int32),
                buffer(near.indices.shape[1] + 2, stride),
                buffer(stride, stride),
                buffer(4, stride),
                tile_space(),
            ]
            _solve_dual(rows, *given + spaces + [fit.mean, fit.variance, fit.misfit])

        workers.share(run, *wanted.shape)
        return fit


@kernel
def _solve_dual(
    rows: Ints,
    first_cells: Ints,
    pool: Floats,
    shared: Floats,
    diagonal: Floats,
    own: Ints,
    targets: Floats,
    gaps: Ints,
    noise: Floats,
    wanted: Ints,
    neighbors: Ints,
    weights: Floats,
    counts: Ints,
    order_space: Ints,
    piece_space: Ints,
    input_space: Floats,
    system_space: Floats,
    row_space: Floats,
    tile: Floats,
    mean: Floats,
    variance: Floats,
    misfit: Floats,
) -> None:
    """The columns are the observed samples, then the wanted ones, then the target's values."""
    n, stride, pool_width = gaps.shape[1], row_space.shape[1], pool.shape[1]
    order, pieces = pointer(order_space), pointer(piece_space)
    inputs, system = pointer(input_space), pointer(system_space)
    norms, itself = pointer(row_space), shifted(pointer(row_space), stride)
    first, second = shifted(norms, 2 * stride), shifted(norms, 3 * stride)
    own_share, columns = np.float32(SHARED / len(pool)), wanted.shape[1]
    for j in rows:
        count, seen = _select(shifted(pointer(gaps), j * n), n, 0, order, pieces, 0, 0)
        flags = shifted(pointer(wanted), j * columns)
        count, width = _select(flags, columns, 1, order, pieces, count, seen)

        for k in range(counts[j]):
            row = shifted(pointer(pool), neighbors[j, k] * pool_width)
            _arrange(shifted(inputs, k * stride), row, weights[j, k], pieces, count)
        upper_gram(system, inputs, stride, counts[j], seen, width)
        for at in range(seen - seen % LANES, width, LANES):
            total = splat(0)
            for k in range(counts[j]):
                value = load(inputs, k * stride + at)
                total = multiply_add(value, value, total)
            store(norms, at, total)
        for i in range(seen):
            norms[i] = system[i * stride + i]

        row = shifted(pointer(pool), own[j] * pool_width)
        _arrange(itself, row, np.float32(1), pieces, count)
        for i in range(seen):
            row = shifted(pointer(shared), order[i] * pool_width)
            _arrange(first, row, np.float32(SHARED), pieces, count)
            row = shifted(system, i * stride)
            for at in range(i - i % LANES, width, LANES):
                dot = load(row, at)
                distance = larger(norms[i] + load(norms, at) - 2 * dot, 0)
                others = load(first, at) - own_share * itself[i] * load(itself, at)
                store(row, at, LINEAR * dot + RADIAL * decay(REACH * distance) + others + 1)
            row[i] += noise[j, order[i]] + LOCAL_NOISE * norms[i]
            row[width] = targets[j, order[i]]
        cholesky_rows(system, stride, seen, width + 1, pointer(tile))

        for at in range(seen - seen % LANES, width + 1, LANES):
            fitted = explained = splat(0)
            for i in range(seen):
                value = load(system, i * stride + at)
                fitted = multiply_add(value, system[i * stride + width], fitted)
                explained = multiply_add(value, value, explained)
            store(first, at, fitted)
            store(second, at, explained)
        misfit[j] = first[width]
        for i in range(seen, width):
            prior = (LINEAR + LOCAL_NOISE) * norms[i] + RADIAL + 1
            prior += SHARED * diagonal[order[i]] - own_share * itself[i] * itself[i]
            cell = first_cells[j] + i - seen
            mean[cell], variance[cell] = first[i], prior - second[i]


@helper
def _select(
    flags: Pointer, length: int, chosen: int, order: Pointer, pieces: Pointer, count: int, at: int
) -> tuple[int, int]:
    """Append the columns whose flag is `chosen` to the `at` in `order` and the `count` pieces."""
    for source in range(0, length, LANES):
        piece, taken = shifted(pieces, count * _PIECE), 0
        for lane in range(min(LANES, length - source)):
            piece[taken], order[at + taken] = lane, source + lane
            taken += flags[source + lane] == chosen
        piece[_SOURCE], piece[_DESTINATION] = source, at
        count, at = count + (taken > 0), at + taken
    return count, at


@helper
def _arrange(out: Pointer, row: Pointer, scale: Any, pieces: Pointer, count: int) -> None:
    """out = scale * row[order]. Each piece overwrites the unused lanes of the one before."""
    for index in range(count):
        piece = shifted(pieces, index * _PIECE)
        store(out, piece[_DESTINATION], permuted(load(row, piece[_SOURCE]) * scale, piece))


# The primal form: a system over the inputs, for when the samples outnumber them.

_NODES = 48
_NODE_POWER = 0.3  # The mean square of a node's output.
_PER_INPUT = 40  # What it costs to put an input in its place, in multiplications.
_CHUNK = 128  # Samples whose inputs are in the cache at a time.


class Primal:
    """Random bell-shaped nodes stand for the radial term, and leading components for the shared."""

    def __init__(self, pool: Floats, axes: Floats, seed: int) -> None:
        """`axes` has a row for each training sample. Further columns of `pool` are new samples."""
        self._shape, self._pool, self._seed = pool.shape, padded_rows(pool), seed
        self._n_samples, rank = axes.shape
        scores = pool[:, : self._n_samples] @ axes
        self._loadings = buffer(len(pool), padded(rank))
        size = np.sqrt(np.vecdot(scores.T, scores.T) * len(pool) / SHARED + 1e-12)
        self._loadings[:, :rank] = scores / size
        self._components = self._pool.T @ self._loadings
        # What the components leave of the shared term acts as noise.
        known = pool[:, : self._n_samples]
        rest = np.einsum("ji,ji->", known, known) - np.vdot(scores, scores)
        self._rest = np.float32(SHARED * max(rest, 0) / known.size)

    @staticmethod
    def cost(n_samples: int, rank: int, n_neighbors: int) -> float:
        """Multiplications per feature: the nodes, the inner products, and Cholesky's method."""
        size = _NODES + padded(rank) + n_neighbors
        return n_samples * (_NODES * n_neighbors + size * (size / 2 + _PER_INPUT)) + size**3 / 6

    def __call__(self, problems: Problems, workers: Workers = SERIAL) -> Fit:
        problems.check(self._n_samples, self._shape)
        near, most = problems.neighbors, problems.neighbors.indices.shape[1]
        stride, fit = padded(_NODES + self._loadings.shape[1] + most + 2), problems.empty_fit()
        nodes = np.random.default_rng(self._seed).standard_normal((most + 1, _NODES), np.float32)
        pool = self._pool, self._loadings, self._components, nodes * np.float32(np.sqrt(REACH))
        given: list[Any] = [problems.first_cells, *pool, problems.own, problems.targets]
        given += problems.gaps, problems.noise + self._rest, problems.wanted
        given += near.indices, near.weights, near.counts

        def run(rows: Ints) -> None:
            spaces = [
                buffer(most + 1, _CHUNK),
                buffer(_CHUNK, stride),
                buffer(int(problems.n_wanted.max()), stride),
                buffer(2, stride, stride),
                tile_space(),
            ]
            _solve_primal(rows, *given + spaces + [fit.mean, fit.variance, fit.misfit])

        workers.share(run, *problems.wanted.shape)
        return fit


@kernel
def _solve_primal(
    rows: Ints,
    first_cells: Ints,
    pool: Floats,
    loadings: Floats,
    components: Floats,
    nodes: Floats,
    own: Ints,
    targets: Floats,
    gaps: Bools,
    noise: Floats,
    wanted: Bools,
    neighbors: Ints,
    weights: Floats,
    counts: Ints,
    input_space: Floats,
    design_space: Floats,
    queries: Floats,
    systems: Floats,
    tile: Floats,
    mean: Floats,
    variance: Floats,
    misfit: Floats,
) -> None:
    """The design's columns are the nodes, the components, the neighbours, 1 and the target."""
    n, stride, rank = gaps.shape[1], design_space.shape[1], loadings.shape[1]
    inputs, design, system = pointer(input_space), pointer(design_space), pointer(systems)
    partial, bias = shifted(system, stride * stride), shifted(pointer(nodes), nodes.size - _NODES)
    for j in rows:
        count, cell, asked = counts[j], first_cells[j], 0
        size, norms = _NODES + rank + count + 1, shifted(inputs, count * _CHUNK)
        for at in range(0, size * stride, LANES):
            store(system, at, splat(0))
        # The target's own share of the components is taken out of them.
        misfit[j], per_square, share = 0, len(pool) / SHARED, 0.0
        for a in range(rank):
            share += per_square * loadings[own[j], a] ** 2
        shrinkage = np.float32(per_square / (1 + np.sqrt(max(1 - share, 0))))
        for first in range(0, wanted.shape[1], _CHUNK):
            length = min(_CHUNK, wanted.shape[1] - first)
            for at in range(0, length, LANES):
                store(norms, at, splat(0))
            for k in range(count):
                row = shifted(pointer(pool), neighbors[j, k] * pool.shape[1] + first)
                for at in range(0, length, LANES):
                    value = load(row, at) * weights[j, k]
                    store(inputs, k * _CHUNK + at, value)
                    store(norms, at, multiply_add(value, value, load(norms, at)))
            for top in range(0, length, ROWS):
                for at in range(0, _NODES, LANES):
                    left, right = shifted(inputs, top), shifted(pointer(nodes), at)
                    corner = shifted(design, top * stride + at)
                    product_tile(corner, stride, left, right, _CHUNK, _NODES, count)
            for k in range(count):
                for i in range(length):
                    design[i * stride + _NODES + rank + k] = inputs[k * _CHUNK + i]

            for i in range(length):
                sample, row = first + i, shifted(design, i * stride)
                for at in range(0, _NODES, LANES):
                    signal = load(row, at) + load(bias, at)
                    store(row, at, decay(signal * signal))
                along = np.float32(0)
                for a in range(rank):
                    along += components[sample, a] * loadings[own[j], a]
                for at in range(0, rank, LANES):
                    itself = load(pointer(loadings), own[j] * rank + at) * (along * shrinkage)
                    store(row, _NODES + at, load(pointer(components), sample * rank + at) - itself)
                row[size - 1] = 1
                if wanted[j, sample]:
                    for at in range(0, size, LANES):
                        store(pointer(queries), asked * stride + at, load(row, at))
                    variance[cell + asked] = LOCAL_NOISE * norms[i]
                    asked += 1
                scale = row[size] = 0.0
                if sample < n and not gaps[j, sample]:
                    scale = 1 / np.sqrt(noise[j, sample] + LOCAL_NOISE * norms[i])
                    row[size] = targets[j, sample]
                for at in range(0, size + 1, LANES):
                    store(row, at, load(row, at) * scale)
                for at in range(size + 1, (size // LANES + 1) * LANES):
                    row[at] = 0
                misfit[j] += row[size] * row[size]
            if first < n:
                upper_gram(partial, design, stride, length, size, size + 1)
                for a in range(size):
                    for at in range(a * stride + a - a % LANES, a * stride + size + 1, LANES):
                        store(system, at, load(system, at) + load(partial, at))

        for a in range(size):
            prior = RADIAL / (_NODES * _NODE_POWER) if a < _NODES else 1.0
            prior = LINEAR if _NODES + rank <= a < size - 1 else prior
            system[a * stride + a] += 1 / prior + 2e-6 * system[a * stride + a]
        cholesky_rows(system, stride, size, size + 1, pointer(tile))
        output = partial
        back_substitute(output, system, stride, size)
        for a in range(size):
            misfit[j] -= system[a * stride + size] ** 2
        for query in range(asked):
            row, total = shifted(pointer(queries), query * stride), np.float32(0)
            for a in range(size):
                total += row[a] * output[a]
            mean[cell] = total
            cell += 1
