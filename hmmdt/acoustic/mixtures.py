"""A bank of diagonal Gaussian mixtures: the output density of each HMM state."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmmdt.kernels.gmm import PackedMixtures
from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers, row_sums

SMALLEST_WEIGHT = 1e-5  # the floor on mixture weights; a weight of 0 could never grow again


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The Gaussian mixtures of all the states.

    State s's density is the sum over its Gaussians g of weights[g] N(x; means[g], variances[g]).
    Each state has consecutive Gaussians, and their number may differ by state.

    Attributes
    ----------
    sizes : (states,)
        The number of Gaussians in each state.
    weights : (Gaussians,)
        The mixture weights, which sum to 1 within each state.
    means, variances : (Gaussians, dimensions)
        Each Gaussian's mean, and the diagonal of its covariance.
    clusters : (Gaussians,)
        Each Gaussian's cluster. Within a state, those split from one ancestor share a number.
    variance_floor : (dimensions,)
        The smallest variance that an update may give.
    """

    sizes: Array
    weights: Array
    means: Array
    variances: Array
    clusters: Array
    variance_floor: Array

    @staticmethod
    def single_gaussians(count: int, means: Array, variances: Array, floor: Array) -> "Mixtures":
        """Return `count` states of one Gaussian each, with variances no smaller than `floor`.

        A single mean or variance vector is used for every state.
        """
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
        """The states' offsets: state s has the Gaussians from bounds[s] up to bounds[s + 1]."""
        return bounds_of(self.sizes)

    @cached_property
    def state_of_gaussian(self) -> Array:
        """The state that each Gaussian belongs to, of shape (Gaussians,)."""
        return row_numbers(self.sizes)

    @cached_property
    def packed(self) -> PackedMixtures:
        """The mixtures in the form that the kernels take."""
        scale = np.sqrt(0.5 / self.variances, dtype=np.float32)
        shift = np.multiply(self.means, -scale, dtype=np.float32)
        log_normaliser = np.log(scale).sum(axis=1) - scale.shape[1] * np.log(np.pi) / 2
        bias = np.log(self.weights) + log_normaliser
        # The kernels read four Gaussians at a time, so three rows of padding follow the last.
        scale, shift, bias = (
            np.concatenate([array, array[[0, 0, 0]]], dtype="f4") for array in (scale, shift, bias)
        )
        return PackedMixtures(self.bounds, scale, shift, bias, int(self.sizes.max()))

    @cached_property
    def coarse(self) -> "Mixtures":
        """The mixtures with each cluster merged into one Gaussian of the same mean and variance."""
        states = self.state_of_gaussian
        starts_state = np.diff(states, prepend=-1) != 0
        starts_cluster = (np.diff(self.clusters, prepend=-1) != 0) | starts_state
        bounds = np.append(np.flatnonzero(starts_cluster), len(states))
        cluster_of_gaussian = row_numbers(np.diff(bounds))
        weights = row_sums(self.weights, bounds)
        shares = (self.weights / weights[cluster_of_gaussian])[:, None]
        means = row_sums(shares * self.means, bounds)
        squared_offsets = (self.means - means[cluster_of_gaussian]) ** 2
        variances = row_sums(shares * (self.variances + squared_offsets), bounds)
        return replace(
            self,
            sizes=np.bincount(states[starts_cluster]),
            weights=weights,
            means=means.astype(np.float32),
            variances=variances.astype(np.float32),
            clusters=self.clusters[starts_cluster],
        )

    def merged(self) -> "Mixtures":
        """Return the mixtures with each state's Gaussians merged into one."""
        return replace(self, clusters=np.zeros_like(self.clusters)).coarse

    def of_states(self, states: Array) -> "Mixtures":
        """Return copies of these states' mixtures, in the order given."""
        gaussians = ranges(self.bounds[states], self.sizes[states])
        return replace(
            self,
            sizes=self.sizes[states],
            weights=self.weights[gaussians],
            means=self.means[gaussians],
            variances=self.variances[gaussians],
            clusters=self.clusters[gaussians],
        )

    def as_one_state(self, counts: Array) -> "Mixtures":
        """Return all the Gaussians as the mixture of one state, weighted by their frame counts."""
        weights, clusters = (counts + 1) / (counts + 1).sum(), np.arange(len(counts))
        return replace(self, sizes=np.array([len(counts)]), weights=weights, clusters=clusters)

    def followed_by(self, other: "Mixtures") -> "Mixtures":
        """Return these states' mixtures followed by those of `other`."""
        names = ("sizes", "weights", "means", "variances", "clusters")
        joined = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names
        }
        return replace(self, **joined)

    def state_sums(self, values: Array) -> Array:
        """Return each state's sum of `values`, which has a value for each Gaussian."""
        return row_sums(values, self.bounds)

    def normalised(self, weights: Array) -> Array:
        """Return these weights, one for each Gaussian, scaled to sum to 1 in each state."""
        return weights / self.state_sums(weights)[self.state_of_gaussian]
