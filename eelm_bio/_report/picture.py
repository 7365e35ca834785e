"""One of `draw`'s figures for a page: as SVG, with the places of its dots.

The text stays text, so the reader's browser sets it in any script, and can search it.
"""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from eelm_bio._core.arrays import Floats, Ints

from .draw import layout
from .draw.style import POINTS_PER_INCH, Dots

# Inches of axes: one of a pair, and one that takes the page's width.
HALF, FULL = (3.0, 2.3), (6.5, 1.9)
_DOTS_PER_INCH = 180  # Of the parts that are pixels. Sharp in print and on dense screens.
_MOST_SHAPES = 200  # More are smaller and quicker as pixels.
_LOOK: Any = {
    "font.size": 8.5,
    "font.family": "DejaVu Sans",
    "axes.titlesize": 9.5,
    "axes.linewidth": 0.6,
    "svg.fonttype": "none",
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), "#566170"),
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_GROUP_ID = re.compile(r'<g id="[^"]*"')  # They would repeat in each of a page's figures.


@dataclass(frozen=True)
class Picture:
    svg: str
    width: float
    """In typographic points."""
    frame: Floats
    """The axes' left, top, right and bottom, as shares of the figure from its top left."""
    dots: list[Dots]
    """Likewise placed, and with the `rows` that the whole page goes by."""


def picture(
    size: tuple[float, float],
    draw: Callable[..., list[Dots] | None],
    /,
    *args: Any,
    features: Ints | None = None,
) -> Picture:
    """`draw(ax, *args)` on axes of this `size`. No window or backend of pyplot is involved.

    `features` are the places in `var` of those that `draw` is given, if they are not all in turn.
    """
    with matplotlib.rc_context(), layout.measuring_any_script():
        matplotlib.rcdefaults()  # A page looks the same whatever the user's own style.
        matplotlib.rcParams.update(_LOOK)
        figure, file = FigureCanvasAgg(Figure()).figure, io.StringIO()
        (ax,) = layout.panels(figure, size, 1, 1)
        drawn = draw(ax, *args) or []
        layout.fit(figure)
        _rasterize_crowds(ax)
        figure.savefig(file, format="svg", dpi=_DOTS_PER_INCH, metadata=_NO_METADATA)
    svg = file.getvalue()
    left, bottom, right, top = ax.get_position().extents
    return Picture(
        _GROUP_ID.sub("<g", svg[svg.index("<svg") :]),
        figure.get_figwidth() * POINTS_PER_INCH,
        np.array([left, 1 - top, right, 1 - bottom]),
        [_placed(ax, dots, features) for dots in drawn],
    )


def _rasterize_crowds(ax: Axes) -> None:
    counts: dict[Any, int] = {line: np.size(line.get_xdata()) for line in ax.lines}
    counts |= {
        each: max(len(each.get_paths()), np.shape(each.get_offsets())[0]) for each in ax.collections
    }
    for artist, count in counts.items():
        artist.set_rasterized(count > _MOST_SHAPES)


def _placed(ax: Axes, dots: Dots, features: Ints | None) -> Dots:
    spans = np.isnan(dots.xy)
    shares = (ax.transData - ax.figure.transFigure).transform(np.where(spans, 1, dots.xy))
    rows = np.arange(len(shares)) if dots.rows is None else dots.rows
    if dots.kind == "features" and features is not None:
        rows = features[rows]
    return dots._replace(xy=np.where(spans, np.nan, shares * (1, -1) + (0, 1)), rows=rows)
