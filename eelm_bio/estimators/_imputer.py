"""`EELMImputer`: the imputer as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from eelm_bio._core.arrays import Seed, as_floats, as_seed
from eelm_bio._core.impute import Options, Request, fill_new_samples, fit_and_fill
from eelm_bio._core.impute.options import Bounds
from eelm_bio._core.selection import as_selection
from eelm_bio._core.values import ValueType

from ._matrix import refuse_anndata


class EELMImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill gaps with an ensemble of extreme learning machines.

    `fit_transform` gives the values of :func:`eelm_bio.pp.eelm_impute`. `transform` fills each new
    sample from the training samples alone, so a pipeline does not leak. No column is ever dropped:
    one that had no value in training keeps its gaps. New samples are taken to have the scale and
    the missing-value markers of the training samples. A fitted imputer holds the training data, and
    its pickle is not promised to load in another version of this package.

    Parameters
    ----------
    method, n_neighbors, subspace_size, n_models, n_hidden, ridge, missing_values
        As in :func:`eelm_bio.pp.eelm_impute`.
    missingness, scale, bounds, max_missing, n_jobs
        Likewise.
    random_state
        The seed of every draw.

    Attributes
    ----------
    report_
        What :func:`eelm_bio.pp.eelm_impute` puts in ``uns``.

    Examples
    --------
    >>> import eelm_bio as eb
    >>> x = eb.datasets.srbct().X
    >>> bool(np.isnan(eb.EELMImputer().fit(x[:50]).transform(x[50:])).any())
    False
    """

    def __init__(
        self,
        *,
        method: str = Options.method,
        n_neighbors: int = Options.n_neighbors,
        subspace_size: int = Options.subspace_size,
        n_models: int = Options.n_models,
        n_hidden: int = Options.n_hidden,
        ridge: float = Options.ridge,
        missing_values: Any = Options.missing_values,
        missingness: str = Options.missingness,
        scale: str = Options.scale,
        bounds: Bounds = Options.bounds,
        max_missing: float = Options.max_missing,
        random_state: Seed = Options.seed,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.n_neighbors = n_neighbors
        self.subspace_size = subspace_size
        self.n_models = n_models
        self.n_hidden = n_hidden
        self.ridge = ridge
        self.missing_values = missing_values
        self.missingness = missingness
        self.scale = scale
        self.bounds = bounds
        self.max_missing = max_missing
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, mask_obs: Any = None) -> Self:
        """Learn from `X`, samples by features; only from the samples where `mask_obs` is True."""
        self.fit_transform(X, mask_obs=mask_obs)
        return self

    def fit_transform(self, X: Any, y: Any = None, mask_obs: Any = None) -> Any:
        """Learn from `X` and fill its gaps. Samples where `mask_obs` is False stay as they are."""
        params = self.get_params()
        n_jobs, seed = params.pop("n_jobs"), as_seed(params.pop("random_state"))
        X = self._validated(X, reset=True)
        options, names = Options(**params, seed=seed), getattr(self, "feature_names_in_", None)
        samples = None if mask_obs is None else as_selection(mask_obs, X.shape[0], "obs")
        value_type = ValueType.of(
            X, scale=self.scale, missing_values=self.missing_values, samples=samples
        )
        request = Request(options, value_type, feature_names=names, use_samples=samples)
        result, self.model_ = fit_and_fill(X, request, n_jobs, keep_groups=True)
        self.report_ = result.report
        return result.values

    def transform(self, X: Any) -> Any:
        """Fill the gaps of new samples."""
        check_is_fitted(self, "model_")
        return fill_new_samples(self.model_, self._validated(X, reset=False), self.n_jobs)

    def _validated(self, X: Any, reset: bool) -> Any:
        refuse_anndata(self, X, "pp.eelm_impute")
        return validate_data(
            self,
            as_floats(X) if np.ma.isMaskedArray(X) else X,
            reset=reset,
            accept_sparse=("csr", "csc"),
            dtype=(np.float64, np.float32),
            ensure_all_finite=False,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
