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
from scipy.ndimage import gaussian_filter1d

from eelm_bio._core.arrays import Floats

# Effects are measured in kernel widths. The density has this many steps to a width, and this reach.
_STEPS, _REACH = 4, 100
_FLANK = 3  # A peak of pure noise has fallen to a tenth this far from its top.
_SIGNIFICANT_Z = 2.5
# A peak's claim to be the background is its height, times this power of its sharpness...
_SHARPNESS_POWER = 4
# ...times this, if it lies where the samples' scatter would put the background.
_AS_MEASURED = 8
_CLOSE_RIVAL, _CLEAR_WINNER = 0.8, 3  # One peak's claim over the other's.
_EDGE = 0.15  # The share of the features that may lie beyond the background.
# Of each pair, the first casts doubt on loading, and the second rules it out.
_BROAD, _BEYOND_CHANCE, _MORE_VALUES = (0.55, 0.45), (3, 4), np.log2([1.3, 1.6])
_TWOFOLD = 1.0


class Verdict(Enum):
    LOADING = "the densest cluster of features is unchanged"
    BACKGROUND = "a narrow peak at the edge of the effects is unchanged"
    AS_MEASURED = "the difference is enrichment, and no peak marks the background"
    UNCLEAR = "the data cannot tell"


@dataclass(frozen=True)
class Shift:
    """One side against the other, as measured but for the scatter of loadings within each."""

    effects: Floats
    width: float
    """How far noise takes an unchanged feature's effect from the others'."""
    densest: float
    """The effect that normalising would take for loading."""
    chance: float
    """The standard error of that, if the samples were loaded without regard to their side."""
    more_values: float
    """Log2 of the ratio of the sides' numbers of measured values."""
    of_counts: bool

    def judged(self) -> tuple[Verdict, float]:
        """The verdict, and the effect of an unchanged feature by it."""
        own = self._own_peak
        rival, odds = self._rival(own)
        if odds > _CLEAR_WINNER:
            return Verdict.BACKGROUND, self._top(rival)
        if odds > _CLOSE_RIVAL:
            return Verdict.UNCLEAR, self.densest
        height, rise, error = (part[own] for part in self._peaks)
        # A library's depth is the sequencer's doing, so for counts "as measured" means nothing.
        if not self.of_counts and (verdict := self._without_a_peak((rise - error) / height)):
            return verdict, 0.0
        # A one-sided spread draws the densest point away from the top of a sharp peak.
        step = self._top(own) - self.densest
        trust = min(rise / error / _SIGNIFICANT_Z - 1, 2 * rise / height - 0.5)
        trust = np.clip(trust, 0, 1) * np.clip(4 * abs(step) / self.width - 1, 0, 1)
        return Verdict.LOADING, self.densest + trust * step

    def _without_a_peak(self, sharpness: float) -> Verdict | None:
        """Whether a broad hump, well away from zero, is enrichment."""
        side = np.sign(self.densest)
        spread = 1.4826 * np.median(np.abs(self.effects - np.median(self.effects)))
        # A hump's centre is itself uncertain, by a part of its spread.
        errors = abs(self.densest) / np.hypot(self.chance, spread / 10)
        one_sided = np.mean(side * self.effects < -np.hypot(self.width, self.chance)) < _EDGE
        doubted, excluded = (
            sharpness < _BROAD[at] and errors > _BEYOND_CHANCE[at] for at in (0, 1)
        )
        if excluded and one_sided and side * self.more_values > _MORE_VALUES[1]:
            return Verdict.AS_MEASURED
        suspect = side * self.more_values > _MORE_VALUES[0] or (one_sided and spread > _TWOFOLD)
        return Verdict.UNCLEAR if doubted and suspect else None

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
        return height + 1e-9, height - flank, np.sqrt((height + flank + 1) / np.sqrt(2))

    @property
    def _own_peak(self) -> int:
        """The highest point within a flank's distance of the densest effect."""
        start = (_REACH - _FLANK) * _STEPS
        return start + int(np.argmax(self._peaks[0][start:-start]))

    def _rival(self, own: int) -> tuple[int, float]:
        """The other peak with the best claim to be the background, and its claim over `own`'s."""
        height, rise, error = self._peaks
        from_zero = self._grid / np.hypot(self.chance, self.width / 2)
        prior = 1 + (_AS_MEASURED - 1) / (1 + from_zero**2 / 8) ** 4

        def claims(rises: Floats) -> Floats:
            return prior * height * np.clip(rises / height, 0, 1) ** _SHARPNESS_POWER

        side, ordered = np.sign(self._grid - self._grid[own]), np.sort(self.effects)
        below = np.searchsorted(ordered, self._grid + side * 2 * self.width) / len(ordered)
        at_edge = np.where(side < 0, below, 1 - below) < _EDGE
        apart = np.abs(np.arange(len(height)) - own) >= _FLANK * _STEPS
        sure = np.clip(rise / error - _SIGNIFICANT_Z, 0, 1)
        rivals = claims(rise) * sure * (at_edge & apart)
        best = int(np.argmax(rivals))
        return best, float(rivals[best] / claims(np.maximum(rise, 0) + error / 2)[own])

    def _top(self, peak: int) -> float:
        """Of a peak, by mean shift from its place on the grid."""
        top = self._grid[peak]
        near = self.effects[np.abs(self.effects - top) < 2 * _FLANK * self.width]
        for _ in range(20 * bool(len(near))):
            top = np.average(near, weights=np.exp(-(((near - top) / self.width) ** 2) / 2))
        return float(top)
