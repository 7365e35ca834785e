"""Make `files/`: one of everything that release 0.1.0 (commit 6cfff0c) stores, on made-up data.

Run it with that commit's Python and R packages, never with later ones:

    PYTHONPATH=<its checkout> R_LIBS=<library with its eelmbio> python -P make_files_0_1.py
"""

import contextlib
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

import eelm_bio as eb

IN_R = r"""
suppressMessages({ library(eelmbio); library(SummarizedExperiment) })
table <- read.csv2("study.csv", skip = 1, colClasses = "character")
values <- apply(table[-1, -(1:2)], 2, function(text) as.numeric(sub(",", ".", text)))
rownames(values) <- table$id[-1]
samples <- data.frame(
    group = factor(unlist(table[1, -(1:2)]), c("well", "ill", "unused")),
    age = c(NA, 41:55), visit = as.Date("2020-02-20") + 0:15, row.names = colnames(values)
)
eset <- Biobase::ExpressionSet(values, Biobase::AnnotatedDataFrame(samples), annotation = "chip")
Biobase::fData(eset)$gene <- table$gene[-1]
saveRDS(eset, "eset.rds")
saveRDS(eelmImpute(eset), "eset_filled.rds")
saveRDS(eelmImpute(SummarizedExperiment(list(log = values), colData = samples)), "se_filled.rds")
fit <- aslfnClassify(eset[, 1:12], "group")
saveRDS(fit, "fit.rds")
write.csv(predict(fit, eset[, 13:16], type = "prob"), "fit_predictions.csv")
"""


def write_table() -> None:
    """16 samples x 40 features, with a title, a row of groups, a gene column and decimal commas."""
    draw, ill = np.random.default_rng(0), np.arange(16) % 2
    x = draw.normal(20, 2, 40) + draw.normal(size=(16, 2)) @ draw.normal(0, 0.4, (2, 40))
    x += draw.normal(0, 0.2, x.shape) + np.outer(ill, np.arange(40) < 8) * 1.5
    x[draw.random(x.shape) < 0.1] = np.nan
    rows = [["Made-up study"], ["id", "gene", *(f"s{i}" for i in range(16))]]
    rows.append(["group", "", *np.where(ill, "ill", "well")])
    for j, values in enumerate(x.T):
        cells = ["NA" if np.isnan(v) else str(round(v, 3)).replace(".", ",") for v in values]
        rows.append([f"p{j}", f"GENE{j}", *cells])
    Path("study.csv").write_text("".join(";".join(row) + "\n" for row in rows))


def main() -> None:
    write_table()
    adata = eb.io.read("study.csv")
    adata.obs["plate"] = pd.Categorical(np.repeat(["one", "two"], 8))
    eb.pp.eelm_impute(adata, batch_key="plate")
    for name in ("filled.csv", "filled.xlsx"):
        eb.io.write(adata, name, overwrite=True)
    eb.pp.eelm_impute(adata, key_added="paper", method="paper", n_neighbors=20)
    eb.io.write(adata, "other_key.csv", layer="paper", overwrite=True)
    eb.tl.aslfn_classify(adata, "group")
    eb.io.write(adata, "study.h5ad")
    eb.io.save_model(adata, "model.h5")
    new = eb.io.read("study.csv")
    eb.tl.aslfn_predict(new, adata)
    np.savetxt("model_predictions.txt", new.obsm["aslfn_proba"])

    subprocess.run(["Rscript", "-e", IN_R], check=True)
    from_r = eb.io.read("eset.rds")
    eb.pp.eelm_impute(from_r)
    eb.io.write(from_r, "from_eset.h5ad")


if __name__ == "__main__":
    with contextlib.chdir(Path(__file__).with_name("files")):
        main()
