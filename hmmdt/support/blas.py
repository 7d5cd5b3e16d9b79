"""Holding NumPy's matrix products to one thread while hmmdt is at work.

hmmdt shares work among threads of its own. BLAS's threads would compete with them, spin while they
wait on a busy machine, and make each sum depend on how many of them there are.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

_lock = threading.Lock()
_callers = 0
_limits: Any = None


@lru_cache(maxsize=1)
def _libraries(module_count: int) -> Any:
    """Find the loaded BLAS libraries. That takes milliseconds, and only an import adds one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread within a block, or within a function that this decorates.

    The limit belongs to the whole process, so the last caller to leave lifts it. A generator must
    not yield while it holds the limit, since the user's own code would then run under it.
    """
    global _callers, _limits
    with _lock:
        if not _callers:
            _limits = _libraries(len(sys.modules)).limit(limits=1)
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limits.restore_original_limits()
