"""The roll-up of values in their own units."""

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.differential.linear import membership
from eelm_bio._core.differential.normalize import check_finite, from_log_odds, on_tested_scale
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.threads import Workers

from .rollup import roll_up
from .support import Support

_COPIES = 5


def aggregated(
    values: Floats, value_type: ValueType, protein: Ints, n_jobs: int | None
) -> tuple[Floats, Support]:
    """Runs by proteins. `protein` numbers those from 0, and is -1 for a precursor to leave out."""
    require_memory(_COPIES * 8 * values.size, "The roll-up", "Take a subset of the proteins.")
    values, protein = values.compress(protein >= 0, axis=1), protein[protein >= 0]
    check_finite(values)
    members = membership(protein).T
    if value_type.scale == "counts":  # Reads add up, and a low count is no gap.
        numbers = ~np.isnan(values) @ members
        sums = np.where(numbers > 0, np.nan_to_num(values) @ members, np.nan)
        return sums, Support(1 / np.log(2) / np.sqrt(sums / value_type.offset + 0.5), numbers)

    values = on_tested_scale(values.astype(float, copy=False), value_type, None)
    seen = ~np.isnan(values)
    if not seen.any():
        raise ValueError("There is no measured value to roll up.")
    numbers, runs, measured = seen @ members, seen.any(axis=1), seen.any(axis=0)
    present, protein = np.unique(protein[measured], return_inverse=True)
    if not (runs.all() and measured.all()):
        values = values[np.ix_(runs, measured)]
    with Workers(n_jobs) as workers:
        found = roll_up(values, protein, workers)
    values, se = np.full((2, *numbers.shape), np.nan)
    values[np.ix_(runs, present)], se[np.ix_(runs, present)] = found.values, found.se
    if value_type.scale == "proportions":
        values = from_log_odds(values)
    elif value_type.scale == "log":
        values = value_type.working.backward(values * np.log(2))
    return values, Support(se, numbers)
