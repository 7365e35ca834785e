"""Where the classifier reads labels from an AnnData, and where it writes its results."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.arrays import Bools, Floats, Ints, as_floats
from eelm_bio._core.classify import Classification, ClassifierModel, Prediction
from eelm_bio._core.classify.model import Representation
from eelm_bio._core.classify.predict import new_value_type
from eelm_bio._core.classify.study import Study
from eelm_bio._core.classify.typicality import are_unreliable
from eelm_bio._core.matching import joined_by_name
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.messages import listing, option, term

from .filled import measured_matrix
from .lookup import column, feature_mask, loaded, sample_mask
from .values import measured_values, record_of

FEATURE_COLUMNS = ("gamma", "pvalue", "selected", "frequency", "by_gaps")
_OF_EXPLAINING = ("_runner_up", "_baseline", "_reasons")
_OBS_SUFFIXES = (
    *("", "_confidence", "_typicality", "_unstable", "_outlier", "_n_missing", "_fold"),
    *_OF_EXPLAINING,
)


@dataclass(frozen=True)
class Source:
    """The part of an AnnData that the classifier reads, and how its results go back."""

    data: AnnData  # The user's own, or else one whose `X` is the representation.
    layer: str | None
    rep: str | None
    used: Bools  # The samples.

    @classmethod
    def of(cls, adata: AnnData, layer: str | None, use_rep: str | None, mask_obs: Any) -> Self:
        used = sample_mask(adata, mask_obs)
        used = np.ones(adata.n_obs, bool) if used is None else used
        if use_rep is None or (use_rep == "X" and "X" not in adata.obsm):
            return cls(adata, layer, None, used)
        if layer is not None:
            raise ValueError(f"Pass {option('layer')} or {option('use_rep')}, not both.")
        if use_rep not in adata.obsm:
            raise KeyError(
                f"There is no representation {use_rep!r} in obsm, which has: "
                f"{listing(adata.obsm, 20)}. A model of one needs new samples in the same space."
            )
        matrix = loaded(adata.obsm[use_rep])
        x = as_floats(matrix).reshape(adata.n_obs, -1)
        numbered = [f"{use_rep}_{at + 1}" for at in range(x.shape[1])]
        var = pd.DataFrame(index=list(map(str, getattr(matrix, "columns", numbered))))
        uns = {"pca": adata.uns["pca"]} if use_rep == "X_pca" and "pca" in adata.uns else {}
        return cls(AnnData(x, loaded(adata.obs).copy(), var, uns), None, use_rep, used)

    @property
    def sample_names(self) -> pd.Index:
        return self.data.obs_names[self.used]

    @property
    def representation(self) -> Representation:
        if self.rep is None:
            return Representation()
        variance = self.data.uns.get("pca", {}).get("variance", ())
        return Representation(np.array([self.rep]), np.array(variance, float))

    def values(self) -> Floats:
        """Of the samples that are used, with NaN at every fill, and any markers still in place."""
        return self.of_used(measured_matrix(self.data, self.layer))

    def of_used(self, values: Any) -> Any:
        return values if values is None or self.used.all() else values[self.used]

    def labels(self, given: Any, argument: str) -> pd.Series | None:
        return self.of_used(sample_labels(self.data, given, argument))

    def for_all(self, values: np.ndarray, elsewhere: Any) -> np.ndarray:
        """One row for each sample that was used as one for each sample."""
        if self.used.all():
            return values
        whole = np.full((len(self.used), *values.shape[1:]), elsewhere, values.dtype)
        whole[self.used] = values
        return whole


def read_study(
    source: Source,
    label_key: str,
    *,
    groups: Any,
    batch_key: Any,
    mask_var: Any,
    scale: str,
    missing_values: Any,
) -> tuple[Study, ValueType]:
    """The measured values and their labels. Blank text is how a spreadsheet says "unknown"."""
    adata = source.data
    labels = pd.Categorical(source.of_used(column(adata.obs, label_key, "obs")))
    blank = [name for name in labels.categories if isinstance(name, str) and not name.strip()]
    labels, use = labels.remove_categories(blank), feature_mask(adata, mask_var)
    x, value_type = measured_values(
        adata,
        source.layer,
        scale=scale,
        missing_values=missing_values,
        samples=None if source.used.all() else source.used,
        features=use,
    )
    study = Study.of(
        source.of_used(x),
        value_type,
        labels.codes,
        labels.categories,
        ordered=bool(labels.ordered),
        label_name=label_key,
        feature_names=adata.var_names,
        sample_names=source.sample_names,
        groups=source.labels(groups, "groups"),
        batches=source.labels(batch_key, "batch_key"),
        use=use,
    )
    return study, value_type


def read_new_samples(
    source: Source, model: ClassifierModel, missing_values: Any, new_cohort: bool
) -> tuple[Floats, ValueType]:
    """The measured values, with their markers still in place, and what they are to this model."""
    ours, theirs = model.representation.rep_variance, source.representation.rep_variance
    if len(ours) and len(theirs) and not (len(ours) == len(theirs) and np.allclose(ours, theirs)):
        raise ValueError(
            f"obsm[{source.rep!r}] is from another PCA than the model's, so its components mean "
            "other things. Project the samples on the training data's, as `scanpy.tl.ingest` "
            "does, and delete their own uns['pca']. Or train on the features themselves."
        )
    x = source.values()
    return x, new_value_type(model, x, missing_values, record_of(source.data), new_cohort)


def sample_labels(adata: AnnData, given: Any, argument: str) -> pd.Series | None:
    """A column of `obs`, a Series with the samples' names, or one value per sample."""
    if given is None:
        return None
    if isinstance(given, str):
        return column(adata.obs, given, "obs")
    labels = joined_by_name(pd.Series(given), adata.obs_names, argument)
    if len(labels) != adata.n_obs:
        raise ValueError(
            f"{option(argument)} must name a column of {term('obs')}, or give one value for each "
            f"of the {adata.n_obs} samples, not {len(labels)}."
        )
    return labels


def check_not_overwritten(key: str, *columns: object) -> None:
    written = [key + suffix for suffix in _OBS_SUFFIXES]
    for name in columns:
        if isinstance(name, str) and name in written:
            raise ValueError(
                f"The result would overwrite obs[{name!r}]. Pass another {option('key_added')}."
            )


def storable(value: Any) -> Any:
    """With text arrays as objects, which every version of anndata writes and reads back alike."""
    if isinstance(value, dict):
        return {key: storable(item) for key, item in value.items()}
    is_text = isinstance(value, np.ndarray) and value.dtype.kind == "U"
    return value.astype(object) if is_text else value


def write_prediction(
    adata: AnnData,
    key: str,
    source: Source,
    prediction: Prediction,
    classes: np.ndarray,
    *,
    explain: bool,
    ordered: bool = False,
) -> None:
    """Samples that were not used get no class. What an earlier run left is dropped."""
    categories = pd.Index(storable(classes), dtype=object if classes.dtype.kind == "U" else None)
    stale = [key + suffix for suffix in ("_fold", *_OF_EXPLAINING) if key + suffix in adata.obs]
    if stale or adata.is_view:  # A view becomes an AnnData of its own here.
        adata.obs = adata.obs.drop(columns=stale)
    obs, for_all = adata.obs, source.for_all
    for matrices in (adata.layers, adata.obsm):
        matrices.pop(f"{key}_contribution", None)

    def as_classes(codes: Ints) -> pd.Categorical:
        return pd.Categorical.from_codes(for_all(codes, -1), categories, ordered=ordered)

    obs[key] = as_classes(prediction.codes)
    obs[f"{key}_confidence"] = for_all(prediction.proba.max(axis=1), np.nan)
    obs[f"{key}_typicality"] = for_all(prediction.typicality, np.nan)
    obs[f"{key}_unstable"] = for_all(prediction.unstable, False)
    obs[f"{key}_outlier"] = for_all(prediction.outlier, False)
    obs[f"{key}_n_missing"] = for_all(prediction.n_missing, 0)
    adata.obsm[f"{key}_proba"] = for_all(prediction.proba, np.nan)
    if explain and (why := prediction.explanation):
        reasons = [
            "; ".join(f"{name} {finding} ({part:+.2g})" for name, finding, part in each)
            for each in why.reasons(source.data.var_names.to_numpy())
        ]
        obs[f"{key}_runner_up"] = as_classes(why.runner_up)
        obs[f"{key}_baseline"] = for_all(why.baseline, np.nan)
        obs[f"{key}_reasons"] = for_all(np.array(reasons, object), "")
        matrices = adata.layers if source.rep is None else adata.obsm
        matrices[f"{key}_contribution"] = for_all(why.contribution, np.nan)


def write_features(adata: AnnData, key: str, source: Source, result: Classification) -> None:
    """The dimensions of a representation are no rows of `var`, so they go into `uns[key]`."""
    columns = {name: getattr(result, name) for name in FEATURE_COLUMNS}
    by_class = {"gamma": result.class_gamma, "pvalue": result.class_pvalue}
    if source.rep is None:
        for name, values in columns.items():
            adata.var[f"{key}_{name}"] = values
        adata.varm.update({f"{key}_{name}": values for name, values in by_class.items()})
        return
    adata.uns[key]["rep"] = {"features": pd.DataFrame(columns, source.data.var_names), **by_class}
    adata.var = adata.var.drop(columns=[f"{key}_{name}" for name in columns], errors="ignore")
    for name in by_class:
        adata.varm.pop(f"{key}_{name}", None)


def feature_table(adata: AnnData, key: str) -> pd.DataFrame:
    """What `write_features` wrote for each feature, under its names in `var`."""
    if "rep" in adata.uns[key]:
        return adata.uns[key]["rep"]["features"].add_prefix(f"{key}_")
    return adata.var[[f"{key}_{name}" for name in FEATURE_COLUMNS]]


def given_classes(adata: AnnData, key: str) -> pd.Series:
    """The calls, but none for a sample that is atypical of its class or an outlier."""
    obs = adata.obs
    return obs[key].mask(are_unreliable(obs[f"{key}_typicality"], obs[f"{key}_outlier"]))
