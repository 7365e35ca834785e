"""The test and the fill, on values that know their errors."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from reference.precursors import precursor_study

import eelm_bio as eb


def rolled_up(seed, **options):
    study = precursor_study(seed, **options)
    return eb.pp.aggregate_features(study, "protein"), study.uns["effects"]


def without_errors(proteins):
    return ad.AnnData(proteins.X.copy(), proteins.obs, proteins.var)


@pytest.mark.parametrize(
    "options", [{}, {"sizes": (3, 9)}, {"depth": 1.5}], ids=["even", "uneven", "shallow group"]
)
def test_the_error_rate_holds_however_many_precursors_there_are(options):
    tables = []
    for seed in range(6):
        proteins, _ = rolled_up(seed, **options)
        tables.append(eb.tl.differential_test(proteins, "group"))
    table = pd.concat(tables).dropna(subset="pvalue")
    rates = (table["pvalue"] < 0.05).groupby(table["n_features"].to_numpy() > 4).mean()
    assert rates.between(0.02, 0.075).all()
    assert (table["qvalue"] < 0.05).sum() <= 2


def test_cells_are_weighted_by_their_errors():
    rng, shape = np.random.default_rng(0), (10, 2000)
    se = rng.choice([0.1, 1], shape, p=[0.8, 0.2]) * rng.lognormal(0, 0.5, shape[1])
    obs = pd.DataFrame({"group": np.repeat(["a", "b"], 5)}).rename(index=str)
    layers = {"se": se, "n_features": np.ones(shape, int)}
    proteins = ad.AnnData(20 + se * rng.normal(size=shape), obs, layers=layers)
    weighted, plain = (
        eb.tl.differential_test(each, "group") for each in (proteins, without_errors(proteins))
    )
    assert weighted["effect"].abs().mean() < 0.5 * plain["effect"].abs().mean()
    assert 0.03 < np.mean(weighted["pvalue"] < 0.05) < 0.065
    assert "precision weights" in weighted.attrs["methods"]
    assert "precision weights" not in plain.attrs["methods"]


def test_a_change_that_one_precursor_shows_ranks_below_a_like_one_of_many():
    proteins, _ = rolled_up(0, changed=0.3, limit=None)
    table = eb.tl.differential_test(proteins, "group")
    size = table["effect_shrunk"].abs() * table["n_features"] / (table["n_features"] + 1)
    assert size.iloc[np.argsort(table["rank"])].is_monotonic_decreasing


def test_the_errors_improve_the_completed_matrix():
    study = precursor_study(1, sizes=(5, 5), n_proteins=800, changed=0.2, limit=19)
    proteins = eb.pp.aggregate_features(study, "protein")
    proteins = proteins[:, proteins.var["n_features"] > 0].copy()
    truth, errors = study.uns["truth"][proteins.var_names].to_numpy(), []
    for each in (without_errors(proteins), proteins):
        eb.pp.eelm_impute(each)
        error = each.layers["eelm"] - truth
        error -= error.mean(axis=0)
        errors.append(np.std(error - np.median(error, axis=1, keepdims=True)))
    assert errors[1] < 0.9 * errors[0]


def test_the_completed_matrix_has_honest_error_bars():
    study = precursor_study(5, sizes=(5, 5), n_proteins=800, changed=0.2, limit=19)
    proteins = eb.pp.aggregate_features(study, "protein")
    proteins = proteins[:, proteins.var["n_features"] > 0].copy()
    eb.pp.eelm_impute(proteins)
    error = proteins.layers["eelm"] - study.uns["truth"][proteins.var_names].to_numpy()
    error -= error.mean(axis=0)
    error -= np.median(error, axis=1, keepdims=True)
    covered, filled = np.abs(error) < 1.645 * proteins.layers["eelm_sd"], np.isnan(proteins.X)
    assert 0.85 < covered[~filled].mean() < 0.98
    assert covered[filled].mean() > 0.8


def test_shrunken_values_are_never_tested():
    proteins, _ = rolled_up(2, changed=0.1)
    expected, measured = eb.tl.differential_test(proteins, "group"), proteins.X.copy()
    eb.pp.eelm_impute(proteins)
    np.testing.assert_array_equal(proteins.X, measured)
    pd.testing.assert_frame_equal(eb.tl.differential_test(proteins, "group"), expected)
    with pytest.raises(ValueError, match="rolled up and then filled"):
        eb.tl.differential_test(proteins, "group", layer="eelm")
    proteins.X = proteins.layers["eelm"]
    with pytest.raises(ValueError, match="rolled up and then filled"):
        eb.tl.differential_test(proteins, "group")


def test_values_without_an_error_are_refused():
    proteins, _ = rolled_up(3)
    proteins.X[np.isnan(proteins.X)] = 15
    with pytest.raises(ValueError, match="no standard error"):
        eb.tl.differential_test(proteins, "group")


def test_a_second_roll_up_takes_no_shrunken_values():
    peptides, _ = rolled_up(0, limit=None)
    peptides.var["gene"] = np.arange(peptides.n_vars) // 2
    eb.pp.eelm_impute(peptides)
    with pytest.raises(ValueError, match="before the fill"):
        eb.pp.aggregate_features(peptides, "gene", layer="eelm")
    assert eb.pp.aggregate_features(peptides, "gene").n_vars == peptides.var["gene"].nunique()


def test_separate_roll_ups_are_compared_only_within_themselves():
    study = precursor_study(0)
    parts = [eb.pp.aggregate_features(study[at::2].copy(), "protein") for at in (0, 1)]
    joined = ad.concat(parts, label="part")
    with pytest.raises(ValueError, match="rolled up separately"):
        eb.tl.differential_test(joined, "group")
    assert (eb.tl.differential_test(joined, "group", batch_key="part")["qvalue"] < 0.05).sum() <= 1
    whole = eb.pp.aggregate_features(study, "protein")
    np.testing.assert_array_equal(
        eb.tl.differential_test(ad.concat([whole[:3], whole[3:]]), "group")["pvalue"],
        eb.tl.differential_test(whole, "group")["pvalue"],
    )


def test_differences_between_people_are_not_shrunk_as_errors():
    study, rng = precursor_study(0, sizes=(20, 20), limit=None), np.random.default_rng(1)
    truth = study.uns["truth"]
    people = rng.lognormal(0, 0.35, truth.shape[1]) * rng.normal(size=truth.shape)
    study.X += people[:, truth.columns.get_indexer(study.var["protein"])]
    proteins = eb.pp.aggregate_features(study, "protein")
    eb.pp.eelm_impute(proteins)

    def error(values):
        away = values - (truth + people).to_numpy()
        away -= away.mean(axis=0)
        return np.std(away - away.mean(axis=1, keepdims=True))

    assert error(proteins.layers["eelm"]) < error(proteins.X)


def test_nothing_is_shrunk_where_each_group_has_one_feature():
    study = precursor_study(0, n_proteins=60)
    study.var["itself"] = study.var_names
    peptides = eb.pp.aggregate_features(study[:, ~np.isnan(study.X).all(axis=0)], "itself")
    eb.pp.eelm_impute(peptides)
    seen = ~np.isnan(peptides.X)
    np.testing.assert_array_equal(peptides.layers["eelm"][seen], peptides.X[seen])


@pytest.mark.parametrize(
    ("subjects", "key"),
    [("aabbccdd", "BioReplicate"), ("abcdabcd", None), ("aaaabbbb", None)],
    ids=["technical replicates", "one run each", "single subjects"],
)
def test_msstats_subjects_are_the_units(subjects, key):
    proteins, _ = rolled_up(0)
    expected = proteins.copy()
    proteins.obs["Condition"] = proteins.obs["group"]
    proteins.obs["BioReplicate"] = expected.obs["BioReplicate"] = list(subjects)
    np.testing.assert_array_equal(
        eb.tl.differential_test(proteins, "group")["pvalue"],
        eb.tl.differential_test(expected, "group", replicate_key=key)["pvalue"],
    )
