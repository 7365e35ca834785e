"""The rows of a search engine's table that are no proteins of the sample."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from eelm_bio._core.arrays import Bools
from eelm_bio.io.text.cells import as_text
from eelm_bio.io.text.options import squashed

# For each flag: the columns that mark it, and how a database's entries begin.
_SIGNS = {
    "decoy": (
        re.compile(r"c?(reverse|(eg)?(is)?decoy)|optglobal.*decoy(hit|peptide)"),
        re.compile(r"^(REV__|rev_|DECOY_|decoy_)"),
    ),
    "contaminant": (
        re.compile(r"c?(potential|is)?contaminant"),
        re.compile(r"(?i)(^|;\s*|\|)(CON__|Cont_|cRAP|contam(inant)?_)"),
    ),
}
FLAGS = tuple(_SIGNS)


def is_true(cell: str) -> bool:
    # Excel may have turned "+" into "'+".
    return "+" in cell or cell.strip().upper() in ("TRUE", "1")


def set_flags(fields: Mapping[str, np.ndarray]) -> list[str]:
    """The flags that some feature has."""
    return [flag for flag in FLAGS if flag in fields and fields[flag].any()]


def flags(fields: Mapping[str, np.ndarray], proteins: Iterable[str]) -> dict[str, Bools]:
    """By the engine's own columns, or where it has none, by the proteins' names."""
    proteins, found = list(proteins), {}
    for flag, (column, prefix) in _SIGNS.items():
        marks = [cells for key, cells in fields.items() if column.fullmatch(squashed(key))]
        if marks:
            found[flag] = np.any([list(map(is_true, as_text(cells))) for cells in marks], axis=0)
        else:
            found[flag] = np.array([prefix.search(name) is not None for name in proteins], bool)
    return found
