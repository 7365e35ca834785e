"""How methods compare."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from eelm_bio._core.arrays import Floats
from eelm_bio._core.compare.methods import label

from .names import WIDEST_ROW_NAME, Footnotes, literal, side_legend
from .style import FAINT, FILLED, MARKERS, PALETTE, Dots, finish

ERRORS_SIZE = (3.9, 3.1)


def error_by_rate(ax: Axes, method: ArrayLike, rate: ArrayLike, nrmse: ArrayLike) -> list[Dots]:
    """A line through each method's mean error, with bars over the range of its repeats."""
    method, rate, nrmse = np.asarray(method), np.asarray(rate), np.asarray(nrmse)
    colours = cycle(PALETTE)
    lines: dict[str, Line2D] = {}
    for name, marker in zip(dict.fromkeys(method), cycle(MARKERS)):
        rates = np.unique(rate[method == name])
        runs = [nrmse[(method == name) & (rate == each)] for each in rates]
        colour = {"eelm": FILLED, "mean": FAINT}.get(name) or next(colours)
        ax.vlines(rates, [*map(np.min, runs)], [*map(np.max, runs)], color=colour, alpha=0.4)
        (lines[name],) = ax.plot(
            rates,
            [*map(np.mean, runs)],
            color=colour,
            marker=marker,
            markersize=4,
            linestyle="-" if len(lines) <= len(PALETTE) else "--",
            linewidth=2.4 if name == "eelm" else 1.2,
            zorder=3 if name == "eelm" else 2,
        )
    if nrmse.max() > 1.8 * nrmse.min() > 0:  # One poor method would squeeze the rest together.
        ax.set_yscale("log")
        ax.set_yticks([float(f"{tick:.2g}") for tick in np.geomspace(nrmse.min(), nrmse.max(), 6)])
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_locator(NullLocator())
    order = sorted(lines, key=lambda name: -nrmse[method == name].mean())
    side_legend(ax, [lines[name] for name in order], [label(str(name)) for name in order])
    ax.set_xticks(np.unique(rate))
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    finish(ax, xlabel="share of values hidden", ylabel="error (NRMSE)")
    runs_of = [(name, xy) for name, line in lines.items() for xy in np.array(line.get_xydata())]
    notes = [f"{label(str(name))}: {y:.3f} at {100 * x:g}%" for name, (x, y) in runs_of]
    return [Dots(np.array([xy for _, xy in runs_of]), "notes", notes=notes)]


def ranking(ax: Axes, names: Sequence[str], ranks: Floats, tied_until: Sequence[int]) -> None:
    """Demšar's diagram of rising `ranks`. A bar joins each place to the last that it ties with."""
    count, notes = len(ranks), Footnotes()
    cliques = [(i, j) for i, j in enumerate(tied_until) if j > max([i, *tied_until[:i]])]
    for row, (first, last) in enumerate(cliques):
        span = [ranks[first] - 0.04, ranks[last] + 0.04]
        ax.plot(span, [0.4 * (row + 1)] * 2, color="black", linewidth=3.5, zorder=3)
    top, pad = 0.4 * len(cliques) + 0.8, 0.05 * count
    for place, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        left = place < count / 2
        depth, end = (top + place, 1 - pad) if left else (top + count - 1 - place, count + pad)
        colour = FILLED if name.lower() in ("eelm", "aslfn") else "#444444"
        ax.plot([rank, rank, end], [0, depth, depth], color=colour, linewidth=1)
        ax.annotate(
            f"{literal(notes.add(label(name), WIDEST_ROW_NAME))} ({rank:.1f})",
            (end, depth),
            (-4 if left else 4, 0),
            textcoords="offset points",
            ha="right" if left else "left",
            va="center",
            color=colour,
            fontsize="small",
        )
    ax.set(xlim=(1 - pad, count + pad), ylim=(top + (count + 1) // 2 - 0.5, 0), yticks=[])
    ax.set_xticks(range(1, count + 1))
    ax.xaxis.tick_top()
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set_bounds(1, count)
    ax.grid(visible=False)
    notes.write(ax)
