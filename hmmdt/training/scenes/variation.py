"""The changes of voice, room and microphone that make each scene new. All work on mel energies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmdt.features.cepstra import HOP
from hmmdt.support.arrays import Array
from hmmdt.training.scenes.sources import Sources, Strip

Generator = np.random.Generator


@dataclass(frozen=True, eq=False)
class Studio:
    """What the changes need to know: the centre of each mel band in Hz, and the sources."""

    band_hertz: Array
    sources: Sources

    @cached_property
    def warps(self) -> list[Array]:
        """Matrices that stretch a log spectrum along the frequency axis, each by some factor."""
        from scipy.interpolate import CubicSpline

        hertz = self.band_hertz
        interpolate = CubicSpline(hertz, np.eye(len(hertz)))  # straight lines would blur formants
        factors = np.exp(np.linspace(-0.16, 0.16, 25))
        return [interpolate(np.clip(hertz / f, *hertz[[0, -1]])).T.astype("f4") for f in factors]

    @cached_property
    def ripples(self) -> Array:
        """Cosines over the bands, of shape (6, bands). The faster they vary, the lower they are."""
        orders = np.arange(1, 7)[:, None]
        return np.cos(np.pi * orders * np.linspace(0, 1, len(self.band_hertz))) / np.sqrt(orders)


Change = Callable[[Strip, Studio, Generator], Strip]
Changes = dict[Change, float]  # each change, with the probability that it is made


def _at_places(strip: Strip, places: Array) -> Strip:
    """Return the frames at these places, which need not be whole numbers.

    The log spectra are interpolated, since repeated frames would distort their time derivatives.
    """
    last = len(strip.words) - 1
    before, share = places.astype(int), (places % 1).astype(np.float32)[:, None]
    logs = np.log(strip.energies + 1e-20)
    between = (1 - share) * logs[before] + share * logs[np.minimum(before + 1, last)]
    return strip.at(places.round().astype(int))._replace(energies=np.exp(between))


def tempo(strip: Strip, _: Studio, rng: Generator) -> Strip:
    """Speak up to a quarter faster or slower."""
    step = np.exp(rng.uniform(-0.25, 0.25))
    return _at_places(strip, np.arange(0, len(strip.words) - 0.99, step))


def drawl(strip: Strip, _: Studio, rng: Generator) -> Strip:
    """Lengthen a word as people do who say it alone: its end more than its beginning."""
    count = len(strip.words)
    lengths = np.linspace(rng.uniform(1, 1.4), rng.uniform(1, 2.4), count)
    starts = lengths.cumsum() - lengths[0]
    return _at_places(strip, np.interp(np.arange(starts[-1] + 0.01), starts, np.arange(count)))


def vocal_tract(strip: Strip, studio: Studio, rng: Generator) -> Strip:
    """Move the formants and the pitch up or down, as a shorter or longer vocal tract does."""
    warp = studio.warps[rng.integers(len(studio.warps))]
    return strip._replace(energies=np.exp(np.log(strip.energies + 1e-20) @ warp))


def microphone(strip: Strip, studio: Studio, rng: Generator) -> Strip:
    """Filter the sound by a smooth random frequency response, of a few dB either way."""
    log_gains = rng.normal(0, 0.6, len(studio.ripples)) @ studio.ripples
    return strip._replace(energies=strip.energies * np.exp(log_gains, dtype=np.float32))


def room(strip: Strip, _: Studio, rng: Generator) -> Strip:
    """Add reverberation that takes 0.2 to 1 s to fall by 60 dB."""
    from scipy.signal import lfilter

    decay = 1e-6 ** (HOP / rng.uniform(0.2, 1))  # the share of the energy left a frame later
    strength = 10 ** rng.uniform(-1, 1)  # the echoes' energy over that of the direct sound
    echoes = lfilter([0, (1 - decay) * strength], [1, -decay], strip.energies, axis=0)
    # Echoes add with random phases, so their energy flickers.
    flicker = rng.standard_gamma(3, echoes.shape, np.float32) / 3
    return strip._replace(energies=strip.energies + echoes.astype(np.float32) * flicker)


def _with_noise(strip: Strip, noise: Array, snr: float, rng: Generator) -> Strip:
    """Add noise whose loudest frame is `snr` dB under the strip's. It is played to and fro."""
    frames = (rng.integers(len(noise)) + np.arange(len(strip.words))) % (2 * len(noise))
    noise = noise[np.minimum(frames, 2 * len(noise) - 1 - frames)]
    peak = max(strip.energies.sum(axis=1).max(), 1e-20)
    gain = 10 ** (-snr / 10) * peak / max(noise.sum(axis=1).max(), 1e-20)
    return strip._replace(energies=strip.energies + np.float32(gain) * noise)


def faint_noise(strip: Strip, studio: Studio, rng: Generator) -> Strip:
    """Add the noise of a quiet room, which also fills the pauses between the recordings."""
    ambiences = studio.sources.ambiences
    return _with_noise(strip, ambiences[rng.integers(len(ambiences))], rng.uniform(40, 70), rng)


def loud_noise(strip: Strip, studio: Studio, rng: Generator) -> Strip:
    """Add synthetic ambience or, further off, one of the user's recordings without words."""
    sources = studio.sources
    if len(sources.talk) and rng.random() < 0.25:
        return _with_noise(strip, sources.any_talk(rng).energies, rng.uniform(12, 30), rng)
    ambience = sources.ambiences[rng.integers(len(sources.ambiences))]
    return _with_noise(strip, ambience, rng.uniform(5, 30), rng)


def recorded_noise(strip: Strip, studio: Studio, rng: Generator) -> Strip:
    """Add one of the user's recordings without words. It is varied too, since they are few."""
    if not len(studio.sources.talk):
        return strip
    noise = varied(studio.sources.any_talk(rng), OF_A_NOISE, studio, rng)
    return _with_noise(strip, noise.energies, rng.uniform(3, 25), rng)


def clatter(strip: Strip, studio: Studio, rng: Generator) -> Strip:
    """Add a few knocks and beeps, at any times."""
    knocks, energies = studio.sources.knocks, strip.energies.copy()
    peak = energies.sum(axis=1).max()
    for start in rng.integers(len(energies), size=1 + rng.poisson(len(energies) * HOP * 2)):
        knock = knocks[rng.integers(len(knocks))][: len(energies) - start]
        gain = peak * 10 ** -rng.uniform(0.7, 3) / max(knock.sum(axis=1).max(), 1e-20)
        energies[start : start + len(knock)] += np.float32(gain) * knock
    return strip._replace(energies=energies)


def distant_voice(strip: Strip, studio: Studio, rng: Generator) -> Strip:
    """Add someone else who talks further off."""
    takes = studio.sources.takes
    voice = takes[rng.integers(len(takes))].strip.energies
    return _with_noise(strip, voice, rng.uniform(12, 35), rng)


def clipping(strip: Strip, studio: Studio, rng: Generator) -> Strip:
    """Overload the microphone: cap the loud frames, and spread part of them over all bands."""
    energies = strip.energies.sum(axis=1, keepdims=True) + 1e-20
    kept = np.minimum(energies.max() * 10 ** -rng.uniform(0.5, 3) / energies, 1)
    # The corners of a clipped wave have a spectrum that falls by 6 dB an octave.
    shape = 1 / (1 + studio.band_hertz / 1500) ** 2
    distortion = 0.2 * energies * kept * (1 - kept) ** 2 * shape / shape.sum()
    distortion *= rng.standard_gamma(3, distortion.shape) / 3
    return strip._replace(energies=(strip.energies * kept + distortion).astype(np.float32))


def low_pass(strip: Strip, studio: Studio, hertz: float) -> Strip:
    """Remove the bands above this frequency."""
    gains = np.where(studio.band_hertz < hertz, 1, 1e-8).astype(np.float32)
    return strip._replace(energies=strip.energies * gains)


def telephone(strip: Strip, studio: Studio, rng: Generator) -> Strip:
    """Keep only the band of a telephone line. Some lines keep the bass."""
    lowest = rng.choice([0, 300])
    gains = 1 / (1 + (lowest / studio.band_hertz) ** 8)
    strip = strip._replace(energies=strip.energies * gains.astype(np.float32))
    return low_pass(strip, studio, rng.uniform(3400, 4000))


# The first table applies to each voice in a scene, and the second to the whole scene.
OF_A_VOICE: Changes = {tempo: 0.8, vocal_tract: 0.9, microphone: 0.4}
OF_A_SCENE: Changes = {
    room: 0.12,
    faint_noise: 1.0,
    loud_noise: 0.3,
    clipping: 0.05,
    telephone: 0.08,
}
# An open model never hears its users' rooms or their words, so its scenes vary more.
OF_A_LONE_WORD: Changes = {drawl: 0.6}
OF_A_NOISE: Changes = {drawl: 0.4, vocal_tract: 0.9, microphone: 1.0, room: 0.4, loud_noise: 0.3}
OF_ANY_PLACE: Changes = {
    distant_voice: 0.1,
    clatter: 0.12,
    room: 0.15,
    faint_noise: 1.0,
    loud_noise: 0.25,
    recorded_noise: 0.25,
    clipping: 0.03,
    telephone: 0.14,
}


def varied(strip: Strip, changes: Changes, studio: Studio, rng: Generator) -> Strip:
    """Return the strip after a random choice of these changes, made in order."""
    for change, probability in changes.items():
        if rng.random() < probability:
            strip = change(strip, studio, rng)
    return strip
