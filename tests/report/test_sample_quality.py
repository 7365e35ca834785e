import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import nan_euclidean_distances

from eelm_bio._core import samples
from eelm_bio._core.qc import judge_samples
from eelm_bio._core.samples import distances, likelier_groups, principal_components


def study(per_group=4, seed=0):
    rng, groups = np.random.default_rng(seed), np.arange(3).repeat(per_group)
    means = rng.normal(22, 2, 600) + rng.normal(0, 1.5, (3, 600)) * (rng.random((3, 600)) < 0.2)
    x = means[groups] + rng.normal(0, 0.3, (len(groups), 600))
    return np.where(x + rng.normal(0, 0.5, x.shape) < 19.5, np.nan, x), groups, rng


def resembles(x, groups, units=None):
    return likelier_groups(distances(x), groups, np.arange(len(x)) if units is None else units)


def outliers(x, groups, units=None):
    """Those that the study report flags."""
    passes = judge_samples(x, groups=groups, units=units).passes
    return np.flatnonzero(~passes | (resembles(x, groups, units) >= 0)).tolist()


def test_distances_are_scikit_learns_wherever_the_values_lie():
    x = study()[0]
    expected = nan_euclidean_distances(x) / np.sqrt(x.shape[1])
    np.testing.assert_allclose(distances(x + 1e7), expected, atol=1e-6)


@pytest.mark.parametrize("landmarks", [1000, 8])
def test_without_gaps_the_components_are_pca(monkeypatch, landmarks):
    monkeypatch.setattr(samples, "_MOST_LANDMARKS", landmarks)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 50))
    found, oracle = principal_components(x, 3), PCA(3).fit(x)
    np.testing.assert_allclose(pdist(found.scores), pdist(x))
    if landmarks > len(x):
        np.testing.assert_allclose(np.abs(found.scores), np.abs(oracle.transform(x)))
        np.testing.assert_allclose(found.explained, oracle.explained_variance_ratio_)


def test_a_sample_with_few_values_stays_with_its_group_and_a_blank_has_no_place():
    x, groups, rng = study()
    x[0, rng.random(600) < 0.7], x[-1] = np.nan, np.nan
    scores = principal_components(x).scores
    between = squareform(pdist(scores[:-1]))[0]
    assert between[1:4].max() < 0.3 * between[groups[:-1] > 0].min()
    assert np.isnan(scores[-1]).all()


@pytest.mark.parametrize("per_group", [2, 3, 4, 20])
def test_a_clean_study_has_no_outlier(per_group):
    for seed in range(10):
        x, groups, _ = study(per_group, seed)
        assert outliers(x, groups=groups) == []


@pytest.mark.parametrize("per_group", [3, 10])
def test_each_fault_is_named_and_spares_the_group_mates(per_group):
    x, groups, rng = study(per_group)
    x[0, x[0] < 22] = np.nan
    x[per_group] += rng.normal(0, 0.7, 600)
    quality = judge_samples(x, groups=groups)
    assert np.flatnonzero(quality.blank).tolist() == [0]
    assert np.flatnonzero(quality.outlying).tolist() == [per_group]
    assert (resembles(x, groups) == -1).all()

    x, groups, _ = study(per_group)
    groups[[0, -1]] = groups[[-1, 0]]
    assert resembles(x, groups).tolist() == [0, *[-1] * (len(x) - 2), 2]


def test_groups_and_batches_may_differ_for_good_reasons():
    x, groups, rng = study(6)
    x[groups == 0, 200:] = np.nan  # The controls of a pull-down.
    x[groups == 1] += rng.normal(0, 1, (6, 600))  # Tumours.
    x[np.arange(18) % 3 == 0] += rng.normal(0, 1, 600)  # A smaller second batch.
    assert outliers(x, groups=groups) == []


def test_repeated_runs_do_not_vouch_for_each_other():
    x, groups, rng = study(3)
    x[0] += rng.normal(0, 1, 600)
    runs = x.repeat(3, axis=0) + rng.normal(0, 0.05, (27, 600))
    assert outliers(runs, groups=groups.repeat(3), units=np.arange(27) // 3) == [0, 1, 2]


def test_identical_samples_are_no_trouble():
    x = np.ones((4, 5))
    assert outliers(x, np.zeros(4, int)) == []
    assert not principal_components(x).scores.any()
