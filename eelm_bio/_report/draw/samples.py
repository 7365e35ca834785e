"""The samples side by side. `codes` index `names`, which are the groups'."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from eelm_bio._core.arrays import Bools, Floats, Ints

from .names import Footnotes, axis_label, colour_bar, key, mark_groups
from .point_labels import label_points
from .style import INK, PALE, Dots, colours, finish, markers

POOLS = "pooled QC"
_MOST_BARS_APART = 100


def components(ax: Axes, scores: Floats, explained: Floats, numbers: Sequence[int]) -> None:
    """The frame of a PCA, for `points_by_group` or `points_by_value` to fill."""
    ax.update_datalim(scores[np.isfinite(scores).all(axis=1)])
    ax.margins(0.1)
    labels = [f"PC{at} ({share:.0%})" for at, share in zip(numbers, explained, strict=True)]
    finish(ax, xlabel=labels[0], ylabel=labels[1])
    ax.locator_params(nbins=5)


def _point_size(count: int) -> float:
    return float(np.clip(300 / np.sqrt(count), 4, 48))


def points_by_group(
    ax: Axes,
    xy: Floats,
    codes: Ints,
    names: Sequence[str],
    palette: Sequence[str] | None = None,
    pools: Floats | None = None,
) -> None:
    """With the places of the pooled QC samples, if there are any beside the groups."""
    look: dict[str, Any] = {"s": _point_size(len(xy)), "edgecolors": "white", "linewidths": 0.4}
    styles = zip(names, palette or colours(len(names)), markers(len(names)), strict=False)
    entries = [
        (ax.scatter(*xy[codes == code].T, color=colour, marker=marker, zorder=2, **look), name)
        for code, (name, colour, marker) in enumerate(styles)
    ]
    key(ax, entries * any(names) + _pools(ax, pools, len(xy)))


def _pools(ax: Axes, xy: Floats | None, n_samples: int) -> list[tuple[Any, str]]:
    if xy is None or not len(xy):
        return []
    (x, y), size = xy.T, 0.7 * _point_size(n_samples)
    return [(ax.scatter(x, y, s=size, color=INK, marker="x", linewidths=0.8, zorder=3), POOLS)]


def points_by_value(
    ax: Axes, xy: Floats, values: Floats, label: str, pools: Floats | None = None
) -> None:
    known, size = np.isfinite(values), _point_size(len(xy))
    x, y = xy.T
    ax.scatter(x[~known], y[~known], s=size, color=PALE, linewidths=0)
    colour_bar(ax, ax.scatter(x[known], y[known], s=size, c=values[known], linewidths=0), label)
    key(ax, _pools(ax, pools, len(xy)))


def name_points(ax: Axes, xy: Floats, chosen: Ints, names: Sequence[str]) -> None:
    ax.autoscale_view()
    notes = Footnotes()
    label_points(ax, xy, 0.6 * np.sqrt(_point_size(len(xy))) + 0.5, chosen, names, notes)
    notes.write(ax)


def by_run_order(
    ax: Axes, xy: Floats, codes: Ints, names: Sequence[str], column: str, label: str
) -> list[Dots]:
    """The pooled QC samples, which have no codes, follow the others in `xy`."""
    finish(ax, xlabel=axis_label(ax, column), ylabel=axis_label(ax, label, 1))
    ax.locator_params(nbins=5)
    ax.update_datalim(xy[np.isfinite(xy).all(axis=1)])
    ax.autoscale_view()
    points_by_group(ax, xy[: len(codes)], codes, names, pools=xy[len(codes) :])
    placed = np.flatnonzero(np.isfinite(xy).all(axis=1))
    return [Dots(xy[placed], "samples", placed)]


def counts(
    ax: Axes, n_measured: Ints, codes: Ints, names: Sequence[str], flagged: Bools
) -> list[Dots]:
    """A bar for each sample. Samples come gathered by group, here and below."""
    places = _places(codes)
    _bars(ax, places, np.zeros(len(codes)), n_measured, _sample_colours(codes, names))
    ax.plot(places[flagged], n_measured[flagged], marker=7, ls="", color=INK, clip_on=False)
    finish(ax, ylabel="features measured", ylim=(0, 1.08 * n_measured.max()))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    return _sample_columns(ax, places, codes, names)


def boxes(ax: Axes, quantiles: Floats, codes: Ints, names: Sequence[str], label: str) -> list[Dots]:
    """From five quantiles of each sample: a whisker's end, the quartiles, and the other end."""
    places, paint = _places(codes), _sample_colours(codes, names)
    low, first, median, third, high = quantiles.T
    ax.vlines(places, low, high, colors=paint.tolist(), linewidth=min(0.9, 50 / len(codes)))
    _bars(ax, places, first, third, paint)
    ax.hlines(median, places - 0.4, places + 0.4, color="white", linewidth=1.2, zorder=3)
    finish(ax, ylabel=label)
    ax.locator_params(axis="y", nbins=5)
    return _sample_columns(ax, places, codes, names)


def _sample_colours(codes: Ints, names: Sequence[str]) -> Floats:
    return to_rgba_array(colours(len(names)))[codes]


def _places(codes: Ints) -> Floats:
    return np.arange(len(codes)) + codes * max(0.6, len(codes) / 80)


def _sample_columns(ax: Axes, places: Floats, codes: Ints, names: Sequence[str]) -> list[Dots]:
    ax.set_xlim(-1, places[-1] + 1)
    key(ax, mark_groups(ax, places, codes, names))
    return [Dots.along(0, places, "samples")]


def _bars(ax: Axes, places: Floats, low: Floats, high: Floats | Ints, paint: Floats) -> None:
    """As one collection, which draws far quicker than `ax.bar`'s patches."""
    half = 0.4 if len(places) <= _MOST_BARS_APART else 0.55  # Thin gaps would flicker.
    left, right = places - half, places + half
    corners = np.array([[left, low], [left, high], [right, high], [right, low]]).transpose(2, 0, 1)
    ax.add_collection(
        PolyCollection(list(corners), facecolors=paint.tolist(), linewidths=0, zorder=2)
    )


def distance_map(ax: Axes, distances: Floats, codes: Ints, names: Sequence[str]) -> list[Dots]:
    others = np.where(np.eye(len(codes), dtype=bool), np.nan, distances)
    low, high = np.nanquantile(others, [0.01, 0.99])
    image = ax.imshow(distances, "Blues_r", aspect="auto", interpolation="nearest")
    image.set_clim(low, high)
    colour_bar(ax, image, "distance")
    places = np.arange(len(codes), dtype=float)
    borders = np.flatnonzero(np.diff(codes)) + 0.5
    ax.hlines(borders, -0.5, len(codes) - 0.5, color="white", linewidth=1)
    ax.vlines(borders, -0.5, len(codes) - 0.5, color="white", linewidth=1)
    ax.spines[:].set_visible(False)
    ax.grid(visible=False)
    by_rows, by_columns = (mark_groups(ax, places, codes, names, axis) for axis in (1, 0))
    key(ax, by_rows and by_columns)  # Names on one side serve for both.
    return [Dots.along(axis, places, "samples") for axis in (0, 1)]
