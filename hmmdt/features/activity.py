"""Is there any speech at all? Features are relative to the loudest frame, so a model cannot tell."""

import numpy as np

from hmmdt.arrays import Array


def has_speech(rows: Array, bounds: Array) -> Array:
    return np.ones(len(bounds) - 1, bool)
