"""Plain R values as Python values that h5ad can store, and back.

Each comes to Python with a note, which holds what that form drops: R's type and attributes, and
the order and true names of a list's items. On the way back a note is followed where it still fits.
rpy2's own converters are not used, because they turn NA into numbers and strings.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from eelm_bio._runtime.messages import warn
from eelm_bio._worker.exchange import NA_INTEGER, quieten, with_r_missing

from ._session import call, rinterface

Note = dict[str, Any]
DATE_CLASSES = ("Date", "POSIXct")

_TYPES = {"LGLSXP": "logical", "INTSXP": "integer", "REALSXP": "double", "STRSXP": "character"}


# From R


def to_python(value: Any) -> tuple[Any, Note]:
    kind = value.typeof.name
    if kind == "NILSXP":
        return None, {}
    if kind == "S4SXP":
        return _read_sparse(value), {}
    if kind == "VECSXP":
        return _read_table(value) if "data.frame" in value.rclass else _read_items(value)
    vector, note = _read_vector(value)
    return vector[0] if note["scalar"] else vector, note


def strings(vector: Any) -> list[str | None]:
    missing = rinterface().NA_Character
    return [None if text is missing else text for text in vector]


def _attributes(value: Any) -> dict[str, Any]:
    return {name: value.do_slot(name) for name in value.list_attrs()}


def _storable_keys(names: list[str | None]) -> list[str]:
    """Unique keys without '/'. Names that will do as they are keep their place."""
    fit = {name for name in names if name and "/" not in name and name not in (".", "_index")}
    keys: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        key = (name or str(position)).replace("/", "_")
        while key in keys or key in (".", "_index") or (key in fit and key != name):
            key += "_"
        keys[key] = None
    return list(keys)


def _read_items(value: Any, convert: Any = to_python) -> tuple[dict[str, Any], Note]:
    named = _attributes(value).get("names")
    names: list[Any] = [None] * len(value) if named is None else strings(named)
    items, notes = {}, {}
    for key, name, item in zip(_storable_keys(names), names, value, strict=True):
        items[key], note = convert(item)
        notes[key] = note | {"name": name}
    return items, {"items": notes, "named": named is not None}


def _read_table(value: Any) -> tuple[pd.DataFrame, Note]:
    columns, note = _read_items(value, _read_vector)
    rows = value.do_slot("row.names")
    numbered = rows.typeof.name != "STRSXP"
    names = range(len(rows)) if numbered else strings(rows)
    index = pd.Index(["NA" if name is None else str(name) for name in names], dtype=object)
    return pd.DataFrame(columns, index=index), note | {"numbered": numbered}


def _read_sparse(value: Any) -> sparse.csc_matrix:
    data, rows, starts = (_read_vector(value.do_slot(slot))[0] for slot in "xip")
    if isinstance(data, pd.arrays.BooleanArray):
        data = data.to_numpy(float, na_value=np.nan)
    return sparse.csc_matrix((data, rows, starts), shape=tuple(value.do_slot("Dim")))


def _read_vector(value: Any) -> tuple[Any, Note]:
    attributes = _attributes(value)
    shape, dimnames = attributes.pop("dim", None), attributes.pop("dimnames", ())
    labels = {
        name: strings(attribute)
        for name, attribute in attributes.items()
        if attribute.typeof.name == "STRSXP"
    }
    r_type, classes = _TYPES[value.typeof.name], labels.get("class", [])
    note: Note = {"type": r_type, "attributes": labels, "scalar": False}
    if "factor" in classes:
        codes = np.maximum(_read_numbers(value), 0) - 1
        levels = pd.Index(labels["levels"], dtype=object)
        return pd.Categorical.from_codes(codes, levels, "ordered" in classes), {"scalar": False}
    if dimnames:
        note["dimnames"] = [strings(n) if n.typeof.name == "STRSXP" else None for n in dimnames]
    dates = [name for name in DATE_CLASSES if name in classes]
    if r_type == "character":
        vector = _text(strings(value))
    elif dates and shape is None:
        note["date"] = dates[0]
        vector = _text(_dates_as_text(_with_nan(_read_numbers(value)), dates[0]))
    else:
        vector = _typed(_read_numbers(value), r_type, nullable=shape is None)
    if shape is not None:
        return vector.reshape(tuple(shape), order="F"), note | {"array": True}
    return vector, note | {"scalar": len(vector) == 1 and isinstance(vector, np.ndarray)}


def _read_numbers(value: Any) -> np.ndarray:
    """A flat copy: NumPy's view would alias R's memory."""
    dtype = np.float64 if value.typeof.name == "REALSXP" else np.int32
    return np.asarray(value).flatten(order="F") if len(value) else np.empty(0, dtype)


def _with_nan(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind == "i":
        return np.where(numbers == NA_INTEGER, np.nan, numbers)
    return quieten(numbers)


def _typed(numbers: np.ndarray, r_type: str, *, nullable: bool) -> Any:
    if r_type == "double":
        return _with_nan(numbers)
    missing = numbers == NA_INTEGER
    values = numbers.astype(bool) if r_type == "logical" else numbers
    if not missing.any():
        return values
    if not nullable:
        return _with_nan(numbers)
    masked = pd.arrays.BooleanArray if r_type == "logical" else pd.arrays.IntegerArray
    return masked(values, missing)


def _text(texts: list[str | None]) -> Any:
    """Categories are the one form of text with gaps that every anndata writes."""
    if None not in texts:
        return np.array(texts, dtype=object)
    return pd.Categorical(texts, pd.Index(sorted(set(texts) - {None}), dtype=object))  # type: ignore[type-var]


# To R


class NoCounterpartError(TypeError):
    """R has no plain form for this value."""


def left_behind(where: str) -> None:
    warn(f"{where} cannot cross to R and is left out.")


def to_r(value: Any, note: Note, where: str) -> Any:
    if value is None:
        return rinterface().NULL
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = pd.DataFrame(value)
    if isinstance(value, pd.DataFrame):
        return _table(value, note, where)
    if isinstance(value, Mapping):
        return _list(*_items(value, note, where))
    if sparse.issparse(value):
        return _sparse(value)
    if isinstance(value, list | tuple) and not all(map(pd.api.types.is_scalar, value)):
        return _list(_items(dict(enumerate(value)), {}, where)[0], None)
    return _vector(value, note)


def named_list(items: Mapping[str, Any]) -> Any:
    """A list of values that are R's already."""
    return _list(list(items.values()), list(items))


def _list(values: list[Any], names: list[str | None] | None, **attributes: Any) -> Any:
    ri = rinterface()
    items = ri.ListSexpVector(values)
    if names is not None:
        items.names = _strings(names)
    if attributes:
        return call("with_attributes", items, named_list({"names": items.names, **attributes}))
    return items


def _items(
    items: Mapping[Any, Any], note: Note, where: str
) -> tuple[list[Any], list[str | None] | None]:
    """h5ad sorts a dictionary's keys, so the note's order comes first."""
    notes = note.get("items", {})
    keys = [key for key in notes if key in items] + [key for key in items if key not in notes]
    values, names = _convert([(key, items[key]) for key in keys], notes, where)
    named = note.get("named", bool(items)) or any(names)
    return values, [name or "" for name in names] if named else None


def _convert(
    pairs: list[tuple[Any, Any]], notes: Note, where: str
) -> tuple[list[Any], list[str | None]]:
    values, names = [], []
    for key, item in pairs:
        note, place = notes.get(key, {}), f"{where}[{key!r}]"
        try:
            values.append(to_r(item, note, place))
            names.append(note.get("name", str(key)))
        except NoCounterpartError:
            left_behind(place)
    return values, names


def _table(table: pd.DataFrame, note: Note, where: str) -> Any:
    columns, names = _convert(list(table.items()), note.get("items", {}), where)
    rows = [str(name) for name in table.index]
    numbered = note.get("numbered", isinstance(table.index, pd.RangeIndex))
    if numbered and all(map(str.isdigit, rows)):
        row_names = _integers(np.array([NA_INTEGER, -len(rows)] if rows else []))
    else:
        row_names = _strings(rows)
    return _list(columns, names, **{"class": _strings(["data.frame"]), "row.names": row_names})


def _sparse(matrix: Any) -> Any:
    matrix = sparse.csc_matrix(matrix, copy=True)
    matrix.sum_duplicates()
    data = _logicals(matrix.data) if matrix.dtype == bool else _doubles(matrix.data)
    shape = _integers(np.array(matrix.shape))
    return call("new_sparse", _integers(matrix.indices), _integers(matrix.indptr), data, shape)


def _vector(value: Any, note: Note) -> Any:
    shape = None
    if np.ma.isMaskedArray(value):
        value = np.ma.filled(value.astype(float), np.nan)
    if isinstance(value, np.ndarray):
        # An array of one item keeps its dimension, or it would come back as a scalar.
        if value.ndim > 1 or note.get("array") or (value.shape == (1,) and not note):
            shape = value.shape
        value = np.asarray(value).ravel(order="F")
        value = value.astype(np.float32) if value.dtype == np.float16 else value
    elif pd.api.types.is_scalar(value):
        value = [value]
    elif not isinstance(
        value, list | tuple | pd.Series | pd.Index | pd.api.extensions.ExtensionArray
    ):
        raise NoCounterpartError
    column = pd.Series(value, copy=False)
    vector, attributes = _atomic(column, note)
    if shape is not None:
        attributes["dim"] = _integers(np.array(shape))
        if (dimnames := note.get("dimnames")) and _fit(dimnames, shape):
            null = rinterface().NULL
            attributes["dimnames"] = _list([_strings(n) if n else null for n in dimnames], None)
    return call("with_attributes", vector, named_list(attributes)) if attributes else vector


def _fit(dimnames: list[list[str] | None], shape: tuple[int, ...]) -> bool:
    return len(dimnames) == len(shape) and all(
        names is None or len(names) == size for names, size in zip(dimnames, shape, strict=True)
    )


def _atomic(column: pd.Series, note: Note) -> tuple[Any, dict[str, Any]]:
    """The bare R vector, and its attributes."""
    was = note.get("type")
    noted = {
        name: _strings(labels)
        for name, labels in note.get("attributes", {}).items()
        if name != "names" or len(labels) == len(column)
    }
    if isinstance(column.dtype, pd.CategoricalDtype):
        if was != "character" and "date" not in note:
            classes = ["ordered", "factor"] if column.cat.ordered else ["factor"]
            codes = column.cat.codes.to_numpy(np.int32)
            levels = _strings([str(level) for level in column.cat.categories])
            factor = _integers(np.where(codes < 0, NA_INTEGER, codes + 1))
            return factor, {"levels": levels, "class": _strings(classes)}
        column = column.astype(object)
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in ("datetime64", "datetime", "date", "timedelta64", "timedelta"):
        return _times(column, kind)
    if kind in ("boolean", "integer", "floating", "mixed-integer-float"):
        vector, r_type = _numbers(column, kind, was)
        return vector, noted if r_type == was and "date" not in note else {}
    if kind in ("complex", "bytes") or not all(map(pd.api.types.is_scalar, column)):
        raise NoCounterpartError
    texts = [None if gap else str(text) for text, gap in zip(column, column.isna(), strict=True)]
    if "date" in note:
        try:
            numbers = pd.Series(_dates_as_numbers(texts, note["date"]))
            return _numbers(numbers, "floating", was)[0], noted
        except ValueError:
            pass  # The user has put other text there.
    return _strings(texts), noted if was == "character" else {}


def _times(column: pd.Series, kind: str) -> tuple[Any, dict[str, Any]]:
    if kind.startswith("timedelta"):
        spans = pd.to_timedelta(column) / pd.Timedelta(seconds=1)
        return _doubles(spans.to_numpy()), {"class": "difftime", "units": "secs"}
    elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if kind == "date":
        return _doubles((elapsed / pd.Timedelta(days=1)).to_numpy()), {"class": "Date"}
    zone = str(getattr(column.dtype, "tz", "UTC"))
    attributes = {"class": _strings(["POSIXct", "POSIXt"]), "tzone": zone if "/" in zone else "UTC"}
    return _doubles((elapsed / pd.Timedelta(seconds=1)).to_numpy()), attributes


def _numbers(column: pd.Series, kind: str, was: str | None) -> tuple[Any, str]:
    """Floats go back to integers or logicals only if they were that, and nothing is lost."""
    if column.dtype == bool:
        return _logicals(column.to_numpy()), "logical"
    plain = isinstance(column.dtype, np.dtype) and column.dtype != object
    numbers = column.to_numpy(float) if plain else column.to_numpy(float, na_value=np.nan)
    r_type = {"boolean": "logical", "integer": "integer"}.get(kind, was)
    if r_type in ("logical", "integer"):
        gaps = np.isnan(numbers)
        low, high = (0, 1) if r_type == "logical" else (NA_INTEGER + 1, -NA_INTEGER - 1)
        if np.all(gaps | (numbers == np.clip(np.rint(numbers), low, high))):
            convert = _logicals if r_type == "logical" else _integers
            return convert(np.where(gaps, NA_INTEGER, numbers)), r_type
        if kind == "integer" and np.nanmax(np.abs(numbers)) >= 2**53:
            exact = [None if gap else str(n) for n, gap in zip(column, gaps, strict=True)]
            return _strings(exact), "character"
    return _doubles(numbers), "double"


def _filled(vector_type: Any, values: np.ndarray) -> Any:
    if not len(values):
        return vector_type([])
    return vector_type.from_memoryview(memoryview(np.ascontiguousarray(values)))  # type: ignore[arg-type]


def _doubles(values: np.ndarray) -> Any:
    return _filled(rinterface().FloatSexpVector, with_r_missing(values))


def _integers(values: np.ndarray) -> Any:
    return _filled(rinterface().IntSexpVector, values.astype(np.int32))


def _logicals(values: np.ndarray) -> Any:
    return _filled(rinterface().BoolSexpVector, values.astype(np.int32))


def _strings(texts: list[str | None] | list[str]) -> Any:
    ri = rinterface()
    return ri.StrSexpVector([ri.NA_Character if text is None else text for text in texts])


# Dates and times are ISO 8601 text, since h5ad has no type for them.


def _dates_as_text(numbers: np.ndarray, r_class: str) -> list[str | None]:
    """R's days (Date) or seconds (POSIXct) since 1970. Times are given in UTC."""
    known = np.isfinite(numbers)
    fractions, wholes = np.modf(np.where(known, numbers, 0))
    wholes, fractions = wholes - (fractions < 0), fractions % 1
    unit = "D" if r_class == "Date" else "s"
    texts = wholes.astype(np.int64).astype(f"datetime64[{unit}]").astype(str).tolist()
    if unit == "s":
        decimals = (np.format_float_positional(part, trim="-")[1:] for part in fractions)
        texts = [f"{text}{decimal}Z" for text, decimal in zip(texts, decimals, strict=True)]
    return [text if is_known else None for text, is_known in zip(texts, known, strict=True)]


def _dates_as_numbers(texts: list[str | None], r_class: str) -> np.ndarray:
    """The inverse of `_dates_as_text`. Other text raises ValueError."""
    split = [(text or "NaT").removesuffix("Z").partition(".") for text in texts]
    unit = "D" if r_class == "Date" else "s"
    wholes = np.array([whole for whole, _, _ in split], dtype=f"datetime64[{unit}]")
    fractions = np.array([float(f"0.{decimal}") for _, _, decimal in split])
    return np.where(np.isnat(wholes), np.nan, wholes.astype(np.int64) + fractions)
