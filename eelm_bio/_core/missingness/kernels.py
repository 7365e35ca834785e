"""The likelihood of a feature's gaps under a detection probability curve, and what follows from it.

Values and log odds are jointly normal. One direction of them, the one that tells a feature's gaps
from its values, is shared by its cells; the rest is taken as each cell's own. So a cell is detected
with probability expit((odds + loading * node + offset) / width). The nodes of the shared direction
are summed over, and at each the feature's own offset is integrated by Laplace's method.

`Gradient.of` serves the curve's fit, and `gap_shifts` the fills. Each lane is a feature.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.simd import (
    LANES,
    Pointer,
    Vector,
    buffer,
    count_above,
    larger,
    load,
    pointer,
    read,
    require_shape,
    root,
    shifted,
    smaller,
    splat,
    store,
    where_above,
    write,
)
from eelm_bio._core.vector_math import clip, exp, log
from eelm_bio._runtime.jit import helper, kernel
from eelm_bio._runtime.threads import Workers

from .factors import Measured, Prior, Units

# The variance of the normal that is nearest to the standard logistic distribution.
LOGISTIC_VARIANCE = 2.9
_OUTLIER_VARIANCE = 25.0  # Trial. The noise is a contaminated normal, with this relative variance.
# Trial. Of the variance that a limit cuts off a feature, the share to give back to its factors.
# Not all, since their variance is learnt on all features and not on this one alone.
_RESTORATION = 0.6
# Trial. A block's offset explains its gaps up to this many sds. Beyond that, its values are lower.
_FURTHEST_DROPOUT = 1.0
_DROP_SD = 2.5  # Of how much lower, in sds of the features' means.
_UNCHECKED = 0.15  # Trial. No held-out cell can check a shift, so this share of it counts as error.

# Gaps speak for low values, so the nodes reach further down.
NODES = np.linspace(1.5, -4.5, 9, dtype=np.float32)
WITHIN_NODE = 0.1  # Of the direction's variance. Each node stands for a normal with this much.
_LEAST_LIKELIHOOD = 1e-6  # A value far below the limit, such as a pH, is in other units.
_FACTORS_PER_LOG = 4  # A product of this many likelihoods is still a float32.
# Newton's steps at the first node. One more does for the second, and the later ones start near
# enough, on a line through the last two.
_FIRST_STEPS = 3
_NEGLIGIBLE_WEIGHT = 1e-4

# Where a cell's vectors lie. Those in pairs are for usual cells and then for outliers.
STATE = 0  # 1 for a gap, -1 for a value and 0 for neither.
ODDS, DEVIATION = LANES, 2 * LANES
LOADING, VALUE_LOADING = 3 * LANES, 4 * LANES  # On the shared direction: of the odds, of the value.
INVERSE_WIDTHS, VARIANCES = 5 * LANES, 7 * LANES
CELL = 9 * LANES
# The nodes' weights are followed by the offset's modes at them, and by its mean squares.
_MODES, _SQUARES = len(NODES) * LANES, 2 * len(NODES) * LANES


class Terms(NamedTuple):
    """A `Curve` as the kernels take it."""

    intercepts: Floats
    chance: Floats
    blocks: Floats  # Times their sd.
    block_variance: Floats
    slope: np.float32
    mean_slope: np.float32
    feature_sd: np.float32
    block_sd: np.float32
    mean_chance: np.float32
    noise_weight: np.float32
    outlier_share: np.float32
    between_nodes: np.float32  # The share of the direction's variance.
    node_stride: int
    one_limit: bool

    def spaces(self, data: Measured, prior: Prior) -> tuple[Floats, Floats]:
        """For a strip's cells, and for its blocks or its nodes."""
        n, m = len(self.blocks), len(data.mean)
        require_shape((n, m), data.seen, data.gaps, data.deviation, *prior)
        require_shape((n,), self.intercepts, self.chance)
        return buffer(n, CELL), buffer(self.blocks.shape[1] + 3 * len(NODES), LANES)


@dataclass(frozen=True)
class Gradient:
    """The log likelihood, and its slopes."""

    log_likelihood: float
    # Per feature: by `mean_slope`, by all intercepts, by the logs of the two sds, and by the log
    # odds of all chances. Under one limit both slopes are one. Larger offsets then call for a
    # steeper curve, so a step in their sds takes the whole curve along.
    features: Floats
    # By each sample's intercept and by its chance, summed over the features; and their squares.
    samples: Floats
    squares: Floats

    @classmethod
    def of(cls, terms: Terms, data: Measured, weights: Floats, prior: Prior) -> "Gradient":
        require_shape(data.mean.shape, weights)
        features = np.empty((6, len(weights)), np.float32)
        sums, spaces = buffer(len(data.seen), 2, 2, LANES), terms.spaces(data, prior)
        _gather(terms, data, prior, weights, *spaces, features, sums)
        return cls(
            float(features[0] @ weights),
            features[1:].astype(float),
            *sums.sum(axis=3, dtype=float).T,
        )


def gap_shifts(
    terms: Terms, data: Measured, prior: Prior, units: Units, workers: Workers
) -> tuple[Floats, Floats, Floats]:
    """The shift of each gap's mean, given that it went undetected; its variance; and the log
    likelihood of each feature's gaps. Other cells get 0.

    Where a block lacks a feature that its offset cannot explain away, the values there are lower,
    down to the lowest ones at most. That counts as far as means matter more to detection than
    blocks do.
    """
    shifts, variances = np.zeros((2, *data.seen.shape), np.float32)
    slope, found = float(terms.slope), (shifts, variances, np.empty_like(data.mean))
    by_mean = slope * _DROP_SD * units.sd_of_means + 1e-6
    drop_per_odds = 1 / (1 + (float(terms.block_sd) / by_mean) ** 4) / max(slope, 1e-6)
    given = terms, data, prior, np.float32(units.lowest), np.float32(drop_per_odds)

    def run(features: Ints) -> None:
        _shift(features[::LANES].copy(), *given, *terms.spaces(data, prior), *found)

    workers.share(run, *data.seen.T.shape)
    return found


def gap_log_likelihoods(terms: Terms, data: Measured, prior: Prior) -> Floats:
    found, no_cells = np.empty_like(data.mean), np.empty((0, len(data.mean)), np.float32)
    given = np.arange(0, len(found), LANES), terms, data, prior, np.float32(0), np.float32(0)
    _shift(*given, *terms.spaces(data, prior), no_cells, no_cells, found)
    return found


# The posterior of what a feature's cells share.


@helper
def _lay_out(
    terms: Terms, data: Measured, prior: Prior, at: int, cells: Pointer, projected: Pointer
) -> Vector:
    """For the features from `at`. Gives the values' part in the shared direction's variance."""
    (n, n_blocks), slope = terms.blocks.shape, terms.slope
    n_gaps = n_seen = variance = shared = splat(0)
    for i in range(n):
        gap, seen = read(data.gaps, i, at), read(data.seen, i, at)
        store(cells, i * CELL + STATE, gap - seen)
        n_gaps, n_seen = n_gaps + gap, n_seen + seen
        variance += gap * (read(prior.factor_variance, i, at) + read(prior.noise, i, at))
        shared += gap * read(prior.shared_covariance, i, at)
    gap_share = n_gaps / larger(n_gaps + n_seen, 1)
    cut_off = _variance_cut_off(terms, gap_share, variance / larger(n_gaps, 1))
    restored, restored_noise = 1 / (1 - _RESTORATION * cut_off), 1 / (1 - cut_off)

    of_values, per_value = slope * slope * restored * larger(shared, 0), n_gaps / larger(n_seen, 1)
    total = of_values + 1e-9
    for block in range(n_blocks):
        contrast = splat(0)
        for i in range(n):
            state = load(cells, i * CELL + STATE)
            contrast += terms.blocks[i, block] * where_above(state, 0, state, state * per_value)
        store(projected, block * LANES, contrast)
        total += contrast * contrast

    unit, by_mean = 1 / root(total), terms.mean_slope * read(data.mean, 0, at)
    for i in range(n):
        cell = shifted(cells, i * CELL)
        state, of_blocks = load(cell, STATE), splat(0)
        gap = larger(state, 0)
        for block in range(n_blocks):
            of_blocks += terms.blocks[i, block] * load(projected, block * LANES)
        along = gap * read(prior.shared_covariance, i, at) * (slope * restored * unit)
        loading = slope * along + of_blocks * unit
        deviation = where_above(
            state, -1, read(prior.deviation, i, at), read(data.deviation, i, at)
        )
        store(cell, DEVIATION, deviation)
        store(cell, ODDS, terms.intercepts[i] + by_mean + slope * deviation)
        store(cell, LOADING, loading)
        store(cell, VALUE_LOADING, along)
        noise = gap * read(prior.noise, i, at) * restored_noise
        for kind in (0, LANES):
            variance = gap * read(prior.factor_variance, i, at) * restored + noise
            own = slope * slope * variance + terms.block_variance[i]
            own = larger(own - terms.between_nodes * loading * loading, 0)
            store(cell, VARIANCES + kind, variance)
            store(cell, INVERSE_WIDTHS + kind, 1 / root(1 + own * (1 / LOGISTIC_VARIANCE)))
            noise *= _OUTLIER_VARIANCE
    return of_values / total


@helper
def _variance_cut_off(terms: Terms, gap_share: Vector, variance: Vector) -> Vector:
    """The share of a feature's variance that its measured values no longer show."""
    lost = clip((gap_share - terms.mean_chance) / (1 - terms.mean_chance), 1e-12, 1)
    signal = terms.slope * terms.slope * variance
    # A normal that has lost its lowest share p has lost about 0.87 p^0.43 of its variance.
    sharpness = signal / (signal + LOGISTIC_VARIANCE + terms.block_sd * terms.block_sd)
    return 0.87 * exp(0.43 * log(lost)) * sharpness


@helper
def _weigh_nodes(terms: Terms, cells: Pointer, nodes: Pointer) -> tuple[Vector, Vector]:
    """Fill `nodes`. Gives the log likelihood, and the offset's mean square over its variance."""
    n, sd, every = len(terms.chance), terms.feature_sd, terms.node_stride
    precision, stride = np.float32(1) / (sd * sd), 2 + sd / 2
    offset, best = splat(0), splat(-1e30)
    for at in range(0, _MODES, LANES):
        store(nodes, at, best)
    for k in range(0, len(NODES), every):
        total = curvature = splat(0)
        if k > every:
            offset += offset - load(nodes, _MODES + (k - 2 * every) * LANES)
        for _ in range(1 + (k == every) + _FIRST_STEPS * (k == 0)):
            total, product = -0.5 * precision * offset * offset, splat(1)
            gradient, curvature = 0 - precision * offset, splat(precision)
            for i in range(n):
                cell = shifted(cells, i * CELL)
                odds = load(cell, ODDS) + load(cell, LOADING) * NODES[k] + offset
                likelihood, slope, slope_outlying, other, other_outlying = _outcome(
                    cell, odds, terms.chance[i], terms.outlier_share
                )
                gradient += slope + slope_outlying
                curvature -= load(cell, STATE) * (
                    slope * (1 - other) * load(cell, INVERSE_WIDTHS)
                    + slope_outlying * (1 - other_outlying) * load(cell, INVERSE_WIDTHS + LANES)
                )
                product *= likelihood
                if (n - 1 - i) % _FACTORS_PER_LOG == 0:
                    total, product = total + log(product), splat(1)
            step = clip(gradient / curvature, -stride, stride)
            offset += step
            total += 0.5 * gradient * step
        total -= 0.5 * (NODES[k] ** 2 / terms.between_nodes + log(curvature))
        best = larger(best, total)
        store(nodes, k * LANES, total)
        store(nodes, _MODES + k * LANES, offset)
        store(nodes, _SQUARES + k * LANES, (offset * offset + 1 / curvature) * precision)

    total = square = splat(0)
    for at in range(0, _MODES, LANES):
        weight = exp(load(nodes, at) - best)
        store(nodes, at, where_above(weight, _NEGLIGIBLE_WEIGHT, weight, 0))
        total += load(nodes, at)
    for at in range(0, _MODES, LANES):
        store(nodes, at, load(nodes, at) / total)
        square += load(nodes, at) * load(nodes, _SQUARES + at)
    return best + log(total / sd), square


@helper
def _outcome(
    cell: Pointer, odds: Vector, chance: float, outliers: np.float32
) -> tuple[Vector, ...]:
    """Its likelihood, the log's two slopes, and the two probabilities of the other outcome."""
    state = load(cell, STATE)
    usual, outlying = load(cell, INVERSE_WIDTHS), load(cell, INVERSE_WIDTHS + LANES)
    other = 1 / (1 + exp(0 - state * odds * usual))
    other_outlying = 1 / (1 + exp(0 - state * odds * outlying))
    same = (np.float32(1) - outliers) * (1 - other)
    same_outlying = outliers * (1 - other_outlying)
    kept = np.float32(1) - chance
    likelihood = larger(state, 0) * chance + kept * (same + same_outlying + _LEAST_LIKELIHOOD)
    factor = 0 - state * kept / likelihood
    slope = factor * same * other * usual
    slope_outlying = factor * same_outlying * other_outlying * outlying
    return likelihood, slope, slope_outlying, other, other_outlying


class CellMeans(NamedTuple):
    """Over the posterior. Those in pairs are for the cell as a usual one and as an outlier."""

    slopes: tuple[Vector, Vector]  # Of the log likelihood, by the log odds.
    slopes_by_odds: tuple[Vector, Vector]  # Each slope times the log odds: the score for a width.
    curvatures: tuple[Vector, Vector]  # Of the likelihood, over the likelihood.
    slope_by_node: Vector  # The sum of both slopes, times the node.
    chance_slope: Vector


@helper
def _cell_means(cell: Pointer, chance: float, outliers: np.float32, nodes: Pointer) -> CellMeans:
    state = load(cell, STATE)
    a = b = c = d = e = f = by_node = by_chance = splat(0)
    for k in range(len(NODES)):
        weight = load(nodes, k * LANES)
        if not count_above(weight, 0):
            continue
        odds = load(cell, ODDS) + load(cell, LOADING) * NODES[k] + load(nodes, _MODES + k * LANES)
        likelihood, slope, slope_outlying, other, other_outlying = _outcome(
            cell, odds, chance, outliers
        )
        slope, slope_outlying = slope * weight, slope_outlying * weight
        a, b = a + slope, b + slope_outlying
        c, d = c + slope * odds, d + slope_outlying * odds
        e, f = e + slope * (1 - 2 * other), f + slope_outlying * (1 - 2 * other_outlying)
        by_node += (slope + slope_outlying) * NODES[k]
        by_chance += weight * where_above(state, 0, 1 / likelihood - 1, state)
    e, f = e * load(cell, INVERSE_WIDTHS), f * load(cell, INVERSE_WIDTHS + LANES)
    return CellMeans((a, b), (c, d), (e * state, f * state), by_node, by_chance * chance)


# The gradient.


@kernel
def _gather(
    terms: Terms,
    data: Measured,
    prior: Prior,
    weights: Floats,
    cell_space: Floats,
    node_space: Floats,
    features: Floats,
    sums: Floats,
) -> None:
    cells, nodes, slope = pointer(cell_space), pointer(node_space), terms.slope
    for at in range(0, len(weights), LANES):
        value_share, weight = _lay_out(terms, data, prior, at, cells, nodes), read(weights, 0, at)
        log_likelihood, offset_squared = _weigh_nodes(terms, cells, nodes)
        by_intercept = by_chance = by_size = by_slope = by_block_sd = splat(0)
        for i in range(len(sums)):
            cell, loading = shifted(cells, i * CELL), load(cells, i * CELL + LOADING)
            means = _cell_means(cell, terms.chance[i], terms.outlier_share, nodes)
            by_odds, by_variance = means.slopes[0] + means.slopes[1], splat(0)
            for kind, score in enumerate((by_odds, means.chance_slope)):
                totals = shifted(pointer(sums), (4 * i + 2 * kind) * LANES)
                store(totals, 0, load(totals, 0) + weight * score)
                store(totals, LANES, load(totals, LANES) + weight * score * score)
            for kind in range(2):
                width = load(cell, INVERSE_WIDTHS + kind * LANES)
                part = means.slopes_by_odds[kind] * width * width * (-0.5 / LOGISTIC_VARIANCE)
                by_variance += part
                by_slope += 2 * slope * part * load(cell, VARIANCES + kind * LANES)
            by_loading = means.slope_by_node - 2 * terms.between_nodes * loading * by_variance
            of_values = 2 * slope * load(cell, VALUE_LOADING) - loading * value_share
            by_slope += by_odds * load(cell, DEVIATION) + by_loading * of_values / max(slope, 1e-9)
            by_block_sd += by_loading * (loading - of_values)
            by_block_sd += 2 * terms.block_variance[i] * by_variance
            by_intercept, by_chance = by_intercept + by_odds, by_chance + means.chance_slope
            by_size += terms.intercepts[i] * by_odds
        by_slope = by_slope * int(terms.one_limit) + by_intercept * read(data.mean, 0, at)
        by_size = (by_size + slope * by_slope) * int(terms.one_limit)
        by_size *= 1 / (LOGISTIC_VARIANCE + terms.feature_sd**2 + terms.block_sd**2)
        by_feature_sd = offset_squared - 1 + by_size * terms.feature_sd**2
        by_block_sd += by_size * terms.block_sd**2
        by_chance = by_chance * int(terms.one_limit)
        scores = log_likelihood, by_slope, by_intercept, by_feature_sd, by_block_sd, by_chance
        for row, score in enumerate(scores):
            write(features, row, at, score)


# The shifts.


@kernel
def _shift(
    starts: Ints,
    terms: Terms,
    data: Measured,
    prior: Prior,
    lowest: np.float32,
    drop_per_odds: np.float32,
    cell_space: Floats,
    node_space: Floats,
    shifts: Floats,
    variances: Floats,
    log_likelihoods: Floats,
) -> None:
    cells, nodes = pointer(cell_space), pointer(node_space)
    for at in starts:
        _lay_out(terms, data, prior, at, cells, nodes)
        write(log_likelihoods, 0, at, _weigh_nodes(terms, cells, nodes)[0])
        node, node_sd = _mean_and_sd(nodes)
        drop = smaller(node + _FURTHEST_DROPOUT, 0) * _wholeness(cells, len(shifts))
        drop_sd = smaller(node_sd, 0 - drop)
        for i in range(len(shifts)):
            cell = shifted(cells, i * CELL)
            gap, along = larger(load(cell, STATE), 0), load(cell, VALUE_LOADING)
            if not count_above(gap, 0):
                continue
            room = larger(read(data.mean, 0, at) + load(cell, DEVIATION) - lowest, 0)
            per_drop = (load(cell, LOADING) - terms.slope * along) * drop_per_odds
            per_drop = clip(per_drop, 0, room / larger(0 - drop, 1))
            shift, variance = _own_shift(terms, cell, terms.chance[i], nodes)
            shift += along * node + per_drop * drop
            sd = larger(along, 0 - along) * node_sd + per_drop * drop_sd
            write(shifts, i, at, gap * shift)
            write(variances, i, at, gap * (variance + sd * sd + _UNCHECKED**2 * shift * shift))


@helper
def _own_shift(terms: Terms, cell: Pointer, chance: float, nodes: Pointer) -> tuple[Vector, Vector]:
    """Of what the cell does not share, by Tweedie's formula, and the variance that is left."""
    means, along = _cell_means(cell, chance, terms.outlier_share, nodes), load(cell, VALUE_LOADING)
    shift = narrowing = splat(0)
    for kind in range(2):
        width, slope = load(cell, INVERSE_WIDTHS + kind * LANES), means.slopes[kind]
        covariance = terms.slope * load(cell, VARIANCES + kind * LANES)
        covariance -= terms.between_nodes * along * load(cell, LOADING)
        # Far from the limit a logistic's tail is heavier than that of the normal it stands for.
        above = means.slopes_by_odds[kind] / smaller(slope, -1e-20)
        above = clip(above * width * (1 - width * width) * (1 / LOGISTIC_VARIANCE), 0, 100)
        covariance *= terms.noise_weight * root(1 + above * above)
        shift += covariance * slope
        narrowing += covariance * covariance * means.curvatures[kind]
    usual = load(cell, VARIANCES) - terms.between_nodes * along * along
    with_outliers = usual + terms.outlier_share * (
        load(cell, VARIANCES + LANES) - load(cell, VARIANCES)
    )
    # Outliers add more to a variance than to a 90% interval, which is what the sd is for.
    for_interval = root(clip(usual / larger(with_outliers, 1e-12), 0, 1))
    return shift, larger(with_outliers + narrowing - shift * shift, 0) * for_interval


@helper
def _mean_and_sd(weights: Pointer) -> tuple[Vector, Vector]:
    mean = square = splat(0)
    for k in range(len(NODES)):
        mean += load(weights, k * LANES) * NODES[k]
        square += load(weights, k * LANES) * (NODES[k] * NODES[k])
    return mean, root(larger(square - mean * mean, 0))


@helper
def _wholeness(cells: Pointer, n_samples: int) -> Vector:
    """1 if the block that the gaps point to has no value, and 0 if it has half of them."""
    balance, total = splat(0), splat(1e-20)
    for at in range(0, n_samples * CELL, CELL):
        weight = larger(load(cells, at + LOADING), 0) * load(cells, at + STATE)
        balance, total = balance + weight, total + larger(weight, 0 - weight)
    return larger(balance / total, 0)
