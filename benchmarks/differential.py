"""`tl.differential_test` on spike-in studies, beside limma and limpa if R has them.

DATA/spikeins holds h5ad files of log2 intensities with their real gaps. Those used here have
"control" and "treated" in `obs["group"]`, perhaps an `obs["batch"]`, and each feature's true log2
change in `varm["log2_amount"]["treated"]`.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

import eelm_bio as eb

PEERS = Path(__file__).with_name("differential_peers.R")


def scores(table: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    """Average precision, and recall and false calls at q < 0.05. A wrong sign is false."""
    table = table.assign(right=table["effect"] * truth > 0, size=-table["effect"].abs())
    ranked = table.dropna(subset="pvalue").sort_values(
        "rank" if "rank" in table else ["pvalue", "size"]
    )
    right, changed = ranked["right"].to_numpy(), np.count_nonzero(truth)
    calls = right[false_discovery_control(ranked["pvalue"]) < 0.05]
    precisions = np.cumsum(right) / np.arange(1, len(right) + 1)
    return {
        "precision": precisions[right].sum() / changed,
        "recall": calls.sum() / changed,
        "false": np.sum(~calls) / max(len(calls), 1),
    }


def ours(study: ad.AnnData) -> tuple[pd.DataFrame, float]:
    adata, seconds = ad.AnnData(study.X, study.obs), []
    for _ in range(3):
        start = time.process_time()
        table = eb.tl.differential_test(
            adata, "group", reference="control", batch_key="batch" in study.obs and "batch"
        )
        seconds.append(time.process_time() - start)
    return table, min(seconds)


def peer(study: ad.AnnData, name: str) -> tuple[pd.DataFrame, float] | None:
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        study.to_df().T.to_csv(Path(folder, "values.csv"), index=False)
        study.obs.to_csv(Path(folder, "samples.csv"), index=False)
        subprocess.run(["Rscript", PEERS, name], cwd=folder, check=True)
        if not (result := Path(folder, "result.csv")).exists():
            return None
        table = pd.read_csv(result)
    return table, table["seconds"].iloc[0]


def command_seconds() -> float:
    """The whole shell command, with workbook and report, on 8,000 proteins by 30 samples."""
    rng, names = np.random.default_rng(0), [f"run{number}" for number in range(30)]
    logs = rng.normal(25, 2, (8000, 1)) + rng.normal(0, 0.3, (8000, 30))
    logs[:800] += rng.normal(0, 1.5, (800, 3)).repeat(10, axis=1)
    values = np.exp2(logs).round() * (logs + rng.logistic(0, 0.5, logs.shape) > 23)
    export = pd.DataFrame(values, columns=names).add_prefix("LFQ intensity ")
    export.insert(0, "Gene names", [f"Gene{number}" for number in export.index])
    command = "test proteinGroups.txt out.xlsx --samples sheet.csv --group group --report out.html"
    with tempfile.TemporaryDirectory() as folder:
        export = export.rename(index="P{}".format).rename_axis("Protein IDs")
        export.to_csv(Path(folder, "proteinGroups.txt"), sep="\t")
        sheet = pd.DataFrame({"sample": names, "group": np.repeat([*"abc"], 10)})
        sheet.to_csv(Path(folder, "sheet.csv"), index=False)
        start = time.perf_counter()
        program = [sys.executable, "-c", "from eelm_bio.cli import main; main()"]
        subprocess.run([*program, *command.split()], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--peers", nargs="*", default=["limma", "limpa"])
    args = parser.parse_args()
    rows = {}
    for path in sorted((args.data / "spikeins").glob("*.h5ad")):
        study = ad.read_h5ad(path)
        if set(study.obs["group"]) != {"control", "treated"}:
            continue
        truth = study.varm["log2_amount"]["treated"].to_numpy()
        results = {"eelm_bio": ours(study)} | {name: peer(study, name) for name in args.peers}
        for name, result in results.items():
            if result is not None:
                rows[name, path.stem] = scores(result[0], truth) | {"seconds": result[1]}
    for name, table in pd.DataFrame(rows).T.groupby(level=0):
        table = table.droplevel(0)
        table.loc["mean"] = table.mean()
        print(name, table.round(3).to_string(), sep="\n")
    print(f"eelm-bio test on 8,000 x 30, three groups: {command_seconds():.1f} s")


if __name__ == "__main__":
    main()
