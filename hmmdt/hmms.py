"""The acoustic model: a left-to-right HMM for each word, and one for silence."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmmdt.arrays import Array, bounds_of, owners, row_sums
from hmmdt.kernels.gmm import Mixtures


@dataclass(frozen=True, eq=False)
class Hmms:
    """Words own consecutive states, and states own consecutive diagonal Gaussians."""

    lengths: Array  # states in each word; the last word is silence, which may have none
    sizes: Array  # Gaussians in each state
    stay: Array  # each state's self-loop probability
    weights: Array
    means: Array
    variances: Array
    families: Array  # within a state, Gaussians that were split from one ancestor share a number
    variance_floor: Array

    @property
    def silence(self) -> int:
        return len(self.lengths) - 1

    @property
    def states(self) -> int:
        return len(self.sizes)

    @cached_property
    def word_bounds(self) -> Array:
        return bounds_of(self.lengths)

    @cached_property
    def state_bounds(self) -> Array:
        return bounds_of(self.sizes)

    @cached_property
    def word_of_state(self) -> Array:
        return owners(self.lengths)

    @cached_property
    def state_of_gaussian(self) -> Array:
        return owners(self.sizes)

    @cached_property
    def leaving(self) -> Array:
        """For each word, what its transitions add to the self-loops in its states' scores."""
        return np.bincount(self.word_of_state, np.log(1 / self.stay - 1), len(self.lengths))

    @cached_property
    def mixtures(self) -> Mixtures:
        """For the kernels. A state's score includes its self-loop: see `kernels.trellis`."""
        scale = np.sqrt(0.5 / self.variances, dtype=np.float32)
        volume = np.log(scale).sum(axis=1) - scale.shape[1] * np.log(np.pi) / 2
        bias = np.log(self.weights * self.stay[self.state_of_gaussian]) + volume
        shift = np.multiply(self.means, -scale, dtype=np.float32)
        scale, shift, bias = (
            np.concatenate([a, a[[0, 0, 0]]], dtype="f4") for a in (scale, shift, bias)
        )
        largest = int(np.diff(self.state_bounds[self.word_bounds]).max())
        return Mixtures(self.state_bounds, scale, shift, bias, largest)

    @cached_property
    def coarse(self) -> "Hmms":
        """Each family merged into the Gaussian with its mean and variance."""
        state = self.state_of_gaussian
        starts = (np.diff(self.families, prepend=-1) != 0) | (np.diff(state, prepend=-1) != 0)
        bounds, family = np.append(np.flatnonzero(starts), len(state)), np.cumsum(starts) - 1
        weights = row_sums(self.weights, bounds)
        shares = (self.weights / weights[family])[:, None]
        means = row_sums(shares * self.means, bounds)
        variances = row_sums(shares * (self.variances + (self.means - means[family]) ** 2), bounds)
        return replace(
            self,
            sizes=np.bincount(state[starts]),
            weights=weights,
            means=means.astype(np.float32),
            variances=variances.astype(np.float32),
            families=self.families[starts],
        )

    def normalised(self, weights: Array) -> Array:
        """Scaled to sum to 1 in each state."""
        return weights / row_sums(weights, self.state_bounds)[self.state_of_gaussian]


def single_gaussians(lengths: Array, means: Array, variances: Array, floor: Array) -> Hmms:
    """A mean or variance given once serves every state."""
    states = int(lengths.sum())
    shape = (states, len(floor))
    return Hmms(
        lengths=np.asarray(lengths, np.int64),
        sizes=np.ones(states, np.int64),
        stay=np.full(states, 0.7),
        weights=np.ones(states),
        means=np.broadcast_to(means, shape).astype(np.float32, order="C"),
        variances=np.broadcast_to(np.maximum(variances, floor), shape).astype("f4", order="C"),
        families=np.zeros(states, np.int64),
        variance_floor=floor.astype(np.float32),
    )
