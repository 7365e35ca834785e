"""`pp.normalize_samples`: take each sample's loading out of its values."""

from typing import Any

import numpy as np
from anndata import AnnData
from scipy.sparse import issparse

from eelm_bio._core.design import label_codes
from eelm_bio._core.differential.groups import as_groups
from eelm_bio._core.differential.normalize import normalized, offsets_step
from eelm_bio._core.differential.terms import sample_column
from eelm_bio._core.values import as_markers
from eelm_bio._runtime.messages import option
from eelm_bio._slots.filled import filled_in
from eelm_bio._slots.lookup import (
    check_anndata,
    copied,
    dense_matrix,
    feature_mask,
    layer_or_x,
    loaded,
    sample_mask,
    stored_matrix,
)
from eelm_bio._slots.values import measured_values, remember


def normalize_samples(
    adata: AnnData,
    groupby: str | None = None,
    *,
    group_shift: str = "auto",
    layer: str | None = None,
    scale: str = "auto",
    missing_values: Any = np.nan,
    mask_obs: Any = None,
    mask_var: Any = None,
    copy: bool = False,
) -> AnnData | None:
    """Normalise the samples, as if the same amount of each had been loaded.

    Each sample gets one factor, or one offset if the values are logs. These are set so that the
    steady features agree, and a large minority that changes in one direction does not move them.
    Where most do, as in a pull-down, the enrichment is kept.

    Gaps stay gaps. :func:`~eelm_bio.tl.differential_test` does this by itself; use this function
    before filling, plotting or exporting. It corrects neither batches nor drift.

    Parameters
    ----------
    adata
        Samples by features.
    groupby
        The column of `obs` with the groups, such as baits and controls. Baits and controls
        that it does not tell apart are found by the samples' likeness.
    group_shift
        What to do where one group is higher throughout. ``"auto"`` removes that if it is loading,
        keeps it if it is enrichment, and stops if the data cannot tell. ``"keep"`` normalises
        only within the groups of `groupby` and such sets, and ``"remove"`` takes it for loading.
    layer
        The values to change. By default `X`. Filled cells move with their sample, but do not count.
    scale
        ``"log"`` and ``"counts"`` divide by a factor, and ``"linear"`` subtracts an offset.
    missing_values
        Numbers that stand for a gap besides NaN. They stay as they are.
    mask_obs
        The samples to normalise. Others, such as blanks, stay as they are.
    mask_var
        The features to go by, such as known standards. By default all but decoys and contaminants.
        All features are changed.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    With ``copy=False``, None. The values keep their units.

    ``obs["loading"]``
        The offset that was taken out; log2 of the factor for intensities and counts.
    ``uns["normalize_samples"]``
        The ``scale`` that was used, and the ``step`` in words.

    Examples
    --------
    >>> import eelm_bio as eb
    >>> adata = eb.datasets.srbct()
    >>> adata.X[0] += 2
    >>> eb.pp.normalize_samples(adata)
    >>> round(float(adata.obs["loading"].iloc[0]))
    2
    """
    check_anndata(adata, "normalizeSamples() in R")
    if adata.isbacked and not copy:
        raise ValueError(
            f"A backed AnnData would have its file changed. Pass {option('copy', True)}."
        )
    layer, samples = layer_or_x(adata, layer), sample_mask(adata, mask_obs)
    measured, value_type = measured_values(
        adata, layer, scale=scale, missing_values=missing_values, samples=samples
    )
    value_type.require_certainty()
    values, stored = dense_matrix(adata, layer), stored_matrix(adata, layer)
    gaps = np.isnan(measured) & ~filled_in(adata, layer)
    labels = None if groupby is None else as_groups(sample_column(loaded(adata.obs), groupby))
    groups = None if labels is None else label_codes(labels)
    result, offsets = normalized(
        np.where(gaps, np.nan, values),
        measured,
        value_type,
        samples,
        feature_mask(adata, mask_var),
        groups,
        group_shift,
    )
    result = np.where(gaps, values, result)

    adata = copied(adata) if copy else adata
    if adata.is_view:  # Assigning to a view's X would write into its parent.
        adata._init_as_actual(adata.copy())
    result = type(stored)(result) if issparse(stored) else result
    if layer is None:
        adata.X = result
    else:
        adata.layers[layer] = result
    adata.obs["loading"] = offsets.per_sample
    adata.uns["normalize_samples"] = {"scale": value_type.scale, "step": offsets_step(offsets)}
    if not as_markers(missing_values):  # Those were named for this step, and stay in the matrix.
        remember(adata, value_type)
    return adata if copy else None
