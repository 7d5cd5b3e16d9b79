"""Sound in memory: one channel of float32 samples on no particular scale, and its sample rate."""

from typing import Any, NamedTuple

import numpy as np
import soxr

from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.errors import refuse

MOST_CHANNELS = 8  # in a caller's array; a wider one is far more likely to be features
OPPOSITE_PHASE = -0.5  # a channel whose correlation with the loudest is below this is inverted

Bytes = bytes | bytearray | memoryview


class Sound(NamedTuple):
    """One channel of samples, of shape (samples,), and their sample rate in Hz."""

    samples: Array
    sample_rate: float

    @property
    def seconds(self) -> float:
        """The duration in seconds."""
        return len(self.samples) / self.sample_rate

    def resampled(self, sample_rate: float) -> "Sound":
        """Return the sound resampled to `sample_rate`."""
        if sample_rate == self.sample_rate:
            return self
        return Sound(soxr.resample(self.samples, self.sample_rate, sample_rate), sample_rate)


def check_sample_rate(sample_rate: float, name: str = "rate") -> None:
    """Raise InputError if the sample rate is outside the limits."""
    if not limits.LOWEST_RATE <= sample_rate <= limits.HIGHEST_RATE:
        span = f"{limits.LOWEST_RATE:,} to {limits.HIGHEST_RATE:,} Hz"
        raise refuse(name, f"has a sample rate of {sample_rate} Hz", f"Use a rate from {span}")


def _mix(channels: Array) -> Array:
    """Return the mean of the channels, which are the columns.

    A channel in opposite phase to the loudest is inverted first, or it would cancel the sound.
    """
    centred = channels - channels.mean(axis=0)
    covariances = (centred.T @ centred).astype(np.float64)
    powers = covariances.diagonal()
    loudest = powers.argmax()
    inverted = covariances[loudest] < OPPOSITE_PHASE * np.sqrt(powers * powers[loudest])
    return channels @ (np.where(inverted, -1, 1) / len(powers)).astype(np.float32)


def mono(samples: Array, name: str = "samples", channel: int | None = None) -> Array:
    """Return the chosen channel as float32, or a mix of all if `channel` is None.

    `samples` has the shape (samples,) or (samples, channels).
    """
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
    """Return whether the value is plain bytes. A memoryview of wider items counts as an array."""
    if isinstance(value, memoryview):
        return value.itemsize == 1
    return isinstance(value, bytes | bytearray)


def from_array(array: Any) -> Array:
    """Return a caller's array as one channel. Its channels may be on either axis."""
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
    """A reader of a stream's chunks, which are arrays or bytes of 16-bit little-endian mono."""

    def __init__(self) -> None:
        self._unfinished = b""  # a chunk may end in the middle of a sample

    def samples(self, chunk: Any) -> Array:
        """Return the next chunk as one channel of float32 samples."""
        if is_bytes(chunk):
            data = self._unfinished + bytes(chunk)
            chunk = np.frombuffer(data, "<i2", len(data) // 2)
            self._unfinished = data[2 * len(chunk) :]
        return from_array(chunk)
