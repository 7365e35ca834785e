"""The ways of losing values that are hardest to fill, on real matrices.

    python benchmarks/gaps_extremes.py DATA

The error is that of `gaps_patterns.py`. The bias is the fills' mean error, over that of
`missingness="random"`: 1 is no correction at all, and below 0 is too much.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from gaps_patterns import DESIGN, FRESH, matrices, score
from scipy.stats import rankdata


def losses(x: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    rng, (n, m) = np.random.default_rng(2), x.shape
    noise, (lowest, low) = rng.logistic(size=x.shape), np.quantile(x, [0.05, 0.2])
    for name, share, least, most in [("85%", 0.85, 2, 7), ("98%", 0.98, 4, 8)]:
        pulled = x.copy()
        pulled[1::2] -= rng.uniform(least, most, m) * (rng.random(m) < share)
        yield f"pull-down, {name}", pulled, pulled + 0.4 * noise < lowest
    yield "very soft limit", x, x + 0.6 * x.std() * noise < low
    yield "fairly soft limit", x, x + 0.3 * x.std() * noise < low
    faintness, plex = rankdata(-x.mean(axis=0)) / m, rng.random((4, m))[np.arange(n) % 4]
    yield "plexes, any feature", x, plex < 0.1 + 0.1 * faintness
    yield "the same, and a limit", x, (plex < 0.1) | (x + 0.3 * noise < lowest)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = {
        (pattern, name): score(*case)
        for name, x in matrices(Path(sys.argv[1]), DESIGN | FRESH)
        for pattern, *case in losses(x)
    }
    for title, column in pd.DataFrame(rows).T.items():
        table = column.unstack()
        print(title, table.assign(median=table.median(axis=1)).round(2).to_string(), sep="\n")
