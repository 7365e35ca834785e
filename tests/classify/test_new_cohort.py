from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from reference.aslfn import study, with_gaps

import eelm_bio as eb

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike any training sample")


def train(adata, **options):
    return eb.tl.aslfn_classify(adata, "label", cv=2, copy=True, **options)


@pytest.fixture(scope="module")
def model():
    return train(study((50, 50)))


@pytest.fixture(scope="module")
def three():
    return train(study((40, 40, 40)))


def elsewhere(adata, shift=2.0, seed=7):
    """As another platform measures it: each feature with its own offset and gain."""
    rng, adata = np.random.default_rng(seed), adata.copy()
    gain = np.exp(rng.normal(0, 0.1 * shift, adata.n_vars))
    adata.X = 8 + (adata.X - 8) * gain + rng.normal(0, shift, adata.n_vars)
    return adata


def run(adata, model, **options):
    return eb.tl.aslfn_predict(adata, model, copy=True, **options)


def accuracy(result):
    return np.mean(result.obs["aslfn"].astype(str) == result.obs["label"].astype(str))


@pytest.mark.parametrize("sizes", [(30, 30), (54, 6), (6, 54)])
def test_a_shifted_cohort_is_aligned_whatever_its_class_shares(model, sizes):
    result = run(elsewhere(study(sizes, seed=1)), model, new_cohort=True)
    at_home = run(study(sizes, seed=1), model)
    assert accuracy(result) > accuracy(at_home) - 0.04
    shares = result.uns["aslfn"]["alignment"]["class_shares"]
    assert shares == pytest.approx(np.array(sizes) / 60, abs=0.08)
    assert result.obs["aslfn_outlier"].mean() < 0.1


@pytest.mark.parametrize("sizes", [(20, 20, 20), (4, 52, 4), (30, 0, 30)])
def test_three_classes(three, sizes):
    assert accuracy(run(elsewhere(study(sizes, seed=1)), three, new_cohort=True)) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_classes_that_lay_far_apart_in_training_may_lie_closer_elsewhere(seed):
    model = train(study((30, 30, 30), effect=30), rng=seed)
    new = study((20, 20, 20), effect=3, seed=1)
    new.X -= new.X.mean(axis=0)
    assert accuracy(run(new, model, new_cohort=True)) > 0.95


def test_one_class_alone_is_recognised_where_the_shift_is_small(model):
    assert accuracy(run(elsewhere(study((40, 0), seed=1), 0.5), model, new_cohort=True)) > 0.95


def test_one_class_that_was_centred_cannot_be_placed_and_that_is_said(model):
    new = study((60, 0), seed=1)
    new.X -= new.X.mean(axis=0)
    with pytest.warns(UserWarning, match="cannot be told well from its mix"):
        assert run(new, model, new_cohort=True).obs["aslfn_confidence"].median() < 0.8


def test_a_weak_model_loses_nothing_on_a_cohort_that_needs_no_alignment():
    weak = train(study((100, 100), effect=0.8))
    new = study((180, 20), effect=0.8, seed=1)
    assert accuracy(run(new, weak, new_cohort=True)) > accuracy(run(new, weak)) - 0.05


@pytest.mark.parametrize(
    ("trained_on", "given"),
    [
        (np.positive, np.exp2),
        (np.exp2, np.positive),
        (np.positive, lambda x: (x - x.mean(axis=0)) * 0.3),
        (np.exp2, lambda x: 1000 * np.exp2(x)),
    ],
)
def test_another_scale(trained_on, given):
    known, new = study((50, 50)), elsewhere(study((45, 15), seed=1), 1)
    known.X, new.X = trained_on(known.X), given(new.X)
    assert accuracy(run(new, train(known), new_cohort=True)) > 0.95


def signed_intensities(x):
    return np.exp2(x) - 100


def counts(x):
    return np.random.default_rng(0).poisson(np.exp2(x) / 400).astype(float)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("trained_on", "given", "transform"),
    [
        (signed_intensities, signed_intensities, "none"),
        (signed_intensities, np.exp2, "none"),
        (signed_intensities, np.positive, "exp"),
        (np.positive, signed_intensities, "none"),
        (counts, counts, "none"),
        (lambda x: np.log1p(counts(x)), counts, "log"),
    ],
)
def test_a_cohort_for_a_model_that_takes_no_logs(version, trained_on, given, transform):
    known, new = study((50, 50)), study((15, 15), seed=1)
    known.X, new.X = trained_on(known.X), given(new.X)
    model = train(known, scale="linear")
    model.uns["aslfn"]["model"]["format_version"] = version  # The later arrays are then not read.
    assert run(new, model, new_cohort=True).uns["aslfn"]["alignment"]["transform"] == transform


def test_the_order_of_samples_and_their_labels_change_nothing(model):
    new = elsewhere(study((25, 15), seed=1))
    first = run(new, model, new_cohort=True, label_key="label").obsm["aslfn_proba"]
    assert run(new[::-1], model, new_cohort=True).obsm["aslfn_proba"][::-1] == pytest.approx(first)


def test_gaps_absent_features_and_failed_samples(model):
    new = with_gaps(elsewhere(study((30, 30), seed=1)), 0.1)[:, :100].copy()
    new.X[0], new.X[1], new.X[2], new.X[3:, 50] = 0, np.nan, new.X[2] + 100, 3.0
    with pytest.warns(UserWarning, match="100 of the model's 120"):
        result = run(new, model, new_cohort=True)
    assert result.obs["aslfn_outlier"].iloc[[0, 2]].all()
    assert result.obsm["aslfn_proba"][:2] == pytest.approx(0.5)
    assert accuracy(result[3:]) > 0.9
    assert result.obs["aslfn_outlier"].iloc[3:].mean() < 0.1


def test_a_signature_travels_on_its_own_features():
    short = train(study((50, 50)), max_features=6)
    new = elsewhere(study((40, 20), seed=1))[:, short.var["aslfn_selected"]]
    assert accuracy(run(new, short, new_cohort=True)) > 0.9


def test_what_cannot_be_aligned(model):
    with pytest.raises(ValueError, match=r"at least 10 samples .* there are 9"):
        run(study((5, 4), seed=1), model, new_cohort=True)
    same = study((6, 6), seed=1)
    same.X[:] = same.X[0]
    with pytest.raises(ValueError, match="none of the model's features to vary"):
        run(same, model, new_cohort=True)
    with pytest.raises(ValueError, match=r"version 1 lacks. Train it again"):
        run(study(n_features=24), Path(__file__).parent / "fixtures/model_v1.h5", new_cohort=True)


def test_a_shifted_batch_is_refused_and_one_sample_is_not(model):
    new = elsewhere(study((25, 25), seed=1), 0.8)
    with pytest.raises(ValueError, match=r"shifted as a whole.*new_cohort=True"):
        run(new, model)
    unchecked = run(new, model, check_scale=False).obsm["aslfn_proba"]
    assert run(new[[3]], model).obsm["aslfn_proba"][0] == pytest.approx(unchecked[3])


def test_a_batch_of_one_class_or_of_one_specimen_is_no_shift(three):
    for seed in range(1, 11):
        assert accuracy(run(study((0, 10 * seed, 0), seed=seed), three)) > 0.8
    runs = study((12, 0, 0), seed=1)
    runs.X = runs.X[0] + 0.1 * (runs.X - runs.X.mean(axis=0))
    assert accuracy(run(runs, three)) == 1


def test_version_1_refuses_no_batch_and_flags_a_blank():
    new = elsewhere(study(n_features=24), 0.8)
    new.X[0] = 0
    result = run(new, Path(__file__).parent / "fixtures/model_v1.h5")
    assert result.obs["aslfn_outlier"].iloc[0]
    assert result.uns["aslfn"]["model"]["format_version"] == 1


@pytest.mark.filterwarnings("ignore:Cells of exactly 0")
@pytest.mark.parametrize("change", [np.exp2, lambda x: x - x.mean(axis=0)])
def test_a_blank_gets_the_priors_and_a_flag(change):
    known = study((30, 30))
    known.X = change(known.X)
    new = known[:3].copy()
    new.X[0] = 0
    result = run(new, train(known))
    assert result.obs["aslfn_outlier"].tolist() == [True, False, False]
    assert result.obs["aslfn_confidence"].iloc[0] == 0.5


def test_raw_intensities_are_modelled_as_logs(model):
    raw, new = study((50, 50)), study((5, 5), seed=1)
    expected = run(new, model).obsm["aslfn_proba"]
    raw.X, new.X = np.exp2(raw.X), np.exp2(new.X)
    logged = train(raw)
    assert logged.uns["aslfn"]["scale"] == "log"
    assert run(new, logged).obsm["aslfn_proba"] == pytest.approx(expected, abs=1e-4)
    assert train(raw, scale="linear").uns["aslfn"]["scale"] == "linear"


def test_the_estimator_aligns_as_the_tool_does(model):
    new = elsewhere(study((25, 15), seed=1))
    fitted = eb.ASLFNClassifier().fit(model.X, model.obs["label"])
    expected = run(new, model, new_cohort=True).obsm["aslfn_proba"]
    assert fitted.predict_proba(new.X, new_cohort=True) == pytest.approx(expected)
    with pytest.raises(ValueError, match="shifted as a whole"):
        fitted.predict(new.X)
    assert fitted.set_params(new_cohort=True).score(new.X, new.obs["label"]) > 0.95


def test_the_shift_of_a_short_panel_is_not_taken_for_its_mix_of_classes():
    panel = train(study((40, 40), effect=1.5)[:, 2:8].copy())
    new = study((40, 40), effect=1.5, seed=1)[:, 2:8].copy()
    new.X += [0.9, 0.7, 0.8, -0.8, -0.7, -0.9]  # Right toward class A.
    assert accuracy(run(new, panel, new_cohort=True)) > 0.85


def test_centroids_have_a_say_only_where_they_equal_the_network():
    led, spread = study((100, 100), effect=0), study((40,) * 6, 300, effect=1)
    led.X[:, 0] = np.random.default_rng(0).normal(np.repeat([0, 2], 100))
    shares = [train(each).uns["aslfn"]["model"]["marker_share"] for each in (led, spread)]
    assert shares[0] > 0.4 > 0.2 > shares[1]


def test_a_samples_loading_changes_little(model):
    new = elsewhere(study((30, 30), seed=1))
    expected = run(new, model, new_cohort=True)
    new.X += np.random.default_rng(0).normal(0, 3, (60, 1))
    found = run(new, model, new_cohort=True)
    assert found.obs["aslfn"].tolist() == expected.obs["aslfn"].tolist()
    assert found.obsm["aslfn_proba"] == pytest.approx(expected.obsm["aslfn_proba"], abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_no_class_is_lost_where_the_platform_hardly_tells_two_apart(seed):
    known, new = study((40,) * 3, effect=3, seed=seed), study((30,) * 3, effect=3, seed=9 + seed)
    # B and C each get most of the other's markers.
    new.X[30:60, 10:15] += 1.8
    new.X[60:, 5:10] += 1.8
    new = elsewhere(new)
    result = run(new, train(known), new_cohort=True)
    assert result.obs["aslfn"].value_counts().min() > 15
    assert accuracy(result) > 0.85


@pytest.mark.parametrize("code", [0, -999])
def test_a_code_for_gaps_among_intensities_is_a_gap(code, tmp_path):
    known, new = with_gaps(study(), 0.1), with_gaps(study((3, 3), seed=1), 0.1)
    known.X, new.X = np.exp2(known.X + 10), np.exp2(new.X + 10)
    expected = run(new, train(known)).obsm["aslfn_proba"]
    known.X, new.X = np.nan_to_num(known.X, nan=code), np.nan_to_num(new.X, nan=code)
    with pytest.warns(UserWarning, match=f"Cells of exactly {code} .* taken as gaps"):
        eb.io.save_model(train(known), tmp_path / "model.h5")
    assert run(new, tmp_path / "model.h5").obsm["aslfn_proba"] == pytest.approx(expected)


def pooled(shift):
    """Two studies with other class shares, each on its own platform."""
    parts = [elsewhere(study(n, seed=k), shift, k) for k, n in ((2, (35, 15)), (3, (20, 30)))]
    return ad.concat(parts, label="site")


@pytest.mark.parametrize("batch_key", ["site", None])
def test_a_model_of_pooled_studies_aligns_a_cohort_to_one_study(batch_key):
    known = pooled(5)
    model = train(known, batch_key=batch_key)
    result = run(elsewhere(study((54, 6), seed=1)), model, new_cohort=True)
    assert accuracy(result) > 0.9
    assert result.obs["aslfn_outlier"].mean() < 0.1
    assert result.uns["aslfn"]["alignment"]["transform"] == "none"
    # The least squares of each feature on site and class.
    z = (known.X - known.X.mean(axis=0)) / known.X.std(axis=0)
    design = np.c_[known.obs["site"] == "1", known.obs["label"] == "B", np.ones(100)]
    site_effect = np.abs(np.linalg.lstsq(design, z.clip(-3, 3))[0][0]) / 2
    axes = model.uns["aslfn"]["model"]["batch_axes"]
    assert np.abs(axes[:, 0]) == pytest.approx(site_effect, abs=1e-4)


def test_more_samples_of_a_training_site_are_no_shift_and_another_site_is():
    model = train(pooled(1), batch_key="site")
    assert accuracy(run(elsewhere(study(seed=5), 1, seed=2), model)) > 0.9
    with pytest.raises(ValueError, match="new_cohort=True"):
        run(elsewhere(study(seed=5), 1, seed=9), model)


@pytest.mark.filterwarnings("ignore:Batches .* cannot be left out", "ignore:No feature passes")
def test_one_sample_that_links_two_sites_is_not_stored_as_their_difference():
    sites = ["north"] * 19 + ["south"] * 21
    assert not train(study(), batch_key=sites).uns["aslfn"]["model"]["batch_axes"].size


def test_a_short_signature_takes_logs_as_logs_and_intensities_as_intensities():
    model = train(study((50, 50), effect=4), max_features=3)
    for sizes in ((54, 6), (6, 54)):
        new = study(sizes, effect=4, seed=1)
        for x, expected in ((new.X, "none"), (2**new.X, "log")):
            result = run(ad.AnnData(x, new.obs, new.var), model, new_cohort=True)
            assert result.uns["aslfn"]["alignment"]["transform"] == expected


def subtypes(sizes, seed):
    """Four regions of a continuum in three dimensions, which every feature follows a little."""
    rng, codes = np.random.default_rng(seed), np.repeat(np.arange(4), sizes)
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    place = corners[codes] + rng.normal(0, 0.6, (len(codes), 3))
    x = place @ np.random.default_rng(0).normal(size=(3, 60)) + rng.normal(0, 3, (len(codes), 60))
    return ad.AnnData(x, {"label": codes.astype(str)})


def test_a_signature_of_overlapping_classes_does_not_split_the_one_that_is_most():
    model = train(subtypes([60] * 4, seed=1), max_features=20)
    for most in np.eye(4, dtype=int):
        new = subtypes(2 + 58 * most, seed=2)
        aligned = run(elsewhere(new, 0.5), model, new_cohort=True)
        assert accuracy(aligned) > accuracy(run(new, model)) - 0.15
