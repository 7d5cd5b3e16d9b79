"""New parameters from statistics: by maximum likelihood, by splitting, or down a gradient."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmmdt.arrays import Array, owners, ranges, row_sums
from hmmdt.hmms import Hmms
from hmmdt.statistics import Statistics

SMALLEST_WEIGHT = 1e-5
SPLIT_DISTANCE = 0.3  # standard deviations
SIGMA_RATE = 0.1  # of the means' rate
LARGEST_STEP = 0.5


def reestimate(hmms: Hmms, statistics: Statistics, variance_prior: float = 0) -> Hmms:
    """Baum-Welch's maximisation step. What no frame reached stays as it was."""
    count = statistics.occupancy[:, None]
    reached = count > 1e-3
    means = np.where(reached, statistics.first / np.maximum(count, 1e-3), hmms.means)
    scatter = np.where(reached, statistics.second - count * means**2, 0)
    pooled = scatter.sum(axis=0) / max(count.sum(), 1)
    variances = (scatter + variance_prior * pooled) / np.maximum(count + variance_prior, 1e-3)
    variances = np.where(reached, np.maximum(variances, hmms.variance_floor), hmms.variances)
    frames = row_sums(statistics.occupancy, hmms.state_bounds)
    weights = hmms.normalised(statistics.occupancy + 1e-9 * hmms.weights)
    stay = 1 - statistics.visits[hmms.word_of_state] / np.maximum(frames, 1e-3)
    return replace(
        hmms,
        stay=np.where(frames > 1e-3, np.clip(stay, 0.05, 0.99), hmms.stay),
        weights=hmms.normalised(np.maximum(weights, SMALLEST_WEIGHT)),
        means=means.astype(np.float32),
        variances=variances.astype(np.float32),
    )


def split(hmms: Hmms, sizes: Array, rng: np.random.Generator) -> Hmms:
    """Split each state's heaviest Gaussians, once each at most, towards the wanted `sizes`."""
    state = hmms.state_of_gaussian
    rank = np.empty(len(state), np.int64)
    rank[np.lexsort((-hmms.weights, state))] = ranges(0, hmms.sizes)
    children = 1 + (rank < (sizes - hmms.sizes)[state])
    parent = owners(children)
    side = (2 * ranges(0, children) - 1) * (children[parent] - 1)  # -1 and 1, or 0 if unsplit
    direction = rng.choice([-SPLIT_DISTANCE, SPLIT_DISTANCE], hmms.means.shape)
    offsets = side[:, None] * (direction * np.sqrt(hmms.variances))[parent]
    return replace(
        hmms,
        sizes=np.bincount(state[parent]),
        weights=(hmms.weights / children)[parent],
        means=(hmms.means[parent] + offsets).astype(np.float32),
        variances=hmms.variances[parent],
        families=hmms.families[parent],
    )


def grow(hmms: Hmms, sizes: Array, rng: np.random.Generator) -> Hmms:
    while (hmms.sizes < sizes).any():
        hmms = split(hmms, sizes, rng)
    return hmms


class Direction(NamedTuple):
    """In units that suit any feature: standard deviations, log sigma, and softmax inputs."""

    means: Array
    log_sigmas: Array
    logits: Array


def gradient(hmms: Hmms, statistics: Statistics) -> Direction:
    """Of the weighted sum of the cells' scores. With z = (x - mu) / sigma, a cell's are
    r z, r (z^2 - 1) and r - c, where r is the Gaussian's posterior and c its weight.
    """
    count = statistics.occupancy[:, None]
    centred = statistics.first - count * hmms.means
    squares = statistics.second - (statistics.first + centred) * hmms.means
    frames = row_sums(statistics.occupancy, hmms.state_bounds)[hmms.state_of_gaussian]
    return Direction(
        centred.astype(np.float32) / np.sqrt(hmms.variances),
        (squares / hmms.variances - count).astype(np.float32),
        statistics.occupancy - frames * hmms.weights,
    )


def move(hmms: Hmms, step: Direction) -> Hmms:
    means, log_sigmas, logits = (np.clip(part, -LARGEST_STEP, LARGEST_STEP) for part in step)
    variances = hmms.variances * np.exp(2 * log_sigmas, dtype=np.float32)
    return replace(
        hmms,
        weights=hmms.normalised(np.maximum(hmms.weights * np.exp(logits), SMALLEST_WEIGHT)),
        means=hmms.means + np.multiply(means, np.sqrt(hmms.variances), dtype=np.float32),
        variances=np.maximum(variances, hmms.variance_floor),
    )


def gpd_step(hmms: Hmms, statistics: Statistics, rate: float) -> Hmms:
    """Generalised probabilistic descent, on the summed gradient of a batch.

    A Gaussian that many of the batch's frames pull on would overshoot them. Dividing its rate by
    1 + rate * activity has the effect of updating after each frame.
    """
    means, log_sigmas, logits = gradient(hmms, statistics)
    rates = (rate / (1 + rate * statistics.activity)).astype(np.float32)
    column = rates[:, None]
    return move(hmms, Direction(column * means, SIGMA_RATE * column * log_sigmas, rates * logits))


def rprop_step(
    hmms: Hmms, statistics: Statistics, rate: float, last: Array | None
) -> tuple[Hmms, Array]:
    """Rprop: each parameter's own step grows while its gradient keeps its sign, and else halves.

    Returns the signed steps, which are `last` at the next call.
    """
    dims = hmms.means.shape[1]
    slope = np.column_stack(gradient(hmms, statistics))
    # A sign alone would move a Gaussian that one stray frame touched as far as any other.
    trust = (statistics.activity / (statistics.activity + 10))[:, None]
    sign = np.where(slope < 0, -1, 1)
    size = 0.03 if last is None else np.abs(last) * np.where(sign * last > 0, 1.2, 0.5)
    steps = (sign * np.clip(size, 1e-4, 0.1)).astype(np.float32)
    taken = rate * steps * trust
    step = Direction(taken[:, :dims], 2 * SIGMA_RATE * taken[:, dims:-1], taken[:, -1])
    return move(hmms, step), steps
