"""Fit the members to one pool of features, and mix their predictions of MCAR gaps.

The held-out cells set the members' weights, by stacking, and the error bars, by a regression of the
errors' size whose last factor is that of a split conformal interval.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.values import Z_90
from eelm_bio._runtime.threads import Workers, blocks

from .covariance import Covariance, first_fill
from .features import Features
from .members import (
    LACKING,
    FirstFill,
    KernelELM,
    Member,
    Named,
    NewSamples,
    OrderTrend,
    Predictor,
    Query,
    fit_members,
)
from .options import Options

# Evidence that needs no member. A feature with a large sd often owes it to a few cells.
_PRIOR_SLOPES = {"relative_sd": -0.2, "size": 0.0, "side": 0.0}
_LARGEST_RELATIVE_SD = 100  # Unbounded, one feature with an outlier would skew every error bar.
_FALLBACK_SD = 1.35  # Trial. Of a feature with too few values, over the usual feature's.
_BLOCK_CELLS, _BLOCK_FEATURES = 80_000, 8192

Predictors = dict[str, Predictor]


@dataclass(frozen=True)
class Estimates:
    """Filled cells on the working scale."""

    rows: Ints
    samples: Ints
    mean: Floats
    sd: Floats
    fallback: Bools

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __getitem__(self, cells: Ints | Bools) -> Self:
        return type(self)(*(column[cells] for column in vars(self).values()))


@dataclass(frozen=True)
class Answers:
    """Per cell: each member's value in the units of `z`, the evidence, and its feature's scale."""

    values: Named
    evidence: Named
    feature_mean: Floats
    feature_sd: Floats

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            _joined([part.values for part in parts]),
            _joined([part.evidence for part in parts]),
            np.concatenate([part.feature_mean for part in parts]),
            np.concatenate([part.feature_sd for part in parts]),
        )

    def __getitem__(self, cells: Ints | Bools) -> Self:
        return type(self)(
            {name: column[cells] for name, column in self.values.items()},
            {name: column[cells] for name, column in self.evidence.items()},
            self.feature_mean[cells],
            self.feature_sd[cells],
        )


@dataclass(frozen=True)
class Ensemble:
    pool: Features
    usual_sd: float
    options: Options
    covariance: Covariance | None
    members: list[Member]
    weights: dict[str, float]
    error_model: "ErrorModel"
    held_out_errors: Floats  # On the working scale.
    axes: Floats | None = None  # If given, new samples are regressed on these components alone.

    @classmethod
    def fit(
        cls,
        values: Floats,
        positions: Ints,
        held_out: tuple[Ints, Ints],
        trend: Floats | None,
        options: Options,
        workers: Workers,
    ) -> tuple[Self, Predictors]:
        """From features x samples on the working scale. The predictors are for their gaps."""
        rows, which = np.unique(held_out[0], return_inverse=True)
        truth, wanted = values[held_out], np.zeros((len(rows), values.shape[1]), bool)
        wanted[which, held_out[1]] = True
        pool = Features.of(values)
        usual_sd, whole = pool.usual_sd(), pool[rows]
        pool[rows] = Features.of(np.where(wanted, np.nan, values[rows]), usual_sd)
        covariance = None
        if options.method == "auto":
            covariance = first_fill(pool, options.seed, workers)
            covariance.fill(whole, workers)
        hidden, pool[rows] = pool[rows], whole

        members = fit_members(pool, covariance, positions, trend, options)
        weights = {member.name: member.prior_weight for member in members}
        slopes = {name: slope for member in members for name, slope in member.prior_slopes.items()}
        unfitted = ErrorModel.fit({}, np.zeros(0), slopes | _PRIOR_SLOPES)
        ensemble = cls(pool, usual_sd, options, covariance, members, weights, unfitted, truth[:0])
        predictors = ensemble.predictors(None, workers)
        query = Query(hidden, rows, wanted, held_out=True)
        return ensemble._calibrated(predictors, query, truth, workers), predictors

    def without_kernel(self) -> Self:
        """For a few more samples, which are not worth solving every feature's kernel ELM again.

        Until a sample's own values say otherwise, its errors are of about its features' sds.
        """
        if self.covariance is None:
            return self
        members: list[Member] = [first := FirstFill.fit(self.pool, leads=True)]
        members += [member for member in self.members if isinstance(member, OrderTrend)]
        weights = {member.name: member.prior_weight for member in members}
        unfitted = ErrorModel.fit({}, np.zeros(0), first.prior_slopes | {"gaussian_variance": 0})
        kernel = self.members[0]
        axes = (
            kernel.damping.axes
            if isinstance(kernel, KernelELM) and kernel.damping.low_rank
            else None
        )
        return replace(self, members=members, weights=weights, error_model=unfitted, axes=axes)

    def predictors(self, new: NewSamples | None, workers: Workers) -> Predictors:
        return {member.name: member.predictor(self.pool, new, workers) for member in self.members}

    def _calibrated(
        self, predictors: Predictors, query: Query, truth: Floats, workers: Workers
    ) -> Self:
        """With the weights and error bars that suit `truth`, the values of the wanted cells."""
        features, rows = query.features, query.cells[0]

        outer, inner = workers.outer_and_inner(query.wanted.size * self.options.effort)
        query = replace(query, workers=inner)
        parts = outer.map(
            lambda some: self.ask(predictors, query[some]), self.blocks(len(features))
        )
        answers = Answers.joined(parts)
        return self.fitted_to(answers, truth, features.importance()[rows]) if len(rows) else self

    def fitted_to(
        self, answers: Answers, truth: Floats, importance: Floats, *, signed: bool = False
    ) -> Self:
        """Likewise, from the members' answers. If `signed`, a weight may be negative."""
        known = ~np.isnan(_mixed(self.weights, answers.values))
        if not known.any():
            return self
        answers, weights = answers[known], self.weights
        z = (truth[known] - answers.feature_mean) / answers.feature_sd
        if len(weights) > 1:
            weights = _member_weights(answers.values, z, importance[known] ** 2, weights, signed)
        mixed = _mixed(weights, answers.values)
        evidence = answers.evidence | self._general_evidence(mixed, answers.feature_sd)
        return replace(
            self,
            weights=weights,
            error_model=ErrorModel.fit(evidence, mixed - z, self.error_model.prior_slopes),
            held_out_errors=(mixed - z) * answers.feature_sd,
        )

    def estimate(self, predictors: Predictors, query: Query, otherwise: Floats) -> Estimates:
        """`otherwise` stands in, in the units of `z`, where the members have no prediction."""
        rows, samples = query.cells
        return Estimates(
            query.rows[rows], samples, *self.mix(self.ask(predictors, query), otherwise)
        )

    def mix(self, answers: Answers, otherwise: Floats) -> tuple[Floats, Floats, Bools]:
        """Each cell's value and sd on the working scale, and whether it is a fallback."""
        mixed, unit = _mixed(self.weights, answers.values), answers.feature_sd
        fallback, evidence = np.isnan(mixed), answers.evidence | self._general_evidence(mixed, unit)
        mean = answers.feature_mean + unit * np.where(fallback, otherwise, mixed)
        sd = unit * np.where(fallback, _FALLBACK_SD, self.error_model.sd(evidence))
        return mean, sd, fallback

    def blocks(self, n_features: int) -> list[slice]:
        """Enough work to dwarf Python's overhead, and little enough for Ctrl-C."""
        n = self.pool.n_samples
        most = max(_BLOCK_CELLS // n, 128) if n <= 1000 else 160_000 // n
        count = ceil(n_features / max(min(most, _BLOCK_FEATURES) / self.options.effort, 1))
        return blocks(n_features, ceil(n_features / count)) if count else [slice(0, 0)]

    def _general_evidence(self, mixed: Floats, sd: Floats) -> Named:
        return {
            "relative_sd": np.minimum(sd / self.usual_sd, _LARGEST_RELATIVE_SD).astype(np.float32),
            "size": 0.5 + np.abs(mixed),
            "side": np.exp(mixed.clip(-2, 2)),
        }

    def ask(self, predictors: Predictors, query: Query) -> Answers:
        """The members' values are NaN in features with too little to learn from."""
        scale = query.features.mean[query.cells[0]], query.features.sd[query.cells[0]]
        learnable = ~query.features.fallback
        size, rows = len(scale[0]), np.flatnonzero(learnable)
        cells = (
            np.flatnonzero(learnable[query.cells[0]]) if len(rows) < len(learnable) else slice(None)
        )
        values: Named = {name: np.full(size, np.nan, np.float32) for name in predictors}
        evidence: Named = {
            name: np.ones(size, np.float32)
            for member in self.members
            for name in member.prior_slopes
        }
        evidence[LACKING] = np.zeros(size, np.float32)
        query = query[rows] if len(rows) < len(learnable) else query
        for name, predict in predictors.items() if len(rows) else ():
            prediction = predict(query)
            values[name][cells] = prediction.values
            for key, column in prediction.evidence.items():
                evidence[key][cells] = column
        return Answers(values, evidence, *scale)


def _mixed(weights: dict[str, float], values: Named) -> Floats:
    return np.sum([weight * values[name] for name, weight in weights.items()], axis=0)


def _joined(parts: list[Named]) -> Named:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


# The weights.

_PRIOR_CELLS = 50  # Trial. The members' prior weights count as much as this many held-out cells.
_OUTLYING_ERROR = 300.0  # Trial. A squared error this many times the median counts half.


def _member_weights(
    predictions: Named, truth: Floats, importance: Floats, prior: dict[str, float], signed: bool
) -> dict[str, float]:
    """Robust least squares, shrunk toward the `prior` weights; non-negative unless `signed`."""
    solve = np.linalg.solve if signed else _non_negative
    members = np.array([predictions[name] for name in prior])
    weights = expected = np.array(list(prior.values()))
    for _ in range(2):
        squares = (truth - weights @ members) ** 2
        error = squares * importance
        counted = importance / (1 + error / (_OUTLYING_ERROR * np.median(error) + 1e-20))
        ridge = _PRIOR_CELLS * (np.mean(squares * counted) + 1e-12)
        gram = (members * counted) @ members.T + ridge * np.eye(len(members))
        weights = solve(gram, members @ (truth * counted) + ridge * expected)
    return dict(zip(prior, weights.tolist(), strict=True))


def _non_negative(gram: Floats, target: Floats) -> Floats:
    weights = np.linalg.solve(gram, target)
    if weights.min() >= 0:  # As a rule, and importing SciPy's optimisers takes longer than a fill.
        return weights
    from scipy.optimize import nnls

    root = np.linalg.cholesky(gram)
    return nnls(root.T, np.linalg.solve(root, target))[0]


# The error bars.

MIN_CELLS = 10  # Fewer have no 90% quantile.
_COVERAGE, _SLOPE_RIDGE = 0.905, 20.0  # Trial.
# This share of the median error is added before taking logs, and flattens the slopes this much.
_ERROR_FLOOR, _FLOOR_CORRECTION = 0.3, 1.4


@dataclass(frozen=True)
class ErrorModel:
    """The log of an error's sd is linear in the logs of the evidence."""

    prior_slopes: dict[str, float]
    slopes: Floats  # Beyond the prior ones. They hold only from `low` to `high`, as was seen.
    low: Floats
    high: Floats
    factor: float = 1.0

    @classmethod
    def fit(cls, evidence: Named, errors: Floats, prior_slopes: dict[str, float]) -> Self:
        """With few cells, the answer stays near `prior_slopes`."""
        if len(errors) < MIN_CELLS:
            nothing = np.zeros(len(prior_slopes))
            return cls(prior_slopes, nothing, nothing, nothing)
        logs = np.log([evidence[name] for name in prior_slopes])
        low, high = logs.min(axis=1), logs.max(axis=1)
        centred = logs - logs.mean(axis=1, keepdims=True)
        relative = (np.abs(errors) + 1e-6) * np.exp(-np.dot(list(prior_slopes.values()), logs))
        excess = np.log(relative + _ERROR_FLOOR * np.median(relative))
        gram = centred @ centred.T + _SLOPE_RIDGE * np.eye(len(logs))
        slopes = _FLOOR_CORRECTION * np.linalg.solve(gram, centred @ excess)
        relative *= np.exp(-slopes @ logs)
        return cls(prior_slopes, slopes, low, high, conformal_factor(relative))

    def sd(self, evidence: Named) -> Floats:
        total = np.float32(0)
        terms = zip(self.prior_slopes.items(), self.slopes, self.low, self.high, strict=True)
        for (name, prior), slope, low, high in terms:
            logs = np.log(evidence[name], dtype=np.float32)
            total = total + prior * logs + float(slope) * logs.clip(float(low), float(high))
        return self.factor * np.exp(total)


def conformal_factor(relative_errors: Floats) -> float:
    """For the sds to which these are relative. It errs on the wide side when cells are few."""
    rank = min(int(np.ceil(_COVERAGE * (len(relative_errors) + 1))), len(relative_errors)) - 1
    return float(np.partition(relative_errors, rank)[rank]) / Z_90
