"""Typicality: a p-value for "this sample is like the class that it was called as".

The probabilities only say which known class is nearest. So each sample's distance from that class's
mean is held against the distances of held-out training samples. Two kinds of stranger matter,
and the distance is the product of one measure for each. One lies between the classes in their markers. The other is far off in a few features of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr

from eelm_bio._core.arrays import Floats, Ints

from .inputs import feature_moments

LEAST_TYPICALITY = 0.05  # Below it, the shell and the report give no class.
_LEAST_VARIANCE = 0.1  # Within a class, of a standardised feature. Few samples can agree by luck.
_FLOOR = 1.0  # With few features, a sample can lie right on the mean, and the log would be wild.
_MARKER_POWER = 4  # On a feature's variance between the classes, so that the strongest count.


@dataclass(frozen=True, eq=False)
class ClassProfiles:
    """Of standardised units, which are NaN where they were not measured."""

    profiles: Floats  # Units by classes: the means.
    precision: Floats  # 1 / the variance within a class. It is 0 for a unit that never varied.
    marker_weight: Floats

    @classmethod
    def of(cls, z: Floats, members: Sequence[Ints], by_batches: Floats | None) -> Self:
        """From each class's `members` among the rows of `z`.

        `by_batches` is classes by units: how far the batches have moved each class's mean.
        """
        counts, means, gains = np.stack([feature_moments(z, rows) for rows in members], axis=1)
        squares = np.divide(counts, gains**2, out=np.zeros_like(counts), where=gains > 0)
        if by_batches is not None:
            means, squares = means - by_batches, squares + counts * by_batches**2
        means *= counts > 1  # It would be that sample's values, which a model must not hold.
        n, within = counts.sum(axis=0), squares.sum(axis=0)
        # As if two more samples had shown half of the feature's variance.
        variance = (within + 1) / (n - np.count_nonzero(counts, axis=0) + 2)
        between = (means**2 * counts * n / np.maximum(n - counts, 1)).max(axis=0)
        precision = (within + between > 0) / np.maximum(variance, _LEAST_VARIANCE)
        weight = (between / max(between.max(), 1e-9)) ** _MARKER_POWER + 1e-9
        return cls(*(np.ascontiguousarray(each, "f4") for each in (means.T, precision, weight)))

    def log_distance(self, z: Floats, codes: Ints) -> Floats:
        """Of each sample from the class given. It is NaN for a sample with no value."""
        squares = z - np.ascontiguousarray(self.profiles.T)[codes]
        squares *= squares * self.precision
        used = (self.precision > 0) & ~np.isnan(squares)
        np.fmax(squares, 0, out=squares)
        with np.errstate(divide="ignore", invalid="ignore"):
            in_markers = squares @ self.marker_weight / (used @ self.marker_weight)
            anywhere = (np.einsum("ij,ij->i", squares, squares) / used.sum(axis=1)) ** 0.25
        return np.log((in_markers + _FLOOR) * (anywhere + _FLOOR))


@dataclass(frozen=True, eq=False)
class Typicality(ClassProfiles):
    """The names are those in a model's file."""

    usual_distance: Floats  # Per class, of its held-out samples, as a log, ...
    n_held_out: Ints  # ... and how many these were.
    distance_sd: float

    @classmethod
    def calibrated(cls, classes: ClassProfiles, logs: Floats, labels: Ints) -> Self:
        """`logs` are the distances of held-out samples from the classes of their `labels`."""
        n_classes = classes.profiles.shape[1]
        logs, labels = logs[~np.isnan(logs)], labels[~np.isnan(logs)]
        counts = np.bincount(labels, minlength=n_classes)
        usual = np.bincount(labels, logs, n_classes) / np.maximum(counts, 1)
        residuals, freedom = logs - usual[labels], max(len(logs) - int(np.sum(counts > 0)), 1)
        sd = np.sqrt(np.sum(residuals**2) / freedom)
        return cls(**vars(classes), usual_distance=usual, n_held_out=counts, distance_sd=float(sd))

    def pvalues(self, log_distance: Floats, codes: Ints, *, new_cohort: bool = False) -> Floats:
        """By Student's prediction interval. NaN for a class of which none could be held out.

        The samples of a `new_cohort` all lie further out, so they are held against their median.
        """
        counts = np.where(self.n_held_out > 0, self.n_held_out, np.nan)[codes]
        freedom = self.n_held_out.sum() - np.count_nonzero(self.n_held_out)
        excess = log_distance - self.usual_distance[codes]
        if new_cohort and not np.isnan(excess).all():
            excess -= max(np.nanmedian(excess), 0)
        return stdtr(freedom, -excess / (max(self.distance_sd, 1e-6) * np.sqrt(1 + 1 / counts)))
