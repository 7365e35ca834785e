"""What a reader calls features and groups. A name is chosen here, and never shortened."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Ints
from eelm_bio._core.differential.groups import as_groups
from eelm_bio._core.differential.terms import as_factor, level_name
from eelm_bio._runtime.messages import listing, option

# Headers as the producers write them, in lower case and without punctuation. The first one wins.
_SYMBOL_COLUMNS = (
    "featurename",
    *("genesymbol", "genesymbols", "genenames", "genename", "pggenes", "genes", "gene", "symbol"),
    *("hugosymbol", "hgncsymbol", "entrezgenesymbol", "ucscrefgenename", "assay", "proteingene"),
    *("metabolitename", "metaboliteidentification", "biochemical", "chemicalname"),
)
_DESCRIPTION_COLUMNS = (
    *("firstproteindescription", "proteinnames", "pgproteindescriptions", "proteindescription"),
    *("description", "genetitle", "targetfullname", "fastaheaders"),
)
_HEADER_SYMBOL = re.compile(r" GN=([^\s;]+)")
_HEADER_NAME = re.compile(r"(?:^|;)>?(?:(?:sp|tr)\|\S+ )?([^;]+?) OS=")
_NO_GROUP, _NO_NAME = "no value", "(no name)"
_MOST_COMBINATIONS = 12


def symbol_column(var: pd.DataFrame, gene_symbols: str | bool | None = None) -> str | None:
    """The column that was named; by default one known to hold symbols; none for False."""
    if not isinstance(gene_symbols, str):
        return None if gene_symbols is False else _known_column(var, _SYMBOL_COLUMNS)
    if gene_symbols not in var.columns:
        raise KeyError(
            f"{option('gene_symbols', gene_symbols)} is no column. "
            f"There are: {listing(var.columns, 20)}."
        )
    return gene_symbols


def description_column(var: pd.DataFrame) -> str | None:
    return _known_column(var, _DESCRIPTION_COLUMNS)


def _known_column(var: pd.DataFrame, known: tuple[str, ...]) -> str | None:
    # Perseus marks a column of text with "T: ".
    text = [name for name, dtype in var.dtypes.items() if dtype.kind not in "biuf"]
    plain = {re.sub(r"^t: |[\W_]", "", str(name).lower()): name for name in reversed(text)}
    return next((plain[name] for name in known if name in plain), None)


def texts(column: pd.Series) -> list[str]:
    """With "" where there is no value."""
    return [str(text).strip() for text in column.astype(object).where(column.notna(), "")]


def feature_symbols(var: pd.DataFrame, gene_symbols: str | bool | None = None) -> list[str]:
    """With "" where there is none. Some exports have them only as the GN= of UniProt's headers."""
    if (column := symbol_column(var, gene_symbols)) is not None:
        return texts(var[column])
    if gene_symbols is False or (column := description_column(var)) is None:
        return [""] * len(var)
    return [";".join(dict.fromkeys(_HEADER_SYMBOL.findall(text))) for text in texts(var[column])]


def feature_labels(var: pd.DataFrame, gene_symbols: str | bool | None = None) -> list[str]:
    """Each row's symbol, or else its identifier; and both where other features have that symbol.

    >>> feature_labels(pd.DataFrame({"symbol": ["TP53", "Unknown", "Unknown", None]}, [*"abcd"]))
    ['TP53', 'Unknown (b)', 'Unknown (c)', 'd']
    """
    pairs = list(zip(feature_symbols(var, gene_symbols), map(str, var.index), strict=True))
    counts = Counter(symbol for symbol, _ in set(pairs))
    return [
        f"{symbol} ({name})"
        if counts[symbol] > 1 and symbol not in ("", name)
        else symbol or name or _NO_NAME
        for symbol, name in pairs
    ]


def descriptions(var: pd.DataFrame) -> list[str]:
    """As given, but of UniProt's headers only the proteins' names."""
    column = description_column(var)
    given = [""] * len(var) if column is None else texts(var[column])
    return ["; ".join(dict.fromkeys(_HEADER_NAME.findall(text))) or text for text in given]


def group_codes(column: pd.Series) -> tuple[Ints, list[str]]:
    """Codes and names of the groups, in the test's order. Samples in none make a last one."""
    factor = as_factor(column)
    names, codes = [*map(level_name, factor.categories)], factor.codes.astype(int)
    return np.where(codes < 0, len(names), codes), names + [_NO_GROUP] * bool((codes < 0).any())


def is_named_in(column: object, formula: str) -> bool:
    return re.search(rf"(?<![\w.]){re.escape(str(column))}(?![\w.])", formula) is not None


def sample_groups(
    sheet: pd.DataFrame, groupby: str | None, settings: Mapping[str, Any]
) -> pd.Series:
    """The groups that were compared, or else combinations of the design's factors."""
    if groupby is not None:
        groups = as_groups(sheet[groupby]) if settings["reference"] == "negative" else None
        return sheet[groupby] if groups is None else groups
    combined = pd.Series("", sheet.index)
    blocks = settings.get("batch_key"), settings.get("replicate_key")
    for name, column in sheet.items():
        if is_named_in(name, settings["design"]) and name not in blocks:
            codes, levels = group_codes(column)
            finer = (combined + ", " + np.array(levels, object)[codes]).str.removeprefix(", ")
            if 1 < finer.nunique() <= min(_MOST_COMBINATIONS, len(sheet) // 2):
                combined = finer
    return combined.rename("group")
