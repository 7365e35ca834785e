import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from reference.aslfn import study, with_gaps

import eelm_bio as eb
from eelm_bio.cli import main


@pytest.mark.parametrize(("max_features", "gaps"), [(None, 0), (None, 0.2), (8, 0)])
def test_it_is_a_p_value_for_samples_of_the_known_classes(max_features, gaps):
    new, found = with_gaps(study((200, 200), seed=50), gaps), []
    for seed in range(8):
        known = with_gaps(study((25, 15), seed=seed), gaps, seed)
        fitted = eb.ASLFNClassifier(max_features=max_features).fit(known.X, known.obs["label"])
        found.append(fitted.typicality(new.X))
    assert 0.01 < np.mean(np.array(found) < 0.05) < 0.075
    assert 0.35 < np.mean(np.array(found) < 0.5) < 0.6


@pytest.fixture(scope="module")
def model():
    return eb.tl.aslfn_classify(study((40, 40), effect=4), "label", cv=2, copy=True)


@pytest.fixture
def new():
    return study((20, 20, 15), effect=4, seed=1)


def test_a_class_that_the_model_never_saw_is_atypical(model, new):
    new.X[40:, 10:15] -= 4  # It lies between the known classes, and is no outlier.
    with pytest.warns(UserWarning, match="not typical of the class.*never saw"):
        eb.tl.aslfn_predict(new, model)
    flagged = new.obs["aslfn_typicality"].to_numpy() < 0.05
    assert flagged[40:].all()
    assert flagged[:40].mean() < 0.15


@pytest.mark.filterwarnings("ignore:.*not typical")
def test_in_another_cohort_the_known_classes_stay_typical(model, new):
    rng = np.random.default_rng(0)
    new.X += rng.normal(0, 2, 120) + rng.normal(0, 0.7, new.shape)
    eb.tl.aslfn_predict(new, model, new_cohort=True)
    flagged = new.obs["aslfn_typicality"].to_numpy() < 0.05
    assert flagged[40:].mean() > 0.4
    assert flagged[:40].mean() < 0.1


def test_the_shell_and_the_report_give_it_no_class(model, new, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    eb.io.save_model(model, "model.h5")
    new.write_h5ad("new.h5ad")
    command = ["predict", "model.h5", "new.h5ad", "out.csv", "--report", "page.html"]
    said = CliRunner().invoke(main, command).output
    table = pd.read_csv("out.csv")
    none = table["predicted"].isna()
    assert none.equals(table["typicality"] < 0.05)
    assert none[40:].all()
    assert table["nearest"].notna().all()
    assert f"no class for {none.sum()} " in said
    rows = re.findall(r"(?s)<tr.*?</tr>", (tmp_path / "page.html").read_text())
    without = {re.search(r"patient\w+", row)[0] for row in rows if "no reliable call" in row}
    assert without == set(table["sample"][none])
