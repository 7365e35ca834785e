"""`eelm-bio impute`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from eelm_bio._slots.names import DEFAULT_KEY, layer_names

from . import _options
from ._console import Subcommand, examples
from ._files import check_outputs, load_described, say_written
from ._options import among

_STREAMED_BYTES = 200e6


def _bounds(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    if text in (None, "auto"):
        return text
    try:
        low, high = ("", "") if text == "none" else str(text).split(",")
        return float(low or "-inf"), float(high or "inf")
    except ValueError:
        raise click.BadParameter("Give auto, none, or LOW,HIGH such as 0,1.") from None


@click.command(
    cls=Subcommand,
    epilog=examples(
        "impute proteinGroups.txt filled.txt",
        "impute GSE41169_series_matrix.txt.gz filled.h5ad",
        "impute peaks.xlsx filled.xlsx --missing-values 0 --max-missing 0.5",
        "impute report.pg_matrix.tsv filled.tsv --samples sheet.csv --batch-key plate",
        "impute proteinGroups.txt filled.txt --samples sheet.csv --min-valid 2 --group condition "
        "--normalize",
        "--group-shift",
        "impute new.csv filled.csv --reference cohort.h5ad --features clock.txt",
    ),
)
@click.argument("source", metavar="IN", type=_options.PATH)
@click.argument("target", metavar="OUT", type=_options.PATH)
@click.option(
    "--method",
    type=click.Choice(["auto", "paper"]),
    help="Our ensemble, or EELMimpute as published. [default: auto]",
)
@_options.gaps
@click.option(
    "--missingness",
    type=click.Choice(["auto", "low", "high", "random"]),
    help="Find out why values are missing, or take them as below a detection limit, as "
    "above one, or as lost by chance. [default: auto]",
)
@click.option(
    "--bounds",
    callback=_bounds,
    metavar="auto|none|LOW,HIGH",
    help="The range of filled values; one side may be empty. [default: auto]",
)
@click.option(
    "--max-missing",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Leave features that lack more than this share of the samples. [default: 1]",
)
@click.option(
    "--mask-obs",
    metavar="COLUMN",
    help="Use only the samples that this sample field marks TRUE. The others stay as they are.",
)
@click.option(
    "--min-valid",
    type=click.FloatRange(0),
    metavar="N",
    help="First drop the features without this many values, or this share, in some --group.",
)
@click.option(
    "--group", "groupby", metavar="COLUMN", help="The groups, for --min-valid and --normalize."
)
@click.option("--normalize", is_flag=True, help="Then normalise, before filling.")
@_options.group_shift
@click.option(
    "--reference",
    type=_options.PATH,
    metavar="REF",
    help="Fill each sample from this cohort alone, and add the features that only it has.",
)
@click.option(
    "--features",
    type=_options.PATH,
    metavar="LIST",
    help="With --reference, fill only the features that begin the lines of this text file.",
)
@click.option("--n-neighbors", type=int, metavar="K", help="Similar features to draw on.")
@click.option("--subspace-size", type=int, metavar="Q", help="Paper only: neighbours per model.")
@click.option("--n-models", type=int, metavar="M", help="Paper only: models per feature.")
@click.option("--n-hidden", type=int, metavar="L", help="Paper only: hidden nodes per model.")
@click.option(
    "--max-memory",
    metavar="SIZE",
    help="Stream an h5ad or zarr from file to file within this much memory, such as 2GB. "
    "[default: stream when IN is over 200 MB]",
)
@_options.layer
@_options.running
@_options.overwrite
@_options.roll_up
@_options.reading
def impute(source: Path, target: Path, overwrite: bool = False, **options: Any) -> None:
    """Fill the gaps in IN and write it as OUT.

    OUT's ending chooses the format. A table keeps its rows, columns and annotations. Beside
    filled.csv go filled.eelm_mask.csv, with 1 for each filled cell, and filled.eelm_sd.csv, with
    the error bars. Other formats hold both as sheets, layers or assays. The precursors of a long
    report from DIA-NN, Spectronaut, MSstats or Skyline are rolled up to proteins.
    """
    from eelm_bio.io._paths import check_ending, files_of

    _check_combination(options)
    # A roll-up draws on all runs, and its levels would not be those of a reference.
    roll_up = options.pop("roll_up", "reference" not in options)
    check_ending(target)
    outputs = files_of(target, layer_names(DEFAULT_KEY)[1:])
    inputs = among(options, "sample_sheet", "reference", "features").values()
    check_outputs(outputs, [source, *inputs], overwrite)
    if _streams(source, target, options):
        report = _stream(source, target, options)
    else:
        report = _fill_in_memory(source, target, overwrite, roll_up, options)
    click.echo(_outcome(report))
    say_written(outputs)


def _check_combination(options: dict[str, Any]) -> None:
    if "groupby" in options and not among(options, "min_valid", "normalize"):
        raise click.UsageError(
            "--group serves only --min-valid and --normalize. The fill itself takes no labels."
        )
    if "group_shift" in options and "normalize" not in options:
        raise click.UsageError("--group-shift needs --normalize.")
    if "features" in options and "reference" not in options:
        raise click.UsageError("--features needs --reference.")
    if "reference" in options and among(options, "normalize", "min_valid"):
        raise click.UsageError(
            "With --reference each sample is filled by itself, and --normalize and --min-valid "
            "would compare it with the others. Drop them."
        )


def _streams(source: Path, target: Path, options: dict[str, Any]) -> bool:
    from eelm_bio.io._paths import STORES, ending

    in_memory = among(options, *_options.READING, "normalize", "min_valid", "reference")
    possible = ending(source) in STORES and ending(target) in STORES and not in_memory
    if "max_memory" not in options:
        files = source.rglob("*") if source.is_dir() else [source]
        return possible and sum(file.stat().st_size for file in files) > _STREAMED_BYTES
    if not possible:
        raise ValueError(
            "--max-memory streams from an h5ad or zarr to an h5ad or zarr, as it is. "
            "Convert a table, join its sample sheet, filter and normalise first. A reference "
            "is held in memory."
        )
    return True


def _stream(source: Path, target: Path, options: dict[str, Any]) -> Mapping[str, Any]:
    from eelm_bio import pp
    from eelm_bio.pp._files import stored_report

    pp.eelm_impute(source, output=target, **options)
    return stored_report(target, DEFAULT_KEY)


def _fill_in_memory(
    source: Path, target: Path, overwrite: bool, roll_up: bool, options: dict[str, Any]
) -> Mapping[str, Any]:
    from eelm_bio import io, pp

    adata, _ = load_described(source, options, roll_up)
    values = among(options, "layer", "scale", "missing_values")
    groupby = options.pop("groupby", None)
    if "min_valid" in options:
        before = adata.n_vars
        pp.filter_missing(adata, options.pop("min_valid"), groupby, **values)
        click.echo(f"Kept {adata.n_vars:,} of {before:,} features, which have enough values")
    if options.pop("normalize", False):
        shift, masks = options.pop("group_shift", "auto"), among(options, "mask_obs", "mask_var")
        pp.normalize_samples(adata, groupby, group_shift=shift, **values, **masks)
        click.echo(f"Normalised the samples. {adata.uns['normalize_samples']['step']}")
    if "features" in options:
        options["features"] = _first_fields(options["features"])
    pp.eelm_impute(adata, **options)
    io.write(adata, target, layer=DEFAULT_KEY, overwrite=overwrite, quiet=True)
    return adata.uns[DEFAULT_KEY]


def _first_fields(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    names = (re.split(r"[,;\t]", line)[0].strip(' "') for line in lines)
    return [name for name in names if name]


def _outcome(report: Mapping[str, Any]) -> str:
    text = f"Filled {report['n_filled']:,} cell{'s' * (report['n_filled'] != 1)}"
    if report["n_filled"] and report["estimated_nrmse"] >= 0:
        text += f", with an estimated NRMSE of {report['estimated_nrmse']:.3f}"
    counts = {
        "n_shrunk": "measured values were shrunk as far as their errors allow",
        "n_fallback": "had few values to go by",
        "n_clipped": "were held within the bounds",
        "n_kept": "are earlier fills, which were kept",
        "n_unfillable": "gaps remain",
        "n_skipped": "gaps lie in features or samples that were left out",
    }
    remarks = [f"{report[key]:,} {remark}" for key, remark in counts.items() if report.get(key)]
    if added := report.get("reference", {}).get("n_added"):
        remarks.append(f"{added:,} features were added from the reference")
    return "; ".join([text, *remarks])
