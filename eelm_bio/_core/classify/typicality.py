"""Typicality: a p-value for "this sample is like the class that it was called as".

The probabilities only say which known class is nearest. So each sample's distance from that class's
mean is held against the distances of held-out training samples. There are two distances, for two
kinds of stranger. One lies between the classes in their markers. The other is far off in features
of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc, stdtr

from eelm_bio._core.arrays import Bools, Floats, Ints

from .inputs import class_means, feature_moments

LEAST_TYPICALITY = 0.05  # Below it, the shell and the report give no class.
_LEAST_VARIANCE = 0.1  # Within a class, of a standardised feature. Few samples can agree by luck.
_LEAST_SD = 0.05  # Of a log distance. Markers that are on or off can leave it none.
_MOST_FREEDOM = 15  # Real distances have a longer tail than the normal, however many were seen.
MARKER_POWER = 4  # On a feature's variance between the classes, so that the strongest count.


def are_unreliable(typicality: Floats, outlier: Bools) -> Bools:
    """The samples that the shell and the report give no class."""
    return (typicality < LEAST_TYPICALITY) | outlier


@dataclass(frozen=True, eq=False)
class ClassProfiles:
    """Of standardised units, which are NaN where they were not measured."""

    profiles: Floats  # Units by classes: the means.
    precision: Floats  # 1 / the variance within a class. It is 0 for a unit that never varied.
    marker_weight: Floats  # They sum to 1.
    usual_square: Floats  # The mean squared deviation, which the least variance keeps below 1.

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
        weight = (between / max(between.max(), 1e-9)) ** MARKER_POWER + 1e-9
        parts = means.T, precision, weight / weight.sum(), within / np.maximum(n, 1) * precision
        return cls(*(np.ascontiguousarray(each, np.float32) for each in parts))

    def log_distances(self, z: Floats, codes: Ints) -> Floats:
        """Each sample's two, from the class given. A unit that it lacks counts as ordinary."""
        squares = z - np.ascontiguousarray(self.profiles.T)[codes]
        squares *= squares * self.precision
        lacking = np.isnan(squares)
        np.fmax(squares, 0, out=squares)
        in_markers = squares @ self.marker_weight + lacking @ (
            self.marker_weight * self.usual_square
        )
        count = np.maximum(np.count_nonzero(~lacking & (self.precision > 0), axis=1), 1)
        anywhere = np.einsum("ij,ij->i", squares, squares) / count
        # With few features a sample can lie right on the mean, and a plain log would be wild.
        return np.log1p(np.column_stack([in_markers, anywhere]))


@dataclass(frozen=True, eq=False)
class Typicality(ClassProfiles):
    """The names are those in a model's file."""

    usual_distance: Floats  # Classes by the two distances: the mean log of held-out samples, ...
    n_held_out: Ints  # ... how many these were, ...
    distance_covariance: Floats  # ... and how they varied about it.

    @classmethod
    def calibrated(cls, classes: ClassProfiles, logs: Floats, labels: Ints) -> Self:
        """`logs` are the distances of held-out samples from the classes of their `labels`."""
        n_classes = classes.profiles.shape[1]
        counts = np.bincount(labels, minlength=n_classes)
        usual = class_means(logs, labels, n_classes)
        freedom = max(len(logs) - int(np.sum(counts > 0)), 1)
        residuals = logs - usual[labels]
        return cls(
            **vars(classes),
            usual_distance=usual,
            n_held_out=counts,
            distance_covariance=residuals.T @ residuals / freedom,
        )

    def pvalues(self, logs: Floats, codes: Ints, *, new_cohort: bool = False) -> Floats:
        """One for each distance by Student's prediction interval, joined by Brown's method (1975).

        It is NaN for a class of which none could be held out.
        The samples of a `new_cohort` all lie further out, so they are held against their median.
        """
        counts = np.where(self.n_held_out > 0, self.n_held_out, np.nan)[codes, None]
        freedom = self.n_held_out.sum() - np.count_nonzero(self.n_held_out)
        freedom = freedom * _MOST_FREEDOM / (freedom + _MOST_FREEDOM)
        excess = logs - self.usual_distance[codes]
        if new_cohort:
            excess -= np.maximum(np.median(excess, axis=0), 0)
        sd = np.maximum(np.sqrt(np.diag(self.distance_covariance)), _LEAST_SD)
        each = stdtr(freedom, -excess / (sd * np.sqrt(1 + 1 / counts)))
        # Fisher's sum, whose variance grows with the correlation of its terms.
        correlation = max(self.distance_covariance[0, 1] / sd.prod(), 0)
        inflation = 1 + correlation * (3.25 + 0.75 * correlation) / 4
        return chdtrc(4 / inflation, -2 * np.log(np.maximum(each, 1e-300)).sum(axis=1) / inflation)
