"""Altered copies of the training audio, which show the models more voices and channels."""

import zlib
from typing import NamedTuple

import numpy as np
import scipy.fft

from hmmdt import audio
from hmmdt.arrays import Array

TELEPHONE_RATE, TELEPHONE_LOWEST_HZ = 8000, 300
SNR_RANGE = (10, 40)  # dB


class Copy(NamedTuple):
    speed: float = 1.0
    telephone: bool = False
    noise: bool = False

    def apply(self, samples: Array, rate: float) -> tuple[Array, float]:
        """The altered samples, and the rate to play them at. The samples seed every choice."""
        if not (self.telephone or self.noise):
            return samples, rate * self.speed
        rng = np.random.default_rng([zlib.crc32(samples.tobytes()), round(100 * self.speed)])
        if self.telephone:
            samples, rate = audio.resample(samples, rate, TELEPHONE_RATE), TELEPHONE_RATE
            if len(samples) and rng.random() < 0.5:  # some lines keep the bass
                samples = _high_pass(samples, rate)
        if self.noise and len(samples) and rng.random() < 0.5:
            white = rng.random(len(samples) + 1, np.float32) - 0.5
            noise = white[1:] + np.float32(rng.random()) * white[:-1]
            scale = samples.std() / max(noise.std(), 1e-9) * 10 ** (-rng.uniform(*SNR_RANGE) / 20)
            samples = samples + np.float32(scale) * noise
        return samples, rate * self.speed


ORIGINAL = Copy()


def _high_pass(samples: Array, rate: float) -> Array:
    """With the gain of a fourth-order Butterworth filter."""
    size = scipy.fft.next_fast_len(len(samples) + 256, real=True)
    ratio = (scipy.fft.rfftfreq(size, 1 / rate).astype(np.float32) / TELEPHONE_LOWEST_HZ) ** 4
    spectrum = scipy.fft.rfft(samples - samples.mean(), size) * (ratio / np.hypot(1, ratio))
    return scipy.fft.irfft(spectrum, size)[: len(samples)]
