"""The look that all drawings share."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from eelm_bio._core.arrays import Floats, Ints

POINTS_PER_INCH = 72
OBSERVED, FILLED, FAINT = "#0072b2", "#d55e00", "#8a8a8a"
UP, DOWN, PALE, INK = "#c0392b", "#2166ac", "#b8bec6", "#1b2430"
# Okabe and Ito's colours, which the colour-blind can tell apart, and three more.
PALETTE = (OBSERVED, "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#332288", "#882255", "#999933")
MARKERS = "osD^vP<X>"
# For groups of samples, where no colour stands for filled values. The last ones are Paul Tol's.
_GROUP_COLOURS = (
    *(OBSERVED, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", FILLED),
    *("#332288", "#999933", "#882255", "#444444", "#44aa99", "#ddcc77"),
)

Kind = Literal["samples", "features", "notes"]


class Dots(NamedTuple):
    """What a drawing tells a page, so that a dot can say what it is when it is pointed at."""

    xy: Floats
    """In the data's units. A bar, a row or a column has NaN for the direction that it spans."""
    kind: Kind
    rows: Ints | None = None
    """Which of the drawing's samples or features they are, if not all in turn."""
    notes: Sequence[str] = ()

    @classmethod
    def along(cls, axis: int, places: ArrayLike, kind: Kind) -> "Dots":
        """Columns at these places of axis 0, or rows at those of axis 1."""
        xy = np.full((np.size(places), 2), np.nan)
        xy[:, axis] = places
        return cls(xy, kind)


def colours(count: int) -> list[str]:
    """One for each group. They repeat after twelve, where `markers` still tells groups apart."""
    return [_GROUP_COLOURS[at % len(_GROUP_COLOURS)] for at in range(count)]


def markers(count: int) -> list[str]:
    return [MARKERS[at % len(MARKERS)] for at in range(count)]


def inches(ax: Axes) -> tuple[float, float]:
    """The width and height of the axes, which a layout engine may yet change."""
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def finish(ax: Axes, **settings: Any) -> None:
    ax.set(**settings)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(visible=False)
