"""The size of a large job's task graphs, counted by a scheduler that runs nothing."""

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split
from reference.matrices import expression, with_gaps

from eelm_bio._core.impute import Options, Request, fit_and_fill, job
from eelm_bio._core.impute.drivers import on_dask, shuffle
from eelm_bio._core.impute.partition import POOL_PER_TARGET, Group
from eelm_bio._core.impute.prepare import MatrixSummary
from eelm_bio._core.provenance import Provenance
from eelm_bio._core.values import ValueType

N, M = 10_000, 850_000
POOL = job.largest_pool(N)


def scattered_groups(*_):
    """The worst case: more groups than usual, and each needs features from everywhere."""
    rng, targets = np.random.default_rng(0), np.arange(0, POOL, POOL_PER_TARGET + 1)
    return [
        Group(np.sort(rng.choice(M, POOL, replace=False)), targets)
        for _ in range(M // len(targets))
    ]


def test_a_methylation_cohort_takes_under_50_000_tasks(monkeypatch):
    request, sizes = Request(Options(), ValueType()), []
    widths = [part.stop - part.start for part in job.feature_blocks(M, POOL)]
    block = np.tile(with_gaps(expression(100, widths[0])).astype(np.float32), (N // 100, 1)).T
    summaries = {w: MatrixSummary.of(block[:w], np.ones(w, bool), 0, request) for w in set(widths)}
    monkeypatch.setattr(on_dask, "Partition", scattered_groups)
    monkeypatch.setattr(on_dask.Plan, "report", lambda *_: {})

    def count(graph, keys, **_):
        graph = graph.__dask_graph__() if hasattr(graph, "__dask_graph__") else graph
        wanted = list(dask.core.flatten(keys))
        sizes.append(len(dask.optimization.cull(dict(graph), wanted)[0]))
        kind = key_split(wanted[0]).strip("_")
        answers = {"summaries": [[summaries[w] for w in widths], *[[]] * len(wanted)]}
        answers["rows"] = [block[:256]]
        found = iter(answers.get(kind, [(None, 0)] * len(wanted)))
        return shaped(keys, found)

    def shaped(keys, values):
        return [shaped(key, values) for key in keys] if isinstance(keys, list) else next(values)

    matrix = da.empty((N, M), dtype=np.float32, chunks=(1000, 10_000))
    with dask.config.set(scheduler=count):
        result, _ = on_dask.fill_lazily(Provenance(matrix, []), request)
        dask.persist(result.values, result.filled, result.sd, optimize_graph=False)
    assert 10_000 < sum(sizes) < 50_000


def test_no_task_moves_much_more_than_its_limit(monkeypatch):
    x = with_gaps(expression(20, 3000))
    monkeypatch.setattr(job, "MAX_POOL_FEATURES", 256)
    monkeypatch.setattr(shuffle, "TASK_BYTES", limit := x.nbytes // 8)
    sizes, join = [], shuffle.joined

    def measured(*parts):
        pieces = join(*parts)
        sizes.append(
            sum(p.values.nbytes for p in pieces if type(getattr(p, "values", 0)) is np.ndarray)
        )
        return pieces

    monkeypatch.setattr(shuffle, "joined", measured)
    result, _ = on_dask.fill_lazily(
        Provenance(da.from_array(x, (7, 200)), []), Request(Options(), ValueType())
    )
    expected = fit_and_fill(x, Request(Options(), ValueType()), 1)[0]
    np.testing.assert_array_equal(result.values.compute(), expected.values)
    assert limit / 2 < max(sizes) <= limit
