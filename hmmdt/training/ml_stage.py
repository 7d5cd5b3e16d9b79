"""The maximum-likelihood stage: from one split of the data to a whole model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from hmmdt.acoustic.filler import with_phone_filler
from hmmdt.acoustic.model import Model, measure_unit
from hmmdt.acoustic.phones import Phones
from hmmdt.corpus.words import canonical
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import first_projection
from hmmdt.grammar.ngram import count_pairs
from hmmdt.settings import Ml
from hmmdt.support.arrays import Array
from hmmdt.support.errors import listing, refuse
from hmmdt.support.progress import log
from hmmdt.support.source import VERSION
from hmmdt.training.boundary_stage import train_boundary_model
from hmmdt.training.checkpoint import Checkpoint
from hmmdt.training.data import TrainingData
from hmmdt.training.grammar_choice import grammar_kind
from hmmdt.training.ml import triphones
from hmmdt.training.ml.from_scenes import fit_to_scenes
from hmmdt.training.ml.loop import MlProgress, MlTraining
from hmmdt.training.ml.topology import MEASURED
from hmmdt.training.records import MlRecord, System
from hmmdt.training.scene_supply import Purpose, aligned_recordings, reels_for, scene_chunks
from hmmdt.training.scenes.sources import state_labels

SHORTEST_PHONE = 0.04  # seconds; it limits a phone's states, since each takes at least a frame
SAMPLE_UTTERANCES = 200  # utterances from which the first projection of wide frames is estimated


def _word_states(settings: Ml, vocabulary: Sequence[str]) -> Array:
    """Return each word's number of states from the settings, or MEASURED where they give none."""
    if not isinstance(settings.states, dict):
        return np.full(len(vocabulary), MEASURED if settings.states == "auto" else settings.states)
    table = {canonical(word): count for word, count in settings.states.items()}
    if unknown := table.keys() - set(map(canonical, vocabulary)):
        log.warning(f"ml.states names words that training lacks: {listing(unknown)}")
    return np.array([table.get(canonical(word), MEASURED) for word in vocabulary])


def _monophones(settings: Ml, data: TrainingData) -> Phones | None:
    """Return the monophones to build the words from, or None for a model of whole words."""
    if data.lexicon is None:
        return None
    states_per_phone = int(np.clip(round(SHORTEST_PHONE / data.front_end.hop), 2, 4))
    if isinstance(settings.states, int):
        states_per_phone = settings.states
    return triphones.monophones(data.words, data.lexicon, states_per_phone, settings.lexicon)


def _on_scenes(
    data: TrainingData, aligner: MlProgress, speech: Dataset, is_loop: bool
) -> MlProgress:
    """Return the model of the recordings and their scenes, both labelled by the aligner."""
    settings = data.settings
    recordings = aligned_recordings(data, speech, aligner.hmms, aligner.projection)
    ml = settings.ml
    if data.is_open:  # its phones will be its background
        ml = msgspec.structs.replace(ml, background_mixtures=0)
    with_talk = ml.background_mixtures > 0
    reels = reels_for(data, Purpose.ML, recordings, with_talk, may_split=is_loop)
    chunks = scene_chunks(data, reels, aligner.projection) + recordings.chunks(state_labels)
    talk_frames = reels.sources.talk_seconds / data.front_end.hop
    return fit_to_scenes(aligner, chunks, talk_frames, ml, settings.seed, data.workers)


def train_ml(data: TrainingData, checkpoint: Checkpoint) -> System:
    """Train a system by maximum likelihood, and return it without tuning or calibration."""
    settings, examples, words = data.settings, data.training_set(), data.words
    speech = examples[examples.has_words]
    if not len(speech):
        raise refuse("The training data", "is all silent or too short", "Check the recordings")
    transcripts = examples.transcripts
    grammar = "open" if data.is_open else grammar_kind(settings.decoding.grammar, data.utterances)
    if data.is_open and not (data.lexicon and data.uses_scenes):
        cause = "would be an open one, which needs a lexicon and scenes of audio"
        raise refuse("The model", cause, "Give --lexicon and audio, or use fewer different words")
    unusable = partial(data.unusable, data=examples)
    ml = settings.ml
    if data.uses_scenes:  # Baum-Welch then has only to align the recordings, and a small model can
        ml = msgspec.structs.replace(
            ml, mixtures=min(ml.mixtures, 2), silence_mixtures=Ml().silence_mixtures, adapt=False
        )
    training = MlTraining(
        data=speech if data.uses_scenes else examples,
        word_states=_word_states(ml, words),
        settings=ml,
        seed=settings.seed,
        workers=data.workers,
        check_topology=unusable,
        monophones=_monophones(ml, data),
        words=words,
    )
    sample = speech.sample(SAMPLE_UTTERANCES).stored("values")
    progress = training.run(first_projection(speech.overall_mean, sample), checkpoint)
    if data.uses_scenes:
        progress = _on_scenes(data, progress, speech, grammar == "loop")
    hmms = progress.hmms
    log.info(f"ML: {hmms.state_count:,} states, {hmms.gaussian_count:,} Gaussians")
    if dropped := tuple(unusable(progress.hmms)):
        log.warning(
            f"Left out {len(dropped)} as silent or too short for their words: {' '.join(dropped)}"
        )

    has_bigram = settings.decoding.bigram and grammar == "loop"
    unit = measure_unit(hmms, data.front_end.hop)
    target = progress.adaptation_target
    if data.is_open:
        hmms = with_phone_filler(hmms, cost=0.0)  # tuning sets the cost
        target = target and hmms.mixtures.merged()
    model = Model(
        words=words,
        front_end=data.front_end,
        projection=progress.projection,
        hmms=hmms,
        grammar=grammar,
        phrases=tuple(sorted(set(filter(None, transcripts)))) if grammar == "phrases" else (),
        units=data.units,
        phones=progress.phones,
        unit=unit,
        adaptation_target=target,
        word_pairs=count_pairs(transcripts, len(words)) if has_bigram else None,
        seen=data.fingerprints(),
        training={
            "version": VERSION,
            "criterion": "ml",
            "utterances": len(data.utterances) - len(dropped),
            "seed": settings.seed,
            "examples": msgspec.to_builtins(settings.examples),
            "scenes": msgspec.to_builtins(settings.scenes),
            "ml": msgspec.to_builtins(settings.ml) | {"lexicon": Path(settings.ml.lexicon).name},
        },
    )
    if model.phones and data.front_end.reads == "audio":
        boundary_model = train_boundary_model(model, data.utterances, data.workers)
        model = replace(model, boundary_model=boundary_model)
    record = MlRecord(progress.likelihoods, dropped, progress.new_features)
    return System(model, transforms=progress.transforms, ml=record)
