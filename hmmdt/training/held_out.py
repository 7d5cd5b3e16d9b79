"""Decoding held-out utterances, and using them to compare, tune and calibrate models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.model import Model, usual_tuning
from hmmdt.corpus.records import Utterance, places_of_words, references_of
from hmmdt.decoding.adaptation import adapted
from hmmdt.decoding.corpora import decode_utterances
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.decoding.results import Result
from hmmdt.evaluation.error_rates import score
from hmmdt.features.dataset import Dataset
from hmmdt.grammar.automata import loop
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.viterbi import can_align
from hmmdt.support import archive
from hmmdt.support.errors import InputError, Problem
from hmmdt.training import open_tuning
from hmmdt.training.calibration import calibrate
from hmmdt.training.costs import learn_costs, learn_rejection
from hmmdt.training.data import TrainingData
from hmmdt.training.records import Hypotheses
from hmmdt.training.scene_supply import Purpose, reels_for_model
from hmmdt.training.splits import FEWEST_DEV_WORDS
from hmmdt.training.tuning import sample_for_search, tune

BEYOND_CHANCE = 1.645  # standard errors: a one-sided test at the 5% level
OPEN_GROUP = 100  # utterances or scenes that an open model decodes by one loop of their words
CALIBRATION_SEARCHES = 20  # plain searches that cost about as much as the confidence features


def _groups(
    model: Model, utterances: Sequence[Utterance]
) -> Iterator[tuple[Sequence[Utterance], Model]]:
    """Yield the utterances in groups, each with the model to decode it by.

    An open model has no words of its own, so for each group it gets those that are said there.
    """
    if not model.is_open:
        yield from [(utterances, model)] if utterances else []
        return
    empty = vocabulary.without_words(model)
    for first in range(0, len(utterances), OPEN_GROUP):
        group = utterances[first : first + OPEN_GROUP]
        places = places_of_words(group)
        known = {word: places[word] for word in vocabulary.can_say(empty, places)}
        yield group, vocabulary.with_words(empty, known) if known else model


def decode(data: TrainingData, model: Model, utterances: Sequence[Utterance]) -> list[Result]:
    """Decode utterances as `hmmdt decode` would. Raise InputError if any cannot be decoded."""
    if not data.settings.examples.speakers:
        utterances = [utterance._replace(speaker=None) for utterance in utterances]
    outcomes: list[Result | Problem] = []
    for group, group_model in _groups(model, utterances):
        graph = DecodingGraph.of(group_model, exact=data.settings.decoding.exact)
        outcomes += decode_utterances(Pipeline(group_model, graph), group, data.workers)
    if problems := [outcome for outcome in outcomes if isinstance(outcome, Problem)]:
        raise InputError(*problems)
    return [outcome for outcome in outcomes if isinstance(outcome, Result)]


def hypotheses(data: TrainingData, model: Model, utterances: Sequence[Utterance]) -> Hypotheses:
    """Decode utterances, and return the recognised words by utterance id."""
    results = decode(data, model, utterances)
    return {result.id: tuple(word.text for word in result.words) for result in results}


def is_worse(data: TrainingData, first: Hypotheses, second: Hypotheses) -> bool:
    """Return whether `first` has significantly more word errors on dev than `second`."""
    excess = np.array([
        score({key: words}, first).errors - score({key: words}, second).errors
        for key, words in references_of(data.split.dev).items()
        if first[key] != second[key]
    ])  # fmt: skip
    return bool(excess.sum() > BEYOND_CHANCE * np.linalg.norm(excess))


def has_dev(data: TrainingData, model: Model) -> bool:
    """Return whether dev is large enough to tune on, and has words that the model can align."""
    if not data.split.can_tune:
        return False
    dev = data.dataset(data.split.dev)
    return bool((dev.has_words & can_align(model.hmms, dev)).any())


def prepared_dev(data: TrainingData, model: Model) -> Dataset:
    """Return dev, projected and adapted for the model."""
    dev = data.dataset(data.split.dev)
    prepared, _ = adapted(model, dev[dev.frame_counts > 0], DecodingGraph.of(model), data.workers)
    return prepared


def _recordings(data: TrainingData, model: Model) -> Dataset:
    """Return dev or, if it is of no use, the training utterances."""
    return data.dataset(data.split.dev) if has_dev(data, model) else data.training_set()


def scenes(data: TrainingData, start: Model) -> Dataset | None:
    """Return scenes of the held-out talk and of dev, or None if training is not on scenes.

    With no dev set their words are those of training, but in new voices and rooms. `start` aligns
    the words. The scenes are kept, so that the models that are trained from it meet the same ones.
    """
    if not data.uses_scenes:
        return None
    key = archive.digest(start.hmms, start.projection)
    if key not in data.held_out_scenes:
        reels = reels_for_model(data, Purpose.HELD_OUT, start, _recordings(data, start))
        data.held_out_scenes[key] = Dataset.join(reels.of_epoch(0, data.workers))
    return data.held_out_scenes[key]


def _calibration_set(data: TrainingData, model: Model, scenes: Dataset | None) -> Dataset:
    """Return recordings and some scenes, prepared as if their speakers were unknown."""
    recordings = _recordings(data, model)
    parts = [recordings]
    if scenes is not None:
        parts.append(scenes.sample(len(recordings) + FEWEST_DEV_WORDS))
    joined, graph = Dataset.join(parts), DecodingGraph.of(model)
    sample = sample_for_search(joined[joined.frame_counts > 0], [graph] * CALIBRATION_SEARCHES)
    return sample.without_speakers().projected(model.projection)


def _tuned_open(data: TrainingData, model: Model, scenes: Dataset) -> Model:
    model = open_tuning.at_gap(model, open_tuning.mean_gap(model, scenes, data.workers))
    sample = scenes[scenes.has_words].sample(2 * OPEN_GROUP).projected(model.projection)
    words = loop(sorted({word for transcript in sample.transcripts for word in transcript}))
    return replace(model, calibration=calibrate(model, sample, data.workers, words))


def tuned(data: TrainingData, model: Model, scenes: Dataset | None) -> Model:
    """Return the model with its search tuned and its confidences calibrated.

    Words that were trained on fit too well to tune by, so without dev only the operating point of
    `--reject` is learnt. It depends on the false alarms alone.
    """
    setting, workers = data.settings.decoding.penalty, data.workers
    penalty = None if setting == "auto" else setting
    tuning = model.tuning if data.given_model else usual_tuning(model.unit, model.has_background)
    if model.is_open and scenes is not None:
        model = _tuned_open(data, model, scenes)
        tuning = model.tuning
    model = replace(model, tuning=tuning if penalty is None else replace(tuning, penalty=penalty))
    # A few added recordings say too little about all the words that a model is to hear.
    if data.adapts or model.hmms.filler_cost is not None:
        return model

    with_talk = scenes if model.has_background else None
    if has_dev(data, model):
        if with_talk is not None:
            costs = learn_costs(model, with_talk, workers)
            model = replace(model, tuning=replace(model.tuning, costs=costs))
        model = replace(model, tuning=tune(model, prepared_dev(data, model), workers, penalty))
    if penalty is not None and model.has_background and model.grammar != "loop":
        # A closed set has no word penalty, but a path enters it once for each word or phrase.
        model = replace(
            model, tuning=replace(model.tuning, costs=replace(model.tuning.costs, entry=penalty))
        )
    if with_talk is not None:
        has_talk = bool(data.talk(held_out=True))
        model = replace(model, tuning=learn_rejection(model, with_talk, has_talk, workers))
    calibration = calibrate(model, _calibration_set(data, model, scenes), data.workers)
    return replace(model, calibration=calibration)
