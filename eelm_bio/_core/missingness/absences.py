"""Features that a whole block of samples lacks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._core.qc import have_few_values

from .curve import Curve, block_directions
from .factors import Measured, Units
from .kernels import LOGISTIC_VARIANCE

_AGREEMENT = 0.5  # The mean correlation of the gaps in samples with few values that make a block.
_THINNINGS = 0.4, 0.8  # Dropouts are 1 - one of these as dense at the top as on average.
# The sd of a value that is switched off, in sds of the features' means. Features that hardly differ
# are no sign of a short fall, so it is at least the second, in the usual feature's sds.
_OFF_SD, _LEAST_OFF_SD = 1.5, 10


@dataclass(frozen=True)
class Absences:
    """Why a feature that is well above the limit is absent from a whole block of samples.

    The curve cannot say: any explanation fits such gaps equally well. But the features together
    can. Ordinary gaps often spare a sample of the block. A plex that never picked up a feature
    spares none, and lacks fewer of the highest features. Being switched off spares none either, at
    any height.
    """

    axes: Floats  # Samples x directions: the blocks of the upper half of the features.
    off: float = 0.0  # The chance that an absence means switched off,
    unmeasured: float = 0.0  # and that it says nothing of the values.

    @classmethod
    def of(cls, data: Measured, weights: Floats, curve: Curve, *, all_low: bool) -> Self:
        order = np.argsort(-data.mean)
        rank = np.empty(len(order))  # From 0 at the top to 1 at the median.
        rank[order] = 2 * (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        every_weight, weights = weights, weights * (rank < 1)
        blanks = data.seen[have_few_values(data.seen @ weights)]
        used = (np.vecdot(curve.blocks, curve.blocks) > 0) | _agree(blanks, weights)
        blocks = block_directions(data, weights, used)
        axes = blocks / np.linalg.norm(blocks, axis=0)
        whole, spared = cls(axes).found(data)
        absent = whole.any(axis=0) * weights
        excess = absent.sum() - spared @ weights - np.linalg.norm(absent)
        # This share is near 0 or near 1; what lies a quarter from an end is taken as that end.
        strict = float(np.clip(2 * excess / (absent.sum() + 1e-9) - 0.5, 0, 1))
        # The ranks of the absent features: even, or thinning out toward the top?
        otherwise_complete = (absent > 0) & (whole == data.gaps).all(axis=0)
        thinning = 1 + np.outer(_THINNINGS, 2 * rank[otherwise_complete] - 1)
        log_odds = np.logaddexp.reduce(np.log(thinning).sum(axis=1)) - np.log(len(_THINNINGS))
        # Some plexes lose as many at the top. But then all do, while controls alone lack theirs.
        # And a limit leaves many gaps that make up no block, where a plex leaves few.
        by_all = float((whole @ weights).min())
        odds = by_all / (float(np.mean((data.gaps & ~whole) @ every_weight)) + 1e-9)
        at_the_top = float(expit(-np.logaddexp(log_odds, np.log(odds + 1e-9))))
        if all_low:
            return cls(axes, strict * curve.has_one_limit)
        unexplained = curve.block_sd**2 / (curve.block_sd**2 + LOGISTIC_VARIANCE)
        return cls(axes, strict * at_the_top, strict * (1 - at_the_top) * unexplained)

    def found(self, data: Measured) -> tuple[Bools, Bools]:
        """The gaps that make up whole blocks, and the features that lack only most of a block."""
        share = data.gaps.mean(axis=0, dtype=np.float32)
        in_block = share + self.axes @ (self.axes.T @ data.gaps) > 0.5
        spared = np.einsum("ig,ig->g", data.seen, in_block) > 0
        whole = in_block & data.gaps
        return whole & (~spared & (whole.sum(axis=0) > 1)), spared

    def averaged(
        self, data: Measured, predicted: Floats, units: Units, shift: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        """The curve's `shift` and `variance`, averaged with the two other explanations.

        Switched off, a gap lies a usual feature's sd below the lowest values, or where the curve
        puts it if that is lower. Nothing tells how much further it may be. As far as no other
        feature shows such a fall, it is likely to be further yet. Both arrays change in place.
        """
        if not self.off and not self.unmeasured:
            return shift, variance
        whole = self.found(data)[0]
        some = np.flatnonzero(whole.any(axis=0))
        whole, by_curve = whole[:, some], shift[:, some]
        drop = (np.maximum(data.mean[some] + predicted[:, some] - units.lowest, 0) + 1) * whole
        unmeasured = np.float32(self.unmeasured) * (by_curve > -drop).any(axis=0, where=whole)
        unexplained = np.clip(1 + by_curve / np.maximum(drop, 1), 0, 1) * whole
        further = max(_OFF_SD * units.sd_of_means, _LEAST_OFF_SD) * (whole + unexplained / 2)
        drop, off = np.maximum(drop, -by_curve * whole), np.float32(self.off)
        spread = drop**2 / 4 + further**2
        drop += off * further * unexplained / 3
        mean = (1 - off - unmeasured) * by_curve - off * drop
        squares = (1 - off - unmeasured) * by_curve**2 + off * (drop**2 + spread)
        shift[:, some] = mean
        variance[:, some] += np.maximum(squares - mean**2, 0)
        return shift, variance


def _agree(seen: Floats, weights: Floats) -> bool:
    """Clean controls keep the same few features, while failed runs keep any."""
    if len(seen) < 2:
        return False
    centred = (seen - (seen @ weights / (weights.sum() + 1e-9))[:, None]) * np.sqrt(weights)
    own = np.vdot(centred, centred)
    return bool(np.sum(centred.sum(axis=0) ** 2) - own > _AGREEMENT * (len(seen) - 1) * own)
