"""The mask of filled cells and their error bars, beside a table or in its workbook.

Users edit a filled table, and a mask can outlive it. So the mask's first cell holds a check:
``(check CHECKSUM ROW:COLUMN=VALUE ...)``. If the checksum shows every fill still in its place, the
mask applies, whatever the names are now. Otherwise it must name every row and column of the table,
and the cells that the check lists must keep their order of size within each sample. If not, reading
stops: the check can refuse a table, but never turns a fill into a measurement.
"""

import glob
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.messages import listing, warn
from eelm_bio._slots.names import DEFAULT_KEY, mask_name, sd_name

from ._arrange import Arrangement
from ._paths import files_of, namesakes
from .formats.scan import Header, Scan
from .formats.table import Fills, Table
from .formats.wide import Wide
from .text.files import uncompressed
from .text.limits import LONGEST_TITLE
from .text.options import ReadOptions, squashed
from .text.render import Grid
from .text.rows import Source
from .text.sources import Book, open_book

_CHECK = re.compile(r"\(check( [0-9a-f]{8})?((?: \d+:\d+=\S+)*)\)$")
# Other values are in the order of 10 cells once in 3.6 million times, and two samples that have
# exchanged their names are in the order of 4 cells each once in 576 times.
_LISTED_FILLS, _LISTED_PER_SAMPLE = 10, 4
_MOST_LISTED_SAMPLES = 250  # A worksheet's cell holds 32,767 characters.
_FEATURES_SORTED = 1000
_SAME_VALUE = 1e-4  # The relative difference that survives a spreadsheet's rounding.
_SHRUNK = "(measured values shrunk)"
_LONGEST_KEY = LONGEST_TITLE - len(mask_name(""))

# Writing


def side_grids(table: Table, arrangement: Arrangement) -> dict[str, Grid]:
    """What is written beside the table, by name."""
    if (fills := table.fills) is None:
        return {}
    key = DEFAULT_KEY if fills.sd is None else re.sub(r"[][.:*?/\\]", "_", fills.key)
    key = key[-_LONGEST_KEY:] if arrangement.layout.sheet else key
    values, mask = arrangement.oriented(table.values), arrangement.oriented(fills.mask)
    cells = _listed_cells(table.values, fills.mask)
    places = cells if values is table.values else (cell[::-1] for cell in cells)
    listed = "".join(f" {r}:{c}={values[r, c]:.6g}" for r, c in places)
    check = f"(check {_checksum(values[mask], fills.verified)}{listed})"
    remark = f"of {table.origin.measure} {check}" if table.origin.measure else check
    remark = f"{_SHRUNK} {remark}" if fills.shrunk else remark
    grids = {mask_name(key): arrangement.bare(fills.mask.view(np.uint8), remark)}
    return grids if fills.sd is None else grids | {sd_name(key): arrangement.bare(fills.sd)}


def _checksum(fills: Floats, replaceable: bool) -> str:
    """In single precision, which also a matrix of that type keeps through text.

    Its bits are inverted for fills that a later imputation must keep, such as logged ones.
    """
    with np.errstate(over="ignore"):
        crc = zlib.crc32(fills.astype("<f4") + np.float32(0))
    return f"{crc if replaceable else crc ^ 0xFFFFFFFF:08x}"


def _listed_cells(values: Floats, mask: Bools) -> Iterator[tuple[int, int]]:
    """Samples and features: fills of one sample, and a few values of each.

    They are next to each other in size. Rounding, logging and normalising a sample keep their
    order, while the noise of new measurements, or of another sample, does not.
    """

    def middle(sample: int, features: Ints, count: int) -> Iterator[tuple[int, int]]:
        features = features[np.isfinite(values[sample, features])]
        ascending = features[np.unique(values[sample, features], return_index=True)[1]]
        start = max(0, (len(ascending) - count) // 2)
        return ((sample, feature) for feature in ascending[start : start + count])

    fullest = int(mask.sum(axis=1).argmax())
    yield from middle(fullest, np.flatnonzero(mask[fullest]), _LISTED_FILLS)
    some = np.arange(0, mask.shape[1], 1 + mask.shape[1] // _FEATURES_SORTED)
    for sample in range(min(len(mask), _MOST_LISTED_SAMPLES)):
        yield from middle(sample, some, _LISTED_PER_SAMPLE)


def old_side_files(path: Path) -> list[Path]:
    """They describe the table that is about to be replaced."""
    sides = _side_files(path)
    return [path.with_name(sides[name].title) for name in _our_names(sides)]


# Finding the mask


class _Sheet(NamedTuple):
    """A mask or a table of error bars, as it is stored."""

    corner: str
    rows: list[str]
    columns: list[str]
    values: Floats


class _Side(NamedTuple):
    """A file or worksheet that is named like a mask or its error bars."""

    title: str
    load: Callable[[], _Sheet]


def read_fills(table: Table, book: Book, sheet: str | None) -> tuple[Fills | None, list[str]]:
    """The fills of a table that was read from this `sheet`, and the worksheets that are ours."""
    sheets = {
        name: _Side(f"the sheet {name!r}", partial(_load_sheet, book, name)) for name in book.sheets
    }
    own_sheets = _our_names(sheets)
    if sheet in own_sheets:
        return None, own_sheets
    sides = _side_files(book.path) | sheets
    if not (keys := _our_keys(sides)):
        return _fills_of_a_copy(table, book.path), own_sheets
    found = []
    for key in keys:
        try:
            found.append(_fills(table, key, sides))
        except ValueError as error:
            title = sides[mask_name(key)].title
            raise _misfit(book.path, title, error, bool(namesakes(book.path))) from None
    if len(kept := list(filter(None, found))) > 1:  # Release 0.1.0 left those of other keys.
        mask = np.any([fills.mask for fills in kept], axis=0)
        return replace(kept[0], mask=mask, verified=False), own_sheets
    return next(iter(kept), None), own_sheets


def _fills_of_a_copy(table: Table, path: Path) -> Fills | None:
    """Users save "out.csv" again as "out.xlsx", so the masks of other endings are tried too."""
    stem = uncompressed(path).stem
    found, misfits = [], []
    for mask in sorted(path.parent.glob(f"{glob.escape(stem)}.*{mask_name('')}.*")):
        sides = {}
        with suppress(ValueError):
            sides = _side_files(path.with_name(stem + mask.name.rpartition(mask_name(""))[2]))
        for key in _our_keys(sides):
            try:
                found.append(_fills(table, key, sides, borrowed=True))
            except ValueError as error:
                misfits.append(_misfit(path, sides[mask_name(key)].title, error, shared=True))
    if misfits and not any(found):
        raise misfits[0]
    # Error bars come only with fills that still have their values, which is the best fit.
    return min(filter(None, found), key=lambda fills: fills.sd is None, default=None)


def _misfit(path: Path, title: str, error: ValueError, shared: bool) -> ValueError:
    """Nobody is told to delete a mask that may be another table's."""
    otherwise = (
        f"if the mask is another table's, rename {path.name} before its ending"
        if shared
        else f"to declare all values measured, delete {title}"
    )
    return ValueError(
        f"{path.name} does not fit its mask of filled cells, {title}. {error} Or, {otherwise}."
    )


def _side_files(path: Path) -> dict[str, _Side]:
    *_, pattern = files_of(path, ["\0"])
    if pattern == path:
        return {}
    before, after = pattern.name.split("\0")
    found = path.parent.glob(f"{glob.escape(before)}*{glob.escape(after)}")
    names = {file.name[len(before) : -len(after)]: file for file in sorted(found)}
    # "a.b.eelm_mask.csv" belongs to "a.b.csv".
    return {
        name: _Side(file.name, partial(_load_file, file))
        for name, file in names.items()
        if "." not in name
    }


def _our_keys(sides: Mapping[str, _Side]) -> list[str]:
    """The default first. A mask of the user's has another key, no error bars and no check."""

    def has_check(side: _Side) -> bool:
        with suppress(ValueError):
            return _CHECK.search(side.load().corner) is not None
        return False

    keys = [name.removesuffix(mask_name("")) for name in sides if name.endswith(mask_name(""))]
    ours = (
        key
        for key in keys
        if key == DEFAULT_KEY or sd_name(key) in sides or has_check(sides[mask_name(key)])
    )
    return sorted(ours, key=lambda key: key != DEFAULT_KEY)


def _our_names(sides: Mapping[str, _Side]) -> list[str]:
    keys = dict.fromkeys([*_our_keys(sides), DEFAULT_KEY])
    return [name for key in keys for name in (mask_name(key), sd_name(key)) if name in sides]


def _load_file(path: Path) -> _Sheet:
    try:
        with open_book(path, ReadOptions()) as book:
            return _load(book.main_sheet())
    except OSError as error:
        raise ValueError(f"{path.name}: {error.strerror}.") from None


def _load_sheet(book: Book, name: str) -> _Sheet:
    return _load(book.filled([name])[0])


def _load(source: Source) -> _Sheet:
    header = Header(Scan(source, ReadOptions()), 0, may_lack_corner=False)
    table = Wide(header, header.titled(range(1, header.row.extent)), 0).read()
    return _Sheet(header.titles[0], table.features.names, table.samples.names, table.values.T)


# Laying it over the table


@dataclass(frozen=True)
class _Overlay:
    """The table, turned as the mask is, and where the mask has its rows and columns."""

    values: Floats
    samples_in_rows: bool
    rows: Ints
    columns: Ints

    def of(self, stored: np.ndarray) -> np.ndarray:
        """A mask or its error bars, as samples by features of the table."""
        cells = stored[np.ix_(self.rows, self.columns)]
        return cells if self.samples_in_rows else cells.T


def _fills(
    table: Table, key: str, sides: Mapping[str, _Side], borrowed: bool = False
) -> Fills | None:
    """None if the table has its gaps again. A ValueError says what does not fit, and the remedy.

    A mask that is `borrowed` from another ending may lie beside the input or an unrelated table.
    So there, other names, or a gap in place of a fill, give None as well.
    """
    side = sides[mask_name(key)]
    try:
        mask, marks = _load_mask(side)
        if any(f"of {measure} (check" in mask.corner for measure in table.other_measures):
            return None  # Other columns were filled than those that were read.
        check = _CHECK.search(mask.corner)
        overlay, replaceable = _in_place(table, marks, check[1] or "" if check else "")
        if not (in_place := overlay is not None) and not marks.any():
            return None
        overlay = overlay or _by_name(table, mask)
    except ValueError:
        if borrowed:
            return None
        raise
    marked, listed = overlay.of(marks), _listed_values(overlay, check[2] if check else "")
    unchanged = in_place or _fills_are_kept(listed, marks)
    if borrowed and not unchanged and _has_gaps(table.values[marked]):
        return None
    if not in_place:
        _check_repeats(mask.rows, marks, overlay.rows)
        _check_repeats(mask.columns, marks.T, overlay.columns)
    filled = marked & ~np.isnan(table.values)
    if not filled.any() and (borrowed or marked.any()):
        return None
    if not in_place:
        _check_order(listed, overlay.samples_in_rows)
    if check is None and (marked != filled).any():  # Release 0.1.0 wrote no gap under its mask.
        raise _other_values("The table has gaps where the mask has fills")
    sd = _load_sd(sides.get(sd_name(key)), mask) if unchanged or check is None else None
    sd = None if sd is None else overlay.of(sd)
    return Fills(key, filled, sd, replaceable, side.title, _SHRUNK in mask.corner)


def _has_gaps(cells: Floats) -> bool:
    """Of the cells under a mask. One number in all of them is a missing-value marker."""
    is_marker = not cells.any() or (len(cells) > 1 and (cells == cells[0]).all())
    return bool(is_marker or np.isnan(cells).any())


def _load_mask(side: _Side) -> tuple[_Sheet, Bools]:
    try:
        mask = side.load()
    except ValueError as error:
        problem = str(error).split(". ")[0].rstrip(".")
    else:
        if ((marks := mask.values == 1) | (mask.values == 0)).all():
            return mask, marks
        problem = "it holds other cells than 0 and 1"
    raise ValueError(f"The mask is damaged ({problem}). Restore it, or write the table again.")


def _load_sd(side: _Side | None, mask: _Sheet) -> Floats | None:
    """Damaged error bars must not cost the mask."""
    if side is None:
        return None
    with suppress(ValueError):
        if ((sd := side.load()).rows, sd.columns) == (mask.rows, mask.columns):
            return sd.values
    warn(f"The error bars in {side.title} are damaged or unlike their mask, and were not read.")
    return None


def _turns(table: Table) -> list[tuple[bool, Floats, list[str], list[str]]]:
    """The table both ways round, as it lies in its file first. Users transpose."""
    samples, features = table.samples.names, table.features.names
    turns = [(False, table.values.T, features, samples), (True, table.values, samples, features)]
    return turns[::-1] if table.origin.samples_in == "rows" else turns


def _in_place(table: Table, marks: Bools, checksum: str) -> tuple[_Overlay | None, bool]:
    """The overlay if every fill has its place and its value; and whether they are replaceable."""
    for in_rows, values, *_ in _turns(table):
        for replaceable in (True, False) if values.shape == marks.shape else ():
            if _checksum(values[marks], replaceable) == checksum.strip():
                return _Overlay(values, in_rows, *map(np.arange, marks.shape)), replaceable
    return None, False


def _by_name(table: Table, mask: _Sheet) -> _Overlay:
    """A name that the mask lacks is refused, since it may be a renamed row or a copy of one."""
    fits = []
    for in_rows, values, *names in _turns(table):
        places = list(map(_positions, names, (mask.rows, mask.columns)))
        unknown = [
            own[at]
            for own, found in zip(names, places, strict=True)
            for at in np.flatnonzero(found < 0)
        ]
        if not unknown:
            return _Overlay(values, in_rows, *places)
        fits.append(unknown)
    fewest = min(fits, key=len)
    raise ValueError(
        f"The mask lacks {listing(fewest, 4)}. Restore the names, or change them in the mask too. "
        "Add new rows or columns at the mask's end, with 0 for a measured value."
    )


def _positions(names: list[str], own: list[str]) -> Ints:
    """Where the names are among the mask's `own`, or -1. A repeated name goes by its turn."""

    def by(spelling: Callable[[str], str]) -> Ints:
        places = defaultdict(list)
        for at, name in reversed(list(enumerate(own))):
            places[spelling(name)].append(at)
        return np.array([(places[spelling(name)] or [-1]).pop() for name in names], int)

    if ((exact := by(str)) >= 0).all():
        return exact
    return max(exact, by(_plain), key=lambda found: np.count_nonzero(found >= 0))


def _plain(name: str) -> str:
    """R rewrites the signs in names, and a spreadsheet may add or drop an apostrophe."""
    return squashed(name).removeprefix("x")


def _check_repeats(own: list[str], marks: Bools, places: Ints) -> None:
    """Turns tell repeated names apart only while all of them are there, in the old order."""
    there, read = Counter(own), Counter(own[at] for at in places)
    in_order = (np.diff(places) > 0).all()
    doubtful = {n for n in read if there[n] > 1 and (read[n] < there[n] or not in_order)}
    lines = {(name, marks[at].tobytes()) for at, name in enumerate(own) if name in doubtful}
    if unclear := sorted(n for n, count in Counter(n for n, _ in lines).items() if count > 1):
        raise ValueError(
            f"It has {listing(unclear, 4)} several times, and after sorting or deleting it cannot "
            "tell which is which. Undo that, and sort or subset the data after reading them."
        )


class _Listed(NamedTuple):
    """A cell of the check: its place in the mask, and its value when written and in the table."""

    row: int
    column: int
    then: float
    now: float


def _listed_values(overlay: _Overlay, check: str) -> list[_Listed]:
    """The listed cells for which the table still has a value."""
    rows, columns = ({at: new for new, at in enumerate(p)} for p in (overlay.rows, overlay.columns))
    cells = [
        _Listed(row, column, float(value), overlay.values[rows[row], columns[column]])
        for r, c, value in re.findall(r"(\d+):(\d+)=([-+]?(?:[\d.]+(?:e[-+]\d+)?|inf))", check)
        if (row := int(r)) in rows and (column := int(c)) in columns
    ]
    return [cell for cell in cells if not np.isnan(cell.now)]


def _fills_are_kept(listed: list[_Listed], marks: Bools) -> bool:
    fills = [cell for cell in listed if marks[cell.row, cell.column]]
    same = sum(np.isclose(cell.now, cell.then, rtol=_SAME_VALUE, atol=0) for cell in fills)
    return bool(2 * same > len(fills))


def _check_order(listed: list[_Listed], samples_in_rows: bool) -> None:
    samples = defaultdict(list)
    for cell in listed:
        samples[cell.row if samples_in_rows else cell.column].append((cell.then, cell.now))
    for pairs in samples.values():
        now = np.array(sorted(pairs))[:, 1]
        if (now[1:] < now[:-1]).any():
            raise _other_values("The table has other values than the mask was written with")


def _other_values(sign: str) -> ValueError:
    return ValueError(
        f"{sign}. If you have exchanged names, exchange them back. If you have only transformed or "
        "corrected the values, confirm the mask: replace its first cell by '(check)'."
    )
