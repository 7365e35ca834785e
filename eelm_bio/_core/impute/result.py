"""What the imputer returns, and how filled cells become its three layers, whole or by tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, SupportsInt

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from eelm_bio._core.arrays import Bools, Floats, Ints, as_floats, float_type
from eelm_bio._core.values import ValueType

Cells = NDArray[np.void]


@dataclass(frozen=True)
class Imputation:
    """Three matrices like the input, dense or sparse, and the report that becomes `uns["eelm"]`."""

    values: Any
    filled: Any
    sd: Any
    report: dict[str, Any]


def cell_type(dtype: Any) -> np.dtype[np.void]:
    return np.dtype([("sample", np.int32), ("feature", np.int32), ("value", dtype), ("sd", dtype)])


def as_cells(samples: Ints, features: Ints, values: Any, sds: Any, dtype: Any) -> Cells:
    """As records of `cell_type`, held within the range of `dtype`."""
    cells, largest = np.empty(len(samples), cell_type(dtype)), float(np.finfo(dtype).max)
    cells["sample"], cells["feature"] = samples, features
    cells["value"], cells["sd"] = np.clip(values, -largest, largest), np.minimum(sds, largest)
    return cells


@dataclass(frozen=True)
class GroupReport:
    """One group's share of the report."""

    n_targets: int
    weights: dict[str, float]
    censoring_slope: float
    n_held_out: int = 0
    squared_error: float = 0  # The mean over those cells.
    held_out_mean: float = 0
    held_out_variance: float = 0
    n_fallback: int = 0
    n_clipped: int = 0

    def scored_on(self, truth: Floats, errors: Floats) -> Self:
        """With these held-out cells."""
        if not len(errors):
            return replace(self, n_held_out=0)
        return replace(
            self,
            squared_error=float(np.mean(errors**2)),
            n_held_out=len(errors),
            held_out_mean=float(truth.mean()),
            held_out_variance=float(truth.var(dtype=float)),
        )

    def counting(self, n_fallback: SupportsInt, n_clipped: SupportsInt) -> Self:
        return replace(self, n_fallback=int(n_fallback), n_clipped=int(n_clipped))


def combined(reports: Sequence[GroupReport]) -> dict[str, Any]:
    def mean(values: list[float], weights: str) -> float:
        counts = np.array([getattr(report, weights) for report in reports])
        return float(counts @ values / counts.sum()) if counts.sum() else np.nan

    centre = mean([t.held_out_mean for t in reports], "n_held_out")
    variance = mean(
        [t.held_out_variance + (t.held_out_mean - centre) ** 2 for t in reports], "n_held_out"
    )
    error = mean([t.squared_error for t in reports], "n_held_out")
    members = dict.fromkeys(name for report in reports for name in report.weights)
    return {
        "member_weights": {
            key: mean([t.weights.get(key, 0) for t in reports], "n_targets") for key in members
        },
        "estimated_nrmse": (error / variance) ** 0.5 if variance > 0 else np.nan,
        "censoring_slope": mean([t.censoring_slope for t in reports], "n_targets")
        if reports
        else 0.0,
        "n_fallback": sum(t.n_fallback for t in reports),
        "n_clipped": sum(t.n_clipped for t in reports),
    }


@dataclass(frozen=True)
class GroupFills:
    """One group's filled cells in the data's units, as records of `cell_type`."""

    cells: Cells
    report: GroupReport

    def beside(self, other: "GroupFills") -> "GroupFills":
        """With further cells of the group, whose held-out cells are not to be reported."""
        mine, theirs = self.report, other.report
        return GroupFills(
            np.concatenate([self.cells, other.cells]),
            mine.counting(mine.n_fallback + theirs.n_fallback, mine.n_clipped + theirs.n_clipped),
        )


@dataclass(frozen=True)
class Remainder:
    """What becomes of the gaps of a tile that no group fills.

    Those of empty samples and features become NaN, whatever marked them.
    """

    value_type: ValueType
    used_samples: Bools
    empty_samples: Bools
    empty_features: Bools
    usable_features: Bools
    unlearnt: Cells  # The fills of features that the fit had no value of.

    def cells(self, dtype: Any) -> list[Cells]:
        found = [self.unlearnt]
        for samples, features in (
            (self.used_samples, self.empty_features),
            (self.empty_samples, self.usable_features),
        ):
            rows, columns = np.flatnonzero(samples), np.flatnonzero(features)
            at = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
            found.append(as_cells(*at, np.nan, np.nan, dtype))
        return found


def assemble(tile: Any, fills: Sequence[Cells], remainder: Remainder) -> tuple[Any, Any, Any]:
    """The completed values, the mask and the sd: sparse if `tile` (samples x features) is."""
    if issparse(tile):
        return _sparse(tile, fills, remainder)
    values = np.array(as_floats(tile), order="C")
    filled, sd = np.zeros(values.shape, bool), np.zeros(values.shape, values.dtype)
    for cells in (*fills, *remainder.cells(values.dtype)):
        at = cells["sample"] * np.int64(values.shape[1]) + cells["feature"]
        values.ravel()[at], sd.ravel()[at] = cells["value"], cells["sd"]
        filled.ravel()[at] = ~np.isnan(cells["value"])
    return values, filled, sd


def _sparse(tile: Any, fills: Sequence[Cells], remainder: Remainder) -> tuple[Any, Any, Any]:
    dtype = float_type(tile.dtype)
    stored = (tile if tile.format == "csc" else tile.tocsr()).astype(dtype, copy=True)
    stored.sum_duplicates()
    kind, stored = type(stored), stored.tocoo(copy=False)
    replaced = (remainder.usable_features | remainder.empty_features)[stored.col]
    replaced &= remainder.used_samples[stored.row]
    kept = ~(replaced & remainder.value_type.gaps(stored.data))
    new = np.concatenate([*fills, *remainder.cells(dtype)])
    at, filled = (new["sample"], new["feature"]), ~np.isnan(new["value"])
    everywhere = np.append(stored.row[kept], at[0]), np.append(stored.col[kept], at[1])
    return (
        kind((np.append(stored.data[kept], new["value"]), everywhere), shape=tile.shape),
        kind((filled[filled], (at[0][filled], at[1][filled])), shape=tile.shape),
        kind((new["sd"], at), shape=tile.shape),
    )


def by_tile(
    cells: Cells, sample_starts: Ints, feature_starts: Ints
) -> dict[tuple[int, int], Cells]:
    """Sort cells into a grid of tiles, each with coordinates of its own."""
    row = np.searchsorted(sample_starts, cells["sample"], "right") - 1
    column = np.searchsorted(feature_starts, cells["feature"], "right") - 1
    order = np.argsort(tile := row * len(feature_starts) + column, kind="stable")
    local = cells[order]
    local["sample"] -= sample_starts[row[order]]
    local["feature"] -= feature_starts[column[order]]
    tiles, firsts = np.unique(tile[order], return_index=True)
    keys = (divmod(int(tile), len(feature_starts)) for tile in tiles)
    return dict(zip(keys, np.split(local, firsts[1:]), strict=False))
