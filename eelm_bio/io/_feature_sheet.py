"""Readable names for the features, from a sheet that has a row for each."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from eelm_bio._report.labels import description_column, feature_symbols
from eelm_bio._runtime.messages import listing

from .text import limits
from .text.cells import GAPS, as_name, looks_numeric
from .text.head import distinct_cells, lacks_corner
from .text.options import ReadOptions
from .text.rows import Row
from .text.sources import open_book

COLUMN = "feature_name"
_NO_NAME = {"-", *map(str.casefold, GAPS)}
_DECIMAL = re.compile(r"\d+(\.\d*)?")
_ROWS_SEEN = 20


def name_features(adata: AnnData, path: Path, encoding: str) -> str:
    """Set `var["feature_name"]`, and say what was taken. Features that the sheet does not name
    keep their symbols."""
    limits.check(path, path.stat().st_size, limits.SAMPLE_SHEET_BYTES, "bytes in a feature sheet")
    features = [*map(str, adata.var_names)]
    with open_book(path, ReadOptions(encoding=encoding)) as book:
        tables = [_table([*sheet.rows()]) for sheet in book.filled(book.offered)]
    matches = [_matches(features, table) for table in tables]
    table, matched = max(zip(tables, matches, strict=True), key=lambda each: _most(each[1]))
    key = _key_column(table, matched, path.name, features)
    at = _name_column(table, key, path.name)
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for identifier, name in zip(table[key], table[at], strict=True):
        if name.casefold() not in _NO_NAME:  # There may be a row for each candidate.
            names[identifier][name] = None
    found = [
        "; ".join(names[matched[key][each]]) if each in matched[key] else "" for each in features
    ]
    earlier = feature_symbols(adata.var)
    adata.var[COLUMN] = [new or old for new, old in zip(found, earlier, strict=True)]
    return (
        f"{path.name} names {sum(map(bool, found)):,} of the {len(features):,} features, "
        f"by its columns {table[key].iloc[0]!r} and {table[at].iloc[0]!r}"
    )


def _table(rows: list[Row]) -> pd.DataFrame:
    """With the header, if there is one, as its first row. A title above it is narrower."""
    rows = [row for row in rows if distinct_cells(row) > 1]
    if not rows:
        return pd.DataFrame()
    widest = max(row.extent for row in rows[:_ROWS_SEEN])
    titled = [at for at, row in enumerate(rows[:_ROWS_SEEN]) if "name" in map(_plain, row.cells)]
    wide = (at for at, row in enumerate(rows) if row.extent >= widest - 1)
    header, *below = rows[titled[0] if titled else next(wide) :]
    corner = [""] * bool(below and lacks_corner(header, below))
    cells = [corner + header.cells, *(row.cells for row in below)]
    return pd.DataFrame([[*map(as_name, row)] for row in cells]).fillna("")


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def _in_any_case(name: str) -> str:
    """And without the last zeros of a number, which a spreadsheet drops."""
    if _DECIMAL.fullmatch(name) and "." in name:
        return name.rstrip("0").rstrip(".")
    return name.casefold()


def _as_r_spells(name: str) -> str:
    return re.sub(r"^(?=[\d_])", "x", re.sub(r"[^\w.]", ".", name.casefold()))


def _matches(features: Sequence[str], table: pd.DataFrame) -> list[dict[str, str]]:
    """Of each column. If one plainly has the identifiers, the others are not searched."""
    wanted = set(features)
    plain = [2 * len(wanted.intersection(cells)) > len(wanted) for _, cells in table.items()]
    return [
        _matched(features, table[at]) if is_plain or not any(plain) else {}
        for at, is_plain in enumerate(plain)
    ]


def _matched(features: Sequence[str], identifiers: Iterable[str]) -> dict[str, str]:
    """The features' identifiers in the sheet. Another spelling counts if only one has it."""
    offered = set(identifiers) - {""}
    found = {name: name for name in features if name in offered}
    spellings = (_in_any_case,) * 2, (str.casefold, _as_r_spells), (_as_r_spells, str.casefold)
    for ours, theirs in spellings:
        if left := set(features) - found.keys():
            free = _by_spelling(offered - set(found.values()), theirs)
            found |= {
                name: free[key] for key, name in _by_spelling(left, ours).items() if key in free
            }
    return found


def _by_spelling(names: Iterable[str], spelling: Callable[[str], str]) -> dict[str, str]:
    alike = defaultdict(list)
    for name in names:
        alike[spelling(name)].append(name)
    return {key: each[0] for key, each in alike.items() if len(each) == 1}


def _most(matched: list[dict[str, str]]) -> int:
    return max(map(len, matched), default=0)


def _key_column(
    table: pd.DataFrame, matched: list[dict[str, str]], name: str, features: Sequence[str]
) -> int:
    if not (most := _most(matched)):
        raise ValueError(
            f"No column of {name} has the features' identifiers, such as {listing(features[:3])}. "
            "It needs one with these, and one with the names."
        )
    tied = [at for at, found in enumerate(matched) if len(found) == most]
    titled = [at for at in tied if _plain(table[at].iloc[0]) == "feature"]
    if not titled and any(not table[at][1:].equals(table[tied[0]][1:]) for at in tied):
        raise ValueError(
            f"The columns {listing(table.iloc[0, tied])} of {name} each hold the features' "
            "identifiers, in different rows. Call the right one 'feature'."
        )
    return (titled or tied)[0]


def _name_column(table: pd.DataFrame, key: int, name: str) -> int:
    """The only one that is called name; or else has that in its title; or else holds words."""
    titles = table.iloc[0].drop(key)
    words = [
        at
        for at in titles.index
        if any(
            cell.casefold() not in _NO_NAME and not looks_numeric(cell) for cell in table[at][1:]
        )
    ]
    described = description_column(pd.DataFrame(columns=titles.unique()))
    for candidates in (
        [at for at, title in titles.items() if _plain(title) == "name"],
        [at for at in words if "name" in _plain(titles[at])],
        [at for at in words if titles[at] != described],
        words,
    ):
        if len(candidates) == 1:
            return int(candidates[0])
        if candidates:
            break
    raise ValueError(
        f"It is not clear which column of {name} has the names: it has {listing(titles, 20)}. "
        "Call the right one 'name'."
    )
