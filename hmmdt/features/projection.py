"""The linear step from a front end's frames to the vectors that the models see."""

from dataclasses import dataclass

import numpy as np

from hmmdt.corpus.records import UNKNOWN
from hmmdt.support.arrays import Array

# Frames of up to NARROW values are taken to lack derivatives. Frames of over WIDE values are taken
# to be a network's states, which already hold their context and to which no channel adds an offset.
NARROW, WIDE = 24, 100
FIRST_DIMENSIONS = 40  # wider frames start training with this many, like cepstra with derivatives
# The weight, in frames, of the training mean in each speaker's mean. Without it, the mean of a
# single word would reflect the word more than the channel.
PRIOR_FRAMES = 30.0


@dataclass(frozen=True, eq=False)
class Projection:
    """A linear step that subtracts a mean, splices neighbouring frames and applies a matrix.

    Attributes
    ----------
    prior_mean : (width,)
        The training set's mean, towards which the mean of a speaker with little speech is pulled.
    matrix : (dimensions, spliced frames * width)
        The matrix for the spliced frames. It appends derivatives, or applies PCA, or LDA and MLLT.
    removes_own_mean
        Whether each speaker's mean is subtracted. If not, the training set's always is.
    """

    prior_mean: Array
    matrix: Array
    removes_own_mean: bool = True

    @property
    def dims(self) -> int:
        """The number of dimensions of the projected vectors."""
        return len(self.matrix)

    def means(self, sums: Array, counts: Array, speakers: Array) -> Array:
        """Return the mean to subtract from each utterance, of shape (utterances, width).

        It is the mean of the utterance's speaker, or of the utterance alone if that is UNKNOWN,
        smoothed towards `prior_mean`. Without `removes_own_mean`, it is `prior_mean` itself.

        Parameters
        ----------
        sums : (utterances, width)
            The sum of each utterance's frames.
        counts : (utterances,)
            How many frames each sum covers.
        speakers : (utterances,)
            Each utterance's speaker, as a number or UNKNOWN.
        """
        if not self.removes_own_mean:
            return np.full(sums.shape, self.prior_mean, np.float32)
        known = speakers != UNKNOWN
        # An utterance with no speaker gets a negative label that no other utterance has.
        labels = np.where(known, speakers, -1 - np.arange(len(known)))
        _, groups = np.unique(labels, return_inverse=True)
        group_sums = np.column_stack([np.bincount(groups, column) for column in sums.T])
        group_counts = np.bincount(groups, counts)[:, None]
        means = (group_sums + PRIOR_FRAMES * self.prior_mean) / (group_counts + PRIOR_FRAMES)
        return means.astype(np.float32)[groups]


def derivatives(width: int) -> Array:
    """Return the matrix that appends first and second derivatives to the middle of nine frames.

    The first derivative is the slope of a line through five frames: the sum of k x[t + k] / 10.
    """
    middle = np.eye(9)[4]
    slope = np.arange(-2, 3) / 10
    taps = np.stack([middle, np.pad(slope, 2), np.convolve(slope, slope)])
    return np.kron(taps, np.eye(width)).astype(np.float32)


def principal_axes(vectors: Array, count: int) -> Array:
    """Return, as rows, the `count` directions in which (frames, width) vectors vary most."""
    centred = vectors - vectors.sum(axis=0) / max(len(vectors), 1)
    _, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    return np.ascontiguousarray(axes.T[::-1][:count], np.float32)


def first_projection(mean: Array, sample: Array) -> Projection:
    """Return the projection with which training starts.

    It is made from the frames' `mean` and a (frames, width) `sample` of them. Narrow frames get
    derivatives, wide ones are reduced to their principal axes, and those between keep their values.
    """
    width = len(mean)
    if width <= NARROW:
        return Projection(mean, derivatives(width))
    if width <= FIRST_DIMENSIONS:
        return Projection(mean, np.eye(width, dtype=np.float32))
    axes = principal_axes(sample, FIRST_DIMENSIONS)
    return Projection(mean, axes, removes_own_mean=width <= WIDE)
