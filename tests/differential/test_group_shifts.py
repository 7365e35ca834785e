"""A shift between groups is removed if it is loading, kept if it is enrichment, or asked about."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from click.testing import CliRunner

import eelm_bio as eb
from eelm_bio.cli import main

FEATURES = 1500
SECOND = np.repeat([0, 1], 4)


def enrichment(rng, share, low=1, high=6):
    return rng.uniform(low, high, FEATURES) * (rng.random(FEATURES) < share)


def labelled(x, groups):
    names = [f"s{at}" for at in range(len(x))]
    return AnnData(x, pd.DataFrame({"group": [f"g{code}" for code in groups]}, names))


def study(rng, changes, shift=0.0, limit=-np.inf, groups=SECOND, sd=0.3):
    """Log2 values under a soft detection limit, and the samples' true loadings."""
    loadings = rng.normal(0, 0.15, len(groups)) + shift * (groups == 1)
    noise = rng.normal(0, sd, (len(groups), FEATURES)) * rng.lognormal(0, 0.3, FEATURES)
    x = rng.normal(22, 2, FEATURES) + noise + changes + loadings[:, None]
    return labelled(np.where(x + rng.normal(0, 0.7, x.shape) < limit, np.nan, x), groups), loadings


def loadings_in_test(adata, *arguments, **options):
    table = eb.tl.differential_test(adata, *arguments, **options)
    return np.array(list(table.attrs["loadings"].values()))


def assert_loadings(found, true, atol=0.12):
    np.testing.assert_allclose(found, true - true.mean(), atol=atol)


def within_groups(loadings, groups=SECOND):
    return loadings - (np.bincount(groups, loadings) / np.bincount(groups))[groups]


@pytest.mark.parametrize("limit", [-np.inf, 22])
@pytest.mark.parametrize(("share", "shift"), [(0.3, 1), (0.6, -1), (0.75, 1), (0.85, 0)])
def test_a_pull_downs_loadings_are_those_of_its_background(share, shift, limit):
    rng = np.random.default_rng(0)
    adata, true = study(rng, np.outer(SECOND, enrichment(rng, share)), shift, limit)
    assert_loadings(loadings_in_test(adata, "group"), true)
    for groupby in "group", None:
        assert_loadings(eb.pp.normalize_samples(adata, groupby, copy=True).obs["loading"], true)


def test_enrichment_without_a_background_is_kept_as_measured():
    rng = np.random.default_rng(0)
    adata, true = study(rng, np.outer(SECOND, rng.normal(3, 1.5, FEATURES)), limit=22.5)
    table = eb.tl.differential_test(adata, "group")
    assert_loadings(list(table.attrs["loadings"].values()), within_groups(true))
    # The error of the densest cluster's place, which is large, is not charged to the effects.
    complete = ~np.isnan(adata.X).any(axis=0)
    assert table["se"][complete].median() < 0.3
    assert any("apart, and that was kept" in step for step in table.attrs["steps"])
    eb.pp.normalize_samples(adata)
    assert_loadings(adata.obs["loading"], within_groups(true))


def test_several_baits_are_each_set_against_the_control():
    rng, groups = np.random.default_rng(0), np.repeat([1, 0, 2, 3], 3)
    changes = np.array([enrichment(rng, share) for share in (0, 0.8, 0.6, 0.2)])
    adata, true = study(rng, changes[groups], 1, 21, groups)
    assert_loadings(loadings_in_test(adata, "group"), true)


@pytest.mark.parametrize("n_baits", [3, 10])
def test_the_rest_is_normalised_group_by_group(n_baits):
    rng, groups = np.random.default_rng(0), np.repeat(range(n_baits + 1), 3)
    changes = np.array([enrichment(rng, share) for share in [0] + [0.6] * n_baits])
    adata, true = study(rng, changes[groups], 0, 21, groups)
    assert_loadings(loadings_in_test(adata, "group", group="g1"), true, 0.15)


@pytest.mark.parametrize("n_controls", [1, 2])
def test_few_controls_are_found_without_their_names(n_controls):
    rng, bait = np.random.default_rng(0), np.repeat([0, 1], [n_controls, 8])
    changes = np.outer(bait, rng.normal(3, 1.5, FEATURES))
    changes[:n_controls] += rng.normal(0, 0.4, (n_controls, FEATURES))  # Controls are less alike.
    adata, true = study(rng, changes, limit=22.5, groups=bait)
    adata.obs["name"] = adata.obs_names
    for groupby in None, "name":
        found = eb.pp.normalize_samples(adata, groupby, copy=True).obs["loading"]
        assert_loadings(found, within_groups(true, bait), 0.2)


@pytest.mark.parametrize("share", [0.45, 0.75, 1])
def test_a_second_factor_leaves_the_enrichment(share):
    rng, bait = np.random.default_rng(0), np.repeat([0, 1], 6)
    adata, true = study(rng, np.outer(bait, enrichment(rng, share)), limit=22, groups=bait)
    adata.obs["side"], adata.obs["mouse"] = np.resize(["l", "r"], 12), np.repeat([*"abcdef"], 2)
    adata.obs["age"] = rng.normal(60, 5, 12)
    true = within_groups(true, bait) if share == 1 else true
    for options in (
        {"groupby": "side"},
        {"design": "~ group * side"},
        {"design": "~ group + side"},
        {"design": "~ group * side", "batch_key": "mouse"},
        {"design": "~ group * age", "groupby": "group"},
    ):
        assert_loadings(loadings_in_test(adata, **options), true, 0.2)
    for shift in "auto", "keep":
        found = eb.pp.normalize_samples(adata, "side", group_shift=shift, copy=True)
        assert_loadings(found.obs["loading"], true, 0.2)


def test_a_named_batch_and_a_failed_run_are_not_taken_for_pull_downs():
    rng, groups = np.random.default_rng(0), np.arange(12) % 2
    for low, options in (np.arange(12) < 6, {"batch_key": "low"}), (np.arange(12) < 1, {}):
        adata, true = study(rng, np.outer(low, rng.normal(-2, 0.9, FEATURES)), 0, 21, groups)
        adata.obs["low"] = low.astype(str)
        missed = loadings_in_test(adata, "group", **options) - true
        assert missed[low].mean() - missed[~low].mean() < -1.5


@pytest.mark.parametrize("seed", range(6))
def test_a_weak_enrichment_of_most_features_is_not_taken_for_loading(seed):
    rng = np.random.default_rng(seed)
    adata, true = study(rng, np.outer(SECOND, enrichment(rng, 0.85, 0.5, 2.5)))
    with suppress(ValueError):
        assert_loadings(loadings_in_test(adata, "group"), true)


def test_a_slope_and_ratios_against_zero_keep_their_enrichment():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 8)
    change = enrichment(rng, 0.75)
    adata, true = study(rng, np.outer(time, change))
    adata.obs["time"] = time
    assert_loadings(loadings_in_test(adata, design="~ time"), true)
    ratios = AnnData(adata.X[4:] - adata.X[:4] + change / 2)
    np.testing.assert_allclose(
        loadings_in_test(ratios, design="~ 1"), true[4:] - true[:4], atol=0.12
    )


def test_a_group_of_blanks_leaves_the_others_normalised():
    rng, groups = np.random.default_rng(2), np.repeat([0, 1, 2], 4)
    lost = np.outer(groups == 2, rng.uniform(0, 6, FEATURES))
    adata, true = study(rng, -lost, 0.8, 20, groups)
    found = loadings_in_test(adata, "group", contrasts=[("g1", "g0")])[:8]
    assert_loadings(found - found.mean(), true[:8])


@pytest.mark.parametrize("seed", range(3))
def test_groups_that_differ_both_ways_in_most_features_are_normalised(seed):
    rng = np.random.default_rng(seed)
    adata, true = study(rng, np.outer(SECOND - 0.5, rng.laplace(0, 0.7, FEATURES)), 0.6, 20)
    assert_loadings(loadings_in_test(adata, "group"), true)


def test_a_detection_limit_hides_none_of_a_groups_loading():
    rng, errors = np.random.default_rng(0), []
    for _ in range(10):
        adata, true = study(rng, 0, 3, 22, sd=0.7)
        missed = loadings_in_test(adata, "group") - true
        errors.append(missed[4:].mean() - missed[:4].mean())
    assert abs(np.mean(errors)) < 0.05


@pytest.fixture
def unclear():
    """Without gaps, an enrichment of all features is the same as loading and change both ways."""
    rng = np.random.default_rng(0)
    return study(rng, np.outer(SECOND, rng.normal(2.5, 1.5, FEATURES)))


def test_where_the_data_cannot_tell_the_user_decides(unclear):
    adata, true = unclear
    for tool in eb.tl.differential_test, eb.pp.normalize_samples:
        with pytest.raises(ValueError, match=r"group_shift='keep'.*group_shift='remove'"):
            tool(adata, "group")
    with pytest.raises(ValueError, match="group_shift='keep' with groupby="):
        eb.pp.normalize_samples(adata)
    adata.obs["side"] = np.resize(["l", "r"], 8)
    with pytest.raises(ValueError, match=r"sets of like samples.*batch_key"):
        eb.tl.differential_test(adata, "side")
    for groupby in "group", "side":
        assert_loadings(loadings_in_test(adata, groupby, group_shift="keep"), within_groups(true))
    assert_loadings(
        loadings_in_test(adata, "group", group_shift="remove"), true + 2.5 * SECOND, 0.3
    )


def test_the_shell_names_remedies_that_work(unclear, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unclear[0][:, :600].copy().write_h5ad("in.h5ad")
    for command in "test in.h5ad out.csv", "impute in.h5ad filled.csv --normalize":
        words = [*command.split(), "--group", "group"]
        assert "--group-shift 'keep'" in CliRunner().invoke(main, words).output
        assert "kept, as asked" in CliRunner().invoke(main, [*words, "--group-shift=keep"]).output


@pytest.mark.parametrize(
    ("options", "message"), [({"group_shift": "keep"}, "groupby="), ({"group_shift": 1}, "unknown")]
)
def test_a_shift_that_cannot_be_followed_is_refused(unclear, options, message):
    with pytest.raises(ValueError, match=message):
        eb.pp.normalize_samples(unclear[0], **options)


def test_no_small_change_turns_removing_into_keeping():
    """From loading alone to enrichment, by steps."""
    shifts = []
    for spread in np.arange(0, 1.5, 0.05):
        rng = np.random.default_rng(0)
        adata, _ = study(rng, np.outer(SECOND, rng.normal(2.5, spread, FEATURES)), limit=22.5)
        try:
            found = eb.pp.normalize_samples(adata, "group", copy=True).obs["loading"].to_numpy()
        except ValueError:
            found = np.full(8, np.nan)
        shifts.append(found[4:].mean() - found[:4].mean())
    assert shifts[0] > 2.3
    assert abs(shifts[-1]) < 0.01
    assert np.nanmax(np.abs(np.diff(shifts))) < 0.2


def library(rng, changes, depths):
    means = rng.lognormal(3, 2, FEATURES) * 2**changes * np.asarray(depths)[:, None]
    return rng.negative_binomial(20, 20 / (20 + means)).astype(float)


def test_counts_are_set_by_their_background_or_else_by_their_depth():
    rng, depths = np.random.default_rng(0), np.exp2(2.0 * SECOND)
    for change in enrichment(rng, 0.65), rng.laplace(0, 0.8, FEATURES):
        adata = labelled(library(rng, np.outer(SECOND, change), depths), SECOND)
        assert_loadings(loadings_in_test(adata, "group"), np.log2(depths))


@pytest.mark.parametrize("depth", [1e-5, 1e-3, 0.03, 0.1, 0.2])
def test_a_shallow_library_costs_little_more_than_leaving_it_out(depth):
    rng, groups = np.random.default_rng(0), np.arange(12) % 2
    change = rng.choice([-1.5, 0, 1.5], FEATURES, p=[0.1, 0.8, 0.1])
    adata = labelled(library(rng, np.outer(groups, change), [depth] + [1] * 11), groups)
    table, without = (eb.tl.differential_test(each, "group") for each in (adata, adata[1:]))
    right, right_without = (
        np.sum((each["qvalue"] < 0.05) & (each["effect"] * change > 0)) for each in (table, without)
    )
    assert right > 0.95 * right_without
    assert np.mean(change[table["qvalue"] < 0.05] == 0) < 0.08
    assert any("1 far shallower library" in step for step in table.attrs["steps"])


@pytest.mark.parametrize("normalize", [True, False])
def test_amounts_are_not_tested_against_zero(normalize):
    rng = np.random.default_rng(0)
    logs = study(rng, 0)[0].X
    for x in logs, np.exp2(logs), library(rng, 0, np.ones(4)):
        with pytest.raises(ValueError, match="needs ratios"):
            eb.tl.differential_test(AnnData(x), design="~ 1", normalize=normalize)
