"""The pages in Chromium, with long, odd and many names."""

import io
import re
import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import eelm_bio as eb
from eelm_bio._report.page import effect, pvalue

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")

MARKUP = "</script><!--<script>&amp;<img src=x onerror=window.ran=1>'\"{{7*7}}$\\x$"
GROUPS = ["HER2-negative breast cancer", "糖尿病  对照组", MARKUP, "مجموعة التحكم"]
FEATURES = ["SM 18:1;O2/16:0", "SM 18:1;O2/18:0", MARKUP, "phosphoethanolamine" * 9]
SIZES, PHONE = [30, 4, 4, 10], {"viewport": {"width": 360, "height": 700}}
PAGES = ["study", "training", "predictions", "comparison"]


@pytest.fixture(scope="module")
def adata():
    """Each of the first four features is far higher in one group. The first has two gaps."""
    rng, codes = np.random.default_rng(0), np.repeat(range(4), SIZES)
    x = rng.normal(22, 1.5, 200) + rng.normal(0, 0.3, (48, 200))
    x[:, :4] = 22 + rng.normal(0, 0.3, (48, 4)) + np.eye(4)[codes] * [3, 4, 5, 6]
    x[:, 4:][rng.random((48, 196)) < 0.03], x[[1, 2], 0], x[:, -1] = np.nan, np.nan, np.nan
    names = [f"run {MARKUP}", *(f"TCGA-A2-{at:04}-01A-11R-A084-07" for at in range(1, 48))]
    obs = pd.DataFrame({"group": pd.Categorical.from_codes(codes, GROUPS)}, names)
    var = pd.DataFrame(index=[*FEATURES, *(f"X{at}.23_7.9" for at in range(196))])
    return AnnData(np.exp2(x), obs.assign(run_order=rng.permutation(48)), var)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture(scope="module")
def study(adata, folder):
    asked = {"reference": GROUPS[0], "normalize": False, "title": MARKUP}
    return eb.tl.differential_test(adata, "group", report=folder / "study.html", **asked)


@pytest.fixture(scope="module")
def training(adata, folder):
    fitted = adata[:, :-1].copy()
    eb.tl.aslfn_classify(fitted, "group", explain=True, report=folder / "training.html")
    eb.io.save_model(fitted, folder / "model.h5")
    return fitted


@pytest.fixture(scope="module")
def predictions(training, folder):
    new = training.copy()
    new.X[5] *= np.exp2(np.random.default_rng(0).normal(0, 3, new.n_vars))
    with pytest.warns(UserWarning, match=new.obs_names[5]):
        eb.tl.aslfn_predict(new, folder / "model.h5", report=folder / "predictions.html")
    return new


@pytest.fixture(scope="module")
def comparison(adata, folder):
    asked = {"methods": ["mean", "knn"], "rates": 0.1, "n_repeats": 1}
    return eb.tl.compare_imputers(adata, report=folder / "comparison.html", **asked)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, folder, request):
    """Opens a page, which may then neither fail, nor ask for anything, nor run a user's text."""
    pages, faults = [], []

    def opened(name, **settings):
        request.getfixturevalue(name)
        page, address = browser.new_page(**settings), (folder / f"{name}.html").as_uri()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
        page.goto(address)
        pages.append(page)
        return page

    yield opened
    for page in pages:
        assert page.evaluate("window.ran ?? document.images.length") == 0
        page.close()
    assert not faults


def rows(page, table):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    return page.eval_on_selector_all(f"{table} tbody tr", cells)


def search(page, table, text):
    page.get_by_placeholder("features" if "features" in table else "samples").fill(text)
    expect(page.locator(f"{table} tbody tr")).to_have_count(1)


def point_at(target, **settings):
    """Scrolling takes a tip away, so it must have ended first."""
    target.evaluate("e => e.scrollIntoView({block: 'center'})")
    target.evaluate("() => new Promise(f => requestAnimationFrame(() => requestAnimationFrame(f)))")
    target.hover(force=True, **settings)


def boxes(within, selector):
    found = within.locator(selector).evaluate_all("all => all.map(e => e.getBoundingClientRect())")
    return [[box["left"], box["top"], box["right"], box["bottom"]] for box in found if box["width"]]


@pytest.mark.parametrize("name", PAGES)
def test_any_feature_and_sample_is_found_and_all_fits_a_phone(visit, adata, name):
    page = visit(name, **PHONE)
    assert max(box[2] for box in boxes(page, "td, th, p, dd, h1, h3")) <= 360
    for table, wanted in (("#all-features table", FEATURES), ("#all-samples", adata.obs_names[:2])):
        for each in wanted:
            search(page, table, each.replace('"', " "))  # Quotes ask for a phrase.
            page.click(f"{table} tbody th a, {table} tbody td:first-child a")
            assert page.text_content("dialog h3") == each
            assert page.eval_on_selector("dialog", "e => e.scrollWidth <= e.clientWidth")
            page.keyboard.press("Escape")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("name", PAGES)
def test_no_text_of_a_figure_is_cut_off_or_lies_on_another(visit, name):
    for picture in visit(name).locator(".picture").all():
        (whole,), texts = boxes(picture, "svg"), np.array(boxes(picture, "text"))
        texts += [1, 2, -1, -2]
        assert (texts[:, :2] >= whole[:2]).all()
        assert (texts[:, 2:] <= whole[2:]).all()
        for first, second in combinations(texts, 2):
            assert (first[:2] >= second[2:]).any() or (second[:2] >= first[2:]).any()


def test_the_table_of_features_is_the_tests_and_sorts_by_number(visit, study):
    page, table = visit("study"), "#all-features table"
    for view, (_, own) in enumerate(study.groupby("contrast", sort=False)):
        page.select_option("#all-features select", index=view)
        assert rows(page, table) == [
            [
                row.Index,
                effect(row.effect),
                f"{effect(row.ci_low)} to {effect(row.ci_high)}",
                pvalue(row.pvalue),
                pvalue(row.qvalue),
                f"{row.n_group} vs {row.n_reference}",
            ]
            for row in own.nsmallest(10, "rank").itertuples()
        ]
    for title, column in (("Effect", "effect"), ("p-value", "pvalue")):
        for pick in (own.nsmallest, own.nlargest):  # The untested feature stays last in both.
            page.click(f"{table} th:has-text('{title}')")
            expect(page.locator(f"{table} tbody a")).to_have_text([*pick(10, column).index])


def test_a_name_that_others_contain_is_offered_by_itself(visit):
    page = visit("comparison")
    page.get_by_placeholder("features").fill("sm 18:1;o2/18:0 ")
    page.click("#all-features .exact a")
    assert page.text_content("dialog h3") == FEATURES[1]


def test_a_feature_shows_its_values_by_group_with_its_gaps(visit, adata):
    page = visit("study")
    search(page, "#all-features table", FEATURES[0])
    page.click("#all-features tbody a")
    assert page.locator("dialog .strip b").all_text_contents() == GROUPS
    assert "28 of 30 measured" in page.text_content("dialog .strip")
    said = "all => all.map(each => each.getAttribute('aria-label').split('\\n'))"
    values = dict(page.eval_on_selector_all("dialog .strip :is(circle, .gap)", said))
    logs = zip(adata.obs_names, np.log2(adata.X[:, 0]), strict=True)
    assert values == {name: "no value" if np.isnan(x) else effect(x) for name, x in logs}
    point_at(page.locator("dialog .gap").first)
    expect(page.locator(".tip")).to_have_text(f"{adata.obs_names[1]}no value")


def test_a_dot_says_what_it_is_where_it_is_drawn(visit, study):
    page = visit("study")
    volcano = page.locator("#contrast-1 .picture")
    red, green, _ = np.asarray(Image.open(io.BytesIO(volcano.screenshot())).convert("RGB"), int).T
    x, y = np.argwhere(red - green > 100)[-1]  # The rightmost of the dots that are red.
    point_at(volcano, position={"x": int(x), "y": int(y)})
    row = study[study["group"] == GROUPS[1]].loc[FEATURES[1]]
    said = f"{FEATURES[1]}Effect {effect(row['effect'])}, q-value {pvalue(row['qvalue'])}"
    expect(page.locator(".tip")).to_have_text(said)
    volcano.click(position={"x": int(x), "y": int(y)})
    assert page.text_content("dialog h3") == FEATURES[1]


def test_a_samples_dot_names_it_and_its_group(visit, adata):
    page = visit("study")
    dots = page.locator("#overview ~ .pair .picture").first.locator("g[clip-path] use")
    assert dots.count() == adata.n_obs
    point_at(dots.nth(32))
    expect(page.locator(".tip")).to_have_text(adata.obs_names[32] + GROUPS[1])


def test_a_patient_shows_the_call_and_its_reasons(visit, training):
    page, reliable = visit("training"), training.obs["aslfn_typicality"] > 0.05
    name = training.obs_names[38:][reliable.iloc[38:]][0]
    search(page, "#all-samples", name)
    page.click("#all-samples tbody a")
    assert f"Called{GROUPS[3]}" in page.text_content("dialog dl")
    parts = training[name].to_df("aslfn_contribution").iloc[0].nlargest(2)
    assert page.locator("dialog .bars a").all_text_contents()[:2] == list(parts.index)
    page.click("dialog .bars a")
    assert page.text_content("dialog h3") == FEATURES[3]
    assert page.get_attribute("dialog circle[stroke=black]", "aria-label").startswith(name)


def test_a_sample_without_a_reliable_call_has_no_probability(visit, predictions):
    page = visit("predictions")
    counts = [int(text) for text in page.locator(".tiles b").all_text_contents()]
    assert sum(counts) == predictions.n_obs
    assert counts[-1] == sum(row[1].startswith("no reliable") for row in rows(page, "#all-samples"))
    search(page, "#all-samples", predictions.obs_names[5])
    page.click("#all-samples tbody a")
    assert "no reliable call" in page.text_content("dialog")
    assert "Probabilit" not in page.text_content("dialog")


def test_both_pages_name_the_same_model(visit):
    sources = [visit(name).text_content("#sources + dl") for name in ("training", "predictions")]
    assert len({re.search(r"fingerprint\s*(\w{12})", text)[1] for text in sources}) == 1
    assert "Modelmodel.h5" in sources[1]


def test_the_summary_needs_no_scripts(visit, study):
    page = visit("study", java_script_enabled=False, **PHONE)
    for name in (*study.attrs["contrasts"], "changed, at 5% FDR"):
        assert " ".join(name.split()) in " ".join(page.inner_text("main").split())
    for title in ("Effect", "q-value"):
        box = page.locator(f"#contrast-1 th:has-text('{title}')").bounding_box()
        assert box["x"] + box["width"] <= 360
    assert page.locator("#all-samples tbody tr").count() == sum(SIZES)
    assert page.locator("#contrast-1 svg").is_visible()


def test_paper_gets_every_sample_and_no_controls(visit):
    page = visit("study")
    search(page, "#all-samples", "0007")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert len(rows(page, "#all-samples")) == sum(SIZES)
    assert not boxes(page, "input, select, button")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert len(rows(page, "#all-samples")) == 1
