"""Find a classifier's scores and evidence in an AnnData, for the plots and for R."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.classify import ClassifierModel
from eelm_bio._core.classify.features import class_association
from eelm_bio._core.classify.metrics import (
    calibration_curve,
    class_codes,
    positive_code,
    roc_points,
)
from eelm_bio._core.classify.predict import match_inputs
from eelm_bio._core.classify.study import names_or_numbers
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.messages import listing, option, term

from .classification import Source
from .filled import measured_matrix
from .lookup import check_anndata, column


def scores_of(adata: AnnData, key: str) -> Mapping[str, Any]:
    """`uns[key]` of a cross-validation, or of predictions that were scored."""
    check_anndata(adata)
    stored = adata.uns.get(key)
    if not isinstance(stored, Mapping) or "metrics" not in stored:
        raise KeyError(
            f"There is no scored classification {key!r}: run {term('tl.aslfn_classify')} first, "
            f"or {term('tl.aslfn_predict')} with {option('label_key')}, or pass their "
            f"{option('key_added')} as {option('key')}. uns has: {listing(adata.uns, 20)}."
        )
    return stored


def class_names(adata: AnnData, key: str) -> list[str]:
    return [str(name) for name in scores_of(adata, key)["classes"]]


def signature_of(adata: AnnData, key: str) -> Mapping[str, Any]:
    if "signature" not in scores_of(adata, key):
        raise KeyError(
            f"uns[{key!r}] has no signature. Run tl.aslfn_classify with {option('max_features')}."
        )
    return scores_of(adata, key)["signature"]


def scored_samples(adata: AnnData, key: str) -> tuple[Ints, Floats, int | None]:
    """The labelled samples' classes as codes, their probabilities, and the positive class."""
    truth, named = _truth(adata, key), scores_of(adata, key)["metrics"].get("positive")
    proba = np.asarray(adata.obsm[f"{key}_proba"])
    return truth[truth >= 0], proba[truth >= 0], positive_code(class_names(adata, key), named)


def curves_of(adata: AnnData, key: str) -> dict[str, Any]:
    """The points of the ROC and calibration curves, for an interface that draws them itself.

    `roc` maps a class's name to its `false_positive` and `true_positive` rates. `calibration` has
    each bin's `predicted` probability, `observed` and `expected` share, and its size `n`.
    """
    names, (truth, proba, positive) = class_names(adata, key), scored_samples(adata, key)
    priors = np.asarray(scores_of(adata, key)["model"]["priors"])
    return {
        "roc": {
            names[code]: {"false_positive": false, "true_positive": true}
            for code, (false, true) in roc_points(truth, proba, positive).items()
        },
        "calibration": calibration_curve(truth, proba, priors, positive)._asdict(),
    }


def class_evidence(adata: AnnData, key: str) -> tuple[pd.DataFrame, Floats, Floats, Bools]:
    """The features; their gamma and p by class; and whether their gaps count.

    In new samples, these are of the model's selected features.
    """
    stored = scores_of(adata, key)
    if rep := stored.get("rep"):
        return rep["features"][[]], rep["gamma"], rep["pvalue"], rep["features"]["by_gaps"].array
    if "overlap" not in stored:
        by_gaps = np.asarray(adata.var.get(f"{key}_by_gaps", np.zeros(adata.n_vars, bool)))
        gamma, pvalue = (np.asarray(adata.varm[f"{key}_{name}"]) for name in ("gamma", "pvalue"))
        return adata.var, gamma, pvalue, by_gaps
    model, params = ClassifierModel.from_arrays(stored["model"]), stored["params"]
    source = Source.of(adata, params.get("layer"), params.get("use_rep"), None)
    var = source.data.var
    match = match_inputs(model, names_or_numbers(var.index, len(var)))
    inputs = (match.columns >= 0) & (model.selected | ~model.selected.any())
    shown, by_gaps = match.columns[inputs], np.zeros(len(var), bool)
    by_gaps[shown] = model.by_gaps[inputs]
    markers = ValueType(markers=tuple(stored.get("markers", model.scale.gap_codes)))
    values = markers.with_gaps(measured_matrix(source.data, source.layer)[:, shown])
    found = class_association(values, _truth(adata, key), len(model.classes), by_gaps[shown])
    gamma, pvalue = np.full((2, len(var), len(model.classes)), np.nan)
    gamma[shown], pvalue[shown] = found.gamma, found.pvalue
    return var, gamma, pvalue, by_gaps


def _truth(adata: AnnData, key: str) -> Ints:
    """-1 for a sample that was not scored."""
    names = class_names(adata, key)
    labels = column(adata.obs, scores_of(adata, key)["params"]["label_key"], "obs")
    truth = class_codes(labels, names)
    truth[np.isnan(adata.obsm[f"{key}_proba"][:, 0])] = -1
    if f"{key}_fold" in adata.obs:
        truth[adata.obs[f"{key}_fold"].to_numpy() < 0] = -1
    if (truth < 0).all():
        raise ValueError(
            f"No sample's obs[{labels.name!r}] is one of the classes {listing(names)}. "
            f"If the labels have changed, run {term('tl.aslfn_classify')} again."
        )
    return truth
