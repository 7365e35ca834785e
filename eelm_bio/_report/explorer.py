"""The data behind a page's tables and dots, as `templates/explore.js` reads them.

Numbers travel as the base64 of little-endian arrays, which is a third of their size as text.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eelm_bio._core.arrays import Floats, Ints

from .labels import descriptions, feature_labels
from .picture import Picture

# Together these keep a page under about 20 MB, which can still be sent by mail.
MOST_FEATURES, MOST_RESULTS, MOST_VALUES, MOST_SAMPLES = 30_000, 200_000, 2_000_000, 5000
_GAP = 2**16 - 1  # A value is stored as one of this many steps across its feature's range.

Format = Literal["effect", "number", "interval", "pvalue", "count", "percent", "values", "level"]


@dataclass(frozen=True)
class Column:
    """Of the table of features."""

    title: str
    format: Format
    parts: Sequence[ArrayLike]
    """The numbers that a cell is made of, each for all features or for views by features. The
    first one sorts."""
    on_phones: bool = False
    levels: Sequence[str] = ()
    """The words that a "level" stands for."""


@dataclass(frozen=True)
class SampleAxis:
    """All samples. Those that have values come first."""

    names: Sequence[str]
    codes: Ints
    groups: Sequence[str]
    colours: Sequence[str]
    along: Mapping[str, Floats] = field(default_factory=dict)
    """Numbers to plot a feature's values against, such as the age or the run order."""


@dataclass(frozen=True)
class Explorer:
    var: pd.DataFrame
    strength: Floats
    """Views by features, lowest first. It orders the table, and decides what a full page keeps."""
    views: Sequence[str]
    """What the columns' rows are, such as the contrasts; [""] if there is only one table."""
    columns: Sequence[Column]
    samples: SampleAxis
    layers: Mapping[str, Floats]
    """Samples by features, by what to call them."""
    unit: str

    @cached_property
    def labels(self) -> list[str]:
        return feature_labels(self.var)

    @cached_property
    def _ranks(self) -> Ints:
        return np.argsort(np.argsort(self.strength, axis=1, kind="stable"), axis=1)

    @cached_property
    def listed(self) -> Ints:
        """The features on the page, strongest first. The views take turns."""
        room = min(MOST_FEATURES, MOST_RESULTS // len(self.views))
        return np.argsort(self._ranks.min(axis=0), kind="stable")[:room]

    @cached_property
    def rows(self) -> Ints:
        """Each feature's place among the `listed`, or -1."""
        rows = np.full(len(self.var), -1)
        rows[self.listed] = np.arange(len(self.listed))
        return rows

    @property
    def n_with_values(self) -> int:
        if len(self.samples.names) > MOST_SAMPLES:
            return 0
        return min(len(self.listed), MOST_VALUES // sum(map(len, self.layers.values())))

    def details(self, at: int) -> list[str]:
        """What is said under the label of the feature at this place in `var`."""
        return self._details(np.array([at]))[0]

    def _details(self, places: Ints) -> list[list[str]]:
        var = self.var.iloc[places]
        return [
            [*[name] * (not _ends_in(self.labels[at], name)), *[about] * bool(about)]
            for at, name, about in zip(places, map(str, var.index), descriptions(var), strict=True)
        ]

    def data(self) -> dict[str, Any]:
        listed, samples = self.listed, self.samples
        return {
            "labels": [self.labels[at] for at in listed],
            "details": self._details(listed),
            "views": [*self.views],
            "ranks": _packed(self._ranks[:, listed]),
            "columns": [
                vars(column) | {"parts": [_part(column, part, listed) for part in column.parts]}
                for column in self.columns
            ],
            "samples": {
                "names": [*samples.names],
                "codes": _packed(samples.codes),
                "groups": [*samples.groups],
                "colours": [*samples.colours],
                "along": [[name, _packed(each, "f8")] for name, each in samples.along.items()],
            },
            "layers": [
                {"name": name, **_in_steps(values[:, listed[: self.n_with_values]])}
                for name, values in self.layers.items()
            ],
            "unit": self.unit,
        }

    def pointable(self, picture: Picture) -> dict[str, Any]:
        """Its dots, but for those of features that are not on the page."""
        layers = []
        for dots in picture.dots:
            assert dots.rows is not None
            rows = self.rows[dots.rows] if dots.kind == "features" else dots.rows
            kept = (rows >= 0) & ~np.isnan(dots.xy).all(axis=1)
            places = {"xy": _packed(dots.xy[kept]), "rows": _packed(rows[kept])}
            layers.append({"kind": dots.kind, "notes": [*dots.notes], **places})
        return {"frame": picture.frame.tolist(), "layers": layers}


def gap_columns(values: Floats) -> list[Column]:
    """What can be said of any feature."""
    n_measured = np.count_nonzero(~np.isnan(values), axis=0)
    mean = np.nansum(values, axis=0) / np.where(n_measured > 0, n_measured, np.nan)
    return [
        Column("Mean", "number", [mean]),
        Column("Gaps", "percent", [1 - n_measured / len(values)]),
    ]


def _ends_in(label: str, identifier: str) -> bool:
    return label == identifier or label.endswith(f" ({identifier})")


def _part(column: Column, part: ArrayLike, listed: Ints) -> dict[str, str]:
    # Single precision ends at 1e-38.
    return _packed(np.asarray(part)[..., listed], "f8" if column.format == "pvalue" else "f4")


def _packed(array: np.ndarray, of_floats: str = "f4") -> dict[str, str]:
    """Whole numbers take the smallest type that holds them."""
    kind = of_floats
    if array.dtype.kind in "biu":
        kind = (
            "i4"
            if array.min(initial=0) < 0
            else np.min_scalar_type(int(array.max(initial=0))).str[1:]
        )
    with np.errstate(over="ignore"):
        return {
            "array": kind,
            "base64": base64.b64encode(array.astype("<" + kind).tobytes()).decode(),
        }


def _in_steps(values: Floats) -> dict[str, Any]:
    values = np.where(np.isfinite(values), values, np.nan).astype(float)
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    step = (high - low) / (_GAP - 1)
    steps = np.nan_to_num(np.rint((values - low) / np.where(step > 0, step, 1)), nan=_GAP)
    packed = {"low": _packed(low, "f8"), "step": _packed(step), "steps": _packed(steps.T, "u2")}
    return {"nSamples": len(values), **packed}
