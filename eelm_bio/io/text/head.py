"""What the first rows of a table show: which is the header, and what each column holds."""

import re
from collections.abc import Sequence
from itertools import chain
from statistics import median_high

import numpy as np

from eelm_bio._core.arrays import Bools, Floats

from .cells import GAPS, UNCALCULATED, Notation, looks_like_a_gap, looks_numeric, stem
from .rows import HEAD_ROWS, Row

_GAPS = {gap.lower() for gap in GAPS}
_CORNERS = {"gene", "genes", "id", "id_ref", "name", "feature", "probe", "protein", "symbol"}

_MOST_CELLS = 1_000_000
_MISSPELT = re.compile(r"[<>~(]? ?[+-]?\d+([.,]\d{3})*([.,]\d+)?([eE][+-]?\d+)? ?[%)]?")


def distinct_cells(row: Row) -> int:
    return len({cell.strip() for cell in row.cells} - {""})


def find_header(rows: Sequence[Row]) -> int:
    """The position of the column names, below any titles, comments and group names."""
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in rows[:300]]
    counts = [count for count in filled if count]
    usual = median_high(counts[len(counts) // 2 :])
    wide = [  # A header may lack its corner.
        at
        for at, count in enumerate(filled)
        if count >= max(min(0.6 * usual, usual - 1), 1) and not _is_remark(rows[at], usual)
    ]
    if not wide:
        return next(at for at, count in enumerate(filled) if count)
    if wide[1:] and rows[wide[0]].extent == 1 and rows[wide[1]].first.lower() in _CORNERS:
        wide.pop(0)  # A title.
    candidates = wide[:1]
    for at in wide[1:]:
        if any(map(looks_numeric, rows[at].cells[1:])):
            break
        candidates.append(at)
    # A row of gaps or words can be as varied as the header, but the header comes first.
    return max(candidates, key=lambda at: (_names_in(rows[at]), -at))


def _names_in(row: Row) -> int:
    return len({cell.strip().lower() for cell in row.cells[1:]} - _GAPS)


def _is_remark(row: Row, usual: int) -> bool:
    comment = row.first.startswith(("#", "!")) and row.extent < usual
    return comment or row.first == "#" or row.text.startswith(("sep=", "```"))


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or cell.strip().lower() in _GAPS


def lacks_corner(header: Row, below: Sequence[Row]) -> bool:
    """Whether the header begins above the second column, as R's write.table leaves it."""
    extent = header.extent
    beyond = sum(row.extent == extent + 1 for row in below)
    longer = sum(len(row.cells) == len(header.cells) + 1 for row in below)
    shifted = beyond > 0 and 2 * max(beyond, longer) > len(below)
    # Under a name such as "gene" the names are in place, and the rows are too long.
    numbers = all(_is_value(row.cells[1]) for row in below[:20] if row.extent > 1)
    named = numbers and header.first.lower() in _CORNERS
    names_last = all(row.extent > extent and not _is_value(row.cells[extent]) for row in below)
    names_last &= longer == 0 and all(_is_value(row.first) for row in below)
    numbered = [row.first for row in below[:3]] == ["1", "2", "3"] and longer == len(below)
    if numbered and all(row.text.startswith('"') for row in below[:3]):
        return True  # R has put its row numbers in quotes.
    # A row of values that ends in a gap is short too.
    is_row = not longer and extent > 1 and all(map(_is_value, header.cells[1:]))
    is_row &= not all(cell.strip().isdecimal() for cell in header.cells[:extent])
    return shifted and bool(header.first) and not (named or names_last or is_row)


class Evidence:
    def __init__(self, titles: list[str], rows: Sequence[list[str]], notation: Notation) -> None:
        width = len(titles)
        self.titles, rows = titles, rows[: max(HEAD_ROWS, _MOST_CELLS // width)]
        self.rows = [row[:width] + [""] * (width - len(row)) for row in rows]
        numbers, words = notation.parse(list(chain.from_iterable(self.rows)))
        self.numbers: Floats = numbers.reshape(-1, width)
        self.words: Bools = words.reshape(-1, width)
        self.n_numbers = (~np.isnan(self.numbers)).sum(axis=0)
        self.n_words = self.words.sum(axis=0)
        self.n_fractions = (np.floor(self.numbers) < self.numbers).sum(axis=0)
        self._numeric_stems = {stem(titles[at]) for at in np.flatnonzero(self.n_numbers)[:1000]}

    def cells(self, at: int) -> list[str]:
        return [row[at].strip() for row in self.rows]

    def is_empty(self, at: int) -> bool:
        return not self.n_numbers[at] and not self.n_words[at]

    def counts_rows(self, at: int) -> bool:
        """Whether the column holds the row numbers that R and pandas write, without a title."""
        unnamed = re.fullmatch(r"(X|V1|\.\.\.1|X?Unnamed[:.][ .]0)?(\.\d)?", self.titles[at])
        steps = np.diff(self.numbers[:, at])
        return bool(unnamed and self.numbers[0, at] in (0, 1) and (steps == 1).all())

    def is_text(self, at: int) -> bool:
        """Stray words and misspelt numbers make no text column: they are to be reported."""
        if self.n_words[at] <= self.n_numbers[at] or self.n_fractions[at]:
            return False
        words = [self.rows[row][at].strip() for row in np.flatnonzero(self.words[:, at])]
        misspelt = sum(bool(_MISSPELT.fullmatch(w)) or w.endswith(UNCALCULATED) for w in words)
        if 2 * misspelt > len(words):
            return False
        in_series = at > 0 and stem(self.titles[at]) in self._numeric_stems
        only_gaps = self.n_numbers[at] and all(map(looks_like_a_gap, set(words)))
        return not (only_gaps or (in_series and len(set(words)) <= 3))
