"""Join a sample sheet, be it a file or a data frame, to the samples of a matrix by name.

Either becomes rows of cells. `_find_key` picks the column that names the samples, and `_in_order`
gives each sample its row.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from eelm_bio._runtime.messages import listing, term, warn

from .formats.table import Axis
from .text import limits
from .text.cells import Notation, as_name, as_text, sample_field, storable_keys
from .text.delimited import open_text
from .text.files import ending
from .text.head import distinct_cells, lacks_corner
from .text.options import ReadOptions
from .text.rows import Row, Source, place
from .text.sources import open_book

_KEY_TITLE = re.compile(r"(?i)samples?[\W_]*(ids?|names?|no\.?|number)?")


class _Key(NamedTuple):
    """The column of a sheet that names most samples."""

    rows: list[Row]
    samples: Sequence[str]
    column: int
    spelling: Callable[[str], str]
    n_matched: int
    rivals: Sequence[int] = ()  # Columns that name all samples too, but in other rows.


def join_frame(
    sample_names: Sequence[str], frame: pd.DataFrame, keys: Sequence[str] | None = None
) -> pd.DataFrame:
    """A row of `frame` for each sample, with the samples' names as its index.

    The key is the index, or else the column that holds the names, among `keys` if they are given.
    Rows are taken by position only if there are no names to compare: the frame has none, or the
    samples are numbered from 0, as anndata does for a matrix without names.
    """
    samples, name = list(map(str, sample_names)), "the sample sheet"
    offered = frame if keys is None else frame[list(keys)]
    index = [] if isinstance(frame.index, pd.RangeIndex) else [["sample", *as_text(frame.index)]]
    columns = [[str(title), *as_text(cells)] for title, cells in offered.items()]
    columns = index + [column for column in columns if _may_be_key(column, samples)]
    rows = [Row(at, list(cells), "") for at, cells in enumerate(zip(*columns, strict=True))]
    unnamed = samples == list(map(str, range(len(samples))))
    key = _find_key(rows, samples) if rows else _Key(rows, samples, 0, str, 0)
    if key.n_matched == len(samples) or (key.n_matched and not unnamed):
        _check_sole(key, rows[0].cells, name)
        _check_numbers_are_names(columns[key.column], samples)
        positions = [row.line - 1 for row in _in_order(key, rows[1:], name, "rows")]
    else:
        if not unnamed:
            _check_has_no_names(offered, samples)
        if len(frame) != len(samples):
            raise ValueError(
                f"The sample sheet has {len(frame)} rows and does not name the {len(samples)} "
                "samples. Give it a row for each sample, by name."
            )
        positions = list(range(len(frame)))
    return frame.iloc[positions].set_axis(pd.Index(samples))


def is_key_title(title: str) -> bool:
    """Whether a column is called 'sample', 'sample_id' or the like."""
    return _KEY_TITLE.fullmatch(title) is not None


def _is_plain_numbers(column: Sequence[str]) -> bool:
    """Whether a title and its cells could as well be a run order, a batch or a dose."""
    title, *cells = column
    return not is_key_title(title) and all(re.fullmatch(r"[-+.\de]*\d|", cell) for cell in cells)


def _may_be_key(column: Sequence[str], samples: Sequence[str]) -> bool:
    """The batches 1 and 2 match two of the samples 1 to 12 by chance."""
    if not _is_plain_numbers(column):
        return True
    wanted = set(map(_loosely, samples))
    return 2 * len(wanted.intersection(map(_loosely, column[1:]))) > len(wanted)


def _check_numbers_are_names(column: Sequence[str], samples: Sequence[str]) -> None:
    title, *cells = column
    if _is_plain_numbers(column) and list(map(_loosely, cells)) != list(map(_loosely, samples)):
        raise ValueError(
            f"The numbers in the column {title!r} may be the samples' names, but are not in the "
            "samples' order. If they name the samples, call the column 'sample'. If the rows are "
            "in the samples' order already, give them the samples' names as row names."
        )


def _check_has_no_names(frame: pd.DataFrame, samples: Sequence[str]) -> None:
    """Names are an index that does not count upwards, or text that differs in every row."""
    index, name = as_text(frame.index), "the sample sheet"
    if not all(map(str.isdecimal, index)):
        raise _unmatched(name, samples, index)
    if index != sorted(index, key=int):
        raise ValueError(
            f"{_unmatched(name, samples, index)} If it was sorted into the samples' order, go by "
            f"position with {term('sheet.reset_index(drop=True)')}."
        )
    for cells in (as_text(cells) for _, cells in frame.items() if cells.dtype.kind == "O"):
        if len(set(cells)) == len(cells):
            raise _unmatched(name, samples, cells)


def join_file(samples: list[str], path: Path, encoding: str, titles: Sequence[str] = ()) -> Axis:
    """The sheet's other columns, for `samples`. It may name them by their columns' `titles`."""
    if ending(path) == ".cls":
        labels, classes = _read_cls(path, len(samples), encoding)
        return Axis(samples, {"class": labels}, {"class": classes})
    sheets = _sheets(path, encoding)
    ways = [samples, titles] if len(titles) == len(samples) and titles != samples else [samples]
    keys = [(source, _find_key(rows, names)) for names in ways for source, rows in sheets]
    source, key = max(keys, key=lambda found: found[1].n_matched)
    if not key.n_matched:
        raise _unmatched(path.name, samples, [row.first for row in key.rows if row.extent][1:])
    header, rows = _split_header(source, key)
    _check_sole(key, header, path.name)
    rows = _in_order(key, rows, path.name, "lines")
    return Axis(samples, _fields(source, header, rows, key.column))


def listed_in(path: Path | None, encoding: str) -> Callable[[str], bool]:
    """Whether a cell of the sheet holds a name. The sheet is read when that is first asked."""

    @cache
    def names() -> set[str]:
        sheets = [] if path is None or ending(path) == ".cls" else _sheets(path, encoding)
        return {_loosely(as_name(c)) for _, rows in sheets for row in rows for c in row.cells}

    return lambda name: _loosely(name) in names()


# Matching names


def _find_key(rows: list[Row], samples: Sequence[str]) -> _Key:
    width = min(max(row.extent for row in rows), 1000)
    keys = []
    for spelling in (str, _loosely):
        wanted = set(map(spelling, samples))
        if len(wanted) == len(set(samples)):
            for at in range(width):
                found = wanted & {spelling(_cell(row, at)) for row in rows}
                keys.append(_Key(rows, samples, at, spelling, len(found)))
        if max(key.n_matched for key in keys) == len(wanted):
            break
    best = max(keys, key=lambda key: key.n_matched)
    # Numbered samples can match a column of row numbers or patients as well.
    tied = [k for k in keys if k.n_matched == best.n_matched and k.spelling is best.spelling]
    for key in tied:
        if any(is_key_title(_cell(row, key.column)) for row in rows[:5]):
            return key
    wanted = set(map(best.spelling, samples))
    cells = ([best.spelling(_cell(row, key.column)) for row in rows] for key in tied)
    own, *others = ([cell * (cell in wanted) for cell in column] for column in cells)
    rivals = [key.column for key, other in zip(tied[1:], others, strict=True) if other != own]
    return best._replace(rivals=rivals if best.n_matched == len(wanted) else ())


def _check_sole(key: _Key, header: Sequence[str], name: str) -> None:
    if key.rivals:
        raise ValueError(
            f"The columns {listing(header[at] for at in [key.column, *key.rivals])} of {name} each "
            "hold the samples' names, in different rows. Call the right one 'sample'."
        )


def _in_order(key: _Key, rows: list[Row], name: str, unit: str) -> list[Row]:
    samples, wanted = key.samples, set(map(key.spelling, key.samples))
    named = [(_cell(row, key.column), row) for row in rows if _cell(row, key.column)]
    if [sample for sample, _ in named] == list(samples):  # Then a name may be repeated.
        return [row for _, row in named]
    found: dict[str, Row] = {}
    for sample, row in named:
        earlier = found.setdefault(key.spelling(sample), row)
        if earlier.cells != row.cells and key.spelling(sample) in wanted:
            raise ValueError(
                f"{name} has the sample {sample!r} twice, in {unit} {earlier.line} and "
                f"{row.line}. Keep one."
            )
    missing = [sample for sample in samples if key.spelling(sample) not in found]
    extra = [sample for sample, _ in named if key.spelling(sample) not in wanted]
    if missing:
        raise ValueError(
            f"The samples do not match. Only in the matrix: {listing(missing)}. Only in {name}: "
            f"{listing(extra)}. Correct the names, or add rows (a label may stay empty)."
        )
    if extra:
        warn(f"These samples are only in {name}, and were left out: {listing(extra)}.")
    return [found[key.spelling(sample)] for sample in samples]


def _unmatched(name: str, samples: Sequence[str], first: Sequence[str]) -> ValueError:
    return ValueError(
        f"No column of {name} names the samples. The matrix has {listing(samples, 4)}; "
        f"the sheet's rows begin {listing(first, 4)}. Give it a row for each sample, by name."
    )


def _cell(row: Row, at: int) -> str:
    return as_name(row.cells[at]) if at < len(row.cells) else ""


def _loosely(name: str) -> str:
    """A name without what R, a spreadsheet or a mass spectrometer adds or changes."""
    name = unicodedata.normalize("NFKC", name).casefold()
    name = re.sub(r"^(lfq )?intensity ", "", name)
    name = re.sub(
        r".*[/\\]|\.(mzml|raw|d|wiff|dia|cel|idat|bam|mzxml|cdf|htrms)(\.gz|\.dia)?$", "", name
    )
    name = re.sub(r"^(f\d+)\W+(sample|control)\b.*", r"\1", name)  # Proteome Discoverer's.
    name = re.sub(r"^(\d+)\.0$", r"\1", name)
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\s_.-]", ".", name))


# Reading a file


def _sheets(path: Path, encoding: str) -> list[tuple[Source, list[Row]]]:
    limits.check(path, path.stat().st_size, limits.SAMPLE_SHEET_BYTES, "bytes in a sample sheet")
    with open_book(path, ReadOptions(encoding=encoding)) as book:
        return [(source, list(source.rows())) for source in book.filled(book.offered)]


def _split_header(source: Source, key: _Key) -> tuple[list[str], list[Row]]:
    """The column names, and the rows below them."""
    wanted, rows = set(map(key.spelling, key.samples)), key.rows
    first = next(
        at for at, row in enumerate(rows) if key.spelling(_cell(row, key.column)) in wanted
    )
    above = [at for at in range(first) if rows[at].extent and not rows[at].first.startswith("sep=")]
    if not above:
        raise ValueError(
            f"{place(source, rows[first].line)} is a sample, with no header above it. "
            "Add a line that names the columns, such as 'sample,group'."
        )
    # Titles are narrower than the header, or set off by an empty row.
    block = max([0, *(at for at in range(above[-1]) if not rows[at].extent)])
    widest = min(max(distinct_cells(rows[at]) for at in above), rows[first].extent)
    near = [at for at in above if at >= block and distinct_cells(rows[at]) >= widest - 1] or above
    header = max(near, key=lambda at: (distinct_cells(rows[at]), -at))
    below = [row for row in rows[header + 1 :] if row.extent and row.first != "```"]
    names = [""] * lacks_corner(rows[header], below) + [as_name(c) for c in rows[header].cells]
    for row in below:
        if row.extent > len(names):
            raise ValueError(
                f"{place(source, row.line)} has {row.extent} cells, but the header names "
                f"{len(names)} columns. Look for a separator inside a name or label."
            )
    return names, below


def _fields(source: Source, header: list[str], rows: list[Row], key: int) -> dict[str, np.ndarray]:
    columns = {
        at: [unicodedata.normalize("NFC", _cell(row, at)).replace("\xa0", " ") for row in rows]
        for at, name in enumerate(header)
        if name and at != key
    }
    labels = storable_keys(header[at] for at in columns)
    for label, cells in zip(labels, columns.values(), strict=True):
        _check_spellings(source.path, label, cells)
    commas = source.dialect.sep == ";"
    typed = [
        sample_field(cells, Notation("," if commas and "," in "".join(cells) else "."))
        for cells in columns.values()
    ]
    return dict(zip(labels, typed, strict=True))


def _check_spellings(path: Path, label: str, cells: list[str]) -> None:
    """Not merged, because genotypes such as Aa and aa do differ."""
    plain = {cell: unicodedata.normalize("NFKC", cell).casefold().rstrip(".") for cell in cells}
    counts = Counter(plain.values())
    if alike := [cell for cell, spelling in plain.items() if spelling and counts[spelling] > 1]:
        warn(
            f"Column {label!r} of {path.name} has {listing(alike)}, which differ only in spelling "
            "and count as different values. If they mean the same, spell them alike."
        )


def _read_cls(path: Path, n_samples: int, encoding: str) -> tuple[np.ndarray, list[str]]:
    """A CLS file has no names. Each sample's class by position, and the classes in its order."""
    with open_text(path, "\t", encoding) as source:
        source.extend_head(n_samples + 10)
        lines = [row.text.strip() for row in source.head if row.extent]
    counts = re.fullmatch(r"(\d+)[\s,;]+(\d+)([\s,;]+1)?[,;]*", lines[0])
    if counts is None or len(lines) < 3 or not lines[1].startswith("#"):
        raise ValueError(
            f"{path.name} is no CLS file of classes. That has three lines: the counts "
            "('6 2 1'), the class names ('# ALL AML'), and a label for each sample."
        )
    classes = _words(lines[1][1:], int(counts[2]))
    labels = _words("\t".join(lines[2:]), int(counts[1]))
    if len(labels) != int(counts[1]):
        raise ValueError(
            f"{path.name} promises {counts[1]} labels in line 1 but has {len(labels)}. Correct it."
        )
    if len(labels) != n_samples:
        raise ValueError(
            f"{path.name} has {len(labels)} labels, but the matrix has {n_samples} samples. "
            "Use the CLS file that belongs to it."
        )
    meaning = _meaning(path, list(dict.fromkeys(labels)), classes)
    return np.array([meaning[label] for label in labels], object), list(dict.fromkeys(classes))


def _words(line: str, expected: int) -> list[str]:
    """Spaces separate the words, unless tabs do and the names have spaces in them."""
    cells = [cell.strip() for cell in line.split("\t") if cell.strip()]
    return cells if len(cells) == expected else line.split()


def _meaning(path: Path, used: list[str], classes: list[str]) -> dict[str, str]:
    """Labels are the class names, their numbers from 0, or any symbols in the names' order."""
    if set(used) <= set(classes):
        return dict(zip(used, used, strict=True))
    folded = {name.casefold(): name for name in classes}
    if all(label.casefold() in folded for label in used):
        return {label: folded[label.casefold()] for label in used}
    numbered = {str(number): name for number, name in enumerate(classes)}
    if set(used) <= set(numbered):
        if used != sorted(used, key=int):
            warn(
                f"In {path.name}, 0 was read as {classes[0]!r}, as GenePattern does. GSEA would "
                f"give that name to the first label, {used[0]}. Write names as labels to be sure."
            )
        return numbered
    if len(used) != len(classes):
        raise ValueError(
            f"{path.name} names the classes {listing(classes)} but has the labels "
            f"{listing(used)}. Make them agree."
        )
    return dict(zip(used, classes, strict=True))
