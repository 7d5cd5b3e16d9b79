"""Calibration: a logistic regression from a word's confidence features to its being right."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import log_expit

from hmmdt.acoustic.model import CONFIDENCE_FEATURES, Model
from hmmdt.corpus.records import UNKNOWN
from hmmdt.decoding import confidence
from hmmdt.evaluation.error_rates import correct_words
from hmmdt.features.dataset import Dataset
from hmmdt.grammar.automata import Grammar
from hmmdt.kernels.trellis import Scores
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.scoring import LOWEST, score_all, utterance_scores
from hmmdt.search.viterbi import Paths
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Summable, Workers

ENOUGH_WORDS = 1200  # held-out words to sample, which is enough to fit eight weights
# Simulated unknown words count as errors too, since there may be no real errors. Together they
# weigh at most FEWEST_ERRORS words. A model with a background must listen among other talk, so
# there they weigh at most BORROWED_ERRORS for each correct word.
FEWEST_ERRORS, BORROWED_ERRORS = 3, 0.5


@dataclass
class Examples(Summable):
    """The confidence features of recognised words, one row each, grouped by what was really said.

    Attributes
    ----------
    right, wrong
        The words that were recognised correctly, and the others.
    unknown
        The words that were recognised when the model was made to lack the true ones.
    """

    right: list[Array] = field(default_factory=list)
    wrong: list[Array] = field(default_factory=list)
    unknown: list[Array] = field(default_factory=list)


def _confidence_features(model: Model, graph: DecodingGraph, scores: Scores, paths: Paths) -> Array:
    """Return the confidence features of all the words on the paths, just as decoding finds them."""
    utterances = zip(utterance_scores(scores), paths.split(), strict=True)
    return np.vstack(
        [
            confidence.features(model, graph.shortlist(graph.states, one), one, path)
            for one, path in utterances
        ]
    )


def collect_examples(model: Model, graph: DecodingGraph, chunk: Dataset) -> Examples:
    """Decode a chunk of utterances, and return the confidence features of the words found.

    Each utterance is also decoded as if the model lacked its words.
    """
    hmms, examples = model.hmms, Examples()
    # With no penalty, the search offers the doubtful words that a real false alarm resembles.
    eager = graph.for_a_clip if graph.point.costs.in_clip else graph
    eager = eager.at(word_penalty=min(graph.point.word_penalty, 0))
    for part, batch in chunk.batches(hmms.state_count):
        scores = score_all(hmms, batch)
        paths = graph.best_paths(scores)
        rows, strings = _confidence_features(model, graph, scores, paths), paths.strings()
        by_utterance = map(correct_words, part.transcripts, strings)
        is_right = np.array([verdict for verdicts in by_utterance for verdict in verdicts], bool)
        examples.right.append(rows[is_right])
        examples.wrong.append(rows[~is_right])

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


def calibrate(
    model: Model, held_out: Dataset, workers: Workers, grammar: Grammar | None = None
) -> tuple[float, ...]:
    """Return the weights of the confidence features, fitted by decoding some projected data."""
    word_count = sum(map(len, held_out.transcripts))
    chunks = held_out[:: word_count // ENOUGH_WORDS + 1].chunks()
    examples = workers.sum(
        partial(collect_examples, model, DecodingGraph.of(model, grammar)), chunks
    )
    right, wrong, unknown = map(np.vstack, (examples.right, examples.wrong, examples.unknown))
    if not len(right):
        return (0.0,) * CONFIDENCE_FEATURES  # every confidence is then 0.5
    borrowed = BORROWED_ERRORS * len(right) if model.has_background else FEWEST_ERRORS
    unknown_weight = borrowed / max(len(unknown), borrowed)
    weights = np.append(np.ones(len(wrong)), np.full(len(unknown), unknown_weight))
    return tuple(regress(right, np.vstack([wrong, unknown]), weights).tolist())
