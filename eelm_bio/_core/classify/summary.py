"""What a model keeps of its training cohort, to recognise another cohort and to align it."""

from dataclasses import dataclass

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.qc import least_sd

from .folds import classes_by_appearance
from .inputs import InputLayer, class_means, spaced
from .typicality import MARKER_POWER

_LEAST_BATCH = 10  # Smaller ones, such as plexes, are part of any cohort's own variation.
_LEAST_OF_CLASS = 4  # In a batch. The difference would else be that of one or two samples.
_MOST_AXES = 10
_MOST_CENTROID_SHARE = 0.7
_LEAST_FREE_VARIANCE = 1e-4  # A feature can be constant within each batch.
# In sds of the typical feature, and of a component. A subtype moves only some of the features.
_LEAST_LOADING, _LEAST_GAP = 0.3, 0.5


@dataclass(frozen=True, eq=False)
class CohortSummary:
    """Averages over the training samples, to recognise another cohort and align it."""

    class_sizes: Ints
    class_order: Ints  # For random draws, which must not follow the classes' names.
    class_means: Floats  # Units by classes, standardised, and without the batches' effects.
    batch_axes: Floats  # Units by the directions in which the training batches differ.
    batch_free_variance: Floats  # Per unit: the share of its variance that one batch has.
    score_means: Floats  # True class by class: the mean log odds of held-out samples, ...
    score_covariance: Floats  # ... and their covariance within a true class.
    marker_share: float  # The weight of `nearest_centroid` beside the network in another cohort.
    least_sample_sd: float  # See `qc.are_flat`.

    @property
    def shares(self) -> Floats:
        return self.class_sizes / self.class_sizes.sum()

    def within_variance(self) -> Floats:
        """Of each standardised unit. A marker is not trusted to be as tight in another cohort."""
        free = self.batch_free_variance
        return np.maximum(free - self.class_means**2 @ self.shares, 0.1 * free)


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
    marker_share: float,
) -> CohortSummary:
    """`z` is the `rows` of `x`, standardised. `scores` are log odds of the classes `scored`."""
    n_classes, free_variance = scores.shape[1], np.ones(z.shape[1], np.float32)
    sizes = np.bincount(labels, minlength=n_classes)
    batch_scores, batch_axes = _batch_effects(z, labels, batches)
    if batch_axes.size:
        total, z = z.var(axis=0), z - batch_scores @ batch_axes.T
        np.divide(z.var(axis=0), total, out=free_variance, where=total > 0)
    means = class_means(z, labels, n_classes)
    means -= sizes @ means / len(labels)
    means[sizes < 2] = 0  # It would be that sample's values.
    scores = scores - scores.mean(axis=1, keepdims=True)
    score_means = class_means(scores, scored, n_classes)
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
        marker_share=marker_share,
        least_sample_sd=least_sd(x[np.ix_(spaced(rows), layer.typical)]),
    )


def nearest_centroid(means: Floats, precision: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The weights and intercepts of the nearest class mean, in the strongest markers.

    A ridge spreads its weights to cancel the training cohort's noise, which another platform does
    not share. Centroids cancel nothing.
    """
    strength = (means - (means @ shares)[:, None]) ** 2 @ shares * precision
    weights = means * ((strength / (strength.max() or 1)) ** MARKER_POWER * precision)[:, None]
    return weights, -(weights * means).sum(axis=0) / 2


def centroid_share(centroids: Floats, network: Floats, labels: Ints) -> float:
    """Centroids count as far as their held-out scores separate the classes as the network's do."""

    def separation(scores: Floats) -> float:
        scores = scores - scores.mean(axis=1, keepdims=True)
        means = class_means(scores, labels, scores.shape[1])
        right = max(np.trace(means - means.mean(axis=0)), 0)
        return right**2 / max(np.mean((scores - means[labels]) ** 2), 1e-300)

    ratio = separation(centroids) / max(separation(network), 1e-300) if len(labels) else 0.0
    return _MOST_CENTROID_SHARE * min(float(ratio), 1.0) ** 2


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
