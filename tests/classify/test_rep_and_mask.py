import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from click.testing import CliRunner
from matplotlib import pyplot as plt
from reference.aslfn import study

import eelm_bio as eb
from eelm_bio.cli import main


@pytest.fixture
def adata():
    adata = study((30, 30), effect=3)
    sc.pp.pca(adata, n_comps=10)
    return adata


def test_a_representation_is_read_as_x_would_be(adata, tmp_path):
    alone = ad.AnnData(adata.obsm["X_pca"], adata.obs)
    eb.tl.aslfn_classify(alone, "label", cv=2, explain=True)
    eb.tl.aslfn_classify(adata, "label", cv=2)  # Its columns of `var` must not stay.
    eb.tl.aslfn_classify(adata, "label", cv=2, use_rep="X_pca", explain=True)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    adata = ad.read_h5ad(tmp_path / "saved.h5ad")
    assert adata.obsm["aslfn_proba"] == pytest.approx(alone.obsm["aslfn_proba"])
    assert adata.obsm["aslfn_contribution"] == pytest.approx(alone.layers["aslfn_contribution"])
    features = adata.uns["aslfn"]["rep"]["features"]
    assert features["gamma"].tolist() == alone.var["aslfn_gamma"].tolist()
    assert not adata.var.columns.str.startswith("aslfn").any()
    label = eb.pl.top_features(adata, n_features=1, show=False).get_yticklabels()[0].get_text()
    assert label == features["pvalue"].idxmin()
    plt.close("all")


def test_the_model_knows_its_representation_and_refuses_another_pca(adata, tmp_path):
    eb.tl.aslfn_classify(adata, "label", cv=2, use_rep="X_pca")
    eb.io.save_model(adata, path := tmp_path / "model.h5")
    new = study((10, 10), effect=3, seed=1)
    with pytest.raises(KeyError, match="no representation 'X_pca'"):
        eb.tl.aslfn_predict(new, path)
    new.obsm["X_pca"] = (new.X - adata.X.mean(axis=0)) @ adata.varm["PCs"]
    eb.tl.aslfn_predict(new, path)
    assert new.obs["aslfn"].tolist() == new.obs["label"].tolist()
    sc.pp.pca(new, n_comps=10)
    with pytest.raises(ValueError, match="from another PCA"):
        eb.tl.aslfn_predict(new, path)
    with pytest.raises(ValueError, match="not both"):
        eb.tl.aslfn_classify(adata, "label", use_rep="X_pca", layer="X")


def test_masked_samples_are_as_if_absent(adata, tmp_path):
    used = adata.obs["used"] = np.arange(60) % 6 > 0
    adata.X[~used] = 1e9
    subset, patients = adata[used].copy(), np.arange(60) // 2
    eb.tl.aslfn_classify(subset, "label", cv=2, groups=patients[used])
    eb.tl.aslfn_classify(
        adata, "label", cv=2, groups=patients, mask_obs="used", report=tmp_path / "page.html"
    )
    assert adata.obsm["aslfn_proba"][used] == pytest.approx(subset.obsm["aslfn_proba"])
    assert adata.obs["aslfn"].isna().tolist() == list(~used)
    eb.tl.aslfn_predict(adata, subset, mask_obs=used, label_key="label", new_cohort=True)
    counts = [int(text.get_text()) for text in eb.pl.confusion_matrix(adata, show=False).texts]
    assert sum(counts) == adata.uns["aslfn"]["metrics"]["support"].sum() == 50
    plt.close("all")


def test_in_the_shell(adata, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata.obs["used"] = np.arange(60) > 0
    adata.write_h5ad("in.h5ad")
    options = "--label label --use-rep X_pca --mask-obs used --features features.csv"
    assert not CliRunner().invoke(main, f"classify in.h5ad out.csv {options}".split()).exit_code
    assert pd.read_csv("out.csv")["nearest"].isna().tolist() == [True] + [False] * 59
    assert pd.read_csv("features.csv")["feature"][0] == "X_pca_1"
