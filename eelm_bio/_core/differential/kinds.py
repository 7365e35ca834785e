"""Kinds of samples, such as baits and controls, whether the design names them or not.

Samples are of one kind if the shifts between them are loading. Most studies have one kind, and a
pull-down's are mostly its groups. Any others are added to the design before its shifts are judged.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.design import Contrast, Design, crossed, indicators

from .background import IN_DOUBT, Verdict
from .offsets import Offsets, principal_axes, some_features
from .shifts import Levelled, are_comparable, are_nested, replicated

_MOST_CLUSTERS, _K_MEANS_STEPS = 8, 30
# A design accounts for the kinds if it leaves no more than this share of the shift between them.
_UNACCOUNTED = 0.1


def offsets_sparing_enrichment(
    levelled: Levelled, design: Design | None, contrasts: Sequence[Contrast], keep: bool
) -> Offsets:
    """The offsets without the shifts that are no loading; if `keep`, without any of the design."""
    if design is None:
        kinds = _kinds(levelled, None)
        return _afresh(levelled, design_of(kinds), keep) if kinds.any() else levelled.offsets
    if design.against_zero:
        return levelled.judged(design, contrasts, keep)
    if design.unpooled is not None and design.groups is not None:
        # Groups of one stay in the pool, since a model of them all would have no noise to go by.
        several = np.isin(design.unpooled, replicated(design.unpooled))
        unpooled = crossed(design.groups, np.where(several, design.unpooled, -1))
        if unpooled.max() > design.groups.max():
            apart = replace(_regrouped(design, unpooled), unpooled=None)
            found = offsets_sparing_enrichment(levelled.under(apart), apart, contrasts, keep)
            if found.verdict is not Verdict.LOADING:  # Otherwise the pool is a group like any.
                return found
    named = levelled.judged(design, contrasts, keep)

    groups = np.zeros(len(levelled.values), int) if design.groups is None else design.groups
    kinds = _kinds(levelled, groups if contrasts else None)
    are_named, allowed_for = are_nested(groups, kinds), are_nested(design.strata, kinds)
    if not kinds.any() or (are_named and not allowed_for):
        return named
    shown = _afresh(levelled, design_of(kinds), keep)
    missed = (np.bincount(kinds, shown.per_sample - named.per_sample) / np.bincount(kinds))[kinds]
    are_batches = are_nested(design.technical, kinds) and not (are_named or keep)
    if np.ptp(missed) < _UNACCOUNTED * shown.shift or (are_batches and shown.verdict in IN_DOUBT):
        return named
    if allowed_for:  # Then their shift has no say in the test, so a doubt need not stop it.
        spared = replace(shown, verdict=Verdict.AS_MEASURED) if shown.verdict in IN_DOUBT else shown
        told = max(named, spared, key=lambda each: list(Verdict).index(each.verdict))
        return replace(told, per_sample=named.per_sample + missed, variance=named.variance)
    return _afresh(levelled, _regrouped(design, kinds), keep)


def design_of(labels: Ints) -> Design:
    codes = crossed(labels)
    return Design(groups=codes, matrix=indicators(codes)[:, 1:])


def _afresh(levelled: Levelled, of_kinds: Design, keep: bool) -> Offsets:
    return replace(levelled.under(of_kinds).judged(of_kinds, (), keep), of_kinds=True)


def _regrouped(design: Design, groups: Ints) -> Design:
    """The former groups keep their columns, and are judged within the new ones as slopes are."""
    design = replace(design, groups=groups, matrix=np.c_[design.matrix, indicators(groups)])
    if are_comparable(groups, design.strata):
        return design
    return replace(design, batches=None, strata=None)


def _kinds(levelled: Levelled, tested_groups: Ints | None) -> Ints:
    """Clusters of samples, each joined to the poorest that differs from it by loading."""
    levelled = replace(levelled, values=some_features(levelled.values))
    clusters = _clusters(levelled.values)
    design, kinds, left = design_of(clusters), clusters.copy(), np.unique(clusters)
    levelled, verdicts = levelled.under(design), set[Verdict]()
    while len(left) > 1:
        several = np.intersect1d(left, replicated(clusters))
        poorest = levelled.poorest(design, several if len(several) else left)
        found = levelled.against(poorest, design, left)
        # Controls may differ as batches do, but baits that differ each have their own background.
        apart = [
            code for code, each in found.items() if not each.plain or (verdicts and not each.narrow)
        ]
        verdicts |= {each.verdict for each in found.values()}
        kinds[np.isin(clusters, np.setdiff1d(left, apart))] = poorest
        left = np.array(apart, int)
    if tested_groups is not None and Verdict.BACKGROUND not in verdicts:
        # A failed run that stayed as low as it was measured would spoil the test of its group.
        for alone in np.flatnonzero(np.bincount(kinds)[kinds] == 1):
            kinds[alone] = np.bincount(kinds[tested_groups == tested_groups[alone]]).argmax()
    return crossed(kinds)


def _clusters(values: Floats) -> Ints:
    """Groups of like samples, by k-means on the principal components that stand out."""
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    centred -= centred.mean(axis=1, keepdims=True)
    axes, variances = principal_axes(centred, _MOST_CLUSTERS - 1)
    noise = np.median(variances[min(1, len(variances) - 1) : max(len(values) - 1, 2)])
    count = max(int(np.sum(variances[: axes.shape[1]] > 2 * noise)), 1)
    scores = axes[:, :count] * np.sqrt(variances[:count])
    centres = scores[[np.argmax(np.sum(scores**2, axis=1))]]
    for _ in range(count):  # Each further start is the sample farthest from those before.
        centres = np.vstack([centres, scores[np.argmax(cdist(scores, centres).min(axis=1))]])
    for _ in range(_K_MEANS_STEPS):
        groups = np.unique(cdist(scores, centres).argmin(axis=1), return_inverse=True)[1]
        centres = indicators(groups).T @ scores / np.bincount(groups)[:, None]
    return groups
