"""The inner loop of a product of matrices that are too small for BLAS to be quick."""

from eelm_bio._core.simd import Pointer, load, multiply_add, shifted, splat, store
from eelm_bio._runtime.jit import helper

ROWS = 8


@helper
def product_tile(
    out: Pointer,
    out_stride: int,
    left: Pointer,
    right: Pointer,
    left_stride: int,
    right_stride: int,
    depth: int,
) -> None:
    """out[:ROWS, :LANES] = left[:depth, :ROWS].T @ right[:depth, :LANES], held in registers."""
    a = b = c = d = e = f = g = h = splat(0)
    for _ in range(depth):
        row = load(right, 0)
        a, b = multiply_add(left[0], row, a), multiply_add(left[1], row, b)
        c, d = multiply_add(left[2], row, c), multiply_add(left[3], row, d)
        e, f = multiply_add(left[4], row, e), multiply_add(left[5], row, f)
        g, h = multiply_add(left[6], row, g), multiply_add(left[7], row, h)
        left, right = shifted(left, left_stride), shifted(right, right_stride)
    store(out, 0, a)
    store(out, out_stride, b)
    store(out, 2 * out_stride, c)
    store(out, 3 * out_stride, d)
    store(out, 4 * out_stride, e)
    store(out, 5 * out_stride, f)
    store(out, 6 * out_stride, g)
    store(out, 7 * out_stride, h)
