"""A grammar as a listener needs it: string after string, of which the last may be unfinished."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from hmmdt.grammar.automata import EPSILON, Arc, Grammar, automaton


class Listening:
    """What the nodes of one automaton mean. A word's node is the one that its arc leads to."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        columns = grammar.sources, grammar.targets, grammar.words, grammar.log_weights
        self._arcs = list(map(Arc, *(column.tolist() for column in columns)))
        self._closures: dict[int, dict[int, float]] = {}
        self._leaving: dict[int, list[Arc]] = defaultdict(list)
        for arc in self._arcs:
            self._leaving[arc.source].append(arc)

    def _closure(self, node: int) -> dict[int, float]:
        """The nodes that epsilon arcs lead to, itself included, each with its best log weight."""
        if node not in self._closures:
            best = {node: 0.0}
            for arc in self._leaving.get(node, ()):
                for further, weight in (
                    self._closure(arc.target).items() if arc.word == EPSILON else ()
                ):
                    best[further] = max(best.get(further, -np.inf), arc.log_weight + weight)
            self._closures[node] = best
        return self._closures[node]

    def _final_weight(self, node: int) -> float:
        return max(w + self._grammar.finals[n] for n, w in self._closure(node).items())

    def _next_steps(self, node: int) -> set[tuple[int, int]]:
        arcs = (arc for own in self._closure(node) for arc in self._leaving.get(own, ()))
        return {(arc.word, arc.target) for arc in arcs if arc.word != EPSILON}

    @cached_property
    def _word_nodes(self) -> list[int]:
        return sorted({arc.target for arc in self._arcs if arc.word != EPSILON})

    def is_complete(self, node: int) -> bool:
        """Whether a string may end here."""
        return self._final_weight(node) > -np.inf

    def is_closed(self, node: int) -> bool:
        """Whether a string must end here."""
        return self.is_complete(node) and not self._next_steps(node)

    def may_end_early(self, node: int) -> bool:
        """Whether ending here loses nothing, as all that could follow could also begin a string."""
        return self.is_complete(node) and self._next_steps(node) <= self._next_steps(0)

    def continues(self, node: int, next_source: int) -> bool:
        """Whether a word from `next_source` goes on with the string, and does not begin another."""
        return next_source in self._closure(node)

    def repeated(self, restart_cost: float, unfinished_cost: float) -> Grammar:
        """Any number of strings, none included, and then perhaps the start of one more."""
        finals = {
            node: max(self._final_weight(node), -unfinished_cost) for node in self._word_nodes
        }
        restarts = [
            Arc(node, 0, EPSILON, self._final_weight(node) - restart_cost)
            for node in self._word_nodes
            if node != 0 and self.is_complete(node)
        ]
        return automaton(restarts + self._arcs, finals | {0: 0.0})
