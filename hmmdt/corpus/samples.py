"""Sound in memory: one channel of float32 samples on no particular scale, and its sample rate."""

from typing import Any, NamedTuple

import numpy as np
import soxr

from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.errors import refuse

MOST_CHANNELS = 8  # in an array; a wider one is far more likely to be features
OPPOSITE_PHASE = -0.5  # a correlation; below it, adding a channel would cancel the sound

Bytes = bytes | bytearray | memoryview


class Sound(NamedTuple):
    """Samples, of shape (samples,), and how many there are to a second."""

    samples: Array
    sample_rate: float

    @property
    def seconds(self) -> float:
        """How long it lasts."""
        return len(self.samples) / self.sample_rate

    def resampled(self, sample_rate: float) -> "Sound":
        """The same sound at another sample rate."""
        if sample_rate == self.sample_rate:
            return self
        return Sound(soxr.resample(self.samples, self.sample_rate, sample_rate), sample_rate)


def check_sample_rate(sample_rate: float, name: str = "rate") -> None:
    """Refuse a rate outside the limits."""
    if not limits.LOWEST_RATE <= sample_rate <= limits.HIGHEST_RATE:
        span = f"{limits.LOWEST_RATE:,} to {limits.HIGHEST_RATE:,} Hz"
        raise refuse(name, f"has a sample rate of {sample_rate} Hz", f"Use a rate from {span}")


def _mix(channels: Array) -> Array:
    """The mean of the columns, with any that is wired the wrong way round turned back."""
    centred = channels - channels.mean(axis=0)
    covariances = (centred.T @ centred).astype(np.float64)
    powers = covariances.diagonal()
    loudest = powers.argmax()
    inverted = covariances[loudest] < OPPOSITE_PHASE * np.sqrt(powers * powers[loudest])
    return channels @ (np.where(inverted, -1, 1) / len(powers)).astype(np.float32)


def mono(samples: Array, name: str = "samples", channel: int | None = None) -> Array:
    """One channel, or a mix of all, from samples of shape (samples,) or (samples, channels)."""
    if samples.dtype.kind == "f" and not np.isfinite(samples).all():
        raise refuse(name, "holds samples that are NaN or infinite", "Replace it or leave it out")
    channels = samples.astype(np.float32, copy=False)
    if channels.ndim == 1:
        channels = channels[:, None]
    if (channel or 0) >= channels.shape[1]:
        cause = f"has {channels.shape[1]} channel(s), but its list asks for another"
        raise refuse(name, cause, "In `segments` they count from 0, and for sph2pipe from 1")
    if channel is None and channels.shape[1] > 1 and len(channels):
        return _mix(channels)
    return np.ascontiguousarray(channels[:, channel or 0])


def is_bytes(value: object) -> bool:
    """Whether it is plain bytes. A view of wider numbers is an array."""
    if isinstance(value, memoryview):
        return value.itemsize == 1
    return isinstance(value, bytes | bytearray)


def from_array(array: Any) -> Array:
    """One channel from a caller's array, whichever way round its channels are."""
    if isinstance(array, tuple) and len(array) == 2 and np.ndim(array[0]) != np.ndim(array[1]):
        remedy = "Pass the samples and the rate as two arguments, in that order"
        raise refuse("samples", "are a pair of an array and a number", remedy)
    try:
        array = np.asarray(array)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        raise refuse("samples", "are not an array of numbers", "Pass a path, or samples and a rate")
    if not array.size:
        return np.empty(0, np.float32)
    if array.ndim == 2 and min(array.shape) > MOST_CHANNELS:
        cause = f"have the shape {array.shape}, which looks like features and not like sound"
        raise refuse("samples", cause, f"Pass the waveform, in at most {MOST_CHANNELS} channels")
    # librosa and torchaudio put channels first, soundfile and SciPy last.
    channels_first = array.ndim == 2 and len(array) <= MOST_CHANNELS < array.shape[1]
    return mono(array.T if channels_first else array)


class Chunks:
    """Reads a stream's chunks in turn: arrays, or the bytes of 16-bit little-endian mono."""

    def __init__(self) -> None:
        self._unfinished = b""  # a chunk may end in the middle of a sample

    def samples(self, chunk: Any) -> Array:
        """The next chunk as one channel."""
        if is_bytes(chunk):
            data = self._unfinished + bytes(chunk)
            chunk = np.frombuffer(data, "<i2", len(data) // 2)
            self._unfinished = data[2 * len(chunk) :]
        return from_array(chunk)
