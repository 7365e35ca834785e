"""Blanks and failed samples are filled but not learnt from. Honest odd samples stay in the fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference.matrices import expression, filled, imputed, mean_fill, rmse, with_gaps
from reference.missingness import below_limit

import eelm_bio as eb
from eelm_bio._core.impute import job

TRUTH = expression(24, 900)


@pytest.mark.parametrize("pool_size", [2**15, 400])
@pytest.mark.parametrize("method", ["auto", "paper"])
def test_leaving_samples_out_is_like_masking_them(pool_size, method, monkeypatch):
    monkeypatch.setattr(job, "MAX_POOL_FEATURES", pool_size)
    x = with_gaps(TRUTH)
    x[0], x[1] = with_gaps(x[0], 0.9), x[1] + np.random.default_rng(0).normal(0, 6, 900)
    result, masked = imputed(x, method=method), filled(x, method=method, mask_obs=np.arange(24) > 1)
    assert result.uns["eelm"]["n_failed_qc"] == 2
    assert_array_equal(result.layers["eelm"][2:], masked[2:])
    assert_array_equal(result.layers["eelm_mask"], np.isnan(x))
    assert rmse(TRUTH, result.layers["eelm"], 0) < 1.02 * rmse(TRUTH, mean_fill(x), 0)


@pytest.mark.parametrize("censored", [False, True])
def test_features_that_only_a_blank_has_are_filled_everywhere(censored):
    x = np.where(below_limit(TRUTH, 0.2, 0.3), np.nan, TRUTH) if censored else with_gaps(TRUTH)
    x = x[:, ~np.isnan(x[1:]).all(axis=0)]
    x[0], x[1:, :5], x[0, :5] = with_gaps(x[0], 0.9), np.nan, 19
    result = imputed(x)
    own = result.layers["eelm"][1:, :5]
    assert (own < 18.5).all() if censored else (own == 19).all()
    assert result.layers["eelm_sd"][1:, :5].min() > np.median(result.layers["eelm_sd"][np.isnan(x)])
    assert result.uns["eelm"]["n_filled"] == np.isnan(x).sum()
    assert_array_equal(result.layers["eelm"][1:, 5:], filled(x[1:, 5:]))
    assert_array_equal(eb.EELMImputer().fit(x).transform(x[1:])[:, :5], own)


@pytest.mark.parametrize(("enriched", "n_left_out"), [(0.5, 0), (0.95, 3)])
def test_the_few_controls_of_a_pull_down_are_filled_low(enriched, n_left_out):
    rng = np.random.default_rng(0)
    truth = rng.normal(22, 2, 1500) + rng.normal(0, 0.3, (12, 1500))
    truth[:3] -= (rng.random(1500) < enriched) * rng.uniform(3, 10, 1500)
    x = np.where(below_limit(truth, np.mean(truth < 19), 0.4), np.nan, truth)
    truth, x = (each[:, ~np.isnan(x).all(axis=0)] for each in (truth, x))
    result, gaps = imputed(x), np.isnan(x[:3])
    values, absent = result.layers["eelm"], gaps.all(axis=0) & ~np.isnan(x[3:]).any(axis=0)
    assert result.uns["eelm"]["n_failed_qc"] == n_left_out
    assert np.mean((values[:3].mean(axis=0) < x[3:].min(axis=0))[absent]) > 0.98
    assert rmse(truth[:3], values[:3], gaps & (gaps.sum(axis=0) == 1)) < 1


def test_a_few_samples_of_another_tissue_inform_each_other():
    truth = TRUTH + np.outer(np.arange(24) < 4, np.random.default_rng(0).normal(0, 3, 900))
    x = with_gaps(truth)
    result = imputed(x)
    assert result.uns["eelm"]["n_failed_qc"] == 0
    assert rmse(truth[:4], result.layers["eelm"][:4], np.isnan(x[:4])) < 1.2


def test_a_batch_in_other_units_spoils_nothing():
    x, offsets = with_gaps(TRUTH), 10.0 * (np.arange(24) < 5)[:, None]
    found = filled(x + offsets) - offsets
    assert rmse(TRUTH, found, np.isnan(x)) < 1.02 * rmse(TRUTH, filled(x), np.isnan(x))


@pytest.mark.parametrize("n_shifted", [1, 5])
def test_a_constant_feature_has_no_part_in_an_offset(n_shifted):
    truth = TRUTH + 6.0 * (np.arange(24) < n_shifted)[:, None]
    truth[:, :30] = 5
    assert np.abs(filled(with_gaps(truth, 0.2))[:, :30] - 5).max() < 0.01
