"""A cache of machine code that opens faster than Numba's own, and may be damaged or read-only.

It is built on Numba's private classes. So `jit` uses it only with versions of Numba that it is
known to work with, and otherwise falls back on Numba's public cache.
"""

import pickle
import zlib
from contextlib import suppress
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba.core import caching, serialize
from numba.core.runtime import _nrt_python


class _AnyFolder(caching.UserProvidedCacheLocator):
    """The cache's folder, which need not be writable, and may have been copied from elsewhere.

    Its name already stands for the source, so the source's path and time of change do not count.
    """

    @classmethod
    def from_function(cls, function: Any, file: str) -> "_AnyFolder":
        return cls(function, file)

    @classmethod
    def get_suitable_cache_subpath(cls, file: str) -> str:
        return ""

    def get_source_stamp(self) -> int:
        return 0


class _CheckedCode(caching.CompileResultCacheImpl):
    """Machine code with zlib's checksum, since damaged code would crash the process."""

    _locator_classes = (_AnyFolder,)

    def reduce(self, compiled: Any) -> bytes:
        """Return the code without two things that are slow to load, and that a kernel never needs.

        One is its bitcode, with which other code could inline it. A stub that names its entry point
        takes that place. The other is the list of its helpers' modules, some of which import SciPy.
        """
        (name, kind, (machine_code, _)), *details, _ = super().reduce(compiled)
        entry_point = compiled.fndesc.llvm_cpython_wrapper_name
        stub = llvm.parse_assembly(f'define void @"{entry_point}"() {{ ret void }}').as_bitcode()
        parts = (name, kind, (machine_code, stub)), *details, ()
        return zlib.compress(serialize.dumps(parts), level=0)

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


@cache
def _link_runtime() -> None:
    """Let machine code call Numba's memory manager. Numba would first load its whole compiler."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class QuickCache(caching.FunctionCache):
    """The cache of one kernel. Any failure in it only causes the kernel to be compiled again."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored code, or None if the kernel must be compiled."""
        try:
            _link_runtime()
            return self._load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(Exception):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store the compiled code, and ignore any failure to do so."""
        with suppress(Exception):
            super().save_overload(signature, compiled)
