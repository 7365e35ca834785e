"""The first fill: a Gaussian over the samples, of which each feature is one draw.

The gaps are its conditional means, and fitting and filling take turns. Unlike EM this leaves out
the fills' own variance: with a ridge that would be counted anew in every sweep, which was worse
where features are few. For many samples the covariance is of low rank plus noise.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Protocol, Self

import numpy as np

from eelm_bio._core.arrays import Floats
from eelm_bio._core.splines import even_knots, hats
from eelm_bio._core.subspace import subspace_iteration
from eelm_bio._runtime.threads import Workers, blocks

from .features import Features, offset_gain, row_blocks
from .kernels.linalg import condition_rows, inverse

MAX_FULL_RANK, _RANK = 512, 96  # The covariance of more samples than that has this rank.


class Covariance(Protocol):
    """Between samples. All that depends on whether they are few or many is asked of it."""

    def fill(self, features: Features, workers: Workers) -> None:
        """Fill the gaps, and set the residuals and variances, in place."""

    @property
    def axes(self) -> Floats | None:
        """The components that it describes, or None for all."""

    def damping(self, z: Floats) -> "Damping":
        """How to compare the filled rows `z`."""


def first_fill(features: Features, seed: int, workers: Workers) -> Covariance:
    """Fit the covariance, and fill `features` in place."""
    if features.n_samples <= MAX_FULL_RANK:
        return FullCovariance.fit(features, workers)
    return LowRankCovariance.fit(features, workers, seed)


# Full rank.

_COVARIANCE_RIDGE = 2.0  # Trial. Times the median eigenvalue and samples per feature.
_REFITS, _MOST_REFITS = 150.0, 3  # Trial. Their square, per share of gaps and samples per feature.
_OFFSET_KNOTS, _FEATURES_PER_KNOT = 4, 100
_SAMPLES_FOR_NOISE = 128


@dataclass(frozen=True)
class OffsetBasis:
    """Each sample's offset is a piecewise linear function of a feature's mean."""

    knots: Floats
    usual_sd: float

    @classmethod
    def of(cls, features: Features) -> Self:
        count = min(max(len(features) // _FEATURES_PER_KNOT, 1), _OFFSET_KNOTS)
        return cls(even_knots(features.mean, count), features.usual_sd())

    def __call__(self, features: Features) -> Floats:
        """Features x knots, in the units of `z`."""
        gain = offset_gain(features.sd, self.usual_sd)
        return (hats(features.mean, self.knots) * (gain * ~features.constant)).T


@dataclass(frozen=True)
class FullCovariance:
    """The precision is blind to a feature's mean: adding a constant changes no residual."""

    basis: OffsetBasis
    offsets: Floats
    precision: Floats

    @classmethod
    def fit(cls, features: Features, workers: Workers) -> Self:
        """Fit, and fill `features` in place."""
        n, basis = features.n_samples, OffsetBasis.of(features)
        some = features[np.flatnonzero(~features.fallback | features.fallback.all())]
        m, (outer, inner) = len(some), workers.outer_and_inner(some.z.size)
        weight = some.importance()
        effective = max(round(float(weight.sum() ** 2 / (weight @ weight + 1e-30))), 1)  # Kish's.
        offsets = np.zeros((len(basis.knots), n), np.float32)
        model = cls(basis, offsets, np.zeros((0, 0), np.float32))

        def moments(rows: slice) -> Floats:
            part = some[rows]
            shares = basis(part)
            if len(model.precision):
                model._condition(part, shares, inner, final=False)
            joint = np.hstack([part.z - shares @ model.offsets, shares])
            joint *= np.sqrt(weight[rows])[:, None]
            return joint.T @ joint

        for _ in range(1 + _refits(some)):
            total = sum(outer.map(moments, row_blocks(m, n)), np.zeros((1, 1))) / m
            step = np.linalg.solve(total[n:, n:] + np.eye(len(offsets)) / m, total[n:, :n])
            offsets += step
            covariance = _centred(total[:n, :n] - total[:n, n:] @ step)
            ridge = _ridge(covariance, effective)
            precision = _centred(inverse(covariance + ridge * np.eye(n)))
            model = cls(basis, offsets, precision)
        model.fill(features, workers)
        return model

    def fill(self, features: Features, workers: Workers) -> None:
        outer, inner = workers.outer_and_inner(features.z.size)

        def run(rows: slice) -> None:
            part = features[rows]
            self._condition(part, self.basis(part), inner, final=True)

        outer.map(run, row_blocks(*features.gaps.shape))

    def _condition(self, part: Features, shares: Floats, workers: Workers, *, final: bool) -> None:
        np.matmul(part.z - shares @ self.offsets, self.precision, out=part.residual)
        condition_rows(
            part.z, part.gaps, part.residual, part.variance, self.precision, workers, final=final
        )
        part.recentre(rescale=final)

    @property
    def axes(self) -> None:
        return None

    def damping(self, z: Floats) -> "Damping":
        return Damping.of_gram(z.T @ z / len(z))


def _refits(features: Features) -> int:
    """Few features hold on to their own fills, and so does a sample that has few values."""
    m, n = features.gaps.shape
    for_features = min(np.sqrt(_REFITS * features.gap_share * n / m), _MOST_REFITS)
    emptiest = np.count_nonzero(features.gaps, axis=0).max() / m
    return int(np.ceil(max(for_features, np.log(0.5) / np.log(np.clip(emptiest, 0.1, 0.9)))))


def _ridge(covariance: Floats, n_features: int) -> float:
    """It grows with the covariance's own sampling error. Some of the samples show the noise."""
    step = -(-len(covariance) // _SAMPLES_FOR_NOISE)
    eigenvalues = np.linalg.eigvalsh(covariance[::step, ::step])
    n = len(eigenvalues)
    median = eigenvalues[n - max(min(n - 1, n_features) // 2, 1)]
    ridge = _COVARIANCE_RIDGE * median * len(covariance) / max(n, n_features)
    ridge += 1e-5 * eigenvalues.mean()  # Against rounding.
    return float(ridge) if ridge > 1e-9 else 1.0


def _centred(matrix: Floats) -> Floats:
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    return matrix


# Low rank.

_COMPONENT_THRESHOLD = 6.0  # Trial. A component this many times the noise is half trusted.
_PRIOR_VALUES = 3  # A feature's variance is drawn toward 1 as by this many values.
_LONGEST_STRIDE = 1.8  # Refilling is stable below 2.
_SETTLED = 0.002  # The share of the first error that refilling leaves.


@dataclass(frozen=True)
class LowRankCovariance:
    axes: Floats  # Samples x components, orthonormal.
    eigenvalues: Floats
    noise: float

    @classmethod
    def fit(cls, features: Features, workers: Workers, seed: int) -> Self:
        """Refills the gaps at each step of the iteration, and so fills `features` in place."""
        m, n = features.gaps.shape
        rank, parts = min(_RANK, m, n), row_blocks(m, n)
        weight = features.importance() ** 2
        weight /= max(float(weight.mean()), 1e-30)
        eigenvalues: Floats = np.zeros(rank)
        noise = 1.0

        def multiply(axes: Floats) -> Floats:
            model = cls(axes, eigenvalues, noise)

            def run(rows: slice) -> Floats:
                part = features[rows]
                scores = model._refill(part)
                return part.z.T @ (scores * weight[rows, None])

            # A few blocks at a time, since each product is as tall as there are samples.
            return (
                sum(np.sum(workers.map(run, parts[some]), axis=0) for some in blocks(len(parts), 8))
                / m
            )

        steps = subspace_iteration(multiply, n, rank, seed)
        axes = next(steps)[0]  # The eigenvalues of random axes mean nothing.
        for _ in range(2 + _refills(features)):
            axes, eigenvalues = next(steps)
            # The mean of the eigenvalues left out, or where none are, the median of all.
            rest = (n - eigenvalues.sum()) / max(min(m, n) - rank, 1)
            noise = max(eigenvalues[rank // 2] if m <= 2 * rank else rest, 1e-4)
        model = cls(axes, eigenvalues, noise)
        model.fill(features, workers, refills=1)
        return model

    @property
    def _trust(self) -> Floats:
        threshold = _COMPONENT_THRESHOLD * self.noise
        return (self.eigenvalues**2 / (self.eigenvalues**2 + threshold**2)).astype(np.float32)

    @cached_property
    def _inflation(self) -> Floats:
        """From each sample's residual to its leave-one-out residual, but at most tenfold."""
        return 1 / np.maximum(1 - self.axes**2 @ self._trust, 0.1)

    def _refill(self, part: Features) -> Floats:
        scores = part.z @ self.axes
        np.subtract(part.z, (scores * self._trust) @ self.axes.T, out=part.residual)
        # A gap's old fill holds its new one back by its leverage.
        part.z[:] -= part.residual * part.gaps * np.minimum(self._inflation, _LONGEST_STRIDE)
        part.recentre(rescale=False)
        return scores

    def fill(self, features: Features, workers: Workers, refills: int | None = None) -> None:
        def run(rows: slice) -> None:
            part = features[rows]
            for _ in range(refills or _refills(part)):
                self._refill(part)
            part.residual[:] *= self._inflation * ~part.gaps
            part.recentre(rescale=True)
            squares = np.vecdot(part.residual, part.residual)
            part.variance[:] = ((squares + _PRIOR_VALUES) / (part.n_values + _PRIOR_VALUES))[
                :, None
            ]

        workers.map(run, row_blocks(*features.gaps.shape))

    def damping(self, z: Floats) -> "Damping":
        return Damping.of_components(self.axes, self.eigenvalues, self.noise)


def _refills(features: Features) -> int:
    """Each refill leaves a share of the error about equal to the share of cells missing."""
    return int(np.ceil(np.log(_SETTLED) / np.log(np.clip(features.gap_share, 0.01, 0.7))))


# What features are compared by: correlation, with the leading components damped.

_DAMPING_POWER, _DAMPING_FLOOR = 0.3, 0.1  # Trial.


@dataclass(frozen=True)
class Damping:
    """Undamped, all neighbours would follow the one or two components that every feature has."""

    axes: Floats  # The components that are damped, the leading one last.
    factors: Floats
    low_rank: bool

    @classmethod
    def of_gram(cls, gram: Floats) -> Self:
        n, rank = len(gram), _RANK
        if n > 2 * rank:  # The leading components will do, and cost far less.
            axes, eigenvalues = next(
                islice(subspace_iteration(gram.__matmul__, n, rank, 0), 2, None)
            )
            noise = max((gram.trace() - eigenvalues.sum()) / (n - rank), 0)
            return cls.of_components(axes, eigenvalues, noise)
        eigenvalues, axes = np.linalg.eigh(gram)
        return cls(axes[:, 1:].copy(), _kept(eigenvalues[1:]).astype(np.float32), False)

    @classmethod
    def of_components(cls, axes: Floats, eigenvalues: Floats, noise: float) -> Self:
        kept = np.minimum(_kept(eigenvalues) / _kept(noise), 1)
        return cls(axes, (1 - kept).astype(np.float32), True)

    def directions(self, features: Features) -> Floats:
        """Unit vectors, or zeros for a feature whose correlations mean nothing."""
        scores = features.z @ self.axes * self.factors
        damped = features.z - scores @ self.axes.T if self.low_rank else scores
        lengths = np.sqrt(np.einsum("ji,ji->j", damped, damped) + 1e-20)
        damped *= (~features.fallback / lengths)[:, None]
        return damped


def _kept(eigenvalues: Floats | float) -> Floats:
    return np.power(eigenvalues + _DAMPING_FLOOR, -_DAMPING_POWER)
