"""A cache of machine code that opens faster than Numba's own, and may be damaged or read-only.

It is built on Numba's private classes. So `jit` uses it only with versions of Numba that it is
known to work with, and otherwise falls back on Numba's public cache.
"""

import pickle
import zlib
from contextlib import suppress
from typing import Any

from numba.core import caching, serialize
from numba.core.runtime import rtsys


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
        return zlib.compress(serialize.dumps(super().reduce(compiled)), level=0)

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


class QuickCache(caching.FunctionCache):
    """The cache of one kernel. Any failure in it only causes the kernel to be compiled again."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored code, or None if the kernel must be compiled."""
        try:
            # Finished code needs only the runtime. Numba would load its whole compiler as well.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(Exception):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store the compiled code, and ignore any failure to do so."""
        with suppress(Exception):
            super().save_overload(signature, compiled)
