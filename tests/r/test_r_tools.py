import os
import subprocess
import sys

import numpy as np
import pytest

import eelm_bio as eb


@pytest.fixture(scope="module")
def filled(r):
    return eb.pp.eelm_impute(eb.r.to_anndata(r("small")), copy=True)


@pytest.mark.parametrize(("code", "assay"), [("small", "exprs"), ("small_se", "eelm")])
def test_imputing_equals_pythons_result(r, filled, code, assay):
    result = eb.r.eelm_impute(r(code))
    adata = eb.r.to_anndata(result, assay=assay)
    r.check(f"identical(class(x), class({code}))", "validObject(x)", x=result)
    np.testing.assert_array_equal(adata.X, filled.layers["eelm"])
    np.testing.assert_array_equal(adata.layers["eelm_sd"], filled.layers["eelm_sd"])
    np.testing.assert_array_equal(adata.layers["eelm_mask"], np.isnan(filled.X))
    np.testing.assert_array_equal(adata.layers["weights"], ~np.isnan(filled.X))
    assert adata.uns["eelm"]["n_filled"] == np.isnan(filled.X).sum()


@pytest.mark.parametrize("mode", ["lockedEnvironment", "environment", "list"])
def test_the_callers_object_is_not_modified(r, mode):
    original = r("x <- small[, ]; storageMode(x) <- mode; x$visits <- as.list(1:40); x", mode=mode)
    r.check(
        "identical(as.list(assayData(a)), as.list(assayData(small)))",
        "is.null(a$eelm_n_filled)",
        "identical(pData(a), pData(b)[names(pData(b)) != 'eelm_n_filled'])",
        "!anyNA(exprs(b))",
        a=original,
        b=eb.r.eelm_impute(original),
    )


def test_filled_values_never_reach_limma_without_weights(r, filled):
    moved = filled.copy()
    moved.X = moved.layers["eelm"]
    moved.layers["weights"] = np.full(moved.shape, 2.5)
    r.check(
        "identical(assayData(x)$weights, 2.5 * !is.na(exprs(small)))",
        x=eb.r.to_expressionset(moved),
    )


@pytest.mark.parametrize("code", ["small", "small_se"])
def test_classifying_equals_pythons_result_and_keeps_the_model(r, code):
    adata = eb.r.to_anndata(r(code))
    expected = eb.tl.aslfn_classify(adata, "lineage", copy=True)
    result = eb.r.aslfn_classify(r(f"x <- {code}; x$`B/T` <- x$lineage; x"), "B/T")
    r.check("validObject(x)", "is.factor(x$aslfn)", f"is.null({code}$aslfn)", x=result)
    got = eb.r.to_anndata(result)
    np.testing.assert_array_equal(
        got.obs[["aslfn_proba.B", "aslfn_proba.T"]], expected.obsm["aslfn_proba"]
    )
    np.testing.assert_array_equal(got.var["aslfn_gamma"], expected.var["aslfn_gamma"])
    np.testing.assert_array_equal(
        eb.tl.aslfn_predict(adata, got, copy=True).obsm["aslfn_proba"],
        eb.tl.aslfn_predict(adata, expected, copy=True).obsm["aslfn_proba"],
    )


@pytest.mark.parametrize("absent", ["rpy2", "R"])
def test_without_r_the_rest_works_and_the_error_names_the_remedy(tmp_path, absent):
    code = "import eelm_bio as eb; print(eb.datasets.srbct().n_vars); eb.r.to_anndata(None)"
    hide = "import sys; sys.modules['rpy2'] = None; " if absent == "rpy2" else ""
    environment = os.environ | {"R_HOME": str(tmp_path), "PATH": str(tmp_path)}
    if absent == "R":
        del environment["R_HOME"]
    run = subprocess.run(
        [sys.executable, "-c", hide + code], capture_output=True, text=True, env=environment
    )
    assert run.stdout.splitlines()[0] == "2308"
    assert "ImportError: R objects and files need R and rpy2" in run.stderr
    assert "pip install rpy2" in run.stderr


def test_earlier_fills_are_treated_as_the_r_package_treats_them(r):
    once = eb.r.eelm_impute(r("small"))
    logged = r("exprs(x) <- log(exprs(x)); x", x=once)
    r.check(
        "identical(exprs(kept), exprs(logged))",
        "identical(assayData(kept)$eelm_mask, is.na(exprs(small)))",
        "identical(exprs(again), exprs(fresh))",
        "identical(assayData(again)$eelm_mask, is.na(exprs(small)))",
        kept=eb.r.eelm_impute(logged),
        logged=logged,
        again=eb.r.eelm_impute(once, rng=4),
        fresh=eb.r.eelm_impute(r("small"), rng=4),
    )


def test_weights_follow_the_fills_into_any_layer(r):
    adata = eb.r.to_anndata(r("small"))
    eb.pp.eelm_impute(adata, key_added="imp", mask_obs=np.arange(adata.n_obs) > 0)
    adata.layers["log"] = np.log(adata.layers["imp"])
    r.check(
        "identical((assayData(x)$weights == 0)[, -1], is.na(exprs(small))[, -1])",
        "identical(is.na(exprs(x))[, 1], is.na(exprs(small))[, 1])",
        x=eb.r.to_expressionset(adata, layer="log"),
    )


def test_a_reference_adds_its_features(r):
    new, cohort = r("small[1:250, 1:3]"), r("small[, -(1:3)]")
    expected = eb.r.to_anndata(new)
    eb.pp.eelm_impute(expected, reference=eb.r.to_anndata(cohort))
    result = eb.r.to_anndata(eb.r.eelm_impute(new, reference=cohort))
    assert list(result.var_names) == list(r("rownames(small)"))
    np.testing.assert_array_equal(result.X, expected.layers["eelm"])
    assert result.layers["eelm_mask"][:, 250:].all()


def test_blanks_are_left_out_and_gaps_are_filled_low(r):
    x = r("local({x <- small; x$real <- seq_len(ncol(x)) > 2; x})")
    r.check(
        "identical(exprs(low)[, 1:2], exprs(small)[, 1:2])",
        "isTRUE(all.equal(alone, exprs(low)[, -(1:2)], tolerance = 1e-6))",
        "mean(alone) < mean(random)",
        low=eb.r.eelm_impute(x, mask_obs="real", missingness="low"),
        alone=eb.r.eelm_impute(r("exprs(small)[, -(1:2)]"), missingness="low"),
        random=eb.r.eelm_impute(r("exprs(small)[, -(1:2)]"), missingness="random"),
    )


@pytest.mark.parametrize(
    "edit",
    [
        "log2(x)[300:2, -1]",
        "t(t(x))",
        "cbind(x[, 21:40], x[, 1:20])",
        "as.data.frame(x)[-1, 9:1]",
        "ExpressionSet(x)",
        "SummarizedExperiment(list(log = x))[-1, ]",
    ],
)
def test_a_filled_matrix_remembers_its_fills(r, edit):
    edited = r(edit, x=eb.r.eelm_impute(r("exprs(small)")))
    gaps = np.isnan(eb.r.to_anndata(r(edit, x=r("exprs(small)"))).X)
    np.testing.assert_array_equal(eb.r.to_anndata(edited).layers["eelm_mask"], gaps)
    again = eb.r.to_anndata(eb.r.eelm_impute(edited))
    np.testing.assert_array_equal(again.layers["eelm_mask"], gaps)


def test_marks_that_no_longer_fit_are_an_error(r):
    moved = r("x[] <- x[300:1, ]; x", x=eb.r.eelm_impute(r("exprs(small)")))
    with pytest.raises(ValueError, match="rearranged"):
        eb.r.eelm_impute(moved)


@pytest.mark.parametrize(
    ("start", "edit"),
    [
        ("small_se", "assays(x) <- assays(x)['eelm']; x"),
        ("small", "ExpressionSet(exprs(x), phenoData(x))"),
    ],
)
def test_a_lost_mask_is_an_error(r, start, edit):
    with pytest.raises(ValueError, match="'eelm_mask' is gone"):
        eb.r.eelm_impute(r(edit, x=eb.r.eelm_impute(r(start))))
