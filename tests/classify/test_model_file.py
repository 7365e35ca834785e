import json
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pytest
from reference.aslfn import study

import eelm_bio as eb
from eelm_bio._core.classify.model import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def trained():
    adata = study()
    adata.var_names = ["TNF-\N{GREEK SMALL LETTER ALPHA}/1", *adata.var_names[1:]]
    return eb.tl.aslfn_classify(adata, "label", cv=2, copy=True)


@pytest.fixture
def path(trained, tmp_path):
    eb.io.save_model(trained, tmp_path / "model.h5")
    return tmp_path / "model.h5"


def test_round_trip(trained, path):
    for name, value in eb.io.load_model(path).to_arrays().items():
        assert np.array_equal(value, trained.uns["aslfn"]["model"][name])


@pytest.mark.filterwarnings("ignore:No feature passes")
def test_a_model_without_nodes_or_components(tmp_path):
    adata = study((2, 2), 10)
    eb.tl.aslfn_classify(adata, "label")
    eb.io.save_model(adata, tmp_path / "model.h5")
    model = eb.io.load_model(tmp_path / "model.h5")
    assert model.node_bias.size == model.loadings.size == 0
    assert eb.tl.aslfn_predict(adata, model, copy=True).obs["aslfn"].tolist() == list("AABB")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_still_gives_its_answers(version):
    saved = json.loads((FIXTURES / f"model_v{version}.json").read_text())
    new = ad.AnnData(np.array(saved["x"], dtype=float))
    new.var_names = saved["features"]
    eb.tl.aslfn_predict(new, FIXTURES / f"model_v{version}.h5")
    assert new.obsm["aslfn_proba"] == pytest.approx(np.array(saved["proba"]), abs=1e-6)
    typicality = saved.get("typicality", [np.nan] * new.n_obs)
    assert new.obs["aslfn_typicality"].tolist() == pytest.approx(typicality, abs=1e-5, nan_ok=True)


def test_the_file_holds_plain_arrays_and_no_sample(trained, path):
    with h5py.File(path) as file:
        arrays = [item[()] for item in file.values()] + list(file.attrs.values())
    for array in map(np.asarray, arrays):
        assert array.dtype.kind in "Sbif"
        assert trained.n_obs not in array.shape
        assert b"patient" not in array.tobytes()
        assert array.dtype.kind != "f" or not np.isin(array, trained.X).any()


def test_a_newer_file(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match="Upgrade eelm-bio"):
        eb.io.load_model(path)


def test_foreign_and_absent_files(trained, tmp_path):
    trained.write_h5ad(tmp_path / "data.h5ad")
    (tmp_path / "text.h5").write_text("gene,value")
    for name in ("data.h5ad", "text.h5"):
        with pytest.raises(ValueError, match="not an eelm-bio model"):
            eb.io.load_model(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="no model file"):
        eb.io.load_model(tmp_path / "absent.h5")


def test_damage_never_changes_the_model_unnoticed(path):
    whole, expected = path.read_bytes(), eb.io.load_model(path).to_arrays()
    flipped = [
        whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :]
        for place in range(20, len(whole), len(whole) // 40)
    ]
    errors = []
    for damaged in [whole[: len(whole) // 2], *flipped]:
        path.write_bytes(damaged)
        try:
            found = eb.io.load_model(path).to_arrays()
        except ValueError as error:
            errors.append(str(error))
        else:
            assert all(np.array_equal(found[name], expected[name]) for name in expected)
    assert len(errors) > 20
    assert all("is damaged" in error for error in errors)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("mean", None),
        ("gain", lambda a: a[1:]),
        ("node_inputs", lambda a: a + 1000),
        ("intercept", lambda a: a * np.nan),
        ("priors", lambda a: h5py.SoftLink("/intercept")),
    ],
)
def test_arrays_that_do_not_fit(path, name, change):
    with h5py.File(path, "r+") as file:
        old = file.pop(name)[()]
        if change:
            file[name] = change(old)
    with pytest.raises(ValueError, match=f"damaged: '{name}'"):
        eb.io.load_model(path)


def test_a_failed_save_keeps_the_old_file(trained, path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left")

    before = path.read_bytes()
    monkeypatch.setattr(h5py.File, "create_dataset", full_disk)
    with pytest.raises(OSError, match="No space"):
        eb.io.save_model(trained, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_data_file_is_not_overwritten(trained, tmp_path):
    with pytest.raises(ValueError, match="data file"):
        eb.io.save_model(trained, tmp_path / "data.h5ad")
