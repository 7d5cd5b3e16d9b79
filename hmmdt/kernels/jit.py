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

NEWEST_TESTED_NUMBA = (0, 68)  # the newest version that `quick_cache` is known to work with

_OPTIONS: dict[str, Any] = {
    # Not `nnan` or `ninf`: minus infinity is how a search says "impossible".
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel_folder() -> Path:
    """Return the cache folder for this installation and this version of the kernels' source.

    Numba itself notices a change only in a kernel's own file, and not in the files of its helpers.
    """
    installation = Path(__file__).parent, Path(__file__).stat().st_mtime, sys.version_info[:2]
    stamp = zlib.crc32(repr((installation, numba.__version__)).encode())
    return cache_folder() / f"kernels-{source_digest('kernels')}-{stamp:08x}"


def _compile_with_cache(function: Function) -> Any:
    """Wrap the function so that Numba compiles it on first use, with the best cache that works."""
    if numba.version_info[:2] <= NEWEST_TESTED_NUMBA:
        with suppress(Exception):  # Numba's private names may change even in a patch release
            from hmmdt.kernels.quick_cache import QuickCache

            compiled = numba.njit(nogil=True, **_OPTIONS)(function)
            compiled._cache = QuickCache(function)
            return compiled
    return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, so threads run it in parallel."""
    previous_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(kernel_folder())
    try:
        return cast(Function, _compile_with_cache(function))
    finally:
        numba.config.CACHE_DIR = previous_folder


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a helper into its callers, for inner loops where a call costs as much as the work."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    )


class _CompilationNotice(event.Listener):
    """A listener that logs once that kernels are being compiled, to explain the wait."""

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        module = compilation.data["dispatcher"].py_func.__module__
        if module.startswith(__package__) and not self.announced:
            self.announced = True
            logging.getLogger(__name__).info("Compiling kernels for this machine (first use only)")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
