"""The lexicon: which rows of HMM states say each word, and which say nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers

# The two entries that no transcript mentions have these in place of a word's number. Both are
# negative, so `word >= 0` tells a word from a non-word.
SILENCE = -3
BACKGROUND = -2  # any sound that is neither a word nor silence: noises, and other speech


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Entries, each a word and a left-to-right row of states, sorted by word.

    A word may have several entries, and entries may share states. The non-words come first.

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
            words = np.append(SILENCE, words)
            counts = np.append(silence_states, counts)
            states = np.append(len(states) + np.arange(silence_states), states)
        return Lexicon(words, counts, states, np.zeros(len(words)))

    @property
    def vocabulary_size(self) -> int:
        """How many words there are."""
        return int(self.words[-1]) + 1

    @property
    def non_words(self) -> Array:
        """Those of SILENCE and BACKGROUND that it has."""
        return np.unique(self.words[self.words < 0])

    @cached_property
    def has_silence(self) -> bool:
        """Whether it has a model of silence."""
        return SILENCE in self.non_words

    @cached_property
    def has_background(self) -> bool:
        """Whether it has a model of other sounds."""
        return BACKGROUND in self.non_words

    @property
    def has_whole_words(self) -> bool:
        """Whether no two words share a state, so that each needs recordings of its own."""
        states = self.states_of(np.flatnonzero(self.words >= 0))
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
            if word >= 0:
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

    def with_entry(self, word: int, states: Sequence[int]) -> "Lexicon":
        """Return the lexicon with one more entry."""
        place = int(np.searchsorted(self.words, word, "right"))
        return Lexicon(
            words=np.insert(self.words, place, word),
            state_counts=np.insert(self.state_counts, place, len(states)),
            states=np.insert(self.states, self.bounds[place], states),
            log_weights=np.insert(self.log_weights, place, 0),
        )

    def without(self, word: int) -> "Lexicon":
        """Return the lexicon without this word's entries."""
        kept = np.flatnonzero(self.words != word)
        return Lexicon(
            self.words[kept], self.state_counts[kept], self.states_of(kept), self.log_weights[kept]
        )

    def spell(self, words: Sequence[int]) -> Array:
        """The states of a string, with each word by its first entry."""
        return self.states_of(np.searchsorted(self.words, words))

    def states_used_by(self, words: Sequence[int] | Array) -> Array:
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
        counts = np.where(self.words < 0, non_word_count, word_counts[self.words.clip(0)])
        return np.bincount(self.states, np.repeat(counts, self.state_counts))

    def fewest_frames(self, strings: Sequence[Sequence[int]]) -> Array:
        """The frames that each string needs: one for each state of its shortest path."""
        shortest = self.word_minima(self.state_counts).tolist()
        silence = self.state_counts[self.words < 0].astype(float).min(initial=np.inf)
        return np.array([sum(shortest[word] for word in words) or silence for words in strings])
