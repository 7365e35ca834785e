"""Threads, processes, interruption and progress."""

import multiprocessing
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from anndata import AnnData
from reference.matrices import expression, filled, with_gaps
from threadpoolctl import threadpool_info

import eelm_bio as eb
from eelm_bio._core import simd
from eelm_bio._core.impute import job
from eelm_bio._core.impute.kernels.kernel_ridge import Dual
from eelm_bio._core.impute.kernels.paper import PairwisePearson
from eelm_bio._runtime import progress as _progress

X = with_gaps(expression(20, 5000))


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_threads_change_nothing(method):
    x = X[:, : 600 if method == "paper" else None]
    expected, state, blas = filled(x, method=method), np.random.get_state(), threadpool_info()  # noqa: NPY002
    with ThreadPoolExecutor(3) as pool:
        for values in pool.map(lambda n_jobs: filled(x, method=method, n_jobs=n_jobs), (1, 3, -1)):
            np.testing.assert_array_equal(values, expected)
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002
    assert threadpool_info() == blas
    assert (filled(x, method=method, rng=1) != expected).any()


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize(
    "start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods()))
)
def test_a_child_process_gives_the_same_values(start):
    expected = filled(X)
    with multiprocessing.get_context(start).Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(filled, (X,)).get(120), expected)


@pytest.mark.parametrize("pool_size", [2**15, 2000])
def test_ctrl_c_stops_the_work_and_changes_nothing(pool_size, monkeypatch):
    calls, predict = [], Dual.__call__

    def counted(*args, **options):
        calls.append(1)
        if len(calls) == interrupt_at:
            signal.raise_signal(signal.SIGINT)
        return predict(*args, **options)

    monkeypatch.setattr(Dual, "__call__", counted)
    monkeypatch.setattr(job, "MAX_POOL_FEATURES", pool_size)
    # Enough blocks that those which have begun at the interrupt are a small part of them.
    adata, interrupt_at = AnnData(with_gaps(expression(100, 18000))), None
    eb.pp.eelm_impute(adata, copy=True, n_jobs=2)
    whole, interrupt_at = len(calls), 3
    calls.clear()
    with pytest.raises(KeyboardInterrupt):
        eb.pp.eelm_impute(adata, n_jobs=2)
    assert len(calls) < whole / 2
    assert "eelm" not in adata.layers
    assert not adata.uns


def test_progress_shows_on_long_work_only(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "PATIENCE_SECONDS", 1e9)
    filled(X)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(_progress, "PATIENCE_SECONDS", 0)
    filled(X)
    assert "left" in capsys.readouterr().err


ON_ANOTHER_PROCESSOR = """
import pickle, sys
from pathlib import Path
from unittest.mock import patch

# LLVM lowers vectors of either width to whatever this processor has.
with patch("numba.config.CPU_FEATURES", sys.argv[1]):
    from eelm_bio._core import simd
jobs = pickle.loads(Path("jobs").read_bytes())
found = [(imputer.transform(new), imputer.fit_transform(x)) for imputer, x, new in jobs]
Path("found").write_bytes(pickle.dumps((simd.LANES, found)))
"""


def test_the_other_vector_width_gives_the_same_values_from_a_pickle_too(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    cases = [("auto", X[:, :700]), ("auto", with_gaps(expression(530, 20))), ("paper", X[:, :50])]
    jobs = [(eb.EELMImputer(method=method).fit(x[3:]), x[3:], x[:3]) for method, x in cases]
    (tmp_path / "jobs").write_bytes(pickle.dumps(jobs))
    features = "+avx512f" if simd.LANES == 8 else ""
    subprocess.run([sys.executable, "-c", ON_ANOTHER_PROCESSOR, features], cwd=tmp_path, check=True)
    lanes, found = pickle.loads((tmp_path / "found").read_bytes())
    assert {lanes, simd.LANES} == {8, 16}
    for (imputer, x, new), (transformed, fitted) in zip(jobs, found, strict=True):
        np.testing.assert_allclose(transformed, imputer.transform(new), atol=0.02)
        np.testing.assert_allclose(fitted, imputer.fit_transform(x), atol=0.02)


def test_larger_ensembles_come_in_smaller_blocks(monkeypatch):
    """Ctrl-C waits for a block."""
    sizes, nearest = [], PairwisePearson.nearest

    def counted(self, features, *args, **options):
        sizes.append(len(features))
        return nearest(self, features, *args, **options)

    monkeypatch.setattr(PairwisePearson, "nearest", counted)
    filled(X[:, :60], method="paper", n_models=5000)
    assert max(sizes) <= 10
