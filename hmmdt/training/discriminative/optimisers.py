"""Steps down the gradient: generalised probabilistic descent, and Rprop."""

from dataclasses import replace

import numpy as np

from hmmdt.acoustic.mixtures import SMALLEST_WEIGHT, Mixtures
from hmmdt.acoustic.statistics import Statistics
from hmmdt.support.arrays import Array
from hmmdt.training.discriminative.gradient import Gradient, gradient

SIGMA_RATE = 0.1  # the share of the means' rate for log sigma; at their rate, variances collapse
LARGEST_STEP = 0.5  # in a Gradient's units; the gradient is no guide further away than this

# Rprop's steps, in the same units. The factors are Riedmiller and Braun's (1993).
FIRST_STEP, STEP_RANGE = 0.03, (1e-4, 0.1)
GROWTH, SHRINKAGE = 1.2, 0.5
RPROP_SIGMA_RATE = 0.2  # the share of its step that log sigma takes
TRUSTED_FRAMES = 10  # frames of activity at which a Gaussian takes half of its step


def move(mixtures: Mixtures, step: Gradient) -> Mixtures:
    """Return the mixtures with the step, clipped to LARGEST_STEP, added to their parameters."""
    means, log_sigmas, logits = (np.clip(part, -LARGEST_STEP, LARGEST_STEP) for part in step)
    variances = mixtures.variances * np.exp(2 * log_sigmas, dtype=np.float32)
    return replace(
        mixtures,
        weights=mixtures.normalised(np.maximum(mixtures.weights * np.exp(logits), SMALLEST_WEIGHT)),
        means=mixtures.means + np.multiply(means, np.sqrt(mixtures.variances), dtype=np.float32),
        variances=np.maximum(variances, mixtures.variance_floor),
    )


def gpd_step(mixtures: Mixtures, statistics: Statistics, learning_rate: float) -> Mixtures:
    """Return the mixtures after one step of GPD on the summed gradient of a batch.

        θ becomes θ - rate / (1 + rate * activity) * gradient

    A Gaussian that many of the batch's frames bear on would overshoot them. Dividing by its
    activity has the effect of updating after each frame.
    """
    slope = gradient(mixtures, statistics)
    rates = (learning_rate / (1 + learning_rate * statistics.activity)).astype(np.float32)
    step = Gradient(
        means=-rates[:, None] * slope.means,
        log_sigmas=-SIGMA_RATE * rates[:, None] * slope.log_sigmas,
        logits=-rates * slope.logits,
    )
    return move(mixtures, step)


def rprop_step(
    mixtures: Mixtures, statistics: Statistics, learning_rate: float, last: Gradient | None
) -> tuple[Mixtures, Gradient]:
    """Return the mixtures after one step of Rprop, and the signed steps to pass as `last` next.

    Each parameter has its own step, which grows while its gradient keeps its sign and otherwise
    shrinks.
    """

    def next_step(slope: Array, previous: Array | None) -> Array:
        downhill = np.where(slope > 0, -1, 1)
        if previous is None:
            return (downhill * FIRST_STEP).astype(np.float32)
        size = np.abs(previous) * np.where(downhill * previous > 0, GROWTH, SHRINKAGE)
        return (downhill * np.clip(size, *STEP_RANGE)).astype(np.float32)

    steps = Gradient(*map(next_step, gradient(mixtures, statistics), last or (None, None, None)))
    # A sign alone would move a Gaussian that one stray frame touched as far as any other.
    rates = learning_rate * statistics.activity / (statistics.activity + TRUSTED_FRAMES)
    taken = Gradient(
        means=rates[:, None] * steps.means,
        log_sigmas=RPROP_SIGMA_RATE * rates[:, None] * steps.log_sigmas,
        logits=rates * steps.logits,
    )
    return move(mixtures, taken), steps
