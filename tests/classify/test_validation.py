import re

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib import pyplot as plt
from reference.aslfn import study, with_gaps
from reference.pages import Page
from scipy.stats import binomtest
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

import eelm_bio as eb
from eelm_bio._core.classify.metrics import (
    class_codes,
    positive_code,
    predictive_values,
    roc_points,
    score,
)
from eelm_bio._slots.scores import curves_of
from eelm_bio.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike any training sample")


@pytest.fixture(scope="module")
def model():
    return eb.tl.aslfn_classify(study((60, 60), effect=0.9), "label", cv=2, copy=True)


@pytest.fixture
def new():
    return study((70, 30), effect=0.9, seed=1)


@pytest.fixture(autouse=True)
def no_figure_left():
    yield
    plt.close("all")


def scores(adata, model, **options):
    eb.tl.aslfn_predict(adata, model, label_key="label", **options)
    return adata.uns["aslfn"]["metrics"]


@pytest.mark.parametrize("positive", ["A", "B"])
def test_scores_are_scikit_learns_and_scipys(model, new, positive):
    found = scores(new, model, positive=positive)
    truth, called = (new.obs[name].to_numpy(str) == positive for name in ("label", "aslfn"))
    among = {"sensitivity": truth, "specificity": ~truth, "ppv": called, "npv": ~called}
    for name, rows in among.items():
        test = binomtest(int(np.sum(truth[rows] == called[rows])), int(rows.sum()))
        assert found[name] == pytest.approx(test.statistic)
        assert found[f"{name}_ci"] == pytest.approx(tuple(test.proportion_ci(method="wilson")))
    proba = new.obsm["aslfn_proba"][:, "AB".index(positive)]
    assert found["auc"] == pytest.approx(reference.roc_auc_score(truth, proba))
    line = LogisticRegression(class_weight="balanced", tol=1e-9)
    line.fit(np.log(proba / (1 - proba))[:, None], truth, np.full(len(truth), 1e12))  # No ridge.
    assert found["calibration_slope"] == pytest.approx(line.coef_.item(), abs=1e-4)
    assert found["calibration_intercept"] == pytest.approx(line.intercept_.item(), abs=1e-4)
    values = predictive_values(found["sensitivity"], found["specificity"], truth.mean())
    assert values == pytest.approx((found["ppv"], found["npv"]))


def test_the_roc_curve_is_scikit_learns():
    rng = np.random.default_rng(0)
    truth, proba = rng.integers(3, size=40), rng.random((40, 3)).round(1)
    for code, curve in roc_points(truth, proba, None).items():
        expected = reference.roc_curve(truth == code, proba[:, code], drop_intermediate=False)
        assert np.array(curve) == pytest.approx(np.array(expected[:2]))


def test_the_curves_for_other_interfaces(model, new):
    scores(new, model, positive="A")
    curves, truth = curves_of(new, "aslfn"), new.obs["label"] == "A"
    expected = reference.roc_curve(truth, new.obsm["aslfn_proba"][:, 0], drop_intermediate=False)
    assert list(curves["roc"]) == ["A"]
    assert np.array([*curves["roc"]["A"].values()]) == pytest.approx(np.array(expected[:2]))
    assert curves["calibration"]["n"].sum() == 100


def test_the_interval_of_the_auc_covers_it():
    rng, truth, covered = np.random.default_rng(0), np.arange(40) % 2, []
    for _ in range(200):
        proba = 1 / (1 + np.exp(-1.5 * (rng.normal(size=40) + 1.5 * (truth - 0.5))))
        found = score(truth, np.c_[1 - proba, proba], np.full(2, 20), np.full(2, 0.5), "ab", 1)
        covered.append(found["auc_ci"][0] < 0.8556 < found["auc_ci"][1])  # Phi(1.5 / sqrt 2)
    assert 0.93 < np.mean(covered) < 0.995


def test_cross_validation_counts_for_half_as_many_samples(model):
    found = model.uns["aslfn"]["metrics"]
    low, high = found["balanced_accuracy_ci"]
    share = found["balanced_accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(share * (1 - share) / 60), rel=0.03)


def test_repeated_samples_do_not_narrow_the_intervals(model, new):
    new.obs["patient"] = new.obs_names
    twice = ad.concat([new, new], index_unique="-")
    expected = scores(new, model, positive="B")["sensitivity_ci"]
    found = scores(twice, model, positive="B", groups="patient")
    assert found["sensitivity_ci"] == pytest.approx(expected)


def test_labels_as_another_site_spells_them():
    labels = ["tumour ", "NORMAL", None, "", "other", np.nan]
    assert class_codes(labels, ["Normal", "Tumour"]).tolist() == [1, 0, -1, -1, -1, -1]
    assert class_codes([1.0, "0", 2], np.array([0, 1])).tolist() == [1, 0, -1]
    assert class_codes(["Aa", "AA", "aa"], ["AA", "Aa"]).tolist() == [1, 0, -1]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        *(([False, True], 1), (["TRUE", "FALSE"], 0), ([0, 1], 1), (["1.0", "0.0"], 0)),
        *((names.split(), None) for names in ("case control", "AD HC", "no yes", "1 2", "0 1 2")),
    ],
)
def test_only_the_labels_type_decides_a_positive_class(classes, expected):
    assert positive_code(classes, None) == expected


def test_without_a_positive_class_each_has_its_figures_under_its_name(model, new, tmp_path):
    found = scores(new, model, report=tmp_path / "page.html")
    assert not {"positive", "sensitivity", "specificity", "ppv", "npv"} & set(found)
    recall = reference.recall_score(new.obs["label"], new.obs["aslfn"], average=None)
    assert found["per_class"]["classes"].tolist() == ["A", "B"]
    assert found["per_class"]["sensitivity"] == pytest.approx(recall)
    page = Page(tmp_path / "page.html").text
    assert f"recognised {round(70 * recall[0])} of 70 samples that are A," in page
    assert "Sensitivity (" not in page


def test_probabilities_that_hardly_vary_have_no_calibration_slope():
    rng, truth = np.random.default_rng(0), np.arange(60) % 2
    proba = 0.5 + 1e-3 * (truth + rng.normal(size=60))
    found = score(truth, np.c_[1 - proba, proba], np.full(2, 30), np.full(2, 0.5), "ab", 1)
    assert np.isnan([found["calibration_slope"], found["calibration_intercept"]]).all()


def test_labels_that_the_model_lacks(model, new):
    new.obs["label"] = ["C", None, *new.obs["label"].iloc[2:]]
    with pytest.warns(UserWarning, match="1 samples are not scored.*'C'"):
        assert scores(new, model)["support"].tolist() == [68, 30]
    with pytest.raises(ValueError, match="positive='C' is not one of"):
        scores(new, model, positive="C")
    new.obs["label"] = "healthy"
    with pytest.raises(ValueError, match=r"model's classes, 'A', 'B'.*'healthy'"):
        scores(new, model)
    with pytest.raises(ValueError, match="would overwrite"):
        eb.tl.aslfn_predict(new, model, label_key="aslfn")


def test_controls_alone_give_a_specificity(model, new, tmp_path):
    controls = new[:70].copy()
    found = scores(controls, model, positive="B", report=tmp_path / "page.html")
    assert found["specificity"] == np.mean(controls.obs["aslfn"] == "A")
    assert np.isnan([found["sensitivity"], found["auc"], found["calibration_error"]]).all()
    page = Page(tmp_path / "page.html").text
    assert "are of one class" in page
    assert not re.search(r"\bnan\b", page)


def test_each_batch_is_left_out():
    adata = study((45, 45))
    adata.obs["site"] = np.resize(["x", "y", "z"], 90)
    adata.X[2::3, :5] += 5  # At this site everyone has the markers of A.
    eb.tl.aslfn_classify(adata, "label", cv=2, batch_key="site")
    found, batches = adata.uns["aslfn"]["metrics"], adata.uns["aslfn"]["batches"]
    known = adata[adata.obs["site"] != "z"]
    others = eb.ASLFNClassifier(check_scale=False).fit(
        known.X, known.obs["label"], batch_key=known.obs["site"]
    )
    expected = others.score(adata.X[2::3], adata.obs["label"][2::3])
    assert batches["names"].tolist() == ["x", "y", "z"]
    assert batches["balanced_accuracy"][2] == pytest.approx(expected)
    assert found["batch_balanced_accuracy"] == pytest.approx(batches["balanced_accuracy"].mean())
    assert expected < 0.9 < batches["aligned_balanced_accuracy"][2]


def test_batches_that_cannot_be_left_out(tmp_path):
    adata = study()
    sites = ["x"] * 30 + ["y"] * 10  # Only x has class A.
    with pytest.warns(UserWarning, match="Batches 'x' cannot be left out"):
        eb.tl.aslfn_classify(adata, "label", cv=2, batch_key=sites, report=tmp_path / "a.html")
    with pytest.raises(ValueError, match="no batch for 1 samples"):
        eb.tl.aslfn_classify(adata, "label", batch_key=[None, *"xyz" * 13])
    with pytest.raises(ValueError, match="only one batch"):
        eb.tl.aslfn_classify(adata, "label", batch_key=["x"] * 40)


def test_filled_cells_count_as_gaps():
    adata = with_gaps(study(), 0.1)
    expected = eb.tl.aslfn_classify(adata, "label", cv=2, copy=True)
    eb.pp.eelm_impute(adata)
    adata.X = adata.layers["eelm"].copy()
    found = eb.tl.aslfn_classify(adata, "label", cv=2, copy=True)
    assert np.array_equal(found.obsm["aslfn_proba"], expected.obsm["aslfn_proba"])
    eb.tl.aslfn_predict(adata, expected, layer="eelm")
    assert adata.obs["aslfn_n_missing"].tolist() == expected.obs["aslfn_n_missing"].tolist()


def test_the_plots_show_the_new_samples(model, new, tmp_path):
    found = scores(new, model, positive="A")
    new.var["Gene names"] = new.var_names.str.upper()
    new.write_h5ad(tmp_path / "new.h5ad")
    new = ad.read_h5ad(tmp_path / "new.h5ad")
    counts = [int(text.get_text()) for text in eb.pl.confusion_matrix(new, show=False).texts]
    assert counts == found["confusion"].ravel().tolist()
    label = eb.pl.roc(new, show=False).get_legend().get_texts()[0].get_text()
    assert label == f"A (AUC {found['auc']:.2f})"
    counts = [text.get_text().split(" of ") for text in eb.pl.calibration(new, show=False).texts]
    assert sum(int(size) for _, size in counts) == 100
    ax = eb.pl.top_features(new, group="B", n_features=1, show=False)
    values = new[:, ax.get_yticklabels()[0].get_text().replace("GENE", "gene")].X[:, 0]
    gamma = 2 * reference.roc_auc_score(new.obs["label"] == "B", values) - 1
    assert ax.patches[0].get_width() == pytest.approx(gamma)


@pytest.mark.parametrize("n_classes", [2, 9])
def test_long_names_stay_inside_the_figure(n_classes):
    adata = study((8,) * n_classes, effect=3)
    adata.obs["label"] = [
        f"D:/runs/2024/{3 * name} refractory to treatment.raw" for name in adata.obs["label"]
    ]
    eb.tl.aslfn_classify(adata, "label", cv=2, max_features=2)
    pl = eb.pl
    for plot in (pl.confusion_matrix, pl.roc, pl.signature_size, pl.signature_stability):
        ax = plot(adata, show=False)
        ax.figure.draw_without_rendering()
        for text in (ax.title, *ax.get_yticklabels()[1:-1]):
            assert all(map(ax.figure.bbox.containsx, text.get_window_extent().intervalx))
        assert ax.bbox.width > 0.45 * ax.figure.bbox.width


def test_the_shell_from_training_to_the_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    known, new = study((30, 30)), study((30, 10), seed=1)
    for adata in (known, new):
        adata.obs["label"] = adata.obs["label"].cat.rename_categories(["<b>well", "ill"])
    known.obs["site"] = np.resize(["x", "y"], 60)
    new.X += np.random.default_rng(0).normal(0, 2, 120)
    known.write_h5ad("known.h5ad")
    new.write_h5ad("new.h5ad")

    def run(command):
        return CliRunner().invoke(main, command.split()).output

    options = "--label label --max-features 3 --batch-key site --cv 2 --model m.h5 --report a.html"
    assert re.search(
        r"(?s)batch out: .*Signature: 'gene", run(f"classify known.h5ad a.csv {options}")
    )
    assert "--new-cohort" in run("predict m.h5 new.h5ad b.csv")
    options = "--new-cohort --label label --positive ill --report b.html"
    said = run(f"predict m.h5 new.h5ad b.csv {options}")
    table = pd.read_csv("b.csv")
    found = np.sum((table["nearest"] == "ill") & (table["label"] == "ill"))
    assert f"For 'ill': sensitivity {found / 10:.2f}" in said
    assert f"the model recognised {found}." in (tmp_path / "b.html").read_text()
    run("predict m.h5 new.h5ad c.csv --new-cohort --report c.html")
    for name in "abc":
        page = (tmp_path / f"{name}.html").read_text()
        assert "&lt;b&gt;well" in page
        assert "<b>well" not in page
    assert all(name in page for name in new.obs_names)
