"""Each feature's result for one contrast, or for several together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from eelm_bio._core.arrays import Bools, Floats, Ints, placed
from eelm_bio._core.design import Contrast
from eelm_bio._core.missingness.table import DEEPEST_GAP

from .absence import TwoGroups
from .evidence import Evidence
from .fit import Fit
from .linear import LinearModel, membership
from .missing import GapEvidence

# Outside this range a p-value implies no usable standard error.
_ABSENCE_PVALUES = (1e-30, 0.9)
_MOST_FOR_GAPS = 0.5  # Of a joint test's error rate.


@dataclass(frozen=True)
class Differences:
    """Per feature; NaN where it cannot be tested."""

    effect: Floats
    se: Floats
    ci_low: Floats
    ci_high: Floats
    pvalue: Floats
    z: Floats
    """Against no effect, whatever the smallest effect of interest."""
    absent: Bools
    """Whether one group has no value, in strata where the other has."""

    @classmethod
    def of(cls, fit: Fit, at: int, min_effect: float) -> Self:
        """Of the fit's contrast number `at`."""
        effect, se = fit.effects(at)
        gaps, absences = _read_gaps(fit, fit.contrasts[at], effect / np.maximum(se, 1e-99))
        absent = ~np.isnan(np.fmin(*absences))
        if absent.any():
            assert fit.gap_table is not None
            # The effect is a drop to the lowest values, with the error that its p-value implies.
            drop = np.maximum(fit.means - fit.gap_table.floor, DEEPEST_GAP * fit.sd)
            effect = np.select([*~np.isnan(absences)], [-drop, drop], effect)
            pvalues = np.clip(np.fmin(*absences)[absent], *_ABSENCE_PVALUES)
            se[absent] = drop[absent] / -stdtrit(fit.df[absent], pvalues / 2)
            gaps = replace(gaps, depth=gaps.depth * ~absent)
        evidence = Evidence(effect, se, fit.df, fit.sd, gaps)
        effect, se, low, high = evidence.estimates()
        # No value shows how far below the limit an absent feature lies.
        low[absent & (effect < 0)], high[absent & (effect > 0)] = -np.inf, np.inf
        return cls(effect, se, low, high, evidence.pvalues(min_effect), evidence.z_at_zero, absent)

    @classmethod
    def together(
        cls, contrasts: Sequence[Self], f_test: Floats, gap_share: Floats
    ) -> tuple[Self, Ints]:
        """For any change in any of the contrasts; and which is each feature's largest.

        The F-test knows only the measured values. Simes' (1986) test over the contrasts has the
        gaps' evidence too, and gets as much of the error rate as the feature has gaps.
        """
        pvalues = np.sort([each.pvalue for each in contrasts], axis=0)
        places = np.arange(1, len(pvalues) + 1)[:, None]
        simes = np.fmin.reduce(pvalues / places) * np.sum(~np.isnan(pvalues), axis=0)
        share = np.minimum(gap_share, _MOST_FOR_GAPS) * ~np.isnan(simes)
        share = np.where(np.isnan(f_test), 1, share)
        with np.errstate(divide="ignore", invalid="ignore"):
            pvalue = np.minimum(np.fmin(f_test / (1 - share), simes / share), 1)

        effects, z = np.array([[each.effect, each.z] for each in contrasts]).swapaxes(0, 1)
        largest = np.argmax(np.nan_to_num(np.abs(effects), nan=-1), axis=0)
        chosen, nothing = (largest, np.arange(len(largest))), np.full(len(largest), np.nan)
        absent = np.any([each.absent for each in contrasts], axis=0)
        return cls(effects[chosen], nothing, nothing, nothing, pvalue, z[chosen], absent), largest


def _read_gaps(fit: Fit, contrast: Contrast, t: Floats) -> tuple[GapEvidence, Floats]:
    """The evidence of their numbers, and the p-values of absences.

    Two groups' gaps are compared without those of other groups, which may differ at will.
    """
    table, sides, n_features = fit.gap_table, contrast.sides, len(fit.means)
    no_evidence, no_absences = (
        GapEvidence(*np.zeros((5, n_features))),
        np.full((2, n_features), np.nan),
    )
    rows = np.ones(len(fit.values), bool) if sides is None else sides[0] | sides[1]
    if table is None or not contrast.counts_gaps or not rows.any():
        return no_evidence, no_absences
    design, values, seen = fit.design.take(rows), fit.values[rows], fit.seen[rows]
    model = LinearModel.of(design.matrix, design.strata)
    if not model.can_estimate(contrast.weights):  # The groups are linked only through others.
        return no_evidence, no_absences
    table, gappy = replace(table, log_odds=table.log_odds[rows]), np.flatnonzero(~seen.all(axis=0))
    bins = table.bins(fit.means[gappy])
    evidence = GapEvidence.of(seen[:, gappy], model, contrast.weights, table, bins, fit.sd[gappy])
    evidence = placed(evidence, gappy, n_features, elsewhere=0)
    if sides is None or not sides.any(axis=1).all():
        return evidence, no_absences
    in_group = sides if fit.design.groups is None else membership(fit.design.groups)
    min_valid = int(np.max(in_group @ (1.0 * fit.seen), axis=0).min())
    groups = TwoGroups(values, sides[:, rows], model, contrast.weights, min_valid)
    return evidence, groups.absence_pvalues(t)
