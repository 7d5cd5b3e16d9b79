"""Limiting NumPy's matrix products (BLAS) to one thread while hmmdt is running.

hmmdt shares work among its own threads. BLAS's threads would compete with them, spin while they
wait on a busy machine, and make each sum depend on the number of threads.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

_lock = threading.Lock()
_callers = 0  # how many are inside `one_blas_thread` now
_original_counts: list[tuple[Any, int]] = []  # each library, and the threads that it had


@lru_cache(maxsize=1)
def _libraries(module_count: int) -> list[Any]:
    """Return the loaded BLAS libraries.

    Finding them takes milliseconds, so the result is cached. Only an import can add a library, so
    `module_count` serves as the cache key.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, count: int) -> None:
    """Set a library's thread count, from any thread.

    By itself, threadpoolctl would obey only the first thread that asks.
    """
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread within a block, or within a function that this decorates.

    The limit belongs to the whole process, so the last caller to leave lifts it. A generator must
    not yield while it holds the limit, since the user's own code would then run under it.
    """
    global _callers
    with _lock:
        if not _callers:
            for library in _libraries(len(sys.modules)):
                if (count := library.num_threads) > 1:
                    _original_counts.append((library, count))
                    _set_threads(library, 1)
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            while _original_counts and not _callers:
                _set_threads(*_original_counts.pop())
