"""Starting workers: local threads or processes, or a Dask cluster."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from hmmdt.support.errors import refuse
from hmmdt.support.workers import Chunk, Result, Workers, results_in_order

WAITING_PER_JOB = 3  # chunks submitted ahead for each worker; their results hold memory
CHUNKS_IN_A_ROUND = 10  # chunks for each thread in one round of `Forks._in_threads`
LEAST_TO_FORK = 0.5  # seconds of work; with less, starting processes costs more than it saves


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block is over.

    A pool that is interrupted while it starts or stops its workers can never be stopped, and
    Python discards an interrupt that comes during a fork.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    interrupts = []
    signal.signal(signal.SIGINT, lambda *received: interrupts.append(received))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for received in interrupts:
            signal.raise_signal(received[0])


def _in_order(
    pool: Executor, jobs: int, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
) -> Iterator[Result]:
    """Yield `function(chunk)` for each chunk in order, and then shut the pool down."""

    def submit(chunk: Chunk) -> Future[Result]:
        with _uninterrupted():
            return pool.submit(function, chunk)

    try:
        yield from results_in_order(map(submit, chunks), WAITING_PER_JOB * jobs)
    finally:
        with _uninterrupted():
            pool.shutdown(cancel_futures=True)


class Threads(Workers):
    """Workers that are threads. They run in parallel because the kernels release the GIL."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs

    def for_python(self) -> Workers:
        """Return forked processes, because Python code holds the GIL."""
        return Forks(self._jobs)

    def _results(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        return _in_order(ThreadPoolExecutor(self._jobs), self._jobs, function, chunks)


_inherited: dict[str, Any] = {}  # in a forked process: its function, and all the chunks


def _start_fork(function: Callable[[Any], Any], chunks: Sequence[Any]) -> None:
    """Set up a forked worker: keep its work, ignore Ctrl-C, and exit when the parent does."""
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
    """Return whether forking is safe: on Linux, with no other thread that may hold a lock.

    A daemon process cannot fork workers either.
    """
    from multiprocessing import current_process

    is_alone = threading.active_count() == 1 and not current_process().daemon
    return sys.platform == "linux" and is_alone


class Forks(Threads):
    """Workers that are forked copies of this process, so they start with its model and code.

    Threads do the work instead where forking is unsafe, or where there is too little work to repay
    its cost.
    """

    def _results(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        # The first chunks run here, so that the kernels are loaded once, before any fork.
        first, rest, began = chunks[: self._jobs], chunks[self._jobs :], time.perf_counter()
        first_results = list(self._in_threads(function, first))
        seconds_left = (time.perf_counter() - began) * len(rest) / self._jobs
        yield from first_results
        if seconds_left < LEAST_TO_FORK or not _can_fork():
            yield from self._in_threads(function, rest)
            return

        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        pool = ProcessPoolExecutor(self._jobs, get_context("fork"), _start_fork, (function, rest))
        try:
            yield from _in_order(pool, self._jobs, _work_in_fork, range(len(rest)))
        except BrokenExecutor:
            raise OSError("A worker process was killed, perhaps for lack of memory") from None

    def _in_threads(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        """Yield the results in rounds, so that no thread is working while the caller has one.

        A working thread limits BLAS to one thread, and that would slow the caller's own NumPy.
        """
        size = CHUNKS_IN_A_ROUND * self._jobs
        for start in range(0, len(chunks), size):
            yield from list(super()._results(function, chunks[start : start + size]))


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def start_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """Yield workers: the Dask cluster at `scheduler` if it is given, or else `jobs` threads.

    By default there is one thread for each usable core.
    """
    if jobs is not None and jobs < 1:
        raise refuse("jobs", f"is {jobs}", "Give 1 or more, or leave it out to use every core")
    jobs = jobs or usable_cores()
    # Allocate and free 31 MiB. Once glibc has freed a block this large, it keeps smaller ones for
    # reuse, which saves the threads many page faults.
    np.empty(31 * 2**20, np.uint8)
    if scheduler:
        try:
            from hmmdt.support.cluster import connect
        except ImportError:
            raise refuse(
                "--scheduler", "needs Dask", "Run: pip install 'dask[distributed]'"
            ) from None
        with connect(scheduler) as cluster:
            yield cluster
    else:
        yield Workers() if jobs == 1 else Threads(jobs)
