"""MASKS"""

import glob
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.messages import warn

from ._arrange import Arrangement
from ._paths import files_of
from .formats.scan import Header, Scan
from .formats.table import Fills, Table
from .formats.wide import Wide
from .text.options import ReadOptions, squashed
from .text.render import Grid
from .text.sources import Book, open_book

_DEFAULT_KEY, _MASK, _SD = "eelm", "_mask", "_sd"
# Unrelated values are in the order of so many witnesses once in 3.6 million times.
_WITNESSES = 10
_SAME_VALUE = 1e-4  # The relative difference that survives a spreadsheet's rounding.
_CHECK = re.compile(r"\(check ([0-9a-f]{8})((?: \d+:\d+=\S+)*)\)$")


def layers_of(table: Table, arrangement: Arrangement) -> dict[str, Grid]:
    """What is written beside the table, by name."""
    if (fills := table.fills) is None:
        return {}
    values, mask = arrangement.oriented(table.values), arrangement.oriented(fills.mask)
    samples, features = _witnesses(table.values, fills.mask)
    places = (samples, features)[:: 1 if values is table.values else -1]
    witnesses = "".join(f" {r}:{c}={values[r, c]:.6g}" for r, c in zip(*places, strict=True))
    # A later imputation may replace fills only if they are known to be ours.
    checksum = _checksum(values[mask]) if fills.verified else "0" * 8
    remark = f"(check {checksum}{witnesses})"
    key = _DEFAULT_KEY if fills.sd is None else fills.key
    grids = {key + _MASK: arrangement.bare(fills.mask.view(np.uint8), remark)}
    return grids if fills.sd is None else grids | {key + _SD: arrangement.bare(fills.sd)}


def _checksum(values: Floats) -> str:
    """In single precision, which also a matrix of that type keeps through text."""
    with np.errstate(over="ignore"):
        return f"{zlib.crc32(values.astype('<f4') + np.float32(0)):08x}"


def _witnesses(values: Floats, mask: Bools) -> tuple[Ints, Ints]:
    """Fills of one sample that are next to each other in size, in ascending order.

    A transform keeps their order, and new measurements do not. A small table gives what it has.
    """
    sample = mask.sum(axis=1).argmax()
    features = np.flatnonzero(mask[sample])
    if len(features) < _WITNESSES:
        samples, features = np.nonzero(mask)
        return samples[: _WITNESSES - 1], features[: _WITNESSES - 1]
    features = features[np.argsort(values[sample, features], kind="stable")]
    start = (len(features) - _WITNESSES) // 2
    return np.full(_WITNESSES, sample), features[start : start + _WITNESSES]


def _keys(names: list[str]) -> list[str]:
    """Under another key than the default, only a mask with its error bars is known to be ours."""
    keys = [name.removesuffix(_MASK) for name in names if name.endswith(_MASK)]
    ours = (key for key in keys if key == _DEFAULT_KEY or key + _SD in names)
    return sorted(ours, key=lambda key: key != _DEFAULT_KEY)


def _side_files(path: Path) -> dict[str, Path]:
    *_, pattern = files_of(path, ["\0"])
    if pattern == path:
        return {}
    before, after = pattern.name.split("\0")
    found = path.parent.glob(f"{glob.escape(before)}*{glob.escape(after)}")
    names = {file.name[len(before) : -len(after)]: file for file in sorted(found)}
    # "a.b.eelm_mask.csv" belongs to "a.b.csv".
    names = {name: file for name, file in names.items() if "." not in name}
    ours = [key + end for key in _keys(list(names)) for end in (_MASK, _SD)]
    return {name: names[name] for name in ours if name in names}


def old_side_files(path: Path) -> list[Path]:
    """They describe the table that is about to be replaced."""
    return list(_side_files(path).values())


def read_fills(table: Table, book: Book) -> tuple[Fills | None, list[str]]:
    """Without its mask, tests would take a table's fills for data. Also names our own sheets."""
    files = _side_files(book.path)
    keys = _keys([*book.sheets, *files])
    sheets = [key + end for key in keys for end in (_MASK, _SD) if key + end in book.sheets]
    if not keys or table.layout is None or table.layout.sheet in sheets:
        return None, sheets
    in_rows = table.layout.samples_in == "rows"

    def side(name: str) -> "_Side":
        if name in sheets:
            return _Side(Scan(book.load(name), ReadOptions()), table, in_rows)
        with open_book(files[name], ReadOptions()) as own:
            return _Side(Scan(own.main_sheet(), ReadOptions()), table, in_rows)

    for key in keys:
        try:
            fills, same_units = side(key + _MASK).as_fills(key)
        except ValueError:
            continue
        if fills is not None and same_units and key + _SD in (*sheets, *files):
            with suppress(ValueError):  # Damaged error bars must not cost the mask.
                fills = replace(fills, sd=side(key + _SD).aligned())
        return fills, sheets
    where = files.get(keys[0] + _MASK, book.path).name
    warn(
        f"The mask of filled cells in {where} does not match the table, and was not read: it was "
        "written with other values. All of the table's values count as measured."
    )
    return None, sheets


class _Side:
    """A mask or a table of error bars. ValueError says that it is of another table."""

    def __init__(self, scan: Scan, table: Table, in_rows: bool) -> None:
        header = Header(scan, 0, may_lack_corner=False)
        own = Wide(header, header.titled(range(1, header.row.extent)), 0).read()
        self._check, self._in_rows = _CHECK.search(header.titles[0]), in_rows
        axes = (table.samples, table.features)[:: 1 if in_rows else -1]
        self._own, self._values = own.values.T, table.values if in_rows else table.values.T
        self._rows = self._positions(axes[0].names, own.features.names)
        self._columns = self._positions(axes[1].names, own.samples.names)

    @staticmethod
    def _positions(names: list[str], own: list[str]) -> Ints:
        """Where the table's rows or columns are here; -1 for new ones. Users sort and delete."""
        # R rewrites the signs in names, and a spreadsheet may add or drop an apostrophe.
        for spelling in (str, lambda name: squashed(name).removeprefix("x")):
            theirs, ours = list(map(spelling, names)), list(map(spelling, own))
            if theirs == ours:
                return np.arange(len(ours))
            places = {name: at for at, name in enumerate(_numbered(ours))}
            found = np.array([places.get(name, -1) for name in _numbered(theirs)])
            if 2 * (found >= 0).sum() > len(found):
                return found
        raise ValueError("other names")

    def _aligned(self) -> Floats:
        values = self._own[np.ix_(self._rows, self._columns)]
        values[self._rows < 0] = values[:, self._columns < 0] = np.nan
        return values

    def aligned(self) -> Floats:
        """As samples by features of the table."""
        return self._aligned() if self._in_rows else self._aligned().T

    def as_fills(self, key: str) -> tuple[Fills | None, bool]:
        """None if the table has its gaps again; and whether the fills have their old units."""
        mask = self._aligned() > 0
        fills = self._values[mask]
        if np.isnan(fills).any() and (self._check is None or np.isnan(fills).all()):
            return None, False
        verified = self._check is not None and self._check[1] == _checksum(fills)
        same_units = verified or self._witnesses_agree()
        mask &= ~np.isnan(self._values)
        return Fills(key, mask if self._in_rows else mask.T, verified=verified), same_units

    def _witnesses_agree(self) -> bool:
        """True if they have their values, and False if only their order."""
        if self._check is None:  # The first release wrote none, so the names must do.
            if (self._rows < 0).any() or (self._columns < 0).any():
                raise ValueError("other names")
            return True
        pairs = []
        for row, column, then in re.findall(r"(\d+):(\d+)=(\S+)", self._check[2]):
            now = self._values[self._rows == int(row)][:, self._columns == int(column)]
            pairs += [(float(then), value) for value in now.ravel()]
        then, now = np.array(pairs).reshape(-1, 2).T
        if 2 * np.isclose(now, then, rtol=_SAME_VALUE, atol=0).sum() > len(pairs):
            return True
        if len(pairs) == _WITNESSES and (np.diff(now) >= 0).all():
            return False
        raise ValueError("other values")


def _numbered(names: list[str]) -> Iterator[tuple[str, int]]:
    """Repeated names are told apart by their turn."""
    turns: Counter[str] = Counter()
    for name in names:
        turns[name] += 1
        yield name, turns[name]
