"""Features that one group lacks."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.special import expit

import eelm_bio as eb
from eelm_bio._core.differential.detection import Counts, DetectionCurves


def two_groups(x, n_first):
    obs = pd.DataFrame({"first": np.arange(len(x)) < n_first}).rename(index=str)
    return eb.tl.differential_test(AnnData(x, obs), "first")


@pytest.mark.parametrize("fewest", [1, 3])
def test_the_curves_predict_the_absences_that_they_were_not_shown(fewest):
    rng = np.random.default_rng(0)
    means, own = rng.normal(size=(2, 40_000))
    gap = 0.02 + 0.98 * expit(-2 - 2.5 * np.array([means - 0.4, means]) + 1.2 * own)
    counts = Counts(means, np.full(gap.shape, 4), rng.binomial(4, 1 - gap))
    counts = counts.take(counts.found[1] >= fewest)
    shown = counts.take(counts.found[0] > 0)
    curves = DetectionCurves.of(shown, np.ones(len(shown.means)), np.array([1, fewest]), 0.3)
    chances = curves.chance_of_none(counts, np.zeros(1))[0]
    for low, high in (0.001, 0.02), (0.02, 0.2), (0.2, 1):
        some = (low < chances) & (chances <= high)
        assert np.mean(counts.found[0, some] == 0) == pytest.approx(chances[some].mean(), rel=0.25)


def test_chance_absences_add_little_to_the_error_rate():
    rng = np.random.default_rng(0)
    x = rng.normal(22, 2, 20_000) + rng.normal(0, 0.3, (6, 20_000))
    table = two_groups(np.where(rng.random(x.shape) < 0.2, np.nan, x), 3)
    assert table["absent"].mean() > 0.01
    for level in 0.01, 0.05:  # A fifth more, and three standard errors.
        assert np.mean(table["pvalue"] < level) < 1.2 * level + 3 * np.sqrt(level / 20_000)


def test_proteins_in_all_baits_and_no_control_come_first():
    rng, enriched = np.random.default_rng(0), np.arange(3000) < 2000
    x = rng.normal(21, 2, 3000) + np.outer(np.arange(17) < 8, enriched * rng.gamma(3, 1.2, 3000))
    x += rng.normal(0, 0.3, x.shape)
    table = two_groups(np.where(x + rng.logistic(0, 0.3, x.shape) < 21, np.nan, x), 8)
    switched = table.query("n_group == 8 and n_reference == 0")
    assert len(switched) > 300
    assert switched["pvalue"].median() < 1e-4
    assert (switched["qvalue"] < 0.01).mean() > 0.95
    assert (switched["ci_high"] == np.inf).all()
    assert table[enriched].eval("qvalue < 0.05 and effect < 0").sum() <= 2
