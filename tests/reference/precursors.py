"""Simulated precursors of proteins whose true values are known."""

import anndata as ad
import numpy as np
import pandas as pd


def precursor_study(seed, sizes=(4, 4), n_proteins=400, changed=0.0, limit=17.0, depth=0.0):
    """Log2 values with a soft detection limit, which is `depth` higher in the last group.

    `uns["truth"]` is runs by proteins, and `uns["effects"]` the last group's changes.
    """
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(sizes)), sizes)
    last = (group == group.max())[:, None]
    names = np.array([f"P{at}" for at in range(n_proteins)])
    effects = rng.choice([-1.0, 1.0], n_proteins) * (rng.random(n_proteins) < changed)
    biology = rng.lognormal(-1.8, 0.4, n_proteins) * rng.normal(size=(len(group), n_proteins))
    truth = rng.normal(20, 1.5, n_proteins) + last * effects + biology

    protein = np.repeat(np.arange(n_proteins), rng.geometric(0.2, n_proteins))
    expected = truth[:, protein] + rng.normal(0, 1.2, len(protein))
    sd = rng.lognormal(-1.4, 0.5, len(protein)) * np.exp(-0.12 * (expected - 20))
    values = expected + sd * rng.normal(size=expected.shape)
    if limit is not None:
        values[values + rng.logistic(0, 0.7, values.shape) < limit + depth * last] = np.nan
    return ad.AnnData(
        values + rng.normal(0, 0.2, (len(group), 1)),
        pd.DataFrame({"group": [f"g{at}" for at in group]}, [f"r{at}" for at in range(len(group))]),
        pd.DataFrame({"protein": names[protein]}, [f"pep{at}" for at in range(len(protein))]),
        uns={"truth": pd.DataFrame(truth, columns=names), "effects": pd.Series(effects, names)},
    )
