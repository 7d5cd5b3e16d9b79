"""Is there any speech? Features are relative to the loudest frame, so a model cannot tell."""

import numpy as np

from hmmdt.support.arrays import Array

BROAD_CEPSTRA = 5  # the spectrum's level and outline
SYLLABLE_FRAMES = 9
# White, pink and brown noise stay under both, and speech at 5 dB passes at least one.
SMALLEST_SWING, SMALLEST_RATIO = 2.2, 1.7


def has_speech(rows: Array, bounds: Array) -> Array:
    """False for steady sound, whose spectrum flickers between frames but goes nowhere."""
    starts, counts = bounds[:-1], np.diff(bounds)
    cepstra = np.array(rows[:, :BROAD_CEPSTRA].T, np.float64, order="C")
    centred = cepstra - np.repeat(np.add.reduceat(cepstra, starts, 1) / counts, counts, 1)
    steps = np.square(np.diff(centred, prepend=0)).sum(axis=0)
    steps[starts] = 0
    flicker = np.sqrt(np.add.reduceat(steps, starts) / (2 * counts))
    running = np.cumsum(centred, axis=1)  # back at zero as each utterance ends
    earlier = np.maximum(np.arange(len(rows)) - SYLLABLE_FRAMES, np.repeat(starts, counts) - 1)
    smooth = (running - running.take(earlier, axis=1)) / SYLLABLE_FRAMES
    swing = np.sqrt(np.maximum.reduceat(np.square(smooth).sum(axis=0), starts))
    return (swing > SMALLEST_SWING) | (swing > SMALLEST_RATIO * flicker + 0.05)
