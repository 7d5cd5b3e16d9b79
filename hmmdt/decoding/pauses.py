"""Cutting a stream of samples at its pauses, in bounded memory and whatever its chunks' size."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from hmmdt.support.arrays import Array

STEP = 0.05  # seconds; the lengths below are in steps
CLICK, PAUSE, LEAD, LONGEST, MEMORY = 2, 6, 6, 400, 100
ABOVE_BACKGROUND, BELOW_PEAK = 3.0, 30.0  # dB; a pause is within the first or under the second
DEAD_DB = 90.0
AFTERMATH, FADING = 20.0, 0.75  # dB, and dB a step; this far under speech is its echo or a breath


def _steps(chunks: Iterable[Array], size: int) -> Iterator[tuple[Array, float]]:
    """Each step's samples and their level."""
    rest = np.empty(0, np.float32)
    for chunk in chunks:
        rest = np.concatenate([rest, chunk])
        steps, rest = np.split(rest, [len(rest) // size * size])
        steps = steps.reshape(-1, size)
        # The slope of the signal, because rumble swings more than speech needs to.
        power = (steps[:, 1:] - 0.9 * steps[:, :-1]).var(axis=1, dtype=np.float64)
        yield from zip(steps, (10 * np.log10(power + 1e-30)).tolist(), strict=True)
    if len(rest):
        yield rest, -300.0


def _background(levels: Collection[float]) -> float:
    """The lowest level. Digital silence between recordings says nothing of the noise in them."""
    dead = max(levels) - DEAD_DB
    return min(level for level in levels if level > dead)


def cut_at_pauses(chunks: Iterable[Array], rate: int) -> Iterator[tuple[float, Array]]:
    """(start in seconds, samples) of each stretch of sound, as soon as a pause follows it."""
    size, first = round(STEP * rate), 0
    echo, echo_step = -np.inf, 0
    held: list[Array] = []
    levels: list[float] = []
    recent: deque[float] = deque(maxlen=MEMORY)

    def take(count: int) -> tuple[float, Array]:
        nonlocal first
        piece = first * size / rate, np.concatenate(held[:count])
        del held[:count], levels[:count]
        first += count
        return piece

    for samples, level in _steps(chunks, size):
        held.append(samples)
        levels.append(level)
        recent.append(level)
        peak, background = max(levels), _background(recent)
        quiet = max(background + ABOVE_BACKGROUND, (peak + 2 * background) / 3, peak - BELOW_PEAK)
        if peak < background + 2 * ABOVE_BACKGROUND:
            if len(held) > 5 * LEAD:  # only background so far
                take(1)
        elif max(levels[-PAUSE:]) < quiet:
            loud = [step for step, level in enumerate(levels) if level >= quiet]
            spoken = len(loud) > CLICK and peak > echo - FADING * (first + loud[0] - echo_step)
            if loud[0] > LEAD:
                take(loud[0] - LEAD)
            piece = take(len(held) - 2)  # the last of the pause leads into what follows
            if spoken:
                echo, echo_step = peak - AFTERMATH, first
                yield piece
        elif len(held) >= LONGEST:
            yield take(LONGEST // 2 + int(np.argmin(levels[LONGEST // 2 :])))
    if held:
        faintest = echo - FADING * (first + int(np.argmax(levels)) - echo_step)
        if max(levels) >= max(_background(recent) + 2 * ABOVE_BACKGROUND, faintest):
            yield take(len(held))
