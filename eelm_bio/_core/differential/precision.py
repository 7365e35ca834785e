"""What is known of values that were rolled up from precursors, and the weights that follow.

A standard error is that of the measurement alone, while the samples differ too. So the residual
variance is learnt as a smooth function of the standard error, and each cell is weighted by its
inverse, as in voom (Law et al. 2014) and limpa. Runs remain the unit: the errors decide how the
runs are weighted and what variance is expected, and never the degrees of freedom.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Floats

from .ebayes import VarianceTrend
from .linear import LinearModel, fit_linear

_LEAST_VARIANCE = 1e-12
_GRID = 64


@dataclass(frozen=True)
class Precisions:
    cells: Floats
    """Samples by features. Those of a feature's values have a mean of 1."""
    expected: Floats
    """Each feature's variance, for a cell of precision 1."""

    @classmethod
    def of(cls, values: Floats, errors: Floats, model: LinearModel) -> Self | None:
        """`errors` are the cells' squared standard errors. None if there are too few features."""
        seen = ~np.isnan(values)
        logs = np.log(np.where(seen, np.maximum(errors, _LEAST_VARIANCE), 1))
        typical = np.log(np.mean(np.exp(logs), axis=0, where=seen))
        fit = fit_linear(values, model)
        if (trend := VarianceTrend.of(fit.squares, fit.df, typical)) is None:
            return None
        grid = np.linspace(typical.min(), typical.max(), _GRID)
        # A larger error never earns a larger weight.
        cells = np.exp(-np.interp(logs, grid, np.maximum.accumulate(trend.at(grid))))
        mean = np.mean(cells, axis=0, where=seen)
        return cls(cells / mean, 1 / mean)
