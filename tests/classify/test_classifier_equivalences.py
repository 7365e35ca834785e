"""One question has one answer, over random studies with gaps, however the data were presented."""

import inspect

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eelm_bio as eb

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*unlike any training sample",
    "ignore:Cells of exactly 0",
    "ignore:No feature passes",
    "ignore:The cohort's shift cannot be told",
)

# Classes, samples in each, features, and options. The last has the samples for the primal form.
KINDS = [
    (2, 14, 700, {}),
    (3, 12, 90, {"groups": "patient"}),
    (4, 9, 1100, {"max_features": 12}),
    (3, 14, 150, {"batch_key": "site"}),
    (2, 18, 60, {"method": "paper"}),
    (3, 11, 80, {"ordered": True}),
    (2, 290, 12, {"cv": 2}),
]


class Case:
    """Intensities of a study and of 16 new samples, with gaps, and the answers as they came."""

    def __init__(self, seed):
        n_classes, size, n_features, self.options = KINDS[seed]
        self.options, self.draw = dict(self.options), np.random.default_rng(seed)
        draw, n = self.draw, n_classes * size + 16
        codes = np.arange(n) % n_classes
        x = draw.normal(20, 2, n_features) + draw.normal(0, 0.5, (n, n_features))
        x += draw.normal(size=(n, 3)) @ draw.normal(0, 0.2, (3, n_features))
        x += (draw.normal(0, 0.5, (n_classes, n_features)) * (np.arange(n_features) < 25))[codes]
        x[draw.random(x.shape) < draw.uniform(0.03, 0.2)] = np.nan
        names, ordered = list("ABCD"[:n_classes]), self.options.pop("ordered", False)
        obs = {
            "label": pd.Categorical.from_codes(codes, names, ordered=ordered),
            "patient": np.arange(n) // 2,
            "site": np.where(np.arange(n) // 12 % 2, "north", "south"),
        }
        whole = ad.AnnData(2**x, pd.DataFrame(obs, [f"s{row}" for row in range(n)]))
        whole.var_names = [f"g{column}" for column in range(n_features)]
        self.known, self.new = whole[16:].copy(), whole[:16].copy()
        self.expected = self.answers(self.known, self.new)

    def answers(self, known, new, **more):
        """Probabilities out of fold, of new samples, and of those as a cohort; and the markers."""
        known = eb.tl.aslfn_classify(known, "label", copy=True, **self.options, **more)
        results = [known]
        for new_cohort in (False, True):
            results.append(eb.tl.aslfn_predict(new, known, new_cohort=new_cohort, copy=True))
        classes = [name[-1] for name in known.uns["aslfn"]["classes"]]
        tables = [
            pd.DataFrame(each.obsm["aslfn_proba"], each.obs_names, classes).assign(
                outlier=each.obs["aslfn_outlier"], gaps=each.obs["aslfn_n_missing"]
            )
            for each in results
        ]
        markers = known.var[["aslfn_pvalue", "aslfn_selected", "aslfn_frequency"]].dropna()
        return [table.sort_index().sort_index(axis=1).astype(float) for table in (*tables, markers)]

    def assert_same(self, known, new, **more):
        for found, expected in zip(self.answers(known, new, **more), self.expected, strict=True):
            pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-4)

    def changed(self, change):
        return (ad.AnnData(change(each.X), each.obs, each.var) for each in (self.known, self.new))


@pytest.fixture(scope="module", params=range(len(KINDS)))
def case(request):
    return Case(request.param)


def test_the_order_of_features(case):
    draw = np.random.default_rng(0)
    case.assert_same(*(each[:, draw.permutation(each.n_vars)] for each in (case.known, case.new)))


def test_the_order_of_samples(case):
    draw = np.random.default_rng(0)
    case.assert_same(*(each[draw.permutation(each.n_obs)] for each in (case.known, case.new)))


def test_the_order_and_spelling_of_classes_patients_and_sites(case):
    known, labels = case.known.copy(), case.known.obs["label"].cat
    order = labels.categories[::-1] if labels.ordered else np.roll(labels.categories, 1)
    renamed = labels.reorder_categories(order).cat.rename_categories(lambda name: f"type {name}")
    known.obs["label"], known.obs["patient"] = renamed, "p" + (-known.obs["patient"]).astype(str)
    known.obs["site"] = known.obs["site"] == "north"
    case.assert_same(known, case.new)


@pytest.mark.parametrize("change", [lambda x: x / 1e8, lambda x: x * 37, np.log2, np.log10])
def test_the_unit_and_the_base_of_the_logs(case, change):
    case.assert_same(*case.changed(change))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_zeros_for_gaps_in_a_dense_or_sparse_matrix(case, form):
    known, new = case.changed(lambda x: form(np.nan_to_num(x)))
    case.assert_same(known, new)
    case.assert_same(case.known, new)
    case.assert_same(known, case.new)


def test_a_mask_or_a_subset(case):
    other = np.random.default_rng(0).poisson(1, (case.known.n_obs, 2 * case.known.n_vars))
    extra = ad.AnnData(other.astype(float), case.known.obs[[]])
    wider = ad.concat([extra, case.known], axis=1, merge="first")
    case.assert_same(wider, case.new, mask_var=np.arange(wider.n_vars) >= extra.n_vars)


def test_before_or_after_filling(case):
    known, new = case.known.copy(), case.new.copy()
    for adata in (known, new):
        eb.pp.eelm_impute(adata)
        adata.X = adata.layers["eelm"].copy()
    case.assert_same(known, new)


def test_the_estimator_or_an_anndata(case):
    known, draw = case.known, np.random.default_rng(0)
    options = {k: v for k, v in case.options.items() if k in ("method", "max_features")}
    groups = known.obs["patient"] if "groups" in case.options else None
    batches = known.obs[case.options["batch_key"]] if "batch_key" in case.options else None
    rows, columns = draw.permutation(known.n_obs), draw.permutation(known.n_vars)
    bare = known.X[rows][:, columns], known.obs["label"].array[rows]
    for fitted, new in (
        (
            eb.ASLFNClassifier(**options).fit(
                known.to_df().iloc[rows], known.obs["label"], groups, batches
            ),
            case.new.to_df(),
        ),
        (
            eb.ASLFNClassifier(**options).fit(
                *bare,
                *(None if each is None else each.to_numpy()[rows] for each in (groups, batches)),
            ),
            case.new.X[:, columns],
        ),
    ):
        for new_cohort in (False, True):
            expected = case.expected[1 + new_cohort].loc[case.new.obs_names, fitted.classes_]
            assert_allclose(fitted.predict_proba(new, new_cohort=new_cohort), expected, atol=1e-4)


def test_the_faces_have_the_same_defaults():
    def defaults(face):
        return {k: v.default for k, v in inspect.signature(face).parameters.items()}

    estimator = defaults(eb.ASLFNClassifier)
    estimator["rng"] = estimator.pop("random_state")
    tools = defaults(eb.tl.aslfn_predict) | defaults(eb.tl.aslfn_classify)
    comparison = defaults(eb.tl.compare_classifiers)
    for face in (estimator, {k: comparison[k] for k in comparison.keys() & tools.keys()}):
        assert repr(face) == repr({name: tools[name] for name in face})


@pytest.fixture(scope="module")
def logs():
    """Training samples, new ones, and the new ones' probabilities, with NaN at the gaps."""
    known, new = Case(1).changed(np.log2)
    model = eb.tl.aslfn_classify(known, "label", copy=True)
    return known, new, lambda rows, **how: proba(new[rows], model, **how)


def proba(new, model, **options):
    return eb.tl.aslfn_predict(new, model, copy=True, **options).obsm["aslfn_proba"]


def marked(adata, marker):
    return ad.AnnData(np.nan_to_num(adata.X, nan=marker), adata.obs, adata.var)


@pytest.mark.parametrize("marker", [0, 21.5, -np.inf])
@pytest.mark.parametrize("told", ["the imputer", "the classifier"])
def test_a_model_remembers_what_marked_a_gap(logs, marker, told, tmp_path):
    known, new, expected = marked(logs[0], marker), marked(logs[1], marker), logs[2]
    if told == "the imputer":
        eb.pp.eelm_impute(known, missing_values=marker)
    eb.tl.aslfn_classify(known, "label", missing_values=np.nan if told == "the imputer" else marker)
    eb.io.save_model(known, tmp_path / "model.h5")
    for rows, new_cohort in ((slice(1), False), (slice(None), False), (slice(None), True)):
        found = proba(new[rows], tmp_path / "model.h5", new_cohort=new_cohort)
        assert_allclose(found, expected(rows, new_cohort=new_cohort), atol=1e-6)
    fitted = eb.ASLFNClassifier(missing_values=marker).fit(known.X, known.obs["label"])
    assert_allclose(fitted.predict_proba(new.X[:1]), expected(slice(1)), atol=1e-6)


def test_new_samples_may_have_a_marker_of_their_own(logs):
    model, new = eb.tl.aslfn_classify(logs[0], "label", copy=True), marked(logs[1], 21.5)
    assert_allclose(proba(new, model, missing_values=21.5), logs[2](slice(None)))
    eb.pp.eelm_impute(new, missing_values=21.5)
    del new.layers["eelm"], new.layers["eelm_mask"], new.layers["eelm_sd"]
    assert_allclose(proba(new, model), logs[2](slice(None)))


def test_zeros_that_were_measurements_in_training_stay_so(logs):
    known, new = marked(logs[0], 0), marked(logs[1], 0)
    eb.tl.aslfn_classify(known, "label", missing_values=[])
    assert not eb.tl.aslfn_predict(new, known, copy=True).obs["aslfn_n_missing"].any()
    told = eb.tl.aslfn_predict(new, known, missing_values=0, copy=True)
    assert_array_equal(told.obs["aslfn_n_missing"], (new.X == 0).sum(axis=1))


def test_a_series_is_joined_by_name(logs):
    known, sheet = logs[0], logs[0].obs.sample(frac=1, random_state=0)
    by_column = eb.tl.aslfn_classify(known, "label", groups="patient", batch_key="site", copy=True)
    by_name = eb.tl.aslfn_classify(
        known, "label", groups=sheet["patient"], batch_key=sheet["site"], copy=True
    )
    np.testing.assert_equal(by_name.uns["aslfn"]["metrics"], by_column.uns["aslfn"]["metrics"])
    fitted = eb.ASLFNClassifier().fit(known.to_df(), sheet["label"])
    assert fitted.score(known.to_df(), sheet["label"]) > 0.95
    unnamed = known.obs["patient"].reset_index(drop=True)
    by_position = eb.tl.aslfn_classify(known, "label", groups=unnamed, copy=True)
    assert_array_equal(by_position.obs["aslfn_fold"], by_column.obs["aslfn_fold"])


@pytest.mark.parametrize(("name", "cause"), [("other", "no value for 's20'"), ("s21", "several")])
def test_a_series_with_other_names_is_refused(logs, name, cause):
    known, sheet = logs[0], logs[0].obs.rename(index={"s20": name})
    with pytest.raises(ValueError, match=f"groups= is joined .* {cause}.*to_numpy"):
        eb.tl.aslfn_classify(known, "label", groups=sheet["patient"])
    with pytest.raises(ValueError, match=f"y= is joined .* {cause}"):
        eb.ASLFNClassifier().fit(known.to_df(), sheet["label"])


def test_an_empty_sample_trains_neither_the_tool_nor_the_estimator(logs):
    known, new = logs[0].copy(), logs[1]
    known.X[0] = np.nan
    with pytest.warns(UserWarning, match="no value count as unlabelled"):
        fitted = eb.ASLFNClassifier().fit(known.X, known.obs["label"])
    without = eb.tl.aslfn_classify(known[1:], "label", copy=True)
    assert_allclose(fitted.predict_proba(new.X), proba(new, without), atol=1e-6)
