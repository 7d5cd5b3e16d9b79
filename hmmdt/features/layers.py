"""A network's linear layer, y = x W' + b, in the quickest arithmetic that this processor has."""

import math

import numpy as np

from hmmdt.kernels import products
from hmmdt.kernels.products import TILE_COLUMNS, TILE_ROWS
from hmmdt.support.arrays import Array

CACHE_LINE = 64  # bytes; a vector that straddles two lines takes two loads


class FloatLayer:
    """A layer in float32, from W of shape (outputs, inputs) and b of shape (outputs,)."""

    def __init__(self, weight: Array, bias: Array) -> None:
        self._weight, self._bias = weight, bias

    def __call__(self, x: Array) -> Array:
        """Return y for each row of x."""
        y = x @ self._weight.T
        y += self._bias
        return y


def _round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


def _aligned_copy(array: Array) -> Array:
    """Return a copy that starts at the start of a cache line."""
    room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    first = CACHE_LINE - room.ctypes.data % CACHE_LINE
    copy = room[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


def _rounded(matrix: Array, row_multiple: int) -> tuple[Array, Array]:
    """Return the rows as pairs of int16, and each row's scale.

    The matrix is padded with zeros to an even width, and to a multiple of `row_multiple` rows.
    """
    rows, width = matrix.shape
    rounded = np.empty((_round_up(rows, row_multiple), _round_up(width, 2)), np.int16)
    rounded[rows:] = 0
    rounded[:, width:] = 0
    scales = np.empty(rows, np.float32)
    products.round_rows(np.ascontiguousarray(matrix), rounded, scales)
    return rounded.view(np.int32), scales


class IntegerLayer:
    """The same layer in 16-bit integers. See `kernels.products`."""

    def __init__(self, weight: Array, bias: Array) -> None:
        pairs, self._scales = _rounded(weight, TILE_COLUMNS)
        panels = pairs.reshape(-1, TILE_COLUMNS, pairs.shape[1]).transpose(0, 2, 1)
        self._panels = _aligned_copy(panels)
        self._bias = bias

    def __call__(self, x: Array) -> Array:
        """Return y for each row of x."""
        y = np.empty((len(x), len(self._bias)), np.float32)
        products.multiply(*_rounded(x, TILE_ROWS), self._panels, self._scales, self._bias, y)
        return y


def linear_layer(weight: Array, bias: Array) -> FloatLayer | IntegerLayer:
    """Return the quicker kind of layer."""
    return (IntegerLayer if products.IS_QUICK_HERE else FloatLayer)(weight, bias)
