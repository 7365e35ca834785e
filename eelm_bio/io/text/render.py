"""A table that is ready to be written, and its writing as text."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import blocks

from . import arrow
from .cells import as_text, defused, spell
from .files import compression
from .rows import Dialect, streamed

Line = str | list[str]  # Text that is written as it is, or cells.

_BLOCK_CELLS = 200_000


@dataclass(frozen=True)
class Grid:
    """A table that is ready to be written."""

    above: list[Line]
    columns: list[np.ndarray | slice]  # Annotations, and runs of the matrix's columns.
    matrix: np.ndarray  # A row for each row of the table.
    dialect: Dialect
    decimal: str = "."
    gap: str = "NA"
    below: list[Line] = field(default_factory=list)
    from_text: bool = False  # Its text stood in a text file before, and goes back unchanged.
    from_workbook: bool = False  # Then what is spelled as a number was one.

    def single_columns(self) -> list[np.ndarray]:
        runs = (self.matrix[:, c].T if isinstance(c, slice) else [c] for c in self.columns)
        return [column for run in runs for column in run]


def write_text(grid: Grid, path: Path) -> None:
    dialect, pack = grid.dialect, packer(path)
    columns = [
        column if isinstance(column, slice) else _text_column(grid, column)
        for column in grid.columns
    ]

    def render(rows: slice) -> bytes:
        cells = [
            _numbers(grid, grid.matrix[rows, column]) if isinstance(column, slice) else column[rows]
            for column in columns
        ]
        lines = pc.binary_join_element_wise(*cells, _separator(dialect))
        text = _joined(lines, len(lines), dialect.newline)[0].as_buffer()
        return pack(text.to_pybytes() + dialect.newline.encode())

    def as_lines(lines: list[Line]) -> str:
        texts = (
            line if isinstance(line, str) else dialect.join(_as_written(grid, line))
            for line in lines
        )
        return "".join(text + dialect.newline for text in texts)

    height, width = grid.matrix.shape
    pieces = blocks(height, max(1, _BLOCK_CELLS // (width + len(columns))))
    with path.open("wb") as file, Progress("Writing", len(pieces)) as progress:
        file.write(pack(("\ufeff" * dialect.bom + as_lines(grid.above)).encode()))
        for piece in streamed(render, pieces):
            file.write(piece)
            progress.advance()
        if grid.below:
            file.write(pack(as_lines(grid.below).encode()))


def packer(path: Path) -> Callable[[bytes], bytes]:
    """Pieces that are compressed apart, on all cores, unpack as one file."""
    module = compression(path)
    if path.suffix.lower() == ".gz":
        return partial(module.compress, compresslevel=4, mtime=0)
    return module.compress if module else bytes


def _as_written(grid: Grid, cells: list[str]) -> list[str]:
    return cells if grid.from_text else [defused(cell) for cell in cells]


def _separator(dialect: Dialect) -> str:
    return dialect.sep + " " * dialect.padded


def _text_column(grid: Grid, column: np.ndarray) -> pa.Array:
    if column.dtype.kind in "iuf":
        return _numbers(replace(grid, gap=""), column[:, None])
    return arrow.strings(list(map(grid.dialect.quote, _as_written(grid, as_text(column)))))


def _numbers(grid: Grid, block: np.ndarray) -> pa.Array:
    """Each row of the block as text."""
    dialect, gap = grid.dialect, grid.gap
    cells = spell(block.ravel(), grid.decimal)
    if grid.decimal == dialect.sep:
        cells = pc.binary_join_element_wise('"', cells, '"', "")
    if cells.null_count:
        needs_quotes = dialect.sep in gap or (dialect.sep == " " and not gap)
        cells = cells.fill_null(dialect.quote(gap) if needs_quotes else gap)
    return _joined(cells, block.shape[1], _separator(dialect))


def _joined(cells: pa.Array, count: int, sep: str) -> pa.Array:
    """Every `count` cells as one."""
    offsets = arrow.numbers(np.arange(0, len(cells) + 1, count, dtype=np.int32))
    return pc.binary_join(pa.ListArray.from_arrays(offsets, cells), sep)
