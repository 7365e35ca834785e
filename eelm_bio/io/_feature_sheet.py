"""Readable names for the features, from a sheet that has a row for each."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from eelm_bio._report.labels import feature_symbols, symbol_column
from eelm_bio._runtime.messages import listing

from .text import limits
from .text.cells import as_name, looks_numeric
from .text.head import distinct_cells
from .text.options import ReadOptions
from .text.sources import open_book

COLUMN = "feature_name"
_NAME_TITLES = ("name", "label", "compound", "compoundname", "metabolite", "annotation")
_NO_NAME = ("", "NA", "#N/A")


def name_features(adata: AnnData, path: Path, encoding: str) -> str:
    """Set `var["feature_name"]`, and say what was taken. Features that the sheet does not name
    keep their symbols."""
    limits.check(path, path.stat().st_size, limits.SAMPLE_SHEET_BYTES, "bytes in a feature sheet")
    features = [*map(str, adata.var_names)]
    spelling = _loosely if len({*map(_loosely, features)}) == len({*features}) else str
    wanted = {*map(spelling, features)}
    with open_book(path, ReadOptions(encoding=encoding)) as book:
        tables = [
            pd.DataFrame(
                [[*map(as_name, row.cells)] for row in sheet.rows() if distinct_cells(row) > 1]
            )
            for sheet in book.filled(book.offered)
        ]
    table = max(tables, key=lambda each: max(_matches(each, wanted, spelling), default=0)).fillna(
        ""
    )
    key = _key_column(table, wanted, spelling, path.name, features)
    at = _name_column(table, key, path.name)
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for feature, name in zip(table[key], table[at], strict=True):
        if name not in _NO_NAME:  # A feature may have several rows, one for each candidate.
            names[spelling(feature)][name] = None
    found = ["; ".join(names.get(spelling(feature), ())) for feature in features]
    earlier = feature_symbols(adata.var)
    adata.var[COLUMN] = [new or old for new, old in zip(found, earlier, strict=True)]
    return (
        f"{path.name} names {sum(map(bool, found)):,} of the {len(features):,} features, "
        f"by its columns {table[key].iloc[0]!r} and {table[at].iloc[0]!r}"
    )


def _loosely(name: str) -> str:
    """Without what R does to a name, and in any letter case."""
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]", ".", name.casefold()))


def _matches(table: pd.DataFrame, wanted: set[str], spelling: Callable[[str], str]) -> list[int]:
    return [len(wanted & {*map(spelling, cells.dropna().unique())}) for _, cells in table.items()]


def _key_column(
    table: pd.DataFrame,
    wanted: set[str],
    spelling: Callable[[str], str],
    name: str,
    features: Sequence[str],
) -> int:
    counts = _matches(table, wanted, spelling)
    if not any(counts):
        raise ValueError(
            f"No column of {name} has the features' identifiers, such as {listing(features[:3])}. "
            "It needs one with these, and one with the names."
        )
    tied = [at for at, count in enumerate(counts) if count == max(counts)]
    titled = [at for at in tied if table[at].iloc[0].casefold() == "feature"]
    if not titled and any(not table[at][1:].equals(table[tied[0]][1:]) for at in tied):
        raise ValueError(
            f"The columns {listing(table.iloc[0, tied])} of {name} each hold the features' "
            "identifiers, in different rows. Call the right one 'feature'."
        )
    return (titled or tied)[0]


def _name_column(table: pd.DataFrame, key: int, name: str) -> int:
    titles = table.iloc[0].drop(key)
    plain = titles.str.casefold().str.replace(r"[\W_]", "", regex=True)
    known = symbol_column(pd.DataFrame(columns=titles.unique()))
    candidates = [*plain.index[plain == "name"], *titles.index[titles == known]]
    candidates += [at for title in _NAME_TITLES for at in plain.index[plain == title]]
    if candidates:
        return int(candidates[0])
    words = [
        at
        for at in titles.index
        if any(cell not in _NO_NAME and not looks_numeric(cell) for cell in table[at][1:])
    ]
    if len(words) != 1:
        raise ValueError(
            f"It is not clear which column of {name} has the names: it has {listing(titles, 20)}. "
            "Call the right one 'name'."
        )
    return int(words[0])
