"""Each sample's offset on a scale where effects add up.

A median over the features follows a changed minority. Here the offsets are set so that the densest
cluster of features has no change, however many others lie to one side of it. Then each shift that
goes with the groups is judged, since in a pull-down the densest cluster is enriched.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, row_medians
from eelm_bio._core.design import Contrast, Design, indicators

from .background import Shift, Verdict
from .ebayes import moderate
from .linear import LinearModel, fit_linear

FEWEST_FEATURES = 50
"""Of fewer, as in a targeted panel, most may well have changed."""
# With this many anchors, an offset's error is a few percent of one value's noise.
_ENOUGH_ANCHORS, _ANCHOR_CELLS = 2000, 2**16  # Few samples can afford more.
_COMPONENTS, _MOST_CLUSTERS = 3, 8
# The highest features are always anchors, and lower ones while they add only this share of gaps.
_HIGHEST, _FEW_GAPS = 0.15, 0.01
_MOST_STEPS, _TOLERANCE = 50, 1e-3
# An effect is judged if it has this share of the information that a complete feature's has.
_LEAST_INFORMATION = 0.35
# However many samples there are, steady features differ by this share of one value's noise.
_STEADY = 0.4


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
    forced: bool = False
    """Whether the verdict is the user's."""


def offsets_on_logs(
    values: Floats,
    reliability: Floats | Ints,
    design: Design | None,
) -> Offsets:
    """By medians, and then by the mode of the features' effects in the design.

    Without a design, the leading principal components stand in for the ways samples differ.
    """
    offsets, variance = np.zeros(len(values)), 0.0
    anchors = _some(values, reliable(values, reliability))
    for step in range(2):  # Where there are gaps, the first means still hold some of the offsets.
        if step and np.isnan(values).any():
            clear = _clear_of_the_limit(values - offsets[:, None])
            anchors = _some(values, reliable(values, reliability, clear))
        centred = anchors - offsets[:, None]
        offsets += np.nan_to_num(row_medians(centred - np.nanmean(centred, axis=0)))
    anchors = anchors - offsets[:, None]
    means = np.nanmean(anchors, axis=0)
    centred = np.nan_to_num(anchors - means)
    if design is None:
        model = LinearModel.of(_principal_axes(centred)[:, : min(_COMPONENTS, len(values) // 3)])
    else:
        model = LinearModel.of(design.matrix, design.strata, design.against_zero)
    if model.basis.shape[1] and model.residual_df > 0:
        # Axes that the data choose, so that the coding of the model matrix has no say.
        varying = centred if model.has_means else np.nan_to_num(anchors)
        axes = _principal_axes(model.basis.T @ varying, complete=True)
        fit = fit_linear(anchors, model, axes.T)
        residuals = np.where(np.isnan(anchors) | (fit.df < 1), np.nan, fit.residuals)
        offsets += np.nan_to_num(row_medians(residuals))
        variances, _ = moderate(fit.squares, fit.df, means)
        usable = (fit.information > 0).all(axis=0) & (variances > 0)
        if usable.sum() >= FEWEST_FEATURES / 2:
            errors = variances[usable] / fit.information[:, usable]
            centre, variance = _mode(fit.effects[:, usable], errors)
            offsets += model.basis @ axes @ centre
    return Offsets(offsets - model.has_means * offsets.mean(), variance)


def _clear_of_the_limit(levelled: Floats) -> Bools:
    """The features down to the level at which gaps become commoner.

    Near a detection limit only a feature's high values are seen, which hides a low offset. That
    holds for those that happen to be complete, too, so they are chosen by their level.
    """
    counts = np.count_nonzero(~np.isnan(levelled), axis=0)
    present = np.flatnonzero(counts)
    order = present[np.argsort(-np.nansum(levelled, axis=0)[present] / counts[present])]
    gaps = 1 - np.cumsum(counts[order]) / np.arange(1, len(order) + 1) / len(levelled)
    fewest = min(max(int(_HIGHEST * len(order)), 2 * FEWEST_FEATURES), len(order))
    last = np.flatnonzero(gaps <= gaps[fewest - 1] + _FEW_GAPS)[-1]
    return np.isin(np.arange(len(counts)), order[: last + 1])


def reliable(values: Floats, reliability: Floats | Ints, among: Bools | bool = True) -> Bools:
    """The more reliable half of the features."""
    varied = _varied(values) & among
    return varied & (reliability >= np.median(reliability[varied])) if varied.any() else varied


def _varied(values: Floats) -> Bools:
    return np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)


def _some(values: Floats, eligible: Bools) -> Floats:
    if not eligible.any():
        return np.zeros((len(values), 1))
    most = max(_ENOUGH_ANCHORS, _ANCHOR_CELLS // len(values))
    return values.take(np.flatnonzero(eligible)[:most], axis=1)


def with_shifts_judged(
    offsets: Offsets,
    levelled: Floats,
    design: Design | None,
    contrasts: Sequence[Contrast],
    *,
    n_values: Ints,
    keep: bool,
    of_counts: bool,
) -> Offsets:
    """`levelled` are the values less `offsets`. If `keep`, every shift is taken to be real."""
    found = np.log2(np.maximum(n_values, 1))
    levelled, loadings = _some(levelled, _varied(levelled)), offsets.per_sample
    design = _clustered(levelled) if design is None else design
    sides = _sides(design, contrasts, found + loadings)
    model = _with_sides_first(sides, design)
    units = np.eye(sides.shape[1])
    asked = [at for at, unit in enumerate(units) if model.can_estimate(unit)]
    if not asked or model.residual_df < 1:
        return offsets
    in_basis = np.array([model.in_basis(units[at]) for at in asked])
    fit = fit_linear(levelled, model, in_basis)
    variances, _ = moderate(fit.squares, fit.df, np.nanmean(levelled, axis=0))
    # The loadings are fitted as a feature is: their effects are the shifts.
    of_samples = fit_linear(np.column_stack([loadings, found]), model, in_basis)
    scatter = of_samples.squares[0] / model.residual_df

    def judged() -> Iterator[tuple[Verdict, float]]:
        for at, (densest, more_values) in enumerate(of_samples.effects):
            complete = of_samples.information[at, 0]
            usable = (fit.information[at] >= _LEAST_INFORMATION * complete) & (variances > 0)
            if keep:
                yield Verdict.AS_MEASURED, 0.0
            elif usable.sum() < FEWEST_FEATURES / 2:
                yield Verdict.LOADING, densest
            else:
                errors = variances[usable] * (1 / fit.information[at, usable] + _STEADY**2)
                effects, width = fit.effects[at, usable] + densest, np.sqrt(np.median(errors))
                chance = np.sqrt(scatter / complete)
                yield Shift(
                    effects,
                    fit.information[at, usable] / complete,
                    width,
                    densest,
                    chance,
                    more_values,
                    of_counts,
                ).judged()

    verdicts, unchanged = zip(*judged(), strict=True)
    shifts = of_samples.effects[:, 0]
    loadings = loadings + sides[:, asked] @ (np.array(unchanged) - shifts)
    verdict = max(verdicts, key=list(Verdict).index)
    return replace(
        offsets,
        per_sample=loadings - loadings.mean(),
        # What is kept as measured holds the mean loading of each group's samples.
        variance=offsets.variance + scatter * (Verdict.AS_MEASURED in verdicts),
        verdict=verdict,
        shift=float(np.abs(shifts[np.array(verdicts) == verdict]).max()),
    )


def _sides(design: Design, contrasts: Sequence[Contrast], richness: Floats) -> Floats:
    """A column for each shift, which rises by 1 from one side to the other.

    Groups are compared with the poorest, which in a pull-down is the control.
    """
    if design.groups is None:
        assert design.matrix is not None
        weights = np.array([contrast.weights for contrast in contrasts])
        columns = design.matrix[:, np.flatnonzero(weights.any(axis=0))]
        columns = columns[:, np.ptp(columns, axis=0) > 0]
        return columns / np.ptp(columns, axis=0)
    members = indicators(design.groups)
    members = members[:, members.sum(axis=0) > 1]
    if not members.size:
        return members
    return np.delete(members, np.argmin(richness @ members / members.sum(axis=0)), axis=1)


def _with_sides_first(sides: Floats, design: Design) -> LinearModel:
    """The design's model, with the columns that `sides` make redundant left out."""
    assert design.matrix is not None
    columns = np.hstack([sides, design.matrix])
    centred = LinearModel.of(columns[:, :1], design.batches).within_batches(columns)
    basis, kept = np.empty((len(columns), 0)), np.arange(columns.shape[1]) < sides.shape[1]
    for at, column in enumerate(centred.T):
        rest = column - basis @ (basis.T @ column)
        if (size := np.linalg.norm(rest)) > 1e-7 * np.linalg.norm(columns[:, at]):
            basis, kept[at] = np.column_stack([basis, rest / size]), True
    return LinearModel.of(columns[:, kept], design.batches)


def _clustered(values: Floats) -> Design:
    """Groups of like samples, by k-means on the principal components that stand out."""
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    centred -= centred.mean(axis=1, keepdims=True)
    axes = _principal_axes(centred)[:, : len(values) - 1]
    axes = axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-12)
    strengths = np.linalg.norm(centred.T @ axes, axis=0)
    count = np.sum(strengths[: _MOST_CLUSTERS - 1] ** 2 > 2 * np.median(strengths[1:] ** 2))
    scores = (axes * strengths)[:, : max(count, 1)]
    distances = np.sum(scores**2, axis=1, keepdims=True)
    for at in range(scores.shape[1] + 1):  # Each start is the sample farthest from the others.
        start = scores[np.argmax(distances.min(axis=1))]
        distances = np.column_stack([distances[:, : at * at], np.sum((scores - start) ** 2, 1)])
    for _ in range(_MOST_STEPS):
        groups = np.unique(distances.argmin(axis=1), return_inverse=True)[1]
        centres = indicators(groups).T @ scores / np.bincount(groups)[:, None]
        distances = np.sum((scores[:, None] - centres) ** 2, axis=2)
    return Design(groups=groups, matrix=indicators(groups))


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
