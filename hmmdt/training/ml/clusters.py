"""K-means clusters of the frames of silence or the background, from which their Gaussians begin."""

import numpy as np

from hmmdt.support.arrays import Array
from hmmdt.training.ml.lda import Aligned

FRAMES_PER_CLUSTER = 100  # frames for each cluster in the sample that k-means sees
K_MEANS_ROUNDS = 8


class Clusters:
    """Up to `count` clusters of a non-word's frames in some scenes, each dimension scaled alike."""

    def __init__(
        self, chunks: list[Aligned], non_word: int, count: int, rng: np.random.Generator
    ) -> None:
        sample: list[Array] = []
        for data, labels in chunks:
            if sum(map(len, sample)) < FRAMES_PER_CLUSTER * count:
                sample.append(data.batch().vectors[labels == non_word])
        vectors = np.vstack(sample)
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
