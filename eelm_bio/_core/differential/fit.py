"""The linear model of every feature's measured values: all that a design's contrasts share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import fdtrc

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Contrast, Design
from eelm_bio._core.missingness.table import GapTable

from .ebayes import moderate, moderate_by_bin, noise_skewness, skew_factor, skew_passed_on
from .linear import LinearModel, fit_linear
from .missing import beyond_expected
from .precision import Precisions
from .weights import SampleNoise

_GAPPY = 0.05  # From this share of gaps on, the allowances for data with gaps apply in full.


@dataclass(frozen=True)
class KnownNoise:
    """What is known of the noise before any model is fitted."""

    skewed: bool
    """Whether the values come from counts or proportions."""
    added_variance: float
    """By the error of the samples' offsets."""
    least_variances: Floats | None
    """Of each cell, for counts: they vary at least as a Poisson's do. A low count is no gap."""
    errors: Floats | None = None
    """Of each cell that was rolled up from precursors: its squared standard error."""

    def for_cells(self, pick: Callable[[Floats], Floats]) -> Self:
        least, errors = (
            None if x is None else pick(x) for x in (self.least_variances, self.errors)
        )
        return replace(self, least_variances=least, errors=errors)


@dataclass(frozen=True)
class Fit:
    """Features are on the last axis, and each has a value."""

    values: Floats
    seen: Bools
    means: Floats
    design: Design
    model: LinearModel
    contrasts: Sequence[Contrast]
    sample_noise: SampleNoise | None
    precisions: Floats | None
    sd: Floats
    df: Floats
    skewness: Floats
    gap_table: GapTable | None
    _least_variances: Floats | None
    _effects: Floats
    _information: Floats
    """For each contrast, the noise's variance over the effect's; 0 where that is undetermined."""

    @classmethod
    def of(
        cls,
        values: Floats,
        known: KnownNoise,
        design: Design,
        contrasts: Sequence[Contrast],
        advance: Callable[[float], None],
    ) -> Self:
        """`advance` is told of each share of the work that is done."""
        seen = ~np.isnan(values)
        gappiness = min(1.0, (1 - seen.mean()) / _GAPPY)
        means = np.nansum(values, axis=0) / seen.sum(axis=0)
        model = LinearModel.of(design.matrix, design.batches, design.against_zero)
        in_basis = np.array([model.in_basis(contrast.weights) for contrast in contrasts])
        precise = None
        if known.errors is not None:
            precise = Precisions.of(values, known.errors, model, design.groups)
        precisions, scale = (None, 1.0) if precise is None else (precise.cells, precise.expected)
        sample_noise = SampleNoise.of(values, precisions, design, model, in_basis, gappiness)
        weights = np.ones(len(values)) if sample_noise is None else sample_noise.weights
        fit = fit_linear(
            values, model, in_basis, weights, precisions, advance=lambda share: advance(share / 2)
        )

        # Low counts, and proteins of few precursors, differ from high ones in how much they vary.
        moderated = moderate_by_bin if known.skewed or precise is not None else moderate
        # In a dye swap the mean is itself a residual, and a trend on it would fit the noise.
        trend_on = means if model.fits_constant else np.zeros_like(means)
        variances, df = moderated(fit.squares / scale, fit.df, trend_on)
        sd, skewness = np.sqrt(variances * scale + known.added_variance), np.zeros_like(means)
        if strength := max(known.skewed, gappiness):
            skewness = strength * noise_skewness(fit.residuals, 1.0 * seen, model.leverage, means)

        effects, gap_table = fit.effects, None
        if gappiness and known.least_variances is None and not design.against_zero:
            gap_table = GapTable.of(values, means, design.strata)
            gappy, bias = _selection_bias(gap_table, seen, means, sd, weights, precisions)
            expected = fit_linear(bias, model, in_basis, weights, _of(precisions, gappy)).effects
            effects[:, gappy] = beyond_expected(effects[:, gappy], expected)
        advance(1 / 2)
        return cls(
            values,
            seen,
            means,
            design,
            model,
            contrasts,
            sample_noise,
            precisions,
            sd,
            np.maximum(df, 1),
            skewness,
            gap_table,
            known.least_variances,
            effects,
            np.where(df > 0, fit.information, 0),
        )

    def effects(self, at: int) -> tuple[Floats, Floats]:
        """Of contrast number `at`, with their standard errors; NaN where they are undetermined."""
        contrast, determined = self.contrasts[at], self._information[at] > 0
        effect = np.where(determined, self._effects[at], np.nan)
        estimator = self.model.estimator(contrast.weights)
        estimator /= np.linalg.norm(estimator)
        se = self._sd_of(estimator**2) / np.sqrt(
            np.where(determined, self._information[at], np.nan)
        )
        if self.sample_noise is not None:
            se *= np.sqrt(self.sample_noise.variance_factor(contrast, estimator))
        if self.skewness.any():
            skewness = self.skewness * skew_passed_on(estimator, 1.0 * self.seen)
            se *= skew_factor(effect / np.maximum(se, 1e-99), self.df, skewness)
        return effect, se

    def f_test(self) -> Floats:
        """The moderated F-test's p-values for all contrasts together, as far as a feature's values
        determine them; NaN where they determine none."""
        in_basis = np.array([self.model.in_basis(each.weights) for each in self.contrasts])
        reduced = self.model.without(in_basis)
        weights = (
            np.ones(len(self.values)) if self.sample_noise is None else self.sample_noise.weights
        )

        def explained(values: Floats, precisions: Floats | None) -> tuple[Floats, Floats]:
            full, null = (
                fit_linear(values, each, None, weights, precisions)
                for each in (self.model, reduced)
            )
            return np.maximum(null.squares - full.squares, 0), null.df - full.df

        squares, df = explained(self.values, self.precisions)
        if self.gap_table is not None:
            gappy, bias = _selection_bias(
                self.gap_table, self.seen, self.means, self.sd, weights, self.precisions
            )
            unbiased, _ = explained(self.values[:, gappy] - bias, _of(self.precisions, gappy))
            squares[gappy] = np.minimum(squares[gappy], unbiased)
        sd = self._sd_of(self.model.leverage - reduced.leverage)
        df = np.where((df > 0) & ((sd > 0) | (squares == 0)), df, np.nan)
        return fdtrc(df, self.df, squares / df / np.maximum(sd**2, 1e-99))

    def _sd_of(self, influence: Floats) -> Floats:
        """Of the noise, in samples that have this much `influence` on a test."""
        if self._least_variances is None:
            return self.sd
        return np.maximum(self.sd, np.sqrt(influence @ self._least_variances / influence.sum()))


def _of(precisions: Floats | None, features: Ints) -> Floats | None:
    return None if precisions is None else precisions[:, features]


def _selection_bias(
    table: GapTable,
    seen: Bools,
    means: Floats,
    sd: Floats,
    weights: Floats,
    precisions: Floats | None,
) -> tuple[Ints, Floats]:
    """The features with gaps, and the bias of each of their measured values."""
    gappy = np.flatnonzero(~seen.all(axis=0))
    sds = np.outer(weights**-0.5, sd[gappy])
    sds = sds if precisions is None else sds / np.sqrt(precisions[:, gappy])
    return gappy, table.selection_bias(seen[:, gappy], means[gappy], sds)
