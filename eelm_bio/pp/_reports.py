"""Read a file for a test or a fill: a long report's precursors are rolled up on the way."""

from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from eelm_bio._runtime.messages import option
from eelm_bio._slots.aggregation import KEY
from eelm_bio._slots.names import PRECURSOR
from eelm_bio.io._read import read_and_describe
from eelm_bio.io.text.files import PathLike
from eelm_bio.io.text.options import ReadOptions

from ._aggregate_features import aggregate_features


def read_rolled_up(
    path: PathLike,
    options: ReadOptions,
    sample_sheet: PathLike | None,
    name: str | None,
    **settings: Any,
) -> tuple[AnnData, str]:
    """The AnnData, and a few lines on what was done. `settings` are those of the roll-up."""
    adata, said, key = read_and_describe(path, replace(options, roll_up=True), sample_sheet, name)
    if not key:
        return adata, said
    for field in ("Fraction", "R.Fraction"):
        if field in adata.obs and adata.obs[field].nunique() > 1:
            raise ValueError(
                f"The runs are fractions, by their {field!r}, and a protein's values in those "
                "would count as replicates. Merge each sample's fractions first, or pass "
                f"{option('roll_up', False)} to take the report as it is."
            )
    if PRECURSOR in adata.var:  # One that is listed under two proteins is still one of its peptide.
        adata._inplace_subset_var(np.asarray(~adata.var.duplicated([PRECURSOR, key])))
    groups = aggregate_features(adata, key, **settings)
    record, level = groups.uns[KEY], (options.level or "protein").lower()
    return groups, (
        f"{said}\nRolled {record['n_used']:,} {record['unit']} up to {groups.n_vars:,} {level}s, "
        f"by {key!r}. {option('level')} chooses other features, and {option('roll_up', False)} "
        "takes the report's own quantities."
    )
