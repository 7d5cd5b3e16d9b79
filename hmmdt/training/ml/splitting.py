"""Growing mixtures, by splitting their heaviest Gaussians in two."""

from dataclasses import replace

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.support.arrays import Array, ranges, row_numbers

SPLIT_DISTANCE = 0.3  # standard deviations: enough for Baum-Welch to pull the halves apart
# Gaussians in a cluster at full size. The coarse model merges each cluster into one Gaussian, and
# still finds nearly the same paths.
CLUSTER_SIZE = 8
EARLY_SILENCE_GAUSSIANS = 8  # Gaussians in a silence state, while speech states still have one
EARLY_SILENCE_FRAMES = 50  # frames that each of those Gaussians needs


def split(mixtures: Mixtures, sizes: Array, rng: np.random.Generator) -> Mixtures:
    """Return the mixtures with their heaviest Gaussians split once each, towards `sizes`."""
    states = mixtures.state_of_gaussian
    rank_in_state = np.empty(len(states), np.int64)
    rank_in_state[np.lexsort((-mixtures.weights, states))] = ranges(0, mixtures.sizes)
    is_split = rank_in_state < (sizes - mixtures.sizes)[states]
    child_counts = np.where(is_split, 2, 1)
    parents = row_numbers(child_counts)
    is_first_child = ranges(0, child_counts) == 0
    sides = np.where(is_split[parents], np.where(is_first_child, -1, 1), 0)
    directions = rng.choice([-SPLIT_DISTANCE, SPLIT_DISTANCE], mixtures.means.shape)
    offsets = sides[:, None] * (directions * np.sqrt(mixtures.variances))[parents]
    return replace(
        mixtures,
        sizes=np.bincount(states[parents]),
        weights=(mixtures.weights / child_counts)[parents],
        means=(mixtures.means[parents] + offsets).astype(np.float32),
        variances=mixtures.variances[parents],
        clusters=mixtures.clusters[parents],
    )


def grow(mixtures: Mixtures, sizes: Array, rng: np.random.Generator) -> Mixtures:
    """Return the mixtures after splitting until each state has at least its entry of `sizes`."""
    while (mixtures.sizes < sizes).any():
        mixtures = split(mixtures, sizes, rng)
    return mixtures


def with_own_clusters(mixtures: Mixtures, doublings_left: int) -> Mixtures:
    """Let each Gaussian start its own cluster, if it is yet to split into a cluster's worth."""
    if 2 ** (doublings_left + 1) < CLUSTER_SIZE:
        return mixtures
    return replace(mixtures, clusters=np.arange(len(mixtures.weights)))


def grow_silence(hmms: AcousticModel, state_frames: Array, most: int) -> AcousticModel:
    """Return the model with up to `most` Gaussians in each silence state, as its frames allow.

    Silence grows early because recordings differ in their noise. If silence cannot model it all,
    the ends of words learn it instead.
    """
    wanted = np.where(hmms.is_non_word, min(most, EARLY_SILENCE_GAUSSIANS), 1)
    sizes = np.minimum(wanted, state_frames // EARLY_SILENCE_FRAMES)
    return hmms.with_mixtures(grow(hmms.mixtures, sizes, np.random.default_rng(0)))
