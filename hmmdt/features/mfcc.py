"""Mel-frequency cepstra: 13 values every 10 ms, whatever the recording's level.

Derivatives, LDA and mean normalisation are linear and cheap, so they are not stored: see `view`.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from hmmdt import audio
from hmmdt.arrays import Array, bounds_of, owners, ranges
from hmmdt.kernels.lanes import LANES
from hmmdt.kernels.signal import cut_frames, mel_cepstra
from hmmdt.settings import Features

CEPSTRA = 13
HOP, WINDOW = 0.010, 0.025  # seconds
LOWEST_HZ, HIGHEST_SHARE = 60.0, 0.95  # resamplers and codecs cut what lies just below Nyquist
DEAD = 10 ** (-75 / 10)  # frames this far under the loudest are digital silence

# The columns of a row, after the cepstra: when the frame starts, and its dB under the loudest.
TIME, LEVEL, COLUMNS = CEPSTRA, CEPSTRA + 1, LANES


def fft_size(rate: int) -> int:
    return 1 << (round(WINDOW * rate) - 1).bit_length()


def mel_bank(rate: int, bands: int) -> Array:
    """Triangular filters, bands by FFT bins, evenly spaced on HTK's mel scale.

    They equal librosa's, whose first import compiles for longer than all of our kernels do.
    """
    lowest, highest = np.log1p(np.array([LOWEST_HZ, HIGHEST_SHARE * rate / 2]) / 700)
    corners = 700 * np.expm1(np.linspace(lowest, highest, bands + 2))
    hertz = scipy.fft.rfftfreq(fft_size(rate), 1 / rate)
    return np.array([np.interp(hertz, corners[b : b + 3], [0, 1, 0]) for b in range(bands)])


class _Tables(NamedTuple):
    window: Array
    bank: Array
    reach: Array
    dct: Array


@cache
def _tables(rate: int, bands: int) -> _Tables:
    bank = np.repeat(mel_bank(rate, bands), 2, axis=1).astype(np.float32)
    ends = bank.shape[1] - (bank[:, ::-1] > 0).argmax(axis=1)
    reach = np.stack([(bank > 0).argmax(axis=1), ends], axis=1).astype(np.uint32)
    dct = np.zeros((bands, COLUMNS), np.float32)
    dct[:, :CEPSTRA] = scipy.fft.dct(np.eye(bands), norm="ortho")[:, :CEPSTRA]
    return _Tables(np.hamming(round(WINDOW * rate)).astype(np.float32), bank, reach, dct)


def _without_padding(samples: Array) -> tuple[Array, int]:
    """Cut the constant runs that editors add at the ends; also return where the rest starts."""
    run = 64
    if len(samples) < run or (samples[0] != samples[run - 1] and samples[-1] != samples[-run]):
        return samples, 0
    start = int(np.argmax(samples != samples[0]))
    tail = int(np.argmax(samples[::-1] != samples[-1]))
    start, tail = start * (start >= run), tail * (tail >= run)
    return samples[start : max(len(samples) - tail, start)], start


class Clip(NamedTuple):
    """Samples at the features' rate, and when in their recording they start."""

    samples: Array
    start: float = 0.0


def clip_of(samples: Array, rate: float, settings: Features) -> Clip:
    samples, skipped = _without_padding(samples)
    if len(samples) < WINDOW * rate + 1:
        return Clip(samples[:0])
    if rate != settings.rate:  # an offset would ring at both ends
        samples = audio.resample(samples - samples.mean(), rate, settings.rate)
    return Clip(samples, skipped / rate)


def mfcc(clips: Sequence[Clip], settings: Features) -> list[Array]:
    """For each clip, a row for each frame that is not digital silence.

    Many clips share each call, as threads that make short calls wait for the GIL between them.
    """
    window, bank, reach, dct = _tables(settings.rate, settings.bands)
    hop, sizes = HOP * settings.rate, np.array([len(clip.samples) for clip in clips])
    counts = np.maximum(1 + (sizes - len(window)) // hop, 0).astype(np.int64)
    bounds, owner, number = bounds_of(counts), owners(counts), ranges(0, counts)
    starts = bounds_of(sizes)[owner] + (number * hop).astype(np.int64)
    # The FFT rounds differently in the rows that do not fill its vectors, so let none be left over.
    frames = np.empty((len(starts) + -len(starts) % LANES, fft_size(settings.rate)), np.float32)
    frames[len(starts) :] = 0
    energies, rows = np.empty(len(starts), np.float32), np.empty((len(starts), COLUMNS), np.float32)
    cut_frames(np.concatenate([clip.samples for clip in clips]), starts, window, frames, energies)
    spectra, floor = scipy.fft.rfft(frames).view(np.float32), 10 ** (-settings.floor_db / 10)
    mel_cepstra(spectra, bounds, bank, reach, floor, settings.power, dct, rows)

    loudest = np.full(len(clips), 1e-30, np.float32)
    np.maximum.at(loudest, owner, energies)
    energies /= loudest[owner]
    level = np.log(np.maximum(energies, floor))
    if settings.energy:
        rows[:, 0] = level
    rows[:, LEVEL] = level * (10 / np.log(10))
    rows[:, TIME] = np.array([clip.start for clip in clips])[owner] + number * HOP
    live = np.flatnonzero(energies > DEAD)
    return np.split(rows.take(live, axis=0), np.searchsorted(live, bounds[1:-1]))


def cepstra(samples: Array, rate: float, settings: Features) -> Array:
    """`mfcc` for one recording."""
    return mfcc([clip_of(samples, rate, settings)], settings)[0]
