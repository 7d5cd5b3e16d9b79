"""Testing a criterion's slopes against finite differences."""

import numpy as np

from hmmdt.training.discriminative.interface import (
    NO_RIVAL,
    Criterion,
    Measures,
    at_epoch,
    evaluate,
    is_raw,
)

STEP = 1e-5  # the finite difference: small beside a window's width, and large beside rounding


def random_measures(utterances: int, rivals: int) -> Measures:
    """Return random measures from a fixed seed, with near rivals, far ones and a few missing."""
    rng, shape = np.random.default_rng(0), (utterances, rivals)
    d = np.where(rng.random(shape) < 0.1, NO_RIVAL, rng.normal(-2, 4, shape))
    lengths = np.repeat(rng.integers(50, 300, (utterances, 1)), rivals, axis=1)
    return Measures(d, rng.integers(1, 40, shape), rng.integers(1, 4, shape), lengths)


def check_gradient(
    criterion: Criterion, rivals: int = 3, tolerance: float = 1e-5, epoch: int = 1
) -> float:
    """Return the largest gap between a criterion's slopes and finite differences of its losses.

    Raise AssertionError if the gap is over `tolerance`. The way from slopes to a model's parameters
    is the same for every criterion, so the slopes are all that a new one can get wrong. `epoch` is
    for a criterion that takes one.
    """
    criterion, measures = at_epoch(criterion, epoch), random_measures(200, rivals)
    d = measures.d
    _, slopes = evaluate(criterion, measures)
    step_in_d = STEP / measures.divisors if is_raw(criterion) else STEP
    measured = np.empty(d.shape)
    for rival, chosen in enumerate(np.eye(rivals)):
        above, _ = evaluate(criterion, measures._replace(d=d + chosen * step_in_d))
        below, _ = evaluate(criterion, measures._replace(d=d - chosen * step_in_d))
        measured[:, rival] = (above - below) / (2 * STEP)
    gaps = np.abs(slopes - measured)
    if not gaps.max() <= tolerance:
        row, column = np.unravel_index(np.argmax(gaps), gaps.shape)
        raise AssertionError(
            f"At d = {d[row]}, slope {column} is {slopes[row, column]:.6g}, "
            f"but the loss changes at the rate {measured[row, column]:.6g}"
        )
    return float(gaps.max())
