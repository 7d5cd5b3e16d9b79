"""How kernels are compiled, and where the machine code is kept."""

import logging
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from hmmdt.support.files import cache_folder
from hmmdt.support.source import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

NEWEST_TESTED_NUMBA = (0, 68)  # with `quick_cache`

_OPTIONS: dict[str, Any] = {
    # Not `nnan` or `ninf`: minus infinity is how a search says "impossible".
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel_folder() -> Path:
    """One for each installation and state of the kernels.

    Numba itself notices a change in a kernel's own file only, and not in those of its helpers.
    """
    installation = Path(__file__).parent, Path(__file__).stat().st_mtime, sys.version_info[:2]
    stamp = zlib.crc32(repr((installation, numba.__version__)).encode())
    return cache_folder() / f"kernels-{source_digest('kernels')}-{stamp:08x}"


def _cached(function: Function) -> Any:
    """Return the function as Numba compiles it on first use, with the best cache that works."""
    if numba.version_info[:2] <= NEWEST_TESTED_NUMBA:
        with suppress(Exception):  # private names may change even in a patch release
            from hmmdt.kernels.quick_cache import QuickCache

            compiled = numba.njit(nogil=True, **_OPTIONS)(function)
            compiled._cache = QuickCache(function)
            return compiled
    return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, so threads run it in parallel."""
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(kernel_folder())
    try:
        return cast(Function, _cached(function))
    finally:
        numba.config.CACHE_DIR = theirs


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A helper of an inner loop, where a call would cost as much as the work."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    )


class _Announcer(event.Listener):
    """Says once why the first command is slow."""

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        module = compilation.data["dispatcher"].py_func.__module__
        if module.startswith(__package__) and not self.announced:
            self.announced = True
            logging.getLogger(__name__).info("Compiling kernels for this machine (first use only)")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
