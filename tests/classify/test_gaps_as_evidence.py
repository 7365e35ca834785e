import anndata as ad
import numpy as np
import pytest
from matplotlib import pyplot as plt
from reference import aslfn as plain
from reference.aslfn import study, with_gaps
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import eelm_bio as eb
from eelm_bio._core.classify.detection import DetectionLayer, Detections

MARKERS = slice(100, 106)


def on_and_off(sizes=(30, 30), effect=0.0, seed=0, rate=0.05):
    """Class A lacks six features."""
    adata = with_gaps(study(sizes, 300, effect, seed), rate, seed)
    adata.X[: sizes[0], MARKERS] = np.nan
    return adata


def train(adata, **options):
    return eb.tl.aslfn_classify(adata, "label", cv=2, copy=True, **options)


def run(adata, model, **options):
    return eb.tl.aslfn_predict(adata, model, copy=True, **options)


def accuracy(result):
    return np.mean(result.obs["aslfn"].astype(str) == result.obs["label"].astype(str))


@pytest.fixture(scope="module")
def model():
    return train(on_and_off())


@pytest.fixture(scope="module")
def with_values_too():
    return train(on_and_off(effect=2))


@pytest.mark.parametrize("rate", [0, 0.2])
def test_features_that_one_class_lacks_are_markers(rate):
    result = train(on_and_off(rate=rate))
    assert accuracy(result) > 0.95
    assert np.flatnonzero(result.var["aslfn_by_gaps"]).tolist() == list(range(100, 106))
    assert result.var["aslfn_selected"].iloc[MARKERS].all()


def test_their_gamma_ranks_a_gap_below_every_value():
    adata = study((30, 30), 300, 0)
    adata.X[:24, 100] = adata.X[57:, 100] = np.nan
    expected = plain.gamma(np.nan_to_num(adata.X[:, 100], nan=-99), np.arange(60) // 30)
    assert train(adata).var["aslfn_gamma"].iloc[100] == pytest.approx(expected)


@pytest.mark.parametrize("sides", [np.eye(3), np.arange(3.0)[:, None]])
def test_the_pairs_of_detections_are_counted_as_by_looking_at_each(sides):
    rng = np.random.default_rng(0)
    seen, labels = rng.random((30, 4)) < 0.6, rng.integers(3, size=30)
    found = Detections(seen, np.full(seen.shape, 0.6)).evidence(labels, None, sides).association
    for contrast, side in enumerate(sides.T):
        gamma, pvalue = eb.metrics.goodman_kruskal_gamma(seen, side[labels], return_pvalue=True)
        assert found.gamma[:, contrast] == pytest.approx(gamma)
        assert found.pvalue[:, contrast] == pytest.approx(pvalue)


def test_a_samples_curve_is_a_logistic_regression_on_abundance():
    rng, level = np.random.default_rng(0), np.linspace(-2, 2, 4000)
    x = np.where(
        rng.random((6, 4000)) < expit(2 * level + np.arange(6)[:, None] / 2), level, np.nan
    )
    layer, found = DetectionLayer.learn(x, np.arange(6), np.arange(6) % 2, 2, level)
    known = ~np.isnan(x).all(axis=0)
    for sample, expected in zip(x, found.expected, strict=True):
        curve = LogisticRegression(C=1e6).fit(level[known, None], ~np.isnan(sample[known]))
        assert expected == pytest.approx(
            curve.predict_proba(level[layer.gap_inputs, None])[:, 1], abs=0.01
        )


def shallow(adata, runs, how):
    rng, x = np.random.default_rng(0), adata.X
    chance = {"at random": 0.35, "the weak": expit(7 - x.mean(axis=0))}[how]
    x[runs[:, None] & (rng.random(x.shape) < chance)] = np.nan
    return with_gaps(adata, 0.03)


@pytest.mark.parametrize("how", ["at random", "the weak"])
def test_a_shallow_run_is_no_marker_though_one_class_has_them_all(how):
    first = np.arange(60) < 30
    result = train(shallow(study((30, 30), 600), first, how))
    assert not result.var["aslfn_by_gaps"].any()
    new = shallow(study((30, 30), 600, seed=1), ~first, how)
    assert accuracy(run(new, result, check_scale=False)) > 0.9


@pytest.mark.filterwarnings("ignore:No feature passes")
def test_nor_are_the_higher_values_that_a_shallow_run_has_left():
    scores = []
    for seed in range(4):
        adata = study((30, 30), 500, 0, seed)
        seen = adata.X + np.random.default_rng(seed).normal(0, 0.5, adata.shape)
        adata.X[seen < np.repeat([5.5, 7.5], 30)[:, None]] = np.nan
        scores.append(accuracy(eb.tl.aslfn_classify(adata, "label", copy=True)))
    assert np.mean(scores) < 0.7


def test_gaps_that_mark_a_batch_are_no_marker():
    def measured(seed, batches):
        adata = study((40, 40), 300, 1.5, seed)
        adata.X[batches, 100:130] = adata.X[~batches, 130:160] = np.nan
        return adata

    batches = (np.arange(80) < 40) ^ (np.arange(80) % 5 == 0)
    result = train(measured(0, batches), batch_key=batches)
    assert not result.var["aslfn_by_gaps"].any()
    assert accuracy(run(measured(1, ~batches), result)) > 0.9


def test_a_sample_gets_the_same_answer_alone_or_among_its_class(model):
    new = on_and_off((15, 15), seed=1)
    expected = run(new, model).obsm["aslfn_proba"]
    assert np.array_equal(expected.argmax(axis=1), np.arange(30) // 15)
    for some in (slice(1), slice(15)):
        assert run(new[some], model).obsm["aslfn_proba"] == pytest.approx(expected[some], abs=1e-6)


def test_features_that_a_platform_lacks_are_no_evidence(with_values_too):
    new = on_and_off((20, 20), effect=2, seed=1)
    with pytest.warns(UserWarning, match="294 of the model's 300"):
        dropped = run(new[:, np.r_[:100, 106:300]], with_values_too)
    assert accuracy(dropped) > 0.9
    new.X[:, MARKERS] = np.nan  # As after an outer join.
    with pytest.warns(UserWarning, match="6 of the model's features have no value in any sample"):
        joined = run(new, with_values_too)
    assert np.mean(dropped.obs["aslfn_typicality"] < 0.05) < 0.15
    assert joined.obsm["aslfn_proba"] == pytest.approx(dropped.obsm["aslfn_proba"])


def test_features_that_matching_has_added_are_no_evidence(model):
    new = eb.pp.match_features(on_and_off((0, 3), seed=1)[:, np.r_[:100, 106:300]], model)
    assert run(new, model).obs["aslfn_confidence"].max() < 0.8


@pytest.mark.parametrize(("sizes", "shift"), [((25, 15), 2), ((0, 30), 0.3)])
def test_in_another_cohort_too(model, sizes, shift):
    new = on_and_off(sizes, seed=1, rate=0.25)
    new.X += np.random.default_rng(0).normal(0, shift, 300)
    assert accuracy(run(new, model, new_cohort=True)) > 0.95


@pytest.mark.filterwarnings("ignore:.*unlike any training sample", "ignore:.*not typical")
def test_a_signature_of_them_tells_their_class_from_a_failed_run(tmp_path):
    result = train(on_and_off(), max_features=3, report=tmp_path / "page.html")
    signature = result.uns["aslfn"]["signature"]
    assert signature["by_gaps"].all()
    assert "gaps are evidence" in (tmp_path / "page.html").read_text()
    new = on_and_off((10, 10), seed=1)
    on_the_panel = run(new[:, signature["features"]], result)
    assert accuracy(on_the_panel) == 1
    assert not on_the_panel.obs["aslfn_outlier"].any()
    new.X[0] = np.nan
    new.X[19, 20:] = np.nan  # A shallow run of the class that has them.
    assert run(new, result).obs["aslfn_outlier"].tolist() == [True, *[False] * 18, True]


def test_the_plots_mark_them(model):
    new = run(on_and_off(seed=1), model, label_key="label")
    for adata in (model, new):
        bars = eb.pl.top_features(adata, n_features=6, show=False).patches
        assert {bool(bar.get_hatch()) for bar in bars if bar.get_width() > 0.99} == {True}
        assert not any(bar.get_hatch() for bar in bars if bar.get_width() < 0.99)
    plt.close("all")


def test_the_file_keeps_them(model, tmp_path):
    eb.io.save_model(model, tmp_path / "model.h5")
    new = ad.AnnData(on_and_off(seed=1).X, var=model.var[[]])
    found, expected = (run(new, each).obs for each in (tmp_path / "model.h5", model))
    assert found.equals(expected)
