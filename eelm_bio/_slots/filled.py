"""The one owner of which cells of an AnnData were filled, and of the slots that say so.

`_core/provenance` has the rule. Here `layer=None` stands for `X`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._core.provenance import (
    KEPT,
    FillRecord,
    Provenance,
    as_mask,
    checksum,
    equal_values,
    is_first_newer,
)
from eelm_bio._core.tiles import ALL, Tiling, dense_tile, stored_tile
from eelm_bio._runtime.messages import listing, option, term

from .lookup import dense_matrix, layer_or_x, loaded, stored_matrix
from .names import (
    DEFAULT_KEY,
    EARLIER,
    N_FEATURES,
    SE,
    SHRUNK,
    UNCONFIRMED,
    VALUES_KEY,
    batch_key_name,
    count_name,
    key_of,
    mask_name,
    sd_name,
)
from .names import layer_names as layer_names

_FEW_GAPS = 0.05


def report_of(adata: AnnData, key: str | None) -> Mapping[str, Any]:
    """Empty after `anndata.concat`, and partial for a table that was read back."""
    report = adata.uns.get(key)
    return report if isinstance(report, Mapping) else {}


def imputation_keys(adata: AnnData) -> list[str]:
    """The default first. A layer of the user's, such as "qc_mask", is none of ours."""
    layers = [name for name in adata.layers if name is not None]
    keys = [
        key
        for key in dict.fromkeys(filter(None, map(key_of, layers)))
        if mask_name(key) in layers
        and (
            key == DEFAULT_KEY
            or sd_name(key) in layers
            or count_name(key) in adata.obs
            or {"n_filled", "provenance"} & set(report_of(adata, key))
        )
    ]
    return sorted(keys, key=lambda key: (key.count(EARLIER), key != DEFAULT_KEY))


def imputation_key(adata: AnnData, layer: str | None = None) -> str | None:
    """The `key_added` of the imputation that `layer` holds, or else of the first one stored."""
    keys = imputation_keys(adata)
    return layer if layer in keys else next(iter(keys), None)


def data_layers(adata: AnnData) -> list[str]:
    """All layers but the masks, the sds, and what a roll-up's values rest on."""
    keys, others = imputation_keys(adata), (None, UNCONFIRMED, *support_layers(adata))
    return [name for name in adata.layers if name not in others and key_of(name) not in keys]


def support_layers(adata: AnnData) -> tuple[str, ...]:
    return (SE, N_FEATURES) if SE in adata.layers and N_FEATURES in adata.layers else ()


def check_is_data(adata: AnnData, layer: str | None) -> None:
    if layer is not None and key_of(layer) in imputation_keys(adata):
        raise ValueError(
            f"{option('layer', layer)} describes the filled cells, and holds no data. "
            f"The layers with data are: {listing(data_layers(adata), 20)}."
        )


def provenance_of(adata: AnnData, layer: str | None, matrix: Any = None) -> Provenance:
    """It reads nothing until it is asked, so it serves matrices on disk and on Dask too.

    `matrix` is `layer`, if that has been loaded.
    """
    check_mask_is_kept(adata, layer)
    layers = adata.layers
    records = [
        FillRecord(
            layers[mask_name(key)], None if key == layer else layers.get(key), report_of(adata, key)
        )
        for key in imputation_keys(adata)
    ]
    return Provenance(stored_matrix(adata, layer) if matrix is None else matrix, records)


def check_mask_is_kept(adata: AnnData, layer: str | None) -> None:
    """Stop if the gaps that were filled are closed in this matrix, and the fill's layers are gone.

    `raw.to_adata()` loses the layers, as does a new AnnData around the completed matrix. The counts
    of filled cells outlast both. A mask that was deleted alone is the user's word, and stands.
    """
    tables = {"obs": adata.obs, "var": adata.var}
    ending = count_name("")
    columns = {str(name) for table in tables.values() for name in table.columns}
    for name in sorted(name for name in columns if name.endswith(ending)):
        key = name.removesuffix(ending)
        if any(each in adata.layers for each in layer_names(key)):
            continue
        counts = {
            at: pd.to_numeric(loaded(table)[name].astype(object), errors="coerce").fillna(0)
            for at, table in tables.items()
            if name in table.columns
        }
        had_fills = [
            np.asarray(counts.get(at, np.ones(len(table.index)))) > 0
            for at, table in tables.items()
        ]
        n_gaps = _count_gaps(stored_matrix(adata, layer), _markers_of(adata, key), *had_fills)
        # A subset of the unfilled matrix has fewer gaps than were counted. That is likely only
        # where it is known which features were filled, or that this `var` is older than the fill.
        share = _FEW_GAPS if "var" in counts or report_of(adata, key) else 1
        if n_gaps < share * min(each.sum() for each in counts.values()):
            raise ValueError(
                f"The column {name!r} shows that gaps in these data were filled, but the mask "
                f"{mask_name(key)!r} is gone, so the fills would count as measurements. Use the "
                "object that was filled, or the data with their gaps. If this matrix holds no "
                f"fills, delete that column from {' and '.join(map(term, counts))}."
            )


def _markers_of(adata: AnnData, key: str) -> Floats:
    """The numbers that an imputation took for gaps, whether it was told or found them."""
    found = report_of(adata, VALUES_KEY).get("markers", ())
    return np.append(FillRecord(None, None, report_of(adata, key)).markers, found)


def _count_gaps(matrix: Any, markers: Floats, rows: Bools, columns: Bools) -> int:
    """In these samples and features. A feature with no value is never filled, and has none."""
    counts, has_value = np.zeros(len(columns), int), np.zeros(len(columns), bool)
    for _, samples, features in Tiling.of(matrix):
        tile = dense_tile(matrix, samples, features)
        gaps = np.isnan(tile) | np.isin(tile, markers.astype(tile.dtype))
        counts[features] += gaps[rows[samples]].sum(axis=0)
        has_value[features] |= ~gaps.all(axis=0)
    return int(counts[columns & has_value].sum())


def filled_in(adata: AnnData, layer: str | None) -> Bools:
    """The cells of this matrix that hold a fill, under any key and after any transform."""
    return provenance_of(adata, layer).filled()


def has_only_own_fills(adata: AnnData, layer: str | None) -> bool:
    """Whether each filled cell provably holds our fill still, so that it may be replaced."""
    provenance = provenance_of(adata, layer)
    return not (provenance.states(dense_matrix(adata, layer), ALL, ALL) == KEPT).any()


def filled_cells(adata: AnnData, key: str) -> Bools:
    """The mask of one imputation."""
    if mask_name(key) not in adata.layers:
        raise KeyError(
            f"There is no imputation {key!r}: run {term('pp.eelm_impute')} first, or pass its "
            f"{option('key_added')} as {option('key')}. The layers are: "
            f"{listing(filter(None, adata.layers), 20)}."
        )
    return as_mask(stored_tile(adata.layers[mask_name(key)], ALL, ALL))


def measured_matrix(adata: AnnData, layer: str | None, key: str | None = None) -> Floats:
    """`X` or a layer with NaN at the fills, and at the values that `key` took for gaps."""
    check_is_data(adata, layer)
    values, key = dense_matrix(adata, layer), key or imputation_key(adata, layer)
    if key is None:
        check_mask_is_kept(adata, layer)
        return values
    gaps = filled_in(adata, layer)
    markers = FillRecord(None, None, report_of(adata, key)).markers
    if not np.isnan(markers).all():
        gaps |= filled_cells(adata, key) & np.isin(values, markers.astype(values.dtype))
        if key in adata.layers:  # Gaps that were not filled are NaN there, or hold their marker.
            completed = dense_matrix(adata, key)
            gaps |= np.isin(completed, markers.astype(completed.dtype))
            gaps |= np.isnan(completed) & np.isin(values, markers.astype(values.dtype))
    return np.where(gaps, np.nan, values)


def default_layer(adata: AnnData, key: str | None = None) -> str | None:
    """The matrix to use when none is named: the filled one, unless its source is newer."""
    key = key or imputation_key(adata)
    if key is None or key not in adata.layers:
        return None
    record = FillRecord(None, None, report_of(adata, key))
    source = layer_or_x(adata, record.report.get("params", {}).get("layer"))
    if adata.X is None if source is None else source not in adata.layers:
        return key
    now, then, mask = (
        dense_matrix(adata, source),
        dense_matrix(adata, key),
        filled_cells(adata, key),
    )
    is_gap = np.isnan(now) | np.isin(now, record.markers.astype(now.dtype))
    differs = ~(mask | equal_values(now, then) | (is_gap & np.isnan(then)))
    under_mask = mask & ~is_gap
    if not differs.any():
        remeasured = under_mask.any() and not filled_in(adata, source)[under_mask].all()
        return source if remeasured else key
    newer = is_first_newer(now[differs], then[differs], record.notes.get("fingerprint", []))
    if newer is not None:
        return source if newer else key
    # The source was made from the fills, or has samples that were joined to it unfilled.
    if under_mask.any() or np.isnan(then[differs.any(axis=1)]).all():
        return source
    raise ValueError(
        f"{'X' if source is None else f'layers[{source!r}]'} and layers[{key!r}] differ in their "
        "measured values, so one was changed after the gaps were filled. Say which to use: "
        f"{option('layer', source or 'X')} or {option('layer', key)}."
    )


def layer_to_test(adata: AnnData, layer: str | None, key: str | None) -> str | None:
    """A fill of rolled-up values shrinks the measured cells too, and those must not be tested."""
    if layer is None and key is not None and _has_shrunk(adata, key):
        layer = report_of(adata, key).get("params", {}).get("layer", "X")
    layer = default_layer(adata, key) if layer is None else layer_or_x(adata, layer)
    if holds_shrunk(adata, layer):
        raise ValueError(
            "These values were rolled up and then filled, which draws the measured ones toward "
            "each other too, so a test would find too much. Test the report of precursors itself, "
            "or the proteins before the fill. If those are here too, name them in "
            f"{option('layer')}."
        )
    return layer


def holds_shrunk(adata: AnnData, layer: str | None) -> bool:
    """Whether this matrix is, or may have been made from, the completed matrix of a roll-up."""
    layer = layer_or_x(adata, layer)
    return (layer is None and is_marked_shrunk(adata)) or any(
        _has_shrunk(adata, key) and (layer == key or _comes_from(adata, layer, key))
        for key in imputation_keys(adata)
    )


def is_marked_shrunk(adata: AnnData) -> bool:
    return SHRUNK in adata.var and bool(loaded(adata.var)[SHRUNK].notna().any())


def _has_shrunk(adata: AnnData, key: str) -> bool:
    """A measured cell then has an sd. That outlasts `uns`, which `anndata.concat` drops."""
    if report_of(adata, key).get("n_shrunk") or is_marked_shrunk(adata):
        return True
    if "params" in report_of(adata, key) or sd_name(key) not in adata.layers:
        return False
    return bool((dense_matrix(adata, sd_name(key))[~filled_cells(adata, key)] > 0).any())


def _comes_from(adata: AnnData, layer: str | None, key: str) -> bool:
    """The measurements have their gaps, or else the very fills beside values of their own."""
    values, mask = dense_matrix(adata, layer), filled_cells(adata, key)
    has_fills = bool(filled_in(adata, layer).any())
    if key not in adata.layers:
        return has_fills or not mask.any()
    same = equal_values(values, dense_matrix(adata, key))
    return bool(same[~mask & ~np.isnan(values)].all() or (has_fills and not same[mask].all()))


def measured_with_fills(adata: AnnData, key: str) -> Floats | None:
    """A completed matrix that limma may test, if the imputation's own is shrunk."""
    source = layer_or_x(adata, report_of(adata, key).get("params", {}).get("layer"))
    if not holds_shrunk(adata, key) or holds_shrunk(adata, source):
        return None
    return np.where(filled_cells(adata, key), dense_matrix(adata, key), dense_matrix(adata, source))


def imputation_batch_key(adata: AnnData, key: str | None) -> str | None:
    """The column of `obs` that named the batches when the gaps were filled."""
    if key is None:
        return None
    noted = adata.obs[batch_key_name(key)].dropna() if batch_key_name(key) in adata.obs else ()
    names = {report_of(adata, key).get("params", {}).get("batch_key"), *noted} - {None}
    if len(names) > 1 or not names <= set(adata.obs):
        raise ValueError(
            f"The gaps were filled with the batches in {listing(sorted(names))}, which is not one "
            f"column of {term('obs')} now. Name the batches in {option('batch_key')}, or pass "
            f"{option('batch_key', False)}."
        )
    return next(iter(names), None)


def error_bars(adata: AnnData, layer: str | None) -> Floats | None:
    """The sds of this matrix's fills, unless those have changed since and have other units."""
    layer, values = layer_or_x(adata, layer), dense_matrix(adata, layer)
    for key in [layer] if layer in imputation_keys(adata) else imputation_keys(adata):
        assert key is not None
        if sd_name(key) not in adata.layers:
            continue
        mask, notes = filled_cells(adata, key), report_of(adata, key).get("provenance", {})
        if key in adata.layers:
            unchanged = equal_values(values[mask], dense_matrix(adata, key)[mask]).all()
        else:
            unchanged = notes.get("checksum") == str(checksum(values[mask]))
        if unchanged:
            return dense_matrix(adata, sd_name(key))
    return None


def savable_masks(adata: AnnData) -> dict[str, Any]:
    """In place of the masks that an outer `anndata.concat` has turned into objects."""
    masks = {name: adata.layers[name] for name in map(mask_name, imputation_keys(adata))}
    return {
        name: mask.map_blocks(as_mask, dtype=bool) if hasattr(mask, "compute") else as_mask(mask)
        for name, mask in masks.items()
        if mask.dtype == object
    }


def restore_fill(
    adata: AnnData, key: str, mask: Bools, sd: Floats | None = None, *, verified: bool = False
) -> None:
    """Mark the cells of `X` that a table's mask names.

    `verified` says that these very values were written with this mask, as fills of our own. Only
    then may a later imputation replace them.
    """
    adata.layers[mask_name(key)] = mask
    if sd is not None:
        adata.layers[sd_name(key)] = sd
    notes = {"checksum": str(checksum(dense_matrix(adata, None)[mask]))}
    adata.var[count_name(key)] = mask.sum(axis=0)  # It outlasts the layers, to show their loss.
    adata.uns[key] = {"n_kept": 0 if verified else int(mask.sum()), "provenance": notes}
