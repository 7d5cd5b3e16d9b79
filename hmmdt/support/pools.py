"""Starting workers: threads or processes on this machine, or a Dask cluster."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from hmmdt.support.errors import refuse
from hmmdt.support.workers import Chunk, Result, Workers, results_in_order

WAITING_PER_JOB = 3  # results
FEWEST_TO_FORK = 20  # chunks; with fewer, starting processes costs more than it saves


def _in_order(
    pool: Executor, jobs: int, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
) -> Iterator[Result]:
    """The function of each chunk. The pool is shut down afterwards."""
    try:
        futures = (pool.submit(function, chunk) for chunk in chunks)
        yield from results_in_order(futures, WAITING_PER_JOB * jobs)
    finally:
        pool.shutdown(cancel_futures=True)


class Threads(Workers):
    """Threads run in parallel, because the kernels release the GIL."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs

    def for_python(self) -> Workers:
        """Python code holds the GIL, so it needs processes."""
        return Forks(self._jobs)

    def _results(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        return _in_order(ThreadPoolExecutor(self._jobs), self._jobs, function, chunks)


_inherited: dict[str, Any] = {}  # in a forked process: its function, and all the chunks


def _start_fork(function: Callable[[Any], Any], chunks: Sequence[Any]) -> None:
    from multiprocessing import parent_process

    def end_with_parent() -> None:  # an orphan would keep the output folder locked
        parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    _inherited.update(function=function, chunks=chunks)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it
    threading.Thread(target=end_with_parent, daemon=True).start()


def _work_in_fork(number: int) -> Any:
    return _inherited["function"](_inherited["chunks"][number])


def _can_fork() -> bool:
    """It is safe only on Linux, and only while no other thread may hold a lock."""
    from multiprocessing import current_process

    is_alone = threading.active_count() == 1 and not current_process().daemon
    return sys.platform == "linux" and is_alone


class Forks(Threads):
    """Copies of this process, where that is safe and pays. They start with its model and code."""

    def _results(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        first = self._jobs if len(chunks) >= FEWEST_TO_FORK + self._jobs else len(chunks)
        yield from super()._results(function, chunks[:first])  # this loads the kernels, once
        rest = chunks[first:]
        if not (rest and _can_fork()):
            yield from super()._results(function, rest)
            return

        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        pool = ProcessPoolExecutor(self._jobs, get_context("fork"), _start_fork, (function, rest))
        try:
            yield from _in_order(pool, self._jobs, _work_in_fork, range(len(rest)))
        except BrokenExecutor:
            raise OSError("A worker process was killed, perhaps for lack of memory") from None


class _OneBlasThread:
    """Holds BLAS to one thread while anyone is inside, as its sums depend on their number.

    The limit belongs to the process, so the last caller to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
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
        else:
            yield Workers() if jobs == 1 else Threads(jobs)
