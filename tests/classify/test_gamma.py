import numpy as np
import pandas as pd
import pytest
from reference import aslfn as plain
from scipy import stats

from eelm_bio._core.classify.features import passes_filter
from eelm_bio._core.classify.gamma import Association, FeatureRanks
from eelm_bio._runtime.threads import Workers
from eelm_bio.metrics import goodman_kruskal_gamma


def test_worked_example():
    # vcdExtra::GKgamma(table(x, y)); cor.test(x, y, method = "kendall", exact = FALSE)
    x, y = [1, 2, 2, 3, 4, 4, 5, 6, 7, 7], [0, 0, 1, 0, 0, 1, 1, 0, 1, 1]
    found = goodman_kruskal_gamma(x, y, return_pvalue=True)
    assert found == pytest.approx((0.565217391304, 0.170586932871), abs=1e-11)


def test_job_satisfaction_table():
    # vcdExtra::GKgamma(vcdExtra::JobSat)
    table = np.array([[1, 3, 10, 6], [2, 3, 10, 7], [1, 6, 14, 12], [0, 1, 9, 11]])
    income, satisfaction = np.repeat(np.indices(table.shape).reshape(2, -1), table.ravel(), axis=1)
    assert goodman_kruskal_gamma(income, satisfaction) == pytest.approx(0.221100917431)


@pytest.mark.parametrize("seed", range(4))
def test_every_contrast_agrees_with_counting_pairs(seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack(
        [rng.normal(size=(30, 3)), rng.integers(0, 4, (30, 3)), rng.integers(0, 25, (30, 2))]
    )
    x[rng.random(x.shape) < 0.1 * seed] = np.nan
    codes = rng.permutation(np.arange(30) % 4 - 1)
    ranking = FeatureRanks(x, Workers(1))
    each, along = ranking.against_rest(codes, 3), ranking.along_order(codes, 3)
    contrasts = [(each, k, (codes == k).astype(int)) for k in range(3)] + [(along, 0, codes)]
    for found, column, y in contrasts:
        for feature, values in enumerate(x.T):
            kept = (codes >= 0) & ~np.isnan(values)
            kendall = stats.kendalltau(values[kept], y[kept], method="asymptotic")
            assert found.gamma[feature, column] == pytest.approx(plain.gamma(values[kept], y[kept]))
            assert found.pvalue[feature, column] == pytest.approx(kendall.pvalue)


def test_matrix_continuous_partner_and_undefined_columns():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 4)), rng.normal(size=40)
    x[:, 2], x[:, 3], x[0, 0], y[1] = 5.0, np.nan, np.inf, np.nan
    found = goodman_kruskal_gamma(x, y)
    assert found[:2] == pytest.approx([plain.gamma(x[:, k], y) for k in (0, 1)])
    assert np.isnan(found[2:]).all()


def test_a_categorical_counts_in_its_own_order():
    stage = pd.Categorical(["low", "mid", "high", None], ["low", "mid", "high"], ordered=True)
    assert goodman_kruskal_gamma([1, 2, 3, 0], stage) == 1


def test_values_that_float32_would_tie_stay_apart():
    assert goodman_kruskal_gamma(1e12 + np.array([[1.0], [3], [2]]), [0, 1, 2]) == pytest.approx(
        [1 / 3]
    )


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="per sample"):
        goodman_kruskal_gamma([1, 2, 3], [0, 1])


def test_five_percent_of_null_features_reach_five_percent():
    x = np.random.default_rng(0).poisson(2, (40, 8000)).astype(float)
    pvalue = goodman_kruskal_gamma(x, np.arange(40) < 12, return_pvalue=True)[1]
    assert 0.04 < np.mean(pvalue < 0.05) < 0.06


def test_the_filter_is_benjamini_hochberg_or_the_papers():
    z = np.random.default_rng(0).normal(size=(500, 2)) + 3.0 * (np.arange(500) < 60)[:, None]
    found = Association(z, z, np.ones_like(z))
    expected = stats.false_discovery_control(found.pvalue, axis=None).reshape(z.shape) <= 0.1
    assert np.array_equal(passes_filter(found, 0.1, fdr=True), expected)
    assert np.array_equal(passes_filter(found, 0.05, fdr=False), found.pvalue < 0.05)
