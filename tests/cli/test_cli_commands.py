"""The `eelm-bio` command, from files to files."""

import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import eelm_bio as eb
from eelm_bio.cli import main

GROUPS = ["=ill()", "well"] * 10


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """in.csv and sheet.csv, in the working folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 2)) @ rng.normal(size=(2, 20)) + rng.normal(8, 0.3, (80, 20))
    values[:30, ::2] += 6
    values[rng.random(values.shape) < 0.05] = np.nan
    names = [f"s{at}" for at in range(20)]
    frame = pd.DataFrame(values.round(4), [f"g{at}" for at in range(80)], names)
    frame.to_csv("in.csv")
    sheet = pd.DataFrame({"sample": names, "group": GROUPS, "plate": [1] * 10 + [2] * 10})
    sheet[::-1].to_csv("sheet.csv", index=False)
    return frame


def run(command, code=0):
    result = CliRunner().invoke(main, command)
    assert result.exit_code == code, result.output
    return result


def test_impute_equals_python(table):
    said = run("impute in.csv out.csv").stdout
    adata = eb.io.read("in.csv")
    eb.pp.eelm_impute(adata)
    for name, layer in [
        ("out", "eelm"),
        ("out.eelm_mask", "eelm_mask"),
        ("out.eelm_sd", "eelm_sd"),
    ]:
        written = np.loadtxt(f"{name}.csv", delimiter=",", skiprows=1, usecols=range(1, 21))
        np.testing.assert_array_equal(written.T, adata.layers[layer])
        assert f"{name}.csv" in said
    assert "80 features x 20 samples" in said
    assert f"Filled {table.isna().sum().sum()} cells" in said


def test_a_second_filling_keeps_the_mask_complete(table):
    run("impute in.csv once.csv --max-missing 0.05")
    run("impute once.csv twice.csv")
    np.testing.assert_array_equal(pd.read_csv("twice.eelm_mask.csv", index_col=0), table.isna())


def test_a_wrong_model_name_is_refused_before_the_work():
    run("classify in.csv out.csv --samples sheet.csv --label group --model model.h5ad", code=1)
    assert not Path("out.csv").exists()


def test_impute_passes_its_options_on():
    run(
        "impute in.csv out.h5ad --method paper --n-models 5 --missing-values -inf --scale linear "
        "--bounds -50, --missingness random --max-missing 0.5 --seed 3 --threads 1"
    )
    params = anndata.read_h5ad("out.h5ad").uns["eelm"]["params"]
    expected = {"method": "paper", "n_models": 5, "max_missing": 0.5, "rng": 3, "scale": "linear"}
    assert {key: params[key] for key in expected} == expected
    assert list(params["bounds"]) == [-50, np.inf]


def test_impute_by_batch():
    run("impute in.csv out.zarr --samples sheet.csv --batch-key plate")
    assert not np.isnan(anndata.read_zarr("out.zarr").layers["eelm"]).any()


def test_classify_then_predict(table):
    said = run(
        "classify in.csv classes.csv --samples sheet.csv --label group --model model.h5 "
        "--features features.xlsx"
    ).stdout
    assert "Balanced accuracy over 5 folds: 1.000" in said
    classes = pd.read_csv("classes.csv")
    assert list(classes["nearest"]) == ["'=ill()", "well"] * 10
    assert classes["predicted"].equals(classes["nearest"].where(classes["typicality"] >= 0.05))
    assert pd.read_excel("features.xlsx", engine="openpyxl")["aslfn_selected"][:30].all()
    table[::-1].to_csv("new.tsv", sep="\t")
    run("predict model.h5 new.tsv new.xlsx")
    predicted = pd.read_excel("new.xlsx", engine="openpyxl")
    assert list(predicted["predicted"]) == GROUPS
    np.testing.assert_allclose(predicted.filter(like="proba_").sum(axis=1), 1)


def test_classify_with_cls_under_any_label():
    Path("labels.cls").write_text("20 2 1\n# ill well\n" + "0 1 " * 10)
    run("classify in.csv out.h5ad --samples labels.cls --label phenotype")
    assert list(anndata.read_h5ad("out.h5ad").obs["aslfn"]) == ["ill", "well"] * 10


def test_compare():
    run("compare in.csv --report r.html --scores s.csv --method eelm --method mean --rate 0.1")
    assert "in.csv" in Path("r.html").read_text(encoding="utf-8")
    assert pd.read_csv("s.csv")["method"].nunique() == 2


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("impute none.csv out.csv", 1, "There is no file none.csv"),
        ("impute in.csv ./in.csv --overwrite", 1, "would change the input"),
        ("impute in.csv sheet.csv --samples sheet.csv -f", 1, "would change the input"),
        (
            "impute in.csv sheet.csv",
            1,
            "sheet.csv exists. Choose another name, or pass --overwrite",
        ),
        ("impute in.csv out.doc", 1, "its ending must be one of"),
        ("impute in.csv none/out.csv", 1, "there is no folder"),
        ("impute word.csv out.csv", 1, "pass --na-values 'ND'"),
        ("impute in.csv out.csv --encoding none", 1, "unknown encoding"),
        ("impute in.csv out.csv --layer raw", 1, "Error: There is no layer 'raw'"),
        ("impute in.csv out.csv --bounds 3", 2, "LOW,HIGH"),
        ("impute in.csv", 2, "Missing argument 'OUT'"),
        ("classify in.csv out.csv --label kind --samples sheet.csv", 1, "'group', 'plate'"),
        ("classify in.csv out.csv --label group --model out.csv", 1, "Two outputs"),
        ("predict sheet.csv in.csv out.csv", 1, "sheet.csv"),
        ("compare in.csv --report in.csv -f", 1, "would change the input"),
        ("--unknown", 2, "No such option"),
    ],
)
def test_errors_are_short_and_harmless(command, code, message):
    Path("word.csv").write_text("gene,a,b\nx,1,ND\ny,2,3\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    error = run(command, code).stderr
    assert message in error
    assert len(error.splitlines()) <= 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_companion_file_is_replaced_only_when_asked():
    Path("out.eelm_sd.csv").write_text("mine")
    assert "out.eelm_sd.csv exists" in run("impute in.csv out.csv", 1).stderr
    run("impute in.csv out.csv --overwrite")
    assert eb.io.read("out.eelm_sd.csv").shape == (20, 80)


@pytest.mark.parametrize("command", ["", "impute", "classify", "predict", "compare"])
def test_help_has_examples(command):
    assert f"Examples:\n    eelm-bio {command}" in run(f"{command} --help").stdout


def test_version():
    assert run("--version").stdout == f"eelm-bio {eb.__version__}\n"


def test_help_needs_no_heavy_import():
    check = "import sys, eelm_bio.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize(
    "command",
    [
        "impute in.csv out.csv",
        "test in.csv out.csv --samples sheet.csv --group group --report out.html",
        "compare in.csv --report out.html --scores out.csv --method mean --rate 0.1",
        "classify in.csv out.csv --samples sheet.csv --label group --cv 2 --model out.h5 "
        "--features more.csv --report out.html",
    ],
    ids=lambda command: command.split()[0],
)
def test_outputs_change_together_or_not_at_all(command, monkeypatch):
    for name in ("out.csv", "out.eelm_mask.csv", "out.html", "out.h5", "more.csv"):
        Path(name).write_text("old")
    before, replace = {path: path.read_bytes() for path in Path().iterdir()}, Path.replace

    def open_in_excel(path, target):
        if "out.csv" in (path.name, Path(target).name):
            raise PermissionError(13, "Permission denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", open_in_excel)
    result = run(f"{command} --overwrite", code=1)
    assert "Nothing was changed" in result.stderr
    assert "Wrote" not in result.output
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
