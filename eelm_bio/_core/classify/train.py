"""Train one network: weigh the features, draw the nodes, tune and calibrate, solve the outputs.

Whatever it learns, it learns from the samples that it is given labels for. Inner folds repeat the
steps on parts of those, and their held-out samples serve `tuning` and `typicality`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from threading import Lock
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._runtime.messages import check_choice, check_count, listing, option
from eelm_bio._runtime.threads import Workers

from .batches import class_distortion, split_targets
from .detection import DetectionLayer, Detections
from .features import FeatureEvidence, Markers, choose_signature, node_candidates, weigh_features
from .folds import assign_folds, by_appearance
from .gamma import FeatureRanks
from .inputs import InputLayer, content_order, distance_limit, spaced, standardise
from .metrics import balancing_weights
from .model import ClassifierModel
from .network import (
    MOST_NODES,
    DualRidge,
    HiddenLayer,
    Links,
    OutputWeights,
    PrimalRidge,
    Pseudoinverse,
    RidgeSystem,
    TrainingSamples,
    draw_hidden_layer,
    node_count,
)
from .study import Study
from .summary import centroid_share, evident_batches, nearest_centroid, summarise_cohort
from .tuning import Tuned, label_weights, tune
from .typicality import ClassProfiles, Typicality

DEFAULT_ALPHA = 0.05
_INNER_FOLDS = 5
_ENOUGH_HELD_OUT = 400
_ENOUGH_FOR_PROFILES, _ENOUGH_OF_A_CLASS = 2000, 100
_SHALLOW = 2 / 3  # Of the fewest values that a training sample has.
_NO_ROWS = np.empty(0, np.int64)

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
) -> tuple[ClassifierModel, Markers]:
    """A model of the study's labelled samples, and the evidence behind it."""
    study.refuse_confounding()
    with Workers(n_jobs) as workers:
        trainer = Trainer(study, FeatureRanks(study.x, workers, study.batches), options, workers)
        return trainer.train(options.max_features), trainer.markers


@dataclass(frozen=True)
class _Part:
    """All of the training samples or an inner fold's, and what they say about the features."""

    train: Ints
    held_out: Ints
    evidence: FeatureEvidence
    signature: Ints  # With `max_features`, the features in the order chosen.


@dataclass(frozen=True)
class _Inputs:
    """The features that one network reads. Its units are their values, and then its gap inputs."""

    columns: Ints
    units: Ints  # Places among the units of all features.
    tie_order: Ints  # Places in `units`.
    x: Floats
    layer: InputLayer
    detection: DetectionLayer
    samples: TrainingSamples
    unfilled: Floats  # The units of the samples that the classes' profiles are from.


@dataclass(frozen=True)
class _Trial:
    """An inner fold's equations, and two things about its held-out samples."""

    system: RidgeSystem
    distances: Floats  # From their classes' profiles.
    centroids: Floats  # Their scores by the nearest centroid.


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
        self._batches = None if study.batches is None else study.batches[self._rows]
        # Rank statistics often tie. Shuffled, so that ties favour no kind of feature.
        tie_order = np.random.default_rng(options.seed).permutation(tie_order)
        self._lock = Lock()  # The inner folds share the inputs that the first of them builds.
        self._profiled = _some_of_each(self._labels)
        self._values = self._read(np.arange(study.x.shape[1]), tie_order, study.x)
        self._detection, self._detections = self._detect(self._values)
        self._splits = _inner_splits(self._labels, study.groups[self._rows], options.seed)
        self._held_out = np.concatenate([_NO_ROWS, *(held_out for _, held_out in self._splits)])
        whole = np.arange(len(self._rows)), _NO_ROWS
        self._whole, *self._inner = workers.map(self._weigh, [whole, *self._splits])

    @cached_property
    def markers(self) -> Markers:
        return Markers.of(self._whole.evidence, self._detection.gap_inputs)

    def train(self, size: int | None) -> ClassifierModel:
        """A network on the first `size` features of the signature, or on all features."""
        study, options, labels = self._study, self._options, self._labels
        held_out, n_classes = self._held_out, len(study.classes)
        threads = self._workers if len(self._inner) == 1 else Workers(1)
        trials = self._workers.map(lambda part: self._try_out(part, size, threads), self._inner)
        systems = [trial.system for trial in trials]
        distances = np.vstack([np.empty((0, 2)), *(trial.distances for trial in trials)])
        centroids = np.vstack([np.empty((0, n_classes)), *(trial.centroids for trial in trials)])
        del trials
        tuned = tune(
            systems,
            labels[held_out],
            self._targets(self._values.samples, self._whole)[held_out],
            n_classes,
            search=not options.as_in_paper,
            any_selected=bool(self._whole.evidence.passed.any()),
        )
        inputs, nodes, weights = self._solve(systems, tuned, size)

        layer, batches, markers = inputs.layer, self._batches, self.markers
        if batches is None:
            batches = evident_batches(self._values.samples.z, self._values.layer.loadings)
        profiled = np.isin(held_out, self._profiled)
        codes = labels[held_out[profiled]]
        return ClassifierModel(
            classes=study.classes,
            priors=self._priors,
            features=study.features,
            inputs=study.inputs[inputs.columns],
            selected=markers.passed if size is None else np.ones(len(inputs.columns), bool),
            by_gaps=markers.by_gaps[inputs.columns],
            mean=layer.mean,
            gain=layer.gain,
            loadings=layer.loadings,
            noise=layer.noise,
            node_inputs=nodes.inputs,
            node_weights=nodes.weights,
            node_bias=nodes.bias,
            node_output=weights.nodes.astype(np.float64),
            direct_output=np.ascontiguousarray(weights.direct, np.float32),
            intercept=weights.intercept.astype(np.float64),
            distance_limit=distance_limit(
                inputs.x, self._rows, labels, layer, self._splits, options.seed
            ),
            scale=study.scale.of_inputs(inputs.columns),
            detection=inputs.detection,
            cohort=summarise_cohort(
                inputs.x,
                self._rows,
                inputs.samples.z,
                layer,
                labels,
                batches,
                scores=tuned.logits,
                scored=labels[held_out],
                marker_share=centroid_share(centroids, tuned.logits[profiled], codes),
            ),
            typicality=Typicality.calibrated(self._profiles(inputs, self._whole), distances, codes),
        )

    def _solve(
        self, systems: list[RidgeSystem], tuned: Tuned, size: int | None
    ) -> tuple[_Inputs, HiddenLayer, OutputWeights]:
        """The final network. The inner folds' `systems` are freed first."""
        labels, held_out = self._labels, self._held_out
        # With so many samples one inner fold's links are as good, and its sums need no redoing.
        one_large_fold = len(held_out) >= _ENOUGH_HELD_OUT and len(systems) == 1 and size is None
        first = systems[0] if one_large_fold and isinstance(systems[0], PrimalRidge) else None
        systems.clear()
        inputs = self._inputs(self._inner[0] if first else self._whole, size)
        if not self._options.as_in_paper:
            inputs.samples.weights[held_out] *= label_weights(tuned.logits, labels[held_out])
        if first:
            first.add_held_out()
        final = first or self._system(inputs, self._whole, self._workers)
        weights = tuned.weights(final)
        inputs.samples.weights[:] = balancing_weights(labels)  # For the next network.
        return inputs, final.links.layer, weights

    def _try_out(self, part: _Part, size: int | None, workers: Workers) -> _Trial:
        inputs, new = self._inputs(part, size), np.isin(self._profiled, part.held_out)
        classes, rows = self._profiles(inputs, part), self._profiled[new]
        distances = classes.log_distances(inputs.unfilled[new], self._labels[rows])
        shares = np.bincount(self._labels) / len(self._labels)
        weights, constant = nearest_centroid(classes.profiles, classes.precision, shares)
        scores = inputs.samples.z[rows] @ weights.astype(np.float32) + constant
        scores /= np.abs(constant).mean() or 1  # So that the folds agree in scale.
        return _Trial(self._system(inputs, part, workers), distances, scores)

    def _weigh(self, split: Split) -> _Part:
        study, options, train = self._study, self._options, split[0]
        rows, labels = self._rows[train], self._labels[train]
        batches = None if self._batches is None else self._batches[train]
        known = np.full(len(study.codes), -1)
        known[rows] = labels
        layer, detection = self._values.layer, self._detection
        evidence = weigh_features(
            self._ranking,
            known,
            partial(self._detections.of_samples(train).evidence, labels, batches),
            (detection.gap_inputs, detection.truncation(layer.mean, layer.gain)),
            layer.gain > 0,
            len(study.classes),
            ordered=study.ordered,
            alpha=options.alpha,
            fdr=not options.as_in_paper,
        )
        if (count := options.max_features) is None:
            return _Part(*split, evidence, _NO_ROWS)
        inputs = self._all(evidence)
        features = np.append(inputs.columns, inputs.detection.gap_inputs)

        def standardised(units: Ints) -> Floats:
            """With 0 for a missing value, so that it earns nothing."""
            z, is_value = inputs.samples.z[np.ix_(train, units)], units < len(inputs.columns)
            z[:, is_value] = standardise(study.x.take(units[is_value], axis=1), rows)
            return z

        order = inputs.tie_order
        signature = choose_signature(
            standardised, labels, batches, evidence, features, count, order
        )
        return _Part(*split, evidence, signature)

    def _inputs(self, part: _Part, size: int | None) -> _Inputs:
        """A network has gap inputs only if some of them show a signal."""
        if size is None:
            return self._all(part.evidence)
        columns = part.signature[:size]
        values = self._read(columns, np.arange(len(columns)), self._study.x.take(columns, axis=1))
        usable = self._detection.gap_inputs[part.evidence.usable[self._study.x.shape[1] :]]
        if not np.isin(columns, usable).any():
            return values
        detection, detections = self._detect(values)
        detection = replace(detection, least_measured=self._least_measured)
        return self._with_gap_inputs(values, detection, detections)

    @cached_property
    def _least_measured(self) -> float:
        return _SHALLOW * np.count_nonzero(~np.isnan(self._study.x), axis=1)[self._rows].min()

    def _all(self, evidence: FeatureEvidence) -> _Inputs:
        has_signal = evidence.usable[len(self._values.columns) :].any()
        with self._lock:
            return self._values_and_gaps if has_signal else self._values

    @cached_property
    def _values_and_gaps(self) -> _Inputs:
        return self._with_gap_inputs(self._values, self._detection, self._detections)

    def _read(self, columns: Ints, tie_order: Ints, x: Floats) -> _Inputs:
        layer, z = InputLayer.learn(x, self._rows, self._options.seed)
        labels, n_classes = self._labels, len(self._priors)
        samples = TrainingSamples(z, np.eye(n_classes)[labels], balancing_weights(labels))
        unfilled = layer.unfilled(x, self._rows[self._profiled])
        detection = DetectionLayer.none(len(columns), n_classes)
        return _Inputs(columns, columns, tie_order, x, layer, detection, samples, unfilled)

    def _detect(self, values: _Inputs) -> tuple[DetectionLayer, Detections]:
        n_classes, mean = len(self._priors), values.layer.mean
        return DetectionLayer.learn(values.x, self._rows, self._labels, n_classes, mean)

    def _with_gap_inputs(
        self, values: _Inputs, detection: DetectionLayer, detections: Detections
    ) -> _Inputs:
        z, gaps = detection.standardise(detections), detection.gap_inputs
        places = np.searchsorted(self._detection.gap_inputs, values.columns[gaps])
        tie_order = len(values.columns) + np.argsort(np.argsort(values.tie_order)[gaps])
        return replace(
            values,
            units=np.append(values.units, self._study.x.shape[1] + places),
            tie_order=np.append(values.tie_order, tie_order),
            detection=detection,
            samples=replace(values.samples, z=np.hstack([values.samples.z, z])),
            unfilled=np.hstack([values.unfilled, z[self._profiled]]),
        )

    def _targets(self, samples: TrainingSamples, part: _Part) -> Floats:
        if self._batches is None:
            return samples.targets
        return split_targets(samples.targets, samples.weights, self._batches, part.train)

    def _profiles(self, inputs: _Inputs, part: _Part) -> ClassProfiles:
        labels, n_classes, distortion = self._labels[self._profiled], len(self._priors), None
        known = np.isin(self._profiled, part.train)
        members = [np.flatnonzero(known & (labels == code)) for code in range(n_classes)]
        if self._batches is not None:
            rows = self._profiled[known]
            within = self._targets(inputs.samples, part)[rows, :n_classes]
            distortion = class_distortion(inputs.samples.z[rows], within, labels[known])
        return ClassProfiles.of(inputs.unfilled, members, distortion)

    def _system(self, inputs: _Inputs, part: _Part, workers: Workers) -> RidgeSystem:
        """The hidden layer of this part's samples, and the equations of its output layer."""
        options, codes, evidence = self._options, self._labels.copy(), part.evidence[inputs.units]
        samples = replace(inputs.samples, targets=self._targets(inputs.samples, part))
        codes[part.held_out] = -1
        candidates = node_candidates(evidence, options.alpha, not options.as_in_paper)
        n_nodes = node_count(int(candidates.sum()))
        if options.as_in_paper:  # Without a ridge, there must be far fewer nodes than samples.
            n_nodes = min(n_nodes, max(2, len(codes) // 4))
        nodes = draw_hidden_layer(
            samples.z,
            codes,
            len(self._study.classes),
            evidence.association,
            candidates,
            inputs.tie_order,
            options.n_hidden or n_nodes,
            options.seed,
        )
        varies = np.append(inputs.layer.gain, inputs.detection.gap_gain) > 0
        links = Links(nodes, evidence.relevance / max(float(evidence.relevance[varies].sum()), 1))
        if options.as_in_paper:
            return Pseudoinverse(samples, links, part.train, part.held_out)
        if len(codes) > len(inputs.units) + (options.n_hidden or MOST_NODES):
            return PrimalRidge(samples, links, part.train, part.held_out, workers)
        return DualRidge(samples, links, part.train, part.held_out, workers)


def _some_of_each(labels: Ints) -> Ints:
    most = max(_ENOUGH_FOR_PROFILES // (labels.max() + 1), _ENOUGH_OF_A_CLASS)
    members = (np.flatnonzero(labels == code) for code in np.unique(labels))
    return np.sort(np.concatenate([spaced(rows, most) for rows in members]))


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
