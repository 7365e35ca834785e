"""Columns between NumPy and Arrow, whose nulls are NaN, False or empty text here."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from eelm_bio._core.arrays import Bools, Floats, Ints


def strings(cells: Sequence[str] | np.ndarray) -> pa.Array:
    return pa.array(cells, pa.string())


def numbers(values: np.ndarray) -> pa.Array:
    return pa.array(values, from_pandas=True)


def as_floats(array: pa.Array) -> Floats:
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def as_bools(array: pa.Array) -> Bools:
    return array.fill_null(False).to_numpy(zero_copy_only=False)


def as_strings(array: pa.Array) -> pa.Array:
    """A column of any type as text."""
    try:
        cells = array.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, bytes and the like.
        return strings(["" if cell is None else str(cell) for cell in array.to_pylist()])
    return cells.fill_null("") if cells.null_count else cells


def factorised(array: pa.Array) -> tuple[Ints, pa.Array]:
    """Each element's number among the distinct values, and those.

    They are in order of appearance, unless the array came with a dictionary.
    """
    if pa.types.is_dictionary(array.type) and array.null_count:
        array = as_strings(array)
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode("encode")
    return encoded.indices.cast(pa.int32()).to_numpy(), encoded.dictionary


def where(array: pa.Array, test: Callable[[pa.Array], Bools]) -> Bools:
    """Test each element's text, but only once for each distinct one."""
    codes, distinct = factorised(array)
    return test(as_strings(distinct))[codes]
