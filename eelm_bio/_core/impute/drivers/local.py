"""Run an imputation's steps on this machine's cores, reading some features at a time."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from scipy.sparse import csr_array, issparse

from eelm_bio._core.arrays import Floats, Ints, as_floats, float_type
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import Workers

from ..job import FittedGroup, Plan, check_shape, feature_blocks
from ..options import Request
from ..partition import Group, Partition, Routes
from ..prepare import MatrixSummary

Result = TypeVar("Result")


class Rows(Protocol):
    """Features x samples. What `rows[features]` returns may alias the data: never write to it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, features: slice | Ints, /) -> Floats: ...


class WritableRows(Protocol):
    def __getitem__(self, features: Ints, /) -> Floats: ...

    def __setitem__(self, features: slice, rows: Floats, /) -> None: ...


def survey(rows: Rows, request: Request, pool_size: int, workers: Workers) -> Plan:
    def summarise(asked: Request) -> MatrixSummary:
        parts = workers.map(
            lambda block: MatrixSummary.of(rows[block], asked.used(block), block.start, asked),
            feature_blocks(rows.shape[0], pool_size),
        )
        return MatrixSummary.merged(parts)

    check_shape(*rows.shape[::-1])
    return Plan.of(request, summarise, rows.__getitem__, pool_size)


def for_each_group(
    action: Callable[[FittedGroup, Floats, Workers, Progress], Result],
    rows: Rows,
    plan: Plan,
    trends: WritableRows,
    workers: Workers,
    max_pools: int,
) -> list[Result]:
    """Fit every group, at most `max_pools` at a time, and hand each to `action` with its pool."""
    job, positions = plan.job, np.flatnonzero(plan.learnt.usable)
    routing = 0.1 * len(positions) * job.is_partitioned
    with Progress("Filling", len(positions) + routing) as progress:

        def spread_out(step: Callable[[int, Workers], Any], count: int, worth: float) -> list[Any]:
            """Whole items on each core if memory allows; else one item at a time on all."""
            outer, inner = workers, workers.serial()
            if min(count, max_pools) < workers.count:
                outer, inner = inner, outer
            return outer.map(lambda index: step(index, inner), range(count), progress, worth)

        groups: Sequence[Group] | Partition = [Group(positions, np.arange(len(positions)))]
        if job.is_partitioned:
            router = job.router(rows[plan.learnt.spaced(job.pool_size // 2)], workers)
            parts = [
                part
                for part in feature_blocks(rows.shape[0], job.pool_size)
                if plan.learnt.usable[part].any()
            ]

            def route(index: int, workers: Workers) -> Routes:
                block = parts[index]
                usable = plan.learnt.usable[block]
                routes, trends[block] = job.route(router, rows[block], block.start, usable, workers)
                return routes

            groups = Partition(positions, spread_out(route, len(parts), routing), job.pool_size)

        def run(index: int, workers: Workers) -> Result:
            group = groups[index]
            whole = len(group.positions) == rows.shape[0]
            raw = rows[slice(None) if whole else group.positions]
            trend = trends[group.positions[group.targets]] if job.is_partitioned else None
            return action(job.fit(raw, group, trend, workers), raw, workers, progress)

        return spread_out(run, len(groups), 0)


def rows_of(matrix: Any) -> Rows:
    """From samples x features in memory."""
    if getattr(matrix, "ndim", 2) != 2:
        raise ValueError(f"The matrix must be samples x features, not of shape {matrix.shape}.")
    return SparseColumns(matrix) if issparse(matrix) else as_floats(matrix).T


class SparseColumns:
    """The columns of a sparse matrix, made dense only a few at a time."""

    def __init__(self, matrix: Any) -> None:
        self.dtype, self.shape = float_type(matrix.dtype), matrix.shape[::-1]
        self._rows = matrix.tocsc().T

    def __getitem__(self, features: slice | Ints) -> Floats:
        return as_floats(self._rows[features])


class SparseRows:
    """Rows that are mostly 0. They are written once, in consecutive blocks, and then read."""

    def __init__(self) -> None:
        self._blocks: dict[int, Any] = {}

    def __setitem__(self, features: slice, rows: Floats) -> None:
        self._blocks[features.start] = csr_array(rows)

    def __getitem__(self, features: Ints) -> Floats:
        """`features` ascend."""
        starts = sorted(self._blocks)
        parts = np.split(features, np.searchsorted(features, starts[1:]))
        return np.vstack(
            [
                self._blocks[start][part - start].toarray()
                for start, part in zip(starts, parts, strict=True)
            ]
        )
