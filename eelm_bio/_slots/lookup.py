"""Look things up in an AnnData, with errors that list what it has."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.arrays import Bools, Floats, as_floats
from eelm_bio._core.matching import joined_by_name
from eelm_bio._core.selection import FLAGS, as_selection
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import listing, option


def check_anndata(adata: object, estimator: str = "one of the estimators") -> None:
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"Expected an AnnData, not {type(adata).__name__}. "
            f"Wrap it with anndata.AnnData(matrix), or use {estimator}."
        )


def check_key(key_added: object) -> None:
    if not isinstance(key_added, str) or not key_added or "/" in key_added:
        raise ValueError(
            f"{option('key_added', key_added)} cannot be saved. Use a name without '/'."
        )


def layer_or_x(adata: AnnData, layer: str | None) -> str | None:
    """None for `X`, which users may also ask for as "X"."""
    return None if layer == "X" and "X" not in adata.layers else layer


def stored_matrix(adata: AnnData, layer: str | None) -> Any:
    """`X` or a layer as it is stored: dense, sparse, on disk or lazy."""
    layer = layer_or_x(adata, layer)
    layers = [name for name in adata.layers if name is not None]
    if layer is not None and layer not in layers:
        raise KeyError(f"There is no layer {layer!r}. The layers are: {listing(layers, 20)}.")
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise ValueError(
            f"X is empty. Pass {option('layer')}; the layers are: {listing(layers, 20)}."
        )
    return matrix


def loaded(matrix: Any) -> Any:
    """A sparse matrix or a table on disk, read. NumPy reads a dense matrix by itself."""
    if hasattr(matrix, "to_memory") and hasattr(matrix, "group"):
        size = matrix.group["data"].shape[0] * (matrix.dtype.itemsize + 4)
        remedy = f"Impute it with {option('output')} and {option('max_memory')}."
        require_memory(size, "Reading the sparse matrix", remedy)
    return matrix.to_memory() if hasattr(matrix, "to_memory") else matrix


def dense_matrix(adata: AnnData, layer: str | None) -> Floats:
    """`X` or a layer as floats in memory. It may alias the AnnData's own: never write."""
    matrix = loaded(stored_matrix(adata, layer))
    return as_floats(matrix.compute() if hasattr(matrix, "compute") else matrix)


def column(table: pd.DataFrame, key: str, where: str) -> pd.Series:
    if key not in table.columns:
        raise KeyError(f"{where} has no column {key!r}. It has: {listing(table.columns, 20)}.")
    return table[key]


def feature_mask(adata: AnnData, mask_var: Any) -> Bools:
    """The features to use: a boolean column of `var`, a boolean array, or all but the flagged."""
    if mask_var is None:
        return as_selection(unflagged_features(adata), adata.n_vars, "var")
    return _selection(adata.var, mask_var, "var")


def unflagged_features(adata: AnnData) -> Bools:
    """All but the decoys and contaminants, which readers flag in boolean columns of `var`."""
    flags = [loaded(adata.var)[name] for name in FLAGS if name in adata.var]
    marked = [each.to_numpy(bool, na_value=False) for each in flags if each.dtype.kind == "b"]
    return ~np.any([np.zeros(adata.n_vars, bool), *marked], axis=0)


def sample_mask(adata: AnnData, mask_obs: Any) -> Bools | None:
    """The samples to use: a boolean column of `obs` or a boolean array. None stands for all."""
    return None if mask_obs is None else _selection(adata.obs, mask_obs, "obs")


def _selection(table: pd.DataFrame, given: Any, axis: str) -> Bools:
    if isinstance(given, str):
        return as_selection(column(table, given, axis), len(table.index), axis, is_column=True)
    given = joined_by_name(given, table.index, f"mask_{axis}")
    return as_selection(given, len(table.index), axis)


def copied(adata: AnnData) -> AnnData:
    """What is on disk cannot be copied, only read. Dask arrays stay lazy."""
    on_disk = adata.isbacked or any(
        matrix is not None and not hasattr(matrix, "copy")
        for matrix in (adata.X, *adata.layers.values())
    )
    return adata.to_memory(copy=True) if on_disk else adata.copy()
