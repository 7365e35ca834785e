"""The files in which values pass between R and the worker. `R/exchange.R` is the other end.

A value is three doubles (its type, its length, and flags for its attributes), its items, and then
the values of those attributes. Numbers are written as they lie in memory. Text is two doubles (the
numbers of texts and of bytes), the texts in UTF-8 with a zero after each, and each item's place
among them. R's column-major features by samples are NumPy's row-major samples by features, so a
matrix changes its orientation on the way without being rearranged.
"""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from eelm_bio._runtime.memory import require_memory

NA_INTEGER = np.iinfo(np.int32).min
# Among doubles, R's NA is a signalling NaN with the payload 1954.
_NA_BITS = np.uint64(0x7FF00000000007A2)
_TYPES = ("NULL", "logical", "integer", "double", "character", "raw", "list")
_FLAGS = {"names": 1, "dim": 2, "levels": 4, "ordered": 8}


def quieten(values: np.ndarray) -> np.ndarray:
    """Turn NA into plain NaN, in place. NumPy would warn of each operation on it."""
    values[np.isnan(values)] = np.nan
    return values


def with_r_missing(values: np.ndarray) -> np.ndarray:
    """The values as doubles, with NA for NaN. They are copied only if need be."""
    values = np.asarray(values, dtype=np.float64)
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    return np.where(gaps, _NA_BITS, values.view(np.uint64)).view(np.float64)


def read(path: Path) -> Any:
    """Lists become dicts or lists, vectors arrays, factors categoricals, named vectors Series."""
    if (size := path.stat().st_size) > 1e6:
        require_memory(size, "Passing the matrix to Python", "Use fewer features.")
    with path.open("rb") as file:
        value = _read(file)
    path.unlink()
    return value


def _read(file: BinaryIO) -> Any:
    code, length, flags = map(int, _numbers(file, np.float64, 3))
    r_type = _TYPES[code]
    if r_type == "NULL":
        return None
    items = _items(file, r_type, length)
    attributes = {name: _read(file) for name, flag in _FLAGS.items() if flags & flag}
    if r_type == "list":
        names = attributes.get("names")
        return items if names is None else dict(zip(names, items, strict=True))
    if "levels" in attributes:
        levels = pd.Index(attributes["levels"], dtype=object)
        items = pd.Categorical.from_codes(items.clip(0) - 1, levels, "ordered" in attributes)
    elif r_type in ("logical", "integer"):
        items = _with_gaps(items, r_type, is_matrix="dim" in attributes)
    if "dim" in attributes:
        return items.reshape(attributes["dim"][::-1])
    if "names" in attributes:
        return pd.Series(items, pd.Index(attributes["names"], dtype=object), items.dtype)
    return items


def _items(file: BinaryIO, r_type: str, length: int) -> Any:
    if r_type == "list":
        return [_read(file) for _ in range(length)]
    if r_type == "raw":
        return _numbers(file, np.uint8, length).tobytes()
    if r_type == "double":
        return quieten(_numbers(file, np.float64, length))
    if r_type != "character":
        return _numbers(file, np.int32, length)
    n_bytes = int(_numbers(file, np.float64, 2)[1])
    texts = _numbers(file, np.uint8, n_bytes).tobytes().decode(errors="replace").split("\0")
    return np.array([None, *texts], object)[np.maximum(_numbers(file, np.int32, length), 0)]


def _numbers(file: Any, dtype: type, length: int) -> np.ndarray:
    numbers: np.ndarray = np.empty(length, dtype)
    if file.readinto(numbers) != numbers.nbytes:
        folder = Path(file.name).parents[1]
        raise OSError(f"The disk of {folder} is full. Start R with another TMPDIR.")
    return numbers


def _with_gaps(numbers: np.ndarray, r_type: str, *, is_matrix: bool) -> Any:
    missing = numbers == NA_INTEGER
    values = numbers != 0 if r_type == "logical" else numbers
    if not missing.any():
        return values
    if is_matrix:
        return np.where(missing, np.nan, numbers)
    nullable = pd.arrays.BooleanArray if r_type == "logical" else pd.arrays.IntegerArray
    return nullable(values, missing)


def write(value: Any, path: Path) -> None:
    with path.open("wb") as file:
        _write(value, file)


def _write(value: Any, file: BinaryIO) -> None:
    attributes: dict[str, Any] = {}
    items: Any
    if value is None:
        r_type, items = "NULL", []
    elif isinstance(value, Mapping):
        r_type, items = "list", list(value.values())
        attributes["names"] = np.array(list(map(str, value)), object)
    elif isinstance(value, bytes):
        r_type, items = "raw", np.frombuffer(value, np.uint8)
    else:
        array = np.asarray(value)
        if array.ndim > 1:
            attributes["dim"] = array.shape[::-1]
        r_type, items = _as_r_vector(array.ravel())
    flags = sum(_FLAGS[name] for name in attributes)
    file.write(struct.pack("3d", _TYPES.index(r_type), len(items), flags))
    if r_type == "character":
        _write_texts(items, file)
    elif isinstance(items, np.ndarray):
        file.write(items.data)
    else:
        for item in items:
            _write(item, file)
    for part in attributes.values():
        _write(part, file)


def _as_r_vector(items: np.ndarray) -> tuple[str, np.ndarray]:
    if items.dtype == bool:
        return "logical", items.astype(np.int32)
    if items.dtype.kind in "iu" and np.abs(items).max(initial=0) < 2**31:
        return "integer", items.astype(np.int32)
    if items.dtype.kind in "iuf":
        return "double", with_r_missing(items)
    return "character", items


def _write_texts(items: np.ndarray, file: BinaryIO) -> None:
    """Each text is written once, since most columns repeat a few."""
    places: dict[Any, int] = {}
    at = [
        NA_INTEGER if item is None or item != item else places.setdefault(item, len(places) + 1)
        for item in items.tolist()
    ]
    texts = "".join(str(text).replace("\0", "") + "\0" for text in places).encode(errors="replace")
    file.write(
        struct.pack("2d", len(places), len(texts)) + texts + np.array(at, np.int32).tobytes()
    )
