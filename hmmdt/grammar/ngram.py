"""A bigram language model of the training text, as an automaton."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from hmmdt.grammar.automata import EPSILON, Arc, Grammar, automaton
from hmmdt.support.arrays import Array

DISCOUNT = 0.75  # subtracted from each word pair's count; the usual value for Kneser-Ney
UNSEEN_COUNT = 0.5  # added to each word's unigram count, so that no word is impossible


def count_pairs(strings: Iterable[Sequence[int]], vocabulary_size: int) -> Array:
    """Return a row of (word, next word, count) for each pair of neighbours in the strings.

    The word number `vocabulary_size` stands for a string's boundary: both its start and its end.
    """
    boundary = vocabulary_size
    counts = Counter(pair for string in strings for pair in pairwise([boundary, *string, boundary]))
    return np.array([(*pair, count) for pair, count in sorted(counts.items())], np.int64)


def bigram(pairs: Array, vocabulary_size: int) -> Grammar:
    """Return the automaton of an interpolated Kneser-Ney bigram, from the rows of `count_pairs`.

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
    weighted = zip(histories, successors, np.log(probabilities), strict=True)
    return backoff_automaton(np.log(unigram), np.log(backoff), weighted)


def backoff_automaton(
    log_unigram: Array, log_backoff: Array, pairs: Iterable[tuple[int, int, float]]
) -> Grammar:
    """Return the automaton of a backoff bigram model.

    `log_unigram` and `log_backoff` have a value for each word, and a last one for a string's
    boundary, as in `count_pairs`. Each of `pairs` is (word, next word, log probability).

    There is a node before each word and one after it. A string starts "after" the boundary and ends
    "before" it. Pairs that were never seen pass through one more node, the backoff node.
    """
    size = len(log_unigram)
    after = (np.arange(size) + 1) % size  # the boundary gets node 0, the start
    before = np.arange(size) + size
    backoff_node = 2 * size
    used = np.flatnonzero(np.isfinite(log_unigram))
    arcs = [Arc(before[w], after[w], w) for w in used[:-1]]
    arcs += [Arc(after[v], backoff_node, EPSILON, log_backoff[v]) for v in used]
    arcs += [Arc(backoff_node, before[w], EPSILON, log_unigram[w]) for w in used]
    arcs += [Arc(after[v], before[w], EPSILON, weight) for v, w, weight in pairs]
    return automaton(arcs, {int(before[-1]): 0})._replace(kind="bigram")
