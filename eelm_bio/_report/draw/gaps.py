"""Where the gaps are, and what was put in them. Matrices are samples by features."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.values import Z_90, Scale

from .names import Footnotes, key, mark_groups, name_rows
from .style import FAINT, FILLED, OBSERVED, Dots, finish, inches

_MOST_COLUMNS, _MOST_POINTS, _BINS = 400, 3000, 12
_LOWEST_NAMED_ROW = 0.11  # Inches.
_WASH = "#f0f2f4"


def value_label(scale: Scale) -> str:
    return "log2 value" if scale.kind == "log" else "value"


def pattern(ax: Axes, values: Floats, codes: Ints | None, names: Sequence[str]) -> list[Dots]:
    """The features that have gaps, from low to high.

    Rows come gathered by the groups' `codes`. Without those, `names` are the samples' own.
    """
    gaps = np.isnan(values)
    mean = np.nansum(values, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    order = np.argsort(np.where(gaps.all(axis=0), -np.inf, mean))
    order = order[gaps[:, order].any(axis=0)] if gaps.any() else order
    starts = np.unique(np.linspace(0, len(order), _MOST_COLUMNS, endpoint=False).astype(int))
    shares = np.add.reduceat(gaps[:, order], starts, axis=1, dtype=float)
    ax.imshow(
        shares / np.diff([*starts, len(order)]),
        cmap=LinearSegmentedColormap.from_list("gaps", [_WASH, FILLED]),
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=(0, len(order), len(values) - 0.5, -0.5),
    )
    finish(
        ax,
        xlabel="features with gaps, from low to high mean" if gaps.any() else "features",
        title=f"{gaps.mean():.1%} of cells are gaps",
    )
    places = np.arange(len(values), dtype=float)
    if codes is not None:
        ax.hlines(np.flatnonzero(np.diff(codes)) + 0.5, 0, len(order), color="black", linewidth=0.6)
        key(ax, mark_groups(ax, places, codes, names, axis=1))
    elif inches(ax)[1] / len(values) >= _LOWEST_NAMED_ROW:
        name_rows(ax, names, notes := Footnotes())
        notes.write(ax)
    else:
        ax.set_ylabel("sample")
    return [Dots.along(1, places, "samples")]


def by_intensity(ax: Axes, values: Floats, unit: str) -> list[Dots]:
    """Each feature's share of gaps against its mean, and the trend."""
    measured = np.flatnonzero(~np.isnan(values).all(axis=0))
    values = values[:, measured]
    mean, share = np.nanmean(values, axis=0), np.isnan(values).mean(axis=0)
    rng = np.random.default_rng(0)
    shown = rng.permutation(len(mean))[:_MOST_POINTS]
    jitter = rng.uniform(-0.3, 0.3, len(shown)) / len(values)
    xy = np.c_[mean[shown], share[shown] + jitter]
    points = ax.scatter(xy[:, 0], xy[:, 1], s=5, color=FAINT, alpha=0.35, lw=0)
    bins = np.array_split(np.argsort(mean), np.clip(len(mean) // 10, 1, _BINS))
    trend = np.array([(mean[members].mean(), share[members].mean()) for members in bins])
    (line,) = ax.plot(*trend.T, color=FILLED, marker="o", markersize=3)
    ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:zg}%")
    finish(ax, xlabel=f"mean observed {unit}", ylabel="samples with a gap")
    key(ax, [(points, "feature"), (line, "trend")])
    return [Dots(xy, "features", measured[shown])]


def distributions(ax: Axes, completed: Floats, filled: Bools, unit: str) -> None:
    """Histograms of the observed and the filled values, each of area 1."""
    known = np.isfinite(completed)
    edges = np.histogram_bin_edges([], 50, tuple(np.quantile(completed[known], [0.001, 0.999])))
    handles, labels = [], []
    for name, cells, colour in (("observed", ~filled, OBSERVED), ("filled", filled, FILLED)):
        values = completed[cells & known]
        density = np.histogram(values, edges)[0] / max(len(values), 1) / np.diff(edges)
        handles.append(ax.stairs(density, edges, fill=True, color=colour, alpha=0.5))
        labels.append(f"{name} ({len(values):,})")
    finish(ax, xlabel=unit, ylabel="density")
    key(ax, zip(handles, labels, strict=True))


def one_feature(
    ax: Axes,
    values: Floats,
    filled: Bools,
    sd: Floats,
    codes: Ints,
    names: Sequence[str],
    unit: str,
) -> None:
    """A point per sample, gathered by the groups' `codes`, with a 90% interval where filled."""
    place = np.argsort(np.argsort(codes, kind="stable")) + codes * max(1, len(codes) / 20)
    observed = ax.scatter(place[~filled], values[~filled], s=16, color=OBSERVED)
    predicted = ax.errorbar(
        place[filled], values[filled], Z_90 * sd[filled], fmt="o", ms=4, mfc="white", color=FILLED
    )
    for code in np.unique(codes)[1::2]:
        own = place[codes == code]
        ax.axvspan(own.min() - 0.8, own.max() + 0.8, color=_WASH, linewidth=0, zorder=0)
    finish(ax, ylabel=unit, xlim=(-1, place.max() + 1))
    groups = mark_groups(ax, np.sort(place), np.sort(codes), names)
    key(ax, [(observed, "observed"), (predicted, "filled, with 90% interval"), *groups])
