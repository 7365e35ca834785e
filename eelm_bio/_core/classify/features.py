"""Weigh the features: the filter on gamma, the priors of the direct links, and a short signature.

A signature is chosen to predict the scores of a model of many features, not the labels, which are
noisier ("preconditioning": Paul, Bair, Hastie and Tibshirani 2008).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from eelm_bio._core.arrays import Bools, Floats, Ints, members_of
from eelm_bio._core.elm import solve_ridge
from eelm_bio._runtime.threads import Workers

from .detection import GapEvidence
from .gamma import Association, FeatureRanks
from .metrics import balancing_weights

_LEAST_SIGNAL = 0.3  # A few real markers barely raise the mean z² of thousands of features.
_NEGLIGIBLE = 1e-6
_DEPTH_MARGIN = 3.5  # A bias that many features share adds up, where their noise cancels.
SHORTEST_LIST = 10  # Of the features that one contrast's nodes draw from.
_CANDIDATES = 1000  # For a signature.
_MOST_STEPS = 100  # Of forward selection. Little is then left to explain, and gamma decides.
_RIDGE = 1.0  # Of the model of all candidates, whose prior variances sum to 1.
# Selection pretends that each standardised feature carries this much more noise, on top of twice
# its variance within the classes. It then prefers features that back each other up to those that
# cancel each other's noise in the training samples alone.
_EXTRA_VARIANCE = 0.3


@dataclass(frozen=True)
class FeatureEvidence:
    """What some labelled samples say about each feature's values, and then about each gap input."""

    association: Association  # The contrasts that the filter and the nodes use.
    each_class: Association  # Against the rest.
    passed: Bools  # The filter.
    relevance: Floats  # The prior variance of each direct link, up to a factor.
    usable: Bools  # All values, and the gap inputs that weigh as much as a value without signal.

    def __getitem__(self, units: Ints) -> "FeatureEvidence":
        return FeatureEvidence(*(part[units] for part in vars(self).values()))


def weigh_features(
    ranking: FeatureRanks,
    codes: Ints,
    gaps: Callable[[Floats], GapEvidence],
    truncation: tuple[Ints, Floats],
    varies: Bools,
    n_classes: int,
    *,
    ordered: bool,
    alpha: float,
    fdr: bool,
) -> FeatureEvidence:
    """Gamma needs an order: that of the classes, or else each class against the rest.

    Samples with code -1 are left out. `gaps` weighs the gap inputs for some contrasts, and
    `truncation` has their features and `DetectionLayer.truncation`.
    """
    n_values, of_gaps = len(varies), gaps(np.eye(n_classes))
    # Where a class's runs are shallower, its weak features seem higher. That is no marker.
    doubt = np.ones(n_values + len(truncation[0]))
    doubt[truncation[0]] += (_DEPTH_MARGIN * truncation[1] * np.abs(of_gaps.depth_z).max(1)) ** 2

    def units(values: Association, detections: GapEvidence) -> Association:
        both = values.above(detections.association)
        return replace(both, z=both.z / np.sqrt(doubt[:, None]))

    each_class = units(ranking.against_rest(codes, n_classes), of_gaps)
    association = each_class[:, int(n_classes == 2) :]  # Two classes mirror each other.
    strength = np.abs(association.z).max(axis=1)
    if ordered and n_classes > 2:
        stages = np.arange(float(n_classes))[:, None]
        association = units(ranking.along_order(codes, n_classes), gaps(stages))
        strength = np.maximum(strength, np.abs(association.z[:, 0]))
    # Values and gaps are filtered apart, so that many real markers let no random gaps through.
    values, detections = association[:n_values], association[n_values:]
    passed = np.vstack([passes_filter(values, alpha, fdr), passes_filter(detections, alpha, True)])
    found = np.asarray(passed.any(axis=1))
    signal = max(_signal_share(values.z[varies]), _LEAST_SIGNAL)
    relevance = 1 / doubt + np.where(found, 1, signal) * strength**2
    # Gaps, unlike values, need not say anything at all.
    share = np.where(found[n_values:], 1, max(_signal_share(detections.z), _NEGLIGIBLE))
    relevance[n_values:] = share * (1 + strength[n_values:] ** 2)
    usable = np.append(np.ones(n_values, bool), relevance[n_values:] >= 1)
    return FeatureEvidence(association, each_class, found, relevance, usable)


def _signal_share(z: Floats) -> float:
    """Empirical Bayes: of a z² that fails the filter, only this share is signal."""
    return 1 - 1 / max(float(np.sum(z**2)) / max(z.size, 1), 1)


def passes_filter(association: Association, alpha: float, fdr: bool) -> Bools:
    """Features by contrasts. `alpha` bounds the FDR or, as in the paper, each p-value."""
    strength = np.abs(association.z)
    passed = strength > -ndtri(alpha / 2)
    if not fdr:
        return passed
    # Benjamini-Hochberg, on only the tests that pass alone, since no other can survive it.
    # scipy.stats would sort them all in every inner fold, and is slow to import.
    ranked = np.sort(strength[passed])[::-1]
    allowed = alpha * np.arange(1, len(ranked) + 1) / max(int(np.count_nonzero(strength)), 1)
    survivors = ranked[2 * ndtr(-ranked) <= allowed]
    return strength >= survivors.min(initial=np.inf)


def node_candidates(evidence: FeatureEvidence, alpha: float, fdr: bool) -> Bools:
    """What the nodes may take: the features that pass, made up to 10 with the next best.

    A small class cannot get a rank test past the FDR even with a perfect marker, and nodes on one
    or two features are at the mercy of those. With no sign of any marker there are no nodes.
    """
    usable = evidence.usable[:, None]
    gamma, z, untied = (part * usable for part in vars(evidence.association).values())
    association = Association(gamma, z, untied)
    passed, strength = passes_filter(association, alpha, fdr), np.abs(association.z)
    if not fdr or not (passed.any() or np.abs(association.gamma).max() == 1):
        return passed
    place = -min(SHORTEST_LIST, len(strength))
    best = strength >= np.partition(strength, place, axis=0)[place]
    return passed | (best & (strength > -ndtri(alpha / 2)))


def choose_signature(
    standardised: Callable[[Ints], Floats],
    labels: Ints,
    batches: Ints | None,
    evidence: FeatureEvidence,
    feature_of: Ints,
    count: int,
    tie_order: Ints,
) -> Ints:
    """Up to `count` features, in the order chosen, so that any first few are a signature too.

    A feature can be chosen for its values or for its gaps. `standardised` gives the samples'
    columns for some of these units, and `feature_of` has each unit's feature.
    """
    usable = tie_order[evidence.usable[tie_order]]
    # The classes take turns, each with its strongest.
    places = np.argsort(np.argsort(-np.abs(evidence.each_class.z[usable]), 0, kind="stable"), 0)
    ranked = usable[np.argsort(places.min(axis=1), kind="stable")]
    tried, steps = ranked[:_CANDIDATES], min(count, _MOST_STEPS)
    z, relevance = standardised(tried), evidence.relevance[tried]
    chosen = tried[_forward_selection(z, labels, batches, relevance, steps)]
    varied = ranked[evidence.each_class.untied[ranked].any(axis=1)]
    features = feature_of[np.concatenate([chosen, varied])]
    return features[np.sort(np.unique(features, return_index=True)[1])][:count]


def _forward_selection(
    z: Floats, labels: Ints, batches: Ints | None, relevance: Floats, count: int
) -> Ints:
    """Columns of `z`, each the one that best predicts what the earlier ones leave of the scores.

    Gaps must hold 0, so that a feature earns nothing where it was not measured.
    """
    weights = balancing_weights(labels) / len(labels)
    member = (labels[:, None] == np.unique(labels)).astype(float)
    root = np.sqrt(weights)[:, None]
    z, targets = z.astype(float), member.copy()
    for rows in members_of(batches, len(labels)):
        for each in (z, targets):
            each[rows] = root[rows] * (
                each[rows] - weights[rows] @ each[rows] / weights[rows].sum()
            )
    scores = _leave_one_out_fit(z * np.sqrt(relevance / relevance.sum()), targets)
    covariance = scores.T @ z
    total = np.einsum("ij,ij->j", z, z)
    between = ((root * member).T @ z) ** 2 / (weights @ member)[:, None]
    variance = 1 + np.maximum(total - between.sum(axis=0), 0) + _EXTRA_VARIANCE

    chosen: list[int] = []
    cholesky = np.zeros((min(count, max(int(np.count_nonzero(total)), 1)), z.shape[1]))
    for step in range(len(cholesky)):
        gain = np.where(total > 0, (covariance**2).sum(axis=0) / variance, -1)
        gain[chosen] = -np.inf
        chosen.append(best := int(gain.argmax()))
        # Take what the chosen feature explains out of the scores and the other features.
        sd = np.sqrt(variance[best])
        cholesky[step] = (z[:, best] @ z - cholesky[:step, best] @ cholesky[:step]) / sd
        covariance -= np.outer(covariance[:, best] / sd, cholesky[step])
        variance = np.maximum(variance - cholesky[step] ** 2, _EXTRA_VARIANCE)
    return np.array(chosen)


def _leave_one_out_fit(design: Floats, targets: Floats) -> Floats:
    """What a ridge regression on the other samples predicts for each sample."""
    penalty = _RIDGE / len(design)
    if len(design) <= design.shape[1]:
        gram = design @ design.T
        hat = solve_ridge(gram.copy(), gram, penalty)
        fitted, leverage = hat @ targets, np.diag(hat)
    else:
        solved = solve_ridge(design.T @ design, design.T, penalty)
        fitted, leverage = design @ (solved @ targets), np.einsum("ij,ji->i", design, solved)
    return (fitted - leverage[:, None] * targets) / (1 - leverage[:, None])


@dataclass(frozen=True)
class Markers:
    """The evidence as users see it, with one row for each feature.

    Where its gaps pass the filter, gamma ranks "undetected" below every value, and z is the larger
    of its values' and its gaps'.
    """

    association: Association
    each_class: Association
    passed: Bools
    by_gaps: Bools

    @classmethod
    def of(cls, evidence: FeatureEvidence, gap_inputs: Ints) -> "Markers":
        count = len(evidence.passed) - len(gap_inputs)
        telling = np.flatnonzero(evidence.passed[count:])
        features, by_gaps = gap_inputs[telling], np.zeros(count, bool)
        by_gaps[features] = True

        def joined(units: Association) -> Association:
            whole, values, gaps = units[np.arange(count)], units[features], units[count + telling]
            whole.untied[features] = untied = values.untied + gaps.untied
            excess = values.gamma * values.untied + gaps.gamma * gaps.untied
            whole.gamma[features] = excess / np.where(untied > 0, untied, 1)
            whole.z[features] = np.where(np.abs(gaps.z) > np.abs(values.z), gaps.z, values.z)
            return whole

        passed = evidence.passed[:count] | by_gaps
        return cls(joined(evidence.association), joined(evidence.each_class), passed, by_gaps)


def class_association(x: Floats, codes: Ints, n_classes: int, by_gaps: Bools) -> Association:
    """Each class against the rest. In the features `by_gaps`, a gap ranks below every value."""
    x = np.where(np.isnan(x) & by_gaps, -np.inf, x)
    return FeatureRanks(x, Workers(1)).against_rest(codes, n_classes)


def top_markers(
    gamma: Floats, pvalue: Floats, count: int, code: int | None = None
) -> tuple[Ints, Ints]:
    """To show, from features by classes: the features with the smallest p, and each one's class.

    With `code`, all are for that class. They are sorted by class, and then by gamma.
    """
    pvalue = np.nan_to_num(pvalue, nan=np.inf)
    if code is not None:
        best = np.full(len(gamma), code)
    else:  # Two classes mirror each other: name the one in which the feature is higher.
        best = gamma.argmax(axis=1) if gamma.shape[1] == 2 else pvalue.argmin(axis=1)
    gamma, pvalue = (table[np.arange(len(best)), best] for table in (gamma, pvalue))
    # The classes take turns, as a large class would have all of the smallest p-values.
    order, turn = np.lexsort((pvalue, best)), np.empty(len(best), int)
    turn[order] = np.arange(len(best)) - np.searchsorted(best[order], best[order])
    top = np.lexsort((pvalue, turn, np.isinf(pvalue)))[: min(count, np.isfinite(pvalue).sum())]
    top = top[np.lexsort((-np.abs(gamma[top]), best[top]))]
    return top, best[top]
