"""Worksheets as rows, read by calamine, and grids as worksheets, written by xlsxturbo."""

import datetime
import html
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import xlsxturbo
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from eelm_bio._core.arrays import Bools
from eelm_bio._runtime.memory import require_memory

from . import arrow, limits
from .cells import UNCALCULATED, as_text
from .limits import LONGEST_CELL, SHEET_COLUMNS, SHEET_ROWS
from .render import Grid, Line
from .rows import HEAD_CELLS, HEAD_ROWS, Batch, Piece, Row, Source

_BYTES_PER_CELL = 80  # calamine's cell, a Python float, and its place in a list.
_ROWS_ABOVE = 50  # Titles and sample fields, which can be as wide as the table.
_BATCH_CELLS = 200_000
_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_CELL = rb'<(?:\w+:)?c [^>]*?r="([A-Z]+)(\d+)"[^>]*(?<!/)>'
_UNSAVED = re.compile(_CELL + rb"\s*<f\b[^>]*?(?:/>|>([^<]*)</f>)\s*(?:<v\s*/>|<v></v>)?\s*</c>")
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')

_HIGHLIGHT = {"bg_color": "#FFF2CC"}
# As a worksheet's number is spelled when it is read; "007" and "1.50" were text.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?(e[+-]\d+)?")


class Workbook:
    """Loads a worksheet when it is first asked for."""

    def __init__(self, path: Path, book: CalamineWorkbook, archive: zipfile.ZipFile | None) -> None:
        self.path, self._book, self._archive = path, book, archive
        self.names: list[str] = book.sheet_names
        self.visible = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
        self.sheet = cache(self._load)

    def _load(self, name: str) -> "SheetSource":
        xml = b"" if self._archive is None else self._xml(self._archive, name)
        job, remedy = f"The sheet {name!r} of {self.path.name}", "Delete stray cells, or use CSV."
        require_memory(_BYTES_PER_CELL * _area(xml), job, remedy)
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
        values: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        # calamine gives a formula that was never calculated as an empty cell, which is a gap.
        has_formulas = b"<f>" in xml or b"<f " in xml
        for found in _UNSAVED.finditer(xml) if has_formulas else ():
            if b't="str"' not in found[0]:  # That one was calculated, and gave "".
                row, column = int(found[2]) - 1, _column_number(found[1]) - 1
                values += [[] for _ in range(row + 1 - len(values))]
                values[row] += [""] * (column + 1 - len(values[row]))
                values[row][column] = f"={html.unescape((found[3] or b'').decode())}{UNCALCULATED}"
        return SheetSource(self.path, name, values)

    @staticmethod
    def _xml(archive: zipfile.ZipFile, name: str) -> bytes:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


@contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    with path.open("rb") as stored:
        try:
            archive = None if path.suffix.lower() == ".xls" else zipfile.ZipFile(stored)
            size = sum(part.file_size for part in archive.infolist()) if archive else 0
            limits.check(path, size, limits.WORKBOOK_BYTES, "bytes in an unpacked workbook")
            limits.check_expansion(path, path.stat().st_size, size)
            with CalamineWorkbook.from_path(path) as book:
                yield Workbook(path, book, archive)
        except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
            raise ValueError(
                f"{path.name} is truncated, encrypted or no workbook ({error}). "
                "Save it again as .xlsx or CSV."
            ) from None


def _column_number(letters: bytes) -> int:
    return sum((code - ord("A") + 1) * 26**place for place, code in enumerate(letters[::-1]))


def _area(xml: bytes) -> int:
    """The cells of the rectangle that calamine will allocate, which one stray cell can blow up."""
    stated = _DIMENSION.search(xml[:10_000])
    area = _column_number(stated[1]) * int(stated[2]) if stated else 0
    if 1 < area <= len(xml):
        return area
    # The stated size counts cells that are only formatted, and some programs state none.
    cells = re.findall(_CELL, xml)
    width = max(map(_column_number, {column for column, _ in cells}), default=0)
    return width * max((int(row) for _, row in cells), default=0)


class SheetSource(Source):
    stores_numbers = True

    def __init__(self, path: Path, sheet: str, values: list[list[Any]]) -> None:
        super().__init__(path, [])
        self.sheet, self._values, self._done = sheet, values, 0
        size = filled = 0
        for row in self.rows():
            self.head.append(row)
            size += len(row.cells)
            filled += not row.first.startswith("!") and row.extent > 0
            if size > HEAD_CELLS and filled >= HEAD_ROWS + _ROWS_ABOVE:
                break

    def rows(self, start: int = 0) -> Iterator[Row]:
        for line, values in enumerate(self._values[start:], start + 1):
            row = Row(line, list(map(_as_cell, values)), "")
            cells = row.cells[: row.extent]
            yield Row(line, cells, self.dialect.join(cells))

    def extend_head(self, rows: int) -> None:
        self.head += islice(self.rows(len(self.head)), max(0, rows - len(self.head)))

    def pieces(self, start: int, columns: Sequence[int]) -> Iterator[Piece]:
        yield self.head[start:]
        width = max(columns) + 1
        size = max(1, _BATCH_CELLS // width)
        for done in range(len(self.head), len(self._values), size):
            self._done = done
            numbered = enumerate(self._values[done : done + size], done + 1)
            rows = {line: row + [""] * (width - len(row)) for line, row in numbered}
            rows = {line: row for line, row in rows.items() if not all(map(_is_blank, row))}
            if rows:
                cells = list(zip(*rows.values(), strict=False))
                yield Batch(list(rows), {at: _as_array(cells[at]) for at in columns})

    def share_read(self) -> float:
        return max(self._done, len(self.head)) / max(len(self._values), 1)


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()


def _as_array(values: Sequence[Any]) -> pa.Array:
    cells = [np.nan if value == "" else value for value in values]
    if set(map(type, cells)) <= {float}:
        numbers = np.array(cells)
        # As text, Arrow would give a long whole number, which may be a name, an exponent.
        whole = np.isnan(numbers) | (np.abs(numbers) < 2**53) & (numbers == np.round(numbers))
        return arrow.numbers(numbers).cast(pa.int64() if whole.all() else pa.float64())
    return arrow.strings(list(map(_as_cell, values)))


def _as_cell(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.value if isinstance(value, CellError) else str(value)


# Writing


def write_workbook(path: Path, grids: Mapping[str, Grid], highlighted: Bools | None) -> None:
    """`highlighted` marks cells of the first grid's matrix. No text is taken for a formula."""
    frames: list[Any] = []
    for title, grid in grids.items():
        frames += _frames(title, grid, None if frames else highlighted)
    # Digits hardly compress, so that more effort would save a tenth and take twice the time.
    xlsxturbo.dfs_to_xlsx(frames, str(path), header=False, compression_level=1)


def _frames(title: str, grid: Grid, highlighted: Bools | None) -> Iterator[tuple[Any, ...]]:
    columns, top = grid.single_columns(), len(grid.above)
    bottom = top + len(grid.matrix)
    if bottom + len(grid.below) > SHEET_ROWS or len(columns) > SHEET_COLUMNS:
        raise ValueError(
            f"A worksheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns, and this table "
            f"has {bottom + len(grid.below):,} and {len(columns):,}. Write .csv or .h5ad instead."
        )
    runs = [range(c.start, c.stop) if isinstance(c, slice) else [None] for c in grid.columns]
    sources = [at for run in runs for at in run]
    letters = [_letters(place) for place, at in enumerate(sources) if at is not None]
    body = {
        place: _cells(grid, column, "" if at is None else grid.gap)
        for place, (column, at) in enumerate(zip(columns, sources, strict=True))
    }
    marked = {}
    if highlighted is not None:
        rows, places = np.nonzero(highlighted & np.isfinite(grid.matrix))
        values = grid.matrix[rows, places].tolist()
        marked = {
            f"{letters[place]}{top + row + 1}": {"value": value, "format": _HIGHLIGHT}
            for row, place, value in zip(rows.tolist(), places.tolist(), values, strict=True)
        }
    yield _lines(grid, grid.above), title
    yield pd.DataFrame(body), title, {"startrow": top, "cells": marked}
    if grid.below:
        yield _lines(grid, grid.below), title, {"startrow": bottom}


def _lines(grid: Grid, lines: list[Line]) -> pd.DataFrame:
    # The lines differ in length, which pandas 3 allows of dicts but not of lists.
    rows = [dict(enumerate(_texts(grid, line) or [None])) for line in lines]
    return pd.DataFrame(rows, dtype=object)


def _texts(grid: Grid, cells: Sequence[str]) -> list[object]:
    _check_text(cells)
    return [float(c) if grid.from_workbook and _NUMBER.fullmatch(c) else c or None for c in cells]


def _cells(grid: Grid, column: np.ndarray, gap: str) -> np.ndarray:
    if column.dtype.kind not in "iuf":
        return np.array(_texts(grid, as_text(column)), dtype=object)
    numbers = column.astype(float)
    if gap in ("0", "0.0"):
        numbers[np.isnan(numbers)] = 0
    if np.isinf(numbers).any():  # A worksheet has no such number, and would leave a gap.
        return np.array([str(n) if np.isinf(n) else n for n in numbers.tolist()], dtype=object)
    return numbers


def _letters(column: int) -> str:
    """A worksheet's name for the column with this number from 0."""
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _check_text(cells: Sequence[str]) -> None:
    for cell in cells:
        if len(cell) > LONGEST_CELL or _CONTROL_CODES.search(cell):
            raise ValueError(
                f"A worksheet cannot hold the text that begins {cell[:30]!r}: it has control codes "
                f"or more than {LONGEST_CELL:,} characters. Write .tsv or .h5ad instead."
            )
