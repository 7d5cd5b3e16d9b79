"""A bank of diagonal Gaussian mixtures: the output density of each HMM state."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmmdt.kernels.gmm import PackedMixtures
from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers, row_sums

SMALLEST_WEIGHT = 1e-5  # a Gaussian with none could never come back


@dataclass(frozen=True, eq=False)
class Mixtures:
    """b_s(x) = sum over state s's Gaussians g of weights[g] N(x; means[g], variances[g]).

    Each state owns consecutive Gaussians, and states may differ in how many.

    Attributes
    ----------
    sizes : (states,)
        The Gaussians in each state.
    weights : (Gaussians,)
        They sum to 1 within each state.
    means, variances : (Gaussians, dimensions)
    clusters : (Gaussians,)
        Within a state, Gaussians that were split from one ancestor share a number.
    variance_floor : (dimensions,)
        No update takes a variance below it.
    """

    sizes: Array
    weights: Array
    means: Array
    variances: Array
    clusters: Array
    variance_floor: Array

    @staticmethod
    def single_gaussians(count: int, means: Array, variances: Array, floor: Array) -> "Mixtures":
        """`count` states of one Gaussian. A mean or variance given once serves them all."""
        shape = (count, len(floor))
        return Mixtures(
            sizes=np.ones(count, np.int64),
            weights=np.ones(count),
            means=np.broadcast_to(means, shape).astype(np.float32, order="C"),
            variances=np.broadcast_to(np.maximum(variances, floor), shape).astype("f4", order="C"),
            clusters=np.zeros(count, np.int64),
            variance_floor=floor.astype(np.float32),
        )

    @cached_property
    def bounds(self) -> Array:
        """State s owns the Gaussians from bounds[s] to bounds[s + 1]."""
        return bounds_of(self.sizes)

    @cached_property
    def state_of_gaussian(self) -> Array:
        """Of shape (Gaussians,)."""
        return row_numbers(self.sizes)

    @cached_property
    def packed(self) -> PackedMixtures:
        """As the kernels take them."""
        scale = np.sqrt(0.5 / self.variances, dtype=np.float32)
        shift = np.multiply(self.means, -scale, dtype=np.float32)
        log_normaliser = np.log(scale).sum(axis=1) - scale.shape[1] * np.log(np.pi) / 2
        bias = np.log(self.weights) + log_normaliser
        scale, shift, bias = (
            np.concatenate([array, array[[0, 0, 0]]], dtype="f4") for array in (scale, shift, bias)
        )
        return PackedMixtures(self.bounds, scale, shift, bias, int(self.sizes.max()))

    @cached_property
    def coarse(self) -> "Mixtures":
        """Each cluster merged into the one Gaussian that has its mean and variance."""
        states = self.state_of_gaussian
        is_first = (np.diff(self.clusters, prepend=-1) != 0) | (np.diff(states, prepend=-1) != 0)
        bounds = np.append(np.flatnonzero(is_first), len(states))
        cluster = row_numbers(np.diff(bounds))
        weights = row_sums(self.weights, bounds)
        shares = (self.weights / weights[cluster])[:, None]
        means = row_sums(shares * self.means, bounds)
        variances = row_sums(shares * (self.variances + (self.means - means[cluster]) ** 2), bounds)
        return replace(
            self,
            sizes=np.bincount(states[is_first]),
            weights=weights,
            means=means.astype(np.float32),
            variances=variances.astype(np.float32),
            clusters=self.clusters[is_first],
        )

    def merged(self) -> "Mixtures":
        """Each state merged into one Gaussian."""
        return replace(self, clusters=np.zeros_like(self.clusters)).coarse

    def of_states(self, states: Array) -> "Mixtures":
        """A bank of copies of these states."""
        gaussians = ranges(self.bounds[states], self.sizes[states])
        return replace(
            self,
            sizes=self.sizes[states],
            weights=self.weights[gaussians],
            means=self.means[gaussians],
            variances=self.variances[gaussians],
            clusters=self.clusters[gaussians],
        )

    def followed_by(self, other: "Mixtures") -> "Mixtures":
        """A bank of these states, and then the other's."""
        names = ("sizes", "weights", "means", "variances", "clusters")
        return replace(
            self, **{n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in names}
        )

    def state_sums(self, values: Array) -> Array:
        """From a value for each Gaussian, the sum for each state."""
        return row_sums(values, self.bounds)

    def normalised(self, weights: Array) -> Array:
        """Weights scaled to sum to 1 in each state."""
        return weights / self.state_sums(weights)[self.state_of_gaussian]
