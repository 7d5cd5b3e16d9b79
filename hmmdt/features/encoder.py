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

FRAME_SAMPLES = whisper.MEL_HOP * whisper.STRIDE  # samples from one output frame to the next
HOP = FRAME_SAMPLES / whisper.SAMPLE_RATE  # the same step, in seconds
PEAK = 0.5  # the peak amplitude to which every sound is scaled, so that its level does not matter
# Attention costs the square of the length, so a long sound is cut into overlapping windows. These
# are a window's frames, and the frames next to each cut that serve only as context.
WINDOW_FRAMES, CONTEXT_FRAMES = 500, 50
HALF_EXPONENT = 0x7C00  # the exponent's bits in a float16
BATCH_FRAMES = 1000  # output frames that share each matrix product, roughly


class _Window(NamedTuple):
    """Part of the log-mel input of sound number `sound`, and the output frames to keep from it."""

    sound: int
    mel: Array
    kept: slice


def _windows(sound: int, mel: Array) -> Iterator[_Window]:
    """Yield overlapping windows of `mel`, whose kept frames cover the sound exactly once."""
    count = -(-len(mel) // whisper.STRIDE)  # output frames, rounded up
    first_kept = 0
    while first_kept < count:
        start = max(first_kept - CONTEXT_FRAMES, 0)
        end = min(start + WINDOW_FRAMES, count)
        end_kept = end if end == count else end - CONTEXT_FRAMES
        window_mel = mel[start * whisper.STRIDE : end * whisper.STRIDE]
        yield _Window(sound, window_mel, slice(first_kept - start, end_kept - start))
        first_kept = end_kept


def _batches(windows: Sequence[_Window]) -> Iterator[list[_Window]]:
    batch: list[_Window] = []
    for window in windows:
        batch.append(window)
        if sum(len(member.mel) for member in batch) >= whisper.STRIDE * BATCH_FRAMES:
            yield batch
            batch = []
    if batch:
        yield batch


class Encoder(Struct, frozen=True, eq=False, dict=True, tag="encoder", tag_field="kind"):
    """The encoder front end. It holds its weights, so that a saved model needs no download.

    Attributes
    ----------
    source, revision, licence
        The repository or folder that the weights came from, its commit, and their licence.
    blocks, heads
        The number of transformer blocks to run, and of attention heads in each.
    weights
        The network's tensors by name, in half precision.
    mel_bank : (bands, FFT bins)
        The mel filters that make the network's input.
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
        """The sample rate that the network takes, in Hz."""
        return whisper.SAMPLE_RATE

    @property
    def width(self) -> int:
        """The number of values in a frame."""
        return len(self.axes)

    @property
    def hop(self) -> float:
        """The seconds from one frame to the next."""
        return HOP

    @cached_property
    def digest(self) -> str:
        """A hash that changes whenever the frames that it makes would change."""
        return archive.digest(self)

    @cached_property
    def network(self) -> whisper.Network:
        """The network, built from the weights on first use."""
        return whisper.Network(self.weights, self.blocks, self.heads)

    @property
    def reads(self) -> Source:
        """The kind of input that it takes, which is audio."""
        return "audio"

    def check(self) -> None:
        """Raise ValueError if the arrays, which came from a file, do not fit together."""
        bands, _ = self.mel_bank.shape
        kept, width = self.axes.shape
        if not (bands and kept) or width % LANES or width % self.heads:
            raise ValueError("its encoder's sizes do not fit together")
        require(self.mel_bank, "f4", (bands, whisper.FFT_SIZE // 2 + 1), 0, HUGE)
        require(self.axes, "f4", (kept, width), -1.001, 1.001)
        for name, shape in whisper.weight_shapes(width, bands, self.blocks, WINDOW_FRAMES).items():
            weights = self.weights[name]
            if weights.dtype != np.float16 or weights.shape != shape:
                raise ValueError("an array has the wrong type or shape")
            # NumPy is slow in float16, so test the bits: an all-ones exponent is infinity or NaN.
            require_range((weights.view(np.uint16) & HALF_EXPONENT).max(), 0, HALF_EXPONENT - 1)

    def describe(self) -> dict[str, Any]:
        """Return the settings and the origin that `hmmdt info` prints."""
        origin = {"encoder": self.source, "revision": self.revision, "licence": self.licence}
        return {"kind": "encoder", "rate": self.sample_rate, "blocks": self.blocks} | origin

    def analyse(self, sounds: Sequence[Sound]) -> list[Frames]:
        """Return each sound's frames: the network's hidden states, projected onto `axes`."""
        windows: list[_Window] = []
        times_and_levels = []
        for number, sound in enumerate(sounds):
            samples, start = trimmed(sound, self.sample_rate, 2 * HOP)
            energies = np.empty(0, np.float32)
            if len(samples) and np.ptp(samples):
                samples = samples - samples.mean()
                power = whisper.power_spectra(samples * np.float32(PEAK / np.abs(samples).max()))
                windows += _windows(number, whisper.log_mel(power, self.mel_bank))
                energies = power[:: whisper.STRIDE].sum(axis=1) + 1e-10
            times = (start + HOP * np.arange(len(energies))).astype(np.float32)
            levels = 10 * np.log10(energies / energies.max(initial=1e-10))
            times_and_levels.append((times, levels))

        values = [[np.empty((0, self.width), np.float32)] for _ in sounds]
        for batch in _batches(windows):
            outputs = self.network([window.mel for window in batch])
            for window, states in zip(batch, outputs, strict=True):
                values[window.sound].append(states[window.kept] @ self.axes.T)
        return [
            Frames(np.concatenate(parts), times, levels)
            for parts, (times, levels) in zip(values, times_and_levels, strict=True)
        ]
