"""The views of batches and of drift, against least squares on each feature in turn."""

import numpy as np
import pytest
from scipy.stats import false_discovery_control, linregress, t

from eelm_bio._core.design import Contrast, Design, indicators
from eelm_bio._core.differential.adjusted import Adjusted, sds_within
from eelm_bio._core.differential.drift import Drift, share_explained

GROUPS, BATCHES = np.array([0, 0, 1, 2, 2, 1, 0, 1] * 3), np.repeat([0, 1, 2], [6, 8, 10])
CONSTANT = np.ones((24, 1))


def test_adjusted_values_are_the_groups_effects_and_the_residuals():
    rng = np.random.default_rng(0)
    age, x = rng.normal(50, 10, 24), rng.normal(size=(24, 30))
    x += rng.normal(size=(3, 30))[GROUPS] + 3 * rng.normal(size=(3, 30))[BATCHES] + age[:, None] / 9
    x[rng.random(x.shape) < 0.1], x[GROUPS == 2, 0], x[BATCHES == 0, 1] = np.nan, np.nan, np.nan
    matrix = np.c_[CONSTANT, indicators(GROUPS)[:, 1:], age]
    design = Design(BATCHES, GROUPS, None, matrix)
    found = Adjusted.of(x, design, [Contrast("", np.array([0, 1.0]))])
    whole, sds = np.c_[matrix, indicators(BATCHES)], []
    for feature, adjusted in zip(x.T, found.values.T, strict=True):
        seen = ~np.isnan(feature)
        fit, _, rank, _ = np.linalg.lstsq(whole[seen], feature[seen])
        nuisance = whole[seen, 3:] @ fit[3:]
        expected = feature[seen] - nuisance + nuisance.mean()
        np.testing.assert_allclose(adjusted[seen], expected, atol=1e-4)
        assert np.isnan(adjusted[~seen]).all()
        residuals = feature[seen] - whole[seen] @ fit
        sds.append(np.sqrt(residuals @ residuals / (seen.sum() - rank)))
    assert found.median_sd(np.ones(24, bool)) == pytest.approx(np.median(sds), rel=1e-3)


def test_half_of_a_pair_has_no_adjusted_value():
    x, groups = np.array([[1.0], [2], [3], [5], [9], [np.nan]]), np.array([0, 1] * 3)
    design = Design(np.arange(6) // 2, groups, None, indicators(groups))
    found = Adjusted.of(x, design, [Contrast("", np.array([-1, 1.0]))]).values[:, 0]
    np.testing.assert_allclose(found, [2.25, 3.25, 1.75, 3.75, np.nan, np.nan])


def test_nothing_is_adjusted_where_nothing_is_allowed_for():
    design = Design(None, GROUPS, None, indicators(GROUPS))
    assert Adjusted.of(np.ones((24, 3)), design, [Contrast("", np.array([-1, 1.0]))]) is None


def test_the_sd_within_batches():
    x = np.array([[1.0, 5], [3, np.nan], [10, 7], [12, np.nan]])
    np.testing.assert_allclose(sds_within(x, np.array([0, 0, 1, 1])), [np.sqrt(2), np.nan])


def test_drift_is_a_line_for_each_feature():
    rng = np.random.default_rng(0)
    order = rng.permutation(24).astype(float)
    x = rng.normal(size=(24, 20)) + np.outer(order, rng.normal(0, 0.1, 20))
    x[rng.random(x.shape) < 0.1] = np.nan
    lines = [linregress(order[~np.isnan(each)], each[~np.isnan(each)]) for each in x.T]
    found = Drift.of(x, order, CONSTANT, None, None)
    np.testing.assert_allclose(found.change, [23 * line.slope for line in lines])
    margins = [
        23 * line.stderr * t.ppf(0.975, n - 2)
        for line, n in zip(lines, (~np.isnan(x)).sum(0), strict=True)
    ]
    assert found.margin == pytest.approx(np.median(margins))
    expected = false_discovery_control([line.pvalue for line in lines])
    np.testing.assert_allclose(found.qvalue, expected, rtol=1e-6)


@pytest.mark.parametrize("units", [np.arange(24) // 3, np.arange(24) % 8])
def test_groups_batches_and_repeated_runs_are_no_drift(units):
    rng, order, groups = np.random.default_rng(1), np.arange(24.0), units // 4
    x = rng.normal(0, 0.1, (24, 500)) + rng.normal(size=(8, 500))[units]
    x += 3 * rng.normal(size=(2, 500))[groups] + 3 * rng.normal(size=(2, 500))[np.arange(24) // 18]
    known = indicators(groups), np.arange(24) // 18, units
    assert Drift.of(x, order, *known).drifts.sum() <= 1
    assert Drift.of(x + 3 * order[:, None], order, *known).drifts.mean() > 0.95


def test_an_order_that_is_tested_or_unknown_shows_no_drift():
    order, x = np.arange(24.0), np.ones((24, 3))
    assert Drift.of(x, order, order[:, None], None, None) is None
    assert Drift.of(x, order * np.nan, CONSTANT, None, None) is None
    assert share_explained(order, indicators(np.arange(24) // 12), None) > 0.7
    assert share_explained(order, indicators(np.arange(24) % 2), None) < 0.1
