"""The scale on which effects add up, and each sample's normalisation offset on it.

A median over the features follows a changed minority. Here the offsets are set so that the densest
cluster of features has no change, however many others lie to one side of it. On log2 an offset is
the log of a size factor. Users see it as the sample's "loading".
"""

from dataclasses import dataclass, replace

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, row_medians
from eelm_bio._core.design import Design
from eelm_bio._core.order import content_order
from eelm_bio._core.qc import are_empty
from eelm_bio._core.values import ValueType, signed_features
from eelm_bio._runtime.messages import option, term
from eelm_bio._runtime.threads import single_threaded_blas

from .ebayes import moderate
from .linear import LinearModel, fit_linear

_FEWEST_FEATURES = 50  # Of fewer, as in a targeted panel, most may well have changed.
# With this many anchors, an offset's error is a few percent of one value's noise.
_ENOUGH_ANCHORS, _ANCHOR_CELLS = 2000, 2**16  # Few samples can afford more.
_COMPONENTS = 3
_MOST_STEPS, _TOLERANCE = 50, 1e-3
# Added to both parts of a proportion, so that noise near 0 and 1 is not blown up.
_PROPORTION_OFFSET = 0.01
# Expected logs are computed at these counts and interpolated; beyond them thinning only scales.
_KNOTS = np.concatenate([np.arange(32), np.geomspace(32, 2**20, 61)])
_LOG_STEP = 0.5
_NODES = np.exp(np.arange(-32, 4.5, _LOG_STEP))


@dataclass(frozen=True)
class Offsets:
    per_sample: Floats
    """With a mean of 0."""
    variance: float
    """Their error adds as much to an effect's as this much more noise in each value would."""


@single_threaded_blas()
def normalized(
    values: Floats, measured: Floats, value_type: ValueType, samples: Bools | None, features: Bools
) -> tuple[Floats, Floats]:
    """`values` without the offsets that the `measured` cells of some features show, and those.

    An offset is NaN for a sample with nothing to go by, which stays as it is.
    """
    measured = measured.compress(features, axis=1).astype(float, copy=False)
    rows = ~are_empty(measured) & (True if samples is None else samples)
    if not rows.any():
        raise ValueError("There is no measured value to normalise by.")
    measured = measured[rows]
    check_finite(measured)
    if reason := why_no_offsets(measured, value_type):
        raise ValueError(f"These samples cannot be normalised: {reason}.")
    _, order = content_order(value_type.working.in_log2(measured))
    offsets, result = np.full(len(values), np.nan), values.copy()
    offsets[rows] = estimate_offsets(measured.take(order, axis=1), value_type, None).per_sample
    result[rows] = without_offsets(values[rows], value_type, offsets[rows])
    return result, offsets


def check_finite(values: Floats) -> None:
    if infinite := np.count_nonzero(np.isinf(values)):
        raise ValueError(
            f"{infinite} cells are infinite, as after a log of 0. Set them to {term('NaN')}, or "
            f"pass {option('missing_values', -np.inf)}."
        )


def why_no_offsets(values: Floats, value_type: ValueType) -> str | None:
    if value_type.scale == "proportions":
        return "proportions do not depend on how much was loaded"
    if np.count_nonzero(~np.isnan(values).all(axis=0)) < _FEWEST_FEATURES:
        return f"fewer than {_FEWEST_FEATURES} features cannot tell loading from real change"
    return None


def on_tested_scale(values: Floats, value_type: ValueType, offsets: Floats | None) -> Floats:
    if value_type.scale == "counts":
        return log_counts(as_counts(values, value_type), offsets)
    if value_type.scale == "proportions":
        values = np.clip(values, 0, 1)
        return np.log2((values + _PROPORTION_OFFSET) / (1 - values + _PROPORTION_OFFSET))
    values = values if offsets is None else without_offsets(values, value_type, offsets)
    return value_type.working.in_log2(values)


def without_offsets(values: Floats, value_type: ValueType, offsets: Floats) -> Floats:
    """The values in their own units, as if all samples had been loaded alike."""
    if value_type.scale == "counts":
        return values / np.exp2(offsets)[:, None]
    constant = np.fmax.reduce(values, axis=0) == np.fmin.reduce(values, axis=0)
    constant &= np.count_nonzero(~np.isnan(values), axis=0) > 1
    if value_type.scale == "log":
        # A feature with negative values among intensities, such as a score, is no amount.
        exempt = constant | signed_features(values)
        return np.where(exempt, values, values / np.exp2(offsets)[:, None])
    # A floor, such as the 0 of logged counts, is the same at any loading.
    at_floor = values == np.fmin.reduce(values, axis=None)
    exempt = constant | (at_floor & (at_floor.sum() > len(values)))
    return np.where(exempt, values, values - offsets[:, None])


def estimate_offsets(values: Floats, value_type: ValueType, design: Design | None) -> Offsets:
    """`values` are in their own units, and their features in no order that matters."""
    if value_type.scale != "counts":
        plain = on_tested_scale(values, value_type, None)
        return _offsets_on_logs(plain, design, np.count_nonzero(~np.isnan(plain), axis=0))
    # The logs of low counts follow the depth only in part, so the estimate is refined.
    counts = as_counts(values, value_type)
    depths = np.log2(np.maximum(np.nansum(counts, axis=1), 1))
    offsets, totals = depths - depths.mean(), np.nansum(counts, axis=0)
    for _ in range(3):
        rest = _offsets_on_logs(log_counts(counts, offsets), design, totals)
        offsets += rest.per_sample
    return replace(rest, per_sample=offsets)


def _offsets_on_logs(values: Floats, design: Design | None, reliability: Floats | Ints) -> Offsets:
    """By medians, and then by the mode of the features' effects in the design.

    Without a design, the leading principal components stand in for the ways samples differ.
    """
    anchors = _anchors(values, reliability)
    offsets, variance = np.zeros(len(values)), 0.0
    for _ in range(2):  # Where there are gaps, the first means still hold some of the offsets.
        centred = anchors - offsets[:, None]
        offsets += np.nan_to_num(row_medians(centred - np.nanmean(centred, axis=0)))
    anchors = anchors - offsets[:, None]
    means = np.nanmean(anchors, axis=0)
    centred = np.nan_to_num(anchors - means)
    if design is None:
        model = LinearModel.of(_principal_axes(centred)[:, : min(_COMPONENTS, len(values) // 3)])
    else:
        model = LinearModel.of(design.matrix, design.strata)
    if model.basis.shape[1] and model.residual_df > 0:
        # Axes that the data choose, so that the coding of the model matrix has no say.
        axes = _principal_axes(model.basis.T @ centred, complete=True)
        fit = fit_linear(anchors, model, axes.T)
        residuals = np.where(np.isnan(anchors) | (fit.df < 1), np.nan, fit.residuals)
        offsets += np.nan_to_num(row_medians(residuals))
        variances, _ = moderate(fit.squares, fit.df, means)
        usable = (fit.information > 0).all(axis=0) & (variances > 0)
        if usable.sum() >= _FEWEST_FEATURES / 2:
            errors = variances[usable] / fit.information[:, usable]
            centre, variance = _mode(fit.effects[:, usable], errors)
            offsets += model.basis @ axes @ centre
    return Offsets(offsets - offsets.mean(), variance)


def _anchors(values: Floats, reliability: Floats | Ints) -> Floats:
    """The more reliable half of the features. Near a detection limit only a feature's high values
    are seen, which hides a low offset."""
    varied = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    if not varied.any():
        return np.zeros((len(values), 1))
    chosen = np.flatnonzero(varied & (reliability >= np.median(reliability[varied])))
    return values.take(chosen[: max(_ENOUGH_ANCHORS, _ANCHOR_CELLS // len(values))], axis=1)


def _principal_axes(matrix: Floats, complete: bool = False) -> Floats:
    """The left singular vectors, strongest first, from the smaller matrix of cross-products."""
    if complete or len(matrix) <= matrix.shape[1]:
        return np.linalg.eigh(matrix @ matrix.T)[1][:, ::-1]
    return matrix @ np.linalg.eigh(matrix.T @ matrix)[1][:, ::-1]


def _mode(effects: Floats, errors: Floats) -> tuple[Floats, float]:
    """Where the features' effects are densest, by mean shift, and that estimate's variance.

    Each feature's kernel is as wide as its standard error, plus the distance that takes in a
    quarter of the features: with many samples, even steady ones differ by more than their errors.
    """
    centre = np.median(effects, axis=1)
    # In many dimensions all features are far from the centre, and a narrow kernel holds too few.
    widening = np.sqrt(len(effects))
    for step in range(_MOST_STEPS):
        deviations = effects - centre[:, None]
        if step % 10 == 0:
            widths = errors + np.quantile(deviations**2, 0.25, axis=1, keepdims=True)
        distances = np.sum(deviations**2 / widths, axis=0) / widening
        weights = np.exp((distances.min() - distances) / 2) / widths
        shift = np.sum(weights * deviations, axis=1) / weights.sum(axis=1)
        centre += shift
        if np.all(shift**2 * weights.sum(axis=1) < _TOLERANCE):
            break
    # An M-estimate's sandwich variance. On a flat top its divisor would come near 0.
    curvature = np.sum(weights * (1 - deviations**2 / widths / widening), axis=1)
    curvature = np.maximum(curvature, weights.sum(axis=1) / 4)
    return centre, float(np.mean(np.sum((weights * deviations) ** 2, axis=1) / curvature**2))


def as_counts(values: Floats, value_type: ValueType) -> Floats:
    """Scaled counts, such as CPM, as those of a typical sample."""
    return np.maximum(values, 0) / value_type.offset


def log_counts(counts: Floats, offsets: Floats | None) -> Floats:
    """log2(count + 1) at the lowest depth, moved up to the mean depth.

    The log of a low count, less the log of its sample's depth, is biased in a way that depends on
    that depth, so deeper sequencing of one group passes for change. Thinning each sample at random
    to the lowest depth removes the bias, at a cost in information. The expected log over all such
    thinnings removes it at next to none.
    """
    if offsets is None:
        return np.log2(counts + 1)
    logs = np.empty(counts.shape)
    for sample, kept in enumerate(np.exp2(offsets.min() - offsets)):
        # Frullani's integral: log x is that of (exp(-t) - exp(-xt)) / t over all t > 0.
        of_one_read = np.log1p(np.maximum(kept * np.expm1(-_NODES), np.nextafter(-1, 0)))
        transforms = np.exp(np.outer(_KNOTS, of_one_read) - _NODES)
        expected = _LOG_STEP * np.sum(np.exp(-_NODES) - transforms, axis=1)
        scaled, at_knots = (np.log1p(kept * k) for k in (counts[sample], _KNOTS))
        logs[sample] = scaled + np.interp(scaled, at_knots, expected - at_knots)
    return logs / np.log(2) - offsets.min()


def poisson_variances(counts: Floats, offsets: Floats | None) -> Floats:
    """The variance that counting alone gives each of `log_counts`, with no real change."""
    kept = np.ones(len(counts)) if offsets is None else np.exp2(offsets.min() - offsets)
    means = np.nansum(counts, axis=0) / np.maximum(1 / kept @ ~np.isnan(counts), 1)
    return np.outer(kept, means / (means + 1) ** 2) / np.log(2) ** 2
