"""Ragged arrays: rows of different sizes, laid end to end in one flat array.

A batch of utterances is a ragged array, with a row of frames for each utterance. So are the
Gaussians of a model, with a row for each state.

A ragged array is described by its `sizes`, or by its `bounds`: row i is
``flat[bounds[i] : bounds[i + 1]]``.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

HUGE = 1e9  # a bound for checking stored parameters; no trained value comes near it


def bounds_of(sizes: ArrayLike) -> Array:
    """Return where each row starts, and then the total: sizes [2, 0, 3] give [0, 2, 2, 5]."""
    sizes = np.asarray(sizes, np.int64)
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=bounds[1:])
    return bounds


def row_numbers(sizes: Array) -> Array:
    """Return the row of each element: sizes [2, 0, 3] give [0, 0, 2, 2, 2]."""
    return np.arange(len(sizes)).repeat(sizes)


def ranges(starts: Array | int, sizes: Array) -> Array:
    """Return a range of integers for each row, laid end to end.

    Starts [10, 20] and sizes [2, 3] give [10, 11, 20, 21, 22].
    """
    bounds = bounds_of(sizes)
    return np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(sizes)


def row_sums(values: Array, bounds: Array) -> Array:
    """Return the float64 sum of each row. No row may be empty."""
    return np.add.reduceat(values, bounds[:-1], dtype=np.float64)


def require_range(values: ArrayLike, low: float, high: float) -> None:
    """Raise ValueError unless every value lies from `low` to `high`. NaN does not."""
    if not np.all((np.asarray(values) >= low) & (np.asarray(values) <= high)):
        raise ValueError("a value is out of range")


def require(array: Array, kind: str, shape: tuple[int, ...], low: float, high: float) -> None:
    """Raise ValueError unless an array from a file has this type, shape and range."""
    if array.dtype != np.dtype(kind) or array.shape != shape or not array.flags.c_contiguous:
        raise ValueError("an array has the wrong type or shape")
    require_range(array, low, high)
