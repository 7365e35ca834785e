import anndata as ad
import numpy as np
import pytest
from reference.aslfn import study, with_gaps

import eelm_bio as eb

outliers_allowed = pytest.mark.filterwarnings("ignore:.*unlike any training sample")


def train(adata):
    return eb.tl.aslfn_classify(adata, "label", cv=2, copy=True)


@pytest.fixture(scope="module")
def model():
    return train(study((30, 30, 30)))


@pytest.fixture
def new():
    return study((10, 10, 10), seed=1)


def run(adata, model, **options):
    return eb.tl.aslfn_predict(adata, model, copy=True, **options)


def test_new_samples_are_classified(model, new):
    obs = run(new, model).obs
    assert (obs["aslfn"] == obs["label"]).mean() > 0.95
    assert not obs[["aslfn_unstable", "aslfn_outlier"]].any(axis=None)


def test_shuffled_and_extra_features(model, new):
    wider = study((10, 10, 10), 150, seed=1)
    wider.X[:, :120], wider.X[:, 130] = new.X, -np.inf
    result = run(wider[:, np.random.default_rng(0).permutation(150)], model)
    assert np.array_equal(result.obsm["aslfn_proba"], run(new, model).obsm["aslfn_proba"])
    assert result.uns["aslfn"]["overlap"]["n_extra"] == 30


def test_absent_features_count_as_gaps(model, new):
    kept = np.arange(120) % 4 > 0
    with pytest.warns(UserWarning, match="90 of the model's 120"):
        result = run(new[:, kept], model)
    new.X[:, ~kept] = np.nan
    assert result.uns["aslfn"]["overlap"]["fraction"] == 0.75
    assert result.obsm["aslfn_proba"] == pytest.approx(run(new, model).obsm["aslfn_proba"])
    assert (result.obs["aslfn"] == result.obs["label"]).mean() > 0.9


def test_too_little_overlap(model, new):
    with pytest.raises(ValueError, match="Too little overlap: the data have 30 of"):
        run(new[:, :30], model)
    new.var_names = new.var_names.str.upper()
    with pytest.raises(ValueError, match=r"'gene0'.*'GENE0'"):
        eb.tl.aslfn_predict(new, model, min_overlap=0)
    assert not new.uns


def test_unnamed_features_must_agree_in_number(new):
    model = train(ad.AnnData(new.X, new.obs))
    with pytest.raises(ValueError, match="no names"):
        run(ad.AnnData(new.X[:, 1:]), model)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_duplicate_names(model, new):
    twice = new.copy()
    twice.var_names = ["gene1", *new.var_names[1:]]
    with pytest.raises(ValueError, match=r"Duplicate .* new data .* 'gene1'"):
        run(twice, model)
    own = train(twice)
    with pytest.raises(ValueError, match=r"Duplicate .* training data .* 'gene1'"):
        run(new, own)
    assert run(twice, own).uns["aslfn"]["overlap"]["fraction"] == 1


@outliers_allowed
def test_alone_or_in_a_batch(model, new):
    new = with_gaps(new, 0.2)
    new.X[0] = study(seed=3).X[0]
    batch = run(new, model)
    for row in (0, 1, 17):
        alone = run(new[[row]], model)
        assert alone.obsm["aslfn_proba"][0] == pytest.approx(
            batch.obsm["aslfn_proba"][row], abs=1e-12
        )
        assert alone.obs["aslfn_unstable"].item() == batch.obs["aslfn_unstable"].iloc[row]


@outliers_allowed
def test_classes_that_gaps_changed_are_flagged(model):
    whole = study((300, 300, 300), effect=1.2, seed=2)
    gappy = run(with_gaps(whole, 0.3), model).obs
    changed = gappy["aslfn"] != run(whole, model).obs["aslfn"]
    assert changed.sum() > 30
    assert gappy["aslfn_unstable"][changed].mean() > 0.75
    assert gappy["aslfn_unstable"][~changed].mean() < 0.5


def test_only_gaps_in_the_markers_matter(model, new):
    new.X[:15, :15], new.X[15:, 100:115] = np.nan, np.nan
    obs = run(new, model).obs
    assert obs["aslfn_unstable"].iloc[:15].mean() > 0.8
    assert not obs["aslfn_unstable"].iloc[15:].any()
    assert obs["aslfn_confidence"].iloc[:15].mean() < 0.6
    assert (obs["aslfn_n_missing"] == 15).all()


def test_a_rare_and_distant_class_is_no_outlier():
    model, new = train(study((300, 300, 4), 20, effect=30)), study((2, 2, 9), 20, effect=30, seed=1)
    obs = run(new, model).obs
    assert obs["aslfn"].tolist() == obs["label"].tolist()
    assert not obs["aslfn_outlier"].any()


def test_outliers_are_flagged(model, new):
    new.X[0], new.X[1] = new.X[0, ::-1].copy(), new.X[1] + 6
    with pytest.warns(UserWarning, match="2 of 30 samples are unlike.*'patient1x0', 'patient1x1'"):
        assert run(new, model).obs["aslfn_outlier"].sum() == 2


@pytest.mark.parametrize("unlog", [np.exp2, np.expm1, lambda x: 10**x, lambda x: 7 * 2**x - 300])
@pytest.mark.parametrize("rows", [slice(1), slice(None)])
def test_trained_on_logs_given_linear(model, new, unlog, rows):
    new.X = unlog(new.X)
    with pytest.raises(ValueError, match=r"trained on log values.*linear scale"):
        run(new[rows], model)


def test_real_log_ratios_given_as_ratios():
    adata = eb.datasets.srbct()
    model, new = train(adata[::2]), adata[1::2].copy()
    new.X = np.exp(new.X)
    with pytest.raises(ValueError, match="Take logs"):
        run(new, model)


def test_trained_on_linear_given_logs(new):
    linear = study((30, 30, 30))
    linear.X = np.exp2(linear.X)
    with pytest.raises(ValueError, match="Undo the log"):
        run(new, train(linear))


@pytest.mark.parametrize("level", [-8, 0, 14])
@pytest.mark.parametrize("options", [{}, {"scale": "linear"}, {"max_features": 10}])
def test_trained_on_linear_given_one_sample_of_logs(new, level, options):
    linear = study((30, 30, 30))
    linear.X, new.X = np.exp2((linear.X + level) / 2), (new.X + level) / 2
    model = eb.tl.aslfn_classify(linear, "label", cv=2, copy=True, **{"scale": "log"} | options)
    with pytest.raises(ValueError, match="Undo the log"):
        run(new[:1], model)


@outliers_allowed
def test_one_linear_sample_does_not_stop_the_batch(model, new):
    new.X[4] = np.exp2(new.X[4])
    with pytest.warns(UserWarning, match="linear scale: 'patient1x4'"):
        result = run(new, model)
    assert result.obsm["aslfn_proba"][4] == pytest.approx(1 / 3)
    assert run(new[[4]], model, check_scale=False).obs["aslfn_outlier"].item()


def test_sparse_counts_raise_no_false_alarm():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-1, 2, 300) * rng.lognormal(0, 0.6, (400, 1)))
    for x in (counts, np.log1p(counts)):
        fitted = eb.ASLFNClassifier().fit(x[:100], np.arange(100) % 2)
        checked = fitted.predict_proba(x[100:])
        assert np.array_equal(checked, fitted.set_params(check_scale=False).predict_proba(x[100:]))


def test_what_is_no_model(model, new):
    with pytest.raises(ValueError, match=r"Run tl\.aslfn_classify first"):
        run(new, new)
    with pytest.raises(ValueError, match="one of these keys: 'aslfn'"):
        run(new, model, model_key="other")
    with pytest.raises(TypeError, match="classified AnnData"):
        run(new, 3)
