"""Floors on the error, and error bars that hold, on real and made-up data."""

import numpy as np
import pytest
from reference.matrices import expression, filled, imputed, mean_fill, rmse, with_gaps
from sklearn.impute import KNNImputer

import eelm_bio as eb
from eelm_bio._core.impute import covariance, job
from eelm_bio._core.impute.kernels.kernel_ridge import Dual


@pytest.fixture(scope="module")
def srbct():
    truth = eb.datasets.srbct().X
    x = with_gaps(truth, 0.05)
    return truth, x, np.isnan(x) & ~np.isnan(truth)


@pytest.mark.parametrize(("method", "ceiling"), [("auto", 0.8), ("paper", 0.97)])
def test_it_beats_nearest_neighbours_on_real_data(srbct, method, ceiling):
    truth, x, hidden = srbct
    nearest = KNNImputer(n_neighbors=10, weights="distance").fit_transform(x.T).T
    assert rmse(truth, filled(x, method=method), hidden) < ceiling * rmse(truth, nearest, hidden)


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("unlog", [False, True])
def test_error_bars_cover_and_follow_the_error(srbct, method, unlog):
    truth, x, hidden = (np.exp(srbct[0]), np.exp(srbct[1]), srbct[2]) if unlog else srbct
    result = imputed(x, method=method)
    error, sd = np.abs(result.layers["eelm"] - truth)[hidden], result.layers["eelm_sd"][hidden]
    assert 0.87 < np.mean(error < 1.645 * sd) < 0.94
    narrow, wide = sd < np.quantile(sd, 0.25), sd > np.quantile(sd, 0.75)
    assert error[wide].mean() > 1.6 * error[narrow].mean()


def test_the_estimated_error_is_near_the_real_one(srbct):
    truth, x, hidden = srbct
    result = imputed(x)
    real = eb.metrics.nrmse(truth, result.layers["eelm"], hidden)
    assert result.uns["eelm"]["estimated_nrmse"] == pytest.approx(real, rel=0.12)


def test_noise_is_filled_like_the_mean():
    truth = np.random.default_rng(0).normal(size=(30, 500))
    x = with_gaps(truth)
    assert rmse(truth, filled(x), np.isnan(x)) < 1.01 * rmse(truth, mean_fill(x), np.isnan(x))


def test_smudges_are_found_from_the_order_of_the_features():
    rng = np.random.default_rng(0)
    truth = expression(12, 2000) + np.sin(np.arange(2000) / rng.uniform(10, 40, (12, 1)))
    x, order = with_gaps(truth), rng.permutation(2000)
    shuffled = filled(x[:, order])[:, np.argsort(order)]
    assert rmse(truth, filled(x), np.isnan(x)) < 0.95 * rmse(truth, shuffled, np.isnan(x))


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_there_is_no_step_at_the_switch_to_a_low_rank(rate, monkeypatch):
    truth = eb.datasets.srbct().X.T[: covariance.MAX_FULL_RANK]
    x = with_gaps(truth, rate)
    hidden = np.isnan(x) & ~np.isnan(truth)
    full = rmse(truth, filled(x), hidden)
    monkeypatch.setattr(covariance, "MAX_FULL_RANK", len(x) - 1)
    assert rmse(truth, filled(x), hidden) == pytest.approx(full, rel=0.02)


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_there_is_no_step_at_the_switch_to_the_primal_form(rate, monkeypatch):
    truth = eb.datasets.srbct().X.T[:256]
    x, errors = with_gaps(truth, rate), []
    for cost in (0, np.inf):
        monkeypatch.setattr(Dual, "cost", staticmethod(lambda *_, cost=cost: cost))
        errors.append(rmse(truth, filled(x), np.isnan(x) & ~np.isnan(truth)))
    assert errors[0] != errors[1]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_groups_lose_little_against_the_whole_search(srbct, method, monkeypatch):
    truth, x, hidden = (part[:20] for part in srbct)
    exact = rmse(truth, filled(x, method=method), hidden)
    monkeypatch.setattr(job, "MAX_POOL_FEATURES", 1600)
    grouped = imputed(x, method=method)
    assert grouped.uns["eelm"]["n_groups"] > 3
    assert not np.isnan(grouped.layers["eelm"]).any()
    assert rmse(truth, grouped.layers["eelm"], hidden) < 1.015 * exact
    np.testing.assert_array_equal(grouped.layers["eelm"], filled(x, method=method, n_jobs=1))
