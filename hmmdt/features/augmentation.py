"""Altered copies of the training audio, which show the models more voices and channels."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from hmmdt.corpus.samples import Sound
from hmmdt.support.arrays import Array

TELEPHONE_RATE = 8000
TELEPHONE_LOWEST_HZ = 300
SNR_RANGE = (10, 40)  # dB; with more noise than this, clean speech starts to suffer


class Augmentation(NamedTuple):
    """One way to alter a sound. The default leaves it as it is."""

    speed: float = 1.0
    telephone: bool = False
    noise: bool = False

    def apply(self, sound: Sound) -> Sound:
        """The altered sound. Its own samples seed every choice, so that a rerun repeats them."""
        if self.telephone or self.noise:
            seed = [zlib.crc32(sound.samples.tobytes()), round(100 * self.speed)]
            rng = np.random.default_rng(seed)
            if self.telephone:
                sound = _by_telephone(sound, rng)
            if self.noise and len(sound.samples) and rng.random() < 0.5:
                sound = _with_noise(sound, rng)
        # Played faster, the same samples have a higher pitch and a shorter vocal tract.
        return Sound(sound.samples, sound.sample_rate * self.speed)


UNALTERED = Augmentation()


@cache
def _high_pass() -> Array:
    from scipy.signal import butter

    sections = butter(4, TELEPHONE_LOWEST_HZ, "highpass", fs=TELEPHONE_RATE, output="sos")
    return sections.astype(np.float32)


def _by_telephone(sound: Sound, rng: np.random.Generator) -> Sound:
    from scipy.signal import sosfilt

    samples = sound.resampled(TELEPHONE_RATE).samples
    if len(samples) and rng.random() < 0.5:  # some lines keep the bass
        samples = sosfilt(_high_pass(), samples - samples.mean())
    return Sound(samples, TELEPHONE_RATE)


def _with_noise(sound: Sound, rng: np.random.Generator) -> Sound:
    white = rng.random(len(sound.samples) + 1, np.float32) - 0.5
    noise = white[1:] + np.float32(rng.random()) * white[:-1]  # from white to dull
    gain = sound.samples.std() / max(noise.std(), 1e-9) * 10 ** (-rng.uniform(*SNR_RANGE) / 20)
    return Sound(sound.samples + np.float32(gain) * noise, sound.sample_rate)
