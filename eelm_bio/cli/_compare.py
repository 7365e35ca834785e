"""`eelm-bio compare`."""

from pathlib import Path
from typing import Any

import click

from eelm_bio._runtime.atomic import together

from . import _options
from ._console import Subcommand, examples
from ._files import check_outputs, input_files, load, say_written


@click.command(
    cls=Subcommand,
    epilog=examples(
        "compare proteinGroups.txt --report report.html",
        "compare arrays.gct --report report.html --method eelm --method knn --rate 0.1",
    ),
)
@click.argument("source", metavar="IN", type=_options.PATH)
@click.option(
    "--report", type=_options.PATH, required=True, metavar="REPORT.html", help="The page to write."
)
@click.option("--scores", type=_options.PATH, help="Also write each score, as CSV, TSV or xlsx.")
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="NAME",
    help="eelm, eelm_paper, mean, knn, svd, bpca, lls, slls, iwlls, downshift, minprob, qrilc, "
    "half_min or all. Can be repeated.",
)
@click.option(
    "--rate",
    "rates",
    type=float,
    multiple=True,
    metavar="SHARE",
    help="A share of the observed cells to hide. Can be repeated.",
)
@click.option("--repeats", "n_repeats", type=int, metavar="N", help="Draws at each rate.")
@click.option(
    "--pattern",
    type=click.Choice(["auto", "random", "data"]),
    help="Hide cells at random, or like the data's own gaps: the default if low values go missing.",
)
@click.option("--max-features", type=int, metavar="N", help="Draw at most this many features.")
@_options.gaps
@_options.layer
@_options.running
@_options.feature_sheet
@_options.overwrite
@_options.reading
def compare(
    source: Path, report: Path, scores: Path | None = None, overwrite: bool = False, **options: Any
) -> None:
    """Find which imputer does best on IN.

    Hides observed cells, has each method fill them, and reports the errors on one web page.
    """
    from eelm_bio.io._paths import check_ending
    from eelm_bio.io._results import RESULT_TABLES, write_results

    if scores is not None:
        check_ending(scores, RESULT_TABLES)
    files = input_files(source, options)
    check_outputs([report, scores], files.values(), overwrite)
    files |= {} if scores is None else {"Results": scores}

    from eelm_bio import tl

    adata = load(source, options)
    with together():
        table = tl.compare_imputers(adata, report=report, title=source.name, files=files, **options)
        if scores is not None:
            write_results(table, scores)
    click.echo(table.attrs["verdict"])
    say_written([report, scores])
