"""Plots of the gaps, and of what `pp.eelm_impute` put in them."""

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from eelm_bio._core.arrays import Floats
from eelm_bio._core.values import Scale, ValueType, signed_features
from eelm_bio._report.draw import gaps
from eelm_bio._report.draw.names import title
from eelm_bio._report.labels import feature_labels
from eelm_bio._runtime.messages import listing
from eelm_bio._slots.filled import error_bars, filled_cells, report_of
from eelm_bio._slots.lookup import check_anndata, feature_mask

from ._axes import documented, render
from ._data import completed_cells, find_features, groups, measured_cells, shown_type


@documented
def gap_pattern(
    adata: AnnData,
    groupby: str | None = None,
    *,
    layer: str | None = None,
    missing_values: Any = np.nan,
    show: bool | None = None,
    ax: Axes | None = None,
) -> Axes | None:
    """Map the gaps, with samples as rows and features in the order of their mean.

    Parameters
    ----------
    adata
        Samples by features, before or after imputation.
    groupby
        A column of `obs` by which to gather the samples, such as the batch.
    layer
        The layer to use instead of `X`.
    missing_values
        As in :func:`~eelm_bio.pp.eelm_impute`.
    """
    values, _ = _measured(adata, layer, missing_values)
    codes, names = None, [*map(str, adata.obs_names)]
    if groupby is not None:
        codes, names = groups(adata, groupby)
        values, codes = values[np.argsort(codes, kind="stable")], np.sort(codes)
    return render(lambda ax: gaps.pattern(ax, values, codes, names), show, ax, (5.6, 3.4))


@documented
def gaps_by_intensity(
    adata: AnnData,
    *,
    layer: str | None = None,
    missing_values: Any = np.nan,
    show: bool | None = None,
    ax: Axes | None = None,
) -> Axes | None:
    """Plot each feature's share of gaps against its mean: a falling trend is a detection limit.

    Parameters
    ----------
    adata
        Samples by features, before or after imputation.
    layer
        The layer to use instead of `X`.
    missing_values
        As in :func:`~eelm_bio.pp.eelm_impute`.
    """
    values, scale = _measured(adata, layer, missing_values)
    return render(lambda ax: gaps.by_intensity(ax, values, gaps.value_label(scale)), show, ax)


@documented
def filled_values(
    adata: AnnData, *, key: str = "eelm", show: bool | None = None, ax: Axes | None = None
) -> Axes | None:
    """Set the histogram of the filled values against that of the observed ones.

    Parameters
    ----------
    adata
        The result of :func:`~eelm_bio.pp.eelm_impute`.
    key
        Its `key_added`.
    """
    layer, value_type = _imputation(adata, key)
    completed, filled = completed_cells(adata, layer, value_type)
    completed, unit = value_type.working.in_log2(completed), gaps.value_label(value_type.working)
    return render(lambda ax: gaps.distributions(ax, completed, filled, unit), show, ax)


@documented
def filled_feature(
    adata: AnnData,
    feature: str,
    groupby: str | None = None,
    *,
    key: str = "eelm",
    gene_symbols: str | bool | None = None,
    show: bool | None = None,
    ax: Axes | None = None,
) -> Axes | None:
    """Plot one feature's observed values, and its filled ones with their 90% intervals.

    Parameters
    ----------
    adata
        The result of :func:`~eelm_bio.pp.eelm_impute`.
    feature
        Its identifier or gene symbol.
    groupby
        A column of `obs` by which to gather the samples.
    key
        The imputation's `key_added`.
    gene_symbols
        The column of `var` with the symbols. A usual one is found by itself.
    """
    layer, value_type = _imputation(adata, key)
    found = find_features(adata.var, [feature], gene_symbols)
    if len(found) > 1:
        raise KeyError(
            f"{len(found)} features are named {feature!r}. Name one by an identifier that "
            f"var_names has once. Theirs are {listing(adata.var_names[found])}."
        )
    values, filled = completed_cells(adata, layer, value_type)
    values, filled = values[:, found], filled[:, found]
    scale = Scale() if signed_features(values)[0] else value_type.working
    sd = error_bars(adata, layer)
    sd = np.full(values.shape, np.nan) if sd is None else sd[:, found]
    with np.errstate(divide="ignore", invalid="ignore"):
        sd = scale.sd_forward(values, sd) / (np.log(2) if scale.kind == "log" else 1)
    values, (codes, names) = scale.in_log2(values), groups(adata, groupby)
    (label,) = feature_labels(adata.var.iloc[found], gene_symbols)

    def draw(ax: Axes) -> None:
        gaps.one_feature(
            ax, values[:, 0], filled[:, 0], sd[:, 0], codes, names, gaps.value_label(scale)
        )
        title(ax, label)

    return render(draw, show, ax, (4.6, 2.8))


def _measured(adata: AnnData, layer: str | None, missing_values: Any) -> tuple[Floats, Scale]:
    """The measured values of all but decoys and contaminants, and the scale that they are on."""
    check_anndata(adata)
    value_type = shown_type(adata, layer, missing_values=missing_values)
    values = measured_cells(adata, layer, value_type)[:, feature_mask(adata, None)]
    return value_type.working.in_log2(values), value_type.working


def _imputation(adata: AnnData, key: str) -> tuple[str | None, ValueType]:
    """The layer with the completed values, and their type as they are now."""
    check_anndata(adata)
    filled_cells(adata, key)
    # From an ExpressionSet or a table, the completed matrix comes back as X.
    layer = key if key in adata.layers else None
    asked = report_of(adata, key).get("params", {}).get("scale", "auto")
    unchanged = error_bars(adata, layer) is not None
    return layer, shown_type(adata, layer, scale=asked if unchanged else "auto")
