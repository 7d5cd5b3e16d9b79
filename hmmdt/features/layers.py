"""A network's linear layer, y = x W' + b, in the quickest arithmetic that this processor has."""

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


def _rounded(matrix: Array, row_multiple: int) -> tuple[Array, Array]:
    """Return the rows as pairs of int16, with rows of zeros up to a multiple, and their scales."""
    rows, width = matrix.shape
    rounded = np.empty((rows + -rows % row_multiple, width + width % 2), np.int16)
    rounded[rows:] = rounded[:, width:] = 0
    scales = np.empty(rows, np.float32)
    products.round_rows(np.ascontiguousarray(matrix), rounded, scales)
    return rounded.view(np.int32), scales


class IntegerLayer:
    """The same layer in 16-bit integers. See `kernels.products`."""

    def __init__(self, weight: Array, bias: Array) -> None:
        pairs, self._scales = _rounded(weight, TILE_COLUMNS)
        panels = pairs.reshape(-1, TILE_COLUMNS, pairs.shape[1]).transpose(0, 2, 1)
        room = np.empty(pairs.nbytes + CACHE_LINE, np.uint8)
        aligned = room[-room.ctypes.data % CACHE_LINE :][: pairs.nbytes]
        self._panels = aligned.view(np.int32).reshape(panels.shape)
        self._panels[:] = panels
        self._bias = bias

    def __call__(self, x: Array) -> Array:
        """Return y for each row of x."""
        y = np.empty((len(x), len(self._bias)), np.float32)
        products.multiply(*_rounded(x, TILE_ROWS), self._panels, self._scales, self._bias, y)
        return y


def linear_layer(weight: Array, bias: Array) -> FloatLayer | IntegerLayer:
    """Return the quicker kind of layer."""
    return (IntegerLayer if products.IS_QUICK_HERE else FloatLayer)(weight, bias)
