"""Phone models: the HMM state for each part of each phone, between any two neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.errors import InputError, Problem, listing

NO_PHONE = -1  # the phone number of a state of silence or the background

Triphone = tuple[int, int, int]  # a phone, its left neighbour and its right one


@dataclass(frozen=True, eq=False)
class Phones:
    """The phones, their tied states and the pronunciations, from which any word can be built.

    Attributes
    ----------
    names
        The phones' names. Elsewhere a phone is its number in this list, and the number after the
        last stands for the edge of a word.
    tying : (phones, parts, phones + 1, phones + 1)
        The state of each part of a phone, given its left and right neighbours. It tabulates the
        decision trees' answers. Two phones or two parts never share a state.
    dictionary
        The pronunciations of all words, and not only of those in use.
    """

    names: tuple[str, ...]
    tying: Array
    dictionary: Dictionary

    @staticmethod
    def monophones(names: Sequence[str], parts: int, dictionary: Dictionary) -> "Phones":
        """Return phones of `parts` states each, which do not depend on their neighbours."""
        states = np.arange(len(names) * parts, dtype=np.uint16).reshape(-1, parts, 1, 1)
        tying = np.tile(states, (1, 1, len(names) + 1, len(names) + 1))
        return Phones(tuple(names), tying, dictionary)

    @property
    def parts(self) -> int:
        """The number of states in one phone."""
        return self.tying.shape[1]

    def roots(self, state_count: int) -> tuple[Array, Array]:
        """Return each state's phone (or NO_PHONE), and which part of that phone the state is."""
        phones, parts = np.full(state_count, NO_PHONE), np.zeros(state_count, int)
        phones[self.tying] = np.arange(len(self.names))[:, None, None, None]
        parts[self.tying] = np.arange(self.parts)[:, None, None]
        return phones, parts

    def _triphones(self, names: Sequence[str]) -> list[Triphone]:
        phones, edge = [self.names.index(name) for name in names], len(self.names)
        return list(zip(phones, [edge, *phones[:-1]], [*phones[1:], edge], strict=True))

    def triphones_of(self, word: str) -> list[Triphone]:
        """Return the triphones of all the ways in which a word can be said."""
        variants = (variant.phones for variant in self.dictionary.pronunciations(word))
        return [
            each for names in variants if self.can_say(names) for each in self._triphones(names)
        ]

    def _pronunciation_states(self, names: Sequence[str]) -> Array:
        """Return one pronunciation's states: each part of each phone, between its neighbours."""
        centres, left, right = zip(*self._triphones(names), strict=True)
        states = self.tying[centres, :, left, right]  # (phones, parts)
        return states.ravel()

    def lexicon(self, words: Sequence[str], non_words: Lexicon) -> Lexicon:
        """Return a lexicon with an entry for each pronunciation of each of these words.

        The entries of silence and the background are copied from `non_words`. A pronunciation that
        `can_say` rejects is left out. Raise InputError if that leaves a word with none.
        """
        entries = []
        for entry in np.flatnonzero(non_words.words < 0):
            states = non_words.states_of(np.array([entry]))
            entries.append((non_words.words[entry], states, non_words.log_weights[entry]))
        problems = []
        for word, spelling in enumerate(words):
            variants = self.dictionary.pronunciations(spelling)
            # Variants that differed only in stress have the same phones, so keep the likeliest.
            usable: dict[tuple[str, ...], float] = {}
            for phones, probability in variants:
                if self.can_say(phones):
                    usable[phones] = max(probability, usable.get(phones, 0))
            for phones, probability in usable.items():
                states = self._pronunciation_states(phones)
                entries.append((word, states, np.log(probability / max(usable.values()))))
            if not usable:
                first_phones = variants[0].phones if variants else ()
                problems.append(self._pronunciation_problem(spelling, first_phones))
        if problems:
            raise InputError(*problems)
        entry_words, entry_states, log_weights = zip(*entries, strict=True)
        counts = np.array([len(states) for states in entry_states])
        all_states = np.concatenate(entry_states).astype(np.int64)
        return Lexicon(np.array(entry_words), counts, all_states, np.array(log_weights))

    def can_say(self, phones: Sequence[str]) -> bool:
        """Return whether all these phones were trained, and are few enough for one word."""
        return set(phones) <= set(self.names) and len(phones) * self.parts <= limits.STATES_PER_WORD

    def _pronunciation_problem(self, word: str, phones: Sequence[str]) -> Problem:
        """Return the problem that explains why this pronunciation of a word cannot be built."""
        if not phones:
            cause = "is silence or noise in the lexicon, but the model has it as a word"
            return Problem(f"The word '{word}'", cause, "Remove its line")
        if unknown := set(phones) - set(self.names):
            cause = f"has phones that were never trained: {listing(unknown)}"
            return Problem(f"The word '{word}'", cause, f"Spell it with {' '.join(self.names)}")
        cause = f"has {len(phones)} phones; the limit is {limits.STATES_PER_WORD // self.parts}"
        return Problem(f"The word '{word}'", cause, "Write it as several words")
