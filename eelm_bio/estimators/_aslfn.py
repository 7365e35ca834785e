"""`ASLFNClassifier`: the classifier as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from eelm_bio._core.arrays import Floats, Seed, as_floats, as_seed
from eelm_bio._core.classify import Prediction
from eelm_bio._core.classify.predict import match_inputs, new_value_type, predict
from eelm_bio._core.classify.study import Study
from eelm_bio._core.classify.train import DEFAULT_ALPHA, ClassifierOptions, Priors, fit
from eelm_bio._core.matching import joined_by_name
from eelm_bio._core.values import ValueType

from ._matrix import refuse_anndata

_MATRIX = {
    "accept_sparse": "csr",
    "dtype": (np.float64, np.float32),
    "ensure_all_finite": False,  # An infinity may mark gaps. The core names any other.
}


class ASLFNClassifier(ClassifierMixin, BaseEstimator):
    """Adaptive single-hidden-layer network, with calibrated probabilities.

    It scales its inputs, and both fills their gaps (NaN) and learns from them. This is the model of
    :func:`eelm_bio.tl.aslfn_classify`, without the outer cross-validation.

    Parameters
    ----------
    max_features, method, alpha, n_hidden, priors, scale, missing_values, n_jobs
        As in :func:`eelm_bio.tl.aslfn_classify`.
    new_cohort, check_scale
        As in :func:`eelm_bio.tl.aslfn_predict`. `predict` can also be given `new_cohort` itself.
    random_state
        The seed of the hidden nodes and the inner folds.

    Attributes
    ----------
    classes_
        The labels, sorted.
    gamma_, pvalues_, selected_
        Per feature: gamma, its p-value, and whether it passes the filter or is in the signature.
    by_gaps_
        Per feature: whether the classes differ in how often it is detected.
    signature_
        With `max_features`, the positions of the features in the order chosen. A DataFrame of new
        samples needs only those columns.
    n_hidden_
        The number of hidden nodes.
    model_
        The model, for :func:`eelm_bio.io.save_model` and :func:`eelm_bio.tl.aslfn_predict`.

    Examples
    --------
    >>> import eelm_bio as eb
    >>> adata = eb.datasets.srbct()
    >>> x, y = adata.X, adata.obs["label"].to_numpy()
    >>> eb.ASLFNClassifier().fit(x[::2], y[::2]).score(x[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        max_features: int | None = None,
        method: str = "auto",
        alpha: float = DEFAULT_ALPHA,
        n_hidden: int | None = None,
        priors: Priors = None,
        scale: str = "auto",
        missing_values: Any = np.nan,
        new_cohort: bool = False,
        check_scale: bool = True,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.max_features = max_features
        self.method = method
        self.alpha = alpha
        self.n_hidden = n_hidden
        self.priors = priors
        self.scale = scale
        self.missing_values = missing_values
        self.new_cohort = new_cohort
        self.check_scale = check_scale
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None, batch_key: Any = None) -> Self:
        """Train on samples by features.

        Gamma follows the order of `y` if that is an ordered categorical. `groups` gives each
        sample's patient, so that repeated samples do not make the probabilities overconfident.
        `batch_key` gives each sample's batch, so that the classes are learnt within batches.
        A Series is joined to the rows of a DataFrame by name, where both have names.
        """
        options = ClassifierOptions(
            method=self.method,
            alpha=self.alpha,
            n_hidden=self.n_hidden,
            priors=self.priors,
            max_features=self.max_features,
            seed=as_seed(self.random_state),
        )
        refuse_anndata(self, X, "tl.aslfn_classify")
        samples = X.index if isinstance(X, pd.DataFrame) else None
        y, groups = joined_by_name(y, samples, "y"), joined_by_name(groups, samples, "groups")
        batches = joined_by_name(batch_key, samples, "batch_key")
        is_categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        X, checked = validate_data(self, X, y, **_MATRIX)
        check_classification_targets(checked)
        check_consistent_length(checked, groups, batches)
        x, labels = as_floats(X), pd.Categorical(y if is_categorical else checked)
        study = Study.of(
            x,
            ValueType.of(x, scale=self.scale, missing_values=self.missing_values),
            labels.codes,
            labels.categories,
            ordered=bool(labels.ordered),
            label_name="y",
            feature_names=getattr(self, "feature_names_in_", None),
            sample_names=samples,
            groups=groups,
            batches=batches,
        )
        self.model_, markers = fit(study, options, self.n_jobs)
        # scikit-learn wants the classes sorted. The model has them in a categorical's own order.
        known = study.codes >= 0
        self.classes_, first = np.unique(checked[known], return_index=True)
        self._model_codes = study.codes[known][first]
        self.gamma_, self.pvalues_ = markers.association.strongest()
        self.selected_, self.n_hidden_ = self.model_.selected_features(), len(self.model_.node_bias)
        self.by_gaps_ = markers.by_gaps
        self.signature_ = None if self.max_features is None else self.model_.inputs
        return self

    def predict_proba(self, X: Any, *, new_cohort: bool | None = None) -> Floats:
        """Samples by `classes_`."""
        return self._predict(X, new_cohort).proba[:, self._model_codes]

    def predict(self, X: Any, *, new_cohort: bool | None = None) -> np.ndarray:
        """The most probable class of each sample."""
        codes = self.predict_proba(X, new_cohort=new_cohort).argmax(axis=1)
        return self.classes_[codes]

    def typicality(self, X: Any, *, new_cohort: bool | None = None) -> Floats:
        """For each sample, a p-value for "it is like the class that it is called as"."""
        return self._predict(X, new_cohort).typicality

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Series are joined to the rows of a DataFrame as in `fit`."""
        samples = X.index if isinstance(X, pd.DataFrame) else None
        weights = joined_by_name(sample_weight, samples, "sample_weight")
        return super().score(X, joined_by_name(y, samples, "y"), weights)

    def _predict(self, X: Any, new_cohort: bool | None) -> Prediction:
        check_is_fitted(self)
        refuse_anndata(self, X, "tl.aslfn_predict")
        model, samples = self.model_, X.index if isinstance(X, pd.DataFrame) else None
        names: Any = getattr(self, "feature_names_in_", None)
        by_name = self.signature_ is not None and names is not None and samples is not None
        if by_name and X.columns.is_unique and set(names[self.signature_]) <= set(X.columns):
            X = X.reindex(columns=names)
        x = as_floats(validate_data(self, X, reset=False, **_MATRIX))
        new_cohort = self.new_cohort if new_cohort is None else new_cohort
        return predict(
            model,
            x,
            match_inputs(model, model.features),
            new_value_type(model, x, self.missing_values, {}, new_cohort),
            samples,
            new_cohort=new_cohort,
            check_scale=self.check_scale,
        )[0]
