"""How numbers, gaps and names are spelled in a cell, and what type a column of cells has."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._runtime.messages import option

from . import arrow

GAPS = ("", "NA", "N/A", "NaN", "-NaN", "null", "None", "#N/A", "<NA>")
# Added to a worksheet's formula that has no saved value.
UNCALCULATED = " (not calculated)"

# Words that often mark a gap, but are taken for one only if the user or the format says so.
_LIKE_A_GAP = re.compile(
    r"(?i)[^\w]+|[<>#].*|n\W*[adfq]\W*|n\W*def\W*|b?[dq]l|bl[dq]|(b|below )?l?lo[dq]"
    r"|filtered|missing|(not?|un) ?(data|de\w+|found|quant\w+)"
)

_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_ANY_NUMBER = re.compile(r"\s*[+\-\u2212]?([0-9][0-9.,\s]*|[.,][0-9]+)([eE][+-]?\d+)?\s*")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+"
_SPACES = "[ \u00a0\u202f\u2009'\u2019]"

# What a spreadsheet would run. "-", "+/+" and "-Glc" are ordinary labels.
_FORMULA = re.compile(r"\s*(=.|[-+@].*\w\(|[-+@].*\|.*!|@\w)", re.DOTALL)

# "None" is a treatment, and "null" a genotype.
_MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan"})
_CODE = re.compile(r"0\d+|\d{16,}|\d+[eE]\d+")
# In longer columns, fractions lose their spelling, because text takes ten times the memory.
_MOST_SPELLED = 100_000


@dataclass(frozen=True)
class Notation:
    """The spelling of numbers and gaps in one table."""

    decimal: str = "."
    thousands: str = ""
    gaps: tuple[str, ...] = GAPS

    def parse(self, cells: Sequence[str] | np.ndarray | pa.Array) -> tuple[Floats, Bools]:
        """The cells as numbers, and which of them are words. Gaps and words become NaN."""
        text = cells if isinstance(cells, pa.Array) else arrow.strings(cells)
        text, nothing = pc.utf8_trim_whitespace(text), pa.scalar(None, pa.string())
        gaps = arrow.strings([gap.lower() for gap in self.gaps])
        text = pc.if_else(pc.is_in(pc.utf8_lower(text), gaps), nothing, text)
        if self.decimal == ",":
            text = _swap_marks(text)
        try:
            return arrow.as_floats(text), np.zeros(len(text), bool)
        except pa.ArrowInvalid:
            text = self._ungrouped(pc.replace_substring(text, "\u2212", "-"))
            valid = pc.match_substring_regex(text, _NUMBER)
            words = arrow.as_bools(pc.invert(valid))
            return arrow.as_floats(pc.if_else(valid, text, nothing)), words

    def _ungrouped(self, text: pa.Array) -> pa.Array:
        mark = f"({_SPACES}|,)" if self.thousands else _SPACES
        grouped = pc.match_substring_regex(text, rf"^{_GROUPED.format(mark=mark)}(\.\d*)?$")
        if not pc.any(grouped).as_py():
            return text
        return pc.if_else(grouped, pc.replace_substring_regex(text, mark, ""), text)


def _swap_marks(text: pa.Array) -> pa.Array:
    for old, new in (".\0", ",.", "\0,"):
        text = pc.replace_substring(text, old, new)
    return text


def looks_numeric(cell: str) -> bool:
    """Whether the cell is a number in some notation."""
    return _ANY_NUMBER.fullmatch(cell) is not None


def looks_like_a_gap(word: str) -> bool:
    """Whether a word among numbers is like "ND", "Filtered" or "<LOD", rather than a label."""
    return _LIKE_A_GAP.fullmatch(word.strip()) is not None


def find_marks(
    columns: Iterable[Sequence[str]], sep: str | None, decimal: str | None
) -> tuple[str, str]:
    """The decimal mark and the thousands mark ("" for none) that these columns use.

    `sep` is None for a file that stores numbers, in which a point is no thousands mark.
    """
    other = {".": ",", ",": "."}
    sure: Counter[str] = Counter()
    grouping: set[str] = set()
    doubtful: dict[str, str] = {}  # Cells such as 1.234, by their mark.
    suspect: dict[str, str] = {}  # Those that stand in a column with whole numbers.
    for column in columns:
        cells = [cell.strip() for cell in column if looks_numeric(cell)]
        has_whole = any(cell.isdecimal() and cell != "0" for cell in cells)
        for cell in cells:
            marks = re.findall("[.,]", cell)
            if _EITHER.fullmatch(cell):
                doubtful[marks[0]] = cell
                if has_whole and not suspect.get(marks[0], "").endswith("0"):
                    suspect[marks[0]] = cell
            elif len(marks) == 1:
                sure[marks[0]] += 1
            elif marks and re.match(_GROUPED.format(mark=re.escape(marks[0])), cell):
                sure[other[marks[0]]] += 1
                grouping.add(marks[0])
    if decimal is not None:
        return decimal, other[decimal] if other[decimal] in {*grouping, *doubtful} else ""
    if sure:
        decimal = sure.most_common(1)[0][0]
        return decimal, other[decimal] if other[decimal] in grouping else ""
    usual = "," if sep == ";" else "."
    # A program that writes the fraction 1.230 would not write 842 for a whole number.
    unclear = [cell for mark, cell in suspect.items() if mark != usual or cell.endswith("0")]
    if sep is None:
        unclear = []
    if usual == "." and "," in doubtful:
        unclear.append(doubtful[","])
    if unclear:
        raise ValueError(
            f"{unclear[0]!r} can be a fraction or a number in the thousands. "
            f"Name the decimal mark: pass {option('decimal', '.')} or {option('decimal', ',')} "
            "for it."
        )
    return "." if list(doubtful) == ["."] else usual, ""


def spell(numbers: np.ndarray, decimal: str = ".") -> pa.Array:
    """The shortest text that reads back as the same number; null for NaN."""
    cells = arrow.numbers(numbers).cast(pa.string())
    return cells if decimal == "." else pc.replace_substring(cells, ".", decimal)


def as_column(column: Any) -> np.ndarray:
    """An annotation as numbers, booleans, or objects with None for what is missing."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    return np.where(column.isna(), np.array(None), column.to_numpy(object))


def as_text(column: Any, decimal: str = ".") -> list[str]:
    """An array or a pandas column as the cells of a table."""
    values = as_column(column)
    if values.dtype.kind == "f":
        return spell(values, decimal).fill_null("").to_pylist()
    return ["" if value is None else str(value) for value in values.tolist()]


def defused(text: str) -> str:
    """Text that a spreadsheet will not run, marked as spreadsheets mark it."""
    return f"'{text}" if _FORMULA.match(text) else text


def stem(name: str) -> str:
    """What the names of a numbered series have in common."""
    return re.sub(r"\d+", "0", name.lower())


def as_name(cell: str) -> str:
    name = cell.strip()
    return name[1:] if name.startswith("'") and _FORMULA.match(name[1:]) else name


def storable_keys(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Distinct column names that h5ad and zarr accept: "MS/MS" becomes "MS_MS"."""
    seen, keys = {"_index", "zarr.json", *taken}, []
    counts: Counter[str] = Counter()
    for name in names:
        key = stem = re.sub(r"[/\\\x00-\x1f]|^\.", "_", as_name(name))[:200] or "unnamed"
        while key in seen:
            counts[stem] += 1
            key = f"{stem}_{counts[stem] + 1}"
        seen.add(key)
        keys.append(key)
    return keys


def feature_field(cells: pa.Array, notation: Notation) -> np.ndarray:
    """Numbers or booleans if writing them gives the very same cells again, else the text."""
    some = cells[:1000].to_pylist()
    if any(map(looks_numeric, some)):
        numbers, words = notation.parse(cells)
        if not words.any():
            numbers = _whole_if_possible(numbers)
            spelled = spell(numbers, notation.decimal).fill_null("")
            large = len(cells) > _MOST_SPELLED and (np.floor(numbers) < numbers).any()
            if large or spelled.equals(cells):
                return numbers
    codes, distinct = arrow.factorised(cells)
    values = np.array(distinct.to_pylist(), dtype=object)
    return (values == "True" if {*values[:3]} <= {"True", "False"} else values)[codes]


def sample_field(
    cells: Sequence[str], notation: Notation, missing: Collection[str] = ()
) -> np.ndarray:
    """Numbers, or text with None for what is missing. Codes such as 007 stay text."""
    cells = ["" if cell.strip() in missing else cell.strip() for cell in cells]
    numbers, words = notation.parse(cells)
    if not words.any() and not any(map(_CODE.fullmatch, cells)):
        return _whole_if_possible(numbers)
    return np.array([None if cell in _MISSING else cell for cell in cells], dtype=object)


def spellings(values: np.ndarray, cells: Sequence[str], decimal: str) -> dict[str, str]:
    """How a column spelled those of its values that `as_text` spells otherwise."""
    pairs = dict(zip(as_text(values, decimal)[::-1], cells[::-1], strict=True))
    return {text: cell for text, cell in pairs.items() if text != cell}


def _whole_if_possible(numbers: Floats) -> np.ndarray:
    whole = (np.abs(numbers) < 2**53).all() and (numbers == np.round(numbers)).all()
    return numbers.astype(np.int64) if whole else numbers.copy()
