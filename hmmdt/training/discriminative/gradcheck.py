"""Testing a criterion of one's own against finite differences."""

import numpy as np

from hmmdt.training.discriminative.criteria import NO_RIVAL, Criterion

STEP = 1e-5  # in d: small beside a window, and large beside float64's rounding


def check_gradient(criterion: Criterion, rivals: int = 3, tolerance: float = 1e-5) -> float:
    """The largest gap between a criterion's slopes and finite differences of its losses.

    Raises AssertionError if that is over `tolerance`. The way from slopes to a model's parameters
    is the same for every criterion, so the slopes are all that a new one can get wrong.
    """
    rng = np.random.default_rng(0)
    d = rng.normal(-2, 4, (200, rivals))
    d[rng.random(d.shape) < 0.1] = NO_RIVAL
    _, slopes = criterion(d)
    measured = np.empty(d.shape)
    for rival, nudge in enumerate(STEP * np.eye(rivals)):
        above, _ = criterion(d + nudge)
        below, _ = criterion(d - nudge)
        measured[:, rival] = (above - below) / (2 * STEP)
    gaps = np.abs(slopes - measured)
    if not gaps.max() <= tolerance:
        row, column = np.unravel_index(np.argmax(gaps), gaps.shape)
        raise AssertionError(
            f"At d = {d[row]}, slope {column} is {slopes[row, column]:.6g}, "
            f"but the loss changes at the rate {measured[row, column]:.6g}"
        )
    return float(gaps.max())
