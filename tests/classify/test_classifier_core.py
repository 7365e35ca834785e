import subprocess
import sys

import numpy as np
import pytest
from reference import aslfn as plain
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedKFold

import eelm_bio as eb
from eelm_bio._core.classify.folds import assign_folds, shuffled_labels
from eelm_bio._core.classify.inputs import InputLayer
from eelm_bio._core.classify.metrics import balancing_weights
from eelm_bio._core.classify.network import (
    DualRidge,
    HiddenLayer,
    Links,
    Penalty,
    PrimalRidge,
    TrainingSamples,
)
from eelm_bio._core.classify.predict import predict_samples
from eelm_bio._core.classify.study import check_memory
from eelm_bio._core.classify.tuning import calibrate
from eelm_bio._core.elm import solve_ridge
from eelm_bio._runtime.threads import Workers


def trained(adata, **options):
    return eb.ASLFNClassifier(**options).fit(adata.X, adata.obs["label"]).model_


def test_dual_and_primal_both_solve_the_ridge_regression():
    rng = np.random.default_rng(0)
    z, codes = rng.normal(size=(50, 12)).astype(np.float32), rng.choice(3, 50, p=[0.6, 0.2, 0.2])
    samples = TrainingSamples(z, np.eye(3)[codes], balancing_weights(codes))
    layer = HiddenLayer(rng.integers(0, 12, (7, 5)), rng.normal(size=(7, 5)), rng.normal(size=7))
    links, penalty = Links(layer, rng.dirichlet(np.ones(12))), Penalty(0.3, 2.0)
    train, test = np.arange(40), np.arange(40, 50)

    prior_sd = np.sqrt(np.append(links.relevance, np.full(7, 2.0 / 7)))
    design = np.hstack([z, layer(z)]) * prior_sd
    ridge = Ridge(0.3).fit(design[train], samples.targets[train], samples.weights[train])
    for system in (
        DualRidge(samples, links, train, test, Workers(1)),
        PrimalRidge(samples, links, train, test, Workers(1)),
    ):
        assert system.scores(penalty) == pytest.approx(ridge.predict(design[test]), abs=1e-4)
        direct, nodes, intercept = system.weights(penalty)
        assert pytest.approx(ridge.coef_ * prior_sd, abs=1e-4) == np.vstack([direct, nodes]).T
        assert intercept == pytest.approx(ridge.intercept_, abs=1e-4)


@pytest.mark.parametrize(
    ("n_features", "sizes"), [(60, (459, 462)), (60, (1995, 2001)), (700, (1098, 1101))]
)
def test_no_step_in_accuracy_where_the_form_changes(n_features, sizes):
    pool, new = plain.study([700] * 3, n_features, 0.7), plain.study([700] * 3, n_features, 0.7, 1)
    pool = pool[np.arange(2100).reshape(3, -1).T.ravel()]
    calls = [predict_samples(trained(pool[:size].copy()), new.X).codes for size in sizes]
    below, above = (np.mean(called == new.obs["label"].cat.codes) for called in calls)
    assert below > 0.7
    assert above == pytest.approx(below, abs=0.015)


def test_a_large_singular_system_is_solved_in_float32():
    z = np.random.default_rng(0).normal(size=(1500, 2)).astype(np.float32).repeat(500, axis=1) / 30
    solved = solve_ridge(z @ z.T, z[:, :1], 1e-9)
    assert z @ (z.T @ solved) == pytest.approx(z[:, :1], abs=1e-3)


def test_prediction_is_the_documented_forward_pass():
    model, new = (
        trained(plain.study((15, 20, 25)), priors="empirical"),
        plain.study((5, 5, 5), seed=1),
    )
    expected = softmax(plain.log_odds(model.to_arrays(), new.X), axis=1)
    assert predict_samples(model, new.X).proba == pytest.approx(expected, abs=1e-5)


def test_hidden_weights_are_the_selected_features_gammas():
    adata = plain.study()
    model, codes = trained(adata), adata.obs["label"].cat.codes.to_numpy()
    gamma = np.array([plain.gamma(values, codes) for values in adata.X.T])
    for inputs, weights in zip(model.node_inputs, model.node_weights, strict=True):
        ratio = weights[weights != 0] / gamma[inputs[weights != 0]]
        assert ratio == pytest.approx(abs(ratio[0]))
    assert model.selected[model.node_inputs].mean() > 0.8


def test_the_hidden_layer_grows_with_the_evidence():
    few, many = trained(plain.study((30,) * 2)), trained(plain.study((30,) * 4))
    assert len(few.node_bias) < len(many.node_bias)
    assert len(trained(plain.study(), n_hidden=7).node_bias) == 7


def test_gaps_are_filled_better_than_by_the_mean():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 3)) @ rng.normal(size=(3, 80)) + 0.5 * rng.normal(size=(120, 80))
    gaps = rng.random(x.shape) < 0.2
    layer = InputLayer.learn(np.where(gaps, np.nan, x), np.arange(80), 0)[0]
    filled, truth = (layer.apply(m, np.arange(80, 120)).z for m in (np.where(gaps, np.nan, x), x))
    assert np.std((filled - truth)[gaps[80:]]) < 0.55 * np.std(truth[gaps[80:]])


def test_calibration_recovers_a_known_factor_and_offset():
    rng = np.random.default_rng(0)
    codes = rng.choice(3, 20_000, p=[0.7, 0.2, 0.1])
    # With unit noise and a margin of 2, the true log odds are twice the outputs.
    outputs = 2 * np.eye(3)[codes] + rng.normal(size=(20_000, 3)) + [0.5, 0, -0.5]
    found = calibrate(outputs, codes, balancing_weights(codes))
    assert found.factor == pytest.approx(2, rel=0.05)
    assert found.offset == pytest.approx([0.5, 0, -0.5], abs=0.04)


def test_probabilities_come_true_on_new_samples():
    new = plain.study((500, 500), effect=0.8, seed=50)
    claimed, right = [], []
    for seed in range(8):
        found = predict_samples(trained(plain.study((60, 20), effect=0.8, seed=seed)), new.X)
        claimed.append(found.proba.max(axis=1))
        right.append(found.codes == new.obs["label"].cat.codes.to_numpy())
        assert 0.3 < found.codes.mean() < 0.7
    assert np.mean(claimed) == pytest.approx(np.mean(right), abs=0.05)


def test_a_class_of_four_is_recognised():
    new = plain.study((100, 100, 100), 500, 3, seed=50)
    models = [trained(plain.study((50, 50, 4), 500, 3, seed)) for seed in range(3)]
    assert np.mean([predict_samples(model, new.X[200:]).codes == 2 for model in models]) > 0.8


def test_mislabelled_samples_do_little_harm():
    new, scores = plain.study((300, 300), seed=50), []
    for seed in range(4):
        adata = plain.study((30, 30), seed=seed)
        adata.obs["label"] = adata.obs["label"].where(np.arange(60) >= 5, "B")
        called = predict_samples(trained(adata), new.X).codes
        scores.append(np.mean(called == new.obs["label"].cat.codes))
    assert np.mean(scores) > 0.98


def test_folds_are_as_even_as_scikit_learns():
    codes = np.repeat([0, 1, 2], [23, 9, 5])
    folds = assign_folds(codes, np.arange(37), 5, np.random.default_rng(0))
    ours = sorted(np.bincount(codes[folds == fold]).tolist() for fold in range(5))
    assert ours == sorted(
        np.bincount(codes[t]).tolist() for _, t in StratifiedKFold().split(codes, codes)
    )


def test_shuffling_respects_the_design():
    rng, groups = np.random.default_rng(0), np.arange(40) // 2
    paired, whole = np.arange(40) % 2, groups % 2
    for codes, per_group in ((paired, {1}), (whole, {0, 2})):
        shuffled = shuffled_labels(codes, groups, rng)
        assert not np.array_equal(shuffled, codes)
        assert set(np.bincount(groups, shuffled)) == per_group
        assert shuffled.sum() == 20


def test_a_job_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="mask_var"):
        check_memory((10**6, 10**6))


def test_the_core_loads_no_heavy_library():
    heavy = "{'anndata', 'pandas', 'sklearn', 'matplotlib'}"
    code = f"import sys, eelm_bio._core.classify; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
