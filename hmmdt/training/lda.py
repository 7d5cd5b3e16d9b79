"""Projecting spliced frames: LDA separates the states, and MLLT suits diagonal Gaussians."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from hmmdt.adaptation import best_transform
from hmmdt.arrays import Array
from hmmdt.features.dataset import Dataset
from hmmdt.features.view import View
from hmmdt.hmms import Hmms, single_gaussians
from hmmdt.parallel import Workers
from hmmdt.settings import Ml
from hmmdt.training.baum_welch import align

MLLT_ROUNDS = 20
PRIOR_FRAMES = 50  # of the pooled covariance, in each state's


@dataclass
class Moments:
    counts: Array
    sums: Array
    products: Array  # for each state or, if there is only one matrix, for all speech states

    def __iadd__(self, other: "Moments") -> "Moments":
        self.counts += other.counts
        self.sums += other.sums
        self.products += other.products
        return self

    @property
    def means(self) -> Array:
        return self.sums / np.maximum(self.counts, 1)[:, None]


def _moments(job: tuple[Hmms, bool], chunk: tuple[Dataset, Dataset]) -> Moments:
    """Of the second view of the chunk, under the alignment of the first."""
    (hmms, by_state), (old, new) = job, chunk
    paths = [align(hmms, part, batch) for part, batch in old.batches(hmms.states)]
    states = np.concatenate([path.states for path in paths])
    order = np.argsort(states, kind="stable")
    frames = new.batch().frames.T[order]
    counts = np.bincount(states, minlength=hmms.states)
    sums = np.zeros((hmms.states, new.dims))
    products = np.zeros((hmms.states if by_state else 1, new.dims, new.dims))
    for state, own in enumerate(np.split(frames, counts.cumsum()[:-1])):
        if len(own):
            sums[state] = own.sum(axis=0)
            if by_state:
                products[state] = own.T @ own
    if not by_state:
        speech = frames[: counts[: hmms.word_bounds[hmms.silence]].sum()]
        products[0] = speech.T @ speech
    return Moments(counts, sums, products)


def _with_ridge(covariance: Array) -> Array:
    """Positive definite, even where features are constant and rounding is all that varies."""
    eigenvalues = np.linalg.eigvalsh(covariance)
    ridge = 1e-4 * np.abs(eigenvalues).mean() + max(-2 * eigenvalues[0], 1e-10)
    return covariance + ridge * np.eye(len(covariance))


def discriminants(counts: Array, means: Array, products: Array, dims: int) -> Array:
    """Rows that maximise the variance between classes, scaled to unit variance within them."""
    total = max(counts.sum(), 1)
    of_means, centre = (means.T * counts) @ means / total, counts @ means / total
    within, between = products / total - of_means, of_means - np.outer(centre, centre)
    _, vectors = scipy.linalg.eigh(between, _with_ridge(within))
    return vectors[:, ::-1][:, :dims].T


def decorrelation(counts: Array, covariances: Array) -> Array:
    """The square transform under which diagonal Gaussians lose least likelihood."""
    dims = covariances.shape[1]
    transform = np.eye(dims)
    for _ in range(MLLT_ROUNDS):
        variances = ((transform @ covariances) * transform).sum(axis=2)
        g = transform @ np.tensordot(counts / variances.T, covariances, 1) @ transform.T
        transform = best_transform(g, np.zeros((dims, dims)), float(counts.sum()), 2) @ transform
    return transform


def learn_view(
    hmms: Hmms, view: View, data: Dataset, chosen: Array, settings: Ml, workers: Workers
) -> tuple[Hmms, View]:
    """The new view, and single Gaussians in it, from the `chosen` utterances."""

    def moments(matrix: Array, by_state: bool) -> Moments:
        old, new = data.viewed(view)[chosen], data.viewed(View(view.prior, matrix))[chosen]
        return workers.sum(
            _moments, (hmms, by_state), [*zip(old.chunks(), new.chunks(), strict=True)]
        )

    spliced = moments(np.eye(len(view.prior) * (2 * settings.splice + 1)), by_state=False)
    speech = slice(hmms.word_bounds[hmms.silence])
    lda = discriminants(
        spliced.counts[speech], spliced.means[speech], spliced.products[0], settings.lda
    )

    projected = moments(lda, by_state=True)
    counts, means = projected.counts, projected.means
    scatter = projected.products - projected.sums[:, :, None] * means[:, None, :]
    pooled = _with_ridge(scatter.sum(axis=0) / counts.sum())
    covariances = (scatter + PRIOR_FRAMES * pooled) / (counts + PRIOR_FRAMES)[:, None, None]
    mllt = decorrelation(counts[speech] + 1e-3, covariances[speech])

    means, variances = means @ mllt.T, ((mllt @ covariances) * mllt).sum(axis=2)
    spread = np.average(variances + (means - np.average(means, 0, counts)) ** 2, 0, counts)
    fresh = single_gaussians(hmms.lengths, means, variances, settings.variance_floor * spread)
    return replace(fresh, stay=hmms.stay), View(view.prior, (mllt @ lda).astype(np.float32))
