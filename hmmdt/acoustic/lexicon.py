"""The lexicon: which rows of HMM states say each word, and which say nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers

NON_WORD = -2  # in place of a word's number: silence or background, which no transcript mentions


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Entries, each a word and a left-to-right row of states, sorted by word.

    A word may have several entries, and entries may share states. Those of NON_WORD come first.

    Attributes
    ----------
    words : (entries,)
    state_counts : (entries,)
    states : (sum of state_counts,)
        The entries' rows, end to end.
    log_weights : (entries,)
        What a path pays for choosing each.
    """

    words: Array
    state_counts: Array
    states: Array
    log_weights: Array

    @staticmethod
    def whole_words(word_states: Sequence[int] | Array, silence_states: int) -> "Lexicon":
        """The simplest lexicon: each word has this many states of its own, and then silence."""
        counts = np.asarray(word_states, np.int64)
        words, states = np.arange(len(counts)), np.arange(counts.sum())
        if silence_states:
            words = np.append(NON_WORD, words)
            counts = np.append(silence_states, counts)
            states = np.append(len(states) + np.arange(silence_states), states)
        return Lexicon(words, counts, states, np.zeros(len(words)))

    @property
    def vocabulary_size(self) -> int:
        """How many words there are."""
        return int(self.words[-1]) + 1

    @property
    def has_silence(self) -> bool:
        """Whether anything but words can be said."""
        return bool(self.words[0] == NON_WORD)

    @property
    def has_whole_words(self) -> bool:
        """Whether no two words share a state, so that each needs recordings of its own."""
        states = self.states_of(np.flatnonzero(self.words != NON_WORD))
        return len(np.unique(states)) == len(states)

    @cached_property
    def bounds(self) -> Array:
        """Entry e has states[bounds[e] : bounds[e + 1]]."""
        return bounds_of(self.state_counts)

    @cached_property
    def first_homophones(self) -> Array:
        """For each word, the first one that has just the same rows of states: as a rule itself."""
        rows: list[set[bytes]] = [set() for _ in range(self.vocabulary_size)]
        for word, row in zip(self.words, np.split(self.states, self.bounds[1:-1]), strict=True):
            if word != NON_WORD:
                rows[word].add(row.tobytes())
        first: dict[frozenset[bytes], int] = {}
        return np.array([first.setdefault(frozenset(own), n) for n, own in enumerate(rows)])

    def entries_of(self, words: Array) -> tuple[Array, Array]:
        """The first entry of each of these words, and how many it has."""
        firsts = np.searchsorted(self.words, words)
        return firsts, np.searchsorted(self.words, words, "right") - firsts

    def states_of(self, entries: Array) -> Array:
        """The rows of these entries, end to end."""
        return self.states[ranges(self.bounds[entries], self.state_counts[entries])]

    def without_state(self, state: int) -> "Lexicon":
        """Only the entries that do not begin with this state."""
        kept = np.flatnonzero(self.states[self.bounds[:-1]] != state)
        return Lexicon(
            self.words[kept], self.state_counts[kept], self.states_of(kept), self.log_weights[kept]
        )

    def spell(self, words: Sequence[int]) -> Array:
        """The states of a string, with each word by its first entry."""
        return self.states_of(np.searchsorted(self.words, words))

    def states_used_by(self, words: Sequence[int]) -> Array:
        """Every state in any entry of these words."""
        return self.states_of(np.flatnonzero(np.isin(self.words, words)))

    def entry_sums(self, state_values: Array) -> Array:
        """From a value for each state, the sum along each entry."""
        entries = row_numbers(self.state_counts)
        return np.bincount(entries, state_values[self.states], len(self.words))

    def word_minima(self, entry_values: Array) -> Array:
        """From a value for each entry, the least for each word."""
        firsts, _ = self.entries_of(np.arange(self.vocabulary_size))
        return np.minimum.reduceat(entry_values, firsts)

    def state_visits(self, word_counts: Array, non_word_count: float) -> Array:
        """How often each state is entered, if each entry of word w is said word_counts[w] times."""
        counts = np.where(self.words == NON_WORD, non_word_count, word_counts[self.words.clip(0)])
        return np.bincount(self.states, np.repeat(counts, self.state_counts))

    def fewest_frames(self, strings: Sequence[Sequence[int]]) -> Array:
        """The frames that each string needs: one for each state of its shortest path."""
        shortest = self.word_minima(self.state_counts).tolist()
        silence = self.state_counts[self.words == NON_WORD].astype(float).min(initial=np.inf)
        return np.array([sum(shortest[word] for word in words) or silence for words in strings])

    def most_slots(self, words: Sequence[int]) -> int:
        """An upper bound on the size of the graph of one string, with its pauses."""
        slots = np.bincount(self.words - NON_WORD, self.state_counts + 1)
        return int(slots[np.array(words, int) - NON_WORD].sum() + (len(words) + 1) * (slots[0] + 1))
