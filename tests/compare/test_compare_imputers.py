import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.figure import Figure
from reference.pages import Page
from scipy import sparse

import eelm_bio as eb
from eelm_bio._core.compare import METHODS
from eelm_bio._core.compare.methods import label

QUICK = {"rates": 0.1, "n_repeats": 1}


@pytest.fixture
def truth():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(14, 3)) @ rng.normal(0, 0.4, (3, 200))
    return rng.normal(20, 3, 200) + signal + rng.normal(0, 0.2, signal.shape)


@pytest.fixture
def adata(truth):
    return AnnData(np.where(np.random.default_rng(1).random(truth.shape) < 0.05, np.nan, truth))


class Spy:
    """Fills with feature means, and keeps what it was given."""

    def __init__(self):
        self.given = []

    def __call__(self, x):
        self.given.append(x.copy())
        np.copyto(x, np.nanmean(x, axis=0), where=np.isnan(x))
        return x


def test_the_default_table(adata):
    before = adata.X.copy()
    table = eb.tl.compare_imputers(adata)
    assert list(table.columns) == ["method", "rate", "repeat", "nrmse", "seconds"]
    assert table.groupby("method").size().to_dict() == dict.fromkeys(METHODS[:9], 6)
    assert (table["seconds"] > 0).all()
    errors = table.groupby("method")["nrmse"].mean()
    assert (errors.drop(["mean", "knn"]) < 0.7 * errors["mean"]).all()
    assert "EELM" in table.attrs["verdict"]
    np.testing.assert_array_equal(adata.X, before)
    assert not adata.uns


def test_functions_get_the_same_cells_and_are_scored_by_nrmse(adata, truth):
    first, second = Spy(), Spy()
    methods = ["mean", first, {"second": second, "oracle": lambda x: truth}]
    table = eb.tl.compare_imputers(adata, methods=methods, **QUICK).set_index("method")
    (masked,) = first.given
    np.testing.assert_array_equal(masked, second.given[0])
    hidden = np.isnan(masked) & ~np.isnan(adata.X)
    assert hidden.sum() == round(0.1 * np.isfinite(adata.X).sum())
    error = np.sqrt(np.mean((np.nanmean(masked, axis=0) - truth)[hidden] ** 2))
    assert table.loc[["mean", "Spy"], "nrmse"].to_numpy() == pytest.approx(
        error / truth[hidden].std()
    )
    assert table.loc["oracle", "nrmse"] == 0


def test_the_seed_fixes_the_draws(adata):
    def errors(**options):
        return eb.tl.compare_imputers(adata, methods="mean", **options)["nrmse"].tolist()

    assert errors() == errors(n_jobs=1)
    assert errors()[2:4] == errors(rates=0.1)
    assert len({*errors(), *errors(rng=1)}) == 12


@pytest.mark.parametrize("change", [np.exp2, lambda x: x * 1e-12 - 2e-11, lambda x: x + 1e9])
def test_baselines_do_as_well_in_any_units(adata, change):
    baselines = {"methods": METHODS[2:-1], **QUICK}
    expected = eb.tl.compare_imputers(adata, **baselines)["nrmse"]
    actual = eb.tl.compare_imputers(AnnData(change(adata.X)), **baselines)["nrmse"]
    np.testing.assert_allclose(actual, expected, rtol=0.01)


def test_gaps_are_gaps_however_they_are_stored(adata):
    def errors(data, **options):
        return eb.tl.compare_imputers(data, methods="bpca", **QUICK, **options)["nrmse"].item()

    expected = errors(adata)
    assert errors(AnnData(sparse.csr_matrix(np.nan_to_num(adata.X))), missing_values=0) == expected
    eb.pp.eelm_impute(adata, key_added="mine")
    assert errors(adata, layer="mine") == expected
    adata.X = adata.layers["mine"]
    assert errors(adata) == expected


def test_empty_flagged_and_surplus_features_are_left_out(adata):
    adata.X[:, 0] = adata.X[0] = np.nan
    adata.var["contaminant"] = np.arange(200) >= 190
    spy = Spy()
    eb.tl.compare_imputers(adata, methods=spy, **QUICK)
    eb.tl.compare_imputers(adata, methods=spy, max_features=120, max_samples=9, **QUICK)
    assert [x.shape for x in spy.given] == [(13, 189), (9, 120)]


@pytest.fixture
def censored(truth):
    x = np.where(truth + np.random.default_rng(0).normal(0, 0.3, truth.shape) < 18, np.nan, truth)
    x = x[:, np.isfinite(x).any(axis=0)]
    return AnnData(x, pd.DataFrame({"plex": list("ab" * 7)}, index=list("abcdefghijklmn")))


@pytest.mark.parametrize("options", [{}, {"pattern": "data", "batch_key": "plex"}])
def test_censored_data_have_low_values_hidden(censored, options):
    spy, x = Spy(), censored.X
    table = eb.tl.compare_imputers(censored, methods=["eelm", spy], **QUICK, **options)
    assert np.nanmean(x[np.isnan(spy.given[0])]) < np.nanmean(x) - 2
    assert table.attrs["pattern"] == "data"
    assert table["nrmse"][0] < table["nrmse"][1]


def test_the_low_baselines_join_in_on_censored_data_and_gain_from_its_pattern(censored, tmp_path):
    raw, path = AnnData(np.exp2(censored.X)), tmp_path / "report.html"
    own = eb.tl.compare_imputers(raw, report=path, **QUICK).set_index("method")["nrmse"]
    assert tuple(own.index) == METHODS
    assert "The detection limit was raised" in Page(path).text
    table = eb.tl.compare_imputers(raw, methods=METHODS[-4:], pattern="random", **QUICK)
    assert "hidden at random" in table.attrs["verdict"]
    assert (own[table["method"]].to_numpy() < 0.8 * table["nrmse"]).all()


def test_zeros_among_intensities_are_gaps(censored):
    raw = np.exp2(censored.X)
    first = eb.tl.compare_imputers(AnnData(raw), methods="half_min", **QUICK)
    with pytest.warns(UserWarning, match="exactly 0 .* taken as gaps"):
        second = eb.tl.compare_imputers(AnnData(np.nan_to_num(raw)), methods="half_min", **QUICK)
    assert first["nrmse"].item() == second["nrmse"].item()


@pytest.mark.parametrize("noise", [0.3, 0.31, 0.33, 0.5])
def test_the_rank_plot_shows_the_verdict(adata, truth, noise):
    rng = np.random.default_rng(0)
    methods = {
        name: lambda x, sd=sd: truth + rng.normal(0, sd, truth.shape)
        for name, sd in (("one", 0.3), ("two", noise), ("three", 1))
    }
    table = eb.tl.compare_imputers(adata, methods=["mean", methods])
    ax = eb.pl.critical_difference(table, ax=Figure().subplots())
    order = table.groupby("method")["nrmse"].mean().sort_values().index
    assert [text.get_text().split(" (")[0] for text in ax.texts] == [*map(label, order)]
    joined = any(line.get_linewidth() > 3 and line.get_xdata()[0] < 1 for line in ax.lines)
    assert joined == ("equally well" in table.attrs["verdict"]) == (noise < 0.32)
    some = eb.pl.critical_difference(table[table["rate"] > 0.05], ax=Figure().subplots())
    assert "4 conditions" in some.get_title()


def test_a_rate_out_of_reach_is_reported(truth):
    with pytest.warns(UserWarning, match="Only 33% of the values could be hidden"):
        eb.tl.compare_imputers(AnnData(truth[:3]), methods="mean", rates=0.5)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"methods": "missforest"}, ValueError, "'bpca'"),
        ({"methods": []}, ValueError, "empty"),
        ({"methods": [3]}, TypeError, "fit_transform"),
        ({"methods": {"knn": abs}}, ValueError, "'knn' is taken"),
        ({"methods": lambda x: x}, ValueError, "left 26. hidden cells NaN"),
        ({"methods": lambda x: x.T}, ValueError, r"shape \(14, 200\)"),
        ({"methods": lambda x: None}, ValueError, "NoneType"),
        ({"rates": [5, 10]}, ValueError, "0.05 for 5%"),
        ({"rates": 1e-5}, ValueError, "too few"),
        ({"n_repeats": 0}, ValueError, "n_repeats"),
        ({"max_features": 0}, ValueError, "max_features"),
        ({"pattern": "mnar"}, ValueError, "'data'"),
        ({"layer": "raw"}, KeyError, "no layer"),
        ({"report": "no/such/report.html"}, FileNotFoundError, "no folder"),
        ({"report": "data.tsv"}, ValueError, "ends in .html"),
    ],
)
def test_bad_options_are_named(adata, options, error, message):
    with pytest.raises(error, match=message):
        eb.tl.compare_imputers(adata, **QUICK | options)


def test_unusable_data_are_named(truth):
    with pytest.raises(ValueError, match="needs 3 samples"):
        eb.tl.compare_imputers(AnnData(truth[:2]))
    with pytest.raises(ValueError, match="no gaps to imitate"):
        eb.tl.compare_imputers(AnnData(truth), pattern="data")


def test_the_report_leads_with_the_verdict_and_keeps_names_as_text(adata, truth, tmp_path):
    names = ["<script>a()</script>", '"><iframe src=x>{{ 7*7 }}', r"_<u>$\oops$ µ"]
    adata.obs_names = [names[0], *adata.obs_names[1:]]
    adata.X[0, :60] = np.nan
    path = tmp_path / "report.html"
    methods = ["eelm", {names[2]: lambda x: truth + 0.01}]
    table = eb.tl.compare_imputers(adata, methods=methods, report=path, title=names[1])
    page = Page(path)
    assert page.text.startswith(table.attrs["verdict"])
    assert table.attrs["verdict"].startswith(f"{names[2]} did better than EELM")
    assert all(name in page.text for name in names)
    assert not page.has_foreign_markup
    assert page.is_self_contained
    assert page.tags.count("svg") == 3
    assert f"{table.groupby('method')['nrmse'].mean()['eelm']:.3f}" in page.text
    assert list(tmp_path.iterdir()) == [path]


def test_the_report_on_complete_data_says_what_was_left_out(truth, tmp_path):
    path = tmp_path / "report.html"
    eb.tl.compare_imputers(AnnData(truth), methods="mean", max_features=50, report=path, **QUICK)
    assert "Compared on 14 samples and 50 features" in Page(path).text
    assert "There are none." in Page(path).text


def test_an_error_names_the_sample(adata):
    adata.obs_names = [f"mouse{at}" for at in range(adata.n_obs)]
    adata.X[3, 7] = np.inf
    with pytest.raises(ValueError, match="mouse3"):
        eb.tl.compare_imputers(adata, methods="mean", **QUICK)


def test_the_core_imports_no_container_library():
    code = (
        "import sys, eelm_bio._core.compare, eelm_bio._report.page;"
        "sys.exit(bool({'anndata', 'pandas', 'matplotlib'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_small_table_is_compared_at_the_rates_that_it_allows(truth):
    with pytest.warns(UserWarning, match="Rates up to 0.05 are left out"):
        table = eb.tl.compare_imputers(AnnData(truth[:6, :10]), methods="mean")
    assert set(table["rate"]) == {0.1, 0.2}


def test_many_samples_are_compared_on_fewer_features():
    shapes = []

    def spy(x):
        shapes.append(x.shape)
        return np.nan_to_num(x)

    adata = AnnData(np.random.default_rng(0).normal(size=(200, 3500)))
    for options in {}, {"max_features": 3200}:
        eb.tl.compare_imputers(adata, methods=spy, rates=0.1, n_repeats=1, **options)
    assert shapes == [(200, 3000), (200, 3200)]
