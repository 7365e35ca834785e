"""Choose measured cells to hide: completely at random (MCAR), or as the data lost their own (MNAR).

Matrices here are samples by features, on the working scale, with NaN for gaps.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._core.missingness import Missingness
from eelm_bio._runtime.messages import warn

_FEWEST_HIDDEN = 5
_NEARLY_ALL = 0.9
# The rises of the detection limit that are tried, in sds of the values: steps of 1%.
_RISES = np.geomspace(1e-3, 1e2, 1025)[1:]
_LEAST_HAZARD = 1e-12
# A few cells that were measured against the odds must not decide the verdict.
_HEAVIEST = 20


@dataclass(frozen=True)
class Draw:
    rate: float
    repeat: int
    hidden: Bools
    weights: Floats
    """Of the hidden cells in the score. They sum to 1."""
    sd: float
    """What the root mean squared error is divided by."""


def make_draws(
    values: Floats, model: Missingness | None, rates: Sequence[float], n_repeats: int, seed: int
) -> list[Draw]:
    """The sets of cells that every method has to fill. Without a `model` they are MCAR.

    A draw does not depend on which others are asked for.
    """
    seen, draws = ~np.isnan(values), []
    limit = None if model is None else RaisedLimit(values, model)
    for rate in _rates_that_hide_enough(rates, int(seen.sum())):
        # Under a limit, sparing a faint feature two values would leave many below that limit.
        hazard, kept = (None, 2) if limit is None else (limit.hazard(rate), 1)
        for repeat in range(n_repeats):
            rng = np.random.default_rng([seed, round(rate * 1e9), repeat])
            hidden = hide(seen, rate, rng, hazard, kept)
            if hidden.sum() < _FEWEST_HIDDEN or np.ptp(values[hidden]) == 0:
                raise ValueError(
                    f"At a rate of {rate:g}, {hidden.sum()} cells can be hidden, which are too "
                    "few or too alike to score. Use higher rates or more data."
                )
            if not repeat and hidden.sum() < _NEARLY_ALL * rate * seen.sum():
                warn(
                    f"Only {hidden.sum() / seen.sum():.0%} of the values could be hidden, not "
                    f"{rate:.0%}, because every feature must keep {'two' if kept > 1 else 'one'}."
                )
            weights = np.ones(hidden.sum()) if limit is None else limit.weights[hidden]
            # Cells just above a limit hardly vary, so their own sd would inflate every error.
            sd = values[hidden if limit is None else seen].std()
            draws.append(Draw(rate, repeat, hidden, weights / weights.sum(), float(sd)))
    return draws


def _rates_that_hide_enough(rates: Sequence[float], n_values: int) -> Sequence[float]:
    """Of rising `rates`. If none does, all stay, and the first draw says what is wrong."""
    low = [rate for rate in rates if round(rate * n_values) < _FEWEST_HIDDEN]
    if not 0 < len(low) < len(rates):
        return rates
    warn(f"Rates up to {low[-1]:g} are left out: they hide too few of the {n_values} values.")
    return rates[len(low) :]


def hide(
    seen: Bools, rate: float, rng: np.random.Generator, hazard: Floats | None = None, kept: int = 2
) -> Bools:
    """A share `rate` of the `seen` cells, which go in the order of exponential waiting times.

    Every feature keeps `kept` values and every sample one, so each method has something to go by.
    """
    turn = np.where(seen, rng.exponential(size=seen.shape) / (1 if hazard is None else hazard), -1)
    last_of_feature = np.sort(turn, axis=0)[-min(kept, len(turn))]
    free = seen & (turn < last_of_feature) & (turn < turn.max(axis=1, keepdims=True))
    count = min(round(rate * seen.sum()), free.sum())
    if not count:
        return np.zeros_like(seen)
    return free & (turn <= np.partition(turn[free], count - 1)[count - 1])


@dataclass(frozen=True)
class RaisedLimit:
    """Hides cells as a less sensitive instrument would have lost them.

    The measured cells are those that passed the detection limit, so hiding them by their chance of
    being a gap would make gaps that lie too high. The limit is raised instead. Old and new gaps
    then follow one detection probability curve, which is all that a method can assume.
    """

    values: Floats
    model: Missingness

    @cached_property
    def weights(self) -> Floats:
        """Inverse probabilities of detection: how many cells, measured or not, each stands for."""
        return np.minimum(np.exp(self._own_hazard), _HEAVIEST)

    def hazard(self, rate: float) -> Floats:
        """For `hide`. Chance and the limit take the shares that they have in the data's gaps."""
        gaps = np.isnan(self.values)
        if not self.model.censored:
            return np.expm1(self._own_hazard) + _LEAST_HAZARD
        chance = self.model.curve.chance[:, None] + _LEAST_HAZARD
        chance_rate = rate * min(chance.mean() / gaps.mean(), 1)

        def added(rise: float) -> Floats:
            return np.maximum(self._hazard_at(rise) - self._own_hazard, 0)

        def share_lost(rise: float) -> float:
            return float(-np.expm1(-added(rise)[~gaps]).mean())

        rises = (_RISES * np.nanstd(self.values)).tolist()
        rise = rises[bisect_left(rises, rate - chance_rate, hi=len(rises) - 1, key=share_lost)]
        return added(rise) + chance * chance_rate / chance.mean() + _LEAST_HAZARD

    @cached_property
    def _means(self) -> Floats:
        return np.nanmean(self.values, axis=0)

    @cached_property
    def _own_hazard(self) -> Floats:
        return self._hazard_at(0)

    def _hazard_at(self, rise: float) -> Floats:
        """Minus the log of the chance to be measured, with the limit higher by `rise`."""
        lowered = np.where(np.isnan(self.values), self._means, self.values) - rise
        probability = self.model.gap_probability(lowered, self._means)
        return -np.log(np.maximum(1 - probability, _LEAST_HAZARD))
