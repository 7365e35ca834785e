"""How the samples differ in noise, across all features, and the weights that follow.

Pooling the variance of a small, noisy group with that of a large, quiet one gives false calls. Each
group gets a variance by restricted maximum likelihood, as in limma's `arrayWeights(var.group =)`
(Ritchie et al. 2006). A sample gets one of its own only as far as it is an outlier. Real samples
are correlated, and with a weight for each, those that happen to be alike pass for precise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Contrast, Design

from .ebayes import FEWEST_FEATURES
from .linear import LinearModel, fit_linear, membership

_WEIGHING_FEATURES = 2000  # They place a group's variance within about 2%.
_MOST_STEPS, _SETTLED = 12, 0.01
_SIGNIFICANT_Z = 3
_OUTLYING = 2  # Times the usual variance, or that of its group.
# A group of pooled quality controls has next to no variance, and must not take all the weight.
_MOST_RATIO = 100
# Complete data keep limma's equal weights, unless these understate a variance by more than this.
_HARMLESS_SHORTFALL = 0.04
# Groups of real samples look this much quieter than the rest by chance, and get no credit for it.
_QUIET_BY_CHANCE = 1.15


@dataclass(frozen=True)
class SampleNoise:
    weights: Floats
    """1 for a sample whose variance is that of all groups pooled."""
    _strength: float
    """From 0 for equal weights to 1. It grows smoothly with the evidence and the need."""
    _values: Floats
    _precisions: Floats | None
    _design: Design
    _variances: Floats
    """Of the features in `_values`, under the weights."""
    _own: Floats
    """Each sample's variance by itself, over what its weight makes it."""

    @classmethod
    def of(
        cls,
        values: Floats,
        precisions: Floats | None,
        design: Design,
        model: LinearModel,
        contrasts: Floats,
        gappiness: float,
    ) -> Self | None:
        """From the first features, which must be a fair sample. None stands for equal weights."""
        values = values[:, :_WEIGHING_FEATURES]
        precisions = None if precisions is None else precisions[:, :_WEIGHING_FEATURES]
        residuals = partial(_scaled_residuals, values, precisions, model)
        groups = np.zeros(len(values), int) if design.groups is None else design.groups
        squares, df = residuals(np.ones(len(values)))
        surplus = np.vstack([squares - df, membership(groups) @ (squares - df)])
        z = np.max(np.abs(surplus.sum(axis=1)) / np.sqrt(np.sum(surplus**2, axis=1) + 1e-6))
        if df.shape[1] < FEWEST_FEATURES or z <= _SIGNIFICANT_Z:
            return None
        variances, pooled, own = _reml_variances(residuals, groups, squares, df)
        judged = variances if groups.any() else own
        shortfall = _shortfall(judged, df.sum(axis=1), groups, model.basis @ contrasts.T)
        need = max(gappiness, min(shortfall / _HARMLESS_SHORTFALL - 1, 1))
        if (strength := need * min(z / _SIGNIFICANT_Z - 1, 1)) <= 0:
            return None
        weights = (pooled / variances) ** strength
        fit = fit_linear(values, model, None, weights, precisions)
        own *= weights / np.average(own * weights, weights=df.sum(axis=1))
        variances = fit.squares / np.maximum(fit.df, 1)
        return cls(weights, strength, values, precisions, design, variances, own)

    def variance_factor(self, contrast: Contrast, estimator: Floats) -> float:
        """What the weighted fit's variance of a contrast must be multiplied by."""
        if self._design.groups is None:  # The samples at the ends of a slope may be the noisy ones.
            own = max(float(np.average(self._own, weights=estimator**2)), 1) ** self._strength
        elif contrast.sides is None:
            own = 1.0
        else:
            own = self._own_noise(np.logical_or(*contrast.sides))
        over_pooled = own * np.average(1 / self.weights, weights=estimator**2)
        return own * float(np.clip(1 / over_pooled, 1, _QUIET_BY_CHANCE))

    def _own_noise(self, rows: Bools) -> float:
        """That of two groups by themselves, over what the weights make it. Within a plex or a
        patient, neighbouring times are more alike than distant ones."""
        if rows.all() or not rows.any():
            return 1.0
        part = self._design.take(rows)
        model = LinearModel.of(part.matrix, part.batches)
        precisions = None if self._precisions is None else self._precisions[rows]
        fit = fit_linear(self._values[rows], model, None, self.weights[rows], precisions)
        usable = (fit.df > 0) & (self._variances > 0)
        if usable.sum() < FEWEST_FEATURES:
            return 1.0
        ratio = np.sum(fit.squares[usable] / self._variances[usable]) / fit.df[usable].sum()
        return float(max(ratio, 1 / _MOST_RATIO) ** self._strength)


def _scaled_residuals(
    values: Floats, precisions: Floats | None, model: LinearModel, weights: Floats
) -> tuple[Floats, Floats]:
    """Their squares over their feature's variance, and what those are if the weights are right."""
    fit = fit_linear(values, model, None, weights, precisions, cell_df=True)
    squares = fit.squares
    usable = (fit.df > 1) & (squares > 0)
    variances = squares[usable] / fit.df[usable]
    return fit.residuals[:, usable] ** 2 / variances, fit.cell_df[:, usable]


def _reml_variances(
    residuals: Callable[[Floats], tuple[Floats, Floats]], groups: Ints, squares: Floats, df: Floats
) -> tuple[Floats, float, Floats]:
    """Each sample's as it is weighted, that of the groups pooled, and each sample's by itself.

    The residuals are those under equal weights.
    """
    variances = of_groups = np.ones(len(groups))
    for _ in range(_MOST_STEPS):
        counts = df.sum(axis=1) + 1  # The 1 keeps a sample without residuals as it is.
        own = variances * (squares.sum(axis=1) + 1) / counts
        excess = np.maximum(own / (_OUTLYING * np.maximum(of_groups, np.median(variances))), 1)
        of_groups = (np.bincount(groups, counts * own / excess) / np.bincount(groups, counts))[
            groups
        ]
        of_groups = np.maximum(of_groups, of_groups.max() / _MOST_RATIO)
        variances, before = of_groups * excess, variances
        if np.ptp(np.log(variances / before)) < 2 * _SETTLED:
            break
        squares, df = residuals(1 / variances)
    return variances, float(np.average(of_groups, weights=counts)), own


def _shortfall(variances: Floats, df: Floats, groups: Ints, estimators: Floats) -> float:
    """How far equal weights understate a variance: that between any two groups, so that it does
    not matter which are asked for, or else that of a contrast."""
    ratios = variances / np.average(variances, weights=df)
    if not groups.any():
        return float(np.max(ratios @ estimators**2 / np.sum(estimators**2, axis=0)) - 1)
    sizes = np.bincount(groups)
    actual, assumed = (
        np.add.outer(part, part) for part in (np.bincount(groups, ratios) / sizes**2, 1 / sizes)
    )
    return float(np.max((actual / assumed)[np.triu_indices(len(sizes), 1)]) - 1)
