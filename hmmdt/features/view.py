"""The linear step from stored cepstra to the vectors that the models see."""

from dataclasses import dataclass

import numpy as np

from hmmdt.arrays import Array

PRIOR_FRAMES = 30.0


@dataclass(frozen=True, eq=False)
class View:
    """Subtract a mean, splice neighbouring frames, multiply by a matrix."""

    prior: Array  # the training set's mean, which stands in for speech that is lacking
    matrix: Array

    @property
    def dims(self) -> int:
        return len(self.matrix)

    def means(self, sums: Array, speakers: Array) -> Array:
        """For each utterance, the mean of its speaker or, where that is -1, its own."""
        pooled = np.zeros((speakers.max(initial=0) + 2, sums.shape[1]))
        np.add.at(pooled, speakers, sums)
        sums = np.where(speakers[:, None] < 0, sums, pooled.astype(np.float32)[speakers])
        sums += np.append(self.prior, 1) * PRIOR_FRAMES
        return sums[:, :-1] / sums[:, -1:]


def derivatives(width: int) -> Array:
    """The matrix that appends first and second derivatives: regressions over five frames."""
    slope = np.arange(-2, 3) / 10
    taps = np.stack([np.eye(9)[4], np.pad(slope, 2), np.convolve(slope, slope)])
    return np.kron(taps, np.eye(width)).astype(np.float32)
