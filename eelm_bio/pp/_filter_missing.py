"""`pp.filter_missing`: keep the features with enough valid values."""

from typing import Any

import numpy as np
from anndata import AnnData

from eelm_bio._core.design import label_codes
from eelm_bio._core.differential.groups import as_groups
from eelm_bio._core.selection import with_enough_values
from eelm_bio._runtime.messages import option
from eelm_bio._slots.lookup import check_anndata, column, copied
from eelm_bio._slots.values import measured_values


def filter_missing(
    adata: AnnData,
    min_valid: float = 2,
    groupby: str | None = None,
    *,
    mode: str = "any",
    layer: str | None = None,
    scale: str = "auto",
    missing_values: Any = np.nan,
    copy: bool = False,
) -> AnnData | None:
    """Drop the features that have too few measured values.

    With `groupby`, a feature stays if one group has enough of them, so one that is off in the
    other groups is kept. Filled cells are not valid values.

    Parameters
    ----------
    adata
        Samples by features.
    min_valid
        The number of values that a feature needs or, if below 1, the share of the samples.
    groupby
        The column of `obs` with the groups. Samples without a value there do not count. By default,
        and with a measurement such as age, all samples are one group.
    mode
        ``"any"``: in at least one group. ``"all"``: in each group.
    layer
        The values to count. By default `X`.
    scale, missing_values
        What the numbers are, as for :func:`~eelm_bio.tl.differential_test`. The zeros of counts are
        valid values.
    copy
        Return a filtered copy, and leave `adata` as it is.

    Returns
    -------
    With ``copy=False``, None.

    ``uns["filter_missing"]``
        The rule, with ``n_before`` and ``n_removed``.

    Examples
    --------
    >>> import anndata, numpy as np, eelm_bio as eb
    >>> adata = anndata.AnnData(np.array([[1, 2], [3, np.nan], [np.nan, 4], [np.nan, np.nan]]))
    >>> adata.obs["condition"] = ["a", "a", "b", "b"]
    >>> eb.pp.filter_missing(adata, min_valid=2, groupby="condition")
    >>> adata.var_names.tolist()
    ['0']
    """
    check_anndata(adata, "filterMissing() in R")
    if adata.isbacked and not copy:
        raise ValueError(
            f"A backed AnnData cannot lose features in place. Pass {option('copy', True)}."
        )
    labels = None if groupby is None else as_groups(column(adata.obs, groupby, "obs"))
    groups = None if labels is None else label_codes(labels)
    values, value_type = measured_values(adata, layer, scale=scale, missing_values=missing_values)
    if value_type.zeros_in_doubt:
        value_type.require_certainty()
    kept = with_enough_values(np.isfinite(values), groups, min_valid, mode)

    if copy:
        adata = copied(adata[:, kept])
    else:
        adata._inplace_subset_var(kept)
    rule = {"min_valid": min_valid, "mode": mode} | ({} if labels is None else {"groupby": groupby})
    adata.uns["filter_missing"] = rule | {"n_before": len(kept), "n_removed": int(np.sum(~kept))}
    return adata if copy else None
