"""Write a table of results, such as a differential test's or each sample's predicted class."""

from pathlib import Path

import pandas as pd

from eelm_bio._report.contrasts import is_test_table
from eelm_bio._runtime.atomic import replacing

from ._paths import ending
from ._results_layout import contrast_sheets, identified, in_reading_order
from .text.cells import as_text, defused
from .text.render import packer
from .text.rows import Dialect

RESULT_TABLES = (".csv", ".tsv", ".txt", ".xlsx")


def write_results(table: pd.DataFrame, path: Path) -> None:
    """Identifiers come first, and no text can run as a formula.

    A test's table becomes a workbook with a sheet for each contrast, or one long text table.
    """
    tested = is_test_table(table)
    with replacing(path) as draft:
        if ending(path) == ".xlsx":
            from ._results_workbook import write_workbook

            sheets = (
                contrast_sheets(table)
                if tested and len(table)
                else [("results", identified(table))]
            )
            write_workbook(draft, sheets)
        else:
            dialect = Dialect("," if ending(path) == ".csv" else "\t")
            text = _as_lines(in_reading_order(table) if tested else identified(table), dialect)
            draft.write_bytes(packer(path)(text.encode()))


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
