"""The energy segmenter's inner loops: a stream's level at each step, and where to cut it.

A step is a short, fixed number of samples. See `features.segmenter`.
"""

import math

import numpy as np

from hmmdt.kernels.jit import helper, kernel
from hmmdt.support.arrays import Array

BANDS = 2  # a low band for vowels, and a high band for fricatives
NO_SOUND = -300.0  # dB; the level given to a muted step
MUTED_SHARE = 0.9  # the share of equal samples that marks a muted step; one-bit speech has fewer
SMALLEST_RISE = 6.0  # dB; the rise that marks an onset, since steady noise flickers by less
DIGITAL_SILENCE = 90.0  # dB under the peak; a lower level says nothing about the noise floor
PAUSE_RANGE = 30.0  # dB under the peak; a lower level is a pause, whatever the noise floor
JUMP = 10.0  # dB; a rise in both bands that marks a new sound, as in a word they peak in turn
PLATEAU, DROP = 1.5, 40.0  # dB under the peak; the levels before and after an abrupt stop
SHORTEST_WORD = 4  # steps; a shorter sound is not cut off from a louder one that follows

# The values of `onset` while no sound has begun. AT_START also means that nothing came before.
NO_ONSET, AT_START = -1, -2
# The outcomes of `scan`. The steps ran out before an onset (STEADY) or after one (SOUNDING). Or a
# segment ended: in a pause, at its greatest length, at a far louder sound, or in an abrupt stop.
STEADY, SOUNDING, PAUSED, TOO_LONG, LOUDER_SOUND, STOPPED = range(6)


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
    """Fill levels[n] with the level in dB of step n's `size` samples, in two bands.

    The low band, for vowels, is the energy of the differences between sums of `box` consecutive
    samples. The high band, for fricatives, is that of the differences between samples. A constant
    offset affects neither.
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
    """Return whether a sound began in some band.

    With `falls_count`, a fall counts too: at a stream's start, the sound may have begun already.
    """
    for band in range(BANDS):
        lowest = highest = levels[0, band]
        for level in levels[:, band]:
            if level > lowest + SMALLEST_RISE or (falls_count and level < highest - SMALLEST_RISE):
                return True
            lowest, highest = min(lowest, level), max(highest, level)
    return False


@helper
def _ends_in_pause(levels: Array, pause: int) -> bool:
    """Return whether the last `pause` steps are quiet in every band.

    A quiet step is near the noise floor, in the lowest third of the range, or far under the peak.
    """
    for band in range(BANDS):
        band_levels = levels[:, band]
        peak = floor = band_levels.max()
        for level in band_levels:
            if level > peak - DIGITAL_SILENCE:
                floor = min(floor, level)
        threshold = max(floor + SMALLEST_RISE / 2, floor + (peak - floor) / 3, peak - PAUSE_RANGE)
        if band_levels[-pause:].max() >= threshold:
            return False
    return True


@helper
def _ends_in_jump(levels: Array) -> bool:
    """Return whether a sound had begun to fade, and the last step is far louder than all of it."""
    for band in range(BANDS):
        if levels[-1, band] < levels[:-2, band].max() + JUMP:
            return False
    return min(levels[-2, 0], levels[-3, 0]) < levels[:-2, 0].max() - JUMP


@helper
def _stops_abruptly(levels: Array) -> bool:
    """Return whether every band fell from its peak within a step, as a click does but no word."""
    for band in range(BANDS):
        peak = levels[:, band].max()
        if levels[-3, band] < peak - PLATEAU or levels[-1, band] > peak - DROP:
            return False
    return True


@kernel
def scan(
    levels: Array, first: int, done: int, onset: int, pause: int, longest: int
) -> tuple[int, int, int, int]:
    """Advance through the steps until a segment ends. No decision looks at later steps.

    Parameters
    ----------
    levels : (steps, BANDS)
        The level of each step, in dB.
    first
        The segment's first step. Until a sound begins, it trails `done` by `pause` steps.
    done
        The number of steps that have been looked at.
    onset
        The step in which the segment's sound began, or NO_ONSET, or AT_START.
    pause, longest
        The number of quiet steps that end a segment, and the most steps that a segment may have.

    Returns
    -------
    The outcome, such as PAUSED, and the new `first`, `done` and `onset`.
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
            return LOUDER_SOUND, first, done, onset
        elif done - first >= 3 and _stops_abruptly(levels[first:done]):
            return STOPPED, first, done, onset
        elif done - first >= longest:
            return TOO_LONG, first, done, onset
    return SOUNDING if onset >= 0 else STEADY, first, done, onset
