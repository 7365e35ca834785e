"""The model's kernels against plain formulas, and its estimates against what made the gaps."""

from dataclasses import replace

import numpy as np
import pytest
from reference.matrices import expression, with_gaps
from reference.missingness import below_limit, factor_posterior, undetected
from scipy.special import expit

import eelm_bio as eb
from eelm_bio._core.design import Design
from eelm_bio._core.missingness import Measured, Prior, find_censoring, fit_missingness
from eelm_bio._core.missingness.curve import Curve
from eelm_bio._core.missingness.factors import Units
from eelm_bio._core.missingness.kernels import Gradient, gap_shifts
from eelm_bio._runtime.threads import SERIAL

TRUTH = expression(16, 3000)


def without(lost, truth=TRUTH):
    return np.where(lost, np.nan, truth)[:, ~lost.all(axis=0)]


@pytest.mark.parametrize("m", [1, 16, 37])
def test_the_factors_prediction_is_the_gaussians_conditional(m):
    model = fit_missingness(with_gaps(TRUTH, 0.2))
    factors = replace(model.factors, third_moments=0 * model.factors.third_moments)
    data = model.units.measured(with_gaps(TRUTH, 0.4)[:, :m], None)
    noise = np.linspace(0.2, 1, m, dtype=np.float32)
    found = factors.predict(data, noise).cells
    for j, gaps in enumerate(data.gaps.T):
        centred = data.deviation[:, j] - factors.offsets
        mean, covariance = factor_posterior(
            factors.loadings.astype(float), factors.sample_noise * noise[j], centred, ~gaps
        )
        np.testing.assert_allclose(found.deviation[:, j], mean + factors.offsets, atol=1e-3)
        np.testing.assert_allclose(found.factor_variance[:, j], covariance.diagonal(), atol=1e-3)
        np.testing.assert_allclose(found.shared_covariance[:, j], covariance @ gaps, atol=2e-3)


def one_gap_each(means, n_seen=3000):
    """Features that are seen in many samples without a limit, and lost in the first sample."""
    gaps = np.zeros((n_seen + 1, len(means)), bool)
    gaps[0] = True
    zeros = np.zeros(gaps.shape, np.float32)
    data = Measured((~gaps).astype(np.float32), gaps, np.float32(means), zeros)
    return data, Prior(zeros, zeros, zeros, zeros + 1)


@pytest.mark.parametrize("slope", [0.5, 2, 8])
@pytest.mark.parametrize("chance", [1e-5, 0.1])
def test_a_lone_gap_moves_to_its_mean_given_that_it_was_lost(slope, chance):
    means = np.linspace(-2, 1.5, 8)
    data, prior = one_gap_each(means)
    n = len(data.seen)
    intercepts = np.r_[0, np.full(n - 1, 200.0)]
    curve = Curve(intercepts, np.full(n, chance), slope, slope, 0.01, 0, np.zeros((n, 0)), 0.05)
    moves, *_ = gap_shifts(curve.terms(), data, prior, Units(0, 1, -9, 1), SERIAL)
    for mean, move in zip(means, moves[0], strict=True):
        shares, parts = [], []
        for share, sd in ((1 - curve.outlier_share, 1), (curve.outlier_share, 5)):
            x = mean + sd * np.random.default_rng(0).normal(size=20_000)
            shares.append(share * np.mean(chance + (1 - chance) * expit(-slope * x)))
            parts.append(undetected(mean, sd, 0, slope, chance)[0] - mean)
        assert move == pytest.approx(np.average(parts, weights=shares), rel=0.15, abs=0.02)
    assert not moves[1:].any()


def test_without_offsets_or_noise_the_gradient_is_that_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    means, weights = rng.normal(size=50).astype(np.float32), rng.random(50, np.float32)
    gaps, zeros = rng.random((7, 50)) < 0.4, np.zeros((7, 50), np.float32)
    curve = Curve(rng.normal(size=7), np.full(7, 1e-9), 1.3, 1.3, 1e-3, 0, np.zeros((7, 0)))
    data = Measured((~gaps).astype(np.float32), gaps, means, zeros)
    found = Gradient.of(curve.terms(), data, weights, Prior(zeros, zeros, zeros, zeros))
    residual = ~gaps - expit(curve.intercepts[:, None] + 1.3 * means)
    np.testing.assert_allclose(found.features[0], residual.sum(axis=0) * means, atol=3e-3)
    np.testing.assert_allclose(found.features[1], residual.sum(axis=0), atol=3e-3)
    np.testing.assert_allclose(found.samples[0], residual @ weights, atol=3e-3)


@pytest.mark.parametrize("softness", [0.15, 0.4, 1])
def test_the_slope_and_the_share_of_chance_are_found(softness):
    lost = below_limit(TRUTH, 0.15, softness) | np.isnan(with_gaps(TRUTH, 0.05))
    model = fit_missingness(without(lost))
    assert model.censored
    assert 0.6 < model.slope * softness < 1.6
    assert model.curve.chance.mean() == pytest.approx(0.05, abs=0.02)


def test_each_sample_has_its_own_limit():
    limits = np.linspace(17, 19, len(TRUTH))
    model = fit_missingness(without(limits[:, None] > TRUTH))
    found = model.units.centre - model.curve.intercepts / model.slope
    assert np.abs(found - limits).mean() < 0.25


@pytest.mark.parametrize("seed", range(5))
def test_random_gaps_show_no_censoring(seed):
    assert find_censoring(with_gaps(TRUTH, 0.2, seed), Design()) is None


def test_a_limit_is_found_without_any_factor():
    rng = np.random.default_rng(0)
    truth = rng.normal(22, 2, 3000) + rng.normal(0, 0.7, (12, 3000))
    assert fit_missingness(without(below_limit(truth, 0.15, 0.1), truth)).censored
    assert fit_missingness(without(below_limit(truth, 0.15, 0.01), truth)).chance_of_censoring == 1


def test_a_sharp_limit_is_found_among_many_samples():
    truth = eb.datasets.srbct().X[:, :1500]
    truth = truth[:, np.isfinite(truth).all(axis=0)]
    assert fit_missingness(without(below_limit(truth, 0.15, 0.01), truth)).slope > 15


@pytest.mark.parametrize("seed", range(3))
def test_random_gaps_in_skewed_data_are_no_limits_of_the_features_own(seed):
    rng = np.random.default_rng(seed)
    raw = 2 ** (expression(16, 2000) - 15) + rng.normal(0, 10, (16, 2000))
    assert not fit_missingness(with_gaps(raw, 0.1, seed)).censored
