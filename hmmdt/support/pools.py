"""Starting workers: threads on this machine, or a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np

from hmmdt.support.errors import refuse
from hmmdt.support.workers import Chunk, Result, Workers

WAITING_PER_THREAD = 3  # results; those that wait their turn hold memory


class Threads(Workers):
    """Threads run in parallel, because the kernels release the GIL."""

    def __init__(self, pool: ThreadPoolExecutor, jobs: int) -> None:
        self._pool = pool
        self._jobs = jobs

    def _results(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        running: deque[Future[Result]] = deque()
        for chunk in chunks:
            running.append(self._pool.submit(function, chunk))
            if len(running) > WAITING_PER_THREAD * self._jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class _OneBlasThread:
    """Holds BLAS to one thread while anyone is inside, as its sums depend on their number.

    The limit belongs to the process, so the last caller to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._callers = 0
        self._limits: Any = None

    def __enter__(self) -> None:
        from threadpoolctl import threadpool_limits

        with self._lock:
            if not self._callers:
                self._limits = threadpool_limits(1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limits.restore_original_limits()


_ONE_BLAS_THREAD = _OneBlasThread()


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def start_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """`jobs` threads, by default one for each usable core, or the Dask cluster at `scheduler`."""
    if jobs is not None and jobs < 1:
        raise refuse("jobs", f"is {jobs}", "Give 1 or more, or leave it out to use every core")
    jobs = jobs or usable_cores()
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise threads
    # spend a sixth of their time on page faults.
    np.empty(31 * 2**20, np.uint8)
    with _ONE_BLAS_THREAD:
        if scheduler:
            try:
                from hmmdt.support.cluster import connect
            except ImportError:
                raise refuse("--scheduler", "needs Dask", "Install hmmdt[dask]") from None
            with connect(scheduler) as cluster:
                yield cluster
        elif jobs == 1:
            yield Workers()
        else:
            pool = ThreadPoolExecutor(jobs)
            try:
                yield Threads(pool, jobs)
            finally:
                pool.shutdown(cancel_futures=True)
