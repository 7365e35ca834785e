"""What users stored with release 0.1.0 still opens whole. `make_files_0_1.py` made the files."""

import shutil
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eelm_bio as eb

FILES = Path(__file__).with_name("files")


def plain_table(path):
    """Samples x features, read without the package."""
    table = pd.read_csv(path, sep=";", skiprows=[0, 2], index_col=0, dtype=str).drop(columns="gene")
    return table.map(lambda cell: float(str(cell).replace(",", "."))).T


MEASURED = plain_table(FILES / "study.csv").to_numpy()
GAPS = np.isnan(MEASURED)
STORED = ad.read_h5ad(FILES / "study.h5ad")


def n_measured(adata, **options):
    table = eb.tl.differential_test(adata, "group", **options)
    return (table["n_group"] + table["n_reference"]).to_numpy()


@pytest.fixture
def study():
    return eb.io.read(FILES / "study.h5ad", quiet=True)


@pytest.fixture(scope="module")
def r():
    from eelm_bio.r._session import rinterface

    rinterface()
    from rpy2 import robjects

    robjects.r("suppressMessages(library(SummarizedExperiment))")
    return robjects.r


def test_an_h5ad_keeps_both_imputations(study):
    assert_array_equal(study.X, MEASURED)
    for key in ("eelm", "paper"):
        assert study.uns[key]["format_version"] == 1
        assert_array_equal(study.layers[f"{key}_mask"], GAPS)
        assert_array_equal(n_measured(study, layer=key), (~GAPS).sum(axis=0))


def test_its_imputation_can_be_drawn_and_done_again(study):
    assert eb.pl.filled_feature(study, "p1", show=False) is not None
    study.X = study.layers["eelm"].copy()
    eb.pp.eelm_impute(study)
    assert_array_equal(study.layers["eelm_mask"], GAPS)


def test_its_layout_writes_the_table_back(study, tmp_path):
    eb.io.write(study, tmp_path / "again.csv", quiet=True)
    assert (tmp_path / "again.csv").read_text() == (FILES / "filled.csv").read_text()


@pytest.mark.parametrize("source", ["study.h5ad", "model.h5"])
def test_a_classifier_predicts_as_it_did(source, study):
    new = eb.io.read(FILES / "study.csv", quiet=True)
    eb.tl.aslfn_predict(new, study if source == "study.h5ad" else eb.io.load_model(FILES / source))
    assert_allclose(new.obsm["aslfn_proba"], np.loadtxt(FILES / "model_predictions.txt"), atol=1e-5)


def test_a_classification_can_be_drawn_and_saved_again(study, tmp_path):
    assert eb.pl.confusion_matrix(study, show=False) is not None
    eb.io.save_model(study, tmp_path / "model.h5")
    new = eb.io.read(FILES / "study.csv", quiet=True)
    eb.tl.aslfn_predict(new, eb.io.load_model(tmp_path / "model.h5"))
    assert_allclose(new.obsm["aslfn_proba"], np.loadtxt(FILES / "model_predictions.txt"), atol=1e-5)


@pytest.mark.parametrize(("name", "key"), [("filled.csv", "eelm"), ("filled.xlsx", "eelm")])
def test_a_table_comes_with_its_mask(name, key, tmp_path):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    adata = eb.io.read(tmp_path / name, quiet=True)
    assert_allclose(adata.X, STORED.layers[key], rtol=1e-15)
    assert_array_equal(adata.layers[f"{key}_mask"], GAPS)
    assert_array_equal(n_measured(adata), (~GAPS).sum(axis=0))
    assert list(adata.var["gene"]) == list(STORED.var["gene"])


def test_an_h5ad_gives_its_expressionset_back(r):
    eset = eb.r.to_expressionset(eb.io.read(FILES / "from_eset.h5ad", quiet=True), layer="eelm")
    same = r("""function(x, path) {
        old <- readRDS(path)
        gaps <- is.na(exprs(old))
        c(identical(pData(x)[names(pData(old))], pData(old)), annotation(x) == "chip",
          identical(fData(x)$gene, fData(old)$gene), identical(exprs(x)[!gaps], exprs(old)[!gaps]),
          identical(assayData(x)$eelm_mask, gaps), identical(assayData(x)$weights == 0, gaps))
    }""")
    assert all(same(eset, str(FILES / "eset.rds")))


@pytest.mark.parametrize("name", ["eset_filled.rds", "se_filled.rds"])
def test_an_object_filled_in_r_keeps_its_mask(name):
    adata = eb.io.read(FILES / name, quiet=True)
    assert_array_equal(n_measured(adata), (~GAPS).sum(axis=0))
