"""Reading users' text, and writing files whole or not at all."""

import atexit
import io
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from hmmdt.support.errors import refuse

Where = str | PathLike[str]

PARTIAL = ".partial"  # ends the name of a file that is still being written


def read_bytes(path: Path) -> bytes:
    """A user's file."""
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:  # ValueError: a NUL in the path
        cause = f"cannot be read ({getattr(error, 'strerror', error)})"
        raise refuse(path, cause, "Check the path") from None


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    """A text file, without its byte-order mark and with every line ending as a newline."""
    text = read_bytes(path).decode(encoding, errors="surrogateescape")
    text = io.StringIO(text, newline=None).read()
    try:
        # NULs are valid UTF-8, but only UTF-16 and binary files have them.
        text.replace("\0", "\udc00").encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise refuse(f"{path}:{line}", "is not UTF-8 text", "Save the file as UTF-8") from None
    return text


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once all of it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    """Write a file whole or not at all."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@cache
def cache_folder() -> Path:
    """Where compiled kernels are kept; with no writable home, a folder that lasts for this run."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("hmmdt"))
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return folder
    folder = Path(tempfile.mkdtemp(prefix="hmmdt-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
