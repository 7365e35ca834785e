"""Columns of the samples' table as the terms of a linear model: factors and numbers."""

from typing import Any

import numpy as np
import pandas as pd

from eelm_bio._core.design import is_continuous, label_codes, natural_order
from eelm_bio._runtime.messages import listing, option

_MOST_NUMBERED_GROUPS = 12  # A time course or a dose series. More are ages, or the like.


def sample_column(samples: pd.DataFrame, name: str) -> pd.Series:
    if not isinstance(name, str) or name not in samples.columns:
        remedy = "" if len(samples.columns) else f" Read the data with {option('sample_sheet')}."
        raise KeyError(
            f"The samples have no column {name!r}. They have: {listing(samples.columns, 20)}."
            + remedy
        )
    return samples[name]


def complete_column(samples: pd.DataFrame, name: str) -> pd.Series:
    """Numbers, or else a factor. Dropping a sample for a blank would change the study unseen."""
    column = sample_column(samples, name)
    lacking = label_codes(column) < 0
    if is_number(column):
        lacking |= np.isinf(column.to_numpy(float, na_value=np.nan))
    if lacking.any():
        raise ValueError(
            f"The column {name!r} has no value for {listing(column.index[lacking])}. Fill it in, "
            "or leave those samples out."
        )
    if is_number(column):
        return column
    factor = as_factor(column)
    levels = factor.categories.astype(str)
    if len(levels) > len(column) / 2:
        words = levels[pd.isna(pd.to_numeric(levels.str.replace(",", "."), errors="coerce"))]
        if 0 < len(words) < len(levels) / 4:
            raise ValueError(
                f"The column {name!r} holds numbers, but also {listing(words)}, so each number "
                "would be a category. Mend those cells, or leave those samples out."
            )
    return pd.Series(factor, column.index, name=name)


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def is_slope(column: pd.Series) -> bool:
    """Whether these are measurements such as ages, and not a few numbered groups or doses."""
    return (
        is_number(column)
        and column.nunique() > 2
        and (
            column.nunique() > _MOST_NUMBERED_GROUPS
            or is_continuous(column, column.notna().to_numpy())
        )
    )


def as_factor(column: pd.Series) -> pd.Categorical:
    """With the levels in their declared order, or else sorted with "day 2" before "day 10".

    Text in alphabetical order counts as undeclared, since pandas and R make that by themselves.
    Blank text is no level.
    """
    factor = pd.Categorical(column).remove_unused_categories()
    levels = factor.categories[label_codes(factor.categories) >= 0]
    if levels.inferred_type == "string" and not factor.ordered and levels.is_monotonic_increasing:
        levels = sorted(levels, key=natural_order)
    return factor.set_categories(levels)


def level_name(level: Any) -> str:
    """A number as it was typed: a blank cell turns a column of 1 and 2 into 1.0 and 2.0."""
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)
