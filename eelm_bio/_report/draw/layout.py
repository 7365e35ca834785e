"""Fit a figure around its axes, so that long names make it larger and not the plot smaller."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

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
        for entry in font_manager.fontManager.ttflist:
            # That font has a box for every letter.
            if lacking and entry.style == "normal" and not entry.name.startswith("Last Resort"):
                rest = _lacking(entry.fname, lacking)
                lacking, families = rest, [*families, *[entry.name] * (rest != lacking)]
        text.set_fontfamily(families)


def _lacking(path: str, letters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {letter for letter in letters if not font.get_char_index(ord(letter))}
