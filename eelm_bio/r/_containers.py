"""R's containers as AnnData, and back. `convert.R` takes them apart and assembles them."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._slots.filled import (
    filled_in,
    holds_shrunk,
    imputation_key,
    imputation_keys,
    measured_matrix,
    measured_with_fills,
    report_of,
    savable_masks,
)
from eelm_bio._slots.lookup import check_anndata, dense_matrix, stored_matrix
from eelm_bio._slots.names import ROLL_UP, VALUES_KEY, mask_name
from eelm_bio._worker.assays import Choice, choose_assays, settle_lost_masks
from eelm_bio._worker.study import as_column

from ._session import call, check_r_object, for_user
from ._values import left_behind, named_list, strings, to_python, to_r

BIOCONDUCTOR = ("ExpressionSet", "SummarizedExperiment")
# uns[ORIGIN] holds what AnnData has no slot for, and the notes that restore R's types.
ORIGIN = "r_object"
FORMAT_VERSION = 1

Chooser = Callable[[list[str], Mapping[str, Any], Any], Choice]


def to_anndata(r_object: Any, *, assay: str | None = None) -> AnnData:
    """Copy an R container of features by samples into an AnnData of samples by features.

    Whatever cannot cross, such as a list column, is named in a warning. The result can be
    written to h5ad, and :func:`to_expressionset` or :func:`to_summarizedexperiment` restores
    R's types from it.

    Parameters
    ----------
    r_object
        An ExpressionSet, SummarizedExperiment, SingleCellExperiment, matrix or data frame, as
        rpy2 holds it. A data frame's numeric columns are its samples.
    assay
        The assay that becomes `X`. By default `exprs`, or else the first.

    Returns
    -------
    AnnData
        With the other assays in `layers`, sample and feature annotations in `obs` and `var`,
        `reducedDims` in `obsm`, `rowRanges` in `varm`, `metadata` in `uns`, and column
        descriptions, `annotation` and `experimentData` in `uns["r_object"]["about"]`.
    """
    contents, choice = _contents(r_object, assay, choose_assays)
    others = [at for at in range(len(contents[0])) if at != choice.source]
    parts, note = to_python(call("take_apart", r_object, contents, _from_1(choice.source, *others)))
    main, *layers = parts["assays"]
    obs, var = parts["samples"], parts["features"]
    origin = {
        "format_version": FORMAT_VERSION,
        "kind": parts["kind"],
        "main_assay": main,
        "about": parts["about"],
        "notes": json.dumps(note["items"]),
    }
    return AnnData(
        parts["assays"][main].T,
        obs=obs,
        var=var,
        layers={name: parts["assays"][name].T for name in layers},
        obsm=_aligned(parts["obsm"], obs.index),
        varm=_aligned(parts["varm"], var.index),
        uns=parts["metadata"] | {ORIGIN: origin},
    )


def for_tool(r_object: Any, assay: Any, choose: Chooser = choose_assays) -> tuple[AnnData, Choice]:
    """Only the two tables and the assays that a tool needs. The rest stays in R."""
    contents, choice = _contents(r_object, assay, choose)
    taken = call("take_apart", r_object, contents, _from_1(*choice.needed), True, quiet=True)
    parts, note = to_python(taken)
    for part in ("samples", "features"):  # Nothing is stored, so "ER/PR" may keep its name.
        parts[part].columns = [item["name"] for item in note["items"][part]["items"].values()]
    obs = parts["samples"]
    for at in np.flatnonzero(obs.dtypes == np.float64):
        obs.isetitem(at, as_column(obs.iloc[:, at].to_numpy()))
    slots = choice.slots([values.T for values in parts["assays"].values()])
    adata = AnnData(obs=obs, var=parts["features"], uns=parts["metadata"], **slots)
    names, _ = call("outline_of", contents)
    settle_lost_masks(adata, list(map(str, strings(names))), choice.layer)
    return adata, choice


def is_bioconductor(r_object: Any) -> bool:
    check_r_object(r_object)
    return bool(call("is_bioconductor", r_object)[0])


def _contents(r_object: Any, assay: Any, choose: Chooser) -> tuple[Any, Choice]:
    check_r_object(r_object)
    contents = call("contents_of", r_object)
    names, metadata = call("outline_of", contents)
    uns = to_python(call("plain", metadata, "metadata", quiet=True))[0]
    return contents, choose(list(map(str, strings(names))), uns, assay)


def _from_1(*positions: int) -> Any:
    return to_r([at + 1 for at in positions], {}, "assays")


def _aligned(entries: dict[str, Any], index: pd.Index) -> dict[str, Any]:
    return {
        key: entry.set_axis(index) if isinstance(entry, pd.DataFrame) else entry
        for key, entry in entries.items()
    }


def to_expressionset(adata: AnnData, *, layer: str | None = None) -> Any:
    """Copy an AnnData into an ExpressionSet.

    Whatever cannot cross, such as `obsm["X_pca"]`, is named in a warning.

    Parameters
    ----------
    adata
        Samples by features. If it came from :func:`to_anndata`, R's types are restored.
    layer
        The layer that becomes `exprs`, such as `"eelm"`. By default `X`.

    Returns
    -------
    rpy2.robjects.methods.RS4
        With the layers as further assay elements. If `exprs` holds filled values, the element
        `weights` keeps limma from counting them as measurements.
    """
    return for_user(assemble(adata, "ExpressionSet", layer))


def to_summarizedexperiment(adata: AnnData) -> Any:
    """Copy an AnnData into a SummarizedExperiment.

    Whatever cannot cross, such as `obsp["distances"]`, is named in a warning.

    Parameters
    ----------
    adata
        Samples by features. If it came from :func:`to_anndata`, R's types are restored.

    Returns
    -------
    rpy2.robjects.methods.RS4
        With `X` as the first assay, then the layers, and `weights` for limma if gaps were filled.
        It is a SingleCellExperiment if it was one, or if `obsm` holds arrays.
    """
    return for_user(assemble(adata, "SummarizedExperiment", None))


def origin_of(adata: AnnData) -> dict[str, Any]:
    origin = adata.uns.get(ORIGIN, {})
    if origin.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise ValueError(f"uns[{ORIGIN!r}] was written by a later eelm_bio. Upgrade this one.")
    return origin


def with_class_names(entries: Mapping[str, Any], uns: Mapping[str, Any]) -> dict[str, Any]:
    """`obsm` or `varm`, with the classifier's arrays as tables that have a column per class."""
    labelled = dict(entries)
    for key, entry in entries.items():
        fit = uns.get(key.rpartition("_")[0])
        classes = fit.get("classes", ()) if isinstance(fit, Mapping) else ()
        if isinstance(entry, np.ndarray) and entry.shape[1:] == (np.size(classes),):
            labelled[key] = pd.DataFrame(entry, columns=list(classes))
    return labelled


def spread(table: pd.DataFrame, frames: dict[str, Any]) -> pd.DataFrame:
    """The table with each of `frames` as columns such as ``aslfn_proba.EWS``."""
    named = [frame.add_prefix(f"{key}.").set_axis(table.index) for key, frame in frames.items()]
    replaced = [key for frame in named for key in frame if key in table]
    return pd.concat([table.drop(columns=replaced), *named], axis=1) if named else table


def assemble(adata: AnnData, kind: str, layer: str | None) -> Any:
    check_anndata(adata, "rpy2 itself")
    origin = origin_of(adata)
    notes = json.loads(origin.get("notes", "{}"))
    single_cell = origin.get("about", {}).get("class") == "SingleCellExperiment"
    obsm, varm = with_class_names(adata.obsm, adata.uns), with_class_names(adata.varm, adata.uns)
    obsm.pop(ROLL_UP, None)  # It is no embedding.
    if kind == "SummarizedExperiment":
        known = notes.get("obsm", {}).get("items", {}) if single_cell else {}
        reduced = [k for k in obsm if k in known or not isinstance(obsm[k], pd.DataFrame)]
        own_obsm, own_varm = _take(obsm, reduced), _take(varm, ["rowRanges"])
    else:
        own_obsm, own_varm = _take(obsm, ["protocolData"]), {}
    parts = {
        "samples": (spread(adata.obs, _frames(obsm, "obsm")), "obs"),
        "features": (spread(adata.var, _frames(varm, "varm")), "var"),
        "obsm": (own_obsm, "obsm"),
        "varm": (own_varm, "varm"),
        "metadata": ({k: v for k, v in adata.uns.items() if k != ORIGIN}, "uns"),
        "about": (origin.get("about", {}), "uns"),
    }
    for slot in ("obsp", "varp"):
        for key in getattr(adata, slot):
            left_behind(f"{slot}[{key!r}]")
    if adata.raw is not None:
        left_behind("raw")
    assays = _assays(adata, kind, layer)
    assay_notes = notes.get("assays", {})
    known = assay_notes.get("items", {})
    assay_notes["items"] = {name: known.get(name, {}) for name in assays}
    converted = {
        name: to_r(value, notes.get(name, {}), where) for name, (value, where) in parts.items()
    }
    converted["assays"] = to_r(assays, assay_notes, "layers")
    container = call("assemble", kind, named_list(converted))
    return _with_fills(container, adata, kind, layer)


def _with_fills(container: Any, adata: AnnData, kind: str, layer: str | None) -> Any:
    """With weights for limma, or with the marks that a plain matrix or data frame can carry."""
    if (key := imputation_key(adata, layer)) is None:
        return container
    # An ExpressionSet's weights are those of `exprs`. Elsewhere they go with the filled assay.
    weighed = key if kind == "SummarizedExperiment" and key in adata.layers else layer
    filled = filled_in(adata, weighed)
    mask = to_r(filled.T, {}, "mask")
    if kind in BIOCONDUCTOR:
        return (
            call("with_weights", container, mask) if filled.any() or weighed == key else container
        )
    ours = {name: adata.uns[name] for name in (key, VALUES_KEY) if name in adata.uns}
    if holds_shrunk(adata, layer):
        ours[key] = {"n_shrunk": int(np.sum(~filled)), **ours.get(key, {})}
    return call("marked_as_filled", container, mask, mask_name(key), to_r(ours, {}, "uns"))


def _take(entries: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    return {key: entries.pop(key) for key in keys if key in entries}


def _frames(entries: dict[str, Any], slot: str) -> dict[str, pd.DataFrame]:
    frames = _take(entries, [k for k, entry in entries.items() if isinstance(entry, pd.DataFrame)])
    for key in entries:
        left_behind(f"{slot}[{key!r}]")
    return frames


def _assays(adata: AnnData, kind: str, layer: str | None) -> dict[str, Any]:
    """Features by samples, the main one first."""
    origin = origin_of(adata)
    noted = list(json.loads(origin.get("notes", "{}")).get("assays", {}).get("items", {}))
    layers = [name for name in dict.fromkeys([*noted, *adata.layers]) if name is not None]
    sources: dict[str, str | None] = {name: name for name in layers if name in adata.layers}
    name_of_x = origin.get("main_assay", "X")
    while name_of_x in sources:
        name_of_x += "_"
    if adata.X is not None or not sources:
        sources = {name_of_x: None} | sources
    if layer is not None:
        stored_matrix(adata, layer)
    unshrunk = None
    if kind == "ExpressionSet" and layer in imputation_keys(adata):
        unshrunk = measured_with_fills(adata, layer)
    if unshrunk is None and layer is not None and kind != "SummarizedExperiment":
        if layer in imputation_keys(adata) and adata.X is not None and _completes(adata, layer):
            del sources[name_of_x]
        sources = {layer: layer} | sources
    if kind not in BIOCONDUCTOR:
        sources = dict([next(iter(sources.items()))])
    matrices = {name: stored_matrix(adata, source) for name, source in sources.items()}
    if unshrunk is not None:  # limma tests `exprs`.
        fills_x = report_of(adata, layer).get("params", {}).get("layer") in (None, "X")
        first = name_of_x if fills_x else "exprs"
        matrices = {first: unshrunk} | {k: each for k, each in matrices.items() if k != first}
    masks = savable_masks(adata)
    return {name: _in_memory(masks.get(name, matrix)).T for name, matrix in matrices.items()}


def _completes(adata: AnnData, key: str) -> bool:
    """Whether `X` holds no measurement that the filled matrix lacks."""
    measured = measured_matrix(adata, None, key)
    return bool(np.all((measured == dense_matrix(adata, key)) | np.isnan(measured)))


def _in_memory(matrix: Any) -> Any:
    for method in ("to_memory", "compute"):
        matrix = getattr(matrix, method)() if hasattr(matrix, method) else matrix
    return matrix if hasattr(matrix, "toarray") else np.asanyarray(matrix)
