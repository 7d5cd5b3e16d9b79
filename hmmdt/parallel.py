"""Map, then reduce in a fixed order.

Work is a pure function of (shared, chunk). Chunks never depend on the number of workers, and
results are added from left to right, so neither does any result.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from operator import iadd
from typing import TypeVar

import numpy as np

from hmmdt.errors import refuse
from hmmdt.progress import track

Shared = TypeVar("Shared")
Chunk = TypeVar("Chunk")
Result = TypeVar("Result")


class Workers:
    """Does the work in the calling thread. Subclasses spread it out."""

    def map(
        self,
        function: Callable[[Shared, Chunk], Result],
        shared: Shared,
        chunks: Sequence[Chunk],
        task: str = "",
    ) -> Iterator[Result]:
        results = self._results(function, shared, chunks)
        return track(results, task, len(chunks)) if task else results

    def sum(
        self,
        function: Callable[[Shared, Chunk], Result],
        shared: Shared,
        chunks: Sequence[Chunk],
        task: str = "",
    ) -> Result:
        return reduce(iadd, self.map(function, shared, chunks, task))

    def _results(
        self, function: Callable[[Shared, Chunk], Result], shared: Shared, chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        return (function(shared, chunk) for chunk in chunks)


class Threads(Workers):
    def __init__(self, pool: ThreadPoolExecutor, jobs: int) -> None:
        self._pool, self._jobs = pool, jobs

    def _results(
        self, function: Callable[[Shared, Chunk], Result], shared: Shared, chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        running: deque[Future[Result]] = deque()
        for chunk in chunks:
            running.append(self._pool.submit(function, shared, chunk))
            if len(running) > 3 * self._jobs:  # results that wait their turn hold memory
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def start_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """`jobs` threads, by default one for each usable core, or the Dask cluster at `scheduler`."""
    from threadpoolctl import threadpool_limits

    jobs = jobs or usable_cores()
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise threads
    # spend a sixth of their time on page faults.
    np.empty(31 * 2**20, np.uint8)
    with threadpool_limits(1):
        if scheduler:
            try:
                from hmmdt.cluster import connect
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
