"""The detection probability curve, and its fit by maximum likelihood.

Sample i detects a value x, in a feature of mean m, with log odds

    intercept_i + slope * (x - m) + mean_slope * m + the feature's offset + a block's offset,

and loses even a detected value with probability chance_i, its MCAR rate. Both offsets are normal.
A block's is shared by samples that lose features together, such as a plex. The likelihood is that
of the gaps given the measured values; `kernels.py` computes it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from eelm_bio._core.arrays import Bools, Floats, median
from eelm_bio._core.qc import have_few_values

from .factors import Measured, Prior, noise_edge
from .kernels import LOGISTIC_VARIANCE, WITHIN_NODE, Gradient, Terms

_CHANCE_LOG_ODDS = (-12, 3)  # The range of a sample's MCAR rate.
_OFFSET_SDS = (0.1, 5.0)  # The range of those of features and of blocks, in log odds.
_SHARP = 16  # A slope, per sd, beside which the features' offsets hardly matter.
_LEAST_SLOPE = 1e-3
_MEAN_BINS = 32
_MOST_STEPS, _SETTLED = 12, 12.0  # The latter is twice the gain in log likelihood still expected.
_HARM = 200  # A loss of log likelihood that its approximations cannot explain.
_MOST_BLOCKS = 24
_FEATURES_FOR_OWN_LIMITS = 100
_LEAST_NOISE = 1e-3  # Where all gaps come in blocks, the other eigenvalues are rounding errors.


@dataclass(frozen=True)
class Curve:
    """In the units of `Measured`."""

    intercepts: Floats
    chance: Floats
    slope: float
    mean_slope: float
    feature_sd: float
    block_sd: float
    blocks: Floats  # Samples x blocks: the root of the block offsets' covariance, over `block_sd`.
    outlier_share: float = 0  # Of the cells, in the noise.
    node_stride: int = 1  # The likelihood is summed over all of the nodes, or every other one.

    def log_odds(self, mean: Floats, deviation: Floats | float) -> Floats:
        return self.intercepts[:, None] + self.mean_slope * mean + self.slope * deviation

    @property
    def has_one_limit(self) -> bool:
        return self.slope == self.mean_slope

    @property
    def noise_weight(self) -> float:
        """The weight of a cell's own noise in its detection: about exp(-feature_sd^2 / 2).

        Where features of one mean differ much in detection, the signal that decides it is not
        quite the measured value.
        """
        variance = self.feature_sd**2 / (1 + (self.slope / _SHARP) ** 4)
        return float(np.exp(-variance / 2)) if self.has_one_limit else 1.0

    @property
    def limits(self) -> Floats:
        """Under one limit: where each sample detects half of the values, as a column."""
        return -self.intercepts[:, None] / np.float32(self.slope)

    @property
    def block_variance(self) -> Floats:
        return self.block_sd**2 * np.vecdot(self.blocks, self.blocks)[:, None]

    def terms(self) -> Terms:
        blocks, variance = self.block_sd * self.blocks, self.block_variance[:, 0]
        arrays = self.intercepts, self.chance, blocks, variance
        numbers = self.slope, self.mean_slope, self.feature_sd, self.block_sd, self.chance.mean()
        return Terms._make(
            [
                *(np.array(each, np.float32, order="C") for each in arrays),
                *np.array([*numbers, self.noise_weight, self.outlier_share], np.float32),
                np.float32(1 - WITHIN_NODE * self.node_stride**2),
                self.node_stride,
                self.has_one_limit,
            ]
        )


def fit_curve(
    data: Measured,
    weights: Floats,
    prior: Prior,
    own_slope: float | None,
    noise_sd: float,
    outlier_share: float,
    *,
    all_low: bool,
) -> Curve:
    """Under one limit for all features; or with `own_slope`, a limit of each feature's own.

    It climbs from the first start, and from any other that begins over halfway up that climb.
    """
    starts = _starts(data, weights, own_slope, noise_sd, all_low=all_low)
    starts = [replace(start, outlier_share=outlier_share) for start in starts]
    first, *others = [(each, Gradient.of(each.terms(), data, weights, prior)) for each in starts]
    ends = [_climbed(*first, data, weights, prior, noise_sd)]
    halfway = (first[1].log_likelihood + ends[0][1]) / 2
    for start, slopes in others:
        if slopes.log_likelihood > halfway:
            ends.append(_climbed(start, slopes, data, weights, prior, noise_sd))
    return max(ends, key=lambda end: end[1])[0]


def _starts(
    data: Measured, weights: Floats, own_slope: float | None, noise_sd: float, *, all_low: bool
) -> list[Curve]:
    """A soft limit and a sharp one; or with `own_slope`, a limit of each feature's own."""
    counted = data.seen + data.gaps
    values = np.sort(np.where(data.seen, data.mean + data.deviation, np.inf), axis=1)
    counts, samples = data.seen.sum(axis=1).astype(int), np.arange(len(values))
    edges, limits, medians = np.nan_to_num(values[samples, counts // np.c_[[300, 32, 2]]], posinf=0)
    if (say := _own_say(data)) < 1:
        edges, limits = (x.min() + say * (x - x.min()) for x in (edges, limits))
    highest = weights * (data.mean >= np.minimum(medians, np.quantile(data.mean, 0.95))[:, None])
    at_the_top = (np.vecdot(data.gaps, highest) + 0.1) / (np.vecdot(counted, highest) + 1)
    rates = (data.gaps @ weights + 0.5) / (counted @ weights + 1)
    usual = float(median(at_the_top))
    # A blank lacks abundant features too, and is no block.
    blank = have_few_values((1 - at_the_top) * np.count_nonzero(highest, axis=1).max())
    blocks = block_directions(data, weights, ~blank)
    lowest_chance = expit(np.full(len(rates), _CHANCE_LOG_ODDS[0], np.float32))
    if own_slope is not None:
        width = np.sqrt(1 + (own_slope * noise_sd) ** 2 / LOGISTIC_VARIANCE)
        intercepts = np.full(
            len(rates), -logit(rates.mean(keepdims=True)) * width * 1.5, np.float32
        )
        chance = lowest_chance if all_low else np.maximum(at_the_top - 2 * usual, usual / 100)
        return [Curve(intercepts, chance, own_slope, 0, 1, 0.3 * (not all_low), blocks)]

    slope, intercept, chance_share = _grid_search(data, weights, 0 if all_low else usual)
    chance = np.maximum(at_the_top - (1 - chance_share) * usual, chance_share * at_the_top)
    chance = lowest_chance if all_low else np.maximum(chance, lowest_chance)
    intercepts = (intercept - slope * (limits - median(limits))).astype(np.float32)
    soft = Curve(intercepts, chance, slope, slope, 1, 0.7 * (not all_low), blocks)
    steep = _SHARP / noise_sd
    sharp = replace(soft, intercepts=2 - steep * edges, slope=steep, mean_slope=steep)
    return [soft, replace(sharp, chance=lowest_chance if all_low else at_the_top)]


def _own_say(data: Measured) -> float:
    """In a small panel, a sample's lowest value says little of its limit, so all share one."""
    return min(len(data.mean) / _FEATURES_FOR_OWN_LIMITS, 1)


def _grid_search(data: Measured, weights: Floats, chance: float) -> tuple[float, float, float]:
    """The best of a grid of plain curves through each feature's share of gaps.

    The likelihood can have two peaks: chance beside a sharp limit, and a shallow curve alone.
    """
    order = np.argsort(data.mean)
    starts = np.unique(
        (np.linspace(0, 1, _MEAN_BINS, endpoint=False) ** 2 * len(order)).astype(int)
    )
    per_feature = np.array(
        [data.gaps.sum(axis=0), data.seen.sum(axis=0), data.mean, np.ones(len(order))]
    )
    gaps, seen, means, sizes = np.add.reduceat((per_feature * weights)[:, order], starts, axis=1)
    means /= sizes
    shares, slopes, drops, limits = np.ix_(
        np.array([0.1, 0.9]),
        2.0 ** np.arange(-1, 5) / max(float(data.mean.std()), 0.1),
        np.array([0, 1, 2, 4]),
        means,
    )
    intercepts = drops - slopes * limits
    detected = (1 - chance * shares[..., None]) * expit(
        intercepts[..., None] + slopes[..., None] * means
    )
    detected = np.clip(detected, 1e-3, 1 - 1e-3)
    likelihood = np.log(detected) @ seen + np.log1p(-detected) @ gaps
    best = np.unravel_index(likelihood.argmax(), likelihood.shape)
    return float(slopes.flat[best[1]]), float(intercepts[0][best[1:]]), float(shares.flat[best[0]])


def block_directions(data: Measured, weights: Floats, used: Bools) -> Floats:
    """Samples x directions, from the correlations between the gaps of the `used` samples.

    Times its transpose it is the covariance of the blocks' offsets, with a mean variance of 1.
    """
    if np.count_nonzero(used) < 2:
        return np.zeros((len(used), 0), np.float32)
    counted, gaps = (data.seen + data.gaps)[used], data.gaps[used]
    share = gaps.sum(axis=0, dtype=np.float32) / np.maximum(counted.sum(axis=0), 1)
    variance = share * (1 - share) * np.sqrt(weights)
    surplus = (gaps - share) * counted * np.sqrt(weights)
    # A shallow sample is no block. It lacks the features that others lack, but any other too.
    prone = variance + variance.mean() * np.sqrt(weights)
    surplus -= np.outer(surplus @ prone / (prone @ prone + 1e-9), prone)
    surplus /= np.linalg.norm(surplus, axis=1, keepdims=True) + 1e-9
    surplus -= surplus.mean(axis=0)
    n, m = len(surplus), max(int(np.count_nonzero(variance)), 1)
    if n <= len(variance):
        eigenvalues, axes = np.linalg.eigh(surplus @ surplus.T)
    else:
        eigenvalues, axes = np.linalg.eigh(surplus.T @ surplus)
        axes = surplus @ axes / np.sqrt(np.maximum(eigenvalues, 1e-6))
    noise = eigenvalues[-max(min(n, m) // 2, 1)] / max(n / m, 1) * noise_edge(n, m)
    excess = (eigenvalues - max(noise, _LEAST_NOISE))[-_MOST_BLOCKS:]
    excess = excess[excess > 0]
    kept = np.zeros((len(used), len(excess)), np.float32)
    kept[used] = axes[:, axes.shape[1] - len(excess) :]
    return kept * np.sqrt(excess * n / excess.sum()).astype(np.float32)


def _climbed(
    curve: Curve, slopes: Gradient, data: Measured, weights: Floats, prior: Prior, noise_sd: float
) -> tuple[Curve, float]:
    """By Newton's method, with the outer product of the features' scores as curvature (BHHH).

    If the steps never settle, the best curve that they met.
    """
    best = curve, slopes.log_likelihood
    trial, gain, last = _step(curve, slopes, data, weights, noise_sd, None)
    for _ in range(_MOST_STEPS):
        if gain < _SETTLED:
            return trial, slopes.log_likelihood
        found = Gradient.of(trial.terms(), data, weights, prior)
        best = max(best, (trial, found.log_likelihood), key=lambda pair: pair[1])
        if found.log_likelihood < slopes.log_likelihood - _HARM:
            trial, gain, last[1] = _halfway(curve, trial), gain / 2, last[1] / 2
        else:
            curve, slopes = trial, found
            trial, gain, last = _step(curve, slopes, data, weights, noise_sd, last)
    return best


def _halfway(start: Curve, end: Curve) -> Curve:
    names = "intercepts", "chance", "slope", "mean_slope", "feature_sd", "block_sd"
    return replace(end, **{name: (vars(start)[name] + vars(end)[name]) / 2 for name in names})


def _step(
    curve: Curve,
    slopes: Gradient,
    data: Measured,
    weights: Floats,
    noise_sd: float,
    last: Floats | None,
) -> tuple[Curve, float, Floats]:
    """The next curve, twice the gain expected of it, and this gradient and step for the next."""
    one_limit = curve.has_one_limit
    scores, variance = slopes.features, LOGISTIC_VARIANCE + curve.feature_sd**2 + curve.block_sd**2
    gradient = scores @ weights
    curvature = (scores * weights) @ scores.T + np.diag([0.003 * noise_sd**2, 0.003, 1, 1, 1])
    # Along the last step the curvature is known (BFGS). Without this a small study takes a quarter
    # longer, and importing SciPy's optimisers takes longer than its whole fill.
    if last is not None:
        change, expected = last[0] - gradient, curvature @ last[1]
        if change @ last[1] > 0.1 * (expected @ last[1]):
            curvature += np.outer(change, change) / (change @ last[1])
            curvature -= np.outer(expected, expected) / (expected @ last[1])
    step = np.linalg.solve(curvature, gradient)
    gain = float(step @ gradient)

    # No step may more than about double a parameter.
    reach = 0.7 * np.abs(np.array([curve.mean_slope, curve.intercepts.mean()]))
    reach += np.array([0.3 / max(float(data.mean.std()), 0.1), 2])
    step[2:] = np.clip(step[2:], [-0.7, -0.7, -1.5], [0.7, 0.7, 1.5])
    step[:2] = np.linalg.solve(curvature[:2, :2], gradient[:2] - curvature[:2, 2:] @ step[2:])
    step /= max(1, *np.abs(step[:2]) / reach)
    feature_sd, block_sd = np.clip(
        [curve.feature_sd, curve.block_sd] * np.exp(step[2:4]), *_OFFSET_SDS
    ).tolist()
    step[2:4] = np.log([feature_sd / curve.feature_sd, block_sd / (curve.block_sd or block_sd)])
    block_sd *= curve.block_sd > 0
    size = np.sqrt((LOGISTIC_VARIANCE + feature_sd**2 + block_sd**2) / variance) if one_limit else 1
    mean_slope = float(size * (curve.mean_slope + step[0]))
    slope = mean_slope = max(mean_slope, _LEAST_SLOPE) if one_limit else mean_slope
    unit = max(curve.slope * noise_sd, 1)
    intercepts = (
        curve.intercepts
        + step[1]
        + _sample_steps(slopes, 0, curve.intercepts, unit * _own_say(data))
    )
    chance = curve.chance
    if one_limit:  # Otherwise the MCAR rate cannot be told from a soft curve.
        odds = logit(chance) + step[4] + _sample_steps(slopes, 1, logit(chance), 1)
        chance = expit(np.clip(odds, *_CHANCE_LOG_ODDS)).astype(np.float32)
    return (
        replace(
            curve,
            intercepts=(size * intercepts).astype(np.float32),
            chance=chance,
            slope=slope if one_limit else curve.slope,
            mean_slope=mean_slope,
            feature_sd=feature_sd,
            block_sd=block_sd,
        ),
        gain,
        np.array([gradient, step]),
    )


def _sample_steps(slopes: Gradient, kind: int, present: Floats, unit: float) -> Floats:
    """Each sample's step beside the common one. A weak prior settles those with no gap."""
    gradient, curvature = slopes.samples[kind], slopes.squares[kind]
    gradient = gradient - curvature * gradient.sum() / (curvature.sum() + 1e-9)
    precision = 1 / (2 * unit) ** 2
    step = (gradient - precision * (present - median(present))) / (curvature + precision)
    return np.clip(0.7 * step, -unit, unit)  # Damped, since samples are not independent.
