"""Grammars are weighted automata over word numbers. A transcript is one too."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers

EPSILON = -1  # the word number of an arc that outputs no word

String = tuple[int, ...]  # a sequence of word numbers


class Arc(NamedTuple):
    """One step of an automaton."""

    source: int
    target: int
    word: int
    log_weight: float = 0.0


class Grammar(NamedTuple):
    """One or more automata. Each numbers its nodes from 0, its start.

    Epsilon arcs form no cycle, and those into a node are listed before those out of it.
    No epsilon arc leads to the start, or to a node where a word ends.

    Attributes
    ----------
    node_counts : (automata,)
        The number of nodes in each automaton.
    finals : (all nodes,)
        The log weight of ending at each node; minus infinity where a string cannot end.
    automata : (arcs,)
        The number of the automaton that each arc belongs to, in ascending order.
    sources, targets, words, log_weights : (arcs,)
        The node that each arc leaves, the node that it enters, its word and its log weight.
    kind
        A "loop" and a "bigram" allow any string. A "closed set" is a list of words or phrases, of
        which one is to be picked. Every other grammar is "strings".
    """

    node_counts: Array
    finals: Array
    automata: Array
    sources: Array
    targets: Array
    words: Array
    log_weights: Array
    kind: Literal["loop", "bigram", "closed set", "strings"] = "strings"

    @property
    def allows_any_string(self) -> bool:
        """True if the grammar allows every string of its words."""
        return self.kind in ("loop", "bigram")

    @property
    def has_single_words(self) -> bool:
        """True if the grammar is a closed set in which no string has more than one word."""
        return self.kind == "closed set" and not self.sources.any()

    @property
    def has_fixed_count(self) -> bool:
        """True if the grammar is a row of choices among words, so all its strings are as long."""
        is_a_row = (self.targets == self.sources + 1).all() and (self.words != EPSILON).all()
        return bool(is_a_row and np.isfinite(self.finals).sum() == 1)

    def weighted(self, scale: float, word_penalty: float) -> "Grammar":
        """Return the grammar with its log weights scaled, and a penalty on each word."""
        log_weights = scale * self.log_weights - word_penalty * (self.words != EPSILON)
        return self._replace(finals=scale * self.finals, log_weights=log_weights)

    def only(self, words: Sequence[int]) -> "Grammar":
        """Return the grammar without the arcs of any other words than these."""
        kept = np.isin(self.words, [EPSILON, *words])
        return self._replace(
            automata=self.automata[kept],
            sources=self.sources[kept],
            targets=self.targets[kept],
            words=self.words[kept],
            log_weights=self.log_weights[kept],
        )

    def with_separate_start(self) -> "Grammar":
        """Return one automaton of the same strings, which leave node 0 by its first arc for good.

        The old start becomes two nodes: one for the arcs out of it, and one for those into it.
        """
        leaving, entered = len(self.finals), len(self.finals) + 1
        sources = np.where(self.sources == 0, leaving, self.sources)
        targets = np.where(self.targets == 0, entered, self.targets)
        # Two epsilon arcs go before the others: from 0 to `leaving`, and from `entered` to it.
        return self._replace(
            node_counts=self.node_counts + 2,
            finals=np.r_[-np.inf, self.finals[1:], self.finals[0], -np.inf],
            automata=np.r_[0, 0, self.automata],
            sources=np.r_[0, entered, sources],
            targets=np.r_[leaving, leaving, targets],
            words=np.r_[EPSILON, EPSILON, self.words],
            log_weights=np.r_[0, 0, self.log_weights],
        )


def automaton(arcs: Sequence[Arc], finals: dict[int, float]) -> Grammar:
    """Return one automaton, given its arcs and the log weight of each node where it may end."""
    table = np.array(arcs, np.float64).reshape(-1, 4)
    sources, targets, words = table[:, :3].T.astype(np.int64)
    node_count = max(sources.max(initial=0), targets.max(initial=0), *finals) + 1
    endings = np.full(node_count, -np.inf)
    endings[list(finals)] = list(finals.values())
    automata = np.zeros(len(arcs), np.int64)
    return Grammar(np.array([node_count]), endings, automata, sources, targets, words, table[:, 3])


def chains(strings: Sequence[Sequence[int]], log_weights: Array | float = 0.0) -> Grammar:
    """Return one automaton for each string, which accepts only that string, at its log weight."""
    word_counts = np.array([len(string) for string in strings], np.int64)
    node_counts = word_counts + 1
    finals = np.full(node_counts.sum(), -np.inf)
    last_nodes = bounds_of(node_counts)[1:] - 1
    finals[last_nodes] = log_weights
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


def loop(words: Iterable[int]) -> Grammar:
    """Return the grammar of any string of these words, the empty one included."""
    return automaton([Arc(0, 0, word) for word in words], {0: 0})._replace(kind="loop")


def counted(vocabulary_size: int, fewest: int, most: int) -> Grammar:
    """Return the grammar of any string of `fewest` to `most` words."""
    arcs = [Arc(n, n + 1, word) for n in range(most) for word in range(vocabulary_size)]
    grammar = automaton(arcs, dict.fromkeys(range(fewest, most + 1), 0))
    return grammar._replace(kind="closed set" if most == 1 else "strings")


def phrases(strings: Iterable[Sequence[int]]) -> Grammar:
    """Return the grammar of just these strings, as a tree in which common prefixes share arcs."""
    children: dict[tuple[int, int], int] = {}  # the node that each (node, word) leads to
    finals = {}
    for string in strings:
        node = 0
        for word in string:
            node = children.setdefault((node, word), len(children) + 1)
        finals[node] = 0.0
    arcs = [Arc(node, child, word) for (node, word), child in children.items()]
    return automaton(arcs, finals)._replace(kind="closed set")
