import re

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from reference.pages import Page

import eelm_bio as eb
from eelm_bio.io._results import outcomes

HOSTILE = '<script>a()</script>"><u>{{7*7}}$\\x$'


def report(adata, folder, *arguments, **options):
    table = eb.tl.differential_test(adata, *arguments, report=folder / "report.html", **options)
    return Page(folder / "report.html"), table


def test_it_says_what_the_table_says(proteins, tmp_path):
    adata = proteins.copy()
    adata.X[5] *= np.exp2(np.random.default_rng(0).normal(0, 1, 300))
    notes = ["Read x.txt: 300 features", "  sample columns: 'D:/secret'", "  5 contaminants"]
    page, table = report(adata, tmp_path, "dose", contrasts="all", notes=notes)
    rows = {row[0]: row for row in reversed(page.rows)}
    for name, own in table.groupby("contrast"):
        called = own["effect"][own["qvalue"] < 0.05]
        counts = own["pvalue"].count(), (called > 0).sum(), (called < 0).sum()
        assert rows[name][2:5] == list(map(str, counts))
    best = table[table["contrast"] == "high vs low"].iloc[0]
    assert rows["GENE0 P0;Q0"][1] == f"{best['effect']:.2f}"
    assert rows["GENE1 P1;Q1"][-1] == "absent 4 vs 0"
    assert [row[0] for row in page.rows if row[-1] == "outlier"] == [adata.obs_names[5]]
    assert f"{adata.obs_names[5]} (mid) lies" in page.text
    assert rows[adata.obs_names[0]][2] == str(np.isfinite(adata.X[0, :295]).sum())
    assert all(said in page.text for said in (*table.attrs["steps"], notes[0], "5 contaminants"))
    assert "secret" not in page.text
    assert page.is_self_contained
    assert list(tmp_path.iterdir()) == [tmp_path / "report.html"]


def test_names_stay_text(proteins, tmp_path):
    adata = proteins[:8].copy()
    adata.obs_names = [HOSTILE, *"bcdefgh"]
    adata.obs["dose"] = [HOSTILE] * 4 + ["_b"] * 4
    adata.var["Gene names"] = adata.var["Protein names"] = "<u>$\\x$"
    page, _ = report(adata, tmp_path, "dose", title=HOSTILE, notes=[HOSTILE])
    assert not page.has_foreign_markup
    assert f"_b vs {HOSTILE}" in page.text


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"groupby": "age"}, "None of the"),
        ({"design": "~ sex * dose", "coef": "sex"}, "12samples in 6 groups"),
    ],
)
def test_slopes_and_formulas(proteins, tmp_path, options, expected):
    page, _ = report(proteins, tmp_path, **options)
    assert expected in page.text
    assert " vs " not in page.text


def test_many_samples_go_to_an_appendix_and_unused_ones_are_named(tmp_path):
    adata = eb.datasets.srbct()[:, :50].copy()
    adata.X = np.nan_to_num(adata.X, nan=1)
    adata.obs.loc[adata.obs_names[0], "label"] = None
    page, _ = report(adata, tmp_path, "label", group="EWS")
    assert f"Not used {adata.obs_names[0]}." in page.text
    assert "There are none" in page.text
    assert {row[0] for row in page.rows[-adata.n_obs :]} == set(adata.obs_names)
    assert page.rows[-1][:2] == [adata.obs_names[0], "not used"]


def test_the_report_names_the_samples_that_fail_qc(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(22, 2, 400) + rng.normal(0, 0.3, (12, 400))
    x[0, 100:], x[1], x[6], x[7] = np.nan, 20, x[6] + rng.normal(0, 1, 400), x[7] + 3
    adata = AnnData(x, {"group": [*"aaaaaabbbbbb"]})
    eb.tl.differential_test(adata, "group", report=tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert [row[0] for row in page.rows if row[-1] == "outlier"] == ["0", "1", "6"]
    assert "0 (a) has 100 values where 400 are usual" in page.text
    assert "1 (a) has about the same value in every feature" in page.text
    assert "6 (b) lies 3." in page.text


def intensities(n_samples, seed=0, n_features=400, sd=0.2):
    rng = np.random.default_rng(seed)
    return rng.normal(22, 2, n_features) + rng.normal(0, sd, (n_samples, n_features)), rng


def shares(cells):
    return [float(cell.removesuffix("%")) for cell in cells]


def test_a_weak_sample_is_said_to_be_weak(tmp_path):
    x, _ = intensities(10)
    x[2] -= np.log2(330)
    page, _ = report(AnnData(np.exp2(x), {"group": [*"aaaaabbbbb"]}), tmp_path, "group")
    assert re.search(r"2 \(a\) is 3[234]0 times weaker than its group\.", page.text)


def test_the_count_says_that_small_changes_did_not_count(proteins, tmp_path):
    page, table = report(proteins, tmp_path, "dose", group="mid", reference="low", min_effect=1)
    called = (table["qvalue"] < 0.05).sum()
    assert f"{called}changed by more than 2-fold" in page.text
    assert "lower in mid than in low, by more than 2-fold at an FDR" in page.text
    assert "down by more than 2-fold at q" in outcomes(table)[0]


@pytest.mark.parametrize(
    "asked",
    [
        {"groupby": "stage", "batch_key": "plex"},
        {"groupby": "stage", "covariates": "plex"},
        {"design": "~ plex + stage"},
    ],
)
def test_batches_hide_neither_the_spread_nor_an_outlier(tmp_path, asked):
    x, rng = intensities(24)
    obs = {"stage": [*"abc"] * 8, "plex": np.repeat([*"wxyz"], 6)}
    x += rng.normal(0, 1.5, (4, 400)).repeat(6, axis=0)
    x[0] += rng.normal(0, 0.6, 400)
    page, _ = report(AnnData(np.exp2(x), obs), tmp_path, **asked)
    as_tested, raw = shares(next(row for row in page.rows if row[:2] == ["b", "8"])[-2:])
    assert 12 <= as_tested <= 16 < 80 < raw  # An sd of 0.2 on log2 is a CV of 14%.
    assert [row[0] for row in page.rows if row[-1] == "outlier"] == ["0"]
    assert "The test allows for plex." in page.text


def drifting_study(in_blocks=False):
    """Every fifth run is a pool, with half the noise. All features fade, each at its own rate."""
    x, rng = intensities(40)
    is_pool, order = np.arange(40) % 5 == 0, np.arange(40)
    x[is_pool] = (x[is_pool] + x.mean(axis=0)) / 2
    x += np.outer(order / 39, rng.uniform(-3, -0.5, 400))
    groups = np.where(is_pool, None, np.where(order < 20 if in_blocks else order % 2, "a", "b"))
    names = [f"QC_{at}" if pool else f"s{at}" for at, pool in enumerate(is_pool)]
    obs = {"group": groups, "Injection order": order + 1, "surname": ["Private"] * 40}
    return AnnData(np.exp2(x), pd.DataFrame(obs, names))


def test_drift_and_the_spread_of_the_pools_are_reported(tmp_path):
    adata = drifting_study()
    page, _ = report(adata, tmp_path, "group", normalize=False)
    sds = np.log(adata.X[::5]).std(axis=0, ddof=1)
    cv = np.sqrt(np.expm1(np.median(sds) ** 2))
    assert f"In the 8 pooled QC samples, the median feature has a CV of {cv:.0%}." in page.text
    assert re.search(r"drift with the run order in (39\d|400) of 400 features", page.text)
    assert "The test does not allow for it." in page.text
    assert "Not used" not in page.text
    assert "Private" not in (tmp_path / "report.html").read_text(encoding="utf-8")

    page, _ = report(adata, tmp_path, "group", covariates="Injection order")
    assert "The test allows for a steady drift." in page.text


def test_groups_that_were_run_in_turn_are_told_of(tmp_path):
    page, _ = report(drifting_study(in_blocks=True), tmp_path, "group")
    assert "so the drift may pass for a real change" in page.text

    obs = {"group": [*"aaaabbbb"], "Run": [1, 2, 3, 4, 5, 1, 2, 3], "Order of injection": range(8)}
    page, _ = report(AnnData(intensities(8)[0], obs), tmp_path, "group")
    assert "in the order of what was tested. A drift" in page.text.split("Every feature")[0]
    assert "These samples could hide a drift" in page.text


def test_samples_that_only_sound_like_pools_are_none(tmp_path):
    x, _ = intensities(10)
    obs = {"group": [*"aaaabbbb", None, None], "library": ["Pool1"] * 10}
    obs["note"] = [""] * 8 + ["QC failed"] * 2
    names = [*"abcdefgh", "Liverpool", "QC_blank"]
    page, _ = report(AnnData(x, pd.DataFrame(obs, names)), tmp_path, "group")
    assert "pooled QC" not in page.text
    assert "Not used Liverpool, QC_blank." in page.text

    obs = pd.DataFrame(
        {"group": [*"aaaaabbbbb"], "reason": ["QC", *[""] * 8, "QC"]}, [*"abcdefghij"]
    )
    page, _ = report(AnnData(x, obs), tmp_path, "group", mask_obs=obs["reason"] == "")
    assert "pooled QC" not in page.text


def test_a_large_study_says_what_it_left_out(proteins, tmp_path, monkeypatch):
    monkeypatch.setattr("eelm_bio._report.explorer.MOST_RESULTS", 3 * 100)
    monkeypatch.setattr("eelm_bio._report.explorer.MOST_VALUES", 12 * 40)
    monkeypatch.setattr("eelm_bio._report.study._MOST_SECTIONS", 2)
    page, _ = report(proteins, tmp_path, "dose", files={"Results": tmp_path / "all.xlsx"})
    assert "the first 100 of the 300 features and leaves out the other 200" in page.text
    assert "here for the first 40 and left out for the others" in page.text
    assert "Of the 3 contrasts, the 2 with the most changes" in page.text
    assert "Resultsall.xlsx" in page.text
    assert page.is_self_contained
