"""Starting workers: threads or processes on this machine, or a Dask cluster."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from hmmdt.support.errors import refuse
from hmmdt.support.workers import Chunk, Result, Workers, results_in_order

WAITING_PER_JOB = 3  # results
CHUNKS_IN_A_ROUND = 10  # for each thread
FEWEST_TO_FORK = 20  # chunks; with fewer, starting processes costs more than it saves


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
    """Yield the function of each chunk, and shut the pool down afterwards."""

    def submit(chunk: Chunk) -> Future[Result]:
        with _uninterrupted():
            return pool.submit(function, chunk)

    try:
        yield from results_in_order(map(submit, chunks), WAITING_PER_JOB * jobs)
    finally:
        with _uninterrupted():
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
        is_large = len(chunks) >= FEWEST_TO_FORK + self._jobs
        first = self._jobs if is_large else len(chunks)
        yield from self._in_threads(function, chunks[:first])  # this loads the kernels, once
        rest = chunks[first:]
        if not (rest and _can_fork()):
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
        """Work in rounds, so that no thread is at work while the caller has a result in hand.

        A working thread holds BLAS to one thread, and that would slow the caller's own NumPy.
        """
        size = CHUNKS_IN_A_ROUND * self._jobs
        for start in range(0, len(chunks), size):
            yield from list(super()._results(function, chunks[start : start + size]))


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
