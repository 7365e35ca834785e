"""The roll-up through rpy2, and in R's files."""

import numpy as np
import pytest
from reference.precursors import precursor_study

import eelm_bio as eb


@pytest.fixture(scope="module")
def study():
    study = precursor_study(0, n_proteins=80, changed=0.2, limit=18.5)
    study = study[:, ~np.isnan(study.X).all(axis=0)].copy()
    study.uns.clear()
    proteins = eb.pp.aggregate_features(study, "protein")
    pvalues = eb.tl.differential_test(proteins, "group")["pvalue"]
    return study, eb.pp.eelm_impute(proteins, copy=True), pvalues


@pytest.mark.parametrize("convert", ["to_expressionset", "to_summarizedexperiment"])
def test_the_shim_gives_pythons_numbers(r, study, convert):
    precursors, proteins, pvalues = study
    rolled_up = eb.r.aggregate_features(getattr(eb.r, convert)(precursors), "protein")
    filled = eb.r.eelm_impute(rolled_up)
    layers = eb.r.to_anndata(filled).layers
    for name in ("se", "n_features", "eelm"):
        np.testing.assert_array_equal(layers[name], proteins.layers[name])
    for each in (rolled_up, filled):
        np.testing.assert_allclose(r("x$pvalue", x=eb.r.differential_test(each, "group")), pvalues)


def test_a_matrix_takes_a_vector_of_proteins(r, study):
    precursors, proteins, _ = study
    eset = eb.r.to_expressionset(precursors)
    for key in (list(precursors.var["protein"]), r("fData(x)$protein", x=eset)):
        found = eb.r.to_anndata(eb.r.aggregate_features(r("exprs(x)", x=eset), key))
        np.testing.assert_array_equal(found.X, proteins.X)
        np.testing.assert_array_equal(found.layers["se"], proteins.layers["se"])


def test_a_filled_rds_file_is_tested_as_its_precursors(r, study, tmp_path):
    _, proteins, pvalues = study
    [path] = eb.io.write(proteins, tmp_path / "filled.rds", quiet=True)
    back = eb.io.read(path, quiet=True)
    np.testing.assert_array_equal(back.layers["eelm"], proteins.layers["eelm"])
    np.testing.assert_array_equal(np.isnan(back.X), np.isnan(proteins.layers["eelm"]))
    np.testing.assert_allclose(eb.tl.differential_test(back, "group")["pvalue"], pvalues)
