"""A formula means what it does in R. `model_matrix/make_values.R` wrote the values, with R 4.2."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eelm_bio._core.differential.formula.model import Model

FOLDER = Path(__file__).with_name("model_matrix")
SAMPLES = pd.read_csv(FOLDER / "samples.csv")
MATRICES = pd.read_csv(FOLDER / "values.csv", index_col=["formula", "column"])


def matrix(formula, samples=SAMPLES):
    model = Model.of_formula(formula, samples)
    return pd.DataFrame(model.matrix(model.terms), columns=model.names)


@pytest.mark.parametrize("formula", MATRICES.index.unique("formula"))
def test_the_model_matrix_is_rs(formula):
    found, expected = matrix(formula), MATRICES.xs(formula).T
    assert found.columns.tolist() == expected.columns.tolist()
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_the_way_a_column_is_stored_does_not_matter():
    formula = "~ a * smokes + I(age^12) + as.numeric(smokes)"
    stored = SAMPLES.astype({"a": "category", "age": "Int8", "smokes": "boolean"})
    pd.testing.assert_frame_equal(matrix(formula, stored), matrix(formula))
    stored["smokes"] = pd.Categorical(np.where(SAMPLES["smokes"], "TRUE", "FALSE"))
    pd.testing.assert_frame_equal(matrix(formula, stored), matrix(formula))


@pytest.mark.parametrize("name", ["`gr\\u00f6\\u00dfe (m)`", "`gr<U+00F6><U+00DF>e (m)`"])
def test_letters_that_r_escapes(name):
    pd.testing.assert_frame_equal(matrix(f"~ {name}"), matrix("~ `größe (m)`"))


def test_levels_go_by_their_numbers_unless_they_are_listed():
    days = pd.DataFrame({"day": ["d10", "d2"]})
    assert matrix("~ day", days).columns[1] == "dayd10"
    assert matrix("~ factor(day, c('d10', 'd2'))", days).iloc[:, 1].tolist() == [0, 1]
    assert matrix("~ relevel(day, 'd10')", days).columns[1].endswith("d2")


def test_a_level_without_samples_has_no_column_but_keeps_its_number():
    samples = pd.DataFrame({"dose": pd.Categorical(["low", "high"], ["low", "mid", "high"])})
    found = matrix("~ 0 + dose + as.numeric(dose)", samples).to_dict("list")
    assert found == {"doselow": [1, 0], "dosehigh": [0, 1], "as.numeric(dose)": [1, 3]}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ a + (1 | b)", r"\(1 \| b\).*replicate_key"),
        ("~ a + offset(age)", r"offset\(\) is not supported"),
        ("~ .", r"'\.' is not supported"),
        ("~ cut(age, 3)", r"cut\(\) is not supported"),
        ("~ I(print('run'))", r"print\(\) is not supported"),
        ("~ C(a, contr.sum)", "contr.sum is not supported"),
        ("~ poly(age, 2)[, 1]", r"'\[' is not supported"),
        ("~ ns(age, spar = 1)", "not supported.*'spar'"),
        ("~ body weight", "backticks"),
        ("~ log(age", "ends too early"),
        ("~ 2 * age", r"Arithmetic goes in I\(\)"),
        ("~ 1 / age", r"put it in I\(\)"),
        ("~ 0", "no term"),
        ("~ log(a)", "needs numbers"),
        ("~ I(a > 'x')", "needs numbers"),
        ("~ I(log(body.weight) > 0)", "no value"),
        ("~ factor(a, c('x', 'y'))", "no finite value for '2'"),
        ("~ relevel(a, 'w')", "one of 'x', 'y', 'z'"),
        ("~ poly(dose, 3)", "less than the 3 different values"),
        ("~ ns(dose, df = 5)", "Lower df"),
        ("~ mean(age)", "for each sample"),
        pytest.param("~" + 2000 * "(", "too long", id="nested"),
    ],
)
def test_what_is_not_supported_is_named(formula, message):
    with pytest.raises(ValueError, match=message):
        Model.of_formula(formula, SAMPLES)
