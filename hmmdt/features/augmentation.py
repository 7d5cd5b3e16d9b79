"""Altered copies of the training audio, which show the models more voices, rooms and channels."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from hmmdt.corpus.samples import Sound
from hmmdt.features import synthesis
from hmmdt.features.front_end import FrontEnd
from hmmdt.settings import Examples
from hmmdt.support.arrays import Array

TELEPHONE_RATE = 8000
TELEPHONE_LOWEST_HZ = 300
SHORTEST = 0.05  # seconds; less is not worth altering
SEED_STRIDE = 16  # samples; so few tell recordings apart as well as all do

# Ranges in dB, relative to the sound's power.
SNR_RANGE = (5, 40)
HARSH_SNR_RANGE = (3, 25)
EVENT_RANGE = (-5, 25)
CLIPPING_RANGE = (-20, 3)  # of the level at which samples are cut off

# How often a harsh copy gets each harm. Some get several.
REVERBERATION, CLIPPING, AMBIENCE, EVENT = 0.4, 0.2, 0.4, 0.3
EVENT_GAP = 0.4  # seconds at most from the sound; further away, the cutter parts them
SCRAMBLED = 0.65  # the share of a background copy that is made from speech
FRAGMENT_RANGE = (0.05, 0.15)  # seconds: a phone or two, and so never a word
WARP = 1.35  # scrambled speech plays up to this much faster or slower, as if by other people


class Augmentation(NamedTuple):
    """One way to alter a sound. The default leaves it as it is.

    Attributes
    ----------
    noise
        Add steady noise, to half of the sounds.
    harsh
        Add some of reverberation, clipping, loud ambience, and a knock or a beep.
    background
        Make something with no words in it: the speech backwards and in fragments, or ambience.
    share
        Of the sounds that get such a copy. For the rest it is empty.
    """

    speed: float = 1.0
    telephone: bool = False
    noise: bool = False
    harsh: bool = False
    background: bool = False
    share: float = 1.0

    def apply(self, sound: Sound) -> Sound:
        """The altered sound. Its own samples seed every choice, so that a rerun repeats them."""
        if self != Augmentation(self.speed) and sound.seconds > SHORTEST:
            seeds = sound.samples[::SEED_STRIDE].tobytes(), repr(self).encode()
            rng = np.random.default_rng([zlib.crc32(seed) for seed in seeds])
            if self.share < 1 and rng.random() >= self.share:
                return Sound(sound.samples[:0], sound.sample_rate)
            if self.background:
                sound = _without_words(sound, rng)
            if self.telephone:
                sound = _by_telephone(sound, rng)
            if self.harsh:
                sound = _harmed(sound, rng)
            if self.noise and rng.random() < 0.5:
                white = rng.random(len(sound.samples) + 1, np.float32) - 0.5
                noise = white[1:] + np.float32(rng.random()) * white[:-1]  # from white to dull
                sound = _mixed(sound, noise / noise.std(), rng.uniform(*SNR_RANGE))
        # Played faster, the same samples have a higher pitch and a shorter vocal tract.
        return Sound(sound.samples, sound.sample_rate * self.speed)


UNALTERED = Augmentation()
BACKGROUND = Augmentation(noise=True, background=True)


def augmentations_for(
    settings: Examples, front_end: FrontEnd, with_background: bool
) -> list[Augmentation]:
    """Return those that the settings ask for and the front end can use, with the background last."""
    if front_end.reads != "audio":
        return []
    kinds = [Augmentation(speed, noise=settings.noise) for speed in settings.speeds]
    if settings.telephone and front_end.sample_rate > TELEPHONE_RATE:
        kinds.append(Augmentation(telephone=True, noise=settings.noise))
    if settings.harsh:
        kinds.append(Augmentation(harsh=True))
    return [*kinds, BACKGROUND] if with_background else kinds


def _amplitude(sound: Sound, decibels: float) -> np.float32:
    return np.float32(sound.samples.std() * 10 ** (decibels / 20))


def _mixed(sound: Sound, noise: Array, snr: float) -> Sound:
    return Sound(sound.samples + _amplitude(sound, -snr) * noise, sound.sample_rate)


@cache
def _high_pass() -> Array:
    from scipy.signal import butter

    sections = butter(4, TELEPHONE_LOWEST_HZ, "highpass", fs=TELEPHONE_RATE, output="sos")
    return sections.astype(np.float32)


def _by_telephone(sound: Sound, rng: np.random.Generator) -> Sound:
    from scipy.signal import sosfilt

    samples = sound.resampled(TELEPHONE_RATE).samples
    if rng.random() < 0.5:  # some lines keep the bass
        samples = sosfilt(_high_pass(), samples - samples.mean())
    return Sound(samples, TELEPHONE_RATE)


def _with_event(sound: Sound, rng: np.random.Generator) -> Sound:
    """Just before or after the sound's loud part."""
    samples, rate = sound
    loud = np.flatnonzero(np.abs(samples) >= 0.15 * np.abs(samples).max())
    own = synthesis.event(rate, rng) * _amplitude(sound, rng.uniform(*EVENT_RANGE))
    gap = int(rng.uniform(0, EVENT_GAP) * rate)
    start = loud[0] - gap - len(own) if rng.random() < 0.5 else loud[-1] + gap
    before, after = max(-start, 0), max(start + len(own) - len(samples), 0)
    samples = np.pad(samples, (before, after))
    samples[before + start : before + start + len(own)] += own
    floor = synthesis.coloured_noise(len(samples), rate, rng) * _amplitude(sound, -max(SNR_RANGE))
    return Sound(samples + floor, rate)


def _harmed(sound: Sound, rng: np.random.Generator) -> Sound:
    rate = sound.sample_rate
    sound = Sound(sound.samples - sound.samples.mean(), rate)
    if rng.random() < REVERBERATION:
        sound = Sound(synthesis.reverberated(sound.samples, rate, rng), rate)
    if rng.random() < AMBIENCE:
        sound = _mixed(
            sound, synthesis.ambience(len(sound.samples), rate, rng), rng.uniform(*HARSH_SNR_RANGE)
        )
    if rng.random() < CLIPPING:
        level = _amplitude(sound, rng.uniform(*CLIPPING_RANGE))
        sound = Sound(sound.samples.clip(-level, level), rate)
    return _with_event(sound, rng) if rng.random() < EVENT else sound


def _without_words(sound: Sound, rng: np.random.Generator) -> Sound:
    samples, rate = sound
    if rng.random() >= SCRAMBLED:
        return Sound(synthesis.ambience(len(samples), rate, rng), rate)
    sizes = rng.uniform(*FRAGMENT_RANGE, int(sound.seconds / FRAGMENT_RANGE[0]) + 1) * rate
    cuts = np.cumsum(sizes).astype(int)
    fragments = np.split((samples - samples.mean())[::-1], cuts[cuts < len(samples)])
    # Most of a clip may be pause, of which the silence model hears enough.
    powers = np.array([own @ own / len(own) for own in fragments]) + 1e-30
    chances = powers**0.25 / np.sum(powers**0.25)
    chosen = rng.choice(len(fragments), len(fragments), p=chances / chances.sum())
    return Sound(np.concatenate([fragments[n] for n in chosen]), rate * WARP ** rng.uniform(-1, 1))
