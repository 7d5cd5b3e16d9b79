"""Diagonal Gaussian mixtures, evaluated for sixteen frames at a time.

`frames` has a column for each frame. A cell is one state at one frame.
"""

from typing import Any, NamedTuple

import numpy as np

from hmmdt.arrays import Array
from hmmdt.kernels.jit import inlined, kernel
from hmmdt.kernels.lanes import LANES, exp, full, gather, load, log, maximum, spread, store

NEGLIGIBLE_SHARE = 1e-4


class Mixtures(NamedTuple):
    """Gaussian g scores bias[g] - |x * scale[g] + shift[g]|^2. Three rows of padding follow."""

    bounds: Array  # state s owns Gaussians [bounds[s], bounds[s + 1])
    scale: Array
    shift: Array
    bias: Array
    largest: int  # the most Gaussians in one word


@inlined
def _gaussians(mixtures: Mixtures, first: int, end: int, frames: Array, t: int, out: Array) -> None:
    """out[g - first] = Gaussian g's log score for LANES frames from t."""
    scale, shift, bias = mixtures.scale, mixtures.shift, mixtures.bias
    for g in range(first, end, 4):  # four independent sums keep the arithmetic units busy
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
        store(out, g - first, 0, a)
        store(out, g - first + 1, 0, b)
        store(out, g - first + 2, 0, c)
        store(out, g - first + 3, 0, d)


@inlined
def _mix(rows: Array, first: int, end: int) -> tuple[Any, Any]:
    """Turn these rows of log scores into likelihoods, up to a factor.

    Returns the log of the true sum, and the sum of what the rows now hold.
    """
    best, total = load(rows, first, 0), full(0)
    for k in range(first + 1, end):
        best = maximum(best, load(rows, k, 0))
    for k in range(first, end):
        share = exp(load(rows, k, 0) - best)
        store(rows, k, 0, share)
        total = total + share
    return best + log(total), total


@kernel
def score_spans(
    mixtures: Mixtures, frames: Array, spans: Array, scores: Array, peaks: Array
) -> None:
    """Fill scores[start:end, low:high] for each span (low, high, start, end), within one word.

    peaks[t] is raised to the largest in row t.
    """
    bounds, rows = mixtures.bounds, np.empty((mixtures.largest + 3, LANES), np.float32)
    for span in range(len(spans)):
        low, high, end = spans[span, 0], spans[span, 1], spans[span, 3]
        for t in range(spans[span, 2], end, LANES):
            _gaussians(mixtures, bounds[low], bounds[high], frames, t, rows)
            peak = full(-np.inf)
            for k in range(high - low):  # row k is free by the time that state k needs it
                first, last = bounds[low + k] - bounds[low], bounds[low + k + 1] - bounds[low]
                score = _mix(rows, first, last)[0] if last - first > 1 else load(rows, first, 0)
                store(rows, k, 0, score)
                peak = maximum(peak, score)
            store(rows, high - low, 0, peak)
            for lane in range(np.uint64(min(LANES, end - t))):
                frame = np.uint64(t) + lane  # unsigned spares the test for a negative index
                for k in range(np.uint64(high - low)):
                    scores[frame, np.uint64(low) + k] = rows[k, lane]
                peaks[frame] = max(peaks[frame], rows[np.uint64(high - low), lane])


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
    shares = np.empty((mixtures.largest + 3, LANES), np.float32)
    tile = np.empty((dims, LANES), np.float32)
    moments = np.empty(2 * dims + 2, np.float64)
    start = 0
    while start < len(states):
        state, count = np.int64(states[start]), 1
        while count < LANES and start + count < len(states) and states[start + count] == state:
            count += 1
        for i in range(dims):
            store(tile, i, 0, gather(frames, i, start, times))
        first, size = mixtures.bounds[state], mixtures.bounds[state + 1] - mixtures.bounds[state]
        _gaussians(mixtures, first, first + size, tile, np.int64(0), shares)
        score, totals = _mix(shares, np.int64(0), size)
        store(scores, 0, start, score)
        store(shares, size, 0, totals)
        for lane in range(count if len(weights) else 0):
            weight, total = weights[start + lane], shares[size, lane]
            for i in range(dims):
                x = np.float64(tile[i, lane])
                moments[i], moments[np.uint64(dims + i)] = x, x * x
            moments[-2], moments[-1] = 1.0, 1.0 if weight > 0 else -1.0
            for k in range(size):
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
            spans[count, 0], spans[count, 1] = state, state + 1
            spans[count, 2], spans[count, 3] = t, covered[state]
            count += 1
    return count
