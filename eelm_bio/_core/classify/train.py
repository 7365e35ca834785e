"""Train one network: weigh the features, draw the nodes, tune and calibrate, solve the outputs.

Whatever it learns, it learns from the samples that it is given labels for. Inner folds repeat the
steps on parts of those, and their held-out outputs choose the penalty, turn outputs into log odds
(after Platt 1999), and lower the weight of samples that look mislabelled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._runtime.messages import check_choice, check_count, listing, option
from eelm_bio._runtime.threads import Workers

from .cohort import evident_batches, lead_marker, summarise_cohort
from .features import FeatureEvidence, choose_signature, node_candidates, weigh_features
from .folds import assign_folds, by_appearance
from .gamma import FeatureRanks
from .inputs import InputLayer, content_order, distance_limit
from .metrics import balancing_weights
from .model import ClassifierModel
from .network import (
    MOST_NODES,
    DualRidge,
    Links,
    OutputWeights,
    Penalty,
    PrimalRidge,
    Pseudoinverse,
    RidgeSystem,
    TrainingSamples,
    draw_hidden_layer,
    node_count,
)
from .study import Study

DEFAULT_ALPHA = 0.05
_INNER_FOLDS = 5
_ENOUGH_HELD_OUT = 400
_NO_ROWS = np.empty(0, np.int64)

# The search starts here and moves in these ratios. Each step must earn its cost in log likelihood,
# as a few dozen samples cannot tell similar penalties apart.
_USUAL = Penalty(ridge=0.2, node_share=0.75)
_RIDGE_RATIO, _RIDGE_STEPS = 5.0, range(-4, 6)
_SHARE_RATIO, _SHARE_STEPS = 8.0, range(-2, 4)
_STEP_COST = 1.0
_LEAST_ODDS = 0.05  # Of a penalty against the best, for it to be averaged in.
_MANY = 1000  # Held-out samples. With more, averaging gains nothing and costs solves.
# A gain up to this could be chance. If no feature passes the filter the bar is higher, though never
# out of reach of a few samples that are all called right, and gain 0.69 each.
_CHANCE_GAIN, _CHANCE_GAIN_WITHOUT_FEATURES, _CHANCE_GAIN_PER_SAMPLE = 1.5, 7.0, 0.4
_LEAST_FACTOR = 1e-3  # Probabilities at the priors still rank the classes.
_LEAST_LABEL_WEIGHT = 0.02
_NEWTON_STEPS = 50
_LABEL_SMOOTHING = 0.25  # In samples.

Priors = str | Sequence[float] | Mapping[Any, float] | None
Split = tuple[Ints, Ints]  # Training and held-out samples.


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions:
    """See `tl.aslfn_classify` for what each one means."""

    method: str
    alpha: float
    n_hidden: int | None
    priors: Priors
    max_features: int | None
    seed: int

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "paper"))
        if self.n_hidden is not None:
            check_count("n_hidden", self.n_hidden, 1)
        if self.max_features is not None:
            check_count("max_features", self.max_features, 1)
        if not isinstance(self.alpha, Real) or not 0 < self.alpha <= 1:
            raise ValueError(
                f"{option('alpha', self.alpha)} must be above 0 and at most 1, such as 0.05."
            )
        if isinstance(self.priors, str):
            check_choice("priors", self.priors, ("equal", "empirical"))

    @property
    def as_in_paper(self) -> bool:
        return self.method == "paper"

    def class_priors(self, study: Study) -> Floats:
        """One probability per class."""
        classes = study.classes
        given: Any = "equal" if self.priors is None else self.priors
        if isinstance(given, str):
            given = study.class_sizes.clip(1) if given == "empirical" else np.ones(len(classes))
        elif hasattr(given, "items"):
            named = {str(name): share for name, share in given.items()}
            given = [named.get(str(name), np.nan) for name in classes]
        shares = np.asarray(given, dtype=float)
        if shares.shape != classes.shape or not np.all(np.isfinite(shares) & (shares > 0)):
            raise ValueError(
                f"{option('priors')} must give a positive number for each class: "
                f"{listing(classes, 20)}."
            )
        return shares / shares.sum()


def fit(
    study: Study, options: ClassifierOptions, n_jobs: int | None
) -> tuple[ClassifierModel, FeatureEvidence]:
    """A model of the study's labelled samples, and the evidence behind it."""
    with Workers(n_jobs) as workers:
        trainer = Trainer(study, FeatureRanks(study.x, workers), options, workers)
        return trainer.train(options.max_features), trainer.evidence


@dataclass(frozen=True)
class _Part:
    """All of the training samples or an inner fold's, and what they say about the features."""

    train: Ints
    held_out: Ints
    evidence: FeatureEvidence
    signature: Ints  # With `max_features`, the features in the order chosen.


@dataclass(frozen=True)
class _Inputs:
    """The features that one network reads."""

    columns: Ints
    tie_order: Ints  # Places in `columns`.
    x: Floats
    layer: InputLayer
    samples: TrainingSamples


class Trainer:
    """Weighs the features once, for networks of any size of signature.

    Each inner fold chooses its own nodes and signature, so that the calibration allows for the
    luck in that choice.
    """

    def __init__(
        self, study: Study, ranking: FeatureRanks, options: ClassifierOptions, workers: Workers
    ) -> None:
        self._study, self._ranking, self._options, self._workers = study, ranking, options, workers
        self._priors = options.class_priors(study)
        self._rows, tie_order = content_order(study.x, np.flatnonzero(study.codes >= 0))
        self._labels = study.codes[self._rows]
        # Rank statistics often tie. Shuffled, so that ties favour no kind of feature.
        tie_order = np.random.default_rng(options.seed).permutation(tie_order)
        self._all = self._read(np.arange(study.x.shape[1]), tie_order, study.x)
        if study.batches is None:
            self._batches = evident_batches(self._all.samples.z, self._all.layer.loadings)
        else:
            self._batches = study.batches[self._rows]
        self._splits = _inner_splits(self._labels, study.groups[self._rows], options.seed)
        whole = np.arange(len(self._rows)), _NO_ROWS
        self._whole, *self._inner = workers.map(self._weigh, [whole, *self._splits])
        self.evidence = self._whole.evidence

    def train(self, size: int | None) -> ClassifierModel:
        """A network on the first `size` features of the signature, or on all features."""
        study, options, labels = self._study, self._options, self._labels
        held_out = np.concatenate([_NO_ROWS, *(part.held_out for part in self._inner)])
        threads = self._workers if len(self._inner) == 1 else Workers(1)
        systems = self._workers.map(
            lambda part: self._system(self._inputs(part, size), part, threads), self._inner
        )
        tuned = tune(
            systems,
            labels[held_out],
            len(study.classes),
            search=not options.as_in_paper,
            any_selected=bool(self.evidence.passed.any()),
        )

        inputs = self._inputs(self._whole, size)
        if not options.as_in_paper:
            inputs.samples.weights[held_out] *= _label_weights(tuned.logits, labels[held_out])
        one_large_fold = len(held_out) >= _ENOUGH_HELD_OUT and len(systems) == 1
        if one_large_fold and size is None and isinstance(systems[0], PrimalRidge):
            # With so many samples the inner fold's links are as good, and its sums need no redoing.
            systems[0].add_held_out()
            final: RidgeSystem = systems[0]
        else:
            systems.clear()
            final = self._system(inputs, self._whole, self._workers)
        weights, nodes, layer = _blended(final, tuned.blend), final.links.layer, inputs.layer
        inputs.samples.weights[:] = balancing_weights(labels)  # For the next network.

        marker = lead_marker(
            self._all.samples.z,
            [(part.held_out, part.evidence.association) for part in self._inner],
            self.evidence.association.of_features(inputs.columns),
            tuned.logits,
            labels[held_out],
        )
        return ClassifierModel(
            classes=study.classes,
            priors=self._priors,
            features=study.features,
            inputs=study.inputs[inputs.columns],
            selected=self.evidence.passed if size is None else np.ones(len(inputs.columns), bool),
            mean=layer.mean,
            gain=layer.gain,
            loadings=layer.loadings,
            noise=layer.noise,
            node_inputs=nodes.inputs,
            node_weights=nodes.weights,
            node_bias=nodes.bias,
            node_output=weights.nodes.astype(np.float64),
            direct_output=np.ascontiguousarray(weights.direct, np.float32),
            intercept=weights.intercept.astype(np.float64) - tuned.offset,
            distance_limit=distance_limit(
                inputs.x, self._rows, labels, layer, self._splits, options.seed
            ),
            scale=study.scale.of_inputs(inputs.columns),
            cohort=summarise_cohort(
                inputs.x,
                self._rows,
                inputs.samples.z,
                layer,
                labels,
                self._batches,
                scores=tuned.logits,
                scored=labels[held_out],
                marker=marker,
            ),
        )

    def _weigh(self, split: Split) -> _Part:
        study, options = self._study, self._options
        rows, labels = self._rows[split[0]], self._labels[split[0]]
        known = np.full(len(study.codes), -1)
        known[rows] = labels
        evidence = weigh_features(
            self._ranking,
            known,
            len(study.classes),
            self._all.layer.gain > 0,
            ordered=study.ordered,
            alpha=options.alpha,
            fdr=not options.as_in_paper,
        )
        if (count := options.max_features) is None:
            return _Part(*split, evidence, _NO_ROWS)
        signature = choose_signature(study.x, rows, labels, evidence, count, self._all.tie_order)
        return _Part(*split, evidence, signature)

    def _inputs(self, part: _Part, size: int | None) -> _Inputs:
        if size is None:
            return self._all
        columns = part.signature[:size]
        return self._read(columns, np.arange(len(columns)), self._study.x.take(columns, axis=1))

    def _read(self, columns: Ints, tie_order: Ints, x: Floats) -> _Inputs:
        layer, z = InputLayer.learn(x, self._rows, self._options.seed)
        targets = np.eye(len(self._study.classes))[self._labels]
        samples = TrainingSamples(z, targets, balancing_weights(self._labels))
        return _Inputs(columns, tie_order, x, layer, samples)

    def _system(self, inputs: _Inputs, part: _Part, workers: Workers) -> RidgeSystem:
        """The hidden layer of this part's samples, and the equations of its output layer."""
        samples, options, codes = inputs.samples, self._options, self._labels.copy()
        codes[part.held_out] = -1
        association = part.evidence.association.of_features(inputs.columns)
        candidates = node_candidates(association, options.alpha, fdr=not options.as_in_paper)
        n_nodes = node_count(int(candidates.sum()))
        if options.as_in_paper:  # Without a ridge, there must be far fewer nodes than samples.
            n_nodes = min(n_nodes, max(2, len(codes) // 4))
        nodes = draw_hidden_layer(
            samples.z,
            codes,
            len(self._study.classes),
            association,
            candidates,
            inputs.tie_order,
            options.n_hidden or n_nodes,
            options.seed,
        )
        relevance = part.evidence.relevance[inputs.columns]
        links = Links(nodes, relevance / max(float(relevance[inputs.layer.gain > 0].sum()), 1))
        if options.as_in_paper:
            return Pseudoinverse(samples, links, part.train, part.held_out)
        if len(codes) > len(inputs.columns) + (options.n_hidden or MOST_NODES):
            return PrimalRidge(samples, links, part.train, part.held_out, workers)
        return DualRidge(samples, links, part.train, part.held_out, workers)


def _inner_splits(labels: Ints, groups: Ints, seed: int) -> list[Split]:
    """As many inner folds as the calibration needs. They go by the order of the samples given."""
    folds = assign_folds(labels, by_appearance(groups), _INNER_FOLDS, np.random.default_rng(seed))
    splits: list[Split] = []
    n_held_out = 0
    for fold in np.unique(folds[folds >= 0]):
        if n_held_out < _ENOUGH_HELD_OUT:
            splits.append((np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)))
            n_held_out += len(splits[-1][1])
    return splits


class Tuned(NamedTuple):
    blend: dict[Penalty, float]  # Each penalty's factor in the log odds, ...
    offset: Floats  # ... and what to take from their sum.
    logits: Floats  # Of the held-out samples.


def tune(
    systems: Sequence[RidgeSystem], codes: Ints, n_classes: int, *, search: bool, any_selected: bool
) -> Tuned:
    """Coordinate ascent on a grid of penalties, and an average of the best by their likelihood.

    `codes` are the classes of the systems' held-out samples, in turn.
    """
    if not systems:
        return Tuned({_USUAL: 1.0}, np.zeros(n_classes), np.empty((0, n_classes)))

    def attempt(point: tuple[int, int]) -> tuple[float, Floats, Calibration]:
        outputs = np.vstack([system.scores(_penalty(*point)) for system in systems])
        found = calibrate(outputs, codes)
        return found.gain - _STEP_COST * (abs(point[0]) + abs(point[1])), outputs, found

    best = (0, 0)
    tried = {best: attempt(best)}
    for move in ((1, 0), (-1, 0), (0, 1), (0, -1)) if search else ():
        while (near := (best[0] + move[0], best[1] + move[1])) not in tried:
            if near[0] not in _RIDGE_STEPS or near[1] not in _SHARE_STEPS:
                break
            tried[near] = attempt(near)
            best = near if tried[near][0] > tried[best][0] else best

    least = 1.0 if len(codes) > _MANY else _LEAST_ODDS
    odds = {point: np.exp(gain - tried[best][0]) for point, (gain, _, _) in tried.items()}
    odds = {point: value for point, value in odds.items() if value >= least}
    chance = _CHANCE_GAIN
    if not any_selected:
        chance = min(_CHANCE_GAIN_WITHOUT_FEATURES, _CHANCE_GAIN_PER_SAMPLE * max(len(codes), 8))
    blend, offset, logits = {}, np.zeros(n_classes), np.zeros((len(codes), n_classes))
    for point, value in odds.items():
        _, outputs, found = tried[point]
        factor = max(found.factor * expit(2 * (found.gain - chance)), _LEAST_FACTOR)
        blend[_penalty(*point)] = share = factor * value / sum(odds.values())
        offset += share * found.offset
        logits += share * (outputs - found.offset)
    return Tuned(blend, offset, logits)


def _blended(system: RidgeSystem, blend: dict[Penalty, float]) -> OutputWeights:
    scaled = [[share * part for part in system.weights(each)] for each, share in blend.items()]
    return OutputWeights(*(np.sum(parts, axis=0) for parts in zip(*scaled, strict=True)))


def _penalty(ridge_step: int, share_step: int) -> Penalty:
    """More weight for the nodes is, in effect, less for the direct links: the ridge follows it."""
    share = _USUAL.node_share * _SHARE_RATIO**share_step
    ridge = _USUAL.ridge * _RIDGE_RATIO**ridge_step * (1 + share) / (1 + _USUAL.node_share)
    return Penalty(ridge, share)


def _label_weights(logits: Floats, codes: Ints) -> Floats:
    """For each held-out sample, the probability of its label over that of the likeliest class.

    Mislabelled samples are common, and the final fit should not bend to them. Each class's weights
    have mean 1, so that no class fades.
    """
    weights = np.exp(logits[np.arange(len(codes)), codes] - logits.max(axis=1))
    weights = np.maximum(weights, _LEAST_LABEL_WEIGHT)
    return weights * np.bincount(codes)[codes] / np.bincount(codes, weights)[codes]


class Calibration(NamedTuple):
    """The log odds are factor * (outputs - offset)."""

    factor: float
    offset: Floats
    gain: float  # In log likelihood, over guessing.


def calibrate(outputs: Floats, codes: Ints) -> Calibration:
    """Maximises the class-balanced likelihood, with a factor of 0 or more.

    The labels are softened by a fraction of one sample, after Platt, or classes that the held-out
    samples happen to separate would give certainty.
    """
    n_samples, n_classes = outputs.shape
    scores = outputs - outputs.mean(axis=1, keepdims=True, dtype=float)
    offset = _class_bias(scores, codes)
    scores -= offset
    weights = balancing_weights(codes)
    trust = 1 - _LABEL_SMOOTHING / (n_samples + 1) * n_classes / (n_classes - 1)
    wanted = trust * weights @ scores[np.arange(n_samples), codes]
    if wanted < 1e-6:
        return Calibration(0.0, offset, 0.0)
    # Newton's method in one unknown. SciPy's optimisers take longer to import than a small fit
    # takes, and its softmax would look for each sample's top score in every step.
    factor, top = 1 / scores.std(), scores.max(axis=1, keepdims=True)
    below_top, wanted = scores - top, wanted - weights @ top[:, 0]
    for _ in range(_NEWTON_STEPS):
        odds = np.exp(factor * below_top)
        total, weighted = odds.sum(axis=1), odds * below_top
        mean = weighted.sum(axis=1) / total
        variance = np.einsum("ij,ij->i", weighted, below_top) / total - mean**2
        step = (wanted - weights @ mean) / max(weights @ variance, 1e-12)
        factor += min(max(step, -factor / 2), factor)
        if abs(step) < 1e-3 * factor:
            break
    normaliser = np.log(np.exp(factor * below_top).mean(axis=1))
    return Calibration(float(factor), offset, float(factor * wanted - weights @ normaliser))


def _class_bias(scores: Floats, codes: Ints) -> Floats:
    """How far each output is off on new samples, with every class counting the same.

    With more features than samples the fit is nearly exact whatever the samples' weights, so new
    samples still lean to the larger classes. What could be noise is not corrected.
    """
    member = np.eye(scores.shape[1])[codes]
    counts = member.sum(axis=0)
    if not counts.all():
        return np.zeros(len(counts))
    means = member.T @ scores / counts[:, None]
    bias = means.mean(axis=0)
    noise = np.sum((scores - means[codes]) ** 2) / len(codes) * np.mean(1 / counts) / len(counts)
    return bias * max(0.0, 1 - noise / max(float(bias @ bias), 1e-300))
