"""The test gives one answer, however the question is spelt and whichever way the data came."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from reference.studies import random_study
from scipy import sparse, stats

import eelm_bio as eb

pytestmark = pytest.mark.filterwarnings("ignore:.*taken as gaps")
results = eb.tl.differential_test
FIRST_PAIR = {"groupby": "group", "contrasts": [("day 10", "day 2")]}
RESULTS = ["effect", "se", "pvalue", "qvalue", "n_group", "n_reference", "absent"]


@pytest.fixture(params=range(6))
def adata(request):
    return random_study(request.param)


def assert_same(found, expected, columns=RESULTS):
    assert expected["pvalue"].notna().mean() > 0.5
    found, expected = (table[columns].to_numpy(float) for table in (found, expected))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def with_values(adata, x):
    return AnnData(x, adata.obs, adata.var)


def n_changed_calls(first, second):
    return np.sum((first["qvalue"] < 0.05) != (second["qvalue"] < 0.05))


def test_groups_and_formulas(adata):
    expected = results(adata, "group", reference="day 2")
    for design in "~ group", "~ C(group)", "~ 0 + group":
        assert_same(results(adata, design=design), expected)
        assert_same(results(adata, "group", design=design, reference="day 2"), expected)
    assert_same(results(adata, **FIRST_PAIR), expected[: adata.n_vars])
    assert_same(results(adata, "group")[: len(expected)], expected)


@pytest.mark.parametrize("replicate_key", [None, "unit"])
def test_covariates_batches_and_formulas(adata, replicate_key):
    adata = adata if replicate_key is None else random_study(2 * int(adata.n_obs) + 1)
    adata.obs["coded"], adata.obs["months"] = 2 - adata.obs["male"], 12 * adata.obs["age"] + 7
    more = ["age"] * (replicate_key is None)
    ask = FIRST_PAIR | {"replicate_key": replicate_key}
    expected = results(adata, **ask, covariates=["sex", "plex", *more])
    for spelling in (
        {"covariates": [*more, "plex", "male"]},
        {"covariates": ["coded", *["months"] * len(more)], "batch_key": "plex"},
        {"covariates": ["plex", *more], "batch_key": "sex"},
        {"design": " + ".join(["~ sex + group", *more, "C(plex)"])},
        {"design": " + ".join(["~ 0 + male", *more, "group"]), "batch_key": "plex"},
    ):
        assert_same(results(adata, **ask, **spelling), expected)


def test_a_slope_as_a_column_and_in_a_formula(adata):
    expected = results(adata, "age", covariates=["group"])
    assert_same(results(adata, design="~ group + age"), expected)
    assert_same(results(adata, design="~ center(age) + group", coef="age"), expected)


def test_numbered_groups_and_named_ones(adata):
    expected = results(adata, "group")
    adata.obs["day"] = adata.obs["group"].str.removeprefix("day ").astype(int)
    assert_same(results(adata, "day"), expected)
    assert expected.attrs["contrasts"][0] == "day 10 vs day 2"


def test_one_group_against_the_rest(adata):
    expected = results(adata, "group", group="day 10")
    assert_same(results(adata, "group", group="day 10", design="~ group"), expected)
    adata.obs["chosen"] = adata.obs["group"] == "day 10"
    assert_same(results(adata, "chosen"), expected)


@pytest.mark.parametrize("form", [np.copy, lambda x: np.round(np.exp2(np.nan_to_num(x) - 20))])
def test_the_order_of_samples_features_and_groups(adata, form):
    adata, rng = with_values(adata, form(adata.X)), np.random.default_rng(0)
    expected = results(adata, **FIRST_PAIR, covariates="sex")
    shuffled = adata[rng.permutation(adata.n_obs)][:, rng.permutation(adata.n_vars)].copy()
    shuffled.obs["group"] = pd.Categorical(shuffled.obs["group"], ["day 30", "day 10", "day 2"])
    assert_same(results(shuffled, **FIRST_PAIR, covariates="sex").loc[adata.var_names], expected)
    mirrored = results(adata, "group", contrasts=[("day 2", "day 10")], covariates="sex")
    assert_same(mirrored.assign(effect=-mirrored["effect"]), expected, RESULTS[:4])
    averaged = (results(each, **FIRST_PAIR, replicate_key="unit") for each in (shuffled, adata))
    assert_same(*(table.loc[adata.var_names] for table in averaged))


def test_the_unit_and_the_marker_of_gaps(adata):
    expected, raw = results(adata, "group"), np.exp2(adata.X)
    for x in (
        *(adata.X + 7, raw, raw / 1e5, raw / 1e12, raw * 1e3),
        *(np.nan_to_num(adata.X), np.nan_to_num(raw), np.nan_to_num(adata.X, nan=-999)),
        *(sparse.csr_matrix(np.nan_to_num(raw)), sparse.csc_matrix(adata.X)),
    ):
        assert_same(results(with_values(adata, x), "group"), expected)


def test_masks(adata):
    whole, some = results(adata, **FIRST_PAIR), np.arange(adata.n_vars) % 20 == 0
    masked = results(adata, **FIRST_PAIR, mask_var=some)
    assert_same(masked[some], whole[some], ["effect", "se", "pvalue"])
    assert masked["pvalue"][~some].isna().all()
    found = masked.dropna(subset="pvalue")
    np.testing.assert_allclose(found["qvalue"], stats.false_discovery_control(found["pvalue"]))
    kept = np.arange(adata.n_obs) > 0
    assert_same(results(adata, "group", mask_obs=kept), results(adata[kept], "group"))


@pytest.mark.parametrize("options", [{}, {"scale": "linear"}, {"missingness": "random"}])
def test_before_and_after_filling(adata, options):
    adata.X = np.nan_to_num(np.exp2(adata.X))
    expected = results(adata, "group")
    eb.pp.eelm_impute(adata, **options)
    assert_same(results(adata, "group"), expected)
    adata.X = adata.layers["eelm"].copy()
    assert_same(results(adata, "group", layer="X"), expected)


@pytest.mark.parametrize("complete", [False, True])
def test_one_more_gap_changes_little(adata, complete):
    adata = adata[:, ~np.isnan(adata.X).any(axis=0)].copy() if complete else adata
    before = results(adata, **FIRST_PAIR)
    adata.X[0, np.flatnonzero(~np.isnan(adata.X).any(axis=0))[0]] = np.nan
    after = results(adata, **FIRST_PAIR)
    assert n_changed_calls(before, after) <= 1
    assert np.nanquantile(np.abs(np.log(after["pvalue"] / before["pvalue"])), 0.9) < 0.1


def test_pairs_as_batches_and_as_units():
    adata = random_study(0)
    adata.obs["side"] = adata.obs["plex"]
    assert_same(
        results(adata, "side", replicate_key="unit"), results(adata, "side", batch_key="unit")
    )


def test_a_sample_that_the_fill_leaves_out_is_named_by_the_test():
    adata = random_study(1)
    adata.X[2] = np.random.default_rng(0).permutation(adata.X[2])
    eb.pp.filter_missing(adata, 1)
    eb.pp.eelm_impute(adata)
    assert results(adata, "group").attrs["steps"][1].endswith("were kept: 's2'.")
    assert adata.uns["eelm"]["n_failed_qc"] == 1
