"""The network's two trained layers (aSLFN: Belciug and Gorunescu 2018).

The hidden nodes take a few features each, with their gammas as weights. The output layer is a
class-balanced ridge regression on those nodes and on direct links from all features. Its dual form
solves over samples and its primal form over weights. They give the same weights, so the choice
between them is one of cost alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.elm import solve_ridge
from eelm_bio._runtime.jit import kernel
from eelm_bio._runtime.threads import Result, Workers, blocks

from .features import SHORTEST_LIST
from .folds import classes_by_appearance
from .gamma import Association
from .inputs import spaced

_FEWEST_LINKS, LINKS = 2, 5
_NODES_PER_FEATURE, _FEWEST_NODES, MOST_NODES = 20, 100, 400
_MOST_ROWS = 1000  # Enough to place a node.
_MOST_IN_DOUBLE = 1000  # Larger systems are solved in float32, at twice the speed.
_ROWS_PER_BLOCK = 4096
_FEATURES_PER_BLOCK = 2048


@dataclass(frozen=True)
class HiddenLayer:
    inputs: Ints  # Nodes by inputs: which features, ...
    weights: Floats  # ... and their weights, 0 where a node has fewer inputs.
    bias: Floats

    def __len__(self) -> int:
        return len(self.bias)

    def __call__(self, z: Floats) -> Floats:
        """Samples by nodes. tanh is the logistic sigmoid, centred."""
        return np.tanh(self.signal(z, np.arange(len(z))))

    def signal(self, z: Floats, rows: Ints) -> Floats:
        signal = np.empty((len(rows), len(self)), z.dtype)
        _weighted_sums(z, rows, self.inputs.astype(np.uint32), self.weights, self.bias, signal)
        return signal


def node_count(n_candidates: int) -> int:
    return min(max(_NODES_PER_FEATURE * n_candidates, _FEWEST_NODES), MOST_NODES)


def draw_hidden_layer(
    z: Floats,
    codes: Ints,
    n_classes: int,
    association: Association,
    candidates: Bools,
    tie_order: Ints,
    n_nodes: int,
    seed: int,
) -> HiddenLayer:
    """Each node takes a few of one contrast's `candidates`, the strongest most often.

    Its signal is scaled to unit sd, and its sigmoid centred near the middle between the two sides
    of its contrast. Samples with code -1 are left out. The draws go by the classes' first samples
    and not by their codes, so that renaming the classes changes nothing.
    """
    rng, classes = np.random.default_rng(seed), classes_by_appearance(codes, n_classes)
    along_order = candidates.shape[1] == 1
    contrasts = [c for c in ([0] if along_order else classes) if candidates[:, c].any()]
    inputs = np.zeros((n_nodes if contrasts else 0, LINKS), np.int64)
    weights = np.zeros(inputs.shape)
    for turn, contrast in enumerate(contrasts):
        nodes = slice(turn, None, len(contrasts))
        features = tie_order[candidates[tie_order, contrast]]
        features = features[np.argsort(-np.abs(association.z[features, contrast]), kind="stable")]
        places, used = _draw_places(len(inputs[nodes]), len(features), rng)
        inputs[nodes] = features[places]
        weights[nodes] = association.gamma[inputs[nodes], contrast] * used

    most = max(_MOST_ROWS // n_classes, 10)
    rows = np.concatenate([spaced(np.flatnonzero(codes == code), most) for code in classes])
    jitter = rng.uniform(-0.5, 0.5, len(inputs))
    if along_order:
        cuts = np.arange(len(inputs)) % (n_classes - 1)
        if classes.argmax() < classes.argmin():  # The mirror image of the nodes for the reverse.
            cuts, jitter = n_classes - 2 - cuts, -jitter
        above = codes[rows, None] > cuts
    else:
        above = codes[rows, None] == np.resize(contrasts, len(inputs))
    signal = HiddenLayer(inputs, weights, np.zeros(len(inputs))).signal(z, rows)
    high, low = ((signal * side).sum(0) / np.maximum(side.sum(0), 1) for side in (above, ~above))
    sd = signal.std(axis=0)
    gain = 1 / np.where(sd > 1e-6, sd, np.inf)
    return HiddenLayer(inputs, weights * gain[:, None], jitter - (high + low) / 2 * gain)


def _draw_places(n_nodes: int, n_features: int, rng: np.random.Generator) -> tuple[Ints, Bools]:
    """Places in a ranked list, from its top 10 up to all of it, and which of them a node uses."""
    shortest = min(SHORTEST_LIST, n_features)
    reach = np.exp(rng.uniform(np.log(shortest), np.log(n_features + 1), (n_nodes, 1)))
    places = (rng.random((n_nodes, LINKS)) * np.floor(reach + 1e-9)).astype(np.int64)
    repeated = np.tril(places[:, :, None] == places[:, None, :], -1).any(axis=2)
    sizes = rng.integers(_FEWEST_LINKS, LINKS + 1, (n_nodes, 1))
    return places, ~repeated & (np.arange(LINKS) < sizes)


@kernel
def _weighted_sums(
    z: np.ndarray, rows: Ints, inputs: Ints, weights: Floats, bias: Floats, signal: np.ndarray
) -> None:
    for place in range(len(rows)):
        values = z[rows[place]]
        for node in range(len(bias)):
            total = bias[node]
            for link in range(LINKS):
                total += values[inputs[node, link]] * weights[node, link]
            signal[place, node] = total


class Penalty(NamedTuple):
    ridge: float
    node_share: float  # What the hidden layer weighs in the prior, where the direct links weigh 1.


class OutputWeights(NamedTuple):
    """Each has one column per class."""

    direct: Floats
    nodes: Floats
    intercept: Floats


@dataclass(frozen=True)
class TrainingSamples:
    z: Floats
    targets: Floats  # One column per class.
    weights: Floats


@dataclass(frozen=True)
class Links:
    """What feeds the output layer."""

    layer: HiddenLayer
    relevance: Floats  # The prior variance of each feature's direct link. They sum to 1.


class RidgeSystem(Protocol):
    """The equations of some of the samples."""

    links: Links

    def scores(self, penalty: Penalty) -> Floats:
        """The outputs for the held-out samples."""

    def weights(self, penalty: Penalty) -> OutputWeights:
        """The solution."""


class DualRidge:
    """Solves for one coefficient per sample."""

    def __init__(
        self, samples: TrainingSamples, links: Links, train: Ints, test: Ints, workers: Workers
    ) -> None:
        self._samples, self.links, self._train = samples, links, train
        z, root = samples.z, np.sqrt(links.relevance).astype(np.float32)
        direct = np.zeros((len(z), len(z)), _precision(len(z)))

        def product(block: slice) -> Floats:
            scaled = z[:, block] * root[block]
            return scaled @ scaled.T

        for part in _in_turn(
            workers, product, blocks(z.shape[1], max(_FEATURES_PER_BLOCK, len(z)))
        ):
            direct += part
        self._hidden = links.layer(z).astype(direct.dtype, copy=False)
        nodes = self._hidden @ self._hidden.T / max(len(links.layer), 1)
        self._fitted, self._held_out = (
            [gram[rows].take(train, axis=1) if len(test) else gram for gram in (direct, nodes)]
            for rows in (train, test)
        )
        self._wanted = np.column_stack([samples.targets[train], np.ones(len(train))])

    def _solve(self, penalty: Penalty) -> tuple[Floats, Floats]:
        """Each sample's coefficients, which a free intercept makes sum to zero."""
        gram = self._fitted[0] + penalty.node_share * self._fitted[1]
        solved = solve_ridge(gram, self._wanted, penalty.ridge / self._samples.weights[self._train])
        intercept = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
        return solved[:, :-1] - solved[:, -1:] * intercept, intercept

    def scores(self, penalty: Penalty) -> Floats:
        coefficients, intercept = self._solve(penalty)
        direct, nodes = (gram @ coefficients for gram in self._held_out)
        return direct + penalty.node_share * nodes + intercept

    def weights(self, penalty: Penalty) -> OutputWeights:
        coefficients = np.zeros(self._samples.targets.shape)
        coefficients[self._train], intercept = self._solve(penalty)
        return OutputWeights(
            (coefficients.T.astype(np.float32) @ self._samples.z * self.links.relevance).T,
            self._hidden.T @ coefficients * penalty.node_share / max(len(self.links.layer), 1),
            intercept,
        )


class PrimalRidge:
    """Solves for one weight per feature and node."""

    def __init__(
        self, samples: TrainingSamples, links: Links, train: Ints, test: Ints, workers: Workers
    ) -> None:
        self._samples, self.links, self._test, self._workers = samples, links, test, workers
        size = samples.z.shape[1] + len(links.layer) + 1
        self._gram = np.zeros((size, size), _precision(size))
        self._moment = np.zeros((size, samples.targets.shape[1]))
        self._held_out = self._design(test)
        self._add(train)

    def add_held_out(self) -> None:
        """Train on the held-out samples too, without redoing the sums over the others."""
        self._add(self._test)

    def _design(self, rows: Ints) -> Floats:
        z = self._samples.z
        design = np.empty((len(rows), len(self._gram)), self._gram.dtype)
        for block in blocks(len(rows), 64):  # Small enough to stay in the cache.
            chosen = z[rows[block]]
            design[block, : z.shape[1]] = chosen
            design[block, z.shape[1] : -1] = self.links.layer(chosen)
        design[:, -1] = 1
        return design

    def _add(self, rows: Ints) -> None:
        def sums(block: slice) -> tuple[Floats, Floats]:
            design = self._design(rows[block])
            root = np.sqrt(self._samples.weights[rows[block], None]).astype(design.dtype)
            design *= root
            wanted = root * self._samples.targets[rows[block]].astype(design.dtype)
            return design.T @ design, design.T @ wanted

        for gram, moment in _in_turn(self._workers, sums, blocks(len(rows), _ROWS_PER_BLOCK)):
            self._gram += gram
            self._moment += moment

    def _solve(self, penalty: Penalty) -> Floats:
        n_nodes = len(self.links.layer)
        nodes = np.full(n_nodes, n_nodes / penalty.node_share)
        precision = np.concatenate([1 / self.links.relevance, nodes, [0]])
        return solve_ridge(self._gram.copy(), self._moment, penalty.ridge * precision)

    def scores(self, penalty: Penalty) -> Floats:
        return self._held_out @ self._solve(penalty)

    def weights(self, penalty: Penalty) -> OutputWeights:
        solved, n_features = self._solve(penalty), self._samples.z.shape[1]
        return OutputWeights(solved[:n_features], solved[n_features:-1], solved[-1])


class Pseudoinverse:
    """The paper's output layer: the hidden nodes alone, and no ridge."""

    def __init__(self, samples: TrainingSamples, links: Links, train: Ints, test: Ints) -> None:
        design = np.column_stack([links.layer(samples.z), np.ones(len(samples.z))])
        root = np.sqrt(samples.weights[train, None])
        self._solved = np.linalg.lstsq(root * design[train], root * samples.targets[train], 1e-6)[0]
        self.links, self._held_out = links, design[test]

    def scores(self, penalty: Penalty) -> Floats:
        return self._held_out @ self._solved

    def weights(self, penalty: Penalty) -> OutputWeights:
        direct = np.zeros((len(self.links.relevance), self._solved.shape[1]))
        return OutputWeights(direct, self._solved[:-1], self._solved[-1])


def _precision(size: int) -> type[np.floating]:
    return np.float64 if size <= _MOST_IN_DOUBLE else np.float32


def _in_turn(
    workers: Workers, job: Callable[[slice], Result], parts: list[slice]
) -> Iterator[Result]:
    """Results in order, of which only a few, each a whole Gram matrix, are in memory at once."""
    for turn in blocks(len(parts), min(workers.count, 4)):
        yield from workers.map(job, parts[turn])
