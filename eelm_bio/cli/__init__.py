"""The `eelm-bio` command. Only click is imported until a subcommand runs, so help is quick."""

import click

from eelm_bio._version import __version__

from ._classify import classify, predict
from ._compare import compare
from ._console import Program, examples
from ._impute import impute
from ._test import differential


@click.group(
    "eelm-bio",
    cls=Program,
    commands=[impute, differential, classify, predict, compare],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples(
        "demo",
        "impute proteinGroups.txt filled.txt",
        "test proteinGroups.txt results.xlsx --samples sheet.csv --group condition",
        "compare proteinGroups.txt --report report.html",
        "classify arrays.csv classes.csv --samples sheet.xlsx --label group --model model.h5",
        "predict model.h5 new_arrays.csv new_classes.csv",
    ),
)
@click.version_option(__version__, prog_name="eelm-bio", message="%(prog)s %(version)s")
def main() -> None:
    """Fill the gaps in omics matrices, test their features and classify their samples.

    Reads and writes CSV, TSV, xlsx, parquet, GCT, h5ad, zarr, .rds and .RData. Knows the exports of
    MaxQuant, FragPipe, DIA-NN, Spectronaut, Olink, MZmine, GEO and others by their content.
    """


@main.command()
def demo() -> None:
    """Hide cells of a real microarray matrix, fill them, and score the result."""
    from ._demo import run

    run()
