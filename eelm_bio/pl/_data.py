"""What the plots take from an AnnData."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.values import ValueType
from eelm_bio._report.labels import feature_symbols, group_codes, symbol_column
from eelm_bio._runtime.messages import listing, option
from eelm_bio._slots.filled import filled_in, measured_matrix
from eelm_bio._slots.lookup import column, dense_matrix, feature_mask
from eelm_bio._slots.values import value_type_of


def shown_type(adata: AnnData, layer: str | None, **options: Any) -> ValueType:
    """What the tools take the numbers to be. They have warned of any markers, so a plot does not.

    `options` are the plot's `scale` or `missing_values`.
    """
    return value_type_of(adata, layer, features=feature_mask(adata, None), quiet=True, **options)


def measured_cells(adata: AnnData, layer: str | None, value_type: ValueType) -> Floats:
    """With NaN at every gap, filled or not, and at what cannot be drawn."""
    return _drawable(value_type.with_gaps(measured_matrix(adata, layer)))


def completed_cells(
    adata: AnnData, layer: str | None, value_type: ValueType
) -> tuple[Floats, Bools]:
    """The values with their fills, NaN at the gaps that are left; and which are the fills."""
    filled = filled_in(adata, layer)
    values = np.where(filled, dense_matrix(adata, layer), measured_cells(adata, layer, value_type))
    return _drawable(values), filled


def _drawable(values: Floats) -> Floats:
    return np.where(np.isinf(values), np.nan, values)


def groups(adata: AnnData, groupby: str | None) -> tuple[Ints, list[str]]:
    """Codes and names. Without `groupby`, one group that has no name."""
    if groupby is None:
        return np.zeros(adata.n_obs, int), [""]
    return group_codes(column(adata.obs, groupby, "obs"))


def find_features(var: pd.DataFrame, features: Any, gene_symbols: str | bool | None) -> Ints:
    """The rows with these identifiers or else symbols, once each; or those where a mask is True."""
    if isinstance(features, pd.DataFrame):
        features = features.index
    wanted = [features] if isinstance(features, str) else list(features)
    if len(wanted) == len(var) and all(isinstance(each, bool | np.bool_) for each in wanted):
        return np.flatnonzero(wanted)
    symbols = symbol_column(var, gene_symbols)
    identifiers = [*map(str, var.index)]
    known = _rows_by_name(identifiers) | _rows_by_name(feature_symbols(var, gene_symbols))
    known |= _rows_by_name(identifiers, split=False)
    if unknown := [name for name in wanted if str(name) not in known]:
        among = "var_names" + ("" if symbols is None else f" or in the column {symbols!r}")
        raise KeyError(
            f"There is no feature {listing(unknown)} in {among}. The first are "
            f"{listing(var.index, 4)}. To look in another column, pass it as "
            f"{option('gene_symbols')}."
        )
    return np.array([*dict.fromkeys(row for name in wanted for row in known[str(name)])], int)


def _rows_by_name(names: Iterable[str], split: bool = True) -> dict[str, list[int]]:
    """A protein group, such as "P1;P2", also answers to each of its members."""
    rows = defaultdict(list)
    for row, name in enumerate(names):
        for each in {name, *(name.split(";") if split else ())}:
            rows[each].append(row)
    rows.pop("", None)
    return dict(rows)
