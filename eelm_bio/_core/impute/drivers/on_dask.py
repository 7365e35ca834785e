"""Run an imputation's steps on whichever Dask scheduler is active."""

from collections.abc import Sequence
from itertools import chain
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from scipy.sparse import csr_array

from eelm_bio._core.arrays import Bools, Floats, Ints, float_type
from eelm_bio._core.provenance import Provenance, checksum
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import Workers, blocks

from ..job import Job, Plan, check_shape, feature_blocks, largest_pool
from ..options import Request
from ..partition import POOL_PER_TARGET, Group, Partition, Router, Routes
from ..prepare import MatrixSummary
from ..result import (
    Cells,
    GroupFills,
    GroupReport,
    Imputation,
    Remainder,
    assemble,
    by_tile,
    cell_type,
)
from .refill import FillCounts, finished, without_fills
from .shuffle import LazyColumns, joined, runs, shuffled, task

# Pools overlap. In this many waves, the cluster holds half of the matrix at a time.
_WAVES = 2 * POOL_PER_TARGET
_MIN_WAVE = 4
_TREND_BYTES = 8  # Per gap: a float32 and its index.


def fill_lazily(provenance: Provenance, request: Request) -> tuple[Imputation, FillCounts]:
    """The filled cells are computed now, and stay on the workers. The layers are lazy."""
    original = matrix = provenance.matrix
    if np.isnan(matrix.shape).any():
        raise ValueError("The Dask array's shape is unknown. Call compute_chunk_sizes() on it.")
    check_shape(*matrix.shape)
    states = provenance.lazy_states() if provenance.records else None
    if states is not None and states.any().compute():
        meta = matrix._meta.astype(float_type(matrix.dtype))
        matrix = da.map_blocks(without_fills, matrix, states, meta=meta)
    else:
        states = None
    columns = _columns_of(matrix)
    plan = _survey(columns, matrix.shape, request)
    fills, outcomes = _fill_groups(columns, plan) if plan.summary.n_fillable else ([], [])
    layers, tiles = _lazy_layers(original, states, fills, plan)
    if states is None:
        total = sum(each for _, each in outcomes) + checksum(plan.unlearnt_cells["value"])
        counts = FillCounts(plan.filled_per_sample(), plan.summary.fillable_per_feature, total)
    else:
        counts = _counts_of(tiles, original)
    values, filled, sd = layers
    return Imputation(values, filled, sd, plan.report([report for report, _ in outcomes])), counts


def _columns_of(matrix: da.Array) -> LazyColumns:
    by_feature = np.arange(matrix.npartitions).reshape(matrix.numblocks).T.ravel()
    tiles, places = matrix.to_delayed().ravel(), da.core.slices_from_chunks(matrix.chunks)
    tiles, places = [tiles[at] for at in by_feature], [places[at] for at in by_feature]
    return LazyColumns(tiles, places, matrix.dtype, float_type(matrix.dtype).itemsize)


def _spans(columns: LazyColumns, n_features: int, pool_size: int) -> list[tuple[list[slice], Any]]:
    """The blocks of features, a pool's worth to a task, with their lazy rows."""
    parts = feature_blocks(n_features, pool_size)
    spans = [parts[some] for some in blocks(len(parts), POOL_PER_TARGET)]
    rows = columns.gather([np.arange(span[0].start, span[-1].stop) for span in spans])
    return list(zip(spans, rows, strict=True))


def _survey(columns: LazyColumns, shape: tuple[int, int], request: Request) -> Plan:
    pool_size = largest_pool(shape[0])

    def summarise(asked: Request) -> MatrixSummary:
        bare = _constant(Request(asked.options, asked.value_type, use_samples=asked.use_samples))
        summaries = (
            task(_summaries, raw, bare, used=asked.used(_span(parts)), parts=parts)
            for parts, raw in _spans(columns, shape[1], pool_size)
        )
        return MatrixSummary.merged(joined(*dask.compute(*summaries)))

    return Plan.of(request, summarise, lambda some: columns.gather([some])[0].compute(), pool_size)


def _partition(columns: LazyColumns, plan: Plan, job: Any) -> tuple[Partition, LazyColumns]:
    """The groups, and the order trend of every feature."""
    usable, pool_size = plan.learnt.usable, plan.job.pool_size
    sample = columns.gather([plan.learnt.spaced(pool_size // 2)])[0]
    (router,) = dask.persist(task(_router, job, sample))
    spans = _spans(columns, len(usable), pool_size)
    routed = dask.persist(
        *(
            task(_route, job, router, raw, usable=usable[_span(parts)], parts=parts)
            for parts, raw in spans
        )
    )
    routes = joined(*dask.compute(*(both[0] for both in routed)))
    places = [(slice(0, len(plan.job.samples)), _span(parts)) for parts, _ in spans]
    trends = list(dask.persist(*(both[1] for both in routed)))
    return (
        Partition(np.flatnonzero(usable), routes, pool_size),
        LazyColumns(trends, places, np.float32, _TREND_BYTES * plan.gap_share),
    )


def _fill_groups(columns: LazyColumns, plan: Plan) -> tuple[list[Any], list[Any]]:
    """Each group's fills, which stay on the workers, and its `_outcome`."""
    job, positions = _constant(plan.job), np.flatnonzero(plan.learnt.usable)
    groups: Sequence[Group] | Partition = [Group(positions, np.arange(len(positions)))]
    trends, fills, outcomes = None, list[Any](), list[Any]()
    if plan.job.is_partitioned:
        groups, trends = _partition(columns, plan, job)
    with Progress("Filling", len(groups)) as progress:
        for wave in blocks(len(groups), max(-(-len(groups) // _WAVES), _MIN_WAVE)):
            some = [groups[index] for index in range(wave.start, wave.stop)]
            inputs = [columns.gather([group.positions for group in some])]
            if trends is not None:
                inputs.append(trends.gather([group.positions[group.targets] for group in some]))
            done = dask.persist(
                *(task(_fill, job, *own, group=g) for g, *own in zip(some, *inputs, strict=True))
            )
            outcomes += dask.compute(*(task(_outcome, each) for each in done))
            fills += done
            progress.advance(len(done))
    return fills, outcomes


def _constant(value: Any) -> Any:
    """Sent once, and not searched for tasks."""
    return dask.delayed(value, traverse=False)


def _span(parts: list[slice]) -> slice:
    return slice(parts[0].start, parts[-1].stop)


def _within(parts: list[slice]) -> list[slice]:
    return [slice(part.start - parts[0].start, part.stop - parts[0].start) for part in parts]


# The tasks.


def _summaries(
    raw: Floats, request: Request, used: Bools, parts: list[slice]
) -> list[MatrixSummary]:
    """`raw` and `used` hold the consecutive blocks `parts`."""
    return [
        MatrixSummary.of(raw[own], used[own], part.start, request)
        for part, own in zip(parts, _within(parts), strict=True)
    ]


def _router(job: Job, raw: Floats) -> Router:
    with Workers(1) as workers:
        return job.router(raw, workers)


def _route(
    job: Job, router: Router, raw: Floats, usable: Bools, parts: list[slice]
) -> tuple[list[Routes], Any]:
    routes, trend = [], np.zeros((len(raw), len(job.samples)), np.float32)
    with Workers(1) as workers:
        for part, own in zip(parts, _within(parts), strict=True):
            if usable[own].any():
                some, trend[own] = job.route(router, raw[own], part.start, usable[own], workers)
                routes.append(some)
    return routes, csr_array(trend.T)


def _fill(job: Job, raw: Floats, trend: Floats | None = None, *, group: Group) -> GroupFills:
    with Workers(1) as workers:
        return job.fit(raw, group, trend, workers).fill(raw, workers)


def _outcome(fills: GroupFills) -> tuple[GroupReport, int]:
    return fills.report, checksum(fills.cells["value"])


# The layers: each tile of the input, with its share of the filled cells.

TileCells = list[tuple[int, Cells]]  # With the number of their tile, counted row by row.


def _lazy_layers(
    matrix: da.Array, states: da.Array | None, fills: list[Any], plan: Plan
) -> tuple[list[da.Array], list[Any]]:
    """Chunked like `matrix`, and sparse where it is; and the lazy tiles that they are cut from."""
    inputs, cells = matrix.to_delayed().ravel(), _cells_by_tile(matrix, fills, plan)
    earlier = [None] * len(inputs) if states is None else states.to_delayed().ravel()
    tiles = [
        task(_assemble, inputs[at], earlier[at], *cells[at], remainder=plan.remainder(*place))
        for at, place in enumerate(_places(matrix))
    ]
    layers = []
    for part, dtype in enumerate((float_type(matrix.dtype), bool, float_type(matrix.dtype))):
        name = f"layer{part}-{tiles[0].key}"
        cut = {
            (name, *index): (getitem, tile.key, part)
            for index, tile in zip(np.ndindex(matrix.numblocks), tiles, strict=True)
        }
        graph = HighLevelGraph.from_collections(name, cut, dependencies=tiles)
        layers.append(da.Array(graph, name, matrix.chunks, meta=matrix._meta.astype(dtype)))
    return layers, tiles


def _counts_of(tiles: list[Any], matrix: da.Array) -> FillCounts:
    counts = FillCounts.empty(matrix.shape)
    for some, place in zip(dask.compute(*(t[-1] for t in tiles)), _places(matrix), strict=True):
        counts.add(some, *place)
    return counts


def _places(matrix: da.Array) -> list[tuple[slice, slice]]:
    return list(da.core.slices_from_chunks(matrix.chunks))


def _cells_by_tile(matrix: da.Array, fills: list[Any], plan: Plan) -> list[list[Any]]:
    if not fills:
        return [[] for _ in range(matrix.npartitions)]
    each = plan.summary.n_fillable * cell_type(float_type(matrix.dtype)).itemsize / len(fills)
    rows, columns = (np.cumsum([0, *sizes[:-1]]) for sizes in matrix.chunks)
    sources = [
        task(_sorted_by_tile, *fills[run], sample_starts=rows, feature_starts=columns)
        for run in runs([each] * len(fills))
    ]
    per_pair = each * len(fills) / len(sources) / matrix.npartitions
    return shuffled(
        sources,
        matrix.npartitions,
        lambda some, tiles: per_pair * (some.stop - some.start) * (tiles.stop - tiles.start),
        lambda cells, _, tiles: task(_of_tiles, cells, tiles=tiles),
    )


def _sorted_by_tile(*fills: GroupFills, sample_starts: Ints, feature_starts: Ints) -> TileCells:
    tiles = by_tile(np.concatenate([each.cells for each in fills]), sample_starts, feature_starts)
    return [(i * len(feature_starts) + j, cells.copy()) for (i, j), cells in tiles.items()]


def _of_tiles(cells: TileCells, tiles: slice) -> TileCells:
    return [pair for pair in cells if tiles.start <= pair[0] < tiles.stop]


def _assemble(
    tile: Any, states: Ints | None, *parts: TileCells, remainder: Remainder
) -> tuple[Any, ...]:
    """The three layers and, if there are earlier fills, the tile's counts."""
    cells = [cells for _, cells in chain(*parts)]
    if states is None:
        return assemble(tile, cells, remainder)
    layers = assemble(without_fills(tile, states), cells, remainder)
    layers, counts = finished(tile, states, layers, remainder.value_type)
    return *layers, counts
