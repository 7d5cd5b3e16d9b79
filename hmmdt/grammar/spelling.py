"""Writing a recognised string as the user's grammar wrote it."""

from collections import defaultdict
from collections.abc import Sequence

from hmmdt.corpus.words import canonical
from hmmdt.grammar.automata import EPSILON, Grammar


class Spelling:
    """The spellings of a grammar's words.

    A grammar may write one word in two ways, as in "call Bill" and "pay the bill". The string's
    path through the grammar then decides.

    Parameters
    ----------
    spellings
        Each way in which the grammar writes a word.
    written
        The grammar, with each arc's word given as its number in `spellings`.
    """

    def __init__(self, spellings: Sequence[str] = (), written: Grammar | None = None) -> None:
        self._first_spellings = {canonical(spelling): spelling for spelling in reversed(spellings)}
        self._finals: dict[int, float] = {}
        self._arcs: dict[tuple[int, str], list[tuple[int, str]]] = defaultdict(list)
        has_variants = len(self._first_spellings) < len(spellings)
        if written is not None and has_variants:
            self._finals = dict(enumerate(written.finals))
            arcs = zip(written.sources, written.targets, written.words, strict=True)
            for source, target, number in arcs:
                spelling = "" if number == EPSILON else spellings[number]
                self._arcs[int(source), canonical(spelling)].append((int(target), spelling))

    def __call__(self, words: Sequence[str]) -> tuple[str, ...]:
        """Return the words of one string, or of the start of one, in the grammar's spelling."""
        usual = tuple(self._first_spellings.get(canonical(word), word) for word in words)
        if not self._arcs:
            return usual
        # `reached` maps each node that the words so far lead to, to the spellings on the way there.
        reached = self._with_epsilons({0: ()})
        for word in words:
            following: dict[int, tuple[str, ...]] = {}
            for node, so_far in reached.items():
                for target, spelling in self._arcs.get((node, canonical(word)), ()):
                    following.setdefault(target, (*so_far, spelling))
            reached = self._with_epsilons(following)
        if not reached:
            return usual
        best_end = max(reached, key=self._finals.__getitem__)
        return reached[best_end]

    def _with_epsilons(self, reached: dict[int, tuple[str, ...]]) -> dict[int, tuple[str, ...]]:
        """Add to `reached` every node that epsilon arcs lead to, and return it."""
        waiting = list(reached)
        while waiting:
            node = waiting.pop()
            for target, _ in self._arcs.get((node, ""), ()):
                if target not in reached:
                    reached[target] = reached[node]
                    waiting.append(target)
        return reached
