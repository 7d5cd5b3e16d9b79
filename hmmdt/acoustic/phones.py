"""Phone models: which state says each part of each phone, between any two neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.corpus.pronunciations import Pronunciations, from_lexicon_text
from hmmdt.corpus.words import canonical
from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.errors import InputError, Problem, listing, refuse

NO_PHONE = -1  # for a state of silence or the background


@dataclass(frozen=True, eq=False)
class Phones:
    """All that it takes to build any word of a lexicon from a bank of states.

    Attributes
    ----------
    names
        Elsewhere a phone is its number in this list, and the next number is a word's edge.
    tying : (phones, parts, phones + 1, phones + 1)
        The state of each part of a phone, by its left and right neighbours: the decision trees'
        answers, tabulated. Two phones or two parts never share a state.
    text : (bytes,)
        The whole lexicon, in UTF-8. It is parsed only when a new word is needed.
    """

    names: tuple[str, ...]
    tying: Array
    text: Array

    @staticmethod
    def monophones(names: Sequence[str], parts: int, text: str) -> "Phones":
        """Neighbours make no difference."""
        states = np.arange(len(names) * parts, dtype=np.uint16).reshape(-1, parts, 1, 1)
        tying = np.tile(states, (1, 1, len(names) + 1, len(names) + 1))
        return Phones(tuple(names), tying, np.frombuffer(text.encode(), np.uint8))

    @cached_property
    def pronunciations(self) -> Pronunciations:
        """Of every word that it knows."""
        try:
            return from_lexicon_text(self.text.tobytes().decode())
        except ValueError:
            raise refuse("The model's lexicon", "is damaged", "Copy the model again") from None

    @property
    def parts(self) -> int:
        """The states in a row that make one phone."""
        return self.tying.shape[1]

    def roots(self, state_count: int) -> tuple[Array, Array]:
        """For each state, its phone or NO_PHONE, and which part of it it is."""
        phones, parts = np.full(state_count, NO_PHONE), np.zeros(state_count, int)
        phones[self.tying] = np.arange(len(self.names))[:, None, None, None]
        parts[self.tying] = np.arange(self.parts)[:, None, None]
        return phones, parts

    def _row(self, phones: list[int]) -> Array:
        """One pronunciation's states: each part of each phone, between its neighbours."""
        edge = len(self.names)
        left, right = [edge, *phones[:-1]], [*phones[1:], edge]
        states = self.tying[phones, :, left, right]  # (phones, parts)
        return states.ravel()

    def lexicon(
        self, words: Sequence[str], pronunciations: Pronunciations, non_words: Lexicon
    ) -> Lexicon:
        """An entry for each way to say each word, after the non-words of another lexicon.

        A pronunciation with a phone that has no model is left out.
        """
        numbers = {name: number for number, name in enumerate(self.names)}
        kept = np.flatnonzero(non_words.words < 0)
        entries = [
            (non_words.words[e[0]], non_words.states_of(e), non_words.log_weights[e[0]])
            for e in kept[:, None]
        ]
        problems = []
        for word, spelling in enumerate(words):
            ways = pronunciations[canonical(spelling)].pronunciations
            usable: dict[tuple[str, ...], float] = {}  # those that differed in stress are now one
            for phones, probability in ways:
                if self.can_say(phones):
                    usable[phones] = max(probability, usable.get(phones, 0))
            for phones, probability in usable.items():
                row = self._row([numbers[phone] for phone in phones])
                entries.append((word, row, np.log(probability / max(usable.values()))))
            if not usable:
                problems.append(self._unsayable(spelling, ways[0].phones if ways else ()))
        if problems:
            raise InputError(*problems)
        owners, rows, log_weights = zip(*entries, strict=True)
        counts = np.array([len(row) for row in rows])
        return Lexicon(
            np.array(owners), counts, np.concatenate(rows).astype(np.int64), np.array(log_weights)
        )

    def can_say(self, phones: Sequence[str]) -> bool:
        """Return whether all these phones were trained, and are few enough for one word."""
        return set(phones) <= set(self.names) and len(phones) * self.parts <= limits.STATES_PER_WORD

    def _unsayable(self, word: str, phones: Sequence[str]) -> Problem:
        if not phones:
            cause = "is silence or noise in the lexicon, but the model has it as a word"
            return Problem(f"The word '{word}'", cause, "Remove its line")
        if unknown := set(phones) - set(self.names):
            cause = f"has phones that were never trained: {listing(unknown)}"
            return Problem(f"The word '{word}'", cause, f"Spell it with {' '.join(self.names)}")
        cause = f"has {len(phones)} phones; the limit is {limits.STATES_PER_WORD // self.parts}"
        return Problem(f"The word '{word}'", cause, "Write it as several words")
