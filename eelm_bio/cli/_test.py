"""`eelm-bio test`."""

from pathlib import Path
from typing import Any

import click

from eelm_bio._runtime.atomic import together

from . import _options
from ._console import Subcommand, examples
from ._files import check_outputs, input_files, load_described, say_written


def _column_or_none(_: click.Context, __: click.Parameter, text: str | None) -> str | bool | None:
    return False if text == "False" else text


@click.command(
    "test",
    cls=Subcommand,
    epilog=examples(
        "test proteinGroups.txt results.xlsx --samples sheet.csv --group condition "
        "--report report.html",
        "test report.parquet results.xlsx --samples sheet.csv --group condition",
        "test peaks.csv results.csv --samples sheet.csv --group diet --reference chow "
        "--covariate age",
        "test counts.tsv results.xlsx --samples sheet.csv --design '~ genotype * treatment'",
        "test proteins.tsv results.xlsx --samples sheet.csv --group dose --joint",
        "test ratios.csv results.xlsx --design '~ 1'",
    ),
)
@click.argument("source", metavar="IN", type=_options.PATH)
@click.argument("target", metavar="OUT", type=_options.PATH)
@click.option("--group", "groupby", metavar="COLUMN", help="The sample field to test.")
@click.option("--reference", metavar="GROUP", help="Test each other group against this one.")
@click.option(
    "--contrast",
    "contrasts",
    multiple=True,
    metavar="'A vs B'",
    help="A group and its reference. Can be repeated. [default: all pairs]",
)
@click.option(
    "--covariate",
    "covariates",
    multiple=True,
    metavar="COLUMN",
    help="A sample field to allow for. Can be repeated.",
)
@click.option(
    "--design",
    metavar="FORMULA",
    help="Such as '~ genotype * treatment'. '~ 1' tests ratios against no change.",
)
@click.option(
    "--coef",
    multiple=True,
    metavar="TERM",
    help="The term of --design to test. [default: the last]",
)
@click.option(
    "--joint",
    is_flag=True,
    help="One test for a change anywhere among the groups, or in any column of the term.",
)
@click.option(
    "--batch-key",
    metavar="COLUMN",
    callback=_column_or_none,
    help="Compare within these batches or patients. False ignores those of an earlier fill.",
)
@click.option(
    "--replicate-key", metavar="COLUMN", help="Samples that share a value are one biological unit."
)
@click.option(
    "--min-effect", type=float, metavar="LOG2", help="Test for larger effects; 1 is twofold."
)
@click.option(
    "--min-valid",
    type=float,
    metavar="N",
    help="Drop features without this many values, or this share, in some group.",
)
@click.option(
    "--normalize/--no-normalize",
    help="Allow for each sample's loading. [default: on]",
)
@_options.group_shift
@click.option(
    "--prioritize/--no-prioritize",
    help="Rank by the shrunken effect, and not by p-value. Nothing else changes. [default: on]",
)
@_options.scale
@_options.missing_values
@click.option("--report", type=_options.PATH, metavar="REPORT.html", help="Also write this page.")
@_options.layer
@click.option("--mask-obs", metavar="COLUMN", help="Use only the samples that it marks True.")
@click.option("--mask-var", metavar="COLUMN", help="Test only the features that it marks True.")
@_options.feature_sheet
@_options.overwrite
@_options.roll_up
@_options.reading
def differential(source: Path, target: Path, overwrite: bool = False, **options: Any) -> None:
    """Find the features of IN that differ between groups of samples.

    Give it the data with their gaps: nothing needs filling first. OUT is a workbook with a sheet
    for each contrast, or one CSV or TSV table. The precursors of a long report from DIA-NN,
    Spectronaut, MSstats or Skyline are rolled up to proteins.
    """
    from eelm_bio.io._paths import check_ending
    from eelm_bio.io._results import RESULT_TABLES, check_room, outcomes, write_results
    from eelm_bio.io.text.files import ending

    if not _options.among(options, "groupby", "design"):
        raise click.UsageError("Name the sample field to test with --group, or give a --design.")
    check_ending(target, RESULT_TABLES)
    files = input_files(source, options)
    check_outputs([target, options.get("report")], files.values(), overwrite)

    from eelm_bio import pp, tl

    adata, said = load_described(source, options, options.pop("roll_up", True))
    if "min_valid" in options:
        shared = _options.among(options, "groupby", "layer", "scale", "missing_values")
        pp.filter_missing(adata, options.pop("min_valid"), **shared)
    check_room(target, adata.n_vars)
    with together():
        table = tl.differential_test(
            adata,
            title=source.name,
            notes=said.splitlines(),
            files=files | {"Results": target},
            **options,
        )
        write_results(table, target)
    click.echo("\n".join([*table.attrs["steps"], *outcomes(table)]))
    places = ["on the workbook's sheet About"] * (ending(target) == ".xlsx")
    places += ["in the report"] * ("report" in options)
    if "methods" in table.attrs:
        click.echo(_methods(table.attrs, places))
    say_written([target, options.get("report")])


def _methods(settings: dict[str, Any], places: list[str]) -> str:
    """Where the paragraph is, or else the paragraph. It is not wrapped, so that it pastes whole."""
    if places:
        return f"A methods paragraph for a paper, with its references, is {' and '.join(places)}."
    return "\n".join(
        ["", "Methods:", settings["methods"], "", "References:", *settings["references"], ""]
    )
