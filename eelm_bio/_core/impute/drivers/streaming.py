"""Fill a matrix on disk within a memory budget.

The matrix is copied to a scratch file by features, the filled cells go to another, and the layers
are then written tile by tile. The system removes scratch files even after a kill.
"""

import mmap
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from eelm_bio._core.arrays import Floats, Ints, as_floats, float_type
from eelm_bio._core.provenance import Provenance
from eelm_bio._core.tiles import Tiling
from eelm_bio._runtime.memory import readable, require_memory
from eelm_bio._runtime.messages import option
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import Workers, blocks

from ..job import MIN_POOL_FEATURES, FittedGroup, check_shape, largest_pool, pool_bytes
from ..options import Request
from ..result import Cells, GroupReport, assemble, by_tile, cell_type
from .local import for_each_group, survey
from .refill import FillCounts, finished, tile_and_states, without_fills

# For Python, the libraries and the kernels' buffers. A budget too small for them is for the data.
_PROCESS_BYTES, _SMALL_ROOM, _DATA_SHARE = 400e6, 100e6, 0.6
_BYTES_PER_FEATURE = 120
_BYTES_PER_TILE_CELL = 96
# Mapped pages count as the process's memory, so only this much is mapped at a time.
_WINDOW_BYTES = 2**22


def stream(
    provenance: Provenance,
    request: Request,
    budget: float,
    scratch: Path,
    write: Callable[[slice, slice, tuple[Any, Any, Any]], None],
    n_jobs: int | None,
) -> tuple[dict[str, Any], FillCounts]:
    """Pass each tile of the three layers to `write`, in order. Returns a report and counts."""
    matrix, counts = provenance.matrix, FillCounts.empty(provenance.matrix.shape)
    (n, m), dtype = matrix.shape, float_type(matrix.dtype)
    check_shape(n, m)
    _pool_size((n, m), 0, dtype.itemsize, budget)
    disk, free = n * m * (dtype.itemsize + 4), shutil.disk_usage(scratch).free
    if disk > free:
        raise OSError(
            f"Scratch files beside the output need {readable(disk)}, and {readable(free)} is free. "
            "Choose an output on a larger disk."
        )
    tiling = Tiling.of(matrix, int(min(_room(budget, m) / _BYTES_PER_TILE_CELL, 2**23)))
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(dir=scratch)) for _ in range(3)]
        workers = stack.enter_context(Workers(n_jobs))
        rows, gaps = RowFile(files[0], (m, n), dtype), 0
        with Progress("Reading", len(tiling)) as progress:
            for _, samples, features in tiling:
                tile = as_floats(without_fills(*tile_and_states(provenance, samples, features)))
                rows.put(features, samples, tile.T)
                gaps += int(np.count_nonzero(request.value_type.gaps(tile)))
                progress.advance()
            del tile
        pool_size = _pool_size((n, m), gaps / (n * m), dtype.itemsize, budget)
        plan = survey(rows, request, pool_size, workers.serial())
        starts = (
            np.array([part.start for part in parts]) for parts in (tiling.samples, tiling.features)
        )
        cells = CellFile(files[1], cell_type(dtype), *starts)

        def fill(
            fitted: FittedGroup, raw: Floats, workers: Workers, progress: Progress
        ) -> GroupReport:
            fills = fitted.fill(raw, workers, progress)
            cells.add(fills.cells)
            return fills.report

        reports = []
        if plan.summary.n_fillable:
            trends = RowFile(
                files[2], (m * plan.job.is_partitioned, len(plan.job.samples)), np.float32
            )
            pools = _room(budget, m) // pool_bytes(pool_size, n, plan.gap_share, dtype.itemsize)
            reports = for_each_group(fill, rows, plan, trends, workers, int(pools))
        with Progress("Writing", len(tiling)) as progress:
            for key, samples, features in tiling:
                tile, states = tile_and_states(provenance, samples, features)
                remainder = plan.remainder(samples, features)
                layers = assemble(without_fills(tile, states), cells[key], remainder)
                layers, some = finished(tile, states, layers, request.value_type)
                counts.add(some, samples, features)
                write(samples, features, layers)
                progress.advance()
    return plan.report(reports), counts


def _pool_size(shape: tuple[int, int], gap_share: float, itemsize: int, budget: float) -> int:
    """The largest pool that fits, or MemoryError with the budget that the smallest needs."""
    (n, m), size = shape, largest_pool(shape[0])
    while (needed := pool_bytes(min(size, m), n, gap_share, itemsize)) > _room(budget, m):
        if size == MIN_POOL_FEATURES:
            raise MemoryError(
                f"Filling {n:,} samples x {m:,} features needs a budget of at least "
                f"{readable(1.05 * _budget_for(needed, m))}, not {readable(budget)}. "
                f"Raise {option('max_memory')}."
            )
        size = max(size * 3 // 4, MIN_POOL_FEATURES)
    require_memory(needed, "Filling within this budget", f"Lower {option('max_memory')}.")
    return size


def _room(budget: float, n_features: int) -> float:
    return (
        max(budget - _PROCESS_BYTES, min(_DATA_SHARE * budget, _SMALL_ROOM))
        - _BYTES_PER_FEATURE * n_features
    )


def _budget_for(room: float, n_features: int) -> float:
    room += _BYTES_PER_FEATURE * n_features
    return room / _DATA_SHARE if room <= _SMALL_ROOM else room + _PROCESS_BYTES


class RowFile:
    """Features x samples in a file, for reading any features quickly."""

    def __init__(self, file: IO[bytes], shape: tuple[int, int], dtype: Any) -> None:
        self._file, self.shape, self.dtype = file, shape, np.dtype(dtype)
        self._row_bytes = max(shape[1], 1) * self.dtype.itemsize
        self._window = max(_WINDOW_BYTES // self._row_bytes, 1)
        # Written out now: a full disk is an error here, but would be a crash in a mapped page.
        for rows in blocks(shape[0], self._window):
            file.write(bytes((rows.stop - rows.start) * self._row_bytes))
        file.flush()

    @contextmanager
    def _mapped(self, first: int, count: int) -> Iterator[Floats]:
        offset, skip = divmod(first * self._row_bytes, mmap.ALLOCATIONGRANULARITY)
        length = skip + count * self._row_bytes
        window = mmap.mmap(self._file.fileno(), length, offset=offset * mmap.ALLOCATIONGRANULARITY)
        yield np.frombuffer(window, self.dtype, offset=skip).reshape(count, -1)

    def __getitem__(self, features: slice | Ints) -> Floats:
        """`features` ascend."""
        if isinstance(features, slice):
            features = np.arange(*features.indices(self.shape[0]))
        out, done = np.empty((len(features), self.shape[1]), self.dtype), 0
        while done < len(features):
            first = int(features[done])
            end = int(np.searchsorted(features, first + self._window))
            with self._mapped(first, int(features[end - 1]) - first + 1) as window:
                out[done:end] = window[features[done:end] - first]
            done = end
        return out

    def __setitem__(self, features: slice, rows: Floats) -> None:
        self.put(features, slice(None), rows)

    def put(self, features: slice, samples: slice, tile: Floats) -> None:
        for some in blocks(len(tile), self._window):
            with self._mapped(features.start + some.start, some.stop - some.start) as window:
                window[:, samples] = tile[some]


class CellFile:
    """Filled cells, added group by group and read tile by tile."""

    def __init__(
        self, file: IO[bytes], dtype: Any, sample_starts: Ints, feature_starts: Ints
    ) -> None:
        self._file, self._dtype, self._starts = file, dtype, (sample_starts, feature_starts)
        self._places: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        self._lock = threading.Lock()

    def add(self, cells: Cells) -> None:
        tiles = by_tile(cells, *self._starts)
        with self._lock:
            for tile, some in tiles.items():
                self._places[tile].append((self._file.tell(), some.nbytes))
                self._file.write(some.tobytes())

    def __getitem__(self, tile: tuple[int, int]) -> list[Cells]:
        found = []
        for start, size in self._places[tile]:
            self._file.seek(start)
            found.append(np.frombuffer(self._file.read(size), self._dtype))
        return found
