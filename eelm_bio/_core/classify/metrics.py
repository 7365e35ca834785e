"""Score probabilities against the true classes of samples that the model never saw.

Intervals of shares are Wilson's, and that of the AUC is from Hanley and McNeil's (1982) variance.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import label_codes
from eelm_bio._runtime.messages import listing, option, warn

_Z_95 = 1.959964
_TINY = np.finfo(float).tiny
_CALIBRATION_BINS = 5
_NEWTON_STEPS = 25


def score(
    truth: Ints,
    proba: Floats,
    n_effective: Floats,
    priors: Floats,
    classes: Sequence[Any] | np.ndarray,
    positive: int | None,
) -> dict[str, Any]:
    """`n_effective` is how many independent samples each class is worth, for the intervals.

    Samples whose `truth` is -1 are left out. What cannot be known, such as the sensitivity for a
    class without samples, is NaN.
    """
    truth, proba = truth[truth >= 0], proba[truth >= 0]
    n_classes, called = proba.shape[1], proba.argmax(axis=1)
    pairs = np.bincount(truth * n_classes + called, minlength=n_classes**2)
    confusion = pairs.reshape(n_classes, n_classes)
    support = confusion.sum(axis=1)
    per_class = _per_class(truth, proba, confusion, n_effective)
    recall = per_class["sensitivity"][support > 0]
    errors = ((proba - np.eye(n_classes)[truth]) ** 2).sum(axis=1)
    metrics = {
        "balanced_accuracy": float(recall.mean()),
        "balanced_accuracy_ci": balanced_interval(float(recall.mean()), n_effective[support > 0]),
        "accuracy": float(np.mean(called == truth)),
        "auc": float(per_class["auc"][support > 0].mean()),
        "brier": float(np.average(errors, weights=balancing_weights(truth))),
        "calibration_error": _calibration_error(truth, proba, priors, positive),
        "chance": 1 / n_classes,
        "recall": per_class["sensitivity"],
        "support": support,
        "confusion": confusion,
        "per_class": per_class,
    }
    if n_classes == 2:
        metrics["auc_ci"] = per_class["auc_ci"][1]
    if n_classes == 2 or positive is not None:  # Of two classes, either has the same slope.
        code = 1 if positive is None else positive
        intercept, metrics["calibration_slope"] = _recalibration(
            truth == code, proba[:, code], _prior_weights(truth, priors)
        )
    if positive is not None:
        # Of more than two classes, the mean AUC keeps its name.
        metrics |= {name: each[positive] for name, each in per_class.items() if "auc" not in name}
        metrics |= {"calibration_intercept": intercept, "positive": str(classes[positive])}
    per_class["classes"] = np.array(list(map(str, classes)))
    if len(recall) < 2:  # One class alone cannot show how often a probability comes true.
        metrics["calibration_error"] = np.nan
    return metrics


def balanced_accuracy(truth: Ints, called: Ints) -> float:
    return float(np.average(truth == called, weights=balancing_weights(truth)))


def balancing_weights(codes: Ints) -> Floats:
    """Weights of mean 1 under which every class present counts the same."""
    counts = np.bincount(codes)
    return len(codes) / (np.count_nonzero(counts) * counts[codes])


def _per_class(
    truth: Ints, proba: Floats, confusion: Ints, n_effective: Floats
) -> dict[str, Floats]:
    """Each class against the rest, with 95% intervals."""
    support, called, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    rest, n_rest = len(truth) - support, n_effective.sum() - n_effective
    rightly_not = rest - (called - right)
    worth = n_effective.sum() / len(truth)
    fractions = {
        "sensitivity": (right, support, n_effective),
        "specificity": (rightly_not, rest, n_rest),
        "ppv": (right, called, worth * called),
        "npv": (rightly_not, len(truth) - called, worth * (len(truth) - called)),
    }
    table = {}
    for name, (hits, total, size) in fractions.items():
        table[name] = hits / np.where(total > 0, total, np.nan)
        table[f"{name}_ci"] = np.array([*map(_wilson, table[name], size)])
    table["auc"] = np.array([_auc(proba[:, code], truth == code) for code in range(len(support))])
    table["auc_ci"] = np.array([*map(_auc_interval, table["auc"], n_effective, n_rest)])
    return table


def balanced_interval(accuracy: float, n_effective: Floats) -> Floats:
    """The smallest classes weigh most on the error of a mean over classes."""
    return _wilson(accuracy, len(n_effective) ** 2 / np.sum(1 / n_effective))


def _wilson(share: float, size: float) -> Floats:
    """A 95% interval that keeps its width at 100%, where a bootstrap's has none."""
    if np.isnan(share):
        return np.full(2, np.nan)
    pad = _Z_95**2 / size
    half = np.sqrt(pad * share * (1 - share) + pad**2 / 4)
    bounds = (share + pad / 2 + np.array([-half, half])) / (1 + pad)
    return np.clip(bounds, [0, share], [share, 1])


def _auc(values: Floats, positive: Bools) -> float:
    if positive.all() or not positive.any():
        return np.nan
    others = np.sort(values[~positive])
    below = sum(
        np.searchsorted(others, values[positive], side).mean() for side in ("left", "right")
    )
    return float(below / 2 / len(others))


def _auc_interval(auc: float, n_positive: float, n_negative: float) -> Floats:
    """The AUCs within 1.96 of their own standard errors, by Hanley and McNeil's variance."""
    if np.isnan(auc):
        return np.full(2, np.nan)
    tried = np.append(np.linspace(0, 1, 2001), auc)
    ties = ((n_positive + n_negative) / 2 - 1) * ((1 - tried) / (2 - tried) + tried / (1 + tried))
    variance = tried * (1 - tried) * (1 + ties) / (n_positive * n_negative)
    plausible = tried[(tried - auc) ** 2 <= _Z_95**2 * variance]
    return np.array([plausible.min(), plausible.max()])


def predictive_values(
    sensitivity: float, specificity: float, prevalence: Floats
) -> tuple[Floats, Floats]:
    """How often a positive and a negative call are right, by Bayes' rule."""
    found, cleared = sensitivity * prevalence, specificity * (1 - prevalence)
    with np.errstate(invalid="ignore"):  # No such call is ever made.
        return found / (found + 1 - prevalence - cleared), cleared / (cleared + prevalence - found)


def roc_points(
    truth: Ints, proba: Floats, positive: int | None
) -> dict[int, tuple[Floats, Floats]]:
    """The false and true positive rates at every cut-off, for each class that has a curve.

    Of two classes, the curve of the `positive` one says it all.
    """
    curves, n_classes = {}, proba.shape[1]
    for code in [positive] if positive is not None and n_classes == 2 else range(n_classes):
        if 0 < np.count_nonzero(truth == code) < len(truth):
            cutoffs, place = np.unique(-proba[:, code], return_inverse=True)
            false, true = (
                np.cumsum(np.bincount(place + 1, side, len(cutoffs) + 1)) / side.sum()
                for side in (truth != code, truth == code)
            )
            curves[code] = false, true
    return curves


class CalibrationCurve(NamedTuple):
    """One entry for each bin of probabilities."""

    predicted: Floats
    observed: Floats
    """The share that came true, as counted."""
    expected: Floats
    """That share if the probabilities are right. It differs from `predicted` where the classes
    are not as common among the samples as the probabilities assume."""
    n: Ints


def calibration_curve(
    truth: Ints, proba: Floats, priors: Floats, positive: int | None
) -> CalibrationCurve:
    """Of the probabilities of the `positive` class, or else of all classes."""
    columns, hit, bins = _calibration_bins(truth, proba, positive)
    # Bayes' rule, from the priors to these samples' shares (Saerens and others 2002).
    here = np.maximum(proba, _TINY) * np.bincount(truth, minlength=len(priors)) / priors
    here /= here.sum(axis=1, keepdims=True)
    n = np.bincount(bins)
    predicted, expected = (np.bincount(bins, p[:, columns].ravel()) / n for p in (proba, here))
    return CalibrationCurve(predicted, np.bincount(bins, hit) / n, expected, n)


def _calibration_error(truth: Ints, proba: Floats, priors: Floats, positive: int | None) -> float:
    columns, hit, bins = _calibration_bins(truth, proba, positive)
    weights = np.repeat(_prior_weights(truth, priors), len(columns))
    misses = np.bincount(bins, weights * (hit - proba[:, columns].ravel()))
    return float(np.abs(misses).sum() / weights.sum())


def _calibration_bins(truth: Ints, proba: Floats, positive: int | None) -> tuple[Ints, Bools, Ints]:
    """The classes that count; and of each of their probabilities, its outcome and its bin."""
    columns = np.arange(proba.shape[1]) if positive is None else np.array([positive])
    edges = np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1]
    bins = np.unique(np.digitize(proba[:, columns].ravel(), edges), return_inverse=True)[1]
    return columns, (truth[:, None] == columns).ravel(), bins


def _prior_weights(truth: Ints, priors: Floats) -> Floats:
    """Probabilities can come true only among samples with the class shares that they assume."""
    return priors[truth] / np.bincount(truth)[truth]


def _recalibration(hit: Bools, proba: Floats, weights: Floats) -> tuple[float, float]:
    """The logistic regression of the truth on the log odds; 0 and 1 if they are right.

    It has no solution where the log odds separate the classes. Where they hardly vary it means
    nothing, and is NaN too: that is, if right log odds would give a slope of 1 ± 1.
    """
    odds = logit(np.clip(proba, 1e-9, 1 - 1e-9))
    overlap = hit.any() and not hit.all() and odds[hit].min() < odds[~hit].max()
    if not overlap or odds[~hit].min() >= odds[hit].max():
        return np.nan, np.nan
    information = len(odds) * weights / weights.sum() * expit(odds) * expit(-odds)
    if information @ (odds - np.average(odds, weights=information)) ** 2 < 1:
        return np.nan, np.nan
    design, fitted = np.c_[np.ones(len(odds)), odds], np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        expected = expit(design @ fitted)
        curvature = design.T * (weights * expected * (1 - expected)) @ design
        fitted += np.linalg.lstsq(curvature, design.T @ (weights * (hit - expected)))[0]
    return float(fitted[0]), float(fitted[1])


def known_classes(labels: Any, classes: np.ndarray, label_name: str) -> Ints:
    """The labels as codes, and -1 for a sample without one or of a class that the model lacks."""
    codes = class_codes(labels, classes)
    other = np.asarray(labels, object)[(codes < 0) & (label_codes(labels) >= 0)]
    found = listing(dict.fromkeys(other))
    if (codes < 0).all():
        raise ValueError(
            f"No sample's {label_name!r} is one of the model's classes, {listing(classes, 20)}. "
            f"Its values are: {found}. Name the classes as in training."
        )
    if len(other):
        warn(
            f"{len(other):,} samples are not scored, as their {label_name!r} is none of the "
            f"model's classes: {found}."
        )
    return codes


def class_codes(labels: Any, classes: Sequence[Any] | np.ndarray) -> Ints:
    """Each label's place in `classes`, or -1. A loose spelling counts if one class alone has it."""
    spellings = [_spelling(name) for name in classes]
    loose = {key: code for code, key in enumerate(spellings) if spellings.count(key) == 1}
    exact = {str(name): code for code, name in enumerate(classes)}
    codes = [exact.get(str(label), loose.get(_spelling(label), -1)) for label in labels]
    return np.where(label_codes(labels) < 0, -1, codes)


def _spelling(label: object) -> str | float:
    """What 1, 1.0 and "1" have in common, and "Tumour" and "tumour "."""
    text = str(label).strip().casefold()
    try:
        return float(text)
    except ValueError:
        return text


def positive_code(classes: Sequence[Any] | np.ndarray, positive: object) -> int | None:
    """The class named. Otherwise there is one only if the labels are true and false, or 1 and 0."""
    if positive is None:
        spellings = [_spelling(name) for name in classes]
        for no, yes in (("false", "true"), (0, 1)):
            if len(classes) == 2 and set(spellings) == {no, yes}:
                return spellings.index(yes)
        return None
    if (code := int(class_codes([positive], classes)[0])) < 0:
        raise ValueError(
            f"{option('positive', positive)} is not one of the classes {listing(classes, 20)}."
        )
    return code
