"""Values below a detection limit. Real data are censored here, so that the truth is known."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from reference.matrices import expression, filled, imputed, rmse, with_gaps

import eelm_bio as eb


@pytest.fixture(scope="module")
def real():
    x = eb.datasets.srbct().X[:16]
    return x[:, ~np.isnan(x).any(axis=0)]


def censored(truth, softness=0.1, by=None):
    noise = np.random.default_rng(0).normal(0, softness * truth.std(), truth.shape)
    gaps = (truth if by is None else by) + noise < np.quantile(truth, 0.15)
    seen = ~gaps.all(axis=0)
    return truth[:, seen], np.where(gaps, np.nan, truth)[:, seen], gaps[:, seen]


@pytest.mark.parametrize("softness", [0, 0.1, 0.4])
def test_it_halves_the_bias_and_lowers_the_error(real, softness):
    truth, x, gaps = censored(real, softness)
    result, random = imputed(x), filled(x, missingness="random")
    assert result.uns["eelm"]["censoring_slope"] > 0
    assert abs((result.layers["eelm"] - truth)[gaps].mean()) < 0.5 * (random - truth)[gaps].mean()
    assert rmse(truth, result.layers["eelm"], gaps) < 0.8 * rmse(truth, random, gaps)


@pytest.mark.parametrize("seed", range(3))
def test_random_gaps_are_not_moved(real, seed):
    x = with_gaps(real, 0.2, seed)
    np.testing.assert_array_equal(filled(x), filled(x, missingness="random"))


def test_gaps_that_follow_only_the_features_level_are_hardly_moved(real):
    truth, x, gaps = censored(real, 0.6, by=real.mean(axis=0))
    assert rmse(truth, filled(x), gaps) < 1.03 * rmse(truth, filled(x, missingness="random"), gaps)


def test_a_feature_seen_in_one_condition_keeps_its_change(real):
    truth = real.copy()
    truth[8:, ::25] -= np.random.default_rng(0).uniform(1.5, 4, truth[0, ::25].shape)
    truth, x, gaps = censored(truth)
    switched = gaps[8:].all(axis=0) & (gaps[:8].sum(axis=0) <= 2)
    change, real_change = (
        (m[8:].mean(axis=0) - m[:8].mean(axis=0))[switched] for m in (filled(x), truth)
    )
    assert switched.sum() > 30
    assert np.mean(change < 0) > 0.95
    assert np.median(change / real_change) > 0.35


def test_a_feature_absent_from_a_batch_is_not_filled_low():
    truth, x, _ = censored(expression(18, 900))
    ordinary = np.flatnonzero(truth.mean(axis=0) > 21)[:20]
    x[12:, ordinary] = np.nan
    adata = AnnData(
        x, obs=pd.DataFrame({"plex": np.repeat(list("abc"), 6)}, index=list("abcdefghijklmnopqr"))
    )
    eb.pp.eelm_impute(adata, batch_key="plex")
    assert adata.uns["eelm"]["censoring_slope"] > 0
    assert abs((adata.layers["eelm"] - truth)[12:, ordinary].mean()) < 0.2


@pytest.mark.parametrize("unpicked", [0, 0.15])
def test_a_batch_that_is_wholly_below_the_limit_is_filled_low(unpicked):
    truth, plex = expression(18, 900), np.arange(18) // 3
    low = truth < np.quantile(truth, 0.2)
    gaps = low | (np.random.default_rng(0).random((6, 900)) < unpicked)[plex]
    whole = low.reshape(6, 3, -1).all(axis=1)[plex]
    truth, gaps, whole = (each[:, ~gaps.all(axis=0)] for each in (truth, gaps, whole))
    adata = AnnData(x := np.where(gaps, np.nan, truth))
    adata.obs["plex"] = plex.astype(str)
    eb.pp.eelm_impute(adata, batch_key="plex")
    random = filled(x, missingness="random")
    assert rmse(truth, adata.layers["eelm"], whole) < 0.75 * rmse(truth, random, whole)


def test_without_censoring_that_needs_no_batch_key():
    truth = expression(18, 900)
    x = with_gaps(truth)
    x[12:, :60] = np.nan
    assert abs((filled(x) - truth)[12:, :60].mean()) < 0.15


def test_a_feature_seen_once_is_filled_lower(real):
    _, x, gaps = censored(real[:8])
    once = (~gaps).sum(axis=0) == 1
    assert once.sum() > 5
    assert (filled(x)[:, once].mean(axis=0) < np.nanmax(x[:, once], axis=0)).all()


@pytest.mark.parametrize("values", [[1e6], [1e6, 1], [1e30, 1], [-9876.5], [1e6, 1e6, 1, 2, 1, 0]])
def test_a_typo_in_a_rare_feature_does_not_upset_the_limit(real, values):
    truth, x, gaps = censored(real)
    clean, gaps[:, 0] = filled(x), False
    x[:, 0] = np.pad(np.array(values, float), (0, len(x) - len(values)), constant_values=np.nan)
    assert rmse(truth, filled(x), gaps) < 1.02 * rmse(truth, clean, gaps)


def test_a_chance_gap_is_not_switched_off_with_the_other_condition():
    truth = expression(12, 1500)
    switched = np.flatnonzero(truth.mean(axis=0) > 21)[:80]
    truth[6:, switched] -= 9
    limit = np.quantile(truth, 0.15)
    x = with_gaps(np.where(truth < limit, np.nan, truth), 0.03)
    x[0, switched[:10]], seen = np.nan, ~np.isnan(x).all(axis=0)
    values = np.full(x.shape, np.nan)
    values[:, seen] = filled(x[:, seen])
    assert np.abs(values - truth)[0, switched[:10]].mean() < 1
    assert np.median(values[6:, switched]) < limit + 1


def cycle_thresholds(seed):
    rng = np.random.default_rng(seed)
    truth = rng.normal(29, 4, 96) + rng.normal(0, 0.5, (24, 1)) + rng.normal(0, 1, (24, 96))
    gaps = truth + rng.logistic(0, 0.3, truth.shape) > 35
    return (each[:, ~gaps.all(axis=0)] for each in (truth, np.where(gaps, np.nan, truth), gaps))


def test_cycle_thresholds_are_filled_high_with_error_bars_that_hold():
    errors, sds, as_random = [], [], []
    for truth, x, gaps in map(cycle_thresholds, range(4)):
        result = imputed(x)
        assert result.uns["eelm"]["censoring_slope"] < 0
        errors += list((result.layers["eelm"] - truth)[gaps])
        as_random += list((filled(x, missingness="random") - truth)[gaps])
        sds += list(result.layers["eelm_sd"][gaps])
    assert abs(np.mean(errors)) < abs(np.mean(as_random)) / 3
    assert 0.85 < np.mean(np.abs(errors) < 1.645 * np.array(sds)) < 0.97


@pytest.mark.parametrize(("low", "high"), [("auto", "auto"), ("low", "high")])
def test_an_upper_limit_is_a_lower_one_with_the_sign_turned(real, low, high):
    x = censored(real - real.mean())[1]
    x = x[:, ~np.isnan(x[:12]).all(axis=0)]
    below = eb.EELMImputer(missingness=low, scale="linear", bounds=None)
    above = eb.EELMImputer(missingness=high, scale="linear", bounds=None)
    for step, part in (("fit_transform", x[:12]), ("transform", x[12:])):
        # The held-out cells differ, as with another seed.
        assert rmse(getattr(below, step)(part), -getattr(above, step)(-part), np.isnan(part)) < 0.05
