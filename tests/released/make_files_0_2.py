"""Make `files/0.2.0`: what release 0.2.0 (commit 4b5e72b) stores, on made-up data.

Run it with that commit's Python and R packages, never with later ones:

    PYTHONPATH=<its checkout> R_LIBS=<library with its eelmbio> python -P make_files_0_2.py
"""

import contextlib
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

import eelm_bio as eb

IN_R = r"""
suppressMessages({ library(eelmbio); library(SummarizedExperiment) })
eset <- readRDS("../eset.rds")
saveRDS(eelmImpute(eset), "eset_filled.rds")
se <- SummarizedExperiment(list(log = Biobase::exprs(eset)), colData = Biobase::pData(eset))
saveRDS(eelmImpute(se), "se_filled.rds")
fit <- aslfnClassify(eset[, 1:12], "group")
saveRDS(fit, "fit.rds")
write.csv(predict(fit, eset[, 13:16], type = "prob"), "fit_predictions.csv")
"""


def write_intensities() -> None:
    """16 samples x 80 features, with 0 at the gaps: as a MaxQuant table, and as a long one."""
    draw, ill = np.random.default_rng(1), np.arange(16) % 2
    x = draw.normal(22, 2.5, 80) + draw.normal(0, 0.3, (16, 80)) + np.outer(ill, np.arange(80) < 9)
    x = np.where(draw.random(x.shape) < 0.15, 0, np.round(2**x))
    samples, proteins = [f"s{i}" for i in range(16)], [f"P{j}" for j in range(80)]
    table = pd.DataFrame({"Protein IDs": proteins, "Majority protein IDs": proteins})
    table[[f"LFQ intensity {name}" for name in samples]] = x.T.astype(np.int64)
    table[["Reverse", "Potential contaminant"]] = ""
    table.to_csv("proteinGroups.txt", sep="\t", index=False)
    sheet = pd.DataFrame({"sample": samples, "group": np.where(ill, "ill", "well")})
    sheet.to_csv("sheet.csv", index=False)
    pd.DataFrame(x, samples, proteins).to_csv("samples_in_rows.csv", index_label="sample")


def store_tables() -> None:
    adata = eb.io.read("../study.csv")
    eb.pp.eelm_impute(adata)
    for name in ("filled.csv", "filled.xlsx", "filled.gct", "filled.parquet"):
        eb.io.write(adata, name, overwrite=True)
    eb.io.write(adata, "study.h5ad", overwrite=True)
    adata.X = np.log2(adata.layers["eelm"])
    eb.io.write(adata, "logged.csv", layer="X", overwrite=True)

    turned = eb.io.read("samples_in_rows.csv", samples_in="rows")
    eb.pp.eelm_impute(turned, missing_values=0, key_added="imp")
    eb.io.write(turned, "filled_rows.csv", layer="imp", overwrite=True)
    eb.io.write(turned, "rows.h5ad", overwrite=True)


def store_models() -> None:
    """One on logs with a short signature, and one that has 0 as a code for gaps."""
    adata = eb.io.read("proteinGroups.txt", sample_sheet="sheet.csv")
    eb.pp.eelm_impute(adata)
    eb.io.write(adata, "filled_proteinGroups.txt", overwrite=True)
    eb.tl.aslfn_classify(adata, "group", max_features=10)
    eb.io.write(adata, "proteins.h5ad", overwrite=True)
    eb.io.save_model(adata, "signature.h5")
    zeros = eb.io.read("samples_in_rows.csv", samples_in="rows", sample_sheet="sheet.csv")
    eb.tl.aslfn_classify(zeros, "group")
    eb.io.save_model(zeros, "zeros.h5")
    for model, table in ("signature", adata), ("zeros", zeros):
        for suffix, new_cohort in ("", False), ("_cohort", True):
            new = table.copy()
            fitted = eb.io.load_model(f"{model}.h5")
            eb.tl.aslfn_predict(new, fitted, layer="X", new_cohort=new_cohort)
            np.savetxt(f"{model}{suffix}_predictions.txt", new.obsm["aslfn_proba"])


if __name__ == "__main__":
    folder = Path(__file__).resolve().with_name("files") / "0.2.0"
    folder.mkdir(exist_ok=True)
    with contextlib.chdir(folder):
        write_intensities()
        store_tables()
        store_models()
        subprocess.run(["Rscript", "-e", IN_R], check=True)
