import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from reference.pages import Page

import eelm_bio as eb
from eelm_bio.cli import main

FEATURES = ["X463.2329_7.9", "X120.08_1.2", "X88.04_0.5"]
NAMES = ["SM 18:1;O2/16:0", "", "2,3-butanediol"]
CLEAN = 'id,name\nX88.04_0.5,"2,3-butanediol"\nother,unused\nX463.2329_7.9,SM 18:1;O2/16:0\n'


@pytest.fixture(autouse=True)
def _peaks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).normal(20, 1, (3, 8))
    pd.DataFrame(values, FEATURES, [*"abcdefgh"]).to_csv("peaks.csv", index_label="feature")


def named_by(text, tmp_path):
    (tmp_path / "names.csv").write_text(text, encoding="utf-8")
    return (
        eb.io.read("peaks.csv", feature_sheet="names.csv", quiet=True).var["feature_name"].tolist()
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "Annotations,\n\n" + CLEAN.replace("other,unused", ","),
        CLEAN.removeprefix("id,name\n"),
        CLEAN.replace("X", "") + "120.08_1.2,N/A\n",
        "Annotations,2024\nid,name,mz\n" + CLEAN.removeprefix("id,name\n").replace("\n", ",1\n"),
        '"mz"\t"adduct"\t"name"\n"X88.04_0.5"\t88\t"[M+H]+"\t"2,3-butanediol"\n'
        '"X463.2329_7.9"\t463\t"[M+H]+"\t"SM 18:1;O2/16:0"\n',
        "mz\tidentity\tpeak\n463.2\tSM 18:1;O2/16:0\tX463.2329_7.9\n"
        "88\t2,3-butanediol\tX88.04_0.5\n120\tNA\tX120.08_1.2\n",
        "ID;Class;METABOLITE NAME\nX88.04_0.5;diol;2,3-butanediol\n"
        'X463.2329_7.9;lipid;"SM 18:1;O2/16:0"\n',
    ],
)
def test_a_sheet_as_users_save_it(text, tmp_path):
    assert named_by(text, tmp_path) == NAMES


def test_other_spellings_match_only_where_they_mean_the_same(tmp_path):
    features = ["Cit+", "Gln+", "Gln-", "100.10", "X5.HT", "Ala."]
    pd.DataFrame(np.ones((6, 4)), features, [*"abcd"]).to_csv("peaks.csv", index_label="feature")
    sheet = "id,name\nCit-,a\nGln-,b\ngln+,c\n100.1,d\n5-HT,e\nAla+,f\nAla-,g\n"
    assert named_by(sheet, tmp_path) == ["", "c", "b", "d", "e", ""]


def test_candidates_for_one_feature_are_all_kept(tmp_path):
    assert named_by(CLEAN + "X88.04_0.5,acetoin\n", tmp_path)[2] == "2,3-butanediol; acetoin"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,name\nP1,albumin\n", "identifiers, such as 'X463.2329_7.9'"),
        ("id\nX88.04_0.5\n", "one with the names"),
        ("id,this,that\nX88.04_0.5,x,y\n", "Call the right one 'name'"),
        ("a,b,name\nX88.04_0.5,X120.08_1.2,x\n", "Call the right one 'feature'"),
    ],
)
def test_a_sheet_that_leaves_doubt_is_refused(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        named_by(text, tmp_path)


def test_the_page_and_the_table_have_the_names_and_the_page_has_its_sources(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/names.csv").write_text(CLEAN)
    pd.DataFrame({"sample": [*"abcdefgh"], "group": [*"xxxxyyyy"]}).to_csv("s.csv", index=False)
    command = "test peaks.csv out.csv --samples s.csv --group group --report page.html"
    result = CliRunner().invoke(main, f"{command} --feature-sheet private/names.csv".split())
    assert "names.csv names 2 of the 3 features" in result.output
    assert pd.read_csv("out.csv")["feature_name"].fillna("").tolist() == NAMES
    page = Page(tmp_path / "page.html")
    assert f"{NAMES[0]} {FEATURES[0]}" in [row[0] for row in page.rows]
    sources = "Datapeaks.csv Sample sheets.csv Feature sheetnames.csv Resultsout.csv"
    assert sources.replace(" ", "") in page.text.replace(" ", "")
    assert "private" not in page.text

    adata = eb.io.read("peaks.csv", sample_sheet="s.csv", feature_sheet="private/names.csv")
    eb.tl.differential_test(adata, "group", report="page.html", files={"Results": "out.csv"})
    assert sources.replace(" ", "") in Page(tmp_path / "page.html").text.replace(" ", "")
