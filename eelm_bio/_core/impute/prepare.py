"""What is settled before a fit: where the gaps are, and which samples and cells to learn from.

Matrices are features by samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from eelm_bio._core.arrays import Bools, Floats, Ints, row_medians
from eelm_bio._core.qc import judge_samples
from eelm_bio._runtime.messages import option, term, warn

from .features import MIN_VALUES, QUIET_SD
from .options import Request, named

_LARGEST_VALUE = 1e150  # Its square is still a float.


@dataclass(frozen=True)
class MatrixSummary:
    """One pass over the samples in use."""

    used_samples: Bools
    usable: Bools  # Per feature: in use, with a value, and within max_missing.
    empty: Bools  # Per feature: in use, with no value.
    gap_counts: Ints  # Per feature.
    value_counts: Ints  # Per sample, over the usable features.
    extent: tuple[float, float]  # The lowest and the highest value of the usable features.
    infinite: int
    first_infinite: tuple[int, int]  # Its feature and its sample.

    @classmethod
    def of(cls, raw: Floats, used: Bools, start: int, request: Request) -> Self:
        """From a block that begins at feature `start`."""
        samples = np.ones(raw.shape[1], bool)
        if request.use_samples is not None:
            samples, raw = request.use_samples, raw[:, request.use_samples]
        n, gaps = raw.shape[1], request.value_type.gaps(raw)
        counts = np.count_nonzero(gaps, axis=1)
        usable = used & (counts < n) & (counts / max(n, 1) <= request.options.max_missing)
        if request.value_type.markers or not usable.all():
            gaps |= ~usable[:, None]
            raw = np.where(gaps, np.nan, raw)
        lowest = float(np.fmin.reduce(raw, None, initial=np.inf))
        highest = float(np.fmax.reduce(raw, None, initial=-np.inf))
        wrong = np.argwhere(np.isinf(raw if lowest == -np.inf or highest == np.inf else raw[:0]))
        first = (
            (start + wrong[0][0], np.flatnonzero(samples)[wrong[0][1]]) if len(wrong) else (0, 0)
        )
        seen = np.zeros(len(samples), int)
        seen[samples] = len(gaps) - np.count_nonzero(gaps, axis=0)
        empty = used & (counts == n)
        return cls(samples, usable, empty, counts, seen, (lowest, highest), len(wrong), first)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls(
            parts[0].used_samples,
            np.concatenate([part.usable for part in parts]),
            np.concatenate([part.empty for part in parts]),
            np.concatenate([part.gap_counts for part in parts]),
            np.sum([part.value_counts for part in parts], axis=0),
            (min(part.extent[0] for part in parts), max(part.extent[1] for part in parts)),
            sum(part.infinite for part in parts),
            next((part.first_infinite for part in parts if part.infinite), (0, 0)),
        )

    @property
    def empty_samples(self) -> Bools:
        """With a single feature, a sample that lacks it is no more than a gap."""
        return self.used_samples & (self.value_counts == 0) & (np.count_nonzero(self.usable) > 1)

    @property
    def usable_samples(self) -> Bools:
        return self.used_samples & ~self.empty_samples

    @property
    def fillable_per_feature(self) -> Ints:
        return (self.gap_counts - np.count_nonzero(self.empty_samples)) * self.usable

    @property
    def n_fillable(self) -> int:
        return int(self.fillable_per_feature.sum())

    @property
    def n_unfillable(self) -> int:
        """Cells of the features and samples that have no value."""
        in_empty_features = self.empty.sum() * self.used_samples.sum()
        return int(in_empty_features + self.empty_samples.sum() * self.usable.sum())

    def spaced(self, count: int) -> Ints:
        """Up to `count` of the usable features, from all over the matrix."""
        usable = np.flatnonzero(self.usable)
        return usable[np.linspace(0, len(usable) - 1, min(count, len(usable))).astype(int)]

    def check_values(self, request: Request) -> None:
        lowest, highest = self.extent
        if self.infinite:
            feature, sample = (np.array([index]) for index in self.first_infinite)
            remedy = (
                f"are logs of 0 and stand for gaps, pass {option('missing_values', -np.inf)}"
                if highest < np.inf
                else f"stand for gaps, pass {option('missing_values', [np.inf, -np.inf])}"
            )
            raise ValueError(
                f"{self.infinite:,} values are infinite, such as that of feature "
                f"{named(request.feature_names, feature)} in sample "
                f"{named(request.sample_names, sample)}. If they {remedy}."
            )
        if max(-lowest, highest) > _LARGEST_VALUE:
            raise ValueError(
                f"Values reach from {lowest:g} to {highest:g}, past the limit of 1e150. "
                f"If such a value stands for a gap, name it in {option('missing_values')}."
            )


def warn_of_empties(request: Request, features: Bools, samples: Bools) -> None:
    for kind, names, empty in (
        ("feature", request.feature_names, features),
        ("sample", request.sample_names, samples),
    ):
        if count := np.count_nonzero(empty):
            subject = (
                f"{kind} has no value and stays"
                if count == 1
                else f"{kind}s have no value and stay"
            )
            warn(
                f"{count:,} {subject} {term('NaN')}: {named(names, np.flatnonzero(empty))}. "
                "Filter that out before a step that takes no gaps."
            )


# The samples.

# The controls of a pull-down have a quarter to two thirds of the values of the other samples, and
# no label tells the imputer which they are. They must stay in the fit, to inform each other.
_FEWEST_IN_A_CONTROL = 0.25


# A normalisation offset of this many usual deviations would inflate every feature's sd, so it is
# taken off. Fewer such samples than make a batch may as well be runs of background. They are left
# out, if they are a large enough share of the study to have a say.
_FAR_OFFSET, _FEWEST_IN_A_BATCH, _LEAST_SAY = 2.5, 3, 0.02


@dataclass(frozen=True)
class SampleRoles:
    """What the fit does with each sample, by the verdict of QC."""

    blank: Bools  # It has hardly any values, or lies far off as a whole. It may have its own limit.
    failed: Bools  # It is flat or outlying, so that no model of the others holds for it.
    offsets: Floats  # To be taken off for the fit. They are 0 unless they are large.
    usual_deviation: float = 0  # Of a value from its feature's median.

    @classmethod
    def of(cls, values: Floats, summary: MatrixSummary, batches: Ints | None) -> Self:
        """`values` are some features on the working scale."""
        used = summary.usable_samples
        roles = cls(np.zeros_like(used), np.zeros_like(used), np.zeros(len(used)))
        if not len(values):
            return roles
        values, counts = values[:, used], summary.value_counts[used]
        batches = None if batches is None else batches[used]
        qc = judge_samples(values.T, n_measured=counts, groups=batches)
        few = qc.blank & ~qc.flat
        blank = few & (counts < _FEWEST_IN_A_CONTROL * qc.usual_measured)
        if (few & ~blank).any():  # These are judged by their values instead.
            counts = np.where(few & ~blank, qc.usual_measured, counts).astype(int)
            qc = judge_samples(values.T, n_measured=counts, groups=batches)
        failed = (qc.outlying | qc.flat | qc.empty) & ~blank

        usual = row_medians(_mads(values)[None])[0]
        far = (np.abs(qc.offset) > _FAR_OFFSET * usual) & (usual > 0) & ~failed & ~blank
        far &= (far | blank | failed).mean() < 0.5
        if _LEAST_SAY * len(far) <= np.count_nonzero(far) < _FEWEST_IN_A_BATCH:
            blank |= far
        else:
            roles.offsets[used] = qc.offset * far
        if (blank | failed).mean() < 0.5:  # Otherwise nothing says which half is odd.
            roles.blank[used], roles.failed[used] = blank, failed
        return replace(roles, usual_deviation=float(usual))

    @property
    def left_out(self) -> Bools:
        """The fit does not learn from these. Their gaps are filled as those of new samples."""
        return self.blank | self.failed


def _mads(rows: Floats) -> Floats:
    return row_medians(np.abs(rows - row_medians(rows)[:, None]))


def remove_offsets(values: Floats, offsets: Floats, usual_deviation: float) -> Bools:
    """In place. Returns the features that had them.

    One that hardly varies, such as a pH, has no part in the offsets unless it shows them.
    """
    far = offsets != 0
    away = values[:, far] - row_medians(values[:, ~far])[:, None]
    levelled = np.nansum(np.abs(away) - np.abs(away - offsets[far]), axis=1) > 0
    rest = values[~levelled][:, ~far]
    is_unknown = np.count_nonzero(~np.isnan(rest), axis=1) < MIN_VALUES
    levelled[~levelled] = is_unknown | (_mads(rest) >= QUIET_SD * usual_deviation)
    values[:, far] -= np.outer(levelled, offsets[far])
    return levelled


def canonical_order(values: Floats, chosen: Bools, counts: Ints) -> Ints:
    """The `chosen` samples in an order that their values set, whatever their unit.

    Held-out cells and random starts go by a sample's place, so the fit takes them in this order.
    The key is a fixed mixture of the features, each cut at its median.
    """
    samples = np.flatnonzero(chosen)
    if len(samples) < 2:
        return samples
    values = values[:, samples]
    medians = row_medians(values)[:, None]
    sides = (values > medians) + 2 * np.isnan(values)
    key = (_scramble(np.arange(1, len(values) + 1, dtype=np.uint64)) >> np.uint64(24)).astype(
        np.int64
    ) @ sides
    # Few features leave ties, which their values break.
    ties = values[::-1] if len(np.unique(key)) < len(key) else ()
    return samples[np.lexsort([*ties, counts[samples], key])]


# Typos. One lies this many times the matrix's range, and its feature's MAD, from its median.

_TYPO_RANGES, _TYPO_DEVIATIONS = 4, 50


def typo_distance(values: Floats) -> float:
    """From some of the features."""
    seen = np.sort(values[~np.isnan(values)])
    trim = min(max(len(seen) // 500, 2), len(seen) // 4)
    width = float(seen[-1 - trim] - seen[trim]) if len(seen) else 0.0
    return _TYPO_RANGES * width or np.inf


def hide_typos(values: Floats, least_distance: float) -> None:
    """Make them gaps, in place."""
    if not np.fmax.reduce(values, None) - np.fmin.reduce(values, None) > least_distance:
        return
    extent = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
    rows = np.flatnonzero(extent > least_distance)
    distance = np.abs(values[rows] - row_medians(values[rows])[:, None])
    typos = distance > np.maximum(_TYPO_DEVIATIONS * row_medians(distance), least_distance)[:, None]
    # Typos are lone. Several such values in one feature are a group of samples.
    typos &= typos.sum(axis=1, keepdims=True) <= 1 + values.shape[1] // 100
    values[rows] = np.where(typos, np.nan, values[rows])


# Held-out cells: enough to place a 90% quantile within about 1%, at a small part of the cost.

_HELD_OUT_CELLS, _HELD_OUT_FEATURES = (700, 2000), (50, 500)  # For a small matrix, and a large one.
_HELD_OUT_FEATURE_SHARE, _HELD_OUT_SAMPLE_SHARE = 0.1, 0.06
_LINKED_GAPS = 0.9  # Samples whose gaps correlate this well are held out together.
_MOST_SAMPLES_TO_LINK = 2000  # Linking takes a matrix of samples by samples.
_LEAST_GAPS_TO_LINK = 5


@dataclass(frozen=True)
class HoldOut:
    """Measured cells that are hidden to learn the members' weights and the error bars.

    They are to be like the real gaps: in the same features, and in the same blocks.
    """

    incomplete_share: float  # Of the features with gaps, the share that has held-out cells.
    complete_share: float
    links: Ints  # Samples with one number lose features together, as a plex or a repeat does.
    seed: int

    @classmethod
    def of(cls, gaps: Bools, n_features: float, gap_counts: Ints, seed: int) -> Self:
        """For groups of `n_features`. `gaps` has some features, and `gap_counts` has all."""
        fewest, most = (
            max(cells / _per_feature(gaps.shape[1]), features)
            for cells, features in zip(_HELD_OUT_CELLS, _HELD_OUT_FEATURES, strict=True)
        )
        can_spare = (gap_counts > 0) & (gap_counts < gaps.shape[1] - MIN_VALUES)
        with_gaps, complete = (
            n_features * np.count_nonzero(kind) / max(len(kind), 1)
            for kind in (can_spare, gap_counts == 0)
        )
        wanted = min(max(with_gaps * _HELD_OUT_FEATURE_SHARE, fewest), most)
        rest = max(wanted - with_gaps, 0) / max(complete, 1)
        return cls(wanted / max(with_gaps, 1), rest, _links(gaps), seed)

    def cells(self, gaps: Bools, positions: Ints) -> tuple[Ints, Ints]:
        """Rows and samples, row by row.

        A feature's cells follow from its position among all in use, so every block, group or
        machine that meets it hides the same ones.
        """
        n = gaps.shape[1]
        keys = _scramble(
            _scramble(positions.astype(np.uint64) + np.uint64(1)) + np.uint64(self.seed)
        )
        share = np.where(gaps.any(axis=1), self.incomplete_share, self.complete_share)
        rows = np.flatnonzero(keys / 2.0**64 < share)
        draws = _scramble(np.add.outer(keys[rows], self.links.astype(np.uint64))) | np.uint64(1)
        draws[gaps[rows]] = 0
        spare = np.count_nonzero(draws, axis=1) - MIN_VALUES
        last = n - np.clip(spare, 1, _per_feature(n))
        hidden = draws >= np.sort(draws, axis=1)[np.arange(len(rows)), last][:, None]
        hidden &= (np.count_nonzero(hidden, axis=1) <= spare)[:, None]
        which, samples = np.nonzero(hidden)
        return rows[which], samples


def _per_feature(n_samples: int) -> int:
    return max(round(_HELD_OUT_SAMPLE_SHARE * n_samples), 1)


def _links(gaps: Bools) -> Ints:
    """For each sample, the first one whose gaps are the same, beyond what all samples share."""
    n = gaps.shape[1]
    if n > _MOST_SAMPLES_TO_LINK or not len(gaps):
        return np.arange(n)
    pattern = (gaps - gaps.mean(axis=1, keepdims=True)).astype(np.float32)
    pattern *= (gaps.sum(axis=0) >= _LEAST_GAPS_TO_LINK) / (np.linalg.norm(pattern, axis=0) + 1e-9)
    return np.argmax((pattern.T @ pattern >= _LINKED_GAPS) | np.eye(n, dtype=bool), axis=1)


def _scramble(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The SplitMix64 finaliser."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))
