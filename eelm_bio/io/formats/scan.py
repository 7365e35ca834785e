"""The start of a table, as the formats see it while they recognise it.

A table that can be read in several ways is an error (`doubt`), which gives the arguments for each.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, takewhile
from statistics import median_high
from typing import NamedTuple, Protocol

from eelm_bio._runtime.messages import listing, option
from eelm_bio.io.text import limits
from eelm_bio.io.text.cells import GAPS, Notation, as_name, find_marks, looks_numeric
from eelm_bio.io.text.head import Evidence, find_header, lacks_corner
from eelm_bio.io.text.options import ReadOptions, matching, spelt, squashed
from eelm_bio.io.text.render import Line
from eelm_bio.io.text.rows import Row, Source, place
from eelm_bio.io.text.sources import Book

from .table import Frame, Layout, Table

# How far down a header or a format's first line is looked for, below titles and notes.
TOP_ROWS = 40
# The marks in numbers are judged by about this many cells, in so many columns.
_CELLS_SEEN, _COLUMNS_SEEN = 5000, 200
_NOTHING = re.compile(r"(?i)[0.,]*|#?n/?a|nan|null")

_MOST_LISTED = 12


class Header:
    """A row that may name the columns. Names are compared by their letters and digits alone."""

    def __init__(self, scan: "Scan", at: int, *, may_lack_corner: bool = True) -> None:
        self.scan, self.source, self.options = scan, scan.source, scan.options
        self.at, self.row = at, scan.source.head[at]
        self._notations: dict[tuple[object, ...], Notation] = {}
        self.start = at + 1  # The first row of the body.
        limits.check(self.source.path, len(self.row.cells), limits.COLUMNS, "columns")
        rows = [row for row in self.source.head[self.start :] if row.extent]
        self.lacks_corner = may_lack_corner and lacks_corner(self.row, rows)
        titles = [""] * self.lacks_corner + [as_name(cell) for cell in self.row.cells]
        usual = median_high([len(row.cells) for row in rows] or [0])
        self.titles = titles + [""] * (usual - len(titles))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {squashed(title): at for at, title in reversed(list(enumerate(self.titles)))}

    def find(self, *names: str) -> int | None:
        """The position of the first of these names that a column has."""
        return next(iter(self.find_all(*names)), None)

    def find_all(self, *names: str) -> list[int]:
        return [self._positions[key] for key in map(squashed, names) if key in self._positions]

    def has(self, *names: str) -> bool:
        """Whether any of these is a column."""
        return bool(self.find_all(*names))

    def titled(self, columns: Iterable[int]) -> dict[int, str]:
        return {at: self.titles[at] for at in columns}

    def named_by(self, argument: str) -> int | None:
        """The column that an option such as `feature_column` names."""
        if (name := getattr(self.options, argument)) is None:
            return None
        if name in self.titles or (at := self.find(name)) is None:
            return min(matching(self.titles, [name], argument))
        return at

    def rows(self) -> list[Row]:
        """The start of the body."""
        self.source.extend_head(self.start + 2)
        if rows := [row for row in self.source.head[self.start :] if not row.is_blank]:
            return rows
        raise ValueError(
            f"{self.place}: the table is empty, with no rows below these names. Export it again."
        )

    def distinct(self, at: int) -> set[str]:
        """The values of a column in the first rows."""
        return {row.cell(at) for row in self.rows()} - {""}

    def has_values(self, columns: Collection[int]) -> bool:
        """An engine writes a measure's columns even if it was told not to compute them."""
        return any(not _NOTHING.fullmatch(row.cell(at)) for row in self.rows() for at in columns)

    @property
    def place(self) -> str:
        return place(self.source, self.row.line)

    def notation(self, columns: Sequence[int] = (), gap_words: Sequence[str] = ()) -> Notation:
        """How these columns, or all but the first, spell their numbers."""
        asked = (self.start, *columns, *gap_words)
        if asked not in self._notations:
            self._notations[asked] = self._notation(
                columns or range(1, len(self.titles)), gap_words
            )
        return self._notations[asked]

    def _notation(self, columns: Sequence[int], gap_words: Sequence[str]) -> Notation:
        columns, rows = columns[:: 1 + len(columns) // _COLUMNS_SEEN], self.rows()
        rows = rows[:: 1 + len(rows) * len(columns) // _CELLS_SEEN]
        gaps = (*GAPS, *gap_words, *self.options.na_values)
        cells = [[row.cell(at) for row in rows] for at in columns]
        sep = None if self.source.stores_numbers else self.source.dialect.sep
        try:
            return Notation(*find_marks(cells, sep, self.options.decimal), gaps)
        except ValueError as error:
            raise ValueError(f"{self.source.path.name}: {error}") from None

    @cached_property
    def evidence(self) -> Evidence:
        """Ask only once `start` is settled."""
        return Evidence(self.titles, [row.cells for row in self.rows()], self.notation())

    def chosen(self, default: Iterable[int]) -> list[int]:
        """The matrix's columns, after what the user said. A pattern passes over text."""
        if patterns := self.options.columns:
            default = [
                at
                for at in matching(self.titles, patterns, "columns")
                if self.titles[at] in patterns or not self.evidence.is_text(at)
            ]
        excluded = matching(self.titles, self.options.annotations, "annotations")
        names = {self.named_by("feature_column"), self.named_by("sample_column")}
        return sorted(set(default) - excluded - names)


class Scan:
    """An open table and what the user said of it."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        book: Book | None = None,
        is_listed: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self.source, self.options, self.book = source, options, book
        self.is_listed = is_listed  # Whether the sample sheet has this name.

    @cached_property
    def header(self) -> Header:
        """The header, as far as the shape of the rows tells."""
        if (line := self.options.header_line) is None:
            return Header(self, find_header(self.source.head))
        self.source.extend_head(line + TOP_ROWS)
        for at, row in enumerate(self.source.head):
            if row.line == line and row.extent:
                return Header(self, at)
        raise ValueError(f"{option('header_line', line)} is no line with names in the table.")

    @cached_property
    def _candidates(self) -> list[Header]:
        """Notes and sample fields above a header can be as wide as it is."""
        if self.options.header_line is not None:
            return [self.header]
        others = [
            Header(self, at)
            for at, row in enumerate(self.source.head[:TOP_ROWS])
            if at != self.header.at and row.extent > 2 and _is_wordy(row)
        ]
        return sorted([self.header, *others], key=lambda header: header.at)

    def header_with(self, *names: str | tuple[str, ...]) -> Header | None:
        """The header that has all of these columns. A tuple stands for any one of its names."""
        wanted = [(name,) if isinstance(name, str) else name for name in names]
        fitting = (each for each in self._candidates if all(each.has(*w) for w in wanted))
        return next(fitting, None)

    def top_row(self, *beginnings: str) -> int | None:
        """The first of the top rows whose first cell begins so, in any letter case."""
        rows = enumerate(self.source.head[:TOP_ROWS])
        return next((at for at, row in rows if row.first.lower().startswith(beginnings)), None)

    def row_after(self, start: int, wanted: Callable[[Row], object]) -> int | None:
        """The next row that is wanted, however far down."""
        head = self.source.head
        for at in count(start + 1):
            self.source.extend_head(at + 1)
            if at >= len(head) or wanted(head[at]):
                break
        return at if at < len(head) else None

    def excerpt(self, rows: list[Row]) -> "Scan":
        return Scan(self.source.excerpt(rows), self.options, self.book)


def _is_wordy(row: Row) -> bool:
    """Whether hardly any of the row's first cells is a number."""
    cells = [cell for cell in row.cells[:200] if cell.strip()]
    return len(cells) > 2 and 10 * sum(map(looks_numeric, cells)) < len(cells)


class Recognised(Protocol):
    def read(self) -> Table: ...


@dataclass(frozen=True)
class Format:
    """A kind of table. Only one with lines of its own needs more than the first three."""

    name: str
    title: str
    recognise: Callable[[Scan], Recognised | None]
    sheets: tuple[str, ...] = ()  # Names of the worksheets that hold its measured values.
    endings: tuple[str, ...] = ()  # A file with another ending gets a plain header.
    new_layout: Callable[[Table], Layout] | None = None  # Then its endings ask for it.
    rewrite: Callable[[Frame], list[Line]] | None = None  # Brings the lines above up to date.


# Doubt


class Reading(NamedTuple):
    arguments: Mapping[str, object]
    when: str  # Completes "Pass these arguments ...".
    samples: Sequence[int] = ()


def doubt(header: Header, seen: str, *readings: Reading) -> list[int]:
    """Raise, unless the sample sheet names just the samples of one reading. Then return those."""
    offered = sorted({at for reading in readings for at in reading.samples})
    listed = [at for at in offered if header.scan.is_listed(header.titles[at])]
    if listed and any(listed == list(reading.samples) for reading in readings):
        return listed
    remedies = (f"{spelt(**reading.arguments)} {reading.when}" for reading in readings)
    raise ValueError(f"{header.source.path.name} {seen}. Pass {'; or '.join(remedies)}.")


def taking(header: Header, columns: Sequence[int], when: str) -> Reading:
    """These columns as the samples: by a pattern, or else by the shorter list of names."""
    titles, names = header.titles, [header.titles[at] for at in columns]
    start, end = _shared_start(names), _shared_start([name[::-1] for name in names])[::-1]
    fits = all(len(name) >= len(start + end) for name in names)
    pattern = f"{start}*{end}".replace("[", "[[]") if fits else "*"
    matched = matching(titles, [pattern], "").difference(columns)
    others = sorted({titles[at] for at in matched if not header.evidence.is_text(at)} - {*names})
    if not others:
        return Reading({"columns": pattern}, when, columns)
    if len(names) <= max(_MOST_LISTED, len(others)):
        return Reading({"columns": names}, when, columns)
    return Reading({"columns": pattern, "annotations": others}, when, columns)


def _shared_start(names: list[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in shared)


def doubt_columns(header: Header, samples: list[int], odd: list[int], why: str) -> list[int]:
    """Some of the `samples` may be none."""
    names = [header.titles[at] for at in odd]
    return doubt(
        header,
        f"has numbers under {listing(names)}, {why}",
        Reading(
            {"annotations": [*header.options.annotations, *names]},
            "to keep them out of the matrix",
            sorted({*samples} - {*odd}),
        ),
        taking(header, samples, "if they are samples"),
    )
