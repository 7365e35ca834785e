"""Fill samples from a reference cohort alone, also in the features that their platform lacks.

The imputer is fitted to the reference, and each sample is filled as a new sample of that fit.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from eelm_bio._core.arrays import Bools, Floats, Ints, as_floats
from eelm_bio._core.matching import FeatureMatch, match_features, match_to_reference
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import listing, option, warn
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import Workers, blocks

from .covariance import first_fill
from .drivers.in_memory import FEATURES_TO_JUDGE_SCALE, checked_samples, fill_group
from .drivers.local import Rows, SparseRows, for_each_group, rows_of, survey
from .features import MIN_VALUES, Features
from .job import FittedGroup, Plan, check_shape, largest_pool, pool_bytes
from .new_samples import CALIBRATION_CELLS
from .options import Request, named
from .partition import Group
from .prepare import warn_of_empties
from .result import GroupFills, Imputation

_COPIES = 8  # Of the new samples on the reference's features, the three layers included.


@dataclass(frozen=True)
class Alignment:
    """The result has the new samples' own features, followed by the `added` ones."""

    match: FeatureMatch
    added: Ints  # Features of the reference.
    # The rest are per feature of the reference.
    names: Sequence[Any]
    used: Bools
    absent: Bools  # From the new samples' platform.
    named: Bools | None  # As the only ones to fill.

    @classmethod
    def of(
        cls,
        names: Sequence[Any],
        reference_names: Sequence[Any],
        reference: Floats,
        usable: Bools | None,
        features: Any,
        placeholders: Bools | None = None,
    ) -> Self:
        """`usable` is per feature of the reference. `placeholders` are columns of the new samples
        that stand for features which their platform lacks."""
        _check_names(names, reference_names)
        match = match_to_reference(names, reference_names)
        found = match.columns >= 0
        used = ~np.isnan(np.fmax.reduce(reference, axis=0)) & (True if usable is None else usable)
        absent = ~found if placeholders is None else ~found | placeholders[match.columns]
        chosen = None if features is None else _chosen(features, reference_names)
        if chosen is not None:
            used &= chosen | ~absent
        return cls(match, np.flatnonzero(used & ~found), reference_names, used, absent, chosen)

    @property
    def sources(self) -> Ints:
        """For each column of the result, its feature in the reference, or -1."""
        match, found = self.match, np.flatnonzero(self.match.columns >= 0)[::-1]
        own = np.full(match.n_given, -1)
        own[match.replicate_columns], own[match.columns[found]] = match.replicate_of, found
        return np.append(own, self.added)


def _check_names(names: Sequence[Any], reference_names: Sequence[Any]) -> None:
    def are_places(each: Sequence[Any]) -> bool:
        ends = [str(name) for name in (*each[:1], *each[-1:])]
        return ends in (["0", str(len(each) - 1)], ["1", str(len(each))])

    if len(names) != len(reference_names) and are_places(names) and are_places(reference_names):
        raise ValueError(
            f"The data have {len(names):,} features and the reference {len(reference_names):,}, "
            "and neither names them. Name the features, so that they can be matched."
        )


def _chosen(features: Any, reference_names: Sequence[Any]) -> Bools:
    names = [features] if isinstance(features, str) else list(dict.fromkeys(map(str, features)))
    match = match_features(reference_names, names, "features")
    lacking = np.flatnonzero(match.columns < 0)
    if len(lacking) == len(names):
        raise ValueError(
            f"The reference has none of {option('features')} ({listing(names, 3)}). "
            f"Give names such as {listing(reference_names[:3])}."
        )
    if len(lacking):
        warn(
            f"The reference lacks {len(lacking):,} of the features to fill, which are left as "
            f"they are: {named(names, lacking)}."
        )
    chosen = np.zeros(len(reference_names), bool)
    chosen[match.columns[match.columns >= 0]] = chosen[match.replicate_columns] = True
    return chosen


def fill_from_reference(
    matrix: Any,
    reference: Floats,
    reference_type: ValueType,
    alignment: Alignment,
    request: Request,
    n_jobs: int | None,
) -> Imputation:
    """`matrix` and `request` have the alignment's added features already.

    The fit goes by `reference_type`. The request's own type says which of its cells are gaps.
    """
    check_shape(*matrix.shape)
    if len(reference) < MIN_VALUES:
        raise ValueError(f"A reference needs {MIN_VALUES} samples or more, not {len(reference)}.")
    n, m = matrix.shape[0], max(matrix.shape[1], reference.shape[1])
    pool_size, options = largest_pool(len(reference)), request.options
    one_pool = pool_bytes(min(pool_size, m), len(reference), 0, reference.itemsize)
    require_memory(
        _COPIES * n * m * np.dtype(matrix.dtype).itemsize + one_pool,
        f"Filling {n:,} samples on {m:,} features",
        "Pass fewer samples at a time, which changes no result.",
    )
    values, sources = as_floats(matrix), alignment.sources
    gaps, in_use = request.value_type.gaps(values), request.used(slice(0, len(sources)))
    raw, used = _on_reference(values, gaps, in_use, alignment)
    # A complete reference is usual, so its doubts are no reason to stop.
    fit_request = Request(
        options, replace(reference_type, zeros_in_doubt=False), used, feature_names=alignment.names
    )
    rows = rows_of(reference)
    with Workers(n_jobs) as workers:
        try:
            plan = survey(rows, fit_request, pool_size, workers)
        except ValueError as error:
            raise ValueError(f"The reference cannot be used. {error}") from None
        samples = _samples_to_fill(raw, plan, request, alignment)
        _check_same_scale(raw, samples, rows, plan)
        fills = _fills(rows, plan, raw, samples, alignment, workers)
    completed, filled, sd = _layers(values, gaps & in_use, fills, sources, len(raw))
    report = _report(plan, fills, filled, gaps, request, alignment)
    report["reference"] = alignment.match.counts() | {
        "n_samples": len(plan.job.samples),
        "n_added": len(alignment.added),
    }
    like = type(matrix) if issparse(matrix) else np.asarray
    return Imputation(like(completed), like(filled), like(sd), report)


def _on_reference(
    values: Floats, gaps: Bools, in_use: Bools, alignment: Alignment
) -> tuple[Floats, Bools]:
    """The reference's features x the new samples, and which of those features to use."""
    match, used = alignment.match, alignment.used.copy()
    raw = match.take(np.where(gaps | ~in_use, np.nan, values)[:, : match.n_given])
    # A repeated probe is to be predicted as soon as one of its replicates has a gap.
    replicates = np.append(match.replicate_columns, match.columns[match.replicate_of])
    samples, which = np.nonzero(gaps[:, replicates] & in_use[replicates])
    raw[samples, np.tile(match.replicate_of, 2)[which]] = np.nan
    used[match.columns >= 0] &= in_use[match.columns[match.columns >= 0]]
    return raw.T, used


def _samples_to_fill(raw: Floats, plan: Plan, request: Request, alignment: Alignment) -> Ints:
    names = request.feature_names
    if names is not None and np.isinf(raw).any():  # For the message.
        names = np.asarray(names)[alignment.match.columns].tolist()
    request = replace(request, feature_names=names)
    empty = checked_samples(raw, plan, request)
    warn_of_empties(request, np.zeros(0, bool), empty)
    used = np.ones_like(empty) if request.use_samples is None else request.use_samples
    return np.flatnonzero(used & ~empty)


def _fills(
    rows: Rows, plan: Plan, raw: Floats, samples: Ints, alignment: Alignment, workers: Workers
) -> list[GroupFills]:
    """A sample's own gaps decide how it is filled, so that the other samples have no say."""
    wanted = plan.learnt.usable & (True if alignment.named is None else alignment.named)
    tailored: dict[bytes, list[int]] = defaultdict(list)
    whole: list[int] = []
    for sample in samples.tolist():
        targets = np.flatnonzero(wanted & np.isnan(raw[:, sample]))
        if not len(targets):
            continue
        if wanted.sum() <= _most_targets(plan):  # Then one pool serves all samples.
            targets = np.flatnonzero(wanted)
        is_few = plan.job.is_partitioned and len(targets) <= _most_targets(plan)
        (tailored[targets.tobytes()] if is_few else whole).append(sample)

    def fill(fitted: FittedGroup, some: list[int], workers: Workers) -> list[GroupFills]:
        return fill_group(fitted, raw, np.array(some), wanted, alignment.absent, workers)

    def fill_whole(
        fitted: FittedGroup, _: Floats, inner: Workers, progress: Progress
    ) -> list[GroupFills]:
        fills = fill(fitted, whole, inner)
        progress.advance(len(fitted.group.targets))
        return fills

    found = []
    if whole:
        found += for_each_group(fill_whole, rows, plan, SparseRows(), workers, 1)
    if tailored:
        lists = [np.frombuffer(key, np.intp) for key in tailored]
        pools = TailoredPools(rows, plan, np.concatenate(lists), workers)
        with Progress("Filling", len(lists)) as progress:
            for targets, some in zip(lists, tailored.values(), strict=True):
                group = pools.group(targets)
                fitted = plan.job.fit(rows[group.positions], group, None, workers)
                found.append(fill(fitted, some, workers))
                progress.advance()
    return [fills for some in found for fills in some]


def _layers(
    values: Floats, gaps: Bools, fills: list[GroupFills], sources: Ints, n_features: int
) -> tuple[Floats, Bools, Floats]:
    """A repeated probe's fills go to each of its columns."""
    completed, filled, sd = values.copy(), np.zeros_like(gaps), np.zeros(values.shape, values.dtype)
    columns = np.argsort(sources, kind="stable")
    starts = np.searchsorted(sources[columns], np.arange(n_features + 1))
    counts = np.diff(starts)
    for cells in (each.cells for each in fills):
        first, count = starts[cells["feature"]], counts[cells["feature"]]
        for turn in range(count.max(initial=0)):
            some, column = cells[count > turn], columns[first[count > turn] + turn]
            is_gap = gaps[some["sample"], column]
            some, at = some[is_gap], (some["sample"][is_gap], column[is_gap])
            completed[at], filled[at], sd[at] = some["value"], True, some["sd"]
    return completed, filled, sd


def _report(
    plan: Plan,
    fills: list[GroupFills],
    filled: Bools,
    gaps: Bools,
    request: Request,
    alignment: Alignment,
) -> dict[str, Any]:
    sources = alignment.sources
    asked = request.used(slice(0, len(sources)))
    if alignment.named is not None:
        asked = asked & alignment.named[sources] & (sources >= 0)
    left = (gaps & ~filled & asked)[
        slice(None) if request.use_samples is None else request.use_samples
    ]
    lacking = left.any(axis=0) & ~(plan.learnt.usable[sources] & (sources >= 0))
    if lacking.any():
        warn(
            f"The reference cannot fill {lacking.sum():,} of the features, which keep their gaps: "
            f"{named(request.feature_names, np.flatnonzero(lacking))}."
        )
    n_filled, n_left = int(filled.sum()), int(left.sum())
    counts = {"n_filled": n_filled, "n_unfillable": n_left}
    report = plan.report([each.report for each in fills]) | counts
    return report | {"n_skipped": int(gaps.sum()) - n_filled - n_left}


# Two cohorts can be of one `ValueType` and still not comparable, as log2 and log10 are.

_FEATURES, _SAMPLES = 500, 200
# Beta values spread a tenth as far as M values, and log10 under a third as far as log2.
_MOST_RATIO = 3.0
_REMEDY = "Put both on one scale, such as logs or beta values."


def _check_same_scale(raw: Floats, samples: Ints, reference: Rows, plan: Plan) -> None:
    """`raw` is the reference's features by the new samples, of which `samples` are to be filled."""
    raw = raw[:, samples[:: -(-len(samples) // _SAMPLES) or 1]]
    shared = np.flatnonzero(plan.learnt.usable & ~np.isnan(raw).all(axis=1))
    if len(shared) < FEATURES_TO_JUDGE_SCALE:
        return
    shared = shared[:: -(-len(shared) // _FEATURES)]
    new, (lowest, highest) = raw[shared], plan.job.extent
    seen = new[~np.isnan(new)]
    if np.mean((seen < lowest) | (seen > highest)) > 0.5:
        raise ValueError(
            f"The reference has values from {lowest:g} to {highest:g}, and most of the data lie "
            f"outside that, from {seen.min():g} to {seen.max():g}. {_REMEDY}"
        )
    own, known = (
        _sample_sds(plan.job.value_type.working.forward(new)),
        _sample_sds(plan.job.working(reference[shared])[0]),
    )
    if not len(own) or not len(known):
        return
    low, usual, high = np.quantile(known, [0, 0.5, 1])  # A reference may pool several platforms.
    if not low / _MOST_RATIO <= np.median(own) <= high * _MOST_RATIO:
        raise ValueError(
            f"A sample's values have an sd of {np.median(own):.2g} in the data, and of "
            f"{usual:.2g} in the reference. {_REMEDY}"
        )


def _sample_sds(values: Floats) -> Floats:
    """The sd over the features, of each sample that has enough of them."""
    enough = np.count_nonzero(~np.isnan(values), axis=0) >= FEATURES_TO_JUDGE_SCALE
    return np.nanstd(values[:, enough].astype(float), axis=0)


# A pool made for a few features of a wide reference saves fitting all of it.

_NEIGHBORS = 64  # Per target. The pool has room for no more, as a rule.
_TARGETS_PER_POOL = 1 / 20
_BACKGROUND_PER_POOL = 1 / 4  # Features from all over, which say how the samples are related.
_FEWEST_ABOVE = 4  # Background features that beat a target's threshold; fewer make it erratic.
_BLOCK_FEATURES, _BLOCK_TARGETS = 2048, 1024


def _most_targets(plan: Plan) -> int:
    return int(plan.job.pool_size * _TARGETS_PER_POOL)


class TailoredPools:
    """One search serves many pools. A target's neighbours do not depend on the other targets."""

    def __init__(self, rows: Rows, plan: Plan, targets: Ints, workers: Workers) -> None:
        self._rows, self._plan = rows, plan
        self._background = plan.learnt.spaced(int(plan.job.pool_size * _BACKGROUND_PER_POOL))
        # Any sample has some of these, and they get their neighbours just as its gaps do.
        self._calibration = plan.learnt.spaced(min(CALIBRATION_CELLS, _most_targets(plan)))
        self._targets = np.union1d(targets, self._calibration)
        sample = self._features(self._background)
        self._damping = first_fill(sample, plan.job.options.seed, workers).damping(sample.z)
        self._neighbors = self._search(workers)

    def group(self, targets: Ints) -> Group:
        targets = np.union1d(targets, self._calibration)
        nearest_first = self._neighbors[np.searchsorted(self._targets, targets)].T.ravel()
        ranked = np.concatenate([targets, self._background, nearest_first[nearest_first >= 0]])
        pool, first_seen = np.unique(ranked, return_index=True)
        pool = np.sort(pool[np.argsort(first_seen)[: self._plan.job.pool_size]])
        return Group(pool, np.searchsorted(pool, targets))

    def _features(self, features: slice | Ints) -> Features:
        return Features.of(self._plan.job.working(self._rows[features])[0])

    def _directions(self, features: Ints) -> Floats:
        in_a_row = features[-1] - features[0] == len(features) - 1
        span = slice(int(features[0]), int(features[-1]) + 1)
        return self._damping.directions(self._features(span if in_a_row else features))

    def _search(self, workers: Workers) -> Ints:
        """Each target's most correlated features, best first, and then -1."""
        usable, background = np.flatnonzero(self._plan.learnt.usable), self._background
        wanted, known = self._directions(self._targets), self._directions(background)
        parts = blocks(len(wanted), _BLOCK_TARGETS)
        # The background tells which correlation about twice the wanted number will exceed.
        above = -_FEWEST_ABOVE - 2 * _NEIGHBORS * len(background) // len(usable)
        above = max(above, -len(background))
        least = workers.map(
            lambda some: np.partition(wanted[some] @ known.T, above)[:, above], parts
        )

        def hits(block: slice) -> list[tuple[Ints, Ints, Floats]]:
            directions = self._directions(usable[block])
            found: list[tuple[Ints, Ints, Floats]] = []
            for some, threshold in zip(parts, least, strict=True):
                similarity = wanted[some] @ directions.T
                at = np.flatnonzero(similarity > threshold[:, None])
                target, feature = np.divmod(at, len(directions))
                found.append((some.start + target, usable[block][feature], similarity.take(at)))
            return found

        spans = blocks(len(usable), _BLOCK_FEATURES)
        with Progress("Searching the reference", len(spans)) as progress:
            found = [hit for some in workers.map(hits, spans, progress) for hit in some]
        target, feature, similarity = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((-similarity, target))
        target, feature = target[order], feature[order]
        rank = np.arange(len(target)) - np.searchsorted(target, target)
        neighbors, kept = np.full((len(wanted), _NEIGHBORS), -1), rank < _NEIGHBORS
        neighbors[target[kept], rank[kept]] = feature[kept]
        return neighbors
