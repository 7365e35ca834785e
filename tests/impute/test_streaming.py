"""From file to file within a memory budget."""

import subprocess
import sys

import anndata as ad
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from reference.matrices import expression, imputed, with_gaps
from scipy import sparse

import eelm_bio as eb
from eelm_bio._core.impute import job
from eelm_bio._core.impute.drivers import streaming
from eelm_bio.cli import main

X = with_gaps(expression(20, 1500)).astype(np.float32)


def annotated(kind=np.array):
    adata = ad.AnnData(kind(X), layers={"other": kind(X[::-1])}, uns={"study": {"name": "ours"}})
    adata.obs["group"], adata.var["symbol"] = pd.Categorical(list("ab") * 10), adata.var_names + "x"
    adata.obsm["pca"], adata.obsp["graph"] = X[:, :2].copy(), sparse.identity(20, format="csr")
    adata.raw = adata.copy()
    return adata


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def read(path):
    return ad.read_zarr(path) if path.is_dir() else ad.read_h5ad(path)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(job, "MAX_POOL_FEATURES", 800)
    monkeypatch.setattr(streaming, "_BYTES_PER_TILE_CELL", 10**5)
    monkeypatch.setattr("eelm_bio._core.impute.drivers.streaming._WINDOW_BYTES", 5000)
    monkeypatch.setattr("eelm_bio.pp._files._COPY_CELLS", 7000)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("source", "target"),
    [("h5ad", "h5ad"), ("backed", "zarr"), ("zarr", "h5ad"), ("group", "zarr"), ("memory", "h5ad")],
)
def test_the_output_is_the_input_with_the_in_memory_result(kind, source, target, tmp_path):
    adata, output = annotated(kind), tmp_path / f"out.{target}"
    eb.io.write(adata, path := tmp_path / ("in.zarr" if source in ("zarr", "group") else "in.h5ad"))
    openers = {
        "backed": lambda: ad.read_h5ad(path, backed="r"),
        "group": lambda: zarr.open_group(path, mode="r"),
        "memory": lambda: adata,
    }
    eb.pp.eelm_impute(openers.get(source, lambda: path)(), output=output, max_memory="1GB")
    assert "eelm" not in adata.uns
    found, expected = read(output), eb.pp.eelm_impute(adata, copy=True)
    assert expected.uns["eelm"]["n_groups"] > 1
    for name in ("other", "eelm", "eelm_mask", "eelm_sd"):
        assert sparse.issparse(found.layers[name]) == (kind is not np.array)
        np.testing.assert_array_equal(dense(found.layers[name]), dense(expected.layers[name]))
    for matrix in (found.X, found.raw.X):
        np.testing.assert_array_equal(dense(matrix), X)
    np.testing.assert_array_equal(found.obsm["pca"], adata.obsm["pca"])
    np.testing.assert_array_equal(found.obsp["graph"].toarray(), np.eye(20))
    np.testing.assert_equal(dict(found.uns), dict(expected.uns))
    for table in ("obs", "var"):
        assert getattr(found, table).to_dict() == getattr(expected, table).to_dict()
    assert sorted(entry.name for entry in tmp_path.iterdir()) == [path.name, output.name]


def test_the_shell_streams(tmp_path):
    annotated().write_h5ad(tmp_path / "in.h5ad")
    arguments = [
        "impute",
        str(tmp_path / "in.h5ad"),
        str(tmp_path / "out.h5ad"),
        "--max-memory",
        "200MB",
    ]
    result = CliRunner().invoke(main, arguments)
    assert f"Filled {np.isnan(X).sum():,} cells" in result.output
    np.testing.assert_array_equal(
        read(tmp_path / "out.h5ad").layers["eelm"], imputed(X).layers["eelm"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "in.h5ad"}, "is the input"),
        ({"output": "out.csv"}, "'.h5ad', '.zarr'"),
        ({"max_memory": "lots"}, "such as '2GB'"),
        ({"max_memory": "1MB"}, r"at least \d+ MB, not 1 MB"),
        ({"copy": True}, "Drop copy=True"),
        ({"layer": "otehr"}, "The layers are: 'other'"),
        ({"scale": "log", "missing_values": "x"}, "must be a number"),
    ],
)
def test_a_refusal_writes_nothing(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    annotated().write_h5ad("in.h5ad")
    with pytest.raises((ValueError, KeyError, MemoryError), match=message):
        eb.pp.eelm_impute("in.h5ad", **{"output": "out.h5ad"} | options)
    assert [entry.name for entry in tmp_path.iterdir()] == ["in.h5ad"]


def run_python(program, folder):
    return subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )


def test_a_killed_run_leaves_the_input_whole_and_no_output(tmp_path):
    annotated().write_h5ad(path := tmp_path / "in.h5ad")
    before = path.read_bytes()
    program = (
        "import os, eelm_bio as eb, eelm_bio.pp._files as files\n"
        "files.annotations = lambda *_: os._exit(9)\n"
        "eb.pp.eelm_impute('in.h5ad', output='out.h5ad')"
    )
    assert run_python(program, tmp_path).returncode == 9
    assert path.read_bytes() == before
    assert [entry.name for entry in tmp_path.iterdir() if entry.suffix != ".partial"] == ["in.h5ad"]


def test_a_file_four_times_the_budget_stays_within_it(tmp_path):
    x = np.tile(expression(400, 1000), 50)
    x[::50, :1000:20] = np.nan
    # All features are read and written, and to save time only a few pools are filled.
    ad.AnnData(x, var={"use": np.arange(50_000) < 1000}).write_h5ad(tmp_path / "in.h5ad")
    program = (
        "import tracemalloc, eelm_bio as eb, eelm_bio.pp._files\n"
        "eb.pp.eelm_impute(eb.datasets.srbct())\n"
        "tracemalloc.start()\n"
        f"eb.pp.eelm_impute('in.h5ad', output='out.h5ad', max_memory={x.nbytes // 4},"
        " mask_var='use')\n"
        "print(tracemalloc.get_traced_memory()[1])"
    )
    result = run_python(program, tmp_path)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) < x.nbytes / 4
    with h5py.File(tmp_path / "out.h5ad") as found:
        assert found["uns/eelm/n_groups"][()] > 2  # So the pools are as large as the budget allows.
        assert np.isfinite(found["layers/eelm"]).all()


def test_text_annotations_with_gaps_are_streamed(tmp_path):
    adata = ad.AnnData(X)
    adata.obs["site"] = pd.Series(["Oslo", np.nan] * 10, adata.obs_names, dtype=object)
    eb.pp.eelm_impute(adata, output=tmp_path / "out.h5ad")
    assert read(tmp_path / "out.h5ad").obs["site"].value_counts().to_dict() == {"Oslo": 10}


def test_what_cannot_be_streamed_is_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr("eelm_bio.pp._files.stream", None)
    for source, message in (
        (X, "Expected an AnnData"),
        (ad.AnnData(X, layers={"lazy": da.from_array(X)}), "pass its path"),
        (ad.AnnData(X, uns={"handle": object()}), "No method registered"),
    ):
        with pytest.raises(Exception, match=message):
            eb.pp.eelm_impute(source, output=tmp_path / "out.h5ad")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["out.h5ad", "out.zarr"])
def test_masked_cells_are_written_as_gaps(name, tmp_path):
    masked = np.ma.array(np.nan_to_num(X), mask=np.isnan(X))
    eb.pp.eelm_impute(ad.AnnData(masked), output=tmp_path / name)
    np.testing.assert_array_equal(np.asarray(read(tmp_path / name).X), X)
