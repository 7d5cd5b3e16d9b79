"""Training the boundary model of a phone model, from a flat start on a sample of its recordings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.boundary_model import STATES_PER_PHONE, BoundaryModel
from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Model
from hmmdt.acoustic.phones import Phones
from hmmdt.corpus.records import Corpus, Utterance, places_of_words
from hmmdt.features.cepstra import Cepstra
from hmmdt.features.choice import AnyFrontEnd
from hmmdt.features.corpora import Corpora
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection, derivatives
from hmmdt.search.viterbi import align, can_align
from hmmdt.settings import Ml
from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Workers
from hmmdt.training.ml.loop import MlTraining

TRAINING_WORDS = 4000  # about 25 minutes of speech, which is plenty for single Gaussians
LAG_WORDS = 1000  # on which the two models' times are compared
SETTINGS = Ml(context="monophone", states=STATES_PER_PHONE, mixtures=1)


def _sample(utterances: Sequence[Utterance], most_words: int) -> list[Utterance]:
    """Return evenly spaced utterances that have words, with about so many in all."""
    spoken = [utterance for utterance in utterances if utterance.words]
    return spoken[:: sum(len(u.words or ()) for u in spoken) // most_words + 1]


def _word_middles(hmms: AcousticModel, data: Dataset, hop: float) -> Array:
    """Return the time at the middle of each word of the transcripts, by forced alignment."""
    middles = [np.empty(0)]
    for part, batch in data.batches():
        _, starts, ends = align(hmms, part, batch).segments()
        times = part.stored("times")
        middles.append((times[starts] + times[ends - 1] + hop) / 2)
    return np.concatenate(middles)


def train_boundary_model(
    model: Model, utterances: Sequence[Utterance], workers: Workers
) -> BoundaryModel | None:
    """Return the boundary model for a model of phones, or None if no recording can teach it."""
    sample = _sample(utterances, TRAINING_WORDS)
    places = places_of_words(sample)
    model = vocabulary.with_words(vocabulary.without_words(model), places, limits.OPEN_WORDS)
    assert model.phones is not None

    def analysed(some: list[Utterance], front_end: AnyFrontEnd) -> Dataset:
        # Speakers are left unknown, since the aligner normalises each segment of sound on its own.
        corpora = Corpora({"train": Corpus(some)}, None, workers)
        return corpora.dataset(some, front_end, model.words, use_speakers=False)

    cepstra = Cepstra(model.front_end.sample_rate)
    data = analysed(sample, cepstra)
    data = data[data.frame_counts > 0]
    if not len(data):
        return None
    monophones = Phones.monophones(model.phones.names, STATES_PER_PHONE, model.phones.dictionary)
    training = MlTraining(
        data=data,
        word_states=np.zeros(len(model.words), int),
        settings=SETTINGS,
        seed=0,
        workers=workers,
        monophones=monophones,
        words=model.words,
    )
    projection = Projection(data.overall_mean, derivatives(cepstra.width))
    hmms = training.run(projection).hmms

    few = _sample(sample, LAG_WORDS)
    coarse = analysed(few, model.front_end).projected(model.projection)
    fine = analysed(few, cepstra).projected(projection)
    both_align = can_align(model.hmms, coarse) & can_align(hmms, fine)
    coarse_times = _word_middles(model.hmms, coarse[both_align], model.front_end.hop)
    fine_times = _word_middles(hmms, fine[both_align], cepstra.hop)
    lag = float(np.median(coarse_times - fine_times)) if both_align.any() else 0.0

    without_words = replace(hmms, lexicon=monophones.lexicon((), hmms.lexicon))
    return BoundaryModel(cepstra, projection, without_words, round(lag, 3))
