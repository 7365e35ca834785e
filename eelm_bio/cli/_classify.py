"""`eelm-bio classify` and `eelm-bio predict`."""

from collections.abc import Mapping
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eelm_bio._runtime.atomic import together
from eelm_bio._runtime.messages import listing

from . import _options
from ._console import Subcommand, examples
from ._files import check_outputs, input_files, load, say_written

if TYPE_CHECKING:
    from anndata import AnnData

_DIAGNOSTIC = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ppv": "PPV",
    "npv": "NPV",
}
_MOST_MEMBERS = 20

_positive = click.option(
    "--positive", metavar="CLASS", help="The class whose sensitivity and specificity to lead with."
)
_explain = click.option(
    "--explain", is_flag=True, help="Give the features that speak most for each call."
)
_use_rep = click.option(
    "--use-rep", metavar="NAME", help="Use this embedding of an h5ad or zarr, such as X_pca."
)
_mask_obs = click.option(
    "--mask-obs", metavar="COLUMN", help="Use only the samples that this sample field marks TRUE."
)
_report = click.option("--report", type=_options.PATH, help="Write an HTML page of the results.")


@click.command(
    cls=Subcommand,
    epilog=examples(
        "classify arrays.csv classes.csv --samples sheet.xlsx --label group --model model.h5",
        "classify leukemia.gct classes.xlsx --samples leukemia.cls --label class",
        "classify tumours.h5ad classified.h5ad --label subtype --groups patient",
        "classify plasma.h5ad classes.csv --label disease --max-features 10 --report report.html",
    ),
)
@click.argument("source", metavar="IN", type=_options.PATH)
@click.argument("target", metavar="OUT", type=_options.PATH)
@click.option(
    "--label",
    "label_key",
    required=True,
    metavar="COLUMN",
    help="The sample field with the classes. With a CLS file, any name.",
)
@click.option("--model", type=_options.PATH, help="Save the model here, for 'predict'.")
@click.option("--features", type=_options.PATH, help="Write each feature's evidence as a table.")
@click.option("--groups", metavar="COLUMN", help="Keep samples that share this in one fold.")
@click.option(
    "--batch-key",
    metavar="COLUMN",
    help="Learn within these batches or sites, and also test on each, left out.",
)
@click.option(
    "--max-features", type=int, metavar="N", help="Choose a signature of at most N features."
)
@_positive
@_explain
@_report
@_options.scale
@_options.missing_values
@click.option("--cv", type=int, metavar="N", help="Folds of cross-validation. [default: 5]")
@click.option(
    "--method",
    type=click.Choice(["auto", "paper"]),
    help="Our ensemble, or the single network of the paper. [default: auto]",
)
@click.option(
    "--permutations",
    "n_permutations",
    type=int,
    metavar="N",
    help="Test the accuracy against this many shufflings of the labels.",
)
@_options.layer
@_use_rep
@_mask_obs
@_options.running
@_options.feature_sheet
@_options.overwrite
@_options.reading
def classify(
    source: Path,
    target: Path,
    label_key: str,
    model: Path | None = None,
    features: Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> None:
    """Learn the classes of IN's samples, and cross-validate.

    OUT as CSV, TSV or xlsx has a row for each sample, with its class and probabilities: out of
    fold if it has a label, from the final model if not. A sample that is typical of no class is
    given none, but has its nearest. OUT as h5ad, zarr or .rds holds the data
    with the results added.
    """
    from eelm_bio.io._paths import check_ending
    from eelm_bio.io._results import RESULT_TABLES, write_results

    sheet = options.get("sample_sheet")
    _check_ending(target)
    if features is not None:
        check_ending(features, RESULT_TABLES)
    files = input_files(source, options)
    check_outputs([target, model, features, options.get("report")], files.values(), overwrite)
    written = {"Results": target, "Features' evidence": features, "Model": model}
    files |= {role: path for role, path in written.items() if path is not None}

    from eelm_bio import io, tl
    from eelm_bio._slots.classification import feature_table
    from eelm_bio.io._model import check_model_name

    if model is not None:
        check_model_name(model)
    adata = load(source, options)
    label_key = _label_column(adata, label_key, sheet)
    with together():
        tl.aslfn_classify(adata, label_key, title=source.name, files=files, **options)
        _write_classes(adata, target, label_key)
        if model is not None:
            io.save_model(adata, model)
        if features is not None:
            write_results(feature_table(adata, "aslfn").reset_index(names="feature"), features)
    _say_cross_validation(adata.uns["aslfn"])
    _say_classes(adata)
    say_written([target, model, features, options.get("report")])


@click.command(
    cls=Subcommand,
    epilog=examples(
        "predict model.h5 new_arrays.csv new_classes.csv",
        "predict model.h5 site2.h5ad classes.csv --new-cohort --label disease --report report.html",
    ),
)
@click.argument("model", type=_options.PATH)
@click.argument("source", metavar="IN", type=_options.PATH)
@click.argument("target", metavar="OUT", type=_options.PATH)
@click.option(
    "--new-cohort",
    is_flag=True,
    help="Align IN, from another site or platform, to the training data.",
)
@click.option("--label", "label_key", metavar="COLUMN", help="Score against these true classes.")
@_positive
@click.option("--groups", metavar="COLUMN", help="Count samples that share this once in intervals.")
@_explain
@_report
@click.option(
    "--min-overlap",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="The share of the model's features that IN must have. [default: 0.5]",
)
@click.option(
    "--check-scale",
    type=bool,
    metavar="true|false",
    help="Refuse values on another scale, or shifted as a whole. [default: true]",
)
@_options.missing_values
@_options.layer
@_use_rep
@_mask_obs
@_options.feature_sheet
@_options.overwrite
@_options.reading
def predict(
    model: Path, source: Path, target: Path, overwrite: bool = False, **options: Any
) -> None:
    """Classify IN's samples with a MODEL from 'classify'.

    Features are matched by name. OUT is as for 'classify'.
    """
    sheet = options.get("sample_sheet")
    _check_ending(target)
    files = input_files(source, options)
    check_outputs([target, options.get("report")], [model, *files.values()], overwrite)

    from eelm_bio import tl

    adata = load(source, options)
    if "label_key" in options:
        options["label_key"] = _label_column(adata, options["label_key"], sheet)
    with together():
        tl.aslfn_predict(
            adata, model, title=source.name, files=files | {"Results": target}, **options
        )
        _write_classes(adata, target, options.get("label_key"))
    _say_predictions(adata.uns["aslfn"])
    _say_classes(adata)
    say_written([target, options.get("report")])


def _label_column(adata: "AnnData", label_key: str, sheet: Path | None) -> str:
    """A CLS file gives its one column no name."""
    from eelm_bio.io._paths import ending

    nameless = sheet is not None and ending(sheet) == ".cls" and label_key not in adata.obs
    return "class" if nameless else label_key


def _check_ending(target: Path) -> None:
    from eelm_bio.io._paths import R_FILES, STORES, check_ending
    from eelm_bio.io._results import RESULT_TABLES

    check_ending(target, (*RESULT_TABLES, *STORES, *R_FILES))


def _write_classes(adata: "AnnData", target: Path, label_key: str | None) -> None:
    import pandas as pd

    from eelm_bio._slots.classification import given_classes
    from eelm_bio.io import write
    from eelm_bio.io._paths import ending
    from eelm_bio.io._results import RESULT_TABLES, write_results

    if ending(target) not in RESULT_TABLES:
        write(adata, target, layer="X", overwrite=True, quiet=True)
        return
    obs, classes = adata.obs, adata.uns["aslfn"]["classes"]
    columns = {"sample": obs.index, "predicted": given_classes(adata, "aslfn")}
    if label_key is not None:
        columns["label"] = obs[label_key]
    if "aslfn_fold" in obs:
        columns["fold"] = obs["aslfn_fold"]
    for name, proba in zip(classes, adata.obsm["aslfn_proba"].T, strict=True):
        columns[f"proba_{name}"] = proba
    for name in ("confidence", "unstable", "outlier", "n_missing"):
        columns[name] = obs[f"aslfn_{name}"]
    columns |= {"typicality": obs["aslfn_typicality"], "nearest": obs["aslfn"]}
    if "aslfn_reasons" in obs:
        columns |= {name: obs[f"aslfn_{name}"] for name in ("runner_up", "reasons")}
    table = pd.DataFrame({name: pd.Series(column).array for name, column in columns.items()})
    write_results(table, target)


def _say_cross_validation(result: Mapping[str, Any]) -> None:
    metrics = result["metrics"]
    click.echo(
        f"Balanced accuracy over {result['n_folds']} folds: {_accuracy(metrics)}, "
        f"with {result['n_selected']:,} features selected"
    )
    _say_positive(metrics)
    if not isnan(metrics.get("batch_balanced_accuracy", float("nan"))):
        click.echo(
            f"Leaving each batch out: {metrics['batch_balanced_accuracy']:.3f}, and "
            f"{metrics['aligned_batch_balanced_accuracy']:.3f} with it aligned as a new cohort"
        )
    if signature := result.get("signature"):
        by_size = zip(signature["sizes"], signature["balanced_accuracy"], strict=True)
        click.echo(
            f"Signature: {listing(signature['features'], _MOST_MEMBERS)}; two folds share "
            f"{signature['stability']:.0%} of theirs\n"
            f"By its size: {', '.join(f'{size}: {value:.3f}' for size, value in by_size)}, "
            f"all: {signature['all_features_balanced_accuracy']:.3f}"
        )


def _say_predictions(result: Mapping[str, Any]) -> None:
    overlap = result["overlap"]
    click.echo(f"Found {overlap['n_matched']:,} of the model's {overlap['n_features']:,} features")
    if alignment := result.get("alignment"):
        shares = zip(alignment["class_shares"], result["classes"], strict=True)
        estimate = ", ".join(f"{share:.0%} {str(name)!r}" for share, name in shares)
        click.echo(f"Aligned to the training cohort, as about {estimate}")
    if metrics := result.get("metrics"):
        n_scored = metrics["support"].sum()
        click.echo(f"Balanced accuracy on {n_scored:,} samples: {_accuracy(metrics)}")
        _say_positive(metrics)


def _accuracy(metrics: Mapping[str, Any]) -> str:
    low, high = metrics["balanced_accuracy_ci"]
    return (
        f"{metrics['balanced_accuracy']:.3f} "
        f"(95% interval {low:.3f} to {high:.3f}; chance is {metrics['chance']:.3f})"
    )


def _say_positive(metrics: Mapping[str, Any]) -> None:
    """Of the positive class; or, without one, of each of two classes."""
    each, names = metrics["per_class"], list(metrics["per_class"]["classes"])
    for shown in [metrics["positive"]] if "positive" in metrics else names * (len(names) == 2):
        at = names.index(shown)
        scores = [
            "{} {:.2f} ({:.2f} to {:.2f})".format(name, each[key][at], *each[f"{key}_ci"][at])
            for key, name in _DIAGNOSTIC.items()
            if not isnan(each[key][at])
        ]
        click.echo(f"For {shown!r}: {', '.join(scores)}")


def _say_classes(adata: "AnnData") -> None:
    from eelm_bio._slots.classification import given_classes

    counts = given_classes(adata, "aslfn").value_counts(sort=False)
    said = [f"{count:,} {name!r}" for name, count in counts.items()]
    if n_without := adata.obs["aslfn"].count() - counts.sum():
        said.append(f"and no class for {n_without:,} that are typical of none")
    click.echo("Predicted: " + ", ".join(said))
