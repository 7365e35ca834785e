"""Classify new samples: match their features, refuse or align what has shifted, flag the odd.

Unless they are aligned as a cohort, each sample's answer depends on that sample alone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.matching import FeatureMatch, describe_renaming, match_features
from eelm_bio._core.qc import are_empty, are_flat, least_sd
from eelm_bio._core.values import Scale, ValueType, as_markers
from eelm_bio._runtime.messages import listing, option, warn
from eelm_bio._runtime.threads import blocks

from .cohort import LEAST_COHORT, align, plain_shift
from .inputs import FilledInputs, InputScale, feature_moments
from .model import ClassifierModel
from .study import check_values, names_or_numbers

_ONE_IN_TWENTY = 1.645
_UNSURE_SHARE = 0.2  # An sd that leaves open which class makes up most of a cohort.
_ALL_EQUAL = float(np.finfo(float).tiny)  # The limit for `are_flat` in a unit that is not known.
_LARGEST_LOG2 = 64  # Of an intensity.
# To be on another scale, a sample must have this many values, and a change of scale must gain this
# much in log likelihood, over all of them and for each.
_FEWEST_VALUES, _LEAST_EVIDENCE, _LEAST_GAIN = 5, 12.0, {"linear": 0.35, "log": 1.0}
_ORDINARY, _ABSURD = 1.5, 20.0  # A sample's median |z|.


@dataclass(frozen=True)
class Prediction:
    proba: Floats  # Samples by classes.
    unstable: Bools  # The class could change with the cells that were filled.
    outlier: Bools  # Unlike any training sample.
    n_missing: Ints

    @property
    def codes(self) -> Ints:
        return self.proba.argmax(axis=1)

    def withhold(self, samples: Bools, priors: Floats) -> None:
        """Flag samples whose values say nothing of their class, and give them the priors."""
        self.proba[samples], self.outlier[samples] = priors, True

    @classmethod
    def joined(cls, parts: Sequence[Self], rows: Ints | None = None) -> Self:
        """The parts in turn or, given the `rows` that they are for, in the order of those."""
        order = slice(None) if rows is None else np.argsort(rows)
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(p, name) for p in parts])[order] for name in names))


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


def as_inputs(
    model: ClassifierModel, x: Floats, names: Iterable[object], min_overlap: float
) -> tuple[Floats, dict[str, Any]]:
    """`x` as the model's inputs, with NaN for those that it lacks, and counts of the overlap."""
    if not 0 <= min_overlap <= 1:
        raise ValueError(f"{option('min_overlap', min_overlap)} must be a fraction from 0 to 1.")
    given = names_or_numbers(names, x.shape[1])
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
    return match.take(x), match.counts() | {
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
    x: Floats,
    value_type: ValueType,
    sample_names: Iterable[object] | None,
    *,
    new_cohort: bool,
    check_scale: bool,
) -> tuple[Prediction, dict[str, Any]]:
    """`x` holds the model's inputs as measured. The notes have a new cohort's `alignment`."""
    x, names = value_type.with_gaps(x), names_or_numbers(sample_names, len(x))
    check_values(x, names, model.features[model.inputs])
    if new_cohort:
        x, transform = _as_in_training(model, x, value_type)
        prediction, alignment = predict_cohort(model, x)
        return prediction, {"alignment": alignment | {"transform": transform}}
    working = model.scale(x)
    prediction = predict_samples(model, working)
    if check_scale:
        other_scale = _check_scale(model, x, prediction.outlier, names)
        prediction.withhold(other_scale, model.priors)
        _check_shift(model, working, prediction, other_scale)
    return prediction, {}


def predict_samples(model: ClassifierModel, x: Floats) -> Prediction:
    """`x` holds the model's inputs on its working scale."""
    prediction = _apply(model, x)
    if model.cohort is None:  # Version 1 keeps its probabilities.
        prediction.outlier[_failed(model, x, _ALL_EQUAL)] = True
    else:
        prediction.withhold(_failed(model, x, model.cohort.least_sample_sd), model.priors)
    return prediction


def predict_cohort(model: ClassifierModel, x: Floats) -> tuple[Prediction, dict[str, Any]]:
    """Align `x` to the training cohort, and classify it. It is logs if the working scale is."""
    if model.cohort is None:
        raise ValueError(
            f"{option('new_cohort', True)} needs summaries of the training cohort, which this "
            "model of format version 1 lacks. Train it again with this release."
        )
    failed = _failed(model, x, min(_ALL_EQUAL, model.cohort.least_sample_sd))
    cohort = align(model, model.cohort, x, ~failed)
    prediction = _apply(cohort.model, cohort.x)
    prediction.withhold(failed, model.priors)
    return prediction, {
        "class_shares": cohort.shares.shares,
        "class_shares_sd": cohort.shares.sd,
        "uncertain": bool(cohort.shares.sd.max() > _UNSURE_SHARE),
    }


def _failed(model: ClassifierModel, x: Floats, least_sample_sd: float) -> Bools:
    return are_empty(x) | are_flat(x[:, model.input_layer.typical], least_sample_sd)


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


def _apply(model: ClassifierModel, x: Floats) -> Prediction:
    rows = np.arange(len(x))
    return Prediction.joined([_apply_to(model, x, some) for some in model.in_blocks(rows)])


def _apply_to(model: ClassifierModel, x: Floats, rows: Ints) -> Prediction:
    filled, hidden, logits = model.forward(x, rows)
    n_missing = np.count_nonzero(filled.gaps, axis=1)
    empty = n_missing == np.count_nonzero(model.gain)
    logits[empty] = 0
    posterior = logits + np.log(model.priors)
    top_two = np.argsort(posterior, axis=1)[:, -2:]
    variance = (
        _gap_variance(model, filled, hidden, top_two) if n_missing.any() else np.zeros(len(rows))
    )
    margin = np.diff(np.take_along_axis(posterior, top_two, axis=1))[:, 0]
    unstable = (margin < _ONE_IN_TWENTY * np.sqrt(variance)) | (empty & (n_missing > 0))
    # Averaging the probabilities over the gaps' possible values, by MacKay's approximation.
    softened = logits / np.sqrt(1 + np.pi / 8 * variance[:, None])
    proba = softmax(softened + np.log(model.priors), axis=1)
    return Prediction(proba, unstable, filled.distance > model.distance_limit, n_missing)


def _gap_variance(
    model: ClassifierModel, filled: FilledInputs, hidden: Floats, top_two: Ints
) -> Floats:
    """What the gaps leave unknown of the log odds between two classes, to first order."""
    second, first = top_two.T
    through_nodes = (model.node_output.T[first] - model.node_output.T[second]) * (1 - hidden**2)
    slope = model.direct_output.T[first] - model.direct_output.T[second]
    slope = slope + through_nodes @ model.hidden_weights()
    slope *= filled.gaps
    shared = slope @ model.loadings
    return slope**2 @ model.noise + np.einsum("ij,ijk,ik->i", shared, filled.covariance, shared)


def _check_scale(model: ClassifierModel, x: Floats, outlier: Bools, names: np.ndarray) -> Bools:
    """The samples that are on another scale. It is an error if they are half of all, or more."""
    features = model.input_layer.typical
    features = features[model.scale.logged[features] == model.scale.logged.any()]
    mean, gain, working = model.mean[features], model.gain[features], model.scale.working
    with np.errstate(all="ignore"):
        parts = [
            _other_scale(x[rows, features].astype(float), outlier[rows], mean, gain, working)
            for rows in blocks(len(x), 128)
        ]
    verdict = np.concatenate(parts)
    for given, trained, remedy in (
        ("linear", "log", "Take logs"),
        ("log", "linear", "Undo the log"),
    ):
        found = verdict == given
        cause = (
            f"The model seems to have been trained on {trained} values, but {found.sum():,} of "
            f"{len(x):,} samples look to be on a {given} scale: {listing(names[found])}. {remedy} "
            "to match the training data. If the scale is right, pass "
            f"{option('check_scale', False)}."
        )
        if 2 * found.sum() >= len(x):
            raise ValueError(
                f"{cause} For a batch from another platform, pass {option('new_cohort', True)}."
            )
        if found.any():
            warn(f"{cause} They are flagged as outliers, with the priors as probabilities.")
    return verdict != ""


def _other_scale(
    values: Floats, outlier: Bools, mean: Floats, gain: Floats, working: Scale
) -> np.ndarray:
    """For each sample, "linear" or "log" if it is that and the training data were not, else "".

    As in Box and Cox's test: a log or a power must make the sample ordinary and far more likely,
    Jacobian included, and more likely than a mere shift or factor makes it.
    """
    verdict, count = np.full(len(values), "", dtype="U6"), np.sum(~np.isnan(values), axis=1)

    def mostly_within(limit: float, changed: Floats) -> Bools:
        return 2 * (np.abs((working.forward(changed) - mean) * gain) < limit).sum(axis=1) > count

    odd = outlier | ~mostly_within(_ORDINARY, values)
    # Logs can lie within the large sds of linear values, but they are flat among them.
    odd |= are_flat(values, least_sd(working.backward(mean)[None]))
    rows = np.flatnonzero(odd & (count >= _FEWEST_VALUES) & ~are_flat(values, _ALL_EQUAL))
    if not len(rows):
        return verdict
    values, count = values[rows], count[rows]

    def total(cells: Floats) -> Floats:
        return np.where(np.isnan(values), 0, cells).sum(axis=1)

    def cost(changed: Floats, log_slope: Floats | float = 0.0) -> Floats:
        """Under Student's t, which forgives an outlying value. One without a log is absurd."""
        changed = working.forward(changed)
        log_slope = log_slope - changed if working.kind == "log" else log_slope
        z = np.nan_to_num((changed - mean) * gain, nan=_ABSURD)
        return total(4.5 * np.log1p(z**2 / 8) - np.nan_to_num(log_slope, posinf=0))

    expected, observed = total(working.backward(mean))[:, None], total(values)[:, None]
    as_given, shifted = cost(values), cost(values + (expected - observed) / count[:, None])
    stretched = cost(values * (expected / observed), np.log(expected / observed))
    for scale, changed, log_slope in _changes(values):
        found = cost(changed, log_slope)
        fits = mostly_within(_ORDINARY, changed) & ~(stretched < found)
        if scale == "linear":  # So far off, they need not have training's unit to be told.
            fits |= ~mostly_within(_ABSURD, values)
        clear = as_given - found > np.maximum(_LEAST_GAIN[scale] * count, _LEAST_EVIDENCE)
        verdict[rows[fits & clear & (found < shifted)]] = scale
    return verdict


def _changes(values: Floats) -> Iterator[tuple[str, Floats, Floats]]:
    """The scale that the values would be on, the values changed back, and the log of the slope."""
    for base, offset in product(np.log([2, np.e, 10]), (0, 1)):
        logs = np.log(np.where(values + offset > 0, values + offset, np.nan))
        yield "linear", logs / base, -logs - np.log(base)
        yield "log", np.exp(values * base) - offset, values * base + np.log(base)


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
    if outlier.any():
        could_align = "alignment" not in notes and len(names) >= LEAST_COHORT
        remedy = f" If they come from another platform, pass {option('new_cohort', True)}."
        warn(
            f"{outlier.sum():,} of {len(names):,} samples are unlike any training sample: "
            f"{listing(names[outlier])}. Do not rely on their classes; check their quality, "
            f"platform and normalisation.{remedy if could_align and outlier.mean() > 0.5 else ''}"
        )
