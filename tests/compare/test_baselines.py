"""The baselines are no straw men: they are held against R and against plain versions."""

import numpy as np
import pytest
from reference import local_least_squares
from scipy import stats
from sklearn.impute import KNNImputer

import eelm_bio as eb
from eelm_bio._core.compare import baselines
from eelm_bio._core.compare.methods import BUILT_IN
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.threads import Workers

BASELINES = {name: method.baseline for name, method in BUILT_IN.items() if method.baseline}

# From r_scores.R, with impute 1.72 and pcaMethods 1.90. svd and lls are R's best of three settings.
R_SCORES = {
    5: {"knn": 0.5456, "svd": 0.5685, "bpca": 0.5164, "lls": 0.6097},
    20: {"knn": 0.5727, "svd": 0.5991, "bpca": 0.5173, "lls": 0.5681},
}


def fill(name, x, n_jobs=1):
    with Workers(n_jobs) as workers:
        return BASELINES[name](x, workers)


@pytest.fixture(scope="module")
def truth():
    x = eb.datasets.srbct().X
    return x[::3, ~np.isnan(x).any(axis=0)][:, :400].T


def hidden_as_in_r(truth, percent):
    cell = np.arange(1, truth.size + 1).reshape(truth.shape)
    return cell * cell * 31 % 10007 < 100 * percent


@pytest.mark.parametrize("percent", R_SCORES)
@pytest.mark.parametrize("name", ["knn", "svd", "bpca", "lls", "slls", "iwlls"])
def test_within_two_percent_of_r_or_better(truth, name, percent):
    hidden, scores = hidden_as_in_r(truth, percent), R_SCORES[percent]
    error = eb.metrics.nrmse(truth, fill(name, np.where(hidden, np.nan, truth)), hidden)
    assert error <= 1.02 * scores.get(name, scores["lls"])
    if name == "bpca":
        assert error == pytest.approx(scores[name], rel=0.005)


@pytest.mark.parametrize("name", BASELINES)
def test_keeps_observed_cells_whatever_the_threads(truth, name):
    hidden = hidden_as_in_r(truth, 20)
    masked = np.where(hidden, np.nan, truth)
    masked.flags.writeable = False
    filled = fill(name, masked)
    np.testing.assert_array_equal(filled[~hidden], truth[~hidden])
    np.testing.assert_array_equal(filled, fill(name, masked, n_jobs=3))


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("shape", [(2, 30), (50, 3), (8, 8), (40, 12)])
def test_no_wild_values_from_thin_constant_or_duplicate_features(name, shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    x[0], x[-1] = 1, x[1]
    x[np.arange(0, shape[0], 2), np.arange(0, shape[0], 2) % shape[1]] = np.nan
    x[1, 1:] = np.nan
    assert np.abs(fill(name, x)).max() < 10


@pytest.mark.parametrize("name", ["svd", "bpca", "lls"])
def test_more_samples_than_features(name):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 200)) + rng.normal(0, 0.1, (20, 200))
    hidden = rng.random(truth.shape) < 0.05
    assert eb.metrics.nrmse(truth, fill(name, np.where(hidden, np.nan, truth)), hidden) < 0.2


def test_conditional_fill_is_the_textbook_gaussian():
    rng = np.random.default_rng(0)
    x, gaps = rng.normal(size=(30, 7)), rng.random((30, 7)) < 0.3
    covariance = x.T @ x
    with Workers(1) as workers:
        filled, unexplained = baselines.conditional_fill(
            x, gaps, np.linalg.inv(covariance), workers
        )
    expected = np.zeros((7, 7))
    for row, gap, result in zip(x, gaps, filled, strict=True):
        slope = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
        np.testing.assert_allclose(result[gap], slope @ row[~gap])
        expected[np.ix_(gap, gap)] += covariance[gap][:, gap] - slope @ covariance[~gap][:, gap]
    np.testing.assert_allclose(unexplained, expected)


@pytest.mark.parametrize("shrink", [False, True])
@pytest.mark.parametrize("k", [4, 200])
def test_lls_is_the_pseudo_inverse_solution(truth, k, shrink):
    rows = baselines._standardise(truth)[0]
    targets, pool = rows[:10], rows[10:]
    gaps, similarity = hidden_as_in_r(truth, 20)[:10], np.abs(targets @ pool.T)
    nearest = np.argsort(similarity)
    predictions = baselines._Regression(k, shrink).predict(
        pool, nearest, np.sort(similarity), targets, gaps
    )
    for target, gap, prediction in zip(targets.astype(float), gaps, predictions, strict=True):
        expected = local_least_squares.predict(pool.astype(float), target, ~gap, k, shrink)
        np.testing.assert_allclose(prediction, expected, atol=0.004)


@pytest.mark.parametrize("share", [0.1, 0.85])
def test_knn_gives_scikit_learns_values(truth, share):
    x = np.where(np.random.default_rng(0).random(truth.shape) < share, np.nan, truth)[:80]
    x = x[np.isfinite(x).any(axis=1)]
    expected = KNNImputer(n_neighbors=10, weights="distance").fit_transform(x)
    np.testing.assert_allclose(fill("knn", x), expected, atol=2e-3)


@pytest.fixture(scope="module")
def censored():
    """Two normal samples that lack their lowest 30%, and a complete one."""
    rng = np.random.default_rng(0)
    truth = (
        rng.normal(size=(20_000, 1)) * [2, 3, 2] + [20, 25, 20] + rng.normal(0, 0.1, (20_000, 3))
    )
    return truth, np.where(truth < np.quantile(truth, 0.3, axis=0) * [1, 1, 0], np.nan, truth)


@pytest.mark.parametrize("sample", [0, 1])
def test_the_low_baselines_draw_from_their_documented_distributions(censored, sample):
    truth, x = censored
    gaps = np.isnan(x[:, sample])
    seen = x[~gaps, sample]
    typical_sd = np.median(np.nanstd(x[np.isnan(x).sum(axis=1) < 2], axis=1, ddof=1))
    expected = {
        "downshift": stats.norm(seen.mean() - 1.8 * seen.std(), 0.3 * seen.std()).cdf,
        "minprob": stats.norm(np.quantile(seen, 0.01), typical_sd).cdf,
        "qrilc": truth[gaps, sample],
    }
    for name, distribution in expected.items():
        assert stats.kstest(fill(name, x)[gaps, sample], distribution).statistic < 0.03


@pytest.mark.parametrize(
    ("values", "kind", "half"),
    [
        ([8, 32], "log", 4),
        ([0, 400], "counts", 200),
        ([20, 23], "linear", 19),
        ([0.2, 1], "proportions", 0.1),
    ],
)
def test_half_the_minimum_is_half_in_the_measured_units(values, kind, half):
    x = np.array([[*values, np.nan]]).T
    assert baselines.half_minimum(x, ValueType(kind))[:, 0].tolist() == [*values, half]
