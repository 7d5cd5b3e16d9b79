"""Maximum likelihood on scenes: a new projection and new Gaussians for the aligner's states.

Each frame of a scene keeps the state that it had in its clean recording, so no pass needs a search,
and noise cannot lead an alignment astray. Silence now learns noises too, and the background is new.
Each of those two is one state with many Gaussians, which begin as clusters of its frames.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE
from hmmdt.features.projection import Projection
from hmmdt.settings import Ml
from hmmdt.support.progress import track
from hmmdt.support.workers import Workers
from hmmdt.training.ml.baum_welch import reestimate
from hmmdt.training.ml.clusters import Clusters
from hmmdt.training.ml.lda import Aligned, aligned_statistics, fit_classes
from hmmdt.training.ml.loop import MlProgress
from hmmdt.training.ml.splitting import grow, with_own_clusters

COPIES_COUNTED = 8  # all the scenes of a recording count as at most this many recordings


def _classify(state_count: int, clusters: dict[int, Clusters], chunk: Aligned) -> Aligned:
    """Return each frame's class: its word's state, or a cluster of its non-word after those."""
    labels, vectors = chunk.states, chunk.data.batch().vectors
    classes, first = labels.copy(), state_count
    for non_word, of_non_word in clusters.items():
        classes[labels == non_word] = first + of_non_word.nearest(vectors[labels == non_word])
        first += len(of_non_word)
    return Aligned(chunk.data, classes)


def _first_model(
    aligner: MlProgress,
    chunks: list[Aligned],
    sizes: dict[int, int],
    settings: Ml,
    seed: int,
    workers: Workers,
) -> tuple[AcousticModel, Projection]:
    """Return a new projection, with a Gaussian for each word state and each non-word's cluster."""
    old, rng = aligner.hmms, np.random.default_rng(seed)
    word_states = np.flatnonzero(~old.is_non_word)  # silence's states are numbered after these
    clusters = {
        non_word: Clusters(chunks, non_word, math.ceil(size / 2), rng)
        for non_word, size in sizes.items()
    }
    classified = list(workers.map(partial(_classify, len(word_states), clusters), chunks))
    class_counts = [len(word_states), *map(len, clusters.values())]
    kind_of_class = np.repeat([0, *clusters], class_counts)  # 0, SILENCE or BACKGROUND
    # LDA leaves silence out: it has many frames, and would take up directions that words need.
    recorded_frames = 2 * aligner.state_frames[word_states].sum()  # scenes add a little to them
    projection, gaussians, counts = fit_classes(
        classified, kind_of_class != SILENCE, aligner.projection, recorded_frames, settings, workers
    )
    hmms = AcousticModel(
        gaussians.of_states(word_states), old.self_loops[word_states], old.lexicon.without(SILENCE)
    )
    for non_word in clusters:
        classes = np.flatnonzero(kind_of_class == non_word)
        hmms = hmms.with_non_word(
            non_word, gaussians.of_states(classes).as_one_state(counts[classes])
        )
    return hmms, projection


def fit_to_scenes(
    aligner: MlProgress,
    chunks: list[Aligned],
    talk_frames: float,
    settings: Ml,
    seed: int,
    workers: Workers,
) -> MlProgress:
    """Return the model of some scenes, which are labelled as in `Strip.states` by the `aligner`.

    `talk_frames` is the length of the user's talk, of which the scenes were made too.
    """
    if not settings.background_mixtures:
        chunks = [Aligned(data, np.where(states < 0, SILENCE, states)) for data, states in chunks]
    labels = np.concatenate([chunk.states for chunk in chunks])
    recorded_frames = aligner.state_frames[~aligner.hmms.is_non_word]
    # A large background would learn a few recordings' own voices, and say nothing of other talk.
    speech_supports = math.ceil(
        (recorded_frames.sum() + talk_frames) / settings.frames_per_gaussian
    )
    most = {
        SILENCE: settings.silence_mixtures,
        BACKGROUND: min(settings.background_mixtures, speech_supports),
    }
    non_word_sizes = {
        non_word: min(size, math.ceil(np.sum(labels == non_word) / settings.frames_per_gaussian))
        for non_word, size in most.items()
        if size and non_word in labels
    }
    hmms, projection = _first_model(aligner, chunks, non_word_sizes, settings, seed, workers)
    aligned = []
    for data, states in chunks:
        states = states.copy()
        for non_word in non_word_sizes:
            states[states == non_word] = hmms.lexicon.spell([non_word])[0]
        aligned.append(Aligned(data.with_matrix(projection.matrix), states))

    # Grow the mixtures by doubling, as far as each state's frames allow.
    scene_frames = np.bincount(labels[labels >= 0], minlength=len(recorded_frames))
    supported = (
        np.minimum(scene_frames, COPIES_COUNTED * recorded_frames) // settings.frames_per_gaussian
    )
    mixtures, rng = hmms.mixtures, np.random.default_rng(seed)
    doublings = max(math.ceil(math.log2(settings.mixtures)), 1)
    passes = [*np.arange(doublings)[::-1].repeat(2), *[0] * settings.iterations]
    for doublings_left in track(passes, "Fitting to scenes", len(passes)):
        word_sizes = np.minimum(supported, math.ceil(settings.mixtures / 2**doublings_left))
        sizes = np.append(word_sizes, [size >> doublings_left for size in non_word_sizes.values()])
        if (mixtures.sizes < sizes).any():
            mixtures = grow(with_own_clusters(mixtures, doublings_left), sizes, rng)
        statistics = workers.sum(partial(aligned_statistics, mixtures), aligned)
        mixtures = reestimate(mixtures, statistics, settings.variance_prior)
    return replace(
        aligner,
        hmms=hmms.with_mixtures(mixtures),
        projection=projection,
        adaptation_target=mixtures.merged() if settings.adapt else None,
    )
