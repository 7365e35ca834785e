import anndata as ad
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from reference import aslfn as plain
from reference.aslfn import study, with_gaps
from reference.pages import Page

import eelm_bio as eb
from eelm_bio.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:The data have", "ignore:.*unlike any training")


def three(seed):
    adata = with_gaps(study((20, 25, 15), seed=seed), 0.15, seed)
    adata.X[:20, 100:104] = np.nan
    return adata


def assert_adds_up(adata):
    logs, each = np.log(adata.obsm["aslfn_proba"]), np.arange(adata.n_obs)
    first, second = (adata.obs[name].cat.codes for name in ("aslfn", "aslfn_runner_up"))
    assert logs[each, second] == pytest.approx(np.sort(logs)[:, -2])
    total = adata.layers["aslfn_contribution"].sum(axis=1) + adata.obs["aslfn_baseline"].to_numpy()
    assert total == pytest.approx(logs[each, first] - logs[each, second], abs=1e-4)


@pytest.mark.parametrize("new_cohort", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"max_features": 12}, {"method": "paper"}, {"priors": [1, 2, 7]}]
)
def test_the_parts_and_the_baseline_add_up_to_the_log_odds(options, new_cohort):
    known, new = three(0), three(1)[:, ::-1][:, :-1].copy()
    eb.tl.aslfn_classify(known, "label", cv=2, explain=True, **options)
    assert_adds_up(known)
    new.X[0] = np.nan
    eb.tl.aslfn_predict(new, known, explain=True, new_cohort=new_cohort)
    assert_adds_up(new)


@pytest.fixture(scope="module")
def model():
    return eb.tl.aslfn_classify(study(effect=3), "label", cv=2, copy=True)


def test_they_are_the_integrated_gradients(model):
    new, arrays = study((1, 0), effect=3, seed=1), model.uns["aslfn"]["model"]
    eb.tl.aslfn_predict(new, model, explain=True)
    reach = 3 / arrays["gain"]
    way, expected = np.clip(new.X[0] - arrays["mean"], -reach, reach), np.zeros(120)
    for step in (np.arange(100) + 0.5) / 100:
        here, nudge = arrays["mean"] + step * way, np.diag(way) * 1e-4
        change = plain.log_odds(arrays, here + nudge) - plain.log_odds(arrays, here - nudge)
        expected += (change[:, 0] - change[:, 1]) / 2e-4 / 100
    assert new.layers["aslfn_contribution"][0] == pytest.approx(expected, abs=1e-4)


def test_the_reasons_name_the_markers_and_a_random_gap_is_none(model):
    new = study((5, 0), effect=3, seed=1)
    new.X[:, 0] = np.nan
    eb.tl.aslfn_predict(new, model, explain=True)
    assert not new.layers["aslfn_contribution"][:, 0].any()
    true = {f"gene{at} {'high' if at < 5 else 'low'}" for at in range(1, 10)}
    for text in new.obs["aslfn_reasons"]:
        assert {each.split(" (")[0] for each in text.split("; ")} <= true


def test_a_later_run_leaves_no_explanation_of_an_earlier_one(model):
    new = study(effect=3, seed=1)
    eb.tl.aslfn_predict(new, model, explain=True)
    eb.tl.aslfn_predict(new, model)
    assert "aslfn_contribution" not in new.layers
    assert "aslfn_reasons" not in new.obs


def test_in_the_shell_and_on_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = study(effect=0)
    adata.X[:20, 7] = np.nan
    adata.var_names = adata.var_names.str.replace("gene", "<i>")
    adata.write_h5ad("in.h5ad")
    for rest in ("out.csv --report page.html", "out.h5ad"):
        CliRunner().invoke(main, f"classify in.h5ad {rest} --label label --explain".split())
    reasons = pd.read_csv("out.csv")["reasons"]
    assert reasons[:20].str.startswith("<i>7 not detected (+").all()
    assert reasons[20:].str.startswith("<i>7 detected (+").all()
    assert_adds_up(ad.read_h5ad("out.h5ad"))
    assert "<i>7 not detected" in Page(tmp_path / "page.html").text


def test_the_page_names_a_class_that_the_model_lacks(model, tmp_path):
    new = study(effect=3, seed=1)
    new.obs["label"] = ["Burkitt"] * 3 + new.obs["label"].tolist()[3:]
    with pytest.warns(UserWarning, match="not scored"):
        eb.tl.aslfn_predict(new, model, label_key="label", report=tmp_path / "page.html")
    page, called = Page(tmp_path / "page.html"), (new.obs["aslfn_typicality"][:3] >= 0.05).sum()
    assert (
        f"(Burkitt): 3 of {new.n_obs} samples, which no score here counts. {called} of" in page.text
    )
    assert sum(row[1].startswith("Burkitt") for row in page.rows) == 3
