"""The pretrained front end: hidden states of Whisper's encoder, every 20 ms."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from hmmdt.corpus.records import Source
from hmmdt.corpus.samples import Sound
from hmmdt.features import whisper
from hmmdt.features.front_end import Frames, levels_of, trimmed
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
BATCH_FRAMES = 250  # output frames that share each matrix product, roughly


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
        The network's tensors by name, in half precision. The English model's file leaves them out.
    mel_bank : (bands, FFT bins)
        The mel filters that make the network's input.
    """

    source: str
    revision: str
    licence: str
    blocks: Annotated[int, Meta(ge=1, le=64)]
    heads: Annotated[int, Meta(ge=1, le=64)]
    weights: dict[str, Array]
    mel_bank: Array

    @property
    def sample_rate(self) -> int:
        """The sample rate that the network takes, in Hz."""
        return whisper.SAMPLE_RATE

    @property
    def width(self) -> int:
        """The number of values in a frame."""
        return len(self.weights["conv1.bias"])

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
        (bands, _), width = self.mel_bank.shape, self.width
        if not (bands and width) or width % LANES or width % self.heads:
            raise ValueError("its encoder's sizes do not fit together")
        require(self.mel_bank, "f4", (bands, whisper.FFT_SIZE // 2 + 1), 0, HUGE)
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

    @property
    def band_hertz(self) -> Array:
        """The centre of each mel band."""
        hertz = np.fft.rfftfreq(whisper.FFT_SIZE, 1 / whisper.SAMPLE_RATE)
        return self.mel_bank @ hertz / self.mel_bank.sum(axis=1)

    @property
    def _band_widths(self) -> Array:
        """What undoes the scaling of Whisper's filters, each of which is divided by its width."""
        return 1 / self.mel_bank.max(axis=1)

    def analyse(self, sounds: Sequence[Sound]) -> list[Frames]:
        """Return each sound's frames, which are the network's hidden states."""
        spectra = self.spectra(sounds)
        encoded = self.from_spectra([spectrum.values for spectrum in spectra])
        return [
            frames._replace(times=spectrum.times[:: whisper.STRIDE])
            for frames, spectrum in zip(encoded, spectra, strict=True)
        ]

    def spectra(self, sounds: Sequence[Sound]) -> list[Frames]:
        """Return each sound's energy in each mel band, every 10 ms."""
        spectra, bank = [], self.mel_bank.T * self._band_widths
        for sound in sounds:
            samples, start = trimmed(sound, self.sample_rate, 2 * HOP)
            bands = np.empty((0, len(self.mel_bank)), np.float32)
            if len(samples) and np.ptp(samples):
                samples = samples - samples.mean()
                samples *= np.float32(PEAK / np.abs(samples).max())
                bands = whisper.power_spectra(samples) @ bank
            times = (start + HOP / whisper.STRIDE * np.arange(len(bands))).astype(np.float32)
            spectra.append(Frames(bands, times, levels_of(bands.sum(axis=1))))
        return spectra

    def from_spectra(self, spectra: Sequence[Array]) -> list[Frames]:
        """Return the frames of sounds that are given as the values of `spectra`."""
        windows: list[_Window] = []
        widths = self._band_widths
        for number, spectrum in enumerate(spectra):
            if len(spectrum):
                windows += _windows(number, whisper.log_mel(spectrum / widths))
        parts = [[np.empty((0, self.width), np.float32)] for _ in spectra]
        for batch in _batches(windows):
            outputs = self.network([window.mel for window in batch])
            for window, states in zip(batch, outputs, strict=True):
                parts[window.sound].append(states[window.kept])
        frames = []
        for values, spectrum in zip(map(np.concatenate, parts), spectra, strict=True):
            times = np.float32(HOP) * np.arange(len(values), dtype=np.float32)
            frames.append(Frames(values, times, levels_of(spectrum[:: whisper.STRIDE].sum(axis=1))))
        return frames
