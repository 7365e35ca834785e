"""The options that several commands share. Their names are those of the Python arguments."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
SCALES = ("auto", "linear", "log", "counts", "proportions")


def _several(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def among(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Those of these options that were typed."""
    return {name: options[name] for name in names if name in options}


def _separator(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)


layer = click.option("--layer", metavar="NAME", help="Use this layer or assay, not the main one.")

group_shift = click.option(
    "--group-shift",
    type=click.Choice(("auto", "keep", "remove")),
    help="Where a group is higher throughout: keep that, as in a pull-down, or remove it as "
    "loading. [default: auto]",
)

roll_up = click.option(
    "--roll-up/--no-roll-up",
    help="Make a long report's proteins, genes or peptides from its precursors, or take the "
    "quantities that it has for them. [default: on]",
)

feature_sheet = click.option(
    "--feature-sheet",
    type=PATH,
    metavar="SHEET",
    help="Readable names to show: a table of the features' identifiers and their names.",
)

overwrite = click.option(
    "--overwrite", "--force", "-f", is_flag=True, help="Replace existing output, but never input."
)

running = _several(
    click.option(
        "--mask-var",
        metavar="COLUMN",
        help="Use only the features that this column of an h5ad or zarr marks True.",
    ),
    click.option("--seed", "rng", type=click.IntRange(0), metavar="N", help="[default: 0]"),
    click.option(
        "--threads", "n_jobs", type=click.IntRange(1), metavar="N", help="[default: all cores]"
    ),
)

scale = click.option(
    "--scale",
    type=click.Choice(SCALES),
    help="What the values are: fit to be modelled as they are (linear), intensities to take logs "
    "of (log), counts or proportions. [default: auto]",
)

missing_values = click.option(
    "--missing-values",
    type=float,
    multiple=True,
    metavar="NUMBER",
    help="A number that marks a gap, such as 0 or -inf. Can be repeated.",
)

gaps = _several(
    missing_values,
    scale,
    click.option("--batch-key", metavar="COLUMN", help="The sample field that names batches."),
)

READING = (
    *("sample_sheet", "format", "measure", "level", "max_qvalue", "samples_in", "sample_column"),
    *("feature_column", "columns", "annotations", "na_values", "sep", "decimal", "header_line"),
    *("pad_rows", "sheet", "encoding", "name"),
)

reading = _several(
    click.option(
        "--samples",
        "sample_sheet",
        type=PATH,
        metavar="SHEET",
        help="A sample sheet (CSV, TSV or xlsx; joined by name), or a CLS file.",
    ),
    click.option("--format", metavar="NAME", help="The table's format, such as 'table' for none."),
    click.option(
        "--measure",
        metavar="NAME",
        help="Of several measures of each sample, such as iBAQ; or a long table's values.",
    ),
    click.option(
        "--level",
        metavar="NAME",
        help="A long report's features: protein, gene, peptide, precursor, ... [default: protein]",
    ),
    click.option(
        "--max-qvalue",
        type=click.FloatRange(0, 1),
        metavar="Q",
        help="The cut-off for a long report's q-values. [default: the producer's]",
    ),
    click.option("--sample-column", metavar="NAME", help="The column that names the samples."),
    click.option("--feature-column", metavar="NAME", help="The column that names the features."),
    click.option(
        "--samples-in",
        type=click.Choice(["columns", "rows"]),
        help="Where a plain table has its samples. [default: columns]",
    ),
    click.option(
        "--columns",
        multiple=True,
        metavar="NAME",
        help="A column of measurements, or a pattern such as 'iBAQ *'. Can be repeated.",
    ),
    click.option(
        "--annotations",
        multiple=True,
        metavar="NAME",
        help="A column or pattern to keep out of the matrix. Can be repeated.",
    ),
    click.option(
        "--na-values",
        multiple=True,
        metavar="WORD",
        help="A word that marks a gap in a table, such as Filtered. Can be repeated.",
    ),
    click.option("--sep", callback=_separator, help="The separator: ';', 'tab', 'space', ..."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--header-line", type=click.IntRange(1), metavar="N", help="The line with the column names."
    ),
    click.option("--pad-rows", is_flag=True, help="Take the cells that short rows lack for gaps."),
    click.option("--sheet", metavar="NAME", help="The worksheet of a workbook."),
    click.option("--encoding", metavar="NAME", help="Of text files. [default: utf-8]"),
    click.option("--object", "name", metavar="NAME", help="The object in an .RData file."),
)
