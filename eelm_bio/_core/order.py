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
    gaps = np.isnan(values)
    counts = np.maximum(len(values) - np.count_nonzero(gaps, axis=0), 1)
    deviations = values - np.fmax.reduce(values, axis=None)
    deviations[gaps] = 0
    levels = deviations.sum(axis=0) / counts
    deviations -= levels
    deviations[gaps] = 0
    samples = np.argsort(np.einsum("ij,ij->i", deviations, deviations), kind="stable")
    sds = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / counts)
    turns = np.where(sds > -1e-9 * levels, sds, levels) * _TURNS % 1
    # Counts often share an sd. Which samples hold which of the values then decides.
    weights = np.sqrt(np.argsort(samples) + 2.0)
    tie_break = levels + weights @ deviations + 1e-3 * np.einsum("i,ij->j", weights, gaps)
    return samples, np.lexsort((tie_break, turns.round(9)))
