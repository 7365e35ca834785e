"""What a differential test found in one contrast."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from eelm_bio._core.arrays import Bools, Floats, Ints

from ..contrasts import ContrastResult
from .names import Footnotes, axis_label, legend
from .point_labels import label_points
from .style import DOWN, FAINT, PALE, UP, Dots, finish

SIZE = (4.7, 3.1)
_RADIUS = 2.3
_CHANGED = "#762a83"  # Neither the colour of up nor that of down.


def volcano(
    ax: Axes,
    contrast: ContrastResult,
    labels: Sequence[str],
    n_labels: int,
    chosen: Collection[int] = (),
) -> list[Dots]:
    """With the `labels` of the `chosen` rows, and of the strongest of those that are called."""
    shown = np.flatnonzero(contrast.tested & np.isfinite(contrast.rows["effect"].to_numpy(float)))
    rows, called = contrast.rows.iloc[shown], contrast.called[shown]
    effect, pvalue = (rows[name].to_numpy(float) for name in ("effect", "pvalue"))
    if contrast.joint:  # The sign would only tell which group comes first.
        effect = np.abs(effect)
    absent = rows["absent"].to_numpy(bool) if "absent" in rows else np.zeros(len(rows), bool)
    positive = pvalue[pvalue > 0]  # A p-value may round to 0.
    height = -np.log10(np.maximum(pvalue, positive.min(initial=1)))
    _points(ax, effect, height, called, absent, contrast.joint)

    reach, top = 1.15 * np.abs(effect).max(initial=0) or 1, 1.12 * height.max(initial=2)
    left = -reach / 60 if contrast.joint else -reach
    xy = obstacles = np.c_[effect, height]
    if called.any():
        # The p-value that would just be called in the place of the last one that is.
        last = np.where(called, height, np.inf).argmin()
        spare = np.log10(contrast.alpha / (rows["qvalue"].iloc[last] or contrast.alpha))
        cut = max(height[last] - spare, height[~called].max(initial=0))
        ax.axhline(cut, color=FAINT, linewidth=0.6, linestyle="--", zorder=1)
        obstacles = np.r_[obstacles, np.linspace((left, cut), (reach, cut), 100)]
    unit = f"largest {contrast.unit}, either way" if contrast.joint else contrast.unit
    if contrast.min_effect:
        unit += f" (tested for changes{contrast.by_more_than})"
    finish(ax, xlim=(left, reach), ylim=(-top / 60, top), xlabel=axis_label(ax, unit))
    ax.set_ylabel("\N{MINUS SIGN}log10 p")
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], symmetric=not contrast.joint))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))

    asked = np.searchsorted(shown, [at for at in chosen if at in shown])
    named = np.array([*dict.fromkeys([*asked, *_strongest(effect, called, n_labels)])], int)
    notes = Footnotes()
    label_points(ax, obstacles, _RADIUS, named, [labels[at] for at in shown[named]], notes)
    notes.write(ax)
    return [Dots(xy, "features", shown)]


def _points(
    ax: Axes, effect: Floats, height: Floats, called: Bools, absent: Bools, joint: bool
) -> None:
    """Triangles stand for features that one group lacks, whose effect is an estimate."""
    up, down = called & (effect > 0), called & (effect < 0)
    rising = _CHANGED if joint else UP
    for points, colour, size in ((~called, PALE, 2.6), (down, DOWN, 3.4), (up, rising, 3.4)):
        dot: dict[str, Any] = {"marker": "o", "ms": size, "mfc": colour, "mew": 0}
        triangle: dict[str, Any] = {"marker": "^", "ms": size + 1, "mfc": "white", "mew": 0.7}
        for shown, look in ((points & ~absent, dot), (points & absent, triangle)):
            if shown.any():
                ax.plot(effect[shown], height[shown], ls="", color=colour, alpha=0.85, **look)
    keys = {f"{down.sum():,} down": (DOWN, DOWN, "o"), f"{up.sum():,} up": (UP, UP, "o")}
    if joint:
        keys = {f"{called.sum():,} changed": (rising, rising, "o")}
    if absent.any():
        keys[f"absent in {'a' if joint else 'one'} group"] = (FAINT, "white", "^")
    handles = [Line2D([], [], ls="", c=c, mfc=face, marker=m, ms=4) for c, face, m in keys.values()]
    above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3, "borderaxespad": 0}
    legend(ax, handles, list(keys), handletextpad=0, columnspacing=0.8, **above)


def _strongest(effect: Floats, called: Bools, count: int) -> Ints:
    """Of rows by rank. The two directions take turns, lest one get all the names."""
    rows = np.flatnonzero(called)
    up = effect[rows] > 0
    turn = np.where(up, np.cumsum(up), np.cumsum(~up))
    return np.sort(rows[np.argsort(turn, kind="stable")[:count]])
