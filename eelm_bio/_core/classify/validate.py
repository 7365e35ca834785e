"""Cross-validate the classifier, and train the final model.

Every step of training is repeated in each fold. On request the same is done for shorter
signatures, for shuffled labels, and with each batch left out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.matching import FeatureMatch
from eelm_bio._runtime.memory import available_bytes
from eelm_bio._runtime.messages import check_count, listing, option, warn
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import Result, Workers
from eelm_bio._version import __version__

from .cohort import LEAST_COHORT
from .features import Markers
from .folds import outer_folds, shuffled_labels
from .gamma import FeatureRanks
from .metrics import balanced_accuracy, balanced_interval, positive_code, score
from .model import FORMAT_VERSION, ClassifierModel
from .predict import Prediction, flag_shallow, predict_cohort, predict_samples
from .study import Study, fit_bytes
from .train import ClassifierOptions, Trainer

# In cross-validation each sample also trains the models that test the others, so two samples'
# chance similarity counts twice. The score varies as that of half as many independent samples.
_CROSS_VALIDATION_VARIANCE = 2.0
_SIGNATURE_SIZES = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)
_LONG_FIT = 1e11  # Multiplications: a second or two.
_UNTESTED = -1  # The fold of the unlabelled samples, which go to the final model.
_MOST_BATCH_FITS = 12  # More batches than this are left out several at a time.


@dataclass(frozen=True)
class Classification:
    prediction: Prediction  # Out of fold where there is a label.
    truth: Ints  # Places in the model's classes; -1 for a sample that counts as unlabelled.
    folds: Ints
    gamma: Floats  # Per feature, NaN where it was not used; the same for the next few.
    pvalue: Floats
    selected: Bools
    by_gaps: Bools  # Whether it is detected in some classes more than in others.
    frequency: Floats  # The share of the folds in which it was selected.
    class_gamma: Floats  # Features by classes.
    class_pvalue: Floats
    model: ClassifierModel
    report: dict[str, Any]


def cross_validate(
    study: Study,
    options: ClassifierOptions,
    *,
    cv: int,
    n_permutations: int,
    positive: object,
    explain: bool,
    n_jobs: int | None,
) -> Classification:
    check_count("cv", cv, 2)
    check_count("n_permutations", n_permutations, 0)
    study = study.testable()
    positive_class = positive_code(study.classes, positive)
    rng = np.random.default_rng(options.seed)
    folds = outer_folds(study.codes, study.groups, cv, rng)
    tested = _numbers_of(folds)
    longest = min(options.max_features or 0, len(study.inputs))
    shorter = [size for size in _SIGNATURE_SIZES if size < longest]
    n_fits = 1 + len(tested) * (1 + n_permutations) + min(len(study.batch_names), _MOST_BATCH_FITS)
    with Workers(n_jobs) as workers, Progress("Classifying", n_fits) as progress:
        run = _Fitter(FeatureRanks(study.x, workers, study.batches), options, workers, progress)
        sizes = [*shorter, None] if longest else []
        final, *fits = parts = run.fit_folds(study, folds, [_UNTESTED, *tested], sizes, explain)
        null = [run.null_accuracy(study, cv, rng) for _ in range(n_permutations)]
        called_by_batch = None if study.batches is None else run.leave_batches_out(study)

    model, n_effective = final.model, study.groups_per_class / _CROSS_VALIDATION_VARIANCE
    prediction = Prediction.joined(
        [fit.prediction for fit in parts if fit.prediction],
        np.concatenate([fit.rows for fit in parts]),
    )
    metrics = score(
        study.codes, prediction.proba, n_effective, model.priors, study.classes, positive_class
    )
    report = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "classes": study.classes,
        "ordered": study.ordered,
        "n_folds": len(tested),
        "n_selected": int(model.selected.sum()),
        "n_hidden": len(model.node_bias),
        "metrics": metrics,
    }
    if null:
        as_good = np.count_nonzero(np.array(null) >= metrics["balanced_accuracy"] - 1e-12)
        metrics["permutation_pvalue"] = (1 + int(as_good)) / (1 + len(null))
    if called_by_batch is not None:
        overall, report["batches"] = _batch_scores(study, called_by_batch)
        metrics |= overall
    if longest:
        report["signature"] = _signature_scores(model, fits, study.codes, shorter, n_effective)
    if not final.markers.passed.any():
        _warn_of_no_marker(metrics, options.alpha, study.label_name)

    (gamma, pvalue), each = final.markers.association.strongest(), final.markers.each_class
    frequency = np.mean([fit.model.selected_features() for fit in fits], axis=0)
    return Classification(
        prediction=prediction,
        truth=study.codes,
        folds=folds,
        gamma=study.per_feature(gamma),
        pvalue=study.per_feature(pvalue),
        selected=model.selected_features(),
        by_gaps=study.per_feature(final.markers.by_gaps) == 1,
        frequency=study.per_feature(frequency[study.inputs]),
        class_gamma=study.per_feature(each.gamma),
        class_pvalue=study.per_feature(each.pvalue),
        model=model,
        report=report,
    )


def predict_rows(
    model: ClassifierModel, study: Study, rows: Ints, explain: bool = False
) -> Prediction:
    """What a model of some of a study's samples says of others."""
    prediction = predict_samples(model, _model_inputs(model, study, rows), explain=explain)
    flag_shallow(prediction, model, study.x[rows])
    return prediction.in_columns(FeatureMatch.at(model.inputs, len(study.features)))


@dataclass(frozen=True)
class _FoldFit:
    model: ClassifierModel
    markers: Markers
    rows: Ints
    prediction: Prediction | None
    called_by_size: list[Ints]  # What the networks of other sizes call the rows.


@dataclass(frozen=True)
class _Fitter:
    """Trains without some samples and tests on them. The features are sorted once for all fits."""

    ranking: FeatureRanks
    options: ClassifierOptions
    workers: Workers
    progress: Progress

    def fit_folds(
        self,
        study: Study,
        folds: Ints,
        chosen: list[int],
        sizes: Sequence[int | None] = (),
        explain: bool = False,
    ) -> list[_FoldFit]:
        def fit(fold: int, workers: Workers) -> _FoldFit:
            rows = np.flatnonzero(folds == fold)
            known = study if fold == _UNTESTED else study.without_labels(folds == fold)
            trainer = Trainer(known, self.ranking, self.options, workers)
            model = trainer.train(self.options.max_features)
            others = [] if fold == _UNTESTED else [trainer.train(size) for size in sizes]
            called = [predict_rows(other, study, rows).codes for other in others]
            prediction = predict_rows(model, study, rows, explain) if len(rows) else None
            return _FoldFit(model, trainer.markers, rows, prediction, called)

        return self._each(study, fit, chosen)

    def null_accuracy(self, study: Study, cv: int, rng: np.random.Generator) -> float:
        """The whole cross-validation again, on shuffled labels."""
        codes = shuffled_labels(study.codes, study.groups, rng)
        folds = outer_folds(codes, study.groups, cv, rng)
        fits = self.fit_folds(replace(study, codes=codes), folds, _numbers_of(folds))
        called = np.concatenate([fit.prediction.codes for fit in fits if fit.prediction])
        return balanced_accuracy(codes[np.concatenate([fit.rows for fit in fits])], called)

    def leave_batches_out(self, study: Study) -> Ints:
        """Two rows of calls by models of the other batches: as they are, and as a new cohort.

        They are -1 in a batch that cannot be left out.
        """
        assert study.batches is not None
        batches, called = study.batches, np.full((2, len(study.codes)), -1)
        folds = np.argsort(np.argsort(study.batch_names))[batches] % _MOST_BATCH_FITS

        def test(fold: int, workers: Workers) -> None:
            # A patient who is in the batch does not train its model from another batch.
            known = study.without_labels(np.isin(study.groups, study.groups[folds == fold]))
            if known.class_sizes.min() < 2:
                return
            trainer = Trainer(known, self.ranking, self.options, workers)
            model = trainer.train(self.options.max_features)
            for batch in np.unique(batches[folds == fold]):
                rows = np.flatnonzero(batches == batch)
                x = _model_inputs(model, study, rows)
                called[:, rows] = predict_samples(model, x).codes
                if np.count_nonzero(study.codes[rows] >= 0) >= LEAST_COHORT:
                    called[1, rows] = predict_cohort(model, x)[0].codes

        self._each(study, test, _numbers_of(folds[study.codes >= 0]))
        return called

    def _each(
        self, study: Study, job: Callable[[int, Workers], Result], folds: list[int]
    ) -> list[Result]:
        """Small fits run side by side. Large ones take turns, to bound memory and heed Ctrl-C."""
        x, workers = study.x, self.workers
        memory = min(workers.count, len(folds)) * fit_bytes(x.shape)
        large = x.size * min(x.shape) > _LONG_FIT or 2 * memory > available_bytes()
        across, within = (Workers(1), workers) if large else (workers, Workers(1))
        return across.map(lambda fold: job(fold, within), folds, self.progress)


def _numbers_of(folds: Ints) -> list[int]:
    return np.unique(folds[folds >= 0]).tolist()


def _model_inputs(model: ClassifierModel, study: Study, rows: Ints) -> Floats:
    return study.x[np.ix_(rows, np.searchsorted(study.inputs, model.inputs))]


def _batch_scores(study: Study, called: Ints) -> tuple[dict[str, float], dict[str, Any]]:
    """The accuracy on all batches that were left out, and on each."""
    assert study.batches is not None
    codes, batches, names = study.codes, study.batches, study.batch_names
    if len(untested := np.unique(batches[(called[0] < 0) & (codes >= 0)])):
        warn(
            f"Batches {listing(names[untested])} cannot be left out, as too few samples of "
            "some class would be left without them and their groups."
        )

    def accuracy(among: Any) -> list[float]:
        rows = among & (codes >= 0) & (called[0] >= 0)
        return [balanced_accuracy(codes[rows], c[rows]) if rows.any() else np.nan for c in called]

    as_given, aligned = accuracy(True)
    each = np.array([accuracy(batches == batch) for batch in range(len(names))])
    return {"batch_balanced_accuracy": as_given, "aligned_batch_balanced_accuracy": aligned}, {
        "names": names,
        "n_samples": np.bincount(batches[codes >= 0], minlength=len(names)),
        "balanced_accuracy": each[:, 0],
        "aligned_balanced_accuracy": each[:, 1],
    }


def _signature_scores(
    model: ClassifierModel,
    fits: list[_FoldFit],
    codes: Ints,
    shorter: list[int],
    n_effective: Floats,
) -> dict[str, Any]:
    """The members, how often the folds chose them, and the accuracy at each size."""
    truth = codes[np.concatenate([fit.rows for fit in fits])]
    *by_size, of_all = np.hstack([fit.called_by_size for fit in fits])
    by_size.append(np.concatenate([fit.prediction.codes for fit in fits if fit.prediction]))
    accuracy = [balanced_accuracy(truth, called) for called in by_size]
    shared = [np.isin(a.model.inputs, b.model.inputs).mean() for a, b in combinations(fits, 2)]
    return {
        "features": model.features[model.inputs],
        "by_gaps": model.by_gaps,
        "frequency": np.mean([np.isin(model.inputs, fit.model.inputs) for fit in fits], axis=0),
        "stability": float(np.mean(shared)),
        "sizes": np.array([*shorter, max(len(model.inputs), *shorter, 1)]),
        "balanced_accuracy": np.array(accuracy),
        "balanced_accuracy_ci": np.array([balanced_interval(a, n_effective) for a in accuracy]),
        "all_features_balanced_accuracy": balanced_accuracy(truth, of_all),
    }


def _warn_of_no_marker(metrics: dict[str, Any], alpha: float, label_name: str) -> None:
    outlook = (
        f"Together they do; raise {option('alpha')} to list the likeliest."
        if metrics["balanced_accuracy_ci"][0] > metrics["chance"]
        else "Nor do they together, so expect probabilities near the priors."
    )
    warn(
        f"No feature passes the filter at {option('alpha', alpha)}: none is shown to tell the "
        f"classes of {label_name!r} apart on its own. {outlook}"
    )
