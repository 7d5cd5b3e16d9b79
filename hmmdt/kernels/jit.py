"""How kernels are compiled, and where the machine code is kept."""

import logging
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, config, event, serialize
from numba.core.runtime import rtsys

from hmmdt.support.files import cache_folder
from hmmdt.support.source import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Not `nnan` or `ninf`: minus infinity is how a search says "impossible".
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _CheckedCode(caching.CompileResultCacheImpl):
    """Machine code with zlib's checksum, since damaged code would crash the process."""

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(compiled)), level=0)

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


class _Cache(caching.FunctionCache):
    """Numba's cache, but quicker to open, and a damaged entry is compiled again."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Finished code needs only the runtime. Numba would load its whole compiler as well.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            self.flush()
            return None


def kernel_folder() -> Path:
    """One for each installation and state of the kernels.

    Numba itself notices a change in a kernel's own file only, and not in those of its helpers.
    """
    installation = Path(__file__).parent, Path(__file__).stat().st_mtime, sys.version_info[:2]
    stamp = zlib.crc32(repr((installation, numba.__version__)).encode())
    return cache_folder() / f"kernels-{source_digest('kernels')}-{stamp:08x}"


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, so threads run it in parallel."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(kernel_folder())
    try:
        compiled._cache = _Cache(function)
    finally:
        config.CACHE_DIR = theirs
    return cast(Function, compiled)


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
