"""The predictors that the ensemble mixes.

The default has a kernel ELM on each feature's neighbours, the Gaussian first fill, and a trend
along the features' order. `method="paper"` has one member: EELMimpute as published (Pan, Dong and
Yu), with a ridge by default.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import option
from eelm_bio._runtime.threads import SERIAL, Workers

from .covariance import Covariance, Damping
from .features import Features, row_blocks
from .kernels.kernel_ridge import Dual, Primal, Problems, Solver
from .kernels.neighbors import MOST_NEIGHBORS, NeighborIndex
from .kernels.paper import PairwisePearson, train_and_predict
from .kernels.trend import order_trend
from .options import Options

_KERNEL_LEAST_SAMPLES = 7  # With fewer, any similarity is chance.

Named = dict[str, Floats]
LACKING = "lacking"  # Evidence on a new sample: the share of the neighbours that it lacks.


def fit_members(
    pool: Features,
    covariance: Covariance | None,
    positions: Ints,
    trend: Floats | None,
    options: Options,
) -> "list[Member]":
    """`covariance` has made the first fill of `pool`; the paper's method has none.

    `trend` is given where the pool's features, at these `positions`, are not in a row.
    """
    if covariance is None:
        return [SubspaceELMs.fit(pool, options)]
    leads = pool.n_samples < _KERNEL_LEAST_SAMPLES
    others: list[Member] = [FirstFill.fit(pool, leads=leads), OrderTrend.fit(pool, trend)]
    return others if leads else [KernelELM.fit(pool, covariance, positions, options), *others]


@dataclass(frozen=True)
class NewSamples:
    """Pool x samples that the fit has not seen, in the units of the pool's `z`."""

    z: Floats  # NaN at the gaps.
    first_fill: Floats
    residual: Floats


@dataclass(frozen=True)
class Query:
    """`features` are the pool's `rows`, less some cells if `held_out`."""

    features: Features
    rows: Ints
    wanted: Bools  # Features x the training samples, or x the new samples.
    held_out: bool = False
    workers: Workers = SERIAL  # For the kernels.

    def __getitem__(self, some: slice | Ints) -> Self:
        return replace(
            self, features=self.features[some], rows=self.rows[some], wanted=self.wanted[some]
        )

    @cached_property
    def _places(self) -> Ints:
        return np.flatnonzero(self.wanted)

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        places = self._places
        rows = places // self.wanted.shape[1]  # Five times as quick as `np.divmod` or `np.nonzero`.
        return rows, places - rows * self.wanted.shape[1]

    def at_cells(self, matrix: Floats) -> Floats:
        """`matrix[wanted]`, in a third of the time."""
        return matrix.take(self._places)


@dataclass(frozen=True)
class MemberPrediction:
    """Per wanted cell, row by row. `values` are in the units of `z`, or NaN if there is none."""

    values: Floats
    # Positive quantities, on whose logs the log of the ensemble's error is regressed.
    evidence: dict[str, Floats] = field(default_factory=dict)


Predictor = Callable[[Query], MemberPrediction]


class Member(Protocol):
    """It holds plain arrays, so that it can be pickled. Its predictors hold the kernels' own."""

    name: ClassVar[str]

    @property
    def prior_weight(self) -> float:
        """Before the held-out cells have had their say."""

    @property
    def prior_slopes(self) -> dict[str, float]:
        """Likewise, the slope of each of its pieces of evidence."""

    def predictor(self, pool: Features, new: NewSamples | None, workers: Workers) -> Predictor:
        """For the training samples' gaps, or for those of `new`."""


# Trial, all of the kernel ELM's constants. Further neighbours or candidates gain under 0.2%. Among
# few values many features look alike by chance, so the candidates grow with the values' square.
_NEIGHBORS_PER_VALUE, _CANDIDATES = 4, 16
# A neighbour's similarity falls by exp(-penalty) from the lowest feature to the highest.
_MEAN_PENALTY, _SD_PENALTY = 1.1, 2.0
_RANK_STEPS = 16  # Ranks of means and sds are interpolated between this many quantiles.
# The ridge at a similarity of 1, its power, and the similarities beyond which it is constant.
_RIDGE, _RIDGE_POWER, _RIDGE_SIMILARITIES = 0.055, -0.6, (0.02, 20.0)
_PRIOR_CELLS = 3  # A sample's noise is drawn toward the usual one as by this many cells.
_SHARED_COMPONENTS = 48  # They stand for the kernel's shared term in the primal form.


@dataclass(frozen=True)
class KernelELM:
    """One kernel ELM per feature, on its neighbours: the limit of many subspace ELMs."""

    name: ClassVar[str] = "kernel_elm"
    prior_weight: ClassVar[float] = 0.85
    prior_slopes: ClassVar[dict[str, float]] = {
        "kernel_variance": 0.5,
        "misfit": 0.4,
        "similarity": 0,
        "disagreement": 0,
    }

    damping: Damping
    positions: Ints
    mean_quantiles: Floats
    sd_quantiles: Floats
    sample_noise: Floats  # Relative to the mean over the samples.
    n_neighbors: int
    seed: int

    @classmethod
    def fit(cls, pool: Features, covariance: Covariance, positions: Ints, options: Options) -> Self:
        squares = np.einsum("ji,ji->i", pool.residual, pool.residual)
        counts = len(pool) - np.count_nonzero(pool.gaps, axis=0)
        usual = squares.mean() / len(pool)
        noise = (squares + _PRIOR_CELLS * usual + 1e-12) / (counts + _PRIOR_CELLS)
        steps = np.linspace(0, len(pool) - 1, _RANK_STEPS).round().astype(int)
        return cls(
            covariance.damping(pool.z),
            positions,
            np.sort(pool.mean)[steps],
            np.sort(pool.sd)[steps],
            (noise / noise.mean()).astype(np.float32),
            min(options.n_neighbors, MOST_NEIGHBORS),
            options.seed,
        )

    def _profiles(self, features: Features) -> Floats:
        ranks = np.linspace(0, 1, _RANK_STEPS)
        mean = _MEAN_PENALTY * np.interp(features.mean, self.mean_quantiles, ranks)
        sd = _SD_PENALTY * np.interp(features.sd, self.sd_quantiles, ranks)
        traits = np.exp([mean, -mean, sd, -sd], dtype=np.float32)
        return np.hstack([self.damping.directions(features), traits.T])

    def _noise(self, features: Features, ridge: Floats) -> Floats:
        """A value that the first fill could not predict is trusted less."""
        surprise = np.square(features.residual) / self.sample_noise
        mean = (np.einsum("ji->j", surprise) + 1e-12) / features.n_values.astype(np.float32)
        return (surprise / mean[:, None] + 1) * (ridge[:, None] / 2 * self.sample_noise)

    def _effort(self, features: Features) -> tuple[Ints, Ints]:
        """How many neighbours each feature's values can make use of, among how many candidates."""
        most, values = self.n_neighbors, features.n_values
        return np.minimum(_NEIGHBORS_PER_VALUE * values, most), _CANDIDATES * values**2

    def _solver(self, pool: Features, z: Floats) -> Solver:
        """Whichever takes fewer multiplications."""
        n, axes = pool.n_samples, self.damping.axes[:, -_SHARED_COMPONENTS:]
        neighbors = min(self.n_neighbors, len(pool))
        if Dual.cost(n, pool.n_values, neighbors) <= Primal.cost(n, axes.shape[1], neighbors):
            return Dual(z, n)
        return Primal(z, axes, self.seed)

    def predictor(self, pool: Features, new: NewSamples | None, workers: Workers) -> Predictor:
        n = pool.n_samples
        outer, _ = workers.outer_and_inner(pool.z.size)
        parts = outer.map(lambda rows: self._profiles(pool[rows]), row_blocks(len(pool), n))
        index = NeighborIndex(np.vstack(parts), pool.gaps, self.positions)
        z = pool.z if new is None else np.hstack([pool.z, new.first_fill])
        solver = self._solver(pool, z)
        lacks = pool.gaps if new is None else np.isnan(new.z)

        def predict(query: Query) -> MemberPrediction:
            features, (rows, samples) = query.features, query.cells
            profiles = self._profiles(features) if query.held_out else None
            near = index.nearest(query.rows, *self._effort(features), profiles, query.workers)
            similarity = np.clip(near.similarity, *_RIDGE_SIMILARITIES)
            ridge = (_RIDGE * similarity**_RIDGE_POWER).astype(np.float32)
            if new is None:
                wanted, first = query.wanted, query.at_cells(features.z)
                own_noise: Floats = ridge[rows] * self.sample_noise[samples]
            else:
                wanted, first = (
                    np.pad(query.wanted, ((0, 0), (n, 0))),
                    new.first_fill[query.rows[rows], samples],
                )
                own_noise = ridge[rows]
            noise = self._noise(features, ridge)
            fit = solver(
                Problems(query.rows, features.z, features.gaps, noise, wanted, near), query.workers
            )
            # The small terms keep the logs of evidence that is near 0 from counting much.
            evidence = {
                "kernel_variance": np.maximum(fit.variance, 0) + own_noise,
                "misfit": ((np.maximum(fit.misfit, 0) + 1) / (features.n_values + 1))[rows],
                "similarity": near.similarity[rows] + 0.01,
                "disagreement": np.abs(fit.mean - first) + 0.1,
            }
            if new is not None:
                lacking = np.einsum("jk,jks->js", near.weights**2, lacks[near.indices])
                evidence[LACKING] = lacking[rows, samples]
                evidence["kernel_variance"] += _lost_variance(query, evidence)
            return MemberPrediction(fit.mean, evidence)

        return predict


def _lost_variance(query: Query, evidence: Named) -> Floats:
    """Where a new sample lacks the neighbours, the kernel is no better than the first fill."""
    features, rows, share = query.features, query.cells[0], evidence[LACKING]
    first = (np.square(features.residual) * ~features.gaps).sum(axis=1) / features.n_values
    return share * np.maximum(first[rows] / evidence["misfit"] - evidence["kernel_variance"], 0)


@dataclass(frozen=True)
class FirstFill:
    """The Gaussian's own prediction."""

    name: ClassVar[str] = "gaussian"

    leads: bool  # For want of the kernel ELM.
    sample_values: Floats  # The share of the features that each sample has.

    @classmethod
    def fit(cls, pool: Features, *, leads: bool) -> Self:
        shares = 1 - np.count_nonzero(pool.gaps, axis=0) / (len(pool) + 1)
        return cls(leads, shares.astype(np.float32))

    @property
    def prior_weight(self) -> float:
        return 1.0 if self.leads else 0.15

    @property
    def prior_slopes(self) -> dict[str, float]:
        # In a sample with few values, whatever a gap is predicted from is mostly filled too.
        slopes = {"gaussian_variance": 0.5 * self.leads, "sample_values": -0.1}
        return slopes | {"gaussian_misfit": 0.4} if self.leads else slopes

    def predictor(self, pool: Features, new: NewSamples | None, workers: Workers) -> Predictor:
        def predict(query: Query) -> MemberPrediction:
            features, (rows, samples) = query.features, query.cells
            if new is None:
                values, variance = map(query.at_cells, (features.z, features.variance))
                # Filled cells add nothing to a sample's fitted variance.
                variance = variance / self.sample_values[samples]
            else:
                values = new.first_fill[query.rows[rows], samples]
                variance = np.median(features.variance, axis=1)[rows]
            evidence = {
                "gaussian_variance": variance + 1e-6,
                "sample_values": self.sample_values[samples]
                if new is None
                else np.ones(len(rows), np.float32),
            }
            if self.leads:
                misfit = np.sum(features.residual**2 / (features.variance + 1e-6), axis=1)
                evidence["gaussian_misfit"] = ((misfit + 1) / (features.n_values + 1))[rows]
            return MemberPrediction(values, evidence)

        return predict


@dataclass(frozen=True)
class OrderTrend:
    """What the first fill missed, from the features listed next to this one.

    Spots printed side by side share smudges, probes sorted by position share a region, and points
    of a spectrum share a peak. Where the order of the features means nothing, this is near zero.
    """

    name: ClassVar[str] = "order_trend"
    prior_weight: ClassVar[float] = 0.8
    prior_slopes: ClassVar[dict[str, float]] = {}

    trend: Floats  # On the working scale.

    @classmethod
    def fit(cls, pool: Features, trend: Floats | None) -> Self:
        return cls(order_trend(pool.residual, pool.sd, pooled=True) if trend is None else trend)

    def predictor(self, pool: Features, new: NewSamples | None, workers: Workers) -> Predictor:
        # A pool that is only part of the matrix still has its features in their order.
        trend = self.trend if new is None else order_trend(new.residual, pool.sd, pooled=False)

        def predict(query: Query) -> MemberPrediction:
            rows = query.cells[0]
            return MemberPrediction(query.at_cells(trend[query.rows]) / query.features.sd[rows])

        return predict


# Single precision will do only while the ridge, per sample, stands clear of its rounding.
_LEAST_RIDGE_FOR_SINGLE = 2e-5


@dataclass(frozen=True)
class SubspaceELMs:
    """The paper's ensemble: many small ELMs, each on a few of the neighbours."""

    name: ClassVar[str] = "subspace_elms"
    prior_weight: ClassVar[float] = 1.0
    prior_slopes: ClassVar[dict[str, float]] = {"scatter": 0, "few_models": 0, "unexplained": 0}

    options: Options
    picks: Floats
    weights: Floats

    @classmethod
    def fit(cls, pool: Features, options: Options) -> Self:
        n_weights = options.n_models * options.n_hidden * (options.subspace_size + 1)
        remedy = f"Lower {option('n_models')} or {option('n_hidden')}."
        require_memory(24 * n_weights, "Drawing the ELMs' weights", remedy)
        picks, weights = draw_models(options)
        single = options.ridge >= _LEAST_RIDGE_FOR_SINGLE * pool.n_samples
        return cls(options, picks, weights.astype(np.float32 if single else np.float64))

    def predictor(self, pool: Features, new: NewSamples | None, workers: Workers) -> Predictor:
        options, n, pearson = self.options, pool.n_samples, PairwisePearson(pool)
        z = np.where(pool.gaps, np.nan, pool.z)
        low, high = np.fmin.reduce(z, axis=1)[:, None], np.fmax.reduce(z, axis=1)[:, None]
        z = z if new is None else np.hstack([z, new.z])
        scaled = (z - (low + high) / 2) / np.maximum((high - low) / 2, 1e-6)
        inputs = np.clip(scaled, -1e6, 1e6).astype(np.float32, "C")

        def predict(query: Query) -> MemberPrediction:
            features, rows = query.features, query.cells[0]
            neighbors, counts, best = pearson.nearest(features, query.rows, options.n_neighbors)
            # The literal method has no intercept, so it must see the values with their mean.
            offset = (features.mean / features.sd)[:, None] * (options.ridge == 0)
            targets = np.where(features.gaps, np.nan, features.z + offset).astype(
                self.weights.dtype
            )
            wanted = query.wanted if new is None else np.pad(query.wanted, ((0, 0), (n, 0)))
            sums = train_and_predict(
                inputs, targets, wanted, neighbors, counts, self.picks, self.weights, options.ridge
            )
            # Eq. 5, over the models whose inputs are present. A cell that has none gets NaN.
            usable = np.where(sums[0] > 0, sums[0], np.nan)
            mean = sums[1] / usable
            # The small terms keep the logs of evidence that is near 0 from counting much.
            evidence = {
                "scatter": np.sqrt(np.maximum(sums[2] / usable - mean**2, 0)) + 0.05,
                "few_models": 1 + 10 / usable,
                "unexplained": 1.02 - best[rows] ** 2,
            }
            return MemberPrediction(mean - offset[rows, 0], evidence)

        return predict


def draw_models(options: Options) -> tuple[Floats, Floats]:
    """Uniform draws that pick each model's subspace, and its hidden weights with the bias last.

    Every feature uses the same draws on its own neighbours, so no result depends on the blocks.
    """
    rng, inputs = np.random.default_rng(options.seed), options.subspace_size
    picks = rng.random((options.n_models, inputs))
    return picks, rng.uniform(-1, 1, (options.n_hidden, inputs + 1, options.n_models))
