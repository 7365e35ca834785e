"""Each sample's offset on a scale where effects add up.

A median over the features follows a changed minority. Here the offsets are set so that the densest
cluster of features has no change, however many others lie to one side of it. In a pull-down
that cluster is enriched, which `shifts` sees to.
"""

from dataclasses import dataclass

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, row_medians
from eelm_bio._core.design import Design

from .background import Verdict
from .ebayes import moderate
from .linear import LinearModel, fit_linear

FEWEST_FEATURES = 50
"""Of fewer, as in a targeted panel, most may well have changed."""
# With this many anchors, an offset's error is a few percent of one value's noise.
_ENOUGH_ANCHORS, _ANCHOR_CELLS = 2000, 2**16  # Few samples can afford more.
_COMPONENTS = 3
# The highest features are always anchors, and lower ones while they add only this share of gaps.
_HIGHEST, _FEW_GAPS = 0.15, 0.01
_MOST_STEPS, _TOLERANCE = 50, 1e-3


@dataclass(frozen=True)
class Offsets:
    per_sample: Floats
    """With a mean of 0, unless a level is tested against zero."""
    variance: float
    """Their error adds as much to an effect's as this much more noise in each value would."""
    verdict: Verdict = Verdict.LOADING
    """The least ordinary of those on the shifts between the groups."""
    shift: float = 0.0
    """How far apart the densest cluster of features lay there, as measured."""
    of_kinds: bool = False
    """Whether the verdict is on sets of samples that were found by their likeness."""
    forced: bool = False
    """Whether the verdict is the user's."""
    n_shallow: int = 0
    """How many libraries of counts lie below the common depth."""


def offsets_on_logs(values: Floats, reliability: Floats | Ints, design: Design | None) -> Offsets:
    """By medians, and then by the mode of the features' effects in the design.

    Without a design, the leading principal components stand in for the ways samples differ.
    """
    offsets, variance = np.zeros(len(values)), 0.0
    anchors = some_features(values, _reliable(values, reliability))
    for _ in range(2):  # Where there are gaps, the first means still hold some of the offsets.
        centred = anchors - offsets[:, None]
        offsets += np.nan_to_num(row_medians(centred - np.nanmean(centred, axis=0)))
    anchors = anchors - offsets[:, None]
    centred = np.nan_to_num(anchors - np.nanmean(anchors, axis=0))
    if design is None:
        model = LinearModel.of(principal_axes(centred, min(_COMPONENTS, len(values) // 3))[0])
    else:
        model = LinearModel.of(design.matrix, design.strata, design.against_zero)
    if model.basis.shape[1] and model.residual_df > 0:
        # Axes that the data choose, so that the coding of the model matrix has no say.
        varying = centred if model.has_means else np.nan_to_num(anchors)
        axes, _ = principal_axes(model.basis.T @ varying, model.basis.shape[1])
        fit = fit_linear(anchors, model, axes.T)
        residuals = np.where(np.isnan(anchors) | (fit.df < 1), np.nan, fit.residuals)
        offsets += np.nan_to_num(row_medians(residuals))
        # A bias within the design's cells is mere noise, but one between them passes for change.
        levelled = values - offsets[:, None]
        clear = _reliable(values, reliability, _clear_of_the_limit(levelled))
        anchors = some_features(levelled, clear)
        fit = fit_linear(anchors, model, axes.T)
        variances, _ = moderate(fit.squares, fit.df, np.nanmean(anchors, axis=0))
        usable = (fit.information > 0).all(axis=0) & (variances > 0)
        if usable.sum() >= FEWEST_FEATURES / 2:
            errors = variances[usable] / fit.information[:, usable]
            centre, variance = _mode(fit.effects[:, usable], errors)
            offsets += model.basis @ axes @ centre
    return Offsets(offsets - model.has_means * offsets.mean(), variance)


def _clear_of_the_limit(levelled: Floats) -> Bools | bool:
    """The features down to the level at which gaps become commoner.

    Near a detection limit only a feature's high values are seen, which hides a low offset. That
    holds for those that happen to be complete, too, so they are chosen by their level.
    """
    counts = np.count_nonzero(~np.isnan(levelled), axis=0)
    if (counts == len(levelled)).all():
        return True
    present = np.flatnonzero(counts)
    # A mean would prefer the features that rise in some samples.
    lower_quartiles = np.sort(levelled, axis=0)[counts[present] // 4, present]
    order = present[np.argsort(-lower_quartiles, kind="stable")]
    gaps = 1 - np.cumsum(counts[order]) / np.arange(1, len(order) + 1) / len(levelled)
    fewest = min(max(int(_HIGHEST * len(order)), 2 * FEWEST_FEATURES), len(order))
    last = np.flatnonzero(gaps <= gaps[fewest - 1] + _FEW_GAPS)[-1]
    return np.isin(np.arange(len(counts)), order[: last + 1])


def _reliable(values: Floats, reliability: Floats | Ints, among: Bools | bool = True) -> Bools:
    """The more reliable half of the features."""
    varied = _varied(values) & among
    return varied & (reliability >= np.median(reliability[varied])) if varied.any() else varied


def _varied(values: Floats) -> Bools:
    return np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)


def some_features(values: Floats, eligible: Bools | None = None) -> Floats:
    """The first that are eligible; by default, that vary."""
    eligible = _varied(values) if eligible is None else eligible
    if not eligible.any():
        return np.zeros((len(values), 1))
    most = max(_ENOUGH_ANCHORS, _ANCHOR_CELLS // len(values))
    return values.take(np.flatnonzero(eligible)[:most], axis=1)


def principal_axes(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The leading left singular vectors, and all squared singular values, strongest first."""
    if wide := len(matrix) <= matrix.shape[1] or count == len(matrix):
        squares, axes = np.linalg.eigh(matrix @ matrix.T)
    else:  # From the smaller matrix of cross-products.
        squares, axes = np.linalg.eigh(matrix.T @ matrix)
    axes = axes[:, ::-1][:, :count]
    if not wide:
        axes = matrix @ axes
        axes /= np.maximum(np.linalg.norm(axes, axis=0), np.finfo(float).tiny)
    return axes, np.maximum(squares[::-1], 0)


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
