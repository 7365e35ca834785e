"""Random studies with gaps, for tests of what must not change an answer."""

import numpy as np
import pandas as pd
from anndata import AnnData


def random_study(seed, n_features=1200):
    """Log2 intensities in two or three groups of unequal size and noise, under a detection limit.

    `obs` has the `group`, a `plex`, `sex` also as `male`, an `age` and a biological `unit`.
    """
    rng = np.random.default_rng(seed)
    sizes = 2 * rng.integers(2, 6, 2 + seed % 2)
    group, n = np.repeat(np.arange(len(sizes)), sizes), sizes.sum()
    plex, male = np.arange(n) % 2, rng.permutation(np.arange(n) % 2)
    age = rng.normal(60, 10, n)
    x = rng.normal(22, 2, n_features) + rng.normal(0, 0.3, (n, 1))
    sds = np.outer(rng.lognormal(-1.2, 0.3, len(sizes))[group], rng.lognormal(0, 0.3, n_features))
    x += sds * rng.normal(size=x.shape)
    x += (rng.normal(0, 2, (len(sizes), n_features)) * (rng.random(n_features) < 0.15))[group]
    x += np.c_[plex, male, (age - 60) / 10] @ rng.normal(0, 0.15, (3, n_features))
    x[(x + rng.logistic(0, 0.4, x.shape) < 20) | (rng.random(x.shape) < 0.02)] = np.nan
    obs = {
        "group": np.array(["day 2", "day 10", "day 30"])[group],
        "plex": np.array(["p", "q"])[plex],
        "sex": np.array(["f", "m"])[male],
        "male": male.astype(float),
        "age": age,
        "unit": np.char.add("u", (np.arange(n) // 2).astype(str)),
    }
    adata = AnnData(x, pd.DataFrame(obs, [f"s{i}" for i in range(n)]))
    adata.var_names = [f"P{j}" for j in range(n_features)]
    return adata[:, ~np.isnan(x).all(axis=0)].copy()
