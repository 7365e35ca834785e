"""What `eelm-bio impute` does before and around the fill."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from reference.matrices import expression, with_gaps

import eelm_bio as eb
from eelm_bio.cli import main


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"run{i}" for i in range(8)]
    x = with_gaps(expression(8, 200) + np.arange(8)[:, None] / 4, 0.25)
    pd.DataFrame(x.T, [f"p{j}" for j in range(200)], names).to_csv("in.csv", index_label="id")
    sheet = {"sample": names, "group": list("ab") * 4, "real": ["FALSE"] + ["TRUE"] * 7}
    pd.DataFrame(sheet).to_csv("sheet.csv", index=False)
    return eb.io.read("in.csv", sample_sheet="sheet.csv", quiet=True)


def run(options):
    return CliRunner().invoke(main, f"impute in.csv out.csv --samples sheet.csv {options}".split())


def assert_written(expected):
    found = eb.io.read("out.csv", quiet=True)
    np.testing.assert_array_equal(found.X, expected.layers["eelm"])
    np.testing.assert_array_equal(found.layers["eelm_mask"], expected.layers["eelm_mask"])


def test_it_filters_then_normalises_then_fills(study):
    eb.pp.filter_missing(study, 4, "group")
    eb.pp.normalize_samples(study, "group", mask_obs="real")
    eb.pp.eelm_impute(study, mask_obs="real", missingness="low")
    said = run("--min-valid 4 --group group --normalize --mask-obs real --missingness low").output
    assert f"Kept {study.n_vars} of 200" in said
    assert_written(study)


@pytest.mark.parametrize("options", ["--group group", "--features a", "--reference a --normalize"])
def test_options_that_would_do_nothing_or_harm_are_refused(options):
    assert run(options).exit_code == 2
    assert not Path("out.csv").exists()


def test_a_filled_table_can_be_filled_again(study):
    assert CliRunner().invoke(main, ["impute", "in.csv", "first.csv"]).exit_code == 0
    assert (
        CliRunner().invoke(main, ["impute", "first.csv", "out.csv", "--seed", "3"]).exit_code == 0
    )
    eb.pp.eelm_impute(study, rng=3)
    assert_written(study)
