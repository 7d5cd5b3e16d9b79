"""Scenes for an open model, which learns from read sentences to hear whatever is typed.

People say a command on its own, slowly and between pauses, while a sentence runs its words
together. So these scenes cut words and phrases out of the sentences, and slow the single words.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hmmdt.grammar.automata import String
from hmmdt.training.scenes import variation
from hmmdt.training.scenes.composition import (
    AROUND_WORDS,
    PAUSE_FRAMES,
    WINDOW,
    Composer,
    Row,
)
from hmmdt.training.scenes.sources import Strip, Take

LONGEST_PHRASE, LONGEST_LIST = 10, 5  # words
# A word before a pause sounds more like a lone one, so it is this much likelier to be chosen.
PRE_PAUSE_WEIGHT = 3

Spoken = tuple[Row, String]


@dataclass(frozen=True, eq=False)
class AnyWordsComposer(Composer):
    """A maker of scenes whose words are all labelled with their phones. It adds no other talk."""

    def scene(self) -> tuple[Strip, String]:
        """Return a new scene, and the whole words in it."""
        take = self.studio.sources.takes[next(self.take_numbers)]
        row, words = self._one_of(KINDS)(self, take)
        return self._as_heard(row, take, variation.OF_ANY_PLACE), words

    def lone_word(self, take: Take) -> Spoken:
        """Return one word, said slowly."""
        word = self._any_word(take)
        spoken = self._in_new_voice(self._on_its_own(take, word))
        return self._one_of(AROUND_WORDS)(self, spoken), take.transcript[word : word + 1]

    def word_list(self, take: Take) -> Spoken:
        """Return a few words with pauses between them, as the digits of a number are said."""
        chosen = [self._any_word(take) for _ in range(self._between(2, LONGEST_LIST))]
        row = [self._pause(PAUSE_FRAMES)]
        for word in chosen:
            row += [self._on_its_own(take, word), self._pause(PAUSE_FRAMES)]
        return [self._in_new_voice(Strip.join(row))], tuple(take.transcript[n] for n in chosen)

    def phrase(self, take: Take) -> Spoken:
        """Return a few consecutive words, as they were said."""
        count = self._between(1, min(LONGEST_PHRASE, len(take.transcript)))
        first = self._between(0, len(take.transcript) - count)
        spoken = take.words_between(first, first + count, self._between(0, PAUSE_FRAMES))
        row = self._one_of(AROUND_WORDS)(self, self._in_new_voice(spoken))
        if self.rng.random() < 0.25:  # in steady noise, the segmenter finds no pause to cut at
            row = [self._pause(WINDOW), *row, self._pause(WINDOW)]
        return row, take.transcript[first : first + count]

    def excerpt(self, take: Take) -> Spoken:
        """Return a window that is cut anywhere, as a spotter cuts continuous speech."""
        middle = self._between(take.starts[0], take.ends[-1] - 1)
        start, stop = max(middle - WINDOW // 2, 0), middle + WINDOW // 2
        inside = np.flatnonzero((take.starts >= start) & (take.ends <= stop))
        spoken = self._in_new_voice(take.strip.at(slice(start, stop)))
        return [spoken], tuple(take.transcript[n] for n in inside)

    def noise(self, _: Take) -> Spoken:
        """Return a sound that is no speech."""
        return self._one_of({Composer.lone_knock: 0.5, Composer.ambience: 0.5})(self), ()

    def _any_word(self, take: Take) -> int:
        """Return a word's place. Words that were said slowly are likelier, as they are clearer."""
        states_so_far = np.cumsum(np.diff(take.strip.states, prepend=0) != 0)
        state_counts = states_so_far[take.ends - 1] - states_so_far[take.starts] + 1
        slowness = (take.ends - take.starts) / state_counts
        has_pause_after = np.append(take.starts[1:] > take.ends[:-1], True)
        weights = slowness**2 * np.where(has_pause_after, PRE_PAUSE_WEIGHT, 1)
        return int(self.rng.choice(len(weights), p=weights / weights.sum()))

    def _on_its_own(self, take: Take, word: int) -> Strip:
        spoken = take.words_between(word, word + 1, self._between(0, PAUSE_FRAMES // 2))
        return variation.varied(spoken, variation.OF_A_LONE_WORD, self.studio, self.rng)


# The kinds of scene, each with its probability.
KINDS: dict[Callable[[AnyWordsComposer, Take], Spoken], float] = {
    AnyWordsComposer.lone_word: 0.4,
    AnyWordsComposer.word_list: 0.08,
    AnyWordsComposer.phrase: 0.27,
    AnyWordsComposer.excerpt: 0.2,
    AnyWordsComposer.noise: 0.05,
}
