"""How a classifier did. `truth` holds codes into the columns of `proba`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.classify.metrics import calibration_curve, roc_points

from ..labels import short_names
from .style import (
    FAINT,
    INK,
    OBSERVED,
    colours,
    finish,
    legend,
    literal,
    name_ticks,
    side_legend,
    title,
)

_LONGEST_FEATURE = 30
_HATCH = "////"
MOST_CURVES_INSIDE = 4  # With more classes, the legend goes beside the axes.


def list_height(n_rows: int) -> float:
    """In inches, of a figure with a bar for each row."""
    return 0.9 + 0.19 * max(n_rows, 6)


def confusion_side(n_classes: int) -> float:
    return 3.3 + 0.27 * n_classes


def gammas(
    ax: Axes,
    features: Sequence[object],
    gamma: Floats,
    by_gaps: Bools,
    codes: Ints,
    names: Sequence[str],
) -> None:
    palette, names = colours(len(names)), short_names(names)
    _feature_bars(ax, features, gamma, by_gaps, [palette[code] for code in codes])
    ax.axvline(0, color=INK, linewidth=0.8)
    shown = np.unique(codes)
    keys = [(Patch(color=palette[code]), names[code]) for code in shown] + _gap_key(by_gaps)
    side_legend(ax, *map(list, zip(*keys, strict=True)))
    lowest = -1 if (gamma < 0).any() else 0
    finish(ax, xlim=(lowest, 1), xlabel="gamma (above 0: higher in the class)")


def stability(ax: Axes, features: Sequence[object], frequency: Floats, by_gaps: Bools) -> None:
    _feature_bars(ax, features, frequency, by_gaps, OBSERVED)
    for patch, label in _gap_key(by_gaps):
        legend(ax, [patch], [label], loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0.1)
    finish(ax, xlim=(0, 1), xlabel="share of folds that chose it")


def _feature_bars(
    ax: Axes, features: Sequence[object], values: Floats, by_gaps: Bools, colour: Any
) -> None:
    hatches = [_HATCH * int(each) for each in by_gaps]
    ax.barh(range(len(values)), values, color=colour, hatch=hatches, edgecolor="white", lw=0)
    labels = map(literal, short_names(features, _LONGEST_FEATURE))
    ax.set_yticks(range(len(values)), labels, fontsize=8)
    ax.set_ylim(len(values) - 0.4, -0.6)


def _gap_key(by_gaps: Bools) -> list[tuple[Patch, str]]:
    patch = Patch(facecolor=FAINT, edgecolor="white", hatch=_HATCH, lw=0)
    return [(patch, "its gaps are evidence")] * int(np.any(by_gaps))


def accuracy_by_size(ax: Axes, signature: Mapping[str, Any], chance: float) -> None:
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
    legend(ax, lines, ["signature, 95% interval", "all features", "chance"], loc="lower right")
    finish(ax, ylim=(0, 1.03), xlabel="features in the signature", ylabel="balanced accuracy")


def confusion(ax: Axes, truth: Ints, proba: Floats, names: Sequence[str]) -> None:
    """Counts, shaded by their share of the true class."""
    counts, names = np.zeros((len(names), len(names)), int), short_names(names)
    np.add.at(counts, (truth, proba.argmax(axis=1)), 1)
    sizes = counts.sum(axis=1)
    shares = counts / np.maximum(sizes, 1)[:, None]
    # Square cells would shrink the axes beside long names, and push the title out of the figure.
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, col), count in np.ndenumerate(counts):
        colour = "white" if shares[row, col] > 0.5 else INK if count else FAINT
        ax.text(col, row, str(count), ha="center", va="center", color=colour, size=9)
    name_ticks(ax, range(len(names)), names)
    ax.set_yticks(range(len(names)), map(literal, names), fontsize=8)
    ax.set(xlabel="predicted class", ylabel="true class")
    title(ax, f"Balanced accuracy {shares.diagonal()[sizes > 0].mean():.2f}")
    ax.grid(visible=False)


def roc(ax: Axes, truth: Ints, proba: Floats, names: Sequence[str], positive: int | None) -> None:
    _unit_square(ax, xlabel="false positive rate", ylabel="true positive rate")
    lines, labels, palette, names = [], [], colours(len(names)), short_names(names)
    for code, (false, true) in roc_points(truth, proba, positive).items():
        lines += ax.plot(
            false, true, color=palette[code if positive is None or len(names) > 2 else 0]
        )
        labels.append(f"{names[code]} (AUC {np.trapezoid(true, false):.2f})")
    if len(names) > MOST_CURVES_INSIDE:
        side_legend(ax, lines, labels)
    else:
        legend(ax, lines, labels, loc="lower right")


def calibration(
    ax: Axes, truth: Ints, proba: Floats, priors: Floats, names: Sequence[str], positive: int | None
) -> None:
    """The probabilities in bins, each labelled with how many fell in it."""
    of_class = "" if positive is None else f" of {literal(short_names(names)[positive])}"
    _unit_square(ax, xlabel=f"predicted probability{of_class}", ylabel="share that were that class")
    predicted, observed, _, counts = calibration_curve(truth, proba, priors, positive)
    for x, y, count in zip(predicted, observed, counts, strict=True):
        offset = (0, 8 if y < 0.1 else -14)
        ax.annotate(f"n={count}", (x, y), offset, textcoords="offset points", size=8, ha="center")
    ax.plot(predicted, observed, color=OBSERVED, marker="o")


def _unit_square(ax: Axes, **labels: str) -> None:
    ax.plot([0, 1], [0, 1], color=FAINT, linestyle="--", linewidth=0.8)
    finish(ax, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), **labels)
