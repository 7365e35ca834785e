"""Tables as a workbook that is ready to read: frozen, filtered and formatted."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxturbo

from eelm_bio._report.labels import texts

from .limits import LONGEST_CELL, LONGEST_TITLE, SHEET_COLUMNS, SHEET_ROWS

_NOT_IN_TITLES = re.compile(r"[][:*?/\\\x00-\x1f]|^'|'$")
_HEADER = {"bold": True, "bg_color": "#0B5C8F", "font_color": "#FFFFFF"}
_SUBHEADER = {"bg_color": "#DCE9F2"}
_NOTES = {"wrap_text": True, "align_vertical": "top"}
_NARROWEST, _WIDEST, _WIDEST_NOTE, _FILTER_BUTTON = 9, 32, 110, 4  # In characters.
_ROWS_MEASURED = 200
_COMPRESSION = 2  # Nearly as small as the usual 6, and nearly as quick as 1.


@dataclass(frozen=True)
class Sheet:
    name: str
    table: pd.DataFrame
    number_formats: Mapping[str, str] = field(default_factory=dict)
    """By the column's name, or "*" for all."""
    subheader: Sequence[str] = ()
    """A second row of headings."""
    is_prose: bool = False


def fits(n_rows: int, n_columns: int) -> bool:
    """Under one row of headings."""
    return n_rows < SHEET_ROWS and n_columns <= SHEET_COLUMNS


def write_sheets(path: Path, sheets: Iterable[Sheet]) -> None:
    """No text is taken for a formula. Of each sheet only its bare columns are kept meanwhile."""
    taken = {"history"}  # Excel keeps this title for itself.
    frames = [frame for sheet in sheets for frame in _frames(sheet, _title(sheet.name, taken))]
    write = partial(xlsxturbo.dfs_to_xlsx, frames, str(path), compression_level=_COMPRESSION)
    try:
        write(constant_memory=True)
    except BaseException as error:
        # That takes an open temporary file for each sheet, and Rust panics if one cannot grow.
        if not isinstance(error, OSError) and type(error).__name__ != "PanicException":
            raise
        write()


def _elided(text: str, most: int) -> str:
    """Within a limit of Excel's. The middle goes, since names tend to differ at either end."""
    if len(text) <= most:
        return text
    return text[: most // 2] + "…" + text[len(text) - (most - 1) // 2 :]


def _title(name: str, taken: set[str]) -> str:
    title = stem = _elided(_NOT_IN_TITLES.sub("_", name) or "results", LONGEST_TITLE)
    count = 1
    while title.casefold() in taken:
        count += 1
        title = _elided(f"{stem} ({count})", LONGEST_TITLE)
    taken.add(title.casefold())
    return title


def _frames(sheet: Sheet, title: str) -> Iterator[tuple[pd.DataFrame, str, Any]]:
    table = _writable(sheet.table)
    top: dict[str, Any] = {
        "freeze_panes": (2 if sheet.subheader else 1, 1),
        "header_format": _HEADER,
        "column_widths": dict(enumerate(_widths(table, sheet))),
    }
    formats = {
        name: {"num_format": code}
        for name, code in sheet.number_formats.items()
        if name == "*" or name in table
    }
    body = {
        "autofilter": not sheet.is_prose,
        "column_formats": {"*": _NOTES} if sheet.is_prose else formats,
    }
    if sheet.subheader:
        yield pd.DataFrame(columns=table.columns), title, top
        top, table.columns = {"startrow": 1, "header_format": _SUBHEADER}, sheet.subheader
    yield table, title, top | body


def _writable(table: pd.DataFrame) -> pd.DataFrame:
    if not fits(*table.shape):
        raise ValueError(
            f"A worksheet cannot hold {len(table):,} rows of {table.shape[1]:,} columns. "
            "Write .tsv instead."
        )
    columns = pd.DataFrame({at: _cells(column) for at, (_, column) in enumerate(table.items())})
    columns.columns = [str(name) for name in table.columns]
    return columns


def _cells(column: pd.Series) -> np.ndarray:
    """Numbers as they are. Text too long for a cell, such as a list of spectra, is cut short."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy()
        if column.dtype.kind == "f" and (infinite := np.isinf(values)).any():
            return np.where(infinite, values.astype(str), values.astype(object))
        return values
    cells = column.to_numpy(object)
    if pd.api.types.infer_dtype(cells, skipna=False) != "string":
        cells = np.array(texts(column), object)
    if max(map(len, cells), default=0) > LONGEST_CELL:
        cells = np.array([_elided(text, LONGEST_CELL) for text in cells], object)
    return np.where(cells == "", np.array(None), cells)


def _widths(table: pd.DataFrame, sheet: Sheet) -> Iterator[float]:
    share, widest = (1, _WIDEST_NOTE) if sheet.is_prose else (0.9, _WIDEST)
    columns = table.head(_ROWS_MEASURED).items()
    for (name, cells), below in zip(columns, sheet.subheader or table.columns, strict=True):
        lengths = [0] if cells.dtype.kind in "bf" else [len(str(cell)) for cell in cells]
        usual = np.quantile(lengths or [0], share) + 1
        heading = max(len(name), len(below)) + _FILTER_BUTTON
        yield float(np.clip(max(usual, heading), _NARROWEST, widest))
