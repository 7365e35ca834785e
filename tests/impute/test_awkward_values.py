"""Matrices whose values break other imputers."""

import numpy as np
import pytest
from anndata import AnnData
from reference.matrices import expression, filled, imputed, mean_fill, rmse, with_gaps
from scipy import sparse
from scipy.special import expit

import eelm_bio as eb

both_methods = pytest.mark.parametrize("method", ["auto", "paper"])
TRUTH = expression()
GAPS = np.isnan(with_gaps(TRUTH))


@pytest.fixture
def x():
    return with_gaps(TRUTH)


@both_methods
def test_empty_features_and_samples_stay_nan_and_are_named(x, method):
    x[:, 7] = x[3] = np.nan
    adata = AnnData(x)
    adata.var_names, adata.obs_names = "gene" + adata.var_names, "tumour" + adata.obs_names
    with pytest.warns(UserWarning, match="gene7|tumour3") as caught:
        eb.pp.eelm_impute(adata, method=method)
    assert len(caught) == 2
    empty = (np.arange(24) == 3)[:, None] | (np.arange(400) == 7)
    np.testing.assert_array_equal(np.isnan(adata.layers["eelm"]), empty)
    np.testing.assert_array_equal(adata.layers["eelm_mask"], np.isnan(x) & ~empty)
    np.testing.assert_array_equal(adata.obs["eelm_n_filled"], adata.layers["eelm_mask"].sum(axis=1))
    np.testing.assert_array_equal(adata.var["eelm_n_filled"], adata.layers["eelm_mask"].sum(axis=0))
    assert adata.uns["eelm"]["n_unfillable"] == empty.sum()


@both_methods
def test_rare_and_constant_features_fall_back_to_their_level(x, method):
    x[:, :3] = np.nan
    x[0, 0], x[:2, 1], x[:20, 2] = 31, (9.0, 9.2), 0.3
    result = imputed(x, method=method)
    values, sd, gaps = result.layers["eelm"], result.layers["eelm_sd"], np.isnan(x)
    np.testing.assert_allclose(values[:, :2], np.tile([31, 9.1], (24, 1)), atol=1)
    assert (values[:, 2] == 0.3).all()
    assert result.uns["eelm"]["n_fallback"] == gaps[:, :3].sum()
    assert sd[:, :3][gaps[:, :3]].min() > 1.5 * np.median(sd[gaps])


@both_methods
def test_no_complete_feature_and_a_sample_that_nearly_all_lack(x, method):
    x[np.arange(400) % 24, np.arange(400)] = np.nan
    x[5, 1:], x[5, 0] = np.nan, TRUTH[5, 0]
    values = filled(x, method=method)
    assert rmse(TRUTH, values, np.isnan(x)) < rmse(TRUTH, mean_fill(x), np.isnan(x))
    assert rmse(TRUTH, values, 5) < 1.15 * rmse(TRUTH, mean_fill(x), 5)


@both_methods
@pytest.mark.parametrize(
    "shape", [(2, 1), (2, 50), (3, 1), (3, 400), (4, 2), (24, 1), (24, 3), (600, 1), (600, 2)]
)
def test_tiny_matrices(shape, method):
    truth = expression(*shape)
    x = truth.copy()
    x[0, ::2] = np.nan
    result = imputed(x, method=method)
    assert np.abs(result.layers["eelm"] - truth).max() < 5
    assert (result.layers["eelm_sd"][np.isnan(x)] > 0).all()


def test_a_complete_matrix_is_returned_as_it_is():
    result = imputed(TRUTH)
    np.testing.assert_array_equal(result.layers["eelm"], TRUTH)
    assert not np.shares_memory(result.layers["eelm"], result.X)
    assert not result.layers["eelm_mask"].any()
    assert result.uns["eelm"]["n_filled"] == 0


@pytest.mark.parametrize("intensities", [TRUTH, 2**TRUTH, np.round(2**TRUTH)])
def test_zeros_far_below_the_intensities_are_gaps(intensities):
    zeros = np.where(GAPS, 0, intensities)
    with pytest.warns(UserWarning, match="missing_values=0"):
        found = filled(zeros)
    np.testing.assert_array_equal(found, filled(np.where(GAPS, np.nan, intensities)))
    np.testing.assert_array_equal(found, filled(zeros, missing_values=0))
    np.testing.assert_array_equal(filled(zeros, missing_values=[]), zeros)


@pytest.mark.parametrize(("code", "intensities"), [(0, 2**TRUTH), (1, 2**TRUTH), (-999, TRUTH)])
def test_a_few_markers_are_named_and_filled(code, intensities):
    x, coded = np.where(GAPS, np.nan, intensities), np.isnan(with_gaps(TRUTH, 0.002, 5)) & ~GAPS
    with pytest.warns(UserWarning, match=f"missing_values={code}"):
        values = filled(np.where(coded, code, x))
    np.testing.assert_array_equal(values, filled(np.where(coded, np.nan, x)))


def test_a_few_negative_cells_leave_intensities_on_the_log_scale():
    x = np.where(GAPS, np.nan, 2**TRUTH)
    clean = filled(x)
    x[np.flatnonzero(~GAPS[:, 0])[0], 0] = x[np.flatnonzero(~GAPS[:, 1])[0], 1] = -5.5
    result = imputed(x)
    assert result.uns["eelm"]["scale"] == "log"
    assert np.abs(np.log(result.layers["eelm"][GAPS] / clean[GAPS])).mean() < 0.05


def test_a_ph_beside_intensities_is_filled_within_its_range():
    x = 2**TRUTH
    x[:, 0] = np.random.default_rng(0).uniform(7.2, 7.6, len(x))
    x = np.where(GAPS, np.nan, x)
    x[:4, 0] = np.nan
    assert (np.abs(filled(x)[:, 0] - 7.4) < 0.4).all()


def test_zeros_of_counts_and_log_ratios_are_data():
    counts = np.random.default_rng(0).poisson(2 ** (TRUTH - 20))
    ratios = np.where(GAPS, 0, TRUTH - 20)
    for matrix in (counts, np.log1p(counts), ratios, sparse.csr_matrix(counts)):
        assert (filled(matrix) != matrix).sum() == 0


def test_minus_infinity_is_an_error_or_a_gap(x):
    logged = np.where(GAPS, -np.inf, TRUTH)
    sample = np.flatnonzero(GAPS[:, 0])[0]
    message = rf"{GAPS.sum()} values.*feature '0' in sample '{sample}'.*missing_values=-np.inf"
    with pytest.raises(ValueError, match=message):
        imputed(logged)
    np.testing.assert_array_equal(filled(logged, missing_values=-np.inf), filled(x))


@both_methods
def test_unlogged_intensities_are_filled_on_the_log_scale(x, method):
    result = imputed(np.exp(x), method=method)
    assert result.uns["eelm"]["scale"] == "log"
    assert rmse(TRUTH, np.log(result.layers["eelm"]), GAPS) == pytest.approx(
        rmse(TRUTH, filled(x, method=method), GAPS), rel=0.01
    )
    assert imputed(np.exp(x), scale="linear").uns["eelm"]["scale"] == "linear"


def test_beta_values_stay_within_bounds(x):
    beta = expit(2 * (x - 20))
    result = imputed(beta)
    assert result.uns["eelm"]["scale"] == "linear"
    assert 0 <= result.layers["eelm"].min() <= result.layers["eelm"].max() <= 1
    free = filled(beta, bounds=None)
    assert result.uns["eelm"]["n_clipped"] == np.sum((free < 0) | (free > 1)) > 0
    assert filled(beta, bounds=(0.2, None))[GAPS].min() == 0.2


@both_methods
@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e12, 0), (1e-3, 1e6), (-1, 0)])
def test_units_do_not_matter(x, factor, offset, method):
    values = (filled(x * factor + offset, method=method) - offset) / factor
    assert rmse(TRUTH, values, GAPS) == pytest.approx(
        rmse(TRUTH, filled(x, method=method), GAPS), rel=0.02
    )


def test_features_in_different_units(x):
    units = 10.0 ** np.random.default_rng(0).integers(-4, 5, 400)
    values = filled((x - 20) * units) / units + 20
    assert rmse(TRUTH, values, GAPS) < 1.1 * rmse(TRUTH, filled(x), GAPS)


@both_methods
@pytest.mark.parametrize("typo", [60, 2000, 1e9, -9876.5])
def test_a_typo_spoils_nothing(x, typo, method):
    clean, cell = filled(x, method=method), tuple(np.argwhere(~GAPS)[5])
    x[cell] = typo
    values, others = filled(x, method=method), GAPS & (np.arange(400) != cell[1])
    assert values[cell] == typo
    assert rmse(TRUTH, values, others) < 1.02 * rmse(TRUTH, clean, others)
    if abs(typo) > 100:
        assert np.abs(values - TRUTH)[GAPS].max() < 4


@pytest.mark.parametrize(
    "fail",
    [
        lambda row, noise: 1000 * row,
        lambda row, noise: 0 * row + 3,
        lambda row, noise: row + 30 * noise,
        lambda row, noise: 20 + 2 * noise,
    ],
)
def test_a_failed_sample_spoils_nothing(x, fail):
    without = rmse(TRUTH[1:], filled(x[1:]), GAPS[1:])
    x[0] = np.where(GAPS[0], np.nan, fail(TRUTH[0], np.random.default_rng(0).normal(size=400)))
    assert rmse(TRUTH[1:], filled(x)[1:], GAPS[1:]) < 1.04 * without


def test_a_sample_on_another_scale_is_filled_on_its_own(x):
    x[0] *= 1000
    assert np.abs(filled(x)[0] / 1000 - TRUTH[0]).max() < 2.5


@pytest.mark.parametrize("seed", range(40))
def test_any_matrix_comes_back_finite_with_its_observed_cells(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.choice([2, 3, 5, 17, 40, 530]), rng.choice([1, 2, 9, 33, 320])
    truth = [
        expression(n, m, seed),
        rng.integers(0, 3, (n, m)),
        rng.standard_cauchy((n, m)),
        np.tile(rng.random((n, 1)), m),
        np.ones((n, m)),
    ][seed % 5]
    x = with_gaps(truth, rng.choice([0.02, 0.3, 0.8]), seed).astype(
        rng.choice([np.float32, np.float64])
    )
    x[0], x[:, 0] = truth[0], np.where(rng.random(n) < 0.5, x[:, 0], truth[:, 0])
    x = x[~np.isnan(x).all(axis=1)]
    result, gaps = imputed(x, method=rng.choice(["auto", "auto", "paper"]).item()), np.isnan(x)
    values, sd = result.layers["eelm"], result.layers["eelm_sd"]
    np.testing.assert_array_equal(values[~gaps], x[~gaps])
    reach = np.nanmax(x) - np.nanmin(x) + 1e-6
    assert np.nanmin(x) - 2 * reach <= values.min() <= values.max() <= np.nanmax(x) + 2 * reach
    assert np.isfinite(sd).all()
    np.testing.assert_array_equal(sd > 0, gaps)


@pytest.mark.parametrize("typo", [-1.5, -9876.5])
def test_a_negative_typo_leaves_intensities_on_the_log_scale(x, typo):
    intensities = np.exp(x - 15)
    intensities[tuple(np.argwhere(~GAPS)[5])] = typo
    values = filled(intensities)
    assert values[GAPS].min() > 0
    logs = np.log(np.abs(values)) + 15
    assert rmse(TRUTH, logs, GAPS) < 1.05 * rmse(TRUTH, filled(x), GAPS)
    np.testing.assert_array_equal(filled(intensities, scale="log"), values)


def test_one_signed_feature_among_intensities_keeps_its_sign(x):
    intensities = np.exp(x - 15)
    intensities[:, 0] = np.where(np.arange(24) == 0, np.nan, -TRUTH[:, 0])
    assert filled(intensities)[0, 0] < 0


@pytest.mark.parametrize("factor", [1e-100, 1e40, 1e100])
def test_units_beyond_single_precision(x, factor):
    result = imputed((x - 20) * factor)
    assert np.isfinite(result.layers["eelm_sd"]).all()
    values = result.layers["eelm"] / factor + 20
    assert rmse(TRUTH, values, GAPS) < 1.02 * rmse(TRUTH, filled(x), GAPS)


def test_undoing_the_log_gives_no_wild_value():
    x = np.exp(with_gaps(expression(12, 300, seed=2) - 20))
    x[0] **= 12
    x[0, np.nanargmax(np.nanmean(x[1:], axis=0))] = np.nan
    x[0, x[0] > 1e12] = np.nan
    result = imputed(x.astype(np.float32), scale="log")
    assert 1e12 < result.layers["eelm"].max() <= 1.001e13
    assert np.isfinite(result.layers["eelm_sd"]).all()


def test_a_single_marker_is_named_and_filled():
    x = with_gaps(expression(12, 300))
    x[0, 0] = -999
    with pytest.warns(UserWarning, match="missing_values=-999"):
        values = filled(x)
    np.testing.assert_array_equal(values, filled(np.where(x == -999, np.nan, x)))
