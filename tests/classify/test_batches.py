import numpy as np
import pytest
from reference.aslfn import study

import eelm_bio as eb

pytestmark = pytest.mark.filterwarnings("ignore:No feature passes")


def at_sites(effect, seed, astray=5):
    """One sample in `astray` was measured at the site of the other class."""
    adata, order = study((50, 50), 300, effect, seed), np.arange(100)
    adata.obs["site"] = site = (order < 50) ^ (order % astray == 0)
    adata.X += np.outer(site, np.random.default_rng(5).normal(size=300))
    return adata


def test_a_batch_that_goes_with_a_class_is_not_learnt_as_it():
    scores, sure = [], []
    for seed in range(4):
        adata = at_sites(0, seed)
        eb.tl.aslfn_classify(adata, "label", cv=3, batch_key="site")
        scores.append(adata.uns["aslfn"]["metrics"]["balanced_accuracy"])
        sure.append(adata.obs["aslfn_confidence"].mean())
        assert adata.var["aslfn_selected"].sum() < 15  # Most features differ between the sites.
    assert np.mean(scores) < 0.6  # The site alone gives 0.8.
    assert np.mean(sure) < 0.6


@pytest.mark.parametrize("max_features", [None, 10])
def test_the_class_is_learnt_all_the_same(max_features):
    adata, new = at_sites(1.5, 0), at_sites(1.5, 1, astray=1)  # The sites have changed places.
    eb.tl.aslfn_classify(adata, "label", cv=2, batch_key="site", max_features=max_features)
    eb.tl.aslfn_predict(new, adata, label_key="label")
    assert new.uns["aslfn"]["metrics"]["balanced_accuracy"] > 0.85


def test_gamma_is_from_the_pairs_within_each_batch():
    adata = at_sites(1, 0)[np.r_[:30, 50:100]].copy()
    eb.tl.aslfn_classify(adata, "label", cv=2, batch_key="site")
    site, codes = adata.obs["site"].to_numpy(), adata.obs["label"].cat.codes.to_numpy()
    weight = (site[:, None] == site) / (np.bincount(site)[site * 1] + 1)
    for values, found in zip(adata.X.T[:10], adata.var["aslfn_gamma"], strict=False):
        signs = np.sign(values[:, None] - values) * np.sign(codes[:, None] - codes)
        assert found == pytest.approx(np.sum(weight * signs) / np.sum(weight * abs(signs)))


def test_classes_that_share_no_batch_are_refused():
    adata = study((10, 10, 10))
    sites = [*"xy" * 10, *"z" * 10]
    with pytest.raises(ValueError, match=r"both of 'C' and of 'A', 'B'.*groups=.*mask_obs="):
        eb.tl.aslfn_classify(adata, "label", batch_key=sites)
    with pytest.raises(ValueError, match="No batch has samples both of"):
        eb.ASLFNClassifier().fit(adata.X, adata.obs["label"], batch_key=sites)
    assert "aslfn" not in adata.obs


@pytest.mark.filterwarnings("ignore:Batches .* cannot be left out")
def test_classes_may_be_linked_through_another():
    adata = study((20, 40, 20), effect=3)
    eb.tl.aslfn_classify(adata, "label", cv=2, batch_key=np.arange(80) // 40)
    assert adata.uns["aslfn"]["metrics"]["balanced_accuracy"] > 0.9
