"""What the approximate search, the primal form and the low rank cost in error, on real data.

    python benchmarks/impute_search.py DATA

It moves the thresholds inside the package, which no option does.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from datasets import catalogue, hide, load
from peers import ours

import eelm_bio as eb
from eelm_bio._core.impute import covariance, job
from eelm_bio._core.impute.kernels.kernel_ridge import Dual


def error(truth: np.ndarray) -> float:
    hidden = hide(truth.shape, 0.05)
    return eb.metrics.nrmse(truth, ours(np.where(hidden, np.nan, truth))[0], hidden)


def mosaic(folder: Path, n_samples: int = 46) -> np.ndarray:
    """No one set has enough features, so all are laid side by side, on one scale, and shuffled."""
    parts = [load(folder, name).X[:n_samples] for name in catalogue(folder).index]
    parts = [
        np.arcsinh(x / np.median(x.std(axis=0))) if x.max() > 20 else x
        for x in parts
        if len(x) == n_samples
    ]
    joined = np.hstack([x / x.std(axis=0).mean() for x in parts])
    return joined[:, np.random.default_rng(0).permutation(joined.shape[1])]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    truth = mosaic(folder)
    with patch.object(job, "MAX_POOL_FEATURES", 2**16):
        exact = error(truth)
    for pool in (job.MAX_POOL_FEATURES, 16_000, 8_000):
        with patch.object(job, "MAX_POOL_FEATURES", pool):
            print(
                f"{truth.shape}, pools of {pool}: {error(truth) / exact:.3f} of the exact search's"
            )
    names = "methylation_christensen", "cohorts/ovarian_tcga", "cohorts/breast_3_studies"
    sets = {name: load(folder, name).X[:512] for name in names}
    sets["srbct, turned"] = load(folder, "srbct").X.T[:512]
    for name, truth in sets.items():
        with patch.object(Dual, "cost", return_value=0):
            dual = error(truth[:250])
        with patch.object(Dual, "cost", return_value=np.inf):
            primal = error(truth[:250]) / dual
        with patch.object(covariance, "MAX_FULL_RANK", 0):
            low_rank = error(truth)
        print(
            f"{name} {truth.shape}: at up to 250 samples, primal {primal:.3f} of the dual form's; "
            f"low rank {low_rank / error(truth):.3f} of the full one's"
        )
