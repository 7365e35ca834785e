"""Remove cells from real matrices as instruments do, and score the default fill cell by cell.

    python benchmarks/gaps_patterns.py DATA

The error is over that of the plain choice that turns out best: the feature's mean, half its
minimum, Perseus' downshift without its noise, or `missingness="random"`.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from datasets import load
from scipy.stats import gmean, rankdata

import eelm_bio as eb

# Samples and features to take. The second four were tried only when the design was done.
DESIGN = {
    "proteomics_ubilength": (12, 2000),
    "cohorts/heart_metabolites": (60, 1000),
    "colon": (30, 2000),
    "rat_ketogenic": (11, 3000),
}
FRESH = {
    "spikeins/ionstar_5_doses": (20, 3000),
    "spikeins/cptac_protein_3x": (18, 3000),
    "spikeins/lymph_4x": (10, 3000),
    "cohorts/breast_3_studies": (100, 254),
}


def losses(x: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each pattern's name, true values and lost cells, from complete logs."""
    rng, (n, m) = np.random.default_rng(1), x.shape
    noise, chance = rng.logistic(size=x.shape), rng.random(x.shape)
    low, lower, lowest = np.quantile(x, [0.15, 0.1, 0.05])
    yield "sharp limit", x, x + 0.01 * noise < low
    yield "soft limit", x, x + 0.5 * noise < low
    yield "limit and chance", x, (x + 0.2 * noise < lower) | (chance < 0.1)
    yield "own limits", x, rankdata(x, axis=0) <= np.ceil(n * rng.uniform(0, 0.4, m))
    pulled = x.copy()
    pulled[1::2] -= rng.uniform(2, 7, m) * rng.integers(0, 2, m)
    yield "pull-down", pulled, pulled + 0.4 * noise < lowest
    faintness = rankdata(-x.mean(axis=0)) / m
    yield "plexes", x, chance[np.arange(n) % 4] < 0.6 * faintness**2
    twice = np.r_[:m, : m // 3]
    yield "repeated features", x[:, twice], chance[:, twice] < 0.1
    yield "failed samples", x, chance < np.r_[0.9, 0.9, np.full(n - 2, 0.01)][:, None]


def score(truth: np.ndarray, lost: np.ndarray) -> dict[str, float]:
    enough = np.count_nonzero(~lost, axis=0) >= 2
    truth, lost = truth[:, enough], lost[:, enough]
    x = np.where(lost, np.nan, truth)
    default, random = (
        eb.pp.eelm_impute(ad.AnnData(x), missingness=way, copy=True).layers
        for way in ("auto", "random")
    )
    downshift = np.nanmean(x, 1, keepdims=True) - 1.8 * np.nanstd(x, 1, keepdims=True)
    plain = np.nanmean(x, 0), np.nanmin(x, 0) - 1, downshift, random["eelm"]
    error = (default["eelm"] - truth)[lost]
    return {
        "error": np.linalg.norm(error) / min(np.linalg.norm((y - truth)[lost]) for y in plain),
        "bias": error.mean() / np.mean((random["eelm"] - truth)[lost]),
        "90% cover": np.mean(np.abs(error) <= 1.645 * default["eelm_sd"][lost]),
    }


def matrices(data: Path, sets: dict[str, tuple[int, int]]) -> Iterator[tuple[str, np.ndarray]]:
    for name, (n, m) in sets.items():
        x = load(data, name, complete=False).X[:n]
        yield Path(name).name[:10], x[:, np.isfinite(x).all(axis=0)][:, :m]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for title, sets in (("design", DESIGN), ("fresh", FRESH)):
        rows = {
            (pattern, name): score(*case)
            for name, x in matrices(Path(sys.argv[1]), sets)
            for pattern, *case in losses(x)
        }
        table = pd.DataFrame(rows).T.drop(columns="bias")
        outside = np.sum(~table["90% cover"].between(0.8, 0.97))
        print(title, table.unstack().round(2).to_string(), sep="\n")
        print(
            f"mean {gmean(table['error']):.3f}, worst {table['error'].max():.2f}; "
            f"{outside} of {len(table)} cover under 80% or over 97%\n"
        )
