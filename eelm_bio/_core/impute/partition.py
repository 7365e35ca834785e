"""Split many features into groups of like ones, each with a pool in which to seek neighbours.

This is an inverted-file search: k-means on the features' directions, after which a feature is a
target in its nearest cluster and a candidate neighbour in the next few.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._runtime.threads import Workers

from .covariance import Covariance, Damping, first_fill
from .features import Features, row_blocks
from .kernels.trend import order_trend

POOL_PER_TARGET = 4
_CHOICES, _KMEANS_STEPS = 6, 6


@dataclass(frozen=True)
class Group:
    """Both ascend: the pool's features in the matrix, and the targets' rows in the pool."""

    positions: Ints
    targets: Ints


@dataclass(frozen=True)
class Routes:
    """Each feature's nearest clusters, and by how much each is worse than the first."""

    clusters: Ints
    margins: Floats


@dataclass(frozen=True)
class Router:
    covariance: Covariance
    damping: Damping
    centres: Floats

    @classmethod
    def fit(cls, values: Floats, n_clusters: int, seed: int, workers: Workers) -> Self:
        """From a sample of the features x samples."""
        sample = Features.of(values)
        covariance, z = first_fill(sample, seed, workers), sample.z
        damping = covariance.damping(z)
        directions, parts = damping.directions(sample), row_blocks(*z.shape)
        count = min(n_clusters, len(z))
        centres = directions[np.random.default_rng(seed).choice(len(z), count, replace=False)]
        for _ in range(_KMEANS_STEPS):
            nearest = workers.map(lambda rows: (directions[rows] @ centres.T).argmax(axis=1), parts)
            labels = np.concatenate(nearest)
            for cluster in np.unique(labels):
                centres[cluster] = directions[labels == cluster].sum(axis=0)
            centres[:] /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-20
        return cls(covariance, damping, centres)

    def route(self, values: Floats, workers: Workers) -> tuple[Routes, Floats]:
        """For features in a row. Their order trend too, since grouping will part them."""
        features = Features.of(values)
        self.covariance.fill(features, workers)
        similarity = self.damping.directions(features) @ self.centres.T
        clusters = np.argsort(-similarity, axis=1)[:, :_CHOICES]
        similarity = np.take_along_axis(similarity, clusters, axis=1)
        routes = Routes(
            clusters.astype(np.int32), (similarity[:, :1] - similarity).astype(np.float16)
        )
        trend = order_trend(features.residual, features.sd, pooled=True)
        return routes, trend * features.gaps


class Partition:
    """The groups, each worked out when it is asked for."""

    def __init__(self, positions: Ints, parts: Sequence[Routes], pool_size: int) -> None:
        self._positions, self._pool_size = positions, pool_size
        self._clusters = np.vstack([part.clusters for part in parts])
        self._margins = np.vstack([part.margins for part in parts])
        order, usual = np.argsort(self._clusters[:, 0], kind="stable"), pool_size // POOL_PER_TARGET
        # Small clusters are joined, to have enough held-out cells, and large ones are cut up.
        cuts = [0]
        for end in np.cumsum(np.bincount(self._clusters[:, 0])):
            if min(end - cuts[-1], len(order) - end) >= usual // 3:
                cuts.append(int(end))
        self._targets = [
            piece
            for joined in np.split(order, cuts[1:])
            for piece in np.array_split(joined, -(-len(joined) // (2 * usual)))
        ]

    def __len__(self) -> int:
        return len(self._targets)

    def __getitem__(self, index: int) -> Group:
        targets = self._targets[index]
        near = np.zeros_like(self._clusters, bool)
        for cluster in np.unique(self._clusters[targets, 0]):
            near |= self._clusters == cluster
        rows, choices = np.divmod(np.flatnonzero(near), near.shape[1])
        margins = self._margins[rows, choices]
        ranked = np.concatenate([targets, rows[np.argsort(margins, kind="stable")]])
        pool, first_seen = np.unique(ranked, return_index=True)
        pool = np.sort(pool[np.argsort(first_seen)[: self._pool_size]])
        return Group(self._positions[pool], np.searchsorted(pool, np.sort(targets)))
