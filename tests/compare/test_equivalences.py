"""However a study is stored, the comparison and the plots see the same numbers."""

import warnings

import numpy as np
import pytest
from anndata import AnnData
from matplotlib.figure import Figure
from scipy import sparse

import eelm_bio as eb

SEEDS = range(4)


def intensities(seed):
    """A random study, with gaps below a soft limit and by chance."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(6, 20), rng.integers(120, 300)
    logs = rng.normal(22, 2.5, m) + rng.normal(size=(n, 2)) @ rng.normal(0, 0.4, (2, m))
    logs += rng.normal(0, 0.3, (n, m))
    lost = (logs + rng.normal(0, 0.5, (n, m)) < rng.uniform(15, 20)) | (rng.random((n, m)) < 0.03)
    return np.where(lost, np.nan, np.exp2(logs))[:, ~lost.all(axis=0)]


def filled(x, into_x=False):
    adata = AnnData(x.copy())
    eb.pp.eelm_impute(adata)
    if into_x:
        adata.X = adata.layers["eelm"].copy()
    return adata


STORED = {
    "0 for gaps": lambda x: AnnData(np.nan_to_num(x)),
    "-999 for gaps": lambda x: AnnData(np.nan_to_num(x, nan=-999)),
    "sparse": lambda x: AnnData(sparse.csr_matrix(np.nan_to_num(x))),
    "sparse with NaN": lambda x: AnnData(sparse.csc_matrix(x)),
    "filled": filled,
    "filled into X": lambda x: filled(x, into_x=True),
    "zeros filled": lambda x: filled(np.nan_to_num(x), into_x=True),
}
UNITS = {
    "divided by 1e8": lambda x: AnnData(x / 1e8),
    "times 1e6": lambda x: AnnData(x * 1e6),
    "logged": lambda x: AnnData(np.log2(x)),
}


@pytest.fixture(autouse=True)
def _markers_may_be_found():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cells of exactly")
        yield


def errors(adata):
    methods = ["eelm", "mean", "bpca", "downshift", "half_min"]
    table = eb.tl.compare_imputers(adata, methods=methods, rates=0.1, n_repeats=1)
    return table.attrs["pattern"], table["nrmse"].to_numpy()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_scores_do_not_depend_on_the_storage(seed):
    x = intensities(seed)
    expected = errors(AnnData(x))
    for name, store in STORED.items():
        np.testing.assert_equal(errors(store(x)), expected, name)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_scores_do_not_depend_on_the_unit(seed):
    x = intensities(seed)
    pattern, expected = errors(AnnData(x))
    for name, store in UNITS.items():
        found = errors(store(x))
        assert found[0] == pattern
        np.testing.assert_allclose(found[1], expected, rtol=0.002, err_msg=name)


def test_half_the_minimum_of_intensities_is_half_on_any_working_scale():
    x = intensities(0)

    def halved(masked):
        return np.where(np.isnan(masked), np.nanmin(masked, axis=0) / 2, masked)

    table = eb.tl.compare_imputers(AnnData(x), methods=["half_min", halved], scale="linear")
    np.testing.assert_array_equal(table["nrmse"][::2], table["nrmse"][1::2])


def test_zeros_of_counts_are_hidden_like_other_values():
    rng, given = np.random.default_rng(0), []
    counts = rng.poisson(rng.lognormal(1, 2, 300), (10, 300))
    for x in counts, sparse.csr_matrix(counts):
        eb.tl.compare_imputers(
            AnnData(x), methods=lambda x: given.append(x) or np.nan_to_num(x), rates=0.1
        )
    np.testing.assert_array_equal(given[0], given[2])
    assert np.isnan(given[0]).mean() == pytest.approx(0.1)
    assert (counts[np.isnan(given[0])] == 0).any()


def drawn(plot, adata, *args, **options):
    return plot(adata, *args, ax=Figure().subplots(), **options)


def shown(adata):
    """The numbers in the plots of the measured values. A unit shifts the logs, so centre them."""
    points = drawn(eb.pl.gaps_by_intensity, adata).collections[0].get_offsets().data
    return drawn(eb.pl.gap_pattern, adata).images[0].get_array().data, points - points.mean(axis=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_plots_show_what_the_tools_see(seed):
    x = intensities(seed)
    expected = shown(AnnData(x))
    scores = drawn(eb.pl.pca, AnnData(x)).collections[0].get_offsets().data
    for name, store in (STORED | UNITS).items():
        adata = store(x)
        for found, wanted in zip(shown(adata), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-9, err_msg=name)
        if "filled" not in name:
            found = drawn(eb.pl.pca, adata).collections[0].get_offsets().data
            np.testing.assert_allclose(found, scores, atol=1e-6, err_msg=name)
            cells = drawn(eb.pl.heatmap, adata, adata.var_names[:50]).images[0].get_array()
            np.testing.assert_array_equal(cells.mask, np.isnan(x[:, :50]).T, name)


def test_plots_go_by_a_marker_that_an_earlier_tool_was_told_of():
    x = np.log2(intensities(0))
    adata = AnnData(np.nan_to_num(x, nan=22.5))
    eb.pp.eelm_impute(adata, missing_values=22.5)
    np.testing.assert_array_equal(shown(adata)[0], shown(AnnData(x))[0])
