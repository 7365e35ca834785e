"""A feature's evidence on one contrast, and the p-value, effect and interval that follow from it.

For any supposed effect, the moderated t of the measured values and the score of the gap counts add
up to one z, each weighted by its information. The p-value is that z's at no effect. The estimate is
the effect at which z is 0, and the interval holds those that z does not reject, so the three cannot
disagree. Without gaps, they are limma's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from eelm_bio._core.arrays import Floats, Ints

from .ebayes import nearly_z
from .missing import GapEvidence

CONFIDENCE = 0.95
_CRITICAL_Z = ndtri((1 + CONFIDENCE) / 2)
_TINY = np.finfo(float).tiny
_HALVINGS = 30


@dataclass(frozen=True)
class Evidence:
    """Per feature; `effect` is NaN where the values do not determine it."""

    effect: Floats
    """Of the measured values alone."""
    se: Floats
    df: Floats
    sd: Floats
    gaps: GapEvidence

    def pvalues(self, min_effect: float = 0) -> Floats:
        """With a `min_effect`, McCarthy and Smyth's (2009) test against that threshold."""
        if not min_effect:
            return 2 * ndtr(-np.abs(self.z_at_zero))
        toward = np.where(self.z_at_zero < 0, -1, 1)
        return ndtr(-toward * self._z(min_effect)) + ndtr(-toward * self._z(-min_effect))

    def estimates(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The effect, its standard error, and the ends of its interval."""
        critical_t = _critical_t(self.df)
        found = self.effect + np.array([[0], [-1], [1]]) * critical_t * self.se
        some = np.flatnonzero((self.gaps.depth * self.gaps.variance > 0) & (self.se > 0))
        found[:, some] = self._of(some)._where_z_is(
            np.array([[0], [_CRITICAL_Z], [-_CRITICAL_Z]]), self.z_at_zero[some], critical_t[some]
        )
        effect, low, high = found
        return effect, (high - low) / (2 * critical_t), low, high

    @cached_property
    def z_at_zero(self) -> Floats:
        return self._z(0.0)

    def _z(
        self, supposed: Floats | float, as_z: Callable[[Floats], Floats] | None = None
    ) -> Floats:
        gaps, se = self.gaps, np.maximum(self.se, np.sqrt(_TINY))
        # A change moves the counts ever less as one side runs out of values.
        used = np.tanh(
            supposed * gaps.depth * gaps.variance / np.maximum(self.sd * gaps.most, 1e-99)
        )
        expected = used * gaps.most
        # The part of a change that takes values below the limit does not show in the others.
        hidden = gaps.depth * self.sd * expected / np.maximum(gaps.informative, 1e-9)
        t = (self.effect + hidden - supposed) / se
        z = t_as_z(t, self.df) if as_z is None else as_z(t)
        weight = gaps.depth * se / np.maximum(self.sd, np.sqrt(_TINY))
        variance = weight**2 * gaps.variance * (1 - used**2)
        return (z + weight * (gaps.surplus - expected)) / np.sqrt(1 + variance)

    def _where_z_is(self, targets: Floats, z_at_zero: Floats, critical_t: Floats) -> Floats:
        """By bisection, on the side of 0 that the p-value demands."""
        scale = _CRITICAL_Z / nearly_z(critical_t, self.df)
        unit = np.sign(z_at_zero - targets) * (np.abs(self.effect) + critical_t * self.se)
        place, step = np.full(unit.shape, 0.5), 0.25  # From 0 at no effect to 1 at infinity.
        for _ in range(_HALVINGS):
            z = self._z(unit * place / (1 - place), lambda t: scale * nearly_z(t, self.df))
            place += step * np.sign((z - targets) * unit)
            step /= 2
        return unit * place / (1 - place)

    def _of(self, features: Ints) -> "Evidence":
        gaps = GapEvidence(*(part[features] for part in vars(self.gaps).values()))
        effect, se, df, sd = (part[features] for part in (self.effect, self.se, self.df, self.sd))
        return Evidence(effect, se, df, sd, gaps)


def t_as_z(t: Floats, df: Floats) -> Floats:
    return -np.sign(t) * ndtri(np.maximum(stdtr(df, -np.abs(t)), _TINY))


def _critical_t(df: Floats) -> Floats:
    distinct, which = np.unique(df, return_inverse=True)
    return stdtrit(distinct, (1 + CONFIDENCE) / 2)[which]
