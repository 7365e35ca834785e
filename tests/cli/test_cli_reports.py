"""From a long report's precursors to proteins, and what the written results still mean."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from reference.precursors import precursor_study

import eelm_bio as eb
from eelm_bio.cli import main

STUDY = precursor_study(0, n_proteins=80, changed=0.2, limit=18.5)
STUDY.X = np.exp2(STUDY.X)
STUDY = STUDY[:, ~np.isnan(STUDY.X).all(axis=0)].copy()
ASKED = "--samples sheet.csv --group group"


@pytest.fixture(autouse=True)
def _sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STUDY.obs.to_csv("sheet.csv", index_label="sample")


def shell(command, fails=False):
    result = CliRunner().invoke(main, [*command.split(), "-f"])
    assert bool(result.exit_code) == fails, result.output
    return result.output


def rows():
    """One for each value, and three that the field's filters leave out."""
    table = STUDY.to_df().rename_axis(index="run", columns="id").melt(ignore_index=False).dropna()
    table = table.reset_index().join(STUDY.var, on="id")
    table["peptide"] = [
        "PEP" + name[3:].translate(str.maketrans("0123456789", "ACDEFGHIKL"))
        for name in table["id"]
    ]
    return table.assign(gene="G" + table["protein"].str[1:], q=0.001, pg_q=0.001, decoy=False)


def with_rows(table, *changes):
    return pd.concat([table, *(table[:1].assign(**change) for change in changes)])


DOUBTFUL = {"id": "doubtful", "peptide": "WWWWK", "q": 0.2}
DECOY = {"id": "decoy", "peptide": "YYYYK", "decoy": True}
UNCONFIRMED = {"id": "unconfirmed", "peptide": "MMMMK", "protein": "Q1", "pg_q": 0.2}
SHARED = [{"peptide": "SHAREDK", "protein": protein} for protein in ("P1", "P2")]


def in_thirds(table):
    shares = {"y3": 0.5, "y4": 0.25, "y5": 0.25}
    return pd.concat(table.assign(ion=ion, area=table["value"] * x) for ion, x in shares.items())


def titled(table, **titles):
    return table[list(titles)].rename(columns=titles)


def diann():
    table = with_rows(rows(), DOUBTFUL, DECOY, UNCONFIRMED)
    return titled(
        table.assign(own=1000.5, decoy=table["decoy"] * 1, about="Protein " + table["gene"]),
        run="Run",
        protein="Protein.Group",
        gene="Genes",
        about="First.Protein.Description",
        own="PG.MaxLFQ",
        peptide="Modified.Sequence",
        id="Precursor.Id",
        q="Q.Value",
        pg_q="Global.PG.Q.Value",
        decoy="Decoy",
        value="Precursor.Normalised",
    )


def spectronaut(**quantity):
    return titled(
        in_thirds(with_rows(rows(), DOUBTFUL, DECOY, UNCONFIRMED)).assign(z=2, one=1),
        run="R.FileName",
        protein="PG.ProteinGroups",
        pg_q="PG.Qvalue",
        peptide="EG.ModifiedSequence",
        q="EG.Qvalue",
        decoy="EG.IsDecoy",
        z="FG.Charge",
        ion="F.FrgIon",
        one="F.Charge",
        **quantity,
    )


def msstats(table, **quantity):
    return titled(
        table.assign(z=2, label="L"),
        protein="ProteinName",
        peptide="PeptideSequence",
        z="PrecursorCharge",
        ion="FragmentIon",
        label="IsotopeLabelType",
        run="Run",
        **quantity,
    )


def skyline(run="Replicate Name", **quantity):
    standard = {"peptide": "IRTPEPK", "kind": "iRT"}
    table = with_rows(rows().assign(kind=""), DOUBTFUL, DECOY, standard, *SHARED)
    return titled(
        in_thirds(table).assign(z=2, label="light"),
        protein="Protein Name",
        gene="Protein Gene",
        peptide="Peptide Modified Sequence",
        z="Precursor Charge",
        label="Isotope Label Type",
        ion="Fragment Ion",
        run=run,
        q="Detection Q Value",
        decoy="Is Decoy",
        kind="Standard Type",
        **quantity,
    )


REPORTS = {
    "diann.tsv": diann,
    "diann.parquet": diann,
    "spectronaut.tsv": lambda: spectronaut(value="FG.Quantity"),
    "spectronaut_fragments.tsv": lambda: spectronaut(area="F.PeakArea"),
    "msstats.csv": lambda: msstats(with_rows(rows(), *SHARED).assign(ion="NA"), value="Intensity"),
    "msstats_fragments.csv": lambda: msstats(
        in_thirds(with_rows(rows(), *SHARED)), area="Intensity"
    ),
    "skyline.csv": lambda: skyline(value="Total Area Fragment"),
    "skyline_transitions.csv": lambda: skyline(area="Area"),
    "skyline_for_msstats.csv": lambda: skyline("File Name", area="Area"),
}


def saved(name="diann.tsv"):
    table = REPORTS[name]()
    if name.endswith("parquet"):
        table.to_parquet(name, index=False)
    else:
        table.to_csv(name, sep="," if name.endswith("csv") else "\t", index=False)
    return name


@pytest.fixture(scope="module")
def proteins():
    return eb.pp.aggregate_features(STUDY, "protein")


@pytest.fixture(scope="module")
def expected(proteins):
    return eb.tl.differential_test(proteins, "group")


def assert_same(path, expected):
    table = pd.read_csv(path, index_col=0)
    assert sorted(table.index) == sorted(expected.index)
    columns = ["effect", "se", "pvalue", "rank"]
    np.testing.assert_allclose(table.loc[expected.index, columns], expected[columns], rtol=1e-6)
    return table


@pytest.mark.parametrize("name", REPORTS)
def test_each_report_gives_the_proteins_of_its_good_precursors(name, expected):
    said = shell(f"test {saved(name)} out.csv {ASKED}")
    assert f"Rolled {STUDY.n_vars} precursors up to {len(expected)} proteins" in said
    counts = assert_same("out.csv", expected)["n_precursors"]
    assert counts.to_dict() == STUDY.var["protein"].value_counts().to_dict()


@pytest.mark.parametrize(
    ("name", "key"), [("diann.tsv", "Protein.Group"), ("msstats_fragments.csv", "ProteinName")]
)
def test_two_lines_of_python_give_the_same(name, key, proteins):
    precursors = eb.io.read(saved(name), level="precursor", quiet=True)
    found = eb.pp.aggregate_features(precursors, key).to_df()
    assert found.shape == proteins.shape
    np.testing.assert_allclose(found.loc[proteins.obs_names, proteins.var_names], proteins.X)


@pytest.mark.parametrize(
    ("options", "some", "rolled_up"),
    [
        ("--level gene", {"G0"}, True),
        ("--level peptide", {"PEPA"}, True),
        ("--level precursor", {"pep0", "unconfirmed"}, False),
        ("--no-roll-up", {"P0"}, False),
        ("--measure PG.MaxLFQ", {"P0"}, False),
        ("--max-qvalue 1", {"P0", "Q1"}, True),
    ],
)
def test_other_levels(options, some, rolled_up):
    shell(f"impute {saved()} out.h5ad --scale log {options}")
    adata = eb.io.read("out.h5ad", quiet=True)
    assert some <= set(adata.var_names)
    assert ("se" in adata.layers) == rolled_up
    assert (np.nanmax(adata.X) == 1000.5) == (some == {"P0"})


def test_a_level_that_is_not_there_lists_those_that_are():
    said = shell(f"test {saved('skyline.csv')} out.csv {ASKED} --level site", fails=True)
    assert "which has 'precursor', 'protein', 'peptide', 'gene'" in said


def test_peptides_that_are_numbered_within_each_protein_are_not_shared(expected):
    table = rows().assign(ion="NA")
    table["peptide"] = table.groupby("protein")["id"].transform(lambda ids: ids.factorize()[0])
    msstats(table, value="Intensity").to_csv("in.csv", index=False)
    shell(f"test in.csv out.csv {ASKED}")
    assert_same("out.csv", expected)


def test_fractions_are_no_replicates():
    table = REPORTS["msstats.csv"]()
    table.assign(Fraction=1 + (table["Run"] > "r3")).to_csv("in.csv", index=False)
    assert "--no-roll-up" in shell(f"test in.csv out.csv {ASKED}", fails=True)


def test_a_model_takes_the_reports_own_quantities():
    name = saved("msstats_fragments.csv")
    shell(f"classify {name} out.csv --samples sheet.csv --label group --cv 2 --features f.csv")
    assert "P0_PEPA_2_y3" in set(pd.read_csv("f.csv")["feature"])


def test_the_workbook_and_the_report_count_the_precursors():
    shell(f"test {saved()} out.xlsx {ASKED} --report out.html")
    sheets = pd.read_excel("out.xlsx", sheet_name=None, index_col=0)
    first = sheets["g1 vs g0"]
    assert list(first)[:4] == ["Genes", "First.Protein.Description", "n_precursors", "effect"]
    assert first["n_precursors"].to_dict() == STUDY.var["protein"].value_counts().to_dict()
    assert "number of precursors" in sheets["About"].loc["n_precursors", "note"]
    assert ">Precursors<" in Path("out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["filled.tsv", "filled.xlsx", "filled.gct", "filled.parquet"])
def test_a_filled_table_is_never_tested(name, proteins):
    shell(f"impute {saved()} {name}")
    filled = eb.io.read(name, quiet=True)[proteins.obs_names, proteins.var_names]
    completed = eb.pp.eelm_impute(proteins, copy=True).layers["eelm"]
    np.testing.assert_allclose(filled.X, completed, rtol=1e-4)
    assert {"Genes", "n_features"} <= set(filled.var)
    shell(f"impute {name} again.tsv")
    again = eb.io.read("again.tsv", quiet=True)[proteins.obs_names, proteins.var_names]
    measured = ~np.isnan(proteins.X)
    np.testing.assert_array_equal(again.X[measured], filled.X[measured])
    np.testing.assert_array_equal(*(x.layers["eelm_sd"][measured] for x in (again, filled)))
    shell(f"impute {name} again.h5ad --normalize")
    Path("copy.tsv").write_bytes(Path("again.tsv").read_bytes())  # It has no mask beside it.
    for each in (name, "again.tsv", "again.h5ad", "copy.tsv"):
        assert "Test the report" in shell(f"test {each} out.csv {ASKED}", fails=True)


def test_a_filled_table_with_its_samples_in_rows_is_never_tested(proteins):
    eb.io.write(eb.pp.eelm_impute(proteins, copy=True), "rows.csv", samples_in="rows", quiet=True)
    Path("rows.eelm_sd.csv").unlink()
    assert "Test the report" in shell(
        f"test rows.csv out.csv {ASKED} --samples-in rows", fails=True
    )


def test_a_filled_h5ad_is_tested_as_its_report(expected):
    shell(f"impute {saved()} filled.h5ad")
    shell("impute filled.h5ad again.h5ad")
    first, second = (eb.io.read(name, quiet=True) for name in ("filled.h5ad", "again.h5ad"))
    assert set(first.layers) == set(second.layers)
    for name in first.layers:
        np.testing.assert_array_equal(first.layers[name], second.layers[name])
    shell(f"test again.h5ad out.csv {ASKED}")
    assert "n_precursors" in assert_same("out.csv", expected)


def test_the_errors_stay_with_their_cells(proteins):
    shell(f"impute {saved()} out.h5ad {ASKED} --min-valid 4 --normalize")
    kept = eb.io.read("out.h5ad", quiet=True)[::-1, ::2].copy()
    assert kept.n_vars < proteins.n_vars / 2
    for name in ("se", "n_features"):
        np.testing.assert_allclose(
            kept.layers[name], proteins[kept.obs_names, kept.var_names].layers[name], rtol=1e-6
        )
    assert eb.tl.differential_test(kept, "group").attrs["layer"] is None
