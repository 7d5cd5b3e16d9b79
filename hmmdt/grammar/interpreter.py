"""What a recognised string means in the user's grammar: its spelling, its rule and its slots.

The search finds only words. They are then followed through the grammar as it was written, and
their best path says how each is spelt and which tags it passes. A grammar may write one word in
two ways, as in "call Bill" and "pay the bill", and the path decides that too.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from hmmdt.corpus.words import canonical
from hmmdt.grammar.automata import EPSILON, Arc, String

Slots = dict[str, str | int]


class Rule(NamedTuple):
    """The mark of the node at which a public rule begins."""

    name: str


class Tag(NamedTuple):
    """The mark of the node at which a tagged part ends. The part began at the node `start`.

    It sets the slot `name` to `value` or, if that is None, to what the part matched.
    """

    start: int
    name: str
    value: str | None


class Range(NamedTuple):
    """The mark of the node at which a number ends, with the number that each wording stands for."""

    start: int
    numbers: dict[String, int]


Mark = Rule | Tag | Range


class Network(NamedTuple):
    """A grammar as it was written. It starts at node 0, and its epsilon arcs may form cycles."""

    arcs: Sequence[Arc] = ()
    finals: frozenset[int] = frozenset()
    marks: Mapping[int, Mark] = {}


class Meaning(NamedTuple):
    """A string in the grammar's spelling, with the public rule that it matched and its slots."""

    words: tuple[str, ...]
    rule: str | None
    slots: Slots


class _Path(NamedTuple):
    """A path through the network, as its last arc and the path before that arc."""

    log_weight: float
    arc: Arc
    before: "_Path | None"

    def then(self, arc: Arc) -> "_Path":
        return _Path(self.log_weight + arc.log_weight, arc, self)

    def arcs(self) -> list[Arc]:
        arcs, path = [self.arc], self
        while path.before:
            path = path.before
            arcs.append(path.arc)
        return arcs[::-1]


@dataclass(frozen=True, eq=False)
class Interpreter:
    """The interpreter of one grammar's strings.

    Attributes
    ----------
    spellings
        Each way in which the grammar writes a word.
    network
        The grammar, with each arc's word given as its number in `spellings`.
    """

    spellings: Sequence[str] = ()
    network: Network = field(default_factory=Network)

    @cached_property
    def _first_spellings(self) -> dict[str, str]:
        return {canonical(spelling): spelling for spelling in reversed(self.spellings)}

    @cached_property
    def _leaving(self) -> dict[tuple[int, str], list[Arc]]:
        """The arcs, by their source and their word's canonical form. An epsilon arc's is empty."""
        leaving = defaultdict(list)
        for arc in self.network.arcs:
            word = "" if arc.word == EPSILON else canonical(self.spellings[arc.word])
            leaving[arc.source, word].append(arc)
        return dict(leaving)

    def __call__(self, words: Sequence[str]) -> Meaning:
        """Return the meaning of one string, or of the start of one."""
        has_variants = len(self._first_spellings) < len(self.spellings)
        if (has_variants or self.network.marks) and (path := self._best_path(words)):
            return self._meaning(path.arcs())
        spelt = tuple(self._first_spellings.get(canonical(word), word) for word in words)
        return Meaning(spelt, None, {})

    def _steps(self, path: _Path, word: str) -> Iterator[_Path]:
        return map(path.then, self._leaving.get((path.arc.target, word), ()))

    def _with_epsilons(self, paths: list[_Path]) -> dict[int, _Path]:
        """Return the best path to each node that these paths reach with no further word.

        The search is depth first, so that of two equal paths the one that was written first wins.
        """
        best: dict[int, _Path] = {}
        waiting = paths[::-1]
        while waiting:
            path = waiting.pop()
            known = best.get(path.arc.target)
            if path.log_weight > (known.log_weight if known else -math.inf):
                best[path.arc.target] = path
                waiting += reversed([*self._steps(path, "")])
        return best

    def _best_path(self, words: Sequence[str]) -> _Path | None:
        """Return the heaviest path that says the words, preferring one that may end there."""
        reached = self._with_epsilons([_Path(0.0, Arc(0, 0, EPSILON), None)])
        for word in map(canonical, words):
            longer = [step for path in reached.values() for step in self._steps(path, word)]
            reached = self._with_epsilons(longer)
        complete = [path for node, path in reached.items() if node in self.network.finals]
        return max(complete or reached.values(), key=lambda path: path.log_weight, default=None)

    def _meaning(self, arcs: list[Arc]) -> Meaning:
        """Return the meaning of a path, from the marks of the nodes that it passes."""
        rule, slots = None, Slots()
        said: list[int] = []
        arrivals: dict[int, int] = {}  # how many words had been said when each node was reached
        numbers: dict[tuple[int, int], int] = {}  # the number in each such span of the words
        for arc in arcs:
            if arc.word != EPSILON:
                said.append(arc.word)
            arrivals[arc.target] = len(said)

            match self.network.marks.get(arc.target):
                case Rule(name):
                    rule = name
                case Range(start, wordings):
                    numbers[arrivals[start], len(said)] = wordings[tuple(said[arrivals[start] :])]
                case Tag(start, name, value):
                    text = " ".join(self.spellings[word] for word in said[arrivals[start] :])
                    matched = numbers.get((arrivals[start], len(said)), text)
                    filling = matched if value is None else value
                    if filling != "":
                        slots[name] = f"{slots[name]} {filling}" if name in slots else filling
        return Meaning(tuple(self.spellings[word] for word in said), rule, slots)
