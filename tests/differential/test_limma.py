"""On complete data the test is limma's. `limma/make_values.R` wrote the values, with limma 3.54."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import eelm_bio as eb

FOLDER = Path(__file__).with_name("limma")
B_VS_A = {"groupby": "condition", "contrasts": [("b", "a")]}
CASES = [
    ("pair of three", {"groupby": "condition", "contrasts": "c vs b"}),
    ("covariates", B_VS_A | {"covariates": ["age", "sex"]}),
    ("covariates", B_VS_A | {"design": "~ condition + age + sex"}),
    ("covariates", {"design": "~ 0 + age + C(sex) + condition", "coef": "condition[T.b]"}),
    ("paired", B_VS_A | {"batch_key": "patient"}),
    ("paired", B_VS_A | {"covariates": "patient"}),
    ("slope", {"groupby": "age", "covariates": ["sex"]}),
    ("slope", {"design": "~ sex + center(age)"}),
    ("interaction", {"design": "~ condition * sex", "coef": "condition[T.b]:sex[T.m]"}),
    ("interaction", {"design": "~ condition * sex", "coef": "sexm:conditionb"}),
    ("threshold", B_VS_A | {"min_effect": 0.5}),
    ("replicates", B_VS_A | {"replicate_key": "unit"}),
]


@pytest.mark.parametrize(("case", "options"), CASES)
def test_agrees_with_limma(case, options):
    study = pd.read_csv(FOLDER / "study.csv", index_col=0)
    adata = AnnData(study.iloc[:, 4:].to_numpy(), study.iloc[:, :4].assign(unit=np.arange(12) // 2))
    expected = pd.read_csv(FOLDER / "values.csv", index_col="case").loc[case]
    table = eb.tl.differential_test(adata, normalize=False, **options)
    np.testing.assert_allclose(table[expected.columns].iloc[::4], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("groups", {"groupby": "condition", "covariates": "age"}),
        ("groups", {"groupby": "condition", "covariates": "age", "reference": "c"}),
        ("paired groups", {"groupby": "condition", "batch_key": "patient"}),
        ("spline", {"design": "~ ns(age, df=3)"}),
        ("interaction", {"design": "~ condition * sex"}),
        ("ratios", {"design": "~ 1"}),
    ],
)
def test_a_joint_test_is_limmas_f_test(case, options):
    study = pd.read_csv(FOLDER / "study.csv", index_col=0)
    x = study.iloc[:, 4:].to_numpy()
    if case == "ratios":
        x = x - x.mean(axis=0) + 0.01 * (np.arange(1, 81) - 40)
    adata = AnnData(x, study.iloc[:, :4])
    table = eb.tl.differential_test(adata, normalize=False, joint=True, **options)
    expected = pd.read_csv(FOLDER / "joint.csv", index_col="case").loc[case, "pvalue"]
    np.testing.assert_allclose(table["pvalue"].iloc[::4], expected, rtol=1e-5)
