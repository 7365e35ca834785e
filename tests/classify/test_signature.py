import anndata as ad
import numpy as np
import pytest
from reference.aslfn import study

import eelm_bio as eb
from eelm_bio._core.classify.features import _leave_one_out_fit


@pytest.fixture(scope="module")
def short():
    return eb.tl.aslfn_classify(study((25, 25, 25)), "label", cv=3, max_features=9, copy=True)


def test_the_signature_covers_every_class(short):
    found = short.uns["aslfn"]["signature"]
    assert sorted(found["features"]) == sorted(short.var_names[short.var["aslfn_selected"]])
    assert {int(name[4:]) // 5 for name in found["features"]} == {0, 1, 2}
    assert found["frequency"].tolist() == short.var["aslfn_frequency"][found["features"]].tolist()
    assert short.var["aslfn_frequency"].sum() == pytest.approx(9)
    assert 0.4 < found["stability"] < 1


def test_accuracy_by_size_is_that_of_separate_runs(short):
    found = short.uns["aslfn"]["signature"]
    assert found["sizes"].tolist() == [1, 2, 3, 5, 9]
    expected = {2: found["balanced_accuracy"][1], None: found["all_features_balanced_accuracy"]}
    for size, accuracy in (expected | {9: found["balanced_accuracy"][-1]}).items():
        other = eb.tl.aslfn_classify(short, "label", cv=3, max_features=size, copy=True)
        assert other.uns["aslfn"]["metrics"]["balanced_accuracy"] == pytest.approx(accuracy)
    assert found["balanced_accuracy"][0] < 0.7 < 0.9 < found["balanced_accuracy"][-1]


def test_new_samples_need_only_the_signature(short, tmp_path):
    short.write_h5ad(tmp_path / "short.h5ad")
    eb.io.save_model(ad.read_h5ad(tmp_path / "short.h5ad"), tmp_path / "model.h5")
    new = study((3, 3, 3), seed=1)
    panel = new[:, short.var["aslfn_selected"]].copy()
    eb.tl.aslfn_predict(new, short)
    eb.tl.aslfn_predict(panel, tmp_path / "model.h5")
    assert np.array_equal(panel.obsm["aslfn_proba"], new.obsm["aslfn_proba"])


def test_the_estimator_takes_a_table_of_the_signature(short):
    table = short.to_df()
    fitted = eb.ASLFNClassifier(max_features=9).fit(table, short.obs["label"])
    members = table.columns[fitted.signature_]
    assert members.tolist() == short.uns["aslfn"]["signature"]["features"].tolist()
    assert np.array_equal(fitted.predict_proba(table[members[::-1]]), fitted.predict_proba(table))


@pytest.mark.filterwarnings("ignore:No feature passes")
def test_noise_is_at_chance_and_not_confident():
    runs = [study((15, 15), 1000, effect=0, seed=seed) for seed in range(6)]
    for adata in runs:
        eb.tl.aslfn_classify(adata, "label", cv=3, max_features=2)
    assert np.mean([run.uns["aslfn"]["metrics"]["balanced_accuracy"] for run in runs]) < 0.6
    assert np.mean([run.obs["aslfn_confidence"].mean() for run in runs]) < 0.6
    assert np.mean([run.uns["aslfn"]["signature"]["stability"] for run in runs]) < 0.3


def test_a_feature_that_is_mostly_missing_constant_or_masked_is_not_chosen():
    adata = study((30, 30), 20)
    adata.X[np.arange(60) % 5 > 0, 0], adata.X[:, 1] = np.nan, 1
    eb.tl.aslfn_classify(adata, "label", cv=2, max_features=4, mask_var=np.arange(20) != 2)
    assert not adata.var["aslfn_selected"].iloc[:3].any()
    assert adata.var["aslfn_selected"].iloc[3:10].sum() == 4
    eb.tl.aslfn_classify(adata, "label", cv=2, max_features=500)
    assert adata.var["aslfn_selected"].sum() == 19


@pytest.mark.parametrize("shape", [(8, 12), (12, 8)])
def test_leave_one_out_by_its_definition(shape):
    rng = np.random.default_rng(0)
    design, targets = rng.normal(size=shape), rng.normal(size=(shape[0], 2))
    expected = []
    for row in range(len(design)):
        x, y = np.delete(design, row, 0), np.delete(targets, row, 0)
        gram = x.T @ x + np.eye(shape[1]) / len(design)
        expected.append(design[row] @ np.linalg.solve(gram, x.T @ y))
    assert _leave_one_out_fit(design, targets) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("count", [0, 2.5, True])
def test_a_size_that_is_no_count(count):
    with pytest.raises(ValueError, match="max_features"):
        eb.tl.aslfn_classify(study(), "label", max_features=count)
