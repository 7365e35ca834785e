"""Through files, no fill passes for a measurement, and no old mask hides a measurement."""

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pytest

import eelm_bio as eb
from eelm_bio._core.provenance import checksum

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(20, 2, 60) + RNG.normal(0, 0.3, (4, 60))
GAPS = RNG.random(TRUTH.shape) < 0.25


def study(key="eelm"):
    adata = anndata.AnnData(np.where(GAPS, np.nan, TRUTH))
    adata.obs_names, adata.var_names = [f"s{n}" for n in range(4)], [f"g{n}" for n in range(60)]
    adata.layers[key] = np.where(GAPS, TRUTH.mean(axis=0), TRUTH)
    adata.layers[f"{key}_mask"], adata.layers[f"{key}_sd"] = GAPS, GAPS * 0.25
    adata.uns[key] = {"provenance": {"checksum": str(checksum(adata.layers[key][GAPS]))}}
    return adata


def edit(path, change):
    change(pd.read_csv(path, index_col=0)).to_csv(path)
    return eb.io.read(path)


@pytest.fixture
def written(tmp_path):
    return eb.io.write(study(), tmp_path / "out.csv")[0]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.gct", "out.xlsx", "out.parquet"])
@pytest.mark.parametrize("key", ["eelm", "other"])
def test_mask_and_error_bars_go_with_the_table(tmp_path, name, key):
    adata = eb.io.read(eb.io.write(study(key), tmp_path / name, layer=key)[0])
    again = eb.io.read(eb.io.write(adata, tmp_path / f"again_{name}")[0])
    np.testing.assert_array_equal(again.layers[f"{key}_mask"], GAPS)
    np.testing.assert_array_equal(again.layers[f"{key}_sd"], GAPS * 0.25)
    assert again.uns[key]["n_kept"] == 0


def test_a_derived_layer_has_the_mask_but_not_the_error_bars(written):
    adata = study("other")
    adata.layers["log"] = np.log2(adata.layers["other"])
    eb.io.write(adata, written, layer="log", samples_in="rows")
    again = eb.io.read(written, samples_in="rows")
    assert sorted(path.name for path in written.parent.iterdir()) == [
        "out.csv",
        "out.eelm_mask.csv",
    ]
    np.testing.assert_array_equal(again.layers["eelm_mask"], GAPS)


@pytest.mark.parametrize("key", ["eelm", "other"])
def test_a_table_without_fills_leaves_no_old_mask(tmp_path, key):
    others = [tmp_path / name for name in ("out.brain_mask.csv", "out.v2.eelm_mask.csv")]
    for other in others:
        other.write_text("the user's")
    path = eb.io.write(study(key), tmp_path / "out.csv", layer=key)[0]
    eb.io.write(study(key), path, layer="X")
    assert sorted(tmp_path.iterdir()) == sorted([path, *others])


def test_new_measurements_are_not_hidden_by_an_old_mask(written):
    with pytest.raises(ValueError, match=r"other values .* delete out\.eelm_mask\.csv"):
        edit(written, lambda table: table * 0 + TRUTH.T)
    written.with_suffix(".eelm_mask.csv").unlink()
    assert "eelm_mask" not in eb.io.read(written).layers


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.round(1),
        lambda table: np.log2(table) - np.log2(table).median(),
        lambda table: table.sort_values("s1").iloc[:, ::-1],
        lambda table: table.iloc[20:],
    ],
    ids=["rounded", "normalised", "sorted", "filtered"],
)
def test_fills_are_known_after_the_table_was_edited(written, change):
    adata = edit(written, change)
    expected = study()[adata.obs_names, adata.var_names].layers["eelm_mask"]
    np.testing.assert_array_equal(adata.layers["eelm_mask"], expected)
    assert adata.uns["eelm"]["n_kept"] == expected.sum()  # No later imputation replaces them.


def test_sample_fields_come_from_obs(parsed, tmp_path):
    adata = parsed("id,s1,s2,s3\ngroup,A,B,A\ndose,1.50,NA,2\ng,1,2,3\nh,4,5,6\n")[[1, 2, 0]].copy()
    adata.obs_names = ["s1", "s2", "s3"]
    text = eb.io.write(adata, tmp_path / "out.csv")[0].read_text()
    assert text == "id,s1,s2,s3\ngroup,B,A,A\ndose,NA,2,1.50\ng,2,3,1\nh,5,6,4\n"
    del adata.obs["group"]
    assert "\ngroup,,,\n" in eb.io.write(adata, tmp_path / "out.csv")[0].read_text()


def test_an_outer_concat_can_be_saved(tmp_path):
    both = anndata.concat([study()[:2], anndata.AnnData(study().to_df()[2:])], join="outer")
    again = eb.io.read(*eb.io.write(both, tmp_path / "both.h5ad"))
    np.testing.assert_array_equal(
        again.layers["eelm_mask"] == 1, GAPS & (np.arange(4) < 2)[:, None]
    )


@pytest.mark.parametrize("ending", ["zarr", "h5ad", "csv"])
def test_a_result_on_a_cluster(tmp_path, ending):
    import dask.array as da
    from distributed import Client

    adata, options = study(), {"protocol": "inproc://", "dashboard_address": None}
    with Client(n_workers=1, processes=False, **options):
        adata.layers["eelm"] = da.from_array(adata.layers["eelm"], chunks=(2, 30)).persist() + 0
        again = eb.io.read(eb.io.write(adata, tmp_path / f"out.{ending}")[0])
    np.testing.assert_array_equal(again.layers.get("eelm", again.X), study().layers["eelm"])


@pytest.mark.parametrize("cell", ["B3", "C3"])
def test_a_formula_without_a_value_is_no_gap(tmp_path, cell):
    book = openpyxl.Workbook()
    for row in (["id", "s1", "s2"], ["x", 1.5, 2.5], ["y", 3.5, 4.5]):
        book.active.append(row)
    book.active[cell] = "=B2*2"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match=r"row 3, column 's.': '=B2\*2.* no saved value"):
        eb.io.read(tmp_path / "book.xlsx")
