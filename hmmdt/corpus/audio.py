"""Reading audio: a whole recording, a block at a time, many spans in one pass, or a pipe."""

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

HEADER_BYTES = 12  # read from a pipe to tell an audio file from raw samples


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
    """Open the recording's file, its entry in a Kaldi archive, or its shell command's output."""
    if recording.holds_features:
        raise refuse(recording.path, "holds features, where audio is expected", "Give the audio")
    if recording.shell:
        process = subprocess.run(recording.path, shell=True, capture_output=True)
        if process.returncode:
            message = process.stderr.decode(errors="replace").strip()
            raise refuse(recording.path, f"the command failed ({message})", "Correct it in wav.scp")
        return io.BytesIO(process.stdout)
    try:
        if recording.wav_offset is not None:
            return _archived_wav(recording.path, recording.wav_offset)
        return open(recording.path, "rb")
    except (OSError, ValueError) as error:  # ValueError: a NUL in the path
        cause = f"cannot be read ({getattr(error, 'strerror', error)})"
        raise refuse(recording.path, cause, "Check the path") from None


def _decoded_blocks(recording: Recording, content: bytes | None = None) -> Iterator[Block]:
    """Yield the decoded blocks of the recording's file, or of `content` if that is given."""
    with _open(recording) if content is None else io.BytesIO(content) as file:
        for block in decode_file(file, recording):
            check_sample_rate(block.sound.sample_rate, recording.path)
            yield block


def _end_seconds(block: Block) -> float:
    """Return the time at which the block ends, in seconds from the start of its file."""
    return (block.position + len(block.sound.samples)) / block.sound.sample_rate


def _cut_to_span(span: Recording, blocks: Iterable[Block]) -> Iterator[Sound]:
    """Yield the parts of the blocks that lie in the span, reading no further than its end.

    Raise InputError if the span lies past the end of the file, or holds no samples.
    """
    duration, is_empty = 0.0, True
    for block in blocks:
        samples, rate = block.sound
        first = max(round(span.start * rate) - block.position, 0)
        last = math.inf if span.end is None else round(span.end * rate) - block.position
        stop = max(min(last, len(samples)), 0)
        if len(part := samples[first:stop]):
            is_empty = False
            yield Sound(part, rate)
        duration = _end_seconds(block)
        if last <= len(samples):
            break
    if duration and (span.start >= duration or (span.end or 0) > duration + SEGMENT_OVERSHOOT):
        cause = f"lasts {duration:.2f} s, but a segment of it ends at {span.end or span.start:g} s"
        raise refuse(span.path, cause, "Correct the segment's times, which are in seconds")
    if is_empty:
        raise damaged(span.path, "holds no samples")


def read_blocks(recording: Recording, content: bytes | None = None) -> Iterator[Sound]:
    """Yield the recording's sound a block at a time.

    If the file's `content` is given, the recording's path only names it in messages.
    """
    return _cut_to_span(recording, _decoded_blocks(recording, content))


def limited(blocks: Iterable[Sound], longest: float, name: str) -> Iterator[Sound]:
    """Yield the blocks, and raise InputError as soon as their total exceeds `longest` seconds."""
    seconds = 0.0
    for block in blocks:
        seconds += block.seconds
        if seconds > longest:
            remedy = f"Cut it into utterances of at most {longest} s, as a `segments` file can"
            raise refuse(name, "is too long", remedy)
        yield block


def joined(blocks: Iterable[Sound], longest: float, name: str) -> Sound:
    """Return the blocks as one sound. Raise InputError if it exceeds `longest` seconds."""
    first, *rest = limited(blocks, longest, name)
    if not rest:
        return first
    return Sound(np.concatenate([block.samples for block in (first, *rest)]), first.sample_rate)


def read(recording: Recording, longest: float = math.inf) -> Sound:
    """Read a recording into memory. Raise InputError if it exceeds `longest` seconds."""
    return joined(read_blocks(recording), longest, recording.path)


class SpanReader:
    """A reader that decodes a file once for many spans. Ask for them in order of start time."""

    def __init__(self, spans: Sequence[Recording]) -> None:
        end = max(span.end or math.inf for span in spans)
        self._unread = _decoded_blocks(spans[0]._replace(end=None if end == math.inf else end))
        self._held: list[Block] = []  # decoded blocks that a later span may overlap
        self._later_starts = iter([span.start for span in spans[1:]])
        self._error: InputError | None = None

    def blocks(self, span: Recording) -> Iterator[Sound]:
        """Yield the sound of the next span, a block at a time."""
        return _cut_to_span(span, self._blocks(next(self._later_starts, math.inf)))

    def _blocks(self, next_start: float) -> Iterator[Block]:
        yield from self._held.copy()
        if self._error:
            raise self._error
        try:
            for block in self._unread:
                self._held = [held for held in self._held if _end_seconds(held) > next_start]
                self._held.append(block)
                yield block
        except InputError as error:
            self._error = error
            raise


class _RewoundPipe:
    """A pipe that gives back the bytes already read from it, and then the rest."""

    def __init__(self, start: bytes, pipe: Any) -> None:
        self._start = start
        self._pipe = pipe

    def read(self, size: int) -> bytes:
        if not self._start:
            return self._pipe.read(size)
        part, self._start = self._start[:size], self._start[size:]
        return part


def read_pipe(pipe: Any, sample_rate: int | None) -> Iterator[Sound]:
    """Yield the sound from a pipe as it arrives.

    If it starts with an audio header, that gives the format. Otherwise it is read as 16-bit
    little-endian mono at `sample_rate`.
    """
    header = pipe.read(HEADER_BYTES)
    stream = _RewoundPipe(header, pipe)
    if is_audio(header):
        for block in ffmpeg_blocks(stream, Recording("-"), live=True):
            check_sample_rate(block.sound.sample_rate, "-")
            yield block.sound
        return
    if sample_rate is None:
        raise refuse("-", "is raw audio, which needs a sample rate", "Write: - --rate 16000")
    check_sample_rate(sample_rate)
    block_bytes = 2 * round(PIPE_SECONDS * sample_rate)
    for samples in map(Chunks().samples, iter(lambda: stream.read(block_bytes), b"")):
        yield Sound(samples, sample_rate)
