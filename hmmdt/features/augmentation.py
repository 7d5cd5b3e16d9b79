"""Data augmentation: varied copies of the training audio, with more voices, rooms and channels."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from hmmdt.corpus.samples import Sound
from hmmdt.features import synthesis
from hmmdt.features.front_end import FrontEnd
from hmmdt.settings import Examples
from hmmdt.support.arrays import Array

TELEPHONE_RATE = 8000  # Hz
TELEPHONE_LOWEST_HZ = 300  # the lower edge of the telephone band
SHORTEST = 0.05  # seconds; a sound no longer than this only has its speed changed
SEED_STRIDE = 16  # the seed hashes one sample in this many, enough to tell recordings apart

# Ranges from which levels are drawn, in dB.
SNR_RANGE = (5, 40)  # signal-to-noise ratio with steady noise
HARSH_SNR_RANGE = (3, 25)  # signal-to-noise ratio with loud ambience
EVENT_RANGE = (-5, 25)  # level of a knock or a beep, relative to the sound's power
CLIPPING_RANGE = (-20, 3)  # level at which samples are clipped, relative to the sound's power

# The probability that a `harsh` copy gets each distortion. They are drawn independently.
REVERBERATION, CLIPPING, AMBIENCE, EVENT = 0.4, 0.2, 0.4, 0.3
EVENT_GAP = 0.4  # most seconds between speech and an event; the segmenter splits at longer gaps
SCRAMBLED = 0.65  # the probability that a background copy is scrambled speech, not ambience
FRAGMENT_RANGE = (0.05, 0.15)  # seconds in a scrambled fragment: a phone or two, never a word
WARP = 1.35  # scrambled speech plays faster or slower by up to this factor, like other voices


class Augmentation(NamedTuple):
    """One way to augment a sound. The default leaves it as it is.

    Attributes
    ----------
    speed
        Play the sound this many times as fast.
    telephone
        Resample to the telephone rate, and remove the bass from half of the sounds.
    noise
        Add steady noise to half of the sounds.
    harsh
        Add some of reverberation, clipping, loud ambience, and a knock or a beep.
    background
        Make something with no words in it: the speech backwards and in fragments, or ambience.
    share
        The share of the sounds that get this copy. The others get an empty one.
    """

    speed: float = 1.0
    telephone: bool = False
    noise: bool = False
    harsh: bool = False
    background: bool = False
    share: float = 1.0

    def apply(self, sound: Sound) -> Sound:
        """Return the augmented sound. Its samples seed every random choice, so reruns agree."""
        changes_more_than_speed = self != Augmentation(self.speed)
        if changes_more_than_speed and sound.seconds > SHORTEST:
            seeds = sound.samples[::SEED_STRIDE].tobytes(), repr(self).encode()
            rng = np.random.default_rng([zlib.crc32(seed) for seed in seeds])
            if self.share < 1 and rng.random() >= self.share:
                return Sound(sound.samples[:0], sound.sample_rate)
            if self.background:
                sound = _without_words(sound, rng)
            if self.telephone:
                sound = _by_telephone(sound, rng)
            if self.harsh:
                sound = _distorted(sound, rng)
            if self.noise and rng.random() < 0.5:
                white = rng.random(len(sound.samples) + 1, np.float32) - 0.5
                # Adding a random share of the previous sample weakens the high frequencies.
                noise = white[1:] + np.float32(rng.random()) * white[:-1]
                sound = _with_noise(sound, noise / noise.std(), rng.uniform(*SNR_RANGE))
        # Played faster, the same samples have a higher pitch and a shorter vocal tract.
        return Sound(sound.samples, sound.sample_rate * self.speed)


NO_AUGMENTATION = Augmentation()
BACKGROUND = Augmentation(noise=True, background=True)


def augmentations_for(
    settings: Examples, front_end: FrontEnd, with_background: bool
) -> list[Augmentation]:
    """Return the augmentations that the settings ask for and the front end can use.

    With `with_background`, the last of them makes the copies that have no words.
    """
    if front_end.reads != "audio":
        return []
    kinds = [Augmentation(speed, noise=settings.noise) for speed in settings.speeds]
    if settings.telephone and front_end.sample_rate > TELEPHONE_RATE:
        kinds.append(Augmentation(telephone=True, noise=settings.noise))
    if settings.harsh:
        kinds.append(Augmentation(harsh=True))
    return [*kinds, BACKGROUND] if with_background else kinds


def _amplitude(sound: Sound, decibels: float) -> np.float32:
    """Return the amplitude that lies `decibels` above the sound's standard deviation."""
    return np.float32(sound.samples.std() * 10 ** (decibels / 20))


def _with_noise(sound: Sound, noise: Array, snr: float) -> Sound:
    """Return the sound plus `noise`, which has unit power, at an SNR of `snr` dB."""
    return Sound(sound.samples + _amplitude(sound, -snr) * noise, sound.sample_rate)


@cache
def _telephone_high_pass() -> Array:
    from scipy.signal import butter

    sections = butter(4, TELEPHONE_LOWEST_HZ, "highpass", fs=TELEPHONE_RATE, output="sos")
    return sections.astype(np.float32)


def _by_telephone(sound: Sound, rng: np.random.Generator) -> Sound:
    from scipy.signal import sosfilt

    samples = sound.resampled(TELEPHONE_RATE).samples
    if rng.random() < 0.5:  # some lines keep the bass
        samples = sosfilt(_telephone_high_pass(), samples - samples.mean())
    return Sound(samples, TELEPHONE_RATE)


def _with_event(sound: Sound, rng: np.random.Generator) -> Sound:
    """Return the sound with a knock or a beep just before or after its loud part."""
    samples, rate = sound
    loud = np.flatnonzero(np.abs(samples) >= 0.15 * np.abs(samples).max())
    event = synthesis.event(rate, rng) * _amplitude(sound, rng.uniform(*EVENT_RANGE))
    gap = int(rng.uniform(0, EVENT_GAP) * rate)
    comes_first = rng.random() < 0.5
    start = loud[0] - gap - len(event) if comes_first else loud[-1] + gap
    before, after = max(-start, 0), max(start + len(event) - len(samples), 0)
    samples = np.pad(samples, (before, after))
    samples[before + start : before + start + len(event)] += event
    # Faint noise keeps the padding from being digital silence.
    floor = synthesis.coloured_noise(len(samples), rate, rng) * _amplitude(sound, -max(SNR_RANGE))
    return Sound(samples + floor, rate)


def _distorted(sound: Sound, rng: np.random.Generator) -> Sound:
    """Return the sound with a random choice of reverberation, ambience, clipping and an event."""
    rate = sound.sample_rate
    sound = Sound(sound.samples - sound.samples.mean(), rate)
    if rng.random() < REVERBERATION:
        sound = Sound(synthesis.reverberated(sound.samples, rate, rng), rate)
    if rng.random() < AMBIENCE:
        ambience = synthesis.ambience(len(sound.samples), rate, rng)
        sound = _with_noise(sound, ambience, rng.uniform(*HARSH_SNR_RANGE))
    if rng.random() < CLIPPING:
        level = _amplitude(sound, rng.uniform(*CLIPPING_RANGE))
        sound = Sound(sound.samples.clip(-level, level), rate)
    return _with_event(sound, rng) if rng.random() < EVENT else sound


def _without_words(sound: Sound, rng: np.random.Generator) -> Sound:
    """Return a background example: ambience, or the sound reversed and shuffled in fragments."""
    samples, rate = sound
    if rng.random() >= SCRAMBLED:
        return Sound(synthesis.ambience(len(samples), rate, rng), rate)
    most_fragments = int(sound.seconds / FRAGMENT_RANGE[0]) + 1
    sizes = rng.uniform(*FRAGMENT_RANGE, most_fragments) * rate
    cuts = np.cumsum(sizes).astype(int)
    backwards = (samples - samples.mean())[::-1]
    fragments = np.split(backwards, cuts[cuts < len(samples)])
    # Favour loud fragments: most of a clip may be pause, which the silence model already covers.
    powers = np.array([fragment @ fragment / len(fragment) for fragment in fragments]) + 1e-30
    chances = powers**0.25 / np.sum(powers**0.25)
    chosen = rng.choice(len(fragments), len(fragments), p=chances / chances.sum())
    scrambled = np.concatenate([fragments[n] for n in chosen])
    return Sound(scrambled, rate * WARP ** rng.uniform(-1, 1))
