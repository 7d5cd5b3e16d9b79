"""Diagonal Gaussian mixtures, evaluated for sixteen frames at a time.

`frames` has the shape (dimensions, frames + padding), so that sixteen frames are one load.
A cell is one state at one frame.
"""

from typing import Any, NamedTuple

import numpy as np

from hmmdt.kernels.jit import inlined, kernel
from hmmdt.kernels.lanes import LANES, exp, full, gather, load, log, maximum, spread, store
from hmmdt.support.arrays import Array

NEGLIGIBLE_POSTERIOR = 1e-4  # a Gaussian's share of a cell below which it is not accumulated
GAUSSIANS_AT_ONCE = 256  # their scores for sixteen frames fill half of a 32 kB cache

# A span is a rectangle of cells: a range of states by a range of frames, each without its end.
# Its first state's scores go in `column`, and those of the next states in the next columns.
SPAN = np.dtype(
    [(name, "i8") for name in ("first_state", "end_state", "first_frame", "end_frame", "column")]
)


class PackedMixtures(NamedTuple):
    """Gaussian mixtures in the form that is quickest to score.

    The log(weight * density) of Gaussian g is bias[g] - |x * scale[g] + shift[g]|^2. Three rows of
    padding follow the last Gaussian, since they are read four at a time.
    """

    bounds: Array  # (states + 1,) state s has the Gaussians from bounds[s] up to bounds[s + 1]
    scale: Array  # (Gaussians, dimensions)
    shift: Array  # (Gaussians, dimensions)
    bias: Array  # (Gaussians,)
    largest: int  # the most Gaussians in one state


@inlined
def _score_gaussians(
    mixtures: PackedMixtures, first: int, end: int, frames: Array, t: int, out: Array
) -> None:
    """Fill out[g - first] with Gaussian g's log score, for LANES frames from frame t."""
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
def _log_sum_exp(rows: Array, first: int, end: int) -> tuple[Any, Any]:
    """Return the log of the sum of exp(row), over the rows from `first` up to `end`.

    Each of those rows is replaced by exp(row - largest row), and their sum is the second result.
    """
    best = load(rows, first, 0)
    for k in range(first + 1, end):
        best = maximum(best, load(rows, k, 0))
    total = full(0)
    for k in range(first, end):
        share = exp(load(rows, k, 0) - best)
        store(rows, k, 0, share)
        total = total + share
    return best + log(total), total


@inlined
def _score_states(
    mixtures: PackedMixtures, first: int, end: int, frames: Array, t: int, rows: Array
) -> None:
    """Fill rows[s - first] with state s's log likelihood, for LANES frames from frame t.

    The next row, rows[end - first], gets each frame's largest score.
    """
    bounds = mixtures.bounds
    _score_gaussians(mixtures, bounds[first], bounds[end], frames, t, rows)
    peak = full(-np.inf)
    for k in range(end - first):  # row k is free by the time that state k needs it
        first_row = bounds[first + k] - bounds[first]
        end_row = bounds[first + k + 1] - bounds[first]
        score = (
            _log_sum_exp(rows, first_row, end_row)[0]
            if end_row - first_row > 1
            else load(rows, first_row, 0)
        )
        store(rows, k, 0, score)
        peak = maximum(peak, score)
    store(rows, end - first, 0, peak)


@kernel
def score_spans(
    mixtures: PackedMixtures, frames: Array, spans: Array, scores: Array, peaks: Array
) -> None:
    """Fill `scores`, of shape (frames, columns), with the log likelihood of each span's cells.

    That of state s at frame t is the log of the sum over s's Gaussians of c N(x_t; mu, sigma^2).
    peaks[t] is raised to the largest score that frame t gets.
    """
    bounds = mixtures.bounds
    room = max(GAUSSIANS_AT_ONCE, mixtures.largest)
    rows = np.empty((room + 3, LANES), np.float32)
    for n in range(len(spans)):
        span = spans[n]
        first = span.first_state
        while first < span.end_state:
            end = first + 1
            while end < span.end_state and bounds[end + 1] - bounds[first] <= room:
                end += 1
            count = np.uint64(end - first)
            column = np.uint64(span.column + first - span.first_state)
            for t in range(span.first_frame, span.end_frame, LANES):
                _score_states(mixtures, first, end, frames, t, rows)
                for lane in range(np.uint64(min(LANES, span.end_frame - t))):
                    frame = np.uint64(t) + lane
                    for k in range(count):
                        scores[frame, column + k] = rows[k, lane]
                    peaks[frame] = max(peaks[frame], rows[count, lane])
            first = end


@inlined
def _run_length(states: Array, start: int) -> int:
    """Return how many consecutive cells from `start` have the same state, up to LANES."""
    count = 1
    while count < LANES and start + count < len(states) and states[start + count] == states[start]:
        count += 1
    return count


@inlined
def _score_run(
    mixtures: PackedMixtures,
    state: int,
    frames: Array,
    times: Array,
    start: int,
    tile: Array,
    shares: Array,
) -> tuple[Any, Any]:
    """Return `_log_sum_exp` of one state's Gaussians, for the frames times[start : start + LANES].

    `tile` gets a copy of those frames, and `shares` gets each Gaussian's part of the sum.
    """
    for i in range(len(frames)):
        store(tile, i, 0, gather(frames, i, start, times))
    first, end = mixtures.bounds[state], mixtures.bounds[state + 1]
    _score_gaussians(mixtures, first, end, tile, np.int64(0), shares)
    return _log_sum_exp(shares, np.int64(0), end - first)


@inlined
def _share_out_run(
    mixtures: PackedMixtures,
    state: int,
    frames: Array,
    times: Array,
    start: int,
    tile: Array,
    shares: Array,
) -> tuple[int, int]:
    """Do `_score_run`, and return the state's first Gaussian and its number of Gaussians, `size`.

    Row `size` of `shares` gets the sum of the rows before it. So the posterior of the state's
    Gaussian k in a lane's frame is shares[k, lane] / shares[size, lane].
    """
    first = mixtures.bounds[state]
    size = mixtures.bounds[state + 1] - first
    _, totals = _score_run(mixtures, state, frames, times, start, tile, shares)
    store(shares, size, 0, totals)
    return first, size


@kernel
def score_cells(
    mixtures: PackedMixtures, frames: Array, times: Array, states: Array, scores: Array
) -> None:
    """Fill scores[0, n] with the log likelihood of cell n. Cells are sorted by state."""
    shares = np.empty((mixtures.largest + 3, LANES), np.float32)
    tile = np.empty((len(frames), LANES), np.float32)
    start = np.int64(0)
    while start < len(states):
        state = np.int64(states[start])
        store(scores, 0, start, _score_run(mixtures, state, frames, times, start, tile, shares)[0])
        start += _run_length(states, start)


@kernel
def accumulate_cells(
    mixtures: PackedMixtures,
    frames: Array,
    times: Array,
    states: Array,
    weights: Array,
    occupancy: Array,
    activity: Array,
    first_order: Array,
    second_order: Array,
) -> None:
    """Add w r, |w| r, w r x and w r x^2 to the four sums of each Gaussian.

    w is the cell's weight, x its frame, and r the Gaussian's posterior within its state. Cells
    are sorted by state.
    """
    dims = len(frames)
    shares = np.empty((mixtures.largest + 4, LANES), np.float32)
    tile = np.empty((dims, LANES), np.float32)
    x = np.empty(dims, np.float64)
    start = np.int64(0)
    while start < len(states):
        state, count = np.int64(states[start]), _run_length(states, start)
        first, size = _share_out_run(mixtures, state, frames, times, start, tile, shares)
        for lane in range(count):
            total = shares[size, lane]
            for i in range(dims):
                x[i] = tile[i, lane]
            for k in range(size):
                if shares[k, lane] > NEGLIGIBLE_POSTERIOR * total:
                    g = np.uint64(first + k)
                    weighted = weights[start + lane] * shares[k, lane] / total
                    occupancy[g] += weighted
                    activity[g] += abs(weighted)
                    for i in range(dims):
                        first_order[g, i] += weighted * x[i]
                        second_order[g, i] += weighted * x[i] * x[i]
        start += count


@kernel
def add_feature_slopes(
    mixtures: PackedMixtures,
    frames: Array,
    times: Array,
    states: Array,
    weights: Array,
    slopes: Array,
) -> None:
    """Add each cell's weight times the gradient of its log likelihood in x to slopes[its time].

    That gradient is the sum over the state's Gaussians of r (mu - x) / sigma^2, and in the packed
    form (mu - x) / sigma^2 = -2 scale (x scale + shift). Cells are sorted by state.
    """
    scale, shift = mixtures.scale, mixtures.shift
    shares = np.empty((mixtures.largest + 4, LANES), np.float32)
    tile = np.empty((len(frames), LANES), np.float32)
    x = np.empty(len(frames), np.float32)
    start = np.int64(0)
    while start < len(states):
        state, count = np.int64(states[start]), _run_length(states, start)
        first, size = _share_out_run(mixtures, state, frames, times, start, tile, shares)
        for lane in range(count):
            t, total = times[start + lane], shares[size, lane]
            for i in range(len(x)):
                x[i] = tile[i, lane]
            for k in range(size):
                if shares[k, lane] > NEGLIGIBLE_POSTERIOR * total:
                    g = np.uint64(first + k)
                    factor = np.float32(-2 * weights[start + lane] * shares[k, lane] / total)
                    for i in range(len(x)):
                        slopes[t, i] += factor * scale[g, i] * (x[i] * scale[g, i] + shift[g, i])
        start += count


@kernel
def cover_cells(times: Array, states: Array, ends: Array, covered: Array, spans: Array) -> int:
    """Fill `spans` so that they cover these cells, and return how many spans that takes.

    The cells must be in time order. Each span is one state for LANES frames, but stops at
    ends[time]. `covered` has the shape (states,) and starts as zeros. It records the frame at which
    each state's latest span ends.
    """
    count = 0
    for cell in range(len(times)):
        t, state = times[cell], states[cell]
        if t >= covered[state]:
            covered[state] = min(t + LANES, ends[t])
            span = spans[count]
            span.first_state, span.end_state, span.column = state, state + 1, state
            span.first_frame, span.end_frame = t, covered[state]
            count += 1
    return count
