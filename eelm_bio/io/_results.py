"""Write a table of results, such as a differential test's or each sample's predicted class."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from eelm_bio._report.contrasts import (
    COUNTED,
    counted_unit,
    each_contrast,
    is_result,
    is_test_table,
)
from eelm_bio._report.labels import description_column, feature_symbols, symbol_column
from eelm_bio._report.sample_values import SampleValues
from eelm_bio._runtime.atomic import replacing
from eelm_bio._runtime.messages import warn

from ._about import MEANINGS, about, values_legend
from .text.cells import as_text, defused
from .text.files import ending
from .text.limits import SHEET_ROWS
from .text.render import packer
from .text.rows import Dialect
from .text.sheets import Sheet, fits, write_sheets

RESULT_TABLES = (".csv", ".tsv", ".txt", ".xlsx")

_NAMING = ("contrast", "group", "reference")
_NOT_IN_JOINT = ("se", "ci_low", "ci_high", "n_reference")
# A search engine's hundreds of columns would be most of the file if every contrast repeated them.
_MOST_REPEATED_ANNOTATIONS = 10
_MOST_VALUES = 25_000_000  # They make a file of 300 MB, which Excel takes minutes to open.

_SMALL_AS_EXPONENT = "[<0.001]0.0E+00;0.000"
_NUMBER_FORMATS = {
    **dict.fromkeys(("pvalue", "qvalue"), _SMALL_AS_EXPONENT),
    **dict.fromkeys(("effect", "effect_shrunk", "ci_low", "ci_high", "se"), "0.000"),
    "mean": "0.00",
}
_VALUE_FORMATS = {"log": "0.00", "counts": "0.0", "proportions": "0.000"}


def write_results(table: pd.DataFrame, path: Path) -> None:
    """Identifiers come first, and no text can run as a formula.

    A test's table becomes a workbook with a sheet for each contrast, or one long text table.
    """
    tested = is_test_table(table)
    with replacing(path) as draft:
        if ending(path) != ".xlsx":
            dialect = Dialect("," if ending(path) == ".csv" else "\t")
            text = _as_lines(in_reading_order(table) if tested else identified(table), dialect)
            draft.write_bytes(packer(path)(text.encode()))
        elif tested and len(table):
            write_sheets(draft, _test_sheets(table))
        else:
            write_sheets(draft, [Sheet("results", identified(table), _NUMBER_FORMATS)])


def check_room(path: Path, n_features: int) -> None:
    """Refuse, before the test, a workbook that could not hold a contrast."""
    if ending(path) == ".xlsx" and not fits(n_features, 1):
        raise ValueError(
            f"A worksheet holds {SHEET_ROWS - 1:,} features, and there are {n_features:,}. "
            "Write .tsv instead."
        )


def outcomes(table: pd.DataFrame) -> list[str]:
    """A line on what each contrast of a test found."""
    return [each.outcome for each in each_contrast(table)]


def _as_lines(table: pd.DataFrame, dialect: Dialect) -> str:
    def cells(column: pd.Series) -> list[str]:
        if column.dtype.kind == "f":
            return as_text(column)
        # Most cells repeat from one contrast to the next.
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        safe = [dialect.quote(defused(text)) for text in as_text(distinct)]
        return [safe[code] for code in codes.tolist()]

    header = dialect.join(defused(str(name)) for name in table.columns)
    rows = zip(*(cells(column) for _, column in table.items()), strict=True)
    return "\n".join([header, *map(dialect.sep.join, rows)]) + "\n"


# Which columns and sheets there are, and in what order


def identified(table: pd.DataFrame, unnamed: str = "name") -> pd.DataFrame:
    """With the index as the first column, unless it only numbers the rows or is one already."""
    index = table.index
    if index.nlevels > 1:
        return table.reset_index(allow_duplicates=True)
    if index.name is None and index.dtype.kind in "iu":
        return table
    name = unnamed if index.name is None else index.name
    repeated = name in table and index.astype(str).equals(pd.Index(table[name].astype(str)))
    rest = table.drop(columns=name) if repeated else table
    return rest.reset_index(names=f"{name} (index)" if name in rest else name)


def in_reading_order(table: pd.DataFrame) -> pd.DataFrame:
    """Identifiers, the contrast, the results, and then the other annotations."""
    table, counts = _with_count(_with_symbols(table))
    leading = [*_names(table), *counts, *["contrast"] * ("contrast" in table), *_results(table)]
    return identified(
        table[[*leading, *(name for name in table if name not in leading)]], "feature"
    )


def _with_symbols(table: pd.DataFrame) -> pd.DataFrame:
    """With a column of the gene symbols, if only the descriptions hold them."""
    described = description_column(table)
    if "gene" in table or symbol_column(table) is not None or described is None:
        return table
    codes, distinct = pd.factorize(table[described], use_na_sentinel=False)
    symbols = feature_symbols(pd.DataFrame({described: distinct.astype(object)}))
    if not any(symbols):
        return table
    table = table.copy(deep=False)
    table["gene"] = np.array(symbols, object)[codes]
    return table


def _with_count(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """With a roll-up's count under a heading that says what it counts; and that heading."""
    if (unit := counted_unit(table)) is None:
        return table, []
    heading = f"n_{unit}"
    table = table.copy(deep=False)
    names = {heading: f"{heading}_var"} | {COUNTED: heading}
    table.columns = pd.Index([names.get(name, name) for name in table.columns])
    return table, [heading]


def _names(table: pd.DataFrame) -> list[str]:
    return [name for name in (symbol_column(table), description_column(table)) if name is not None]


def _results(table: pd.DataFrame) -> list[str]:
    return [name for name in MEANINGS if is_result(table, name)]


def _test_sheets(table: pd.DataFrame) -> Iterator[Sheet]:
    """Each contrast with its strongest features first, the values, and what it all means."""
    counted = counted_unit(table)
    table, counts = _with_count(_with_symbols(table))
    names, results = _names(table) + counts, _results(table)
    naming = [name for name in _NAMING if name in table]
    annotations = [name for name in table if name not in (*names, *results, *naming)]
    apart = len(annotations) > _MOST_REPEATED_ANNOTATIONS
    last = ["contrast"] * ("contrast" in table) + annotations * (not apart)
    contents, shown = [], {}
    for place, each in enumerate(each_contrast(table), 1):
        own = results
        if each.joint:  # Its effect means nothing without the contrast that it belongs to.
            own = [name for name in (*naming, *results) if name not in (*_NOT_IN_JOINT, "contrast")]
        contents.append((f"Sheet {place}", each.outcome))
        shown[each.joint] = own
        yield Sheet(
            each.name, identified(each.rows[names + own + last], "feature"), _NUMBER_FORMATS
        )

    values, legend = _values_sheet(table)
    if values is not None:
        yield values
    if apart:
        once = ~table.index.duplicated()
        if "contrast" in table:  # Features may share a name.
            once |= (table["contrast"] == table["contrast"].iloc[0]).to_numpy()
        yield Sheet("Annotations", identified(table.loc[once, annotations], "feature"))
    yield Sheet("About", about(table.attrs, [*contents, legend], shown, counted), is_prose=True)


def _values_sheet(table: pd.DataFrame) -> tuple[Sheet | None, tuple[str, str]]:
    """The samples' values of the table's features, if they can be had; and a line on them."""
    carried = table.attrs.get("values")
    if not isinstance(carried, SampleValues):
        return None, ("Samples' values", "Left out: this table no longer came with them")
    rows = _places(table.index, carried.features.index)
    n_samples, features = len(carried.groups), _with_symbols(carried.features.iloc[rows])
    features = features[_names(features)]
    features = identified(features.set_axis(features.index.astype(str)), "feature")
    if len(rows) * n_samples > _MOST_VALUES or not fits(
        len(rows) + 1, n_samples + features.shape[1]
    ):
        reason = f"{len(rows):,} features by {n_samples:,} samples are too many for a worksheet"
        warn(f"The workbook has all results, but not the samples' values: {reason}.")
        return None, ("Samples' values", f"Left out: {reason}")

    groups = carried.groups.iloc[carried.by_group]
    values = pd.DataFrame(carried.values[np.ix_(carried.by_group, rows)].T, columns=groups.index)
    heading = [str(groups.name), *[""] * (features.shape[1] - 1), *groups] if any(groups) else []
    title, note = values_legend(table.attrs, grouped=bool(heading))
    code = _VALUE_FORMATS.get(table.attrs.get("scale"), "General")
    return Sheet(title, pd.concat([features, values], axis=1), {"*": code}, heading), (title, note)


def _places(wanted: pd.Index, features: pd.Index) -> np.ndarray:
    """Of the features with these names, in this order; or of all, if the index was replaced."""
    wanted = wanted.unique()
    if wanted.nlevels > 1 or not wanted.isin(features).all():
        return np.arange(len(features))
    return features.get_indexer_for(wanted)
