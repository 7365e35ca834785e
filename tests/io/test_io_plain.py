"""Plain tables as programs and people save them."""

import bz2
import gzip
import lzma
import re

import numpy as np
import pandas as pd
import pytest

import eelm_bio as eb
from eelm_bio.io.text import limits

NAMES = ["NA", "007", "SEPT2", "1e5", *(f"g{number}" for number in range(26))]
VALUES = np.random.default_rng(0).normal(0, 900, (30, 3)).round(2)
VALUES[[1, 20, 29], [0, 1, 2]] = np.nan


def table(sep=",", gap="NA", quote="", corner="gene", number=str, end="\n"):
    header = ["a1", "a2", "b1"] if corner is None else [corner, "a1", "a2", "b1"]
    lines = [sep.join(f"{quote}{name}{quote}" for name in header)]
    for name, row in zip(NAMES, VALUES.tolist(), strict=True):
        cells = [gap if np.isnan(value) else number(value) for value in row]
        lines.append(sep.join([f"{quote}{name}{quote}", *cells]))
    return end.join(lines) + end


def with_comma(value):
    return str(value).replace(".", ",")


def with_line(number, line, text=None):
    lines = (text or table()).splitlines()
    lines[number - 1] = line
    return "\n".join(lines) + "\n"


FAITHFUL = {
    "csv": table(),
    "write.csv": table(quote='"', corner=""),
    "write.csv2": table(";", quote='"', corner="", number=with_comma),
    "write.table": table(" ", quote='"', corner=None),
    "write.table with tabs": table("\t", quote='"', corner=None),
    "empty gaps": table("\t", gap=""),
    "Excel's gaps": table(gap="#N/A"),
    "Windows": "\ufeff" + table(end="\r\n"),
    "old Mac": table(end="\r"),
    "title": "Liver, day 3\n\n" + table(),
    "padded title": "Liver,,,\n,,,\n" + table(),
    "title below the header": table().replace("b1\n", "b1\nLiver,,,\n"),
    "bare title below the header": table(gap="").replace("b1\n", "b1\nLiver on day 3\n"),
    "comments": "# made by a program\n# version 2\n" + table("\t"),
    "group names": ",treated,treated,control\n" + table(),
    "separator hint": "sep=;\n" + table(";"),
    "trailing separator": table(end=",\n"),
    "leading separator": "".join(f",{line}\n" for line in table().splitlines()),
    "spaces after commas": table(", "),
}
TIDIED = {
    "no last newline": table().rstrip(),
    "empty rows": table().replace("g20,", "\n  \n,,,\ng20,") + ",,,\n\n",
    "quoted commas": table(number=lambda value: f'"{with_comma(value)}"'),
    "thousands": table("\t", number="{:,.2f}".format),
    "spaced thousands": table(";", number=lambda v: with_comma(f"{v:_.2f}").replace("_", "\xa0")),
    "typeset minus": table(number=lambda value: str(value).replace("-", "\u2212")),
    "aligned": table("   "),
    "write.table through Excel": table("\t", corner=None).replace("b1\n", "b1\t\n"),
}


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize("form", [*FAITHFUL, *TIDIED])
def test_every_form_gives_the_same_matrix(parsed, form, tmp_path):
    text = (FAITHFUL | TIDIED)[form]
    adata = parsed(text)
    eb.io.write(adata, tmp_path / "out.csv")
    for found in (adata, eb.io.read(tmp_path / "out.csv")):
        np.testing.assert_array_equal(found.X, VALUES.T)
        assert list(found.var_names) == NAMES
        assert list(found.obs_names) == ["a1", "a2", "b1"]
    if form in FAITHFUL:
        assert (tmp_path / "out.csv").read_bytes() == text.encode()


@pytest.mark.parametrize(("module", "ending"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_compressed(parsed, tmp_path, module, ending):
    adata = parsed(module.compress(table().encode()), f"T.CSV.{ending.upper()}")
    [path] = eb.io.write(adata, tmp_path / f"out.csv.{ending}")
    assert module.decompress(path.read_bytes()).decode() == table()


def with_column(name, cells, text=None):
    rows = [line.split(",", 1) for line in (text or table()).splitlines()]
    return "".join(f"{a},{cell},{b}\n" for (a, b), cell in zip(rows, [name, *cells], strict=True))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Entrez ID", range(100, 130)),
        ("# Peptides", [2] * 30),
        ("m/z", np.linspace(100, 900, 30)),
        ("adj.P.Val", np.linspace(0, 1, 30)),
        ("a1 Spectral Count", [2, 3] * 15),
        ("whatever", range(5, 35)),
        ("MW [kDa]", np.linspace(10.5, 300, 30)),
        ("chr", [1, 2, "X"] * 10),
    ],
)
def test_numeric_annotations_are_no_samples(saved, capsys, name, cells):
    adata = eb.io.read(saved(with_column(name, cells)))
    assert list(adata.obs_names) == ["a1", "a2", "b1"]
    said = capsys.readouterr().err
    assert "samples in columns" in said
    assert "sample columns: 'a1', 'a2', 'b1'" in said
    assert f"annotation columns: {name.replace('/', '_')!r}" in said


def intensities(names, **odd):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(25, 2, (40, 1)) + rng.normal(0, 0.3, (40, len(names))))
    frame.columns, frame.index = names, [f"p{number}" for number in range(40)]
    return frame.assign(**odd).to_csv()


@pytest.mark.parametrize(("name", "drop"), [("s4", 20), ("Blank", 20), ("skin", 10)])
def test_a_weak_sample_stays_a_sample(parsed, name, drop):
    text = intensities(["s1", "s2", "s3"], **{name: lambda frame: frame["s1"] - drop})
    assert parsed(text).n_obs == 4


def test_an_abridged_summary_names_each_doubtful_sample(saved, capsys):
    names = [f"s{number}" for number in range(30)]
    eb.io.read(saved(intensities([*names[:9], "Typical", *names[9:]])))
    assert "in no numbered series: 'Typical'\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", [table().replace("b1\n", "b1\ng99,,,\n"), table(gap="").replace("b1\n", "b1\nALB,,,\n")]
)
def test_a_first_feature_without_values_is_no_title(parsed, text):
    assert parsed(text).n_vars == 31


def test_an_identifier_among_counts_is_no_sample(parsed):
    counts = table(number=lambda value: str(abs(int(value))))
    with pytest.raises(ValueError, match="annotations='dbkey'"):
        parsed(with_column("dbkey", range(10**6, 10**6 + 30), counts))
    assert parsed(with_column("input", range(500, 530), counts)).n_obs == 4


def test_the_user_has_the_last_word(parsed):
    text = with_column("Score", np.linspace(0, 1, 30))
    assert list(parsed(text, columns=["Score", "a*"]).obs_names) == ["Score", "a1", "a2"]
    assert list(parsed(text, annotations="b1").obs_names) == ["a1", "a2"]


@pytest.mark.parametrize(
    ("text", "samples", "features"),
    [
        ("s1,s2\n1.5,2\nNA,NA\n3,4\n", ["s1", "s2"], ["1", "2", "3"]),
        ("code,s1,s2\n7157,1,2\n672,3,4\n", ["s1", "s2"], ["7157", "672"]),
        ("mz,s1,s2\n71.50,1,2\n67.2,3,4\n", ["s1", "s2"], ["71.50", "67.2"]),
        ("s1,s2,\n1.5,2,x\n3,4,y\n", ["s1", "s2"], ["x", "y"]),
        ("gene,0,0.5,1\nx,1,2,3\ny,4,5,6\n", ["0", "0.5", "1"], ["x", "y"]),
        ("gene,s,s\nx,1,2\nx,3,4\n", ["s", "s"], ["x", "x"]),
        ("gene,s1,s2,s3\nx,,1,\ny,,2,\n", ["s1", "s2", "s3"], ["x", "y"]),
        ("id,Length,A PSM count,B PSM count\nx,9,1,2\n", ["A PSM count", "B PSM count"], ["x"]),
        ("gene,LZ,GC,DZ\nx,1,2,3\n", ["LZ", "GC", "DZ"], ["x"]),
        ("gene,s1\nx,1\n", ["s1"], ["x"]),
    ],
)
def test_names(parsed, text, samples, features):
    adata = parsed(text)
    assert (list(adata.obs_names), list(adata.var_names)) == (samples, features)


def test_rows_below_the_header_describe_samples(parsed):
    adata = parsed(table().replace("b1\n", "b1\nkind,x,x,y\nbatch,1,2,1\n"))
    assert adata.obs.to_dict("list") == {"kind": ["x", "x", "y"], "batch": [1, 2, 1]}
    assert adata.n_vars == 30


def test_samples_in_rows(parsed, tmp_path):
    text = "sample,group,age,g1,g2\ns1,x,31,1.5,NA\ns2,y,45,2.5,3\n"
    adata = parsed(text, samples_in="rows")
    np.testing.assert_array_equal(adata.X, [[1.5, np.nan], [2.5, 3]])
    assert adata.obs.to_dict("list") == {"group": ["x", "y"], "age": [31, 45]}
    assert eb.io.write(adata, tmp_path / "out.csv")[0].read_text() == text


@pytest.mark.usefixtures("either_parser")
def test_stray_quotes_stay_text(parsed):
    notes = ["plain"] * 20 + ['"heavy" chain', '5" end', '"open', "x", 'shut"'] + ["plain"] * 5
    adata = parsed(with_column("note", notes).replace(",", "\t"))
    assert list(adata.var["note"]) == notes


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (",,\n,,\n", "is empty"),
        ("gene,a1,a2\n", "line 1: the table is empty"),
        ("gene,note\nx,y\n", "no column of numbers"),
        (with_line(25, "g19,1,2"), "line 25 ('g19') has 3 cells, but the header names 4"),
        (with_line(25, "g19,1,2,3,4"), "line 25 ('g19') has 5 cells"),
        (with_line(2, "x,1,2,3,4"), "line 2 ('x') has 5 cells"),
        (table()[:-8], "line 31 ('g25') has 3 cells"),
        (with_line(25, "g19,1,oops,3"), "line 25, column 'a2': 'oops' is not a number"),
        (with_line(2, "x,1,oops,3"), "line 2, column 'a2': 'oops'"),
        (table(gap="Filtered"), "pass na_values='Filtered'"),
        ("gene,s1,s2\nx,1,ND\ny,2,ND\n", "column 's2': 'ND'"),
        ("gene;a;b\nx;1.5;0,5\ny;2.5;0,7\nz;3.5;NA\n", "column 'b': '0,5' is not a number"),
        ("gene\ta\nx\t1,410\ny\t842\n", "'1,410' can be a fraction"),
        ("gene\ta\nx\t1.410\ny\t842\n", "'1.410' can be a fraction"),
        ("x,0.5,0.2\ny,1.5,3\n", "line 1 holds numbers where the column names should be"),
        (table() + "Total,1,2,3\n", "a row 'Total', which is no feature"),
        (with_line(25, "g19,1,\0,3"), "line 25 holds a NUL"),
        (table().replace("g3", "é").encode("cp1252"), "encoding='cp1252'"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_errors_name_the_place(parsed, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parsed(text)


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("gene,a,b\nx,1,Filtered\n", {"na_values": "Filtered"}, [1, np.nan]),
        ("gene,a,b\nx,1,-999.0\n", {"na_values": [-999]}, [1, np.nan]),
        ("gene,s1,s2\nx,1\n", {"pad_rows": True}, [1, np.nan]),
        ("gene\ta\tb\nx\t1,410\t2\n", {"decimal": "."}, [1410, 2]),
        ("gene\ta\tb\nx\t1,410\t2\n", {"decimal": ","}, [1.41, 2]),
        ("gene:a:b\nx:1:2\n", {"sep": ":"}, [1, 2]),
        ("day,9,4\nx,1,2\n", {"header_line": 1}, [1, 2]),
        ("gene\ta\tb\né\t1\t2\n".encode("utf-16"), {"encoding": "utf-16"}, [1, 2]),
    ],
)
def test_each_remedy_works(parsed, text, options, values):
    np.testing.assert_array_equal(parsed(text, **options).X.ravel(), values)


def test_truncated_gzip(parsed):
    with pytest.raises(ValueError, match="truncated or damaged"):
        parsed(gzip.compress(table().encode())[:-30], "table.csv.gz")


@pytest.mark.parametrize("limit", ["ROWS", "LINES", "COLUMNS", "LINE_BYTES", "TEXT_BYTES"])
@pytest.mark.usefixtures("either_parser")
def test_limits(parsed, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(ValueError, match="past the limit of 3"):
        parsed("gene,a,b,c\n" + "x,1,2,3.0000\n" * 40_000 + "x" * 4_100_000)


def test_limit_on_compression(parsed, monkeypatch):
    monkeypatch.setattr(limits, "_ANY_EXPANSION_BYTES", 1000)
    with pytest.raises(ValueError, match="500 times its size"):
        parsed(bz2.compress(b"gene,a\n" + b"x,1\n" * 100_000), "table.csv.bz2")


@pytest.mark.parametrize("header", [",s1", '"","s1"', "s1", "id,s1", "My study\nid,s1"])
def test_one_sample(parsed, header):
    adata = parsed(f"{header}\ncg1,0.405\ncg2,0.25\ncg3,\n")
    assert adata.to_df().fillna(-1).to_dict("index") == {
        "s1": {"cg1": 0.405, "cg2": 0.25, "cg3": -1}
    }


@pytest.mark.parametrize("first", ["a,0.405,0.61", "a,0.405,", "g0,1,2"])
def test_a_first_row_of_values_is_no_header(parsed, first):
    with pytest.raises(ValueError, match="header_line="):
        parsed(f"{first}\ng1,0.25,0.5\ng2,0.75,0.5\ng3,0.125,0.5\n")
