"""The pretrained front end: hidden states of Whisper's encoder, every 20 ms."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from hmmdt.corpus.records import Source
from hmmdt.corpus.samples import Sound
from hmmdt.features import whisper
from hmmdt.features.front_end import Frames, trimmed
from hmmdt.kernels.lanes import LANES
from hmmdt.support import archive
from hmmdt.support.arrays import HUGE, Array, require, require_range

FRAME_SAMPLES = whisper.MEL_HOP * whisper.STRIDE
HOP = FRAME_SAMPLES / whisper.SAMPLE_RATE
PEAK = 0.5  # every sound is scaled to it, so that its level does not matter
# In frames. Attention costs the square of the length, so a long sound is seen in windows.
WINDOW_FRAMES, CONTEXT_FRAMES = 500, 50
HALF_EXPONENT = 0x7C00  # the exponent's bits in a float16
BATCH_FRAMES = 1000  # in one matrix product; more are no faster


class _Window(NamedTuple):
    """Part of one sound's input, and the frames of its output to keep."""

    sound: int
    mel: Array
    kept: slice


def _windows(sound: int, mel: Array) -> Iterator[_Window]:
    count = -(-len(mel) // whisper.STRIDE)
    first_kept = 0
    while first_kept < count:
        start = max(first_kept - CONTEXT_FRAMES, 0)
        end = min(start + WINDOW_FRAMES, count)
        end_kept = end if end == count else end - CONTEXT_FRAMES
        own = mel[start * whisper.STRIDE : end * whisper.STRIDE]
        yield _Window(sound, own, slice(first_kept - start, end_kept - start))
        first_kept = end_kept


def _batches(windows: Sequence[_Window]) -> Iterator[list[_Window]]:
    batch: list[_Window] = []
    for window in windows:
        batch.append(window)
        if sum(len(each.mel) for each in batch) >= whisper.STRIDE * BATCH_FRAMES:
            yield batch
            batch = []
    if batch:
        yield batch


class Encoder(Struct, frozen=True, eq=False, dict=True, tag="encoder", tag_field="kind"):
    """All that it takes to run the encoder, so that a model needs no network.

    Attributes
    ----------
    source, revision, licence
        Where the weights are from.
    weights
        By name, in half precision.
    mel_bank : (bands, FFT bins)
    axes : (width, the network's width)
        Frames are stored along these principal axes, which keeps the cache small.
    """

    source: str
    revision: str
    licence: str
    blocks: Annotated[int, Meta(ge=1, le=64)]
    heads: Annotated[int, Meta(ge=1, le=64)]
    weights: dict[str, Array]
    mel_bank: Array
    axes: Array

    @property
    def sample_rate(self) -> int:
        """In Hz."""
        return whisper.SAMPLE_RATE

    @property
    def width(self) -> int:
        """The values in a frame."""
        return len(self.axes)

    @property
    def hop(self) -> float:
        """The seconds from one frame to the next."""
        return HOP

    @cached_property
    def digest(self) -> str:
        """Changes whenever its frames would."""
        return archive.digest(self)

    @cached_property
    def network(self) -> whisper.Network:
        """Made on first use."""
        return whisper.Network(self.weights, self.blocks, self.heads)

    @property
    def reads(self) -> Source:
        """What it reads: audio, or features from elsewhere."""
        return "audio"

    def check(self) -> None:
        """Raise ValueError if the arrays, which came from a file, do not fit together."""
        (bands, _), (kept, width) = self.mel_bank.shape, self.axes.shape
        if not (bands and kept) or width % LANES or width % self.heads:
            raise ValueError("its encoder's sizes do not fit together")
        require(self.mel_bank, "f4", (bands, whisper.FFT_SIZE // 2 + 1), 0, HUGE)
        require(self.axes, "f4", (kept, width), -1.001, 1.001)
        for name, shape in whisper.weight_shapes(width, bands, self.blocks, WINDOW_FRAMES).items():
            weights = self.weights[name]
            if weights.dtype != np.float16 or weights.shape != shape:
                raise ValueError("an array has the wrong type or shape")
            # NumPy is slow in half precision, so test the bits: all ones is infinity or NaN.
            require_range((weights.view(np.uint16) & HALF_EXPONENT).max(), 0, HALF_EXPONENT - 1)

    def describe(self) -> dict[str, Any]:
        """What `hmmdt info` prints."""
        origin = {"encoder": self.source, "revision": self.revision, "licence": self.licence}
        return {"kind": "encoder", "rate": self.sample_rate, "blocks": self.blocks} | origin

    def analyse(self, sounds: Sequence[Sound]) -> list[Frames]:
        """Log-mel spectra, the network, and its output along the axes."""
        windows: list[_Window] = []
        timing = []
        for number, sound in enumerate(sounds):
            samples, start = trimmed(sound, self.sample_rate, 2 * HOP)
            energies = np.empty(0, np.float32)
            if len(samples) and np.ptp(samples):
                samples = samples - samples.mean()
                power = whisper.power_spectra(samples * np.float32(PEAK / np.abs(samples).max()))
                windows += _windows(number, whisper.log_mel(power, self.mel_bank))
                energies = power[:: whisper.STRIDE].sum(axis=1) + 1e-10
            times = (start + HOP * np.arange(len(energies))).astype(np.float32)
            timing.append((times, 10 * np.log10(energies / energies.max(initial=1e-10))))

        values = [[np.empty((0, self.width), np.float32)] for _ in sounds]
        for batch in _batches(windows):
            for window, states in zip(batch, self.network([own.mel for own in batch]), strict=True):
                values[window.sound].append(states[window.kept] @ self.axes.T)
        return [
            Frames(np.concatenate(own), *rest) for own, rest in zip(values, timing, strict=True)
        ]
