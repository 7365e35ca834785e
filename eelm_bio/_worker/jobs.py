"""What R can ask for. Each job builds an AnnData, calls one public function, and returns its slots.

A request holds only the arguments that the user gave, so all defaults are the function's own.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio import io, pp, tl
from eelm_bio._runtime.messages import listing
from eelm_bio._slots.filled import measured_matrix
from eelm_bio._slots.lookup import dense_matrix
from eelm_bio._slots.names import DEFAULT_KEY

from .assays import Changes, aggregation, mark_repeats
from .study import Fetch, Study, as_argument

# Arguments that R has under another name, or that make no sense without an AnnData to keep.
_NOT_IN_R = {
    "adata",
    "layer",
    "copy",
    "output",
    "max_memory",
    "groupby",
    "label_key",
    "model_key",
    "use_rep",
}
_CLASSIFIER_KEY = "aslfn"


@dataclass(frozen=True)
class Request:
    folder: Path
    fetch: Fetch
    sent: dict[str, Any]
    """`options` go to Python as they are, and `annotations` name columns or take their place."""

    def study(self, name: str = "x", **settings: Any) -> Study:
        return Study(name, self.sent["studies"][name], self.fetch, **settings)

    @property
    def annotations(self) -> dict[str, Any]:
        return self.sent.get("annotations", {})

    def options(self, function: Callable[..., Any], *withheld: str) -> dict[str, Any]:
        options = as_argument(self.sent.get("options", {}))
        parameters = inspect.signature(function).parameters
        known = [name for name in parameters if name not in (*_NOT_IN_R, *withheld)]
        if unknown := [name for name in options if name not in known]:
            raise TypeError(
                f"There is no option {listing(unknown)}. Choose from {listing(known, 30)}."
            )
        return options

    def model(self) -> Any:
        """R keeps a model as the bytes of its file, whose format is versioned."""
        (self.folder / "model.h5").write_bytes(self.sent["model"])
        return io.load_model(self.folder / "model.h5")


# Filling, and the steps before it


def impute(request: Request) -> dict[str, Any]:
    options = request.options(pp.eelm_impute)
    if isinstance(bounds := options.get("bounds"), list):  # In R, an open end is NA.
        options["bounds"] = [None if pd.isna(end) else end for end in bounds]
    if "features" in request.sent:
        options["features"] = list(request.sent["features"])
    key = options.get("key_added", DEFAULT_KEY)
    study = request.study(key_added=key)
    if "reference" in request.sent["studies"]:
        options["reference"] = request.study("reference").adata
    own_columns = list(study.adata.obs)
    options |= study.columns(request.annotations, batch_key="batch_key")
    changes = Changes(study.adata)
    pp.eelm_impute(study.adata, **study.layer, **study.masks(request.annotations), **options)

    params = study.adata.uns[key]["params"]
    if params.get("batch_key") not in own_columns:  # A vector is gone by the time of a test.
        params.pop("batch_key", None)
    return changes.imputation(key, study.choice.source, with_sd=request.sent["with_sd"][0])


def compare(request: Request) -> dict[str, Any]:
    options, study = request.options(tl.compare_imputers), request.study()
    options |= study.columns(request.annotations, batch_key="batch_key")
    options |= study.masks(request.annotations)
    table = tl.compare_imputers(study.adata, **study.layer, **options)
    return {"table": dict(table.items()), "verdict": table.attrs["verdict"]}


def aggregate_features(request: Request) -> dict[str, Any]:
    options, study = request.options(pp.aggregate_features), request.study()
    key = study.feature_column(request.annotations["key"], "key")
    if request.sent["names_from_column"][0]:
        mark_repeats(study.adata, study.choice.layer)
    options |= study.layer | study.masks(request.annotations)
    return aggregation(pp.aggregate_features(study.adata, key, **options), study.choice.source)


def normalize_samples(request: Request) -> dict[str, Any]:
    options, study = request.options(pp.normalize_samples), request.study()
    options |= study.columns(request.annotations, group="groupby")
    changes = Changes(study.adata)
    pp.normalize_samples(study.adata, **study.layer, **study.masks(request.annotations), **options)
    return {
        "values": dense_matrix(study.adata, study.choice.layer),
        "source": study.choice.source + 1,
        "loadings": study.adata.obs["loading"],
        "metadata": changes.metadata(),
    }


def filter_missing(request: Request) -> dict[str, Any]:
    options, study = request.options(pp.filter_missing), request.study()
    options |= study.columns(request.annotations, group="groupby")
    changes = Changes(study.adata)
    study.adata.var["row in R"] = np.arange(1, study.adata.n_vars + 1)
    pp.filter_missing(study.adata, **study.layer, **options)
    return {"kept": study.adata.var["row in R"], "metadata": changes.metadata()}


def match_features(request: Request) -> dict[str, Any]:
    study = request.study()
    wanted = request.model() if "model" in request.sent else list(request.sent["features"])
    matched = pp.match_features(study.adata, wanted)
    return {
        "values": measured_matrix(matched, study.choice.layer),
        "features": matched.var_names,
        "counts": matched.uns["match_features"],
    }


# The test


def differential_test(request: Request) -> dict[str, Any]:
    options, study = request.options(tl.differential_test), request.study()
    given = request.annotations
    if "samples" in given:
        study.use_sheet(given["samples"])
    if "covariates" in given:
        options["covariates"] = study.covariates(given["covariates"])
    options |= study.columns(
        given, group="groupby", batch_key="batch_key", replicate_key="replicate_key"
    )
    options |= study.masks(given)
    if any(map(str.isalpha, options.get("design", ""))):  # `~ 1` names no column.
        study.check_sheet("design")
    if study.assay is not None:  # Otherwise the test chooses between X and a filled layer.
        options["layer"] = study.choice.layer or "X"
    _spell_logicals(study.adata)
    table = tl.differential_test(study.adata, **options)

    loadings = [table.attrs["loadings"].get(name, np.nan) for name in study.adata.obs_names]
    attributes = attributes_in_r(table)
    annotations, table.attrs = table.attrs["annotations"], {}  # Each column would copy them.
    return {
        "table": {name: column for name, column in table.items() if name not in annotations},
        "attributes": attributes | {"loadings": loadings},
    }


def attributes_in_r(table: pd.DataFrame) -> dict[str, Any]:
    """What a test's table says of itself. R has the samples' values already."""
    names = ("scale", "effect_unit", "design", "steps", "methods", "references")
    return {name: table.attrs[name] for name in names if name in table.attrs}


def _spell_logicals(adata: AnnData) -> None:
    """In R the contrast is "TRUE vs FALSE", and the coefficient "treatedTRUE"."""
    for name in [name for name, dtype in adata.obs.dtypes.items() if dtype.kind == "b"]:
        codes = adata.obs[name].astype("Int8").fillna(-1).to_numpy(int)
        adata.obs[name] = pd.Categorical.from_codes(codes, ["FALSE", "TRUE"])


# The classifier. Its features are numbered from 0 if they have no names, as models expect.


def classify(request: Request) -> dict[str, Any]:
    from eelm_bio._slots.classification import FEATURE_COLUMNS  # The other jobs start without it.

    options, study = request.options(tl.aslfn_classify, "key_added"), request.study(first_feature=0)
    options |= study.columns(
        request.annotations, label="label_key", groups="groups", batch_key="batch_key"
    )
    adata, key = study.adata, _CLASSIFIER_KEY
    options |= study.layer | study.masks(request.annotations)
    tl.aslfn_classify(adata, key_added=key, **options)

    labels = pd.Categorical(adata.obs[options["label_key"]])
    io.save_model(adata, request.folder / "model.h5", key=key)
    return _stored(request.folder / "model.h5") | {
        "calls": _calls(adata, key),
        "labels": labels.set_categories(adata.obs[key].cat.categories).codes,
        "folds": adata.obs[f"{key}_fold"],
        "features": {name: adata.var[f"{key}_{name}"] for name in FEATURE_COLUMNS},
        "class_gamma": adata.varm[f"{key}_gamma"].T,
        "class_pvalue": adata.varm[f"{key}_pvalue"].T,
        "report": _report(adata, key),
    }


def predict(request: Request) -> dict[str, Any]:
    options, study = request.options(tl.aslfn_predict), request.study(first_feature=0)
    options |= study.columns(request.annotations, label="label_key", groups="groups")
    adata, key = study.adata, _CLASSIFIER_KEY
    options |= study.layer | study.masks(request.annotations)
    tl.aslfn_predict(adata, request.model(), key_added=key, **options)
    return _report(adata, key) | {"calls": _calls(adata, key)}


def load_model(request: Request) -> dict[str, Any]:
    return _stored(Path(as_argument(request.sent["path"])))


def save_model(request: Request) -> None:
    io.save_model(request.model(), as_argument(request.sent["path"]))


def _stored(path: Path) -> dict[str, Any]:
    model = io.load_model(path)
    return {"model": path.read_bytes(), "classes": model.classes, "n_features": len(model.inputs)}


def _calls(adata: AnnData, key: str) -> dict[str, Any]:
    flags = ("confidence", "unstable", "outlier", "n_missing", "typicality")
    calls = {
        "codes": adata.obs[key].cat.codes,
        "proba": adata.obsm[f"{key}_proba"].T,
        "flags": {name: adata.obs[f"{key}_{name}"] for name in flags},
    }
    if f"{key}_contribution" in adata.layers:
        calls["flags"] |= {name: adata.obs[f"{key}_{name}"] for name in ("baseline", "reasons")}
        calls["runner_up"] = adata.obs[f"{key}_runner_up"].cat.codes
        calls["contribution"] = adata.layers[f"{key}_contribution"].astype(float)
    return calls


def _report(adata: AnnData, key: str) -> dict[str, Any]:
    """`uns[key]` without the model, and with the curves that R draws. Matrices turn on the way."""
    from eelm_bio._slots.scores import curves_of  # The other jobs start sooner without it.

    report = {name: value for name, value in adata.uns[key].items() if name != "model"}
    if metrics := report.get("metrics"):
        per_class = {name: values.T for name, values in metrics["per_class"].items()}
        del per_class["classes"]  # They are its row names in R.
        turned = {"confusion": metrics["confusion"].T, "per_class": per_class}
        report["metrics"] = metrics | turned | curves_of(adata, key)
    return report


JOBS: dict[str, Callable[[Request], Any]] = {
    job.__name__: job
    for job in (
        *(impute, compare, normalize_samples, filter_missing, match_features, differential_test),
        *(aggregate_features, classify, predict, load_model, save_model),
    )
}
