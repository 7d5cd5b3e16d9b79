"""Projecting spliced frames: LDA separates the states, and MLLT suits diagonal Gaussians.

For MLLT see Gales (1999), "Semi-tied covariance matrices for hidden Markov models".
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.statistics import full_moments
from hmmdt.decoding.adaptation import TransformSums
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.search.viterbi import align
from hmmdt.settings import Ml
from hmmdt.support.arrays import Array, bounds_of
from hmmdt.support.workers import Summable, Workers
from hmmdt.training.ml.background import Clusters

MLLT_ROUNDS = 20  # by then the likelihood has stopped rising
MLLT_ROW_PASSES = 2  # in each round
PRIOR_FRAMES = 50  # of the pooled covariance in each state's, which few frames leave singular
FRAMES_PER_INPUT = 4  # with just so many, a covariance is as much noise as signal
MOST_INPUTS = 512  # wide frames are spliced less, as the cost grows with its square
RIDGE = 1e-4  # of the mean eigenvalue


class Aligned(NamedTuple):
    """Some utterances, and the state of each of their frames."""

    data: Dataset
    states: Array


@dataclass
class Moments(Summable):
    """Of the vectors in each state.

    Attributes
    ----------
    counts : (states,)
    sums : (states, dimensions)
    products : (states, dimensions, dimensions), or one matrix for all the chosen states
        The sum of x x'.
    """

    counts: Array
    sums: Array
    products: Array

    @property
    def means(self) -> Array:
        """Of shape (states, dimensions)."""
        return self.sums / np.maximum(self.counts, 1)[:, None]


class Classes(NamedTuple):
    """A projection, and in it a Gaussian and a count of frames for each state and each cluster."""

    projection: Projection
    gaussians: Mixtures
    counts: Array


def _classify(hmms: AcousticModel, clusters: Clusters | None, chunk: Dataset) -> Array:
    """Each frame's state or, in an example of the background, its cluster, numbered after them."""
    classes = []
    for part, batch in chunk.batches():
        own = align(hmms, part, batch).states.astype(np.int32)
        if clusters is not None:
            times = batch.times_of(~part.has_words)
            own[times] = hmms.state_count + clusters.nearest(batch.vectors[times])
        classes.append(own)
    return np.concatenate(classes)


def _spliced_moments(reach: int, matters: Array, chunk: Aligned) -> Moments:
    """Of the frames in the states that matter, with one matrix of products for them all."""
    times = np.flatnonzero(matters[chunk.states])
    times = times[np.argsort(chunk.states[times], kind="stable")]
    vectors = chunk.data.spliced(reach, times)
    counts = np.bincount(chunk.states[times], minlength=len(matters))
    bounds, sums = bounds_of(counts), np.zeros((len(matters), vectors.shape[1]))
    for state in np.flatnonzero(counts):
        sums[state] = vectors[bounds[state] : bounds[state + 1]].sum(axis=0)
    return Moments(counts, sums, (vectors.T @ vectors).astype(np.float64))


def _projected_moments(state_count: int, chunk: Aligned) -> Moments:
    """With a matrix of products for each state."""
    weights = np.ones(len(chunk.states))
    moments = full_moments(chunk.data.batch(), chunk.states, state_count, weights)
    last_rows = moments[:, -1].astype(np.float64)
    return Moments(counts=last_rows[:, -1], sums=last_rows[:, :-1], products=moments[:, :-1, :-1])


def _with_ridge(covariance: Array) -> Array:
    """Positive definite, even where features are constant and rounding is all that varies."""
    eigenvalues = np.linalg.eigvalsh(covariance)
    ridge = RIDGE * np.abs(eigenvalues).mean() + max(-2 * eigenvalues[0], 1e-10)
    return covariance + ridge * np.eye(len(covariance))


def discriminants(
    counts: Array, means: Array, products: Array, dims: int, shrinkage: float = 0
) -> Array:
    """LDA: the `dims` rows v with the largest v B v' / v W v', scaled so that v W v' = 1.

    B and W are the covariances between and within the classes.

    Parameters
    ----------
    counts : (classes,)
    means : (classes, inputs)
    products : (inputs, inputs)
        The sum of x x' over all classes.
    shrinkage
        W gains this share of its own diagonal. With little data, some directions hardly vary
        within the classes by chance alone, and LDA would choose just those.
    """
    import scipy.linalg

    total = max(counts.sum(), 1)
    centre = counts @ means / total
    of_means = (means.T * counts) @ means / total
    within = products / total - of_means
    within += shrinkage * np.diag(within.diagonal())
    between = of_means - np.outer(centre, centre)
    _, vectors = scipy.linalg.eigh(between, _with_ridge(within))
    return vectors[:, ::-1][:, :dims].T


def _transformed_variances(transform: Array, covariances: Array) -> Array:
    """The diagonal of A C A', for each C."""
    outer_products = transform[:, :, None] * transform[:, None, :]
    return np.tensordot(covariances, outer_products, ([1, 2], [1, 2]))


def decorrelation(counts: Array, covariances: Array) -> Array:
    """MLLT: the square transform under which diagonal Gaussians lose least likelihood.

    Parameters
    ----------
    counts : (classes,)
    covariances : (classes, dimensions, dimensions)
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
    hmms: AcousticModel,
    clusters: Clusters | None,
    old: Projection,
    data: Dataset,
    chosen: Array,
    settings: Ml,
    workers: Workers,
) -> Classes:
    """From the `chosen` utterances: by LDA and MLLT, if the settings ask for them."""

    def chunks(matrix: Array) -> list[Dataset]:
        return data.projected(replace(old, matrix=matrix))[chosen].chunks()

    alignments = list(workers.map(partial(_classify, hmms, clusters), chunks(old.matrix)))
    # Silence has most of the frames, and would take up directions that words need.
    matters = np.append(~hmms.is_non_word, np.ones(len(clusters or ()), bool))

    def aligned(matrix: Array) -> list[Aligned]:
        return list(map(Aligned, chunks(matrix), alignments))

    matrix = old.matrix
    if settings.lda:
        width = len(old.prior_mean)
        splice = min(settings.splice, max(MOST_INPUTS // width - 1, 0) // 2)
        spliced = workers.sum(partial(_spliced_moments, splice, matters), aligned(matrix))
        speech = data[chosen & data.has_words]
        real_share = len(set(speech.ids)) / max(len(speech), 1)  # altered copies add no evidence
        real_frames = spliced.counts[: hmms.state_count][~hmms.is_non_word].sum() * real_share
        shrinkage = (FRAMES_PER_INPUT * len(spliced.products) / max(real_frames, 1)) ** 2
        counts, means = spliced.counts[matters], spliced.means[matters]
        matrix = discriminants(counts, means, spliced.products, settings.lda, shrinkage)

    projected = workers.sum(partial(_projected_moments, len(matters)), aligned(matrix))
    counts, means = projected.counts, projected.means
    scatter = projected.products - projected.sums[:, :, None] * means[:, None, :]
    pooled = _with_ridge(scatter.sum(axis=0) / counts.sum())
    covariances = (scatter + PRIOR_FRAMES * pooled) / (counts + PRIOR_FRAMES)[:, None, None]
    mllt = np.eye(len(matrix))
    if settings.lda:
        mllt = decorrelation(counts[matters] + 1e-3, covariances[matters])

    means, variances = means @ mllt.T, _transformed_variances(mllt, covariances)
    centre = np.average(means, axis=0, weights=counts)
    overall = np.average(variances + (means - centre) ** 2, axis=0, weights=counts)
    floor = settings.variance_floor * overall
    gaussians = Mixtures.single_gaussians(len(counts), means, variances, floor)
    return Classes(replace(old, matrix=(mllt @ matrix).astype(np.float32)), gaussians, counts)
