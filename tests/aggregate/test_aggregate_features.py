import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.precursors import precursor_study

import eelm_bio as eb

NAN = np.nan


def small(values, proteins, names=None, **columns):
    names = names or [f"pep{at}" for at in range(len(proteins))]
    return ad.AnnData(
        np.array(values, float), var=pd.DataFrame({"protein": proteins, **columns}, names)
    )


def errors(found, study):
    """Less each run's loading and each protein's level, which are not asked for."""
    error = found - study.uns["truth"][found.columns].to_numpy()
    error = error - error.mean()
    return error.sub(error.median(axis=1), axis=0).to_numpy()


def rms(values):
    return np.sqrt(np.nanmean(values**2))


def test_additive_values_are_recovered_at_the_mean_level():
    changes, levels = np.array([[0.0], [1], [-2], [0.5]]), np.array([20.0, 23, 17])
    proteins = eb.pp.aggregate_features(small(changes + levels, ["P"] * 3), "protein")
    assert_allclose(proteins.X, changes + 20, atol=1e-6)


def test_counts_of_precursors_and_gaps():
    study = precursor_study(0, limit=19)
    proteins = eb.pp.aggregate_features(study, "protein")
    seen = study.to_df().notna().T.groupby(study.var["protein"]).sum().T[proteins.var_names]
    assert_array_equal(proteins.layers["n_features"], seen)
    assert_array_equal(np.isnan(proteins.X), seen == 0)
    assert_array_equal(np.isnan(proteins.layers["se"]), seen == 0)
    pd.testing.assert_frame_equal(proteins.obs, study.obs)


def test_it_beats_the_mean_of_centred_precursors_and_its_errors_are_honest():
    study = precursor_study(1, sizes=(6, 6), changed=0.2)
    proteins = eb.pp.aggregate_features(study, "protein")
    cells = study.to_df()
    plain = (cells - cells.mean()).T.groupby(study.var["protein"]).mean().T
    found = errors(proteins.to_df(), study)
    assert rms(found) < 0.97 * rms(errors(plain, study))
    assert 0.8 < rms(found / proteins.layers["se"]) < 1.25


def test_a_wrong_precursor_hardly_moves_its_protein():
    study = precursor_study(2, limit=None)
    before = eb.pp.aggregate_features(study, "protein")
    protein = study.var["protein"]
    wrong = (~protein.duplicated() & (protein.map(protein.value_counts()) >= 5)).to_numpy()
    wrong = np.flatnonzero(wrong)[:20]
    study.X[4:, wrong] += 4
    after = eb.pp.aggregate_features(study, "protein")
    moved = (after.to_df() - before.to_df())[protein.iloc[wrong]]
    assert (moved[4:].mean() - moved[:4].mean()).abs().mean() < 0.1  # A mean would move by 0.5.


def test_order_unit_and_threads_do_not_matter():
    study, rng = precursor_study(3), np.random.default_rng(0)
    expected = eb.pp.aggregate_features(study, "protein")
    other = study[rng.permutation(study.n_obs), rng.permutation(study.n_vars)].copy()
    other.X = 2**other.X
    found = eb.pp.aggregate_features(other, "protein", n_jobs=1)
    found = found[expected.obs_names, expected.var_names]
    assert_allclose(np.log2(found.X), expected.X, atol=1e-6)
    assert_allclose(found.layers["se"], expected.layers["se"], atol=1e-6)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_shared_decoy_and_unnamed_precursors():
    proteins = ["A", "A", "B", "B", "A;B", "REV__C", None, "CON__K"]
    names = ["a", "both", "both", "b", "group", "decoy", "unnamed", "keratin"]
    values = 20 + np.arange(24).reshape(3, 8) / 7
    found = eb.pp.aggregate_features(small(values, proteins, names), "protein")
    assert found.var_names.tolist() == ["A", "B", "A;B", "CON__K"]
    assert_allclose(found.X, values[:, [0, 3, 4, 7]])
    assert found.var["contaminant"].tolist() == [False, False, False, True]
    record = found.uns["aggregate_features"]
    assert [record[name] for name in ("n_shared", "n_decoys", "n_unassigned")] == [2, 1, 1]


def test_annotations_are_kept_where_they_describe_the_protein():
    study = small(np.full((2, 3), 20.5), ["A", "A", "B"], gene=["a", "a", "b"], charge=[2, 3, 2])
    found = eb.pp.aggregate_features(study, "protein")
    assert found.var.to_dict("list") == {"gene": ["a", "b"], "n_features": [2, 1]}


def test_counts_are_summed():
    study = small([[1, 2, 0], [5, 0, 7]], ["A", "A", "B"])
    assert_array_equal(
        eb.pp.aggregate_features(study, "protein", scale="counts").X, [[3, 0], [5, 7]]
    )


def test_filled_precursors_count_as_gaps():
    study = precursor_study(4, n_proteins=60, limit=15)
    expected = eb.pp.aggregate_features(study, "protein")
    eb.pp.eelm_impute(study)
    found = eb.pp.aggregate_features(study, "protein", layer="eelm")
    assert_array_equal(found.X, expected.X)
    assert found.obs.columns.tolist() == ["group"]


@pytest.mark.parametrize(
    ("key", "message"), [("gene", "no column 'gene'"), ("blank", "No feature is left")]
)
def test_a_key_that_names_nothing_is_refused(key, message):
    with pytest.raises((KeyError, ValueError), match=message):
        eb.pp.aggregate_features(small([[20.5, 21], [22, NAN]], ["A", "B"], blank=["", None]), key)


@pytest.mark.parametrize("limit", [19, 21, 23])
def test_values_stay_near_the_truth_however_many_gaps(limit):
    study = precursor_study(1, sizes=(6, 6), changed=0.2, n_proteins=2000, limit=limit)
    found = errors(eb.pp.aggregate_features(study, "protein").to_df(), study)
    assert np.nanmax(np.abs(found)) < 4
    assert rms(found) < 0.3
