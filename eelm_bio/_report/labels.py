"""Names that a reader knows and that fit in a plot: gene symbols, and paths cut short."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Ints
from eelm_bio._core.differential.groups import as_groups
from eelm_bio._core.differential.terms import as_factor, level_name
from eelm_bio._runtime.messages import listing, option

# Headers as the producers write them, in lower case and without punctuation. The first one wins.
_SYMBOL_COLUMNS = (
    *("genesymbol", "genesymbols", "genenames", "genename", "pggenes", "genes", "gene", "symbol"),
    *("hugosymbol", "hgncsymbol", "entrezgenesymbol", "ucscrefgenename", "featurename", "assay"),
    "proteingene",
    *("metabolitename", "metaboliteidentification", "biochemical", "chemicalname"),
)
_DESCRIPTION_COLUMNS = (
    *("firstproteindescription", "proteinnames", "pgproteindescriptions", "proteindescription"),
    *("description", "genetitle", "targetfullname", "fastaheaders"),
)
_HEADER_SYMBOL = re.compile(r" GN=([^\s;]+)")
_HEADER_FIELDS = re.compile(r"^>?(sp|tr)\|\S+ | OS=.*")
_NO_GROUP = "no value"
_MOST_COMBINATIONS = 12
LONGEST_IN_TABLES = 40  # Characters of a sample's name.
_SHORT = 22  # Characters. Longer names lose what they all share.
_WORD = re.compile(r"[^\W_]+|.", re.DOTALL)
_SEPARATORS = " _-./\\"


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
    """Each row's symbol, or else its identifier. Of a protein group's, the first stands for all."""
    return [
        (symbol or str(name)).partition(";")[0] or str(name)
        for symbol, name in zip(feature_symbols(var, gene_symbols), var.index, strict=True)
    ]


def descriptions(var: pd.DataFrame) -> list[str]:
    """The first of each row, without the accession and the fields of a UniProt header."""
    column = description_column(var)
    given = [""] * len(var) if column is None else texts(var[column])
    return [_HEADER_FIELDS.sub("", text.lstrip(";").partition(";")[0]) for text in given]


def group_codes(column: pd.Series) -> tuple[Ints, list[str]]:
    """Codes and names of the groups, in the test's order. Samples in none make a last one."""
    factor = as_factor(column)
    names, codes = [*map(level_name, factor.categories)], factor.codes.astype(int)
    return np.where(codes < 0, len(names), codes), names + [_NO_GROUP] * bool((codes < 0).any())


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
        named = re.search(rf"(?<![\w.]){re.escape(str(name))}(?![\w.])", settings["design"])
        if named and name not in blocks:
            codes, levels = group_codes(column)
            finer = (combined + ", " + np.array(levels, object)[codes]).str.removeprefix(", ")
            if 1 < finer.nunique() <= min(_MOST_COMBINATIONS, len(sheet) // 2):
                combined = finer
    return combined.rename("group")


def elided(text: str, most: int) -> str:
    """With the middle left out, since names tend to differ at either end."""
    if len(text) <= most:
        return text
    return text[: most // 2] + "…" + text[len(text) - (most - 1) // 2 :]


def short_names(names: Iterable[object], most: int = _SHORT) -> list[str]:
    """Names of at most about `most` characters, which differ wherever the given ones do.

    >>> short_names(["D:/runs/2024_plasma_DIA_ctrl_1.raw", "D:/runs/2024_plasma_DIA_case_1.raw"])
    ['ctrl_1', 'case_1']
    """
    given = [str(name) for name in names]
    distinct = short = list(dict.fromkeys(given))
    for cut in (_without_folders, _without_shared_ends, _without_shared_words):
        if len(short) > 1 and max(map(len, short)) > min(most, _SHORT):
            shorter = cut(short)
            short = shorter if len(set(shorter) - {""}) == len(short) else short
    short = [elided(name, most) for name in short]
    counts = Counter(short)
    short = [name if counts[name] == 1 else f"{name} #{at + 1}" for at, name in enumerate(short)]
    return list(map(dict(zip(distinct, short, strict=True)).__getitem__, given))


def _without_folders(names: list[str]) -> list[str]:
    """A slash alone, as in "IFN/TNF treated", makes no path."""
    return [re.sub(r"^.*[/\\](?=[^/\\]+\.[A-Za-z]\w*$)", "", name) for name in names]


def _without_shared_ends(names: list[str]) -> list[str]:
    words = [_WORD.findall(name) for name in names]
    start = len(_shared_start(words))
    ending = "".join(reversed(_shared_start([each[start:][::-1] for each in words])))
    # A number alone says too little: keep the word before it, and a replicate's number after it.
    if start >= 2 and all("".join(each[start : start + 1]).isdigit() for each in words):
        start -= 2
    ending = re.sub(r"^[\W_]\d{1,2}(?!\d)", "", ending)
    return ["".join(each[start:]).removesuffix(ending).strip(_SEPARATORS) for each in words]


def _shared_start(words: list[list[str]]) -> list[str]:
    places = zip(*words, strict=False)
    return [place[0] for place in takewhile(lambda place: len(set(place)) == 1, places)]


def _without_shared_words(names: list[str]) -> list[str]:
    words = [[word for word in _WORD.findall(name) if word not in _SEPARATORS] for name in names]
    shared = set.intersection(*map(set, words))
    if not shared:
        return names
    return ["_".join(word for word in each if word not in shared) for each in words]
