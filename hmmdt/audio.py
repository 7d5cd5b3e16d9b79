"""Audio files as one channel of float32 samples. A file that is cut off or damaged is refused."""

import io
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from itertools import islice
from threading import Lock
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr

from hmmdt import limits
from hmmdt.arrays import Array
from hmmdt.corpus.records import Recording
from hmmdt.errors import InputError, refuse

BLOCK_FRAMES = 2**18
SEGMENT_OVERSHOOT = 0.5  # seconds past the end that a segment may claim, as in Kaldi
CODEC_DELAY = 0.25  # seconds by which a compressed stream may fall short of its header
UNKNOWN_LENGTH = 2**31 - 2**16  # bytes; programs that write to a pipe claim at least this many

# PyAV hands over the GIL for each frame, so threads that decode at once are slower than one.
_DECODING = Lock()

# Each block comes with its sample rate.
Blocks = Iterator[tuple[Array, int]]


def _damaged(name: str, cause: str) -> InputError:
    return refuse(name, cause, "Replace the file or leave it out")


def mono(samples: Array, name: str = "samples") -> Array:
    """The mean of the channels, which are columns."""
    whole, samples = samples.dtype.kind != "f", samples.astype(np.float32, copy=False)
    if samples.ndim == 2:
        channels = samples.shape[1]
        samples = samples @ np.full(channels, 1 / channels, "f4") if channels > 1 else samples[:, 0]
    if not (whole or np.isfinite(samples).all()):
        raise _damaged(name, "holds samples that are NaN or infinite")
    return samples


def check_rate(rate: float, name: str = "rate") -> None:
    if not limits.LOWEST_RATE <= rate <= limits.HIGHEST_RATE:
        span = f"{limits.LOWEST_RATE:,} to {limits.HIGHEST_RATE:,} Hz"
        raise refuse(name, f"has a sample rate of {rate} Hz", f"Use a rate from {span}")


def _span(recording: Recording, rate: int, length: int) -> tuple[int, int]:
    if recording.end is None:
        return round(recording.start * rate), length
    if recording.end > length / rate + SEGMENT_OVERSHOOT or recording.start * rate >= length:
        cause = f"lasts {length / rate:.2f} s, but a segment of it ends at {recording.end:g} s"
        raise refuse(recording.path, cause, "Correct the segment's times, which are in seconds")
    return round(recording.start * rate), min(round(recording.end * rate), length)


def _libsndfile_blocks(sound: soundfile.SoundFile, recording: Recording) -> Blocks:
    header = sound.extra_info
    for claimed, found in re.findall(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)", header):
        if int(found) < int(claimed) < UNKNOWN_LENGTH:
            raise _damaged(
                recording.path, f"is cut off: it has {found} of {claimed} bytes of audio"
            )
    rate = sound.samplerate
    start, end = _span(recording, rate, sound.frames)
    if start:
        sound.seek(start)
    # libsndfile converts 16-bit samples to floats more slowly than NumPy.
    kind = "int16" if sound.subtype == "PCM_16" else "float32"
    while start < end and len(block := sound.read(min(BLOCK_FRAMES, end - start), kind)):
        start += len(block)
        yield mono(block, recording.path), rate
    if end - start > CODEC_DELAY * rate:
        raise _damaged(recording.path, f"is cut off after {start / rate:.2f} s")


def _joined(frames: Iterator[Any]) -> Iterator[Any]:
    """A codec's short frames, many at a time."""
    import av

    queue = av.AudioFifo()
    while True:
        with _DECODING:
            for frame in islice(frames, 256):
                frame.pts = None
                queue.write(frame)
        if not queue.samples:
            return
        yield queue.read()


def _ffmpeg_blocks(file: BinaryIO, recording: Recording) -> Blocks:
    import av

    # Playlists are formats too, and would make FFmpeg open other files or addresses.
    options = {"probesize": "32", "format_whitelist": "wav,nistsphere,mov,matroska,ogg,mp3,aac,"
               "flac,aiff,au,caf,w64,asf,amr,shn,wv", "protocol_whitelist": "none"}  # fmt: skip
    try:
        with av.open(file, "r", options=options, metadata_errors="ignore") as container:
            stream = container.streams.audio[0]
            stated = (container.duration or 0) / av.time_base
            if stream.duration and stream.time_base:
                stated = float(stream.duration * stream.time_base)
            floats, position, rate = av.AudioResampler("fltp"), 0, stream.rate
            for frame in _joined(container.decode(stream)):
                rate = frame.rate
                end = None if recording.end is None else round(recording.end * rate)
                for converted in floats.resample(frame):
                    block = converted.to_ndarray().T
                    skipped = max(round(recording.start * rate) - position, 0)
                    wanted = block[skipped : None if end is None else max(end - position, 0)]
                    position += len(block)
                    yield mono(wanted, recording.path), rate
                if end is not None and position >= end:
                    return
            exact = container.format.name == "nistsphere"
            guessed = container.format.name in ("wav", "aac", "amr") or bool(
                container.streams.video
            )
    except (av.FFmpegError, IndexError, ValueError):
        raise _damaged(recording.path, "is not audio in a known format, or is damaged") from None
    if position and not guessed and stated - position / rate > (1e-3 if exact else CODEC_DELAY):
        raise _damaged(recording.path, f"is cut off after {position / rate:.2f} of {stated:.2f} s")
    if position:
        _span(recording, rate, position)


def _open(recording: Recording) -> BinaryIO:
    if recording.shell:
        done = subprocess.run(recording.path, shell=True, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise refuse(recording.path, f"the command failed ({said})", "Correct it in wav.scp")
        return io.BytesIO(done.stdout)
    try:
        return open(recording.path, "rb", buffering=0)
    except OSError as error:
        raise refuse(
            recording.path, f"cannot be read ({error.strerror})", "Check the path"
        ) from None


def _blocks(file: BinaryIO, recording: Recording) -> Blocks:
    try:
        with soundfile.SoundFile(file if recording.shell else recording.path) as sound:
            # FFmpeg does better with a WAV that was never closed, and with the lengths that
            # SPHERE and MP3 headers state.
            trusted = sound.frames and sound.format != "MP3"
            if sound.format == "NIST":
                stated = re.search(rb"sample_count -i (\d+)", file.read(1024))
                trusted = trusted and (not stated or int(stated[1]) <= sound.frames)
            if trusted:
                try:
                    yield from _libsndfile_blocks(sound, recording)
                except soundfile.LibsndfileError:
                    raise _damaged(recording.path, "is cut off or damaged") from None
                return
    except (soundfile.LibsndfileError, TypeError):  # TypeError: a name that ends in .raw
        pass
    if not file.seek(0, os.SEEK_END):
        raise _damaged(recording.path, "is empty")
    file.seek(0)
    yield from _ffmpeg_blocks(file, recording)


def read_blocks(recording: Recording) -> Blocks:
    """The recording a block at a time, at its own rate and on no particular scale."""
    empty = True
    with _open(recording) as file:
        for block, rate in _blocks(file, recording):
            check_rate(rate, recording.path)
            if len(block):
                empty = False
                yield block, rate
    if empty:
        raise _damaged(recording.path, "holds no samples")


def read(recording: Recording, longest: float) -> tuple[Array, int] | None:
    """All samples and their rate, or None as soon as they last more than `longest` seconds."""
    blocks, count = [], 0
    for block, rate in read_blocks(recording):
        blocks.append(block)
        count += len(block)
        if count > longest * rate:
            return None
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks), rate


def resample(samples: Array, rate: float, target: float) -> Array:
    return samples if rate == target else soxr.resample(samples, rate, target)


def common_rate(recordings: Iterable[Recording]) -> int:
    """The median sample rate. Speech needs no more than 16 kHz, so studio rates give that."""
    rates = []
    for recording in recordings:
        try:
            rates.append(next(read_blocks(recording))[1])
        except InputError:
            continue  # reported when the features are made
    rate = sorted(rates)[(len(rates) - 1) // 2] if rates else 16000
    return rate if rate <= 20000 else 16000


def raw_chunks(pipe: BinaryIO, rate: int) -> Iterator[Array]:
    """Little-endian 16-bit samples, a twentieth of a second at a time."""
    while chunk := pipe.read(2 * (rate // 20)):
        yield np.frombuffer(chunk, "<i2", len(chunk) // 2)
