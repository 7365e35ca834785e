"""A completed matrix of rolled-up values, each drawn toward the rest as far as its error allows.

This is multivariate adaptive shrinkage (Urbut et al. 2019), over the runs and with no labels. A
protein's true values are its mean, plus the patterns that many proteins follow, plus a part of its
own. The sizes of those two parts come from a mixture that is fitted to all proteins, and so does a
factor on the errors, since a few proteins are measured far worse than their precursors suggest.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.special import softmax

from eelm_bio._core.arrays import Bools, Floats, Ints, median, row_medians
from eelm_bio._core.order import content_order
from eelm_bio._runtime.threads import blocks

# The sds of a protein's two parts, over the median standard error; and the factors on its errors.
_SHARED_SDS, _OWN_SDS = np.array([0, 0.5, 1, 2, 4, 8, 16]), np.array([0.1, 0.5, 1, 2, 4, 8, 32])
_ERROR_FACTORS = (1, 4, 16)
_MOST_PATTERNS, _FITTED_PROTEINS, _EM_STEPS = 6, 3000, 100
_BLOCK_CELLS = 2**18
_NEGLIGIBLE = 1e-4


def denoised(values: Floats, sd: Floats, measured: Bools) -> tuple[Floats, Floats]:
    """The posterior means and sds. Matrices are runs by proteins, on a scale where errors add.

    `sd` is the standard error of a `measured` cell, and else the fill's.
    """
    loadings = row_medians(values - values.mean(axis=0))[:, None]
    means, unit = np.mean(values - loadings, axis=0), max(median(sd[measured]), 1e-9)
    deviations, variances = (values - loadings - means) / unit, (sd / unit) ** 2
    fitted = content_order(np.where(measured, values, np.nan))[1][:_FITTED_PROTEINS]
    patterns = _patterns(deviations[:, fitted], variances[:, fitted])

    def mixture(proteins: Ints | slice) -> _Mixture:
        return _Mixture(
            deviations.T[proteins], variances.T[proteins], measured.T[proteins], patterns
        )

    likelihoods = softmax(mixture(fitted).log_likelihoods(), axis=0)
    shares = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(_EM_STEPS):  # A made-up protein, spread over all kinds, keeps rare ones open.
        shares = shares * (likelihoods @ (1 / (shares @ likelihoods))) + 1 / len(shares)
        shares /= shares.sum()

    moved, spread = np.empty((2, *values.shape))
    for block in blocks(values.shape[1], max(_BLOCK_CELLS // len(values), 1)):
        moved[:, block], spread[:, block] = mixture(block).posterior(shares)
    # A fill is an estimate already, and no further evidence that would narrow its interval.
    return values + unit * moved, np.where(measured, unit * spread, np.hypot(sd, unit * moved))


def _patterns(deviations: Floats, variances: Floats) -> Floats:
    """Runs by the principal components that stand above the rest; their variance is 1 in a run."""
    scaled = deviations / np.sqrt(np.mean(variances + deviations**2, axis=0) + 1e-12)
    axes, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    excess = np.maximum(sizes**2 - median(sizes[: max(len(sizes) - 1, 1)] ** 2), 0)[:_MOST_PATTERNS]
    return axes[:, : len(excess)] * np.sqrt(excess * len(axes) / max(excess.sum(), 1e-99))


class _Mixture:
    """Some proteins under each kind of covariance. Matrices are proteins by runs.

    A kind's covariance is a diagonal plus a low rank, so Woodbury's identity inverts it. The
    protein's mean is free, and is projected out.
    """

    def __init__(
        self, deviations: Floats, variances: Floats, measured: Bools, patterns: Floats
    ) -> None:
        self.deviations, self.variances, self.measured = deviations, variances, measured
        self.patterns = patterns
        self.products = (patterns[:, :, None] * patterns[:, None]).reshape(len(patterns), -1)

    def log_likelihoods(self) -> Floats:
        """Kinds by proteins."""
        rows = []
        for _, weights in self._diagonals():
            total, _, centred, sizes, _, scores = self._projected(weights, slice(None))
            rest = np.log(weights).sum(axis=1) - np.log(total) - np.sum(weights * centred**2, 1)
            for shared in _SHARED_SDS**2:
                gain = shared * scores**2 / (1 + shared * sizes) - np.log1p(shared * sizes)
                rows.append((rest + gain.sum(axis=1)) / 2)
        return np.array(rows)

    def posterior(self, shares: Floats) -> tuple[Floats, Floats]:
        """Runs by proteins: how far each cell moves, and its sd."""
        chances = softmax(self.log_likelihoods() + np.log(shares)[:, None], axis=0)
        by_diagonal = chances.reshape(-1, len(_SHARED_SDS), chances.shape[1])
        moved, squares = np.zeros((2, *self.deviations.shape))
        for (errors, weights), chance in zip(self._diagonals(), by_diagonal, strict=True):
            some = np.flatnonzero(chance.sum(axis=0) > _NEGLIGIBLE)
            total, mean, centred, sizes, axes, scores = self._projected(weights, some)
            error, share = errors[some], (errors * weights)[some]
            along = (self.patterns - mean[:, None]) @ axes
            for shared, weight in zip(_SHARED_SDS**2, chance[:, some, None], strict=True):
                spread = shared / (1 + shared * sizes)
                move = share * ((along @ (spread * scores)[..., None])[..., 0] - centred)
                unknown = 1 / total[:, None] + (along**2 @ spread[..., None])[..., 0]
                moved[some] += weight * move
                squares[some] += weight * (move**2 + error * (1 - share) + share**2 * unknown)
        return moved.T, np.sqrt(np.maximum(squares - moved**2, 0)).T

    def _diagonals(self) -> Iterator[tuple[Floats, Floats]]:
        """The cells' error variances, and the inverse of those with the protein's own part."""
        for factor, own in product(_ERROR_FACTORS, _OWN_SDS):
            errors = np.where(self.measured, factor * self.variances, self.variances)
            yield errors, 1 / (errors + own**2)

    def _projected(self, weights: Floats, some: Ints | slice) -> tuple[Floats, ...]:
        """The total weight; the patterns' means; the deviations less theirs; and the patterns'
        information as eigenvalues and axes, with the deviations' scores on those."""
        weights, deviations, rank = weights[some], self.deviations[some], self.patterns.shape[1]
        total = weights.sum(axis=1)
        mean = weights @ self.patterns / total[:, None]
        centred = deviations - (np.sum(weights * deviations, axis=1) / total)[:, None]
        information = (weights @ self.products).reshape(-1, rank, rank)
        information -= total[:, None, None] * mean[:, :, None] * mean[:, None]
        sizes, axes = np.linalg.eigh(information)
        scores = np.einsum("jp,jpq->jq", (weights * centred) @ self.patterns, axes)
        return total, mean, centred, np.maximum(sizes, 0), axes, scores
