"""Align a new cohort to the training cohort, whatever its platform, unit and mix of classes.

Each feature is given the mean and sd that the training cohort would have with the new cohort's
class shares. Plain standardisation assumes the training shares, and splits a cohort of one class.

The file has three parts: the alignment, the estimate of the class shares that it rests on, and the
summary of the training cohort that a model keeps for both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from eelm_bio._core.arrays import Bools, Floats, Ints, row_medians
from eelm_bio._core.qc import least_sd
from eelm_bio._runtime.messages import option

from .folds import classes_by_appearance
from .gamma import Association
from .inputs import LIMIT, InputLayer, feature_moments, spaced
from .model import ClassifierModel, CohortSummary

LEAST_COHORT = 10  # Samples, to tell a batch's shift from the luck of which samples it has.
_LEAST_VALUES = 4  # Of a feature in a batch, for its mean and sd.
_SAME_UNITS = 1.5  # The most by which one platform's typical sd differs between cohorts.
_CENTRED = 0.75  # Means that vary less than this share of sampling's variance were made equal.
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
    model: ClassifierModel  # With its log odds corrected for this cohort.
    shares: "ClassShares"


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
    batch = _BatchMoments(_with_lead_marker(model, summary), summary, x, rows)
    unaligned_mean, shift_variance = batch.unaligned()
    shares = summary.shares
    # The shares set the alignment and the alignment the shares, so there are two rounds. The first
    # has no hidden nodes, which would split a wrongly centred class into clusters.
    for scorer in (_linearised(batch.model), batch.model):
        scores = _log_odds(scorer, batch.aligned(shares), rows)
        found = _estimate_shares(summary, scores, unaligned_mean, shift_variance)
        shares = found.shares
    aligned, model = batch.aligned(shares), batch.model
    offset = found.mean_score - _log_odds(model, aligned, rows).mean(axis=0)
    corrected = replace(
        model,
        direct_output=model.direct_output * found.factor,
        node_output=model.node_output * found.factor,
        intercept=(model.intercept + offset) * found.factor,
    )
    return AlignedCohort(aligned, corrected, found)


class _BatchMoments:
    """The new cohort's mean and sd of each usable feature. The other features count as absent."""

    def __init__(
        self, model: ClassifierModel, summary: CohortSummary, x: Floats, rows: Ints
    ) -> None:
        self.model, self._summary, self._x, self._rows = model, summary, x, rows
        count, mean, gain = feature_moments(x, rows)
        self._usable = usable = np.flatnonzero((count >= _LEAST_VALUES) & (gain * model.gain > 0))
        if not len(usable):
            raise ValueError(
                f"{option('new_cohort', True)} found none of the model's features to vary between "
                "the samples. Check that the data hold different samples, with values."
            )
        self._count, self._mean = count[usable], mean[usable]
        self._sd = np.sqrt(self._count / (self._count - 1)) / gain[usable]

    def aligned(self, shares: Floats) -> Floats:
        usable, model = self._usable, self.model
        expected = self._summary.class_means[usable] @ shares / model.gain[usable]
        slope, offset = np.full((2, self._x.shape[1]), np.nan)
        slope[usable] = 1 / self._sd_ratios(shares)
        offset[usable] = model.mean[usable] + expected - self._mean * slope[usable]
        return self._x * slope + offset

    def unaligned(self) -> tuple[Floats, float]:
        """The mean log odds with only units and origin matched, and the squared shift that is left.

        The less is left, the more that mean says of the class shares.
        """
        usable, model, summary = self._usable, self.model, self._summary
        units = float(np.median(self._sd_ratios(summary.shares)))
        units = 1.0 if 1 / _SAME_UNITS < units < _SAME_UNITS else units
        difference = self._mean / units - model.mean[usable]
        median = float(np.median(difference))
        as_given, moved = (
            _squared_shift(summary, (difference - origin) * model.gain[usable], usable)
            for origin in (0.0, median)
        )
        # A class can raise most of a signature, so the origin moves only if that explains much.
        origin, square = (median, moved) if moved < as_given / 2 else (0.0, as_given)
        if np.mean((self._mean - self._mean.mean()) ** 2 * self._count / self._sd**2) < _CENTRED:
            square = np.inf
        scores = _log_odds(model, self._x / units - origin, self._rows)
        return scores.mean(axis=0), max(square - float(np.mean(1 / self._count)), 0.0)

    def _sd_ratios(self, shares: Floats) -> Floats:
        """New sds over training's, drawn to their median as far as sampling explains the rest."""
        summary, means = self._summary, self._summary.class_means[self._usable]
        between = means**2 @ shares - (means @ shares) ** 2
        expected = np.sqrt(summary.within_variance()[self._usable] + between)
        logs = np.log(self._sd * self.model.gain[self._usable] / expected)
        # Twice the normal theory's 1 / (2n), for the heavier tails of real features.
        sampling = 1 / self._count + 1 / summary.class_sizes.sum()
        real = max(float(np.var(logs) - sampling.mean()), 0)
        return np.exp(np.median(logs) + (logs - np.median(logs)) * real / (real + sampling))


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


def _with_lead_marker(model: ClassifierModel, summary: CohortSummary) -> ClassifierModel:
    """The weighted mean of the network and its lead marker, on the network's scale."""
    share = summary.marker_share
    direct = np.outer(summary.marker_weights, summary.score_means[1] - summary.score_means[0])
    intercept = summary.score_means.mean(axis=0) - summary.class_means.mean(axis=1) @ direct
    return replace(
        model,
        direct_output=(1 - share) * model.direct_output + share * direct,
        node_output=(1 - share) * model.node_output,
        intercept=(1 - share) * model.intercept + share * intercept,
    )


def _linearised(model: ClassifierModel) -> ClassifierModel:
    """The nearest model without hidden nodes, up to its intercept."""
    through_nodes = _MEAN_SLOPE * (model.hidden_weights().T @ model.node_output)
    direct, none = model.direct_output + through_nodes, np.zeros_like(model.node_output)
    return replace(model, direct_output=direct, node_output=none)


def _log_odds(model: ClassifierModel, x: Floats, rows: Ints) -> Floats:
    """Before the priors. Each sample's sum to 0."""
    logits = np.vstack([model.forward(x, some)[2] for some in model.in_blocks(rows)])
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
    square = _squared_shift(summary, mean, inputs) if len(inputs) else np.inf
    if not np.isfinite(square):
        return None
    sampling = np.mean(1 / count) + shares**2 @ (1 / np.maximum(summary.class_sizes, 1))
    shift = float(np.sqrt(max(square - float(sampling), 0.0)))
    # Runs of one or two specimens share those specimens' own deviations, and vary less for it.
    variance = count / (count - 1) / np.where(gain > 0, gain, np.inf) ** 2
    within = np.mean(variance / summary.within_variance()[inputs])
    limit = _LEAST_RATIO * np.maximum(sampling, _LEAST_VARIANCE - within)
    return shift if shift > _LEAST_SHIFT and square > limit else None


def _squared_shift(summary: CohortSummary, mean: Floats, inputs: Ints) -> float:
    """The mean square of a batch's standardised `mean`, beyond what training has shown.

    Any mix of the classes, and of the training batches, is no shift. The result
    is over the variance within a class, and infinite if there are too few `inputs` to tell.
    """
    sd = np.sqrt(summary.within_variance()[inputs])
    known = np.hstack([summary.class_means[inputs], summary.batch_axes[inputs]]) / sd[:, None]
    # The class means sum to 0 up to rounding, which must not count as a further direction.
    fit, _, rank, _ = np.linalg.lstsq(known, mean / sd, rcond=1e-4)
    if rank >= len(inputs):
        return np.inf
    return float(np.sum((mean / sd - known @ fit) ** 2) / (len(inputs) - rank))


# The class shares of a cohort whose scores have an unknown offset.
#
# Two things tell. The scores cluster by class, as far apart as in training. And the cohort's mean
# score says where it lies, the more so the less the cohort is shifted in other directions. The
# posterior can have several peaks, so it is explored by sequential Monte Carlo with a fixed seed.

_PARTICLES, _STAGES, _MOVES = 200, 12, 2
_MOST_SAMPLES = 300
# Scores are only roughly Student's t, so the shape of their clusters counts for this many samples
# at most.
_MOST_EVIDENCE = 100
_DEGREES_OF_FREEDOM = 8
# The priors, on a log scale, of the classes' separation and of the scores' sd within a class, each
# over its value in training. A model separates the classes of another cohort a little less well.
_SEPARATION_MEAN, _SEPARATION_SD, _NOISE_SD = -0.1, 0.2, 0.3
_JEFFREYS = 0.5  # The Dirichlet prior of the shares, which leaves room for a cohort of one class.
# Much of a shift is independent between features, and cancels in a score as biology does not.
_SHIFT_IN_SCORES = 0.5


@dataclass(frozen=True)
class ClassShares:
    shares: Floats
    sd: Floats  # Of each share.
    mean_score: Floats  # What the cohort's mean log odds should be.
    factor: float  # What the log odds are worth in this cohort, at most 1.


def _estimate_shares(
    summary: CohortSummary, scores: Floats, unaligned_mean: Floats, shift_variance: float
) -> ClassShares:
    """`scores` are the log odds after alignment, and `unaligned_mean` is their mean before it.

    `shift_variance` is the cohort's mean squared shift, over the variance within a class.
    """
    n_classes, shift_variance = scores.shape[1], _SHIFT_IN_SCORES * shift_variance
    order, back = summary.class_order, np.argsort(summary.class_order)
    # Log odds are differences, so they have one dimension fewer than there are classes.
    variances, axes = np.linalg.eigh(summary.score_covariance[np.ix_(order, order)])
    axes = axes[back]
    if variances[-1] <= 0 or not np.ptp(scores, axis=0).any():
        return ClassShares(summary.shares, np.zeros(n_classes), scores.mean(axis=0), 1.0)
    sds = np.sqrt(np.maximum(variances[1:], 1e-3 * variances[-1]))
    whiten = axes[:, 1:] / sds
    posterior = _SharePosterior(
        summary.score_means[order] @ whiten,
        scores @ whiten,
        unaligned_mean @ whiten,
        shift_variance,
    )
    shares, signal, noise = posterior.unpack(_sample(posterior, n_classes))
    expected = signal[:, None] * (shares @ posterior.means)
    # Without a shift, the mean is as it came, including the luck of which samples were drawn.
    centres = expected + (posterior.unaligned - expected) / (1 + len(scores) * shift_variance)
    centres = centres * sds @ axes[:, 1:].T
    # What is unknown of the offset softens the probabilities, by MacKay's approximation.
    factor = min(float(np.mean(signal / noise**2)), 1.0)
    between_two_classes = 2 * centres.var(axis=0).sum() / len(sds)
    factor /= float(np.sqrt(1 + np.pi / 8 * factor**2 * between_two_classes))
    shares = shares[:, back]
    return ClassShares(shares.mean(axis=0), shares.std(axis=0), centres.mean(axis=0), factor)


class _SharePosterior:
    """In units of the training scores' sd within a class.

    A particle holds the log of one gamma variate per class, which give Dirichlet shares, and the
    log of the separation.
    """

    def __init__(
        self, means: Floats, scores: Floats, unaligned: Floats, shift_variance: float
    ) -> None:
        self.means, self.unaligned = means, unaligned
        self._mean_variance = shift_variance + 1 / len(scores)
        self._evidence = min(len(scores), _MOST_EVIDENCE)
        scores = scores - scores.mean(axis=0)
        self._total_variance = float((scores**2).sum() / (len(scores) - 1))
        self._scores = scores[np.argsort(scores[:, -1])[:: -(-len(scores) // _MOST_SAMPLES)]]

    def unpack(self, particles: Floats) -> tuple[Floats, Floats, Floats]:
        """The shares, the factor on the class means, and the sd that fills up the variance."""
        shares, separation = softmax(particles[:, :-1], axis=1), np.exp(particles[:, -1])
        between = shares @ (self.means**2).sum(axis=1) - ((shares @ self.means) ** 2).sum(axis=1)
        noise = np.sqrt(self._total_variance / (self.means.shape[1] + separation**2 * between))
        return shares, separation * noise, noise

    def log_prior(self, particles: Floats) -> Floats:
        gammas = (_JEFFREYS * particles[:, :-1] - np.exp(particles[:, :-1])).sum(axis=1)
        return gammas - ((particles[:, -1] - _SEPARATION_MEAN) / _SEPARATION_SD) ** 2 / 2

    def log_likelihood(self, particles: Floats) -> Floats:
        shares, signal, noise = self.unpack(particles)
        n_axes, middle = self.means.shape[1], shares @ self.means
        centres = signal[:, None, None] * (self.means - middle[:, None])
        squares = (centres**2).sum(axis=2)[:, :, None] - 2 * centres @ self._scores.T
        squares += (self._scores**2).sum(axis=1)
        density = _log_t(squares / noise[:, None, None] ** 2, n_axes)
        top = density.max(axis=1)
        mixture = top + np.log(np.einsum("pk,pki->pi", shares, np.exp(density - top[:, None])))
        clusters = self._evidence * (mixture.mean(axis=1) - n_axes * np.log(noise))
        off = ((self.unaligned - signal[:, None] * middle) ** 2).sum(axis=1) / self._mean_variance
        return clusters + _log_t(off, n_axes) + _log_t((np.log(noise) / _NOISE_SD) ** 2, 1)


def _log_t(squared_distance: Floats, n_axes: int) -> Floats:
    """The log density of Student's t with unit variance, less a constant."""
    exponent = -(_DEGREES_OF_FREEDOM + n_axes) / 2
    return exponent * np.log1p(squared_distance / (_DEGREES_OF_FREEDOM - 2))


def _sample(posterior: _SharePosterior, n_classes: int) -> Floats:
    """Draws from the prior, then lets the likelihood in by stages: resample, and move."""
    rng = np.random.default_rng(0)
    gammas = np.log(rng.gamma(_JEFFREYS, size=(_PARTICLES, n_classes)))
    particles = np.c_[gammas, rng.normal(_SEPARATION_MEAN, _SEPARATION_SD, _PARTICLES)]
    fit, powers = posterior.log_likelihood(particles), np.linspace(0, 1, _STAGES + 1) ** 3
    for power, step in zip(powers[1:], np.diff(powers), strict=True):
        evenly = (np.arange(_PARTICLES) + 0.5) / _PARTICLES
        kept = np.searchsorted(np.cumsum(softmax(step * fit)), evenly)
        particles, fit = particles[kept], fit[kept]
        for _ in range(_MOVES):
            # Differences between particles are steps of the right size and direction.
            first, second = rng.integers(_PARTICLES, size=(2, _PARTICLES))
            moved = particles + (particles[first] - particles[second]) / np.sqrt(n_classes + 1)
            moved += rng.normal(0, 0.05, moved.shape)
            moved_fit = posterior.log_likelihood(moved)
            odds = power * (moved_fit - fit) + posterior.log_prior(moved)
            accept = np.log(rng.random(_PARTICLES)) < odds - posterior.log_prior(particles)
            particles[accept], fit[accept] = moved[accept], moved_fit[accept]
    return particles


# What a model keeps of its training cohort.

_LEAST_BATCH = 10  # Smaller ones, such as plexes, are part of any cohort's own variation.
_LEAST_OF_CLASS = 4  # In a batch. The difference would else be that of one or two samples.
_MOST_AXES = 10
_LEAST_FREE_VARIANCE = 1e-4  # A feature can be constant within each batch.
# In sds of the typical feature, and of a component. A subtype moves only some of the features.
_LEAST_LOADING, _LEAST_GAP = 0.3, 0.5
# The held-out samples at which a marker that equals the network gets half of the weight. Among few
# samples some feature leads by luck.
_HALF_TRUST = 100


def summarise_cohort(
    x: Floats,
    rows: Ints,
    z: Floats,
    layer: InputLayer,
    labels: Ints,
    batches: Ints,
    *,
    scores: Floats,
    scored: Ints,
    marker: tuple[Floats, float],
) -> CohortSummary:
    """`z` is the `rows` of `x`, standardised. `scores` are log odds of the classes `scored`."""
    n_classes, free_variance = scores.shape[1], np.ones(z.shape[1], np.float32)
    sizes = np.bincount(labels, minlength=n_classes)
    batch_scores, batch_axes = _batch_effects(z, labels, batches)
    if batch_axes.size:
        total, z = z.var(axis=0), z - batch_scores @ batch_axes.T
        np.divide(z.var(axis=0), total, out=free_variance, where=total > 0)
    means = _class_means(z, labels, n_classes)
    means -= sizes @ means / len(labels)
    means[sizes < 2] = 0  # It would be that sample's values.
    scores = scores - scores.mean(axis=1, keepdims=True)
    score_means = _class_means(scores, scored, n_classes)
    residual = scores - score_means[scored]
    covariance = residual.T @ residual / max(len(scored) - n_classes, 1)
    # Calibrated, normal log odds vary within a class as much as their means differ. Tighter
    # scores owe that partly to this cohort, so another is expected to lie halfway, as a ratio.
    implied = np.trace(score_means - score_means.mean(axis=0))
    if 0 < np.trace(covariance) < implied:
        covariance *= np.sqrt(implied / np.trace(covariance))
    return CohortSummary(
        class_sizes=sizes,
        class_order=classes_by_appearance(labels, n_classes),
        class_means=np.ascontiguousarray(means.T, np.float32),
        batch_axes=batch_axes,
        batch_free_variance=free_variance.clip(_LEAST_FREE_VARIANCE, 1),
        score_means=score_means,
        score_covariance=covariance,
        marker_weights=marker[0],
        marker_share=marker[1],
        least_sample_sd=least_sd(x[np.ix_(spaced(rows), layer.typical)]),
    )


def _class_means(values: Floats, labels: Ints, n_classes: int) -> Floats:
    member = np.eye(n_classes, dtype=values.dtype)[labels]
    return member.T @ values / np.maximum(member.sum(axis=0), 1)[:, None].astype(float)


def _batch_effects(z: Floats, labels: Ints, batches: Ints) -> tuple[Floats, Floats]:
    """Scores of mean 0 and variance 1, and axes: the batches' effects are `scores @ axes.T`.

    Least squares on batch and class. What could be either counts as the class's.
    """
    none = np.zeros((len(z), 0), np.float32), np.zeros((z.shape[1], 0), np.float32)
    cells = batches * (labels.max() + 1) + labels
    used = np.bincount(cells)[cells] >= _LEAST_OF_CLASS
    used &= np.bincount(batches, used)[batches] >= _LEAST_BATCH
    member, classes = (
        (each[:, None] == np.unique(each[used])).astype(float) for each in (batches, labels)
    )
    if member.shape[1] < 2:
        return none
    design = member[used] - classes[used] @ np.linalg.lstsq(classes[used], member[used])[0]
    if np.abs(design).max() < 1 / len(z) ** 2:  # Each class has one batch.
        return none
    solver = np.zeros((member.shape[1], len(z)), np.float32)
    solver[:, used] = np.linalg.pinv(design, 1e-6)
    basis, triangle = np.linalg.qr(member - member.mean(axis=0))
    left, sizes, axes = np.linalg.svd(triangle @ (solver @ z), full_matrices=False)
    kept, root = slice(min(member.shape[1] - 1, _MOST_AXES)), np.sqrt(len(z))
    scores, axes = basis @ left[:, kept] * root, axes[kept].T * sizes[kept] / root
    return scores.astype(np.float32), np.ascontiguousarray(axes, np.float32)


def evident_batches(z: Floats, loadings: Floats) -> Ints:
    """Groups of samples that lie clearly apart along a component which moves the typical feature.

    They stand in for batches that the user has not named, as when studies were pooled.
    """
    broad = np.median(np.abs(loadings), axis=0) > _LEAST_LOADING
    batches = np.zeros(len(z), np.int64)
    for scores in (z @ loadings[:, broad]).T:
        ordered = np.sort(scores)[_LEAST_BATCH - 1 : len(z) - _LEAST_BATCH + 1]
        cuts = ordered[1:][np.diff(ordered) > _LEAST_GAP * scores.std()]
        batches = batches * (len(cuts) + 1) + np.searchsorted(cuts, scores, "right")
    return batches


def lead_marker(
    z: Floats,
    folds: Sequence[tuple[Ints, Association]],
    association: Association,
    log_odds: Floats,
    labels: Ints,
) -> tuple[Floats, float]:
    """The strongest marker of two classes, and its weight beside the network in another cohort.

    Among correlated features a ridge spreads its weight to cancel the training cohort's noise,
    which another platform does not share. So a marker counts as far as it equals the network on
    held-out samples. Each of the `folds` has such samples, and its own evidence on the features.
    """

    def weights(found: Association) -> Floats:
        """Nearly all on the feature with the largest z. Those that tie share it, by likelihood."""
        return softmax(found.z[:, 0] ** 2 / 2) * np.sign(found.z[:, 0])

    none = np.zeros(len(association.z), np.float32), 0.0
    if log_odds.shape[1] != 2 or len(np.unique(labels)) < 2:
        return none
    marker = np.concatenate([z[held_out] @ weights(found) for held_out, found in folds])
    scores = np.c_[log_odds[:, 1] - log_odds[:, 0], marker]
    means = _class_means(scores, labels, 2)
    differences = means[1] - means[0]
    if differences.min() <= 0:
        return none
    network_noise, marker_noise = np.mean((scores - means[labels]) ** 2, axis=0) / differences**2
    precision = network_noise / marker_noise if marker_noise > network_noise else 1.0
    share = float(precision * len(labels) / (len(labels) + _HALF_TRUST))
    return (weights(association) / differences[1]).astype(np.float32), share
