"""Opening whatever a caller passes as a sound: a path, a file's bytes, an open file or samples."""

import io
import os
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hmmdt.corpus import audio
from hmmdt.corpus.codecs import BLOCK_SAMPLES
from hmmdt.corpus.folders import read_files
from hmmdt.corpus.records import Recording
from hmmdt.corpus.samples import Bytes, Chunks, Sound, check_sample_rate, is_bytes
from hmmdt.support.arrays import Array
from hmmdt.support.errors import refuse
from hmmdt.support.files import Where, is_audio

SoundLike = Where | Array | Bytes | BinaryIO


class OpenedSound(NamedTuple):
    """An opened sound: the id for its result, its name for messages, and its blocks."""

    id: str
    name: str
    blocks: Iterator[Sound]


def checked_rate(sample_rate: int | None) -> int:
    """Return the sample rate of bare samples. Raise InputError if it is None or out of range."""
    if sample_rate is None:
        raise refuse("samples", "come without their sample rate", "Pass rate=, in Hz")
    check_sample_rate(sample_rate)
    return sample_rate


def open_sound(sound: Any, sample_rate: int | None) -> OpenedSound:
    """Return a path, an open file, bytes or an array of samples as a OpenedSound.

    Bytes are read as an audio file's content. If they have no audio header and `sample_rate` is
    given, they are read as 16-bit mono samples instead.
    """
    if isinstance(sound, str | PathLike):
        (utterance,) = read_files([Path(sound)])
        return OpenedSound(utterance.id, os.fspath(sound), audio.read_blocks(utterance.recording))
    if hasattr(sound, "read"):
        if isinstance(sound, io.TextIOBase):
            raise refuse("The file", "is open as text", 'Open it with "rb"')
        sound = sound.read()
    if is_bytes(sound) and (sample_rate is None or is_audio(bytes(sound))):
        return OpenedSound("", "The bytes", audio.read_blocks(Recording("The bytes"), bytes(sound)))
    samples = Chunks().samples(sound)
    rate, starts = checked_rate(sample_rate), range(0, max(len(samples), 1), BLOCK_SAMPLES)
    return OpenedSound("", "samples", (Sound(samples[n : n + BLOCK_SAMPLES], rate) for n in starts))
