"""Gaps as evidence: whether a feature was detected, beyond what the run's depth explains.

A shallow run loses features at random, and the weak ones first. So each sample gets its own
detection probability curve, a logistic function of the features' usual abundance (after Li and
Smyth 2023). A feature's gap input is 1 if it was detected and 0 if not, less that probability.

In gamma, "undetected" ranks below every value. The pairs of samples then are of two kinds: both
have a value, which `gamma` counts, or one has none, which is counted here.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from eelm_bio._core.arrays import Bools, Floats, Ints, members_of
from eelm_bio._runtime.threads import blocks

from .gamma import Association, PairCounts
from .inputs import BLOCK_CELLS

_FEWEST = 2  # Values, and gaps, for a feature to have a gap input.
_MOST_BINS = 64  # Of features of about the same abundance, on which the curves are fitted.
_NEWTON_STEPS = 30
_OFTEN = 0.25
_SHARPEST = 1.5  # A sharp limit that hides half of the values raises the rest by 0.8 sd.


@dataclass(frozen=True, eq=False)
class DetectionLayer:
    """The names are those in a model's file."""

    abundance: Floats  # Per input: its mean, standardised over the inputs.
    detected_share: Floats  # Inputs by classes. All 0 for a feature that says nothing by its gaps.
    curve: Floats  # The intercept and slope of all training samples together.
    gap_inputs: Ints  # The inputs that have a gap input too.
    gap_mean: Floats
    gap_gain: Floats  # 1 / sd of the detections themselves, so that depth's part stays small.
    least_measured: float = 0.0  # Of all features. A sample with fewer values is a shallow run.

    @classmethod
    def none(cls, n_inputs: int, n_classes: int) -> Self:
        share, empty = np.zeros((n_inputs, n_classes), np.float32), np.empty(0)
        return cls(
            np.zeros(n_inputs, np.float32), share, np.zeros(2), empty.astype(int), empty, empty
        )

    @classmethod
    def learn(
        cls, x: Floats, rows: Ints, labels: Ints, n_classes: int, mean: Floats
    ) -> tuple[Self, "Detections"]:
        """The layer of the training `rows`, and their detections. `mean` is each feature's."""
        none, nothing = cls.none(x.shape[1], n_classes), np.empty((len(rows), 0), np.float32)
        if not np.isnan(x.min()):
            return none, Detections(nothing > 0, nothing)
        seen = ~np.isnan(x)[rows]
        counts = np.column_stack([seen[labels == code].sum(axis=0) for code in range(n_classes)])
        total = counts.sum(axis=1)
        inputs = np.flatnonzero(np.minimum(total, len(rows) - total) >= _FEWEST)
        if not len(inputs):
            return none, Detections(nothing > 0, nothing)
        known, share = mean[total > 0], total[inputs] / len(rows)
        layer = cls(
            abundance=((mean - known.mean()) / (known.std() or 1)).astype(np.float32),
            detected_share=(counts / np.bincount(labels, minlength=n_classes).clip(1)).astype("f4"),
            curve=np.array([logit(total.sum() / (len(rows) * len(known))), 0]),
            gap_inputs=inputs,
            gap_mean=np.zeros(len(inputs)),
            gap_gain=1 / np.sqrt(share * (1 - share)),
        )
        layer = replace(layer, curve=layer._fit_curves(total[None] / len(rows))[0])
        found = layer.detections(seen)
        return replace(layer, gap_mean=share - found.expected.mean(axis=0, dtype=float)), found

    def __call__(self, x: Floats, rows: Ints) -> Floats:
        """Samples by gap inputs."""
        if not self.gap_gain.any():
            return np.zeros((len(rows), len(self.gap_inputs)), np.float32)
        return self.standardise(self.detections(~np.isnan(x[rows])))

    def standardise(self, found: "Detections") -> Floats:
        mean, gain = self.gap_mean.astype(np.float32), self.gap_gain.astype(np.float32)
        return (found.seen - found.expected - mean) * gain

    def detections(self, seen: Bools) -> "Detections":
        """`seen` is samples by inputs."""
        expected = np.empty((len(seen), len(self.gap_inputs)), np.float32)
        for rows in blocks(len(seen), max(1, BLOCK_CELLS // seen.shape[1])):
            curves = self._fit_curves(seen[rows]).astype(np.float32)
            expected[rows] = expit(curves[:, :1] + curves[:, 1:] * self.abundance[self.gap_inputs])
        return Detections(seen.take(self.gap_inputs, axis=1), expected)

    def truncation(self, mean: Floats, gain: Floats) -> Floats:
        """Of a weak feature a shallow run sees only the high values. This is by how many sds they
        are too high, for each unit of detection probability that it loses: the slope times the sd.
        """
        spread = mean[self.detected_share.any(axis=1)].std() if len(self.gap_inputs) else 1.0
        slope = abs(self.curve[1]) / np.maximum(spread * gain[self.gap_inputs], 1e-300)
        return np.minimum(slope, _SHARPEST)

    def without(self, lacking: Bools) -> Self:
        """For a platform that does not measure these inputs. Their gaps then say nothing."""
        return replace(
            self,
            detected_share=self.detected_share * ~lacking[:, None],
            gap_gain=self.gap_gain * ~lacking[self.gap_inputs],
        )

    @cached_property
    def is_often_empty(self) -> bool:
        """Whether some class often has no value at all, as in a panel that it lacks."""
        lacks_all = np.prod(1 - self.detected_share, axis=0, dtype=float)
        return bool(self.gap_gain.any() and lacks_all.max() > _OFTEN)

    @cached_property
    def _bins(self) -> tuple[Ints, Ints, Floats, Floats]:
        """The inputs by abundance, and each bin's first place, size and row of the design."""
        order = np.flatnonzero(self.detected_share.any(axis=1))
        order = order[np.argsort(self.abundance[order])]
        levels = self.abundance[order].astype(float)
        # Equal abundances share a bin, so that the features' order does not matter.
        starts = np.unique(np.searchsorted(levels, levels[:: -(-len(order) // _MOST_BINS)]))
        sizes = np.diff(starts, append=len(order))
        design = np.column_stack([np.ones(len(sizes)), np.add.reduceat(levels, starts) / sizes])
        return order, starts, sizes, design

    def _fit_curves(self, seen: Bools | Floats) -> Floats:
        """Each row's intercept and slope, under a standard normal prior about `curve`."""
        order, starts, sizes, design = self._bins
        counts = np.add.reduceat(seen.take(order, axis=1), starts, axis=1, dtype=float)
        squares = (design[:, :, None] * design[:, None, :]).reshape(-1, 4)
        curves = np.tile(self.curve, (len(seen), 1))
        for _ in range(_NEWTON_STEPS):
            p = expit(curves @ design.T)
            slope = (counts - sizes * p) @ design - (curves - self.curve)
            curvature = (sizes * p * (1 - p) @ squares).reshape(-1, 2, 2) + np.eye(2)
            step = np.linalg.solve(curvature, slope[:, :, None])[:, :, 0]
            curves += step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
            if np.abs(step).max() < 1e-4:
                break
        return curves


@dataclass(frozen=True)
class GapEvidence:
    """Gap inputs by contrasts."""

    association: Association  # Gamma is of the detections as they are, and z allows for depth.
    # The z that a feature's values would have if they were higher by one sd for each unit of
    # detection probability that depth costs the sample.
    depth_z: Floats


@dataclass(frozen=True)
class Detections:
    """Samples by gap inputs."""

    seen: Bools
    expected: Floats  # By the sample's curve.

    def of_samples(self, rows: Ints) -> "Detections":
        return Detections(self.seen[rows], self.expected[rows])

    def evidence(self, labels: Ints, batches: Ints | None, sides: Floats) -> GapEvidence:
        """`sides` is classes by contrasts: where each class ranks. Pairs lie within a batch."""
        total = PairCounts.zeros(self.seen.shape[1], sides.shape[1])
        by_depth, unit_variance = np.zeros_like(total.excess), np.full(sides.shape[1], 1e-300)
        order = np.sign(sides[:, None] - sides)  # Class, other class, contrast.
        for rows in members_of(batches, len(labels)) if self.seen.size else ():
            n, member = len(rows), np.eye(len(sides), dtype=np.float32)[labels[rows]]
            sizes, weight = member.sum(axis=0, dtype=float), 1 / (len(rows) + 1)
            seen = (self.seen[rows].T.astype(np.float32) @ member).astype(float)
            lead = np.einsum("kjc,j->kc", order, sizes)  # The samples below, less those above.
            share, variance = seen.sum(axis=1) / n, weight**2 * n / max(n - 1, 1) * sizes @ lead**2
            total.excess[:] += weight * (seen @ lead)
            total.untied[:] += weight * ((seen @ np.abs(order).T) * (sizes - seen)).sum(axis=2).T
            total.variance[:] += np.outer(share * (1 - share), variance)
            by_depth += weight * (self.expected[rows].T @ member) @ lead
            unit_variance += variance
        # Features differ in how much depth moves them, by about as much as it moves the usual one.
        sd = np.sqrt(total.variance + by_depth**2)
        z = np.divide(total.excess - by_depth, sd, out=np.zeros_like(sd), where=total.variance > 0)
        return GapEvidence(replace(Association.of(total), z=z), by_depth / np.sqrt(unit_variance))
