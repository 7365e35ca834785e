"""Rows of cells, whether they come from text, a worksheet or a parquet file."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa

from eelm_bio._runtime.threads import thread_count

from . import limits

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))

# The start of a table, from which its layout is worked out.
HEAD_BYTES = 500_000
HEAD_ROWS = 12
HEAD_CELLS = 10_000  # Of a file that stores numbers, which are slow to spell.

# A quoted cell can hold line ends. Past this many, its quote is taken for a stray one.
MOST_LINES_IN_A_ROW = 200

_KEYWORD = re.compile(r"!\w+")


class Row(NamedTuple):
    line: int
    cells: list[str]
    text: str

    @property
    def first(self) -> str:
        return self.cells[0].strip() if self.cells else ""

    @property
    def extent(self) -> int:
        """The number of cells up to the last that holds something."""
        extent = len(self.cells)
        while extent and not self.cells[extent - 1].strip():
            extent -= 1
        return extent

    @property
    def is_blank(self) -> bool:
        """Empty, or the fence of a table that was copied from a page."""
        return self.extent == int(self.first == "```")

    def cell(self, at: int) -> str:
        return self.cells[at].strip() if at < len(self.cells) else ""


class Chunk(NamedTuple):
    """Whole lines of text that are not split into cells yet."""

    line: int
    data: bytes  # UTF-8, with the file's own line ends.


class Batch(NamedTuple):
    """Rows of a file that stores numbers as numbers."""

    lines: Sequence[int]
    columns: dict[int, pa.Array]


Piece = Sequence[Row] | Chunk | Batch


@dataclass(frozen=True)
class Dialect:
    """How cells are joined into a text file."""

    sep: str = ","
    padded: bool = False  # Spaces follow each separator.
    quoted: bool = False  # All text is in quotes, as R writes it.
    newline: str = "\n"
    bom: bool = False

    def split(self, text: str, first_line: int = 1) -> Iterator[Row]:
        lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
        start = 0
        while start < len(lines):
            cells, count = self._record(lines, start)
            yield Row(first_line + start, cells, "".join(lines[start : start + count])[:-1])
            start += count

    def _record(self, lines: list[str], start: int) -> tuple[list[str], int]:
        """The cells of the row that begins at this line, and how many lines it takes."""
        line = lines[start][:-1]
        if self.sep != " " and not self.padded and '"' not in line:
            return line.split(self.sep), 1
        following = (lines[at] for at in range(start, min(start + MOST_LINES_IN_A_ROW, len(lines))))
        trimmed = (text.strip(" \n") + "\n" for text in following)
        spaced = self.padded or self.sep == " "
        trailing = line.endswith('" ') and line.count('"') % 2 == 0
        reader = csv.reader(
            trimmed if self.sep == " " or trailing else following,
            delimiter=self.sep,
            skipinitialspace=spaced,
            strict=True,
        )
        try:
            cells = next(reader)
            if reader.line_num == 1 or not any(self.swallowed(cell, len(cells)) for cell in cells):
                return cells, reader.line_num
        except csv.Error:
            if line.count('"') % 2 == 0 and (self.quoted or self.sep != "\t"):
                return next(csv.reader([line], delimiter=self.sep, skipinitialspace=spaced)), 1
        # A quote that encloses no cell is part of the text.
        return line.split(self.sep), 1

    def swallowed(self, cell: str, width: int) -> bool:
        """Whether two stray quotes have made one cell of whole rows."""
        return "\n" in cell and self.sep != " " and cell.count(self.sep) >= max(width - 1, 2)

    def quote(self, cell: str) -> str:
        special = self.sep in cell or "\n" in cell or "\r" in cell
        quotes = cell.startswith('"') if self.sep == "\t" else '"' in cell
        if self.quoted or special or quotes or (self.sep == " " and not cell):
            return '"' + cell.replace('"', '""') + '"'
        return cell

    def join(self, cells: Iterable[str]) -> str:
        # A keyword that begins a line is left bare, even where all other text is quoted.
        return self.sep.join(
            c if c[:1] == "!" and _KEYWORD.fullmatch(c) else self.quote(c) for c in cells
        )


class Source:
    """An open table: its first rows, and the rest in pieces. This one is all in memory."""

    stores_numbers = False  # As a workbook does, whose rows also have no length of their own.
    sheet: str | None = None
    ends_abruptly = False

    def __init__(self, path: Path, head: list[Row], dialect: Dialect | None = None) -> None:
        self.path, self.head, self.dialect = path, head, dialect or Dialect()

    def extend_head(self, rows: int) -> None:
        """Read on until the head has this many rows, or the table ends."""

    def rows(self) -> Iterator[Row]:
        """Every row, one by one. Like `pieces`, it can be asked for once."""
        return iter(self.head)

    def pieces(self, start: int, columns: Sequence[int]) -> Iterator[Piece]:
        """The rows from this one of the head to the end, with these columns at least."""
        yield self.head[start:]

    def split(self, chunk: Chunk) -> Iterator[Row]:
        return self.dialect.split(chunk.data.decode(), chunk.line)

    def share_read(self) -> float:
        return 1.0

    def excerpt(self, rows: list[Row]) -> "Source":
        """Some of the rows, as a table of their own."""
        part = Source(self.path, rows, self.dialect)
        part.sheet, part.stores_numbers = self.sheet, self.stores_numbers
        return part


def place(source: Source, line: int) -> str:
    if source.sheet is None:
        return f"{source.path.name}, line {line}"
    return f"{source.path.name}, sheet {source.sheet!r}, row {line}"


Item = TypeVar("Item")
Result = TypeVar("Result")

# One thread reads or writes the file, and cannot feed more than this.
_MOST_THREADS = 6


def streamed(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, in order."""
    count = min(thread_count(None), _MOST_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(count) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > count + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
