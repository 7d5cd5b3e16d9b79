"""Reading users' text, and writing files whole or not at all."""

import codecs
import io
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from hmmdt.support.errors import refuse
from hmmdt.support.progress import log

Where = str | PathLike[str]

PARTIAL = ".partial"  # ends the name of a file that is still being written
GZIP = b"\x1f\x8b"  # the first bytes of a gzip file
# How the files of WAV, Wave64, AIFF, CAF, FLAC, Ogg, WebM, SPHERE, AU, tagged MP3 and MP4 begin.
_AUDIO_HEADER = re.compile(
    rb"(RIFF|RF64)....WAVE|riff\.\x91|FORM....AIF|caff\0|fLaC|OggS|\x1aE\xdf\xa3|NIST_1A|\.snd\0"
    rb"|ID3[\2-\4]\0|\0...ftyp",
    re.DOTALL,
)
_INVALID_BYTE = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of an invalid byte


def is_audio(content: bytes) -> bool:
    """Return whether these bytes begin with the header of an audio file."""
    return bool(_AUDIO_HEADER.match(content))


def read_bytes(path: Path) -> bytes:
    """Return the content of a user's file. Raise InputError if it cannot be read."""
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:  # ValueError: a NUL in the path
        cause = f"cannot be read ({getattr(error, 'strerror', error)})"
        raise refuse(path, cause, "Check the path") from None


def _decode(content: bytes, name: object, encoding: str) -> str:
    """Return the text with plain newlines, and with each invalid byte as a surrogate.

    Raise InputError if the content is gzip, audio, UTF-16 or other binary data.
    """
    if content.startswith(GZIP):
        raise refuse(name, "is compressed with gzip", "Unpack it with gunzip")
    if is_audio(content):
        raise refuse(name, "is audio, where text is expected", "Check the order of the arguments")
    text = io.StringIO(content.decode(encoding, errors="surrogateescape"), newline=None).read()
    if "\0" in text:  # NUL is valid UTF-8, but in practice means UTF-16 or binary data
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise refuse(name, "is UTF-16, and not UTF-8 text", "Save the file as UTF-8")
        line = text.count("\n", 0, text.index("\0")) + 1
        cause = "holds binary data, and is not UTF-8 text"
        raise refuse(f"{name}:{line}", cause, "Give a text file in UTF-8")
    return text


def decode_text(content: bytes, name: object, encoding: str = "utf-8-sig") -> str:
    """Return a text file's content, without its byte-order mark and with plain newlines."""
    text = _decode(content, name, encoding)
    if invalid := _INVALID_BYTE.search(text):
        line = text.count("\n", 0, invalid.start()) + 1
        raise refuse(f"{name}:{line}", "is not UTF-8 text", "Save the file as UTF-8")
    return text


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    """Read a user's text file, as `decode_text` describes."""
    return decode_text(read_bytes(path), path, encoding)


def read_lines(path: Path) -> list[str]:
    """Return a file's lines. Lines that are not UTF-8 come back empty, with a warning."""
    text = _decode(read_bytes(path), path, "utf-8-sig")
    lines = text.removesuffix("\n").split("\n")
    if _INVALID_BYTE.search(text):
        invalid = [n for n, line in enumerate(lines) if _INVALID_BYTE.search(line)]
        more = f", and {len(invalid) - 1:,} more" if len(invalid) > 1 else ""
        log.warning(f"{path}:{invalid[0] + 1}: skipped this line{more}, which is not UTF-8 text")
        for n in invalid:
            lines[n] = ""
    return lines


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file to write, which replaces `path` only once all of it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # a failed write does not name its file
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    """Write a file whole or not at all."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
