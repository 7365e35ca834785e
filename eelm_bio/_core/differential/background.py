"""Where the unchanged features lie, when one side of a comparison is higher throughout.

That may be loading, which is to be taken out, or enrichment, as in a pull-down. The features'
effects tell them apart as far as anything can. Loading moves all features alike and leaves a peak
as narrow as the noise. Enrichment differs from feature to feature: it leaves a broad hump, and the
background as a narrow peak at the hump's edge, if at all.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from eelm_bio._core.arrays import Floats

# Effects are measured in kernel widths. The density has this many steps to a width, and this reach.
_STEPS, _REACH = 4, 100
_FLANK = 3  # A peak of pure noise has fallen to a tenth this far from its top.
_SIGNIFICANT_Z = 2.75
# A peak's claim to be the background is its height, times this power of its sharpness...
_SHARPNESS_POWER = 4
# ...times this, if it lies where the samples' scatter would put the background.
_AS_MEASURED = 12
_CLOSE_RIVAL, _CLEAR_WINNER = 0.8, 4  # One peak's claim over the other's.
_FLATTEST = 0.45  # The commonest effect keeps the claim of a peak this sharp.
_EDGE = 0.15  # The share of the features that may lie beyond the background.
_MOST_OPPOSED = 0.25  # And beyond zero, where that is taken for the background.
_STRAY = 0.01
_ONE_WAY = 30  # So many features change one way for each that goes the other.
_FEW_GAPS_POWER = 16  # One gap in eight samples leaves a tenth of the weight.
# Of each pair, the first casts doubt on loading, and the second rules it out. Spreads and ratios
# are in log2.
_BROAD, _BEYOND_CHANCE = np.array([0.62, 0.55]), np.array([2.5, 3])
_SPREAD, _MORE_VALUES = np.array([0.62, 0.75]), np.log2([1.27, 1.42])
_WIDE_SPREAD, _TWICE_THE_VALUES = 1.0, 1.0
_DEEPER = 3.0  # Groups are seldom sequenced to depths more than eightfold apart.


class Verdict(Enum):
    LOADING = "the densest cluster of features is unchanged"
    BACKGROUND = "a narrow peak at the edge of the effects is unchanged"
    AS_MEASURED = "the difference is enrichment, and no peak marks the background"
    UNCLEAR = "the data cannot tell"


IN_DOUBT = (Verdict.AS_MEASURED, Verdict.UNCLEAR)


@dataclass(frozen=True)
class Shift:
    """One side against the other, as measured but for the scatter of loadings within each."""

    effects: Floats
    completeness: Floats
    """Each effect's information, over that of a feature without gaps."""
    width: float
    """How far noise takes an unchanged feature's effect from the others'."""
    densest: float
    """The effect that normalising would take for loading."""
    chance: float
    """The standard error of that, if the samples were loaded without regard to their side."""
    more_values: float
    """Log2 of the ratio of the sides' numbers of measured values."""
    one_sided: Floats
    """The sign of each feature's effect that is measured on one side only."""
    of_counts: bool

    def judged(self) -> tuple[Verdict, float]:
        """The verdict, and the effect of an unchanged feature by it.

        Two verdicts that differ in that effect have UNCLEAR between them, or blend.
        """
        own = self._own_peak
        rival, odds, shoulder = self._rival(own)
        if odds > _CLEAR_WINNER:
            return Verdict.BACKGROUND, self._top(rival)
        hump = self._without_a_peak()
        if hump is Verdict.AS_MEASURED and abs(self._from_zero[rival]) < _BEYOND_CHANCE[1]:
            return hump, odds / _CLEAR_WINNER * self._top(rival)
        if odds > _CLOSE_RIVAL or (shoulder > _CLEAR_WINNER / 2 and not hump):
            return Verdict.UNCLEAR, 0.0
        if hump:
            return hump, 0.0
        # A one-sided spread draws the densest point away from the top of a sharp peak.
        height, rise, error = (part[own] for part in self._peaks)
        step = self._top(own) - self.densest
        trust = min(rise / error / _SIGNIFICANT_Z - 1, 2 * rise / height - 0.5)
        trust = np.clip(trust, 0, 1) * np.clip(3 * abs(step) / self.width - 1, 0, 1)
        return Verdict.LOADING, self.densest + trust * step

    def variance_at(self, top: float) -> float:
        """Of the place of a peak, as that of the mean of the features in it."""
        return self.width**2 / max(float(np.interp(top, self._grid, self._peaks[0])), 1)

    @property
    def has_a_peak(self) -> bool:
        """Whether the commonest effect is well defined."""
        return self._sharpness > _FLATTEST

    @property
    def is_narrow(self) -> bool:
        """Whether most features move as one."""
        return self._spread < _FLANK * self.width

    def is_lopsided(self, top: float) -> bool:
        """Whether the changes from `top` go one way, and are so many that a median misses it."""
        away = (self.effects - top) / self.width
        away *= np.sign(np.median(away))
        changed, opposed = np.mean(away > _FLANK), np.mean(away < -_FLANK)
        return bool(
            np.median(away) > 1 / 2 and changed > 2 * _EDGE and opposed < changed / _ONE_WAY
        )

    @cached_property
    def _spread(self) -> float:
        return float(1.4826 * np.median(np.abs(self.effects - np.median(self.effects))))

    @property
    def _sharpness(self) -> float:
        """Of the commonest effect's peak, at the least: near 0.9 for noise, and 0 for a plateau."""
        height, rise, error = (part[self._own_peak] for part in self._peaks)
        return float((rise - error) / height)

    def _without_a_peak(self) -> Verdict | None:
        """Whether a broad hump is enrichment. None if nothing says so."""
        side, sharpness, spread = np.sign(self.densest), self._sharpness, self._spread
        # A hump's centre is itself uncertain, by a part of its spread.
        errors = abs(self.densest) / np.hypot(self.chance, spread / 15)
        along = side * self.effects / np.hypot(self.width, self.chance)
        opposed = np.mean(np.r_[along < -1, side * self.one_sided < 0])
        wide = spread > _WIDE_SPREAD
        apart = (sharpness < _BROAD) & (errors > _BEYOND_CHANCE)
        richer = (side * self.more_values > _MORE_VALUES) & (spread > _SPREAD)
        if self.of_counts:  # A library's depth is nearly always the sequencer's doing.
            unclear = apart[0] and wide and (richer[0] or abs(self.densest) > _DEEPER)
        elif apart[1] and richer[1] and opposed < _MOST_OPPOSED:
            return Verdict.AS_MEASURED
        else:
            # Without gaps, all that shows is a spread that starts at zero: a wide one, or one that
            # ends there abruptly. Batches and tissues can look so too, but their lower side has
            # features that the higher lacks.
            reached, beyond = np.mean(along < 2), np.mean(along < -2)
            from_zero = wide and opposed < _EDGE and reached > _STRAY
            broad = spread > _SPREAD[0] and not self.has_a_peak
            from_zero |= broad and beyond < _STRAY and reached > _EDGE / 3
            from_zero &= bool(np.sum(side * self.one_sided < 0) < 2 * _STRAY * len(along))
            # Earlier normalising can hide the shift, but not the control's lack of values.
            hidden = wide and sharpness < _BROAD[1] and abs(self.more_values) > _TWICE_THE_VALUES
            unclear = (
                (richer[0] or (from_zero and errors > _BEYOND_CHANCE[1])) if apart[0] else hidden
            )
        return Verdict.UNCLEAR if unclear else None

    @property
    def _from_zero(self) -> Floats:
        """The grid, in errors of the place where an unchanged feature is expected."""
        return self._grid / np.hypot(self.chance, self.width / 2)

    @cached_property
    def _grid(self) -> Floats:
        return self.densest + self.width * np.arange(-_REACH * _STEPS, _REACH * _STEPS + 1) / _STEPS

    @cached_property
    def _peaks(self) -> tuple[Floats, Floats, Floats]:
        """Along the grid: the kernel-weighted number of features, its rise over the higher flank,
        and the standard error of that rise."""
        places = (self.effects - self._grid[0]) * _STEPS / self.width
        places = places[(places > 0) & (places < len(self._grid) - 1)]
        below, part = places.astype(int), places % 1
        binned = np.bincount(np.r_[below, below + 1], np.r_[1 - part, part], len(self._grid))
        height = gaussian_filter1d(binned, _STEPS, mode="constant") * _STEPS * np.sqrt(2 * np.pi)
        padded = np.pad(height, _FLANK * _STEPS)
        flank = np.maximum(padded[: len(height)], padded[-len(height) :])
        return height + 1e-9, height - flank, _error(height, flank)

    @cached_property
    def _own_peak(self) -> int:
        """The highest point within a flank's distance of the densest effect, or uphill of that."""
        height, start = self._peaks[0], (_REACH - _FLANK) * _STEPS
        top = start + int(np.argmax(height[start:-start]))
        for _ in range(_FLANK * _STEPS):
            top += int(np.argmax(height[top - 1 : top + 2])) - 1
        return top

    def _rival(self, own: int) -> tuple[int, float, float]:
        """The other peak with the best claim to be the background, its claim over `own`'s, and
        that of a shoulder at zero."""
        height, _, error = self._peaks
        places, ordered = np.arange(len(height)), np.sort(self.effects)
        outward, flank = np.sign(places - own), _FLANK * _STEPS
        below = np.searchsorted(ordered, self._grid + outward * 2 * self.width) / len(ordered)
        at_edge = (np.where(outward < 0, below, 1 - below) < _EDGE) & (abs(places - own) >= flank)

        # The flanks that face each other run together, so the outer ones show how sharp a peak is.
        outer = height.take(places + outward * flank, mode="clip")
        sharpness = np.maximum(1 - outer / height, 0)
        own_sharpness = 1 - (height[own - outward * flank] - error[own]) / height[own]
        # The more the loadings scatter, the less a peak's place says.
        favour = np.minimum(_AS_MEASURED, np.abs(self._from_zero - self._from_zero[own]))
        expected = (1 + self._from_zero**2 / 8) ** -4  # Student's t, for a scatter of few samples.
        odds = (sharpness / np.clip(own_sharpness, _FLATTEST, 1)) ** _SHARPNESS_POWER
        odds *= at_edge * height / height[own]
        by_place = (1 + favour * expected) / (1 + favour * expected[own])

        def sure_above(base: Floats) -> Floats:
            return np.clip((height - base) / _error(height, base) - _SIGNIFICANT_Z, 0, 1)

        valley = height.take(places - np.outer(np.arange(flank + 1), outward), mode="clip").min(0)
        # Its place alone never decides for a peak: loading can put changed features at zero.
        peaks = np.minimum(
            odds * by_place, np.maximum(_CLEAR_WINNER, odds * _CLEAR_WINNER / _CLOSE_RIVAL)
        )
        peaks *= sure_above(np.maximum(valley, outer))
        peaks *= height == maximum_filter1d(height, 3)
        # A shoulder at zero, where the effects end on this side alone, is a reason to doubt.
        mirrored = height.take(2 * own - places, mode="clip")
        shoulders = odds * by_place * sure_above(_FLANK * np.maximum(mirrored, outer))
        shoulders *= np.abs(self._from_zero) < 1
        best = int(np.argmax(peaks))
        return best, float(peaks[best]), float(shoulders.max())

    def _top(self, peak: int) -> float:
        """Of a peak, by mean shift from its place on the grid."""
        top = self._grid[peak]
        within = np.abs(self.effects - top) < 2 * _FLANK * self.width
        # Gaps at a detection limit draw an effect toward zero.
        near, weights = self.effects[within], self.completeness[within] ** _FEW_GAPS_POWER
        for _ in range(20 * bool(len(near))):
            top = np.average(
                near, weights=weights * np.exp(-(((near - top) / self.width) ** 2) / 2)
            )
        return float(top)


def _error(height: Floats, base: Floats) -> Floats:
    """Of the difference between two kernel-weighted counts."""
    return np.sqrt((height + base + 1) / np.sqrt(2))
