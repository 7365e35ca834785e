import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from reference.aslfn import gamma, study, with_gaps
from scipy import sparse
from sklearn import metrics

import eelm_bio as eb

no_filter_warning = pytest.mark.filterwarnings("ignore:No feature passes")


def run(adata, label="label", **options):
    return eb.tl.aslfn_classify(adata, label, copy=True, **options)


def accuracy(result):
    return result.uns["aslfn"]["metrics"]["balanced_accuracy"]


@pytest.mark.parametrize(("method", "floor"), [("auto", 0.97), ("paper", 0.9)])
def test_real_tumours_with_gaps(method, floor):
    assert accuracy(run(eb.datasets.srbct(), method=method)) > floor


def test_metrics_are_scikit_learns_on_the_out_of_fold_calls():
    result = run(study((30, 15, 12), effect=1.3))
    found, proba = result.uns["aslfn"]["metrics"], result.obsm["aslfn_proba"]
    truth, called = result.obs["label"], result.obs["aslfn"]
    assert list(called) == list(result.uns["aslfn"]["classes"][proba.argmax(axis=1)])
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(truth, called)
    )
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, proba, multi_class="ovr"))
    assert found["recall"] == pytest.approx(metrics.recall_score(truth, called, average=None))
    assert np.array_equal(found["confusion"], metrics.confusion_matrix(truth, called))
    low, high = found["balanced_accuracy_ci"]
    assert found["chance"] == 1 / 3 < low < found["balanced_accuracy"] < high < 1


def test_the_markers_are_found():
    result = run(study((30, 30, 30)))
    var, codes = result.var, result.obs["label"].cat.codes.to_numpy()
    assert var["aslfn_selected"].iloc[:15].all()
    assert var["aslfn_selected"].iloc[15:].sum() <= 5
    assert var["aslfn_frequency"].iloc[:15].mean() > 0.95
    assert var["aslfn_frequency"].iloc[15:].mean() < 0.05
    expected = gamma(result.X[:, 7], 1 * (codes == 1))
    assert result.varm["aslfn_gamma"][7, 1] == var["aslfn_gamma"].iloc[7] == pytest.approx(expected)


def test_an_ordered_label_uses_its_order():
    adata, stages = study((20, 20, 20)), ["low", "mid", "high"]
    codes = adata.obs["label"].cat.codes.to_numpy()
    adata.obs["stage"] = pd.Categorical.from_codes(codes, stages, ordered=True)
    adata.X[:, 50] += 2 * codes
    result = run(adata, "stage")
    assert result.var["aslfn_gamma"].iloc[50] == pytest.approx(gamma(adata.X[:, 50], codes))
    assert result.obs["aslfn"].dtype == adata.obs["stage"].dtype
    assert accuracy(result) > 0.9
    estimator = eb.ASLFNClassifier().fit(adata.X, adata.obs["stage"])
    assert estimator.gamma_ == pytest.approx(result.var["aslfn_gamma"].to_numpy())
    assert estimator.score(adata.X, adata.obs["stage"]) > 0.95


def test_the_papers_method_has_no_direct_links():
    model = run(study(), method="paper").uns["aslfn"]["model"]
    assert not model["direct_output"].any()
    assert model["node_output"].any()


@no_filter_warning
def test_pure_noise_scores_chance():
    results = [run(study((25, 25), 1000, effect=0, seed=seed)) for seed in range(8)]
    assert np.mean([accuracy(result) for result in results]) == pytest.approx(0.5, abs=0.06)
    assert np.mean([result.obs["aslfn_confidence"] for result in results]) < 0.55


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("spread", [0, 1])
def test_no_feature_passes(method, spread):
    adata = study(n_features=4)
    adata.X = spread * np.random.default_rng(2).normal(size=adata.shape)
    with pytest.warns(UserWarning, match="No feature passes the filter"):
        result = run(adata, method=method, priors={"A": 3, "B": 1})
    assert result.uns["aslfn"]["n_selected"] == 0
    assert result.obsm["aslfn_proba"][:, 0] == pytest.approx(0.75, abs=0.1)


@no_filter_warning
def test_nothing_is_learnt_from_a_test_fold():
    adata = with_gaps(study(), 0.1)
    before = run(adata)
    watched, *others = np.flatnonzero(before.obs["aslfn_fold"] == 0)
    adata.X[others] = np.random.default_rng(0).normal(50, 9, (len(others), adata.n_vars))
    after = run(adata)
    assert after.obsm["aslfn_proba"][watched] == pytest.approx(
        before.obsm["aslfn_proba"][watched], abs=1e-12
    )
    assert accuracy(before) > 0.9


def test_empty_features_and_samples():
    adata = with_gaps(study(), 0.3)
    adata.X[:, 20], adata.X[3], adata.X[:, 21] = (
        np.nan,
        np.nan,
        np.where(np.arange(40) == 3, np.nan, 1),
    )
    with pytest.warns(UserWarning, match="no value.*patient0x3"):
        result = run(adata)
    assert result.obsm["aslfn_proba"][3] == pytest.approx(0.5)
    assert result.obs["aslfn_unstable"].iloc[3]
    assert result.var["aslfn_pvalue"].iloc[20:22].tolist() == [1, 1]
    assert accuracy(result) > 0.85


@pytest.mark.parametrize(
    "make",
    [
        lambda b: np.where(b, "HER2+/ER-", "naïve"),
        lambda b: np.where(b, 10, -2),
        lambda b: b,
        lambda b: np.where(np.arange(40) == 0, np.nan, b),
        lambda b: pd.array([None, *b[1:]], dtype="boolean"),
        lambda b: pd.array([None, *(1 * b[1:])], dtype="Int64"),
        lambda b: pd.Categorical(np.where(b, "z", "a"), ["z", "unused", "a"]),
    ],
)
def test_kinds_of_label_work_and_save(make, tmp_path):
    adata = study()
    adata.obs["kind"] = make((adata.obs["label"] == "B").to_numpy())
    result = run(adata, "kind")
    result.write_h5ad(tmp_path / "result.h5ad")
    eb.io.save_model(ad.read_h5ad(tmp_path / "result.h5ad"), tmp_path / "model.h5")
    eb.tl.aslfn_predict(adata, tmp_path / "model.h5")
    assert result.obsm["aslfn_proba"].shape == (40, 2)
    for called in (result.obs["aslfn"], adata.obs["aslfn"]):
        assert np.mean(np.array(called.tolist()[1:]) == adata.obs["kind"].tolist()[1:]) > 0.9


def test_the_result_survives_zarr(tmp_path):
    result = run(study())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # zarr's notes on its own formats
        result.write_zarr(tmp_path / "result.zarr")
        stored = ad.read_zarr(tmp_path / "result.zarr")
    first, second = (eb.tl.aslfn_predict(study(seed=1), m, copy=True) for m in (result, stored))
    assert np.array_equal(first.obsm["aslfn_proba"], second.obsm["aslfn_proba"])


def test_unlabelled_samples_go_to_the_final_model():
    adata = study()
    adata.obs["label"] = [None, "", *adata.obs["label"].iloc[2:]]
    result = run(adata)
    final = eb.tl.aslfn_predict(adata[:2].copy(), result, copy=True)
    assert result.obs["aslfn_fold"].iloc[:2].tolist() == [-1, -1]
    assert result.obsm["aslfn_proba"][:2] == pytest.approx(final.obsm["aslfn_proba"])
    assert result.uns["aslfn"]["metrics"]["support"].sum() == 38


@no_filter_warning
@pytest.mark.parametrize("sizes", [(20, 20, 3), (2, 2), (30, 2)])
def test_a_small_class_means_fewer_folds(sizes):
    result = run(study(sizes, 30, effect=6))
    assert result.uns["aslfn"]["n_folds"] == sizes[-1]
    assert accuracy(result) > 0.7


def test_two_spellings_of_a_class_are_named():
    adata = study()
    adata.obs["label"] = ["Tumour"] * 15 + ["tumour "] * 5 + ["normal"] * 20
    with pytest.warns(UserWarning, match="'Tumour', 'tumour ' differ only"):
        run(adata)


def test_a_class_of_one_sample_is_named_and_left_out():
    with pytest.warns(UserWarning, match="only one sample of class 'C'"):
        assert run(study((20, 20, 1))).uns["aslfn"]["classes"].tolist() == ["A", "B"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["tumour"] * 40, "'y' has only one class .'tumour'"),
        ([np.nan] * 40, "'y' has no class"),
        (["a"] * 39 + ["b"], "only one sample of class 'b'"),
        (np.linspace(0, 1, 40), "'y' has 40 .* continuous"),
        (40 + np.arange(40) // 2, "'y' has 20 .* continuous"),
        ([f"id{k}" for k in range(40)], "identifier"),
    ],
)
def test_labels_that_are_no_classes(values, cause):
    adata = study()
    adata.obs["y"] = values
    with pytest.raises(ValueError, match=cause):
        eb.tl.aslfn_classify(adata, "y")
    assert not adata.uns


@no_filter_warning
def test_a_patient_is_never_split():
    patients = study((12, 12), 400, effect=0)
    x = np.repeat(patients.X, 3, axis=0) + np.random.default_rng(0).normal(0, 0.1, (72, 400))
    adata = ad.AnnData(x, obs={"label": np.arange(72) // 36, "patient": np.arange(72) // 3})
    grouped = run(adata, groups="patient")
    assert (grouped.obs.groupby("patient")["aslfn_fold"].nunique() == 1).all()
    assert accuracy(grouped) < 0.75 < 0.85 < accuracy(run(adata))
    assert grouped.obs["aslfn_confidence"].mean() < 0.65


def test_pairs_stay_together_and_samples_without_a_group_stand_alone():
    result = run(study(), groups=[*range(15), *[None] * 5] * 2)
    folds = result.obs["aslfn_fold"].to_numpy()
    assert np.array_equal(folds[:15], folds[20:35])
    assert np.bincount(folds) == pytest.approx([8] * 5, abs=1)
    assert len(set(folds[15:20])) > 1


@no_filter_warning
def test_permutation_pvalue():
    real, null = (run(study((12, 12), 30, effect), cv=3, n_permutations=19) for effect in (3, 0))
    assert real.uns["aslfn"]["metrics"]["permutation_pvalue"] == 0.05
    assert null.uns["aslfn"]["metrics"]["permutation_pvalue"] > 0.1


def test_threads_change_nothing_and_the_global_seed_is_untouched(monkeypatch):
    adata, state = with_gaps(study(), 0.05), np.random.get_state()[1].copy()  # noqa: NPY002
    one, three = (run(adata, n_jobs=n).obsm["aslfn_proba"] for n in (1, 3))
    assert np.array_equal(one, three)
    monkeypatch.setattr("eelm_bio._core.classify.validate._LONG_FIT", 0)
    assert np.array_equal(one, run(adata, n_jobs=3).obsm["aslfn_proba"])
    assert not np.array_equal(one, run(adata, rng=1).obsm["aslfn_proba"])
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        np.asfortranarray,
        np.float32,
        np.int32,
        lambda x: x * 1e-12,
        lambda x: x + 1e12,
    ],
)
def test_any_storage_or_unit_gives_the_same(convert):
    adata = study()
    adata.X = np.round(10 * adata.X)
    adata.layers["other"] = convert(adata.X)
    expected = run(adata).obsm["aslfn_proba"]
    assert run(adata, layer="other").obsm["aslfn_proba"] == pytest.approx(expected, abs=1e-3)


def test_a_backed_file(tmp_path):
    study().write_h5ad(tmp_path / "data.h5ad")
    backed = ad.read_h5ad(tmp_path / "data.h5ad", backed="r")
    eb.tl.aslfn_classify(backed, "label")
    backed.file.close()
    assert np.array_equal(backed.obsm["aslfn_proba"], run(study()).obsm["aslfn_proba"])


def test_masked_and_flagged_features_are_not_read():
    adata = study()
    adata.var["decoy"], adata.X[:, 0] = np.arange(120) < 2, np.inf
    result = run(adata)
    assert result.var["aslfn_gamma"].isna().tolist() == adata.var["decoy"].tolist()
    assert np.array_equal(result.obsm["aslfn_proba"], run(adata[:, 2:]).obsm["aslfn_proba"])


def test_infinity_is_named():
    adata = study()
    adata.X[4, 7] = -np.inf
    with pytest.raises(ValueError, match=r"'gene7' of sample 'patient0x4'.*NaN"):
        run(adata)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"label": "lable"}, "It has: 'label'"),
        ({"groups": "patient"}, "no column 'patient'"),
        ({"groups": [1, 2]}, "each of the 40"),
        ({"layer": "log"}, "no layer"),
        ({"method": "fast"}, "'auto', 'paper'"),
        ({"cv": 1}, "cv=1"),
        ({"alpha": 5}, "alpha=5"),
        ({"priors": {"A": 1}}, "each class: 'A', 'B'"),
        ({"key_added": "label"}, "overwrite"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises((KeyError, ValueError), match=cause):
        run(study(), **options)
