"""The first fill of a new sample: a ridge regression on the training samples.

Turned around, it is a ridge regression of each feature that the sample lacks on those that it has.
So the training samples can each be left out in closed form, to see how well that goes.
"""

from dataclasses import dataclass

import numpy as np

from eelm_bio._core.arrays import Floats, Ints

from .covariance import OffsetBasis
from .features import Features

_LEAST_LIMIT = 10  # In sds.
# A ridge of r per training sample says that the noise has r times the variance of the signal.
_RIDGES = np.geomspace(1e-3, 1e3, 25)
# The training samples explain an offset like their own, and show which features share it. Between
# these multiples of theirs it becomes another cohort's,
_FOREIGN_OFFSETS = 3, 6
_OFFSET_SIZES = 0.3, 3.0  # which may be this many times the signal, and must not be shrunk away.
_FEATURES_TO_CHOOSE_RIDGE = 100


class SampleRegression:
    """Over the features that a sample has. `axes` are the training samples' components, if few."""

    def __init__(self, pool: Features, axes: Floats | None) -> None:
        self.pool, self.axes = pool, axes
        scores = pool.z if axes is None else pool.z @ axes
        offsets = OffsetBasis.of(pool)(pool) * np.sqrt(pool.n_samples)
        self.n_scores, self.ridges = scores.shape[1], _RIDGES * pool.n_samples
        self.root_weights = np.sqrt(pool.importance(), dtype=float)
        self.inputs = np.hstack([scores, offsets]).astype(float)
        self.weighted = self.inputs * self.root_weights[:, None]
        self._gram = self.weighted.T @ self.weighted
        # Beyond what a training sample can reach, a value is a typo or the sample has failed.
        self.limit = max(2 * np.sqrt(pool.n_samples), _LEAST_LIMIT)

    def fit(self, z: Floats) -> "SampleFit":
        """The sample's own values choose its ridge, by their marginal likelihood."""
        gaps, k = np.isnan(z), self.n_scores
        values = np.where(gaps, 0, z.clip(-self.limit, self.limit)) * self.root_weights
        mostly_gaps = gaps.mean() > 0.5
        rows = self.weighted[~gaps if mostly_gaps else gaps]
        gram = rows.T @ rows if mostly_gaps else self._gram - rows.T @ rows
        pull, sizes = values @ self.weighted, np.ones(len(gram))
        usual = np.sqrt(np.sum(gram[:k, k:] ** 2, axis=0) / self.pool.n_samples)
        multiple = np.max(np.abs(pull[k:]) / (usual + 1e-3))
        sizes[k:] = np.interp(multiple, _FOREIGN_OFFSETS, _OFFSET_SIZES)

        eigenvalues, vectors = np.linalg.eigh(gram * np.outer(sizes, sizes))
        vectors *= sizes[:, None]
        projected = pull @ vectors
        shrinkage = 1 / (np.maximum(eigenvalues, 0) + self.ridges[:, None])
        # Minus twice the log of the marginal likelihood, at the best variance of the noise.
        unexplained = np.maximum(values @ values - shrinkage @ projected**2, 0)
        # One more value of pure noise keeps a sample with next to none from being fitted exactly.
        cost = (np.count_nonzero(self.root_weights[~gaps]) + 1) * np.log(unexplained + 1)
        best = shrinkage[np.argmin(cost - np.log(shrinkage * self.ridges[:, None]).sum(axis=1))]
        return SampleFit(self, values, gram, pull, vectors, best, vectors @ (best * projected))


@dataclass(frozen=True)
class SampleFit:
    regression: SampleRegression
    values: Floats  # Weighted.
    gram: Floats
    pull: Floats
    vectors: Floats  # Of the Gram matrix,
    shrinkage: Floats  # and the eigenvalues of its ridged inverse.
    coefficients: Floats

    def fitted(self, folds: list[Ints]) -> Floats:
        """The fitted values, and then those without each fold of the sample's cells."""
        solutions = [self.coefficients]
        for rows in folds:  # Woodbury's identity takes their rows out of the regression.
            inputs = self.regression.weighted[rows]
            scores, missed = inputs @ self.vectors, self.values[rows] - inputs @ self.coefficients
            unseen = np.linalg.solve(np.eye(len(rows)) - scores * self.shrinkage @ scores.T, missed)
            solutions.append(
                self.coefficients - self.vectors @ (self.shrinkage * (unseen @ scores))
            )
        return self.regression.inputs @ np.transpose(solutions)

    def cross_validated(self, rows: Ints) -> tuple[Floats, Floats, Floats]:
        """Of some gaps: `z` without another cohort's offset, its variance, and that offset.

        The variance is that of the training samples' errors, had each lacked what this one does,
        and the ridge is the one that suits these features.
        """
        regression, pool, k = self.regression, self.regression.pool, self.regression.n_scores
        eigenvalues, turns = np.linalg.eigh(self.gram[:k, :k])
        vectors = turns if regression.axes is None else regression.axes @ turns
        vectors, n = vectors.astype(np.float32), pool.n_samples
        shrinkage = 1 / (np.maximum(eigenvalues, 0) + regression.ridges[::2, None])
        kept = 1 - regression.ridges[::2, None] * shrinkage
        # The features' means are learnt from the training samples too.
        free = np.maximum(1 - 1 / n - kept @ vectors.T**2, 1e-4).astype(np.float32)

        def variances(some: Ints, ridge: int) -> Floats:
            z = pool.z[some]
            errors = (z - (z @ vectors * kept[ridge].astype(np.float32)) @ vectors.T) / free[ridge]
            return np.vecdot(errors, errors * ~pool.gaps[some]) / pool.n_values[some]

        some = rows[:: -(-len(rows) // _FEATURES_TO_CHOOSE_RIDGE)]
        best = int(np.argmin([variances(some, ridge).sum() for ridge in range(len(kept))]))
        pull = self.pull[:k] - self.gram[:k, k:] @ self.coefficients[k:]
        z = regression.inputs[rows, :k] @ (turns @ (shrinkage[best] * (pull @ turns)))
        return z, variances(rows, best), regression.inputs[rows, k:] @ self.coefficients[k:]
