"""A model's file: HDF5 with one checksummed data set per array. Reading it runs no code."""

import os
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eelm_bio._runtime.atomic import replacing
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import term
from eelm_bio._version import __version__

from .model import ClassifierModel, check_version

FORMAT = "eelm-bio aSLFN model"


def save(model: ClassifierModel, path: str | os.PathLike[str]) -> None:
    arrays = model.to_arrays()
    # From this version of HDF5 on, the file's own structure carries checksums as well.
    with h5py.File(content := BytesIO(), "w", libver=("v110", "v110")) as file:
        file.attrs["format"] = np.bytes_(FORMAT)
        file.attrs["format_version"] = arrays.pop("format_version")
        file.attrs["version"] = np.bytes_(__version__)
        for name, value in arrays.items():
            array = np.asarray(value)
            if not array.ndim:
                file.attrs[name] = array
                continue
            if array.dtype.kind == "U":
                array = np.strings.encode(array, "utf-8")
                array = array.astype(h5py.string_dtype("utf-8", max(array.itemsize, 1)))
            packing = {"fletcher32": True, "compression": "gzip"} if array.size else {}
            file.create_dataset(name, data=array, **packing)
    with replacing(path) as draft:  # HDF5 itself would crash on a full disk.
        draft.write_bytes(content.getbuffer())


def load(path: str | os.PathLike[str]) -> ClassifierModel:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file {path}.")
    try:
        arrays = _read(path) if h5py.is_hdf5(path) else None
    except PermissionError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, UnicodeError) as error:
        raise ValueError(f"{path} is damaged ({error}). Get another copy.") from None
    if arrays is None:
        raise ValueError(
            f"{path} is not an eelm-bio model. Write one with {term('io.save_model')}, or with "
            "`eelm-bio classify --model`."
        )
    return ClassifierModel.from_arrays(arrays, str(path))


def _read(path: str | os.PathLike[str]) -> dict[str, Any] | None:
    with h5py.File(path, "r") as file:
        arrays = dict(file.attrs)  # `attrs.get` would take a damaged attribute for an absent one.
        if not np.array_equal(arrays.get("format", ""), FORMAT.encode()):
            return None
        check_version(arrays.get("format_version"), str(path))
        # HDF5 before 2.0 can crash when it sorts the names in a damaged file.
        names: list[bytes] = []
        file.id.links.iterate(names.append, order=h5py.h5.ITER_NATIVE)
        for name in map(bytes.decode, names):
            if _is_own_array(file, name):
                require_memory(4 * file[name].nbytes, f"Reading {path}", "Is the file damaged?")
                array = np.asarray(file[name])
                arrays[name] = (
                    np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array
                )
        return arrays


def _is_own_array(file: h5py.File, name: str) -> bool:
    """HDF5 can also point into other files, which a shared model has no reason to read."""
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        return False
    item = file[name]
    return isinstance(item, h5py.Dataset) and not item.is_virtual and not item.external
