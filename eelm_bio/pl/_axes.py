"""Scanpy's conventions for where a plot goes and what it returns."""

import math
import sys
from collections.abc import Callable, Sequence
from inspect import cleandoc
from typing import TypeVar

import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from eelm_bio._report.draw import layout
from eelm_bio._runtime.messages import option

Plot = TypeVar("Plot", bound=Callable[..., Axes | None])

_PANELS_IN_A_ROW = 3
_COMMON_DOC = """
show
    Show the plot. By default it is shown unless `ax` is given.
ax
    The axes to draw on, instead of a new figure.

Returns
-------
The axes, unless the plot was shown."""


def documented(plot: Plot) -> Plot:
    """End a docstring's parameters with what all plots share."""
    plot.__doc__ = cleandoc(plot.__doc__ or "") + _COMMON_DOC
    return plot


def render(
    draw: Callable[[Axes], object],
    show: bool | None,
    ax: Axes | None,
    size: tuple[float, float] = (4.0, 3.0),
) -> Axes | None:
    """`size` is that of new axes, in inches. Their figure grows around them."""
    if ax is None:
        return render_panels([draw], show, size)
    _draw_in_any_script(draw, ax)
    return _shown_or_returned(ax, bool(show))


def render_panels(
    panels: Sequence[Callable[[Axes], object]], show: bool | None, size: tuple[float, float]
) -> Axes | None:
    """A new figure with a grid of panels, each of this `size`."""
    columns = max(min(len(panels), _PANELS_IN_A_ROW), math.isqrt(len(panels)))
    figure = plt.figure()
    figure.set_layout_engine("none")
    axes = layout.panels(figure, size, math.ceil(len(panels) / columns), columns)
    for draw, ax in zip(panels, axes, strict=False):
        _draw_in_any_script(draw, ax)
    for spare in axes[len(panels) :]:
        spare.remove()
    layout.fit(figure)
    figure.set_layout_engine("constrained")  # It makes room for what the user adds.
    if show is None:
        scanpy = sys.modules.get("scanpy")
        show = scanpy is None or scanpy.settings.autoshow
    return _shown_or_returned(figure.axes[0], show)


def _draw_in_any_script(draw: Callable[[Axes], object], ax: Axes) -> None:
    with layout.measuring_any_script():
        draw(ax)
    layout.add_fallback_fonts(ax)


def _shown_or_returned(ax: Axes, show: bool) -> Axes | None:
    if not show:
        return ax
    plt.show()
    return None


def check_table(table: object, source: str) -> None:
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise TypeError(
            f"Expected the table that {source} returns, with rows. Got {type(table).__name__}."
        )


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"{option('alpha', alpha)} must lie between 0 and 1.")
