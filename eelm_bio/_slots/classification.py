"""Where the classifier reads labels from an AnnData, and where it writes and finds its results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.classify import ClassifierModel, Prediction
from eelm_bio._core.classify.features import class_association
from eelm_bio._core.classify.metrics import (
    calibration_curve,
    class_codes,
    positive_code,
    roc_points,
)
from eelm_bio._core.classify.predict import match_inputs, new_value_type
from eelm_bio._core.classify.study import Study, names_or_numbers
from eelm_bio._core.matching import joined_by_name
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.messages import listing, option, term

from .filled import measured_matrix
from .lookup import check_anndata, column, feature_mask
from .values import measured_values, record_of

_OBS_SUFFIXES = ("", "_confidence", "_unstable", "_outlier", "_n_missing", "_fold")


def read_study(
    adata: AnnData,
    label_key: str,
    *,
    layer: str | None,
    groups: Any,
    batch_key: Any,
    mask_var: Any,
    scale: str,
    missing_values: Any,
) -> tuple[Study, ValueType]:
    """The measured values and their labels. Blank text is how a spreadsheet says "unknown"."""
    labels = pd.Categorical(column(adata.obs, label_key, "obs"))
    blank = [name for name in labels.categories if isinstance(name, str) and not name.strip()]
    labels, use = labels.remove_categories(blank), feature_mask(adata, mask_var)
    x, value_type = measured_values(
        adata, layer, scale=scale, missing_values=missing_values, features=use
    )
    study = Study.of(
        x,
        value_type,
        labels.codes,
        labels.categories,
        ordered=bool(labels.ordered),
        label_name=label_key,
        feature_names=adata.var_names,
        sample_names=adata.obs_names,
        groups=sample_labels(adata, groups, "groups"),
        batches=sample_labels(adata, batch_key, "batch_key"),
        use=use,
    )
    return study, value_type


def read_new_samples(
    adata: AnnData, layer: str | None, model: ClassifierModel, missing_values: Any, new_cohort: bool
) -> tuple[Floats, ValueType]:
    """The measured values, with their markers still in place, and what they are to this model."""
    x = measured_matrix(adata, layer)
    return x, new_value_type(model, x, missing_values, record_of(adata), new_cohort)


def sample_labels(adata: AnnData, given: Any, argument: str) -> pd.Series | None:
    """A column of `obs`, a Series with the samples' names, or one value per sample."""
    if given is None:
        return None
    if isinstance(given, str):
        return column(adata.obs, given, "obs")
    labels = joined_by_name(pd.Series(given), adata.obs_names, argument)
    if len(labels) != adata.n_obs:
        raise ValueError(
            f"{option(argument)} must name a column of {term('obs')}, or give one value for each "
            f"of the {adata.n_obs} samples, not {len(labels)}."
        )
    return labels


def check_not_overwritten(key: str, *columns: object) -> None:
    written = [key + suffix for suffix in _OBS_SUFFIXES]
    for name in columns:
        if isinstance(name, str) and name in written:
            raise ValueError(
                f"The result would overwrite obs[{name!r}]. Pass another {option('key_added')}."
            )


def storable(value: Any) -> Any:
    """With text arrays as objects, which every version of anndata writes and reads back alike."""
    if isinstance(value, dict):
        return {key: storable(item) for key, item in value.items()}
    is_text = isinstance(value, np.ndarray) and value.dtype.kind == "U"
    return value.astype(object) if is_text else value


def write_prediction(
    adata: AnnData, key: str, prediction: Prediction, classes: np.ndarray, ordered: bool = False
) -> None:
    categories = pd.Index(storable(classes), dtype=object if classes.dtype.kind == "U" else None)
    adata.obs[key] = pd.Categorical.from_codes(prediction.codes, categories, ordered=ordered)
    adata.obs[f"{key}_confidence"] = prediction.proba.max(axis=1)
    adata.obs[f"{key}_unstable"] = prediction.unstable
    adata.obs[f"{key}_outlier"] = prediction.outlier
    adata.obs[f"{key}_n_missing"] = prediction.n_missing
    adata.obsm[f"{key}_proba"] = prediction.proba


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
    each bin's `predicted` probability, `observed` share and number of samples `n`.
    """
    names, (truth, proba, positive) = class_names(adata, key), scored_samples(adata, key)
    priors = np.asarray(scores_of(adata, key)["model"]["priors"])
    predicted, observed, _, counts = calibration_curve(truth, proba, priors, positive)
    return {
        "roc": {
            names[code]: {"false_positive": false, "true_positive": true}
            for code, (false, true) in roc_points(truth, proba, positive).items()
        },
        "calibration": {"predicted": predicted, "observed": observed, "n": counts},
    }


def class_evidence(adata: AnnData, key: str) -> tuple[Floats, Floats]:
    """Gamma and p, as features by classes. In new samples, of the model's selected features."""
    stored = scores_of(adata, key)
    if "overlap" not in stored:
        return np.asarray(adata.varm[f"{key}_gamma"]), np.asarray(adata.varm[f"{key}_pvalue"])
    model = ClassifierModel.from_arrays(stored["model"])
    match = match_inputs(model, names_or_numbers(adata.var_names, adata.n_vars))
    shown = match.columns[(match.columns >= 0) & (model.selected | ~model.selected.any())]
    markers = ValueType(markers=tuple(stored.get("markers", model.scale.gap_codes)))
    values = markers.with_gaps(measured_matrix(adata, stored["params"].get("layer"))[:, shown])
    found = class_association(values, _truth(adata, key), len(model.classes))
    gamma, pvalue = np.full((2, adata.n_vars, len(model.classes)), np.nan)
    gamma[shown], pvalue[shown] = found.gamma, found.pvalue
    return gamma, pvalue


def _truth(adata: AnnData, key: str) -> Ints:
    """-1 for a sample that was not scored."""
    names = class_names(adata, key)
    labels = column(adata.obs, scores_of(adata, key)["params"]["label_key"], "obs")
    truth = class_codes(labels, names)
    if f"{key}_fold" in adata.obs:
        truth[adata.obs[f"{key}_fold"].to_numpy() < 0] = -1
    if (truth < 0).all():
        raise ValueError(
            f"No sample's obs[{labels.name!r}] is one of the classes {listing(names)}. "
            f"If the labels have changed, run {term('tl.aslfn_classify')} again."
        )
    return truth
