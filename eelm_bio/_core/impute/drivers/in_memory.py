"""Fill a matrix that is in memory, and further samples from that fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from eelm_bio._core.arrays import Bools, Floats, Ints, as_floats, float_type
from eelm_bio._core.design import Design
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.memory import available_bytes, keep_freed_memory, require_memory
from eelm_bio._runtime.messages import option
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import Workers

from ..job import FittedGroup, Plan, largest_pool, pool_bytes
from ..options import Labels, Options, Request
from ..prepare import MatrixSummary, warn_of_empties
from ..result import GroupFills, Imputation, Remainder, assemble, cell_type
from .local import SparseRows, for_each_group, rows_of, survey

# More pools at once than fit in this gain little, since each can use all cores by itself.
_POOLS_BYTES = 1.2e9
FEATURES_TO_JUDGE_SCALE = 20


@dataclass(frozen=True)
class FittedImputer:
    """What a fit leaves: its plan and, if they were kept, the groups that fill new samples."""

    plan: Plan
    groups: Sequence[FittedGroup]


def impute(
    matrix: Any,
    options: Options,
    value_type: ValueType,
    *,
    use: Bools | None = None,
    design: Design | None = None,
    use_samples: Bools | None = None,
    sample_names: Labels = None,
    feature_names: Labels = None,
    n_jobs: int | None = None,
) -> Imputation:
    """Fill the features where `use` is True, in the samples where `use_samples` is."""
    names = sample_names, feature_names
    request = Request(options, value_type, use, design or Design(), *names, use_samples)
    return fit_and_fill(matrix, request, n_jobs)[0]


def fit_and_fill(
    matrix: Any, request: Request, n_jobs: int | None, *, keep_groups: bool = False
) -> tuple[Imputation, FittedImputer]:
    sparse = issparse(matrix)
    if not sparse:
        if hasattr(matrix, "dtype"):
            _require(matrix, 0)
        matrix = as_floats(matrix)
    rows = rows_of(matrix)
    keep_freed_memory()
    with Workers(n_jobs) as workers:
        pool_size = largest_pool(max(rows.shape[1], 1))
        plan = survey(rows, request, pool_size, workers)
        size = min(pool_size, plan.job.n_features)
        one_pool = pool_bytes(size, rows.shape[1], plan.gap_share, rows.dtype.itemsize)
        fills = plan.summary.n_fillable * cell_type(rows.dtype).itemsize * (4 if sparse else 1.5)
        model = 64 * plan.job.n_features * rows.shape[1] * (keep_groups and plan.job.is_partitioned)
        _require(matrix, one_pool + fills + model)

        def fill(
            fitted: FittedGroup, raw: Floats, workers: Workers, progress: Progress
        ) -> tuple[GroupFills, list[FittedGroup]]:
            kept = [replace(fitted, predictors={})] if keep_groups else []
            return fitted.fill(raw, workers, progress), kept

        outcomes = []
        if plan.summary.n_fillable or (keep_groups and plan.job.n_features):
            room = min(_POOLS_BYTES, available_bytes() / 2) if plan.job.is_partitioned else 0
            outcomes = for_each_group(
                fill, rows, plan, SparseRows(), workers, int(room // one_pool)
            )
    layers = assemble(matrix, [fills.cells for fills, _ in outcomes], plan.remainder())
    report = plan.report([fills.report for fills, _ in outcomes])
    groups = [group for _, kept in outcomes for group in kept]
    return Imputation(*layers, report), FittedImputer(plan, groups)


def _require(matrix: Any, beyond_layers: float) -> None:
    cells = 3 * matrix.nnz if issparse(matrix) else np.prod(matrix.shape, dtype=float)
    # The values and the sds, and a copy of an input that is on disk or of another type.
    dtype = float_type(matrix.dtype)
    at_hand = issparse(matrix) or (isinstance(matrix, np.ndarray) and matrix.dtype == dtype)
    require_memory(
        cells * ((2 if at_hand else 3) * dtype.itemsize + 1) + beyond_layers,
        f"Filling a matrix of shape {matrix.shape}",
        f"Stream it from file to file with {option('output')} and {option('max_memory')}, or use "
        "fewer features.",
    )


def fill_new_samples(model: FittedImputer, matrix: Any, n_jobs: int | None) -> Any:
    """Fill further samples, each from the fit alone."""
    raw, plan = rows_of(matrix)[:], model.plan
    request, trained = replace(plan.request, sample_names=None, use_samples=None), plan.summary
    empty = checked_samples(raw, plan, request)
    warn_of_empties(request, trained.empty, empty)
    samples, none = np.flatnonzero(~empty), np.zeros_like(trained.usable)
    with Workers(n_jobs) as workers:
        fills = [
            each.cells
            for group in model.groups
            for each in fill_group(group, raw, samples, trained.usable, none, workers)
        ]
    gaps = request.value_type.gaps(raw[plan.unlearnt.features]) & ~empty
    unlearnt, every = plan.unlearnt.cells(gaps, raw.dtype), np.ones_like(empty)
    remainder = Remainder(request.value_type, every, empty, none, trained.usable, unlearnt)
    return assemble(matrix, fills, remainder)[0]


def fill_group(
    fitted: FittedGroup, raw: Floats, samples: Ints, wanted: Bools, absent: Bools, workers: Workers
) -> list[GroupFills]:
    """The gaps of the `wanted` features among the group's targets. `raw` has all features."""
    pool = fitted.group.positions
    fills = fitted.fill_new(raw[pool], samples, wanted[pool], absent[pool], workers)
    return [fills] if fills else []


def checked_samples(raw: Floats, plan: Plan, request: Request) -> Bools:
    """Refuse what cannot be filled from this plan's data. Returns the samples with no value."""
    request = replace(request, options=replace(request.options, max_missing=1))
    summary = MatrixSummary.of(raw, plan.summary.usable, 0, request)
    summary.check_values(request)
    values = raw[plan.summary.usable][:, summary.used_samples]
    _check_range(values[~request.value_type.gaps(values)], len(values), plan)
    return replace(summary, usable=plan.summary.usable).empty_samples


def _check_range(seen: Floats, n_features: int, plan: Plan) -> None:
    """Refuse new samples that are logged while the training samples were not, or the reverse.

    They take the `ValueType` of the fit: a few samples on a few features could not show their own.
    """
    scale, (lowest, highest) = plan.job.value_type.working, plan.job.extent
    if scale.kind == "log":
        if lowest >= 0 and np.count_nonzero(seen <= -scale.offset) > 1 + len(seen) // 100:
            raise ValueError(
                f"The imputer was fitted on positive intensities, but these reach down to "
                f"{seen.min():g}. Give them on the training data's scale, or name the value that "
                f"stands for a gap in {option('missing_values')}."
            )
        are_logs = len(seen) > 0 and np.median(seen) < lowest and seen.max() < np.log2(2 * highest)
        if are_logs and n_features >= FEATURES_TO_JUDGE_SCALE:
            raise ValueError(
                f"The imputer was fitted on intensities from {lowest:g} to {highest:g}, but these "
                f"have a median of {np.median(seen):g}. If they are logs, undo that."
            )
    elif n_features >= FEATURES_TO_JUDGE_SCALE and highest > lowest:
        far = np.count_nonzero(seen > np.float64(highest + (highest - lowest)))
        if far > max(len(seen) / 2, FEATURES_TO_JUDGE_SCALE / 2):
            raise ValueError(
                f"The imputer was fitted on values from {lowest:g} to {highest:g}, but these have "
                f"a median of {np.median(seen):g}. Give them on the training data's scale: if "
                "those were logs, take logs."
            )
