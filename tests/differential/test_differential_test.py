import tracemalloc

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats
from scipy.special import expit

import eelm_bio as eb

FEATURES = 3000
GAPS = {
    "random": lambda x, u, treated: u < 0.2,
    "limit": lambda x, u, treated: x < 20.7,
    "curve": lambda x, u, treated: u < expit(1.5 * (20.7 - x)),
    "shallow group": lambda x, u, treated: u < expit(1.5 * (20.7 - x) + treated[:, None]),
}


def annotated(x, treated, **obs):
    obs = pd.DataFrame({"arm": np.where(treated, "treated", "control"), **obs})
    return AnnData(x, obs.rename(index=str))


def study(sizes=(6, 6), gaps="random", noisier=1.0):
    """Log intensities, of which the first fifth of the features differ."""
    rng = np.random.default_rng(0)
    treated = np.repeat([True, False], sizes)
    sd = 0.5 * np.sqrt(6 / rng.chisquare(6, FEATURES))
    effect = 3 * np.sqrt(np.sum(np.reciprocal(sizes, dtype=float))) * sd
    effect *= rng.choice([-1, 1], FEATURES) * (np.arange(FEATURES) < FEATURES / 5)
    noise = rng.normal(size=(len(treated), FEATURES)) * np.where(treated, noisier, 1)[:, None]
    x = rng.normal(22, 2, FEATURES) + sd * noise + np.outer(treated, effect)
    x[GAPS[gaps](x, rng.random(x.shape), treated)] = np.nan
    return annotated(x, treated), treated, effect


def observed_only(x, treated):
    groups = [np.ma.masked_invalid(x[rows]) for rows in (treated, ~treated)]
    with np.errstate(divide="ignore", invalid="ignore"):
        return stats.mstats.ttest_ind(*groups).pvalue.filled(1)


@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize("sizes", [(3, 3), (6, 6), (3, 12)])
def test_holds_its_level_with_more_power_than_the_observed_only_test(sizes, gaps):
    adata, treated, effect = study(sizes, gaps)
    table = eb.tl.differential_test(adata, "arm")
    called, real = table["pvalue"].to_numpy() < 0.05, effect != 0
    assert 0.025 < called[~real & table["pvalue"].notna()].mean() <= 0.065
    assert called[real].mean() >= np.mean(observed_only(adata.X, treated)[real] < 0.05)
    found = table["qvalue"].to_numpy() < 0.05
    assert np.sum(found & ~real) <= 0.08 * found.sum() + 1
    assert np.mean((table["effect"] * effect)[called & real & ~table["absent"]] > 0) > 0.99


def test_a_small_noisy_group_does_not_mislead():
    adata, treated, effect = study((3, 12), noisier=2)
    assert np.mean(observed_only(adata.X, treated)[effect == 0] < 0.05) > 0.15
    assert np.mean(eb.tl.differential_test(adata, "arm")["pvalue"][effect == 0] < 0.05) <= 0.065


def test_holds_its_level_on_filled_real_data_with_planted_effects():
    rng, source = np.random.default_rng(0), eb.datasets.srbct()
    pool = source.X[source.obs["label"] == "EWS"][:, ~np.isnan(source.X).any(axis=0)][:, :800]
    treated, real, rates = np.arange(12) < 6, np.arange(800) < 200, []
    for _ in range(20):
        x = rng.permutation(pool)[:12] + np.outer(treated, 3 * real * pool.std(axis=0))
        adata = annotated(np.where(rng.random(x.shape) < 0.2, np.nan, x), treated)
        eb.pp.eelm_impute(adata)
        called = eb.tl.differential_test(adata, "arm")["pvalue"] < 0.05
        rates.append([called[~real].mean(), called[real].mean()])
    false_positives, power = np.mean(rates, axis=0)
    assert false_positives <= 0.065
    assert power > 0.95


@pytest.mark.parametrize(
    ("sizes", "gaps"), [((6, 6), "random"), ((3, 3), "limit"), ((3, 9), "curve")]
)
def test_finds_a_feature_that_one_group_lacks(sizes, gaps):
    adata, treated, effect = study(sizes, gaps)
    plain = np.flatnonzero((adata.X > 24).all(axis=0) & (effect == 0))
    lost, gained = plain[:10], plain[10:20]
    adata.X[np.ix_(treated, lost)] = adata.X[np.ix_(~treated, gained)] = np.nan
    table = eb.tl.differential_test(adata, "arm")
    assert table.iloc[plain[:20]].eval("absent and qvalue < 0.05").all()
    assert (table["effect"].iloc[lost] < -2).all()
    assert (table["effect"].iloc[gained] > 2).all()


def test_a_feature_that_a_batch_lacks_is_not_called():
    adata, _, effect = study((8, 8))
    adata.obs["plex"] = plex = np.array(list("aaaaaabb" + "bbbbbbbb"))
    adata.X[plex == "a"] += np.random.default_rng(1).normal(size=FEATURES)
    adata.X[np.ix_(plex == "b", range(2600, 2800))] = np.nan
    adata.X[np.ix_(plex == "a", range(2800, 3000))] = np.nan
    eb.pp.eelm_impute(adata, batch_key="plex")
    called = eb.tl.differential_test(adata, "arm")["pvalue"] < 0.05
    assert not called.iloc[2600:2800].any()
    assert called.iloc[2800:].mean() < 0.1
    assert called[effect == 0].mean() <= 0.065
    unadjusted = eb.tl.differential_test(adata, "arm", batch_key=False)["pvalue"] < 0.05
    assert unadjusted[effect == 0].mean() > 0.2


def test_a_few_complete_features_get_students_test_paired_or_not():
    x, treated = np.random.default_rng(0).normal(size=(10, 4)), np.arange(10) < 5
    adata = annotated(x, treated, patient=np.arange(10) % 5)
    table = eb.tl.differential_test(adata, "arm")
    np.testing.assert_allclose(table["effect"], x[:5].mean(axis=0) - x[5:].mean(axis=0))
    np.testing.assert_allclose(table["pvalue"], stats.ttest_ind(x[:5], x[5:]).pvalue)
    np.testing.assert_allclose(table["qvalue"], stats.false_discovery_control(table["pvalue"]))
    paired = eb.tl.differential_test(adata, "arm", batch_key="patient")
    np.testing.assert_allclose(paired["pvalue"], stats.ttest_rel(x[:5], x[5:]).pvalue)


def test_filled_cells_never_count_wherever_they_were_copied():
    adata = study(gaps="curve")[0]
    adata = adata[:, np.isfinite(adata.X).any(axis=0)].copy()
    expected = eb.tl.differential_test(adata, "arm")
    adata.X = np.nan_to_num(adata.X)
    eb.pp.eelm_impute(adata, key_added="mine", missing_values=0, max_missing=0.8)
    adata.X = adata.layers["copy"] = adata.layers["mine"]
    for options in ({}, {"layer": "copy"}, {"key": "mine"}):
        pd.testing.assert_frame_equal(eb.tl.differential_test(adata, "arm", **options), expected)


def test_intensities_give_log2_fold_changes():
    adata, treated, _ = study(gaps="curve")
    expected = eb.tl.differential_test(adata, "arm")
    actual = eb.tl.differential_test(annotated(np.exp2(adata.X), treated), "arm")
    assert (expected.attrs["scale"], actual.attrs["scale"]) == ("linear", "log")
    pd.testing.assert_frame_equal(actual, expected, atol=2e-3)


def test_constant_empty_and_flagged_features():
    adata = study()[0][:, :200].copy()
    adata.X[:, 0], adata.X[:, 1] = 22.1, np.nan
    adata.var["decoy"] = np.arange(200) == 2
    table = eb.tl.differential_test(adata, "arm")
    assert table.index.equals(adata.var_names)
    assert table.iloc[0][["effect", "pvalue", "n_group"]].tolist() == pytest.approx([0, 1, 6])
    assert table.iloc[1:3][["effect", "pvalue", "qvalue"]].isna().all(axis=None)


def test_choosing_groups():
    x = (
        np.random.default_rng(0).normal(0, 0.01, (10, 30))
        + np.r_[[0] * 3, [1] * 3, [3] * 3, 99][:, None]
    )
    adata = annotated(x, np.arange(10) < 5, dose=[1, 1, 1, 2, 2, 2, 3, 3, 3, None])

    def effect(groupby="dose", **groups):
        return round(eb.tl.differential_test(adata, groupby, **groups)["effect"].mean(), 1)

    assert (effect(group=3), effect(group=1, reference=2)) == (2.5, -1)
    assert effect("arm", reference="treated") == -effect("arm") > 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groupby": "sex"}, KeyError, "'arm'"),
        ({"groupby": "site", "mask_obs": np.arange(6) < 2}, ValueError, "two groups.*has 'a'"),
        ({"group": "drug"}, ValueError, "no group 'drug'.*'treated'"),
        ({"groupby": "site", "group": "c"}, ValueError, "'c' has 1"),
        ({"group": "treated", "reference": "treated"}, ValueError, "different groups"),
        ({"batch_key": "arm"}, ValueError, "batch_key=False"),
        ({"key": "eelm"}, KeyError, "run pp.eelm_impute"),
        ({"scale": "log2"}, ValueError, "'log'"),
        ({"layer": "logged"}, ValueError, "infinite"),
    ],
)
def test_bad_input_is_named(options, error, message):
    adata = annotated(np.eye(6), np.arange(6) < 3, site=list("aabbac"))
    adata.layers["logged"] = np.where(adata.X, -np.inf, 1)
    with pytest.raises(error, match=message):
        eb.tl.differential_test(adata, **{"groupby": "arm"} | options)


def test_many_pairs_need_no_table_of_patients_by_samples():
    patients = np.arange(20_000) // 2
    x = np.random.default_rng(0).normal(size=(len(patients), 3))
    adata = annotated(x, np.arange(len(x)) % 2 == 0, patient=patients)
    tracemalloc.start()
    table = eb.tl.differential_test(adata, "arm", batch_key="patient")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(table["pvalue"], stats.ttest_rel(x[::2], x[1::2]).pvalue)
    assert peak < 100e6
