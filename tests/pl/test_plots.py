"""Each plot is drawn, and what it shows is read back from the axes."""

import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from sklearn import metrics

import eelm_bio as eb

matplotlib.use("agg")
AWKWARD = r"_HER2$\oops$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def adata(tmp_path_factory):
    """Censored intensities with an unlabelled sample, imputed, classified and read from a file."""
    rng = np.random.default_rng(0)
    codes = np.arange(30) % 3
    logs = rng.normal(20, 3, 120) + rng.normal(size=(30, 120))
    logs[:, :3] = 25 + rng.normal(size=(30, 3)) + 5 * np.eye(3)[codes]
    logs[:, 3] = 17 + rng.normal(size=30)
    logs[2:][logs[2:] < 17] = np.nan
    labels = np.array([AWKWARD, "basal", "luminal"], dtype=object)[codes]
    labels[-1] = None
    adata = anndata.AnnData(np.exp2(logs), {"label": pd.Categorical(labels)})
    adata.var_names = ["a", "b", "c", AWKWARD, *adata.var_names[4:]]
    eb.pp.eelm_impute(adata)
    adata.layers["logs"] = np.log2(adata.layers["eelm"])
    eb.tl.aslfn_classify(adata, "label", layer="logs")
    path = tmp_path_factory.mktemp("plots") / "adata.h5ad"
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path)
    return anndata.read_h5ad(path)


@pytest.fixture
def table():
    runs = [(rate, repeat) for rate in (0.05, 0.2) for repeat in range(10)]
    errors = {"eelm": 0.3, "bpca": 0.31, AWKWARD: 0.9}
    rows = [
        (name, rate, repeat, error + rate + 0.02 * (name == "eelm" and repeat > 5))
        for rate, repeat in runs
        for name, error in errors.items()
    ]
    return pd.DataFrame(rows, columns=["method", "rate", "repeat", "nrmse"])


def drawn(plot, *arguments, **options):
    ax = plot(*arguments, show=False, **options)
    ax.figure.canvas.draw()
    return ax


def texts(artists):
    return [artist.get_text().replace(r"\$", "$") for artist in artists]


def test_gap_pattern(adata):
    ax, gaps = drawn(eb.pl.gap_pattern, adata, "label"), np.isnan(adata.X)
    image = ax.images[0].get_array()
    assert (image.shape, image.sum()) == ((30, gaps.any(axis=0).sum()), gaps.sum())
    assert image[:, :5].mean() > image[:, -5:].mean()
    assert texts(ax.get_yticklabels()) == [AWKWARD, "basal", "luminal", "no value"]


def test_gaps_by_intensity(adata):
    zeros = anndata.AnnData(np.nan_to_num(adata.X))
    for ax in (
        drawn(eb.pl.gaps_by_intensity, adata, layer="eelm"),
        drawn(eb.pl.gaps_by_intensity, zeros, missing_values=0),
    ):
        level, share = ax.lines[0].get_data()
        assert 12 < level[0] < level[-1] < 30
        assert (share[0] > 0.8, share[-1]) == (True, 0)


def test_filled_values(adata):
    ax = drawn(eb.pl.filled_values, adata)
    peaks = [steps.get_data().edges[steps.get_data().values.argmax()] for steps in ax.patches]
    assert 12 < peaks[1] < peaks[0] < 30
    assert texts(ax.get_legend().texts)[1] == f"filled ({np.isnan(adata.X).sum()})"


def test_filled_feature(adata):
    ax = drawn(eb.pl.filled_feature, adata, AWKWARD, "label")
    filled = np.isnan(adata.X[:, 3])
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], np.log2(adata.X[~filled, 3]))
    np.testing.assert_allclose(
        ax.lines[0].get_ydata().astype(float), adata.layers["logs"][filled, 3]
    )


def test_data_without_gaps():
    adata = anndata.AnnData(np.random.default_rng(0).normal(size=(8, 12)))
    eb.pp.eelm_impute(adata)
    assert drawn(eb.pl.gap_pattern, adata).get_title() == "0.0% of cells are gaps"
    assert not drawn(eb.pl.gaps_by_intensity, adata).lines[0].get_ydata().any()
    assert "filled (0)" in texts(drawn(eb.pl.filled_values, adata).get_legend().texts)
    assert len(drawn(eb.pl.filled_feature, adata, "3").collections[0].get_offsets()) == 8


def test_error_by_rate(table):
    ax = drawn(eb.pl.error_by_rate, table)
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[0.05, 0.36], [0.2, 0.51]])
    assert texts(ax.get_legend().texts) == [AWKWARD, "BPCA", "EELM"]


def bars(ax):
    return [line.get_xdata() for line in ax.lines if line.get_linewidth() > 3]


def test_critical_difference(table):
    ax = drawn(eb.pl.critical_difference, table)
    assert texts(ax.texts) == ["EELM (1.4)", "BPCA (1.6)", f"{AWKWARD} (3.0)"]
    np.testing.assert_allclose(bars(ax), [[1.4, 1.6]], atol=0.05)


def test_critical_difference_averages_repeats_across_data_sets(table):
    ax = drawn(eb.pl.critical_difference, table.assign(dataset="one"))
    assert "2 conditions" in ax.get_title()
    np.testing.assert_allclose(bars(ax), [[1, 3]], atol=0.05)


def test_critical_difference_puts_the_most_accurate_classifier_first(table):
    folds = table.rename(columns={"rate": "fold", "nrmse": "balanced_accuracy"})
    assert texts(drawn(eb.pl.critical_difference, folds).texts)[0] == f"{AWKWARD} (1.0)"


def test_top_features(adata):
    ax = drawn(eb.pl.top_features, adata, n_features=3)
    assert texts(ax.get_yticklabels()) == ["a", "b", "c"]
    assert [bar.get_width() for bar in ax.patches] == list(adata.varm["aslfn_gamma"].diagonal())
    assert texts(drawn(eb.pl.top_features, adata, group="basal").get_yticklabels())[0] == "b"


def test_confusion_matrix_and_roc_agree_with_scikit_learn(adata):
    obs, proba = adata.obs[:-1], adata.obsm["aslfn_proba"][:-1]
    counts = metrics.confusion_matrix(obs["label"].tolist(), obs["aslfn"].tolist())
    assert texts(drawn(eb.pl.confusion_matrix, adata).texts) == list(map(str, counts.ravel()))
    auc = metrics.roc_auc_score(obs["label"] == AWKWARD, proba[:, 0])
    assert texts(drawn(eb.pl.roc, adata).get_legend().texts)[0] == f"{AWKWARD} (AUC {auc:.2f})"


def test_calibration_shows_counts_beside_what_the_classes_shares_imply(adata):
    lopsided = adata[(adata.obs["label"] == "basal") | (np.arange(30) < 3)].copy()
    lopsided.obsm["aslfn_proba"] = np.tile([0.1, 0.7, 0.2], (lopsided.n_obs, 1))
    ax = drawn(eb.pl.calibration, lopsided)
    observed = [[0.1, 1 / 12], [0.2, 1 / 12], [0.7, 10 / 12]]
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), observed)
    assert texts(ax.texts) == ["1 of 12", "1 of 12", "10 of 12"]
    # Basal samples are ten times as common here as the equal priors assume.
    np.testing.assert_allclose(ax.lines[0].get_ydata()[1:-1], np.array([0.1, 0.2, 7]) / 7.3)


def test_shows_by_default_and_not_on_given_axes(adata, monkeypatch):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(True))
    ax = plt.subplots()[1]
    assert (eb.pl.roc(adata, ax=ax), shown) == (ax, [])
    assert (eb.pl.roc(adata), shown) == (None, [True])


def test_mistakes_are_named_and_leave_no_figure(adata, table):
    for call, error, message in [
        (lambda: eb.pl.filled_values(adata, key="x"), KeyError, "run pp.eelm_impute"),
        (lambda: eb.pl.filled_feature(adata, "x"), KeyError, "no feature 'x'"),
        (lambda: eb.pl.gap_pattern(adata, "x"), KeyError, "'label'"),
        (lambda: eb.pl.roc(adata, key="x"), KeyError, "run tl.aslfn_classify"),
        (lambda: eb.pl.top_features(adata, group="x"), ValueError, "'basal'"),
        (lambda: eb.pl.error_by_rate(adata), TypeError, "table"),
        (lambda: eb.pl.critical_difference(table[:3]), ValueError, "more repeats"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not plt.get_fignums()


def test_a_completed_matrix_that_came_back_as_x(adata):
    back = adata.copy()
    back.X = back.layers.pop("eelm")
    del back.uns["eelm"]
    for ours, theirs in zip(
        *(drawn(eb.pl.filled_values, each).patches for each in (adata, back)), strict=True
    ):
        np.testing.assert_allclose(ours.get_data().values, theirs.get_data().values)
