"""From the arguments of the test to its designs and contrasts."""

import tracemalloc
from dataclasses import fields
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats

import eelm_bio as eb
from eelm_bio._core.differential.question import Question, as_names, designs_for

SAMPLES = pd.DataFrame(
    {
        "group": np.repeat(list("ABC"), 8),
        "sex": np.resize(["f", "m"], 24),
        "time": np.resize([0, 0, 1, 1, 4, 4, 9, 9], 24),
        "plex": np.arange(24) % 3,
        "mouse": np.arange(24) // 2,
        "body weight": np.random.default_rng(0).normal(size=24),
        "dye": np.resize([1, -1, 1], 24),
    }
).rename(index=str)
VALUES = np.random.default_rng(1).normal(size=(24, 3))  # So few features get Student's test.


def ask(groupby=None, samples=SAMPLES, **given):
    defaults = signature(eb.tl.differential_test).parameters
    options = {field.name: defaults[field.name].default for field in fields(Question)} | given
    options |= {name: as_names(options[name]) for name in ("coef", "covariates")}
    question = Question(**options | {"groupby": groupby})
    (test,) = designs_for(question, samples, np.ones(len(samples), bool))[1]
    return test


def results(groupby=None, samples=SAMPLES, **options):
    adata = AnnData(VALUES[: len(samples)], samples.rename(index=str))
    return eb.tl.differential_test(adata, groupby, scale="linear", **options)


def names(test):
    return [contrast.name for contrast in test.contrasts]


def n_groups(test):
    return test.design.groups.max() + 1


@pytest.mark.parametrize(
    ("design", "coef"),
    [
        ("~ 0 + group + sex", "groupC - groupB"),
        ("~ 0 + group + sex", "C-B"),
        ("~ sex + group", "-(groupB - `groupC`)"),
        ("~ 0 + factor(group) + sex", "factor(group)C - factor(group)B"),
    ],
)
def test_a_difference_of_two_levels_is_that_of_the_groups(design, coef):
    expected = ask("group", contrasts="C vs B", covariates="sex").contrasts[0]
    (found,) = ask(design=design, coef=coef).contrasts
    assert (found.name, found.side_names, found.counts_gaps) == ("C vs B", ("C", "B"), True)
    np.testing.assert_array_equal(found.sides, expected.sides)
    pd.testing.assert_frame_equal(
        results(design=design, coef=coef), results("group", contrasts="C vs B", covariates="sex")
    )


def test_arithmetic_on_columns():
    means = pd.DataFrame(VALUES, SAMPLES.index).groupby(SAMPLES["group"]).mean()
    table = results(design="~ 0 + group", coef="(groupB + groupC)/2 - groupA")
    np.testing.assert_allclose(table["effect"], [-1, 0.5, 0.5] @ means)
    twice = "(groupB:sexm - groupB:sexf) - (groupA:sexm - groupA:sexf)"
    np.testing.assert_allclose(
        results(design="~ 0 + group:sex", coef=twice)["pvalue"],
        results(design="~ group * sex", coef="groupB:sexm")["pvalue"],
    )
    assert not ask(design="~ 0 + group:sex", coef=twice).contrasts[0].counts_gaps


@pytest.mark.parametrize("coef", ["groupB * groupA", "groupB + 1", "groupB - groupB", "B - D"])
def test_arithmetic_that_is_no_contrast_is_refused(coef):
    with pytest.raises(ValueError, match="Choose coef= from 'group', 'groupA'"):
        ask(design="~ 0 + group", coef=coef)


def test_a_groups_own_mean_is_tested_against_zero_and_named_so():
    table = results(design="~ 0 + group", coef="groupB")
    assert table.attrs["contrasts"] == ["groupB vs 0"]
    np.testing.assert_allclose(table["effect"], VALUES[8:16].mean(axis=0))
    assert names(ask(design="~ 0 + group")) == ["B vs A", "C vs A"]
    assert ask(design="~ 0 + group", coef="group[T.B]").contrasts[0].side_names == ("B", "A")


def test_ratios_against_zero():
    def assert_students(values, **options):
        expected = stats.ttest_1samp(values, 0).pvalue
        np.testing.assert_allclose(results(**options)["pvalue"], expected, rtol=1e-6)

    assert_students(VALUES, design="~ 1")
    assert_students((VALUES[::2] + VALUES[1::2]) / 2, design="~ 1", replicate_key="mouse")
    assert_students(VALUES * SAMPLES[["dye"]].to_numpy(), design="~ 0 + dye")
    line = stats.linregress(SAMPLES["dye"], VALUES[:, 0])
    for coef in "(Intercept)", "Intercept":
        found = results(design="~ dye", coef=coef).iloc[0]
        assert (found.effect, found.se) == pytest.approx((line.intercept, line.intercept_stderr))
    with pytest.raises(ValueError, match=r"batches in 'plex'.*batch_key=False"):
        ask(design="~ 1", batch_key="plex")


def test_a_joint_test_takes_all_that_is_asked():
    pairs = ["B vs A", "C vs A", "C vs B"]
    for test in ask("group", joint=True), ask(design="~ sex + group", joint=True):
        assert (test.joint_name, names(test)) == ("group (joint)", pairs)
    assert names(ask("group", reference="B", joint=True)) == ["A vs B", "C vs B"]
    assert names(ask("time", design="~ time + I(time^2)", joint=True)) == ["time", "I(time^2)"]
    curves = ask(design="~ group * ns(time, 2)", joint=True)
    assert (curves.joint_name, len(curves.contrasts)) == ("group:ns(time, 2) (joint)", 4)
    assert not any(contrast.counts_gaps for contrast in curves.contrasts)
    both = ask(design="~ sex + ns(time, 2)", coef=["sex", "time"], joint=True)
    assert [contrast.counts_gaps for contrast in both.contrasts] == [True] * 3


def test_a_joint_test_takes_many_groups_and_lone_samples():
    samples = pd.DataFrame({"line": [f"line {i % 60}" for i in range(100)]})
    assert names(ask("line", samples, joint=True)) == [f"line {i} vs line 0" for i in range(1, 60)]


def test_groups_that_share_a_variance_are_the_cells_of_what_is_tested():
    assert n_groups(ask(design="~ sex + group")) == 3
    assert n_groups(ask(design="~ group * sex")) == 6
    assert n_groups(ask(design="~ group * sex", coef="sex")) == 6
    assert n_groups(ask("group", design="~ group * sex")) == 6
    assert n_groups(ask(design="~ group * `body weight`")) == 3
    assert n_groups(ask(design="~ group / factor(time) + group:sex", coef="groupB:sexm")) == 6


def test_a_coefficient_that_r_would_average_over_an_ordered_factor_is_refused():
    samples = SAMPLES.assign(group=pd.Categorical(SAMPLES["group"], ordered=True))
    assert names(ask(None, samples, design="~ sex + group")) == ["groupB", "groupC"]
    with pytest.raises(ValueError, match="ordered = FALSE"):
        ask(None, samples, design="~ group * sex", coef="sex")
    np.testing.assert_allclose(
        results(None, samples, design="~ factor(group, ordered = FALSE) * sex", coef="sex").effect,
        results(design="~ group * sex", coef="sex").effect,
    )


LABELS = np.array([1, 2, 3, 4, 5, -5, -4, -3, -2, -1])


@pytest.mark.parametrize("stored", [int, float, str])
def test_labels_from_minus_n_to_n_are_pairs(stored):
    samples = pd.DataFrame({"label": LABELS.astype(stored)})
    table = results("label", samples)
    assert table.attrs["contrasts"] == ["positive vs negative"]
    np.testing.assert_allclose(table["effect"], (VALUES[:5] - VALUES[5:10]).mean(axis=0))
    np.testing.assert_allclose(table["pvalue"], stats.ttest_rel(VALUES[:5], VALUES[9:4:-1]).pvalue)
    assert "read as pairs" in ask("label", samples).notes[0]
    masked = results("label", samples, mask_obs=np.arange(10) > 0)
    np.testing.assert_allclose(masked["effect"], (VALUES[1:5] - VALUES[5:9]).mean(axis=0))
    again = results(None, samples, design=table.attrs["design"])
    np.testing.assert_allclose(again["pvalue"], table["pvalue"])


@pytest.mark.parametrize(
    "numbers", [np.tile(LABELS, 2), np.arange(-5, 6), np.arange(-9, 10, 2), LABELS / 2, LABELS**3]
)
def test_a_centred_number_is_not_taken_for_pairs(numbers):
    test = ask("dose", pd.DataFrame({"dose": numbers}))
    assert (test.design.batches, test.notes) == (None, ())


def test_labels_that_could_be_pairs_or_a_slope_are_left_to_the_user():
    with pytest.raises(ValueError, match=r"no partner for '-1'.*for a slope, design='~ label'"):
        ask("label", pd.DataFrame({"label": LABELS[1:]}))


def test_the_formula_that_was_fitted():
    test = ask("time", covariates=["body weight", "sex"], batch_key="plex")
    assert test.formula == "~ factor(time) + `body weight` + sex + factor(plex)"
    assert ask(design="~time*sex", batch_key="group").formula == "~ time * sex + group"
    assert ask(design="~ group + sex", batch_key="group").formula == "~ group + sex"


@pytest.mark.parametrize("design", ["~ patient + side", "~ 0 + factor(number) + patient + side"])
def test_thousands_of_patients_need_no_columns(design):
    numbers = np.arange(6000) // 2
    samples = pd.DataFrame({"patient": numbers.astype(str), "number": numbers})
    samples["side"] = np.resize(["left", "right"], 6000)
    tracemalloc.start()
    test = ask(None, samples, design=design)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (test.design.matrix.shape, test.design.batches.max()) == ((6000, 1), 2999)
    assert peak < 6000 * 3000
