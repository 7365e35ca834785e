"""How a classifier did. `truth` holds codes into the columns of `proba`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.classify.metrics import calibration_curve, roc_points

from .names import (
    Footnotes,
    axis_label,
    key,
    literal,
    name_columns,
    name_rows,
    row_height,
    title,
    wrapped,
)
from .point_labels import label_points
from .style import FAINT, INK, OBSERVED, Dots, colours, finish

SQUARE = (3.0, 2.7)
_HATCH = "////"
_WIDEST_CLASS, _MOST_FEATURE_LINES = 13, 2


def list_height(features: Sequence[str]) -> float:
    """In inches, of axes with a bar for each."""
    return row_height(features, _MOST_FEATURE_LINES) * 1.1 * max(len(features), 6)


def confusion_size(names: Sequence[str]) -> tuple[float, float]:
    lines = max(wrapped(f"00: {name}", _WIDEST_CLASS).count("\n") for name in names)
    return max(2.2, 0.3 * len(names)), max(2.2, (0.22 + 0.14 * lines) * len(names))


def gammas(
    ax: Axes,
    features: Sequence[str],
    gamma: Floats,
    by_gaps: Bools,
    codes: Ints,
    names: Sequence[str],
) -> list[Dots]:
    palette, lowest = colours(len(names)), -1 if (gamma < 0).any() else 0
    finish(ax, xlim=(lowest, 1), xlabel="gamma (above 0: higher in the class)")
    ax.locator_params(axis="x", nbins=5)
    ax.axvline(0, color=INK, linewidth=0.8)
    entries = [(Patch(color=palette[code]), names[code]) for code in np.unique(codes)]
    return _feature_bars(ax, features, gamma, by_gaps, [palette[code] for code in codes], entries)


def stability(ax: Axes, features: Sequence[str], frequency: Floats, by_gaps: Bools) -> list[Dots]:
    finish(ax, xlim=(0, 1), xlabel="share of folds that chose it")
    return _feature_bars(ax, features, frequency, by_gaps, OBSERVED, [])


def _feature_bars(
    ax: Axes,
    features: Sequence[str],
    values: Floats,
    by_gaps: Bools,
    colour: Any,
    entries: list[tuple[Patch, str]],
) -> list[Dots]:
    hatches, notes = [_HATCH * int(each) for each in by_gaps], Footnotes()
    ax.barh(range(len(values)), values, color=colour, hatch=hatches, edgecolor="white", lw=0)
    name_rows(ax, features, notes)
    ax.set_ylim(len(values) - 0.4, -0.6)
    key(ax, entries + _gap_key(by_gaps))
    notes.write(ax)
    return [Dots.along(1, np.arange(len(values)), "features")]


def _gap_key(by_gaps: Bools) -> list[tuple[Patch, str]]:
    patch = Patch(facecolor=FAINT, edgecolor="white", hatch=_HATCH, lw=0)
    return [(patch, "its gaps are evidence")] * int(np.any(by_gaps))


def accuracy_by_size(ax: Axes, signature: Mapping[str, Any], chance: float) -> list[Dots]:
    sizes, (low, high) = signature["sizes"], np.transpose(signature["balanced_accuracy_ci"])
    ax.vlines(sizes, low, high, color=OBSERVED, alpha=0.3, linewidth=4)
    lines = [
        *ax.plot(sizes, signature["balanced_accuracy"], color=OBSERVED, marker="o"),
        ax.axhline(signature["all_features_balanced_accuracy"], color=INK, linewidth=0.8),
        ax.axhline(chance, color=FAINT, linestyle="--", linewidth=0.8),
    ]
    ax.set_xscale("log")
    ax.set_xticks(sizes, map(str, sizes))
    ax.minorticks_off()
    finish(ax, ylim=(0, 1.03), xlabel="features in the signature", ylabel="balanced accuracy")
    key(ax, zip(lines, ["signature, 95% interval", "all features", "chance"], strict=True))
    xy = np.c_[sizes, signature["balanced_accuracy"]]
    notes = [f"{size:,.0f} features: a balanced accuracy of {score:.0%}" for size, score in xy]
    return [Dots(xy, "notes", notes=notes)]


def confusion(ax: Axes, truth: Ints, proba: Floats, names: Sequence[str]) -> None:
    """Counts, shaded by their share of the true class."""
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (truth, proba.argmax(axis=1)), 1)
    sizes = counts.sum(axis=1)
    shares = counts / np.maximum(sizes, 1)[:, None]
    # Square cells would shrink the axes beside long names, and push the title out of the figure.
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, col), count in np.ndenumerate(counts):
        colour = "white" if shares[row, col] > 0.5 else INK if count else FAINT
        ax.text(col, row, str(count), ha="center", va="center", color=colour, size=9)
    places = np.arange(len(names), dtype=float)
    if not name_columns(ax, places, names):  # Then the rows' names are the key to the columns.
        ax.set_xticks(places, [str(at + 1) for at in range(len(names))], fontsize=8)
        names = [f"{at}: {name}" for at, name in enumerate(names, 1)]
    ax.set_yticks(places, [literal(wrapped(name, _WIDEST_CLASS)) for name in names], fontsize=8)
    ax.set(xlabel="predicted class", ylabel="true class")
    title(ax, f"Balanced accuracy {shares.diagonal()[sizes > 0].mean():.2f}")
    ax.grid(visible=False)


def roc(ax: Axes, truth: Ints, proba: Floats, names: Sequence[str], positive: int | None) -> None:
    _unit_square(ax, [0, 1], [0, 1], xlabel="false positive rate", ylabel="true positive rate")
    entries, palette = [], colours(len(names))
    for code, (false, true) in roc_points(truth, proba, positive).items():
        colour = palette[code if positive is None or len(names) > 2 else 0]
        (line,) = ax.plot(false, true, color=colour)
        entries.append((line, f"{names[code]} (AUC {np.trapezoid(true, false):.2f})"))
    key(ax, entries)


def calibration(
    ax: Axes, truth: Ints, proba: Floats, priors: Floats, names: Sequence[str], positive: int | None
) -> list[Dots]:
    """The probabilities in bins, each labelled with how many of them came true."""
    curve = calibration_curve(truth, proba, priors, positive)
    of_class = "" if positive is None else f" of {names[positive]}"
    expected = _unit_square(
        ax,
        [0, *curve.predicted, 1],
        [0, *curve.expected, 1],
        xlabel=axis_label(ax, f"predicted probability{of_class}"),
        ylabel="share that were that class",
    )
    xy = np.c_[curve.predicted, curve.observed]
    counts = [
        f"{share * n:,.0f} of {n:,}" for share, n in zip(curve.observed, curve.n, strict=True)
    ]
    lines = xy, np.array(expected.get_xydata())
    paths = [np.linspace(line[:-1], line[1:], 40).reshape(-1, 2) for line in lines]
    label_points(ax, np.vstack([xy, *paths]), 3, np.arange(len(xy)), counts, Footnotes())
    (observed,) = ax.plot(*xy.T, color=OBSERVED, marker="o", markersize=5)
    key(ax, [(observed, "observed"), (expected, "if the probabilities are right")])
    notes = [
        f"Of probabilities near {near:.0%}, {count} came true"
        for near, count in zip(curve.predicted, counts, strict=True)
    ]
    return [Dots(xy, "notes", notes=notes)]


def _unit_square(ax: Axes, x: Sequence[float], y: Sequence[float], **labels: str) -> Line2D:
    """With a dashed line to go by."""
    finish(ax, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), **labels)
    return ax.plot(x, y, color=FAINT, linestyle="--", linewidth=0.8)[0]
