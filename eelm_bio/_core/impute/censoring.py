"""Shift the ensemble's fills to their means given that they went undetected (MNAR).

The ensemble is the better judge of a scattered gap. But it knows a feature only by its own values,
so it cannot tell how far a whole group of gaps may lie from them. The factors of the missingness
model can. The two are combined into one prior, which the detection probability curve then shifts.
"""

from dataclasses import dataclass, replace

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.missingness import Measured, Missingness, Prior
from eelm_bio._core.simd import (
    LANES,
    larger,
    read,
    require_shape,
    smaller,
    splat,
    where_above,
    write,
)
from eelm_bio._core.vector_math import clip
from eelm_bio._runtime.jit import kernel
from eelm_bio._runtime.threads import Workers

from .ensemble import Estimates

# A prediction from n values keeps n / (n + this) of its distance from the feature's mean. Chosen on
# the spike-ins: it costs single cells a little, and keeps noise out of the groups' differences.
_PRIOR_VALUES = 8.0


@dataclass(frozen=True)
class Block:
    """Some features, and the places in them of the cells to shift."""

    values: Floats  # Features x the model's samples, NaN at the gaps.
    rows: Ints
    samples: Ints
    constant: Bools  # Per feature. Its gaps are not shifted.
    by_factors: Bools  # Per feature: the ensemble's predictions are not to be used.


def shifted_cells(
    model: Missingness, block: Block, cells: Estimates, workers: Workers
) -> Estimates:
    data, prior = model.predict(block.values.T)
    if model.batches is None:
        return _shifted(model, data, prior, block, cells, workers)
    # A batch that lacks a feature may never have picked it up, or have it below the limit.
    chance = model.chance_below_limit(data, prior, model.batches)[block.samples, block.rows]
    unpicked = _shifted(model, data, prior, block, cells, workers)
    below, unit = shifted_cells(replace(model, batches=None), block, cells, workers), model.units.sd
    return _averaged(unpicked, below.mean - unpicked.mean, (below.sd / unit) ** 2, unit, chance)


def shifted_alone(
    model: Missingness, means: Floats, constant: Bools, cells: Estimates
) -> Estimates:
    """For samples of which the model knows nothing. `means` are of each cell's feature."""
    units, nothing = model.units, np.zeros((1, len(means)), np.float32)
    data = Measured(nothing, nothing == 0, units.of(means), nothing)
    noise = nothing + (np.minimum(cells.sd / units.sd, 1e6) ** 2).astype(np.float32)
    prior = Prior(nothing + units.of(cells.mean) - data.mean, nothing, nothing, noise)
    shift, variance = model.for_lone_gaps().shifts(data, prior)
    chance = model.chance_of_censoring * ~constant
    return _averaged(cells, shift[0].astype(float) * units.sd, variance[0], units.sd, chance)


def _shifted(
    model: Missingness,
    data: Measured,
    prior: Prior,
    block: Block,
    cells: Estimates,
    workers: Workers,
) -> Estimates:
    """It overwrites `prior`."""
    units, at = model.units, block.samples * len(block.values) + block.rows
    if_mcar = units.of(cells.mean) - data.mean[block.rows]
    mean, variance = np.zeros((2, *data.seen.shape), np.float32)
    mean.put(at, if_mcar)
    variance.put(at, np.minimum(cells.sd / units.sd, 1e6) ** 2)

    offsets, n_scores = model.factors.offsets, model.factors.loadings.shape[1]
    require_shape((len(offsets), len(block.by_factors)), data.seen, *prior)
    prior_values = _PRIOR_VALUES * (1 - model.curve.noise_weight)
    _combine(data, prior, mean, variance, block.by_factors, offsets.copy(), n_scores, prior_values)
    shift, variance = model.shifts(data, prior, workers)

    chance = model.chance_of_censoring * (data.gaps & ~block.constant).take(at)
    shift = ((prior.deviation + shift).take(at) - if_mcar).astype(float) * units.sd
    return _averaged(cells, shift, variance.take(at), units.sd, chance)


def _averaged(
    cells: Estimates, shift: Floats, variance: Floats, unit: float, chance: Floats
) -> Estimates:
    """The mixture of `cells` and, with this `chance`, of them shifted and with that `variance`."""
    unshifted = (cells.sd / unit) ** 2 + chance * (shift / unit) ** 2
    sd = unit * np.sqrt(chance * variance + (1 - chance) * unshifted)
    return replace(cells, mean=cells.mean + chance * shift, sd=sd)


@kernel
def _combine(
    data: Measured,
    prior: Prior,
    mean: Floats,
    variance: Floats,
    by_factors: Bools,
    offsets: Floats,
    n_scores: int,
    prior_values: float,
) -> None:
    """Put the ensemble's `mean` and `variance` of the gaps into `prior`."""
    for at in range(0, len(by_factors), LANES):
        n_seen = n_gaps = size = splat(0)
        for i in range(len(offsets)):
            n_seen, n_gaps = n_seen + read(data.seen, i, at), n_gaps + read(data.gaps, i, at)
        unknown, of_lone_gap = read(by_factors, 0, at), 1 + smaller(n_scores / n_seen, 1)
        # The ensemble's variance should lie between the model's for a lone gap and for this one.
        for i in range(len(offsets)):
            noise, own = read(prior.noise, i, at), read(variance, i, at)
            modelled = noise + read(prior.factor_variance, i, at) + 1e-12
            ratio = own / clip(own, noise * of_lone_gap + 1e-12, modelled)
            ratio = where_above(unknown, 0, 1, ratio)
            write(prior.noise, i, at, noise * ratio)
            size += read(data.gaps, i, at) * smaller(ratio, 1)
        size, trust = size / larger(n_gaps, 1), n_seen / (n_seen + prior_values)
        for i in range(len(offsets)):
            modelled, plain = read(prior.deviation, i, at), offsets[i] * size
            joined = plain + trust * (where_above(unknown, 0, modelled, read(mean, i, at)) - plain)
            write(prior.deviation, i, at, where_above(read(data.gaps, i, at), 0, joined, modelled))
            write(prior.factor_variance, i, at, read(prior.factor_variance, i, at) * size)
            write(prior.shared_covariance, i, at, read(prior.shared_covariance, i, at) * size)
