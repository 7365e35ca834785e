"""Plots of the samples, before or after their gaps were filled."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._core.samples import principal_components, similar_together, z_scores
from eelm_bio._report.draw import heatmap as maps
from eelm_bio._report.draw import samples
from eelm_bio._report.draw.gaps import value_label
from eelm_bio._report.labels import feature_labels, group_codes
from eelm_bio._runtime.messages import check_count, listing, option
from eelm_bio._slots.filled import default_layer
from eelm_bio._slots.lookup import check_anndata, feature_mask

from ._axes import documented, render
from ._data import completed_cells, find_features, groups, shown_type

_MOST_COLOURS = 30


@documented
def pca(
    adata: AnnData,
    *,
    color: str | None = None,
    components: tuple[int, int] = (1, 2),
    label_samples: bool = False,
    layer: str | None = None,
    scale: str = "auto",
    mask_var: Any = None,
    gene_symbols: str | bool | None = None,
    show: bool | None = None,
    ax: Axes | None = None,
) -> Axes | None:
    """Plot the samples on two principal components.

    Unlike :func:`scanpy.pp.pca` it takes gaps: each two samples are compared on the features that
    both have. Without gaps the two agree.

    Parameters
    ----------
    adata
        Samples by features, before or after imputation. It is not changed.
    color
        A column of `obs`, or a feature. Scanpy's colours in ``uns[f"{color}_colors"]`` are kept.
    components
        Which two to show, counting from 1.
    label_samples
        Write each sample's name beside it, where there is room.
    layer
        The values to use. By default the filled ones, if there are any.
    scale
        As in :func:`~eelm_bio.pp.eelm_impute`. Intensities and counts are shown as log2.
    mask_var
        The features to use. By default all but decoys and contaminants.
    gene_symbols
        The column of `var` in which to look up `color`. A usual one is found by itself.
    """
    check_anndata(adata)
    if np.shape(components) != (2,):
        raise ValueError(f"{option('components', components)} must be two numbers, such as (1, 2).")
    for number in components:
        check_count("components", number, 1, max(adata.n_obs - 1, 2))
    values = _shown(adata, layer, scale)[0]
    found = principal_components(values[:, feature_mask(adata, mask_var)], max(components))
    axes = np.subtract(components, 1)
    xy, paint = found.scores[:, axes], _painter(adata, color, values, gene_symbols)

    def draw(ax: Axes) -> None:
        samples.components(ax, xy, found.explained[axes], components)
        paint(ax, xy)
        if label_samples:
            named = np.flatnonzero(np.isfinite(xy[:, 0]))
            samples.name_points(ax, xy, named, [*map(str, adata.obs_names[named])])

    return render(draw, show, ax, (4.4, 3.4))


def _painter(
    adata: AnnData, color: str | None, values: Floats, gene_symbols: str | bool | None
) -> Callable[[Axes, Floats], None]:
    if color is not None and not isinstance(color, str):
        raise TypeError(
            f"{option('color', color)} must be one name. "
            f"Draw several with {option('ax')}, one by one."
        )
    if color is not None and color not in adata.obs:
        try:
            feature = find_features(adata.var, color, gene_symbols)[0]
        except KeyError:
            raise KeyError(
                f"{option('color', color)} is no feature, and no column of obs, which has: "
                f"{listing(adata.obs.columns, 20)}."
            ) from None
        (label,) = feature_labels(adata.var.iloc[[feature]], gene_symbols)
        return lambda ax, xy: samples.points_by_value(ax, xy, values[:, feature], label)
    if color is not None and adata.obs[color].dtype.kind in "iuf":
        shades = adata.obs[color].to_numpy(float, na_value=np.nan)
        return lambda ax, xy: samples.points_by_value(ax, xy, shades, color)
    codes, names = groups(adata, color)
    if len(names) > _MOST_COLOURS:
        raise ValueError(
            f"{option('color', color)} has {len(names)} values, too many to tell apart by colour. "
            f"To name the samples, pass {option('label_samples', True)}."
        )
    palette = None if color is None else _scanpy_colours(adata, color)
    return lambda ax, xy: samples.points_by_group(ax, xy, codes, names, palette)


def _scanpy_colours(adata: AnnData, color: str) -> list[str] | None:
    """Scanpy stores them in the order of the categories, which need not be that of the groups."""
    column, stored = adata.obs[color], adata.uns.get(f"{color}_colors", ())
    if not isinstance(column.dtype, pd.CategoricalDtype) or column.isna().any():
        return None
    if len(stored) != len(column.cat.categories):
        return None
    first_of_groups = np.unique(group_codes(column)[0], return_index=True)[1]
    return [stored[code] for code in column.cat.codes.iloc[first_of_groups]]


@documented
def heatmap(
    adata: AnnData,
    features: Any,
    *,
    groupby: str | None = None,
    z_score: bool = True,
    cluster: bool = False,
    layer: str | None = None,
    scale: str = "auto",
    gene_symbols: str | bool | None = None,
    show: bool | None = None,
    ax: Axes | None = None,
) -> Axes | None:
    """Map some features' values, with a dot on each filled cell and grey for each gap.

    Parameters
    ----------
    adata
        Samples by features, before or after imputation.
    features
        Identifiers or gene symbols, a mask over `var`, or rows of a test's table.
    groupby
        A column of `obs` by which to gather the samples.
    z_score
        Show each feature relative to its own mean and standard deviation.
    cluster
        Put similar features together, instead of keeping their order.
    layer
        The values to use. By default the filled ones, if there are any.
    scale
        As in :func:`~eelm_bio.pp.eelm_impute`. Intensities and counts are shown as log2.
    gene_symbols
        The column of `var` with the names to show. A usual one, such as MaxQuant's "Gene names",
        is found by itself. `False` shows the identifiers.
    """
    check_anndata(adata)
    chosen = find_features(adata.var, features, gene_symbols)
    if not len(chosen):
        raise ValueError("features is empty, so there is nothing to draw.")
    values, filled, unit = _shown(adata, layer, scale)
    if cluster:
        chosen = chosen[similar_together(z_scores(values[:, chosen]))]
    codes, names = groups(adata, groupby)
    rows = np.argsort(codes, kind="stable")
    values, filled = values[np.ix_(rows, chosen)], filled[np.ix_(rows, chosen)]
    labels = feature_labels(adata.var, gene_symbols)

    def draw(ax: Axes) -> None:
        maps.heatmap(
            ax,
            z_scores(values) if z_score else values,
            filled,
            [labels[at] for at in chosen],
            [*map(str, adata.obs_names[rows])],
            codes[rows],
            names,
            None if z_score else unit,
        )

    return render(draw, show, ax, maps.size(*values.shape))


def _shown(adata: AnnData, layer: str | None, scale: str) -> tuple[Floats, Bools, str]:
    """The completed values on the working scale, which of them are fills, and their unit."""
    layer = layer or default_layer(adata)
    value_type = shown_type(adata, layer, scale=scale)
    values, filled = completed_cells(adata, layer, value_type)
    return value_type.working.in_log2(values), filled, value_label(value_type.working)
