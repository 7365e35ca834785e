"""Arrange a `Table` as rows and columns, by the layout that it was read in."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from eelm_bio._runtime.messages import option, warn

from .formats import FORMATS
from .formats.plain import CORNERS, plain_layout
from .formats.scan import Scan
from .formats.table import BLANK, MEASURED, NAME, Frame, Layout, Table
from .formats.wide import Wide
from .text.cells import as_text
from .text.files import PARQUET, WORKBOOKS
from .text.options import ReadOptions
from .text.render import Grid, Line
from .text.rows import Row, Source

_ROWS_TRIED = 50
_TYPED = (*WORKBOOKS, PARQUET)  # These store a number, and no spelling.


class Arrangement:
    """A table, its mask and its error bars, for one file ending."""

    def __init__(self, table: Table, ending: str, samples_in: str | None) -> None:
        self._table, self._ending, stored = table, ending, table.layout
        own = [f for f in FORMATS.values() if f.new_layout and ending in f.endings]
        if own and samples_in == "rows":
            raise ValueError(
                f"{option('samples_in', 'rows')} does not apply: {ending} has them in columns."
            )
        samples_in = samples_in or ("columns" if own or stored is None else stored.samples_in)
        fits = stored is not None and stored.samples_in == samples_in
        if ending in (".adat", ".res") and not (stored and fits and stored.format == ending[1:]):
            kind = ending[1:].upper()
            raise ValueError(
                f"Only a table that was read as {kind} can be one. Write .tsv instead."
            )
        if own and own[0].new_layout and not (stored and stored.format == own[0].name):
            self._use(own[0].new_layout(table))
        elif stored and fits and (ending != PARQUET or _is_flat(stored)):
            self._use(stored)
            if not self._reads_back():
                warn(
                    f"A {FORMATS[stored.format].title} cannot hold these names, so a plain table "
                    "is written, without the columns of other measures."
                )
                self._use(plain_layout(table, samples_in))
        else:
            self._use(plain_layout(table, "columns" if ending == PARQUET and fits else samples_in))

    def _use(self, source: Layout) -> None:
        self.layout = _for_ending(source, self._ending)
        self._from_text = source is self._table.layout and source.sheet is None
        self._from_text &= source.ending != PARQUET
        same = self.layout.dialect == source.dialect and self.layout.sheet is None
        self._frame = Frame(
            self._table, source, self._from_text and same and self._ending != PARQUET
        )

    def oriented(self, matrix: np.ndarray) -> np.ndarray:
        """With a row for each row of the table."""
        return matrix if self.layout.samples_in == "rows" else matrix.T

    def grid(self) -> Grid:
        frame, layout = self._frame, self.layout
        columns: list[np.ndarray | slice] = []
        done = 0
        for role, run in groupby(frame.places, key=lambda place: place.role):
            if role == MEASURED:
                columns.append(slice(done, done := done + len(list(run))))
            else:
                columns += [self._annotation(role, place.key) for place in run]
        rewrite, above, below = FORMATS[layout.format].rewrite, frame.lines, frame.below
        if layout.format != frame.layout.format or self._ending == PARQUET:
            above, below = [above[layout.header]], []
            if layout.format == frame.layout.format == "table" and layout.fields:
                # A corner such as "Sample" was the title of the rows that are left out.
                titles, corner = frame.cells(layout.header), CORNERS[layout.samples_in]
                above = [
                    [corner if r == NAME else t for r, t in zip(frame.roles, titles, strict=True)]
                ]
        elif rewrite is not None:
            above = rewrite(frame)
        matrix = self.oriented(self._table.values)
        return Grid(
            above,
            columns,
            matrix,
            layout.dialect,
            layout.decimal,
            layout.gap,
            below,
            self._from_text,
            from_workbook=frame.layout.sheet is not None,
        )

    def bare(self, matrix: np.ndarray, remark: str = "") -> Grid:
        """Names and numbers only, in the order and dialect of the whole table."""
        frame, layout = self._frame, self.layout
        corner = frame.cells(layout.header)[frame.roles.index(NAME)] if NAME in frame.roles else ""
        above: list[Line] = [[f"{corner} {remark}".strip(), *frame.columns.names]]
        names = np.array(frame.rows.names, dtype=object)
        columns: list[np.ndarray | slice] = [names, slice(0, len(frame.columns.names))]
        return Grid(above, columns, self.oriented(matrix), layout.dialect, layout.decimal)

    def _annotation(self, role: str, key: str) -> np.ndarray:
        rows, source = self._frame.rows, self._frame.layout
        if role == BLANK:
            return np.full(len(rows.names), key, dtype=object)
        values = np.array(rows.names, dtype=object) if role == NAME else rows.fields[key]
        spelled = source.spellings.get(key) if self._from_text else None
        if not spelled or source.decimal != self.layout.decimal or self._ending in _TYPED:
            return values
        cells = [spelled.get(cell, cell) for cell in as_text(values, source.decimal)]
        return np.array(cells, dtype=object)

    def _reads_back(self) -> bool:
        """Whether a format that tells its samples by their titles will find these again."""
        frame, format = self._frame, FORMATS[self.layout.format]
        unchanged = frame.columns.names == frame.layout.with_role(MEASURED)
        if unchanged or format.name == "table" or format.endings:
            return True
        grid = self.grid()
        lines = [frame.cells(at) for at in range(len(frame.lines))]
        columns = (as_text(column[:_ROWS_TRIED]) for column in grid.single_columns())
        lines += map(list, zip(*columns, strict=True))
        source = Source(Path(), [Row(at + 1, cells, "") for at, cells in enumerate(lines)])
        source.stores_numbers = True
        try:
            found = format.recognise(
                Scan(source, ReadOptions(measure=self._table.origin.measure or None))
            )
        except ValueError:
            return False
        return isinstance(found, Wide) and list(found.measured.values()) == frame.columns.names


def _is_flat(layout: Layout) -> bool:
    """Whether the header alone tells what the columns are."""
    return not layout.fields or layout.format == "table" or bool(FORMATS[layout.format].endings)


def _for_ending(layout: Layout, ending: str) -> Layout:
    """The layout as far as a file with this ending can keep it."""
    if ending in WORKBOOKS:
        layout = replace(layout, sheet=layout.sheet or "data", decimal=".")
    elif ending != layout.ending:
        sep = "," if ending == ".csv" else "\t"
        layout = replace(layout, sheet=None)
        if sep != layout.dialect.sep:
            layout = replace(
                layout, dialect=replace(layout.dialect, sep=sep, padded=False), decimal="."
            )
    if ending not in (layout.ending, *(FORMATS[layout.format].endings or [ending])):
        layout = replace(layout, format="table")
    return layout
