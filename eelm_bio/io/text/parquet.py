"""A parquet file as rows, with its column names in the first, and a grid as a parquet file."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from . import arrow, limits
from .arrow import as_strings
from .cells import as_text
from .render import Grid
from .rows import HEAD_CELLS, HEAD_ROWS, Batch, Dialect, Piece, Row, Source

_BATCH_CELLS = 2_000_000


@contextmanager
def open_parquet(path: Path) -> Iterator["ParquetSource"]:
    with path.open("rb") as stored:
        try:
            metadata = pq.read_metadata(stored)
            # Text is mostly stored with a dictionary, and is far quicker to handle so.
            columns = (metadata.schema.column(at) for at in range(metadata.num_columns))
            text = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
            yield ParquetSource(
                path, pq.ParquetFile(stored, metadata=metadata, read_dictionary=text)
            )
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(
                f"{path.name} is truncated, damaged or no parquet file ({error}). Copy it again."
            ) from None


class ParquetSource(Source):
    stores_numbers = True

    def __init__(self, path: Path, file: pq.ParquetFile) -> None:
        self._file, self._done = file, 0
        limits.check(path, file.metadata.num_rows, limits.LINES, "rows")
        schema = file.schema_arrow
        # pandas stores the row names last.
        index = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
        self._order = sorted(range(len(schema)), key=lambda at: schema[at].name not in index)
        self._names = [schema[at].name for at in self._order]
        titles = ["" if name.startswith("__index_level_") else name for name in self._names]
        self._header = Row(1, titles, Dialect().join(titles))
        rows = self.rows()
        size = max(HEAD_ROWS, HEAD_CELLS // len(titles))
        super().__init__(path, [row for _, row in zip(range(size + 1), rows, strict=False)])

    def rows(self) -> Iterator[Row]:
        yield self._header
        line = 1
        for batch in self._file.iter_batches(max(HEAD_ROWS, HEAD_CELLS // len(self._names))):
            columns = [as_strings(batch.column(at)).to_pylist() for at in self._order]
            for cells in zip(*columns, strict=True):
                yield Row(line := line + 1, list(cells), Dialect().join(cells))

    def pieces(self, start: int, columns: Sequence[int]) -> Iterator[Piece]:
        # Columns are chosen by name, which works only if no name is repeated.
        by_name = len(set(self._names)) == len(self._names)
        wanted = [self._names[at] for at in columns] if by_name else None
        size = max(HEAD_ROWS, min(100_000, _BATCH_CELLS // len(columns)))
        for batch in self._file.iter_batches(size, columns=wanted):
            first, self._done = self._done, self._done + batch.num_rows
            skipped = max(0, start - 1 - first)
            places = self._names if by_name else self._order
            arrays = {at: batch.column(places[at])[skipped:] for at in columns}
            yield Batch(range(first + skipped + 2, self._done + 2), arrays)

    def share_read(self) -> float:
        return (self._done or len(self.head)) / max(len(self.head), self._file.metadata.num_rows)


def write_parquet(grid: Grid, path: Path) -> None:
    """The grid has one line above it, with the columns' names."""
    columns = [
        arrow.numbers(column) if column.dtype.kind in "iuf" else arrow.strings(as_text(column))
        for column in grid.single_columns()
    ]
    pq.write_table(pa.Table.from_arrays(columns, list(grid.above[0])), path)
