"""A reader that knows what the numbers are says so, unless they show otherwise."""

import numpy as np
import pandas as pd
import pytest

import eelm_bio as eb

RNG = np.random.default_rng(0)
LOGS = RNG.normal(20, 2, (200, 1)) + RNG.normal(0, 0.3, (200, 6))
INTENSITIES, RATIOS = 2**LOGS, 2 ** RNG.normal(0, 0.1, LOGS.shape)
COUNTS = RNG.poisson(RNG.lognormal(2, 2, (200, 1)), LOGS.shape)
BETAS = RNG.beta(0.5, 0.5, LOGS.shape)
NAMES = [f"P{at}" for at in range(200)]
FEATURE_COUNTS = {"Geneid": NAMES, "Chr": "1", "Start": 1, "End": 9, "Strand": "+", "Length": 9}
FRAGPIPE = {"Protein": NAMES, "Protein ID": NAMES}
ILLUMINA = {"TargetID": NAMES}


def wide(lead, title):
    def table(values):
        samples = pd.DataFrame(values, columns=[title.format(f"s{at}") for at in range(6)])
        return pd.concat([pd.DataFrame(lead, samples.index), samples], axis=1)

    return table


def long(samples, features, measure):
    def table(values):
        runs = np.tile([f"s{at}" for at in range(6)], 200)
        named = dict.fromkeys(samples, runs) | dict.fromkeys(features, np.repeat(NAMES, 6))
        return pd.DataFrame(named | {measure: values.ravel()})

    return table


MAXQUANT = wide({"Protein IDs": NAMES}, "LFQ intensity {}")
DIANN = ["Run"], ["Protein.Group"]
KNOWN = [
    (MAXQUANT, INTENSITIES, "log"),
    (wide({"Protein IDs": NAMES}, "Ratio H/L normalized {}"), RATIOS, "log"),
    (wide({"Protein IDs": NAMES}, "MS/MS count {}"), COUNTS, "counts"),
    (wide(FRAGPIPE, "{} MaxLFQ Intensity"), INTENSITIES, "log"),
    (wide(FRAGPIPE, "{} Spectral Count"), COUNTS, "counts"),
    (wide({"Index": NAMES, "ReferenceIntensity": 20.5}, "{}"), np.log2(RATIOS), "linear"),
    (wide({"Protein.Group": NAMES, "Genes": NAMES}, "{}.raw"), INTENSITIES, "log"),
    (wide({"PG.ProteinGroups": NAMES}, "{}.PG.Log2Quantity"), LOGS, "linear"),
    (wide({"Accession": NAMES}, "Abundance Ratio: {}"), RATIOS, "log"),
    (wide({"Accession": NAMES}, "Abundance Ratio (log2): {}"), np.log2(RATIOS), "linear"),
    (wide({"row ID": range(200), "row m/z": 1.5}, "{} Peak area"), INTENSITIES, "log"),
    (wide(ILLUMINA, "{}.AVG_Beta"), BETAS, "proportions"),
    (wide(FEATURE_COUNTS, "{}.bam"), COUNTS + 20, "counts"),
    (wide({"gene": [*NAMES[1:], "__no_feature"]}, "{}"), COUNTS, "counts"),
    (long(*DIANN, "PG.MaxLFQ"), INTENSITIES, "log"),
    (long(["originalRUN"], ["Protein"], "LogIntensities"), LOGS, "linear"),
    (long(["Run", "BioReplicate"], ["Protein"], "Abundance"), LOGS, "linear"),
    (long(["SampleID"], ["OlinkID"], "NPX"), LOGS - 18, "linear"),
    (long(["SampleID"], ["OlinkID"], "Quantified_value"), INTENSITIES / 1e5, "log"),
]


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        table.to_csv(tmp_path / "table.tsv", sep="\t", index=False)
        return eb.io.read(tmp_path / "table.tsv", **options)

    return read


@pytest.mark.parametrize(("table", "values", "scale"), KNOWN)
def test_the_format_tells_the_scale(read, capsys, table, values, scale):
    assert read(table(values)).uns["eelm_values"]["scale"] == scale
    assert f"(scale {scale!r})" in capsys.readouterr().err


@pytest.mark.parametrize(("table", "values", "scale"), KNOWN)
def test_transformed_values_under_the_old_headers_are_not_declared(
    read, capsys, table, values, scale
):
    changed = {
        "log": np.log2,
        "linear": lambda logs: 2 ** (logs * 2 / logs.std()),
        "counts": lambda counts: np.log2(counts + 1),
        "proportions": lambda betas: np.log2(betas / (1 - betas)),
    }[scale](values)
    assert "eelm_values" not in read(table(changed)).uns
    assert "values: not like this format's" in capsys.readouterr().err


def test_a_transformed_matrix_that_we_wrote_is_not_declared(read, tmp_path):
    adata = read(MAXQUANT(INTENSITIES))
    adata.X = np.log2(adata.X)
    again = eb.io.read(*eb.io.write(adata, tmp_path / "logged.txt"))
    assert again.uns["eelm_io"]["format"] == "maxquant"
    assert "eelm_values" not in again.uns


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (wide({"gene": NAMES}, "{}"), {}),
        (wide({"T: Protein IDs": NAMES}, "LFQ intensity {}"), {}),
        (wide(ILLUMINA, "{}.AVG_Signal"), {}),
        (long(*DIANN, "Score"), {"measure": "Score"}),
        (MAXQUANT, {"format": "table"}),
    ],
)
def test_a_format_that_can_hold_either_says_nothing(read, capsys, table, options):
    assert "eelm_values" not in read(table(INTENSITIES), **options).uns
    assert "values:" not in capsys.readouterr().err
