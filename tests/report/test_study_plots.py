from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from matplotlib import pyplot as plt
from scipy.stats import zscore

import eelm_bio as eb

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def filled(proteins):
    """The contaminants, and the features with no value, keep their gaps."""
    adata = proteins.copy()
    adata.X[0, -1] = np.nan
    with pytest.warns(UserWarning, match="have no value"):
        eb.pp.eelm_impute(adata)
    return adata


def drawn(plot, *arguments, **options):
    ax = plot(*arguments, show=False, **options)
    ax.figure.canvas.draw()
    return ax


def texts(artists):
    return [artist.get_text() for artist in artists]


def overlap(artists):
    boxes = [artist.get_window_extent().padded(-1) for artist in artists]
    return any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_volcano_shows_each_tested_feature_and_names_the_hits(table):
    ax = drawn(eb.pl.volcano, table, contrast="high vs low", features=["Q20"])
    own = table[table["contrast"] == "high vs low"].dropna(subset="pvalue")
    points = {marker: [] for marker in "o^"}
    for line in ax.lines:
        points.get(line.get_marker(), []).extend(line.get_xydata().tolist())
    for marker, rows in (("o", own[~own["absent"]]), ("^", own[own["absent"]])):
        expected = np.c_[rows["effect"], -np.log10(rows["pvalue"])].tolist()
        np.testing.assert_allclose(sorted(points[marker]), sorted(expected))
    assert set(texts(ax.texts)) == {*own["Gene names"][own["qvalue"] < 0.05], "GENE20"}
    assert "P0;Q0" in texts(drawn(eb.pl.volcano, own, gene_symbols=False).texts)


def test_volcano_has_a_panel_for_each_contrast_and_names_keep_apart(table):
    crowded = table.assign(qvalue=0.0, pvalue=table["pvalue"].where(table["pvalue"] > 1e-9, 0))
    axes = drawn(eb.pl.volcano, crowded, n_labels=30).figure.axes
    assert [ax.get_title() for ax in axes] == table.attrs["contrasts"]
    assert all(len(ax.texts) > 10 and not overlap(ax.texts) for ax in axes)


def test_groups_come_in_the_order_of_the_test_and_keep_their_colours(filled):
    filled.obs["day"] = pd.Categorical(np.resize(["day 10", "day 2"], filled.n_obs))
    filled.uns["day_colors"] = ["#ff0000", "#00ff00"]
    ax = drawn(eb.pl.pca, filled, color="day")
    assert texts(ax.get_legend().texts) == ["day 2", "day 10"]
    assert ax.collections[0].get_facecolor().tolist() == [[0, 1, 0, 1]]


def test_pca_is_scanpys_on_the_filled_features(filled):
    filled.uns["dose_colors"] = ["#ff0000", "#00ff00", "#0000ff"]
    ax = drawn(eb.pl.pca, filled, color="dose", label_samples=True)
    logs = np.log2(filled.layers["eelm"][:, :295])
    expected = sc.pp.pca(logs[:, np.isfinite(logs).all(axis=0)], 2, dtype="float64")
    found = np.vstack([points.get_offsets() for points in ax.collections])
    np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=1e-6)
    assert texts(ax.get_legend().texts) == ["low", "mid", "high"]
    assert ax.collections[1].get_facecolor().tolist() == [[0, 1, 0, 1]]
    assert filled.obs_names[0] in [text.replace("\n", "") for text in texts(ax.texts)]
    assert not overlap(ax.texts)


def test_pca_takes_gaps_and_shades_by_a_number_or_a_feature(proteins):
    for color, expected in (("age", proteins.obs["age"]), ("GENE0", np.log2(proteins.X[:, 0]))):
        ax = drawn(eb.pl.pca, proteins, color=color, components=(2, 3))
        np.testing.assert_allclose(ax.collections[-1].get_array(), expected)
        assert ax.get_ylabel().startswith("PC3")


def test_heatmap_marks_fills_and_gaps(filled):
    ax = drawn(eb.pl.heatmap, filled[::-1], ["GENE1", "P0;Q0", "Q299", "P1"], groupby="dose")
    order, image = np.arange(12).reshape(3, 4)[:, ::-1].ravel(), ax.images[0].get_array()
    logs = np.log2(filled.layers["eelm"][order][:, [1, 0, 299]])
    np.testing.assert_allclose(image.filled(np.nan).T, zscore(logs, ddof=1, nan_policy="omit"))
    assert ax.lines[0].get_xydata().tolist() == [[at, 0] for at in range(4)]
    assert texts(ax.get_yticklabels()) == ["GENE1", "GENE0", "GENE299"]
    assert texts(ax.get_xticklabels())[:2] == list(filled.obs_names[[3, 2]])
    assert texts(ax.get_legend().texts)[-2:] == ["filled", "not measured"]


def test_heatmap_marks_fills_after_a_transform_and_takes_a_table(filled, table):
    adata = filled.copy()
    adata.X = np.log2(adata.layers.pop("eelm"))
    ax = drawn(eb.pl.heatmap, adata, table.iloc[:8], z_score=False, cluster=True)
    assert len(ax.lines[0].get_xdata()) == np.isnan(filled.X[:, :8]).sum()
    assert ax.images[0].get_array().max() == adata.X[:, :8].max()
    places = [texts(ax.get_yticklabels()).index(f"GENE{at}") for at in range(2, 8)]
    assert np.ptp(places) == 5


def test_mistakes_are_named_and_leave_no_figure(filled, table):
    for call, error, message in [
        (lambda: eb.pl.volcano(filled), TypeError, "differential_test"),
        (lambda: eb.pl.volcano(filled.var), ValueError, "qvalue"),
        (lambda: eb.pl.volcano(table, contrast="x"), ValueError, "'mid vs low'"),
        (lambda: eb.pl.volcano(table, ax=object()), ValueError, "contrast="),
        (lambda: eb.pl.volcano(table, gene_symbols="x"), KeyError, "'Gene names'"),
        (lambda: eb.pl.pca(filled, color="x"), KeyError, "'dose'"),
        (lambda: eb.pl.pca(filled, components=(1, 12)), ValueError, "1 to 11"),
        (lambda: eb.pl.pca(filled[:1]), ValueError, "2 samples"),
        (lambda: eb.pl.heatmap(filled, ["GENE1", "x"]), KeyError, "no feature 'x'"),
        (lambda: eb.pl.heatmap(filled, []), ValueError, "empty"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not plt.get_fignums()


def test_a_signed_feature_among_intensities_is_drawn_as_it_is():
    rng = np.random.default_rng(0)
    x = np.exp2(rng.normal(20, 2, 200) + rng.normal(0, 0.3, (6, 200)))
    x[:, 0] = np.linspace(-2.5, 2.5, 6)
    ax = eb.pl.heatmap(AnnData(x), ["0", "1"], z_score=False, show=False)
    drawn = np.asarray([*ax.images, *ax.collections][0].get_array()).reshape(2, 6)
    np.testing.assert_allclose(drawn, [x[:, 0], np.log2(x[:, 1])])


def test_volcano_names_features_by_rank_or_else_by_p_value(table):
    own = table[(table["contrast"] == "mid vs low") & (table["effect"] < 0)].assign(qvalue=0.0)
    own["rank"] = own["Score"].rank()
    for given, order in ((own, "rank"), (own.drop(columns=["rank", "effect_shrunk"]), "pvalue")):
        named = texts(drawn(eb.pl.volcano, given, n_labels=1).texts)
        assert named == [own["Gene names"][own[order].idxmin()]]
