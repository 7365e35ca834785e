"""Features that one of two groups lacks altogether, and how often that would happen by chance.

The model of missingness ranks the absences. How many of them are due to chance is counted twice,
and the larger count holds: once by that model, and once without trusting it, by permutation.

Arrays have a row for the group and one for the reference, and the features on their last axis.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, gammaln, log_expit

from eelm_bio._core.arrays import Bools, Floats, Ints

from .linear import LinearModel
from .missing import GapTable

# A grid over a feature's own detectability, in sd. Chance absences come from far in its tail.
_OFFSETS = np.linspace(-4, 5, 13)
_FEWEST_TO_TRUST = 3
# Bounds that keep the ratios of depth finite.
_LARGEST_LOG, _SHALLOWEST = 100, 0.02


@dataclass(frozen=True)
class AbsentFeatures:
    absent: Bools
    """No value on this side, though it has samples in batches where the other side has values."""
    chance: Floats
    """Of that, by the model of missingness, from the other side's mean and gaps alone."""
    _counts: "list[tuple[_Steps, _Steps]]"

    @classmethod
    def of(
        cls,
        values: Floats,
        sides: Bools,
        model: LinearModel,
        weights: Floats,
        table: GapTable,
        min_valid: int,
    ) -> Self:
        seen = ~np.isnan(values)
        by_batch = np.array([model.in_batch @ (seen & side[:, None]) for side in sides], int)
        sizes = np.array([model.in_batch @ side for side in sides], int)
        found, totals = by_batch.sum(axis=1), sides.astype(float) @ np.where(seen, values, 0)
        # A batch without the feature did not measure it, so its gaps are no evidence.
        exposed = np.einsum("sb,sbj->sj", sizes, by_batch[::-1] > 0)
        gaps = np.einsum("sb,sbj->sj", sizes, by_batch > 0) - found
        bins = table.bins(totals / np.maximum(found, 1))
        chance_of = _AbsenceChance.of(
            table, sides, _covariate_shifts(values, sides, model, weights)
        )
        chance = chance_of(bins[::-1], found[::-1], gaps[::-1], exposed)
        modelled = [
            _Steps.of(row, row * some) for row, some in zip(chance, exposed > 0, strict=True)
        ]
        permuted = _PermutationCount.of(
            table, chance_of, sides, sizes, by_batch, totals.sum(axis=0), min_valid
        )
        counted = [
            _Steps.of(*row)
            for row in zip(permuted.chance, permuted.amounts, permuted.plus_one, strict=True)
        ]
        return cls((found == 0) & (exposed > 0), chance, list(zip(modelled, counted, strict=True)))

    def expected(self, side: int, limits: Floats) -> Floats:
        """How many features lack this side by chance, and have a `chance` up to each limit."""
        return np.maximum(*(count(limits * (1 + 1e-9)) for count in self._counts[side]))


def _covariate_shifts(values: Floats, sides: Bools, model: LinearModel, weights: Floats) -> Floats:
    """The part of the sides' difference that the covariates explain, in well-measured features."""
    unadjusted = LinearModel.of(sides[:1].T.astype(float), model.batches)
    explained = unadjusted.estimator(np.ones(1)) - model.estimator(weights)
    if np.allclose(explained, 0):
        return np.zeros(1)
    seen = ~np.isnan(values)
    counts = seen.sum(axis=0)
    best = counts >= np.median(counts)
    centred = model.within_batches(np.nan_to_num(values[:, best]), seen[:, best].astype(float))
    return explained @ (centred * seen[:, best])


@dataclass(frozen=True)
class _AbsenceChance:
    """The chance of an absence by the model of missingness. Tables are sides by bins by offsets."""

    gap: Floats
    """The chance of a gap, as a mean over the side's samples."""
    log_gap: Floats
    """The mean of its log."""
    moves: Floats
    """Bins by bins: the chance that the covariates alone put a feature that far apart."""

    @classmethod
    def of(cls, table: GapTable, sides: Bools, shifts: Floats) -> Self:
        """`shifts` is how far the covariates set the sides apart, in some typical features."""
        logs = log_expit(table.log_odds[:, :, None] + table.offset_sd * _OFFSETS)
        shifts = np.sort(np.concatenate([shifts, -shifts]))
        below = np.searchsorted(shifts, table.edges - table.middles[:, None]) / len(shifts)
        return cls(
            np.clip([np.exp(logs[side]).mean(axis=0) for side in sides], 1e-12, 1 - 1e-12),
            np.array([logs[side].mean(axis=0) for side in sides]),
            np.diff(below, prepend=0, append=1),
        )

    def __call__(self, bins: Ints, found: Ints, gaps: Ints, exposed: Ints) -> Floats:
        """That a side's `exposed` samples all lack it, given the other side's mean and counts."""
        chances = []
        for side, per_feature in enumerate(zip(bins, found, gaps, exposed, strict=True)):
            shape = [part.max(initial=0) + 1 for part in per_feature]
            cases, case = np.unique(np.ravel_multi_index(per_feature, shape), return_inverse=True)
            at, n_found, n_gaps, n_exposed = np.unravel_index(cases, shape)
            gap = self.gap[1 - side, at]
            logs = n_gaps[:, None] * np.log(gap) + n_found[:, None] * np.log1p(-gap)
            logs -= _OFFSETS**2 / 2
            posterior = np.exp(logs - logs.max(axis=1, keepdims=True))
            sizes, size = np.unique(n_exposed, return_inverse=True)
            all_gaps = (self.moves @ np.exp(sizes[:, None, None] * self.log_gap[side]))[size, at]
            chances.append((np.sum(posterior * all_gaps, axis=1) / posterior.sum(axis=1))[case])
        return np.array(chances)


@dataclass(frozen=True)
class _PermutationCount:
    """Chance absences, counted as if each feature's values were permuted among its samples.

    If one permutation in ten leaves a side empty, nine features with values on both sides stand
    for one absence by chance. Real absences, however many, do not enter this count.
    """

    chance: Floats
    """That of the absence which each would be, with all its values on the other side."""
    amounts: Floats
    """How many chance absences each stands for."""
    plus_one: Floats
    """For an absence that ranks above all those, the odds that it is one by chance all the same.
    This is the 1 that Barber and Candès (2015) add to their count of false discoveries."""

    @classmethod
    def of(
        cls,
        table: GapTable,
        chance_of: _AbsenceChance,
        sides: Bools,
        sizes: Ints,
        by_batch: Ints,
        totals: Floats,
        min_valid: int,
    ) -> Self:
        """`sizes` and `by_batch` count the samples and the values in each batch. Every feature has
        `min_valid` values in some group, perhaps because a filter has removed the others."""
        side_sizes, found = sizes.sum(axis=1), by_batch.sum(axis=1)
        one_sided = _all_on_other_side(by_batch.sum(axis=0), sizes)
        # Such a filter keeps the absences with just that many values, and none of their
        # permutations. Features with one more value, on the empty side, stand in for those.
        stand_in = (found == 1) & (found[::-1] == min_valid) & (min_valid > 1)
        some = (one_sided.any(axis=0) | stand_in.any(axis=0)) & found.any(axis=0)
        pooled, found, stand_in = by_batch.sum(axis=0)[:, some], found[:, some], stand_in[:, some]
        n_found = found.sum(axis=0)
        depths = _depths(table, sides, n_found)  # A shallow side is left empty more often.
        by_depth = np.exp(np.clip(n_found * np.log(depths[::-1]), 0, _LARGEST_LOG))
        one_sided = np.minimum(one_sided[:, some] * by_depth, 1)

        mixed = np.maximum(1 - one_sided.sum(axis=0), 0)
        kept = mixed * _share_kept(side_sizes, min_valid)[n_found]
        odds = one_sided / np.maximum(kept, np.maximum(one_sided, 1e-9))
        mostly_mixed = mixed >= 0.5  # Otherwise those are too rare, and all features count.
        amounts = np.where(mostly_mixed, odds * found.all(axis=0), one_sided / (1 - mixed + kept))
        # The model is trusted if the other side has all of several values, and no filter misled it.
        fewest = max(_FEWEST_TO_TRUST, (min_valid + 1) * bool(stand_in.any()))
        trusted = n_found >= np.maximum(side_sizes[::-1, None], fewest)
        plus_one = one_sided / np.maximum(mixed, 0.5) * ((found == 0) & mostly_mixed & ~trusted)
        per_stand_in = (side_sizes.sum() - min_valid) / (min_valid + 1) / side_sizes[:, None]
        per_stand_in = per_stand_in / np.clip(depths, _SHALLOWEST, 1)

        bins, exposed = table.bins(totals[some] / n_found), sizes @ (pooled > 0)
        on_other = n_found - stand_in
        gaps = np.maximum(exposed[::-1] - on_other, 0)
        chance = chance_of(np.array([bins] * 2), on_other, gaps, exposed)
        return cls(chance, amounts + stand_in * per_stand_in, plus_one)


def _log_ways(places: Ints, values: Ints) -> Floats:
    """Of the ways to put `values` into `places` in order; -inf if they do not fit."""
    log_factorial = gammaln(np.arange(places.max() + 1) + 1)
    spare = places - values
    return np.where(spare < 0, -np.inf, log_factorial[places] - log_factorial[spare.clip(0)])


def _all_on_other_side(found: Ints, sizes: Ints) -> Floats:
    """The chance that values permuted within each batch all miss a side."""
    on_other = _log_ways(sizes[::-1, :, None], found).sum(axis=1)
    return np.exp(on_other - _log_ways(sizes.sum(axis=0)[:, None], found).sum(axis=0))


def _share_kept(sizes: Ints, min_valid: int) -> Floats:
    """By the number of values: of the permutations that reach both sides, those that pass."""
    shares = np.ones(sizes.sum() + 1)
    for count in range(2, min(2 * min_valid - 1, len(shares))):
        splits = np.array([np.arange(1, count), np.arange(count - 1, 0, -1)])
        logs = np.sum(_log_ways(sizes[:, None], splits) - gammaln(splits + 1), axis=0)
        shares[count] = np.average(
            splits.max(axis=0) >= min_valid, weights=np.exp(logs - logs.max())
        )
    return shares


def _depths(table: GapTable, sides: Bools, found: Ints) -> Floats:
    """Each side's expected share of this many values, over its share of the samples."""
    expected = sides @ expit(-table.log_odds)
    totals = expected.sum(axis=0)
    order = np.argsort(totals)
    shares = expected / totals / (sides.sum(axis=1) / sides.sum())[:, None]
    return np.array([np.interp(found, totals[order], row[order]) for row in shares])


@dataclass(frozen=True)
class _Steps:
    """A rising step function."""

    places: Floats
    heights: Floats

    @classmethod
    def of(cls, places: Floats, amounts: Floats, least: Floats | None = None) -> Self:
        """The sum of the `amounts` up to each place, plus the largest of `least` so far."""
        order = np.flatnonzero(amounts > 0 if least is None else amounts + least > 0)
        order = order[np.argsort(places[order])]
        extra = 0 if least is None else np.maximum.accumulate(least[order])
        return cls(places[order], np.append(0, np.cumsum(amounts[order]) + extra))

    def __call__(self, limits: Floats) -> Floats:
        return self.heights[np.searchsorted(self.places, limits, "right")]
