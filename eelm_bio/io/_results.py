"""Write a table of results, such as a differential test's or each sample's predicted class."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxturbo

from eelm_bio._report.contrasts import ALPHA, ContrastResult, is_test_table, split_contrasts
from eelm_bio._report.labels import (
    description_column,
    elided,
    feature_symbols,
    symbol_column,
    texts,
)
from eelm_bio._runtime.atomic import replacing
from eelm_bio._version import __version__

from .text.cells import as_text, defused
from .text.files import ending
from .text.limits import LONGEST_CELL, LONGEST_TITLE, SHEET_COLUMNS, SHEET_ROWS
from .text.render import packer
from .text.rows import Dialect

RESULT_TABLES = (".csv", ".tsv", ".txt", ".xlsx")

ABOUT, ANNOTATIONS = "About", "Annotations"
RESULTS = {
    "effect": "The group minus the reference, or the slope",
    "pvalue": "Two-sided, before any adjustment",
    "qvalue": "Adjusted for the number of features in the contrast: the false discovery rate",
    "ci_low": "The lower end of the effect's 95% interval",
    "ci_high": "Its upper end",
    "se": "The effect's standard error",
    "mean": "The feature's mean on the tested scale",
    "n_group": "Measured values in the group",
    "n_reference": "Measured values in the reference",
    "absent": "TRUE if one group has no value. The effect is then an estimate.",
}
_NAMING = ("contrast", "group", "reference")
# A search engine's hundreds of columns would be most of the file if every contrast repeated them.
_MOST_REPEATED_ANNOTATIONS = 10

_NOT_IN_TITLES = re.compile(r"[][:*?/\\\x00-\x1f]|^'|'$")
_HEADER = {"bold": True, "bg_color": "#0B5C8F", "font_color": "#FFFFFF"}
_SMALL_AS_EXPONENT = "[<0.001]0.0E+00;0.000"
_NUMBER_FORMATS = {
    **dict.fromkeys(("pvalue", "qvalue"), _SMALL_AS_EXPONENT),
    **dict.fromkeys(("effect", "ci_low", "ci_high", "se"), "0.000"),
    "mean": "0.00",
}
_NARROWEST, _WIDEST, _WIDEST_NOTE, _FILTER_BUTTON = 9, 32, 110, 4  # In characters.
_ROWS_MEASURED = 200
_COMPRESSION = 2  # Nearly as small as the usual 6, and nearly as quick as 1.


def write_results(table: pd.DataFrame, path: Path) -> None:
    """Identifiers come first, and no text can run as a formula.

    A test's table becomes a workbook with a sheet for each contrast, or one long text table.
    """
    tested = is_test_table(table)
    with replacing(path) as draft:
        if ending(path) == ".xlsx":
            sheets = (
                contrast_sheets(table)
                if tested and len(table)
                else [("results", identified(table))]
            )
            _write_workbook(draft, sheets)
        else:
            dialect = Dialect("," if ending(path) == ".csv" else "\t")
            text = _as_lines(in_reading_order(table) if tested else identified(table), dialect)
            draft.write_bytes(packer(path)(text.encode()))


def _as_lines(table: pd.DataFrame, dialect: Dialect) -> str:
    def cells(column: pd.Series) -> list[str]:
        if column.dtype.kind == "f":
            return as_text(column)
        # Most cells repeat from one contrast to the next.
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        safe = [dialect.quote(defused(text)) for text in as_text(distinct)]
        return [safe[code] for code in codes.tolist()]

    header = dialect.join(defused(str(name)) for name in table.columns)
    rows = zip(*(cells(column) for _, column in table.items()), strict=True)
    return "\n".join([header, *map(dialect.sep.join, rows)]) + "\n"


# Which columns and sheets there are, and in what order


def identified(table: pd.DataFrame, unnamed: str = "name") -> pd.DataFrame:
    """With the index as the first column, unless it only numbers the rows or is one already."""
    index = table.index
    if index.nlevels > 1:
        return table.reset_index(allow_duplicates=True)
    if index.name is None and index.dtype.kind in "iu":
        return table
    name = unnamed if index.name is None else index.name
    repeated = name in table and index.astype(str).equals(pd.Index(table[name].astype(str)))
    rest = table.drop(columns=name) if repeated else table
    return rest.reset_index(names=f"{name} (index)" if name in rest else name)


def in_reading_order(table: pd.DataFrame) -> pd.DataFrame:
    """Identifiers, the contrast, the results, and then the other annotations."""
    table = _with_symbols(table)
    return identified(table[[*_leading(table, ["contrast"]), *_trailing(table)]], "feature")


def _with_symbols(table: pd.DataFrame) -> pd.DataFrame:
    """With a column of the gene symbols, if only the descriptions hold them."""
    if "gene" in table or symbol_column(table) is not None:
        return table
    return table.assign(gene=symbols) if any(symbols := feature_symbols(table)) else table


def _leading(table: pd.DataFrame, naming: list[str]) -> list[str]:
    names = (symbol_column(table), description_column(table), *naming, *RESULTS)
    return [name for name in names if name is not None and name in table]


def _trailing(table: pd.DataFrame) -> list[str]:
    leading = _leading(table, ["contrast"])
    return [name for name in table.columns if name not in leading]


def contrast_sheets(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """A sheet for each contrast with the strongest features first, and one that explains them."""
    table = _with_symbols(table)
    annotations = [name for name in _trailing(table) if name not in _NAMING]
    apart = len(annotations) > _MOST_REPEATED_ANNOTATIONS
    columns = _leading(table, []) + ["contrast"] * ("contrast" in table) + annotations * (not apart)
    contrasts = split_contrasts(table[columns])
    sheets = [(each.name, identified(each.rows, "feature")) for each in contrasts]
    if apart:
        once = ~table.index.duplicated()
        if "contrast" in table:  # Features may share a name.
            once |= (table["contrast"] == table["contrast"].iloc[0]).to_numpy()
        sheets.append((ANNOTATIONS, identified(table.loc[once, annotations], "feature")))
    return [*sheets, (ABOUT, _about(table, contrasts))]


def _about(table: pd.DataFrame, contrasts: list[ContrastResult]) -> pd.DataFrame:
    settings = table.attrs
    lines = [
        (
            f"Sheet {place}",
            f"{each.name}: {each.tested.sum():,} tested; {each.n_up:,} up and {each.n_down:,} down "
            f"at q < {ALPHA}",
        )
        for place, each in enumerate(contrasts, 1)
    ]
    lines += [("Design", settings["design"])] if "design" in settings else []
    lines += [(f"Step {place}", step) for place, step in enumerate(settings.get("steps", ()), 1)]
    meanings = RESULTS | {"effect": f"{RESULTS['effect']} ({contrasts[0].unit})"}
    lines += [(name, meaning) for name, meaning in meanings.items() if name in table]
    lines += [("Empty results", "The feature was left out, or had too few values to test")]
    return pd.DataFrame(
        [*lines, ("Made with", f"eelm_bio {__version__}")], columns=["item", "note"]
    )


# A workbook that is ready to read: frozen, filtered and formatted


def _write_workbook(path: Path, sheets: Sequence[tuple[str, pd.DataFrame]]) -> None:
    names, tables = zip(*sheets, strict=True)
    ready = [_writable(table) for table in tables]
    xlsxturbo.dfs_to_xlsx(
        [
            (table, title, _look(table, notes=name == ABOUT))
            for name, title, table in zip(names, _titles(names), ready, strict=True)
        ],
        str(path),
        compression_level=_COMPRESSION,
    )


def _titles(names: Sequence[str]) -> Iterator[str]:
    taken = {"history"}  # Excel keeps this title for itself.
    for name in names:
        title = stem = elided(_NOT_IN_TITLES.sub("_", name) or "results", LONGEST_TITLE)
        count = 1
        while title.casefold() in taken:
            count += 1
            title = elided(f"{stem} ({count})", LONGEST_TITLE)
        taken.add(title.casefold())
        yield title


def _writable(table: pd.DataFrame) -> pd.DataFrame:
    if len(table) >= SHEET_ROWS or table.shape[1] > SHEET_COLUMNS:
        raise ValueError(
            f"A worksheet cannot hold {len(table):,} rows of {table.shape[1]:,} columns. "
            "Write .tsv instead."
        )
    columns = pd.DataFrame({at: _cells(column) for at, (_, column) in enumerate(table.items())})
    return columns.set_axis([str(name) for name in table.columns], axis=1)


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
        cells = np.array([elided(text, LONGEST_CELL) for text in cells], object)
    return np.where(cells == "", np.array(None), cells)


def _look(table: pd.DataFrame, notes: bool) -> Any:
    def width(name: str, cells: pd.Series) -> float:
        lengths = [0] if cells.dtype.kind in "bf" else [len(str(cell)) for cell in cells]
        usual = np.quantile(lengths or [0], 1 if notes else 0.9) + 1
        widest = _WIDEST_NOTE if notes else _WIDEST
        return float(np.clip(max(usual, len(name) + _FILTER_BUTTON), _NARROWEST, widest))

    head = table.head(_ROWS_MEASURED)
    formats = {
        name: {"num_format": code} for name, code in _NUMBER_FORMATS.items() if name in table
    }
    return {
        "freeze_panes": (1, 1),
        "autofilter": not notes,
        "header_format": _HEADER,
        "column_widths": {at: width(*column) for at, column in enumerate(head.items())},
        "column_formats": {"note": {"wrap_text": True}} if notes else formats,
    }
