"""Diagonal Gaussian mixtures, evaluated for sixteen frames at a time.

`frames` has a column for each frame. A cell is one state at one frame.
"""

from typing import Any, NamedTuple

import numpy as np

from hmmdt.arrays import Array
from hmmdt.kernels.jit import helper, kernel
from hmmdt.kernels.lanes import LANES, exp, full, gather, load, log, maximum, spread, store

NEGLIGIBLE_SHARE = 1e-4


class Mixtures(NamedTuple):
    """Gaussian g scores bias[g] - |x * scale[g] + shift[g]|^2."""

    bounds: Array  # state s owns Gaussians [bounds[s], bounds[s + 1])
    scale: Array
    shift: Array
    bias: Array
    largest: int  # the most Gaussians in one state


@helper
def _mixture(mixtures: Mixtures, state: int, frames: Array, t: int, shares: Array) -> Any:
    """The state's log score for LANES frames from t.

    Leaves in `shares` each Gaussian's likelihood, up to a factor, and in its last row their sum.
    """
    scale, shift, bias = mixtures.scale, mixtures.shift, mixtures.bias
    first, end = mixtures.bounds[state], mixtures.bounds[state + 1]
    best, g = full(-np.inf), first
    while g + 4 <= end:  # four independent sums keep the arithmetic units busy
        a, b, c, d = full(bias[g]), full(bias[g + 1]), full(bias[g + 2]), full(bias[g + 3])
        for i in range(len(frames)):
            x = load(frames, i, t)
            z = x * spread(scale, g, i) + spread(shift, g, i)
            a = a - z * z
            z = x * spread(scale, g + 1, i) + spread(shift, g + 1, i)
            b = b - z * z
            z = x * spread(scale, g + 2, i) + spread(shift, g + 2, i)
            c = c - z * z
            z = x * spread(scale, g + 3, i) + spread(shift, g + 3, i)
            d = d - z * z
        store(shares, g - first, 0, a)
        store(shares, g - first + 1, 0, b)
        store(shares, g - first + 2, 0, c)
        store(shares, g - first + 3, 0, d)
        best = maximum(best, maximum(maximum(a, b), maximum(c, d)))
        g += 4
    while g < end:
        a = full(bias[g])
        for i in range(len(frames)):
            z = load(frames, i, t) * spread(scale, g, i) + spread(shift, g, i)
            a = a - z * z
        store(shares, g - first, 0, a)
        best = maximum(best, a)
        g += 1
    total = full(0)
    for k in range(end - first):
        share = exp(load(shares, k, 0) - best)
        store(shares, k, 0, share)
        total = total + share
    store(shares, len(shares) - 1, 0, total)
    return best + log(total) if end - first > 1 else best


@kernel
def score_spans(
    mixtures: Mixtures, frames: Array, spans: Array, scores: Array, peaks: Array
) -> None:
    """Fill scores[start:end, state] for each (state, start, end); peaks[t] is row t's largest."""
    shares = np.empty((mixtures.largest + 1, LANES), np.float32)
    result = np.empty((1, LANES), np.float32)
    for span in range(len(spans)):
        state, end = spans[span, 0], spans[span, 2]
        for t in range(spans[span, 1], end, LANES):
            store(result, 0, 0, _mixture(mixtures, state, frames, t, shares))
            for lane in range(min(LANES, end - t)):
                frame = np.uint64(t + lane)  # unsigned spares the test for a negative index
                scores[frame, np.uint64(state)] = result[0, lane]
                peaks[frame] = max(peaks[frame], result[0, lane])


@kernel
def visit_cells(
    mixtures: Mixtures,
    frames: Array,
    times: Array,
    states: Array,
    weights: Array,
    scores: Array,
    sums: Array,
) -> None:
    """Score cells that are sorted by state and, if there are weights, add them to `sums`.

    Each Gaussian's row of `sums` gains its weighted share of [x, x^2, 1, sign of the weight].
    """
    dims = len(frames)
    shares = np.empty((mixtures.largest + 1, LANES), np.float32)
    tile = np.empty((dims, LANES), np.float32)
    moments = np.empty(2 * dims + 2, np.float64)
    start = 0
    while start < len(states):
        state, count = np.int64(states[start]), 1
        while count < LANES and start + count < len(states) and states[start + count] == state:
            count += 1
        for i in range(dims):
            store(tile, i, 0, gather(frames, i, start, times))
        store(scores, 0, start, _mixture(mixtures, state, tile, np.int64(0), shares))
        first = mixtures.bounds[state]
        for lane in range(count if len(weights) else 0):
            weight, total = weights[start + lane], shares[-1, lane]
            for i in range(dims):
                x = np.float64(tile[i, lane])
                moments[i], moments[np.uint64(dims + i)] = x, x * x
            moments[-2], moments[-1] = 1.0, 1.0 if weight > 0 else -1.0
            for k in range(mixtures.bounds[state + 1] - first):
                if shares[k, lane] > NEGLIGIBLE_SHARE * total:
                    share, g = weight * shares[k, lane] / total, np.uint64(first + k)
                    for i in range(len(moments)):
                        sums[g, i] += share * moments[i]
        start += count


@kernel
def cover(times: Array, states: Array, ends: Array, covered: Array, spans: Array) -> int:
    """Cover cells, given in time order, with spans of LANES frames that stop at ends[time].

    `covered` starts as zeros, one for each state. Returns the number of spans.
    """
    count = 0
    for cell in range(len(times)):
        t, state = times[cell], states[cell]
        if t >= covered[state]:
            covered[state] = min(t + LANES, ends[t])
            spans[count, 0], spans[count, 1], spans[count, 2] = state, t, covered[state]
            count += 1
    return count
