"""Users' names in a figure, always whole: wrapped, or numbered and spelt out below the axes.

Widths are in ems, which are multiples of the font's size.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation, offset_copy

from eelm_bio._core.arrays import Floats, Ints

from .style import INK, POINTS_PER_INCH, colours, inches

NAME_SIZE = 8
LINE_HEIGHT = 1.25
WIDEST_ROW_NAME = 24
_TITLE_SIZE = 10.5
_WORD, _SYLLABLE = re.compile(r"\S*\s*"), re.compile(r"[^\s_;,/\\|-]*[\s_;,/\\|-]*")
_BREAKS = (_WORD, _SYLLABLE, re.compile("."))  # The next serves only for what is still too long.
_WIDEST_SIDE_NAME, _WIDEST_GROUP_ROW, _MOST_IN_LEGEND_COLUMN = 16, 8, 15
_KEY_HANDLE, _NARROWEST_KEY = 3, 26
_MOST_GROUPS_IN_KEY = 60
_BAND, _BAND_GAP = 4, 1.5  # Points.


def literal(name: object) -> str:
    """A user's name for something, which matplotlib must not read as a formula."""
    return str(name).replace("$", r"\$")


@cache
def _letter_width(letter: str) -> float:
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    if not font.get_char_index(ord(letter)):
        return 1.15  # Another font will draw it, and Chinese ones are square.
    font.set_size(100, POINTS_PER_INCH)
    return font.load_char(ord(letter)).linearHoriAdvance / 65536 / 100


def width(text: str) -> float:
    """Of its longest line. Asking a renderer would take a whole drawing."""
    return max(sum(map(_letter_width, line)) for line in text.split("\n"))


def wrapped(name: str, room: float) -> str:
    """With line breaks, at the end of a word where there is one."""
    lines, used = [""], 0.0
    for piece in _pieces(name.replace("\n", " "), room, _BREAKS):
        if used and used + width(piece.rstrip()) > room:
            lines, used = [*lines, ""], 0.0
        lines[-1] += piece
        used += width(piece)
    return "\n".join(line.rstrip() for line in lines)


def _pieces(text: str, room: float, breaks: Sequence[re.Pattern[str]]) -> Iterator[str]:
    if width(text.rstrip()) <= room or not breaks:
        yield text
    else:
        for piece in breaks[0].findall(text):
            yield from _pieces(piece, room, breaks[1:])


def n_lines(text: str) -> int:
    return text.count("\n") + 1


class Footnotes:
    """Gives a number to each name that has no room in the figure."""

    def __init__(self) -> None:
        self._numbers: dict[str, str] = {}

    def label(self, name: str, room: float, lines: int = 1) -> str:
        """What `add` would return."""
        text = wrapped(name, room)
        fits = n_lines(text) <= lines
        return text if fits else self._numbers.get(name, f"[{len(self._numbers) + 1}]")

    def add(self, name: str, room: float, lines: int = 1) -> str:
        """The name on at most so many lines, or else its number."""
        label = self.label(name, room, lines)
        if label != wrapped(name, room):
            self._numbers[name] = label
        return label

    def write(self, ax: Axes) -> None:
        """Below all that has been drawn."""
        if not self._numbers:
            return
        place, room = _below(ax)
        notes = (wrapped(f"{number} {name}", room) for name, number in self._numbers.items())
        text = literal("\n".join(notes))
        ax.text(0, 0, text, transform=place, size=NAME_SIZE, color=INK, ha="left", va="top")


def _below(ax: Axes) -> tuple[Any, float]:
    """A transform whose origin is under all of `ax` at its left end, and the room from there."""
    whole, points = ax.get_tightbbox(), POINTS_PER_INCH / ax.figure.dpi
    assert whole is not None
    left, down = (whole.x0 - ax.bbox.x0) * points, (whole.y0 - ax.bbox.y0) * points
    place = offset_copy(ax.transAxes, ax.figure.figure, left, down - 4, "points")
    return place, max((ax.bbox.x1 - whole.x0) * points / NAME_SIZE, _NARROWEST_KEY)


def title(ax: Axes, text: str, **settings: Any) -> None:
    room = POINTS_PER_INCH * inches(ax)[0] / _TITLE_SIZE
    if unicodedata.bidirectional(text[:1] or " ") in ("R", "AL"):  # Or "A vs B" would be turned.
        text = "\N{LEFT-TO-RIGHT MARK}" + text
    ax.set_title(literal(wrapped(text, room)), size=_TITLE_SIZE, **settings)


def axis_label(ax: Axes, text: str, axis: int = 0) -> str:
    return literal(
        wrapped(text, POINTS_PER_INCH * inches(ax)[axis] / float(ax.xaxis.label.get_fontsize()))
    )


def colour_bar(ax: Axes, shaded: ScalarMappable, label: str) -> None:
    """A small one, drawn as part of `ax`, so that the figure's other axes stay where they are."""
    tall = min(1.3, 0.7 * inches(ax)[1])
    edge = ScaledTranslation(1, 0.5, ax.transAxes)  # type: ignore[arg-type]
    inset = ax.inset_axes((0.1, -tall / 2, 0.11, tall), transform=ax.figure.dpi_scale_trans + edge)
    bar = ax.figure.colorbar(shaded, inset, ticks=MaxNLocator(5, steps=[1, 2, 5, 10]))
    bar.set_label(axis_label(ax, label, 1), size=NAME_SIZE)
    inset.tick_params(labelsize=NAME_SIZE, length=2)
    inset.spines[:].set_visible(False)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **settings: Any) -> None:
    box = ax.legend(handles, ["-"] * len(labels), frameon=False, fontsize=NAME_SIZE, **settings)
    # Set afterwards, as matplotlib may drop a label that starts with an underscore.
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(literal(label))


def side_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    columns = max(1 + (len(labels) - 1) // _MOST_IN_LEGEND_COLUMN, 1)
    labels = [wrapped(label, _WIDEST_SIDE_NAME) for label in labels]
    legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1), ncols=columns)


def key(ax: Axes, entries: Iterable[tuple[Any, str]]) -> None:
    """A legend of handles and names below all that has been drawn, where any name has room."""
    if not (entries := list(entries)):
        return
    place, room = _below(ax)
    labels = [wrapped(name, room - _KEY_HANDLE) for _, name in entries]
    columns = int(room / (max(map(width, labels)) + _KEY_HANDLE))
    spacing = {"handlelength": 1.2, "handletextpad": 0.5, "columnspacing": 1.2, "labelspacing": 0.3}
    legend(
        ax,
        [handle for handle, _ in entries],
        labels,
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=place,
        borderaxespad=0,
        borderpad=0,
        ncols=max(columns, 1),
        **spacing,
    )


def name_rows(ax: Axes, names: Sequence[str], notes: Footnotes, size: float = NAME_SIZE) -> None:
    """Rows at 0, 1, ... of the y axis, each on as many lines as its height allows."""
    lines = int(POINTS_PER_INCH * inches(ax)[1] / max(len(names), 1) / (LINE_HEIGHT * size))
    labels = [notes.add(name, WIDEST_ROW_NAME, max(lines, 1)) for name in names]
    ax.set_yticks(range(len(names)), map(literal, labels), fontsize=size)


def row_height(names: Iterable[str], most_lines: int) -> float:
    """The inches that `name_rows` needs for each of these to go without a number."""
    counts = (n_lines(wrapped(name, WIDEST_ROW_NAME)) for name in names)
    lines = max((count for count in counts if count <= most_lines), default=1)
    return (lines * LINE_HEIGHT + 0.25) * NAME_SIZE / POINTS_PER_INCH


def name_columns(ax: Axes, middles: Floats, names: Sequence[str]) -> bool:
    """Names under the x axis, if each fits there on three lines without breaking a word."""
    rooms = _rooms(ax, middles, 0) / NAME_SIZE - 0.6
    pairs = list(zip(names, rooms, strict=True))
    if any(
        width(piece.rstrip()) > room for name, room in pairs for piece in _SYLLABLE.findall(name)
    ):
        return False
    labels = [wrapped(name, room) for name, room in pairs]
    if fits := max(map(n_lines, labels)) <= 3:
        ax.set_xticks(middles, map(literal, labels), fontsize=NAME_SIZE)
    return fits


def _rooms(ax: Axes, middles: Floats, axis: int) -> Floats:
    """The points from each place to its nearer neighbour. The axis' limits must be final."""
    span = np.ptp(ax.get_ylim() if axis else ax.get_xlim())
    steps = np.abs(np.diff(middles, prepend=middles[0] - span, append=middles[-1] + span))
    return np.minimum(steps[:-1], steps[1:]) / span * POINTS_PER_INCH * inches(ax)[axis]


def mark_groups(
    ax: Axes, places: Floats, codes: Ints, names: Sequence[str], axis: int = 0
) -> list[tuple[Patch, str]]:
    """A band of the groups' colours along an axis, with their names if all have room there.

    Returns the entries for a `key` if they have not. Samples come gathered by group.
    """
    ticks = ax.yaxis if axis else ax.xaxis
    ticks.set_ticks([])
    if not any(names):
        return []
    present = np.unique(codes).tolist()
    paint, shown = np.array(colours(len(names)))[present], [names[code] for code in present]
    ends = np.array([places[codes == code][[0, -1]] for code in present]) + np.array([-0.5, 0.5])
    middles = ends.mean(axis=1)
    _band(ax, ends, paint.tolist(), axis)
    ticks.set_tick_params(length=0, pad=_BAND + 2 * _BAND_GAP + 1)
    if not axis and name_columns(ax, middles, shown):
        return []
    apart = _rooms(ax, middles, axis).min() >= LINE_HEIGHT * NAME_SIZE
    if axis and apart and max(map(width, shown)) <= _WIDEST_GROUP_ROW:
        ax.set_yticks(middles, map(literal, shown), fontsize=NAME_SIZE)
        return []
    if len(shown) > _MOST_GROUPS_IN_KEY:
        ticks.set_label_text(f"{len(shown):,} groups")
        return []
    return [(Patch(color=colour), name) for colour, name in zip(paint, shown, strict=True)]


def _band(ax: Axes, ends: Floats, paint: list[str], axis: int) -> None:
    lines = np.stack([ends, np.zeros_like(ends)][:: -1 if axis else 1], axis=-1)
    along = ax.get_yaxis_transform() if axis else ax.get_xaxis_transform()
    x, y = np.eye(2)[1 - axis] * -(_BAND_GAP + _BAND / 2)
    outside = offset_copy(along, ax.figure.figure, x, y, "points")
    look: dict[str, Any] = {"colors": paint, "linewidths": _BAND, "capstyle": "butt"}
    band = LineCollection(list(lines), transform=outside, clip_on=False, in_layout=False, **look)
    ax.add_collection(band, autolim=False)
    # An empty tick gives the band its room in the layout.
    (ax.yaxis if axis else ax.xaxis).set_ticks(ends[:1, 0], [" "], fontsize=1)
