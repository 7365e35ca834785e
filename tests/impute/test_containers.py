"""`pp.eelm_impute` on every kind of array and AnnData, and what it writes there."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import zarr
from anndata import AnnData
from reference.matrices import expression, filled, imputed, with_gaps
from scipy import sparse

import eelm_bio as eb
from eelm_bio._core.impute import Options, impute
from eelm_bio._core.values import ValueType
from eelm_bio._runtime import memory as _memory

X = with_gaps(expression(12, 60))
X.flags.writeable = False


def assert_untouched(adata):
    assert [name for name in adata.layers if name] == []
    assert not adata.uns
    assert adata.obs.shape[1] == adata.var.shape[1] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_slots(dtype):
    x = X.astype(dtype)
    adata = AnnData(x.copy())
    assert eb.pp.eelm_impute(adata, key_added="full") is None
    np.testing.assert_array_equal(adata.X, x)
    assert adata.layers["full"].dtype == adata.layers["full_sd"].dtype == dtype
    assert adata.layers["full"][~np.isnan(x)].tobytes() == x[~np.isnan(x)].tobytes()
    np.testing.assert_array_equal(adata.layers["full_mask"], np.isnan(x))
    np.testing.assert_array_equal(adata.var["full_n_filled"], np.isnan(x).sum(axis=0))
    assert adata.uns["full"]["n_filled"] == np.isnan(x).sum()
    assert adata.uns["full"]["version"] == eb.__version__


@pytest.mark.parametrize("name", ["saved.h5ad", "saved.zarr"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bounds": (0, None), "missing_values": [0, -1], "rng": np.random.default_rng(0)},
        {"method": "paper"},
    ],
)
def test_results_survive_saving(name, options, tmp_path):
    adata = imputed(X, **options)
    eb.io.write(adata, tmp_path / name)
    saved = (ad.read_h5ad if name.endswith("h5ad") else ad.read_zarr)(tmp_path / name)
    np.testing.assert_equal(dict(saved.uns), dict(adata.uns))
    np.testing.assert_equal(dict(saved.layers), dict(adata.layers))


def test_the_layer_feeds_scanpy():
    adata = imputed(X)
    sc.pp.pca(adata, layer="eelm", n_comps=3)
    assert np.isfinite(adata.obsm["X_pca"]).all()


def test_other_arrays_give_the_same_values():
    whole = np.round(100 * X)
    expected, gaps = filled(whole), np.isnan(whole)
    integers = np.nan_to_num(whole, nan=-1).astype(np.int32)
    np.testing.assert_array_equal(filled(integers, missing_values=-1), expected)
    for matrix in (
        np.asfortranarray(whole),
        np.ma.array(integers, mask=gaps),
        np.repeat(whole, 2, axis=1)[:, ::2],
    ):
        np.testing.assert_array_equal(filled(matrix), expected)
    nullable = pd.DataFrame(whole).astype("Int64")
    for matrix in (nullable, nullable.to_numpy()):
        np.testing.assert_array_equal(impute(matrix, Options(), ValueType()).values, expected)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array])
@pytest.mark.parametrize("missing_values", [np.nan, 0])
def test_sparse_input_gives_the_dense_result_as_sparse_layers(kind, missing_values):
    matrix = kind(np.where(np.abs(X - 20) < 0.3, 0, X - 20))
    matrix.data[::17] = 0
    before = matrix.copy()
    dense, result = (imputed(m, missing_values=missing_values) for m in (matrix.toarray(), matrix))
    for name in ("eelm", "eelm_mask", "eelm_sd"):
        assert type(result.layers[name]) is kind
        np.testing.assert_array_equal(result.layers[name].toarray(), dense.layers[name])
    np.testing.assert_array_equal(matrix.data, before.data)


def test_a_view_leaves_its_parent_alone():
    parent = AnnData(X.copy())
    view = parent[:10, :50]
    with pytest.warns(ad.ImplicitModificationWarning):
        eb.pp.eelm_impute(view)
    assert_untouched(parent)
    np.testing.assert_array_equal(parent.X, X)
    np.testing.assert_array_equal(view.layers["eelm"], filled(X[:10, :50]))


def test_a_layer_that_aliases_x_is_unchanged():
    adata = AnnData(X.copy())
    adata.layers["raw"] = adata.layers["eelm"] = adata.X
    eb.pp.eelm_impute(adata, layer="raw")
    np.testing.assert_array_equal(adata.layers["raw"], X)
    np.testing.assert_array_equal(adata.layers["eelm"], filled(X))
    assert adata.uns["eelm"]["params"]["layer"] == "raw"


def test_copy_leaves_the_original():
    adata = AnnData(X)
    np.testing.assert_array_equal(eb.pp.eelm_impute(adata, copy=True).layers["eelm"], filled(X))
    assert_untouched(adata)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("copy", [False, True])
def test_a_backed_file_is_unchanged(kind, copy, tmp_path):
    AnnData(kind(X)).write_h5ad(path := tmp_path / "backed.h5ad")
    before, adata = path.read_bytes(), ad.read_h5ad(path, backed="r")
    result = eb.pp.eelm_impute(adata, copy=copy) or adata
    np.testing.assert_array_equal(sparse.csr_array(result.layers["eelm"]).toarray(), filled(X))
    adata.file.close()
    assert path.read_bytes() == before


def test_duplicate_names_work_by_position():
    with pytest.warns(UserWarning, match="not unique"):
        adata = AnnData(X, obs=pd.DataFrame(index=["a"] * 12), var=pd.DataFrame(index=["b"] * 60))
    eb.pp.eelm_impute(adata)
    np.testing.assert_array_equal(adata.layers["eelm"], filled(X))


def test_masked_flagged_and_too_incomplete_features_are_left_alone():
    x = X.copy()
    x[:9, -1] = np.nan
    used = np.arange(60) < 59
    expected = np.column_stack([filled(x[:, :59]), x[:, 59]])
    np.testing.assert_array_equal(filled(x, mask_var=used), expected)
    np.testing.assert_array_equal(filled(x, max_missing=0.5), expected)
    adata = AnnData(x)
    adata.var["decoy"], adata.var["all"] = ~used, True
    eb.pp.eelm_impute(adata)
    np.testing.assert_array_equal(adata.layers["eelm"], expected)
    assert adata.uns["eelm"]["n_skipped"] == np.isnan(x[:, 59]).sum()
    eb.pp.eelm_impute(adata, mask_var="all")
    assert not np.isnan(adata.layers["eelm"]).any()
    np.testing.assert_array_equal(filled(x, max_missing=0), x)


def test_max_missing_may_exclude_every_feature():
    x = np.where(np.eye(12, 60) + np.tile(np.eye(12), 5), np.nan, X)
    np.testing.assert_array_equal(filled(x, max_missing=0), x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "cuonts"}, "no layer 'cuonts'. The layers are: none"),
        ({"layer": "eelm"}, "replace its own input"),
        ({"batch_key": "plex"}, "obs has no column 'plex'"),
        ({"mask_var": "kept"}, "var has no column 'kept'"),
        ({"mask_var": [1, 2]}, "each of the 60 features"),
        ({"mask_var": np.zeros(60, bool)}, "No feature is left"),
        ({"method": "papre"}, "'auto', 'paper'"),
        ({"missingness": "mnar"}, "'auto', 'random'"),
        ({"scale": "log2"}, "'auto', 'linear', 'log'"),
        ({"n_models": 5}, "n_models= has no effect"),
        ({"method": "paper", "batch_key": "plex"}, "batch_key= has no effect"),
        ({"n_neighbors": 0}, "whole number from 1"),
        ({"max_missing": 50}, "share from 0 to 1"),
        ({"bounds": (1, 0)}, "low < high"),
        ({"bounds": "01"}, "low < high"),
        ({"missing_values": "NA"}, "must be a number"),
        ({"key_added": "a/b"}, "without '/'"),
        ({"rng": -1}, "is no seed"),
        ({"n_jobs": 0}, "number of threads"),
        ({"max_memory": "1GB"}, "needs output="),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(options, message):
    adata = AnnData(X)
    with pytest.raises((ValueError, KeyError), match=message):
        eb.pp.eelm_impute(adata, **options)
    assert_untouched(adata)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.zeros((0, 5)), {}, "0 samples"),
        (np.zeros((5, 0)), {}, "0 features"),
        (X * np.nan, {}, "Every value is missing"),
        (X - 20, {"scale": "log"}, "negative values"),
        (X * 1e200, {}, "past the limit"),
        (X.astype(complex), {}, "real numbers"),
    ],
)
def test_a_bad_matrix_is_named(matrix, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        imputed(matrix, **options)


def test_a_plain_array_is_sent_to_the_estimator():
    with pytest.raises(TypeError, match="EELMImputer"):
        eb.pp.eelm_impute(X)


def test_a_job_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 10**9)
    adata = AnnData(np.broadcast_to(np.float32(np.nan), (20_000, 50_000)))
    with pytest.raises(MemoryError, match=r"needs about 9.0 GB.*1.0 GB is free.*output="):
        eb.pp.eelm_impute(adata)
    assert_untouched(adata)


@pytest.mark.parametrize("again", [False, True])
def test_ctrl_c_among_the_last_writes_changes_nothing(again, monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    adata = imputed(X, max_missing=0.1) if again else AnnData(X)
    before = adata.copy()
    monkeypatch.setattr(pd.DataFrame, "__setitem__", interrupt)  # After the layers.
    with pytest.raises(KeyboardInterrupt):
        eb.pp.eelm_impute(adata)
    np.testing.assert_equal(dict(adata.layers), dict(before.layers))
    np.testing.assert_equal(dict(adata.uns), dict(before.uns))
    assert adata.obs.to_dict() == before.obs.to_dict()


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix])
def test_a_matrix_in_a_store_can_be_copied(kind, tmp_path):
    eb.io.write(AnnData(kind(X)), tmp_path / "in.zarr")
    stored = zarr.open_group(tmp_path / "in.zarr", mode="r")["X"]
    adata = AnnData(stored if kind is np.array else ad.io.sparse_dataset(stored))
    values = eb.pp.eelm_impute(adata, copy=True).layers["eelm"]
    np.testing.assert_array_equal(sparse.csr_array(values).toarray(), filled(X))
    assert_untouched(adata)


def test_big_endian_float32_stays_single():
    np.testing.assert_array_equal(filled(X.astype(">f4")), filled(X.astype("<f4")), strict=True)


def test_the_memory_needed_counts_conversion_and_the_papers_weights(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"about 2\.5 GB"):
        imputed(np.broadcast_to(np.int16(0), (10_000, 10_000)), missing_values=0)
    with pytest.raises(MemoryError, match="Lower n_models"):
        imputed(X, method="paper", n_models=100_000, n_hidden=500)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.csc_array])
def test_a_result_copied_to_x_does_not_pass_as_measured(kind):
    adata = imputed(kind(X))
    adata.X = adata.layers["eelm"].copy()
    eb.pp.eelm_impute(adata)
    np.testing.assert_array_equal(
        sparse.csr_array(adata.layers["eelm_mask"]).toarray(), np.isnan(X)
    )
    assert np.isfinite(adata.X.sum())


def test_new_measurements_at_earlier_gaps_are_kept():
    adata = imputed(X.copy())
    adata.X = expression(12, 60)
    eb.pp.eelm_impute(adata)
    np.testing.assert_array_equal(adata.layers["eelm"], adata.X)
