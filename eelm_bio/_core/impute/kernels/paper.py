"""EELMimpute as published (Pan, Dong and Yu).

`PairwisePearson` finds the relevant feature space: the largest |r| over pairwise-complete samples
(Eq. 1). `train_and_predict` is steps 6 to 11 of the algorithm, with one ELM in each SIMD lane.
"""

from functools import partial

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
    pointer,
    require_indices,
    require_shape,
    root,
    shifted,
    store,
    where_above,
)
from eelm_bio._core.vector_math import tanh
from eelm_bio._runtime.jit import helper, kernel
from eelm_bio._runtime.threads import blocks

from ..features import MIN_VALUES, Features
from .neighbors import interleaved


class PairwisePearson:
    def __init__(self, pool: Features) -> None:
        self._panels, self._size = _terms(pool, LANES), len(pool)

    def nearest(self, features: Features, own: Ints, count: int) -> tuple[Ints, Ints, Floats]:
        """Neighbours from the best down, how many each row has, and the best one's |r|."""
        require_shape((len(own), self._panels.shape[1] // 3), features.z, features.gaps)
        count, seen = min(count, self._size), features.n_values
        # Over a few shared samples, a large |r| is chance.
        overlap = np.pad(np.maximum(seen / 3, MIN_VALUES), (0, ROWS)).astype(np.float32)
        indices, sizes = np.empty((len(own), count), np.int64), np.empty((len(own), count))
        scores, tiles = buffer(8 * ROWS, len(self._panels) * LANES), buffer(6, ROWS, LANES)
        for rows in blocks(len(own), len(scores)):
            _correlate(
                _terms(features[rows], ROWS), self._panels, overlap[rows.start :], tiles, scores
            )
            r = scores[: rows.stop - rows.start, : self._size]
            r[np.arange(len(r)), own[rows]] = 0
            top = np.argpartition(r, -count, axis=1)[:, -count:]
            order = np.argsort(-np.take_along_axis(r, top, axis=1), axis=1)
            indices[rows] = np.take_along_axis(top, order, axis=1)
            sizes[rows] = np.take_along_axis(r, indices[rows], axis=1)
        return indices, np.count_nonzero(sizes, axis=1), np.minimum(sizes[:, 0], 1)


def _terms(features: Features, width: int) -> Floats:
    """Panels of 1, z and z squared, each 0 at the gaps."""
    z = features.z * ~features.fallback[:, None]
    return interleaved(np.hstack([~features.gaps, z, z * z]), width)


@kernel
def _correlate(
    targets: Floats, panels: Floats, overlap: Floats, tiles: Floats, out: Floats
) -> None:
    n, size, sums = panels.shape[1] // 3, ROWS * LANES, pointer(tiles)
    for index in range(len(panels)):
        for group in range(len(targets)):
            for at, (mine, theirs) in enumerate(((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))):
                left = shifted(pointer(targets), (3 * group + mine) * n * ROWS)
                right = shifted(pointer(panels), (3 * index + theirs) * n * LANES)
                product_tile(shifted(sums, at * size), LANES, left, right, ROWS, LANES, n)
            for t in range(ROWS):
                row, here = group * ROWS + t, shifted(sums, t * LANES)
                shared, x, y = load(here, 0), load(here, size), load(here, 2 * size)
                xx, yy = (
                    shared * load(here, 3 * size) - x * x,
                    shared * load(here, 4 * size) - y * y,
                )
                xy, flat = shared * load(here, 5 * size) - x * y, 1e-4 * shared * shared
                r = larger(xy, 0 - xy) / root(larger(xx, flat) * larger(yy, flat) + 1e-30)
                r = where_above(shared + 0.01, overlap[row], r, 0)
                store(pointer(out), row * out.shape[1] + index * LANES, r)


def train_and_predict(
    inputs: Floats,
    targets: Floats,
    wanted: Bools,
    neighbors: Ints,
    counts: Ints,
    picks: Floats,
    weights: Floats,
    ridge: float,
) -> Floats:
    """For each wanted cell: its usable models, and the sum and sum of squares of their outputs.

    `inputs` and `targets` are NaN at the gaps. `weights` is [node, input or bias, model], and its
    type sets the precision.
    """
    nodes, columns, n_models = weights.shape
    require_shape((len(targets), inputs.shape[1]), wanted)
    require_shape((n_models, columns - 1), picks)
    require_indices(neighbors, len(inputs))
    lanes = np.pad(weights, ((0, 0), (0, 0), (0, padded(n_models) - n_models)))
    weights = np.moveaxis(lanes.reshape(nodes, columns, -1, LANES), 2, 0).copy()
    space, sums = partial(np.zeros, dtype=weights.dtype), np.zeros((3, np.count_nonzero(wanted)))
    _ensembles(
        inputs,
        targets,
        wanted,
        neighbors,
        counts,
        picks,
        weights,
        float(ridge),
        np.arange(neighbors.shape[1]),
        space((inputs.shape[1], columns - 1, LANES)),
        space((nodes + 3, LANES)),
        space((nodes + 1, nodes + 2, LANES)),
        sums,
    )
    return sums


@helper
def _hidden_row(
    x: Pointer, used: int, weights: Pointer, size: int, nodes: int, shift: float, out: Pointer
) -> None:
    """An intercept, then one row of H. All of it is 0 in a lane that lacks an input."""
    for node in range(nodes):
        row = shifted(weights, node * (size + 1) * LANES)
        signal = load(row, size * LANES)
        for a in range(used):
            signal = multiply_add(load(row, a * LANES), load(x, a * LANES), signal)
        sigmoid = 0.5 * tanh(0.5 * signal) + shift
        store(out, (node + 1) * LANES, where_above(signal, -np.inf, sigmoid, 0))
        store(out, 0, where_above(signal, -np.inf, 1, 0))


@helper
def _solve(system: Pointer, size: int, ridge: float) -> None:
    """Eq. 4 by Gaussian elimination, which leaves the output weights in the last column."""
    stride = (size + 1) * LANES
    # The intercept has no ridge, and in the literal method is held at 0.
    store(system, 0, load(system, 0) + (1e-9 if ridge else 1e30))
    for at in range(stride + LANES, size * stride, stride + LANES):
        store(system, at, load(system, at) * (1 + 1e-13) + (ridge + 1e-13))
    for a in range(size):
        row = shifted(system, a * stride)
        for b in range(a + 1, size):
            factor = load(row, b * LANES) / load(row, a * LANES)
            for at in range(b * LANES, stride, LANES):
                below = b * stride + at
                store(system, below, load(system, below) - factor * load(row, at))
    for a in range(size - 1, -1, -1):
        row = shifted(system, a * stride)
        rest = load(row, size * LANES)
        for b in range(a + 1, size):
            rest -= load(row, b * LANES) * load(system, b * stride + size * LANES)
        store(row, size * LANES, rest / load(row, a * LANES))


@kernel
def _ensembles(
    inputs: Floats,
    targets: Floats,
    wanted: Bools,
    neighbors: Ints,
    counts: Ints,
    picks: Floats,
    weights: Floats,
    ridge: float,
    deck: Ints,
    x_space: Floats,
    hidden_space: Floats,
    system_space: Floats,
    sums: Floats,
) -> None:
    (n_models, size), nodes = picks.shape, weights.shape[1]
    x, hidden, system = pointer(x_space), pointer(hidden_space), pointer(system_space)
    stride, last, trained = (nodes + 2) * LANES, (nodes + 1) * LANES, (nodes + 2) * LANES
    shift = 0.0 if ridge else 0.5  # The intercept makes up for it, with better conditioning.
    cell = first_cell = 0
    for j in range(len(targets)):
        used, first_cell = min(size, counts[j]), cell
        for first in range(0, n_models, LANES):
            lanes = min(LANES, n_models - first)
            layer = shifted(pointer(weights), first * nodes * (size + 1))
            for lane in range(lanes):
                for a in range(used):
                    swap = a + int(picks[first + lane, a] * (counts[j] - a))
                    deck[a], deck[swap] = deck[swap], deck[a]
                    source = shifted(pointer(inputs), neighbors[j, deck[a]] * inputs.shape[1])
                    for i in range(inputs.shape[1]):
                        x[(i * size + a) * LANES + lane] = source[i]
                for a in range(used - 1, -1, -1):
                    swap = a + int(picks[first + lane, a] * (counts[j] - a))
                    deck[a], deck[swap] = deck[swap], deck[a]

            for at in range(system_space.size):
                system[at] = 0
            for i in range(targets.shape[1]):
                if not np.isnan(targets[j, i]):
                    row = shifted(x, i * size * LANES)
                    _hidden_row(row, used, layer, size, nodes, shift, hidden)
                    store(hidden, last, load(hidden, 0) * targets[j, i])
                    for a in range(nodes + 1):
                        left, row = load(hidden, a * LANES), shifted(system, a * stride)
                        for at in range(a * LANES, stride, LANES):
                            store(row, at, multiply_add(left, load(hidden, at), load(row, at)))
            store(hidden, trained, where_above(load(system, 0), MIN_VALUES - 0.5, used > 0, 0))
            _solve(system, nodes + 1, ridge)

            cell = first_cell
            for i in range(wanted.shape[1]):
                if wanted[j, i]:
                    row = shifted(x, i * size * LANES)
                    _hidden_row(row, used, layer, size, nodes, shift, hidden)
                    output = load(hidden, 0) * load(system, last)
                    for a in range(1, nodes + 1):
                        output += load(hidden, a * LANES) * load(system, a * stride + last)
                    store(hidden, last, output)
                    for lane in range(lanes):
                        if hidden[lane] and hidden[trained + lane]:
                            sums[0, cell] += 1
                            sums[1, cell] += hidden[last + lane]
                            sums[2, cell] += float(hidden[last + lane]) ** 2
                    cell += 1
