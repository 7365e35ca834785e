"""Align a new cohort to the training cohort, whatever its platform, unit and mix of classes.

Each sample loses its loading. Then each feature is given the mean and sd that the training cohort
would have with the new cohort's class shares. Plain standardisation assumes the training shares,
and splits a cohort of one class. Last, the network is averaged with a simpler classifier.
"""

from dataclasses import dataclass, replace

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, row_medians
from eelm_bio._runtime.messages import option

from .inputs import LIMIT, feature_moments, spaced
from .model import ClassifierModel
from .shares import ClassShares, estimate_shares
from .summary import CohortSummary, nearest_centroid

LEAST_COHORT = 10  # Samples, to tell a batch's shift from the luck of which samples it has.
_LEAST_VALUES = 4  # Of a feature in a batch, for its mean and sd.
_CENTRED = 0.75  # Means that vary less than this share of sampling's variance were made equal.
# Much of a shift is independent between features, and cancels in a score as biology does not.
_SHIFT_IN_SCORES = 0.5
# A shift toward a class cannot be seen. Among so few features, it may be as large as the noise.
_FEW_FEATURES = 5
# A sample is left out of the moments if this share of its features deviate by this many upper
# quartiles. A rare class can differ as much in a few features, or in all of a short signature.
_FAR_SHARE, _FAR, _LEAST_FEATURES = 0.8, 4.0, 50
_MEAN_SLOPE = 0.606  # Of tanh over a standard normal, which a node's signal about is.
# A shift is plain if it is this large, in sds within a class, and its square is this many times
# what sampling gives. Correlated features move together, so sampling alone often gives twice that.
_LEAST_SHIFT, _LEAST_RATIO = 0.4, 4.0
_LEAST_VARIANCE = 0.7  # Of a batch of different specimens, over that within a class.


@dataclass(frozen=True)
class AlignedCohort:
    x: Floats
    model: ClassifierModel  # For this cohort.
    shares: ClassShares


def align(
    model: ClassifierModel, summary: CohortSummary, x: Floats, usable: Bools
) -> AlignedCohort:
    """`x` holds the model's inputs, in any unit. Only the `usable` samples inform the alignment."""
    rows = np.flatnonzero(usable)
    if len(rows) < LEAST_COHORT:
        raise ValueError(
            f"{option('new_cohort', True)} needs at least {LEAST_COHORT} samples with values to "
            f"tell the cohort's shift from its classes, and there are {len(rows)}. Add more "
            "samples of that cohort. Samples that were measured as the training data were need no "
            "alignment."
        )
    rows = rows[~_would_set_the_sds(x[np.ix_(rows, model.input_layer.typical)])]
    count, mean, gain = feature_moments(x, rows)
    varied = np.flatnonzero((count >= _LEAST_VALUES) & (gain * model.gain > 0))
    if not len(varied):
        raise ValueError(
            f"{option('new_cohort', True)} found none of the model's features to vary between "
            "the samples. Check that the data hold different samples, with values."
        )
    loading, in_training = _loadings(model, summary, x, rows, varied, mean[varied], gain[varied])
    x = x - loading[:, None].astype(x.dtype)
    batch = _Batch(model.without(count == 0), summary, x, rows, varied, in_training)

    # Hidden nodes would split a wrongly centred class into clusters, so they are made linear.
    aligned, model = batch.aligned(summary.shares)
    scores = _log_odds(_linearised(model), aligned, rows)
    found = estimate_shares(summary, scores, *batch.unaligned())
    aligned, model = batch.aligned(found.shares)
    return AlignedCohort(aligned, _with_centroids(model, summary, aligned, rows, found), found)


def _loadings(
    model: ClassifierModel,
    summary: CohortSummary,
    x: Floats,
    rows: Ints,
    varied: Ints,
    mean: Floats,
    gain: Floats,
) -> tuple[Floats, float]:
    """Each sample's offset in all features; and the variance of such offsets in a training batch.

    `mean` and `gain` are those of the `varied` features in these `rows`. What the classes could
    explain is no offset, and neither is what noise gives.
    """
    step = 1 / np.sqrt(1 / gain**2 + np.median(1 / gain**2))  # No quiet feature may decide alone.
    classes = summary.class_means[varied] * (step / gain)[:, None]
    weights = step * (step - classes @ np.linalg.lstsq(classes, step, rcond=1e-4)[0])
    if weights.sum() < 1e-6 * (step @ step):
        return np.zeros(len(x)), 0.0
    weights /= weights.sum()
    deviations = x[:, varied] - mean
    seen = ~np.isnan(deviations)
    offsets = np.where(seen, deviations, 0) @ weights / np.maximum(seen @ weights, 0.5)
    real = max(1 - np.sum((weights / gain) ** 2) / max(offsets[rows].var(), 1e-300), 0)
    shared, by_batch = (
        np.sum((weights / model.gain[varied] @ axes[varied]) ** 2)
        for axes in (model.loadings, summary.batch_axes)
    )
    return real * offsets, real * max(shared - by_batch, 0)


class _Batch:
    """The new cohort's moments. The values of a feature that does not vary in it say nothing."""

    def __init__(
        self,
        model: ClassifierModel,
        summary: CohortSummary,
        x: Floats,
        rows: Ints,
        varied: Ints,
        loading_variance: float,
    ) -> None:
        self._model, self._summary, self._x, self._rows = model, summary, x, rows
        count, mean, gain = feature_moments(x, rows)
        self._varied = varied = varied[gain[varied] > 0]
        self._count, self._mean = count[varied], mean[varied]
        self._sd = np.sqrt(self._count / (self._count - 1)) / gain[varied]
        within = summary.within_variance()[varied]
        self._within = np.maximum(within - loading_variance * model.gain[varied] ** 2, within / 10)
        self._gap_mean = model.detection(x, rows).mean(axis=0, dtype=float)

    def aligned(self, shares: Floats) -> tuple[Floats, ClassifierModel]:
        """The values, and the model with its gap inputs centred likewise."""
        model, varied, detection = self._model, self._varied, self._model.detection
        means, n_inputs = self._summary.class_means, len(model.inputs)
        expected = means @ shares
        sd = np.sqrt(self._within + means[varied] ** 2 @ shares - expected[varied] ** 2)
        slope = np.zeros(n_inputs)
        slope[varied] = sd / model.gain[varied] / self._sd
        offset = model.mean + _divided(expected[:n_inputs], model.gain)
        offset[varied] -= self._mean * slope[varied]
        moved = _divided(self._gap_mean - expected[n_inputs:], detection.gap_gain)
        detection = replace(detection, gap_mean=detection.gap_mean + moved)
        return self._x * slope + offset, replace(model, detection=detection)

    def unaligned(self) -> tuple[Floats, float]:
        """The mean log odds with only unit and origin matched, and that mean's variance.

        The variance is over one sample's. It grows with the shift that no mix of classes explains.
        """
        model, varied, count = self._model, self._varied, self._count
        if np.mean((self._mean - self._mean.mean()) ** 2 * count / self._sd**2) < _CENTRED:
            return np.zeros(len(model.classes)), np.inf
        mean, gain = model.mean[varied], model.gain[varied]
        unit = np.median(np.sqrt(self._within) / gain / self._sd)
        # The sds give the unit only roughly, so a trend of the shift with the mean is free too.
        free = np.column_stack([np.ones(len(mean)), mean - mean.mean()])
        shifts = (unit * self._mean - mean) * gain
        fit, square = _unexplained(self._summary, shifts, varied, free * gain[:, None])
        origin = np.full(len(model.inputs), np.nan)
        origin[varied] = free @ fit
        scores = _log_odds(model, unit * self._x - origin, self._rows)
        shift = _SHIFT_IN_SCORES * max(square - float(np.mean(1 / count)), 0.0)
        return scores.mean(axis=0), shift + (_FEW_FEATURES / len(varied)) ** 2 + 1 / len(scores)


def _divided(values: Floats, gain: Floats) -> Floats:
    return np.divide(values, gain, out=np.zeros(len(gain)), where=gain > 0)


def _would_set_the_sds(x: Floats) -> Bools:
    """The samples to trim from the moments. A mere offset counts, though it passes QC."""
    x = x[:, ~np.isnan(x).all(axis=0)]
    if x.shape[1] < _LEAST_FEATURES:
        return np.zeros(len(x), bool)
    deviation = np.abs(x - row_medians(x.T))
    # np.nanquantile would take the features one at a time.
    place, ordered = 0.75 * (np.sum(~np.isnan(x), axis=0) - 1), np.sort(deviation, axis=0)
    low, high = (
        ordered[near(place).astype(int), np.arange(len(place))] for near in (np.floor, np.ceil)
    )
    far = deviation > _FAR * (low + (high - low) * (place % 1))
    return far.sum(axis=1) > _FAR_SHARE * np.count_nonzero(~np.isnan(x), axis=1)


def _with_centroids(
    model: ClassifierModel, summary: CohortSummary, x: Floats, rows: Ints, found: ClassShares
) -> ClassifierModel:
    """A weighted mean of the network and the nearest centroid, with this cohort's calibration."""
    means, precision = summary.class_means.astype(float), 1 / summary.within_variance()
    direct, constant = nearest_centroid(means, precision, summary.shares)
    nearest = replace(model, direct_output=direct, node_output=np.zeros_like(model.node_output))
    network, centroids = (_log_odds(each, x, rows) for each in (model, nearest))
    spread, own_spread = (np.sqrt(each.var(axis=0).sum()) for each in (network, centroids))
    share = summary.marker_share if own_spread > 0 else 0.0
    kept, added = found.factor * (1 - share), found.factor * share * spread / (own_spread or 1)
    # The cohort now lies between the batches of pooled studies, where the network saw nothing.
    intercept = model.intercept + found.mean_score - network.mean(axis=0)
    return replace(
        model,
        direct_output=kept * model.direct_output + added * direct,
        node_output=kept * model.node_output,
        intercept=kept * intercept + added * constant,
    )


def _linearised(model: ClassifierModel) -> ClassifierModel:
    """The nearest model without hidden nodes, up to its intercept."""
    through_nodes = _MEAN_SLOPE * (model.hidden_weights().T @ model.node_output)
    direct, none = model.direct_output + through_nodes, np.zeros_like(model.node_output)
    return replace(model, direct_output=direct, node_output=none)


def _log_odds(model: ClassifierModel, x: Floats, rows: Ints) -> Floats:
    """Before the priors. Each sample's sum to 0."""
    logits = np.vstack([model.forward(x, some).logits for some in model.in_blocks(rows)])
    return logits - logits.mean(axis=1, keepdims=True)


def plain_shift(
    model: ClassifierModel, summary: CohortSummary, x: Floats, rows: Ints, shares: Floats
) -> float | None:
    """The typical feature's shift in sds, if `rows` have plainly shifted as a whole.

    `x` is on the working scale, and `shares` are those of the predicted classes.
    """
    if len(rows) < LEAST_COHORT:
        return None
    rows, inputs = spaced(rows), model.input_layer.typical
    z = (x[np.ix_(rows, inputs)] - model.mean[inputs]) * model.gain[inputs]
    count, mean, gain = feature_moments(z.clip(-LIMIT, LIMIT), np.arange(len(z)))
    usable = count >= _LEAST_VALUES
    count, mean, gain, inputs = count[usable], mean[usable], gain[usable], inputs[usable]
    square = (
        _unexplained(summary, mean, inputs, np.empty((len(inputs), 0)))[1]
        if len(inputs)
        else np.inf
    )
    if not np.isfinite(square):
        return None
    sampling = np.mean(1 / count) + shares**2 @ (1 / np.maximum(summary.class_sizes, 1))
    shift = float(np.sqrt(max(square - float(sampling), 0.0)))
    # Runs of one or two specimens share those specimens' own deviations, and vary less for it.
    variance = count / (count - 1) / np.where(gain > 0, gain, np.inf) ** 2
    within = np.mean(variance / summary.within_variance()[inputs])
    limit = _LEAST_RATIO * np.maximum(sampling, _LEAST_VARIANCE - within)
    return shift if shift > _LEAST_SHIFT and square > limit else None


def _unexplained(
    summary: CohortSummary, mean: Floats, inputs: Ints, free: Floats
) -> tuple[Floats, float]:
    """Fit a standardised `mean` by any mix of the classes, the training batches and `free` columns.

    Returns the weights of the latter, and the mean square that is left, over the variance within a
    class. That is infinite if there are too few `inputs` to tell.
    """
    sd = np.sqrt(summary.within_variance()[inputs])
    sizes = np.sqrt(np.mean(free**2, axis=0)) + 1e-300
    known = np.hstack([free / sizes, summary.class_means[inputs], summary.batch_axes[inputs]])
    # The class means sum to 0 up to rounding, which must not count as a further direction.
    fit, _, rank, _ = np.linalg.lstsq(known / sd[:, None], mean / sd, rcond=1e-4)
    square = np.sum(((mean - known @ fit) / sd) ** 2) / max(len(inputs) - rank, 1)
    return fit[: len(sizes)] / sizes, float(square) if rank < len(inputs) else np.inf
