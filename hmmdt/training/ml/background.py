"""The background model: one state with many Gaussians, for all that is neither a word nor a pause.

It joins once the words have found their places, so that it cannot take them. Its Gaussians begin
as clusters of the background's frames, which LDA treats as classes beside the words' states.
"""

from dataclasses import replace

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.features.dataset import Dataset
from hmmdt.support.arrays import Array

MOST_CLUSTERS = 128  # k-means clusters: about as many as a language's phones have states
FRAMES_PER_CLUSTER = 100  # frames for each cluster in the sample that k-means sees
K_MEANS_ROUNDS = 8
SELF_LOOP = 0.95  # the state's self-loop probability until Baum-Welch estimates it
FEWEST_FRAMES = 3  # its shortest duration, so that it cannot absorb one bad frame between words


class Clusters:
    """The k-means clusters of some feature vectors, with each dimension scaled to unit variance."""

    def __init__(self, data: Dataset, count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        wanted_frames = FRAMES_PER_CLUSTER * count
        shuffled = data[rng.permutation(len(data))]
        sample = shuffled.split(wanted_frames)[0]
        vectors = sample.batch().vectors
        self._scale = 1 / np.maximum(vectors.std(axis=0), 1e-6)
        self._centres = vectors[rng.permutation(len(vectors))[:count]] * self._scale
        for _ in range(K_MEANS_ROUNDS):
            nearest = self.nearest(vectors)
            sizes = np.bincount(nearest)
            sums = np.column_stack([np.bincount(nearest, column) for column in vectors.T])
            means = sums[sizes > 0] / sizes[sizes > 0, None]  # empty clusters are dropped
            self._centres = (means * self._scale).astype("f4")

    def __len__(self) -> int:
        return len(self._centres)

    def nearest(self, vectors: Array) -> Array:
        """Return the nearest cluster to each of the vectors, of shape (frames, dimensions)."""
        closeness = (vectors * self._scale) @ self._centres.T - (self._centres**2).sum(axis=1) / 2
        return closeness.argmax(axis=1)


def with_background(hmms: AcousticModel, clusters: Mixtures, counts: Array) -> AcousticModel:
    """Return the model with a background state: the clusters' Gaussians, weighted by `counts`."""
    background = replace(
        clusters,
        sizes=np.array([len(counts)]),
        weights=(counts + 1) / (counts + 1).sum(),
        clusters=np.arange(len(counts)),
    )
    mixtures = hmms.mixtures.followed_by(background)
    lexicon = hmms.lexicon.with_entry(BACKGROUND, [hmms.state_count] * FEWEST_FRAMES)
    return AcousticModel(mixtures, np.append(hmms.self_loops, SELF_LOOP), lexicon)
