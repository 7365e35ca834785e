"""The value of an expression such as `log(age)` or `relevel(factor(site), "B")`, as R has it.

A value is a factor, or an array of numbers, logicals or text: of one item for a constant, and with
columns for a basis. `_FUNCTIONS` is all that a formula can call.
"""

import operator
from collections.abc import Callable
from functools import reduce
from inspect import signature
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._runtime.messages import listing

from ..terms import as_factor, complete_column, is_number, level_name
from . import bases
from .syntax import Call, FormulaError, Name, Node, deparse

Value: TypeAlias = Any

_CONSTANTS = {"pi": np.pi, "T": True, "F": False}
_PACKAGES = ("base::", "stats::", "splines::")


def evaluate(node: Node, samples: pd.DataFrame) -> Value:
    if isinstance(node, Name):
        if node.text.startswith("contr.") and node.text not in samples:
            raise FormulaError(f"{node.text} is not supported: levels are coded against the first.")
        if node.text in samples or node.text not in _CONSTANTS:
            return column_value(samples, node.text)
        return np.array([_CONSTANTS[node.text]])
    if not isinstance(node, Call):
        return np.array([node], object if isinstance(node, str) else None)
    function = _FUNCTIONS.get(reduce(str.removeprefix, _PACKAGES, node.function))
    if function is None:
        known = sorted((name for name in _FUNCTIONS if name[0].isalpha()), key=str.lower)
        raise FormulaError(
            f"{node.function}() is not supported. Compute it as a column of the samples, or use "
            f"{', '.join(known)}."
        )
    values = [evaluate(argument, samples) for argument in node.arguments]
    given = list(zip(node.keywords or [""] * len(values), values, strict=True))
    by_place = [value for key, value in given if not key]
    by_name = {key.replace(".", "_"): value for key, value in given if key}
    try:
        signature(function).bind(*by_place, **by_name)
        with np.errstate(all="ignore"):
            return function(*by_place, **by_name)
    except FormulaError as error:
        raise FormulaError(f"{deparse(node)} fails. {error}") from None
    except (TypeError, ValueError, IndexError) as error:
        raise FormulaError(
            f"The arguments of {deparse(node)} are not supported: {error}."
        ) from None


def column_value(samples: pd.DataFrame, name: str) -> Value:
    column = complete_column(samples, name)
    if is_number(column):
        return column.to_numpy(float)
    levels = _text(column.cat.categories)
    texts = levels[column.cat.codes]
    if levels.tolist() in (["FALSE", "TRUE"], ["FALSE"], ["TRUE"]):
        return texts == "TRUE"
    if samples[name].dtype == "category":
        declared = _text(samples[name].cat.categories)
        if declared[np.isin(declared, levels)].tolist() == levels.tolist():
            levels = declared  # Those without a sample still count in as.numeric().
    elif column.cat.categories.inferred_type == "string":
        return texts
    return _with_levels(texts, levels, column.cat.ordered)


def factor(x: Value, levels: Value = None, labels: Value = None, *, ordered: Value = None) -> Value:
    ordered = getattr(x, "ordered", False) if ordered is None else bool(ordered)
    if levels is None:
        known = x.remove_unused_categories() if _is_factor(x) else as_factor(pd.Series(_vector(x)))
        levels = known.categories
    made = _with_levels(_text(x), _text(levels), ordered)
    if labels is None:
        return made
    if len(labels) != len(made.categories):
        raise FormulaError(f"It needs a label for each of {listing(made.categories)}.")
    return _with_levels(np.append(_text(labels), [np.nan])[made.codes], _text(labels), ordered)


def _with_levels(texts: Value, levels: Value, ordered: bool = False) -> pd.Categorical:
    levels = pd.Index(levels, dtype=object).unique()
    return pd.Categorical.from_codes(levels.get_indexer(texts), levels, ordered)


def _is_factor(x: Value) -> bool:
    return isinstance(x, pd.Categorical)


def _is_text(x: Value) -> bool:
    return _is_factor(x) or x.dtype == object


def _vector(x: Value) -> Value:
    if x.ndim > 1:
        raise FormulaError("A basis of several columns can only be a term.")
    return x


def _defined(x: Value) -> Value:
    if pd.isna(_vector(x)).any():
        raise FormulaError("Some samples have no value there, as after a log of less than 0.")
    return x


def _numbers(x: Value) -> Floats:
    if _is_text(x):
        raise FormulaError(f"It needs numbers, and got categories: {listing(pd.unique(x), 3)}.")
    return _vector(x).astype(float)


def _logical(x: Value) -> Bools:
    return _defined(_numbers(x)) != 0


def _text(x: Value) -> Value:
    def spelt(item: Any) -> str:
        if isinstance(item, bool | np.bool_):
            return str(item).upper()
        return level_name(float(f"{item:.15g}") if isinstance(item, float) and item % 1 else item)

    return np.array([spelt(item) for item in _defined(x)], object)


def _alike(*values: Value) -> list[Value]:
    """As text if any is text, which is how R mixes types."""
    return [_text(x) if any(map(_is_text, values)) else _vector(x) for x in values]


def _codes_if_factor(x: Value) -> Value:
    return _defined(x).codes + 1.0 if _is_factor(x) else x


def _as_numeric(x: Value) -> Floats:
    return _vector(_codes_if_factor(x)).astype(float)


def _as_factor(x: Value) -> Value:
    return x if _is_factor(x) else factor(x)


def _relevel(x: Value, ref: Value) -> Value:
    x, first = _as_factor(x), ref.item()
    levels = list(x.categories)
    if first in range(1, len(levels) + 1):  # A number is a place among the levels.
        first = levels[int(first) - 1]
    if first not in set(x):
        raise FormulaError(f"ref must be one of {listing(levels)}, in quotes.")
    return _with_levels(_text(x), [first, *levels])


def _interaction(*parts: Value, drop: Value = False, sep: Value = None) -> Value:
    join = ("." if sep is None else _text(sep).item()).join
    backwards = product(*(_as_factor(part).categories for part in parts[::-1]))
    texts = [join(row) for row in zip(*map(_text, parts), strict=True)]
    crossed = _with_levels(texts, [join(levels[::-1]) for levels in backwards])
    return crossed.remove_unused_categories() if drop else crossed


def _paste(*parts: Value, sep: Value = None) -> Value:
    between = " " if sep is None else _text(sep)
    return reduce(lambda left, right: left + between + right, map(_text, parts))


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    chosen = np.where(_logical(test), *_alike(_codes_if_factor(yes), _codes_if_factor(no)))
    return chosen[: len(test)]


def _scale(x: Value, center: Value = None, scale: Value = None) -> Floats:
    """Each of `center` and `scale` is a logical or the number to use."""

    def chosen(given: Value, usual: float, neutral: float) -> float:
        item = True if given is None else given.item()
        return usual if item is True else neutral if item is False else item

    x = _numbers(x) - chosen(center, _numbers(x).mean(), 0)
    return x / chosen(scale, np.sqrt(x @ x / (len(x) - 1)), 1)


def _sequence(first: Value, last: Value) -> Floats:
    first, last = _numbers(first).item(), _numbers(last).item()
    if not abs(last - first) < 1e6:
        raise FormulaError("It is too long.")
    return first + np.sign(last - first) * np.arange(int(abs(last - first)) + 1)


def _comparison(compare: Callable[..., Any]) -> Callable[..., Bools]:
    def compared(left: Value, right: Value) -> Bools:
        if compare in (operator.eq, operator.ne):
            return compare(*_alike(_defined(left), _defined(right)))
        for side in (left, right):
            if getattr(side, "ordered", False):
                left, right = (_as_numeric(factor(x, side.categories)) for x in (left, right))
                break
        return compare(_defined(_numbers(left)), _defined(_numbers(right)))

    return compared


def _is_in(x: Value, table: Value) -> Bools:
    return np.isin(*_alike(_defined(x), table))


def _unary(function: Callable[..., Any]) -> Callable[..., Floats]:
    return lambda x: np.atleast_1d(function(_numbers(x)))


def _binary(function: Callable[..., Any]) -> Callable[..., Floats]:
    return lambda left, right: function(_numbers(left), _numbers(right))


def _basis(function: Callable[..., Floats]) -> Callable[..., Floats]:
    def of_numbers(x: Value, *more: Value, **named: Value) -> Floats:
        if not np.isfinite(x := _numbers(x)).all():
            return x  # The samples without a finite value are then named.
        return function(x, *map(_numbers, more), **{k: _numbers(v) for k, v in named.items()})

    return of_numbers


_SAME_IN_NUMPY = (
    *("abs", "cos", "exp", "expm1", "floor", "log10", "log1p", "log2", "max", "mean", "median"),
    *("min", "sign", "sin", "sqrt", "tan"),
)
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _unary(getattr(np, name)) for name in _SAME_IN_NUMPY},
    **{sign: _comparison(getattr(operator, name)) for sign, name in _COMPARISONS.items()},
    "(": lambda x: x,
    "+": lambda *terms: sum(map(_numbers, terms)),
    "-": lambda x, y=None: -_numbers(x) if y is None else _numbers(x) - _numbers(y),
    "*": _binary(np.multiply),
    "/": _binary(np.divide),
    "^": _binary(np.power),
    "%%": _binary(np.mod),
    "%/%": _binary(np.floor_divide),
    "%in%": _is_in,
    ":": _sequence,
    "!": lambda x: ~_logical(x),
    "&": lambda left, right: _logical(left) & _logical(right),
    "|": lambda left, right: _logical(left) | _logical(right),
    "I": lambda x: x,
    "c": lambda *items: np.concatenate(_alike(*items)),
    "ifelse": _ifelse,
    "log": lambda x, base=None: np.log(_numbers(x)) / (1 if base is None else np.log(base)),
    "ceiling": _unary(np.ceil),
    "round": lambda x, digits=(0,): np.round(_numbers(x), int(digits[0])),
    "sd": _unary(lambda x: np.sqrt(np.sum((x - x.mean()) ** 2) / (len(x) - 1))),
    "pmin": _binary(np.minimum),
    "pmax": _binary(np.maximum),
    "scale": _scale,
    "center": _unary(lambda x: x - x.mean()),
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "as.character": _text,
    "factor": factor,
    "as.factor": _as_factor,
    "droplevels": lambda x: factor(x),
    "C": lambda x, *, levels=None: factor(x, levels, ordered=False),
    "relevel": _relevel,
    "interaction": _interaction,
    "paste": _paste,
    "poly": _basis(bases.poly),
    "ns": _basis(bases.ns),
    "bs": _basis(bases.bs),
}
