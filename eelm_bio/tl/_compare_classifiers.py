"""`tl.compare_classifiers`: aSLFN beside its baselines, on the same folds of the user's data."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import clone

from eelm_bio._core.arrays import Ints, Seed, as_seed
from eelm_bio._core.classify.folds import DEFAULT_FOLDS, outer_folds
from eelm_bio._core.classify.inputs import InputLayer, content_order
from eelm_bio._core.classify.metrics import balanced_accuracy
from eelm_bio._core.classify.study import Study
from eelm_bio._core.classify.train import DEFAULT_ALPHA, ClassifierOptions, fit
from eelm_bio._core.classify.validate import predict_rows
from eelm_bio._runtime.messages import check_choice, check_count
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import single_threaded_blas
from eelm_bio._slots.classification import Source, read_study
from eelm_bio._slots.lookup import check_anndata

from ._classifier_baselines import BASELINES

_OURS = {"aSLFN": "auto", "aSLFN (paper)": "paper"}


def compare_classifiers(
    adata: AnnData,
    label_key: str,
    *,
    methods: str | Sequence[str] | Mapping[str, Any] | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    groups: Any = None,
    cv: int = DEFAULT_FOLDS,
    n_repeats: int = 1,
    scale: str = "auto",
    missing_values: Any = np.nan,
    mask_obs: Any = None,
    mask_var: Any = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Cross-validate aSLFN and its baselines on the same folds. `adata` is not changed.

    Parameters
    ----------
    adata, label_key, layer, use_rep, groups, scale, missing_values, mask_obs, mask_var, n_jobs
        As in :func:`aslfn_classify`.
    cv, rng
        Likewise. Its folds are those of the first repeat.
    methods
        Some of ``"aSLFN"``, ``"aSLFN (paper)"``, ``"ELM"``, ``"RBF"`` (a radial basis function
        network), ``"BP"`` (a backpropagation network) and ``"SVM"``; all by default. Or a mapping
        from your own names to those, or to scikit-learn classifiers. Every method gets features
        that were standardised and filled inside the fold.
    n_repeats
        The number of times to draw new folds.

    Returns
    -------
    One row per method and fold: ``method``, ``repeat``, ``fold``, ``balanced_accuracy``,
    ``accuracy`` and ``seconds``.

    Examples
    --------
    >>> import eelm_bio as eb
    >>> table = eb.tl.compare_classifiers(eb.datasets.srbct(), "label", methods=["aSLFN", "SVM"])
    >>> table.groupby("method")["balanced_accuracy"].mean().gt(0.9).to_dict()
    {'SVM': True, 'aSLFN': True}
    """
    check_anndata(adata, "ASLFNClassifier")
    check_count("cv", cv, 2)
    check_count("n_repeats", n_repeats, 1)
    chosen, seed = _chosen(methods), as_seed(rng)
    study = read_study(
        Source.of(adata, layer, use_rep, mask_obs),
        label_key,
        groups=groups,
        batch_key=None,
        mask_var=mask_var,
        scale=scale,
        missing_values=missing_values,
    )[0].testable()
    generator = np.random.default_rng(seed)
    draws = [outer_folds(study.codes, study.groups, cv, generator) for _ in range(n_repeats)]
    splits = [
        (repeat, fold)
        for repeat, folds in enumerate(draws)
        for fold in np.unique(folds[folds >= 0])
    ]
    rows = []
    with Progress("Comparing", len(splits) * len(chosen)) as progress:
        for name, method in chosen.items():
            for repeat, fold in splits:
                held_out = draws[repeat] == fold
                start = time.perf_counter()
                called = _call(
                    method, study.without_labels(held_out), np.flatnonzero(held_out), seed, n_jobs
                )
                seconds, truth = time.perf_counter() - start, study.codes[held_out]
                scores = balanced_accuracy(truth, called), np.mean(truth == called)
                rows.append((name, repeat, fold, *scores, seconds))
                progress.advance()
    columns = ["method", "repeat", "fold", "balanced_accuracy", "accuracy", "seconds"]
    return pd.DataFrame(rows, columns=columns)


def _chosen(methods: str | Sequence[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    known = [*_OURS, *BASELINES]
    given = known if methods is None else [methods] if isinstance(methods, str) else methods
    chosen = dict(given) if isinstance(given, Mapping) else {str(each): each for each in given}
    for method in chosen.values() or [None]:
        if not (hasattr(method, "fit") and hasattr(method, "predict")):
            check_choice("methods", method, known)
    return chosen


def _call(method: Any, study: Study, test: Ints, seed: int, n_jobs: int | None) -> Ints:
    """The classes of the `test` samples, by a model of the study's labelled ones."""
    if isinstance(method, str) and method in _OURS:
        options = ClassifierOptions(
            method=_OURS[method],
            alpha=DEFAULT_ALPHA,
            n_hidden=None,
            priors=None,
            max_features=None,
            seed=seed,
        )
        return predict_rows(fit(study, options, n_jobs)[0], study, test).codes
    train = content_order(study.x, np.flatnonzero(study.codes >= 0))[0]
    with single_threaded_blas():
        input_layer, z = InputLayer.learn(study.x, train, seed)
    z, codes, new = z.astype(float), study.codes[train], input_layer.apply(study.x, test).z
    if isinstance(method, str):
        return BASELINES[method](z, codes, study.groups[train], seed).predict(new)
    return clone(method).fit(z, codes).predict(new)
