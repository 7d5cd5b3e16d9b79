"""Adding recordings to a finished model, by maximum a posteriori (MAP) estimation of its means.

The old model is the prior, so its corpus is not needed. See Gauvain and Lee (1994), "Maximum a
posteriori estimation for multivariate Gaussian mixture observations of Markov chains".
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.model import Model
from hmmdt.acoustic.phones import Triphone
from hmmdt.acoustic.statistics import Statistics
from hmmdt.grammar.automata import String
from hmmdt.support import limits
from hmmdt.support.arrays import Array, ranges
from hmmdt.support.progress import log
from hmmdt.training.data import TrainingData
from hmmdt.training.ml.lda import aligned_statistics
from hmmdt.training.records import MlRecord, System
from hmmdt.training.scene_supply import Purpose, aligned_recordings, reels_for, scene_chunks
from hmmdt.training.scenes.sources import state_labels

MOST_TRIPHONES = 1000  # that get states of their own; the commonest are chosen
OLD_SHARE = 0.8  # the weight that the old Gaussians keep in those states


def with_own_states(model: Model, transcripts: list[String]) -> Model:
    """Return a phone model in which the triphones of the transcripts have states of their own.

    They are copies of the tied states that they had. So the recorded words can change a great deal,
    while the other words and the filler go on using the originals.
    """
    phones, hmms, target = model.phones, model.hmms, model.adaptation_target
    assert phones is not None
    counts: Counter[Triphone] = Counter()
    for word, count in Counter(chain.from_iterable(transcripts)).items():
        counts.update(dict.fromkeys(phones.triphones_of(model.words[word]), count))
    has_room = 2 * hmms.mixtures.sizes <= limits.MIXTURES
    triphones = [
        (centre, left, right)
        for (centre, left, right), _ in counts.most_common(MOST_TRIPHONES)
        if has_room[phones.tying[centre, :, left, right]].all()
    ]
    centres, left, right = np.array(triphones, int).reshape(-1, 3).T
    originals = phones.tying[centres, :, left, right].ravel()
    tying = phones.tying.copy()
    copies = hmms.state_count + np.arange(len(originals))
    tying[centres, :, left, right] = copies.reshape(-1, phones.parts)
    phones = replace(phones, tying=tying)

    states = np.append(np.arange(hmms.state_count), originals)
    hmms = replace(
        hmms,
        mixtures=hmms.mixtures.of_states(states),
        self_loops=hmms.self_loops[states],
        lexicon=phones.lexicon(model.words, hmms.lexicon),
    )
    target = target and target.of_states(states)
    return replace(model, phones=phones, hmms=hmms, adaptation_target=target)


def _with_old_gaussians(new: Mixtures, old: Mixtures, first_own: int) -> Mixtures:
    """Return the `old` mixtures, with the `new` Gaussians added in front from state `first_own` on.

    A few recordings hold a few voices. The old Gaussians keep the words recognisable in others.
    """
    shared, own = np.arange(first_own), np.arange(first_own, len(old.sizes))
    new_share = replace(new, weights=(1 - OLD_SHARE) * new.weights)
    old_share = replace(old, weights=OLD_SHARE * old.weights)
    both = new_share.followed_by(old_share)

    # List each new state with its old one straight after it, and let each such pair be one state.
    pairs = np.column_stack([own, own + len(old.sizes)])
    joined = replace(both.of_states(pairs.ravel()), sizes=2 * old.sizes[own])
    return old.of_states(shared).followed_by(joined)


def adapted_gaussians(data: TrainingData, model: Model) -> Array:
    """Return a mask of the Gaussians that `add_recordings` moves. LM-MCE may move only these."""
    assert data.given_model is not None
    mixtures = model.hmms.mixtures
    states = mixtures.state_of_gaussian
    if model.phones is None:
        return np.isin(states, model.hmms.lexicon.states_used_by(data.recorded_words))
    is_in_front = ranges(0, mixtures.sizes) < mixtures.sizes[states] // 2
    return is_in_front & (states >= data.given_model.hmms.state_count)


def map_means(mixtures: Mixtures, statistics: Statistics, prior_frames: float) -> Mixtures:
    """Return the mixtures with each mean moved towards its frames, the further the more it has.

    mean = (tau * old mean + sum(r x)) / (tau + sum(r)), where tau is `prior_frames`
    """
    deviations, _ = statistics.about(mixtures.means)
    shifts = deviations / np.maximum(prior_frames + statistics.occupancy, 1e-9)[:, None]
    return replace(mixtures, means=mixtures.means + shifts.astype(np.float32))


def add_recordings(data: TrainingData) -> System:
    """Return the given model, adapted to the training recordings and to scenes of them."""
    model, examples, workers = data.given_model, data.training_set(), data.workers
    assert model is not None
    dropped = data.unusable(model.hmms, examples)
    for problem in dropped.values():
        log.warning(f"Left out {problem}")
    first_own = model.hmms.state_count
    if model.phones:
        model = with_own_states(model, examples.transcripts)

    recordings = aligned_recordings(data, examples, model.hmms, model.projection)
    chunks = recordings.chunks(state_labels)
    recorded_frames = sum(np.sum(chunk.states >= 0) for chunk in chunks)
    if data.uses_scenes:
        is_loop = model.grammar == "loop"
        reels = reels_for(data, Purpose.ML, recordings, with_talk=False, may_split=is_loop)
        chunks += scene_chunks(data, reels, model.projection)

    # Scenes are copies, so all of them together are no more evidence than the recordings.
    old = model.hmms.mixtures
    statistics = workers.sum(partial(aligned_statistics, old), chunks)
    copies = statistics.occupancy.sum() / max(recorded_frames, 1)
    new = map_means(old, statistics, copies * data.settings.ml.map_prior)
    if model.phones:
        new = _with_old_gaussians(new, old, first_own)

    if target := model.adaptation_target:
        target = replace(target, means=target.means + new.merged().means - old.merged().means)
    seen = data.seen_after_training(model)
    added = model.training.get("added_utterances", 0) + len(data.utterances) - len(dropped)
    model = replace(
        model,
        hmms=model.hmms.with_mixtures(new),
        adaptation_target=target,
        seen=seen,
        training=model.training | {"added_utterances": added},
    )
    return System(model, ml=MlRecord((), tuple(dropped)))
