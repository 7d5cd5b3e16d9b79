"""Grammars are weighted automata over word numbers. A transcript is one too."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers

EPSILON = -1  # as the word of an arc that says nothing

String = tuple[int, ...]  # of word numbers


class Arc(NamedTuple):
    """One step of an automaton."""

    source: int
    target: int
    word: int
    log_weight: float = 0.0


class Grammar(NamedTuple):
    """One or more automata. Each numbers its nodes from 0, its start.

    Epsilon arcs form no cycle, and those into a node are listed before those out of it.
    None leads to the start, or to a node where a word ends.

    Attributes
    ----------
    node_counts : (automata,)
    finals : (all nodes,)
        The log weight of ending at each node; minus infinity where a string cannot end.
    automata : (arcs,)
        Which automaton each arc belongs to, in order.
    sources, targets, words, log_weights : (arcs,)
    """

    node_counts: Array
    finals: Array
    automata: Array
    sources: Array
    targets: Array
    words: Array
    log_weights: Array

    @property
    def allows_one_word_at_most(self) -> bool:
        """Whether every arc leads from the start, and none back to it."""
        return bool((self.sources == 0).all() and (self.targets != 0).all())


def automaton(arcs: Sequence[Arc], finals: dict[int, float]) -> Grammar:
    """One automaton, from its arcs and the log weight of each node where it may end."""
    table = np.array(arcs, np.float64).reshape(-1, 4)
    sources, targets, words = table[:, :3].T.astype(np.int64)
    node_count = max(sources.max(initial=0), targets.max(initial=0), *finals) + 1
    endings = np.full(node_count, -np.inf)
    endings[list(finals)] = list(finals.values())
    automata = np.zeros(len(arcs), np.int64)
    return Grammar(np.array([node_count]), endings, automata, sources, targets, words, table[:, 3])


def chains(strings: Sequence[Sequence[int]]) -> Grammar:
    """For each string, the automaton that accepts it alone."""
    word_counts = np.array([len(string) for string in strings], np.int64)
    node_counts = word_counts + 1
    finals = np.full(node_counts.sum(), -np.inf)
    finals[bounds_of(node_counts)[1:] - 1] = 0
    sources = ranges(0, word_counts)
    return Grammar(
        node_counts=node_counts,
        finals=finals,
        automata=row_numbers(word_counts),
        sources=sources,
        targets=sources + 1,
        words=np.fromiter(chain.from_iterable(strings), np.int64),
        log_weights=np.zeros(len(sources)),
    )


def loop(vocabulary_size: int) -> Grammar:
    """Any string, the empty one included."""
    return automaton([Arc(0, 0, word) for word in range(vocabulary_size)], {0: 0})


def counted(vocabulary_size: int, fewest: int, most: int) -> Grammar:
    """Any string with a number of words in this range."""
    arcs = [Arc(n, n + 1, word) for n in range(most) for word in range(vocabulary_size)]
    return automaton(arcs, dict.fromkeys(range(fewest, most + 1), 0))


def phrases(strings: Iterable[Sequence[int]], repeated: bool = False) -> Grammar:
    """These strings alone, as a tree; with `repeated`, any number of them in a row."""
    children: dict[tuple[int, int], int] = {}  # by (node, word)
    finals = {}
    for string in strings:
        node = 0
        for word in string:
            node = children.setdefault((node, word), len(children) + 1)
        finals[node] = 0.0
    arcs = [Arc(node, child, word) for (node, word), child in children.items()]
    if repeated:
        arcs += [arc._replace(target=0) for arc in arcs if arc.target in finals]
    return automaton(arcs, finals)
