"""Impute from an h5ad file or a zarr store to a new one, a tile at a time."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import zarr
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset, write_elem
from scipy.sparse import issparse

from eelm_bio._core.arrays import as_floats
from eelm_bio._core.impute import Request
from eelm_bio._core.impute.drivers.streaming import stream
from eelm_bio._core.tiles import Tiling
from eelm_bio._runtime.atomic import replacing
from eelm_bio._runtime.messages import option
from eelm_bio._slots.filled import layer_names, mask_name, provenance_of, savable_masks
from eelm_bio._slots.imputation import annotations
from eelm_bio._slots.lookup import check_anndata
from eelm_bio._slots.values import remember
from eelm_bio.io._paths import STORES, check_ending, check_target, ending
from eelm_bio.io._stores import store_writing

StorePath = str | os.PathLike[str]

_GROUPS, _ARRAYS = (h5py.Group, zarr.Group), (h5py.Dataset, zarr.Array)
_COPY_CELLS = 2**20


@dataclass
class Stored:
    """An AnnData's annotations in memory, and its other elements wherever they are."""

    obs: Any
    var: Any
    uns: dict[str, Any]
    elements: dict[str, Any]
    path: Path | None

    @property
    def X(self) -> Any:
        return _matrix(self.elements.get("X"))

    @property
    def layers(self) -> dict[str, Any]:
        return {name: _matrix(element) for name, element in self.elements["layers"].items()}

    @property
    def n_vars(self) -> int:
        return len(self.var)


def _matrix(element: Any) -> Any:
    return sparse_dataset(element) if isinstance(element, _GROUPS) else element


def _children(group: Any) -> dict[str, Any]:
    return {name: group[name] for name in group if name is not None}


@contextmanager
def opened(source: AnnData | StorePath | zarr.Group) -> Iterator[Stored]:
    if isinstance(source, AnnData):
        yield _of_anndata(source)
        return
    if not isinstance(source, str | os.PathLike | zarr.Group):
        check_anndata(source, "EELMImputer")
    path = getattr(source.store, "root", None) if isinstance(source, zarr.Group) else Path(source)
    if path is not None and not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    with ExitStack() as stack:
        try:
            if isinstance(source, zarr.Group):
                root = source
            elif Path(source).is_dir():
                root = zarr.open_group(path, mode="r")
            else:
                root = stack.enter_context(h5py.File(path))
            elements = _children(root)
            obs, var = read_elem(elements.pop("obs")), read_elem(elements.pop("var"))
            uns = read_elem(elements.pop("uns")) if "uns" in elements else {}
        except (OSError, KeyError, ValueError) as error:
            raise ValueError(
                f"{path} is truncated, damaged or no AnnData ({error}). "
                "Only h5ad and zarr can be streamed."
            ) from error
        yield Stored(
            obs, var, uns, elements | {"layers": _children(elements.get("layers", {}))}, path
        )


def _of_anndata(adata: AnnData) -> Stored:
    if adata.is_view and adata.isbacked:
        raise ValueError(
            "A view of a backed AnnData cannot be streamed. Pass all of it, with "
            f"{option('mask_var')}."
        )
    if any(hasattr(matrix, "compute") for matrix in (adata.X, *adata.layers.values())):
        raise ValueError(
            f"With a Dask array the layers are lazy: drop {option('output')}, and write the "
            "AnnData. To stream a file or a store, pass its path instead of the AnnData."
        )
    elements = {
        name: _children(getattr(adata, name)) for name in ("layers", "obsm", "varm", "obsp", "varp")
    }
    elements["layers"] |= savable_masks(adata)
    for name in ("X", "raw"):
        if (element := getattr(adata, name)) is not None:
            elements[name] = (
                adata.file[name] if adata.isbacked else getattr(element, "group", element)
            )
    obs, var = adata.obs.copy(), adata.var.copy()
    for table in (obs, var):
        # Text with gaps can be saved only as categories.
        for name in table.columns[(table.dtypes == "object") & table.isna().any()]:
            table[name] = table[name].astype("category")
    return Stored(obs, var, dict(adata.uns), elements, adata.filename)


def _create(
    group: Any, name: str, shape: tuple[int, ...], dtype: Any, chunks: tuple[int, ...]
) -> Any:
    if isinstance(group, h5py.Group):
        return group.create_dataset(name, shape, dtype)
    return group.create_array(name, shape=shape, dtype=dtype, chunks=chunks)


def _copy(element: Any, group: Any, name: str) -> None:
    if isinstance(group, h5py.Group) and isinstance(element, h5py.Group | h5py.Dataset):
        group.copy(element, name)
    elif isinstance(element, _GROUPS):
        child = group.create_group(name)
        for key, grandchild in _children(element).items():
            _copy(grandchild, child, key)
        child.attrs.update(
            {key: np.asarray(value).tolist() for key, value in element.attrs.items()}
        )
    elif (
        isinstance(element, _ARRAYS) and element.dtype.kind in "biuf" and element.size > _COPY_CELLS
    ):
        tiles: list[tuple[slice, ...]]
        if element.ndim == 2:
            tiles = [
                (samples, features) for _, samples, features in Tiling.of(element, _COPY_CELLS)
            ]
        else:
            tiles = [
                (slice(at, at + _COPY_CELLS),) for at in range(0, element.shape[0], _COPY_CELLS)
            ]
        chunks = element[tiles[0]].shape
        copy = _create(group, name, element.shape, element.dtype, chunks)
        for tile in tiles:
            copy[tile] = element[tile]
        copy.attrs.update(dict(element.attrs))
    elif isinstance(element, _ARRAYS):
        write_elem(
            group, name, read_elem(element) if "encoding-type" in element.attrs else element[...]
        )
    elif isinstance(element, Mapping):
        write_elem(group, name, {})
        for key, child in element.items():
            _copy(child, group[name], key)
    else:
        write_elem(group, name, as_floats(element) if np.ma.isMaskedArray(element) else element)


def check_output(source: Stored, output: Path) -> None:
    check_ending(output, STORES)
    check_target(output)
    if source.path is not None and output.exists() and output.samefile(source.path):
        raise ValueError(f"{option('output', str(output))} is the input. Name another file.")


def stream_to_file(
    source: Stored,
    layer: str | None,
    request: Request,
    arguments: dict[str, Any],
    key: str,
    output: Path,
    budget: float,
    n_jobs: int | None,
) -> None:
    """Write a copy of `source` that has the results too."""
    provenance = provenance_of(source, layer)
    matrix = provenance.matrix
    with replacing(output) as draft, store_writing(), ExitStack() as stack:
        is_zarr = ending(output) == ".zarr"
        root = (
            zarr.open_group(draft, mode="w")
            if is_zarr
            else stack.enter_context(h5py.File(draft, "w"))
        )
        write_elem(root, "uns", source.uns)  # What cannot be saved fails before the work.
        write_elem(root, "layers", {})
        layers = root["layers"]

        def write(samples: slice, features: slice, tiles: tuple[Any, ...]) -> None:
            for name, tile in zip(layer_names(key), tiles, strict=True):
                first = samples.start == features.start == 0
                if issparse(tile) and first:
                    write_elem(layers, name, tile, dataset_kwargs={"indptr_dtype": np.int64})
                elif issparse(tile):
                    sparse_dataset(layers[name]).append(tile)
                else:
                    if first:
                        array = _create(layers, name, matrix.shape, tile.dtype, tile.shape)
                        array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
                    layers[name][samples, features] = tile

        report, counts = stream(provenance, request, budget, draft.parent, write, n_jobs)
        report["params"] |= arguments
        slots = annotations(source, key, layer, report, counts, _matrix(layers[mask_name(key)]))
        others = {
            name: each for name, each in source.elements["layers"].items() if name not in layers
        }
        for name, element in (others | slots.layers).items():
            if element is not None:
                _copy(getattr(element, "group", element), layers, name)
        replace(slots, layers={}).write(source)
        remember(source, request.value_type)
        for name, element in source.elements.items():
            if name != "layers":
                _copy(element, root, name)
        for name in ("obs", "var", "uns"):
            write_elem(root, name, getattr(source, name))
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})


def stored_report(path: Path, key: str) -> dict[str, Any]:
    with opened(path) as stored:
        return stored.uns[key]
