"""Each compiled kernel against the formula that it implements."""

import numpy as np
import pytest
from reference.eelmimpute import eelmimpute
from reference.matrices import expression, filled, with_gaps

from eelm_bio._core.impute import Options
from eelm_bio._core.impute.covariance import FullCovariance, LowRankCovariance
from eelm_bio._core.impute.features import Features
from eelm_bio._core.impute.kernels import kernel_ridge
from eelm_bio._core.impute.kernels.kernel_ridge import Dual, Primal, Problems
from eelm_bio._core.impute.kernels.linalg import inverse
from eelm_bio._core.impute.kernels.neighbors import NeighborIndex
from eelm_bio._core.impute.kernels.trend import order_trend
from eelm_bio._core.impute.members import draw_models
from eelm_bio._runtime.threads import Workers


@pytest.fixture
def workers():
    with Workers(1) as workers:
        yield workers


@pytest.mark.parametrize(
    ("ridge", "n_models", "tolerance"), [(0.01, 20, 2e-3), (0.5, 150, 2e-3), (0, 20, 2e-3)]
)
def test_the_papers_method_follows_its_pseudo_code(ridge, n_models, tolerance):
    x = with_gaps(expression(40, 30), 0.05)
    options = {"method": "paper", "n_neighbors": 12, "n_models": n_models, "ridge": ridge}
    expected = eelmimpute(x, 12, *draw_models(Options(**options)), ridge)
    np.testing.assert_allclose(filled(x, **options), expected, atol=tolerance)


@pytest.mark.parametrize(("n", "rate"), [(7, 0.2), (16, 0.1), (45, 0.5)])
def test_the_first_fill_is_the_conditional_mean(n, rate, workers):
    x = with_gaps(expression(n, 150), rate).T
    model = FullCovariance.fit(Features.of(x), workers)
    features = Features.of(x)
    prior = (
        features.mean[:, None]
        + features.sd[:, None] * (model.basis(features) @ model.offsets)[:, :n]
    )
    model.fill(features, workers)
    precision = model.precision[:n, :n].astype(float)

    def conditional(row, gaps):
        seen = (x[row] - prior[row])[~gaps]
        return prior[row, gaps] - np.linalg.solve(
            precision[gaps][:, gaps], precision[gaps][:, ~gaps] @ seen
        )

    for row in np.flatnonzero(~features.fallback)[:40]:
        gaps, mean, sd = np.isnan(x[row]), features.mean[row], features.sd[row]
        np.testing.assert_allclose(
            mean + sd * features.z[row, :n][gaps], conditional(row, gaps), atol=2e-3
        )
        left_out = np.flatnonzero(~gaps)[0]
        gaps[left_out] = True
        residual = x[row, left_out] - conditional(row, gaps)[gaps[:left_out].sum()]
        assert sd * features.residual[row, left_out] == pytest.approx(residual, abs=2e-3)


def profiles_of(m, depth=9):
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(m, depth))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    mean, sd = rng.random((2, m))
    r = directions @ directions.T
    similarity = r**2 / (1.02 - r**2) * np.where(r < 0, 0.2, 1)
    similarity *= np.exp(-abs(mean - mean[:, None]) - abs(sd - sd[:, None]))
    np.fill_diagonal(similarity, 0)
    traits = np.exp([mean, -mean, sd, -sd]).T
    return np.hstack([directions, traits]).astype(np.float32), similarity


def effort(own, count, candidates=10**6):
    return np.full(len(own), count), np.full(len(own), candidates)


@pytest.mark.parametrize(("m", "count"), [(5, 200), (100, 10), (3000, 50)])
def test_the_search_finds_the_most_alike(m, count):
    profiles, similarity = profiles_of(m)
    own, far_apart = np.arange(min(m, 70)), 10 * np.arange(m)
    found = NeighborIndex(profiles, np.zeros((m, 1), bool), far_apart).nearest(
        own, *effort(own, count)
    )
    for row, kept in enumerate(found.counts):
        indices = found.indices[row, :kept]
        assert row not in indices
        assert len(set(indices)) == kept <= count
        expected = similarity[row, indices] / np.linalg.norm(similarity[row, indices])
        np.testing.assert_allclose(found.weights[row, :kept], expected, rtol=1e-3)
        best = np.sort(similarity[row])[-count:]
        best = best[best > 0.07 * best[-1]]
        assert np.sum(similarity[row, indices] ** 2) > 0.96 * np.sum(best**2)


def test_a_narrow_search_keeps_to_like_means_and_to_the_features_next_door():
    profiles, _ = profiles_of(2000)
    own, rank = np.arange(1, 1999, 20), profiles[:, -4].argsort().argsort()
    profiles[own[::2] + 1, :9] = profiles[own[::2], :9]
    index = NeighborIndex(profiles, np.zeros((2000, 1), bool), np.arange(2000))
    found = index.nearest(own, *effort(own, 10, candidates=256))
    for row, indices, count in zip(own, found.indices, found.counts, strict=True):
        if row in own[::2]:
            assert row + 1 in indices[:count]
        else:
            assert np.median(abs(rank[indices[:count]] - rank[row])) <= 256
    alone = index.nearest(own[5:6], *effort([0], 10, candidates=256))
    np.testing.assert_array_equal(alone.weights[0], found.weights[5])


@pytest.mark.parametrize("n", [1, 7, 16, 40])
def test_the_inverse(n):
    root = np.random.default_rng(0).normal(size=(n, 2 * n))
    np.testing.assert_allclose(inverse(root @ root.T) @ (root @ root.T), np.eye(n), atol=1e-4)


def test_a_neighbour_counts_as_far_as_it_has_the_gaps():
    profiles, similarity = profiles_of(100)
    profiles[1], gaps = profiles[0], np.zeros((100, 70), bool)
    best = 2 + similarity[0, 2:].argmax()
    gaps[0, [3, 68]] = gaps[1, [3, 68]] = gaps[best, 68] = True
    found = NeighborIndex(profiles, gaps, 10 * np.arange(100)).nearest(
        np.array([0]), *effort([0], 10)
    )
    indices = found.indices[0, : found.counts[0]]
    expected = similarity[0, indices] * np.where(indices == best, 0.5, 1)
    assert best in indices
    assert 1 not in indices
    assert len(indices) > 5
    np.testing.assert_allclose(
        found.weights[0, : len(indices)], expected / np.linalg.norm(expected), rtol=1e-3
    )


def test_a_kernel_refuses_arrays_that_do_not_fit():
    features = Features.of(with_gaps(expression(9, 60)).T)
    with pytest.raises(ValueError, match="shape"):
        Dual(features.z[:, :8], 8)(problems_of(features))
    with pytest.raises(ValueError, match="index"):
        Dual(features.z[:50], 9)(problems_of(features))


def problems_of(features):
    m, n = features.gaps.shape
    profiles, own = profiles_of(m)[0], np.arange(m)
    profiles[:, :9] = features.z[:, :9] / np.linalg.norm(features.z[:, :9], axis=1, keepdims=True)
    near = NeighborIndex(profiles, features.gaps, own).nearest(own, *effort(own, 30))
    noise = np.random.default_rng(0).uniform(0.1, 0.3, (m, n)).astype(np.float32)
    return Problems(own, features.z, features.gaps, noise, features.gaps, near)


def kernel_regression(problems):
    """Means, variances and misfits, from the kernel as `kernel_ridge` states it."""
    (m, n), near, terms = problems.gaps.shape, problems.neighbors, kernel_ridge
    z, means, variances, misfits = problems.targets[:, :n].astype(float), [], [], []
    for row, gaps in enumerate(problems.gaps):
        u = z[near.indices[row, : near.counts[row]]] * near.weights[row, : near.counts[row], None]
        others, distance = np.delete(z, row, axis=0), ((u[:, None] - u[..., None]) ** 2).sum(axis=0)
        kernel = terms.LINEAR * u.T @ u + terms.RADIAL * np.exp(-terms.REACH * distance)
        kernel += terms.SHARED * others.T @ others / m + 1
        kernel += np.diag(terms.LOCAL_NOISE * (u**2).sum(axis=0) + problems.noise[row] * ~gaps)
        inverse, cross = np.linalg.inv(kernel[~gaps][:, ~gaps]), kernel[gaps][:, ~gaps]
        means += list(cross @ inverse @ z[row, ~gaps])
        variances += list(np.diag(kernel[gaps][:, gaps] - cross @ inverse @ cross.T))
        misfits.append(z[row, ~gaps] @ inverse @ z[row, ~gaps])
    return np.array(means), np.array(variances), np.array(misfits)


@pytest.mark.parametrize(("n", "rate"), [(9, 0.2), (15, 0.1), (16, 0.1), (17, 0.1), (70, 0.6)])
def test_the_dual_form_is_kernel_ridge_regression(n, rate):
    features = Features.of(with_gaps(expression(n, 60), rate).T)
    problems = problems_of(features)
    fit = Dual(features.z, n)(problems)
    for found, expected in zip(vars(fit).values(), kernel_regression(problems), strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)


def test_the_primal_form_approximates_the_same_regression(workers):
    features = Features.of(with_gaps(expression(300, 50)).T)
    factors = LowRankCovariance.fit(features, workers, seed=0)
    problems = problems_of(features)
    found, expected = (
        Primal(features.z, factors.axes, 0)(problems).mean,
        kernel_regression(problems)[0],
    )
    assert np.std(found - expected) < 0.1 * np.std(expected)


def test_the_order_trend_is_blind_to_a_cells_own_value_and_to_noise():
    rng, m = np.random.default_rng(0), 4000
    smudge = np.sin(np.arange(m) / 40)
    residual = np.zeros((m, 2), np.float32)
    residual[:, :2] = rng.normal(size=(m, 2)) + np.outer(smudge, [1, 0])
    trend = order_trend(residual, np.ones(m), pooled=False)
    assert np.std(trend[:, 0] - smudge) < 0.25
    assert np.std(trend[:, 1]) < 0.08
    residual[2000, 0] += 3
    assert order_trend(residual, np.ones(m), pooled=False)[2000, 0] == pytest.approx(
        trend[2000, 0], abs=0.01
    )
