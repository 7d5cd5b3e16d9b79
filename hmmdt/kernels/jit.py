"""How kernels are compiled, and where the machine code is kept."""

import os
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from hmmdt.support.progress import log
from hmmdt.support.source import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

NEWEST_TESTED_NUMBA = (0, 68)  # the newest version that `quick_cache` is known to work with

_OPTIONS: dict[str, Any] = {
    # Not `nnan` or `ninf`: minus infinity is how a search says "impossible".
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def installed_folder() -> Path:
    """Return the folder within the package in which `hmmdt compile` keeps the kernels.

    It is named after all the kernels' source, since Numba itself would not notice a change in the
    file of a kernel's helper.
    """
    stamp = zlib.crc32(repr((sys.version_info[:2], numba.__version__)).encode())
    return Path(__file__).with_name("compiled") / f"kernels-{source_digest('kernels')}-{stamp:08x}"


@cache
def kernel_folder() -> Path:
    """Return the folder in which compiled kernels are looked for, and kept if it can be written.

    It is the one that the user names, or the one that `hmmdt compile` made, or the user's cache.
    """
    installed = installed_folder()
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, installed.name)
    if installed.is_dir():
        return installed
    from platformdirs import user_cache_path

    return user_cache_path("hmmdt") / installed.name


def check_writable(folder: Path) -> None:
    """Make the folder if need be. Raise OSError if no file can be written in it."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def _compile_with_cache(function: Function) -> Any:
    """Wrap the function so that Numba compiles it on first use, with the best cache that works."""
    if numba.version_info[:2] <= NEWEST_TESTED_NUMBA:
        with suppress(Exception):  # Numba's private names may change even in a patch release
            from hmmdt.kernels.quick_cache import QuickCache

            compiled = numba.njit(nogil=True, **_OPTIONS)(function)
            compiled._cache = QuickCache(function)
            return compiled
    with suppress(RuntimeError):  # Numba's own cache needs a folder that it can write to
        return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    return numba.njit(nogil=True, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and no other kernel does.

    It releases the GIL, so threads run it in parallel.
    """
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
            try:
                check_writable(kernel_folder())
                log.info("Compiling the kernels that this needs. They are kept for next time")
            except OSError:
                log.warning(
                    f"Compiling kernels, which cannot be kept in {kernel_folder()}. To start "
                    "quickly, run `hmmdt compile` when you install, or set NUMBA_CACHE_DIR"
                )

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
