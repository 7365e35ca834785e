"""`uns["eelm_values"]`: what a reader or an earlier tool knew of the numbers in an AnnData.

A tool calls `measured_values`, or `value_type_of` if it reads the matrix by itself. One that
changes the values or fills them then calls `remember`. One whose answer would depend on a doubt
calls the type's `require_certainty`: the test and normalising always, the fill and the filter if
the zeros are in doubt. The classifier and the plots go on with the safer reading.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Floats
from eelm_bio._core.values import ValueType

from .filled import imputation_keys, measured_matrix
from .lookup import stored_matrix
from .names import VALUES_KEY as KEY

FORMAT_VERSION = 1


def value_type_of(adata: Any, layer: str | None, **options: Any) -> ValueType:
    """Of `X` or a layer, however it is stored. `options` are those of `ValueType.of`.

    Earlier fills are left out of a dense matrix. Any other is read tile by tile as it is, since
    leaving them out would need all of it in memory.
    """
    matrix = stored_matrix(adata, layer)
    if imputation_keys(adata) and isinstance(matrix, np.ndarray):
        matrix = measured_matrix(adata, layer)
    return ValueType.of(matrix, record=record_of(adata), **options)


def measured_values(
    adata: Any, layer: str | None, key: str | None = None, **options: Any
) -> tuple[Floats, ValueType]:
    """The dense matrix with NaN at every gap and every fill, and its type."""
    values = measured_matrix(adata, layer, key)
    value_type = ValueType.of(values, record=record_of(adata), **options)
    return value_type.with_gaps(values), value_type


def remember(adata: Any, value_type: ValueType) -> None:
    adata.uns[KEY] = {"format_version": FORMAT_VERSION, **(value_type.record or {})}


def declare(adata: Any, scale: str) -> bool:
    """Record the scale that a reader knows `X` to have, unless the values contradict it.

    Users save transformed exports under the old headers. Returns whether it was recorded.
    """
    value_type = ValueType.of(adata.X, record={"scale": scale}, missing_values=[])
    if value_type.scale == scale:
        remember(adata, value_type)
    return value_type.scale == scale


def record_of(adata: Any) -> Mapping[str, Any]:
    record = adata.uns.get(KEY)
    if not isinstance(record, Mapping):
        return {}
    if record.get("format_version", 0) > FORMAT_VERSION:
        raise ValueError(
            f"uns[{KEY!r}] was written by a later release of eelm_bio. Upgrade, or delete it."
        )
    return record
