"""Mel-frequency cepstra: 13 values every 10 ms, whatever the recording's level.

Derivatives, LDA and mean normalisation are linear and cheap, so they are not stored: see `view`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from hmmdt import audio
from hmmdt.arrays import Array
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


def mfcc(samples: Array, rate: float, settings: Features) -> Array:
    """A row for each frame that is not digital silence."""
    window, bank, reach, dct = _tables(settings.rate, settings.bands)
    samples, skipped = _without_padding(samples)
    if len(samples) < WINDOW * rate + 1:
        return np.empty((0, COLUMNS), np.float32)
    if rate != settings.rate:  # an offset would ring at both ends
        samples = audio.resample(samples - samples.mean(), rate, settings.rate)
    hop = HOP * settings.rate
    count = max(0, 1 + int((len(samples) - len(window)) // hop))
    frames = np.empty((count, fft_size(settings.rate)), np.float32)
    energies = np.empty(count, np.float32)
    cut_frames(np.ascontiguousarray(samples), hop, window, frames, energies)
    rows = np.empty((count, COLUMNS), np.float32)
    spectra = scipy.fft.rfft(frames).view(np.float32)
    floor = 10 ** (-settings.floor_db / 10)
    mel_cepstra(spectra, bank, reach, floor, settings.power, dct, rows)
    energies /= max(energies.max(initial=0), 1e-30)
    level = np.log(np.maximum(energies, floor))
    if settings.energy:
        rows[:, 0] = level
    rows[:, LEVEL] = level * (10 / np.log(10))
    rows[:, TIME] = skipped / rate + np.arange(count) * HOP
    return rows if energies.min(initial=1) > DEAD else rows[energies > DEAD]
