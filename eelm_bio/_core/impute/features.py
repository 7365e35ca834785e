"""Features in standard form: one float32 row of z-scores each, whatever the data's units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.jit import kernel
from eelm_bio._runtime.threads import blocks

# With fewer values than this, a feature's correlation with any other is plus or minus one.
MIN_VALUES = 3
QUIET_SD = 0.3  # Trial. With less of the usual sd, a feature shares less of a sample's offset.
_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 100_000, 128


@dataclass(frozen=True)
class Features:
    """value = mean + sd * z. The first fill writes `z` at the gaps, and the last two."""

    z: Floats
    gaps: Bools
    n_values: Ints
    mean: Floats
    sd: Floats
    fallback: Bools  # Seen once or twice, or constant: the sd is borrowed from other features.
    constant: Bools
    residual: Floats  # Of each observed cell, when predicted from the feature's other cells.
    variance: Floats  # Of that prediction, or of the fill at a gap.

    @classmethod
    def of(cls, values: Floats, usual_sd: float | None = None) -> Self:
        """From features x samples, NaN at the gaps. Every feature has a value."""
        z, gaps = np.empty(values.shape, np.float32), np.empty(values.shape, bool)
        counts, (mean, sd) = np.empty(len(values), np.int64), np.empty((2, len(values)))
        _standardise(np.require(values, requirements=["C", "W"]), z, gaps, counts, mean, sd)
        fallback = (counts < MIN_VALUES) | (sd == 0)
        constant = (counts >= MIN_VALUES) & fallback
        if fallback.any():
            wider = np.maximum(sd[fallback], usual_sd or _usual_sd(mean, sd, counts, fallback))
            z[fallback] *= (sd[fallback] / wider)[:, None]
            sd[fallback] = wider
        return cls(
            z, gaps, counts, mean, sd, fallback, constant, np.zeros_like(z), np.zeros_like(z)
        )

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: slice | Ints) -> Self:
        """A slice is a view, and rows by index are a copy."""
        if isinstance(rows, slice):
            return type(self)(*[array[rows] for array in vars(self).values()])
        return type(self)(*[array.take(rows, axis=0) for array in vars(self).values()])

    def __setitem__(self, rows: Any, other: Self) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[rows] = theirs

    @property
    def n_samples(self) -> int:
        return self.gaps.shape[1]

    @property
    def gap_share(self) -> float:
        return 1 - int(self.n_values.sum()) / max(self.gaps.size, 1)

    def values(self) -> Floats:
        """On the working scale, with NaN at the gaps."""
        return np.where(self.gaps, np.nan, self.mean[:, None] + self.sd[:, None] * self.z)

    def usual_sd(self) -> float:
        return _usual_sd(self.mean, self.sd, self.n_values, self.fallback)

    def importance(self) -> Floats:
        """Each feature's say in what all share. It grows with the sd, as the error that users see
        does, but not past that of the top 1%: one typo must not drown the rest."""
        place = max(len(self) - 1 - max(len(self) // 100, 3), len(self) // 2)
        cap = np.partition(self.sd, place)[place]
        weight = np.minimum(self.sd, cap) / cap * ~self.fallback
        return (weight / max(weight.mean(), 1e-30)).astype(np.float32)

    def recentre(self, *, rescale: bool) -> None:
        """Bring the filled rows back to mean 0, so that `mean` counts the filled cells too, and if
        asked to variance 1."""
        _recentre(self.z, self.residual, self.mean, self.sd, ~self.fallback & rescale)


def row_blocks(rows: int, width: int) -> list[slice]:
    """Blocks that fit the cache. They depend on the shape alone, and so do all sums over them."""
    return blocks(rows, max(_BLOCK_CELLS // width, _LEAST_BLOCK_ROWS))


def offset_gain(sd: Floats, usual_sd: float) -> Floats:
    """What an offset of one usual sd is in each feature's `z`.

    A sample's offset, or a smudge, is in the data's units. But a feature that hardly varies cannot
    have a part in it.
    """
    size = np.minimum(sd / usual_sd, 1e30)
    return (np.minimum(size / QUIET_SD, 1) / np.maximum(size, QUIET_SD)).astype(np.float32)


def _usual_sd(mean: Floats, sd: Floats, counts: Ints, fallback: Bools) -> float:
    """The median sd, or failing that anything of the right size."""
    # That of two values is half of the true one, by Wilson and Hilferty's median of chi-squared.
    spare = np.maximum(counts - 1, 1)
    root = 1 - 2 / (9 * spare)
    sd = sd / np.sqrt(spare / (spare + 1) * root * root * root)
    for sds in (sd[~fallback], sd, mean.std(keepdims=True), np.abs(mean)):
        if len(positive := sds[sds > 0]):
            return float(np.partition(positive, len(positive) // 2)[len(positive) // 2])
    return 1.0


# Each row in one pass. NumPy is slow to reduce over a few samples.


@kernel
def _standardise(
    values: Floats, z: Floats, gaps: Bools, counts: Ints, mean: Floats, sd: Floats
) -> None:
    n = values.shape[1]
    for j in range(len(values)):
        # Taking off one of its own values first keeps a constant row exactly constant.
        anchor, total, squares, count = 0.0, 0.0, 0.0, 0
        for i in range(n):
            if not np.isnan(values[j, i]):
                anchor = values[j, i]
                break
        for i in range(n):
            gap = gaps[j, i] = np.isnan(values[j, i])
            away = 0.0 if gap else values[j, i] - anchor
            total, squares, count = total + away, squares + away * away, count + (not gap)
        centre = total / count
        counts[j], mean[j] = count, anchor + centre
        sd[j] = np.sqrt(max(squares / count - centre * centre, 0))
        factor = 1 / max(sd[j], 1e-300)
        for i in range(n):
            z[j, i] = 0.0 if gaps[j, i] else (values[j, i] - mean[j]) * factor


@kernel
def _recentre(z: Floats, residual: Floats, mean: Floats, sd: Floats, rescaled: Bools) -> None:
    n = z.shape[1]
    for j in range(len(z)):
        total = squares = np.float32(0)
        for i in range(n):
            total += z[j, i]
        centre = total / np.float32(n)
        for i in range(n):
            z[j, i] -= centre
            squares += z[j, i] * z[j, i]
        mean[j] += centre * sd[j]
        if rescaled[j]:
            size = np.sqrt(squares / np.float32(n))
            sd[j] *= size
            for i in range(n):
                z[j, i] /= size
                residual[j, i] /= size
