import numpy as np
import pytest
from reference.aslfn import study, with_gaps
from scipy.special import expit
from sklearn.datasets import load_iris, make_moons
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import eelm_bio as eb
from eelm_bio._core.elm.machine import _by_leave_one_out


@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@parametrize_with_checks(
    [
        eb.ASLFNClassifier(),
        eb.ASLFNClassifier(method="paper"),
        eb.ELMClassifier(),
        eb.ELMRegressor(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_estimator_is_the_final_model_of_aslfn_classify():
    adata, new = with_gaps(study(), 0.1), study(seed=1)
    fitted = eb.ASLFNClassifier().fit(adata.to_df(), adata.obs["label"])
    eb.tl.aslfn_classify(adata, "label")
    for model in (adata, fitted.model_):
        eb.tl.aslfn_predict(new, model)
        assert fitted.predict_proba(new.to_df()) == pytest.approx(new.obsm["aslfn_proba"])
    assert np.array_equal(fitted.selected_, adata.var["aslfn_selected"])


@pytest.mark.parametrize("estimator", [eb.ASLFNClassifier(), eb.ELMClassifier()])
def test_few_features_and_curved_borders(estimator):
    assert cross_val_score(estimator, *load_iris(return_X_y=True)).mean() > 0.94
    # A straight line scores 0.87.
    assert cross_val_score(estimator, *make_moons(400, noise=0.1, random_state=0)).mean() > 0.93


@pytest.mark.parametrize(("n_hidden", "ridge"), [(6, 0), (6, 0.5), (60, 0.5)])
def test_elm_output_weights_are_least_squares(n_hidden, ridge):
    rng = np.random.default_rng(0)
    x, y = rng.normal(50, 9, (30, 3)), rng.normal(size=30)
    fitted = eb.ELMRegressor(n_hidden, ridge=ridge, random_state=4).fit(x, y)
    draws, scaled = np.random.default_rng(4), 2 * (x - x.min(axis=0)) / np.ptp(x, axis=0) - 1
    hidden = expit(scaled @ draws.uniform(-1, 1, (3, n_hidden)) + draws.uniform(-1, 1, n_hidden))
    hidden -= hidden.mean(axis=0)
    weights = np.linalg.solve(hidden.T @ hidden + ridge * np.eye(n_hidden), hidden.T @ y)
    assert fitted.predict(x) == pytest.approx(hidden @ weights + y.mean(), abs=1e-5)


def test_the_ridge_is_chosen_by_leaving_one_out():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(25, 40))
    wanted = design[:, :2] + [0.3, 2] * rng.normal(size=(25, 2))
    design, wanted = design - design.mean(axis=0), wanted - wanted.mean(axis=0)
    ridges = np.logspace(-8, 2, 31) * np.linalg.norm(design, 2) ** 2
    expected = RidgeCV(ridges, alpha_per_target=True).fit(design, wanted).coef_.T
    assert _by_leave_one_out(design, wanted) == pytest.approx(expected, abs=1e-6)


def test_the_regressor_suits_wide_data():
    x = study((60,), 800, seed=3).X
    ours, peer = (
        r2_score(x[:, :10], cross_val_predict(model, x[:, 10:], x[:, :10]))
        for model in (eb.ELMRegressor(), RidgeCV(np.logspace(0, 5, 11), alpha_per_target=True))
    )
    assert ours > peer - 0.03 > 0.05


@pytest.mark.parametrize("options", [{"n_hidden": 0}, {"ridge": -1}])
def test_elm_options_are_checked(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        eb.ELMRegressor(**options).fit(np.eye(3), [1, 2, 3])


def test_an_elm_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="fewer features or nodes"):
        eb.ELMRegressor(10**13).fit(np.eye(3), [1, 2, 3])


@pytest.mark.parametrize(
    "kind", [eb.ASLFNClassifier, eb.ELMClassifier, eb.ELMRegressor, eb.EELMImputer]
)
def test_an_anndata_is_named_as_the_mistake(kind):
    with pytest.raises(TypeError, match=r"not an AnnData. Pass adata\.X"):
        kind().fit(study(), np.arange(40) % 2)
