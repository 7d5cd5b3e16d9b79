"""Calibration: logistic regressions, fitted on dev, from confidence features to probabilities."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import log_expit

from hmmdt.acoustic.model import Calibration, Model
from hmmdt.corpus.records import UNKNOWN
from hmmdt.decoding import confidence
from hmmdt.evaluation.error_rates import correct_words
from hmmdt.features.dataset import Dataset
from hmmdt.kernels.trellis import Scores
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.scoring import LOWEST, score_all, utterance_scores
from hmmdt.search.viterbi import Paths
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Summable, Workers

ENOUGH_WORDS = 1200  # dev words to sample, which is enough to fit eight weights
# The share of dev's correct words that are rejected. New speakers lose about twice as many.
RIGHT_WORDS_REJECTED = 0.025
# Simulated unknown words count as errors too, since dev may have no real errors. Together they
# weigh at most FEWEST_ERRORS words. A model with a background must listen among other talk, so
# there they weigh at most BORROWED_ERRORS for each correct word.
FEWEST_ERRORS, BORROWED_ERRORS = 3, 0.5

# The calibration of a model with no dev set. It was fitted to models of digits and of commands,
# trained on 1 to 20 recordings of each word.
UNCALIBRATED = Calibration(
    correct=(1.4, 0.0, -0.18, 0.0, 0.0, 0.0, 0.0, -1.0),
    known=(0.7, 0.0, -0.4, -1.3, 0.0, 0.0, 0.0, -0.4),
    reject_below=-1.4,
)


@dataclass
class Examples(Summable):
    """The confidence features of recognised words, one row each, grouped by what was really said.

    Attributes
    ----------
    right, wrong
        The words that were recognised correctly and wrongly in utterances of speech.
    unknown
        The words that were recognised when the model was made to lack the true ones.
    false_alarms
        The words that were recognised in examples of the background.
    """

    right: list[Array] = field(default_factory=list)
    wrong: list[Array] = field(default_factory=list)
    unknown: list[Array] = field(default_factory=list)
    false_alarms: list[Array] = field(default_factory=list)


def _confidence_features(model: Model, graph: DecodingGraph, scores: Scores, paths: Paths) -> Array:
    """Return the confidence features of all the words on the paths, just as decoding finds them."""
    utterances = zip(utterance_scores(scores), paths.split(), strict=True)
    return np.vstack(
        [
            confidence.features(model, graph.shortlist(graph.states, one), one, path)
            for one, path in utterances
        ]
    )


def collect_examples(
    model: Model, graph: DecodingGraph, chunk: Dataset, with_unknown: bool = True
) -> Examples:
    """Decode a chunk of utterances, and return the confidence features of the words found.

    If `with_unknown` is set, each utterance is also decoded as if the model lacked its words.
    """
    hmms, examples = model.hmms, Examples()
    # With no penalty, the search offers the doubtful words that a real false alarm resembles.
    eager = graph.at(word_penalty=min(graph.point.word_penalty, 0))
    for part, batch in chunk.batches(hmms.state_count):
        scores = score_all(hmms, batch)
        paths = graph.best_paths(scores)
        rows, strings = _confidence_features(model, graph, scores, paths), paths.strings()
        by_utterance = map(correct_words, part.transcripts, strings)
        is_right = np.array([verdict for verdicts in by_utterance for verdict in verdicts], bool)
        in_speech = part.has_words.repeat([len(string) for string in strings])
        examples.right.append(rows[is_right])
        examples.wrong.append(rows[~is_right & in_speech])
        examples.false_alarms.append(rows[~in_speech])
        if not with_unknown:
            continue

        # Forbidding the states of the true words simulates speech outside the vocabulary.
        for u, words in enumerate(part.transcripts):
            states = hmms.lexicon.states_used_by([word for word in words if word != UNKNOWN])
            scores.values[batch.bounds[u] : batch.bounds[u + 1], states] = -np.inf
        scores.peaks[:] = scores.values.max(axis=1, initial=LOWEST)
        examples.unknown.append(
            _confidence_features(model, graph, scores, eager.best_paths(scores))
        )
    return examples


def regress(positive: Array, negative: Array, negative_weights: Array) -> Array:
    """Fit a ridge logistic regression to positive and negative rows, and return its weights.

    The last column of each row is 1, so the last weight is the bias. Each positive row counts once,
    and each negative row by its entry in `negative_weights`. The result equals scikit-learn's,
    which is avoided because it is slow to import.
    """
    from scipy.optimize import minimize

    rows = np.vstack([positive, negative])[:, :-1]
    mean, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-3
    # One more example of each class, at the mean, keeps the bias finite.
    x = (np.vstack([rows, mean, mean]) - mean) / spread
    signs = np.r_[np.ones(len(positive)), -np.ones(len(negative)), 1, -1]
    weights = np.r_[np.ones(len(positive)), negative_weights, 1, 1]

    def loss(fitted: Array) -> float:
        slopes, bias = fitted[:-1], fitted[-1]
        return slopes @ slopes / 2 - weights @ log_expit(signs * (x @ slopes + bias))

    *slopes, bias = minimize(loss, np.zeros(x.shape[1] + 1)).x
    return np.append(slopes / spread, bias - slopes / spread @ mean)


def calibrate(model: Model, dev: Dataset, workers: Workers) -> Calibration:
    """Return the model's calibration, fitted by decoding the speech and background in `dev`."""
    word_count = sum(map(len, dev.transcripts))
    chunks = dev[:: word_count // ENOUGH_WORDS + 1].chunks()
    examples = workers.sum(partial(collect_examples, model, DecodingGraph.of(model)), chunks)
    right, unknown = np.vstack(examples.right), np.vstack(examples.unknown)
    wrong = np.vstack(examples.wrong + examples.false_alarms)
    if not len(right):
        return UNCALIBRATED
    borrowed = BORROWED_ERRORS * len(right) if model.has_background else FEWEST_ERRORS
    unknown_weight = borrowed / max(len(unknown), borrowed)
    weights = np.append(np.ones(len(wrong)), np.full(len(unknown), unknown_weight))
    correct = regress(right, np.vstack([wrong, unknown]), weights)
    out_of_vocabulary = np.vstack([unknown, *examples.false_alarms])
    known = regress(right, out_of_vocabulary, np.ones(len(out_of_vocabulary)))
    threshold = np.quantile(right @ known, RIGHT_WORDS_REJECTED) - 1e-6
    return Calibration(tuple(correct.tolist()), tuple(known.tolist()), float(threshold))
