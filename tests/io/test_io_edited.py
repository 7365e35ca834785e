"""Whatever is done to a filled table, its fills stay marked rightly, or reading stops."""

import gzip
import re
import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import eelm_bio as eb

RELEASED = Path(__file__).parents[1] / "released" / "files"
REMEDY = r"does not fit its mask.*to declare all values measured, delete "


def study(seed=0, n=8, m=200, key="eelm", names=None):
    rng = np.random.default_rng(seed)
    values = np.random.default_rng(99).normal(20, 2, m) + rng.normal(0, 0.3, (n, m))
    gaps = rng.random((n, m)) < 0.2
    layers = {key: values, f"{key}_mask": gaps, f"{key}_sd": gaps * 0.25}
    adata = anndata.AnnData(np.where(gaps, np.nan, values), layers=layers)
    adata.obs_names = [f"s-{i}" for i in range(n)]
    adata.var_names = names or [f"g{j}" for j in range(m)]
    return adata


def renamed(table):
    return table.rename(columns={table.columns[-1]: "control A"})


def exchanged(table):
    first, second = table.columns[1:3]
    return table.rename(columns={first: second, second: first})


# Each is applied alike to the table and to the true mask.
REARRANGED = {
    "as it is": lambda table: table,
    "rows sorted": lambda table: table.sort_index(),
    "columns reversed": lambda table: table.iloc[:, ::-1],
    "a fifth of the rows": lambda table: table.iloc[::5],
    "two columns": lambda table: table.iloc[:, -2:],
    "named by R": lambda table: table.rename(columns=lambda name: name.replace("-", ".")),
}
RENAMED = {
    "one sample": renamed,
    "all samples": lambda table: table.add_prefix("new "),
    "all features": lambda table: table.add_prefix("gene ", axis=0),
    "two samples exchanged": exchanged,
}
OTHERS = {
    "a copied column": lambda table: table.assign(s9=table.iloc[:, 0]),
    "copied rows": lambda table: pd.concat([table, table.iloc[:9].add_suffix("b", axis=0)]),
    "numbered anew": lambda table: table.set_axis([f"g{j}" for j in range(len(table))]),
}
TRANSFORMS = {
    "unchanged": lambda table: table,
    "saved by Excel": lambda table: table.round(8),
    "rounded": lambda table: table.round(1),
    "logged": np.log2,
    "normalised": lambda table: table - table.median(),
}


def edited(folder, adata, edits, transform, ending=".csv", transposed=False):
    """What is read after the edits, and the true mask."""
    path = eb.io.write(adata, folder / f"out{ending}", quiet=True)[0]
    table, truth = (adata.to_df(layer).T for layer in ("eelm", "eelm_mask"))
    for edit in edits:
        table, truth = edit(table), edit(truth)
    table = transform(table).T if transposed else transform(table)
    if ending == ".csv":
        table.to_csv(path)
    else:
        with pd.ExcelWriter(path, mode="a", if_sheet_exists="replace") as book:
            table.to_excel(book, sheet_name="data")
    samples_in = "rows" if transposed else "columns"
    return eb.io.read(path, samples_in=samples_in, quiet=True), truth.T


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("edit", REARRANGED)
def test_sorting_subsetting_and_transforming_keep_the_marks(tmp_path, edit, transform, transposed):
    edits = [REARRANGED[edit]]
    adata, truth = edited(tmp_path, study(), edits, TRANSFORMS[transform], transposed=transposed)
    assert_array_equal(adata.layers["eelm_mask"], truth)
    if transform in ("logged", "normalised"):
        assert "eelm_sd" not in adata.layers


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
@pytest.mark.parametrize("edit", RENAMED)
def test_renaming_alone_keeps_the_marks(tmp_path, edit, ending):
    adata, truth = edited(tmp_path, study(), [RENAMED[edit]], TRANSFORMS["unchanged"], ending)
    assert_array_equal(adata.layers["eelm_mask"], truth)
    assert_array_equal(adata.layers["eelm_sd"], truth * 0.25)


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
@pytest.mark.parametrize("edit", [*RENAMED, "a copied column", "copied rows"])
def test_other_names_with_other_values_stop_the_reading(tmp_path, edit, ending):
    with pytest.raises(ValueError, match=REMEDY):
        edited(tmp_path, study(), [(RENAMED | OTHERS)[edit]], np.log2, ending)


@pytest.mark.parametrize("seed", range(60))
def test_random_edits_never_give_wrong_marks(tmp_path, seed):
    rng, kinds = np.random.default_rng(seed), REARRANGED | RENAMED | OTHERS
    names = rng.choice(list(kinds), rng.integers(1, 4), replace=False)
    # Exchanged names show only in the few rows that the check lists, so those must be there.
    left_out = ["two columns", *["a fifth of the rows"] * ("two samples exchanged" in names)]
    edits = [kinds[name] for name in names if name not in left_out]
    transform = TRANSFORMS[rng.choice(list(TRANSFORMS))]
    try:
        adata, truth = edited(tmp_path, study(seed), edits, transform, transposed=seed % 3 == 0)
    except ValueError as error:
        assert re.search(REMEDY, str(error))  # noqa: PT017
    else:
        assert_array_equal(adata.layers["eelm_mask"], truth)


@pytest.fixture
def written(tmp_path):
    return eb.io.write(study(), tmp_path / "out.csv", quiet=True)


def change(path, edit):
    edit(pd.read_csv(path, index_col=0)).to_csv(path)


def marks(path, key="eelm", **options):
    return eb.io.read(path, quiet=True, **options).layers[f"{key}_mask"]


def test_the_remedy_for_names_works(written):
    def edit(table):
        return renamed(table).assign(s9=0 if table.max(axis=None) == 1 else table.iloc[:, 0] + 1)

    change(written[0], edit)
    with pytest.raises(ValueError, match=r"lacks 'control A', 's9'\. Restore the names"):
        marks(written[0])
    change(written[1], edit)
    written[2].unlink()
    assert_array_equal(marks(written[0]), np.r_[study().layers["eelm_mask"], np.zeros((1, 200))])


def test_the_remedy_for_values_works(written):
    change(written[0], lambda table: table.sub(table.mean(axis=1), axis=0))
    with pytest.raises(ValueError, match=r"replace its first cell by '\(check\)'"):
        marks(written[0])
    change(written[1], lambda mask: mask.rename_axis("(check)"))
    adata = eb.io.read(written[0])
    assert_array_equal(adata.layers["eelm_mask"], study().layers["eelm_mask"])
    assert "eelm_sd" not in adata.layers


@pytest.mark.parametrize("layer", [None, "eelm"])
@pytest.mark.parametrize("seed", range(1, 6))
def test_another_study_of_the_same_features_is_refused(written, seed, layer):
    study(seed).to_df(layer).T.to_csv(written[0])
    with pytest.raises(ValueError, match=REMEDY):
        marks(written[0])


def test_the_table_with_its_gaps_again_has_no_fills(written):
    study().to_df().T.to_csv(written[0])
    assert "eelm_mask" not in eb.io.read(written[0]).layers


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-5],
        lambda data: b"".join(data.splitlines(keepends=True)[:150]),
        lambda data: data.splitlines(keepends=True)[0],
        lambda data: data.split(b"\n", 1)[1],
        lambda data: data.replace(b",1", b",", 1),
        lambda data: data.replace(b",1", b",x", 1),
        lambda data: data[:2000] + bytes(500) + data[2500:],
        gzip.compress,
    ],
)
def test_a_damaged_mask_stops_the_reading(written, damage):
    written[1].write_bytes(damage(written[1].read_bytes()))
    with pytest.raises(ValueError, match=REMEDY + r"out\.eelm_mask\.csv"):
        marks(written[0])


def test_a_mask_that_cannot_be_opened_stops_the_reading(written):
    written[1].unlink()
    written[1].mkdir()
    with pytest.raises(ValueError, match=REMEDY):
        marks(written[0])


def test_damaged_error_bars_do_not_cost_the_mask(written):
    written[2].write_text("gone")
    with pytest.warns(UserWarning, match=r"out\.eelm_sd\.csv are damaged"):
        assert_array_equal(marks(written[0]), study().layers["eelm_mask"])


def test_repeated_names_are_told_apart_only_in_their_old_order(tmp_path):
    adata = study(names=[f"g{j % 190}" for j in range(200)])
    read, truth = edited(tmp_path, adata, [lambda table: table.drop("g50")], np.log2)
    assert_array_equal(read.layers["eelm_mask"], truth)
    for edit in (lambda table: table.iloc[::-1], lambda table: table.iloc[5:]):
        with pytest.raises(ValueError, match="cannot tell which is which"):
            edited(tmp_path, adata, [edit], np.log2)


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
@pytest.mark.parametrize("key", ["knn.5", "a_very_long_name_for_an_imputation"])
def test_any_key_is_found_again(tmp_path, key, ending):
    adata = eb.io.read(eb.io.write(study(key=key), tmp_path / f"out{ending}", layer=key)[0])
    [mask] = (layer for name, layer in adata.layers.items() if str(name).endswith("_mask"))
    assert_array_equal(mask, study().layers["eelm_mask"])


def test_another_key_needs_no_error_bars(tmp_path):
    table, _, sd = eb.io.write(study(key="imp"), tmp_path / "out.csv", layer="imp")
    sd.unlink()
    assert_array_equal(marks(table, "imp"), study().layers["eelm_mask"])


def test_a_table_that_was_made_long_keeps_its_marks(written):
    change(written[0], lambda table: table.stack().rename_axis(["gene", "run"]).rename("value"))
    found = marks(written[0], sample_column="run", feature_column="gene")
    assert_array_equal(found, study().layers["eelm_mask"])


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv.gz"])
def test_a_copy_with_another_ending_takes_the_mask_and_the_input_does_not(written, name):
    path = written[0].with_name(name)
    save = pd.DataFrame.to_excel if name.endswith("xlsx") else pd.DataFrame.to_csv
    save(study().to_df("eelm").T.round(8), path)
    assert_array_equal(marks(path), study().layers["eelm_mask"])
    for other in (study().to_df().fillna(0), study(1).to_df(), study(n=9).to_df()):
        save(other.T, path)
        assert "eelm_mask" not in eb.io.read(path).layers


@pytest.mark.parametrize("edit", [lambda table: table - table.median(), np.log2])
def test_a_transformed_copy_keeps_the_marks(written, edit):
    copy = written[0].with_suffix(".txt")
    edit(pd.read_csv(written[0], index_col=0)).to_csv(copy, sep="\t")
    assert_array_equal(marks(copy), study().layers["eelm_mask"])
    assert "eelm_sd" not in eb.io.read(copy).layers


def test_a_copy_with_other_values_stops_and_both_remedies_work(written):
    table, copy = pd.read_csv(written[0], index_col=0), written[0].with_suffix(".txt")
    table.sub(table.mean(axis=1), axis=0).to_csv(copy, sep="\t")
    with pytest.raises(ValueError, match=r"by '\(check\)'.*another table's, rename out\.txt"):
        marks(copy)
    assert "eelm_mask" not in eb.io.read(shutil.copy(copy, copy.with_stem("other"))).layers
    change(written[1], lambda mask: mask.rename_axis("(check)"))
    assert_array_equal(marks(copy), study().layers["eelm_mask"])


@pytest.mark.parametrize("gap", [np.nan, 0, -999])
def test_the_input_reads_as_it_is_however_it_spells_gaps(written, gap):
    table, path = study().to_df().fillna(gap).T[::-1], written[0].with_suffix(".txt")
    table.to_csv(path, sep="\t")
    assert "eelm_mask" not in eb.io.read(path).layers


def test_a_copy_finds_its_mask_among_several(written):
    table = eb.io.write(study(1), written[0].with_suffix(".tsv"))[0]
    assert_array_equal(
        marks(shutil.copy(table, table.with_suffix(".txt"))), study(1).layers["eelm_mask"]
    )


@pytest.mark.parametrize("layers", [("eelm", "X"), ("eelm", "eelm"), ("X", "eelm")])
@pytest.mark.parametrize(
    "names", [("p.gct", "p.tsv"), ("p.tsv", "p.pcl"), ("p.cdt.gz", "p.gct.gz")]
)
def test_two_tables_never_share_a_mask(tmp_path, names, layers):
    first, second = (tmp_path / name for name in names)
    for _ in range(2):
        eb.io.write(study(), first, layer=layers[0])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(FileExistsError, match=f"share the mask.*with {first.name}. Choose a name"):
        eb.io.write(study(1), second, layer=layers[1], overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_tables_of_one_stem_that_share_no_mask_are_written(tmp_path):
    for name, layer in {"p.gct": "X", "p.tsv": "X", "p.csv": "eelm", "p.gct.gz": "eelm"}.items():
        eb.io.write(study(), tmp_path / name, layer=layer)
    for name in ("p.csv", "p.gct.gz"):
        assert_array_equal(marks(tmp_path / name), study().layers["eelm_mask"])


def test_nobody_is_told_to_delete_the_mask_of_another_table(tmp_path):
    eb.io.write(study(), tmp_path / "p.gct")
    study(n=9).to_df().T.to_csv(tmp_path / "p.tsv", sep="\t")
    with pytest.raises(ValueError, match=r"another table's, rename p\.tsv before its ending\.$"):
        marks(tmp_path / "p.tsv")


def test_the_mask_is_only_of_the_measure_that_was_filled(tmp_path):
    adata, path = study(), tmp_path / "proteinGroups.txt"
    parts = {"LFQ intensity ": adata.to_df(), "iBAQ ": study(1).to_df("eelm")}
    table = pd.concat([2 ** part.T.add_prefix(name) for name, part in parts.items()], axis=1)
    table.rename_axis("Protein IDs").to_csv(path, sep="\t")
    read = eb.io.read(path)
    read.layers.update(eelm=2 ** adata.layers["eelm"], eelm_mask=adata.layers["eelm_mask"])
    path = eb.io.write(read, tmp_path / "out.txt")[0]
    assert_array_equal(marks(path), adata.layers["eelm_mask"])
    assert "eelm_mask" not in eb.io.read(path, measure="iBAQ").layers


@pytest.mark.parametrize("shape", [(1, 3), (2, 2), (600, 3)])
@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
def test_odd_shapes(tmp_path, shape, ending):
    adata = study(3, *shape)
    read, truth = edited(tmp_path, adata, [], np.log2, ending)
    assert truth.any(axis=None)
    assert_array_equal(read.layers["eelm_mask"], truth)


def with_a_renamed_sample(released, folder):
    for file in released.glob("filled.*csv"):
        shutil.copy(file, folder)
    path = folder / "filled.csv"
    path.write_text(path.read_text().replace(";s3;", ";control A;"))
    return path


def test_masks_of_earlier_releases_are_not_dropped_either(tmp_path):
    with pytest.raises(ValueError, match="lacks 'control A'"):
        marks(with_a_renamed_sample(RELEASED, tmp_path))
    second = RELEASED / "0.2.0"
    assert_array_equal(marks(with_a_renamed_sample(second, tmp_path)), marks(second / "filled.csv"))


def test_a_fill_may_be_written_beside_its_input_under_another_ending(tmp_path):
    eb.io.write(study(), tmp_path / "data.gct", layer="X", quiet=True)
    for _ in range(2):
        adata = eb.io.read(tmp_path / "data.gct", quiet=True)
        assert "eelm_mask" not in adata.layers
        eb.pp.eelm_impute(adata)
        eb.io.write(adata, tmp_path / "data.tsv", quiet=True)
        assert_array_equal(marks(tmp_path / "data.tsv"), study().layers["eelm_mask"])
