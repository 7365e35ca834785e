"""What the inner folds' held-out outputs decide.

They choose the penalty, turn outputs into log odds (after Platt 1999), and lower the weight of
samples that look mislabelled.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from eelm_bio._core.arrays import Floats, Ints

from .batches import joining, overlap_weights
from .metrics import balancing_weights
from .network import OutputWeights, Penalty, RidgeSystem

# The search starts here and moves in these ratios. Each step must earn its cost in log likelihood,
# as a few dozen samples cannot tell similar penalties apart.
_USUAL = Penalty(ridge=0.2, node_share=0.75)
_RIDGE_RATIO, _RIDGE_STEPS = 5.0, range(-4, 6)
_SHARE_RATIO, _SHARE_STEPS = 8.0, range(-2, 4)
_STEP_COST = 1.0
_LEAST_ODDS = 0.05  # Of a penalty against the best, for it to be averaged in.
_MANY = 1000  # Held-out samples. With more, averaging gains nothing and costs solves.
# A gain up to this could be chance. If no feature passes the filter the bar is higher, though never
# out of reach of a few samples that are all called right, and gain 0.69 each.
_CHANCE_GAIN, _CHANCE_GAIN_WITHOUT_FEATURES, _CHANCE_GAIN_PER_SAMPLE = 1.5, 7.0, 0.4
_LEAST_FACTOR = 1e-3  # Probabilities at the priors still rank the classes.
_LEAST_LABEL_WEIGHT = 0.02
_NEWTON_STEPS = 50
_LABEL_SMOOTHING = 0.25  # In samples.


class Tuned(NamedTuple):
    blend: dict[Penalty, Floats]  # For each penalty, the matrix from outputs to log odds, ...
    offset: Floats  # ... and what to take from their sum.
    logits: Floats  # Of the held-out samples.

    def weights(self, system: RidgeSystem) -> OutputWeights:
        """Those that give the log odds."""
        scaled = [[part @ by for part in system.weights(each)] for each, by in self.blend.items()]
        direct, nodes, intercept = (np.sum(parts, axis=0) for parts in zip(*scaled, strict=True))
        return OutputWeights(direct, nodes, intercept - self.offset)


def tune(
    systems: Sequence[RidgeSystem],
    codes: Ints,
    targets: Floats,
    n_classes: int,
    *,
    search: bool,
    any_selected: bool,
) -> Tuned:
    """Coordinate ascent on a grid of penalties, and an average of the best by their likelihood.

    `codes` and `targets` are those of the systems' held-out samples, in turn. With batches, the
    targets have the two parts of `batches.split_targets`.
    """
    plain, in_batches = np.eye(targets.shape[1], n_classes), targets.shape[1] > n_classes
    if not systems:
        return Tuned({_USUAL: plain}, np.zeros(n_classes), np.empty((0, n_classes)))
    weights = balancing_weights(codes)
    if in_batches:
        weights *= overlap_weights(targets[:, :n_classes], codes)

    def attempt(point: tuple[int, int]) -> _Attempt:
        outputs = np.vstack([system.scores(_penalty(*point)) for system in systems])
        join = joining(outputs, targets[:, :n_classes]) if in_batches else plain
        outputs = outputs @ join
        found = calibrate(outputs, codes, weights)
        cost = _STEP_COST * (abs(point[0]) + abs(point[1]))
        return _Attempt(found.gain - cost, outputs, join, found)

    best = (0, 0)
    tried = {best: attempt(best)}
    for move in ((1, 0), (-1, 0), (0, 1), (0, -1)) if search else ():
        while (near := (best[0] + move[0], best[1] + move[1])) not in tried:
            if near[0] not in _RIDGE_STEPS or near[1] not in _SHARE_STEPS:
                break
            tried[near] = attempt(near)
            best = near if tried[near].worth > tried[best].worth else best

    least = 1.0 if len(codes) > _MANY else _LEAST_ODDS
    odds = {point: np.exp(each.worth - tried[best].worth) for point, each in tried.items()}
    odds = {point: value for point, value in odds.items() if value >= least}
    chance = _CHANCE_GAIN
    if not any_selected:
        chance = min(_CHANCE_GAIN_WITHOUT_FEATURES, _CHANCE_GAIN_PER_SAMPLE * max(len(codes), 8))
    blend, offset, logits = {}, np.zeros(n_classes), np.zeros((len(codes), n_classes))
    for point, value in odds.items():
        _, outputs, join, found = tried[point]
        factor = max(found.factor * expit(2 * (found.gain - chance)), _LEAST_FACTOR)
        share = factor * value / sum(odds.values())
        blend[_penalty(*point)] = share * join
        offset += share * found.offset
        logits += share * (outputs - found.offset)
    return Tuned(blend, offset, logits)


class _Attempt(NamedTuple):
    worth: float
    outputs: Floats
    join: Floats
    calibration: "Calibration"


def _penalty(ridge_step: int, share_step: int) -> Penalty:
    """More weight for the nodes is, in effect, less for the direct links: the ridge follows it."""
    share = _USUAL.node_share * _SHARE_RATIO**share_step
    ridge = _USUAL.ridge * _RIDGE_RATIO**ridge_step * (1 + share) / (1 + _USUAL.node_share)
    return Penalty(ridge, share)


def label_weights(logits: Floats, codes: Ints) -> Floats:
    """For each held-out sample, the probability of its label over that of the likeliest class.

    Mislabelled samples are common, and the final fit should not bend to them. Each class's weights
    have mean 1, so that no class fades.
    """
    weights = np.exp(logits[np.arange(len(codes)), codes] - logits.max(axis=1))
    weights = np.maximum(weights, _LEAST_LABEL_WEIGHT)
    return weights * np.bincount(codes)[codes] / np.bincount(codes, weights)[codes]


class Calibration(NamedTuple):
    """The log odds are factor * (outputs - offset)."""

    factor: float
    offset: Floats
    gain: float  # In log likelihood, over guessing.


def calibrate(outputs: Floats, codes: Ints, weights: Floats) -> Calibration:
    """Maximises the weighted likelihood, with a factor of 0 or more.

    The labels are softened by a fraction of one sample, after Platt, or classes that the held-out
    samples happen to separate would give certainty.
    """
    n_samples, n_classes = outputs.shape
    scores = outputs - outputs.mean(axis=1, keepdims=True, dtype=float)
    offset = _class_bias(scores, codes)
    scores -= offset
    trust = 1 - _LABEL_SMOOTHING / (n_samples + 1) * n_classes / (n_classes - 1)
    wanted = trust * weights @ scores[np.arange(n_samples), codes]
    if wanted < 1e-6:
        return Calibration(0.0, offset, 0.0)
    # Newton's method in one unknown. SciPy's optimisers take longer to import than a small fit
    # takes, and its softmax would look for each sample's top score in every step.
    factor, top = 1 / scores.std(), scores.max(axis=1, keepdims=True)
    below_top, wanted = scores - top, wanted - weights @ top[:, 0]
    for _ in range(_NEWTON_STEPS):
        odds = np.exp(factor * below_top)
        total, weighted = odds.sum(axis=1), odds * below_top
        mean = weighted.sum(axis=1) / total
        variance = np.einsum("ij,ij->i", weighted, below_top) / total - mean**2
        step = (wanted - weights @ mean) / max(weights @ variance, 1e-12)
        factor += min(max(step, -factor / 2), factor)
        if abs(step) < 1e-3 * factor:
            break
    normaliser = np.log(np.exp(factor * below_top).mean(axis=1))
    return Calibration(float(factor), offset, float(factor * wanted - weights @ normaliser))


def _class_bias(scores: Floats, codes: Ints) -> Floats:
    """How far each output is off on new samples, with every class counting the same.

    With more features than samples the fit is nearly exact whatever the samples' weights, so new
    samples still lean to the larger classes. What could be noise is not corrected.
    """
    member = np.eye(scores.shape[1])[codes]
    counts = member.sum(axis=0)
    if not counts.all():
        return np.zeros(len(counts))
    means = member.T @ scores / counts[:, None]
    bias = means.mean(axis=0)
    noise = np.sum((scores - means[codes]) ** 2) / len(codes) * np.mean(1 / counts) / len(counts)
    return bias * max(0.0, 1 - noise / max(float(bias @ bias), 1e-300))
