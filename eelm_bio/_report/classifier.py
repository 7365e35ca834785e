"""The classifier's pages: how a model did in cross-validation, and what it says of new samples."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.classify import Classification, ClassifierModel, Prediction
from eelm_bio._core.classify.explain import Explanation
from eelm_bio._core.classify.features import top_markers
from eelm_bio._core.classify.metrics import positive_code, predictive_values
from eelm_bio._core.classify.typicality import LEAST_TYPICALITY, are_unreliable
from eelm_bio._core.matching import describe_renaming
from eelm_bio._core.values import ValueType

from .draw import classes as draw
from .draw.gaps import value_label
from .draw.style import FAINT, colours
from .explorer import MOST_SAMPLES, Column, Explorer, SampleAxis, gap_columns
from .labels import texts
from .page import Files, write_page
from .picture import HALF, Picture, picture

_MOST_FEATURES, _MOST_FOR, _MOST_AGAINST = 20, 6, 3
_PREVALENCES = np.array([0.01, 0.05, 0.2, 0.5])
_NO_YES = ("no", "yes")
_FINGERPRINT_DIGITS = 12


@dataclass(frozen=True)
class Classified:
    """The data that a page is about."""

    values: Floats
    """Samples by features, in the data's own units."""
    value_type: ValueType
    labels: pd.Series
    """The true classes as they were given, if any, by the samples' names."""
    var: pd.DataFrame
    title: str | None
    files: Files

    def explorer(
        self,
        codes: Ints,
        groups: list[str],
        strength: Floats,
        views: list[str],
        columns: list[Column],
    ) -> Explorer:
        """The last of the `groups` is that of the samples without a class."""
        scale, paint = self.value_type.working, [*colours(len(groups) - 1), FAINT]
        with np.errstate(all="ignore"):
            values = scale.in_log2(self.value_type.with_gaps(self.values))
        samples = SampleAxis([*map(str, self.labels.index)], codes % len(groups), groups, paint)
        columns = [*columns, *gap_columns(values)]
        return Explorer(
            self.var, strength, views, columns, samples, {"": values}, value_label(scale)
        )


def write_training(
    path: str | os.PathLike[str], data: Classified, result: Classification, label_name: str
) -> None:
    model, report = result.model, result.report
    names, signature = list(map(str, model.classes)), report.get("signature")
    chosen = "In the signature" if signature else "Selected"
    columns = [
        Column("Gamma", "effect", [result.class_gamma.T], on_phones=True),
        Column("p-value", "pvalue", [result.class_pvalue.T], on_phones=True),
        Column(chosen, "level", [result.selected], levels=_NO_YES),
        Column("Folds that chose it", "percent", [result.frequency]),
    ]
    # A signature's members come first, since p-values are at most 1.
    strength = result.class_pvalue.T - 2 * (result.selected & bool(signature))
    views = [f"{name} against the rest" for name in names]
    explorer = data.explorer(result.truth, [*names, "no known class"], strength, views, columns)
    write_page(
        "training.html.jinja",
        path,
        **_shared(data, explorer, model, result.prediction, report.get("metrics"), result.truth),
        label_name=label_name,
        report=report,
        features=_feature_pictures(result, explorer.labels),
    )


def _feature_pictures(result: Classification, labels: list[str]) -> dict[str, Picture]:
    model, names = result.model, list(map(str, result.model.classes))
    if signature := result.report.get("signature"):
        top = model.inputs[:_MOST_FEATURES]
        shown, count = [labels[at] for at in top], len(top)
        chosen = shown, signature["frequency"][:count], model.by_gaps[:count]
        return {
            "by_size": picture(HALF, draw.accuracy_by_size, signature, 1 / len(names)),
            "stability": picture(
                (2.2, draw.list_height(shown)), draw.stability, *chosen, features=top
            ),
        }
    top, codes = top_markers(result.class_gamma, result.class_pvalue, _MOST_FEATURES)
    shown = [labels[at] for at in top]
    markers = shown, result.class_gamma[top, codes], result.by_gaps[top], codes, names
    return {"gammas": picture((3.2, draw.list_height(shown)), draw.gammas, *markers, features=top)}


def write_predictions(
    path: str | os.PathLike[str],
    data: Classified,
    model: ClassifierModel,
    prediction: Prediction,
    notes: Mapping[str, Any],
    truth: Ints | None,
) -> None:
    """`notes` has the features' `overlap`, and may have `alignment` and `metrics`."""
    assert prediction.explanation is not None
    names, weight = (
        list(map(str, model.classes)),
        np.abs(prediction.explanation.contribution).mean(0),
    )
    if truth is None:
        unreliable = are_unreliable(prediction.typicality, prediction.outlier)
        codes = np.where(unreliable, -1, prediction.codes)
        groups = [*(f"called {name}" for name in names), "no reliable call"]
    else:
        codes, groups = truth, [*names, "no known class, or another"]
    columns = [Column("Mean part in a call", "number", [weight], on_phones=True)]
    explorer = data.explorer(codes, groups, -weight[None], [""], columns)
    write_page(
        "predictions.html.jinja",
        path,
        **_shared(data, explorer, model, prediction, notes.get("metrics"), truth),
        overlap=notes["overlap"],
        renaming=describe_renaming(notes["overlap"]),
        n_lacking=notes.get("n_lacking", 0),
        alignment=notes.get("alignment"),
    )


def _shared(
    data: Classified,
    explorer: Explorer,
    model: ClassifierModel,
    prediction: Prediction,
    metrics: Mapping[str, Any] | None,
    truth: Ints | None,
) -> dict[str, Any]:
    truth = np.full(len(prediction.proba), -1) if truth is None else truth
    called, why = prediction.codes, prediction.explanation
    assert why is not None
    wrong = (truth >= 0) & (called != truth)
    unreliable = are_unreliable(prediction.typicality, prediction.outlier)
    order = np.lexsort((~wrong, truth >= 0, ~prediction.unstable, ~unreliable))
    reasons, labels = why.reasons(explorer.labels), np.array(texts(data.labels))
    foreign = (truth < 0) & (labels != "") & ~np.isin(labels, model.classes.astype(str))
    samples = [
        {
            "at": int(at),
            "truth": truth[at],
            "label": labels[at] if foreign[at] else "",
            "called": called[at],
            "confidence": prediction.proba[at].max(),
            "wrong": wrong[at],
            "outlier": prediction.outlier[at],
            "unstable": prediction.unstable[at],
            "unreliable": unreliable[at],
            "typicality": prediction.typicality[at],
            "runner_up": why.runner_up[at],
            "log_odds": why.contribution[at].sum() + why.baseline[at],
            "reasons": reasons[at],
            "call": {} if unreliable[at] else _call(explorer, prediction.proba[at], why, at),
        }
        for at in order[:MOST_SAMPLES]
    ]
    return {
        "files": data.files,
        "title": data.title,
        "explorer": explorer,
        "model": model,
        "fingerprint": _fingerprint(model),
        "classes": list(map(str, model.classes)),
        "n_called": np.bincount(called[~unreliable], minlength=len(model.classes)),
        "n_samples": len(truth),
        "foreign": [*dict.fromkeys(labels[foreign])],
        "n_foreign": np.count_nonzero(foreign),
        "n_foreign_called": np.count_nonzero(foreign & ~unreliable),
        "n_reliable": np.count_nonzero((truth >= 0) & ~unreliable),
        "n_reliably_right": np.count_nonzero((truth == called) & ~unreliable),
        "n_outliers": int(prediction.outlier.sum()),
        "n_atypical": int(np.count_nonzero(unreliable & ~prediction.outlier)),
        "least_typicality": LEAST_TYPICALITY,
        "n_unstable": int(prediction.unstable.sum()),
        "samples": samples,
        "metrics": metrics,
        **({} if metrics is None else _scores(model, prediction.proba, truth, metrics)),
    }


def _call(explorer: Explorer, proba: Floats, why: Explanation, sample: int) -> dict[str, Any]:
    """What a sample's own view adds to its row: all probabilities, and more of the reasons."""
    parts = why.contribution[sample]
    counting = np.flatnonzero(parts)
    order = counting[np.argsort(-parts[counting], kind="stable")]
    shown = np.r_[order[parts[order] > 0][:_MOST_FOR], order[parts[order] < 0][-_MOST_AGAINST:]]
    return {
        "probabilities": proba.astype(float).round(4).tolist(),
        "parts": [
            [int(explorer.rows[at]), explorer.labels[at], float(f"{parts[at]:.3g}")] for at in shown
        ],
    }


def _fingerprint(model: ClassifierModel) -> str:
    """Tells a model from another. It is the same before and after the model is saved."""
    weights = model.direct_output, model.node_output, model.intercept, model.priors
    digest = hashlib.sha256(b"".join(np.asarray(each, "<f8").tobytes() for each in weights))
    return digest.hexdigest()[:_FINGERPRINT_DIGITS]


def _scores(
    model: ClassifierModel, proba: Floats, truth: Ints, metrics: Mapping[str, Any]
) -> dict[str, Any]:
    names, known = list(map(str, model.classes)), truth >= 0
    positive, scored = positive_code(names, metrics.get("positive")), (truth[known], proba[known])
    pictures = {"confusion": picture(draw.confusion_size(names), draw.confusion, *scored, names)}
    prevalences = []
    if np.count_nonzero(metrics["support"]) > 1:
        pictures["roc"] = picture(draw.SQUARE, draw.roc, *scored, names, positive)
        pictures["calibration"] = picture(
            draw.SQUARE, draw.calibration, *scored, model.priors, names, positive
        )
        if positive is not None and metrics["support"][positive]:
            values = predictive_values(metrics["sensitivity"], metrics["specificity"], _PREVALENCES)
            prevalences = list(zip(_PREVALENCES, *values, strict=True))
    return {"positive": positive, "pictures": pictures, "prevalences": prevalences}
