"""Array types, and ragged arrays: rows of different lengths laid end to end."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def bounds_of(lengths: ArrayLike) -> Array:
    """Row i of a ragged array is [bounds[i], bounds[i + 1])."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners(lengths: Array) -> Array:
    """For each element, its row: [2, 0, 3] gives [0, 0, 2, 2, 2]."""
    return np.repeat(np.arange(len(lengths)), lengths)


def ranges(starts: Array | int, lengths: Array) -> Array:
    """arange(start, start + length) for each pair, end to end."""
    bounds = bounds_of(lengths)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)


def row_sums(values: Array, bounds: Array) -> Array:
    """The float64 sum of each row. No row may be empty."""
    return np.add.reduceat(values, bounds[:-1], dtype=np.float64)
