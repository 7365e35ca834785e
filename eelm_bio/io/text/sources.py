"""Open a text file, a workbook or a parquet file as rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from eelm_bio._runtime.messages import listing

from .cells import looks_numeric
from .delimited import open_text
from .files import PARQUET, WORKBOOKS, ending
from .options import ReadOptions
from .rows import Source

_ROWS_SEEN = 300


@dataclass(frozen=True)
class Book:
    """The tables of a file: its worksheets, or one without a name."""

    path: Path
    sheets: Sequence[str]
    offered: Sequence[str]  # The one that the user named, or else those that are visible.
    load: Callable[[str], Source]

    def filled(self, names: Sequence[str]) -> list[Source]:
        sources = [self.load(name) for name in names]
        filled = [each for each in sources if any(row.extent for row in each.head[:_ROWS_SEEN])]
        if not filled:
            raise ValueError(f"{self.path.name} is empty. Export or download it again.")
        return filled

    def main_sheet(self) -> Source:
        """The first worksheet that has numbers in quantity, passing over notes and sample lists."""
        later = [name for name in self.offered[1:] if not name.endswith(("_mask", "_sd"))]
        sources = self.filled([*self.offered[:1], *later])
        if len(sources) == 1:
            return sources[0]
        counts = [
            sum(sum(map(looks_numeric, row.cells[1:])) for row in source.head[:_ROWS_SEEN])
            for source in sources
        ]
        return next(s for s, count in zip(sources, counts, strict=True) if 3 * count >= max(counts))


@contextmanager
def open_book(path: Path, options: ReadOptions) -> Iterator[Book]:
    """The libraries for workbooks and parquet are imported only for such a file."""
    kind, sheet = ending(path), options.sheet
    if kind in WORKBOOKS:
        from .workbook import open_workbook

        with open_workbook(path) as book:
            if sheet is not None and sheet not in book.names:
                raise ValueError(f"{path.name} has no sheet {sheet!r}, only {listing(book.names)}.")
            yield Book(path, book.names, [sheet] if sheet else book.visible, book.sheet)
        return
    options.refuse(f"{path.name}, which is no workbook", "sheet")
    if kind == PARQUET:
        from .parquet import open_parquet

        with open_parquet(path) as columns:
            yield Book(path, [], [""], lambda _: columns)
    else:
        with open_text(path, options.sep, options.encoding) as text:
            yield Book(path, [], [""], lambda _: text)
