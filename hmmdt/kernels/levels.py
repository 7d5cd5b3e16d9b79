"""How loud a stream is from step to step, and where it can be cut."""

import math

import numpy as np

from hmmdt.kernels.jit import helper, kernel
from hmmdt.support.arrays import Array

BANDS = 2
NO_SOUND = -300.0  # dB
MUTED_SHARE = 0.9  # of the samples; even speech of one bit leaves its resting value more often
SMALLEST_RISE = 6.0  # dB; steady noise flickers by less
DIGITAL_SILENCE = 90.0  # dB under the peak; it says nothing of the noise around a sound
PAUSE_RANGE = 30.0  # dB under the peak; whatever the noise, less is a pause
JUMP = 10.0  # dB in every band; within a word, the two bands peak in turn
PLATEAU, DROP = 1.5, 40.0  # dB under the peak, before and after a sound stops dead
SHORTEST_WORD = 4  # steps

# In place of an onset: no sound has begun; or none has, and nothing came before.
NO_ONSET, AT_START = -1, -2
# What `scan` has come to.
STEADY, SOUNDING, PAUSED, TOO_LONG, DROWNED, STOPPED = range(6)


@helper
def _is_muted(step: Array) -> bool:
    """Return whether nearly all the samples have one value, as those of a muted microphone do.

    Levels are relative, so the stray bits in such silence would otherwise pass for a loud sound.
    """
    first, middle, last = step[0], step[len(step) // 2], step[-1]
    resting = first if first == middle else last
    count = np.int32(0)
    for i in range(len(step)):
        count += np.int32(step[i] == resting)
    return bool(count > MUTED_SHARE * len(step))


@kernel
def step_levels(samples: Array, size: int, box: int, levels: Array) -> None:
    """Fill levels[n] with the dB of step n's `size` samples, in two bands.

    The first is that of vowels: the differences between sums of `box` samples in a row. The
    second is that of fricatives: the differences between samples. Neither hears an offset.
    """
    for n in range(len(levels)):
        step = samples[n * size : (n + 1) * size]
        if _is_muted(step):
            levels[n, 0] = levels[n, 1] = NO_SOUND
            continue
        high = np.float32(0)
        for i in range(size - 1):
            high += (step[i + 1] - step[i]) * (step[i + 1] - step[i])
        low = previous = np.float32(0)
        for b in range(size // box):
            total = np.float32(0)
            for i in range(np.uint64(b * box), np.uint64((b + 1) * box)):
                total += step[i]
            if b:
                low += (total - previous) * (total - previous)
            previous = total
        levels[n, 0] = 10 * math.log10(low + 1e-30)
        levels[n, 1] = 10 * math.log10(high + 1e-30)


@helper
def _has_risen(levels: Array, falls_count: bool) -> bool:
    """Whether a sound began in some band. At a stream's start, it may have begun already."""
    for band in range(BANDS):
        lowest = highest = levels[0, band]
        for level in levels[:, band]:
            if level > lowest + SMALLEST_RISE or (falls_count and level < highest - SMALLEST_RISE):
                return True
            lowest, highest = min(lowest, level), max(highest, level)
    return False


@helper
def _ends_in_pause(levels: Array, pause: int) -> bool:
    """Whether, in every band, the last steps lie in the lowest third of the range."""
    for band in range(BANDS):
        own = levels[:, band]
        peak = floor = own.max()
        for level in own:
            if level > peak - DIGITAL_SILENCE:
                floor = min(floor, level)
        quiet = max(floor + SMALLEST_RISE / 2, floor + (peak - floor) / 3, peak - PAUSE_RANGE)
        if own[-pause:].max() >= quiet:
            return False
    return True


@helper
def _ends_in_jump(levels: Array) -> bool:
    """Whether a sound had begun to fade, when the last step came in far above all of it."""
    for band in range(BANDS):
        if levels[-1, band] < levels[:-2, band].max() + JUMP:
            return False
    return min(levels[-2, 0], levels[-3, 0]) < levels[:-2, 0].max() - JUMP


@helper
def _stops_dead(levels: Array) -> bool:
    """Whether every band fell from its peak within a step, as after a click and never a word."""
    for band in range(BANDS):
        peak = levels[:, band].max()
        if levels[-3, band] < peak - PLATEAU or levels[-1, band] > peak - DROP:
            return False
    return True


@kernel
def scan(
    levels: Array, first: int, done: int, onset: int, pause: int, longest: int
) -> tuple[int, int, int, int]:
    """Go on through the steps until a piece ends. Each choice looks at earlier steps only.

    Parameters
    ----------
    levels : (steps, BANDS)
    first
        Where the piece starts. While all is steady, it follows `pause` steps behind.
    done
        How many steps have been looked at.
    onset
        The step in which the piece's sound began, or NO_ONSET, or AT_START.

    Returns
    -------
    What it has come to, and the new `first`, `done` and `onset`.
    """
    while done < len(levels):
        done += 1
        if onset < 0:
            if _has_risen(levels[first:done], onset == AT_START):
                onset = done - 1
            elif done - first > pause:
                first, onset = first + 1, NO_ONSET
        elif done - onset > pause and _ends_in_pause(levels[first:done], pause):
            return PAUSED, first, done, onset
        elif done - onset > SHORTEST_WORD + 2 and _ends_in_jump(levels[first:done]):
            return DROWNED, first, done, onset
        elif done - first >= 3 and _stops_dead(levels[first:done]):
            return STOPPED, first, done, onset
        elif done - first >= longest:
            return TOO_LONG, first, done, onset
    return SOUNDING if onset >= 0 else STEADY, first, done, onset
