"""The classifier's pages: how a model did in cross-validation, and what it says of new samples."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.classify import Classification, ClassifierModel, Prediction
from eelm_bio._core.classify.features import top_markers
from eelm_bio._core.classify.metrics import positive_code, predictive_values
from eelm_bio._core.classify.typicality import LEAST_TYPICALITY, are_unreliable
from eelm_bio._core.matching import describe_renaming

from .draw import classes as draw
from .labels import LONGEST_IN_TABLES, short_names
from .page import FULL, HALF, picture, write_page

_MOST_FEATURES, _MOST_SAMPLES = 20, 300
_PREVALENCES = np.array([0.01, 0.05, 0.2, 0.5])


def write_training(
    path: str | os.PathLike[str],
    result: Classification,
    sample_names: Sequence[object],
    feature_names: Sequence[str],
    label_name: str,
    title: str | None = None,
) -> None:
    """`feature_names` are what to call each feature, such as gene symbols."""
    model, report = result.model, result.report
    names = list(map(str, model.classes))
    if signature := report.get("signature"):
        members = [feature_names[at] for at in model.inputs[:_MOST_FEATURES]]
        size = (HALF, max(3.0, draw.list_height(len(members))))
        features = {
            "by_size": picture(size, draw.accuracy_by_size, signature, 1 / len(names)),
            "stability": picture(
                size,
                draw.stability,
                members,
                signature["frequency"][: len(members)],
                model.by_gaps[: len(members)],
            ),
            "members": [
                (feature_names[at], model.features[at], by_gaps)
                for at, by_gaps in zip(model.inputs, model.by_gaps, strict=True)
            ],
        }
    else:
        top, codes = top_markers(result.class_gamma, result.class_pvalue, _MOST_FEATURES)
        shown, gamma = [feature_names[at] for at in top], result.class_gamma[top, codes]
        size = (FULL, draw.list_height(len(top)))
        features = {
            "gammas": picture(size, draw.gammas, shown, gamma, result.by_gaps[top], codes, names)
        }
    write_page(
        "training.html.jinja",
        path,
        **_shared(
            model,
            result.prediction,
            report.get("metrics"),
            result.truth,
            sample_names,
            feature_names,
        ),
        title=title,
        label_name=label_name,
        report=report,
        features=features,
    )


def write_predictions(
    path: str | os.PathLike[str],
    model: ClassifierModel,
    prediction: Prediction,
    notes: Mapping[str, Any],
    truth: Ints | None,
    sample_names: Sequence[object],
    feature_names: Sequence[str],
    title: str | None = None,
) -> None:
    """`notes` has the features' `overlap`, and may have `alignment` and `metrics`."""
    write_page(
        "predictions.html.jinja",
        path,
        **_shared(model, prediction, notes.get("metrics"), truth, sample_names, feature_names),
        title=title,
        overlap=notes["overlap"],
        renaming=describe_renaming(notes["overlap"]),
        n_lacking=notes.get("n_lacking", 0),
        alignment=notes.get("alignment"),
    )


def _shared(
    model: ClassifierModel,
    prediction: Prediction,
    metrics: Mapping[str, Any] | None,
    truth: Ints | None,
    sample_names: Sequence[object],
    feature_names: Sequence[str],
) -> dict[str, Any]:
    truth = np.full(len(prediction.proba), -1) if truth is None else truth
    called, confidence = prediction.codes, prediction.proba.max(axis=1)
    wrong = (truth >= 0) & (called != truth)
    unreliable, why = (
        are_unreliable(prediction.typicality, prediction.outlier),
        prediction.explanation,
    )
    assert why is not None
    order = np.lexsort((~wrong, truth >= 0, ~prediction.unstable, ~unreliable))
    names, reasons = short_names(sample_names, LONGEST_IN_TABLES), why.reasons(feature_names)
    samples = [
        {
            "name": names[at],
            "truth": truth[at],
            "called": called[at],
            "confidence": confidence[at],
            "wrong": wrong[at],
            "outlier": prediction.outlier[at],
            "unstable": prediction.unstable[at],
            "unreliable": unreliable[at],
            "typicality": prediction.typicality[at],
            "runner_up": why.runner_up[at],
            "log_odds": why.contribution[at].sum() + why.baseline[at],
            "reasons": reasons[at],
        }
        for at in order[:_MOST_SAMPLES]
    ]
    return {
        "model": model,
        "classes": short_names(model.classes),
        "n_called": np.bincount(called[~unreliable], minlength=len(model.classes)),
        "n_samples": len(truth),
        "n_outliers": int(prediction.outlier.sum()),
        "n_atypical": int(np.count_nonzero(unreliable & ~prediction.outlier)),
        "least_typicality": LEAST_TYPICALITY,
        "n_unstable": int(prediction.unstable.sum()),
        "samples": samples,
        "metrics": metrics,
        **({} if metrics is None else _scores(model, prediction.proba, truth, metrics)),
    }


def _scores(
    model: ClassifierModel, proba: Floats, truth: Ints, metrics: Mapping[str, Any]
) -> dict[str, Any]:
    names, known = list(map(str, model.classes)), truth >= 0
    positive = positive_code(names, metrics.get("positive"))
    scored, many = (truth[known], proba[known]), len(names) > draw.MOST_CURVES_INSIDE
    size = (FULL, draw.confusion_side(len(names)) - 1) if many else (HALF, 3.2)
    pictures = {"confusion": picture(size, draw.confusion, *scored, names)}
    prevalences = []
    if np.count_nonzero(metrics["support"]) > 1:
        pictures["roc"] = picture((FULL, 3.6) if many else size, draw.roc, *scored, names, positive)
        pictures["calibration"] = picture(
            (HALF, 3.2), draw.calibration, *scored, model.priors, names, positive
        )
        if positive is not None and metrics["support"][positive]:
            values = predictive_values(metrics["sensitivity"], metrics["specificity"], _PREVALENCES)
            prevalences = list(zip(_PREVALENCES, *values, strict=True))
    return {"positive": positive, "pictures": pictures, "prevalences": prevalences, "many": many}
