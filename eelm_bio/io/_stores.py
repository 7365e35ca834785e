"""AnnData's own formats, h5ad and zarr."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
from anndata import AnnData

from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import option
from eelm_bio._slots.filled import savable_masks

from .text.files import ending


def read_store(path: Path) -> AnnData:
    try:
        if path.is_dir():
            import zarr

            _check_size(path, zarr.open_group(path, mode="r"))
            return anndata.read_zarr(path)
        with h5py.File(path) as file:
            _check_size(path, file)
        return anndata.read_h5ad(path)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # Each library and codec has errors of its own.
        raise ValueError(
            f"{path.name} is truncated, damaged or no AnnData ({error}). Copy or save it again."
        ) from error


def _check_size(path: Path, root: Any) -> None:
    matrices = [root["X"]] if "X" in root else []
    matrices += [root["layers"][name] for name in root["layers"]] if "layers" in root else []
    arrays = [matrix if hasattr(matrix, "shape") else matrix["data"] for matrix in matrices]
    size = sum(math.prod(array.shape or ()) * array.dtype.itemsize for array in arrays)
    remedy = f"Impute it from file to file with {option('max_memory')}."
    require_memory(size, f"Reading {path.name}", remedy)


@contextmanager
def store_writing() -> Iterator[None]:
    """The settings under which anything is written to h5ad or zarr."""
    with anndata.settings.override(allow_write_nullable_strings=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?i).*zarr.*(v2|v3|format 3|shard)")
        # anndata writes on local threads, for which `_fetched` provides.
        warnings.filterwarnings("ignore", "Running on a single-machine scheduler")
        try:
            yield
        except RuntimeError as error:
            # HDF5 reports a full disk only in the text of an error from closing the file.
            if found := re.search(r"errno = (\d+)", str(error)):
                raise OSError(int(found[1]), str(error)) from error
            raise


def write_store(adata: AnnData, path: Path) -> None:
    write = anndata.io.write_zarr if ending(path) == ".zarr" else anndata.io.write_h5ad
    with store_writing():
        # Left to itself, anndata turns the caller's text columns into categories.
        savable = _savable(adata.to_memory() if adata.isbacked else adata)
        write(path, savable, convert_strings_to_categoricals=False)


def _savable(adata: AnnData) -> AnnData:
    """Itself, or a shallow copy with matrices that anndata can write."""
    layers = {name: layer for name, layer in adata.layers.items() if name is not None}
    masks = savable_masks(adata)
    if not masks and not any(map(_is_on_cluster, [adata.X, *layers.values()])):
        return adata
    slots = {name: getattr(adata, name) for name in ("obs", "var", "uns", "raw")}
    slots |= {name: dict(getattr(adata, name)) for name in ("obsm", "varm", "obsp", "varp")}
    layers = {name: _fetched(layer) for name, layer in (layers | masks).items()}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        return AnnData(_fetched(adata.X), layers=layers, **slots)


def _is_on_cluster(matrix: Any) -> bool:
    if not hasattr(matrix, "dask") or not isinstance(matrix._meta, np.ndarray):
        return False
    from dask.base import get_scheduler

    return get_scheduler() is not None


def _fetched(matrix: Any) -> Any:
    """anndata computes a dense Dask array on local threads, which cannot see a cluster's results.

    So they get an array whose blocks are fetched from the cluster, a few at a time.
    """
    if not _is_on_cluster(matrix):
        return matrix
    import dask.array as da

    def fetch(block_info: Any) -> np.ndarray:
        return matrix[tuple(slice(*span) for span in block_info[None]["array-location"])].compute()

    shape, dtype = matrix.shape, matrix.dtype
    chunks = da.core.normalize_chunks("auto", shape, dtype=dtype, previous_chunks=matrix.chunks)
    name = f"fetch-{matrix.name}"
    return da.map_blocks(fetch, chunks=chunks, dtype=dtype, meta=matrix._meta, name=name)
