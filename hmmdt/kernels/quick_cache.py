"""A cache of machine code that opens faster than Numba's, and survives damaged files.

It is built on Numba's private classes. So `kernels.jit` uses it only with versions of Numba that
it is known to work with, and otherwise falls back on Numba's public cache.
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

    `kernels.jit` puts a hash of the source in its name, so the source's path and date are ignored.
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
        """Return the code, without two things that are slow to load and that no kernel needs.

        The LLVM bitcode would let other compiled code inline the kernel. Numba looks up the entry
        point's name in it, so a stub with that name replaces it. The environments are the modules
        of the functions that the kernel calls, and some of those import SciPy.
        """
        (name, kind, (machine_code, _bitcode)), *details, _environments = super().reduce(compiled)
        entry_point = compiled.fndesc.llvm_cpython_wrapper_name
        stub = llvm.parse_assembly(f'define void @"{entry_point}"() {{ ret void }}').as_bitcode()
        parts = (name, kind, (machine_code, stub)), *details, ()
        return zlib.compress(serialize.dumps(parts), level=0)  # only for the checksum

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


@cache
def _link_runtime() -> None:
    """Let machine code call Numba's memory manager. Numba's own way loads its whole compiler."""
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
                self.flush()  # forget the damaged entry
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store the compiled code, and ignore any failure to do so."""
        with suppress(Exception):
            super().save_overload(signature, compiled)
