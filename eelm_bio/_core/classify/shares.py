"""The class shares of a cohort whose log odds have an unknown offset.

Two things tell. The log odds cluster by class. And their mean before alignment says where the
cohort lies, the more so the less it is shifted in other directions. Where neither does, the shares
stay near the training cohort's, and aligning is plain standardisation.

The result is a posterior mean, from a fixed set of draws from the prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from eelm_bio._core.arrays import Floats
from eelm_bio._runtime.threads import blocks

from .inputs import spaced
from .summary import CohortSummary

_DRAWS = 4096
_MOST_CONCENTRATION = 1000  # Of the Dirichlet prior: from 1, for any shares, to the usual ones.
_SEPARATION = (0.2, 1.2)  # Of the classes, over that in training.
_NOISE_SD = 0.3  # Of the log of the sd within a class, over that in training.
_LEAST_NOISE = 0.5  # A cohort that hardly varies is of one class, and not of all in miniature.
_DEGREES_OF_FREEDOM = 8
# The clusters are only roughly Student's t, so those of many samples count as those of fewer.
_MOST_SAMPLES, _MOST_EVIDENCE = 100, 40


@dataclass(frozen=True)
class ClassShares:
    shares: Floats
    sd: Floats  # Of each share.
    mean_score: Floats  # What the cohort's mean log odds should be.
    factor: float  # What the log odds are worth in this cohort, at most 1.


def estimate_shares(
    summary: CohortSummary, scores: Floats, unaligned_mean: Floats, mean_variance: float
) -> ClassShares:
    """`scores` are the log odds after alignment, and `unaligned_mean` is their mean before it.

    `mean_variance` is how far the cohort's shift may have moved that, over one sample's variance.
    """
    order = summary.class_order
    # Log odds are differences, so they have one dimension fewer than there are classes.
    variances, axes = np.linalg.eigh(summary.score_covariance)
    if variances[-1] <= 0 or not np.ptp(scores, axis=0).any():
        return ClassShares(summary.shares, np.zeros(len(order)), np.zeros(len(order)), 1.0)
    sds = np.sqrt(np.maximum(variances[1:], 1e-3 * variances[-1]))
    whiten, n_axes = axes[:, 1:] / sds, len(sds)
    means, points = summary.score_means @ whiten, (scores - scores.mean(axis=0)) @ whiten

    shares, separation, centres = _draw_from_prior(summary, means)
    middle = np.einsum("pk,pka->pa", shares, centres)
    centres -= middle[:, None]
    # The classes and the noise together must fill the cohort's variance.
    between = np.einsum("pk,pka->p", shares, centres**2)
    noise = np.sqrt(np.sum(points**2) / (len(points) - 1) / (n_axes + between))
    noise = np.maximum(noise, _LEAST_NOISE)
    expected = noise[:, None] * middle

    points = points[spaced(np.argsort(scores[:, order[0]]), _MOST_SAMPLES)]
    clusters = -n_axes * np.log(noise)
    for some in blocks(_DRAWS, 256):
        scaled = points.T / noise[some, None, None]
        squares = (centres[some] ** 2).sum(axis=2, keepdims=True) - 2 * centres[some] @ scaled
        density = np.exp(_log_t(squares + (scaled**2).sum(axis=1, keepdims=True), n_axes))
        clusters[some] += np.log(np.einsum("pk,pki->pi", shares[some], density) + 1e-300).mean(1)
    weights = softmax(
        min(len(points), _MOST_EVIDENCE) * clusters
        + _log_t(((unaligned_mean @ whiten - expected) ** 2).sum(axis=1) / mean_variance, n_axes)
        + _log_t((np.log(noise) / _NOISE_SD) ** 2, 1)
    )

    # Without a shift, the mean is as it came, including the luck of which samples were drawn.
    expected += (unaligned_mean @ whiten - expected) / (len(scores) * mean_variance)
    # What is unknown of the offset softens the probabilities, by MacKay's approximation.
    factor = min(float(weights @ (separation / noise)), 1.0)
    offset_variance = 2 * np.mean(sds**2 * (weights @ (expected - weights @ expected) ** 2))
    factor /= float(np.sqrt(1 + np.pi / 8 * factor**2 * offset_variance))
    mean = weights @ shares
    mean_score = weights @ expected * sds @ axes[:, 1:].T
    return ClassShares(mean, np.sqrt(weights @ (shares - mean) ** 2), mean_score, factor)


def _draw_from_prior(summary: CohortSummary, means: Floats) -> tuple[Floats, Floats, Floats]:
    """The shares, the separation, and the classes' centres in sds within a class.

    All classes may lie closer together than in training, and two of them closer still. Without
    that, classes that another platform hardly tells apart would be taken for one, and one lost.
    """
    rng, order = np.random.default_rng(0), summary.class_order
    usual = (summary.shares + 1 / len(order)) / 2
    concentration = _MOST_CONCENTRATION ** rng.random((_DRAWS, 1))
    shares = rng.gamma(concentration * usual[order])[:, np.argsort(order)] + 1e-12
    separation = rng.uniform(*_SEPARATION, _DRAWS)
    centres, each = separation[:, None, None] * means, np.arange(_DRAWS)
    if len(order) > 2:
        first, second = order[np.argsort(rng.random((len(order), _DRAWS)), axis=0)[:2]]
        step = np.sqrt(rng.random((_DRAWS, 1))) * (centres[each, first] - centres[each, second]) / 2
        centres[each, first] -= step
        centres[each, second] += step
    return shares / shares.sum(axis=1, keepdims=True), separation, centres


def _log_t(squared_distance: Floats, n_axes: int) -> Floats:
    """The log density of Student's t with unit variance, less a constant."""
    exponent = -(_DEGREES_OF_FREEDOM + n_axes) / 2
    return exponent * np.log1p(squared_distance / (_DEGREES_OF_FREEDOM - 2))
