"""Questions about one automaton: where a string may end, and what it weighs."""

import math
from collections import defaultdict
from enum import Enum
from functools import cached_property

from hmmdt.grammar.automata import EPSILON, Arc, Grammar, String, automaton


class Position(Enum):
    """What a grammar allows after some word."""

    CLOSED = "The string is whole, and nothing can be added."
    COMPLETE = "The string is whole, and whatever can be added could also begin a new one."
    OPEN = "The string is unfinished, or may go on in a way that a new string could not."


class Acceptor:
    """An automaton, indexed for following paths. A word's node is the target of its arc."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self.allows_any_string = grammar.allows_any_string
        self._closures: dict[int, dict[int, float]] = {}
        self._positions: dict[int, Position] = {}
        self._log_weights: dict[String, float] = {}

    @cached_property
    def arcs(self) -> list[Arc]:
        """The automaton's arcs, in order."""
        grammar = self._grammar
        columns = grammar.sources, grammar.targets, grammar.words, grammar.log_weights
        return list(map(Arc, *(column.tolist() for column in columns)))

    @cached_property
    def _leaving(self) -> dict[int, dict[int, list[Arc]]]:
        """The arcs, by their source and then by their word."""
        leaving: dict[int, dict[int, list[Arc]]] = defaultdict(dict)
        for arc in self.arcs:
            leaving[arc.source].setdefault(arc.word, []).append(arc)
        return leaving

    def _closure(self, node: int) -> dict[int, float]:
        """Return `node` and all that its epsilon paths reach, each with its best log weight."""
        if node not in self._closures:
            best = {node: 0.0}
            for arc in self._leaving[node].get(EPSILON, ()):
                for further, weight in self._closure(arc.target).items():
                    best[further] = max(best.get(further, -math.inf), arc.log_weight + weight)
            self._closures[node] = best
        return self._closures[node]

    def _final_weight(self, node: int) -> float:
        """Return the best log weight of ending at `node`, or after epsilon arcs from it."""
        finals = self._grammar.finals
        return max(weight + finals[reached] for reached, weight in self._closure(node).items())

    def _next_steps(self, node: int) -> set[tuple[int, int]]:
        """Return each word that may come next, with the node that it leads to."""
        return {
            (word, arc.target)
            for reached in self._closure(node)
            for word, arcs in self._leaving[reached].items()
            if word != EPSILON
            for arc in arcs
        }

    def is_complete(self, node: int) -> bool:
        """Return whether a string may end at this node."""
        return self.allows_any_string or self._final_weight(node) > -math.inf

    def position(self, node: int) -> Position:
        """Return what may follow a word that leads to this node."""
        if self.allows_any_string:
            return Position.COMPLETE
        if node not in self._positions:
            steps = self._next_steps(node)
            if not self.is_complete(node) or (steps and not steps <= self._next_steps(0)):
                self._positions[node] = Position.OPEN
            else:
                self._positions[node] = Position.COMPLETE if steps else Position.CLOSED
        return self._positions[node]

    def continues(self, node: int, next_source: int) -> bool:
        """Return whether an arc that leaves `next_source` can continue a string at `node`."""
        return self.allows_any_string or next_source in self._closure(node)

    def log_weight(self, string: String) -> float:
        """Return the log weight of the string's best path, or minus infinity if it has none."""
        if string not in self._log_weights:
            reached = self._closure(0)
            for word in string:
                following: dict[int, float] = {}
                for node, weight in reached.items():
                    for arc in self._leaving[node].get(word, ()):
                        for target, epsilon_weight in self._closure(arc.target).items():
                            total = weight + arc.log_weight + epsilon_weight
                            following[target] = max(total, following.get(target, -math.inf))
                reached = following
            totals = [weight + self._grammar.finals[node] for node, weight in reached.items()]
            self._log_weights[string] = max(totals, default=-math.inf)
        return self._log_weights[string]

    def strings(self, most: int) -> list[String] | None:
        """Return the strings that have words, or None if there may be more than `most`."""
        strings: list[String] = []
        prefixes: dict[String, set[int]] = {(): {0}}  # with the nodes that each leads to
        for _ in range(most):
            longer: dict[String, set[int]] = defaultdict(set)
            for prefix, nodes in prefixes.items():
                for word, node in sorted(set().union(*map(self._next_steps, nodes))):
                    longer[(*prefix, word)].add(node)
            strings += [
                string for string, nodes in longer.items() if any(map(self.is_complete, nodes))
            ]
            if not (prefixes := longer) or len(prefixes) > most:
                break
        return None if prefixes or len(strings) > most else strings

    def endings(self) -> dict[int, float]:
        """Return the log weight of ending at each word's node. Mid-string, it is minus infinity."""
        word_nodes = sorted({arc.target for arc in self.arcs if arc.word != EPSILON})
        return {node: self._final_weight(node) for node in word_nodes}

    def repeated(self, restart_cost: float, unfinished_cost: float) -> Grammar:
        """Return the automaton of any number of strings, of which the last may be unfinished.

        A path pays `restart_cost` between strings, and `unfinished_cost` for ending mid-string.
        """
        endings = self.endings()
        finals = {node: max(weight, -unfinished_cost) for node, weight in endings.items()}
        restarts = [
            Arc(node, 0, EPSILON, weight - restart_cost)
            for node, weight in endings.items()
            if node != 0 and weight - restart_cost > -math.inf
        ]
        return automaton(restarts + self.arcs, finals | {0: 0.0})
