"""Turn the rows below the header into blocks of numbers and columns of text."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import listing, option
from eelm_bio._runtime.progress import Progress

from . import arrow, limits
from .cells import UNCALCULATED, Notation, looks_like_a_gap, looks_numeric
from .options import ReadOptions
from .rows import Batch, Chunk, Piece, Row, Source, place, streamed

Result = TypeVar("Result")

# Arrow spends time on each column of each chunk, which outweighs its speed in wider tables.
_WIDEST_FOR_ARROW = 5000
_BYTES_PER_CELL = 64  # Of a cell that is a Python string.
_REMEDY = "Split its rows into several files."

_MOST_GAP_WORDS = 20
_FULL_CELL = range(32_700, 32_768)  # Characters, near Excel's limit.


class Block(NamedTuple):
    values: Floats
    text: list[pa.Array]  # By column. From a `Batch`, in the type that it has there.
    short: Row | None = None  # The last row, if it had to be padded.


@dataclass
class Body:
    """Reads the columns `numeric` as numbers and `textual` as text, from row `start` on."""

    source: Source
    options: ReadOptions
    titles: list[str]
    start: int
    numeric: list[int]
    textual: list[int]
    notation: Notation
    fewest_cells: int  # Rows that have this many are padded with empty cells.
    last_row: str | None = None  # A keyword that stands alone in its row.
    repeated: Sequence[int] = ()  # Columns of text that are wanted with a dictionary.
    _used: int = field(init=False)  # Columns past these have no title, and must be empty.

    def __post_init__(self) -> None:
        self._used = 1 + max(at for at, title in enumerate(self.titles) if title)

    def read(self) -> tuple[Floats, dict[int, pa.Array]]:
        """The whole matrix, and each column of text."""
        # A bytearray grows in place, where joining the blocks would need the memory twice.
        numbers, texts, rows = bytearray(), [], 0
        for count, block in enumerate(self.blocks(lambda block: block)):
            numbers += block.values.ravel().data
            texts.append(list(map(arrow.as_strings, block.text)))
            rows += len(block.values)
            limits.check(self.source.path, rows, limits.ROWS, "rows")
            if count % 16 == 8:
                still_needed = len(numbers) * (1 / max(self.source.share_read(), 1e-6) - 1)
                require_memory(still_needed, f"Reading {self.source.path.name}", _REMEDY)
        columns = map(pa.concat_arrays, map(list, zip(*texts, strict=True)))
        matrix = np.frombuffer(numbers).reshape(-1, len(self.numeric))
        return matrix, dict(zip(self.textual, columns, strict=False))

    def blocks(self, digest: Callable[[Block], Result]) -> Iterator[Result]:
        """What `digest` makes of each block, in order. It runs on the threads that parse."""
        head = self.source.head[self.start :]
        needed = _BYTES_PER_CELL * len(head) * len(self.titles)
        require_memory(needed, f"Reading {self.source.path.name}", _REMEDY)

        def work(piece: Piece) -> tuple[Row | None, Result] | None:
            block = self._parse(piece)
            return (block.short, digest(block)) if len(block.values) else None

        pieces = self.source.pieces(self.start, [*self.numeric, *self.textual])
        short, done = None, 0.0
        with Progress("Reading", 1.0) as progress:
            for parsed in filter(None, streamed(work, pieces)):
                short, result = parsed
                yield result
                progress.advance((share := self.source.share_read()) - done)
                done = share
        if short is not None and self.source.ends_abruptly and self.fewest_cells > 1:
            # Cut off, unless its length is that of other rows whose empty cells were trimmed.
            others = {len(row.cells) for row in head if row.line != short.line}
            if len(short.cells) not in others:
                raise ragged_row(self.source, short, self._used)

    def _parse(self, piece: Piece) -> Block:
        if isinstance(piece, Batch):
            return self._parse_batch(piece)
        if isinstance(piece, Chunk):
            return self._parse_regular(piece.data) or self._parse_rows(self.source.split(piece))
        return self._parse_rows(piece)

    def _parse_regular(self, data: bytes) -> Block | None:
        """Arrow's quick reading, or None if anything needs a closer look."""
        dialect, width = self.source.dialect, len(self.titles)
        quotes = b'"' in data
        unusual = dialect.padded or not dialect.sep.isascii() or width > _WIDEST_FOR_ARROW
        if unusual or (quotes and not _quotes_enclose_cells(data, dialect.sep)):
            return None
        types = {str(at): pa.float64() for at in self.numeric}
        types |= {str(at): pa.string() for at in self.textual}
        types |= {str(at): pa.dictionary(pa.int32(), pa.string()) for at in self.repeated}
        gaps = {case(gap) for gap in self.notation.gaps for case in (str, str.lower, str.upper)}
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=list(map(str, range(width))),
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.sep, quote_char=quotes and '"', newlines_in_values=quotes
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=list(gaps),
                    decimal_point=self.notation.decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if not table.num_rows:
            return None
        [batch] = table.combine_chunks().to_batches()
        numeric = batch.select(range(len(self.numeric)))
        values = numeric.to_tensor(null_to_nan=True, row_major=True).to_numpy()
        text = batch.columns[len(self.numeric) :]
        return Block(values, text) if self._is_regular(values, text, quotes) else None

    def _is_regular(self, values: Floats, text: list[pa.Array], quotes: bool) -> bool:
        """No empty row, nothing in a column without a title, and no cell of several lines."""
        empty = np.isnan(values[:, 0])
        empty[empty] = np.isnan(values[empty]).all(axis=1)
        for at, cells in zip(self.textual, text, strict=True):
            if at >= self._used or empty.any():
                blank = arrow.as_bools(pc.match_substring_regex(arrow.as_strings(cells), r"^\s*$"))
                empty &= blank
                if at >= self._used and not blank.all():
                    return False
            if quotes and b"\n" in bytes(getattr(cells, "dictionary", cells).buffers()[2] or b""):
                return False
        return not empty.any()

    def _parse_rows(self, rows: Iterable[Row]) -> Block:
        width, short = len(self.titles), None
        lines, cells = [], []
        for row in rows:
            extent = row.extent
            if extent <= 1 and row.is_blank:
                continue
            is_short = len(row.cells) < self._used and row.first.lower() != self.last_row
            if extent > self._used or (is_short and len(row.cells) < self.fewest_cells):
                raise ragged_row(self.source, row, self._used)
            if len(row.cells) > width and self.fewest_cells > 1:
                raise ragged_row(self.source, row, self._used)
            short = row if is_short else None
            lines.append(row.line)
            cells += row.cells[:width] + [""] * (width - len(row.cells))
        grid = np.array(cells, dtype=object).reshape(-1, width)
        values = self._as_numbers(grid[:, self.numeric], lines, self.numeric)
        return Block(values, [arrow.strings(grid[:, at].tolist()) for at in self.textual], short)

    def _parse_batch(self, batch: Batch) -> Block:
        columns, values = batch.columns, np.empty((len(self.numeric), len(batch.lines))).T
        worded = []
        for column, at in enumerate(self.numeric):
            if pa.types.is_floating(columns[at].type) or pa.types.is_integer(columns[at].type):
                values[:, column] = arrow.as_floats(columns[at])
            else:
                worded.append(column)
        if worded:
            which = [self.numeric[column] for column in worded]
            cells = np.array(
                [arrow.as_strings(columns[at]).to_pylist() for at in which], dtype=object
            )
            values[:, worded] = self._as_numbers(cells.T, batch.lines, which)
        return Block(values, [columns[at] for at in self.textual])

    def _as_numbers(self, cells: np.ndarray, lines: Sequence[int], columns: list[int]) -> Floats:
        values, words = self.notation.parse(cells.ravel().tolist())
        values, words = values.reshape(cells.shape), words.reshape(cells.shape)
        if words.any():
            titles = [self.titles[at] for at in columns]
            numbers = ~np.isnan(values)
            raise stray_word(self.source, self.options, cells, words, numbers, lines, titles)
        return values


def _quotes_enclose_cells(data: bytes, sep: str) -> bool:
    """Arrow would drop the quotes of a cell such as `"heavy" chain`."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    after = codes[np.minimum(quotes[1::2] + 1, len(codes) - 1)]
    return len(quotes) % 2 == 0 and bool(np.isin(after, list(f'{sep}\r\n"'.encode())).all())


# What is wrong with a row or a cell, and the one remedy that fits


def ragged_row(source: Source, row: Row, width: int) -> ValueError:
    count = len(row.cells) if row.extent <= width else row.extent
    remedy = (
        "Look for a separator inside a name or number, or a column without a name."
        if count > width
        else f"The file is truncated or ragged: correct it, or pass {option('pad_rows', True)} if "
        "empty cells were trimmed from the ends of its rows."
    )
    if any(len(cell) in _FULL_CELL for cell in row.cells):
        remedy = (
            "A spreadsheet has broken the row at a cell too long for it. Use the original file, "
            f"or pass {option('pad_rows', True)} to read the pieces as rows."
        )
    return ValueError(
        f"{place(source, row.line)} ({row.first[:40]!r}) has {count} cells, but the header names "
        f"{width} columns. {remedy}"
    )


def stray_word(
    source: Source,
    options: ReadOptions,
    cells: np.ndarray,
    words: Bools,
    numbers: Bools,
    lines: Sequence[int],
    titles: Sequence[str],
) -> ValueError:
    """The error for the first of the `words` in a block of cells that should be numbers."""
    row, column = divmod(int(words.argmax()), words.shape[1])
    word, title = cells[row, column].strip(), titles[column]
    in_row = {cell.strip() for cell in cells[row, words[row]]}
    distinct = list(dict.fromkeys(cell.strip() for cell in cells[words]))
    is_label = not looks_like_a_gap(word)
    if word.endswith(UNCALCULATED):
        remedy = "The formula has no saved value: open the workbook in Excel, and save it again."
    elif is_label and not looks_numeric(word) and re.search(r"\d[.,]\d|^\W*\d+\W*$", word):
        remedy = "Write it as a plain number."
    elif looks_numeric(word):
        remedy = "It is not written with the decimal mark of the other numbers. Correct the cell."
    elif is_label and len(in_row) > 1 and not numbers[row].any():
        remedy = (
            f"The row holds labels ({listing(sorted(in_row), 3)}). Delete it, or move it right "
            "below the header if it describes the samples."
        )
    elif is_label and words[:, column].sum() > numbers[:, column].sum() and len(titles) > 1:
        keep_out = options.adding("annotations", title)
        remedy = f"The column holds labels: pass {keep_out} to keep it out of the matrix."
    elif len(distinct) <= _MOST_GAP_WORDS:
        alike = [other for other in distinct if other == word or looks_like_a_gap(other)]
        remedy = f"If it marks a gap, pass {options.adding('na_values', *alike)} to read it so."
    else:
        remedy = f"Correct or empty the cells that hold words: {listing(distinct, 4)}."
    return ValueError(
        f"{place(source, lines[row])}, column {title!r}: {word[:60]!r} is not a number. {remedy}"
    )
