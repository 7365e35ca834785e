"""The last step in filling rolled-up values: each measured cell is weighed by its error."""

from dataclasses import replace

import numpy as np

from eelm_bio._core.arrays import Floats
from eelm_bio._core.impute import Imputation, Request
from eelm_bio._runtime.threads import Workers

from .support import Support

_FEWEST_RUNS, _FEWEST_PROTEINS = 3, 50


def with_errors(
    result: Imputation, support: Support, request: Request, n_jobs: int | None
) -> Imputation:
    """For the samples and features that are in use, and were completed."""
    from .denoise import denoised  # An ordinary fill starts sooner without it.

    value_type, scale = request.value_type, request.value_type.working
    logs = scale.forward(value_type.with_gaps(result.values).astype(float))
    runs = np.isfinite(logs).any(axis=1) & (
        True if request.use_samples is None else request.use_samples
    )
    proteins = np.isfinite(logs[runs]).all(axis=0) & request.used(slice(0, logs.shape[1]))
    proteins &= ~result.filled[runs].all(axis=0)
    too_few = runs.sum() < _FEWEST_RUNS or proteins.sum() < _FEWEST_PROTEINS
    # Where no two precursors meet, the errors are the whole scatter, and would erase it.
    if too_few or support.n_features.max() <= 1 or value_type.scale not in ("linear", "log"):
        return result
    cells = np.ix_(runs, proteins)
    values, sd, measured = result.values.copy(), result.sd.copy(), ~result.filled[cells]
    se = support.se[cells] * (np.log(2) if scale.kind == "log" else 1)
    errors = np.where(measured, se, scale.sd_forward(values[cells], sd[cells]))
    with Workers(n_jobs) as workers:
        logs, errors = denoised(logs[cells], errors, measured, workers)
    values[cells] = np.where(measured, scale.backward(logs), values[cells])
    sd[cells] = np.where(measured, scale.sd_backward(values[cells], errors), sd[cells])
    report = result.report | {"n_shrunk": int(measured.sum())}
    return replace(result, values=values, sd=sd, report=report)


def still_shrunk(result: Imputation, earlier_sd: Floats | None) -> Imputation:
    """Values that were shrunk once are not shrunk again, and keep their error bars."""
    measured = ~result.filled & ~np.isnan(result.values)
    sd = result.sd if earlier_sd is None else np.where(measured, earlier_sd, result.sd)
    report = result.report | {"n_shrunk": int(measured.sum())}
    return replace(result, sd=sd.astype(result.sd.dtype), report=report)
