"""Names in `pl` are whole, inside the figure, and clear of each other and of the dots."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.text import Text

import eelm_bio as eb
from eelm_bio._report.draw.names import width, wrapped

GROUPS = ["Diabetes without nephropathy", "Diabetes with nephropathy", "Healthy, " * 12 + "all"]
LONG = "1-(1Z-octadecenyl)-2-(5Z,8Z,11Z,14Z-eicosatetraenoyl)-sn-glycero-3-phosphoethanolamine" * 2
FEATURES = ["SM 18:1;O2/16:0", "SM 18:1;O2/18:0", LONG]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def adata():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1, 2], [5, 5, 30])
    x = rng.normal(20, 2, 300) + rng.normal(0, 0.4, (40, 300))
    x[:, :3] += 6 * np.eye(3)[codes]
    x[:, 3:][rng.random((40, 297)) < 0.03] = np.nan
    names = [f"TCGA-A2-{at:04}-01A-11R-A084-07" for at in range(40)]
    obs = pd.DataFrame({"group": pd.Categorical.from_codes(codes, GROUPS)}, names)
    adata = AnnData(x, obs, pd.DataFrame(index=[*FEATURES, *map(str, range(297))]))
    eb.pp.eelm_impute(adata)
    eb.tl.aslfn_classify(adata, "group")
    return adata


def shown(ax):
    ax.figure.canvas.draw()
    figure_texts = [*ax.texts, ax.title, ax.xaxis.label, ax.yaxis.label]
    figure_texts += ax.get_legend().texts if ax.get_legend() else []
    ticks = [*ax.get_xticklabels(), *ax.get_yticklabels()]
    named = [tick for tick in ticks if any(map(str.isalpha, tick.get_text()))]
    return [text for text in figure_texts + named if text.get_text().strip()]


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize(
    ("plot", "options", "names"),
    [
        (eb.pl.confusion_matrix, {}, GROUPS),
        (eb.pl.roc, {}, GROUPS),
        (eb.pl.top_features, {"n_features": 3}, GROUPS + FEATURES),
        (eb.pl.pca, {"color": "group"}, GROUPS),
        (eb.pl.gap_pattern, {"groupby": "group"}, GROUPS),
        (eb.pl.filled_feature, {"feature": LONG, "groupby": "group"}, [*GROUPS, LONG]),
        (eb.pl.heatmap, {"features": FEATURES, "groupby": "group"}, GROUPS + FEATURES),
        (eb.pl.heatmap, {"features": FEATURES}, ["TCGA-A2-0039-01A-11R-A084-07"]),
    ],
)
def test_names_are_whole_and_apart(adata, plot, options, names):
    ax = plot(adata, show=False, **options)
    texts = shown(ax)
    assert all(any(squeezed(name) in squeezed(t.get_text()) for t in texts) for name in names)
    boxes = [text.get_window_extent().padded(-1) for text in texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in (box.min, box.max))
    assert min(ax.bbox.size) / ax.figure.dpi > 0.8


def test_no_label_lies_on_a_dot(adata):
    table = eb.tl.differential_test(adata, "group", group=GROUPS[0], reference=GROUPS[1])
    volcano = eb.pl.volcano(table, features=[*FEATURES, "7", "8", "9"], show=False)
    said = squeezed("".join(text.get_text() for text in shown(volcano)))
    assert all(squeezed(name) in said for name in FEATURES)
    pca = eb.pl.pca(adata, label_samples=True, show=False)
    dotted = [line for line in volcano.lines if line.get_linestyle() == "None"]
    for ax, dots in (
        (volcano, np.vstack([line.get_xydata() for line in dotted])),
        (pca, pca.collections[0].get_offsets()),
    ):
        shown(ax)
        assert len(ax.texts) >= 6
        pixels = ax.transData.transform(dots)
        assert not any(text.get_window_extent().count_contains(pixels) for text in ax.texts)


def test_other_scripts_get_a_font_that_has_them(adata):
    """The font is in debian-packages.txt. A missing letter is a warning, and so an error."""
    named = adata.copy()
    named.obs["group"] = named.obs["group"].cat.rename_categories(["糖尿病", "対照", "Контроль"])
    ax = eb.pl.pca(named, color="group", show=False)
    ax.figure.canvas.draw()
    families = {text.get_text(): text.get_fontfamily() for text in ax.findobj(Text)}
    assert len(families["糖尿病"]) > len(families["Контроль"]) == 1


def test_wrapping_keeps_every_letter_within_the_room():
    rng, words = np.random.default_rng(0), ["a", "run", "/", "_", " ", ";", "糖尿", "W" * 30, "-"]
    for _ in range(300):
        name, room = "".join(rng.choice(words, rng.integers(12))), rng.uniform(2, 30)
        text = wrapped(name, room)
        assert squeezed(text) == squeezed(name)
        assert width(text) <= room + 1e-9
