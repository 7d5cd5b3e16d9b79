"""The sound of recordings: whole, a block at a time, many spans in one pass, or from a pipe."""

import io
import math
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from hmmdt.corpus.codecs import Block, damaged, decode_file, ffmpeg_blocks
from hmmdt.corpus.records import Recording
from hmmdt.corpus.samples import Chunks, Sound, check_sample_rate
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.files import is_audio

SEGMENT_OVERSHOOT = 0.5  # seconds past the end that a segment may claim, as in Kaldi
PIPE_SECONDS = 0.05  # of raw audio read at a time

HEADER_BYTES = 12


def _archived_wav(path: str, offset: int) -> BinaryIO:
    """Return the WAV file that starts at this byte of a Kaldi archive."""
    with open(path, "rb") as archive:
        archive.seek(offset)
        header = archive.read(8)  # "RIFF", and the size of the rest
        if not header.startswith(b"RIFF"):
            cause = f"has no WAV file at byte {offset}"
            raise refuse(path, cause, "Write the archive and its wav.scp again, with wav-copy")
        return io.BytesIO(header + archive.read(int.from_bytes(header[4:], "little")))


def _open(recording: Recording) -> BinaryIO:
    if recording.holds_features:
        raise refuse(recording.path, "holds features, where audio is expected", "Give the audio")
    if recording.shell:
        done = subprocess.run(recording.path, shell=True, capture_output=True)
        if done.returncode:
            message = done.stderr.decode(errors="replace").strip()
            raise refuse(recording.path, f"the command failed ({message})", "Correct it in wav.scp")
        return io.BytesIO(done.stdout)
    try:
        if recording.wav_offset is not None:
            return _archived_wav(recording.path, recording.wav_offset)
        return open(recording.path, "rb")
    except (OSError, ValueError) as error:  # ValueError: a NUL in the path
        cause = f"cannot be read ({getattr(error, 'strerror', error)})"
        raise refuse(recording.path, cause, "Check the path") from None


def _blocks(recording: Recording, content: bytes | None = None) -> Iterator[Block]:
    with _open(recording) if content is None else io.BytesIO(content) as file:
        for block in decode_file(file, recording):
            check_sample_rate(block.sound.sample_rate, recording.path)
            yield block


def _end(block: Block) -> float:
    """In seconds."""
    return (block.position + len(block.sound.samples)) / block.sound.sample_rate


def _within(span: Recording, blocks: Iterable[Block]) -> Iterator[Sound]:
    """The parts of the blocks that lie in the span. It reads no more of them than it needs."""
    reached, empty = 0.0, True
    for block in blocks:
        samples, rate = block.sound
        first = max(round(span.start * rate) - block.position, 0)
        last = math.inf if span.end is None else round(span.end * rate) - block.position
        if len(part := samples[first : max(min(last, len(samples)), 0)]):
            empty = False
            yield Sound(part, rate)
        reached = _end(block)
        if last <= len(samples):
            break
    if reached and (span.start >= reached or (span.end or 0) > reached + SEGMENT_OVERSHOOT):
        cause = f"lasts {reached:.2f} s, but a segment of it ends at {span.end or span.start:g} s"
        raise refuse(span.path, cause, "Correct the segment's times, which are in seconds")
    if empty:
        raise damaged(span.path, "holds no samples")


def read_blocks(recording: Recording, content: bytes | None = None) -> Iterator[Sound]:
    """The recording a block at a time. With its file's `content`, the path is only a name."""
    return _within(recording, _blocks(recording, content))


def limited(blocks: Iterable[Sound], longest: float, name: str) -> Iterator[Sound]:
    """The blocks, refused as soon as they last over `longest` seconds."""
    seconds = 0.0
    for block in blocks:
        seconds += block.seconds
        if seconds > longest:
            remedy = f"Cut it into utterances of at most {longest} s, as a `segments` file can"
            raise refuse(name, "is too long", remedy)
        yield block


def joined(blocks: Iterable[Sound], longest: float, name: str) -> Sound:
    """The `limited` blocks as one sound."""
    first, *rest = limited(blocks, longest, name)
    if not rest:
        return first
    return Sound(np.concatenate([block.samples for block in (first, *rest)]), first.sample_rate)


def read(recording: Recording, longest: float = math.inf) -> Sound:
    """All of a recording, which may last `longest` seconds."""
    return joined(read_blocks(recording), longest, recording.path)


class SpanReader:
    """Reads spans of one recording, in the order of their starts, in one pass over its file."""

    def __init__(self, spans: Sequence[Recording]) -> None:
        end = max(span.end or math.inf for span in spans)
        self._unread = _blocks(spans[0]._replace(end=None if end == math.inf else end))
        self._held: list[Block] = []  # a later span may overlap these
        self._error: InputError | None = None

    def blocks(self, span: Recording) -> Iterator[Sound]:
        """The next span, a block at a time."""
        return _within(span, self._blocks_from(span.start))

    def _blocks_from(self, start: float) -> Iterator[Block]:
        yield from self._held.copy()
        if self._error:
            raise self._error
        try:
            for block in self._unread:
                self._held = [held for held in self._held if _end(held) > start] + [block]
                yield block
        except InputError as error:
            self._error = error
            raise


class _Replayed:
    """A pipe whose first bytes have been read, from its start again."""

    def __init__(self, start: bytes, pipe: Any) -> None:
        self._start = start
        self._pipe = pipe

    def read(self, size: int) -> bytes:
        if not self._start:
            return self._pipe.read(size)
        part, self._start = self._start[:size], self._start[size:]
        return part


def read_pipe(pipe: Any, sample_rate: int | None) -> Iterator[Sound]:
    """Live sound: by its own header if it has one, or else 16-bit little-endian mono."""
    start = pipe.read(HEADER_BYTES)
    whole = _Replayed(start, pipe)
    if is_audio(start):
        for block in ffmpeg_blocks(whole, Recording("-"), live=True):
            check_sample_rate(block.sound.sample_rate, "-")
            yield block.sound
        return
    if sample_rate is None:
        raise refuse("-", "is raw audio, which needs a sample rate", "Write: - --rate 16000")
    check_sample_rate(sample_rate)
    size = 2 * round(PIPE_SECONDS * sample_rate)
    for samples in map(Chunks().samples, iter(lambda: whole.read(size), b"")):
        yield Sound(samples, sample_rate)
