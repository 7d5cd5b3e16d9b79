"""fMLLR: for each speaker, the affine transform that best fits their frames to a target model.

The target has one Gaussian a state, so a state alignment is all that the estimate needs. See
Gales (1998), "Maximum likelihood linear transformations for HMM-based speech recognition".
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.model import Model
from hmmdt.acoustic.statistics import full_moments
from hmmdt.corpus.records import UNKNOWN
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.features.front_end import Frames
from hmmdt.features.store import Store
from hmmdt.kernels.transform import improve_rows
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.pruning import score_coarsely
from hmmdt.search.viterbi import Paths
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Summable, Workers

PRIOR_FRAMES = 200.0  # the weight of the pull towards the identity; a transform has many entries
ENOUGH_FRAMES = 4000  # a speaker's transform is estimated from so many frames at most
SILENCE_WEIGHT = 0.2  # what a frame of a pause counts for: it tells of the room, not of the voice
ROW_PASSES = 5  # each row of a transform depends on the others, so they are improved in turn
PASSES = 2  # how often a new speaker is aligned and their transform estimated
SPEAKERS_IN_A_CHUNK = 4

# A function that says which state each frame is in, by alignment or by a first recognition.
Guide = Callable[[Dataset, Batch], Paths]


@dataclass
class TransformSums(Summable):
    """The sums from which one speaker's transform is estimated.

    Below, i is a row of the transform, x is a frame with a 1 appended, and mu and sigma belong to
    the target's Gaussian for the state of that frame.

    Attributes
    ----------
    g : (dimensions, width, width)
        The sum of x x' / sigma_i^2.
    k : (dimensions, width)
        The sum of x mu_i / sigma_i^2.
    frames : float
    """

    g: Array
    k: Array
    frames: float

    @staticmethod
    def of(moments: Array, means: Array, variances: Array) -> "TransformSums":
        """Return the sums for some states, from their `full_moments` and the target's Gaussians."""
        precisions = 1 / variances.T
        g = np.tensordot(precisions, moments, 1)
        k = (precisions * means.T) @ moments[:, -1]
        frames = float(moments[:, -1, -1].sum())
        return TransformSums(g.astype(np.float64), k.astype(np.float64), frames)

    def best_transform(self, passes: int = ROW_PASSES) -> Array:
        """Return the best transform W = [A | b], whose rows are w_i.

        It maximises frames * log|det A| + the sum over i of (w_i k_i - w_i G_i w_i / 2).
        """
        matrix = np.eye(*self.k.shape)
        inverse, k = np.eye(len(matrix)), np.ascontiguousarray(self.k)
        improve_rows(matrix, inverse, np.linalg.cholesky(self.g), k, self.frames, passes)
        return matrix


def _prior(target: Mixtures) -> TransformSums:
    """Return the sums of frames drawn from the target itself: E[x x'] = mu mu' + diag(sigma^2)."""
    count, dims = target.means.shape
    extended = np.column_stack([target.means, np.ones(count, np.float32)])
    moments = extended[:, :, None] * extended[:, None, :]
    moments[:, range(dims), range(dims)] += target.variances
    return TransformSums.of(moments * (PRIOR_FRAMES / count), target.means, target.variances)


def _estimate(
    target: Mixtures, prior: TransformSums, guide: Guide, speakers: list[Dataset]
) -> list[Array]:
    transforms = []
    for speaker in speakers:
        sums = TransformSums(prior.g.copy(), prior.k.copy(), prior.frames)
        for part, batch in speaker.batches(len(target.means)):
            paths = guide(part, batch)
            weights = np.where(paths.words_by_frame() < 0, SILENCE_WEIGHT, 1)
            weights *= np.repeat(paths.found, part.frame_counts)
            unadapted = batch if part.transforms is None else part.adapted(None).batch()
            states, classes = np.unique(paths.states, return_inverse=True)
            moments = full_moments(unadapted, classes, len(states), weights)
            sums += TransformSums.of(moments, target.means[states], target.variances[states])
        transforms.append(sums.best_transform())
    return transforms


def _samples_by_speaker(data: Dataset) -> dict[int, Dataset]:
    data = data[(data.frame_counts > 0) & (data.speakers != UNKNOWN)]
    # In the order of their digests, a speaker's first utterances are a fair sample of them all.
    data = data[np.lexsort((data.table["digest"], data.speakers))]
    speakers, starts, counts = np.unique(data.speakers, return_index=True, return_counts=True)
    return {
        speaker: data[start : start + count].split(ENOUGH_FRAMES)[0]
        for speaker, start, count in zip(speakers, starts, counts, strict=True)
    }


def estimate_transforms(
    target: Mixtures, data: Dataset, guide: Guide, workers: Workers, passes: int = PASSES
) -> Array:
    """Return each speaker's transform, of shape (speakers, dimensions, dimensions + 1).

    In each pass, `guide` sees the frames under the last pass's transforms. In the first, it sees
    them as `data` has them now.
    """
    dims, prior = target.means.shape[1], _prior(target)
    identity = np.eye(dims, dims + 1, dtype=np.float32)
    transforms = np.tile(identity, (data.speakers.max(initial=UNKNOWN) + 1, 1, 1))
    for _ in range(passes):
        by_speaker = _samples_by_speaker(data)
        samples = list(by_speaker.values())
        starts = range(0, len(samples), SPEAKERS_IN_A_CHUNK)
        chunks = [samples[start : start + SPEAKERS_IN_A_CHUNK] for start in starts]
        if chunks:
            estimate = partial(_estimate, target, prior, guide)
            transforms[list(by_speaker)] = workers.sum(estimate, chunks, "Adapting")
        data = data.adapted(transforms)
    return transforms


def _first_pass(graph: DecodingGraph, hmms: AcousticModel, _: Dataset, batch: Batch) -> Paths:
    return graph.best_paths(score_coarsely(hmms, batch))


def adapted(
    model: Model, data: Dataset, graph: DecodingGraph, workers: Workers
) -> tuple[Dataset, Array | None]:
    """Return the data as the model sees it, and each speaker's transform. No transcript is used."""
    data = data.projected(model.projection)
    if model.adaptation_target is None or (data.speakers == UNKNOWN).all():
        return data, None
    # The coarse model's words are nearly as good a guide as the full model's.
    guide = partial(_first_pass, graph, model.hmms)
    transforms = estimate_transforms(model.adaptation_target, data, guide, workers)
    return data.adapted(transforms), transforms


class Speaker(NamedTuple):
    """What decoding has learnt of one speaker.

    Attributes
    ----------
    mean : (the front end's width,)
        The mean that is subtracted from the speaker's frames.
    transform : (dimensions, dimensions + 1)
        The fMLLR transform [A | b] of their feature vectors, or None if the model does not adapt.
    """

    mean: Array
    transform: Array | None


def estimate_speakers(
    model: Model, graph: DecodingGraph, speech: Sequence[tuple[int, Frames]]
) -> dict[int, Speaker]:
    """Return each speaker's adaptation, from segments that are each given with their speaker."""
    if not speech:
        return {}
    speakers, firsts, rows = np.unique(
        [s for s, _ in speech], return_index=True, return_inverse=True
    )
    is_adapted = model.adaptation_target is not None  # fMLLR samples the segments by their digests
    store = Store.of([frames for _, frames in speech], digests=is_adapted)
    data, transforms = adapted(model, Dataset.of(store, None, rows.tolist()), graph, Workers())
    each_transform = [None] * len(speakers) if transforms is None else transforms
    assert data.means is not None
    adaptations = map(Speaker, data.means[firsts], each_transform)
    return dict(zip(speakers.tolist(), adaptations, strict=True))


def prepare(
    model: Model, segments: Sequence[Frames], adaptations: Sequence[Speaker | None]
) -> Dataset:
    """Return the segments as the model sees them. With no adaptation, each loses its mean."""
    known = [adaptation for adaptation in adaptations if adaptation]
    rows = np.where([*map(bool, adaptations)], np.cumsum([*map(bool, adaptations)]) - 1, UNKNOWN)
    data = Dataset.of(Store.of(segments, digests=False), None, rows.tolist())
    if not known:
        return data.projected(model.projection)
    means, transforms = zip(*known, strict=True)
    data = data.projected(model.projection, np.array(means))
    return data.adapted(np.array(transforms)) if model.adaptation_target else data
