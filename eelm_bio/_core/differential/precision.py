"""What is known of values that were rolled up from precursors, and the weights that follow.

A standard error is that of the measurement alone, while the samples differ too. So a cell's
variance has a biological part, which is its group's, and a technical part, which follows its
squared error. Their sizes come from the trend of the residual variances on the errors, as in voom
(Law et al. 2014) and limpa. Runs remain the unit: the errors decide how the runs are weighted and
what variance is expected, and never the degrees of freedom.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Floats, Ints

from .ebayes import VarianceTrend
from .linear import LinearModel, fit_linear

_LEAST_VARIANCE = 1e-12
_WEIGHING_FEATURES = 2000
_SCORING_STEPS, _LONGEST_STEP = 3, 1
_PRIOR_INFORMATION = 5  # Keeps the groups alike where the errors drown their differences.


@dataclass(frozen=True)
class Precisions:
    cells: Floats
    """Samples by features. Those of a feature's values have a mean of 1."""
    expected: Floats
    """Each feature's variance, for a cell of precision 1."""

    @classmethod
    def of(
        cls, values: Floats, errors: Floats, model: LinearModel, groups: Ints | None
    ) -> Self | None:
        """`errors` are the cells' squared standard errors. None if there are too few features."""
        seen = ~np.isnan(values)
        errors = np.where(seen, np.maximum(errors, _LEAST_VARIANCE), 1)
        typical = np.mean(errors, axis=0, where=seen)
        fit = fit_linear(values, model)
        if (trend := VarianceTrend.of(fit.squares, fit.df, np.log(typical))) is None:
            return None
        expected = np.exp(trend.at(np.log(typical)))
        best = np.argmin(expected)
        biological = max(expected[best] - typical[best], 0)
        technical = (expected - biological) * errors / typical
        of_samples = np.full((len(values), 1), biological)
        if groups is not None and biological > 0:
            some = slice(_WEIGHING_FEATURES)
            of_samples = _by_group(values[:, some], technical[:, some], of_samples, model, groups)
        cells = 1 / (of_samples + technical)
        mean = np.mean(cells, axis=0, where=seen)
        return cls(cells / mean, 1 / mean)


def _by_group(
    values: Floats, technical: Floats, biological: Floats, model: LinearModel, groups: Ints
) -> Floats:
    """Each sample's biological variance, by Fisher scoring of the restricted likelihood."""
    for _ in range(_SCORING_STEPS):
        precisions = 1 / (biological + technical)
        fit = fit_linear(values, model, None, None, precisions, cell_df=True)
        usable = (fit.df > 1) & (fit.squares > 0)
        surplus = fit.residuals**2 * fit.df / np.where(usable, fit.squares, 1) - fit.cell_df
        shares = biological * precisions * usable
        score, information = (
            np.bincount(groups, np.sum(x, axis=1))
            for x in (shares * surplus, shares**2 * fit.cell_df)
        )
        steps = np.clip(score / (information + _PRIOR_INFORMATION), -_LONGEST_STEP, _LONGEST_STEP)
        biological = biological * np.exp(steps)[groups, None]
    return biological
