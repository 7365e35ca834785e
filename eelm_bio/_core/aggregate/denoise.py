"""A completed matrix of rolled-up values, each drawn toward the rest as far as its error allows.

This is multivariate adaptive shrinkage (Urbut et al. 2019), over the runs and with no labels. A
protein's true values are its mean, plus the patterns that many proteins follow, plus a part of its
own. The sizes of those two parts come from a mixture that is fitted to all proteins.
"""

import numpy as np
from scipy.special import softmax

from eelm_bio._core.arrays import Bools, Floats, Ints, median, row_medians
from eelm_bio._core.order import content_order
from eelm_bio._runtime.threads import Workers, blocks

# The sds of a protein's two parts, over the median standard error.
_SHARED_SDS = np.array([0, 0.5, 1, 2, 4, 8, 16, 64])
_OWN_SDS = np.array([0.1, 0.35, 0.7, 1, 1.4, 2, 2.8, 4, 5.6, 8, 16, 32, 128])
_MOST_PATTERNS, _FITTED_PROTEINS, _EM_STEPS = 6, 3000, 100
_BLOCK_CELLS = 2**15
_NEGLIGIBLE = 1e-4


def denoised(
    values: Floats, sd: Floats, measured: Bools, workers: Workers
) -> tuple[Floats, Floats]:
    """The posterior means and sds. Matrices are runs by proteins, on a scale where errors add.

    `sd` is the standard error of a `measured` cell, and else the fill's. A fill informs the others,
    but is a posterior mean already: to use its new one would undo what its gap says.
    """
    loadings = row_medians(values - values.mean(axis=0))[:, None]
    means, unit = np.mean(values - loadings, axis=0), max(median(sd[measured]), 1e-9)
    deviations, variances = (values - loadings - means) / unit, (sd / unit) ** 2
    fitted = content_order(np.where(measured, values, np.nan))[1][:_FITTED_PROTEINS]
    patterns = _patterns(deviations[:, fitted], variances[:, fitted])

    def mixture(proteins: Ints | slice) -> _Mixture:
        return _Mixture(deviations.T[proteins], variances.T[proteins], patterns)

    size = max(_BLOCK_CELLS // (len(values) + _MOST_PATTERNS**2), 1)
    parts = workers.map(
        lambda some: mixture(fitted[some]).log_likelihoods(), blocks(len(fitted), size)
    )
    likelihoods = softmax(np.hstack(parts), axis=0)
    shares = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(_EM_STEPS):  # A made-up protein, spread over all kinds, keeps rare ones open.
        shares = shares * (likelihoods @ (1 / (shares @ likelihoods))) + 1 / len(shares)
        shares /= shares.sum()

    parts = workers.map(lambda some: mixture(some).posterior(shares), blocks(len(means), size))
    moved, spread = np.concatenate(parts, axis=-1)
    return values + unit * moved, unit * spread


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

    def __init__(self, deviations: Floats, variances: Floats, patterns: Floats) -> None:
        self.deviations, self.variances, self.patterns = deviations, variances, patterns
        self.products = (patterns[:, :, None] * patterns[:, None]).reshape(len(patterns), -1)
        self.diagonals = [self._projected(1 / (variances + own**2)) for own in _OWN_SDS]

    def log_likelihoods(self) -> Floats:
        """Kinds by proteins."""
        rows = []
        for weights, total, _, centred, sizes, _, scores in self.diagonals:
            rest = np.log(weights).sum(axis=1) - np.log(total) - np.sum(weights * centred**2, 1)
            shared = _SHARED_SDS[:, None, None] ** 2
            gain = shared * scores**2 / (1 + shared * sizes) - np.log1p(shared * sizes)
            rows.append((rest + gain.sum(axis=2)) / 2)
        return np.vstack(rows)

    def posterior(self, shares: Floats) -> Floats:
        """How far each cell moves, and its sd, each as runs by proteins."""
        chances = softmax(self.log_likelihoods() + np.log(shares)[:, None], axis=0)
        by_diagonal = chances.reshape(-1, len(_SHARED_SDS), chances.shape[1])
        moved, squares = np.zeros((2, *self.deviations.shape))
        for diagonal, chance in zip(self.diagonals, by_diagonal, strict=True):
            some = np.flatnonzero(chance.sum(axis=0) > _NEGLIGIBLE)
            weights, total, mean, centred, sizes, axes, scores = (x[some] for x in diagonal)
            error = self.variances[some]
            share, along = error * weights, (self.patterns - mean[:, None]) @ axes
            # The last axis is for the sizes of the shared part.
            spread = _SHARED_SDS**2 / (1 + _SHARED_SDS**2 * sizes[..., None])
            move = share[..., None] * (along @ (spread * scores[..., None]) - centred[..., None])
            chance = chance.T[some, :, None]
            weight, unknown = chance.sum(axis=1), (along**2 @ (spread @ chance))[..., 0]
            moved[some] += (move @ chance)[..., 0]
            squares[some] += (move**2 @ chance)[..., 0] + weight * error * (1 - share)
            squares[some] += share**2 * (weight / total[:, None] + unknown)
        return np.array([moved.T, np.sqrt(np.maximum(squares - moved**2, 0)).T])

    def _projected(self, weights: Floats) -> tuple[Floats, ...]:
        """The weights and their total; the patterns' means; the deviations less theirs; and the
        patterns' information as eigenvalues and axes, with the deviations' scores on those."""
        deviations, rank = self.deviations, self.patterns.shape[1]
        total = weights.sum(axis=1)
        mean = weights @ self.patterns / total[:, None]
        centred = deviations - (np.sum(weights * deviations, axis=1) / total)[:, None]
        information = (weights @ self.products).reshape(-1, rank, rank)
        information -= total[:, None, None] * mean[:, :, None] * mean[:, None]
        sizes, axes = np.linalg.eigh(information)
        scores = np.einsum("jp,jpq->jq", (weights * centred) @ self.patterns, axes)
        return weights, total, mean, centred, np.maximum(sizes, 0), axes, scores
