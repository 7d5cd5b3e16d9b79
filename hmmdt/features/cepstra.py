"""Mel-frequency cepstra: 13 values every 10 ms, whatever the recording's level."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from hmmdt.corpus.records import Source
from hmmdt.corpus.samples import Sound
from hmmdt.features.front_end import Frames, levels_of, trimmed
from hmmdt.kernels.lanes import LANES
from hmmdt.kernels.signal import PRE_EMPHASIS, cut_frames, mel_cepstra, mel_energies
from hmmdt.support import archive, limits
from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers

CEPSTRA = 13  # coefficients in a frame
HOP, WINDOW = 0.010, 0.025  # seconds from one frame to the next, and seconds in a window
LOWEST_HZ = 60.0  # the lower edge of the mel bank; below it there is only hum
# The upper edge, as a share of the Nyquist frequency. Resamplers and codecs cut what lies above.
HIGHEST_SHARE = 0.95
# Frames with less than this share of the loudest frame's energy are dropped: no room is so quiet.
DIGITAL_SILENCE = 10 ** (-75 / 10)


def fft_size(sample_rate: int) -> int:
    """Return the smallest power of two that holds a window's samples at this sample rate."""
    return 1 << (round(WINDOW * sample_rate) - 1).bit_length()


def _corners(sample_rate: int, bands: int) -> Array:
    """Return the bank's lower edge, each band's centre and the upper edge, in Hz."""
    lowest, highest = np.log1p(np.array([LOWEST_HZ, HIGHEST_SHARE * sample_rate / 2]) / 700)
    return 700 * np.expm1(np.linspace(lowest, highest, bands + 2))


def mel_bank(sample_rate: int, bands: int) -> Array:
    """Return triangular filters of shape (bands, FFT bins), evenly spaced in log(1 + f / 700).

    They equal librosa's, but librosa's first import compiles for longer than all our kernels do.
    """
    corners = _corners(sample_rate, bands)
    hertz = np.fft.rfftfreq(fft_size(sample_rate), 1 / sample_rate)
    return np.array([np.interp(hertz, corners[b : b + 3], [0, 1, 0]) for b in range(bands)])


class _Tables(NamedTuple):
    """The constant arrays of the analysis, laid out for the kernels.

    Attributes
    ----------
    window : (samples in a window,)
        The Hamming window.
    bank : (bands, 2 * FFT bins)
        The mel filters. Each weight appears twice, for a bin's real and imaginary parts.
    nonzero : (bands, 2)
        Each filter's first nonzero column, and the column after its last.
    dct : (bands, LANES)
        The DCT matrix, padded with columns of zeros.
    emphasis : (bands,)
        The factor by which pre-emphasis multiplies the energy at each band's centre.
    """

    window: Array
    bank: Array
    nonzero: Array
    dct: Array
    emphasis: Array


@cache
def _tables(sample_rate: int, bands: int) -> _Tables:
    window = np.hamming(round(WINDOW * sample_rate)).astype(np.float32)
    bank = np.repeat(mel_bank(sample_rate, bands), 2, axis=1).astype(np.float32)
    firsts = (bank > 0).argmax(axis=1)
    ends = bank.shape[1] - (bank[:, ::-1] > 0).argmax(axis=1)
    dct = np.zeros((bands, LANES), np.float32)
    # The orthonormal DCT-II: cepstrum c weighs band b by cos(pi c (b + 1/2) / bands).
    angles = np.outer(np.arange(bands) + 0.5, np.arange(CEPSTRA)) * np.pi / bands
    dct[:, :CEPSTRA] = np.cos(angles) / np.linalg.norm(np.cos(angles), axis=0)
    radians = 2 * np.pi * _corners(sample_rate, bands)[1:-1] / sample_rate
    emphasis = np.abs(1 - PRE_EMPHASIS * np.exp(1j * radians)).astype(np.float32) ** 2
    return _Tables(window, bank, np.column_stack([firsts, ends]).astype(np.uint32), dct, emphasis)


class Cepstra(Struct, frozen=True, tag="cepstra", tag_field="kind"):
    """The MFCC front end. Its fields are the `features` settings of docs/config.md."""

    sample_rate: Annotated[int, Meta(ge=limits.LOWEST_RATE, le=48000)]
    bands: Annotated[int, Meta(ge=CEPSTRA, le=64)] = 26
    power: Annotated[float, Meta(ge=0, le=1)] = 0.0
    floor_db: Annotated[float, Meta(ge=20, le=200)] = 60.0
    energy: bool = True

    @property
    def width(self) -> int:
        """The number of values in a frame."""
        return CEPSTRA

    @property
    def hop(self) -> float:
        """The seconds from one frame to the next."""
        return HOP

    @property
    def digest(self) -> str:
        """A hash that changes whenever the frames that it makes would change."""
        return archive.digest(self)

    @property
    def reads(self) -> Source:
        """The kind of input that it takes, which is audio."""
        return "audio"

    def check(self) -> None:
        """Do nothing: it has no arrays, and its fields' ranges were checked as they were read."""

    def describe(self) -> dict[str, Any]:
        """Return the settings that `hmmdt info` prints."""
        settings = {name: getattr(self, name) for name in ("bands", "power", "floor_db", "energy")}
        return {"kind": "cepstra", "rate": self.sample_rate} | settings

    @property
    def band_hertz(self) -> Array:
        """The centre of each mel band."""
        return _corners(self.sample_rate, self.bands)[1:-1]

    def analyse(self, sounds: Sequence[Sound]) -> list[Frames]:
        """Return the MFCC frames of each sound. Digital silence gets no frames.

        The steps are window, FFT, mel filters, log or root, and DCT. Each step handles all the
        sounds at once, because threads that make many short calls wait for the GIL.
        """
        return self._cepstra(*self._mel_energies(sounds))

    def spectra(self, sounds: Sequence[Sound]) -> list[Frames]:
        """Return each sound's energy in each mel band, without the pre-emphasis."""
        frames, bounds = self._mel_energies(sounds)
        emphasis = _tables(self.sample_rate, self.bands).emphasis
        return frames._replace(values=frames.values / emphasis).split(bounds)

    def from_spectra(self, spectra: Sequence[Array]) -> list[Frames]:
        """Return the MFCC frames of sounds that are given as the values of `spectra`."""
        counts = np.array([len(spectrum) for spectrum in spectra])
        bands = np.concatenate(spectra) * _tables(self.sample_rate, self.bands).emphasis
        times = (HOP * ranges(0, counts)).astype(np.float32)
        levels = np.concatenate([levels_of(spectrum.sum(axis=1)) for spectrum in spectra])
        return self._cepstra(Frames(bands, times, levels), bounds_of(counts))

    def _mel_energies(self, sounds: Sequence[Sound]) -> tuple[Frames, Array]:
        """Return the mel energies of all the sounds end to end, and where each one's start."""
        tables = _tables(self.sample_rate, self.bands)
        clips = [trimmed(sound, self.sample_rate, WINDOW) for sound in sounds]
        sample_counts = np.array([len(clip.samples) for clip in clips])
        hop = HOP * self.sample_rate
        frame_counts = np.maximum(1 + (sample_counts - len(tables.window)) // hop, 0).astype(int)
        bounds = bounds_of(frame_counts)
        clip_of_frame = row_numbers(frame_counts)
        number_in_clip = ranges(0, frame_counts)
        starts = bounds_of(sample_counts)[clip_of_frame] + (number_in_clip * hop).astype(np.int64)

        # Pad to a multiple of LANES rows: the FFT rounds differently in a partly filled vector.
        count = len(starts)
        windowed = np.empty((count + -count % LANES, fft_size(self.sample_rate)), np.float32)
        windowed[count:] = 0
        energies = np.empty(count, np.float32)
        samples = np.concatenate([clip.samples for clip in clips])
        cut_frames(samples, starts, tables.window, windowed, energies)
        # The scale does not matter, and with norm="forward" NumPy stays in float32.
        spectra = np.fft.rfft(windowed, norm="forward").view(np.float32)
        bands = np.empty((count, self.bands), np.float32)
        mel_energies(spectra, tables.bank, tables.nonzero, bands)

        loudest = np.full(len(clips), 1e-30, np.float32)
        np.maximum.at(loudest, clip_of_frame, energies)
        energies /= loudest[clip_of_frame]
        # A frame stands for the hop at the middle of its window.
        first_times = np.array([clip.start for clip in clips]) + (WINDOW - HOP) / 2
        times = (first_times[clip_of_frame] + number_in_clip * HOP).astype(np.float32)
        audible = np.flatnonzero(energies > DIGITAL_SILENCE)
        frames = Frames(bands[audible], times[audible], 10 * np.log10(energies[audible]))
        return frames, np.searchsorted(audible, bounds)

    def _cepstra(self, frames: Frames, bounds: Array) -> list[Frames]:
        """Return each sound's cepstra, from what `_mel_energies` returns."""
        floor, dct = 10 ** (-self.floor_db / 10), _tables(self.sample_rate, self.bands).dct
        cepstra = np.empty((len(frames.values), LANES), np.float32)
        mel_cepstra(frames.values, bounds, floor, self.power, dct, cepstra)
        levels = np.maximum(frames.levels, -self.floor_db)
        if self.energy:
            cepstra[:, 0] = levels * np.float32(np.log(10) / 10)
        return Frames(cepstra[:, :CEPSTRA], frames.times, levels).split(bounds)
