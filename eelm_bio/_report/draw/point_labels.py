"""Names beside points, placed where they cover neither a point nor each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from eelm_bio._core.arrays import Bools, Floats, Ints

from .names import LINE_HEIGHT, Footnotes, literal, n_lines, width
from .style import FAINT, INK, POINTS_PER_INCH, inches

_FONT_SIZE = 7.5
_WIDEST, _MOST_LINES = 13, 2
# From a point's edge to its name's, in typographic points. Many long lines would be a tangle.
_REACHES, _FAR_REACHES, _MOST_FAR = (2, 6, 11, 17, 24, 32, 42), (54, 68, 84, 105, 130), 40
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_LINE_POINTS = 40
_NEAR = 6  # A name this near to another point could be taken for that one's.


def label_points(
    ax: Axes, xy: Floats, radius: float, chosen: Ints, names: Sequence[str], notes: Footnotes
) -> None:
    """Name the `chosen` rows of `xy`, the first with priority. One that finds no room is left out.

    The points have this `radius` in typographic points. The axes' limits must be final.
    """
    size = np.multiply(inches(ax), POINTS_PER_INCH)
    places = ax.transAxes.inverted().transform(ax.transData.transform(xy)) * size
    steps = np.array(_REACHES + _FAR_REACHES * (len(chosen) <= _MOST_FAR))
    directions = np.tile(np.c_[np.cos(_ANGLES), np.sin(_ANGLES)], (len(steps), 1))
    reaches = radius + np.repeat(steps, len(_ANGLES))
    # Maps with a cell for each square point.
    dots, lines, labels = np.zeros((3, *size.astype(int) + 1), bool)
    dots[_cells(places[np.isfinite(places).all(axis=1)], dots)] = True
    for at, name in zip(chosen, names, strict=True):
        text = notes.label(name, _WIDEST, _MOST_LINES)
        half = np.array([width(text) + 0.2, n_lines(text) * LINE_HEIGHT]) * _FONT_SIZE / 2
        to_edge = 1 / np.abs(directions / half).max(axis=1)
        centres = places[at] + directions * (reaches + to_edge)[:, None]
        leads = np.linspace(places[at], places[at] + directions * reaches[:, None], _LINE_POINTS)
        free = ((centres > half) & (centres < size - half)).all(axis=1)
        free &= _are_clear(dots, centres, half + radius) & _are_clear(lines | labels, centres, half)
        free &= ~labels[_cells(leads, labels)].any(axis=0)
        if not free.any():
            continue
        crossings = (dots | lines)[_cells(leads, dots)].mean(axis=0)
        others = dots.copy()
        others[_cells(places[at], dots)] = False
        misleads = ~_are_clear(others, centres, half + radius + _NEAR)
        best = np.where(free, reaches * (1 + 4 * crossings) + 3 * _NEAR * misleads, np.inf).argmin()
        (left, right), (low, high) = _cells(centres[best] + [-half, half], labels)
        labels[left : right + 1, low : high + 1] = lines[_cells(leads[:, best], lines)] = True
        text = notes.add(name, _WIDEST, _MOST_LINES)
        _draw(ax, text, centres[best] / size, leads[[0, -1], best] / size)


def _cells(places: Floats, grid: Bools) -> tuple[Ints, ...]:
    return tuple(np.moveaxis(np.clip(places, 0, np.subtract(grid.shape, 1)).astype(int), -1, 0))


def _are_clear(taken: Bools, centres: Floats, half: Floats) -> Bools:
    """Whether each box holds no cell that is taken, from a table of sums."""
    sums = np.pad(taken.cumsum(axis=0, dtype=np.int32).cumsum(axis=1), (1, 0))
    (x0, y0), (x1, y1) = _cells(centres - half, taken), _cells(centres + half, taken)
    return sums[x1 + 1, y1 + 1] - sums[x0, y1 + 1] - sums[x1 + 1, y0] + sums[x0, y0] == 0


def _draw(ax: Axes, text: str, centre: Floats, line: Floats) -> None:
    placed: dict[str, Any] = {"transform": ax.transAxes, "in_layout": False}
    ax.plot(*line.T, color=FAINT, linewidth=0.5, zorder=1.5, **placed)
    x, y = centre
    ax.text(x, y, literal(text), size=_FONT_SIZE, color=INK, ha="center", va="center", **placed)
