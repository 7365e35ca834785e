"""Goodman-Kruskal gamma between every feature and the class, exact with ties and gaps.

Each feature is sorted once. The gamma of any subset of the samples, such as a training fold, then
takes one walk along that order, and reads nothing of the samples left out. With batches, only pairs
from one batch count: the partial gamma of Davis (1967), with van Elteren's weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from eelm_bio._core.arrays import Floats, Ints, members_of
from eelm_bio._runtime.jit import kernel
from eelm_bio._runtime.threads import Workers, blocks

_BLOCK_CELLS = 2**17


@dataclass(frozen=True)
class PairCounts:
    """Features by contrasts, of the concordant pairs C and the discordant pairs D."""

    excess: Floats  # C - D
    untied: Floats  # C + D
    variance: Floats  # Of C - D under independence: Kendall's, corrected for ties.

    @classmethod
    def zeros(cls, n_features: int, n_contrasts: int) -> "PairCounts":
        return cls(*np.zeros((3, n_features, n_contrasts)))


@dataclass(frozen=True)
class Association:
    """Features by contrasts. Where no pair of samples tells, gamma and z are 0.

    `z` is C - D over its standard deviation under independence. Gamma over its own standard error
    calls too many features.
    """

    gamma: Floats
    z: Floats
    untied: Floats  # The pairs that gamma is from.

    @classmethod
    def of(cls, pairs: PairCounts) -> "Association":
        told = pairs.untied > 0
        gamma = pairs.excess / np.where(told, pairs.untied, 1)
        return cls(gamma, pairs.excess / np.sqrt(np.where(told, pairs.variance, 1)), pairs.untied)

    @property
    def pvalue(self) -> Floats:
        return 2 * ndtr(-np.abs(self.z))

    def __getitem__(self, index: Any) -> "Association":
        return Association(self.gamma[index], self.z[index], self.untied[index])

    def above(self, other: "Association") -> "Association":
        """These features, and then the other's."""
        return Association(
            *map(np.vstack, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def strongest(self) -> tuple[Floats, Floats]:
        """Gamma and p of each feature's most significant contrast, with Bonferroni's correction."""
        best = self[np.arange(len(self.z)), np.abs(self.z).argmax(axis=1)]
        return best.gamma, np.minimum(best.pvalue * self.z.shape[1], 1)


class FeatureRanks:
    """The order of the samples in each feature, within each batch."""

    def __init__(self, x: Floats, workers: Workers, batches: Ints | None = None) -> None:
        self._n_features = x.shape[1]
        self._batches = [(rows, _Order(x, rows, workers)) for rows in members_of(batches, len(x))]

    def against_rest(self, codes: Ints, n_classes: int) -> Association:
        """Each class against all others. Samples with code -1 are left out."""

        def count(order: _Order, codes: Ints, *sums: Any) -> None:
            slots = (codes + 1).astype(np.uint32)
            _against_rest(order.rows, order.tied, order.has_ties, order.seen, slots, *sums)

        return self._summed(count, codes, n_classes)

    def along_order(self, codes: Ints, n_classes: int) -> Association:
        """The single contrast of classes that are ordered by their codes."""

        def count(order: _Order, codes: Ints, *sums: Any) -> None:
            codes = codes.astype(np.int64)
            _along_order(order.rows, order.tied, order.seen, codes, n_classes, *sums)

        return self._summed(count, codes, 1)

    def _summed(self, count: Callable[..., None], codes: Ints, n_contrasts: int) -> Association:
        total = PairCounts.zeros(self._n_features, n_contrasts)
        for rows, order in self._batches:
            weight = 1 / (np.count_nonzero(codes[rows] >= 0) + 1)
            count(order, codes[rows], weight, total.excess, total.untied, total.variance)
        return Association.of(total)


class _Order:
    """Features by places: some samples in rising order, with the gaps last."""

    def __init__(self, x: Floats, rows: Ints, workers: Workers) -> None:
        n_samples, n_features = len(rows), x.shape[1]
        self.rows = np.empty((n_features, n_samples), np.int32)
        self.tied = np.zeros((n_features, n_samples), np.bool_)  # Equal to the next in order.
        self.seen = np.empty(n_features, np.int64)
        self.has_ties = np.empty(n_features, np.bool_)
        x = x if n_samples == len(x) else x[rows]
        parts = blocks(n_features, max(16, _BLOCK_CELLS // max(n_samples, 1)))
        workers.map(lambda block: self._sort(x, block), parts)

    def _sort(self, x: Floats, block: slice) -> None:
        values = np.array(x[:, block].T, order="C")
        gaps = np.isnan(values)
        self.seen[block] = len(x) - np.count_nonzero(gaps, axis=1) if gaps.any() else len(x)
        np.copyto(values, np.inf, where=gaps)  # NumPy's SIMD sort gives up on NaN.
        self.rows[block] = values.argsort(axis=1)
        values.sort(axis=1)
        self.tied[block, :-1] = (values[:, 1:] == values[:, :-1]) & (values[:, 1:] < np.inf)
        self.has_ties[block] = self.tied[block].any(axis=1)


@kernel
def _against_rest(
    order: Ints,
    tied: np.ndarray,
    has_ties: np.ndarray,
    seen: Ints,
    slots: Ints,
    weight: float,
    excess: np.ndarray,
    untied: np.ndarray,
    variance: np.ndarray,
) -> None:
    """With two groups, C - D follows from a rank sum. Slot 0 takes the samples left out."""
    n_slots = excess.shape[1] + 1
    sums = np.zeros((5, n_slots), np.int64)
    everyone, size, rank_sum, ties, in_run = sums[0], sums[1], sums[2], sums[3], sums[4]
    for slot in slots:
        everyone[slot] += 1
    for feature in range(len(order)):
        row, count = order[feature], seen[feature]
        for slot in range(n_slots):
            size[slot], rank_sum[slot], ties[slot] = everyone[slot], 0, 0
        for place in range(count, len(row)):
            size[slots[row[place]]] -= 1
        n, cubes = 0, 0.0
        if not has_ties[feature]:
            for place in range(count):
                slot = slots[np.uint32(row[place])]
                n += slot != 0
                rank_sum[slot] += 2 * n
        else:
            start, below = 0, 0
            for place in range(count):
                slot = slots[np.uint32(row[place])]
                n += slot != 0
                if tied[feature, place]:
                    in_run[slot] += 1
                    continue
                if start == place:
                    rank_sum[slot] += 2 * n
                else:
                    in_run[slot] += 1
                    run = n - below
                    cubes += float(run) * run * run - run
                    for slot in range(n_slots):
                        rank_sum[slot] += in_run[slot] * (below + n + 1)  # Twice the midrank.
                        ties[slot] += in_run[slot] * (run - in_run[slot])
                        in_run[slot] = 0
                start, below = place + 1, n
        variance_per_pair = (n + 1 - cubes / (n * (n - 1.0))) / 3
        for slot in range(1, n_slots):
            pairs = size[slot] * (n - size[slot])
            if pairs > ties[slot]:
                excess[feature, slot - 1] += weight * (rank_sum[slot] - size[slot] * (n + 1))
                untied[feature, slot - 1] += weight * (pairs - ties[slot])
                variance[feature, slot - 1] += weight**2 * pairs * variance_per_pair


@kernel
def _along_order(
    order: Ints,
    tied: np.ndarray,
    seen: Ints,
    codes: Ints,
    n_classes: int,
    weight: float,
    excess: np.ndarray,
    untied: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Counts pairs with a Fenwick tree of the classes passed so far: any number of classes."""
    tree, size = np.zeros(n_classes + 1, np.int64), np.zeros(n_classes + 1, np.int64)
    for feature in range(len(order)):
        row = order[feature]
        for code in range(n_classes + 1):
            tree[code], size[code] = 0, 0
        n, start, concordant, discordant = 0, 0, 0, 0
        x_pairs, x_triples = 0.0, 0.0
        for place in range(seen[feature]):
            code = codes[row[place]]
            if code >= 0:
                lower, node = 0, code
                while node > 0:
                    lower += tree[node]
                    node &= node - 1
                concordant += lower
                discordant += n - lower - size[code]
            if tied[feature, place]:
                continue
            run = 0
            for member in range(start, place + 1):
                node = codes[row[member]] + 1
                if node > 0:
                    run += 1
                    size[node - 1] += 1
                    while node <= n_classes:
                        tree[node] += 1
                        node += node & -node
            x_pairs += run * (run - 1.0)
            x_triples += run * (run - 1.0) * (run - 2)
            n, start = n + run, place + 1
        if concordant + discordant:
            y_pairs, y_triples = 0.0, 0.0
            for members in size:
                y_pairs += members * (members - 1.0)
                y_triples += members * (members - 1.0) * (members - 2)
            pairs, triples = n * (n - 1.0), n * (n - 1.0) * (n - 2)
            spread = (pairs - x_pairs) * (pairs - y_pairs) / (2 * pairs)
            if n > 2:
                spread += (triples - x_triples) * (triples - y_triples) / (9 * triples)
            excess[feature, 0] += weight * (concordant - discordant)
            untied[feature, 0] += weight * (concordant + discordant)
            variance[feature, 0] += weight**2 * spread
