"""What users stored with release 0.2.0 still opens whole. `make_files_0_2.py` made the files."""

import shutil
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eelm_bio as eb

FILES = Path(__file__).with_name("files") / "0.2.0"
STUDY, PROTEINS, ROWS = (
    ad.read_h5ad(FILES / f"{name}.h5ad") for name in ("study", "proteins", "rows")
)
ZEROS = pd.read_csv(FILES / "samples_in_rows.csv", index_col=0).to_numpy() == 0


def read(name, **options):
    return eb.io.read(FILES / name, quiet=True, **options)


def n_measured(adata):
    adata.obs["side"] = np.resize(["a", "b"], adata.n_obs)
    table = eb.tl.differential_test(adata, "side")
    return (table["n_group"] + table["n_reference"]).to_numpy()


@pytest.mark.parametrize(
    ("name", "stored", "key"),
    [
        *((f"filled.{ending}", STUDY, "eelm") for ending in ("csv", "xlsx", "gct", "parquet")),
        ("filled_proteinGroups.txt", PROTEINS, "eelm"),
        ("filled_rows.csv", ROWS, "imp"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_table_comes_with_its_mask_and_its_fills_are_known_as_ours(name, stored, key):
    adata = read(name, **({"samples_in": "rows"} if stored is ROWS else {}))
    mask = stored.layers[f"{key}_mask"]
    assert_allclose(adata.X, stored.layers[key], rtol=1e-15)
    assert_array_equal(adata.layers[f"{key}_mask"], mask)
    assert_allclose(adata.layers[f"{key}_sd"], stored.layers[f"{key}_sd"], rtol=1e-15)
    assert_array_equal(n_measured(adata), (~mask).sum(axis=0))
    eb.pp.eelm_impute(adata, key_added=key)
    assert adata.uns[key]["n_kept"] == 0
    assert_array_equal(adata.layers[f"{key}_mask"], mask)


def test_transformed_fills_come_with_their_mask_and_are_kept():
    adata, mask = read("logged.csv"), STUDY.layers["eelm_mask"]
    eb.pp.eelm_impute(adata)
    assert adata.uns["eelm"]["n_kept"] == mask.sum()
    assert_allclose(adata.layers["eelm"], np.log2(STUDY.layers["eelm"]), rtol=1e-15)


def test_a_mask_still_fits_its_table_after_sorting_and_logging(tmp_path):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "filled_rows.csv"
    np.log2(pd.read_csv(path, index_col=0)).iloc[::-1].to_csv(path)
    adata = eb.io.read(path, samples_in="rows", quiet=True)
    assert_array_equal(adata.layers["imp_mask"], ZEROS[::-1])


@pytest.mark.parametrize(
    ("name", "layer", "table"),
    [
        ("study.h5ad", "eelm", "filled.csv"),
        ("proteins.h5ad", "eelm", "filled_proteinGroups.txt"),
        ("rows.h5ad", "imp", "filled_rows.csv"),
    ],
)
def test_a_layout_writes_its_table_back(name, layer, table, tmp_path):
    adata = read(name)
    assert adata.uns["eelm_io"]["format_version"] == 2
    eb.io.write(adata, tmp_path / table, layer=layer, quiet=True)
    assert (tmp_path / table).read_text() == (FILES / table).read_text()


def test_an_h5ad_remembers_that_zeros_were_gaps():
    assert_array_equal(n_measured(read("rows.h5ad")), (~ZEROS).sum(axis=0))


@pytest.mark.filterwarnings("ignore:.*gaps")
@pytest.mark.parametrize("new_cohort", [False, True])
@pytest.mark.parametrize("source", ["proteins.h5ad", "signature.h5", "zeros.h5"])
def test_a_classifier_predicts_as_it_did(source, new_cohort):
    model = read(source) if source.endswith("h5ad") else eb.io.load_model(FILES / source)
    name = "zeros" if source == "zeros.h5" else "signature"
    new = ad.AnnData((ROWS if name == "zeros" else PROTEINS).X.copy(), var=PROTEINS.var[[]])
    eb.tl.aslfn_predict(new, model, new_cohort=new_cohort)
    expected = np.loadtxt(FILES / f"{name}{'_cohort' * new_cohort}_predictions.txt")
    # The alignment is no part of a model, and old models get today's.
    assert_allclose(new.obsm["aslfn_proba"], expected, atol=0.03 if new_cohort else 1e-4)
    assert_array_equal(new.obs["aslfn"].cat.codes, expected.argmax(axis=1))
    assert new.obs["aslfn_typicality"].isna().all()


def test_a_classification_can_be_drawn():
    assert eb.pl.confusion_matrix(read("proteins.h5ad"), show=False) is not None


@pytest.mark.parametrize("name", ["eset_filled.rds", "se_filled.rds"])
def test_an_object_filled_in_r_keeps_its_mask(name):
    assert_array_equal(n_measured(read(name)), (~STUDY.layers["eelm_mask"]).sum(axis=0))
