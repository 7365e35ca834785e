"""An order of the samples and of the features that follows from their values alone.

A step that looks at some of the features, or stops an iteration early, gives a slightly different
answer when the matrix is shuffled. In this order it gives the same one.
"""

import numpy as np

from .arrays import Floats, Ints

# Spreads the sds of logs, which differ by tenths, over many turns of the unit interval. Many more
# would let the rounding of single precision move a feature.
_TURNS = 61.8


def content_order(values: Floats) -> tuple[Ints, Ints]:
    """Of samples by features on the working scale, logs in base 2, with NaN at the gaps.

    The features come as if shuffled, so the first few are a fair sample. Each one's place follows
    from its own values, so a change in one cell changes that sample by one feature at most.
    Adding a constant to all values changes nothing.
    """
    seen = ~np.isnan(values)
    counts = np.maximum(np.count_nonzero(seen, axis=0), 1)
    below_top = np.where(seen, np.fmax.reduce(values, axis=None) - values, 0)
    levels = below_top.sum(axis=0) / counts
    squares = (below_top - levels) ** 2 * seen
    samples = np.argsort(squares.sum(axis=1), kind="stable")
    # Summed in that order, so that equal values give equal sums to the last bit.
    sds = np.sqrt(squares[samples].sum(axis=0) / counts)
    turns = np.where(sds > 1e-9 * levels, sds, levels) * _TURNS % 1
    tie_break = np.sqrt(np.arange(2, len(values) + 2)) @ (below_top + seen)[samples]
    return samples, np.lexsort((tie_break, turns.round(9)))
