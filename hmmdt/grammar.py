"""Grammars: automata over word numbers. A transcript is one too."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from hmmdt.arrays import Array, bounds_of, owners, ranges

EMPTY = -1  # an arc that says nothing
DISCOUNT = 0.75

Arc = tuple[int, int, int, float]  # source, target, word, log weight


class Grammar(NamedTuple):
    """One or more automata. Each numbers its nodes from 0, its start.

    Empty arcs form no cycle, and those into a node are listed before those out of it.
    """

    nodes: Array  # how many each automaton has
    finals: Array  # the log weight of ending at each node
    owner: Array  # each arc's automaton, in order
    source: Array
    target: Array
    word: Array
    weight: Array


def automaton(arcs: Sequence[Arc], finals: dict[int, float]) -> Grammar:
    table = np.array(arcs, np.float64).reshape(-1, 4)
    source, target, word = table[:, :3].T.astype(np.int64)
    ending = np.full(max(source.max(initial=0), target.max(initial=0), *finals) + 1, -np.inf)
    ending[list(finals)] = list(finals.values())
    owner = np.zeros(len(arcs), np.int64)
    return Grammar(np.array([len(ending)]), ending, owner, source, target, word, table[:, 3])


def chains(strings: Sequence[Sequence[int]]) -> Grammar:
    """For each string, the automaton that accepts it alone."""
    lengths = np.array([len(string) for string in strings], np.int64)
    finals = np.full(lengths.sum() + len(strings), -np.inf)
    finals[bounds_of(lengths + 1)[1:] - 1] = 0
    source, words = ranges(0, lengths), np.fromiter(chain.from_iterable(strings), np.int64)
    return Grammar(lengths + 1, finals, owners(lengths), source, source + 1, words, source * 0.0)


def loop(vocabulary: int) -> Grammar:
    """Any string, the empty one included."""
    return automaton([(0, 0, word, 0) for word in range(vocabulary)], {0: 0})


def counted(vocabulary: int, fewest: int, most: int) -> Grammar:
    """Any string with a length in this range."""
    arcs = [(n, n + 1, word, 0.0) for n in range(most) for word in range(vocabulary)]
    return automaton(arcs, dict.fromkeys(range(fewest, most + 1), 0))


def phrases(strings: Iterable[Sequence[int]]) -> Grammar:
    """These strings alone, as a tree."""
    children: dict[tuple[int, int], int] = {}
    finals = {}
    for string in strings:
        node = 0
        for word in string:
            node = children.setdefault((node, word), len(children) + 1)
        finals[node] = 0.0
    return automaton([(node, child, word, 0) for (node, word), child in children.items()], finals)


def count_pairs(strings: Iterable[Sequence[int]], vocabulary: int) -> Array:
    """Rows of (word, next word, count), where `vocabulary` stands for either end of a string."""
    counts = Counter(p for string in strings for p in pairwise([vocabulary, *string, vocabulary]))
    return np.array([(*pair, count) for pair, count in sorted(counts.items())], np.int64)


def bigram(pairs: Array, vocabulary: int) -> Grammar:
    """Interpolated Kneser-Ney, from `count_pairs`."""
    first, second, count = pairs.T
    size = vocabulary + 1
    unigram = np.bincount(second, minlength=size) + 0.5
    unigram /= unigram.sum()
    seen = np.bincount(first, count, size)
    spare = np.where(
        seen > 0, DISCOUNT * np.bincount(first, minlength=size) / np.maximum(seen, 1), 1
    )
    likely = np.log((count - DISCOUNT) / seen[first] + spare[first] * unigram[second])
    # The nodes after each word, with the start as 0; before each word, with the end last; backoff.
    after, before, backoff = (np.arange(size) + 1) % size, np.arange(size) + size, 2 * size
    arcs: list[Arc] = [(before[w], after[w], w, 0) for w in range(vocabulary)]
    arcs += [(after[w], backoff, EMPTY, np.log(spare[w])) for w in range(size)]
    arcs += [(backoff, before[w], EMPTY, np.log(unigram[w])) for w in range(size)]
    arcs += [(after[v], before[w], EMPTY, p) for v, w, p in zip(first, second, likely, strict=True)]
    return automaton(arcs, {int(before[vocabulary]): 0})
