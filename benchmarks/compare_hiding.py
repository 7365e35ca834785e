"""Whether `compare_imputers` ranks methods as their true errors on censored cells would.

Complete matrices lose cells below a limit. The comparison sees only what is left, and its scores
are held against each method's error on the lost cells.
"""

import argparse
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import load
from scipy.special import expit

from eelm_bio._core.compare import ComparisonSettings, compare
from eelm_bio._core.compare.run import Filler
from eelm_bio._core.design import Design
from eelm_bio._core.values import ValueType

SETS, MOST_SAMPLES, MOST_FEATURES = ("proteomics_ubilength", "colon", "rat_ketogenic"), 20, 1500
FOR_ANY_GAPS, FOR_LOW_GAPS = ["mean", "knn", "bpca"], ["downshift", "minprob", "qrilc", "half_min"]
PATTERNS = ("sharp limit", "soft limit", "uneven limit", "limit and chance", "own limits")


def lose(truth: np.ndarray, pattern: str, rng: np.random.Generator) -> np.ndarray:
    limit, draw = np.quantile(truth, 0.15), rng.random(truth.shape)
    if pattern == "own limits":
        return truth.argsort(axis=0).argsort(axis=0) < len(truth) * rng.uniform(
            0, 0.4, len(truth.T)
        )
    if pattern == "uneven limit":  # Features of one mean differ in how well they are detected.
        return draw < expit(limit + rng.normal(0, 1.5, len(truth.T)) - truth)
    lost = draw < expit((limit - truth) / (0.02 if pattern == "sharp limit" else 0.5))
    return lost | (rng.random(truth.shape) < 0.1 * (pattern == "limit and chance"))


def case(truth: np.ndarray, lost: np.ndarray, hiding: str) -> dict[str, float]:
    kept = ~lost.all(axis=0)
    truth, lost = truth[:, kept], lost[:, kept]
    x, methods = np.where(lost, np.nan, truth), ["eelm", *FOR_ANY_GAPS, *FOR_LOW_GAPS]
    settings = ComparisonSettings(methods, (0.05, 0.1, 0.2), 1, hiding, None, None, seed=0)
    names = {"sample_names": range(len(x)), "feature_names": range(x.shape[1])}
    result = compare(x, ValueType.of(x), settings, design=Design(), n_jobs=None, **names)
    filler = Filler(result.data, replace(settings, pattern="data"), None)
    true = pd.Series(
        {
            name: np.sqrt(np.mean((filler.fill(x, method)[0] - truth)[lost] ** 2))
            for name, method in result.methods.items()
        }
    )
    estimated = pd.Series(result.standings.errors, result.standings.names)
    excess = np.log(estimated / true)
    return {
        "winner over best": true[estimated.idxmin()] / true.min(),
        "rank correlation": true.corr(estimated, "spearman"),
        "low over others": np.exp(excess[FOR_LOW_GAPS].mean() - excess[FOR_ANY_GAPS].mean()),
        "EELM over others": np.exp(excess["eelm"] - excess.drop("eelm").mean()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--hiding", nargs="+", default=["auto", "random"])
    args, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore", UserWarning)
    for name, pattern in product(SETS, PATTERNS):
        truth = load(args.data, name).X[:MOST_SAMPLES, :MOST_FEATURES]
        lost = lose(truth, pattern, np.random.default_rng(0))
        rows |= {(hiding, pattern, name): case(truth, lost, hiding) for hiding in args.hiding}
    table = pd.DataFrame(rows).T
    for levels in ([0, 1], [0]):
        print(table.groupby(level=levels).mean().round(2).to_string())


if __name__ == "__main__":
    main()
