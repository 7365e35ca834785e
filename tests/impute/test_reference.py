"""Filling new samples from a reference cohort."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from reference.matrices import expression, rmse, with_gaps
from scipy import sparse

import eelm_bio as eb
from eelm_bio._core.impute import job
from eelm_bio.cli import main

TRUTH = expression(72, 1200)
NAMES = pd.Index([f"cg{j:08}" for j in range(1200)])
REFERENCE = ad.AnnData(with_gaps(TRUTH[12:], 0.02), var=pd.DataFrame(index=NAMES))
PRESENT = 850


def new_samples(x=TRUTH[:12], n_features=PRESENT):
    return ad.AnnData(x[:, :n_features].copy(), var=pd.DataFrame(index=NAMES[:n_features]))


def from_reference(new, reference=REFERENCE, **options):
    return eb.pp.eelm_impute(new, reference=reference, copy=True, **options)


def coverage(result, truth):
    mask = result.layers["eelm_mask"]
    return np.mean((np.abs(result.layers["eelm"] - truth) < 1.645 * result.layers["eelm_sd"])[mask])


def test_absent_features_are_added_and_beat_the_best_ridge():
    new = new_samples()
    eb.pp.eelm_impute(new, reference=REFERENCE)
    assert list(new.var_names) == list(NAMES)
    assert_array_equal(new.layers["eelm_mask"], np.isnan(new.X))
    assert_array_equal(new.layers["eelm"][:, :PRESENT], TRUTH[:12, :PRESENT])
    assert new.uns["eelm"]["reference"]["n_added"] == 350
    mean = TRUTH[12:].mean(axis=0)
    known, given, absent = TRUTH[12:] - mean, TRUTH[:12] - mean, np.isnan(new.X)
    gram, cross = (x[:, :PRESENT] @ known[:, :PRESENT].T for x in (known, given))
    ridges = (
        mean + cross @ np.linalg.solve(gram + r * np.eye(60), known) for r in (1, 30, 100, 1e3)
    )
    assert rmse(TRUTH[:12], new.layers["eelm"], absent) < min(
        rmse(TRUTH[:12], x, absent) for x in ridges
    )


@pytest.mark.parametrize("n_features", [PRESENT, 150])
@pytest.mark.parametrize(("shift", "noise"), [(0, 0), (3, 0.5)])
def test_error_bars_hold_also_in_another_cohort(n_features, shift, noise):
    truth = TRUTH[:12] + shift + np.random.default_rng(0).normal(0, noise, (12, 1200))
    assert 0.86 < coverage(from_reference(new_samples(truth, n_features)), truth) < 0.94


@pytest.mark.parametrize("shift", [0, 4])
def test_a_modality_that_lacks_the_samples_offsets_does_not_get_them(shift):
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(112, 2))
    given = expression(112, 200) + shared @ rng.normal(0, 0.4, (2, 200))
    given += rng.normal(0, 0.7, (112, 1))
    other = expression(112, 150, seed=1) + shared @ rng.normal(0, 0.7, (2, 150))
    truth = np.hstack([given, other])
    reference = ad.AnnData(truth[12:], var=pd.DataFrame(index=NAMES[:350]))
    result = from_reference(new_samples(given[:12] + shift, 200), reference)
    assert 0.85 < coverage(result, truth[:12]) < 0.97
    if not shift:  # Otherwise nothing tells whether the other modality is shifted too.
        absent = np.isnan(result.X)
        by_mean = rmse(truth[:12], truth[12:].mean(axis=0), absent)
        assert rmse(truth[:12], result.layers["eelm"], absent) < 0.85 * by_mean


@pytest.mark.parametrize("pool_size", [2**15, 800])
def test_a_sample_is_filled_alike_alone_and_among_others(pool_size, monkeypatch):
    """With the small pool, the first two get pools of their own and the third the whole fit."""
    monkeypatch.setattr(job, "MAX_POOL_FEATURES", pool_size)
    x = np.vstack([with_gaps(TRUTH[:2], 0.02), with_gaps(TRUTH[2:3], 0.4)])
    together = from_reference(new_samples(x, 1200))
    assert rmse(TRUTH[:3], together.layers["eelm"], np.isnan(x)) < 0.45
    for i in range(3):
        alone = from_reference(new_samples(x[i : i + 1], 1200))
        for layer in ("eelm", "eelm_sd"):
            assert_allclose(alone.layers[layer][0], together.layers[layer][i], rtol=1e-5)


def test_named_features_are_filled_as_well_from_a_pool_of_their_own(monkeypatch):
    x, clock = with_gaps(TRUTH[:12], 0.01), NAMES[-35:]
    exact = from_reference(new_samples(x), features=clock)
    assert list(exact.var_names[PRESENT:]) == list(clock)
    assert_array_equal(exact.layers["eelm"][:, :PRESENT], x[:, :PRESENT])
    monkeypatch.setattr(job, "MAX_POOL_FEATURES", 700)
    tailored = from_reference(new_samples(x), features=clock)
    errors = [rmse(TRUTH[:12, -35:], a.layers["eelm"][:, -35:], ...) for a in (exact, tailored)]
    assert errors[1] < 1.05 * errors[0]


def test_probes_match_across_arrays_and_what_cannot_be_filled_is_named():
    new = new_samples(with_gaps(TRUTH[:12], 0.05))
    new.var_names = ["own", *(f"{name}_TC21" for name in NAMES[[2, *range(2, PRESENT)]])]
    new.var_names = [*new.var_names[:1], f"{NAMES[2]}_TC22", *new.var_names[2:]]
    new.X[:, 1], new.X[0, :3] = TRUTH[:12, 2], [np.nan, np.nan, TRUTH[0, 2]]
    with pytest.warns(UserWarning, match="EPICv2|cannot fill 1 .*'own'") as said:
        result = from_reference(new)
    assert len(said) == 2
    assert np.isnan(result.layers["eelm"][0, 0])
    assert abs(result.layers["eelm"][0, 1] - TRUTH[0, 2]) < 1
    assert list(result.var_names[PRESENT:][:3]) == list(NAMES[[0, 1, PRESENT]])


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix])
def test_the_anndata_keeps_all_else_and_can_be_saved(kind, tmp_path):
    new = new_samples(with_gaps(TRUTH[:12], 0.05))
    new.X, new.obs["use"], new.uns["note"] = kind(new.X), np.arange(12) > 0, "kept"
    new.var["gene"], new.var["decoy"], new.var["size"] = "A", np.arange(PRESENT) < 9, 3
    new.varm["axes"], new.obsm["pca"], new.obsp["near"] = (
        np.ones((n, 12)) for n in (PRESENT, 12, 12)
    )
    eb.pp.eelm_impute(new, key_added="own")
    eb.pp.eelm_impute(new, reference=REFERENCE, mask_obs="use")
    new.write_h5ad(tmp_path / "new.h5ad")
    assert (new.uns["note"], new.varm["axes"].shape, new.obsp["near"].sum()) == (
        "kept",
        (1200, 12),
        144,
    )
    assert new.var["decoy"].sum() == 9
    mask = sparse.csr_array(new.layers["eelm_mask"]).toarray()
    assert mask[1:, PRESENT:].all()
    assert not mask[0].any()
    assert not mask[:, :9].any()


def test_the_references_own_fills_are_not_learnt_from():
    filled = eb.pp.eelm_impute(REFERENCE, copy=True)
    filled.X = filled.layers["eelm"].copy()
    assert_array_equal(
        *(from_reference(new_samples(), r).layers["eelm"] for r in (filled, REFERENCE))
    )


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (new_samples(2 ** TRUTH[:3]), {}, "scale"),
        (new_samples(TRUTH[:3] / 30), {}, "one scale"),
        (new_samples((TRUTH[:3] - TRUTH.mean()) / 9 + TRUTH.mean()), {}, "have an sd of"),
        (ad.AnnData(TRUTH[:3]), {}, "same identifiers"),
        (ad.AnnData(TRUTH[:3, 9:]), {"reference": ad.AnnData(TRUTH)}, "neither names them"),
        (new_samples(), {"features": ["TP53"]}, "none of features="),
        (new_samples(), {"reference": REFERENCE[:2]}, "3 samples or more"),
        (new_samples(), {"output": "a.h5ad"}, "does not go with"),
        (new_samples(), {"reference": None, "features": NAMES}, "needs reference="),
    ],
)
def test_refusals_change_nothing(new, options, message):
    before = new.shape
    with pytest.raises(ValueError, match=message):
        eb.pp.eelm_impute(new, **{"reference": REFERENCE} | options)
    assert (new.shape, dict(new.uns)) == (before, {})


def test_from_the_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new = new_samples()
    new.to_df().T.rename(columns="s{}".format).assign(gene="A").to_csv("new.csv", index_label="id")
    REFERENCE.write_h5ad("cohort.h5ad")
    (tmp_path / "clock.csv").write_text("".join(f'"{name}",0.5\r\n' for name in NAMES[-5:]))
    command = "impute new.csv out.csv --reference cohort.h5ad --features clock.csv"
    outcome = CliRunner().invoke(main, command.split())
    assert "5 features were added" in outcome.output, outcome.output
    result, expected = eb.io.read("out.csv", quiet=True), from_reference(new, features=NAMES[-5:])
    assert list(result.var_names) == list(expected.var_names)
    assert_allclose(result.X, expected.layers["eelm"], rtol=1e-6)
    assert_array_equal(result.layers["eelm_mask"], expected.layers["eelm_mask"])
