"""What the numbers of gaps say about a contrast, where values are missing not at random (MNAR).

If low values are left-censored, more gaps on one side are evidence that it is lower. The statistic
is Mantel and Haenszel's (1959), extended to covariates. With no real difference it is uncorrelated
with the t-test of the measured values, so the weight that the model of missingness gives it affects
the power only. Features that one side lacks altogether are in `absence.py`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.missingness.table import CERTAIN, DEEPEST_GAP, GapTable

from .linear import LinearModel


@dataclass(frozen=True)
class GapEvidence:
    """Per feature."""

    surplus: Floats
    """Of measured values on the contrast's high side, beyond what the samples' depths explain."""
    variance: Floats
    """Of `surplus`, with no real difference."""
    most: Floats
    """The largest `surplus` that this many values could give."""
    informative: Floats
    """The `surplus` that stands for a difference of 1 in the share of samples with a value."""
    depth: Floats
    """How many sd a missing value lies below a measured one."""

    @classmethod
    def of(
        cls,
        seen: Bools,
        model: LinearModel,
        weights: Floats,
        table: GapTable,
        bins: Ints,
        sd: Floats,
    ) -> Self:
        """`model` has the strata as batches. `bins` places each feature in `table`."""
        estimator = model.estimator(weights)
        tested = estimator / (estimator @ estimator)
        found = seen.astype(float)
        surplus = tested @ found

        # Residuals from the model without the contrast.
        residuals = model.within_batches(found) - model.basis @ (model.basis.T @ found)
        residuals += np.outer(estimator, surplus)
        free = np.maximum(1 - model.leverage + estimator * tested, 1e-9)
        fitted = np.clip(found - residuals, 0, 1)
        binomial = fitted * (1 - fitted)
        # In unequal groups the count is skewed, and the second form guards its long tail.
        variance = np.maximum(tested**2 / free @ binomial, tested**2 / free @ residuals**2)

        log_odds = np.clip(table.log_odds, -CERTAIN, CERTAIN)
        surplus = beyond_expected(
            surplus, -(tested / free) @ (binomial * model.within_batches(log_odds)[:, bins])
        )

        most = np.maximum(np.abs(tested) @ np.minimum(fitted, 1 - fitted), np.abs(surplus))
        informative = (model.in_batch @ tested**2) @ (model.in_batch @ found > 0)
        informative = np.maximum(informative, most)  # No share differs by more than 1.
        depth = np.minimum(table.slope[bins] * sd, DEEPEST_GAP)
        return cls(surplus, variance, most, informative, depth)


def beyond_expected(observed: Floats, expected: Floats) -> Floats:
    """Less what was expected, but only toward 0: a wrong expectation then creates no evidence."""
    return np.clip(observed - expected, np.minimum(observed, 0), np.maximum(observed, 0))
