"""From the bytes of an audio file to blocks of samples, by libsndfile or else by FFmpeg.

A file that holds less than its header states is refused as cut off. docs/data.md names the
formats that state nothing.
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

BLOCK_SAMPLES = 2**18
CODEC_FRAMES = 256  # in a block from FFmpeg; one at a time, Python's overhead would dominate
CODEC_DELAY = 0.25  # seconds by which a compressed stream may fall short of its header
UNKNOWN_LENGTH = 0x7E000000  # bytes; programs that write to a pipe claim at least this many

# Playlists are formats too, and would make FFmpeg open other files or addresses.
_FFMPEG_OPTIONS = {
    "format_whitelist": "wav,nistsphere,mov,matroska,ogg,mp3,aac,flac,aiff,au,caf,w64,asf,amr,"
    "shn,wv,avi",
    "protocol_whitelist": "none",
    "probesize": "32",
}
# PyAV hands over the GIL for each frame, so threads that decode at once are slower than one.
_DECODING = Lock()


class Block(NamedTuple):
    """Some of a file's sound, and the number of its first sample."""

    sound: Sound
    position: int


def damaged(name: str, cause: str) -> InputError:
    """The error for a file that cannot be used."""
    return refuse(name, cause, "Replace the file or leave it out")


def _check_wav_length(file: BinaryIO, name: str) -> None:
    """Both libraries shorten a WAV's length to what is there, so read the field itself."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    order = ">" if file.read(12).startswith(b"RIFX") else "<"
    while len(header := file.read(8)) == 8:
        kind, stated = struct.unpack(f"{order}4sI", header)
        if kind == b"data":
            if (found := size - file.tell()) < stated < UNKNOWN_LENGTH:
                raise damaged(name, f"is cut off: it has {found} of {stated} bytes of audio")
            return
        file.seek(stated + stated % 2, os.SEEK_CUR)


def _check_logged_length(audio: soundfile.SoundFile, name: str) -> None:
    """Refuse a cut file of Wave64, AU and the like. libsndfile tells of it only in its log."""
    for stated, found in re.findall(r"(\d+) \(should be (\d+)\)", audio.extra_info):
        if int(found) < int(stated) < UNKNOWN_LENGTH:
            raise damaged(name, f"is cut off: it has {found} of {stated} bytes")


def _is_one_ogg_stream(file: BinaryIO) -> bool:
    """Whether only its first page begins a stream. Files that were joined have more such pages."""
    file.seek(0)
    return file.read().count(b"OggS\0\2") <= 1


def _suits_libsndfile(audio: soundfile.SoundFile, file: BinaryIO) -> bool:
    """It is the faster, but it needs the true length, and reads one stream of a chained Ogg."""
    if not 0 < audio.frames < 2**62:
        return False
    if audio.format == "OGG":
        return _is_one_ogg_stream(file)
    if audio.format == "NIST":
        file.seek(0)
        stated = re.search(rb"sample_count -i (\d+)", file.read(1024))
        return not stated or int(stated[1]) <= audio.frames
    return audio.format not in ("MP3", "AIFF", "CAF", "RF64", "W64")  # FFmpeg sees their cuts


def _libsndfile_blocks(audio: soundfile.SoundFile, recording: Recording) -> Iterator[Block]:
    rate, position = audio.samplerate, 0
    # libsndfile converts 16-bit samples to floats more slowly than NumPy.
    kind = "int16" if audio.subtype == "PCM_16" else "float32"
    last = audio.frames
    if recording.end is not None:
        last = min(round(recording.end * rate), last)
    try:
        if recording.start and audio.seekable():
            position = audio.seek(min(round(recording.start * rate), audio.frames - 1))
        while position < last and len(
            read := audio.read(min(BLOCK_SAMPLES, last - position), kind)
        ):
            yield Block(Sound(mono(read, recording.path, recording.channel), rate), position)
            position += len(read)
    except soundfile.LibsndfileError:
        raise damaged(recording.path, "is cut off or damaged") from None
    if last - position > CODEC_DELAY * rate:
        raise damaged(recording.path, f"is cut off after {position / rate:.2f} s")


def _fewest_seconds(container: Any, stream: Any) -> float:
    """The least that a whole file holds, by the length that it states; 0 if it states none."""
    import av

    kind = container.format.name
    if kind == "caf" and stream.codec_context.name.startswith("pcm"):
        stated = stream.frames / stream.rate
    elif stream.duration and stream.time_base:
        stated = float(stream.duration * stream.time_base)
    else:
        stated = 0 if container.streams.video else (container.duration or 0) / av.time_base
    # Only an MP3 with a Xing header has a start time; others' lengths are guessed from their size.
    is_a_guess = kind in ("aac", "amr", "ogg", "avi") or (kind == "mp3" and not stream.start_time)
    if is_a_guess or stated * (stream.bit_rate or 0) / 8 >= UNKNOWN_LENGTH:
        return 0
    is_exact = stream.codec_context.name.startswith(("pcm", "shorten")) and kind != "matroska,webm"
    return stated - (1e-3 if is_exact else CODEC_DELAY)


def _joined(frames: Iterator[Any], count: int) -> Iterator[Any]:
    """A codec's short frames as planar floats, `count` at a time."""
    import av

    for _, alike in groupby(frames, lambda frame: (frame.rate, frame.layout.name)):
        queue, floats = av.AudioFifo(), av.AudioResampler("fltp")
        while True:
            with _DECODING:
                for frame in islice(alike, count):
                    frame.pts = None
                    queue.write(frame)
            if not queue.samples:
                break
            yield from floats.resample(queue.read())


def ffmpeg_blocks(file: Any, recording: Recording, live: bool = False) -> Iterator[Block]:
    """The whole file. With `live` it may be a pipe, and sound is passed on as it comes."""
    import av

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
            fewest = 0 if live else _fewest_seconds(container, stream)
            for frame in _joined(container.decode(stream), 1 if live else CODEC_FRAMES):
                rate = rate or frame.rate
                samples = mono(frame.to_ndarray().T, recording.path, recording.channel)
                sound = Sound(samples, frame.rate).resampled(rate)
                yield Block(sound, position)
                position += len(sound.samples)
    except (av.FFmpegError, IndexError, ValueError):
        raise damaged(recording.path, "is not audio in a known format, or is damaged") from None
    if position and position / rate < fewest:
        raise damaged(recording.path, f"is cut off after {position / rate:.2f} s")


def decode_file(file: BinaryIO, recording: Recording) -> Iterator[Block]:
    """Blocks that cover the recording's span, as far as the file goes, and perhaps more."""
    on_disk = isinstance(getattr(file, "name", None), str)
    try:
        # By its name, libsndfile reads with no calls back into Python.
        audio = soundfile.SoundFile(recording.path if on_disk else file)
    except (soundfile.LibsndfileError, TypeError, UnicodeError):  # a name with .raw, or not text
        pass
    else:
        with audio:
            resume = file.tell()
            if audio.format in ("WAV", "WAVEX"):
                _check_wav_length(file, recording.path)
            elif audio.format in ("W64", "AU", "SVX"):
                _check_logged_length(audio, recording.path)
            if _suits_libsndfile(audio, file):
                file.seek(resume)
                yield from _libsndfile_blocks(audio, recording)
                return
    if not file.seek(0, os.SEEK_END):
        raise damaged(recording.path, "is empty")
    file.seek(0)
    yield from ffmpeg_blocks(file, recording)
