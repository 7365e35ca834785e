"""The input layer: log intensities, standardise and winsorise each feature, and fill its gaps.

The filling is probabilistic PCA (Tipping and Bishop 1999). It needs no training sample, so a model
can be shared. The residual from the same components tells how unusual a new sample is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.subspace import subspace_iteration
from eelm_bio._core.values import Scale, ValueType, signed_features
from eelm_bio._runtime.jit import kernel
from eelm_bio._runtime.threads import blocks

LIMIT = 3.0  # Winsorising, in standard deviations: one outlying value must not decide a class.
_DISTANCE_LIMIT = 8.0  # A sample that is far out everywhere must not pass for one at the limit.
_MOST_COMPONENTS = 10
_SAMPLES_PER_COMPONENT = 5
_SPARE_AXES = 4  # With them, two steps of the iteration are enough.
_LEAST_NOISE = 0.05  # No feature is taken to follow the components exactly.
_MOST_ROWS = 2000  # More samples add nothing to so few components.
BLOCK_CELLS = 2**19
# Enough for an average over features, or over samples.
_ENOUGH_FEATURES, _ENOUGH_SAMPLES = 512, 500
# An outlier is this many sds beyond the held-out samples, and this many times as far as any class.
_OUTLIER_SDS, _OUTLIER_RATIO = 4.0, 1.5
_PER_CLASS = 7  # Samples, for a class's median distance.


@dataclass(frozen=True, eq=False)
class InputScale:
    """What a model keeps of its training data's `ValueType`. The names are those in its file."""

    logged: Bools  # Per input. Features with negative values stay as they are.
    log_offset: float
    gap_codes: Floats  # The missing-value markers.
    unlogged: bool  # The values were intensities or counts, whether or not logs were then taken.
    has_zeros: bool  # Zeros were among the measurements.

    @classmethod
    def of(cls, x: Floats, value_type: ValueType) -> Self:
        """`x` has NaN at its gaps. No label is read, so this serves all folds."""
        takes_logs = value_type.working.kind == "log"
        # The record has what the values are, also where the user chose another scale for them.
        own_scale = (value_type.record or {}).get("scale", value_type.scale)
        return cls(
            logged=~signed_features(x) if takes_logs else np.zeros(x.shape[1], bool),
            log_offset=value_type.working.offset,
            gap_codes=np.array(value_type.markers, float),
            unlogged=ValueType(own_scale).working.kind == "log",
            has_zeros=not x.all(),
        )

    @property
    def working(self) -> Scale:
        return Scale("log", self.log_offset) if self.logged.any() else Scale()

    def of_inputs(self, columns: Ints) -> Self:
        return replace(self, logged=self.logged[columns])

    def __call__(self, x: Floats) -> Floats:
        """On the working scale, in the precision of `x`. A value that has no log becomes NaN."""
        if not self.logged.any():
            return x
        values = np.empty(x.shape, x.dtype)
        for rows in blocks(len(x), max(1, BLOCK_CELLS // x.shape[1])):
            values[rows] = self.working.forward(x[rows], ~self.logged)
        return values


@dataclass(frozen=True)
class FilledInputs:
    """Standardised samples, and what is known about their gaps."""

    z: Floats
    unfilled: Floats  # As from `InputLayer.unfilled`.
    gaps: Bools
    covariance: Floats  # Of each sample's position along the components.
    distance: Floats  # From the components: the mean square over each sample's observed features.


@dataclass(frozen=True)
class InputLayer:
    mean: Floats
    gain: Floats  # 1 / sd; 0 for a feature that never varied.
    loadings: Floats  # Features by components.
    noise: Floats  # Each feature's variance beyond the components.

    @classmethod
    def learn(cls, x: Floats, rows: Ints, seed: int) -> tuple[Self, Floats]:
        """The layer of the training `rows`, and those rows standardised and filled, as float32."""
        _, mean, gain = feature_moments(x, rows)
        z, gaps = _standardised(x, rows, mean, gain)
        step = -(-len(rows) // _MOST_ROWS)
        layer = cls(mean, gain, *_components(z[::step], gain > 0, seed))
        if gaps is None:
            return layer, z
        layer._fill_in_place(z[::step], gaps[::step])
        layer = cls(mean, gain, *_components(z[::step], gain > 0, seed))
        layer._fill_in_place(z, gaps)
        return layer, z

    def apply(self, x: Floats, rows: Ints) -> FilledInputs:
        """In float64, so that rounding does not make an answer depend on its batch."""
        wide, gaps = _standardised(x, rows, self.mean, self.gain, _DISTANCE_LIMIT)
        z = np.clip(wide, -LIMIT, LIMIT, dtype=np.float64)
        expected, covariance = self._expected(z, gaps)
        gaps = np.zeros(z.shape, bool) if gaps is None else gaps
        np.copyto(z, expected, where=gaps)
        residual = np.where(gaps, 0, wide - expected)
        observed = np.count_nonzero(self.gain) - np.count_nonzero(gaps, axis=1)
        distance = np.einsum("ij,ij->i", residual, residual) / np.maximum(observed, 1)
        np.copyto(wide, np.nan, where=gaps)
        return FilledInputs(z, wide, gaps, covariance, distance)

    def unfilled(self, x: Floats, rows: Ints) -> Floats:
        """Standardised for distances: hardly winsorised, and with NaN at the gaps."""
        z, gaps = _standardised(x, rows, self.mean, self.gain, _DISTANCE_LIMIT)
        if gaps is not None:
            np.copyto(z, np.nan, where=gaps)
        return z

    @cached_property
    def typical(self) -> Ints:
        """Enough of the features that vary, evenly spaced from the lowest level to the highest."""
        varied = np.flatnonzero(self.gain)
        levels = self.mean[varied] + 1 / self.gain[varied]  # The means of counts alone would tie.
        return np.sort(spaced(varied[np.argsort(levels)], _ENOUGH_FEATURES))

    def _fill_in_place(self, z: Floats, gaps: Bools) -> None:
        for block in blocks(len(z), max(128, BLOCK_CELLS // z.shape[1])):
            np.copyto(z[block], 0, where=gaps[block])
            np.copyto(z[block], self._expected(z[block], gaps[block])[0], where=gaps[block])

    def _expected(self, z: Floats, gaps: Bools | None) -> tuple[Floats, Floats]:
        """The components' prediction of each cell, and their covariance. Gaps must hold 0."""
        loadings = self.loadings.astype(z.dtype)
        weighted = loadings / self.noise[:, None].astype(z.dtype)
        rank = loadings.shape[1]
        if gaps is None:
            precision = np.tile(loadings.T @ weighted, (len(z), 1, 1))
        else:
            shares = (loadings[:, :, None] * weighted[:, None, :]).reshape(len(loadings), rank**2)
            precision = ((~gaps).astype(z.dtype) @ shares).reshape(len(z), rank, rank)
        covariance = np.linalg.inv(precision + np.eye(rank))
        scores = np.einsum("ijk,ik->ij", covariance, z @ weighted).astype(z.dtype)
        return np.clip(scores @ loadings.T, -LIMIT, LIMIT), covariance


def _components(z: Floats, varies: Bools, seed: int) -> tuple[Floats, Floats]:
    """Loadings and noise, by subspace iteration. Few enough that no sample can be read back."""
    n = len(z)
    rank = min(_MOST_COMPONENTS, n // _SAMPLES_PER_COMPONENT, int(varies.sum()) // 2)
    steps = subspace_iteration(lambda axes: z @ (axes.T @ z).T, n, min(rank + _SPARE_AXES, n), seed)
    basis = next(islice(steps, 1, None))[0]
    projected = (basis.T @ z).astype(np.float64)
    variance, axes = np.linalg.eigh(projected @ projected.T / n)
    variance, axes = variance[::-1][:rank], axes[:, ::-1][:, :rank]
    loadings = projected.T @ axes / np.sqrt(n)
    noise = np.maximum(1 - np.einsum("ij,ij->i", loadings, loadings), _LEAST_NOISE)
    # Noise alone gives components of this variance; only what lies above it carries to new samples.
    floor = noise[varies].sum() / n if varies.any() else 0.0
    loadings *= np.sqrt(np.maximum(1 - floor / np.maximum(variance, 1e-12), 0))
    noise = np.maximum(1 - np.einsum("ij,ij->i", loadings, loadings), _LEAST_NOISE)
    return loadings.astype(np.float32), noise.astype(np.float32)


def distance_limit(
    x: Floats,
    rows: Ints,
    labels: Ints,
    layer: InputLayer,
    splits: Sequence[tuple[Ints, Ints]],
    seed: int,
) -> float:
    """The distance past which a sample is unlike the training `rows`.

    Samples lie closer to components that they helped to find, so it comes from those that the
    `splits` of the rows hold out.
    """
    subset = x.take(layer.typical, axis=1)
    distances: list[Floats] = [np.empty(0)]
    for train, test in splits if subset.size else ():
        trial = InputLayer.learn(subset, spaced(rows[train]), seed)[0]
        distances.append(trial.apply(subset, spaced(rows[test])).distance)
    # The cube root makes a sum of squares about normal (Wilson and Hilferty).
    roots = np.cbrt(np.concatenate(distances))
    if not roots.any():
        return float(np.finfo(np.float32).max)
    middle, upper = np.quantile(roots, [0.5, 0.84])
    # A rare class may lie far from all the other samples, and is no outlier for that.
    members = (spaced(rows[labels == code], _PER_CLASS) for code in np.unique(labels))
    farthest = max(np.median(layer.apply(x, some).distance) for some in members)
    usual = (middle + _OUTLIER_SDS * (upper - middle)) ** 3
    return float(max(usual, _OUTLIER_RATIO * max(middle**3, farthest)))


def content_order(x: Floats, rows: Ints) -> tuple[Ints, Ints]:
    """The `rows`, and the features, in arbitrary orders that follow from their values alone.

    Random draws and ties go by these orders. So a model does not depend on how the matrix was
    sorted, on any feature's unit, or on any other row.
    """
    of_samples, of_features = np.empty(len(rows)), np.zeros(x.shape[1])
    _sort_keys(x, rows, *feature_moments(x, rows)[1:], of_samples, of_features)
    return rows[np.argsort(-of_samples, kind="stable")], np.argsort(of_features)


def spaced(places: Ints, most: int = _ENOUGH_SAMPLES) -> Ints:
    """All of them, or `most` at even intervals."""
    if len(places) <= most:
        return places
    return places[(2 * np.arange(most) + 1) * len(places) // (2 * most)]


def standardise(x: Floats, rows: Ints) -> Floats:
    """The `rows` by their own means and sds, with 0 in the gaps."""
    return _standardised(x, rows, *feature_moments(x, rows)[1:])[0]


def feature_moments(x: Floats, rows: Ints) -> tuple[Floats, Floats, Floats]:
    """Each feature's number of values in `rows`, their mean, and 1 / sd or 0 if they are equal."""
    count, total, squares, origin = np.zeros((4, x.shape[1]))
    _moments(x, rows, count, total, squares, origin)
    shift = total / np.maximum(count, 1)
    sd = np.sqrt(np.maximum(squares / np.maximum(count, 1) - shift**2, 0))
    varies = sd > 1e-14 * np.abs(origin)  # Beyond rounding.
    return count, origin + shift, np.divide(1, sd, out=np.zeros_like(sd), where=varies)


def class_means(values: Floats, labels: Ints, n_classes: int) -> Floats:
    """Classes by columns; 0 for a class without samples."""
    member = np.eye(n_classes, dtype=values.dtype)[labels]
    return member.T @ values / np.maximum(member.sum(axis=0), 1)[:, None].astype(float)


def _standardised(
    x: Floats, rows: Ints, mean: Floats, gain: Floats, limit: float = LIMIT
) -> tuple[Floats, Bools | None]:
    """With 0 in the gaps. Those of a feature that never varied do not matter, and do not count."""
    z, gaps = np.empty((len(rows), x.shape[1]), np.float32), np.empty((len(rows), x.shape[1]), bool)
    _standardise(x, rows, mean, gain, limit, z, gaps)
    return z, gaps if gaps.any() else None


@kernel
def _moments(
    x: np.ndarray,
    rows: Ints,
    count: np.ndarray,
    total: np.ndarray,
    squares: np.ndarray,
    origin: np.ndarray,
) -> None:
    """Sums about each feature's first value, so that a large offset costs no precision."""
    for feature in range(x.shape[1]):
        for row in rows:
            if not np.isnan(x[row, feature]):
                origin[feature] = x[row, feature]
                break
    for row in rows:
        values = x[row]
        for feature in range(len(values)):
            seen = not np.isnan(values[feature])
            step = values[feature] - origin[feature] if seen else 0.0
            count[feature] += 1.0 if seen else 0.0
            total[feature] += step
            squares[feature] += step * step


@kernel
def _standardise(
    x: np.ndarray,
    rows: Ints,
    mean: Floats,
    gain: Floats,
    limit: float,
    z: np.ndarray,
    gaps: np.ndarray,
) -> None:
    for place in range(len(rows)):
        values, out, missing = x[rows[place]], z[place], gaps[place]
        for feature in range(len(values)):
            value = (values[feature] - mean[feature]) * gain[feature]
            gap = np.isnan(value)
            out[feature] = 0.0 if gap else min(max(value, -limit), limit)
            missing[feature] = gap & (gain[feature] > 0)


@kernel
def _sort_keys(
    x: np.ndarray, rows: Ints, mean: Floats, gain: Floats, of_samples: Floats, of_features: Floats
) -> None:
    """A sum over each sample's standardised values, and each feature's covariance with it."""
    z = np.empty(x.shape[1])
    for place in range(len(rows)):
        values, key = x[rows[place]], 0.0
        for feature in range(len(values)):
            value = (values[feature] - mean[feature]) * gain[feature]
            z[feature] = 0.0 if np.isnan(value) else min(max(value, -LIMIT), LIMIT)
            # Not a plain sum, which normalisation can make the same for all samples.
            key += z[feature] * (z[feature] + 2 * LIMIT)
        of_samples[place] = key
        for feature in range(len(values)):
            of_features[feature] += z[feature] * key
