"""Which cells count as filled, and what a second imputation does with them."""

import anndata as ad
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference.matrices import expression, filled, imputed, with_gaps
from scipy import sparse

import eelm_bio as eb
from eelm_bio._slots import filled as slots

TRUTH = expression(12, 120)
X = with_gaps(TRUTH, 0.15)
GAPS = np.isnan(X)


def dense(matrix):
    matrix = matrix.compute() if hasattr(matrix, "compute") else matrix
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.fixture(params=["memory", "csr", "csc", "streamed", "streamed csr", "dask"])
def run(request, tmp_path):
    """Imputes a copy with one of the drivers, and returns it with dense layers."""

    def run(adata, **options):
        adata = adata.copy()
        if request.param.endswith(("csr", "csc")):
            adata.X = sparse.csr_matrix(adata.X).asformat(request.param[-3:])
        if request.param == "dask":
            adata.X = da.from_array(adata.X, (5, 50))
        if request.param.startswith("streamed"):
            adata.write_h5ad(tmp_path / "in.h5ad")
            eb.pp.eelm_impute(tmp_path / "in.h5ad", output=tmp_path / "out.h5ad", **options)
            adata = ad.read_h5ad(tmp_path / "out.h5ad")
        else:
            eb.pp.eelm_impute(adata, **options)
        adata.X = dense(adata.X)
        for name in [name for name in adata.layers if name]:
            adata.layers[name] = dense(adata.layers[name])
        return adata

    return run


def with_x(change, **options):
    adata = imputed(X.copy(), **options)
    adata.X = change(adata.layers[options.get("key_added", "eelm")])
    return adata


def test_our_own_fills_are_filled_afresh(run):
    again = run(with_x(np.copy, key_added="first"), rng=5)
    np.testing.assert_allclose(again.layers["eelm"], filled(X, rng=5), rtol=1e-6)
    assert_array_equal(again.layers["eelm_mask"], GAPS)
    assert (again.uns["eelm"]["n_filled"], again.uns["eelm"]["n_kept"]) == (GAPS.sum(), 0)


def test_transformed_fills_are_kept_and_stay_marked(run):
    adata = with_x(np.log1p)
    again = run(adata)
    assert_array_equal(again.layers["eelm"], adata.X)
    assert_array_equal(again.layers["eelm_mask"], GAPS)
    assert_array_equal(again.obs["eelm_n_filled"], GAPS.sum(axis=1))
    assert again.uns["eelm"]["n_kept"] == GAPS.sum()
    error = np.abs(adata.X - np.log1p(TRUTH))[GAPS]
    assert 0.8 < np.mean(error < 1.645 * again.layers["eelm_sd"][GAPS]) < 0.99


@pytest.mark.parametrize(
    "new",
    [np.where(np.arange(120) < 60, TRUTH, X), expression(12, 120, seed=9)],
    ids=["some gaps", "all"],
)
def test_new_measurements_are_kept_and_count(new, run):
    again, measured = run(with_x(lambda _: new)), ~np.isnan(new)
    assert_array_equal(again.layers["eelm"][measured], new[measured])
    assert_array_equal(again.layers["eelm_mask"], ~measured)


def test_draws_around_the_fills_and_what_looks_like_them_are_kept_and_stay_marked(run):
    adata = imputed(X.copy())
    noise = np.random.default_rng(0).normal(0, adata.layers["eelm_sd"])
    for values in (adata.layers["eelm"] + noise, TRUTH):
        adata.X = values
        again = run(adata)
        assert_array_equal(again.layers["eelm"], adata.X)
        assert_array_equal(again.layers["eelm_mask"], GAPS)


def test_samples_outside_mask_obs_come_back_as_they_were(run):
    adata = ad.AnnData(np.vstack([np.nan_to_num(X[:2] / 9), np.nan_to_num(X)]))
    adata.X[0, 0], adata.obs["use"] = np.nan, ["no", "FALSE"] + ["Yes"] * 12
    adata.obs["plate"] = [None] * 2 + ["a"] * 12
    result = run(adata, mask_obs="use", missing_values=0, batch_key="plate")
    assert_array_equal(result.layers["eelm"][:2], adata.X[:2])
    np.testing.assert_allclose(result.layers["eelm"][2:], filled(X), rtol=1e-6)
    assert_array_equal(result.obs["eelm_n_filled"], [0, 0, *GAPS.sum(axis=1)])
    assert not result.layers["eelm_mask"][:2].any()


def test_a_replaced_mask_is_set_aside_while_a_layer_needs_it(run):
    adata = imputed(X.copy())
    adata.layers["log"], adata.X = np.log(adata.layers["eelm"]), expression(12, 120, seed=9)
    again = run(adata)
    assert_array_equal(slots.filled_in(again, "log"), GAPS)
    assert not slots.filled_in(again, "eelm").any()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: (x - x.mean(axis=0)) / x.std(axis=0),
        lambda x: x - np.linalg.svd(x)[0][:, :4] @ np.linalg.svd(x)[0][:, :4].T @ x,
        lambda x: np.sort(x, axis=1).mean(axis=0)[x.argsort(axis=1).argsort(axis=1)],
        lambda x: -(2**x),
        lambda x: x - 1.8 * GAPS,
        lambda x: np.where(GAPS, 0, x),
    ],
    ids=["scaled", "factors removed", "quantiles", "negated", "fills shifted", "fills zeroed"],
)
def test_no_transform_makes_a_measurement(change):
    assert_array_equal(slots.filled_in(with_x(change), None), GAPS)


def test_rounding_the_fills_of_counts_makes_no_measurement():
    adata = imputed(np.round(X * 3))
    adata.X = np.round(adata.layers["eelm"])
    assert_array_equal(slots.filled_in(adata, None), GAPS)


def test_the_fills_of_an_earlier_run_make_no_measurement():
    adata = with_x(np.copy)
    eb.pp.eelm_impute(adata, method="paper", n_models=5)
    for each in (adata, ad.concat([adata[:5], adata[5:]])):
        assert_array_equal(slots.filled_in(each, None), GAPS)


def test_a_measurement_written_through_an_alias_is_not_overwritten():
    adata = with_x(lambda layer: layer)
    adata.layers["eelm"][GAPS] = adata.X[GAPS] = TRUTH[GAPS]
    for _ in range(2):
        eb.pp.eelm_impute(adata)
        assert_array_equal(adata.layers["eelm"], TRUTH)


def test_the_default_matrix_is_the_newer_one():
    adata = imputed(X.copy())
    assert slots.default_layer(adata) == "eelm"
    assert slots.default_layer(with_x(np.log)) is None
    assert slots.default_layer(with_x(lambda _: np.where(np.arange(120) < 60, TRUTH, X))) is None
    assert (
        slots.default_layer(ad.concat([adata, ad.AnnData(X)], join="outer", index_unique="-"))
        is None
    )
    for name, expected in (("eelm", "eelm"), ("X", None)):
        changed = adata[2:, 10:].copy()
        (changed.X if name == "X" else changed.layers[name])[::2, :50] += 5
        assert slots.default_layer(changed) == expected
        with pytest.raises(ValueError, match="layer='X' or layer='eelm'"):
            slots.default_layer(ad.concat([changed]))


def test_the_batch_key_outlives_concat():
    adata = ad.AnnData(X, obs={"plate": list("ab") * 6})
    eb.pp.eelm_impute(adata, batch_key="plate")
    both = ad.concat([adata[:5], adata[5:]])
    assert slots.imputation_batch_key(both, "eelm") == "plate"
    del both.obs["plate"]
    with pytest.raises(ValueError, match=r"'plate'.*batch_key=False"):
        slots.imputation_batch_key(both, "eelm")
    eb.pp.eelm_impute(both)
    assert slots.imputation_batch_key(both, "eelm") is None


def test_a_mask_is_no_data_and_the_users_mask_is_not_ours():
    adata = imputed(X.copy())
    adata.layers["qc_mask"] = ~GAPS
    assert slots.imputation_keys(adata) == ["eelm"]
    with pytest.raises(ValueError, match="holds no data"):
        eb.pp.eelm_impute(adata, layer="eelm_sd", key_added="other")


def test_values_that_were_kept_are_not_overwritten_after_concat_and_a_table(tmp_path):
    adata = with_x(lambda _: np.log(TRUTH))
    eb.pp.eelm_impute(adata)
    eb.io.write(ad.concat([adata[:5], adata[5:]]), tmp_path / "t.csv", quiet=True)
    again = eb.io.read(tmp_path / "t.csv", quiet=True)
    eb.pp.eelm_impute(again)
    assert_array_equal(again.layers["eelm"], np.log(TRUTH))


def test_the_test_keeps_the_imputations_batches_after_concat():
    plate = np.arange(12) // 6
    group = np.where([1, 1, 1, 1, 1, 0, 1, 0, 0, 0, 0, 0], "a", "b")
    x = X + np.outer(plate, np.random.default_rng(0).normal(0, 3, 120))
    adata = ad.AnnData(x, obs={"plate": plate.astype(str), "group": group})
    eb.pp.eelm_impute(adata, batch_key="plate")
    found, expected, without = (
        eb.tl.differential_test(each, "group", **options)["pvalue"]
        for each, options in (
            (ad.concat([adata[:5], adata[5:]]), {}),
            (adata, {"batch_key": "plate"}),
            (adata, {"batch_key": False}),
        )
    )
    np.testing.assert_allclose(found, expected)
    assert (without < 0.05).sum() > 3 * (found < 0.05).sum()


def through_raw(adata):
    adata.raw = adata
    return adata.raw.to_adata()


def without_layers(adata):
    return ad.AnnData(adata.X, adata.obs)


@pytest.mark.parametrize("lose", [through_raw, without_layers, lambda a: through_raw(a)[:8, ::2]])
@pytest.mark.parametrize(
    "tool",
    [
        lambda adata, _: eb.tl.differential_test(adata, "group"),
        lambda adata, _: eb.tl.aslfn_classify(adata, "group"),
        lambda adata, _: eb.pp.eelm_impute(adata),
        lambda adata, _: eb.pp.filter_missing(adata),
        lambda adata, folder: eb.io.write(adata, folder / "t.csv"),
    ],
)
def test_fills_that_lost_their_mask_stop_every_tool(lose, tool, tmp_path):
    adata = with_x(np.log)
    adata.obs["group"] = list("ab") * 6
    with pytest.raises(ValueError, match=r"'eelm_mask' is gone.*delete that column from obs"):
        tool(lose(adata).copy(), tmp_path)


@pytest.mark.parametrize("x", [X, np.nan_to_num(X)], ids=["NaN", "0"])
def test_the_unfilled_matrix_needs_no_mask(x):
    adata = through_raw(imputed(x.copy(), missing_values=0))
    assert_array_equal(slots.measured_matrix(adata, None), x)
    assert_array_equal(slots.measured_matrix(adata[:6, :60], None), x[:6, :60])


def test_the_user_can_declare_fills_measured():
    deleted, lost = with_x(np.copy), through_raw(with_x(np.copy))
    del deleted.layers["eelm_mask"], lost.obs["eelm_n_filled"], lost.var["eelm_n_filled"]
    for adata in deleted, lost:
        assert not np.isnan(slots.measured_matrix(adata, None)).any()


@pytest.mark.parametrize(
    "options", [{"mask_obs": np.arange(12) > 1}, {"mask_var": np.arange(120) > 30}]
)
@pytest.mark.parametrize("lose", [through_raw, without_layers])
def test_gaps_that_were_not_filled_hide_no_lost_mask(options, lose):
    with pytest.raises(ValueError, match="is gone"):
        slots.measured_matrix(lose(with_x(np.copy, **options)), None)


def test_fills_that_came_from_a_table_are_missed_too(tmp_path):
    eb.io.write(imputed(X.copy()), tmp_path / "t.csv", quiet=True)
    with pytest.raises(ValueError, match="is gone"):
        slots.measured_matrix(through_raw(eb.io.read(tmp_path / "t.csv", quiet=True)), None)
