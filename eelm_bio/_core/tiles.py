"""Read a matrix of samples by features piece by piece: dense, sparse, on disk or lazy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, as_floats
from eelm_bio._runtime.threads import blocks

TILE_CELLS = 2**22
ALL = slice(None)
_OVERVIEW_CELLS, _OVERVIEW_SAMPLES = 2**15, 64


@dataclass(frozen=True)
class Tiling:
    samples: list[slice]
    features: list[slice]

    @classmethod
    def of(cls, matrix: Any, cells: int = TILE_CELLS) -> Self:
        """Bands that follow how the matrix is stored, so that nothing is unpacked many times."""
        (n, m), layout = matrix.shape, getattr(matrix, "format", None)
        chunks = getattr(matrix, "chunksize", None) or getattr(matrix, "chunks", None)
        chunk_rows, chunk_columns = chunks or (1, 1)
        if not n or not m:
            return cls([], [])
        if layout == "csr" or isinstance(matrix, np.ndarray):
            height, width = max(cells // m, 1), m
        elif layout == "csc" or n * chunk_columns <= cells:
            height, width = n, max(cells // n // chunk_columns, 1) * chunk_columns
        else:
            width = max(min(chunk_columns, cells // chunk_rows), 1)
            height = max(cells // width // chunk_rows, 1) * chunk_rows
        return cls(blocks(n, height), blocks(m, width))

    def __len__(self) -> int:
        return len(self.samples) * len(self.features)

    def __iter__(self) -> Iterator[tuple[tuple[int, int], slice, slice]]:
        for i, j in np.ndindex(len(self.samples), len(self.features)):
            yield (i, j), self.samples[i], self.features[j]


def stored_tile(matrix: Any, samples: slice, features: slice) -> Any:
    """In memory, and sparse if the matrix is. It may alias the matrix: never write to it."""
    by_rows = getattr(matrix, "format", None) == "csr"
    tile = matrix[samples][:, features] if by_rows else matrix[samples, features]
    return tile.compute() if hasattr(tile, "compute") else tile


def dense_tile(matrix: Any, samples: slice, features: slice) -> Floats:
    return as_floats(stored_tile(matrix, samples, features))


def grid_of(matrix: Any, n_samples: int, n_features: int) -> Floats:
    """The cells of up to so many samples and features, spread evenly over the matrix."""
    (n, m), layout = matrix.shape, getattr(matrix, "format", None)
    samples, features = slice(0, n, -(-n // n_samples)), slice(0, m, -(-m // n_features))
    if layout != "csr":
        return dense_tile(matrix, samples, features)
    rows = np.arange(n)[samples]
    bands = blocks(len(rows), max(TILE_CELLS // m, 1))
    return np.vstack([as_floats(matrix[rows[band]][:, features]) for band in bands])


@dataclass(frozen=True)
class Overview:
    """What one pass over a matrix shows of its values, without those that are to be `skipped`."""

    cells: Floats
    """Some samples by some features, spread evenly."""
    lowest: float
    highest: float
    has_zeros: bool

    @classmethod
    def of(
        cls, matrix: Any, samples: Bools | None, features: Bools | None, skipped: tuple[float, ...]
    ) -> Self:
        used = [
            np.ones(count, bool) if mask is None else mask
            for mask, count in zip((samples, features), matrix.shape, strict=True)
        ]
        rows = _spread(used[0], _OVERVIEW_SAMPLES)
        columns = _spread(used[1], _OVERVIEW_CELLS // max(int(rows.sum()), 1))

        def arguments(down: slice, across: slice) -> tuple[Any, ...]:
            return used[0][down], used[1][across], rows[down], columns[across], skipped

        if hasattr(matrix, "to_delayed"):
            import dask

            tiling = Tiling(*(_slices(np.array(sizes)) for sizes in matrix.chunks))
            chunks, task = matrix.to_delayed(), dask.delayed(_survey_tile, traverse=False)
            parts = dask.compute(*(task(chunks[ij], *arguments(*at)) for ij, *at in tiling))
        else:
            tiling = Tiling.of(matrix, TILE_CELLS // 4)  # Small enough for any streaming budget.
            parts = [_survey_tile(stored_tile(matrix, *at), *arguments(*at)) for _, *at in tiling]
        if not parts:
            return cls(np.empty((0, 0)), np.nan, np.nan, False)
        cells, lows, highs, zeros = zip(*parts, strict=True)
        bands = [list(cells[band]) for band in blocks(len(cells), len(tiling.features))]
        return cls(np.block(bands), min(lows), max(highs), any(zeros))


def _spread(used: Bools, most: int) -> Bools:
    chosen, places = np.zeros(len(used), bool), np.flatnonzero(used)
    chosen[places[np.linspace(0, len(places) - 1, min(most, len(places))).astype(int)]] = True
    return chosen


def _slices(sizes: Ints) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def _survey_tile(
    tile: Any, samples: Bools, features: Bools, rows: Bools, columns: Bools, skipped: Any
) -> tuple[Floats, float, float, bool]:
    values = as_floats(tile)
    if skipped:
        values = np.where(np.isin(values, np.array(skipped, values.dtype)), np.nan, values)
    cells = values[rows].compress(columns, axis=1).astype(float, copy=False)
    if not (samples.all() and features.all()):
        values = values[np.ix_(samples, features)]
    lowest = float(np.fmin.reduce(values, axis=None, initial=np.inf))
    highest = float(np.fmax.reduce(values, axis=None, initial=-np.inf))
    return cells, lowest, highest, lowest == 0 or bool(lowest < 0 and (values == 0).any())
