"""One study has one fill, however its matrix is written down and whichever face is asked."""

import anndata as ad
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.matrices import expression, filled, imputed, with_gaps
from reference.missingness import below_limit
from scipy import sparse

import eelm_bio as eb

pytestmark = pytest.mark.filterwarnings("ignore:Cells of exactly")


@pytest.fixture(params=range(8))
def logs(request):
    """Log2 intensities. Odd seeds are left-censored, and from 4 on some samples fail QC."""
    seed = request.param
    rng = np.random.default_rng(seed)
    truth = expression(rng.choice([6, 9, 20, 45]), rng.choice([120, 700]), seed)
    x = with_gaps(truth, rng.uniform(0.02, 0.15), seed)
    if seed % 2:
        x[below_limit(truth, 0.15, 0.4)] = np.nan
    if seed >= 4:
        x[1] = with_gaps(x[1], 0.9, seed)
        x[3] += rng.normal(0, 5, x.shape[1])
    return x[:, ~np.isnan(x).all(axis=0)]


def layers(adata):
    found = (adata.layers[name] for name in ("eelm", "eelm_sd", "eelm_mask"))
    return np.array([each.toarray() if sparse.issparse(each) else each for each in found])


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("unlogged", [False, True])
def test_zeros_or_nan_in_a_dense_or_a_sparse_matrix(logs, form, unlogged):
    x = 2**logs if unlogged else logs
    expected = layers(imputed(x))
    assert_array_equal(layers(imputed(form(x))), expected)
    assert_array_equal(layers(imputed(form(np.nan_to_num(x)))), expected)


@pytest.mark.parametrize(("unit", "scale"), [(1e-3, "auto"), (1e5, "auto"), (1e-8, "log")])
def test_the_unit_of_intensities(logs, unit, scale):
    """In the smallest unit the values may all lie within 0..1, and so pass for proportions."""
    expected, found = (
        layers(imputed(2**logs)),
        layers(imputed(np.nan_to_num(2**logs * unit), scale=scale)),
    )
    assert_allclose(found[:2] / unit, expected[:2], rtol=2e-3)


def test_the_order_of_the_samples(logs):
    order = np.random.default_rng(0).permutation(len(logs))
    assert_allclose(layers(imputed(logs[order])), layers(imputed(logs))[:, order], rtol=1e-6)


def test_the_order_of_the_samples_with_batches(logs):
    adata = ad.AnnData(logs, {"plex": np.resize(["a", "a", "b", "b", "b"], len(logs))})
    order = np.random.default_rng(0).permutation(len(logs))
    expected, found = (
        layers(eb.pp.eelm_impute(each, batch_key="plex", copy=True))
        for each in (adata, adata[order].copy())
    )
    assert_allclose(found, expected[:, order], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*no value")
def test_masked_or_subset(logs):
    rng = np.random.default_rng(0)
    samples, features = np.arange(len(logs)) != 2, rng.random(logs.shape[1]) < 0.8
    masked = layers(imputed(logs, mask_obs=samples, mask_var=features))
    assert_array_equal(
        masked[:, samples][:, :, features], layers(imputed(logs[samples][:, features]))
    )


def test_the_estimator_or_anndata(logs):
    x = np.nan_to_num(2**logs)
    assert_array_equal(eb.EELMImputer().fit_transform(x), filled(x))


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_in_memory_streamed_or_on_dask(logs, form, tmp_path):
    x = form(np.nan_to_num(logs))
    expected = imputed(x)
    eb.pp.eelm_impute(ad.AnnData(x), output=tmp_path / "out.h5ad")
    lazy = imputed(da.from_array(x, (4, 100), asarray=False)).to_memory()
    for found in ad.read_h5ad(tmp_path / "out.h5ad"), lazy:
        assert_array_equal(layers(found), layers(expected))
        assert_array_equal(found.obs["eelm_n_filled"], expected.obs["eelm_n_filled"])
        assert_array_equal(found.var["eelm_n_filled"], expected.var["eelm_n_filled"])
        np.testing.assert_equal(found.uns["eelm"]["provenance"], expected.uns["eelm"]["provenance"])
        assert list(found.uns["eelm_values"]["markers"]) == [0]


def test_a_fitted_imputer_and_a_reference_remember_the_markers():
    x = 2 ** with_gaps(expression(20, 300))
    zeros = np.nan_to_num(x)
    expected = eb.EELMImputer().fit(x[1:]).transform(x[:1])
    assert_array_equal(eb.EELMImputer().fit(zeros[1:]).transform(zeros[:1]), expected)
    assert_array_equal(*(filled(each[:1], reference=ad.AnnData(each[1:])) for each in (zeros, x)))


def test_a_scale_that_was_asked_for_is_not_recorded_as_a_fact():
    adata = imputed(2 ** with_gaps(expression()), scale="linear")
    assert (adata.uns["eelm"]["scale"], adata.uns["eelm_values"]["scale"]) == ("linear", "log")


def test_zeros_that_may_be_gaps_are_asked_about_if_there_is_nothing_else_to_fill():
    x = np.nan_to_num(with_gaps(2 ** (expression() - 19), 0.1))
    with pytest.raises(ValueError, match=r"scale='counts'.*missing_values=0"):
        imputed(x)
    assert_array_equal(filled(x, scale="counts"), x)
    assert (filled(x, missing_values=0) > 0).all()
