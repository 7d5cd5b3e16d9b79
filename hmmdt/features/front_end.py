"""What every front end gives: frames of any width and hop, with their times and levels."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from hmmdt.corpus.records import Source
from hmmdt.corpus.samples import Sound
from hmmdt.support.arrays import Array

PADDING_RUN = 64  # equal samples in a row, which no microphone gives


class Frames(NamedTuple):
    """The frames of one utterance, or of several end to end.

    Attributes
    ----------
    values : (frames, width)
    times : (frames,)
        When the hop that each frame stands for begins, in seconds.
    levels : (frames,)
        In dB, relative to the utterance's loudest frame.
    """

    values: Array
    times: Array
    levels: Array

    @staticmethod
    def none(width: int) -> "Frames":
        """Of an utterance that has none."""
        return Frames(np.empty((0, width), np.float32), *np.empty((2, 0), np.float32))

    @staticmethod
    def join(parts: Sequence["Frames"]) -> "Frames":
        """The parts end to end."""
        return Frames(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def at(self, chosen: Array | slice) -> "Frames":
        """Some of the frames."""
        return Frames(self.values[chosen], self.times[chosen], self.levels[chosen])


class FrontEnd(Protocol):
    """Turns sound into frames. A model keeps its own, so it must be plain data."""

    @property
    def width(self) -> int:
        """The values in a frame."""

    @property
    def hop(self) -> float:
        """The seconds from one frame to the next."""

    @property
    def sample_rate(self) -> int:
        """That it works at, in Hz; 0 if it takes no sound."""

    @property
    def digest(self) -> str:
        """Changes whenever its frames would."""

    def analyse(self, sounds: Sequence[Sound]) -> list[Frames]:
        """The frames of each sound. They do not depend on the other sounds."""

    @property
    def reads(self) -> Source:
        """What it reads: audio, or features from elsewhere."""

    def check(self) -> None:
        """Raise ValueError if what was read of it from a model's file is not sound."""

    def describe(self) -> dict[str, Any]:
        """What `hmmdt info` prints."""


class Trimmed(NamedTuple):
    """Samples, and the seconds that were cut from before them."""

    samples: Array
    start: float = 0.0


def _constant_run(samples: Array) -> int:
    """How many samples of padding these start with."""
    if len(samples) < PADDING_RUN or samples[0] != samples[PADDING_RUN - 1]:
        return 0
    run = int(np.argmax(samples != samples[0]))
    return run if run >= PADDING_RUN else 0


def without_padding(sound: Sound) -> Trimmed:
    """The samples without the constant runs that editors add at the ends."""
    start = _constant_run(sound.samples)
    end = len(sound.samples) - _constant_run(sound.samples[::-1])
    return Trimmed(sound.samples[start : max(end, start)], start / sound.sample_rate)


def trimmed(sound: Sound, sample_rate: int, shortest: float) -> Trimmed:
    """Without padding, and at this sample rate; empty if under `shortest` seconds are left."""
    samples, start = without_padding(sound)
    if len(samples) < shortest * sound.sample_rate + 1:
        return Trimmed(samples[:0])
    if sound.sample_rate != sample_rate:  # an offset would ring at both ends
        samples = Sound(samples - samples.mean(), sound.sample_rate).resampled(sample_rate).samples
    return Trimmed(samples, start)
