"""Classify new samples: match their features, refuse or align what has shifted, flag the odd.

A sample's answer depends on the others only if they are aligned as a cohort, or show that their
platform lacks some features.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy.special import bdtrc, softmax

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.matching import FeatureMatch, describe_renaming, match_features
from eelm_bio._core.qc import are_empty, are_flat
from eelm_bio._core.values import ValueType, as_markers
from eelm_bio._runtime.messages import listing, option, warn

from .cohort import LEAST_COHORT, align, plain_shift
from .explain import Explanation, explain, slopes
from .inputs import InputScale, feature_moments, spaced
from .model import ClassifierModel, Layers
from .scale_check import ALL_EQUAL, samples_on_other_scale
from .study import check_values, names_or_numbers
from .typicality import LEAST_TYPICALITY

_ONE_IN_TWENTY = 1.645
_UNSURE_SHARE = 0.2  # An sd that leaves open which class makes up most of a cohort.
_LARGEST_LOG2 = 64  # Of an intensity.
_MISCALLED = 0.2  # The share of one class that weak markers may take for another.
_UNLIKELY = 0.001  # The chance that the warnings and checks here allow for a false alarm.


@dataclass(frozen=True)
class Prediction:
    proba: Floats  # Samples by classes.
    typicality: Floats  # NaN where the model has none.
    unstable: Bools  # The class could change with the cells that were filled.
    outlier: Bools  # Unlike any training sample.
    n_missing: Ints
    explanation: Explanation | None

    @property
    def codes(self) -> Ints:
        return self.proba.argmax(axis=1)

    def withhold(self, samples: Bools, priors: Floats) -> None:
        """Flag samples whose values say nothing of their class, and give them the priors."""
        self.proba[samples], self.outlier[samples], self.typicality[samples] = priors, True, 0
        if why := self.explanation:
            first, second = _top_two(priors[None])
            why.contribution[samples], why.runner_up[samples] = 0, second
            why.baseline[samples] = np.log(priors[first] / priors[second])

    def in_columns(self, match: FeatureMatch) -> Self:
        return replace(self, explanation=self.explanation and self.explanation.in_columns(match))

    @classmethod
    def joined(cls, parts: Sequence[Self], rows: Ints | None = None) -> Self:
        """The parts in turn or, given the `rows` that they are for, in the order of those."""
        return _joined(parts, slice(None) if rows is None else np.argsort(rows))


def _joined(parts: Sequence[Any], order: Ints | slice) -> Any:
    """Arrays, or dataclasses of them."""
    kind: Any = type(parts[0])
    if not hasattr(kind, "__dataclass_fields__"):
        return None if parts[0] is None else np.concatenate(parts)[order]
    return kind(*(_joined([getattr(p, each.name) for p in parts], order) for each in fields(kind)))


def new_value_type(
    model: ClassifierModel,
    x: Floats,
    missing_values: Any,
    record: Mapping[str, Any],
    new_cohort: bool,
) -> ValueType:
    """What new samples' numbers are. What marked a gap in training marks one in them too.

    If zeros were measurements in training, only the user or a `record` makes them gaps.
    """
    named = [np.nan, *model.scale.gap_codes, *as_markers(missing_values)]
    known = [*named, *record.get("markers", ())]
    keep_zeros = model.scale.has_zeros and not new_cohort and 0 not in known
    found = ValueType.of(x, missing_values=named, record=record, quiet=keep_zeros)
    markers = found.markers if np.size(missing_values) else ()
    return replace(found, markers=tuple(each for each in markers if each or not keep_zeros))


def find_inputs(
    model: ClassifierModel, names: Iterable[object], min_overlap: float
) -> tuple[FeatureMatch, dict[str, Any]]:
    """Where the data have the model's inputs, and counts of the overlap."""
    if not 0 <= min_overlap <= 1:
        raise ValueError(f"{option('min_overlap', min_overlap)} must be a fraction from 0 to 1.")
    given = names_or_numbers(names, 0)
    match = match_inputs(model, given)
    found = match.columns >= 0
    if found.mean() < min_overlap or not found.any():
        raise ValueError(
            f"Too little overlap: the data have {found.sum():,} of the model's {len(found):,} "
            f"features ({found.mean():.0%}). The model wants names like "
            f"{listing(model.features[model.inputs[~found]][:3])}; the data have names like "
            f"{listing(given[:3])}. Use the same identifiers, with the samples and features the "
            f"right way round, or lower {option('min_overlap', min_overlap)}."
        )
    return match, match.counts() | {
        "n_selected": int(model.selected.sum()),
        "n_selected_matched": int(model.selected[found].sum()),
    }


def match_inputs(model: ClassifierModel, names: np.ndarray) -> FeatureMatch:
    if np.array_equal(names, model.features):
        return FeatureMatch.at(model.inputs, len(names))
    if _unnamed(names) and _unnamed(model.features):
        raise ValueError(
            f"The data have {len(names):,} features and the model {len(model.features):,}, and "
            "there are no names to match them by. Name the features of both."
        )
    return match_features(names, model.features[model.inputs], "the training data")


def _unnamed(names: np.ndarray) -> bool:
    """AnnData numbers the features that it is given without names."""
    return names[:1].tolist() == ["0"] and np.array_equal(names, names_or_numbers(None, len(names)))


def predict(
    model: ClassifierModel,
    data: Floats,
    match: FeatureMatch,
    value_type: ValueType,
    sample_names: Iterable[object] | None,
    *,
    new_cohort: bool,
    check_scale: bool,
    explain: bool = False,
) -> tuple[Prediction, dict[str, Any]]:
    """`data` are as measured. The notes have a new cohort's `alignment`, or else `n_lacking`."""
    data, names = value_type.with_gaps(data), names_or_numbers(sample_names, len(data))
    x, model = match.take(data), model.without(match.columns < 0)
    check_values(x, names, model.features[model.inputs])
    if new_cohort:
        x, transform = _as_in_training(model, x, value_type)
        prediction, alignment = predict_cohort(model, x, explain=explain)
        notes: dict[str, Any] = {"alignment": alignment | {"transform": transform}}
    else:
        working = model.scale(x)
        lacking = _lacking(model, working)
        model, notes = model.without(lacking), {"n_lacking": int(lacking.sum())}
        prediction = predict_samples(model, working, explain=explain)
        if check_scale:
            other_scale = samples_on_other_scale(model, x, prediction.outlier, names)
            prediction.withhold(other_scale, model.priors)
            _check_shift(model, working, prediction, other_scale)
    flag_shallow(prediction, model, data, new_cohort=new_cohort)
    return prediction.in_columns(match), notes


def flag_shallow(
    prediction: Prediction, model: ClassifierModel, data: Floats, *, new_cohort: bool = False
) -> None:
    """A signature's gaps may be a class's or a shallow run's. The other features tell which."""
    covered = min(data.shape[1] / len(model.features), 1)
    if (least := model.detection.least_measured) and data.shape[1] > len(model.inputs):
        prediction.withhold(are_empty(data), model.priors)
        if covered > 0.5 and not new_cohort:  # Another platform has a depth of its own.
            prediction.outlier[np.count_nonzero(~np.isnan(data), axis=1) < covered * least] = True


def _lacking(model: ClassifierModel, x: Floats) -> Bools:
    """The features that the data name but that the platform does not measure, as after a join.

    A feature that no sample of a batch has may as well be undetected in all. No empty feature is
    taken for evidence if one should have been seen in any class, or if the other features show
    samples of a class that has one.
    """
    shares = model.detection.detected_share
    empty = np.asarray(np.isnan(x).all(axis=0) & shares.any(axis=1))
    if len(x) < LEAST_COHORT or not empty[model.detection.gap_inputs].any():
        return np.zeros_like(empty)
    if (1 - float(shares[empty].min(axis=1).max())) ** len(x) < _UNLIKELY / len(empty):
        return empty
    lacks_them = np.asarray((shares[empty & model.by_gaps] < 0.5).all(axis=0))
    # The network may lean on those gaps alone, so the other markers are asked directly.
    markers = np.flatnonzero(model.selected & ~model.by_gaps & ~empty)
    if not len(markers) or model.cohort is None:
        return empty & (not lacks_them.any())
    means, within = model.cohort.class_means[markers], model.cohort.within_variance()[markers]
    z = model.input_layer.apply(x, spaced(np.arange(len(x)))).z[:, markers]
    nearest = (z / within @ means - 1 / within @ means**2 / 2).argmax(axis=1)
    return empty & (bdtrc(np.sum(~lacks_them[nearest]) - 1, len(z), _MISCALLED) < 0.05)


def predict_samples(model: ClassifierModel, x: Floats, *, explain: bool = False) -> Prediction:
    """`x` holds the model's inputs on its working scale."""
    prediction = _apply(model, x, explain=explain)
    if model.cohort is None:  # Version 1 keeps its probabilities.
        prediction.outlier[_failed(model, x, ALL_EQUAL)] = True
    else:
        prediction.withhold(_failed(model, x, model.cohort.least_sample_sd), model.priors)
    return prediction


def predict_cohort(
    model: ClassifierModel, x: Floats, *, explain: bool = False
) -> tuple[Prediction, dict[str, Any]]:
    """Align `x` to the training cohort, and classify it. It is logs if the working scale is."""
    if model.cohort is None:
        raise ValueError(
            f"{option('new_cohort', True)} needs summaries of the training cohort, which this "
            "model of format version 1 lacks. Train it again with this release."
        )
    failed = _failed(model, x, min(ALL_EQUAL, model.cohort.least_sample_sd))
    cohort = align(model, model.cohort, x, ~failed)
    prediction = _apply(cohort.model, cohort.x, explain=explain, new_cohort=True)
    prediction.withhold(failed, model.priors)
    return prediction, {
        "class_shares": cohort.shares.shares,
        "class_shares_sd": cohort.shares.sd,
        "uncertain": bool(cohort.shares.sd.max() > _UNSURE_SHARE),
    }


def _failed(model: ClassifierModel, x: Floats, least_sample_sd: float) -> Bools:
    empty = are_empty(x) & (not model.detection.is_often_empty)
    return empty | are_flat(x[:, model.input_layer.typical], least_sample_sd)


def _as_in_training(model: ClassifierModel, x: Floats, value_type: ValueType) -> tuple[Floats, str]:
    """A new cohort as logs if the model works on logs, and unlogged if not; and what was done.

    The base and the unit do not matter, as each feature is aligned afterwards.
    """
    takes_logs, judged_unlogged = model.scale.logged.any(), value_type.working.kind == "log"
    # Intensities with many negative values are analysed as they are, but they are no logs.
    was_unlogged = model.scale.unlogged or model.mean.max() > _LARGEST_LOG2
    is_unlogged = judged_unlogged or feature_moments(x, np.arange(len(x)))[1].max() > _LARGEST_LOG2
    as_trained = is_unlogged == was_unlogged or value_type.doubt == "scale"
    if (takes_logs if as_trained else is_unlogged) and not (value_type.record or {}).get("signed"):
        return InputScale.of(x, value_type if judged_unlogged else ValueType("log"))(x), "log"
    if not (as_trained or is_unlogged or takes_logs):
        return np.exp2(np.minimum(x, _LARGEST_LOG2)), "exp"
    return x, "none"


def _apply(
    model: ClassifierModel, x: Floats, *, explain: bool = False, new_cohort: bool = False
) -> Prediction:
    parts = [_apply_to(model, x, some, explain) for some in model.in_blocks(np.arange(len(x)))]
    found = Prediction.joined([prediction for prediction, _ in parts])
    if model.typicality is not None:
        distance = np.concatenate([distance for _, distance in parts])
        found.typicality[:] = model.typicality.pvalues(distance, found.codes, new_cohort=new_cohort)
    return found


def _apply_to(
    model: ClassifierModel, x: Floats, rows: Ints, explained: bool
) -> tuple[Prediction, Floats]:
    """Without its typicality, but with the log distances for that."""
    layers = model.forward(x, rows)
    filled, logits, n_inputs = layers.filled, layers.logits, len(model.inputs)
    n_missing = np.count_nonzero(filled.gaps, axis=1)
    empty = (n_missing == np.count_nonzero(model.gain)) & (not model.detection.is_often_empty)
    first, second = _top_two(logits + np.log(model.priors))
    variance = _gap_variance(model, layers, first, second) if n_missing.any() else 0.0 * first
    each = np.arange(len(rows))
    margin = logits[each, first] - logits[each, second]
    margin += np.log(model.priors[first] / model.priors[second])
    unstable = (margin < _ONE_IN_TWENTY * np.sqrt(variance)) | (empty & (n_missing > 0))
    # Averaging the probabilities over the gaps' possible values, by MacKay's approximation.
    softening = ~empty / np.sqrt(1 + np.pi / 8 * variance)
    posterior = logits * softening[:, None] + np.log(model.priors)
    first, second = _top_two(posterior)

    why = explain(model, layers, np.isnan(x[rows]), softening, first, second) if explained else None
    distance: Floats = np.empty((len(rows), 0))
    if model.typicality is not None:
        gap_inputs = np.where(model.detection.gap_gain > 0, layers.z[:, n_inputs:], np.nan)
        units = np.hstack([filled.unfilled, gap_inputs])
        distance = model.typicality.log_distances(units, first)
    prediction = Prediction(
        proba=softmax(posterior, axis=1),
        typicality=np.full(len(rows), np.nan),
        unstable=unstable,
        outlier=filled.distance > model.distance_limit,
        n_missing=n_missing,
        explanation=why,
    )
    return prediction, distance


def _top_two(scores: Floats) -> tuple[Ints, Ints]:
    """Of equal classes the first leads, as in `argmax`."""
    order = np.argsort(-scores, axis=1, kind="stable")
    return order[:, 0], order[:, 1]


def _gap_variance(model: ClassifierModel, layers: Layers, first: Ints, second: Ints) -> Floats:
    """What the gaps leave unknown of the log odds between two classes, to first order."""
    filled = layers.filled
    slope = slopes(model, 1 - layers.hidden**2, first, second)[:, : len(model.inputs)] * filled.gaps
    shared = slope @ model.loadings
    return slope**2 @ model.noise + np.einsum("ij,ijk,ik->i", shared, filled.covariance, shared)


def _check_shift(
    model: ClassifierModel, working: Floats, prediction: Prediction, other_scale: Bools
) -> None:
    if model.cohort is None:
        return
    # A few outliers must not pass for a shift of all.
    left_out = prediction.outlier
    if left_out.mean() >= 0.5:
        left_out = other_scale | _failed(model, working, model.cohort.least_sample_sd)
    rows = np.flatnonzero(~left_out)
    shares = np.bincount(prediction.codes[rows], minlength=len(model.classes)) / max(len(rows), 1)
    if shift := plain_shift(model, model.cohort, working, rows, shares):
        raise ValueError(
            f"The {len(working):,} samples have shifted as a whole from the training data, by "
            f"{shift:.1f} standard deviations in a typical feature and not toward any class, so "
            "their classes would be unreliable. If they come from another site, study or platform, "
            f"pass {option('new_cohort', True)}. To take them as they are, pass "
            f"{option('check_scale', False)}."
        )


def warn_of_doubts(prediction: Prediction, notes: Mapping[str, Any], names: np.ndarray) -> None:
    """Tell of an uncertain alignment, of renamed or absent features, and of outliers."""
    overlap, outlier = notes["overlap"], prediction.outlier
    if notes.get("alignment", {}).get("uncertain"):
        warn(
            "The cohort's shift cannot be told well from its mix of classes, so its calls may "
            "lean to one class. More samples, with some of each class, would settle it."
        )
    if renamed := describe_renaming(overlap):
        warn(f"The data name some features otherwise than the model: {renamed}")
    if overlap["fraction"] < 1:
        warn(
            f"The data have {overlap['n_matched']:,} of the model's {overlap['n_features']:,} "
            f"features ({overlap['fraction']:.0%} overlap), and {overlap['n_selected_matched']:,} "
            f"of the {overlap['n_selected']:,} selected ones. The others were filled in."
        )
    if n_lacking := notes.get("n_lacking"):
        warn(
            f"{n_lacking:,} of the model's features have no value in any sample, though some "
            "should have. They count as not measured, and their gaps as no evidence."
        )
    atypical = (prediction.typicality < LEAST_TYPICALITY) & ~outlier
    typicality = prediction.typicality[~outlier]
    too_many = bdtrc(atypical.sum() - 1, len(typicality), 2 * LEAST_TYPICALITY) < _UNLIKELY
    if too_many or np.any(typicality < _UNLIKELY / 10 / len(names)):
        warn(
            f"{atypical.sum():,} of {len(names):,} samples are not typical of the class that they "
            f"are called as: {listing(names[atypical])}. They may be of a class that the model "
            "never saw, however high their probabilities."
        )
    if outlier.any():
        could_align = "alignment" not in notes and len(names) >= LEAST_COHORT
        remedy = f" If they come from another platform, pass {option('new_cohort', True)}."
        warn(
            f"{outlier.sum():,} of {len(names):,} samples are unlike any training sample: "
            f"{listing(names[outlier])}. Do not rely on their classes; check their quality, "
            f"platform and normalisation.{remedy if could_align and outlier.mean() > 0.5 else ''}"
        )
