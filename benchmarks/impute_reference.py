"""Fill absent features from a reference: the error beside a ridge's, the coverage, and the time.

python benchmarks/impute_reference.py accuracy FOLDER_OF_H5AD_FILES
python benchmarks/impute_reference.py blocks FOLDER_OF_H5AD_FILES
python benchmarks/impute_reference.py speed
"""

import resource
import sys
import time
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eelm_bio as eb

ABSENT_SHARE, FOLDS, MOST_NEW_SAMPLES = 0.3, 4, 24


def ridge_errors(reference: np.ndarray, new: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """The sum of squared errors for each ridge, on scaled and on unscaled features."""
    mean, errors = np.nanmean(reference, axis=0), []
    targets, truth = np.nan_to_num(reference - mean)[:, absent], (new - mean)[:, absent]
    for sd in (np.nanstd(reference, axis=0) + 1e-9, 1):
        known, given = (np.nan_to_num((x - mean) / sd)[:, ~absent] for x in (reference, new))
        eigenvalues, axes = np.linalg.eigh(known @ known.T)
        left, right = given @ known.T @ axes, axes.T @ targets
        for ridge in np.logspace(-4, 1, 21) * eigenvalues.mean():
            errors.append(np.nansum((left / (eigenvalues + ridge) @ right - truth) ** 2))
    return np.array(errors)


def accuracy(folder: Path) -> None:
    print("| Cohort | Samples x features | Error over the best ridge's | 90% intervals cover |")
    for path in sorted(folder.glob("*.h5ad")):
        cohort, rng = ad.read_h5ad(path), np.random.default_rng(2)
        ours, ridges, covered = 0.0, np.zeros(1), []
        for fold in np.array_split(rng.permutation(cohort.n_obs), FOLDS):
            rest = np.delete(np.arange(cohort.n_obs), fold)
            kept = cohort[:, np.isfinite(cohort.X[rest]).sum(axis=0) >= 3]
            reference, whole = kept[rest].copy(), kept[fold[:MOST_NEW_SAMPLES]].copy()
            absent = rng.random(kept.n_vars) < ABSENT_SHARE
            new = eb.pp.eelm_impute(whole[:, ~absent], reference=reference, copy=True)
            new = new[:, kept.var_names[absent]]
            error = new.layers["eelm"].astype(float) - whole.X[:, absent]
            ours += np.nansum(error**2)
            ridges = ridges + ridge_errors(reference.X.astype(float), whole.X, absent)
            covered.append((np.abs(error) < 1.645 * new.layers["eelm_sd"])[np.isfinite(error)])
        ratio, coverage = np.sqrt(ours / ridges.min()), np.concatenate(covered).mean()
        print(f"| {path.stem} | {cohort.n_obs} x {cohort.n_vars} | {ratio:.3f} | {coverage:.1%} |")


def blocks(folder: Path) -> None:
    breast = ad.read_h5ad(folder / "breast_two_modalities.h5ad")
    heart = ad.read_h5ad(folder / "heart_metabolites.h5ad")
    is_mrna = (breast.var["modality"] == "mRNA").to_numpy()
    print("| Absent | Error | The ridge's | The feature mean's | 90% intervals cover |")
    for name, cohort, absent in (
        ("proteins", breast, ~is_mrna),
        ("mRNAs", breast, is_mrna),
        ("last metabolites", heart, np.arange(heart.n_vars) >= 0.7 * heart.n_vars),
    ):
        complete = np.isfinite(cohort.X).all(axis=0)
        scores = [block_scores(cohort[:, complete], absent[complete], fold) for fold in range(3)]
        *squares, covered = np.mean(scores, axis=0)
        print("|", name, *(f"| {each**0.5:.2f}" for each in squares), f"| {covered:.0%} |")


def block_scores(cohort: ad.AnnData, absent: np.ndarray, fold: int) -> list[float]:
    held = np.arange(cohort.n_obs) % 5 == fold
    reference, whole = cohort[~held].copy(), cohort[held][:MOST_NEW_SAMPLES].copy()
    new = eb.pp.eelm_impute(whole[:, ~absent], reference=reference, copy=True)
    new, truth = new[:, cohort.var_names[absent]], whole.X[:, absent]
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 4, 9)))
    ridge.fit(reference.X[:, ~absent], known := reference.X[:, absent])
    fills = new.layers["eelm"], ridge.predict(whole.X[:, ~absent]), known.mean(axis=0)
    covered = np.abs(fills[0] - truth) < 1.645 * new.layers["eelm_sd"]
    return [*(np.mean((each - truth) ** 2) for each in fills), covered.mean()]


def methylation(n: int, m: int) -> ad.AnnData:
    """Made-up beta values with ten broad factors, and modules of 50 probes scattered all over."""
    rng = np.random.default_rng(0)
    factors, modules = (rng.standard_normal((n, k), np.float32) for k in (10, m // 50))
    x = np.empty((n, m), np.float32)
    for part in np.split(x, 50, axis=1):
        shape = part.shape
        part[:] = factors @ rng.normal(0, 0.1, (10, shape[1])) + rng.normal(0, 2, shape[1])
        part += 0.4 * modules[:, rng.permutation(shape[1])] + 0.2 * rng.standard_normal(shape)
        part[:] = 1 / (1 + np.exp(-part))
    return ad.AnnData(x, var={"var_names": [f"cg{j:08}" for j in range(m)]})


def speed() -> None:
    eb.pp.eelm_impute(methylation(20, 500)[:1, 9:], reference=methylation(20, 500), copy=True)
    cohort = methylation(101, 850_000)
    absent = np.isin(np.arange(850_000), np.random.default_rng(1).choice(850_000, 500, False))
    reference, new = ad.AnnData(cohort.X[1:], var=cohort.var), cohort[:1, ~absent].copy()
    wall, cpu = time.perf_counter(), time.process_time()
    eb.pp.eelm_impute(new, reference=reference)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"500 absent probes from 100 x 850,000: {wall:.1f} s ({cpu:.1f} s of CPU), {peak:.2f} GB")
    error = new.layers["eelm"][0, -500:] - cohort.X[0, absent]
    by_mean = reference.X[:, absent].mean(axis=0) - cohort.X[0, absent]
    coverage = np.mean(np.abs(error) < 1.645 * new.layers["eelm_sd"][0, -500:])
    print(f"Error over the mean's {np.std(error) / np.std(by_mean):.2f}, coverage {coverage:.0%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    jobs = {"accuracy": accuracy, "blocks": blocks, "speed": speed}
    jobs[sys.argv[1]](*map(Path, sys.argv[2:]))
