"""The one judge of samples: worked examples, then properties over random studies."""

import tracemalloc

import numpy as np
import pytest

from eelm_bio._core.qc import are_empty, are_flat, have_few_values, judge_samples, least_sd


def study(per_group=4, seed=0, n_features=600):
    rng, groups = np.random.default_rng(seed), np.arange(3).repeat(per_group)
    changes = rng.normal(0, 1.5, (3, n_features)) * (rng.random((3, n_features)) < 0.2)
    x = (rng.normal(22, 2, n_features) + changes)[groups]
    x += rng.normal(0, 0.3, x.shape)
    return np.where(x + rng.normal(0, 0.5, x.shape) < 19.5, np.nan, x), groups, rng


def verdict(x, **given):
    qc = judge_samples(x, **given)
    kinds = {"empty": qc.empty, "blank": qc.blank, "outlying": qc.outlying}
    assert (sum(kinds.values()) == ~qc.passes).all()
    return {int(at): kind for kind, which in kinds.items() for at in np.flatnonzero(which)}


@pytest.mark.parametrize(
    ("counts", "few"),
    [
        ([1000, 1000, 1000, 1000, 670], []),  # Unusual, but under 1.5 times fewer.
        ([1000, 1000, 1000, 1000, 660], [4]),
        # The median is 1000 and the MAD of the logs is log(1.2): the limit is 1000 / 2.58.
        ([1200, 1200, 1100, 1000, 1000 / 1.2, 900, 390], []),
        ([1200, 1200, 1100, 1000, 1000 / 1.2, 900, 385], [6]),
        ([1000, 1000, 1000, 300, 300, 300, 50], [6]),
        ([4, 4, 4, 4, 1], []),  # So few can differ by chance.
        ([1000, 1000, 10, 10], []),
        ([1000, 0, 0, 0], [1, 2, 3]),
    ],
)
def test_the_verdict_from_counts(counts, few):
    assert np.flatnonzero(have_few_values(np.array(counts))).tolist() == few


def test_a_pair_vouches_for_itself_and_a_lone_sample_is_held_to_all():
    counts, groups = np.array([*[1000] * 6, 200, 210, 1000, 200, 200]), [*[0] * 6, 1, 1, 2, 2, 3]
    assert np.flatnonzero(have_few_values(counts, np.array(groups))).tolist() == [9, 10]


def test_the_figures_are_those_of_the_relative_log_expression():
    rng = np.random.default_rng(0)
    offsets, sds = rng.normal(0, 1, 200), rng.uniform(0.2, 0.5, 200)
    x = rng.normal(20, 2, 2000) + sds[:, None] * rng.normal(size=(200, 2000))
    rle = x - np.median(x, axis=0)
    spread = np.quantile(np.abs(rle - np.median(rle, axis=1, keepdims=True)), 0.75, axis=1)
    qc = judge_samples(x + offsets[:, None])
    np.testing.assert_allclose(qc.distance_ratio, spread / np.median(spread), rtol=0.03)
    assert np.std(qc.offset - offsets) < 0.02


def test_zeros_alone_are_empty_among_many_features_only():
    x = study()[0]
    x[0], x[1], x[2, :300], x[2, 300:] = np.nan, 0, 0, np.nan
    assert verdict(x) == dict.fromkeys(range(3), "empty")
    assert np.flatnonzero(are_empty(x[:, :10])).tolist() == [0]
    # They may have other values in the rest of the matrix.
    assert not judge_samples(x, n_measured=np.full(12, 5000)).empty.any()


FAULTS = {
    "few values": ("blank", lambda row, noise: np.where(noise > 1, row, np.nan)),
    "one value throughout": ("blank", lambda row, noise: 0 * row + 3),
    "noisy": ("outlying", lambda row, noise: row + noise),
    "on another scale": ("outlying", lambda row, noise: 1000 * row),
    "not logged": ("outlying", lambda row, noise: np.exp2(row)),
    "noise alone": ("outlying", lambda row, noise: 17 + 0.3 * noise),
}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("per_group", [3, 10])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_found_also_twice_and_spares_the_others(fault, per_group, grouped):
    (x, groups, rng), (kind, spoil) = study(per_group), FAULTS[fault]
    spoilt = [0, per_group]
    x[spoilt] = spoil(x[spoilt], rng.normal(size=(2, 600)))
    assert verdict(x, groups=groups if grouped else None) == dict.fromkeys(spoilt, kind)


@pytest.mark.parametrize(("n_features", "most"), [(3, 0.01), (10, 0.01), (40, 0.01), (600, 0)])
@pytest.mark.parametrize("per_group", [1, 2, 3, 4, 20])
def test_clean_studies_pass(per_group, n_features, most):
    studies = [study(per_group, seed, n_features)[:2] for seed in range(30)]
    found = [judge_samples(x, groups=groups) for x, groups in studies]
    # Without replicates, nothing tells a sample of another group from an outlier.
    found += [judge_samples(x) for x, _ in studies if per_group > 1]
    assert np.mean([qc.blank | qc.outlying for qc in found]) <= most


def test_samples_may_differ_for_good_reasons():
    x, groups, rng = study(6)
    x[0] += 5  # Loaded higher.
    x[-2:] += rng.normal(0, 1.5, 600)  # Another tissue.
    assert verdict(x) == {}
    assert judge_samples(x).offset[0] == pytest.approx(5, abs=0.1)

    x, groups, rng = study(6)
    x[groups == 0, 200:] = np.nan  # The controls of a pull-down.
    x[groups == 1] += rng.normal(0, 1, (6, 600))  # Tumours.
    x[np.arange(18) % 3 == 0] += rng.normal(0, 1, 600)  # A smaller second batch.
    assert verdict(x, groups=groups) == {}


def test_repeated_runs_count_once_and_do_not_vouch_for_each_other():
    x, groups, rng = study(3)
    x[0] += rng.normal(0, 1, 600)
    units = np.arange(9).repeat([7, *[2] * 8])
    runs = x[units] + rng.normal(0, 0.05, (len(units), 600))
    assert verdict(runs, groups=groups[units], units=units) == dict.fromkeys(range(7), "outlying")


def test_a_new_sample_is_flat_by_the_limit_of_the_known_ones():
    known = np.outer(np.arange(1, 22), [-1, -1, 0, 1, 1.0])  # Their sds are 1 to 21.
    assert least_sd(known) == pytest.approx(0.2)
    new = np.array([0.19 * known[0], 0.21 * known[0], [7, 7, 7, 7, np.nan]])
    assert are_flat(new, least_sd(known)).tolist() == [True, False, False]


def faulty_study(seed):
    rng = np.random.default_rng(seed)
    x, groups, _ = study(rng.choice([2, 3, 5, 30]), seed, rng.choice([60, 900]))
    x += rng.normal(0, 0.5, (len(x), 1))
    spoilers = [spoil for _, spoil in FAULTS.values()]
    for at in rng.choice(len(x), rng.integers(len(x)), replace=False):
        x[at] = spoilers[rng.integers(len(spoilers))](x[at], rng.normal(size=x.shape[1]))
    units = np.arange(len(x)) // rng.choice([1, 2])
    return x, {"groups": groups, "units": units} if seed % 2 else {}, rng


@pytest.mark.parametrize("seed", range(30))
def test_the_verdict_ignores_order_and_unit_and_most_samples_pass(seed):
    x, given, rng = faulty_study(seed)
    x.setflags(write=False)
    qc = judge_samples(x, **given)
    assert 2 * qc.passes.sum() > (~qc.empty).sum()

    rows, columns = rng.permutation(len(x)), rng.permutation(x.shape[1])
    recoded = {name: 1000 - codes[rows] for name, codes in given.items()}
    for other in x, x * 1e-9, x + 30:
        again = judge_samples(other[np.ix_(rows, columns)], **recoded)
        np.testing.assert_array_equal(again.blank, qc.blank[rows])
        np.testing.assert_array_equal(again.outlying, qc.outlying[rows])
        np.testing.assert_allclose(again.distance_ratio, qc.distance_ratio[rows], rtol=1e-6)


def test_some_features_with_all_counts_give_the_whole_verdict():
    x, _, rng = study(10, n_features=6000)
    for at, (_, spoil) in enumerate(FAULTS.values()):
        x[at] = spoil(x[at], rng.normal(size=6000))
    counts = np.isfinite(x).sum(axis=1)
    assert len(verdict(x)) == len(FAULTS)
    assert verdict(x[:, ::20].astype(np.float32), n_measured=counts) == verdict(x)


def test_memory_grows_with_the_cells():
    x, _, rng = study(7000, n_features=60)
    x[::5] += rng.normal(0, 3, x[::5].shape)
    tracemalloc.start()
    outlying = judge_samples(x).outlying
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.nbytes
    assert outlying[::5].mean() > 0.99 > 0.001 > outlying[1::5].mean()


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (1, 100), (2, 100), (9, 1), (9, 100)])
@pytest.mark.parametrize("value", [1.0, np.nan, np.inf, 1e300])
def test_degenerate_matrices_have_no_blank_and_no_outlier(shape, value):
    qc = judge_samples(np.full(shape, value))
    assert (qc.passes == ~qc.empty).all()
