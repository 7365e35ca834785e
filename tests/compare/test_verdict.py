from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from eelm_bio._core.compare.hiding import RaisedLimit, hide
from eelm_bio._core.compare.verdict import Standings, friedman_nemenyi, verdict
from eelm_bio._core.missingness import fit_missingness


def standings(**errors):
    """With margins of 0.01."""
    order = sorted(errors, key=errors.get)
    return Standings(order, sorted(errors.values()), [[0.005] * len(order)] * len(order), 60)


@pytest.mark.parametrize(
    ("errors", "headline", "detail"),
    [
        ({"eelm": 0.4, "bpca": 0.5}, "EELM did best", "20.0% less error than the next best, BPCA"),
        ({"eelm": 0.5, "bpca": 0.4, "knn": 0.45}, "BPCA did better than EELM", "3rd of 3"),
        ({"eelm": 0.5, "bpca": 0.495}, "BPCA and EELM did equally well", "within noise"),
        ({"eelm": 0.495, "bpca": 0.5}, "EELM and BPCA did equally well", "within noise"),
        (
            {"eelm": 0.495, "bpca": 0.5, "svd": 0.502},
            "EELM, BPCA and SVDimpute did equally",
            "1.4%",
        ),
        ({"eelm": 0.6, "bpca": 0.5, "svd": 0.502}, "BPCA and SVDimpute did better than", "16.7%"),
        ({"knn": 0.5, "mine": 0.25}, "mine did best", "50.0% less"),
        ({"eelm": 0.98, "mean": 1.0}, "EELM did best", "No method did much better"),
        ({"eelm": 0.4, "knn": 0.5, "mean": 0.8}, "EELM did best", "50% less error than feature"),
        ({"knn": 0.5}, "Only KNNimpute", "0.500"),
    ],
)
def test_the_verdict_says_who_won(errors, headline, detail):
    first, *rest = verdict(standings(**errors), "random", censored=False)
    assert first.startswith(headline)
    assert detail in " ".join(rest)


def test_random_hiding_is_not_passed_off_as_a_verdict_on_censored_data():
    first, *_, last = verdict(standings(eelm=0.4, knn=0.5), "random", censored=True)
    assert first == "EELM did best on values hidden at random."
    assert "says little" in last


def test_equally_good_methods_tie_95_times_in_100():
    rng = np.random.default_rng(0)

    def parts(sd):
        squares = (sd * rng.normal(size=(3, 200))) ** 2
        return squares.sum(axis=0) / squares.sum() * np.sqrt(squares.mean())

    sds = rng.lognormal(0, 0.4, (600, 200))
    ties = [Standings.of({"a": parts(sd), "b": parts(sd)}).tied_until()[0] for sd in sds]
    assert 0.92 < np.mean(ties) < 0.98


def test_friedman_as_scipy_and_nemenyi_as_demsar_tabulates():
    errors = np.random.default_rng(0).integers(0, 5, (14, 4)) + np.arange(4)
    ranking = friedman_nemenyi(errors, 0.05)
    assert ranking.pvalue == pytest.approx(stats.friedmanchisquare(*errors.T).pvalue)
    assert ranking.critical_difference == pytest.approx(2.569 * np.sqrt(4 * 5 / (6 * 14)), 1e-3)
    assert friedman_nemenyi(np.ones((5, 3)), 0.05).pvalue == 1


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.99])
def test_hiding_spares_each_feature_two_values(rate):
    rng = np.random.default_rng(0)
    seen = rng.random((8, 300)) < rng.random(300)
    hidden = hide(seen, rate, rng)
    assert not (hidden & ~seen).any()
    assert ((seen & ~hidden).sum(axis=0) >= np.minimum(seen.sum(axis=0), 2)).all()
    assert hidden.sum() == min(round(rate * seen.sum()), np.maximum(seen.sum(axis=0) - 2, 0).sum())


def censored(softness, chance=0):
    rng = np.random.default_rng(0)
    truth = rng.normal(22, 2, 3000) + rng.normal(0, 0.7, (12, 3000))
    lost = rng.random(truth.shape) < chance + (1 - chance) * expit((20 - truth) / softness)
    kept = ~lost.all(axis=0)
    truth, x = truth[:, kept], np.where(lost, np.nan, truth)[:, kept]
    pattern = RaisedLimit(x, fit_missingness(x))
    return truth, x, pattern, hide(~np.isnan(x), 0.1, rng, pattern.hazard(0.1), kept=1)


def test_a_sharp_limit_stays_sharp():
    _, x, _, hidden = censored(0.01)
    left = np.where(hidden, np.nan, x)
    left = left[:, np.isfinite(left).sum(axis=0) > 1]
    assert np.quantile(x[hidden], 0.95) < np.nanquantile(left, 0.05)


def test_weighted_hidden_cells_stand_for_the_real_gaps():
    """Given the true curve, they tell how much too high a feature's mean is for its gaps."""
    truth, x, fitted, _ = censored(0.5)
    known = SimpleNamespace(
        censored=True, curve=fitted.model.curve, gap_probability=lambda x, _: expit((20 - x) / 0.5)
    )
    pattern = RaisedLimit(x, known)
    hidden = hide(~np.isnan(x), 0.1, np.random.default_rng(0), pattern.hazard(0.1), kept=1)
    real = (np.nanmean(x, axis=0) - truth)[np.isnan(x)].mean()
    excess = (np.nanmean(np.where(hidden, np.nan, x), axis=0) - truth)[hidden]
    assert np.average(excess, weights=pattern.weights[hidden]) == pytest.approx(real, rel=0.2)
    assert excess.mean() < 0.8 * real


def test_gaps_by_chance_keep_their_share():
    truth, x, _, hidden = censored(0.2, chance=0.1)
    high = truth > 22
    assert high[hidden].mean() == pytest.approx(high[np.isnan(x)].mean(), rel=0.3)
