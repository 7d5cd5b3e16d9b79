"""Decoding an audio file into blocks of samples, with libsndfile or else with FFmpeg.

A file that holds less audio than its header states is refused as cut off. docs/data.md names the
formats that state no length.
"""

import os
import re
import struct
from collections.abc import Iterator
from itertools import groupby, islice
from threading import Lock
from typing import Any, BinaryIO, NamedTuple

import soundfile

from hmmdt.corpus.records import Recording
from hmmdt.corpus.samples import Sound, mono
from hmmdt.support.errors import InputError, refuse

BLOCK_SAMPLES = 2**18  # the most samples in a block from libsndfile
CODEC_FRAMES = 256  # codec frames in a block from FFmpeg, joined to save Python's overhead
CODEC_DELAY = 0.25  # seconds by which a compressed stream may fall short of its header
UNKNOWN_LENGTH = 0x7E000000  # bytes; programs that write to a pipe claim at least this many

# Only these formats are allowed, because a playlist would make FFmpeg open other files or URLs.
_FFMPEG_OPTIONS = {
    "format_whitelist": "wav,nistsphere,mov,matroska,ogg,mp3,aac,flac,aiff,au,caf,w64,asf,amr,"
    "shn,wv,avi",
    "protocol_whitelist": "none",
    "probesize": "32",
}
# One thread decodes at a time. PyAV releases the GIL for each frame, so several would be slower.
_DECODING_LOCK = Lock()


class Block(NamedTuple):
    """A stretch of a file's sound. `position` is the index of its first sample in the file."""

    sound: Sound
    position: int


def damaged(name: str, cause: str) -> InputError:
    """Return the error to raise for an audio file that cannot be used."""
    return refuse(name, cause, "Replace the file or leave it out")


def _check_wav_length(file: BinaryIO, name: str) -> None:
    """Raise InputError if a WAV file holds less audio than its header states.

    Both libraries silently shorten the length to what is there, so the header is parsed here.
    """
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    byte_order = ">" if file.read(12).startswith(b"RIFX") else "<"
    while len(header := file.read(8)) == 8:
        chunk_id, stated = struct.unpack(f"{byte_order}4sI", header)
        if chunk_id == b"data":
            if (found := size - file.tell()) < stated < UNKNOWN_LENGTH:
                raise damaged(name, f"is cut off: it has {found} of {stated} bytes of audio")
            return
        file.seek(stated + stated % 2, os.SEEK_CUR)


def _check_logged_length(audio: soundfile.SoundFile, name: str) -> None:
    """Raise InputError if libsndfile's log shows that the file is cut off.

    For Wave64, AU and similar formats, the log is the only place where it reports this.
    """
    for stated, found in re.findall(r"(\d+) \(should be (\d+)\)", audio.extra_info):
        if int(found) < int(stated) < UNKNOWN_LENGTH:
            raise damaged(name, f"is cut off: it has {found} of {stated} bytes")


def _is_one_ogg_stream(file: BinaryIO) -> bool:
    """Return whether at most one Ogg page begins a stream. Concatenated files have more."""
    file.seek(0)
    return file.read().count(b"OggS\0\2") <= 1


def _suits_libsndfile(audio: soundfile.SoundFile, file: BinaryIO) -> bool:
    """Return whether libsndfile, which is faster than FFmpeg, can be trusted with this file.

    It needs the header to give the true length, and it reads only one stream of a chained Ogg.
    """
    if not 0 < audio.frames < 2**62:
        return False
    if audio.format == "OGG":
        return _is_one_ogg_stream(file)
    if audio.format == "NIST":
        file.seek(0)
        stated = re.search(rb"sample_count -i (\d+)", file.read(1024))
        return not stated or int(stated[1]) <= audio.frames
    # In these formats, it takes FFmpeg to notice that a file is cut off.
    return audio.format not in ("MP3", "AIFF", "CAF", "RF64", "W64")


def _libsndfile_blocks(audio: soundfile.SoundFile, recording: Recording) -> Iterator[Block]:
    rate, position = audio.samplerate, 0
    # libsndfile converts 16-bit samples to floats more slowly than NumPy.
    dtype = "int16" if audio.subtype == "PCM_16" else "float32"
    last = audio.frames
    if recording.end is not None:
        last = min(round(recording.end * rate), last)
    try:
        if recording.start and audio.seekable():
            position = audio.seek(min(round(recording.start * rate), audio.frames - 1))
        while position < last and len(
            samples := audio.read(min(BLOCK_SAMPLES, last - position), dtype)
        ):
            yield Block(Sound(mono(samples, recording.path, recording.channel), rate), position)
            position += len(samples)
    except soundfile.LibsndfileError:
        raise damaged(recording.path, "is cut off or damaged") from None
    if last - position > CODEC_DELAY * rate:
        raise damaged(recording.path, f"is cut off after {position / rate:.2f} s")


def _fewest_seconds(container: Any, stream: Any) -> float:
    """Return the fewest seconds that the file can hold if it is complete.

    This is the length that it states, less a tolerance, or 0 if that length is unreliable.
    """
    import av

    format_name = container.format.name
    if format_name == "caf" and stream.codec_context.name.startswith("pcm"):
        stated = stream.frames / stream.rate
    elif stream.duration and stream.time_base:
        stated = float(stream.duration * stream.time_base)
    else:
        stated = 0 if container.streams.video else (container.duration or 0) / av.time_base
    # Only an MP3 with a Xing header has a start time; others' lengths are guessed from their size.
    is_mp3_without_xing = format_name == "mp3" and not stream.start_time
    is_a_guess = format_name in ("aac", "amr", "ogg", "avi") or is_mp3_without_xing
    if is_a_guess or stated * (stream.bit_rate or 0) / 8 >= UNKNOWN_LENGTH:
        return 0
    has_exact_codec = stream.codec_context.name.startswith(("pcm", "shorten"))
    is_exact = has_exact_codec and format_name != "matroska,webm"
    return stated - (1e-3 if is_exact else CODEC_DELAY)


def _joined_frames(frames: Iterator[Any], count: int) -> Iterator[Any]:
    """Yield a codec's short frames joined `count` at a time, as planar floats."""
    import av

    for _, same_format in groupby(frames, lambda frame: (frame.rate, frame.layout.name)):
        queue, to_floats = av.AudioFifo(), av.AudioResampler("fltp")
        while True:
            with _DECODING_LOCK:
                for frame in islice(same_format, count):
                    frame.pts = None
                    queue.write(frame)
            if not queue.samples:
                break
            yield from to_floats.resample(queue.read())


def ffmpeg_blocks(file: Any, recording: Recording, live: bool = False) -> Iterator[Block]:
    """Yield the whole file as blocks, decoded by FFmpeg.

    With `live`, the file may be a pipe, and each block is yielded as soon as it arrives.
    """
    try:
        import av
    except ModuleNotFoundError:
        cause = "is damaged, or is in a format that needs the package av"
        raise refuse(recording.path, cause, "Run `pip install av`, or give WAV or FLAC") from None

    options: dict[str, Any] = {"options": _FFMPEG_OPTIONS, "buffer_size": 1024 if live else 32768}
    if int(av.__version__.partition(".")[0]) < 19:  # later versions always tolerate bad tags
        options["metadata_errors"] = "ignore"
    position = rate = 0
    try:
        with av.open(file, "r", **options) as container:
            stream = container.streams.audio[0]
            if stream.codec_context is None:
                remedy = "Convert it to WAV or FLAC with the program that made it"
                raise refuse(recording.path, "is in a codec that cannot be read", remedy)
            fewest_seconds = 0 if live else _fewest_seconds(container, stream)
            for frame in _joined_frames(container.decode(stream), 1 if live else CODEC_FRAMES):
                rate = rate or frame.rate
                samples = mono(frame.to_ndarray().T, recording.path, recording.channel)
                sound = Sound(samples, frame.rate).resampled(rate)
                yield Block(sound, position)
                position += len(sound.samples)
    except (av.FFmpegError, IndexError, ValueError):
        raise damaged(recording.path, "is not audio in a known format, or is damaged") from None
    if position and position / rate < fewest_seconds:
        raise damaged(recording.path, f"is cut off after {position / rate:.2f} s")


def decode_file(file: BinaryIO, recording: Recording) -> Iterator[Block]:
    """Yield blocks that cover the recording's span, as far as the file goes.

    The blocks may extend beyond the span on either side.
    """
    on_disk = isinstance(getattr(file, "name", None), str)
    try:
        # Given a path, libsndfile reads the file without calling back into Python.
        audio = soundfile.SoundFile(recording.path if on_disk else file)
    except (soundfile.LibsndfileError, TypeError, UnicodeError):
        pass  # try FFmpeg; the last two mean a name that ends in .raw or is not valid Unicode
    else:
        with audio:
            saved_position = file.tell()
            if audio.format in ("WAV", "WAVEX"):
                _check_wav_length(file, recording.path)
            elif audio.format in ("W64", "AU", "SVX"):
                _check_logged_length(audio, recording.path)
            if _suits_libsndfile(audio, file):
                file.seek(saved_position)
                yield from _libsndfile_blocks(audio, recording)
                return
    if not file.seek(0, os.SEEK_END):
        raise damaged(recording.path, "is empty")
    file.seek(0)
    yield from ffmpeg_blocks(file, recording)
