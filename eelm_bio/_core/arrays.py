"""Turn what users pass as a matrix or a seed into what the array core takes."""

from dataclasses import fields
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import option, term

Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Seed = int | np.random.Generator | np.random.RandomState | None


def float_type(dtype: Any) -> np.dtype[Any]:
    """float32 stays float32; whatever it cannot hold exactly becomes float64."""
    single = getattr(dtype, "type", dtype) in (np.float16, np.float32)  # In either byte order.
    return np.dtype(np.float32 if single else np.float64)


def as_floats(matrix: Any) -> Floats:
    """Dense floats, with NaN for masked or null cells. They may alias `matrix`: never write."""
    if hasattr(matrix, "toarray"):
        dtype = float_type(matrix.dtype)
        size = matrix.shape[0] * matrix.shape[1] * dtype.itemsize
        require_memory(size, "Making the sparse matrix dense", "Take a subset of the features.")
        return matrix.astype(dtype, copy=False).toarray()
    try:
        if hasattr(matrix, "to_numpy"):
            single = all(dtype == np.float32 for dtype in matrix.dtypes)
            return matrix.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
        if np.ma.isMaskedArray(matrix):
            return np.asarray(np.ma.filled(matrix.astype(float_type(matrix.dtype)), np.nan))
        matrix = np.asarray(matrix)
        if matrix.dtype == object:
            import pandas as pd

            matrix = np.where(pd.isna(matrix), np.nan, matrix)
        if matrix.dtype.kind not in "biufO":
            raise TypeError(f"its type is {matrix.dtype}")
        return matrix.astype(float_type(matrix.dtype), copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The matrix must hold real numbers, with {term('NaN')} for gaps ({error}). "
            "Move text to the annotations."
        ) from None


def as_seed(rng: Seed) -> int:
    """One integer that fixes every draw, and can be stored. `None` draws a new one."""
    if isinstance(rng, Integral) and 0 <= int(rng) < 2**63:
        return int(rng)
    if isinstance(rng, np.random.RandomState):
        return int(rng.randint(2**31 - 1))
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**31 - 1))
    raise ValueError(
        f"{option('rng', rng)} is no seed. Give {term('an integer from 0, a Generator or None')}."
    )


def median(values: Floats) -> float:
    """Of a vector without NaN. On a short one `np.median` takes ten times as long."""
    ordered = np.sort(values)
    return (float(ordered[len(values) // 2]) + float(ordered[(len(values) - 1) // 2])) / 2


def row_medians(values: Floats) -> Floats:
    """Without the NaN, and NaN for a row with no value. Many times quicker than `np.nanmedian`."""
    ordered, rows = np.sort(values, axis=1), np.arange(len(values))
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=1) - 1, 0)
    return ordered[rows, last // 2] / 2 + ordered[rows, (last + 1) // 2] / 2


def members_of(groups: Ints | None, count: int) -> list[Ints]:
    """The places of each group's members among `count`. Without `groups`, all are one."""
    if groups is None:
        return [np.arange(count)]
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


_Vectors = TypeVar("_Vectors", bound=Any)


def placed(vectors: _Vectors, places: Ints, count: int, elsewhere: float = np.nan) -> _Vectors:
    """A dataclass of vectors for some features, as one for all. Only floats are not 0 elsewhere."""

    def whole(part: Any) -> Any:
        if not isinstance(part, np.ndarray):
            return None if part is None else placed(part, places, count, elsewhere)
        result = np.full(count, elsewhere if part.dtype.kind == "f" else 0, part.dtype)
        result[places] = part
        return result

    return type(vectors)(*(whole(getattr(vectors, field.name)) for field in fields(vectors)))
