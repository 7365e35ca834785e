"""Shift the ensemble's fills to their means given that they went undetected (MNAR).

The ensemble is the better judge of a scattered gap among many values. But it knows a feature only
by its own values: it cannot tell how far a whole group of gaps may lie from them, and in a few it
takes noise for change. The kinds of features know both. The two are combined into a prior for each
kind, which the detection probability curve then shifts.
"""

from dataclasses import dataclass, replace

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.missingness import Censoring, Measured, Prior, normalised
from eelm_bio._core.simd import (
    LANES,
    larger,
    read,
    require_shape,
    smaller,
    splat,
    write,
)
from eelm_bio._core.vector_math import clip
from eelm_bio._runtime.jit import kernel
from eelm_bio._runtime.threads import Workers

from .ensemble import Estimates
from .features import MIN_VALUES

# The ensemble's prediction from n values, beyond the two that any feature fits, counts as
# n / (n + this). Trial: it costs single cells a little, and keeps noise out of groups' differences.
_PRIOR_VALUES = 32.0


@dataclass(frozen=True)
class Block:
    """Some features, and the places in them of the cells to shift."""

    values: Floats  # Features x the model's samples, NaN at the gaps.
    rows: Ints
    samples: Ints
    constant: Bools  # Per feature. Its gaps are not shifted.
    by_factors: Bools  # Per feature: the ensemble's predictions are not to be used.


def shifted_cells(
    censoring: Censoring, block: Block, cells: Estimates, workers: Workers
) -> Estimates:
    units, batches = censoring.model.units, censoring.model.batches
    data = units.measured(block.values.T, batches)
    unpicked = _shifted(censoring, data, block, cells, workers)
    if batches is None:
        return unpicked
    # A batch that lacks a feature may never have picked it up, or have it below the limit.
    chance = censoring.chance_below_limit(data, batches)[block.samples, block.rows]
    below = _shifted(censoring, data._replace(gaps=data.seen == 0), block, cells, workers)
    shift, variance = (below.mean - unpicked.mean) / units.sd, (below.sd / units.sd) ** 2
    return _averaged(unpicked, shift, variance, units.sd, chance)


def shifted_alone(
    censoring: Censoring, means: Floats, constant: Bools, cells: Estimates
) -> Estimates:
    """For samples of which the model knows nothing. `means` are of each cell's feature."""
    units, nothing = censoring.model.units, np.zeros((1, len(means)), np.float32)
    data = Measured(nothing, nothing == 0, units.of(means), nothing)
    noise = nothing + _variance(cells, units.sd).astype(np.float32)
    predicted = nothing + units.of(cells.mean) - data.mean
    priors = Prior(*np.array([predicted, nothing, nothing, noise])[:, None])
    shift, variance = censoring.for_usual_samples(1).shifts(data, priors, nothing, predicted)
    chance = censoring.model.chance_of_censoring * ~constant
    return _averaged(cells, shift[0], variance[0], units.sd, chance)


def never_detected(censoring: Censoring, n_samples: int, cells: Estimates) -> Estimates:
    """For features that all of the model's samples lack. Each cell is the prior of one's level."""
    model, shape = censoring.model, (n_samples, len(cells.mean))
    units, nothing = model.units, np.zeros(shape, np.float32)
    data = Measured(nothing, nothing == 0, units.of(cells.mean), nothing)
    level = nothing + _variance(cells, units.sd).astype(np.float32)
    noise = nothing + model.factors.expected_noise(data.mean)
    priors = Prior(*np.array([nothing, level, n_samples * level, noise])[:, None])
    # How near the limit the other gaps lie says nothing of a contaminant.
    usual = replace(censoring.for_usual_samples(n_samples), depth=None, gain=1)
    shift, variance = usual.shifts(data, priors, nothing[:1], nothing)
    return _averaged(cells, shift[0], variance[0], units.sd, np.array(model.chance_of_censoring))


def _shifted(
    censoring: Censoring, data: Measured, block: Block, cells: Estimates, workers: Workers
) -> Estimates:
    model, at = censoring.model, block.samples * len(block.values) + block.rows
    units, found = model.units, censoring.kinds.explain(data, workers)
    by_ensemble = units.of(cells.mean) - data.mean[block.rows]
    predicted, variance = np.zeros((2, *data.seen.shape), np.float32)
    predicted.put(at, by_ensemble)
    variance.put(at, _variance(cells, units.sd))

    require_shape(data.mean.shape, block.by_factors)
    priors = Prior._make(each.reshape(-1, len(data.mean)) for each in found.cells)
    prior_values = _PRIOR_VALUES * (1 - model.curve.noise_weight)
    given = normalised(found.log_weights), block.by_factors, found.scores.shape[1], prior_values
    _combine(data, priors, predicted, variance, *given)
    shift, variance = censoring.shifts(data, found.cells, found.log_weights, predicted, workers)

    chance = model.chance_of_censoring * (data.gaps & ~block.constant).take(at)
    # The kinds hold for MCAR gaps too, but must fade with the chance: they are not fitted without.
    moved = (predicted.take(at) - by_ensemble) * np.minimum(2 * chance, 1) * units.sd
    cells = replace(cells, mean=cells.mean + moved)
    return _averaged(cells, shift.take(at), variance.take(at), units.sd, chance)


def _variance(cells: Estimates, unit: float) -> Floats:
    return np.minimum(np.abs(cells.sd / unit), 1e6) ** 2


def _averaged(
    cells: Estimates, shift: Floats, variance: Floats, unit: float, chance: Floats
) -> Estimates:
    """The mixture of `cells` and, with this `chance`, of them shifted and with that `variance`.

    Both are in this `unit`.
    """
    shift = shift.astype(float)
    unshifted = (cells.sd / unit) ** 2 + chance * shift**2
    sd = abs(unit) * np.sqrt(chance * variance + (1 - chance) * unshifted)
    return replace(cells, mean=cells.mean + chance * shift * unit, sd=sd)


@kernel
def _combine(
    data: Measured,
    priors: Prior,
    mean: Floats,
    variance: Floats,
    chances: Floats,
    by_factors: Bools,
    n_scores: int,
    prior_values: float,
) -> None:
    """Move each kind's rows of `priors` toward the ensemble's `mean` and `variance` of the gaps.

    `mean` becomes that of the kinds. The ensemble has a say as far as a cell's doubt is its noise.
    """
    n = len(mean)
    for at in range(0, len(by_factors), LANES):
        n_seen = splat(0)
        for i in range(n):
            n_seen += read(data.seen, i, at)
        spare = larger(n_seen - (MIN_VALUES - 1), 0) * (1 - read(by_factors, 0, at))
        by_count = spare / (spare + prior_values + 1e-6)
        of_lone_gap = 1 + smaller(n_scores / n_seen, 1)
        for i in range(n):
            modelled = noise = splat(0)
            for k in range(len(chances)):
                modelled += read(chances, k, at) * read(priors.deviation, k * n + i, at)
                noise += read(chances, k, at) * read(priors.noise, k * n + i, at)
            total = noise
            for k in range(len(chances)):
                away = read(priors.deviation, k * n + i, at) - modelled
                total += read(chances, k, at) * (
                    away * away + read(priors.factor_variance, k * n + i, at)
                )
            trust, own = read(data.gaps, i, at) * by_count * noise / total, read(variance, i, at)
            # The ensemble's variance should lie between the model's for a lone gap and for this.
            ratio = 1 + trust * (own / clip(own, noise * of_lone_gap, total) - 1)
            step = trust * (read(mean, i, at) - modelled)
            write(mean, i, at, modelled + step)
            for row in range(i, len(priors.noise), n):
                write(priors.deviation, row, at, read(priors.deviation, row, at) + step)
                write(priors.noise, row, at, read(priors.noise, row, at) * ratio)
