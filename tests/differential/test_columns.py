"""Each column of the table means what its name says, and the methods say what was done."""

import re

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats

import eelm_bio as eb
from eelm_bio._core.differential.shrinkage import EffectPrior
from eelm_bio._runtime.progress import Progress

FEATURES = 1500
OWN = ["effect", "se", "ci_low", "ci_high", "pvalue", "qvalue"]


def study(size=4, groups="ab", limit=20.0, seed=0):
    """A fifth of the features rise in the last group, and some of them are off in the others."""
    rng, arm = np.random.default_rng(seed), np.repeat([*groups], size)
    change = (np.arange(FEATURES) < FEATURES / 5) * rng.gamma(2, 1, FEATURES)
    x = rng.normal(21.5, 2, FEATURES) + np.outer(arm == groups[-1], change)
    x += rng.normal(size=x.shape) * 0.9 / np.sqrt(rng.chisquare(6, FEATURES))
    x[x + rng.logistic(0, 0.3, x.shape) < limit] = np.nan
    obs = {"arm": arm, "pair": np.tile(np.arange(size), len(groups)), "age": rng.random(len(arm))}
    return AnnData(x, pd.DataFrame(obs).rename(index=str)), change


@pytest.mark.parametrize(
    "options",
    [{}, {"batch_key": "pair"}, {"covariates": "age"}, {"design": "~ arm * age", "coef": "age"}],
)
def test_p_is_under_5_percent_just_when_the_interval_excludes_zero(options):
    table = eb.tl.differential_test(study(groups="abc")[0], "arm", **options).dropna(
        subset="pvalue"
    )
    assert ((table["pvalue"] < 0.05) == (table["ci_low"] * table["ci_high"] > 0)).all()
    assert table.eval("ci_low < effect < ci_high").all()
    assert (np.isinf(table[["ci_low", "ci_high"]]).any(axis=1) == table["absent"]).all()
    for _, rows in table.groupby("contrast"):
        np.testing.assert_allclose(rows["qvalue"], stats.false_discovery_control(rows["pvalue"]))
        assert sorted(rows["rank"]) == list(range(1, len(rows) + 1))


def test_intervals_cover_the_true_change_under_a_detection_limit():
    adata, change = study(size=6)
    table = eb.tl.differential_test(adata, "arm", normalize=False)
    covered = (table["ci_low"] <= change) & (change <= table["ci_high"])
    assert 0.93 < covered[table["pvalue"].notna()].mean() < 0.975


def test_prioritize_decides_the_rank_alone():
    adata = study()[0]
    on, off = (eb.tl.differential_test(adata, "arm", prioritize=each) for each in (True, False))
    pd.testing.assert_frame_equal(on.drop(columns="rank"), off.drop(columns="rank"))
    assert off.dropna(subset="rank").sort_values("rank")["pvalue"].is_monotonic_increasing
    assert (
        on.dropna(subset="rank").sort_values("rank")["effect_shrunk"].abs().is_monotonic_decreasing
    )


def test_the_direction_of_other_features_changes_leaves_a_p_value_alone():
    adata, change = study(limit=0)
    adata.X[np.random.default_rng(0).random(adata.shape) < 0.1] = np.nan
    turned = adata.copy()
    turned.X[:, change > 0] = turned.X[::-1, change > 0]
    first, second = (
        eb.tl.differential_test(each, "arm", normalize=False)[change == 0].query("not absent")
        for each in (adata, turned)
    )
    np.testing.assert_allclose(first["pvalue"], second["pvalue"], atol=0.02)
    assert first["effect_shrunk"].mean() > 0 > second["effect_shrunk"].mean()


def test_shrunken_effects_are_nearer_the_truth():
    adata, change = study(size=3)
    table = eb.tl.differential_test(adata, "arm")
    raw, shrunk = (np.nanmean((table[name] - change) ** 2) for name in ("effect", "effect_shrunk"))
    assert shrunk < 0.75 * raw


def test_a_shrunken_effect_is_the_posterior_mean():
    prior = EffectPrior(np.array([0.1, 2, -0.1, -0.5]), np.array([0.4, 0.2, 0.3, 0.1]))
    effects, errors = np.array([-3, -0.2, 0.4, 5]), np.array([0.5, 0.3, 1, 2])
    grid = np.linspace(-12, 12, 480_000)
    density = sum(
        share * stats.halfnorm.pdf(grid * np.sign(sd), scale=abs(sd))
        for sd, share in zip(prior.sds, prior.shares, strict=True)
    )
    posterior = density * stats.norm.pdf(effects[:, None], grid, errors[:, None])
    expected = posterior @ grid / posterior.sum(axis=1)
    np.testing.assert_allclose(prior.shrunk(effects, effects / errors), expected, atol=1e-5)


def test_a_joint_test_finds_a_feature_that_one_of_many_groups_lacks():
    adata, change = study(groups="abcde")
    lost = np.flatnonzero((adata.X > 23).all(axis=0) & (change == 0))[:10]
    adata.X[4:8, lost] = np.nan
    table = eb.tl.differential_test(adata, "arm", joint=True)
    assert len(table) == FEATURES
    assert table.iloc[lost].eval("absent and qvalue < 0.05").all()
    assert (table.iloc[lost][["group", "reference"]] == "b").any(axis=1).all()
    assert table[["se", "ci_low", "ci_high"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("limit", "options", "cited", "not_cited"),
    [
        (0, {"normalize": False}, ["Smyth 2004", "no normalisation"], ["Mantel", "Ritchie"]),
        (20, {"batch_key": "pair"}, ["Mantel", "Lancaster", "~ arm + factor(pair)"], ["TREAT"]),
        (0, {"min_effect": 1, "prioritize": False}, ["TREAT", "by p-value"], ["Simes"]),
        (20, {"joint": True}, ["F-test", "Simes"], ["within each contrast"]),
    ],
)
def test_the_methods_name_what_was_applied(limit, options, cited, not_cited):
    attrs = eb.tl.differential_test(study(groups="abc", limit=limit)[0], "arm", **options).attrs
    assert all(words in attrs["methods"] for words in cited)
    assert not any(words in attrs["methods"] for words in not_cited)
    citations = {*re.findall(r"([A-Z]\w+)(?: et al\.| and \w+)? (\d{4})[);]", attrs["methods"])}
    listed = {re.match(r"(\w+) .*?\((\d{4})\)", each).groups() for each in attrs["references"]}
    assert citations == listed


@pytest.mark.parametrize("options", [{}, {"joint": True}, {"replicate_key": "pair"}])
def test_progress_runs_to_its_end(monkeypatch, options):
    done, totals = [], []
    start = Progress.__init__
    monkeypatch.setattr(Progress, "advance", lambda _, work: done.append(work))
    monkeypatch.setattr(
        Progress, "__init__", lambda *given: totals.append(given[2]) or start(*given)
    )
    eb.tl.differential_test(study(groups="abc")[0], "arm", **options)
    assert len(done) > 5
    assert sum(done) == pytest.approx(totals[-1])


@pytest.mark.parametrize("seed", [0, 6])
def test_effects_stay_bounded_where_crossed_factors_leave_the_gaps_little_to_compare(seed):
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame({"group": np.repeat(list("abcdef"), 12)}).rename(index=str)
    obs["subject"] = np.concatenate([rng.permutation(18)[:12] for _ in range(6)]).astype(str)
    obs["batch"], obs["site"] = rng.permutation(72) % 5, rng.choice(["north", "south"], 72)
    x = rng.normal(22, 2, 1000) + rng.normal(0, 0.3, (72, 1000))
    dropped = (rng.random((5, 1000)) < 0.2)[obs["batch"]]
    x[dropped | (x + rng.logistic(0, 0.5, x.shape) < 20)] = np.nan
    table = eb.tl.differential_test(
        AnnData(x, obs), "group", batch_key="batch", covariates=["subject", "site"]
    )
    assert table["effect"][table["n_group"] + table["n_reference"] > 12].abs().max() < 5
