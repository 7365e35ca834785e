"""The kinds of features: their kernel against a plain formula, and what they do for a fill."""

import numpy as np
import pytest
from reference.matrices import expression, filled, with_gaps
from reference.missingness import robust_posterior

from eelm_bio._core.missingness import fit_missingness, normalised
from eelm_bio._core.missingness.kinds import Kinds


@pytest.mark.parametrize(("n", "m"), [(5, 1), (16, 16), (35, 37)])
def test_each_kind_gives_the_posterior_of_a_t_factor_analyser(n, m):
    truth, rng = expression(n, 600), np.random.default_rng(0)
    model = fit_missingness(with_gaps(truth))
    factors, size = model.factors, model.factors.loadings.shape[1] - 1
    roots = np.tril(rng.normal(0, 0.2, (2, size, size))) + np.eye(size)
    kinds = Kinds(factors, np.array([0.3, 0.7]), rng.normal(size=(2, size)), roots)
    data = model.units.measured(with_gaps(truth, 0.3)[:, :m], None)
    found, expected_noise = kinds.explain(data), factors.expected_noise(data.mean)
    for j, gaps in enumerate(data.gaps.T):
        bounds = np.log(kinds.shares)
        for k in range(2):
            offsets = factors.offsets + factors.loadings[:, 1:] @ kinds.means[k]
            loadings = np.c_[np.ones(n), factors.loadings[:, 1:] @ roots[k]]
            mean, covariance, noise, bound = robust_posterior(
                loadings,
                factors.sample_noise,
                expected_noise[j],
                data.deviation[:, j] - offsets,
                ~gaps,
            )
            plain = mean + offsets, covariance.diagonal(), covariance @ gaps, noise
            np.testing.assert_allclose(np.array(found.prior(k))[..., j], plain, atol=3e-3)
            bounds[k] += bound
        np.testing.assert_allclose(np.diff(found.log_weights[:, j]), np.diff(bounds), atol=0.01)


def two_groups(changed_share):
    """Detection follows the values loosely, as in a proteome. Changed features rise by 2."""
    rng = np.random.default_rng(0)
    change = 2.0 * (rng.random(4000) < changed_share)
    truth = rng.normal(22, 2, 4000) + np.outer([0, 0, 0, 1, 1, 1], change)
    truth += rng.standard_t(4, truth.shape) * 0.25
    lost = truth + rng.normal(0, 1, 4000) + rng.logistic(0, 0.8, truth.shape) < 20
    seen = ~lost.all(axis=0)
    return np.where(lost, np.nan, truth)[:, seen], change[seen]


def test_the_kinds_tell_changed_features_from_steady_ones():
    x, change = two_groups(0.1)
    model = fit_missingness(x)
    data = model.units.measured(x, None)
    kinds = Kinds.fit(model.factors, data, np.ones(len(change)), lambda _: np.zeros(len(change)))
    steady, complete = normalised(kinds.explain(data).log_weights)[0], ~data.gaps.any(axis=0)
    assert np.median(steady[complete & (change == 0)]) > 0.5
    assert np.median(steady[complete & (change > 0)]) < 0.05


def test_steady_features_gain_little_change_and_changed_ones_keep_theirs():
    x, change = two_groups(0.1)
    values, gaps = filled(x), np.isnan(x)
    found = values[3:].mean(axis=0) - values[:3].mean(axis=0)
    in_both = ~gaps[:3].all(axis=0) & ~gaps[3:].all(axis=0) & gaps.any(axis=0)
    measured = np.nanmean(x[3:, in_both], axis=0) - np.nanmean(x[:3, in_both], axis=0)
    steady = change[in_both] == 0
    assert np.std(found[in_both][steady]) < 0.95 * np.std(measured[steady])
    assert np.mean(found[in_both][~steady]) > 1.8
