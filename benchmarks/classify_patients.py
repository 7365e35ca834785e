"""The classifier on what new samples bring: telling gaps, unseen classes, batches, other platforms.

python benchmarks/classify_patients.py gaps|unknown|pairs DATA_FOLDER
python benchmarks/classify_patients.py batches
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import load
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import eelm_bio as eb

SEEDS = range(5)
Cohort = tuple[np.ndarray, np.ndarray]


def labelled(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    adata = load(folder, name, complete=False)
    obs = adata.obs.rename(columns={"label": "group"})
    return adata.X, obs["group"].to_numpy(str), obs.get("batch", obs["group"]).to_numpy(str)


def z_scores(x: np.ndarray) -> np.ndarray:
    return np.nan_to_num((x - np.nanmean(x, axis=0)) / (np.nanstd(x, axis=0) + 1e-9)).clip(-3, 3)


def logistic() -> LogisticRegression:
    return LogisticRegression(class_weight="balanced", max_iter=500)


def gaps(folder: Path) -> pd.DataFrame:
    rows = []
    names = ("cohorts/cell_cycle", "spikeins/lymph_4_doses", "spikeins/cptac_3_doses")
    for name, seed in product((*names, "proteomics_ubilength"), SEEDS):
        x, y, _ = labelled(folder, name)
        folds = StratifiedKFold(
            min(5, min(pd.Series(y).value_counts())), shuffle=True, random_state=seed
        )
        with_indicators = z_scores(np.hstack([x, np.isnan(x)]))
        for method, model, inputs in (
            ("aSLFN", eb.ASLFNClassifier(), x),
            ("logistic, with indicators", logistic(), with_indicators),
        ):
            called = cross_val_predict(model, inputs, y, cv=folds)
            rows.append((name, method, balanced_accuracy_score(y, called)))
    return pd.DataFrame(rows).pivot_table(2, 0, 1)


def unknown(folder: Path) -> pd.DataFrame:
    """Each class in turn is kept from training, as is a third of the others."""
    rows = []
    names = ("breast_two_modalities", "ovarian_tcga", "cell_cycle", "single_cells")
    for name in ("methylation_christensen", "srbct", *(f"cohorts/{each}" for each in names)):
        x, y, batch = labelled(folder, name)
        x, y = (x[batch == "N2"], y[batch == "N2"]) if "N2" in batch else (x, y)
        for unseen, seed in product(np.unique(y), SEEDS):
            known = np.flatnonzero(y != unseen)
            folds = StratifiedKFold(3, shuffle=True, random_state=seed)
            train, test = (known[part] for part in next(folds.split(known, y[known])))
            model = eb.ASLFNClassifier(check_scale=False).fit(x[train], y[train])
            for kind, new in (("unseen", x[y == unseen]), ("known", x[test])):
                rows.append((name, kind, np.mean(model.typicality(new) < 0.05)))
    return pd.DataFrame(rows).pivot_table(2, 0, 1)


def cohort_pairs(folder: Path, seed: int) -> Iterator[tuple[str, Cohort, Cohort]]:
    """The real pairs; and the same with a random 60 features, for a weaker signal."""
    rng = np.random.default_rng(seed)
    for name in ("breast_3_studies", "single_cells", "stem_cells"):
        x, y, batch = labelled(folder, f"cohorts/{name}")
        splits = [(batch == a, batch == b) for a, b in permutations(np.unique(batch), 2)]
        if name == "stem_cells":
            splits = [(batch != each, batch == each) for each in np.unique(batch)]
        for known, new in splits:
            yield name, (x[known], y[known]), (x[new], y[new])
            few = x[:, rng.permutation(x.shape[1])[:60]]
            yield f"{name}, 60 features", (few[known], y[known]), (few[new], y[new])


def pairs(folder: Path) -> pd.DataFrame:
    rows = []
    for seed in SEEDS:
        for name, (known, labels), (x, y) in cohort_pairs(folder, seed):
            model = eb.ASLFNClassifier(random_state=seed, check_scale=False).fit(known, labels)
            calls = {
                "new_cohort": model.predict(x, new_cohort=True),
                "standardised": model.predict(z_scores(x) * known.std(axis=0) + known.mean(axis=0)),
                "logistic": logistic().fit(z_scores(known), labels).predict(z_scores(x)),
            }
            scores = {key: balanced_accuracy_score(y, each) for key, each in calls.items()}
            rows.append({"name": name, "seed": seed} | scores)
    table = pd.DataFrame(rows).eval("lead = new_cohort - logistic")
    print(table[~table["name"].str.contains(",")].groupby("seed")["lead"].agg(["mean", "min"]))
    by_name = table.drop(columns="seed").groupby("name")
    return by_name.mean().assign(worst=by_name["lead"].min())


def batches(_: Path | None) -> pd.DataFrame:
    """Two sites, each with most of one class. The test samples have no such tie."""
    rows = []
    for astray, effect, seed in product((0.5, 0.2, 0.05), (0, 1.5), SEEDS):
        rng, y = np.random.default_rng(seed), np.arange(400) % 2
        site = y ^ (rng.random(400) < np.where(np.arange(400) < 100, astray, 0.5))
        factors = np.c_[0.3 * rng.normal(size=(400, 3)), 1.4 * site]
        x = factors @ rng.normal(size=(4, 1000)) + rng.normal(size=(400, 1000))
        x += effect * (np.arange(1000) // 10 == y[:, None])
        for named, given in (("site not named", None), ("batch_key", site[:100])):
            model = eb.ASLFNClassifier(check_scale=False).fit(x[:100], y[:100], batch_key=given)
            proba = model.predict_proba(x[100:])
            scores = np.mean(proba.argmax(axis=1) == y[100:]), proba.max(axis=1).mean()
            rows.append((effect, 1 - astray, named, *scores))
    table = pd.DataFrame(rows, columns=["effect", "tie", "named", "accuracy", "confidence"])
    return table.pivot_table(index=["effect", "tie"], columns="named")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (gaps, unknown, pairs, batches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path, nargs="?")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(jobs[args.job](args.folder).round(3).to_string())
