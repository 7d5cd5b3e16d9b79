"""fMLLR: for each speaker, the affine transform that best fits their frames to a target model.

The target has one Gaussian a state, so a state alignment is all that the estimate needs.
"""

from collections.abc import Callable

import numpy as np

from hmmdt.arrays import Array
from hmmdt.features.dataset import UNKNOWN, Batch, Dataset
from hmmdt.hmms import Hmms
from hmmdt.kernels.transform import improve_rows
from hmmdt.parallel import Workers
from hmmdt.search import Paths

PRIOR_FRAMES = 200.0
ENOUGH_FRAMES = 4000
SILENCE_WEIGHT = 0.2
PASSES = 10

Aligner = Callable[[Dataset, Batch], Paths]


def best_transform(g: Array, k: Array, count: float, passes: int = PASSES) -> Array:
    """Maximise count log|det A| + sum of (w_i . k_i - w_i G_i w_i / 2), from the identity."""
    matrix = np.eye(*k.shape)
    improve_rows(matrix, np.eye(len(k)), np.linalg.inv(g), np.ascontiguousarray(k), count, passes)
    return matrix


def _sums(frames: Array, means: Array, precisions: Array) -> tuple[Array, Array]:
    """G and k, from a column of frames, means and weighted precisions for each frame."""
    extended = np.vstack([frames, np.ones(frames.shape[1], np.float32)])
    g = np.stack([(extended * row) @ extended.T for row in precisions])
    return g.astype(np.float64), ((precisions * means) @ extended.T).astype(np.float64)


def prior_sums(target: Hmms) -> tuple[Array, Array]:
    """What frames drawn from the target itself would give: they pull towards the identity."""
    precisions = PRIOR_FRAMES / target.states / target.variances
    g, k = _sums(target.means.T, target.means.T, precisions.T)
    diagonal = np.arange(len(k))
    g[:, diagonal, diagonal] += precisions.T @ target.variances
    return g, k


def _estimate(
    job: tuple[Hmms, tuple[Array, Array], Aligner], speakers: list[Dataset]
) -> list[Array]:
    target, prior, align = job
    transforms = []
    for speaker in speakers:
        g, k, count = prior[0].copy(), prior[1].copy(), PRIOR_FRAMES
        for part, batch in speaker.batches(target.states):
            paths = align(part, batch)
            weights = np.where(
                target.word_of_state[paths.states] == target.silence, SILENCE_WEIGHT, 1
            )
            weights = (weights * np.repeat(np.isfinite(paths.totals), part.lengths)).astype("f4")
            frames = part.adapted(None).batch().frames[:, : len(weights)]
            precisions = np.ascontiguousarray(weights / target.variances[paths.states].T)
            more_g, more_k = _sums(frames, target.means[paths.states].T, precisions)
            g, k, count = g + more_g, k + more_k, count + float(weights.sum())
        transforms.append(best_transform(g, k, count))
    return transforms


def estimate_transforms(target: Hmms, data: Dataset, align: Aligner, workers: Workers) -> Array:
    """By speaker number. `align` sees the frames under the transforms that `data` has now."""
    dims = target.means.shape[1]
    transforms = np.tile(
        np.eye(dims, dims + 1, dtype="f4"), (data.speakers.max(initial=-1) + 1, 1, 1)
    )
    data = data[data.lengths > 0]
    # In the order of their digests, a speaker's first utterances are a fair sample of them all.
    data = data[np.lexsort((data.table["digest"], data.speakers))]
    numbers, starts = np.unique(data.speakers, return_index=True)
    samples = [
        data[start:end].split(ENOUGH_FRAMES)[0]
        for number, start, end in zip(numbers, starts, [*starts[1:], len(data)], strict=False)
        if number != UNKNOWN
    ]
    chunks = [samples[start : start + 4] for start in range(0, len(samples), 4)]
    results = workers.map(_estimate, (target, prior_sums(target), align), chunks, "Adapting")
    if samples:
        transforms[numbers[numbers != UNKNOWN]] = [each for result in results for each in result]
    return transforms
