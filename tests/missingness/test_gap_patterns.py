"""The default fill under each way of losing values, against the plain choices and the truth."""

import numpy as np
import pytest
from anndata import AnnData
from reference.matrices import expression, filled, imputed, rmse, with_gaps
from reference.missingness import below_limit

import eelm_bio as eb

TRUTH = expression(16, 1500)


def by_chance(truth, share, seed=3):
    return np.random.default_rng(seed).random(truth.shape) < share


def own_limits():
    ranks = TRUTH.argsort(axis=0).argsort(axis=0) / len(TRUTH)
    return TRUTH, ranks < np.random.default_rng(0).uniform(0, 0.4, TRUTH.shape[1])


def pull_down():
    rng = np.random.default_rng(0)
    falls = (rng.random(1500) < 0.5) * rng.uniform(2, 7, 1500)
    truth = TRUTH - np.outer(np.arange(16) % 2, falls)
    return truth, below_limit(truth, 0.2, 0.4)


def plexes():
    level = TRUTH.mean(axis=0).argsort().argsort() / 1500
    return TRUTH, by_chance(TRUTH[:4], 0.6 * (1 - level) ** 2)[np.arange(16) % 4]


def repeated(axis):
    lost = by_chance(TRUTH, 0.1)
    return np.concatenate([TRUTH] * 2, axis), np.concatenate([lost] * 2, axis)


def missing_block():
    lost = by_chance(TRUTH, 0.01)
    lost[8:, :500] = True
    return TRUTH, lost


# The truth and the cells lost; and the most error, over that of the best plain choice.
PATTERNS = {
    "sharp limit": (lambda: (TRUTH, below_limit(TRUTH, 0.15, 0.01)), 0.95),
    "soft limit": (lambda: (TRUTH, below_limit(TRUTH, 0.15, 0.5)), 0.95),
    "limit and chance": (
        lambda: (TRUTH, below_limit(TRUTH, 0.1, 0.2) | by_chance(TRUTH, 0.1)),
        0.9,
    ),
    "own limits": (own_limits, 0.8),
    "pull-down": (pull_down, 0.8),
    "plexes": (plexes, 1.05),
    "repeated features": (lambda: repeated(1), 1.0),
    "repeated samples": (lambda: repeated(0), 1.0),
    "failed sample": (lambda: (TRUTH, by_chance(TRUTH, np.r_[0.9, [0.01] * 15][:, None])), 1.0),
    "missing block": (missing_block, 1.0),
    "two samples": (lambda: (TRUTH[:2], by_chance(TRUTH[:2], 0.1)), 1.0),
}


def apply(pattern, least=1):
    truth, lost = PATTERNS[pattern][0]()
    seen = (~lost).sum(axis=0) >= least
    return truth[:, seen], np.where(lost, np.nan, truth)[:, seen], lost[:, seen]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_it_beats_the_plain_choices_with_error_bars_that_hold(pattern):
    truth, x, lost = apply(pattern, least=1 if pattern == "two samples" else 2)
    result = imputed(x)
    plain = [
        np.nanmean(x, axis=0),
        np.nanmin(x, axis=0) - 1,
        (np.nanmean(x, axis=1) - 1.8 * np.nanstd(x, axis=1))[:, None],
        filled(x, missingness="random"),
    ]
    best = min(rmse(truth, each, lost) for each in plain)
    assert rmse(truth, result.layers["eelm"], lost) <= PATTERNS[pattern][1] * best
    covered = np.abs(result.layers["eelm"] - truth) < 1.645 * result.layers["eelm_sd"]
    assert 0.8 < covered[lost].mean() < 0.98


@pytest.mark.parametrize("pattern", ["repeated features", "repeated samples"])
def test_repeats_do_not_flatter_the_estimated_error(pattern):
    truth, x, lost = apply(pattern)
    result = imputed(x)
    real = eb.metrics.nrmse(truth, result.layers["eelm"], lost)
    assert result.uns["eelm"]["estimated_nrmse"] == pytest.approx(real, rel=0.25)


@pytest.mark.parametrize("pattern", ["sharp limit", "own limits"])
def test_low_puts_gaps_below_the_measured_values(pattern):
    truth, x, lost = apply(pattern, least=2)
    low = filled(x, missingness="low")
    assert np.mean((low < np.nanmin(x, axis=0))[lost]) > 0.9
    assert rmse(truth, low, lost) < 0.7 * rmse(truth, filled(x, missingness="random"), lost)


def test_gaps_stay_near_a_limit_that_lies_just_above_a_background():
    truth = np.logaddexp(19, TRUTH + np.random.default_rng(0).normal(0, 1, TRUTH.shape))
    lost = truth < np.quantile(truth, 0.15)
    seen = (~lost).sum(axis=0) >= 2
    truth, lost = truth[:, seen], lost[:, seen]
    x = np.where(lost, np.nan, truth)
    assert rmse(truth, filled(x), lost) < 0.6 * rmse(truth, filled(x, missingness="random"), lost)
    assert np.quantile(filled(x)[lost], 0.05) > truth.min() - 0.5


def test_low_is_believed_where_the_data_show_no_limit():
    x = with_gaps(TRUTH)
    assert np.mean((filled(x, missingness="low") < np.nanmean(x, axis=0))[np.isnan(x)]) > 0.9


def test_features_that_are_off_in_one_of_many_conditions_are_filled_low():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(6), 4)
    truth, off = expression(24, 2000), rng.integers(-30, 6, 2000)
    is_off = groups[:, None] == off
    truth = np.where(is_off, rng.normal(14, 0.5, truth.shape), truth)
    lost = below_limit(truth, 0.12, 0.3)
    seen = (~lost).sum(axis=0) >= 2
    x = np.where(lost, np.nan, truth)[:, seen]
    assert np.mean((filled(x) < np.nanmin(x, axis=0))[is_off[:, seen]]) > 0.85


@pytest.mark.parametrize(("n_samples", "n_groups"), [(6, 2), (12, 2), (12, 4)])
@pytest.mark.parametrize("one_sided", [True, False])
def test_high_features_that_are_off_are_filled_low_where_no_gap_is_by_chance(
    n_samples, n_groups, one_sided
):
    truth, groups = expression(n_samples, 3000), np.arange(n_samples) % n_groups
    off = np.random.default_rng(0).integers(0, 25 if one_sided else 25 * n_groups, 3000)
    is_off = (groups[:, None] == off) & (off < (1 if one_sided else n_groups))
    x = np.where(is_off | below_limit(truth, 0.05, 0.1), np.nan, truth)
    seen, high = ~np.isnan(x).all(axis=0), truth.mean(axis=0) > np.median(truth)
    assert np.median((truth[:, seen] - filled(x[:, seen]))[(is_off & high)[:, seen]]) > 2


@pytest.mark.parametrize("measured", [0.05, 1])
def test_blanks_in_a_small_study_leave_the_others_fills_alone(measured):
    rng, truth = np.random.default_rng(0), TRUTH[:6]
    x = np.where(below_limit(truth, 0.15, 0.4), np.nan, truth)
    x = x[:, ~np.isnan(x).all(axis=0)]
    noise = rng.normal(np.quantile(truth, 0.02), 1, (2, x.shape[1]))
    beside = filled(np.vstack([x, np.where(by_chance(noise, measured), noise, np.nan)]))
    assert rmse(filled(x), beside[:6], np.isnan(x)) < 0.05
    assert not np.isnan(beside).any()


@pytest.mark.parametrize("enriched", [0.7, 0.9])
def test_controls_are_filled_low_where_most_proteins_are_pulled_down(enriched):
    rng = np.random.default_rng(0)
    falls = (rng.random(1000) < enriched) * rng.uniform(3, 9, 1000)
    truth = rng.normal(22, 2, 1000) + rng.normal(0, 0.3, (6, 1000))
    truth[:3] -= falls
    x = np.where(truth + rng.logistic(0, 0.4, truth.shape) < 19, np.nan, truth)
    x = x[:, ~np.isnan(x).all(axis=0)]
    absent = np.isnan(x[:3]).all(axis=0) & ~np.isnan(x[3:]).any(axis=0)
    assert np.mean((filled(x)[:3].mean(axis=0) < x[3:].min(axis=0))[absent]) > 0.98


def test_error_bars_hold_in_a_nearly_empty_sample_among_six():
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        truth = rng.normal(22, 2, 1000) + rng.normal(0, 0.3, (6, 1000))
        lost = by_chance(truth, np.r_[0.9, [0.05] * 5][:, None], seed + 8)
        result = imputed(np.where(lost, np.nan, truth))
        inside = np.abs(result.layers["eelm"] - truth) < 1.645 * result.layers["eelm_sd"]
        covered.append(inside[0, lost[0]].mean())
    assert 0.85 < np.mean(covered) < 0.98


def test_copies_of_one_sample_beside_a_wild_one_are_filled():
    x = np.tile(np.log(TRUTH[0, :60]), (12, 1))
    x[0, :9] -= 4.5
    x[0, 9:] = x[1:6, :3] = np.nan
    assert np.isfinite(filled(x)).all()


def test_a_feature_of_nothing_but_markers_is_empty():
    x = with_gaps(TRUTH[:6, :300], 0.05)
    x[:, 0] = [np.nan, 0, 0, np.nan, 0, 0]
    with pytest.warns(UserWarning, match="exactly 0|1 feature has no value") as said:
        values = filled(x)
    assert len(said) == 2
    assert np.isnan(values[:, 0]).all()
    assert np.isfinite(values[:, 1:]).all()


def test_new_samples_may_have_the_markers_that_the_training_samples_had():
    x = with_gaps(np.where(by_chance(TRUTH, 0.05), 0, 2**TRUTH)[:, :300], 0.05)
    with pytest.warns(UserWarning, match="exactly 0"):
        imputer = eb.EELMImputer().fit(x[:12])
    assert (imputer.transform(x[12:]) > 0).all()


def test_new_samples_of_huge_values_are_filled_below_a_limit():
    x = np.where(below_limit(TRUTH, 0.2, 0.3), np.nan, TRUTH - TRUTH.mean())[:, :300] * 1e140
    x = x[:, ~np.isnan(x).all(axis=0)]
    assert np.isfinite(eb.EELMImputer(missingness="low").fit(x).transform(x)).all()


@pytest.mark.parametrize("kind", ["blank", "failed"])
def test_a_blank_or_a_failed_sample_leaves_the_others_fills_alone(kind):
    truth, x, lost = apply("soft limit", least=2)
    rng = np.random.default_rng(0)
    extra = rng.normal(17, 0.7, x.shape[1]) if kind == "blank" else truth[0] - 2
    extra = np.where(rng.random(x.shape[1]) < 0.92, np.nan, extra)
    alone, beside = filled(x), filled(np.vstack([x, extra]))[:-1]
    assert rmse(truth, beside, lost) < 1.05 * rmse(truth, alone, lost)
    assert abs((beside - alone)[lost].mean()) < 0.1 * rmse(truth, alone, lost)

    adata = AnnData(np.vstack([x, extra]))
    eb.pp.eelm_impute(adata, mask_obs=np.arange(17) < 16)
    np.testing.assert_array_equal(adata.layers["eelm"][:-1], alone)


def test_chance_gaps_are_not_dragged_down_where_batches_drop_features():
    rng, truth = np.random.default_rng(0), expression(64, 800)
    level = truth.mean(axis=0).argsort().argsort() / 800
    dropped = (rng.random((8, 800)) < 0.05 + 0.1 * (1 - level))[np.arange(64) % 8]
    scattered = by_chance(truth, 0.1) & ~dropped
    x = np.where(dropped | scattered, np.nan, truth)
    random = rmse(truth, filled(x, missingness="random"), scattered)
    assert rmse(truth, filled(x), scattered) < 1.05 * random


def bias_and_coverage(truth, lost, scored=True):
    seen = ~lost.all(axis=0)
    result, cells = imputed(np.where(lost, np.nan, truth)[:, seen]), (lost & scored)[:, seen]
    errors = (result.layers["eelm"] - truth[:, seen])[cells]
    return errors.mean(), np.mean(np.abs(errors) < 1.645 * result.layers["eelm_sd"][cells])


def test_the_controls_of_a_strong_pull_down_are_filled_near_their_values():
    rng = np.random.default_rng(0)
    truth = rng.normal(22, 2, 1500) + rng.normal(0, 0.3, (6, 1500))
    truth[:3] -= (rng.random(1500) < 0.98) * rng.uniform(4, 8, 1500)
    bias, coverage = bias_and_coverage(truth, truth + rng.logistic(0, 0.4, truth.shape) < 19)
    assert abs(bias) < 1
    assert coverage > 0.85


def test_a_minority_of_controls_far_below_the_baits_is_filled_near_its_values():
    rng = np.random.default_rng(0)
    truth = rng.normal(22, 2, 3000) + rng.normal(0, 0.2, (11, 3000))
    truth[:4] -= (rng.random(3000) < 0.98) * rng.uniform(3, 5, 3000)
    bias, coverage = bias_and_coverage(truth, truth + rng.logistic(0, 0.4, truth.shape) < 18)
    assert abs(bias) < 0.2
    assert coverage > 0.85


def test_a_soft_limit_on_an_array_s_background_is_not_overdone():
    rng = np.random.default_rng(0)
    signal = rng.normal(0, 2, 3000) + rng.normal(0, 1, (20, 3000))
    truth = 8 + np.logaddexp2(signal, rng.normal(0, 0.1, signal.shape))
    lost = truth + rng.logistic(0, 0.5, truth.shape) < np.quantile(truth, 0.2)
    x = np.where(lost, np.nan, truth)
    uncorrected = np.mean((filled(x, missingness="random") - truth)[lost])
    assert abs(bias_and_coverage(truth, lost)[0]) < 0.3 * uncorrected


@pytest.mark.parametrize("seed", range(3))
def test_plexes_that_drop_abundant_features_too_are_not_taken_as_switched_off(seed):
    rng = np.random.default_rng(seed)
    truth = np.sort(rng.normal(22, 2, 3000)) + rng.normal(0, 0.2, (12, 3000))
    lost = (rng.random((4, 3000)) < np.linspace(0.2, 0.1, 3000))[np.arange(12) % 4]
    truth, lost = truth[:, ~lost.all(axis=0)], lost[:, ~lost.all(axis=0)]
    x = np.where(lost, np.nan, truth)
    assert rmse(truth, filled(x), lost) < 1.1 * rmse(truth, filled(x, missingness="random"), lost)


def test_the_error_bars_allow_for_plexes_where_a_limit_leaves_them_in_doubt():
    dropped = by_chance(TRUTH[:4], 0.1)[np.arange(16) % 4]
    assert bias_and_coverage(TRUTH, dropped | below_limit(TRUTH, 0.1, 0.3), dropped)[1] > 0.85


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n_samples", [6, 20])
def test_unequal_loading_does_not_turn_the_limit_over(n_samples, sign):
    rng = np.random.default_rng(1)
    truth = rng.normal(20, 2, 2000) + rng.normal(0, 0.3, (n_samples, 2000))
    truth += rng.normal(0, 0.3, (n_samples, 1))
    lost = truth + rng.logistic(0, 0.8, truth.shape) < 16.5
    assert abs(bias_and_coverage(20 + sign * (truth - 20), lost)[0]) < 0.1


def test_the_limit_of_a_dozen_assays_is_found():
    rng = np.random.default_rng(0)
    cycles = np.r_[np.linspace(20, 30, 9), 33, 34, 35] + rng.normal(0, 1, (100, 12))
    assert imputed(np.where(cycles > 35, np.nan, cycles)).uns["eelm"]["censoring_slope"] < 0
