"""The linear step from a front end's frames to the vectors that the models see."""

from dataclasses import dataclass

import numpy as np

from hmmdt.corpus.records import UNKNOWN
from hmmdt.support.arrays import Array

# Frames of up to NARROW values have no derivatives yet. Those of over WIDE are a network's states:
# they have their context already, and no channel adds a constant to them.
NARROW, WIDE = 24, 100
FIRST_DIMENSIONS = 40  # that training starts with, as many as cepstra with their derivatives
PRIOR_FRAMES = 30.0  # a lone word's own mean says more of the word than of the channel


@dataclass(frozen=True, eq=False)
class Projection:
    """Subtract a mean, splice neighbouring frames, multiply by a matrix.

    Attributes
    ----------
    prior_mean : (width,)
        The training set's mean, which stands in for speech that is lacking.
    matrix : (dimensions, spliced frames * width)
        Derivatives, or LDA and MLLT.
    removes_own_mean
        Whether each speaker's mean is subtracted, or always the training set's.
    """

    prior_mean: Array
    matrix: Array
    removes_own_mean: bool = True

    @property
    def dims(self) -> int:
        """The size of the vectors that come out."""
        return len(self.matrix)

    def means(self, sums: Array, counts: Array, speakers: Array) -> Array:
        """For each utterance, the mean of its speaker or, where that is UNKNOWN, its own.

        Parameters
        ----------
        sums : (utterances, width)
        counts : (utterances,)
            How many frames each sum covers.
        speakers : (utterances,)
        """
        if not self.removes_own_mean:
            return np.broadcast_to(self.prior_mean, sums.shape)
        known = speakers != UNKNOWN
        _, groups = np.unique(
            np.where(known, speakers, -1 - np.arange(len(known))), return_inverse=True
        )
        group_sums = np.column_stack([np.bincount(groups, column) for column in sums.T])
        group_counts = np.bincount(groups, counts)[:, None]
        means = (group_sums + PRIOR_FRAMES * self.prior_mean) / (group_counts + PRIOR_FRAMES)
        return means.astype(np.float32)[groups]


def derivatives(width: int) -> Array:
    """The matrix that appends first and second derivatives to the middle of nine frames.

    The first is the slope of a line through five frames: the sum of k x[t + k] / 10.
    """
    middle = np.eye(9)[4]
    slope = np.arange(-2, 3) / 10
    taps = np.stack([middle, np.pad(slope, 2), np.convolve(slope, slope)])
    return np.kron(taps, np.eye(width)).astype(np.float32)


def principal_axes(vectors: Array, count: int) -> Array:
    """The `count` directions in which (frames, width) vectors vary most, as rows."""
    centred = vectors - vectors.sum(axis=0) / max(len(vectors), 1)
    _, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    return np.ascontiguousarray(axes.T[::-1][:count], np.float32)


def first_projection(mean: Array, sample: Array) -> Projection:
    """What training starts with, from the frames' mean and a (frames, width) sample of them."""
    width = len(mean)
    if width <= NARROW:
        return Projection(mean, derivatives(width))
    if width <= FIRST_DIMENSIONS:
        return Projection(mean, np.eye(width, dtype=np.float32))
    return Projection(mean, principal_axes(sample, FIRST_DIMENSIONS), width <= WIDE)
