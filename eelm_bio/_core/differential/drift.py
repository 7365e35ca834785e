"""Whether features rise or fall with the order in which the samples were run.

Each feature gets a straight line through the run order, within batches and beside the tested
terms, and an ordinary t-test of its slope. Nothing is corrected.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr

from eelm_bio._core.arrays import Bools, Floats, Ints, members_of, row_medians

from .linear import LinearModel, fit_linear
from .ranking import qvalues

_FDR = 0.05


@dataclass(frozen=True)
class Drift:
    change: Floats
    """Each feature's, from the first run to the last of the usual batch."""
    qvalue: Floats

    @classmethod
    def of(
        cls, values: Floats, order: Floats, matrix: Floats, batches: Ints | None, units: Ints | None
    ) -> Self | None:
        """None if the order cannot be told from `matrix` and the batches."""
        batches = np.zeros(len(order), int) if batches is None else batches
        rows = _one_run_each(order, units)
        if len(rows) < 3:
            return None
        order, codes = order[rows], np.unique(batches[rows], return_inverse=True)[1]
        model = LinearModel.of(np.c_[order, matrix[rows]], codes)
        if not model.can_estimate(np.ones(1)) or model.residual_df < 1:
            return None
        fit = fit_linear(values[rows], model, model.in_basis(np.ones(1))[None])
        slope, information, squares = fit.effects[0], fit.information[0], fit.squares
        known = (information > 0) & (squares > 0)
        t = slope * np.sqrt(information * fit.df / np.where(known, squares, np.nan))
        span = np.median([np.ptp(order[runs]) for runs in members_of(codes, len(codes))])
        return cls(slope * span, qvalues(2 * stdtr(fit.df, -np.abs(t))))

    @property
    def drifts(self) -> Bools:
        return self.qvalue < _FDR

    @property
    def n_tested(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.qvalue)))

    @property
    def median_change(self) -> float:
        """Of the features that drift, either way."""
        return float(np.median(np.abs(self.change[self.drifts]))) if self.drifts.any() else np.nan

    def course(self, values: Floats) -> Floats:
        """Each sample's median deviation in the features that drift, with the falling ones turned
        over. It shows whether the drift is steady."""
        drifting = values[:, self.drifts]
        return row_medians((drifting - row_medians(drifting.T)) * np.sign(self.change[self.drifts]))


def share_explained(order: Floats, matrix: Floats, batches: Ints | None) -> float:
    """The adjusted R² of the run order on the tested terms, within batches. Near 1, the groups
    were run one after another."""
    known = ~np.isnan(order)
    codes = None if batches is None else np.unique(batches[known], return_inverse=True)[1]
    with_terms, without = (
        fit_linear(order[known, None], LinearModel.of(each[known], codes))
        for each in (matrix, np.ones((len(order), 1)))
    )
    if not with_terms.df[0] or not without.squares[0]:
        return 0.0
    return float(1 - (with_terms.squares / with_terms.df / (without.squares / without.df))[0])


def _one_run_each(order: Floats, units: Ints | None) -> Ints:
    """Runs of one specimen are no independent evidence. The units take turns in which one counts,
    so that all of the sequence is seen."""
    known = np.flatnonzero(~np.isnan(order))
    if units is None or not len(known):
        return known
    known = known[np.argsort(order[known], kind="stable")]
    runs = members_of(np.unique(units[known], return_inverse=True)[1], len(known))
    runs = sorted(runs, key=np.min)
    return known[[np.sort(own)[turn % len(own)] for turn, own in enumerate(runs)]]
