"""Linear algebra on matrices too small for BLAS to be quick: a tile of eight rows at a time."""

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.products import ROWS, product_tile
from eelm_bio._core.simd import (
    LANES,
    Pointer,
    buffer,
    count_above,
    larger,
    load,
    padded,
    padded_rows,
    pointer,
    read,
    require_shape,
    shifted,
    splat,
    store,
    write,
)
from eelm_bio._runtime.jit import helper, kernel
from eelm_bio._runtime.threads import Workers


def condition_rows(
    z: Floats,
    gaps: Bools,
    pull: Floats,
    variance: Floats,
    precision: Floats,
    workers: Workers,
    *,
    final: bool,
) -> None:
    """Move each row's gaps to their conditional means. `pull` is the precision times the row.

    If `final`, this sets the variances too, and replaces `pull` by the leave-one-out residuals.
    """
    n = z.shape[1]
    require_shape(z.shape, gaps, pull, variance)
    require_shape((n, n), precision)
    height, whole_rows = (
        padded(int(np.einsum("ji->j", gaps, dtype=int).max(initial=0)) + 1),
        padded_rows(precision),
    )

    def run(rows: Ints) -> None:
        row_space, system = buffer(3, padded(n + 1)), buffer(height, 2 * height + padded(n))
        row_space[0, :n] = precision.diagonal()
        spaces = row_space, np.zeros(n + 1, np.int64), system, tile_space()
        _condition_rows(rows, z, gaps, pull, variance, whole_rows, final, *spaces)

    workers.share(run, *z.shape)


@kernel
def _condition_rows(
    rows: Ints,
    z: Floats,
    gaps: Bools,
    pull: Floats,
    variance: Floats,
    precision: Floats,
    final: bool,
    row_space: Floats,
    at: Ints,
    system_space: Floats,
    tile: Floats,
) -> None:
    """With P the precision and g the gaps, eliminating [P_gg | pull_g] gives the move. The further
    columns [I | P_g] give the variances and the residuals."""
    n, width, step = gaps.shape[1], precision.shape[1], row_space.shape[1]
    system, diagonal = pointer(system_space), pointer(row_space)
    move, variances = shifted(diagonal, step), shifted(diagonal, 2 * step)
    for j in rows:
        g = 0
        for column in range(0, n, LANES):
            if count_above(read(gaps, j, column), 0):
                for i in range(column, min(column + LANES, n)):
                    at[g] = i
                    g += gaps[j, i]
        identity, whole = g + 1, (2 * g + LANES) // LANES * LANES
        stride = whole + width if final else (g + LANES) // LANES * LANES
        for a in range(g):
            source, row = shifted(pointer(precision), at[a] * width), shifted(system, a * stride)
            for column in range(0, min(whole, stride), LANES):
                store(row, column, splat(0))
            for b in range(a, g):
                row[b] = source[at[b]]
            row[g] = pull[j, at[a]]
            if final:
                row[identity + a] = 1
                for column in range(0, width, LANES):
                    store(row, whole + column, load(source, column))
        cholesky_rows(system, stride, g, stride, pointer(tile))
        back_substitute(move, system, stride, g)
        for a in range(g):
            z[j, at[a]] -= move[a]
        if not final:
            continue

        for column in range(0, n, LANES):
            rest, certainty = read(pull, j, column), load(diagonal, column)
            floor = 1e-3 * certainty + 1e-20  # Against rounding, where little is left.
            for a in range(g):
                part = load(system, a * stride + whole + column)
                rest -= part * system[a * stride + g]
                certainty -= part * part
            write(pull, j, column, rest / larger(certainty, floor))
            write(variance, j, column, 1 / larger(certainty, floor))
        for column in range(0, g, LANES):
            squares = splat(0)
            for a in range(column, g):
                part = load(system, a * stride + identity + column)
                squares += part * part
            store(variances, column, squares)
        for a in range(g):
            pull[j, at[a]], variance[j, at[a]] = 0, variances[a]


def inverse(matrix: Floats) -> Floats:
    """Of a positive definite one, in float32. From 60 rows on, NumPy's takes twice as long."""
    n = len(matrix)
    both = buffer(padded(n), padded(2 * n))
    both[:n, :n] = matrix
    np.fill_diagonal(both[:n, n : 2 * n], 1)
    _eliminate(both, n, tile_space())
    root = both[:n, n : 2 * n]
    return root.T @ root


@kernel
def _eliminate(matrix: Floats, height: int, tile: Floats) -> None:
    cholesky_rows(pointer(matrix), matrix.shape[1], height, matrix.shape[1], pointer(tile))


def tile_space() -> Floats:
    return buffer(ROWS + 1, LANES)


@helper
def upper_gram(
    out: Pointer, rows: Pointer, stride: int, depth: int, height: int, width: int
) -> None:
    """The first `height` rows of rows.T @ rows, from the diagonal rightward."""
    for top in range(0, height, ROWS):
        for column in range(top - top % LANES, width, LANES):
            corner = shifted(out, top * stride + column)
            product_tile(
                corner, stride, shifted(rows, top), shifted(rows, column), stride, stride, depth
            )


@helper
def cholesky_rows(matrix: Pointer, stride: int, height: int, width: int, tile: Pointer) -> None:
    """Turn [A | B] into [U | U^-T B] in place, where A = U^T U is `height` square.

    Only the upper triangle of A is read. `matrix` has a multiple of ROWS rows, and `tile` is
    from `tile_space`.
    """
    for top in range(0, height, ROWS):
        first, corner = top - top % LANES, shifted(matrix, top * stride)
        for column in range(first, width, LANES):
            product_tile(
                tile, LANES, shifted(matrix, top), shifted(matrix, column), stride, stride, top
            )
            # Loops of a fixed length are unrolled, so rows past `height` are taken along as 0.
            for i in range(ROWS):
                row = load(corner, i * stride + column) - load(tile, i * LANES)
                for k in range(ROWS - 1):
                    if k < i:
                        row -= corner[k * stride + top + i] * load(corner, k * stride + column)
                if column == first:
                    store(tile, 0, row)
                    pivot = tile[top - first + i]
                    # A row that rounding has left without a pivot adds nothing, and is dropped.
                    usable = pivot > np.float32(1e-12) and top + i < height
                    tile[ROWS * LANES + i] = (
                        np.float32(1) / np.sqrt(pivot) if usable else np.float32(0)
                    )
                store(corner, i * stride + column, row * tile[ROWS * LANES + i])


@helper
def back_substitute(out: Pointer, matrix: Pointer, stride: int, size: int) -> None:
    """After `cholesky_rows` on [A | b], out = A^-1 b."""
    for a in range(size - 1, -1, -1):
        row = shifted(matrix, a * stride)
        rest = row[size]
        for b in range(a + 1, size):
            rest -= row[b] * out[b]
        out[a] = rest / row[a] if row[a] > 0 else 0
