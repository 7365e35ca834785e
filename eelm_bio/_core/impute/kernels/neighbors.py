"""The relevant feature space: for each feature, the features most like it, and their weights.

Similarity is r^2 / (_POLE - r^2) for a correlation r, times a penalty for unlike means and sds.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.products import ROWS, product_tile
from eelm_bio._core.simd import (
    LANES,
    WIDEST,
    Pointer,
    Vector,
    buffer,
    count_above,
    count_bits,
    lanes_above,
    larger,
    load,
    padded,
    pointer,
    require_indices,
    require_shape,
    shifted,
    smaller,
    splat,
    store,
    tagged,
)
from eelm_bio._runtime.jit import helper, kernel
from eelm_bio._runtime.threads import ROWS_DEALT, SERIAL, Workers

# Trial, down to the blank line.
MOST_NEIGHBORS = 64
_POLE = 1.02
_NEGATIVE = 0.2  # The factor on the similarity of a negative correlation,
_ADJACENT, _ADJACENT_PLACES = 4.0, 2  # and on that of features at most so far apart in the matrix.
_NEGLIGIBLE = np.float32(0.07)  # Of the best neighbour's similarity.

# A profile is a unit vector, followed by exp(+-rank of the mean) and exp(+-rank of the sd).
TRAITS = 4
_BATCH = ROWS_DEALT  # Targets that meet a panel of candidates while it is in the cache.


@dataclass(frozen=True)
class Neighbors:
    """Row j holds `counts[j]` neighbours, whose squared `weights` sum to 1."""

    indices: Ints
    weights: Floats
    counts: Ints
    similarity: Floats  # The weighted mean over the neighbours.


class NeighborIndex:
    """A pool's profiles and gaps, laid out for this processor."""

    def __init__(self, profiles: Floats, gaps: Bools, positions: Ints) -> None:
        require_shape(profiles.shape[:1], positions, gaps[:, 0])
        if len(profiles) > MOST_CANDIDATES:
            raise ValueError(f"A pool of {len(profiles):,} features is too large to search.")
        # In the order of the means, so that a window holds features of a similar mean.
        self._rows = np.argsort((profiles[:, -TRAITS] * 4096).astype(np.uint16), kind="stable")
        self._places = np.empty_like(self._rows)
        self._places[self._rows] = np.arange(len(self._rows))
        self._profiles, self._positions = profiles, positions[self._rows]
        self._panels = interleaved(profiles.take(self._rows, axis=0), LANES)
        whole_words = np.zeros((len(gaps), -(-gaps.shape[1] // 64) * 64), bool)
        whole_words[:, : gaps.shape[1]] = gaps.take(self._rows, axis=0)
        self._gaps = np.packbits(whole_words).view(np.uint64).reshape(len(gaps), -1)

    def nearest(
        self,
        own: Ints,
        counts: Ints,
        candidates: Ints,
        profiles: Floats | None = None,
        workers: Workers = SERIAL,
    ) -> Neighbors:
        """For each of the pool's rows `own`, as if it had `profiles`: up to `counts` other rows,
        among at least `candidates` around it."""
        size = len(self._positions)
        require_indices(own, size)
        require_shape(own.shape, counts, candidates)
        if profiles is not None:
            require_shape((len(own), self._profiles.shape[1]), profiles)
        # Rows are searched together, so those with windows of one size are brought together.
        spans = np.minimum(
            np.int64(1) << np.frexp(np.maximum(candidates, WIDEST) - 1)[1], padded(size)
        )
        places, counts = self._places[own], np.minimum(counts, size)
        order = np.argsort(spans * size + places)
        starts = np.clip(places - spans // 2, 0, padded(size) - spans) // WIDEST * WIDEST
        windows = np.minimum(np.array([starts, starts + spans]) // LANES, len(self._panels))
        most = int(counts.max(initial=1))
        found = Neighbors(
            np.zeros((len(own), most + 1), np.int32),
            np.zeros((len(own), most + 1), np.float32),
            counts.astype(np.int64),
            np.zeros(len(own), np.float32),
        )
        given, rows = (self._profiles, own[order]) if profiles is None else (profiles, order)
        targets = interleaved(given.take(rows, axis=0), ROWS), order, places[order]
        pool = self._panels, self._gaps, self._positions, self._rows, self._places
        inputs: list[Any] = [*targets, np.ascontiguousarray(windows.take(order, axis=1).T), *pool]
        outputs = list(vars(found).values())

        def search(some: Ints) -> None:
            best = buffer(_BATCH, SLOTS)
            spaces = [np.zeros((ROWS, 2), np.int64), best, best.view(np.int32), buffer(ROWS, LANES)]
            _search(some[::_BATCH].copy(), *inputs + spaces + outputs)

        workers.share(search, len(own), self._profiles.shape[1])
        return found


def interleaved(rows: Floats, width: int, out: Floats | None = None) -> Floats:
    """Rows regrouped as [panel, column, row within the panel], the order that tiles read."""
    whole, rest = divmod(len(rows), width)
    out = buffer(whole + (rest > 0), rows.shape[1], width) if out is None else out
    out[:whole] = rows[: whole * width].reshape(whole, width, rows.shape[1]).transpose(0, 2, 1)
    if rest:
        out[whole, :, :rest] = rows[whole * width :].T
    return out


@kernel
def _search(
    batches: Ints,
    targets: Floats,
    order: Ints,
    own: Ints,
    windows: Ints,
    panels: Floats,
    gaps: np.ndarray,
    positions: Ints,
    pool_rows: Ints,
    places: Ints,
    lone_window: Ints,
    best: Floats,
    lap_bits: Ints,
    scratch: Floats,
    indices: Ints,
    weights: Floats,
    counts: Ints,
    similarity: Floats,
) -> None:
    """Target t is the results' row `order[t]`. `counts` comes in as the numbers wanted."""
    width, words = indices.shape[1], gaps.shape[1]
    length, depth, tile = panels.shape[1], panels.shape[1] - TRAITS, pointer(scratch)
    for first in batches:
        end = min(first + _BATCH, len(own))
        for at in range(0, best.size, LANES):
            store(pointer(best), at, splat(0))
        start, stop = len(panels), 0
        for t in range(first, end):
            start, stop = min(start, windows[t, 0]), max(stop, windows[t, 1])
        for index in range(start, stop):
            panel = shifted(pointer(panels), index * length * LANES)
            for top in range(first, end, ROWS):
                group = shifted(pointer(targets), top * length)
                scores = shifted(pointer(best), (top - first) * SLOTS)
                spans = shifted(pointer(windows), 2 * top)
                _score(group, panel, depth, tile, scores, spans, end - top, index)
        # Features that lie next to the target in the matrix are candidates too.
        for t in range(first, end):
            top, own_row = t - t % ROWS, pool_rows[own[t]]
            nearby = places[max(own_row - _ADJACENT_PLACES, 0) : own_row + _ADJACENT_PLACES + 1]
            for k in range(len(nearby)):
                index, is_new = nearby[k] // LANES, True
                for earlier in range(k):
                    is_new &= nearby[earlier] // LANES != index
                if is_new and not windows[t, 0] <= index < windows[t, 1]:
                    panel = shifted(pointer(panels), index * length * LANES)
                    group = shifted(pointer(targets), top * length)
                    scores = shifted(pointer(best), (top - first) * SLOTS)
                    lone_window[t - top, 1] = len(panels)
                    _score(group, panel, depth, tile, scores, pointer(lone_window), ROWS, index)
                    lone_window[t - top, 1] = 0
        for t in range(first, end):
            row, at = order[t], (t - first) * SLOTS
            index_of = shifted(pointer(indices), row * width)
            weight = shifted(pointer(weights), row * width)
            scores, bits = shifted(pointer(best), at), shifted(pointer(lap_bits), at)
            count = counts[row]
            found = _choose(
                scores, bits, own[t], count, pointer(gaps), words, tile, index_of, weight
            )
            total = cubes = np.float32(1e-30)
            here = pointer(positions)[own[t]]
            for k in range(found):
                if abs(pointer(positions)[index_of[k]] - here) <= _ADJACENT_PLACES:
                    weight[k] *= _ADJACENT
            for k in range(found):
                total += weight[k] * weight[k]
                cubes += weight[k] * weight[k] * weight[k]
            for k in range(found):
                index_of[k], weight[k] = pool_rows[index_of[k]], weight[k] / np.sqrt(total)
            for k in range(found, count + 1):
                index_of[k] = 0
            counts[row], similarity[row] = found, cubes / total


@helper
def _score(
    targets: Pointer,
    panel: Pointer,
    depth: int,
    tile: Pointer,
    best: Pointer,
    windows: Pointer,
    rows: int,
    index: int,
) -> None:
    """Offer a panel's similarities to those of `ROWS` targets whose windows hold it."""
    product_tile(tile, LANES, targets, panel, ROWS, LANES, depth)
    traits = shifted(panel, depth * LANES)
    mean_up, mean_down = load(traits, 0), load(traits, LANES)
    sd_up, sd_down = load(traits, 2 * LANES), load(traits, 3 * LANES)
    for t in range(ROWS):
        if t >= rows or not windows[2 * t] <= index < windows[2 * t + 1]:
            continue
        mine, r = shifted(targets, depth * ROWS + t), load(tile, t * LANES)
        similarity = r * larger(r, _NEGATIVE * r) / (_POLE - r * r)
        similarity *= smaller(mean_up * mine[ROWS], mean_down * mine[0])
        similarity *= smaller(sd_up * mine[3 * ROWS], sd_down * mine[2 * ROWS])
        _offer(shifted(best, t * SLOTS), similarity, index * LANES)


# A target's best candidates are kept as they stream past. Candidate i goes to bin i % BINS, and
# each bin keeps its best two. That needs no branch, and loses a candidate only to two better ones.
# To know later which candidate a score belongs to, i // BINS (its lap) is written into the score's
# lowest bits.

BINS = padded(2 * MOST_NEIGHBORS)
SLOTS = 2 * BINS
_LAP_MASK = 0x1FF
MOST_CANDIDATES = BINS * (_LAP_MASK + 1)


@helper
def _offer(scores: Pointer, similarity: Vector, first_candidate: int) -> None:
    at = shifted(scores, first_candidate % BINS)
    similarity = tagged(similarity + 1e-20, first_candidate // BINS, _LAP_MASK)
    first, second = load(at, 0), load(at, BINS)
    store(at, 0, larger(first, similarity))
    store(at, BINS, larger(second, smaller(first, similarity)))


@helper
def _choose(
    scores: Pointer,
    bits: Pointer,
    own: int,
    count: int,
    gaps: Pointer,
    words: int,
    scratch: Pointer,
    chosen: Pointer,
    weights: Pointer,
) -> int:
    """How many were `chosen`. `bits` are the `scores` as integers, and `gaps` has a bit a sample.

    A neighbour counts as far as it has the target's gaps. One that has none, such as a copy of the
    target, must not make all others look negligible.
    """
    for slot in range(own % BINS, SLOTS, BINS):
        if bits[slot] & _LAP_MASK == own // BINS:
            scores[slot] = 0
    n_gaps = 0
    for word in range(words):
        n_gaps += count_bits(gaps[own * words + word])
    per_gap = np.float32(1 / max(n_gaps, 1))
    while True:
        limit, found = _threshold(scores, count, scratch), 0
        for first in range(0, SLOTS, 32):
            above = 0
            for at in range(0, 32, LANES):
                above |= lanes_above(load(scores, first + at), limit) << at
            while above and found < count:
                lowest = above & -above
                chosen[found] = first + count_bits(lowest - 1)
                above, found = above - lowest, found + 1
        kept, best_kept, best_dropped = 0, np.float32(0), np.float32(0)
        for k in range(found):
            slot = chosen[k]
            other, score = (bits[slot] & _LAP_MASK) * BINS + slot % BINS, scores[slot]
            has = max(n_gaps, 1)
            for word in range(words):
                has -= count_bits(gaps[own * words + word] & gaps[other * words + word])
            chosen[kept], weights[kept] = other, score * per_gap * np.float32(has)
            scores[slot] = score * np.float32(has > 0)
            best_kept = best_kept if best_kept > scores[slot] else scores[slot]
            best_dropped = (
                best_dropped if best_dropped > score - scores[slot] else score - scores[slot]
            )
            kept += has > 0
        if best_dropped <= 2 * best_kept:
            return kept


@helper
def _threshold(scores: Pointer, count: int, scratch: Pointer) -> float:
    """A similarity that about `count` scores exceed, or fewer if the rest are negligible."""
    top = splat(1e-9)
    for at in range(0, BINS, LANES):
        top = larger(top, larger(load(scores, at), load(scores, BINS + at)))
    store(scratch, 0, top)
    high = scratch[0]
    for lane in range(LANES):
        high = high if high > scratch[lane] else scratch[lane]
    low = middle = high * _NEGLIGIBLE
    for step in range(24):
        above = 0
        for at in range(0, SLOTS, LANES):
            above += count_above(load(scores, at), middle)
        if above > count:
            low = middle
        elif step == 0 or above >= count - count // 16:
            return middle
        else:
            high = middle
        middle = np.sqrt(low * high)
    return low
