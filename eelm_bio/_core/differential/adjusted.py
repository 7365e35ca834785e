"""The values without what the test allows for, such as batches, to look at and never to test.

With no gaps this is limma's `removeBatchEffect`, with the tested terms as its `design`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Contrast, Design, crossed

from .linear import LinearModel, fit_linear


@dataclass(frozen=True)
class Adjusted:
    """All are samples by features."""

    values: Floats
    """NaN also where a value is the only one of its batch, and so says nothing to the test."""
    residuals: Floats
    cell_df: Floats
    """What is left of each cell's freedom. Taking a batch's mean out uses some up."""

    @classmethod
    def of(cls, values: Floats, design: Design, contrasts: Sequence[Contrast]) -> Self | None:
        """None if the design allows for nothing."""
        matrix, kept = design.matrix, tested_columns(design, contrasts)
        assert matrix is not None
        if design.against_zero or (design.batches is None and kept.all()):
            return None
        model, seen = LinearModel.of(matrix, design.batches), ~np.isnan(values)
        fit = fit_linear(values, model, cell_df=True)
        effects = model.in_basis(((matrix - matrix[:1]) * kept).T).T @ fit.coefficients
        if design.batches is not None:
            seen &= (model.in_batch @ seen.astype(float))[design.batches] > 1
        adjusted = np.where(seen, effects + fit.residuals, np.nan)
        level = np.nansum(values - adjusted, axis=0) / np.maximum(seen.sum(axis=0), 1)
        return cls(adjusted + level, fit.residuals, fit.cell_df)

    @property
    def with_full_noise(self) -> Floats:
        """With each residual as large as the noise, so that samples of small batches do not seem
        closer to their group than others. NaN where the fit goes through a cell."""
        scale = np.sqrt(np.where(self.cell_df > 0, self.cell_df, np.nan))
        return self.values - self.residuals + self.residuals / scale

    def median_sd(self, samples: Bools) -> float:
        """Of the median feature, among these samples."""
        df, squares = self.cell_df[samples].sum(axis=0), np.sum(self.residuals[samples] ** 2, 0)
        return float(np.median(np.sqrt(squares[df > 0] / df[df > 0]))) if df.any() else np.nan


def tested_columns(design: Design, contrasts: Sequence[Contrast]) -> Bools:
    """The columns of the model matrix that a contrast uses, or that only tell groups apart."""
    assert design.matrix is not None
    groups = np.zeros(len(design.matrix), int) if design.groups is None else design.groups
    tested = np.array([follows(column, groups) for column in design.matrix.T])
    for contrast in contrasts:
        tested[: len(contrast.weights)] |= contrast.weights != 0
    return tested


def follows(column: Floats | Ints, groups: Ints) -> bool:
    """Whether all samples of a group have the same value."""
    return bool(crossed(groups, column).max() == crossed(groups).max())


def sds_within(values: Floats, batches: Ints | None) -> Floats:
    """Each feature's standard deviation about its batches' means; NaN without repeats."""
    fit = fit_linear(values, LinearModel.of(np.ones((len(values), 1)), batches))
    return np.sqrt(fit.squares / np.where(fit.df > 0, fit.df, np.nan))
