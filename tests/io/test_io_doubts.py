"""An unknown table is read rightly or refused, and each remedy works as it is printed."""

import ast
import re
import shlex

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import eelm_bio as eb
from eelm_bio.cli import _options
from eelm_bio.cli._console import Program
from eelm_bio.cli._files import load

SAMPLES = ["s1", "s2", "s3", "s4"]


def frame(names=SAMPLES, **odd):
    rng = np.random.default_rng(0)
    values = rng.normal(25, 2, (40, 1)) + rng.normal(0, 0.3, (40, len(names)))
    index = pd.Index([f"p{number}" for number in range(40)], name="id")
    return pd.DataFrame(values.round(3), index, names).assign(**odd)


def melted(**more):
    cells = frame().melt(ignore_index=False, var_name="who", value_name="amount")
    return cells.reset_index().assign(**more).to_csv(index=False)


NOISE = np.random.default_rng(1).normal(25, 2, 40)
SHARES = np.linspace(0.01, 0.99, 40)
AREAS = [f"{name} Area" for name in SAMPLES]
ODD_NAME = "it's C:\\$x [1]"
MANY = [f"s{number}" for number in range(20)]
TISSUES = ["liver", "lung", "skin"]

# The table, what the error has seen, and the samples that its first remedy gives.
DOUBTS = {
    "stray": (frame(tau=SHARES).to_csv(), "unlike the samples", SAMPLES),
    "strays": (frame(tau=SHARES, **{ODD_NAME: SHARES}).to_csv(), "unlike the samples", SAMPLES),
    "stray among many": (frame(MANY, tau=SHARES, MW=5.5).to_csv(), "under 'tau', unlike", MANY),
    "stray at the end": (frame(TISSUES, tau=SHARES).to_csv(), "unlike the samples", TISSUES),
    "unrelated": (frame(tau=NOISE).to_csv(), "unlike the samples", SAMPLES),
    "statistic": (frame(mean_ctl=lambda t: t.mean(axis=1)).to_csv(), "a statistic", SAMPLES),
    "statistics and a stray": (
        frame(mean_ctl=lambda t: t.mean(axis=1), sd_ctl=SHARES, tau=SHARES).to_csv(),
        "'mean_ctl', 'sd_ctl', 'tau'",
        SAMPLES,
    ),
    "filled copies": (
        frame(SAMPLES + [f"{name}_imputed" for name in SAMPLES]).to_csv(),
        "2 families",
        SAMPLES,
    ),
    "mean in an export": (
        frame([f"LFQ intensity {n}" for n in (*SAMPLES, "mean")])
        .rename_axis("Protein IDs")
        .to_csv(),
        "a statistic",
        SAMPLES,
    ),
    "largest": (frame(Max=lambda t: t.max(axis=1)).to_csv(), "a statistic", SAMPLES),
    "measures": (
        frame(AREAS + [f"{name} Height" for name in SAMPLES]).to_csv(),
        "2 families",
        AREAS,
    ),
    "unknown measure": (
        frame(AREAS + [f"{name} apex width" for name in SAMPLES]).to_csv(),
        "2 families",
        AREAS,
    ),
    "scales": (frame(**{f"q{n}": SHARES**n for n in (1, 2, 3)}).to_csv(), "2 families", SAMPLES),
    "scales without numbers": (
        frame(TISSUES, **{f"{name}_x": SHARES for name in TISSUES}).to_csv(),
        "2 families",
        TISSUES,
    ),
    "spread of intensities": (
        (2 ** frame()).assign(SD=lambda t: t.std(axis=1)).to_csv(),
        "'SD', named like a statistic",
        SAMPLES,
    ),
    "long": (melted(), "looks like a long table", SAMPLES),
    "long with scores": (melted(quality=np.tile(SHARES, 4) / 2), "long table", SAMPLES),
    "transposed": (frame().T.rename_axis("sample").to_csv(), "looks transposed", SAMPLES),
    "with a trait": (frame().T.assign(sex=list("fmfm")).to_csv(), "'sex'", SAMPLES),
    "gap words": (
        frame(s2=["ND", "<LOD", *NOISE[2:]]).to_csv(),
        "'ND' is not a number",
        SAMPLES,
    ),
    "labels": (frame(s5=["up", "down"] * 20).to_csv(), "The column holds labels", SAMPLES),
    "thousands": ("id\ts1\ts2\nx\t1,410\t3\ny\t842\t4\n", "can be a fraction", SAMPLES[:2]),
}


@click.group(cls=Program)
def program():
    pass


@program.command()
@click.argument("source", type=_options.PATH)
@_options.reading
def show(source, **options):
    click.echo(list(load(source, options).obs_names))


def remedies(message):
    """What follows "pass" or "or", up to the words after it."""
    found = re.findall(r"(?:[Pp]ass|or) ((?:\w+=|--\w).*?)(?= (?:to|if|for|or) )", message)
    assert found
    return found


@pytest.mark.parametrize("case", DOUBTS)
def test_each_remedy_works_in_python(saved, case):
    text, seen, samples = DOUBTS[case]
    with pytest.raises(ValueError, match=seen) as error:
        eb.io.read(path := saved(text))
    calls = [ast.parse(f"f({remedy})").body[0].value for remedy in remedies(str(error.value))]
    options = [{k.arg: ast.literal_eval(k.value) for k in call.keywords} for call in calls]
    results = [eb.io.read(path, **each) for each in options]
    assert list(results[0].obs_names) == samples


@pytest.mark.parametrize("case", DOUBTS)
def test_each_remedy_works_in_the_shell(saved, case):
    text, _, samples = DOUBTS[case]
    command = ["show", str(saved(text))]
    offered = remedies(CliRunner().invoke(program, command).output)
    results = [CliRunner().invoke(program, command + shlex.split(each)) for each in offered]
    assert [result.exit_code for result in results] == [0] * len(offered)
    assert results[0].output.splitlines()[-1] == str(samples)


@pytest.mark.parametrize("case", ["stray", "statistic", "measures", "scales"])
def test_a_sample_sheet_settles_a_doubt_only_if_it_names_one_reading(parsed, saved, case):
    text, seen, samples = DOUBTS[case]
    lines = ["sample,group", *(f"{name},x" for name in samples)]
    adata = parsed(text, sample_sheet=saved("\n".join(lines), "sheet.csv"))
    assert list(adata.obs_names) == samples
    with pytest.raises(ValueError, match=seen):
        parsed(text, sample_sheet=saved("\n".join(lines[:-1]), "sheet.csv"))


def test_total_is_a_sample_unless_it_can_be_a_sum(parsed):
    fractions = ["Total", "Nuclear", "Cytosolic"]
    assert list(parsed(frame(fractions).to_csv()).obs_names) == fractions
    assert list(parsed(frame(Total=lambda t: t.sum(axis=1)).to_csv()).obs_names) == SAMPLES


def test_minutes_are_no_minimum(parsed):
    names = ["untreated", "5 min", "10min"]
    assert list(parsed(frame(names).to_csv()).obs_names) == names


def test_classes_as_digits_are_a_field_but_low_counts_are_not(parsed):
    header, *lines = frame().to_csv().splitlines()
    lines = [header, "Feed,0,0,1,1", *lines]
    assert list(parsed("\n".join(lines)).obs["Feed"]) == [0, 0, 1, 1]
    by_r = [f"{at or ''},{line}" for at, line in enumerate(lines)]
    assert list(parsed("\n".join(by_r)).obs["Feed"]) == [0, 0, 1, 1]
    assert parsed("\n".join([*lines, "rare,2,0,0,1", ""])).var_names[0] == "Feed"


def test_numbers_among_the_leading_labels_describe_samples(parsed):
    table = frame().T.rename_axis("sample")
    table.insert(0, "RowCheck", "PASS")
    table.insert(0, "NormScale", [0.9, 1.1, 1.0, 1.2])
    adata = parsed(table.to_csv(), samples_in="rows")
    assert (adata.n_vars, list(adata.obs)) == (40, ["NormScale", "RowCheck"])


def test_a_label_is_never_proposed_as_a_gap(parsed):
    lines = frame().to_csv().splitlines()
    with pytest.raises(ValueError, match=r"The row holds labels \('ill', 'well'\)") as error:
        parsed("\n".join([*lines, "state,ill,ill,well,well"]))
    assert "na_values" not in str(error.value)
    adata = parsed("\n".join([lines[0], "state,w,x,y,z", *lines[1:]]))
    assert list(adata.obs["state"]) == list("wxyz")


@pytest.mark.parametrize(
    "names",
    [
        ["AB", "MW", "SD", "JK"],
        ["MW", "SD", "End"],
        ["Start", "Mid", "End"],
        ["s1", "s2", "s3", "SD"],
        ["SD_1", "SD_2", "LD_1", "LD_2"],
        ["p1_tumour", "p1_normal", "p2_tumour", "p2_normal"],
        ["Alpha_1", "Alpha_2", "Beta_1", "Beta_2"],
        ["T: 1", "T: 2", "N: 1", "pool"],
    ],
)
def test_samples_with_suspect_names_stay_samples(parsed, names):
    assert list(parsed(frame(names).to_csv()).obs_names) == names


def test_the_same_names_over_other_values_are_annotations(parsed):
    odd = {"MW": SHARES * 300, "Mean": NOISE, "SD": SHARES, "End": range(5000, 5040)}
    assert list(parsed(frame(**odd).to_csv()).var.columns) == list(odd)


@pytest.mark.parametrize("gap", ["", "NA"])
def test_an_empty_column_is_no_sample(parsed, tmp_path, gap):
    adata = parsed(text := frame(remarks=np.nan).to_csv(na_rep=gap))
    assert list(adata.obs_names) == SAMPLES
    assert eb.io.write(adata, tmp_path / "out.csv")[0].read_text().count(",") == text.count(",")


@pytest.mark.usefixtures("tiny_chunks")
def test_what_shows_only_far_down(parsed):
    late = frame(TISSUES, gut=[np.nan] * 39 + [24.5], memo=[""] * 39 + ["odd"])
    adata = parsed(late[["liver", "gut", "lung", "skin", "memo"]].to_csv())
    assert list(adata.obs_names) == ["liver", "gut", "lung", "skin"]
    np.testing.assert_array_equal(adata.X.T, late[adata.obs_names])
    with pytest.raises(ValueError, match="looks like a long table"):
        parsed(melted())


@pytest.mark.usefixtures("either_parser")
def test_a_long_table_keeps_what_describes_samples_and_features(parsed):
    more = {"arm": np.repeat(list("xxyy"), 40), "mass": np.tile(range(40), 4), "scan": range(160)}
    adata = parsed(melted(**more), sample_column="who", feature_column="id", measure="amount")
    np.testing.assert_array_equal(adata.X.T, frame())
    assert adata.obs.to_dict("list") == {"arm": list("xxyy")}
    assert adata.var.to_dict("list") == {"mass": list(range(40))}


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize("amount", [1.5, 99.5])
def test_two_values_for_a_cell_clash_however_far_apart(parsed, amount):
    text = melted() + f"p0,s1,{amount}\n"
    with pytest.raises(ValueError, match="several values of 'amount' for 'p0' in 's1'"):
        parsed(text, sample_column="who", feature_column="id", measure="amount")


@pytest.mark.parametrize(
    ("columns", "names"),
    [(["diagnosis"], ["1", "2", "3", "4"]), (["diagnosis", "code"], SAMPLES)],
)
def test_a_diagnosis_never_names_the_samples(parsed, columns, names):
    fields = pd.DataFrame({"diagnosis": ["ill", "ill", "well", "odd"], "code": SAMPLES}, SAMPLES)
    adata = parsed(fields[columns].join(frame().T).to_csv(index=False), samples_in="rows")
    assert list(adata.obs_names) == names
    assert list(adata.obs["diagnosis"]) == list(fields["diagnosis"])


def test_parquet(tmp_path):
    table = frame(s2=[np.nan, *NOISE[1:]], gene="x").astype({"s1": "f4"})
    table.to_parquet(tmp_path / "in.parquet")
    adata = eb.io.read(tmp_path / "in.parquet")
    np.testing.assert_array_equal(adata.X.T, table[SAMPLES].astype(float))
    written = pd.read_parquet(*eb.io.write(adata, tmp_path / "out.parquet")).set_index("id")
    pd.testing.assert_frame_equal(written, table, check_dtype=False)
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "in.parquet").read_bytes()[:-50])
    with pytest.raises(ValueError, match="truncated"):
        eb.io.read(tmp_path / "cut.parquet")
