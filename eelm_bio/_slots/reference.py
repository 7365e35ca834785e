"""A reference cohort as an AnnData, and the features that it adds to new samples."""

import warnings
from copy import deepcopy
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.arrays import Floats, float_type
from eelm_bio._core.impute import Options
from eelm_bio._core.impute.reference import Alignment
from eelm_bio._core.values import ValueType

from .filled import count_name, imputation_keys
from .lookup import feature_mask
from .values import measured_values

# `pp.match_features` leaves this column of var empty for the features that it has put in.
_MATCHED_NAME = "matched_name"


def aligned(
    adata: AnnData, reference: AnnData, layer: str | None, features: Any, options: Options
) -> tuple[Floats, ValueType, Alignment]:
    """The reference's measured values, from `layer` if it has that; their type; and the match."""
    names, usable = reference.var_names, feature_mask(reference, None)
    values, value_type = measured_values(
        reference,
        layer if layer in reference.layers else None,
        scale=options.scale,
        missing_values=options.missing_values,
        features=usable,
    )
    placeholders = None
    if _MATCHED_NAME in adata.var:
        placeholders = np.asarray(adata.var[_MATCHED_NAME] == "")
    alignment = Alignment.of(adata.var_names, names, values, usable, features, placeholders)
    return values, value_type, alignment


def with_added_features(adata: AnnData, names: pd.Index) -> AnnData:
    """A copy in memory that ends in these features, with no value."""
    adata, shape = adata.to_memory(), (adata.n_obs, len(names))

    def blank(matrix: Any) -> Any:
        if matrix.dtype == bool:
            return np.zeros(shape, bool)
        return np.full(shape, np.nan, float_type(matrix.dtype))

    var = pd.DataFrame(index=names.rename(adata.var_names.name))
    for name in adata.var.select_dtypes(bool):
        var[name] = False
    for name in {count_name(key) for key in imputation_keys(adata)} & set(adata.var):
        var[name] = 0
    for name in adata.var.select_dtypes(["object", "string"]):  # Text with NaN cannot be saved.
        var[name] = pd.Series("", var.index, adata.var[name].dtype)
    layers = {name: blank(layer) for name, layer in adata.layers.items() if name is not None}
    more = AnnData(None if adata.X is None else blank(adata.X), adata.obs[[]], var, layers=layers)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")  # They were so before.
        both = ad.concat([adata, more], axis=1, join="outer", merge="first", pairwise=True)
    both.uns = deepcopy(dict(adata.uns))
    if adata.raw is not None:
        both.raw = adata.raw.to_adata()
    return both
