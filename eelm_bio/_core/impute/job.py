"""The steps of an imputation: EELMimpute (Pan, Dong and Yu), and our default in its frame.

1. `Plan.of` surveys the matrix, leaves out the samples that fail QC, and settles the `Job`.
2. If the features are many, `Job.route` sorts them into groups, each with a pool of neighbours.
3. `Job.fit` fits the ensemble and the model of missingness to one group's pool.
4. `FittedGroup.fill` predicts the gaps as MCAR, shifts those that are censored, and fills the
   samples that were left out as new samples.

The steps hold no matrix and have no side effects, so the drivers for memory, files and Dask all run
the same ones. `raw` is always some features by all samples, as they were given.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, row_medians
from eelm_bio._core.design import Design
from eelm_bio._core.missingness import Censoring, find_censoring
from eelm_bio._core.values import ValueType, signed_features
from eelm_bio._runtime.messages import option
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import Workers, blocks
from eelm_bio._version import __version__

from .censoring import Block, never_detected, shifted_alone, shifted_cells
from .ensemble import Ensemble, Estimates, Predictors
from .members import Query
from .new_samples import NewEstimates, estimate_new, may_be_censored
from .options import Options, Request
from .partition import POOL_PER_TARGET, Group, Router, Routes
from .prepare import (
    HoldOut,
    MatrixSummary,
    SampleRoles,
    canonical_order,
    hide_typos,
    remove_offsets,
    typo_distance,
    warn_of_empties,
)
from .result import Cells, GroupFills, GroupReport, Remainder, as_cells, combined

FORMAT_VERSION = 1
MAX_SAMPLES, MAX_FEATURES = 2_000_000, 100_000_000
# Up to a pool's size the search for neighbours is over all features.
MIN_POOL_FEATURES, MAX_POOL_FEATURES, MAX_POOL_CELLS = 256, 2**15, 2**25
_GLANCE_FEATURES = 256  # The samples are judged on this many.
_NEW_SAMPLES_AT_ONCE = 128


@dataclass(frozen=True)
class Plan:
    request: Request
    summary: MatrixSummary
    learnt: MatrixSummary  # The same without the samples that are left out of the fit.
    job: "Job"
    unlearnt: "Unlearnt"
    unlearnt_cells: Cells

    @classmethod
    def of(
        cls,
        request: Request,
        summarise: Callable[[Request], MatrixSummary],
        read: Callable[[Ints], Floats],
        pool_size: int,
    ) -> Self:
        """`read` gives some features. Raises or warns of whatever the summary found."""
        learnt = summary = summarise(request)
        _check(summary, request)
        glance, value_type = read(summary.spaced(_GLANCE_FEATURES)), request.value_type
        roles = SampleRoles.of(_forward(glance, value_type), summary, request.design.batches)
        if roles.left_out.any():
            options, passing = replace(request.options, max_missing=1), summary.usable_samples
            learnt = summarise(
                replace(
                    request,
                    options=options,
                    use=summary.usable,
                    use_samples=passing & ~roles.left_out,
                )
            )
            glance = read(learnt.spaced(_GLANCE_FEATURES))
        job = Job.of(request, learnt, glance, roles, summary.extent, pool_size)
        features = np.flatnonzero(summary.usable & ~learnt.usable)
        raw = read(features) if len(features) else glance[:0]
        unlearnt = Unlearnt.of(job, features, raw, glance)
        cells = unlearnt.cells(value_type.gaps(raw) & summary.usable_samples, raw.dtype)
        return cls(request, summary, learnt, job, unlearnt, cells)

    @property
    def gap_share(self) -> float:
        cells = np.count_nonzero(self.summary.usable) * np.count_nonzero(
            self.summary.usable_samples
        )
        return self.summary.n_fillable / max(int(cells), 1)

    def filled_per_sample(self) -> Ints:
        summary = self.summary
        return (np.count_nonzero(summary.usable) - summary.value_counts) * summary.usable_samples

    def remainder(self, samples: slice = slice(None), features: slice = slice(None)) -> Remainder:
        summary, cells = self.summary, self.unlearnt_cells
        for axis, span in (("sample", samples), ("feature", features)):
            if span.stop is not None:
                cells = cells[(span.start <= cells[axis]) & (cells[axis] < span.stop)]
                cells[axis] -= span.start
        return Remainder(
            self.job.value_type,
            summary.used_samples[samples],
            summary.empty_samples[samples],
            summary.empty[features],
            summary.usable[features],
            cells,
        )

    def report(self, reports: Sequence[GroupReport]) -> dict[str, Any]:
        summary, job, found = self.summary, self.job, combined(reports)
        found["n_fallback"] += len(self.unlearnt_cells)
        return {
            "params": job.options.as_params(),
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "scale": job.value_type.working.kind,
            "log_offset": job.value_type.working.offset,
            "bounds": np.array(job.bounds),
            "n_groups": len(reports),
            "n_failed_qc": int(np.count_nonzero(job.roles.left_out)),
            "n_filled": summary.n_fillable,
            "n_unfillable": summary.n_unfillable,
            "n_skipped": int(summary.gap_counts.sum()) - summary.n_fillable - summary.n_unfillable,
            **found,
        }


def _check(summary: MatrixSummary, request: Request) -> None:
    summary.check_values(request)
    used = request.used(slice(0, len(summary.empty)))
    if summary.empty.sum() == used.sum():
        raise ValueError(
            f"Every value is missing. Check {option('layer')}, {option('missing_values')} and "
            "the masks."
        )
    if request.value_type.zeros_in_doubt:
        request.value_type.require_certainty()
    warn_of_empties(request, summary.empty, summary.empty_samples)


def _forward(raw: Floats, value_type: ValueType, signed: Bools | None = None) -> Floats:
    """On the working scale, with NaN at the gaps. It may be `raw` itself."""
    values = value_type.with_gaps(raw)
    return value_type.working.forward(values, None if signed is None else signed[:, None])


@dataclass(frozen=True)
class Job:
    """What is decided once for the whole matrix."""

    options: Options
    value_type: ValueType
    design: Design
    roles: SampleRoles
    samples: Ints  # Those of the fit, in its order.
    blanks: Ints  # Likewise in order.
    n_features: int  # Of the fit.
    unused: Ints  # The other features.
    extent: tuple[float, float]  # The lowest and the highest measurement.
    typo_distance: float
    hold_out: HoldOut
    pool_size: int

    @classmethod
    def of(
        cls,
        request: Request,
        learnt: MatrixSummary,
        glance: Floats,
        roles: SampleRoles,
        extent: tuple[float, float],
        pool_size: int,
    ) -> Self:
        """`glance` is the `raw` of a few hundred features."""
        samples, blanks = (
            canonical_order(request.value_type.with_gaps(glance), which, learnt.value_counts)
            for which in (learnt.usable_samples, roles.blank)
        )
        values = (_forward(glance, request.value_type) - roles.offsets)[:, samples]
        n_features, gap_counts = int(learnt.usable.sum()), learnt.fillable_per_feature
        targets = n_features if n_features <= pool_size else pool_size // POOL_PER_TARGET
        return cls(
            request.options,
            request.value_type,
            request.design,
            roles,
            samples,
            blanks,
            n_features,
            np.flatnonzero(~learnt.usable),
            extent,
            typo_distance(values),
            HoldOut.of(np.isnan(values), targets, gap_counts[learnt.usable], request.options.seed),
            pool_size,
        )

    @property
    def is_partitioned(self) -> bool:
        return self.n_features > self.pool_size

    @property
    def bounds(self) -> tuple[float, float]:
        return self.options.limits or self.value_type.bounds(self.extent[0])

    def working(self, raw: Floats) -> tuple[Floats, "Conversion"]:
        """The values that a fit sees, and what it takes to undo that."""
        given = self.value_type.with_gaps(np.ascontiguousarray(raw).take(self.samples, axis=1))
        scale = self.value_type.working
        if scale.kind == "log" and self.extent[0] <= 0:
            signed = signed_features(given.T)
            values = scale.forward(given, signed[:, None])
            # A feature with no value that has a logarithm still needs one to go by.
            lowest = np.nan_to_num(np.fmin.reduce(values, None))
            rows = np.flatnonzero(np.isnan(values).all(axis=1))
            values[rows, np.isnan(given[rows]).argmin(axis=1)] = lowest
        else:
            signed, values = None, scale.forward(given)
        offsets, usual = self.roles.offsets[self.samples], self.roles.usual_deviation
        levelled = remove_offsets(values, offsets, usual) if offsets.any() else None
        hide_typos(values, self.typo_distance)
        return values, Conversion(signed, levelled, offsets)

    def _ranks(self, positions: Ints) -> Ints:
        """Places among the fit's features, so that masking a feature is like dropping it."""
        return positions - np.searchsorted(self.unused, positions)

    def router(self, raw: Floats, workers: Workers) -> Router:
        n_clusters = -(-self.n_features * POOL_PER_TARGET // self.pool_size)
        return Router.fit(self.working(raw)[0], n_clusters, self.options.seed, workers)

    def route(
        self, router: Router, raw: Floats, start: int, usable: Bools, workers: Workers
    ) -> tuple[Routes, Floats]:
        """The routes of a block's usable features, and the order trend of all its rows."""
        values, ranks = self.working(raw[usable])[0], self._ranks(start + np.flatnonzero(usable))
        # The held-out cells are hidden here already: their values must not choose their group.
        values[self.hold_out.cells(np.isnan(values), ranks)] = np.nan
        trend = np.zeros((len(raw), len(self.samples)), np.float32)
        routes, trend[usable] = router.route(values, workers)
        return routes, trend

    def fit(
        self, raw: Floats, group: Group, trend: Floats | None, workers: Workers
    ) -> "FittedGroup":
        """`raw` is the group's pool, and `trend` what `route` gave for its targets."""
        (values, conversion), targets = self.working(raw), group.targets
        ranks, pool_trend = self._ranks(group.positions), None
        rows, samples = self.hold_out.cells(np.isnan(values)[targets], ranks[targets])
        held_out = targets[rows], samples
        if trend is not None:
            pool_trend = np.zeros(values.shape, np.float32)
            pool_trend[targets] = trend
        pending = workers.outer_and_inner(values.size)[0].meanwhile(
            lambda: self.censoring(conversion.with_offsets(values), self.samples)
        )
        ensemble, predictors = Ensemble.fit(
            values, ranks, held_out, pool_trend, self.options, workers
        )
        model = pending()
        report = GroupReport(len(targets), ensemble.weights, model.model.slope if model else 0.0)
        report = report.scored_on(values[held_out].astype(float), ensemble.held_out_errors)
        return FittedGroup(self, group, conversion, ensemble, model, report, predictors)

    def censoring(self, values: Floats, samples: Ints) -> Censoring | None:
        """The model of these samples' gaps, or None where they are taken as MCAR."""
        if self.options.method != "auto" or self.options.missingness == "random":
            return None
        return find_censoring(values.T, self.design.take(samples), self.options.missingness)

    def in_data_units(self, cells: Estimates, signed: Bools | None) -> tuple[Floats, Floats, int]:
        """Values, sds, and how many were held within the bounds. `signed` is per feature."""
        scale = self.value_type.working
        free = scale.backward(np.minimum(cells.mean, scale.ceiling(self.extent[1])))
        values, sd = np.clip(free, *self.bounds), scale.sd_backward(free, cells.sd)
        if signed is not None:
            own = signed[cells.rows]
            free[own], sd[own] = cells.mean[own], cells.sd[own]
            values[own] = np.clip(free[own], *(self.options.limits or (-np.inf, np.inf)))
        return values, sd, int(np.count_nonzero(values != free))


@dataclass(frozen=True)
class Conversion:
    """Per feature, or None where it concerns none."""

    signed: Bools | None  # Left as it is among logs, for it has negative values.
    levelled: Bools | None  # The samples' offsets were taken off it.
    offsets: Floats  # Per sample.

    def with_offsets(self, values: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """A detection limit acts on the values as they were measured, however far off a sample."""
        if self.levelled is None:
            return values
        return values + np.outer(self.levelled[rows], self.offsets).astype(values.dtype)


@dataclass(frozen=True)
class FittedGroup:
    job: Job
    group: Group
    conversion: Conversion
    ensemble: Ensemble
    missingness: Censoring | None
    report: GroupReport
    # For the training samples. They hold this processor's buffers, so a group is kept without.
    predictors: Predictors

    def fill(self, raw: Floats, workers: Workers, progress: Progress | None = None) -> GroupFills:
        """The gaps of the group's targets. `raw` is the pool that it was fitted to."""
        job, cells = self.job, self._estimate(workers, progress)
        cells = replace(cells, samples=job.samples[cells.samples])
        fills = self._finished(raw, cells)
        if not job.roles.left_out.any():
            return fills
        every, quick = (
            np.ones(len(raw), bool),
            replace(self, ensemble=self.ensemble.without_kernel()),
        )
        if failed := quick.fill_new(raw, np.flatnonzero(job.roles.failed), every, ~every, workers):
            fills = fills.beside(failed)
        if blanks := quick._estimate_new(raw, job.blanks, every, workers):
            fills = fills.beside(self._finished(raw, self._in_blanks(raw, blanks.cells, workers)))
        return fills

    def fill_new(
        self, raw: Floats, samples: Ints, wanted: Bools, absent: Bools, workers: Workers
    ) -> GroupFills | None:
        """The gaps of the `wanted` targets in `samples` that the fit has not seen, if any.

        `wanted` and `absent` are per feature of the pool. The samples' platform lacks the latter.
        """
        if not (found := self._estimate_new(raw, samples, wanted, workers)):
            return None
        cells, pool, low = found.cells, self.ensemble.pool, np.zeros(raw.shape[1], bool)
        if self.missingness is not None:
            gaps = self.job.value_type.gaps(raw[:, samples])
            low[samples] = may_be_censored(pool, gaps, absent, self.job.options)
            if (which := low[cells.samples] & ~absent[cells.rows]).any():
                rows = cells.rows[which]
                some = shifted_alone(
                    self.missingness, pool.mean[rows], pool.constant[rows], cells[which]
                )
                cells.mean[which], cells.sd[which] = some.mean, some.sd
        fills = self._finished(raw, cells)
        return replace(fills, report=fills.report.scored_on(found.truth, found.errors))

    def _estimate(self, workers: Workers, progress: Progress | None) -> Estimates:
        """In the training samples."""
        ensemble, pool, worth = self.ensemble, self.ensemble.pool, len(self.group.targets)
        conversion = self.conversion
        targets = self.group.targets[pool.n_values[self.group.targets] < pool.n_samples]
        outer, inner = workers.outer_and_inner(
            len(targets) * pool.n_samples * self.job.options.effort
        )

        def run(some: slice) -> Estimates:
            part = pool[targets[some]]
            query = Query(part, targets[some], part.gaps, workers=inner)
            cells = ensemble.estimate(self.predictors, query, query.at_cells(part.z))
            if (levelled := conversion.levelled) is not None:
                cells.mean[:] += levelled[cells.rows] * conversion.offsets[cells.samples]
            if self.missingness is None or not len(part):
                return cells
            values = conversion.with_offsets(part.values(), targets[some])
            block = Block(values, *query.cells, part.constant, part.fallback)
            return shifted_cells(self.missingness, block, cells, inner)

        return Estimates.joined(outer.map(run, ensemble.blocks(len(targets)), progress, worth))

    def _estimate_new(
        self, raw: Floats, samples: Ints, wanted: Bools, workers: Workers
    ) -> NewEstimates | None:
        """In other samples, as MCAR. None if they have no such gap."""
        value_type, targets = self.job.value_type, self.group.targets
        rows = targets[wanted[targets]]
        samples, parts = samples[value_type.gaps(raw[np.ix_(rows, samples)]).any(axis=0)], []
        for some in blocks(len(samples), _NEW_SAMPLES_AT_ONCE):
            given = raw[:, samples[some]]
            asked = np.zeros(given.shape, bool)
            asked[rows] = value_type.gaps(given[rows])
            values = _forward(given, value_type, self.conversion.signed)
            parts.append(estimate_new(self.ensemble, values, targets, asked, workers))
            parts[-1].cells.samples[:] = samples[some][parts[-1].cells.samples]
        return NewEstimates.joined(parts) if parts else None

    def _in_blanks(self, raw: Floats, cells: Estimates, workers: Workers) -> Estimates:
        """Shift the blanks' cells by a model of missingness that has the blanks too.

        A run that failed may have lost its values at random, but a blank or a very clean control
        has them below the limit. Only a curve of the sample's own can tell these apart.
        """
        job, pool = self.job, self.ensemble.pool
        blanks = _forward(raw[:, job.blanks], job.value_type, self.conversion.signed)
        values = np.hstack([self.conversion.with_offsets(pool.values()), blanks])
        if not (model := job.censoring(values, np.append(job.samples, job.blanks))):
            return cells
        columns = np.zeros(raw.shape[1], int)
        columns[job.blanks] = np.arange(pool.n_samples, values.shape[1])
        cells, rows = cells[np.argsort(cells.rows, kind="stable")], np.unique(cells.rows)

        def run(some: slice) -> Estimates:
            own = rows[some]
            part = cells[np.arange(*np.searchsorted(cells.rows, [own[0], own[-1] + 1]))]
            at = np.searchsorted(own, part.rows), columns[part.samples]
            block = Block(values[own], *at, pool.constant[own], np.ones(len(own), bool))
            return shifted_cells(model, block, part, workers.serial())

        return Estimates.joined(workers.map(run, self.ensemble.blocks(len(rows))))

    def _finished(self, raw: Floats, cells: Estimates) -> GroupFills:
        """In the data's units, without the cells that were gaps to the fit alone."""
        if not (real := self.job.value_type.gaps(raw[cells.rows, cells.samples])).all():
            cells = cells[real]
        values, sd, n_clipped = self.job.in_data_units(cells, self.conversion.signed)
        filled = as_cells(cells.samples, self.group.positions[cells.rows], values, sd, raw.dtype)
        return GroupFills(filled, self.report.counting(cells.fallback.sum(), n_clipped))


@dataclass(frozen=True)
class Unlearnt:
    """The features that only samples left out of the fit have, each with one fill for all its gaps.

    That is its own level, or lower where the data are censored, with the sd of all the values.
    """

    features: Ints
    values: Floats
    sds: Floats

    @classmethod
    def of(cls, job: Job, features: Ints, raw: Floats, glance: Floats) -> Self:
        if not len(features):
            return cls(features, np.zeros(0), np.zeros(0))
        known = job.working(glance)[0].astype(float)
        lowest, highest = np.nanmin(known), np.nanmax(known)
        level = row_medians(_forward(raw[:, job.roles.left_out], job.value_type))
        level = np.fmin(np.fmax(level.astype(float), lowest), highest)
        rows, sd = np.arange(len(level)), np.full(len(level), np.nanstd(known) or 1.0)
        cells = Estimates(rows, rows, level, sd, np.ones(len(level), bool))
        if model := job.censoring(known, job.samples):
            cells = never_detected(model, len(job.samples), cells)
        return cls(features, *job.in_data_units(cells, None)[:2])

    def cells(self, gaps: Bools, dtype: Any) -> Cells:
        """`gaps` is these features by samples."""
        rows, samples = np.nonzero(gaps)
        return as_cells(samples, self.features[rows], self.values[rows], self.sds[rows], dtype)


def check_shape(n_samples: int, n_features: int) -> None:
    if n_samples > MAX_SAMPLES or n_features > MAX_FEATURES:
        raise ValueError(
            f"The matrix has {n_samples:,} samples and {n_features:,} features, and the limits are "
            f"{MAX_SAMPLES:,} and {MAX_FEATURES:,}. Check that the samples are its rows."
        )
    if not n_samples or not n_features:
        raise ValueError(
            f"The matrix has {n_samples} samples and {n_features} features, so there is nothing "
            "to fill. Check the filters before this step."
        )


def largest_pool(n_samples: int) -> int:
    return max(min(MAX_POOL_FEATURES, MAX_POOL_CELLS // n_samples), MIN_POOL_FEATURES)


def feature_blocks(n_features: int, pool_size: int) -> list[slice]:
    return blocks(n_features, pool_size // POOL_PER_TARGET)


def pool_bytes(n_features: int, n_samples: int, gap_share: float, itemsize: int) -> float:
    """The memory that filling one pool takes, as measured, with a margin."""
    return n_features * ((n_samples + 16) * (30 + 3 * itemsize + 110 * gap_share) + 200) + 8e6
