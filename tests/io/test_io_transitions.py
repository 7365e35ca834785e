"""Skyline's reports, and MSstats' tables of transitions."""

import numpy as np
import pytest

import eelm_bio as eb

HEADER = (
    "Protein,Peptide,Precursor Charge,Isotope Label Type,Fragment Ion,Replicate,Area,Truncated\n"
)


def report(*lines):
    return HEADER + "".join(f"{line}\n" for line in lines)


@pytest.mark.usefixtures("either_parser")
def test_a_transition_without_a_value_counts_at_its_usual_share(parsed):
    areas = {
        "whole": ("300,False", "100,False"),
        "lost": ("#N/A,", "200,False"),
        "truncated": ("30,True", "50,False"),
        "none": ("0,False", "0,False"),
    }
    lines = (
        f"P1,PEPTIDEK,2,light,{ion},{run},{cell}"
        for run, cells in areas.items()
        for ion, cell in zip(("y3", "y4"), cells, strict=True)
    )
    adata = parsed(report(*lines))
    assert list(adata.var_names) == ["P1_PEPTIDEK_2"]
    np.testing.assert_allclose(adata.X[:, 0], [400, 800, 200, np.nan], rtol=1e-3)


def test_a_zero_is_part_of_a_sum(parsed):
    cells = ["y3,a,300", "y4,a,100", "y3,b,0", "y4,b,10"]
    text = report(*(f"P1,PEPTIDEK,2,light,{cell},False" for cell in cells))
    assert list(parsed(text).X[:, 0]) == [400, 10]
    assert parsed(text, level="fragment").n_vars == 2


def test_a_heavy_standard_is_not_rolled_into_its_protein(parsed):
    cells = ["light,y3,a,1000", "light,y3,b,4000", "heavy,y3,a,9000", "heavy,y3,b,9000"]
    adata = parsed(report(*(f"P1,PEPTIDEK,2,{cell},False" for cell in cells)))
    found = eb.pp.aggregate_features(adata, "Protein", scale="log").to_df()
    assert list(found) == ["P1", "P1_heavy"]
    np.testing.assert_allclose(found, [[1000, 9000], [4000, 9000]])


def test_molecules_are_features_of_their_own(parsed):
    lines = (
        f"PC,{name},1,light,{ion},{run},{area},False"
        for name in ("PC 34:1", "18:1(d7) Lyso PC")
        for ion in ("Ion [184.1]", "Ion [104.1]")
        for run, area in (("a", 100), ("b", 300))
    )
    adata = parsed(report(*lines))
    assert adata.uns["eelm_io"]["level"] == "molecule"
    assert adata.to_df().to_dict("list") == {"PC 34:1": [200, 600], "18:1(d7) Lyso PC": [200, 600]}


def test_skylines_own_proteins_come_first(parsed):
    text = "Protein,Peptide,Replicate,Protein Abundance,Total Area Fragment,Total Area MS1\n"
    text += "P1,PEPTIDEK,a,900,#N/A,400\nP1,ELVISK,a,900,#N/A,500\n"
    assert parsed(text).to_df().to_dict("list") == {"P1": [900]}
    assert list(parsed(text, level="precursor").X[0]) == [400, 500]
