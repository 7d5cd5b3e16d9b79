"""The lexicon: the sequences of HMM states that make up each word, silence and the background."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers

# The word numbers of the two non-words, which no transcript mentions. Both are negative, so
# `word >= 0` tells a word from a non-word.
SILENCE = -3  # a pause, with any noises in it
BACKGROUND = -2  # other speech


@dataclass(frozen=True, eq=False)
class Lexicon:
    """A list of entries sorted by word. Each is a word and a left-to-right sequence of states.

    A word may have several entries, and entries may share states. The non-words come first.

    Attributes
    ----------
    words : (entries,)
        Each entry's word number, or SILENCE or BACKGROUND.
    state_counts : (entries,)
        The number of states in each entry.
    states : (sum of state_counts,)
        The states of all the entries, end to end.
    log_weights : (entries,)
        The log weight that a path adds to its score when it takes each entry.
    """

    words: Array
    state_counts: Array
    states: Array
    log_weights: Array

    @staticmethod
    def whole_words(word_states: Sequence[int] | Array, silence_states: int) -> "Lexicon":
        """Return a lexicon in which word w has word_states[w] states, and no state is shared.

        The states of silence, if it has any, are numbered after those of the words.
        """
        counts = np.asarray(word_states, np.int64)
        words, states = np.arange(len(counts)), np.arange(counts.sum())
        if silence_states:
            words = np.append(SILENCE, words)
            counts = np.append(silence_states, counts)
            states = np.append(len(states) + np.arange(silence_states), states)
        return Lexicon(words, counts, states, np.zeros(len(words)))

    @property
    def vocabulary_size(self) -> int:
        """The number of words, without the non-words."""
        return int(self.words.max(initial=-1)) + 1

    @property
    def non_words(self) -> Array:
        """The non-words that have an entry: SILENCE, BACKGROUND, both or neither."""
        return np.unique(self.words[self.words < 0])

    @cached_property
    def has_silence(self) -> bool:
        """Whether silence has an entry."""
        return SILENCE in self.non_words

    @cached_property
    def has_background(self) -> bool:
        """Whether the background has an entry."""
        return BACKGROUND in self.non_words

    @property
    def has_whole_words(self) -> bool:
        """Whether no two words share a state, so that each word must be recorded to be trained."""
        states = self.states_of(np.flatnonzero(self.words >= 0))
        return len(np.unique(states)) == len(states)

    @cached_property
    def bounds(self) -> Array:
        """The entries' offsets: entry e has states[bounds[e] : bounds[e + 1]]."""
        return bounds_of(self.state_counts)

    @cached_property
    def first_homophones(self) -> Array:
        """Each word's first homophone: the first word with the same entries, usually itself."""
        entry_states = np.split(self.states, self.bounds[1:-1])
        entries_by_word: list[set[bytes]] = [set() for _ in range(self.vocabulary_size)]
        for word, states in zip(self.words, entry_states, strict=True):
            if word >= 0:
                entries_by_word[word].add(states.tobytes())
        first_word_with: dict[frozenset[bytes], int] = {}
        homophones = [
            first_word_with.setdefault(frozenset(entries), word)
            for word, entries in enumerate(entries_by_word)
        ]
        return np.array(homophones)

    def entries_of(self, words: Array) -> tuple[Array, Array]:
        """Return the first entry of each of these words, and each word's number of entries."""
        firsts = np.searchsorted(self.words, words)
        return firsts, np.searchsorted(self.words, words, "right") - firsts

    def states_of(self, entries: Array) -> Array:
        """Return the states of these entries, end to end."""
        return self.states[ranges(self.bounds[entries], self.state_counts[entries])]

    def with_entry(self, word: int, states: Sequence[int]) -> "Lexicon":
        """Return the lexicon with one more entry for this word, made of these states."""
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
        """Return the states of a string of words, taking the first entry of each word."""
        return self.states_of(np.searchsorted(self.words, words))

    def states_used_by(self, words: Sequence[int] | Array) -> Array:
        """Return the states of every entry of these words. A state may occur more than once."""
        return self.states_of(np.flatnonzero(np.isin(self.words, words)))

    def entry_sums(self, state_values: Array) -> Array:
        """Return each entry's sum of `state_values`, which has a value for each state."""
        entries = row_numbers(self.state_counts)
        return np.bincount(entries, state_values[self.states], len(self.words))

    def word_minima(self, entry_values: Array) -> Array:
        """Return each word's minimum of `entry_values`, which has a value for each entry."""
        firsts, _ = self.entries_of(np.arange(self.vocabulary_size))
        return np.minimum.reduceat(entry_values, firsts)

    def state_visits(self, word_counts: Array, non_word_count: float) -> Array:
        """Return how often each state is entered, given how often each entry is said.

        Each entry of word w is said word_counts[w] times, and each non-word `non_word_count` times.
        """
        counts = np.where(self.words < 0, non_word_count, word_counts[self.words.clip(0)])
        return np.bincount(self.states, np.repeat(counts, self.state_counts))

    def fewest_frames(self, strings: Sequence[Sequence[int]]) -> Array:
        """Return the frames that each string needs: one for each state of its shortest path.

        An empty string needs the frames of the shortest non-word.
        """
        word_frames = self.word_minima(self.state_counts).tolist()
        pause_frames = self.state_counts[self.words < 0].astype(float).min(initial=np.inf)
        string_frames = [sum(word_frames[word] for word in words) for words in strings]
        return np.array([frames or pause_frames for frames in string_frames])
