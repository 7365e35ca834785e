"""Fit a figure around its axes, so that long names make it larger and not the plot smaller."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from .style import inches

_PAD = 0.05  # Inches.


def panels(figure: Figure, size: tuple[float, float], rows: int, columns: int) -> list[Axes]:
    """A grid of axes of this `size` in inches, with no room between them until `fit` makes it."""
    figure.set_size_inches(columns * size[0], rows * size[1])
    grid = figure.add_gridspec(rows, columns)
    figure.subplots_adjust(0, 0, 1, 1, 0, 0)
    return [figure.add_subplot(grid[at]) for at in range(rows * columns)]


def fit(figure: Figure) -> None:
    """Give the `panels` the margins that their text needs."""
    needs = []
    for ax in figure.axes:
        whole = ax.get_tightbbox() or ax.bbox
        needs.append(np.subtract(whole.extents, ax.bbox.extents) * (-1, -1, 1, 1))
    before, after = np.split(np.max(needs, axis=0) / figure.dpi + _PAD, 2)
    size = np.array(inches(figure.axes[0]))
    whole_size = figure.get_size_inches() / size * (before + size + after)
    figure.set_size_inches(*whole_size)
    figure.subplots_adjust(*before / whole_size, *1 - after / whole_size, *(before + after) / size)


@contextmanager
def measuring_any_script() -> Iterator[None]:
    """A letter that the font lacks takes about the room that it will need, which is no fault."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def add_fallback_fonts(ax: Axes) -> None:
    """Give each text the installed fonts that have the letters which its own lacks."""
    for text in ax.findobj(Text):
        if text.get_text().isascii():
            continue
        own = font_manager.findfont(text.get_fontproperties())
        lacking, families = _lacking(own, set(text.get_text()) - {"\n"}), text.get_fontfamily()
        for entry in _installed_fonts() if lacking else ():
            rest = _lacking(entry.fname, lacking)
            lacking, families = rest, [*families, *[entry.name] * (rest != lacking)]
            if not lacking:
                break
        text.set_fontfamily(families)


@cache
def _installed_fonts() -> list[font_manager.FontEntry]:
    """Matplotlib itself knows only those that were there when it first ran."""
    manager, paths = font_manager.fontManager, set(font_manager.findSystemFonts())
    for path in sorted(paths - {entry.fname for entry in manager.ttflist}):
        with suppress(OSError, RuntimeError):  # It cannot read every kind, such as colour emoji.
            manager.addfont(path)
    upright = (each for each in manager.ttflist if each.fname in paths and each.style == "normal")
    return sorted(upright, key=lambda each: ("Sans" not in each.name, each.name, each.fname))


def _lacking(path: str, letters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {letter for letter in letters if not font.get_char_index(ord(letter))}
