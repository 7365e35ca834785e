"""A `Table` as an AnnData, and back."""

import json
import warnings
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._report.page import Files
from eelm_bio._slots import filled
from eelm_bio._slots.lookup import dense_matrix, loaded, stored_matrix
from eelm_bio._slots.names import SHRUNK, UNCONFIRMED

from .formats.table import FORMAT_VERSION, Axis, Fills, Layout, Origin, Table
from .text.cells import as_column

KEY = "eelm_io"


def _record(origin: Origin) -> dict[str, Any]:
    record = {
        name: np.array(value, dtype=object) if isinstance(value, list) else value
        for name, value in asdict(origin).items()
    }
    return record | {"format_version": FORMAT_VERSION}


def inherit_origin(groups: AnnData, features: AnnData) -> None:
    """A roll-up is written as a plain table with its annotations, and never over its source."""
    origin = replace(origin_of(features), annotations=list(map(str, groups.var)), level="")
    groups.uns[KEY] = _record(replace(origin, samples_in="columns"))


def to_anndata(table: Table) -> AnnData:
    record = _record(table.origin)
    if table.layout is not None:
        record["layout"] = table.layout.to_json()
    obs, var = as_frame(table.samples, categories=True), as_frame(table.features, categories=False)
    with warnings.catch_warnings():
        # Repeated names are the table's own; the summary counts them.
        warnings.filterwarnings("ignore", ".* names are not unique")
        adata = AnnData(table.values, obs=obs, var=var, uns={KEY: record})
    if table.unconfirmed is not None:
        adata.layers[UNCONFIRMED] = table.unconfirmed
    if (fills := table.fills) is not None:
        filled.restore_fill(adata, fills.key, fills.mask, fills.sd, verified=fills.verified)
    if SHRUNK in adata.var or (fills is not None and fills.shrunk):
        adata.var[SHRUNK] = True
    return adata


def as_frame(axis: Axis, categories: bool) -> pd.DataFrame:
    """Text with missing values can be saved only as categories."""
    columns = {
        key: pd.Categorical(values, axis.categories.get(key))
        if values.dtype == object and (categories or None in values.tolist())
        else values
        for key, values in axis.fields.items()
    }
    return pd.DataFrame(columns, index=pd.Index(axis.names))


def origin_of(adata: AnnData) -> Origin:
    stored = adata.uns.get(KEY, {})
    if stored.get("format_version", 0) > FORMAT_VERSION:
        raise ValueError(
            f"uns[{KEY!r}] was written by a later release of eelm_bio. Upgrade, or delete it."
        )
    known = {each.name: stored[each.name] for each in fields(Origin) if each.name in stored}
    if stored.get("format_version") == 1:
        sheets = json.loads(str(stored["layout"])).get("other_sheets", [])
        known["other_sheets"] = [name for name in sheets if filled.key_of(name) is None]
    return Origin(**{name: np.asarray(value).tolist() for name, value in known.items()})


def files_of(adata: AnnData, given: Files | None) -> Files:
    """For a page: the files that the data were read from, and any that are `given`."""
    stored = adata.uns.get(KEY, {})
    roles = {"Data": "file", "Sample sheet": "sample_sheet", "Feature sheet": "feature_sheet"}
    return {role: stored[key] for role, key in roles.items() if stored.get(key)} | dict(given or {})


def from_anndata(adata: AnnData, layer: str | None) -> Table:
    """`X` or a layer, with the mask of whatever fills it holds."""
    origin, stored = origin_of(adata), adata.uns.get(KEY, {})
    layout = None
    if "layout" in stored:
        layout = Layout.from_json(str(stored["layout"]), stored["format_version"])
    values = stored_matrix(adata, layer)
    # Masks become 0 and 1, and integers keep every digit.
    if type(values) is np.ndarray and values.dtype.kind in "biu":
        values = values.view(np.uint8) if values.dtype == bool else values
    else:
        values = np.asarray(dense_matrix(adata, layer))
    keys = filled.imputation_keys(adata)
    ours = {name(key) for key in keys for name in (filled.count_name, filled.batch_key_name)}
    samples, features = (_axis(loaded(frame), ours) for frame in (adata.obs, adata.var))
    fills = _fills(adata, layer)
    if fills.shrunk if fills else layer is None and filled.is_marked_shrunk(adata):
        # In the table itself, this outlasts the files beside it.
        features.fields[SHRUNK] = as_column(pd.Series(True, adata.var.index))
        origin = replace(origin, annotations=list(dict.fromkeys([*origin.annotations, SHRUNK])))
    return Table(values, samples, features, origin, layout, fills)


def _axis(frame: pd.DataFrame, ours: set[str]) -> Axis:
    columns = {str(key): as_column(values) for key, values in frame.items() if key not in ours}
    return Axis(list(map(str, frame.index)), columns)


def _fills(adata: AnnData, layer: str | None) -> Fills | None:
    filled.check_mask_is_kept(adata, layer)
    key = filled.imputation_key(adata, layer)
    if key is None or (layer is not None and layer not in filled.data_layers(adata)):
        return None
    mask, shrunk = filled.filled_in(adata, layer), filled.holds_shrunk(adata, layer)
    if layer != key and not mask.any() and not shrunk:
        return None
    sd = filled.error_bars(adata, layer)
    verified = sd is not None and filled.has_only_own_fills(adata, layer)
    return Fills(key, np.asarray(mask), sd, verified, shrunk=shrunk)
