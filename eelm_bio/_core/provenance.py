"""Which cells of a matrix hold values that an imputation filled in.

Two things must hold: a filled cell never counts as measured, and a measured value is never
overwritten. A value under an old mask may be either a fill that was transformed or a new
measurement, and often nothing tells which. So each step that could do harm needs proof:

- The value is replaced only if it is still the very fill that we wrote.
- It counts as measured only if it cannot have come from that fill.
- Any other value is kept as it is, and stays marked as filled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, as_floats
from eelm_bio._core.tiles import TILE_CELLS, Tiling, dense_tile, grid_of, stored_tile

# A gap is MEASURED too: it holds no fill. Where records differ, the highest state holds.
MEASURED, KEPT, REPLACEABLE = np.int8(0), np.int8(1), np.int8(2)
_FEWEST_FEATURES_JUDGED, _MOST_FEATURES_JUDGED = 256, 4096
# What is left of a correlation, once chance is allowed for, between matrices that share nothing.
# Scaling, normalising and removing batches or factors all leave far more.
_UNRELATED, _STANDARD_ERRORS = 0.25, 3
# Any two points lie on a line.
_POINTS_TO_SHOW_A_LINE = 3
_FINGERPRINT_GRID = 16, 16


def as_mask(tile: Any) -> Bools:
    """An outer `anndata.concat` pads a mask with NaN, and a table holds it as 0 and 1."""
    if getattr(tile, "dtype", None) == bool and not np.ma.isMaskedArray(tile):  # noqa: E721
        return tile.toarray() if hasattr(tile, "toarray") else np.asarray(tile)
    return as_floats(tile) > 0


def checksum(fills: Floats) -> int:
    """Of the values in any order. The sum of the pieces' checksums is that of the whole."""
    with np.errstate(over="ignore"):
        return int(fills.astype(np.float32).view(np.uint32).sum(dtype=np.uint64))


@dataclass(frozen=True)
class FillRecord:
    """What is left of one imputation. The matrices may be dense, sparse, on disk or lazy."""

    mask: Any
    values: Any
    """The completed matrix, or None if it is gone or is the very matrix in question."""
    report: Mapping[str, Any]
    """Empty after `anndata.concat`. Without it nothing is proved."""

    @property
    def markers(self) -> Floats:
        """The values besides NaN that stood for a gap."""
        return np.ravel(self.report.get("params", {}).get("missing_values", np.nan)).astype(float)

    @property
    def notes(self) -> Mapping[str, Any]:
        return self.report.get("provenance", {})


class _Trace:
    """One record held against one matrix."""

    def __init__(self, matrix: Any, record: FillRecord) -> None:
        self._matrix, self.mask, self.completed = matrix, record.mask, record.values
        self._markers, self._report, self._notes = record.markers, record.report, record.notes
        in_memory = isinstance(matrix, np.ndarray) and isinstance(record.values, np.ndarray)
        if matrix is record.values or (in_memory and np.may_share_memory(matrix, record.values)):
            self.completed = None  # Whatever changed the one has changed the other.

    def states(self, values: Floats, samples: slice, features: slice) -> Ints:
        held = as_mask(stored_tile(self.mask, samples, features)) & ~np.isnan(values)
        if not held.any():
            return held.view(np.int8)
        completed = None
        if self.completed is not None:
            completed = dense_tile(self.completed, samples, features)
        return self.rule(samples)(values, held, completed)

    def rule(self, samples: slice) -> "_Rule":
        return _Rule(self._markers, self._are_own_fills, self._new_samples[samples])

    @cached_property
    def _are_own_fills(self) -> bool:
        """Whether all that the record's mask covers was filled by it, and none kept from before."""
        if self._report.get("n_kept", 0):
            return False
        if self.completed is not None and "checksum" not in self._notes:
            return "n_filled" in self._report  # Release 0.1.0 kept no cell and no checksum.
        witness, count, total = self._matrix if self.completed is None else self.completed, 0, 0
        for _, *at in Tiling.of(witness) if "checksum" in self._notes else ():
            fills = dense_tile(witness, *at)[as_mask(stored_tile(self.mask, *at))]
            count, total = count + len(fills), total + checksum(fills)
        is_subset = self.completed is not None and count < self._report.get("n_filled", 0)
        return is_subset or str(total) == self._notes.get("checksum")

    @cached_property
    def _new_samples(self) -> Bools:
        """The samples in which a value that differs from the fill is a measurement."""
        n = self._matrix.shape[0]
        if self.completed is None:
            return np.zeros(n, bool)
        width = int(np.clip(TILE_CELLS // n, _FEWEST_FEATURES_JUDGED, _MOST_FEATURES_JUDGED))
        now, then, marks = (grid_of(x, n, width) for x in (self._matrix, self.completed, self.mask))
        now, mask = np.where(np.isin(now, self._markers.astype(now.dtype)), np.nan, now), marks > 0
        if _are_unrelated(now, then, mask):
            return np.ones(n, bool)
        # After a second run, the fills of the first look just like new measurements.
        return _remeasured_samples(now, then, mask) & bool(self._notes.get("is_first", False))


@dataclass(frozen=True)
class _Rule:
    """What one record says of the cells of a tile. It holds no matrix, so Dask can send it."""

    markers: Floats
    are_own_fills: bool
    new_samples: Bools

    def __call__(self, values: Floats, mask: Bools, completed: Floats | None) -> Ints:
        held = mask & ~np.isnan(values)
        if completed is None:
            return held * (REPLACEABLE if self.are_own_fills else KEPT)
        same = held & equal_values(values, completed)
        is_marker = np.isin(values, self.markers.astype(values.dtype))
        changed = held & ~same & ~is_marker & ~self.new_samples[:, None]
        return same * (REPLACEABLE if self.are_own_fills else KEPT) + changed * KEPT


class Provenance:
    """Says of each cell of `matrix` whether it is MEASURED, KEPT or REPLACEABLE."""

    def __init__(self, matrix: Any, records: Sequence[FillRecord]) -> None:
        self.matrix, self.records = matrix, records
        self._traces = [_Trace(matrix, record) for record in records]

    def states(self, tile: Any, samples: slice, features: slice) -> Ints:
        """`tile` is that part of the matrix."""
        states = np.zeros(tile.shape, np.int8)
        for trace in self._traces:
            np.maximum(states, trace.states(as_floats(tile), samples, features), out=states)
        return states

    def filled(self) -> Bools:
        """The cells that are no measurements although they hold a value."""
        filled = np.zeros(self.matrix.shape, bool)
        for _, *at in Tiling.of(self.matrix) if self._traces else ():
            filled[tuple(at)] = self.states(dense_tile(self.matrix, *at), *at) != MEASURED
        return filled

    def any(self, outside: Any = None) -> bool:
        """Whether any cell holds a fill; or any that the mask `outside` leaves out."""
        for _, *at in Tiling.of(self.matrix) if self._traces else ():
            filled = self.states(dense_tile(self.matrix, *at), *at) != MEASURED
            if filled.any() and (
                outside is None or not as_mask(stored_tile(outside, *at))[filled].all()
            ):
                return True
        return False

    def lazy_states(self) -> Any:
        """For a Dask array: the states in one of the same chunks."""
        import dask.array as da

        def chunked(matrix: Any) -> Any:
            if matrix is None or hasattr(matrix, "rechunk"):
                return matrix if matrix is None else matrix.rechunk(self.matrix.chunks)
            return da.from_array(matrix, self.matrix.chunks, asarray=False, fancy=False)

        states = da.zeros(self.matrix.shape, chunks=self.matrix.chunks, dtype=np.int8)
        for trace in self._traces:
            rule = trace.rule(slice(None))
            matrices = self.matrix, chunked(trace.mask), chunked(trace.completed)
            states = da.maximum(
                states, da.map_blocks(_states_of_block, *matrices, rule, meta=states._meta)
            )
        return states


def _states_of_block(values: Any, mask: Any, completed: Any, rule: _Rule, block_info: Any) -> Ints:
    samples = slice(*block_info[0]["array-location"][0])
    own = replace(rule, new_samples=rule.new_samples[samples])
    return own(
        as_floats(values), as_mask(mask), None if completed is None else as_floats(completed)
    )


def _are_unrelated(now: Floats, then: Floats, mask: Bools) -> bool:
    """Whether even the measured cells differ from those that were completed, as other data's do."""
    shared = ~mask & np.isfinite(now) & np.isfinite(then)
    first, second = (_deviations(values, shared) for values in (now, then))
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    n_free = shared.sum() - shared.any(axis=0).sum() - shared.any(axis=1).sum()
    if not norm > 0 or n_free <= 0:
        return False
    correlation = abs(np.vdot(first, second)) / norm
    return bool(correlation + _STANDARD_ERRORS / np.sqrt(n_free) < _UNRELATED)


def _deviations(values: Floats, seen: Bools) -> Floats:
    """Without the features' means and sds or the samples' means, which transforms change."""

    def centred(x: Floats, axis: int) -> Floats:
        return (x - x.sum(axis, keepdims=True) / seen.sum(axis, keepdims=True).clip(1)) * seen

    z = centred(np.where(seen, values, 0).astype(float), axis=0)
    sizes = np.linalg.norm(z, axis=0)
    return centred(z / np.where(sizes > 0, sizes, 1), axis=1)


def _remeasured_samples(now: Floats, then: Floats, mask: Bools) -> Bools:
    """The samples that were not transformed, so long as their gaps did not get altered fills."""
    # Once all gaps are closed, they may hold fills with noise, which look just like measurements.
    if not np.isnan(now[mask]).any():
        return np.zeros(len(now), bool)
    shared = ~mask & ~np.isnan(now) & ~np.isnan(then)
    same = equal_values(now, then)
    untouched = np.asarray(shared.any(axis=1) & (same | ~shared).all(axis=1))
    held = mask & ~np.isnan(now) & untouched[:, None]
    changed = held & ~same
    if not changed.any():  # The features that were not looked at may have changed.
        return untouched & mask.any(axis=1) & ~held.any(axis=1)
    measured = np.sort(then[shared & untouched[:, None]])
    return untouched & (not _follow_the_fills(now[changed], then[changed], measured))


def _follow_the_fills(values: Floats, fills: Floats, measured: Floats) -> bool:
    """Whether the fills were rounded or clipped, or all shifted or scaled alike."""
    # Rounding and clipping that spare the measured values take no fill past any of them.
    low, high = np.minimum(values, fills), np.maximum(values, fills)
    passed = np.searchsorted(measured, high) > np.searchsorted(measured, low, "right")
    if passed.mean() < 0.5 or not np.isfinite(values).all():
        return True
    if len(values) < _POINTS_TO_SHOW_A_LINE:
        return False
    inputs = np.column_stack([np.ones(len(fills)), fills - fills.mean()])
    line = inputs @ np.linalg.lstsq(inputs, values.astype(float))[0]
    return bool(np.allclose(values, line, rtol=1e-6, atol=1e-6 * np.abs(values).max()))


def equal_values(first: Floats, second: Floats) -> Bools:
    """In the narrower of the two types."""
    dtype = min(first.dtype, second.dtype, key=lambda each: each.itemsize)
    with np.errstate(over="ignore"):
        return first.astype(dtype, copy=False) == second.astype(dtype, copy=False)


def fingerprint(matrix: Any) -> Floats:
    """A few of its values. Unlike a checksum, some of them outlast a subset."""
    values = grid_of(matrix, *_FINGERPRINT_GRID)
    return np.unique(values[np.isfinite(values)]).astype(float)


def is_first_newer(first: Floats, second: Floats, known: Floats) -> bool | None:
    """From the cells in which two matrices differ, and the fingerprint that both once had."""
    first_has, second_has = (np.isin(known, values).sum() for values in (first, second))
    return None if first_has == second_has else bool(first_has < second_has)
