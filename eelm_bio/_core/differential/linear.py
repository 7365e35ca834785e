"""Weighted least squares for each feature on its measured cells alone, as in limma's `lmFit`.

Batches are not columns of the model. Their means are taken out instead, so that thousands of pairs
cost no more than one batch.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.threads import blocks

from .ebayes import FEWEST_FEATURES

_BLOCK_CELLS = 2**18
# Added to the normal equations, whose eigenvalues lie in 0..1, so that they can be inverted when
# gaps leave a coefficient undetermined. It is far above rounding and far below one sample's share.
_RIDGE = 1e-11
_NEGLIGIBLE = 1e-5

_WEIGHING_FEATURES = 2000  # They place a group's variance within about 2%.
_REML_STEPS = 8
_SIGNIFICANT_Z = 3
# Complete data keep limma's equal weights, unless these understate a variance by more than this.
_HARMLESS_SHORTFALL = 0.04
# A group of pooled quality controls has next to no variance, and must not take all the weight.
_MOST_RATIO = 100


def membership(codes: Ints) -> csr_array:
    """Codes by samples, with a 1 for each sample's code."""
    ends = np.append(0, np.cumsum(np.bincount(codes)))
    return csr_array((np.ones(len(codes)), np.argsort(codes, kind="stable"), ends))


@dataclass(frozen=True, eq=False)
class LinearModel:
    batches: Ints
    in_batch: csr_array
    basis: Floats
    """Samples by orthonormal columns that span the model matrix, less its batch means."""
    _to_basis: Floats
    _aliased: Floats
    """Maps a contrast to the part of it that the samples cannot determine."""

    @classmethod
    def of(
        cls, matrix: Floats | None, batches: Ints | None = None, against_zero: bool = False
    ) -> Self:
        """If `against_zero`, the one batch has no members, so that no mean is taken out."""
        assert matrix is not None
        batches = np.zeros(len(matrix), int) if batches is None else batches
        in_batch = csr_array((1, len(matrix))) if against_zero else membership(batches)
        matrix = matrix if against_zero else matrix - matrix[:1]
        norms = np.linalg.norm(matrix, axis=0)
        norms[norms == 0] = 1
        matrix = matrix / norms
        matrix -= (in_batch @ matrix / np.bincount(batches)[:, None])[batches]
        left, singular, right = np.linalg.svd(matrix, full_matrices=False)
        kept = singular > _NEGLIGIBLE**2
        to_basis = right[kept] / norms / singular[kept, None]
        aliased = (np.eye(len(norms)) - right[kept].T @ right[kept]) * norms[:, None] / norms
        return cls(batches, in_batch, left[:, kept], to_basis, aliased)

    @property
    def has_means(self) -> bool:
        return bool(self.in_batch.nnz)

    @property
    def residual_df(self) -> int:
        return len(self.batches) - self.has_means * self.in_batch.shape[0] - self.basis.shape[1]

    @property
    def leverage(self) -> Floats:
        of_means = self.has_means / np.bincount(self.batches)[self.batches]
        return of_means + np.sum(self.basis**2, axis=1)

    def can_estimate(self, weights: Floats) -> bool:
        size, lost = np.abs(weights).max(), self._aliased[:, : len(weights)] @ weights
        return bool(size > 0 and np.abs(lost).max() < _NEGLIGIBLE * size)

    def in_basis(self, weights: Floats) -> Floats:
        """A contrast of the model matrix's first columns, as one of the columns of `basis`."""
        return self._to_basis[:, : len(weights)] @ weights

    def estimator(self, weights: Floats) -> Floats:
        """What each sample's value adds to a contrast's effect, where there are no gaps."""
        return self.basis @ self.in_basis(weights)

    def within_batches(self, matrix: Floats, weights: Floats | None = None) -> Floats:
        """Less each batch's weighted mean."""
        weights = np.ones((len(matrix), 1)) if weights is None else weights
        totals = self.in_batch @ weights
        means = self.in_batch @ (weights * matrix) / np.where(totals > 0, totals, 1)
        return matrix - (means if len(means) == 1 else means[self.batches])


@dataclass(frozen=True)
class LinearFit:
    """Features are on the last axis."""

    effects: Floats
    information: Floats
    """The noise's variance over that of each effect; 0 where gaps leave it undetermined."""
    residuals: Floats
    """Times the root of their weights; 0 at gaps."""
    df: Floats
    group_df: Floats
    """Each group's part of `df`: the sum of 1 - leverage over its measured cells."""

    @property
    def squares(self) -> Floats:
        return np.einsum("ij,ij->j", self.residuals, self.residuals)


def fit_linear(
    values: Floats,
    model: LinearModel,
    contrasts: Floats,
    weights: Floats | None = None,
    groups: Ints | None = None,
) -> LinearFit:
    """`contrasts` has a row for each effect, in the model's basis. `weights` are the samples'."""
    weights = np.ones(len(values)) if weights is None else weights
    size = max(1, _BLOCK_CELLS // (len(values) * (1 + model.basis.shape[1])))
    in_group = None if groups is None else membership(groups)
    parts = [
        _fit_block(values[:, block], model, contrasts, weights, in_group)
        for block in blocks(values.shape[1], size)
    ]
    return LinearFit(*(np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True)))


def _fit_block(
    values: Floats,
    model: LinearModel,
    contrasts: Floats,
    sample_weights: Floats,
    in_group: csr_array | None,
) -> tuple[Floats, ...]:
    seen = ~np.isnan(values)
    weights = seen * sample_weights[:, None]
    # Measured from one of its own values, a constant feature is exactly 0 throughout.
    origin = np.fmax.reduce(values, axis=0) if model.has_means else 0
    y = model.within_batches(np.where(seen, values - origin, 0), weights)

    # Features with the same gaps, such as all complete ones, share their normal equations.
    packed = np.ascontiguousarray(np.packbits(seen, axis=0).T)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    columns, batch_weights = _weighted_columns(model, weights[:, first])
    inverse = np.linalg.inv(columns @ columns.mT + _RIDGE * np.eye(columns.shape[1]))
    rank = np.rint(columns.shape[1] - _RIDGE * np.trace(inverse, axis1=1, axis2=2))
    variances = np.einsum("kp,jpk->kj", contrasts, inverse @ contrasts.T)
    determined = _RIDGE * variances < _NEGLIGIBLE * np.sum(contrasts**2, axis=1)[:, None]
    information = (determined / variances)[:, pattern]

    coefficients = np.einsum("jpq,qj->pj", inverse[pattern], model.basis.T @ (weights * y))
    residuals = np.sqrt(weights) * (y - model.within_batches(model.basis @ coefficients, weights))
    df = seen.sum(axis=0) - (np.count_nonzero(batch_weights, axis=0) + rank)[pattern]
    group_df = df[None]
    if in_group is not None:
        leverage = np.einsum("jpi,jpi->ij", inverse @ columns, columns)
        leverage += (
            weights[:, first] / np.where(batch_weights > 0, batch_weights, np.inf)[model.batches]
        )
        group_df = (in_group @ (seen[:, first] - leverage)).round(4)[:, pattern]
    effects = contrasts @ coefficients * (information > 0)
    return effects, information, residuals * (df > 0), df, group_df


def _weighted_columns(model: LinearModel, weights: Floats) -> tuple[Floats, Floats]:
    """For each column of `weights`: the basis less its batch means, times the weights' roots; and
    each batch's total weight."""
    columns, roots = np.empty((weights.shape[1], *model.basis.T.shape)), np.sqrt(weights)
    for at, column in enumerate(model.basis.T):
        columns[:, at] = (roots * model.within_batches(column[:, None], weights)).T
    return columns, model.in_batch @ weights


def group_weights(
    values: Floats, model: LinearModel, groups: Ints, gappiness: float
) -> Floats | None:
    """A weight for each sample, low where its group is noisier across all features.

    Pooling the variance of a small, noisy group with that of a large, quiet one gives false calls.
    The groups' variances are estimated by restricted maximum likelihood, as in limma's
    `arrayWeights(var.group =)`, from the first features, which must be a fair sample. They are
    shrunk toward equality as far as chance explains their differences. None stands for no weights.
    """
    no_contrasts = np.empty((0, model.basis.shape[1]))
    fit = fit_linear(values[:, :_WEIGHING_FEATURES], model, no_contrasts, groups=groups)
    usable: Bools = (fit.df > 1) & (fit.squares > 0)
    if usable.sum() < FEWEST_FEATURES:
        return None
    squares, df = membership(groups) @ fit.residuals[:, usable] ** 2, fit.group_df[:, usable]
    surplus = squares / squares.sum(axis=0) - df / df.sum(axis=0)
    z = np.max(np.abs(surplus.sum(axis=1)) / np.sqrt(np.sum(surplus**2, axis=1) + 1e-6))
    if z <= _SIGNIFICANT_Z:
        return None
    variances, group_df = np.ones(len(df)), df.sum(axis=1)
    for _ in range(_REML_STEPS):
        of_features = (1 / variances) @ squares / df.sum(axis=0)
        variances = np.where(group_df > 0, squares @ (1 / of_features) / np.maximum(group_df, 1), 1)
        variances = np.maximum(variances, variances.max() / _MOST_RATIO)

    sizes, pooled = np.bincount(groups), np.average(variances, weights=group_df)
    actual, assumed = (np.add.outer(part / sizes, part / sizes) for part in (variances, pooled))
    shortfall = np.max((actual / assumed)[np.triu_indices(len(sizes), 1)]) - 1
    need = max(gappiness, min(shortfall / _HARMLESS_SHORTFALL - 1, 1))
    strength = need * min(z / _SIGNIFICANT_Z - 1, 1)
    return (pooled / variances)[groups] ** strength if strength > 0 else None
