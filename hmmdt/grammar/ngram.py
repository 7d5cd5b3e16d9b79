"""A bigram language model of the training text, as an automaton."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from hmmdt.grammar.automata import EPSILON, Arc, Grammar, automaton
from hmmdt.support.arrays import Array

DISCOUNT = 0.75  # counts taken from each pair; the usual value for Kneser-Ney
UNSEEN_COUNT = 0.5  # added to each word's, so that none is impossible


def count_pairs(strings: Iterable[Sequence[int]], vocabulary_size: int) -> Array:
    """Rows of (word, next word, count), where `vocabulary_size` stands for a string's ends."""
    edge = vocabulary_size
    counts = Counter(pair for string in strings for pair in pairwise([edge, *string, edge]))
    return np.array([(*pair, count) for pair, count in sorted(counts.items())], np.int64)


def bigram(pairs: Array, vocabulary_size: int) -> Grammar:
    """Interpolated Kneser-Ney, from `count_pairs`.

    P(w | v) = (c(v, w) - D) / c(v) + backoff(v) P(w), where P(w) counts the different words that
    w follows, and backoff(v) is the mass that the discount D took from v's pairs.
    """
    histories, successors, counts = pairs.T
    size = vocabulary_size + 1
    unigram = np.bincount(successors, minlength=size) + UNSEEN_COUNT
    unigram /= unigram.sum()
    history_counts = np.bincount(histories, counts, size)
    discounted = DISCOUNT * np.bincount(histories, minlength=size)
    backoff = np.where(history_counts > 0, discounted / np.maximum(history_counts, 1), 1)
    seen = (counts - DISCOUNT) / history_counts[histories]
    probabilities = seen + backoff[histories] * unigram[successors]

    # There is a node after each word, and one before it. The start is "after" the edge, and the
    # end is "before" it. Pairs that were never seen go by one more node.
    after = (np.arange(size) + 1) % size
    before = np.arange(size) + size
    backoff_node = 2 * size
    arcs = [Arc(before[w], after[w], w) for w in range(vocabulary_size)]
    arcs += [Arc(after[v], backoff_node, EPSILON, np.log(backoff[v])) for v in range(size)]
    arcs += [Arc(backoff_node, before[w], EPSILON, np.log(unigram[w])) for w in range(size)]
    arcs += [
        Arc(after[v], before[w], EPSILON, np.log(probability))
        for v, w, probability in zip(histories, successors, probabilities, strict=True)
    ]
    return automaton(arcs, {int(before[vocabulary_size]): 0})
