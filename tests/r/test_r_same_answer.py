"""Python, the shell, the R package and the rpy2 shim give one answer for the same study."""

import os
import subprocess
import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import eelm_bio as eb
from eelm_bio.cli import main

# The labels, and how R makes the column from the sheet's.
LABELS = {
    "days": (["day 10", "day 2"], "identity"),
    "numbers": ([3, 1, 2], "as.double"),
    "levels": (["low", "high", "mid"], "function(x) factor(x, c('mid', 'low', 'high'))"),
    "logicals": ([True, False], "as.logical"),
}
READ = """
read <- function(name, ...) read.csv(file.path(folder, name), check.names = FALSE, ...)
sheet <- read("sheet.csv")
sheet$group <- ({convert})(sheet$group)
samples <- sort(sheet$sample)
x <- readBin(file.path(folder, "values"), "double", 1e5)
x <- matrix(x, ncol = nrow(sheet), dimnames = list(paste0("p", seq_len(120)), samples))
"""
IN_THE_PACKAGE = """
group <- setNames(sheet$group, sheet$sample)
filled <- eelmImpute(x)
fit <- aslfnClassify(filled, group, cv = 3)
table <- eelmTest(filled, "group", samples = sheet, covariates = "age")
write.csv(table, file.path(folder, "r_table.csv"))
writeBin(c(filled, fit$probabilities), file.path(folder, "r_numbers"))
writeLines(as.character(fit$samples$class), file.path(folder, "r_classes"))
"""


def study(seed, labels):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(18) % len(labels))
    x = rng.normal(22, 2, 120) + rng.normal(0, 0.4, (18, 120)) + rng.normal(0, 0.3, (18, 1))
    x[:, :25] += rng.normal(0, 2, (len(labels), 25))[codes]
    x[1:][(rng.random(x.shape) < 0.04 + 0.4 * (x < 20))[1:]] = np.nan
    obs = {"group": np.array(labels)[codes].tolist(), "age": rng.normal(60, 9, 18).round(1)}
    adata = ad.AnnData(x, pd.DataFrame(obs, [f"s{at:02}" for at in range(18)]))
    adata.var_names = [f"p{at + 1}" for at in range(120)]
    return adata, rng.permutation(18)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Each study's folder and AnnData, after one session of the R package has answered for all."""
    root, found = tmp_path_factory.mktemp("studies"), {}
    sources = Path(__file__).parents[2] / "r_wrapper" / "R"
    script = [
        f"for (file in dir({sources.as_posix()!r}, full.names = TRUE)) source(file)",
        f"own_version <- function() {eb.__version__!r}",
    ]
    for seed, (kind, (labels, convert)) in enumerate(LABELS.items()):
        (folder := root / kind).mkdir()
        adata, order = study(seed, labels)
        adata.X.tofile(folder / "values")
        adata.to_df().T.to_csv(folder / "values.csv")
        adata.obs.iloc[order].to_csv(folder / "sheet.csv", index_label="sample")
        if kind == "levels":
            adata.obs["group"] = pd.Categorical(adata.obs["group"], ["mid", "low", "high"])
        adata.copy().write_h5ad(folder / "study.h5ad")
        found[kind] = folder, adata
        script += [f"folder <- {folder.as_posix()!r}", READ.format(convert=convert), IN_THE_PACKAGE]
    (root / "run.R").write_text("\n".join(script))
    environment = os.environ | {"EELM_PYTHON": sys.executable}
    subprocess.run(["Rscript", root / "run.R"], check=True, env=environment)
    return found


def in_python(adata):
    adata = adata.copy()
    table = eb.tl.differential_test(adata, "group", covariates="age")
    eb.tl.aslfn_classify(adata, "group", cv=3)
    eb.pp.eelm_impute(adata)
    return table, adata.layers["eelm"], adata.obs["aslfn"], adata.obsm["aslfn_proba"]


def in_the_shell(folder, kind, _):
    # Only a file with types holds an order of levels.
    source = ["study.h5ad"] if kind == "levels" else ["values.csv", "--samples", "sheet.csv"]
    for command, *more in (
        ["test", "table.csv", "--group", "group", "--covariate", "age"],
        ["impute", "filled.h5ad"],
        ["classify", "classes.csv", "--label", "group", "--cv", "3"],
    ):
        result = CliRunner().invoke(main, [command, *source, *more])
        assert result.exit_code == 0, result.output
    classes = pd.read_csv("classes.csv")
    filled = ad.read_h5ad("filled.h5ad").layers["eelm"]
    return pd.read_csv("table.csv"), filled, classes["nearest"], classes.filter(like="proba_")


def in_the_r_package(folder, kind, _):
    filled, proba = np.split(np.fromfile("r_numbers"), [18 * 120])
    classes = Path("r_classes").read_text().splitlines()
    return pd.read_csv("r_table.csv"), filled.reshape(18, -1), classes, proba.reshape(-1, 18).T


def through_rpy2(folder, kind, r):
    build = """rownames(sheet) <- sheet$sample
    SummarizedExperiment(list(log = x), colData = sheet[samples, ])"""
    x = r(READ.format(convert=LABELS[kind][1]) + build, folder=str(folder))
    filled = eb.r.eelm_impute(x)
    table = eb.r.differential_test(filled, "group", covariates="age")
    adata = eb.r.to_anndata(eb.r.aslfn_classify(filled, "group", cv=3))
    table = {name: list(column) for name, column in table.items()}
    return table, adata.layers["eelm"], adata.obs["aslfn"], adata.obs.filter(like="aslfn_proba")


def words(labels):
    """R writes TRUE where Python writes True."""
    return [str(label).lower() for label in labels]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("interface", [in_the_shell, in_the_r_package, through_rpy2])
@pytest.mark.parametrize("kind", LABELS)
def test_the_table_the_fill_and_the_classes_are_pythons(studies, r, monkeypatch, kind, interface):
    folder, adata = studies[kind]
    monkeypatch.chdir(folder)
    table, filled, classes, proba = interface(folder, kind, r)
    expected = in_python(adata)
    assert words(table["contrast"]) == words(expected[0]["contrast"])
    for column in ("effect", "se", "pvalue", "qvalue", "n_group", "n_reference"):
        np.testing.assert_allclose(table[column], expected[0][column], rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(filled, expected[1])
    assert words(classes) == words(expected[2])
    np.testing.assert_allclose(proba, expected[3], rtol=1e-9)
