"""Round trips, filled cells, workbooks and safe output."""

import csv
import errno
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import eelm_bio as eb
from eelm_bio._runtime.atomic import replacing
from eelm_bio.io import _write

TABLE = "gene,note,s1,s2\n=1+1,=A1,0.30000000000000004,NA\n007,@x,NA,2\n"
TEXT = st.text(" ab,;\t\n\"'é0#", max_size=6)
NUMBERS = st.floats(allow_infinity=False) | st.integers(-999, 999).map(lambda n: n / 8)


@pytest.fixture
def filled(parsed):
    adata = parsed(TABLE)
    mask = np.isnan(adata.X)
    adata.layers.update(eelm=np.where(mask, 9.5, adata.X), eelm_mask=mask, eelm_sd=mask * 0.25)
    adata.var["eelm_n_filled"] = mask.sum(axis=0)
    return adata


@pytest.mark.usefixtures("either_parser")
@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    values=arrays(float, (20, 3), elements=NUMBERS, fill=st.just(0.5)),
    notes=st.lists(TEXT, min_size=20, max_size=20),
    sep=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_table_survives(values, notes, sep, quoting):
    rows = [[f"g{at}", notes[at], *map(repr, row)] for at, row in enumerate(values.tolist())]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.txt"), Path(folder, "out.txt")
        with source.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter=sep, quoting=quoting)
            writer.writerows([["gene", "note", "s1", "s2", "s3"], *rows])
        adata = eb.io.read(source, quiet=True)
        eb.io.write(adata, target, quiet=True)
        with target.open(newline="", encoding="utf-8") as file:
            written = list(csv.reader(file, delimiter=sep))[1:]
    numbers = [[float(cell.replace("NA", "nan")) for cell in row[2:]] for row in written]
    np.testing.assert_array_equal(adata.X.T, values)
    assert [row[:2] for row in written] == [row[:2] for row in rows]
    np.testing.assert_array_equal(numbers, values)


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "xlsx", "gct", "pcl", "cdt", "h5ad", "zarr"])
def test_any_anndata_survives(tmp_path, ending):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(4, 6)) * 10.0 ** rng.integers(-200, 200, (4, 6))
    values[rng.random(values.shape) < 0.2] = np.nan
    adata = AnnData(values)
    adata.var_names = ["NA", "007", "SEPT2", "a,b", 'c"d', "=SUM(A1)"]
    adata.obs_names = ["s 1", "s;2", "é3", "s4"]
    adata.obs["group"] = ["x", "y", "x", "y"]
    dtype = adata.obs["group"].dtype
    again = eb.io.read(*eb.io.write(adata, tmp_path / f"out.{ending}"))
    np.testing.assert_array_equal(again.X, values)
    assert list(again.var_names) == list(adata.var_names)
    assert list(again.obs_names) == list(adata.obs_names)
    assert adata.obs["group"].dtype == dtype


@pytest.mark.parametrize("matrix", [sparse.csr_matrix([[0.1, 0]], dtype="f4"), np.array([[3, 0]])])
def test_other_matrices(tmp_path, matrix):
    [path] = eb.io.write(AnnData(matrix), tmp_path / "out.csv", samples_in="rows")
    assert path.read_text() == f"sample,0,1\n0,{matrix[0, 0]!s},0\n"


def test_filled_cells_go_beside_the_table(filled, tmp_path):
    table, mask, sd = eb.io.write(filled, tmp_path / "out.csv")
    assert table.read_text() == TABLE.replace("NA", "9.5")
    assert (mask.name, sd.name) == ("out.eelm_mask.csv", "out.eelm_sd.csv")
    np.testing.assert_array_equal(pd.read_csv(mask, index_col=0), [[0, 1], [1, 0]])
    np.testing.assert_array_equal(pd.read_csv(sd, index_col=0), [[0, 0.25], [0.25, 0]])
    assert eb.io.write(filled, tmp_path / "raw.csv", layer="X")[0].read_text() == TABLE


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.gct", "out.pcl", "out.xlsx"])
def test_a_written_table_remembers_its_filled_cells(filled, tmp_path, name):
    adata = eb.io.read(eb.io.write(filled, tmp_path / name)[0])
    np.testing.assert_array_equal(adata.layers["eelm_mask"], filled.layers["eelm_mask"])
    again = eb.io.read(eb.io.write(adata, tmp_path / "again.csv")[0])
    np.testing.assert_array_equal(again.layers["eelm_mask"], filled.layers["eelm_mask"])


def test_other_sheets_are_never_lost(tmp_path, capsys):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"a": [1.5, 2], "b": [3, 4]}, ["x", "y"]).to_excel(book, sheet_name="raw")
        pd.DataFrame({"who": ["me"]}).to_excel(book, sheet_name="notes")
    adata, before = eb.io.read(path), path.read_bytes()
    assert "sheets not read: 'notes'" in capsys.readouterr().err
    with pytest.raises(FileExistsError, match="would lose its sheets 'notes'"):
        eb.io.write(adata, path, overwrite=True)
    assert path.read_bytes() == before
    with pytest.warns(UserWarning, match="'notes' stay in the original"):
        eb.io.write(adata, tmp_path / "out.xlsx")


def test_a_workbook_keeps_text_and_marks_filled_cells(filled, tmp_path):
    [path] = eb.io.write(filled, tmp_path / "out.xlsx")
    book = openpyxl.load_workbook(path)
    assert book.sheetnames == ["data", "eelm_mask", "eelm_sd"]
    _, first, second = book["data"].rows
    assert [cell.value for cell in first] == ["=1+1", "=A1", 0.1 + 0.2, 9.5]
    assert [cell.data_type for cell in first + second] == list("ssnnssnn")
    assert [cell.fill.fill_type for cell in first[2:]] == [None, "solid"]
    np.testing.assert_array_equal(eb.io.read(path).X, filled.layers["eelm"])


def test_text_from_a_workbook_cannot_run_in_a_csv(filled, tmp_path):
    adata = eb.io.read(*eb.io.write(filled, tmp_path / "out.xlsx"))
    assert "\n'=1+1,'=A1," in eb.io.write(adata, tmp_path / "out.csv")[0].read_text()


def test_r_files(filled, tmp_path):
    pytest.importorskip("rpy2")
    adata = eb.io.read(*eb.io.write(filled, tmp_path / "out.RDS"))
    np.testing.assert_array_equal(adata.X, filled.layers["eelm"])


def test_worksheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["made in", 2024]}).to_excel(book, sheet_name="notes", index=False)
        for name, value in [("raw", 1.5), ("scaled", 2.5)]:
            frame = pd.DataFrame({"a": [value, None], "b": [3, 4]}, index=["x", "y"])
            frame.to_excel(book, sheet_name=name, startrow=1, startcol=1)
    np.testing.assert_array_equal(eb.io.read(path).X, [[1.5, np.nan], [3, 4]])
    assert eb.io.read(path, sheet="scaled").X[0, 0] == 2.5
    with pytest.raises(ValueError, match="only 'notes', 'raw', 'scaled'"):
        eb.io.read(path, sheet="Raw")


@pytest.mark.parametrize("ending", ["xlsx", "h5ad"])
def test_truncated_binary_files(filled, tmp_path, ending):
    [path] = eb.io.write(filled, tmp_path / f"out.{ending}")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match=f"out.{ending} is truncated"):
        eb.io.read(path)


def test_the_table_that_was_read_is_safe(filled, tmp_path):
    with pytest.raises(FileExistsError, match="the table that was read"):
        eb.io.write(filled, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == TABLE


def test_only_a_zarr_store_is_replaced(filled, tmp_path):
    for _ in range(2):
        eb.io.write(filled, tmp_path / "out.zarr")
    (tmp_path / "other.zarr" / "thesis").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="folder with other things"):
        eb.io.write(filled, tmp_path / "other.zarr", overwrite=True)


def test_a_full_disk_changes_nothing(filled, saved, tmp_path, monkeypatch):
    def fill_up(grid, path):
        path.write_text("half")
        if path.name.endswith("_sd.csv"):
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(_write, "write_text", fill_up)
    target = saved("before", "out.csv")
    with pytest.raises(OSError, match=r"Cannot write .*out\.csv: No space left"):
        eb.io.write(filled, target)
    assert target.read_text() == "before"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "table.csv"]


def test_permissions_are_ordinary_or_inherited(saved, tmp_path):
    ordinary, private = saved("", "ordinary"), saved("", "private")
    private.chmod(0o600)
    modes = {tmp_path / "new": ordinary.stat().st_mode, private: private.stat().st_mode}
    for path, mode in modes.items():
        with replacing(path) as draft:
            draft.write_text("text")
        assert (path.read_text(), path.stat().st_mode) == ("text", mode)


def test_a_layout_of_version_1_still_writes(tmp_path):
    layout = (
        '{"format": "table", "ending": ".csv", "dialect": {"sep": ";", "padded": false, '
        '"quoted": false, "newline": "\\n", "bom": false}, "decimal": ",", "gap": "NA", '
        '"samples_in": "columns", "roles": "nm", "keys": ["", "0"], "above": ["gene;0"], '
        '"header": 0, "fields": [], "lacks_corner": false, "below": [], "sheet": null, '
        '"respelled": {}}'
    )
    adata = AnnData(np.array([[1.5]]), uns={"eelm_io": {"format_version": 1, "layout": layout}})
    assert eb.io.write(adata, tmp_path / "out.csv")[0].read_text() == "gene;0\n0;1,5\n"
