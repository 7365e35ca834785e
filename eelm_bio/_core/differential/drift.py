"""Whether features rise or fall with the order in which the samples were run.

Each feature gets a straight line through the run order, within batches and beside the tested
terms, and an ordinary t-test of its slope. Nothing is corrected.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from eelm_bio._core.arrays import Bools, Floats, Ints, members_of, row_medians
from eelm_bio._core.design import indicators, label_codes

from .linear import LinearModel, fit_linear
from .ranking import qvalues

_FDR = 0.05
_SLOPE = np.ones(1)  # The order is the first column.


@dataclass(frozen=True)
class Drift:
    change: Floats
    """Each feature's, from the first run to the last of the usual batch."""
    qvalue: Floats
    margin: float
    """Half of the 95% interval of the median feature's `change`."""

    @classmethod
    def of(
        cls, values: Floats, order: Floats, matrix: Floats, batches: Ints | None, units: Ints | None
    ) -> Self | None:
        """None if the order cannot be told from `matrix` and the batches."""
        batches = np.zeros(len(order), int) if batches is None else batches
        usable = [
            (rows, model)
            for rows, model in _models(order, matrix, batches, units)
            if model.residual_df > 0 and model.can_estimate(_SLOPE)
        ]
        if not usable:
            return None
        rows, model = min(usable, key=lambda each: np.sum(each[1].estimator(_SLOPE) ** 2))
        fit = fit_linear(values[rows], model, model.in_basis(_SLOPE)[None])
        slope, information, squares = fit.effects[0], fit.information[0], fit.squares
        known = (information > 0) & (squares > 0)
        se = np.sqrt(squares / np.where(known, information * fit.df, np.nan))
        span = np.median([np.ptp(order[rows[own]]) for own in members_of(batches[rows], len(rows))])
        margin = row_medians(stdtrit(fit.df, 0.975)[None] * se)[0] * span
        return cls(slope * span, qvalues(2 * stdtr(fit.df, -np.abs(slope / se))), float(margin))

    @property
    def drifts(self) -> Bools:
        return self.qvalue < _FDR

    @property
    def n_tested(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.qvalue)))

    @property
    def is_common(self) -> bool:
        """In more features than a test without adjustment would find by chance."""
        return bool(self.drifts.sum() > _FDR * self.n_tested)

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
    codes = None if batches is None else label_codes(batches[known])
    with_terms, without = (
        fit_linear(order[known, None], LinearModel.of(each[known], codes))
        for each in (matrix, np.ones((len(order), 1)))
    )
    if not with_terms.df[0] or not without.squares[0]:
        return 0.0
    return float(1 - (with_terms.squares / with_terms.df / (without.squares / without.df))[0])


def _models(
    order: Floats, matrix: Floats, batches: Ints, units: Ints | None
) -> Iterator[tuple[Ints, LinearModel]]:
    """The samples and the model for each valid way to find the slope.

    Runs of one specimen are no independent evidence. Either they are compared with each other, or
    only one counts. The units then take turns in which, so that all of the sequence is seen.
    """
    rows = np.argsort(order, kind="stable")[: np.count_nonzero(~np.isnan(order))]
    if len(rows) < 3:
        return
    columns = np.c_[order, matrix]
    if units is not None:
        own = label_codes(units[rows])
        yield rows, LinearModel.of(np.c_[columns[rows], indicators(batches[rows])], own)
        rows = rows[[runs[turn % len(runs)] for turn, runs in enumerate(members_of(own, len(own)))]]
    yield rows, LinearModel.of(columns[rows], label_codes(batches[rows]))
