"""What the numbers are follows from their bulk, in any unit and however they are stored."""

import anndata as ad
import dask.array as da
import h5py
import numpy as np
import pytest
from reference.studies import random_study
from scipy import sparse

import eelm_bio as eb
from eelm_bio._core.values import ValueType
from eelm_bio._slots.values import declare, value_type_of

seeds = pytest.mark.parametrize("seed", range(5))


def verdict(x, **options):
    found = ValueType.of(x, quiet=True, **options)
    return found.scale, found.markers, found.doubt


def counts(seed, n_samples, n_features, log_mean):
    rng = np.random.default_rng(seed)
    means = np.outer(rng.lognormal(0, 0.3, n_samples), rng.lognormal(log_mean, 2, n_features))
    return rng.negative_binomial(5, 5 / (5 + means)).astype(float)


def betas(seed):
    rng = np.random.default_rng(seed)
    means = rng.beta(0.4, 0.4, 1000).clip(0.02, 0.98)
    return rng.beta(30 * means, 30 * (1 - means), (12, 1000))


def ratios(seed, sd):
    return np.exp2(np.random.default_rng(seed).normal(0, sd, (10, 1000)))


@seeds
def test_intensities_in_any_unit_are_logged_or_asked_about(seed):
    raw = np.exp2(random_study(seed).X)
    for unit in 10.0 ** np.arange(-14, 6):
        scale, _, doubt = verdict(raw * unit)
        assert scale == "log" or (doubt == "scale" and np.nanmax(raw * unit) < 10)
        scale, markers, doubt = verdict(np.nan_to_num(raw * unit))
        assert (scale, markers) == ("log", (0,)) or doubt


@seeds
def test_logs_in_any_base_stay_as_they_are(seed):
    for logs in (random_study(seed).X * np.log(2) / np.log(base) for base in (2, np.e, 10)):
        assert verdict(logs) == verdict(logs - np.nanmean(logs)) == ("linear", (), "")
        assert verdict(np.nan_to_num(logs).round(1)) == ("linear", (0,), "")


@seeds
@pytest.mark.parametrize("shape", [(6, 5000, 3), (60, 500, -1)], ids=["bulk", "single cells"])
def test_the_zeros_of_counts_are_values_also_when_scaled_or_logged(seed, shape):
    raw = counts(seed, *shape)
    per_million = raw / raw.sum(axis=1, keepdims=True) * 1e6
    assert verdict(raw) == verdict(per_million) == verdict(per_million / 1e6) == ("counts", (), "")
    per_length = raw / np.random.default_rng(seed).lognormal(0, 0.7, raw.shape[1])
    tpm = (per_length / per_length.sum(axis=1, keepdims=True) * 1e6).astype(np.float32)
    assert (verdict(tpm), verdict(np.log2(tpm + 1))) == (("counts", (), ""), ("linear", (), ""))
    for x in raw, per_million, per_million / 100:
        assert verdict(np.log1p(x)) == verdict(np.log2(x + 1).round(2)) == ("linear", (), "")


@seeds
def test_ratios_and_beta_values(seed):
    assert verdict(ratios(seed, 0.2)) == verdict(ratios(seed, 1.5)) == ("log", (), "")
    assert verdict(1.6 * ratios(seed, 0.2))[2] == verdict(ratios(seed, 0.2) / 10)[2] == "scale"
    assert verdict(betas(seed)) == verdict(betas(seed).round(2)) == ("proportions", (), "")


@seeds
@pytest.mark.parametrize("stray", [-0.3, 0.001, 1.0001, 1.5, 250.5, 1e12])
def test_one_stray_cell_changes_nothing(seed, stray):
    logs = np.nan_to_num(random_study(seed).X)
    for x in logs, np.exp2(logs) - 1, betas(seed), ratios(seed, 0.3), counts(seed, 6, 2000, 3):
        before = verdict(x)
        x[0, 0] = stray
        assert verdict(x) == before


@pytest.mark.parametrize(
    ("marker", "log"), [(-999, 1), (9999, 1), (-1, 1), (-1, 0), (1, 0), (0, 0)]
)
def test_a_marker_is_found_however_rare_and_however_the_matrix_is_stored(marker, log, tmp_path):
    x = random_study(0, 9000).X
    x = x if log else np.exp2(x)
    x[3, 4321] = marker
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", data=x, chunks=(5, 500))
        for form in x, sparse.csr_matrix(x), sparse.csc_matrix(x), da.from_array(x, 7000), stored:
            assert verdict(form) == ("linear" if log else "log", (marker,), "")
    with pytest.warns(UserWarning, match=f"exactly {marker} .* missing_values={marker}"):
        ValueType.of(x)
    assert verdict(x, missing_values=[])[1] == ()


def test_scores_and_genotypes_have_no_markers():
    levels = np.random.default_rng(0).integers(0, 3, (30, 200)).astype(float)
    for x in levels, levels - 1, levels + 1, 2 * levels:
        assert verdict(x) == ("linear", (), "")


def test_zeros_among_small_values_are_asked_about_and_both_answers_work():
    adata = random_study(0)
    expected = eb.tl.differential_test(adata, "group")["effect"]
    adata.X = np.nan_to_num(np.exp2(adata.X) / 1e6)
    for tool in eb.pp.normalize_samples, eb.pp.filter_missing, eb.pp.eelm_impute:
        with pytest.raises(ValueError, match=r"scale='counts'.*missing_values=0"):
            tool(adata)
    with pytest.raises(ValueError, match=r"scale='counts'.*missing_values=0"):
        eb.tl.differential_test(adata, "group")
    as_gaps = eb.tl.differential_test(adata, "group", missing_values=0)
    np.testing.assert_allclose(as_gaps["effect"], expected, atol=1e-5)
    as_values = eb.tl.differential_test(adata, "group", scale="counts")
    assert (as_values["n_group"] + as_values["n_reference"] == adata.n_obs).all()


def test_a_record_settles_a_doubt_until_the_values_change():
    adata = ad.AnnData(np.exp2(random_study(0).X) / 1e6)
    assert not declare(adata, "proportions")
    assert declare(adata, "log")
    adata.X = np.nan_to_num(adata.X) * 1.3
    found = value_type_of(adata, None, quiet=True)
    assert (found.scale, found.markers, found.doubt) == ("log", (0,), "")
    adata.X = np.log2(1e6 * adata.X + 1)
    assert value_type_of(adata, None, quiet=True).scale == "linear"
    assert not declare(adata, "log")


@pytest.mark.filterwarnings("ignore:.*(taken as gaps|no value)")
@pytest.mark.parametrize("tool", [eb.pp.eelm_impute, eb.pp.normalize_samples, eb.pp.filter_missing])
def test_a_record_says_nothing_of_other_layers_or_of_transformed_values(tool):
    raw = np.nan_to_num(np.exp2(random_study(0).X))
    raw, reads = raw[:12, :1000], counts(0, 12, 1000, 2)
    small = ratios(0, 0.3) * np.exp2(np.random.default_rng(1).normal(1, 1.5, 1000))
    small = np.r_[small, small[:2] * 1.1]
    m_values = np.log2(betas(0) / (1 - betas(0)))
    for first, then in (raw, reads), (reads, raw), (m_values, betas(0)), (small, np.log1p(small)):
        adata = ad.AnnData(first.copy(), layers={"then": then})
        tool(adata)
        found = value_type_of(adata, "then", quiet=True)
        assert (found.scale, found.markers, found.doubt) == verdict(adata.layers["then"])


def test_only_the_markers_of_a_fill_are_remembered(tmp_path):
    adata = random_study(0)
    adata.X = np.nan_to_num(adata.X, nan=21)
    eb.pp.filter_missing(adata, missing_values=21)
    eb.pp.normalize_samples(adata, missing_values=21)
    assert value_type_of(adata, None).markers == ()
    eb.pp.eelm_impute(adata, missing_values=[21, 0])
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")
    assert value_type_of(adata, None).markers == (0, 21)
    assert value_type_of(adata, None, scale="counts").markers == (21,)
    adata.X -= np.median(adata.X, axis=0)
    assert value_type_of(adata, None).markers == ()


def test_one_gap_does_not_settle_what_the_zeros_are():
    corrected = np.maximum(
        counts(0, 60, 500, -1) - np.random.default_rng(0).random((60, 500)) / 5, 0
    )
    cells = np.log1p(corrected / corrected.sum(axis=1, keepdims=True) * 1e4)
    for x, scale in (cells, "linear"), (np.nan_to_num(np.exp2(random_study(0).X)) / 1e6, "counts"):
        x[0, 0] = np.nan
        adata = ad.AnnData(x)
        with pytest.raises(ValueError, match=f"scale='{scale}' if they are measurements"):
            eb.pp.eelm_impute(adata)
        eb.pp.eelm_impute(adata, scale=scale)
        assert adata.uns["eelm"]["n_filled"] == 1


def test_a_later_record_is_refused():
    adata = ad.AnnData(np.eye(3), uns={"eelm_values": {"format_version": 2}})
    with pytest.raises(ValueError, match="later release"):
        eb.pp.filter_missing(adata)
