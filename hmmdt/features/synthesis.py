"""Synthetic sounds that are not words: noises, tones and knocks.

Throughout this file, the argument `count` is the number of samples to make.
"""

import math

import numpy as np
import scipy

from hmmdt.support.arrays import Array

Generator = np.random.Generator


def _unit_power(samples: Array) -> Array:
    samples = samples.astype(np.float32, copy=False)
    return samples / max(math.sqrt(samples @ samples / len(samples)), 1e-9)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def coloured_noise(count: int, sample_rate: float, rng: Generator) -> Array:
    """Return steady noise of unit power, with a random slope from white to brown, and bumps."""
    size = scipy.fft.next_fast_len(count + 1, real=True)
    hertz = np.linspace(0, sample_rate / 2, size // 2 + 1, dtype=np.float32)
    octaves = np.log2(np.maximum(hertz / 50, 1))  # each bin's octaves above 50 Hz
    knots = np.linspace(0, 8, 12)  # the octaves at which the level is drawn
    decibels = rng.uniform(-6, 1) * knots + rng.normal(0, rng.uniform(0, 8), len(knots))
    gains = np.exp(np.interp(octaves, knots, decibels * np.log(10) / 20), dtype=np.float32)
    white = (rng.random(2 * len(gains), np.float32) - 0.5).view(np.complex64)  # a flat spectrum
    return _unit_power(scipy.fft.irfft(white * gains, size)[:count])


def _envelope(count: int, rng: Generator) -> Array:
    """Return a random envelope: an attack and a decay, or a level stretch between two ramps."""
    times = np.linspace(0, 1, count, dtype=np.float32)
    ramps = np.minimum(np.minimum(times, 1 - times) / _log_uniform(rng, 0.003, 0.3), 1)
    decay = rng.uniform(2, 8) if rng.random() < 0.5 else 0.0
    return ramps * np.exp(-decay * times)


def tone(count: int, sample_rate: float, rng: Generator) -> Array:
    """Return a beep, or a note with its harmonics, of random pitch and unit power."""
    pitch = _log_uniform(rng, 80, min(3500, sample_rate / 2.2))
    phases = (2 * np.pi * pitch / sample_rate * np.arange(count)).astype(np.float32)
    harmonics = np.arange(1, min(rng.choice([1, 1, 3, 6, 10]), int(sample_rate / 2 / pitch)) + 1)
    waves = sum(rng.uniform(0.3, 1) / k * np.sin(k * phases) for k in harmonics.tolist())
    return _unit_power(waves * _envelope(count, rng))


def knock(count: int, sample_rate: float, rng: Generator) -> Array:
    """Return a burst of noise of unit power: a click if short, and a bump or a cough if long."""
    return _unit_power(coloured_noise(count, sample_rate, rng) * _envelope(count, rng))


def event(sample_rate: float, rng: Generator) -> Array:
    """Return one tone or knock, of random length and unit power."""
    if rng.random() < 0.35:
        return tone(int(rng.uniform(0.05, 0.5) * sample_rate), sample_rate, rng)
    return knock(max(int(_log_uniform(rng, 0.002, 0.5) * sample_rate), 8), sample_rate, rng)


def _tune(count: int, sample_rate: float, rng: Generator) -> Array:
    """Return one to three voices, each a run of random notes."""
    samples = np.zeros(count, np.float32)
    for _ in range(rng.integers(1, 4)):  # voices
        start = 0
        while start < count:
            note_length = int(rng.uniform(0.12, 0.6) * sample_rate)
            note = tone(note_length, sample_rate, rng)[: count - start]
            samples[start : start + len(note)] += note
            start += len(note)
    return samples


def _clatter(count: int, sample_rate: float, rng: Generator) -> Array:
    """Return tones and knocks at random times and levels, about two in each second."""
    samples = np.zeros(count, np.float32)
    for _ in range(1 + rng.poisson(2 * count / sample_rate)):
        start = rng.integers(count)
        burst = event(sample_rate, rng)[: count - start]
        samples[start : start + len(burst)] += burst * np.float32(_log_uniform(rng, 0.1, 1))
    return samples


def _gusts(count: int, sample_rate: float, rng: Generator) -> Array:
    """Return noise whose level rises and falls at random."""
    knots = int(count / sample_rate * rng.uniform(2, 12)) + 2
    decibels = np.interp(
        np.linspace(0, knots - 1, count), np.arange(knots), rng.normal(0, 6, knots)
    )
    return coloured_noise(count, sample_rate, rng) * (10 ** (decibels / 20)).astype(np.float32)


def ambience(count: int, sample_rate: float, rng: Generator) -> Array:
    """Return a room's sound at unit power: steady noise, perhaps with gusts, clatter or a tune."""
    floor = coloured_noise(count, sample_rate, rng)
    make_foreground = (None, _gusts, _clatter, _clatter, _tune)[rng.integers(5)]
    if make_foreground is None:
        return floor
    foreground = _unit_power(make_foreground(count, sample_rate, rng))
    floor_gain = np.float32(10 ** (-rng.uniform(5, 50) / 20))
    return _unit_power(foreground + floor * floor_gain)
