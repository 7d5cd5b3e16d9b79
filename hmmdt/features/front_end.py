"""The interface of a front end, which gives frames of any width and hop, with times and levels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from hmmdt.corpus.records import Source
from hmmdt.corpus.samples import Sound
from hmmdt.support.arrays import Array

PADDING_RUN = 64  # this many equal samples in a row are padding, since no microphone gives them


class Frames(NamedTuple):
    """The frames of one utterance, or of several end to end.

    Attributes
    ----------
    values : (frames, width)
        The front end's output, with a row for each frame.
    times : (frames,)
        The start of the hop that each frame stands for, in seconds.
    levels : (frames,)
        Each frame's energy in dB, relative to the utterance's loudest frame.
    """

    values: Array
    times: Array
    levels: Array

    @staticmethod
    def none(width: int) -> "Frames":
        """Return the empty `Frames` of an utterance with no frames of this width."""
        return Frames(np.empty((0, width), np.float32), *np.empty((2, 0), np.float32))

    @staticmethod
    def join(parts: Sequence["Frames"]) -> "Frames":
        """Return the frames of all the parts, end to end."""
        return Frames(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def at(self, chosen: Array | slice) -> "Frames":
        """Return the chosen frames, with their times and levels."""
        return Frames(self.values[chosen], self.times[chosen], self.levels[chosen])

    def split(self, bounds: Array) -> list["Frames"]:
        """Return the frames between each bound and the next."""
        return [self.at(slice(start, end)) for start, end in pairwise(bounds.tolist())]


def levels_of(energies: Array) -> Array:
    """Return the `Frames.levels` of one utterance, from the energy of each frame."""
    energies = energies + 1e-20
    return 10 * np.log10(energies / energies.max(initial=1e-20))


class FrontEnd(Protocol):
    """An object that turns sound into frames. It is saved with a model, so it is plain data."""

    @property
    def width(self) -> int:
        """The number of values in a frame."""

    @property
    def hop(self) -> float:
        """The seconds from one frame to the next."""

    @property
    def sample_rate(self) -> int:
        """The sample rate at which it analyses sound, in Hz, or 0 if it takes no sound."""

    @property
    def digest(self) -> str:
        """A hash that changes whenever the frames that it makes would change."""

    def analyse(self, sounds: Sequence[Sound]) -> list[Frames]:
        """Return the frames of each sound. They do not depend on the other sounds."""

    @property
    def reads(self) -> Source:
        """The kind of input that it takes: audio, or features made elsewhere."""

    def check(self) -> None:
        """Raise ValueError if its fields, as read from a model's file, are not valid."""

    def describe(self) -> dict[str, Any]:
        """Return the settings that `hmmdt info` prints."""


class Trimmed(NamedTuple):
    """Samples, and the seconds that were cut from before them."""

    samples: Array
    start: float = 0.0


def _leading_padding(samples: Array) -> int:
    """Return the number of samples of constant padding at the start, which may be 0."""
    if len(samples) < PADDING_RUN or samples[0] != samples[PADDING_RUN - 1]:
        return 0
    run = int(np.argmax(samples != samples[0]))
    return run if run >= PADDING_RUN else 0


def without_padding(sound: Sound) -> Trimmed:
    """Return the sound's samples without the constant runs that editors add at the ends."""
    start = _leading_padding(sound.samples)
    end = len(sound.samples) - _leading_padding(sound.samples[::-1])
    return Trimmed(sound.samples[start : max(end, start)], start / sound.sample_rate)


def trimmed(sound: Sound, sample_rate: int, shortest: float) -> Trimmed:
    """Return the sound's samples without padding, resampled to `sample_rate`.

    The result is empty if less than `shortest` seconds are left.
    """
    samples, start = without_padding(sound)
    if len(samples) < shortest * sound.sample_rate + 1:
        return Trimmed(samples[:0])
    if sound.sample_rate != sample_rate:
        # Remove the mean first, since a DC offset makes the resampler ring at both ends.
        samples = Sound(samples - samples.mean(), sound.sample_rate).resampled(sample_rate).samples
    return Trimmed(samples, start)
