"""The detection probability curves of two groups, from features that have values in both.

They are fitted as Li and Smyth (2023) fit theirs, by a zero-truncated binomial likelihood. The log
odds of a gap fall as the feature's mean rises above the group's own limit. They have a normal
random effect that both groups share, so a feature's gaps in one say what to expect in the other.
At any mean, some values go missing completely at random. And some features are erratic, as wrong
identifications are: their chance of a gap may be anything, whatever their mean.

Arrays have a row for each group, then the features, then the nodes of an integral over their kinds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import betainc, betaln, expit, log_softmax

from eelm_bio._core.arrays import Bools, Floats, Ints

# The random effect in sd, and then the erratic features' log odds.
_IN_SD, _ERRATIC = np.linspace(-4, 4, 13), np.linspace(-3, 3, 7)
_NODES, _IS_USUAL = np.append(_IN_SD, _ERRATIC), np.repeat([1, 0], [len(_IN_SD), len(_ERRATIC)])
_LOG_SHARES = np.append(log_softmax(-(_IN_SD**2) / 2), log_softmax(0 * _ERRATIC))
_MEANS_PER_SD = 6
# The parameters' normal priors, for what few samples or features cannot show.
_PRIOR_MEANS, _PRIOR_SDS = np.transpose(
    [
        (-2, 10),  # The intercept.
        (0.3, 0.5),  # The log of the limits' distance over that of the lowest values.
        (-5, 2),  # The log odds of a random gap in the first group,
        (-5, 2),  # and in the second.
        (-2, 20),  # The slope, for an sd of the means.
        (0.3, 0.5),  # The log of the random effect's sd.
        (-4, 1.5),  # The log odds of being erratic.
    ]
)
_SUREST, _SETTLED = 1e-9, 0.01


@dataclass(frozen=True)
class Counts:
    means: Floats
    """In sd of all features' means, from their centre."""
    sizes: Ints
    """The samples that could have had a value."""
    found: Ints

    def take(self, features: Ints | Bools) -> "Counts":
        return Counts(self.means[features], self.sizes[:, features], self.found[:, features])


@dataclass(frozen=True)
class DetectionCurves:
    parameters: Floats
    """In the order of the priors."""
    higher: float
    """How far the first group's lowest values lie above the second's, in sd of the means."""

    @classmethod
    def of(cls, counts: Counts, weights: Floats, fewest: Ints, higher: float) -> Self:
        """At the posterior's mode. Each feature was chosen for having `fewest` values a group."""
        cases = _Cases.of(counts, weights, fewest)

        def minus_log_posterior(parameters: Floats) -> tuple[float, Floats]:
            curves = cls(parameters, higher)
            gap, by_curve = curves._gap_chances(cases.means)
            log_likelihood, by_gap, by_node = cases.log_likelihood(gap, curves._log_shares)
            slopes = by_gap * (1 - gap)
            by_log_odds = slopes * by_curve * _IS_USUAL
            gradient = [
                by_log_odds.sum(),
                -by_log_odds[0].sum() * parameters[4] * curves._higher_limit,
                *slopes.sum(axis=(1, 2)) * expit(parameters[2:4]),
                np.sum(by_log_odds * curves._heights(cases.means)),
                by_log_odds.sum(axis=(0, 1)) @ _NODES * curves._feature_sd,
                by_node @ (1 - _IS_USUAL),
            ]
            prior = (parameters - _PRIOR_MEANS) / _PRIOR_SDS
            return prior @ prior / 2 - log_likelihood, prior / _PRIOR_SDS - gradient

        # A first guess at the parameters' variances halves the number of steps.
        guess = np.diag(np.minimum(_PRIOR_SDS**2, 10 * _PRIOR_SDS / max(weights.sum(), 1)))
        options = {"gtol": _SETTLED, "hess_inv0": guess}
        mode = minimize(minus_log_posterior, _PRIOR_MEANS, jac=True, method="BFGS", options=options)
        return cls(mode.x, higher)

    def chance_of_none(self, counts: Counts, shifts: Floats) -> Floats:
        """That the first group has no value, given the second's count, if the first's mean lies
        at each of the `shifts` from the second's."""
        sizes, found = counts.sizes[..., None], counts.found[1, :, None]
        gap = self._gap_chances(counts.means)[0][1]
        logs = (sizes[1] - found) * np.log(gap) + found * np.log1p(-gap)
        posterior, _ = _over_nodes(logs + self._log_shares)
        gaps = (self._gap_chances(counts.means + shift)[0][0] for shift in shifts)
        return np.array([np.sum(posterior * gap ** sizes[0], axis=1) for gap in gaps])

    @property
    def _higher_limit(self) -> float:
        """The counts alone would let small real changes pass for a higher limit."""
        return self.higher * float(np.exp(min(self.parameters[1], 5)))

    @property
    def _feature_sd(self) -> float:
        return float(np.exp(min(self.parameters[5], 5)))

    @property
    def _log_shares(self) -> Floats:
        """Of the nodes, up to a constant."""
        return _LOG_SHARES + self.parameters[6] * (1 - _IS_USUAL)

    def _heights(self, means: Floats) -> Floats:
        return np.array([means - self._higher_limit, means])[..., None]

    def _gap_chances(self, means: Floats) -> tuple[Floats, Floats]:
        """That of any gap, and that of one by the curve."""
        intercept, slope = self.parameters[[0, 4]]
        at_random = expit(self.parameters[2:4, None, None])
        log_odds = intercept + slope * self._heights(means) + self._feature_sd * _NODES
        by_curve = expit(np.where(_IS_USUAL, log_odds, _NODES))
        return np.clip(at_random + (1 - at_random) * by_curve, _SUREST, 1 - _SUREST), by_curve


@dataclass(frozen=True)
class _Cases:
    """The features, each shared between the nearest two of a few means, and like ones merged."""

    means: Floats
    tallies: csr_array
    """Cases by the gaps and then the values, of each group at each mean."""
    weights: Floats
    places: Ints
    """Of the cases that are left if the values are not counted: among the groups' means."""
    sizes: Ints
    size_weights: Floats
    fewest: Ints

    @classmethod
    def of(cls, counts: Counts, weights: Floats, fewest: Ints) -> Self:
        below, above = np.divmod(counts.means * _MEANS_PER_SD, 1)
        steps, level = np.unique(np.append(below, below + 1), return_inverse=True)
        rows = np.vstack([level, np.tile([*counts.sizes, *counts.found], 2)])
        rows, weights = _merged(rows, np.append(weights * (1 - above), weights * above))
        level, sizes, found = rows[0], rows[1:3], rows[3:]
        columns = level[:, None] + len(steps) * np.arange(4)
        tallies = csr_array(
            (
                np.vstack([sizes - found, found]).T.ravel(),
                columns.ravel(),
                4 * np.arange(len(level) + 1),
            ),
            shape=(len(level), 4 * len(steps)),
            dtype=float,
        )
        rows, size_weights = _merged(rows[:3], weights)
        places = rows[0] + len(steps) * np.arange(2)[:, None]
        return cls(steps / _MEANS_PER_SD, tallies, weights, places, rows[1:], size_weights, fewest)

    def log_likelihood(self, gap: Floats, log_shares: Floats) -> tuple[float, Floats, Floats]:
        """Given the `fewest` values; and its derivatives by the chances and the shares' logs."""
        chances = np.concatenate([gap, 1 - gap]).reshape(-1, len(_NODES))
        posterior, log_counts = _over_nodes(self.tallies @ np.log(chances) + log_shares)
        posterior *= self.weights[:, None]
        by_gap = np.subtract(*np.split(self.tallies.T @ posterior / chances, 2))

        tails = map(_binomial_tail, self.fewest, self.sizes[..., None], chances[self.places])
        enough, falls = np.swapaxes([*tails], 0, 1)
        chosen, log_enough = _over_nodes(np.log(enough).sum(axis=0) + log_shares)
        chosen *= self.size_weights[:, None]
        np.add.at(by_gap, self.places, chosen * falls / enough)
        return (
            float(self.weights @ log_counts - self.size_weights @ log_enough),
            by_gap.reshape(gap.shape),
            posterior.sum(axis=0) - chosen.sum(axis=0),
        )


def _binomial_tail(fewest: int, sizes: Ints, gap: Floats) -> tuple[Floats, Floats]:
    """The chance of at least so many values, and how fast it falls with the chance of a gap."""
    if fewest == 1:  # The usual case, in a tenth of the time.
        none = np.exp(sizes * np.log(gap))
        return 1 - none, sizes * none / gap
    spare = sizes - fewest + 1
    logs = (fewest - 1) * np.log1p(-gap) + (spare - 1) * np.log(gap) - betaln(fewest, spare)
    return np.maximum(betainc(fewest, spare, 1 - gap), 1e-150), np.exp(logs)


def _merged(rows: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """The distinct columns, and their total weights."""
    keys = np.ravel_multi_index(tuple(rows), rows.max(axis=1, initial=0) + 1)
    _, first, case = np.unique(keys, return_index=True, return_inverse=True)
    return rows[:, first], np.bincount(case, weights).astype(float)


def _over_nodes(logs: Floats) -> tuple[Floats, Floats]:
    """From the logs of joint probabilities: the posterior, and the log of their sum."""
    largest = logs.max(axis=1)
    weights = np.exp(logs - largest[:, None])
    totals = weights.sum(axis=1)
    return weights / totals[:, None], largest + np.log(totals)
