"""Fill a matrix that holds earlier fills: hide them from the fit, and put back those to keep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from eelm_bio._core.arrays import Ints, as_floats
from eelm_bio._core.provenance import KEPT, MEASURED, Provenance, checksum, fingerprint
from eelm_bio._core.tiles import ALL, Tiling, stored_tile
from eelm_bio._core.values import ValueType

from ..result import Imputation

Layers = tuple[Any, Any, Any]


def _like(tile: Any, values: np.ndarray) -> Any:
    return type(tile)(values) if issparse(tile) else values


def without_fills(tile: Any, states: Ints) -> Any:
    if not states.any():
        return tile
    return _like(tile, np.where(states == MEASURED, as_floats(tile), np.nan))


def with_kept(tile: Any, states: Ints, layers: Layers, value_type: ValueType) -> tuple[Layers, int]:
    """The layers with every earlier fill that was not replaced, and the number of KEPT ones."""
    before = as_floats(tile)
    values, filled, sd = (each.toarray() if issparse(each) else each for each in layers)
    earlier = (states != MEASURED) & ~value_type.gaps(before)
    kept = earlier & (states == KEPT)
    back = kept | (earlier & ~filled)
    # The old value misses the truth by the new fill's error, and by its distance from that fill.
    sd = np.where(back, np.hypot(sd, before - values), sd)
    layers = np.where(back, before, values), filled | back, sd
    return (_like(tile, layers[0]), _like(tile, layers[1]), _like(tile, sd)), int(kept.sum())


@dataclass
class FillCounts:
    """What is recorded of the filled cells, added up tile by tile."""

    per_sample: Ints
    per_feature: Ints
    checksum: int = 0
    n_kept: int = 0
    had_fills: bool = False

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape[0], int), np.zeros(shape[1], int))

    @classmethod
    def of(cls, layers: Layers, n_kept: int = 0, had_fills: bool = False) -> Self:
        values, filled, _ = layers
        n, m = filled.shape
        # NumPy finds places in a flat array far sooner.
        at = filled.nonzero() if issparse(filled) else np.divmod(np.flatnonzero(filled), m)
        total = checksum(np.ravel(values[at])) if len(at[0]) else 0
        counts = np.bincount(at[0], minlength=n), np.bincount(at[1], minlength=m)
        return cls(*counts, total, n_kept, had_fills)

    def add(self, tile: "FillCounts", samples: slice, features: slice) -> None:
        self.per_sample[samples] += tile.per_sample
        self.per_feature[features] += tile.per_feature
        self.checksum += tile.checksum
        self.n_kept += tile.n_kept
        self.had_fills |= tile.had_fills


def recorded(
    report: dict[str, Any], matrix: Any, counts: FillCounts, earlier: Mapping[str, Any] | None
) -> dict[str, Any]:
    """`report` with what `Provenance` will need. `earlier` is that of a run which this replaces."""
    notes: dict[str, Any] = {"checksum": str(counts.checksum), "is_first": not counts.had_fills}
    if earlier is not None:  # Copies of its fills may lie around, unless they equal these.
        old = earlier.get("provenance", {})
        if not old.get("is_first") or old.get("checksum") != notes["checksum"]:
            notes["is_first"] = False
    notes["fingerprint"] = fingerprint(matrix)
    n_filled = int(counts.per_sample.sum())
    return report | {"n_filled": n_filled, "n_kept": counts.n_kept, "provenance": notes}


def finished(
    tile: Any, states: Ints, layers: Layers, value_type: ValueType
) -> tuple[Layers, FillCounts]:
    if not states.any():
        return layers, FillCounts.of(layers)
    layers, n_kept = with_kept(tile, states, layers, value_type)
    return layers, FillCounts.of(layers, n_kept, had_fills=True)


def tile_and_states(provenance: Provenance, samples: slice, features: slice) -> tuple[Any, Ints]:
    tile = stored_tile(provenance.matrix, samples, features)
    return tile, provenance.states(tile, samples, features)


def refill(
    provenance: Provenance, value_type: ValueType, fill: Callable[[Any], Imputation]
) -> tuple[Imputation, FillCounts]:
    """In memory. `fill` imputes a matrix."""
    matrix = provenance.matrix
    if not provenance.any():
        result = fill(matrix)
        return result, FillCounts.of((result.values, result.filled, result.sd))
    # A sparse matrix is made dense only a band at a time.
    bands = [at for _, *at in Tiling.of(matrix)] if issparse(matrix) else [[ALL, ALL]]
    result = fill(_joined([without_fills(*tile_and_states(provenance, *at)) for at in bands]))
    counts, pieces = FillCounts.empty(matrix.shape), []
    for at in bands:
        values, filled, sd = (
            stored_tile(x, *at) for x in (result.values, result.filled, result.sd)
        )
        layers, some = finished(*tile_and_states(provenance, *at), (values, filled, sd), value_type)
        counts.add(some, *at)
        pieces.append(layers)
    values, filled, sd = map(_joined, zip(*pieces, strict=True))
    return Imputation(values, filled, sd, result.report), counts


def _joined(bands: Sequence[Any]) -> Any:
    if len(bands) == 1:
        return bands[0]
    from scipy import sparse

    return sparse.hstack(bands, "csc") if bands[0].format == "csc" else sparse.vstack(bands, "csr")
