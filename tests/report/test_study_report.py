import numpy as np
import pytest
from anndata import AnnData
from reference.pages import Page

import eelm_bio as eb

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
    assert rows["GENE0"][1:3] == ["P0", f"{best['effect']:.2f}"]
    assert rows["GENE1"][-1] == "absent 4 vs 0"
    assert [row[0] for row in page.rows if row[-1] == "outlier"] == ["mid_2"]
    assert "mid_2 (mid) lies" in page.text
    assert rows["low_1"][2] == str(np.isfinite(adata.X[0, :295]).sum())
    assert all(said in page.text for said in (*table.attrs["steps"], notes[0], "5 contaminants"))
    assert "secret" not in page.text
    links = {address[1:] for address in page.addresses if not address.startswith("data:image/png")}
    assert links <= page.ids
    assert list(tmp_path.iterdir()) == [tmp_path / "report.html"]


def test_names_stay_text(proteins, tmp_path):
    adata = proteins[:8].copy()
    adata.obs_names = [HOSTILE, *"bcdefgh"]
    adata.obs["dose"] = [HOSTILE] * 4 + ["_b"] * 4
    adata.var["Gene names"] = adata.var["Protein names"] = "<u>$\\x$"
    page, _ = report(adata, tmp_path, "dose", title=HOSTILE, notes=[HOSTILE])
    assert not page.tags & {"script", "u", "link"}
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
    assert {row[0] for row in page.rows[1 - adata.n_obs :]} == set(adata.obs_names[1:])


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
