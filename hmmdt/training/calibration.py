"""Turning the evidence for a word into probabilities, by logistic regressions on dev."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Calibration
from hmmdt.corpus.records import UNKNOWN
from hmmdt.decoding.confidence import evidence, leads_over_silence
from hmmdt.evaluation.error_rates import correct_words
from hmmdt.features.dataset import Dataset
from hmmdt.kernels.trellis import Graph
from hmmdt.search.scoring import LOWEST, score_all
from hmmdt.search.viterbi import best_paths
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Summable, Workers

ENOUGH_UTTERANCES = 400  # for five weights
RIGHT_WORDS_REJECTED = 0.025  # on dev; new speakers lose about twice as many
BORROWED_ERRORS = 3  # dev may have few errors, so unknown words count as this many of them

# For a model with no dev set. Fitted to models of 1 to 20 takes a word, of digits and of commands.
UNCALIBRATED = Calibration(
    correct=(1.4, 0.0, -0.18, 0.0, -1.0),
    known=(0.7, 0.0, -0.4, -1.3, -0.4),
    reject_below=-1.4,
    usual_lead=0.0,
)


@dataclass
class Examples(Summable):
    """Rows of evidence for words that were right, wrong, or outside the vocabulary."""

    right: list[Array] = field(default_factory=list)
    wrong: list[Array] = field(default_factory=list)
    unknown: list[Array] = field(default_factory=list)
    leads: list[Array] = field(default_factory=list)


def collect_examples(hmms: AcousticModel, graph: Graph, chunk: Dataset) -> Examples:
    """Decode each utterance twice: as it is, and as if the model lacked its words."""
    examples = Examples()
    for part, batch in chunk.batches(hmms.state_count):
        scores = score_all(hmms, batch)
        paths = best_paths(scores, graph)
        rows = evidence(hmms, scores, graph, paths)
        verdicts = map(correct_words, part.transcripts, paths.strings())
        is_right = np.array([verdict for own in verdicts for verdict in own], bool)
        examples.right.append(rows[is_right])
        examples.wrong.append(rows[~is_right])
        examples.leads.append(leads_over_silence(hmms, batch, paths))

        for u, words in enumerate(part.transcripts):
            states = hmms.lexicon.states_used_by([word for word in words if word != UNKNOWN])
            scores.values[batch.bounds[u] : batch.bounds[u + 1], states] = -np.inf
        scores.peaks[:] = scores.values.max(axis=1, initial=LOWEST)
        examples.unknown.append(evidence(hmms, scores, graph, best_paths(scores, graph)))
    return examples


def regress(positive: Array, negative: Array, negative_weights: Array) -> Array:
    """The weights of a ridge logistic regression on rows whose last column is 1."""
    from sklearn.linear_model import LogisticRegression

    rows = np.vstack([positive, negative])[:, :-1]
    mean, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-3
    # One more example of each class, at the mean, keeps the bias finite.
    standardised = (np.vstack([rows, mean, mean]) - mean) / spread
    labels = np.r_[np.ones(len(positive)), np.zeros(len(negative)), 1, 0]
    weights = np.r_[np.ones(len(positive)), negative_weights, 1, 1]
    fitted = LogisticRegression(solver="newton-cholesky").fit(standardised, labels, weights)
    slopes = fitted.coef_[0] / spread
    return np.append(slopes, fitted.intercept_[0] - slopes @ mean)


def calibrate(hmms: AcousticModel, graph: Graph, dev: Dataset, workers: Workers) -> Calibration:
    """From how the model fares on held-out speech."""
    chunks = dev.sample(ENOUGH_UTTERANCES).chunks()
    examples = workers.sum(partial(collect_examples, hmms, graph), chunks)
    right, wrong, unknown = map(np.vstack, (examples.right, examples.wrong, examples.unknown))
    if not len(right):
        return UNCALIBRATED
    borrowed_weight = BORROWED_ERRORS / max(len(unknown), BORROWED_ERRORS)
    weights = np.append(np.ones(len(wrong)), np.full(len(unknown), borrowed_weight))
    correct = regress(right, np.vstack([wrong, unknown]), weights)
    known = regress(right, unknown, np.ones(len(unknown)))
    threshold = np.quantile(right @ known, RIGHT_WORDS_REJECTED) - 1e-6
    leads = np.concatenate(examples.leads)
    usual_lead = np.median(leads[leads > 0]) if (leads > 0).any() else 0
    return Calibration(
        tuple(correct.tolist()), tuple(known.tolist()), float(threshold), float(usual_lead)
    )
