"""`ELMRegressor` and `ELMClassifier`: the traditional extreme learning machine."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from eelm_bio._core.arrays import Floats, Seed, as_seed
from eelm_bio._core.elm import Machine
from eelm_bio._runtime.messages import check_count, option

from ._matrix import refuse_anndata

# Each node is one random view of the inputs, so many inputs need many.
_NODES_PER_FEATURE, _FEWEST_NODES, _MOST_NODES = 10, 100, 2000


class _ELM(BaseEstimator):
    machine_: Machine

    def __init__(
        self, n_hidden: int | None = None, *, ridge: float | None = None, random_state: Seed = 0
    ) -> None:
        self.n_hidden = n_hidden
        self.ridge = ridge
        self.random_state = random_state

    def _train(self, x: Floats, targets: Floats, weights: Floats) -> None:
        n_hidden, ridge = self.n_hidden, self.ridge
        if n_hidden is None:
            n_hidden = min(max(_NODES_PER_FEATURE * x.shape[1], _FEWEST_NODES), _MOST_NODES)
        check_count("n_hidden", n_hidden, 1)
        if ridge is not None and not (isinstance(ridge, Real) and 0 <= ridge < np.inf):
            raise ValueError(f"{option('ridge', ridge)} must be a number, 0 or more, or None.")
        seed = as_seed(self.random_state)
        self.machine_ = Machine.fit(x, targets, weights, n_hidden, ridge, seed)

    def _outputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        refuse_anndata(self, X)
        return self.machine_(validate_data(self, X, reset=False, dtype=np.float64))


class ELMRegressor(MultiOutputMixin, RegressorMixin, _ELM):
    """Extreme learning machine: random sigmoid nodes, and output weights by least squares.

    Inputs are scaled to -1..1, and the nodes' weights and biases are uniform in -1..1. Past 25
    inputs the weights narrow, so that the sigmoids do not saturate.

    Parameters
    ----------
    n_hidden
        The number of hidden nodes. By default ten for each feature, from 100 to 2,000.
    ridge
        The penalty on the output weights. By default each target gets the one with the least
        leave-one-out error. 0 gives the literal pseudo-inverse, which can be wildly off when there
        are about as many samples as nodes.
    random_state
        The seed of the hidden nodes.

    Examples
    --------
    >>> x = np.linspace(-2, 2, 200)[:, None]
    >>> ELMRegressor().fit(x, x[:, 0] ** 2).score(x, x[:, 0] ** 2) > 0.99
    True
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train on samples by features, for one target or several."""
        refuse_anndata(self, X)
        X, y = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        self._target_shape = y.shape[1:]
        self._train(X, y.reshape(len(y), -1).astype(float), np.ones(len(y)))
        return self

    def predict(self, X: Any) -> Floats:
        """One value per sample, or one row if there are several targets."""
        return self._outputs(X).reshape(-1, *self._target_shape)


class ELMClassifier(ClassifierMixin, _ELM):
    """An :class:`ELMRegressor` with one output per class. The largest output wins.

    Parameters
    ----------
    n_hidden, ridge, random_state
        As in :class:`ELMRegressor`, but with fixed defaults.
    class_weight
        ``"balanced"`` to make every class count the same, or a weight for each label.
    """

    def __init__(
        self,
        n_hidden: int = 1000,
        *,
        ridge: float = 0.01,
        class_weight: Any = None,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(n_hidden, ridge=ridge, random_state=random_state)
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any) -> Self:
        """Train on samples by features."""
        refuse_anndata(self, X)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        targets = 2 * np.eye(len(self.classes_))[codes] - 1
        self._train(X, targets, compute_sample_weight(self.class_weight, y))
        return self

    def decision_function(self, X: Any) -> Floats:
        """Samples by `classes_`; with two classes, the second one's output alone."""
        outputs = self._outputs(X)
        return outputs[:, 1] if len(self.classes_) == 2 else outputs

    def predict(self, X: Any) -> np.ndarray:
        """The class of each sample."""
        codes = self._outputs(X).argmax(axis=1)
        return self.classes_[codes]
