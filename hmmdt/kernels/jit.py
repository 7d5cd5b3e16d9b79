"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import config, event

from hmmdt.files import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Not `nnan` or `ninf`: minus infinity is how a search says "impossible".
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


@cache
def _code_folder() -> str:
    """Numba notices a change in a kernel's own file only, so name the folder after them all."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return str(cache_folder() / f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, so threads run it in parallel."""
    theirs, config.CACHE_DIR = config.CACHE_DIR, _code_folder()
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    finally:
        config.CACHE_DIR = theirs


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A helper of an inner loop, where a call would cost as much as the work."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    )


class _Announcer(event.Listener):
    announced = False

    def on_start(self, compilation: event.Event) -> None:
        module = compilation.data["dispatcher"].py_func.__module__
        if module.startswith(__package__) and not self.announced:
            self.announced = True
            logging.getLogger(__name__).info("Compiling kernels for this machine (first use only)")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
