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

MOST_CLUSTERS = 128  # about as many as the phones of any language have states
FRAMES_PER_CLUSTER = 100  # in the sample that k-means sees
K_MEANS_ROUNDS = 8
SELF_LOOP = 0.95  # until it is measured
FEWEST_FRAMES = 3  # in a row, so that it cannot paper over one bad frame between two words


class Clusters:
    """k-means of feature vectors, each dimension scaled to unit variance."""

    def __init__(self, data: Dataset, count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        wanted = FRAMES_PER_CLUSTER * count
        vectors = data[rng.permutation(len(data))].split(wanted)[0].batch().vectors
        self._scale = 1 / np.maximum(vectors.std(axis=0), 1e-6)
        self._centres = vectors[rng.permutation(len(vectors))[:count]] * self._scale
        for _ in range(K_MEANS_ROUNDS):
            nearest = self.nearest(vectors)
            sizes = np.bincount(nearest)
            sums = np.column_stack([np.bincount(nearest, column) for column in vectors.T])
            self._centres = (sums[sizes > 0] / sizes[sizes > 0, None] * self._scale).astype("f4")

    def __len__(self) -> int:
        return len(self._centres)

    def nearest(self, vectors: Array) -> Array:
        """The cluster of each of (frames, dimensions) vectors."""
        closeness = (vectors * self._scale) @ self._centres.T - (self._centres**2).sum(axis=1) / 2
        return closeness.argmax(axis=1)


def with_background(hmms: AcousticModel, clusters: Mixtures, counts: Array) -> AcousticModel:
    """The model with one more state, from each cluster's Gaussian and its count of frames."""
    background = replace(
        clusters,
        sizes=np.array([len(counts)]),
        weights=(counts + 1) / (counts + 1).sum(),
        clusters=np.arange(len(counts)),
    )
    mixtures = hmms.mixtures.followed_by(background)
    lexicon = hmms.lexicon.with_entry(BACKGROUND, [hmms.state_count] * FEWEST_FRAMES)
    return AcousticModel(mixtures, np.append(hmms.self_loops, SELF_LOOP), lexicon)
