"""A transformer's operations between matrix products. Each works in place or fills `out`."""

import math

import numpy as np

from hmmdt.kernels.jit import kernel
from hmmdt.kernels.lanes import LANES, exp, full, load, maximum, store
from hmmdt.support.arrays import Array

NORM_EPSILON = 1e-5  # added to the variance in layer normalisation, as in Whisper's training


@kernel
def layer_norm(x: Array, out: Array) -> None:
    """Fill `out` with each row of x, minus its mean and divided by its standard deviation."""
    width = np.float32(x.shape[1])
    for t in range(len(x)):
        total = squares = np.float32(0)
        for i in range(x.shape[1]):
            total += x[t, i]
        mean = total / width
        for i in range(x.shape[1]):
            squares += (x[t, i] - mean) * (x[t, i] - mean)
        scale = np.float32(1 / math.sqrt(squares / width + NORM_EPSILON))
        for i in range(x.shape[1]):
            out[t, i] = (x[t, i] - mean) * scale


@kernel
def gelu(x: Array) -> None:
    """Replace each value y of x by y Phi(y), where Phi is the normal distribution function.

    The tail of Phi is from Abramowitz and Stegun, 26.2.17. `x` is (rows, a multiple of LANES).
    """
    for row in range(len(x)):
        for i in range(0, x.shape[1], LANES):
            y = load(x, row, i)
            magnitude = maximum(y, full(0) - y)
            t = full(1) / (full(1) + full(0.2316419) * magnitude)
            series = full(-1.821255978) + t * full(1.330274429)
            series = full(0.319381530) + t * (
                full(-0.356563782) + t * (full(1.781477937) + t * series)
            )
            tail = full(1 / math.sqrt(2 * math.pi)) * exp(full(-0.5) * y * y) * t * series
            store(x, row, i, maximum(y, full(0)) - magnitude * tail)


@kernel
def softmax_rows(x: Array, count: int) -> None:
    """Replace the first `count` columns of each row of x by their softmax.

    The width of x must be a multiple of LANES. Its other columns become nearly zero.
    """
    lanes = np.empty((1, LANES), np.float32)
    for row in range(len(x)):
        for i in range(count, x.shape[1]):
            x[row, i] = -np.inf
        peaks = full(-np.inf)
        for i in range(0, x.shape[1], LANES):
            peaks = maximum(peaks, load(x, row, i))
        store(lanes, 0, 0, peaks)
        peak, totals = full(lanes.max()), full(0)
        for i in range(0, x.shape[1], LANES):
            shares = exp(load(x, row, i) - peak)
            store(x, row, i, shares)
            totals = totals + shares
        store(lanes, 0, 0, totals)
        scale = full(1 / lanes.sum())
        for i in range(0, x.shape[1], LANES):
            store(x, row, i, load(x, row, i) * scale)
