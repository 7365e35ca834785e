"""Weighted least squares for each feature on its measured cells alone, as in limma's `lmFit`.

Batches are not columns of the model. Their means are taken out instead, so that thousands of pairs
cost no more than one batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._runtime.threads import blocks

_BLOCK_CELLS = 2**18
# Added to the normal equations, whose eigenvalues lie in 0..1, so that they can be inverted when
# gaps leave a coefficient undetermined. It is far above rounding and far below one sample's share.
_RIDGE = 1e-11
_NEGLIGIBLE = 1e-5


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
    def fits_constant(self) -> bool:
        explained = np.sum(self.basis.sum(axis=0) ** 2) / len(self.basis)
        return self.has_means or bool(explained > 1 - _NEGLIGIBLE)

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

    def without(self, contrasts: Floats) -> Self:
        """The model in which these contrasts, in the basis, are all 0. It is only for fitting."""
        unit = contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)
        sizes, axes = np.linalg.eigh(unit.T @ unit)
        return replace(self, basis=self.basis @ axes[:, sizes < _NEGLIGIBLE**2])

    def within_batches(self, matrix: Floats, weights: Floats | None = None) -> Floats:
        """Less each batch's weighted mean."""
        weights = np.ones((len(matrix), 1)) if weights is None else weights
        totals = self.in_batch @ weights
        means = self.in_batch @ (weights * matrix) / np.where(totals > 0, totals, 1)
        return matrix - (means if len(means) == 1 else means[self.batches])


@dataclass(frozen=True)
class LinearFit:
    """Features are on the last axis."""

    coefficients: Floats
    """Of the model's basis. Where gaps leave them undetermined, the smallest that fit."""
    effects: Floats
    information: Floats
    """The noise's variance over that of each effect; 0 where gaps leave it undetermined."""
    residuals: Floats
    """Times the root of their weights; 0 at gaps."""
    df: Floats
    cell_df: Floats
    """Each measured cell's part of `df`, which is 1 - its leverage. Empty unless asked for."""

    @property
    def squares(self) -> Floats:
        return np.einsum("ij,ij->j", self.residuals, self.residuals)


def fit_linear(
    values: Floats,
    model: LinearModel,
    contrasts: Floats | None = None,
    weights: Floats | None = None,
    precisions: Floats | None = None,
    *,
    cell_df: bool = False,
    advance: Callable[[float], None] = lambda _: None,
) -> LinearFit:
    """`contrasts` has a row for each effect, in the model's basis.

    `weights` are the samples', and `precisions` further weights for each cell.
    """
    contrasts = np.empty((0, model.basis.shape[1])) if contrasts is None else contrasts
    weights = (np.ones(len(values)) if weights is None else weights)[:, None]
    size = max(1, _BLOCK_CELLS // (len(values) * (1 + model.basis.shape[1])))
    parts = []
    for block in blocks(values.shape[1], size):
        own = weights if precisions is None else weights * precisions[:, block]
        parts.append(_fit_block(values[:, block], model, contrasts, own, cell_df))
        advance(values[0, block].size / values.shape[1])
    return LinearFit(*(np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True)))


def _fit_block(
    values: Floats,
    model: LinearModel,
    contrasts: Floats,
    given_weights: Floats,
    with_cell_df: bool,
) -> tuple[Floats, ...]:
    seen = ~np.isnan(values)
    weights = seen * given_weights
    # Measured from one of its own values, a constant feature is exactly 0 throughout.
    origin = np.fmax.reduce(values, axis=0) if model.has_means else 0
    y = model.within_batches(np.where(seen, values - origin, 0), weights)

    # Features with the same gaps, such as all complete ones, share their normal equations.
    packed = np.ascontiguousarray(np.packbits(seen, axis=0).T)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    if given_weights.shape[1] > 1:
        keys = np.arange(len(keys))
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
    cell_df = np.empty((0, len(df)))
    if with_cell_df:
        leverage = np.einsum("jpi,jpi->ij", inverse @ columns, columns)
        leverage += (
            weights[:, first] / np.where(batch_weights > 0, batch_weights, np.inf)[model.batches]
        )
        cell_df = (seen[:, first] - leverage).round(4)[:, pattern]
    effects = contrasts @ coefficients * (information > 0)
    return coefficients, effects, information, residuals * (df > 0), df, cell_df


def _weighted_columns(model: LinearModel, weights: Floats) -> tuple[Floats, Floats]:
    """For each column of `weights`: the basis less its batch means, times the weights' roots; and
    each batch's total weight."""
    columns, roots = np.empty((weights.shape[1], *model.basis.T.shape)), np.sqrt(weights)
    for at, column in enumerate(model.basis.T):
        columns[:, at] = (roots * model.within_batches(column[:, None], weights)).T
    return columns, model.in_batch @ weights
