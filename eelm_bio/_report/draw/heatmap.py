"""Features as rows and samples as columns, with filled cells and gaps told from measured ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from eelm_bio._core.arrays import Bools, Floats, Ints

from .names import (
    LINE_HEIGHT,
    NAME_SIZE,
    WIDEST_ROW_NAME,
    Footnotes,
    colour_bar,
    key,
    literal,
    mark_groups,
    name_rows,
)
from .style import INK, POINTS_PER_INCH, Dots, colours, inches

_GAP = "#b9bec4"
_Z_LIMIT = 2.5
_SMALLEST_FONT, _LARGEST_FONT = 5, NAME_SIZE


def size(n_samples: int, n_features: int) -> tuple[float, float]:
    """Inches in which up to 100 features and 50 samples can be named."""
    return min(2 + 0.16 * n_samples, 8), min(0.15 * max(n_features, 6), 11)


def heatmap(
    ax: Axes,
    values: Floats,
    filled: Bools,
    features: Sequence[str],
    samples: Sequence[str] | None,
    codes: Ints,
    groups: Sequence[str],
    unit: str | None,
) -> list[Dots]:
    """`values` are samples by features, gathered by group. Without a `unit` they are z-scores."""
    low, high = (-_Z_LIMIT, _Z_LIMIT) if unit is None else (None, None)
    shades = colormaps["RdBu_r" if unit is None else "viridis"].with_extremes(bad=_GAP)
    image = ax.imshow(values.T, shades, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
    colour_bar(ax, image, unit or "z-score")
    width, height = np.multiply(inches(ax), POINTS_PER_INCH) / values.shape
    dots: dict[str, Any] = {"ls": "", "marker": "o", "color": INK, "mec": "white"}
    dot = min(3.6, 0.75 * width, 0.75 * height)
    ax.plot(*np.nonzero(filled), ms=dot, mew=dot / 8, scalex=False, scaley=False, **dots)

    ax.set(xticks=[], yticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(visible=False)

    notes, places = Footnotes(), np.arange(len(values), dtype=float)
    if height >= _SMALLEST_FONT:
        name_rows(ax, features, notes, min(0.9 * height, _LARGEST_FONT))
    else:
        ax.set_ylabel(f"{len(features):,} features")
    entries: list[tuple[Any, str]] = [*mark_groups(ax, places, codes, groups)]
    borders = np.flatnonzero(np.diff(codes)) + 0.5
    ax.vlines(borders, -0.5, len(features) - 0.5, color="white", linewidth=1.5)
    if samples is not None and width >= LINE_HEIGHT * _SMALLEST_FONT:
        font = min(width / LINE_HEIGHT, _LARGEST_FONT)
        labels = [literal(notes.add(name, WIDEST_ROW_NAME)) for name in samples]
        ax.set_xticks(places, labels, fontsize=font, rotation=90)
        paint = colours(len(groups))
        entries = [(Patch(color=paint[at]), groups[at]) for at in np.unique(codes) if any(groups)]
    elif not any(groups):
        ax.set_xlabel(f"{len(values):,} samples")
    if filled.any():
        entries.append((Line2D([], [], ms=4.5, **dots), "filled"))
    if np.isnan(values).any():
        entries.append((Patch(color=_GAP), "not measured"))
    key(ax, entries)
    notes.write(ax)
    return [Dots.along(1, np.arange(len(features)), "features"), Dots.along(0, places, "samples")]
