"""Run serial kernels on blocks, from threads that last no longer than the call."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from .messages import option
from .progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

ROWS_DEALT = 32  # `Workers.share` deals rows out in runs of this many.
# On fewer cells NumPy's steps are so short that threads lose more in handing over the GIL.
_FEWEST_CELLS = 200_000
_CELLS_PER_SHARE = 4000  # Fewer take a kernel less time than it takes to wake a thread.

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK")


def thread_count(n_jobs: int | None) -> int:
    """`None` and -1 mean every core that this process may use, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            f"{option('n_jobs', n_jobs)} is no number of threads. Leave it out to use all cores."
        )
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, _allowed_cores() + 1 + (n_jobs or -1))


def _allowed_cores() -> int:
    """Within the affinity mask, a container's quota, and what the user or Slurm has asked for."""
    from joblib import cpu_count  # Not at start-up: a command that computes nothing needs none.

    # OpenMP allows a list, whose first number is for the outermost level.
    asked = (os.environ.get(name, "").split(",")[0].strip() for name in _THREAD_VARIABLES)
    return min([cpu_count(), *(int(text) for text in asked if text.isdecimal() and int(text))])


def blocks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


@cache
def _blas(with_scipy: bool) -> ThreadpoolController:
    """SciPy brings a second BLAS, so the libraries are looked for again once it is loaded."""
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """Holds BLAS to one thread until the last of several overlapping calls has ended.

    Some builds keep the limit per thread, so each thread sets its own. Others keep one for the
    process, which only the thread that set it may lift: that is the keeper's job.
    """

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0

    def in_this_thread(self) -> Any:
        """Only while the limit is held."""
        return self._libraries.limit(limits=1)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._libraries = _blas("scipy.linalg" in sys.modules)
                self._keeper, self._kept = ThreadPoolExecutor(1), ExitStack()
                self._keeper.submit(
                    lambda: self._kept.enter_context(self.in_this_thread())
                ).result()
            self._holders += 1
        try:
            with self.in_this_thread():
                yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._keeper.submit(self._kept.close)
                    self._keeper.shutdown()


single_threaded_blas = _BlasLimit()


class Workers:
    """A pool of threads with BLAS held to one thread, so that no result depends on `n_jobs`.

    Keep each item under a second or so: Ctrl-C waits for those that have begun.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.count = thread_count(n_jobs)
        self._ended = threading.Event()

    def serial(self) -> "Workers":
        """For use inside a long item: it maps in the item's thread, and stops when these do."""
        inner = Workers(1)
        inner._ended = self._ended
        return inner

    def outer_and_inner(self, cells: float) -> tuple["Workers", "Workers"]:
        """For the blocks of a job of this size, and for the kernels within them. One is serial."""
        return (self, self.serial()) if cells >= _FEWEST_CELLS else (self.serial(), self)

    def __enter__(self) -> Self:
        self._blas = single_threaded_blas()
        self._blas.__enter__()
        self._ended.clear()
        self._pool = ThreadPoolExecutor(self.count, initializer=single_threaded_blas.in_this_thread)
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        try:
            self._pool.shutdown(cancel_futures=True)
        finally:
            self._blas.__exit__(None, None, None)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        progress: Progress | None = None,
        worth: float | None = None,
    ) -> list[Result]:
        """Results in order. The items together advance `progress` by `worth` (default: 1 each)."""
        items = list(items)
        run: Any = self._pool.map if self.count > 1 and len(items) > 1 else map
        results = []
        for result in run(function, items):
            if self._ended.is_set():
                raise CancelledError
            results.append(result)
            if progress is not None:
                progress.advance(1 if worth is None else worth / len(items))
        return results

    def meanwhile(self, function: Callable[[], Result]) -> Callable[[], Result]:
        """Start `function` in another thread if there is one. The answer waits for its result."""
        return self._pool.submit(function).result if self.count > 1 else function

    def share(
        self, run_kernel: Callable[[NDArray[np.intp]], None], n_rows: int, width: int
    ) -> None:
        """Give each thread its rows for one call of a kernel, and take some in this thread."""
        rows, count = (
            np.arange(n_rows),
            min(self.count, -(-n_rows // ROWS_DEALT), n_rows * width // _CELLS_PER_SHARE),
        )
        shares = (
            [rows[rows // ROWS_DEALT % count == k] for k in range(count)] if count > 1 else [rows]
        )
        others = [self._pool.submit(run_kernel, some) for some in shares[1:]]
        run_kernel(shares[0])
        for other in others:
            other.result()


SERIAL = Workers(1)
