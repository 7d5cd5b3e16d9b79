"""Projecting spliced frames: LDA separates the states, and MLLT suits diagonal Gaussians.

For MLLT see Gales (1999), "Semi-tied covariance matrices for hidden Markov models".
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.statistics import Cells, Statistics, full_moments
from hmmdt.decoding.adaptation import TransformSums
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.search.viterbi import align
from hmmdt.settings import Ml
from hmmdt.support.arrays import Array, bounds_of
from hmmdt.support.workers import Summable, Workers

MLLT_ROUNDS = 20  # iterations of MLLT, enough for its likelihood to converge
MLLT_ROW_PASSES = 2  # passes over the transform's rows in each round
# Frames' worth of the pooled covariance added to each state's, which few frames leave singular.
PRIOR_FRAMES = 50
FRAMES_PER_INPUT = 4  # frames per LDA input at which a covariance is as much noise as signal
# Dimensions of a spliced vector. The cost grows with their square, so wide frames are spliced less.
MOST_INPUTS = 512
RIDGE = 1e-4  # the share of a covariance's mean eigenvalue that is added to its diagonal


class Aligned(NamedTuple):
    """Some utterances, and the state of each of their frames."""

    data: Dataset
    states: Array


@dataclass
class Moments(Summable):
    """The counts, sums and sums of products of the vectors in each state.

    Attributes
    ----------
    counts : (states,)
        The number of frames.
    sums : (states, dimensions)
        The sum of x.
    products : (states, dimensions, dimensions), or one matrix for all the chosen states
        The sum of x x'.
    """

    counts: Array
    sums: Array
    products: Array

    @property
    def means(self) -> Array:
        """The mean vector of each state, of shape (states, dimensions)."""
        return self.sums / np.maximum(self.counts, 1)[:, None]


class Classes(NamedTuple):
    """A projection, and in it a Gaussian and a count of frames for each class."""

    projection: Projection
    gaussians: Mixtures
    counts: Array


def aligned_chunk(hmms: AcousticModel, chunk: Dataset) -> Aligned:
    """Return a chunk of utterances with their forced alignment."""
    states = [align(hmms, part, batch).states for part, batch in chunk.batches()]
    return Aligned(chunk, np.concatenate(states, dtype=np.int32))


def aligned_statistics(mixtures: Mixtures, chunk: Aligned) -> Statistics:
    """Return the statistics of a chunk in which each frame belongs wholly to its given state.

    Frames that are labelled SILENCE or BACKGROUND in place of a state are left out.
    """
    statistics, times = Statistics.zeros(mixtures), np.flatnonzero(chunk.states >= 0)
    cells = Cells(times, chunk.states[times])
    statistics.add(mixtures, chunk.data.batch(), cells, np.ones(len(times)))
    return statistics


def _spliced_moments(reach: int, is_included: Array, chunk: Aligned) -> Moments:
    """Return the moments of the included classes' frames, spliced with `reach` on each side.

    There is one matrix of products for all those classes together.
    """
    times = np.flatnonzero(is_included[chunk.states])
    times = times[np.argsort(chunk.states[times], kind="stable")]
    vectors = chunk.data.spliced(reach, times)
    counts = np.bincount(chunk.states[times], minlength=len(is_included))
    bounds, sums = bounds_of(counts), np.zeros((len(is_included), vectors.shape[1]))
    for state in np.flatnonzero(counts):
        sums[state] = vectors[bounds[state] : bounds[state + 1]].sum(axis=0)
    return Moments(counts, sums, (vectors.T @ vectors).astype(np.float64))


def _projected_moments(state_count: int, chunk: Aligned) -> Moments:
    """Return the moments of the projected frames, with a matrix of products for each state."""
    weights = np.ones(len(chunk.states))
    moments = full_moments(chunk.data.batch(), chunk.states, state_count, weights)
    last_rows = moments[:, -1].astype(np.float64)
    return Moments(counts=last_rows[:, -1], sums=last_rows[:, :-1], products=moments[:, :-1, :-1])


def _with_ridge(covariance: Array) -> Array:
    """Return the covariance with enough added to its diagonal to make it positive definite.

    This holds even where features are constant, and only rounding errors vary.
    """
    eigenvalues = np.linalg.eigvalsh(covariance)
    ridge = RIDGE * np.abs(eigenvalues).mean() + max(-2 * eigenvalues[0], 1e-10)
    return covariance + ridge * np.eye(len(covariance))


def discriminants(
    counts: Array, means: Array, products: Array, dims: int, shrinkage: float = 0
) -> Array:
    """Return LDA's matrix: the `dims` rows v with the largest v B v' / v W v', with v W v' = 1.

    B and W are the covariances between and within the classes.

    Parameters
    ----------
    counts : (classes,)
        The number of frames in each class.
    means : (classes, inputs)
        The mean vector of each class.
    products : (inputs, inputs)
        The sum of x x' over all classes.
    shrinkage
        W gains this share of its own diagonal. With little data, some directions hardly vary
        within the classes by chance alone, and LDA would choose just those.
    """
    import scipy.linalg

    total = max(counts.sum(), 1)
    centre = counts @ means / total
    mean_products = (means.T * counts) @ means / total
    within = products / total - mean_products
    within += shrinkage * np.diag(within.diagonal())
    between = mean_products - np.outer(centre, centre)
    _, vectors = scipy.linalg.eigh(between, _with_ridge(within))
    largest_first = vectors[:, ::-1]
    return largest_first[:, :dims].T


def _transformed_variances(transform: Array, covariances: Array) -> Array:
    """Return the diagonal of A C A' for the transform A and each covariance C."""
    outer_products = transform[:, :, None] * transform[:, None, :]
    return np.tensordot(covariances, outer_products, ([1, 2], [1, 2]))


def decorrelation(counts: Array, covariances: Array) -> Array:
    """Return MLLT's matrix: the square transform that best suits diagonal Gaussians.

    It is the transform under which they lose the least likelihood against full covariances.

    Parameters
    ----------
    counts : (classes,)
        The number of frames in each class.
    covariances : (classes, dimensions, dimensions)
        The full covariance of each class.
    """
    dims = covariances.shape[1]
    transform = np.eye(dims)
    for _ in range(MLLT_ROUNDS):
        variances = _transformed_variances(transform, covariances)
        g = transform @ np.tensordot(counts / variances.T, covariances, 1) @ transform.T
        sums = TransformSums(g, np.zeros((dims, dims)), float(counts.sum()))
        transform = sums.best_transform(MLLT_ROW_PASSES) @ transform
    return transform


def fit_classes(
    chunks: list[Aligned],
    is_included: Array,
    old: Projection,
    recorded_frames: float,
    settings: Ml,
    workers: Workers,
) -> Classes:
    """Fit one Gaussian to each class of frames. The chunks are in the `old` projection.

    If the settings ask for LDA, the Gaussians are in a new projection that LDA and MLLT find.

    Parameters
    ----------
    is_included : (classes,)
        Which classes LDA is to tell apart.
    recorded_frames
        How many different frames of speech were recorded. The fewer, the more cautious LDA is.
    """
    matrix = old.matrix
    if settings.lda:
        width = len(old.prior_mean)
        splice = min(settings.splice, max(MOST_INPUTS // width - 1, 0) // 2)
        spliced = workers.sum(partial(_spliced_moments, splice, is_included), chunks)
        shrinkage = (FRAMES_PER_INPUT * len(spliced.products) / max(recorded_frames, 1)) ** 2
        counts, means = spliced.counts[is_included], spliced.means[is_included]
        matrix = discriminants(counts, means, spliced.products, settings.lda, shrinkage)
        chunks = [Aligned(data.with_matrix(matrix), states) for data, states in chunks]

    projected = workers.sum(partial(_projected_moments, len(is_included)), chunks)
    counts, means = projected.counts, projected.means
    scatter = projected.products - projected.sums[:, :, None] * means[:, None, :]
    pooled = _with_ridge(scatter.sum(axis=0) / counts.sum())
    covariances = (scatter + PRIOR_FRAMES * pooled) / (counts + PRIOR_FRAMES)[:, None, None]
    mllt = np.eye(len(matrix))
    if settings.lda:
        mllt = decorrelation(counts[is_included] + 1e-3, covariances[is_included])

    means, variances = means @ mllt.T, _transformed_variances(mllt, covariances)
    centre = np.average(means, axis=0, weights=counts)
    overall = np.average(variances + (means - centre) ** 2, axis=0, weights=counts)
    floor = settings.variance_floor * overall
    gaussians = Mixtures.single_gaussians(len(counts), means, variances, floor)
    return Classes(replace(old, matrix=(mllt @ matrix).astype(np.float32)), gaussians, counts)
