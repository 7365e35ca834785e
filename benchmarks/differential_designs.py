"""Error rates and power of `tl.differential_test` beside limma's, in designs drawn at random.

Each design is run without a change in what is tested, and with changes in 5 to 25% of the features.
limma fits the same linear model to the measured values, with `eBayes(trend = TRUE)`. Each sample is
normalised by its median log ratio to the features' means, and replicates are averaged. Counts have
their replicates summed, then edgeR's `filterByExpr` and TMM, and `voom`. R needs limma and edgeR.

To look into one study: `study = draw_study(seed, changed=False)`, then
`eb.tl.differential_test(study.adata, **study.arguments)`.
"""

import argparse
import hashlib
import multiprocessing
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from differential_designs_studies import FEATURES, LEVELS, Study, draw_study, draw_traits

import eelm_bio as eb

LIMMA = Path(__file__).with_suffix(".R")
LIMMA_COLUMNS = ["pvalue", "qvalue", "effect", "ci_low", "ci_high"]
COLUMNS = {  # A score's heading, and the factor and format that it is printed with.
    "any_call": ("Any call", 100, ".0f"),
    "p05": ("p < 0.05", 100, ".1f"),
    "p001": ("p < 0.001", 100, ".2f"),
    "false": ("False calls", 100, ".1f"),
    "power": ("Power", 100, ".0f"),
    "coverage": ("Coverage", 100, ".0f"),
    "coverage_changed": ("Of changed", 100, ".0f"),
    "precision": ("Precision", 100, ".0f"),
    "error": ("Error", 1, ".2f"),
    "error_shrunk": ("Shrunk", 1, ".2f"),
}
LEGEND = """
Cells are eelm_bio / limma: means over the studies that were answered, in percent but for the last
two. The first three scores are without a change: studies with any call at q < 0.05, and small
p-values. The rest are with changes: calls that are false or of the wrong sign, changes found, 95%
intervals that hold the truth (of all features, and of the changed), average precision by `rank`,
and the RMS error of `effect` and `effect_shrunk` where both methods give an effect. Joint tests
have no sign, interval or error."""


def limma_input(study: Study) -> bytes:
    shapes = [*study.adata.shape, *study.design.shape, study.n_tested]
    header = [*shapes, study.traits["values"] == "counts"]
    parts = [header, study.adata.obs["unit"].astype(int), study.design, study.adata.X]
    return b"".join(np.asarray(part, np.float32).tobytes() for part in parts)


def limma_name(content: bytes) -> str:
    """A kept result is used again only for the same study and the same script."""
    return hashlib.sha256(LIMMA.read_bytes() + content).hexdigest()


def run_limma(seeds: list[int], n_features: int, results: Path) -> None:
    results.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for seed, changed in product(seeds, (False, True)):
            content = limma_input(draw_study(seed, changed, n_features))
            if not (results / (name := limma_name(content))).exists():
                Path(folder, name).write_bytes(content)
        if any(Path(folder).iterdir()):
            subprocess.run(["Rscript", LIMMA, folder, results], check=True, stdout=sys.stderr)


def limma_table(study: Study, results: Path) -> pd.DataFrame:
    values = np.fromfile(results / limma_name(limma_input(study)))
    table = pd.DataFrame(values.reshape(-1, len(LIMMA_COLUMNS)), columns=LIMMA_COLUMNS)
    return table.assign(rank=table["pvalue"].rank())


def null_scores(table: pd.DataFrame) -> dict[str, float]:
    pvalues = table["pvalue"].dropna()
    return {
        "any_call": float((table["qvalue"] < 0.05).any()),
        "p05": (pvalues < 0.05).mean(),
        "p001": (pvalues < 0.001).mean(),
    }


def scores(table: pd.DataFrame, study: Study, shared: np.ndarray) -> dict[str, float]:
    """A change in an untested feature counts as missed. `shared` features count for the error."""
    truth, joint = study.truth, study.traits["question"] == "joint"
    table = table.assign(truth=truth, right=truth != 0 if joint else table["effect"] * truth > 0)
    calls, n_changed = table["right"][table["qvalue"] < 0.05], max(np.count_nonzero(truth), 1)
    ranked = table.dropna(subset="rank").sort_values("rank")["right"].to_numpy()
    result = {
        "tested": table["pvalue"].notna().mean(),
        "false": (~calls).sum() / max(len(calls), 1),
        "power": calls.sum() / n_changed,
        "precision": (ranked.cumsum() / np.arange(1, len(ranked) + 1))[ranked].sum() / n_changed,
    }
    if joint:
        return result
    bounded = table.dropna(subset=["ci_low", "ci_high"])
    covered = bounded["truth"].between(bounded["ci_low"], bounded["ci_high"])
    squares = table.reindex(columns=["effect", "effect_shrunk"]).sub(truth, axis=0) ** 2
    return result | {
        "coverage": covered.mean(),
        "coverage_changed": covered[bounded["truth"] != 0].mean(),
        "error": squares["effect"][shared].mean() ** 0.5,
        "error_shrunk": squares["effect_shrunk"][shared].mean() ** 0.5,
        "error_all": squares["effect"].mean() ** 0.5,
        "error_shrunk_all": squares["effect_shrunk"].mean() ** 0.5,
    }


def run_design(seed: int, n_features: int, limma: Path | None) -> dict[str, Any]:
    """A row of the CSV file. If either run of a design is refused, neither method is scored."""
    studies = [draw_study(seed, changed, n_features) for changed in (False, True)]
    row = {"seed": seed, "samples": studies[0].adata.n_obs, **studies[0].traits}
    start = time.process_time()
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            tables = {"": [eb.tl.differential_test(s.adata, **s.arguments) for s in studies]}
    except Exception as error:  # One crash must not cost the whole run; `main` reports it.
        refused = isinstance(error, ValueError) and not isinstance(error, np.linalg.LinAlgError)
        return row | {"refusal" if refused else "crash": repr(error)}
    if len(tables[""][0]) != n_features:
        return row | {"crash": "The table does not have one row for each feature."}
    row["seconds"] = (time.process_time() - start) / 2
    row["warnings"] = " | ".join(sorted({str(warning.message) for warning in caught}))
    if limma:
        tables["limma_"] = [limma_table(study, limma) for study in studies]
    shared = np.all([changed["effect"].notna() for _, changed in tables.values()], axis=0)
    for prefix, (null, changed) in tables.items():
        both = null_scores(null) | scores(changed, studies[1], shared)
        row |= {prefix + name: score for name, score in both.items()}
    return row


def markdown(rows: pd.DataFrame) -> str:
    subsets = {"All": rows} | {
        f"{trait.capitalize()}: {level}": rows[rows[trait] == level]
        for trait, levels in LEVELS.items()
        for level in levels
        if (rows[trait] == level).any()
    }
    lines = [["Studies", "Number", "Refused", *(heading for heading, _, _ in COLUMNS.values())]]
    lines.append(["---"] * len(lines[0]))
    for label, subset in subsets.items():
        lines.append([label, str(len(subset)), str(subset["refusal"].count())])
        for name, (_, factor, style) in COLUMNS.items():
            means = subset.filter([name, f"limma_{name}"]).mean().dropna()
            lines[-1].append(" / ".join(format(factor * mean, style) for mean in means))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000, help="the number of seeds")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--features", type=int, default=FEATURES)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--no-limma", action="store_true")
    parser.add_argument("--no-joint", action="store_true", help="skip the seeds of joint tests")
    parser.add_argument("--cache", type=Path, help="a folder that keeps limma's results")
    parser.add_argument("--csv", type=Path, help="a file for each study's seed, traits and scores")
    args = parser.parse_args()
    seeds = [*range(args.first_seed, args.first_seed + args.studies)]
    if args.no_joint:
        seeds = [s for s in seeds if draw_traits(np.random.default_rng(s))["question"] != "joint"]
    if not seeds:
        parser.error("There is no study to run. Ask for more with --studies.")

    with tempfile.TemporaryDirectory() as folder:
        limma = None if args.no_limma else args.cache or Path(folder)
        if limma:
            run_limma(seeds, args.features, limma)
        with ProcessPoolExecutor(args.processes, multiprocessing.get_context("spawn")) as pool:
            run = partial(run_design, n_features=args.features, limma=limma)
            rows = pd.DataFrame(pool.map(run, seeds))
    rows = rows.assign(refusal=rows.get("refusal"), crash=rows.get("crash"))
    if args.csv:
        rows.to_csv(args.csv, index=False)
    print(markdown(rows), LEGEND, sep="\n")
    if crashes := [f"Seed {r.seed}: {r.crash}" for r in rows.dropna(subset="crash").itertuples()]:
        sys.exit("\n".join(crashes))


if __name__ == "__main__":
    main()
