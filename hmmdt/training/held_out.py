"""Decoding held-out utterances, and using them to compare, tune and calibrate models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.corpus.records import Utterance, references_of
from hmmdt.decoding.adaptation import adapted
from hmmdt.decoding.corpora import decode_utterances
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.decoding.results import Result
from hmmdt.evaluation.error_rates import score
from hmmdt.features.dataset import Dataset
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.viterbi import can_align
from hmmdt.support.errors import InputError, Problem
from hmmdt.training.calibration import UNCALIBRATED, calibrate
from hmmdt.training.data import TrainingData
from hmmdt.training.records import Hypotheses
from hmmdt.training.tuning import sample_for_search, tune, untuned

BEYOND_CHANCE = 1.645  # standard errors: a one-sided test at the 5% level
CALIBRATION_SEARCHES = 20  # plain searches that cost about as much as the confidence features
# Dev's speech utterances for each example from a source of background. With more background,
# tuning would favour it and lose words.
SPEECH_PER_BACKGROUND = 10


def decode(data: TrainingData, model: Model, utterances: Sequence[Utterance]) -> list[Result]:
    """Decode utterances as `hmmdt decode` would. Raise InputError if any cannot be decoded."""
    pipeline = Pipeline(model, DecodingGraph.of(model, exact=data.settings.decoding.exact))
    if not data.settings.examples.speakers:
        utterances = [utterance._replace(speaker=None) for utterance in utterances]
    outcomes = list(decode_utterances(pipeline, utterances, data.workers)) if utterances else []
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


def background(data: TrainingData) -> list[Dataset]:
    """Return held-out examples of the background: any of the user's, and then synthetic ones."""
    recorded = data.recorded_background(held_out=True)
    synthetic = data.synthetic_background(data.split.dev)
    return [data.dataset(recorded), *synthetic] if recorded else synthetic


def prepared_dev(data: TrainingData, model: Model) -> Dataset | None:
    """Return dev and some background, projected and adapted for the model.

    Return None if dev is too small to tune on, or if none of it can be aligned.
    """
    if not data.split.can_tune:
        return None
    speech = data.dataset(data.split.dev)
    if not can_align(model.hmms, speech).any():
        return None
    sample_size = len(speech) // SPEECH_PER_BACKGROUND + 1
    dev = Dataset.join([speech, *(examples.sample(sample_size) for examples in background(data))])
    prepared, _ = adapted(model, dev[dev.frame_counts > 0], DecodingGraph.of(model), data.workers)
    return prepared


def without_speaker_ids(model: Model, parts: Sequence[Dataset]) -> Dataset:
    """Return a sample of the datasets in `parts`, prepared as if their speakers were unknown.

    Such utterances fit the model least well, so a threshold that suits them rejects few words of
    known speakers.
    """
    joined, graph = Dataset.join(parts), DecodingGraph.of(model)
    sample = sample_for_search(joined[joined.frame_counts > 0], [graph] * CALIBRATION_SEARCHES)
    return sample.without_speakers().projected(model.projection)


def tuned(data: TrainingData, model: Model) -> Model:
    """Return the model with its search tuned and its confidences calibrated, on dev if possible."""
    setting = data.settings.decoding.penalty
    penalty = None if setting == "auto" else setting
    if (dev := prepared_dev(data, model)) is None:
        return replace(model, tuning=untuned(model, penalty), calibration=UNCALIBRATED)
    model = replace(model, tuning=tune(model, dev, data.workers, penalty))
    examples = without_speaker_ids(model, [data.dataset(data.split.dev), *background(data)])
    return replace(model, calibration=calibrate(model, examples, data.workers))
