"""Predict each cell's residual from the means of windows of the features listed next to it."""

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.simd import (
    LANES,
    WIDEST,
    buffer,
    larger,
    load,
    padded_rows,
    pointer,
    require_shape,
    shifted,
    smaller,
    splat,
    store,
    where_above,
)
from eelm_bio._runtime.jit import kernel

from ..features import offset_gain

# Trial. The windows hold the features 1, 2-3, 4-8, ... places away on either side.
_REACH = np.array([1, 3, 8, 24, 72])
_PRIOR_FEATURES = 100  # Trial. A filter's prior counts as this many features.
_LARGEST_RESIDUAL = 4  # In sds. One outlier must not pass for a smudge.
_LARGEST_UNIT = 1e30  # The trend is float32, so in larger units it fades out.


def order_trend(residual: Floats, sd: Floats, *, pooled: bool) -> Floats:
    """Each cell's residual as other features predict it, on the working scale.

    `residual` is in units of each feature's sd, and 0 at gaps. Every sample has a
    filter of its own; if `pooled`, it is shrunk toward that of all samples.
    """
    require_shape(residual.shape[:1], sd)
    n, residual = residual.shape[1], padded_rows(residual)
    (m, width), count = residual.shape, len(_REACH)
    usual = float(np.median(sd))
    size = np.clip(sd / usual, 1e-3, 1e3).astype(np.float32)
    moments, trend = buffer(count + 1, count + 1, width), buffer(m, width)
    sums = buffer(m + 2 * int(_REACH[-1]) + 1, 2, WIDEST)
    scratch = sums, buffer(count + 1, WIDEST)
    _filter(residual, size, _REACH, *scratch, moments, buffer(0, 0), trend)
    gram = moments.transpose(2, 0, 1).astype(float)
    gram += np.triu(gram, 1).transpose(0, 2, 1)
    inputs, target = gram[:, :-1, :-1], gram[:, :-1, -1:]
    ridge = (_PRIOR_FEATURES * gram[:, -1:, -1:] / m + 1e-20) * np.eye(count)
    common = np.linalg.solve(inputs.sum(axis=0) + ridge.mean(axis=0), target.sum(axis=0) * pooled)
    filters = common + np.linalg.solve(inputs + ridge, target - inputs @ common)
    _filter(
        residual, size, _REACH, *scratch, moments, filters[..., 0].T.astype(np.float32, "C"), trend
    )
    return (
        trend[:, :n]
        * (offset_gain(sd, usual) * sd).clip(max=_LARGEST_UNIT).astype(np.float32)[:, None]
    )


@kernel
def _filter(
    residual: Floats,
    size: Floats,
    reach: Ints,
    sum_space: Floats,
    window_space: Floats,
    moments: Floats,
    filters: Floats,
    trend: Floats,
) -> None:
    """Apply `filters`, or if there are none gather the `moments` from which they follow.

    Windows are means in the data's units, weighted by 1 / size: so sums of the residuals as given.
    """
    (m, width), count, margin = residual.shape, len(reach), reach[-1]
    sums, windows, step = pointer(sum_space), pointer(window_space), 2 * WIDEST
    for column in range(0, width, LANES):
        total = weight = splat(0)
        for j in range(m + margin):
            if j < m:
                value = load(pointer(residual), j * width + column)
                total += smaller(larger(value, -_LARGEST_RESIDUAL), _LARGEST_RESIDUAL)
                weight += where_above(value * value, 0, 1 / size[j], 0)
            store(sums, (j + margin + 1) * step, total)
            store(sums, (j + margin + 1) * step + WIDEST, weight)
        for j in range(m):
            here = shifted(sums, (j + margin) * step)
            inner = load(here, step) - load(here, 0)
            inner_weight = load(here, step + WIDEST) - load(here, WIDEST)
            store(windows, count * WIDEST, inner * size[j])
            for w in range(count):
                right, left = (reach[w] + 1) * step, -reach[w] * step
                outer = load(here, right) - load(here, left)
                outer_weight = load(here, right + WIDEST) - load(here, left + WIDEST)
                store(windows, w * WIDEST, (outer - inner) / (outer_weight - inner_weight + 0.5))
                inner, inner_weight = outer, outer_weight
            if len(filters):
                total = splat(0)
                for w in range(count):
                    total += load(windows, w * WIDEST) * load(pointer(filters), w * width + column)
                store(pointer(trend), j * width + column, total)
                continue
            value = load(pointer(residual), j * width + column)
            weight = where_above(value * value, 0, 1 / size[j], 0)
            for a in range(count + 1):
                weighted = load(windows, a * WIDEST) * weight
                for b in range(a, count + 1):
                    at = (a * (count + 1) + b) * width + column
                    product = weighted * load(windows, b * WIDEST)
                    store(pointer(moments), at, load(pointer(moments), at) + product)
