"""The aSLFN paper's four baselines, set up to do as well as they can.

Each gets what aSLFN gives itself: scaling and gap filling learnt in the fold, and equal weight for
every class.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.classify.folds import outer_folds
from eelm_bio._core.classify.metrics import balanced_accuracy
from eelm_bio.estimators._elm import ELMClassifier

# Standardised training samples, their classes, their groups and a seed -> a fitted estimator.
Baseline = Callable[[Floats, Ints, Ints, int], Any]

_MOST_CENTRES = 500
_MOST_FOR_SEARCH = 2000


def _elm(z: Floats, codes: Ints, groups: Ints, seed: int) -> Any:
    return ELMClassifier(2000, ridge=3.0, class_weight="balanced", random_state=seed).fit(z, codes)


def _rbf_network(z: Floats, codes: Ints, groups: Ints, seed: int) -> Any:
    """Gaussian nodes on training samples, as wide as the typical distance between two."""
    nodes = Nystroem(
        gamma=1 / (4 * z.shape[1]), n_components=min(len(z), _MOST_CENTRES), random_state=seed
    )
    output = RidgeClassifierCV(np.logspace(-3, 1, 5), class_weight="balanced")
    return make_pipeline(nodes, output).fit(z, codes)


def _rotation(z: Floats) -> list[Any]:
    """Penalised weights lie in the span of the samples: the same model from far fewer inputs."""
    return [PCA(svd_solver="full").fit(z)] if z.shape[1] > len(z) else []


def _rotated(rotation: list[Any], z: Floats) -> Floats:
    return rotation[0].transform(z) if rotation else z


def _backpropagation(z: Floats, codes: Ints, groups: Ints, seed: int) -> Any:
    """One hidden layer. It takes no class weights, so the smaller classes are repeated."""
    counts = np.bincount(codes)
    rows = np.concatenate(
        [np.resize(np.flatnonzero(codes == code), counts.max()) for code in np.unique(codes)]
    )
    network = MLPClassifier((32,), "tanh", solver="lbfgs", alpha=1.0, random_state=seed)
    rotation = _rotation(z)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        network.fit(_rotated(rotation, z)[rows], codes[rows])
    return make_pipeline(*rotation, network)


def _svm(z: Floats, codes: Ints, groups: Ints, seed: int) -> Any:
    """Linear or Gaussian, whichever does better on inner folds."""
    rotation, svm = _rotation(z), SVC(kernel="linear", class_weight="balanced")
    inputs = _rotated(rotation, z)
    folds = outer_folds(codes, groups, 3, np.random.default_rng(seed))
    if np.all(folds >= 0):
        some = np.random.default_rng(seed).permutation(len(z))[:_MOST_FOR_SEARCH]
        splits = [(some[folds[some] != k], some[folds[some] == k]) for k in np.unique(folds)]
        grid = [
            {"kernel": ["linear"], "C": [min(1.0, 10 / z.shape[1])]},
            {"kernel": ["rbf"], "C": [1.0, 10.0], "gamma": [1 / z.shape[1]]},
        ]
        search = GridSearchCV(svm, grid, scoring=_score, cv=splits, refit=False)
        svm.set_params(**search.fit(inputs, codes).best_params_)
    return make_pipeline(*rotation, svm.fit(inputs, codes))


def _score(estimator: Any, z: Floats, codes: Ints) -> float:
    return balanced_accuracy(codes, estimator.predict(z))


BASELINES: dict[str, Baseline] = {
    "ELM": _elm,
    "RBF": _rbf_network,
    "BP": _backpropagation,
    "SVM": _svm,
}
