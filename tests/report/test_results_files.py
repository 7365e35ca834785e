import pickle

import anndata as ad
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxturbo

import eelm_bio as eb
from eelm_bio.io import _results

VALUES = "Normalised log2 values"


def test_a_sheet_for_each_contrast_with_the_strongest_first(table, tmp_path):
    eb.io.write(table, path := tmp_path / "results.xlsx")
    sheets = pd.read_excel(path, None, index_col=0, engine="openpyxl")
    assert list(sheets) == [*table.attrs["contrasts"], VALUES, "About"]
    for name, expected in table.groupby("contrast"):
        sheet = sheets[name]
        assert [sheet.index.name, *sheet.columns[:2]] == ["Protein IDs", "Gene names", "effect"]
        assert sheet["rank"][: expected["pvalue"].count()].is_monotonic_increasing
        shared = list(sheet.columns)
        pd.testing.assert_frame_equal(
            sheet.loc[expected.index], expected[shared], check_dtype=False, check_exact=True
        )
    assert set(table.attrs["steps"]) <= set(sheets["About"]["note"])
    first = openpyxl.load_workbook(path).active
    assert (first.freeze_panes, first["A1"].font.b, first.auto_filter.ref[:3]) == (
        "B2",
        True,
        "A1:",
    )


@pytest.mark.parametrize(("ending", "separator"), [("csv", ","), ("tsv", "\t")])
def test_text_is_one_long_table(table, tmp_path, ending, separator):
    eb.io.write(table, path := tmp_path / f"results.{ending}")
    back = pd.read_csv(path, sep=separator, index_col=0, engine="pyarrow")  # It rounds exactly.
    assert list(back.columns[:3]) == ["Gene names", "contrast", "effect"]
    pd.testing.assert_frame_equal(back[table.columns], table, check_dtype=False, check_exact=True)


def test_any_name_makes_a_title_and_no_text_a_formula(table, tmp_path):
    long = "treated with a long name " * 2
    names = ["'a/b [x]: c?'", f"{long}1{long}", f"{long}2{long}", "about", "History"]
    rows = table.iloc[:5].assign(
        contrast=names, note=["=1+1", "SEPT2", 'a,"b"\n', "x" * 40_000, None]
    )
    eb.io.write(rows.assign(effect=[np.inf, -np.inf, 1, 1, 1]), tmp_path / "results.xlsx")
    book = openpyxl.load_workbook(tmp_path / "results.xlsx")
    assert len({title.lower() for title in book.sheetnames if len(title) <= 31}) == 7
    cells = [{top.value: cell for top, cell in sheet.columns} for sheet in book.worksheets[:5]]
    assert [row["contrast"].value for row in cells] == names
    assert [row["effect"].value for row in cells[:3]] == ["inf", "-inf", 1]
    assert (cells[0]["note"].value, cells[0]["note"].data_type) == ("=1+1", "s")
    assert (len(cells[3]["note"].value), cells[4]["note"].value) == (32_767, None)
    eb.io.write(rows, tmp_path / "results.csv")
    assert pd.read_csv(tmp_path / "results.csv")["note"][:3].tolist() == [
        "'=1+1",
        "SEPT2",
        'a,"b"\n',
    ]


def test_many_annotations_are_written_once(table, tmp_path):
    wide = table.assign(**{f"Peptides {at}": at for at in range(20)})
    eb.io.write(wide, path := tmp_path / "results.xlsx")
    sheets = pd.read_excel(path, None, index_col=0, engine="openpyxl")
    assert "Peptides 3" not in sheets["mid vs low"]
    assert sheets["Annotations"]["Peptides 3"].to_dict() == dict.fromkeys(table.index, 3)


@pytest.mark.parametrize("ending", ["xlsx", "csv"])
def test_other_tables_keep_an_index_that_names_the_rows(table, tmp_path, ending):
    def back(frame):
        eb.io.write(frame, path := tmp_path / f"x.{ending}", overwrite=True)
        read = pd.read_csv(path) if ending == "csv" else pd.read_excel(path, engine="openpyxl")
        return read.astype(object).replace(np.nan, None).to_dict("list")

    frame = pd.DataFrame({"n": pd.array([1, None]), "kind": pd.Categorical(["a", None])})
    assert back(frame.assign(k=1)) == {"n": [1, None], "kind": ["a", None], "k": [1, 1]}
    assert back(frame.set_axis(["x", "y"]))["name"] == ["x", "y"]
    assert back(table[:0])["qvalue"] == []


def written(table, folder):
    eb.io.write(table, folder / "results.xlsx", quiet=True)
    return pd.read_excel(folder / "results.xlsx", None, index_col=0, engine="openpyxl")


def test_the_rank_orders_a_sheet_and_is_explained(table, tmp_path):
    own = table[table["contrast"] == "mid vs low"]
    own = own.assign(rank=own["pvalue"].rank(method="first", ascending=False))
    sheets = written(own, tmp_path)
    assert sheets["mid vs low"].index[0] == own["rank"].idxmin()
    assert set(sheets["mid vs low"]) - set(sheets["About"].index) == {
        "contrast",
        *table.columns[-3:],
    }
    assert {"rank", "effect_shrunk"} <= set(sheets["About"].index)


def test_a_table_of_an_earlier_release_goes_by_its_p_values(table, tmp_path):
    old = table.drop(columns=["rank", "effect_shrunk"]).assign(rank=table["Score"])
    old.attrs = {"design": "~ dose", "annotations": ["Score", "Gene names", "contaminant", "rank"]}
    sheets = written(old, tmp_path)
    assert list(sheets) == [*table.attrs["contrasts"], "About"]
    assert sheets["mid vs low"]["pvalue"].dropna().is_monotonic_increasing
    assert "rank" in sheets["mid vs low"]
    assert "rank" not in sheets["About"].index


def test_the_values_are_normalised_and_keep_their_gaps(proteins, tmp_path):
    adata = proteins[np.random.default_rng(0).permutation(12), :295].copy()
    adata.X *= np.exp2(np.arange(12) / 6)[:, None]
    measured = adata.to_df()
    with pytest.warns(UserWarning, match="have no value"):
        eb.pp.eelm_impute(adata)
    table = eb.tl.differential_test(adata, "dose", mask_obs=np.arange(12) > 0)
    sheet = written(table, tmp_path)[VALUES]
    groups, values = sheet.iloc[0, 1:], sheet.iloc[1:, 1:].astype(float)
    assert groups.to_dict() == adata.obs["dose"][1:].to_dict()
    assert list(dict.fromkeys(groups)) == ["low", "mid", "high"]
    expected = np.log2(measured[1:].T) - pd.Series(table.attrs["loadings"])
    pd.testing.assert_frame_equal(values, expected[values.columns])
    cells = openpyxl.load_workbook(tmp_path / "results.xlsx")[VALUES]
    assert (cells.freeze_panes, cells.auto_filter.ref) == ("B3", "A2:M297")


def test_the_values_follow_a_filtered_sorted_or_pickled_table(table, tmp_path):
    everything = written(table, tmp_path)[VALUES]
    hits = table[table["qvalue"] < 0.05].sort_values("effect")
    for chosen in (hits, pickle.loads(pickle.dumps(hits))):
        expected = everything.loc[["dose", *hits.index.unique()]]
        pd.testing.assert_frame_equal(written(chosen, tmp_path)[VALUES], expected)
    pd.testing.assert_frame_equal(written(hits.reset_index(), tmp_path)[VALUES], everything)


def test_features_that_share_a_name_keep_their_own_values(proteins, tmp_path):
    adata = proteins[:, :4].copy()
    adata.var.index = ["a", "b", "a", "=c"]
    sheet = written(eb.tl.differential_test(adata, "dose"), tmp_path)["Log2 values"][1:]
    assert sorted(sheet.index) == sorted(adata.var_names)
    values = sheet.sort_values("Gene names")[adata.obs_names].astype(float)
    np.testing.assert_allclose(values.T, np.log2(adata.X))


@pytest.mark.parametrize(
    ("scale", "title"), [("counts", "Normalised counts"), ("proportions", "Proportions")]
)
def test_counts_and_proportions_are_shown_as_such(scale, title, tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, 50, 200) * rng.uniform(1, 3, (6, 1)))
    values = counts.astype(float) if scale == "counts" else rng.beta(2, 2, (6, 200))
    table = eb.tl.differential_test(ad.AnnData(values, {"arm": [*"aaabbb"]}), "arm", scale=scale)
    size_factors = np.exp2([*table.attrs["loadings"].values()] or 0)
    shown = written(table, tmp_path)[title][1:].astype(float)
    np.testing.assert_allclose(shown, values.T / size_factors)


def test_the_values_are_no_burden_to_pandas_or_anndata(proteins, table, tmp_path):
    assert table[:5].attrs["values"] is table.attrs["values"]
    table.to_parquet(tmp_path / "table.parquet")
    stored = pd.read_parquet(tmp_path / "table.parquet")
    assert len(stored.attrs["values"]) < 100
    assert "Left out" in written(stored, tmp_path)["About"].loc["Samples' values", "note"]
    ad.AnnData(uns={"test": table}).write_h5ad(tmp_path / "study.h5ad")
    np.testing.assert_array_equal(
        ad.read_h5ad(tmp_path / "study.h5ad").uns["test"]["rank"], table["rank"]
    )
    assert VALUES in written(pd.concat([table[:5], table[-5:]]), tmp_path)


def test_joined_studies_do_not_get_the_values_of_one(proteins, tmp_path):
    halves = [proteins[:, at : at + 20].copy() for at in (0, 20)]
    joined = pd.concat(eb.tl.differential_test(half, "dose") for half in halves)
    assert list(written(joined, tmp_path)) == [*joined["contrast"].unique(), "About"]


def test_too_many_values_cost_no_results(table, tmp_path, monkeypatch):
    monkeypatch.setattr(_results, "_MOST_VALUES", 1000)
    with pytest.warns(UserWarning, match="300 features by 12 samples are too many"):
        sheets = written(table, tmp_path)
    assert list(sheets) == [*table.attrs["contrasts"], "About"]
    assert "too many" in sheets["About"].loc["Samples' values", "note"]


def test_a_workbook_is_streamed_or_else_written_from_memory(table, tmp_path, monkeypatch):
    write, streamed = xlsxturbo.dfs_to_xlsx, []

    def watched(*arguments, **options):
        streamed.append(options.get("constant_memory", False))
        write(*arguments, **options)

    monkeypatch.setattr(xlsxturbo, "dfs_to_xlsx", watched)
    expected = written(table, tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    for name, sheet in written(table, tmp_path).items():
        pd.testing.assert_frame_equal(sheet, expected[name])
    assert streamed == [True, True, False]
