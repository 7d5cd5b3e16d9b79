"""Composing one scene: words, other speech, knocks and pauses in a row. Lengths are in frames."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE
from hmmdt.features.cepstra import HOP
from hmmdt.features.segmenter import LONGEST_SEGMENT, SPOTTING_SEGMENT
from hmmdt.grammar.automata import String
from hmmdt.search.operating_point import SHORT_PAUSE
from hmmdt.support.arrays import Array
from hmmdt.training.scenes import variation
from hmmdt.training.scenes.sources import Strip, Take
from hmmdt.training.scenes.variation import Generator, Studio

WINDOW = round(SPOTTING_SEGMENT / HOP)  # what the front end sees of continuous sound at a time
PAUSE_FRAMES = round(SHORT_PAUSE / HOP)  # the most quiet that the segmenter leaves around a sound

Row = list[Strip]
Option = TypeVar("Option", bound=Callable[..., object])


@dataclass(frozen=True, eq=False)
class Composer:
    """A maker of random scenes.

    Attributes
    ----------
    talk_share
        The share of the scenes that have no words. Of the others, the same share have their words
        among other speech. With 0, no scene has any other speech.
    may_split
        Whether a scene may hold only some consecutive words of a transcript.
    take_numbers
        The recordings whose words the next scenes are to hold.
    """

    studio: Studio
    talk_share: float
    may_split: bool
    take_numbers: Iterator[int]
    rng: Generator

    def scene(self) -> tuple[Strip, String]:
        """Return a new scene, and the words in it."""
        rng = self.rng
        words: String = ()
        if rng.random() < self.talk_share:
            take = self._any_take()
            row = self._one_of(WITHOUT_WORDS)(self)
        else:
            take = self.studio.sources.takes[next(self.take_numbers)]
            if rng.random() < self.talk_share:
                spoken, words = self._words(take, margin=self._between(2, 6))
                row = self.among_talk(spoken)
            else:
                spoken, words = self._words(take, margin=self._between(10, PAUSE_FRAMES + 10))
                row = self._one_of(AROUND_WORDS)(self, spoken)
        return self._as_heard(row, take, variation.OF_A_SCENE), words

    def as_recorded(self, spoken: Strip) -> Row:
        """Return the words with only their own pauses."""
        return [spoken]

    def between_pauses(self, spoken: Strip) -> Row:
        """Return the words with longer pauses around them."""
        return [self._pause(PAUSE_FRAMES), spoken, self._pause(PAUSE_FRAMES)]

    def beside_a_knock(self, spoken: Strip) -> Row:
        """Return the words with a knock or a beep before or after them."""
        return [spoken, self._pause(PAUSE_FRAMES), self._knock()][:: self.rng.choice([1, -1])]

    def cut_off(self, spoken: Strip) -> Row:
        """Return the words as a recording has them that began too late or stopped too soon."""
        in_words = np.flatnonzero(spoken.words >= 0)
        lost = self._between(0, min(len(in_words) // 3, PAUSE_FRAMES // 2))
        if self.rng.random() < 0.4:
            return [spoken.at(slice(in_words[lost], None))]
        return [spoken.at(slice(in_words[-1 - lost] + 1))]

    def among_talk(self, spoken: Strip) -> Row:
        """Return the words with other speech before them, after them or both, to fill a window."""
        room = max(WINDOW - len(spoken.words), 2 * PAUSE_FRAMES)
        before = round(room * self.rng.uniform(0.25, 0.75))
        sides = [
            [self._pause(PAUSE_FRAMES // 2), self._talk(size)] for size in (before, room - before)
        ]
        if self.rng.random() < 0.4:
            sides[self._between(0, 1)] = [self._pause(PAUSE_FRAMES)]
        return [*sides[0][::-1], spoken, *sides[1]]

    def continuous_talk(self) -> Row:
        """Return a whole window of other speech."""
        return [self._talk(WINDOW)]

    def brief_talk(self) -> Row:
        """Return a short stretch of other speech between pauses, as another word would be."""
        return self.between_pauses(self._talk(self._between(PAUSE_FRAMES, WINDOW - PAUSE_FRAMES)))

    def lone_knock(self) -> Row:
        """Return a knock or a beep between pauses."""
        return self.between_pauses(self._knock())

    def ambience(self) -> Row:
        """Return a synthetic noise that goes on."""
        ambiences = self.studio.sources.ambiences
        ambience = ambiences[self.rng.integers(len(ambiences))]
        return [Strip.without_words(ambience[: self._between(PAUSE_FRAMES, WINDOW)], SILENCE)]

    def recorded_pause(self) -> Row:
        """Return the pause at one end of a recording, whose breaths the front end will amplify."""
        take = self._any_take()
        end = slice(take.starts[0]) if self.rng.random() < 0.5 else slice(take.ends[-1], None)
        pause = take.strip.at(end).at(slice(WINDOW))
        return (
            [self._in_new_voice(pause)]
            if len(pause.words) > PAUSE_FRAMES // 2
            else self.continuous_talk()
        )

    def _as_heard(self, row: Row, take: Take, changes: variation.Changes) -> Strip:
        """Return the row in some room, with the bandwidth and the level of a real recording."""
        strip = variation.varied(Strip.join(row), changes, self.studio, self.rng)
        strip = variation.low_pass(strip, self.studio, take.sample_rate / 2)
        return strip.at_level(10 * math.log10(take.strip.energies.sum(axis=1).max()))

    def _between(self, least: int, most: int) -> int:
        return int(self.rng.integers(least, most + 1))

    def _one_of(self, options: dict[Option, float]) -> Option:
        return list(options)[self.rng.choice(len(options), p=list(options.values()))]

    def _any_take(self) -> Take:
        takes = self.studio.sources.takes
        return takes[self.rng.integers(len(takes))]

    def _in_new_voice(self, strip: Strip, decibels: float = 0.0) -> Strip:
        """Return the strip in a new voice, at this level."""
        voiced = variation.varied(strip, variation.OF_A_VOICE, self.studio, self.rng)
        return voiced.at_level(decibels)

    def _pause(self, longest: int) -> Strip:
        """Return a pause of random length. The scene's noise will fill it."""
        shape = self._between(0, longest), len(self.studio.band_hertz)
        return Strip.without_words(np.zeros(shape, np.float32), SILENCE)

    def _knock(self) -> Strip:
        knocks = self.studio.sources.knocks
        knock = Strip.without_words(knocks[self.rng.integers(len(knocks))], SILENCE)
        return knock.at_level(self.rng.uniform(-25, 10))

    def _words(self, take: Take, margin: int) -> tuple[Strip, String]:
        """Return the take's words in a new voice, with up to `margin` frames of its own pauses.

        Where the grammar allows it, they are often just a run of its words.
        """
        first, end = 0, len(take.transcript)
        is_long = len(take.strip.words) * HOP > LONGEST_SEGMENT
        if self.may_split and (is_long or self.rng.random() < 0.25):
            first = self._between(0, end - 1)
            fitting = int(take.ends.searchsorted(take.starts[first] + LONGEST_SEGMENT / HOP))
            end = self._between(first + 1, max(fitting, first + 1))
        spoken = take.words_between(first, end, margin)
        return self._in_new_voice(spoken), take.transcript[first:end]

    def _talk(self, size: int) -> Strip:
        """Return about `size` frames of other speech: mostly the user's, if there is any."""
        rng, sources = self.rng, self.studio.sources
        # A few seconds of talk would be learnt by heart, so babble makes up for them.
        if rng.random() < 0.85 * sources.talk_seconds / (sources.talk_seconds + 30):
            talk = sources.any_talk(rng)
            start = self._between(0, max(len(talk.words) - size, 0))
            talk = talk.at(slice(start, start + size))
        else:
            talk = self._babble(size)
        return self._in_new_voice(talk, rng.uniform(-8, 3))

    def _babble(self, size: int) -> Strip:
        """Return speech without words: short fragments of the words, and longer ones backwards."""
        rng, take = self.rng, self._any_take()
        fragments: list[Array] = []
        while sum(len(fragment) for fragment in fragments) < size:
            if rng.random() < 0.3:
                take = self._any_take()
            word = rng.integers(len(take.transcript))
            energies = take.strip.energies[take.starts[word] : take.ends[word]]
            direction, largest_share = (-1, 0.7) if rng.random() < 0.5 else (1, 0.35)
            length = max(round(len(energies) * largest_share * rng.uniform(0.4, 1)), 1)
            start = self._between(0, len(energies) - length)
            fragments.append(energies[start : start + length][::direction])
        return Strip.without_words(np.concatenate(fragments)[:size], BACKGROUND)


# The kinds of scene, each with its probability: for words on their own, and for no words.
AROUND_WORDS: dict[Callable[[Composer, Strip], Row], float] = {
    Composer.as_recorded: 0.5,
    Composer.between_pauses: 0.25,
    Composer.beside_a_knock: 0.15,
    Composer.cut_off: 0.1,
}
WITHOUT_WORDS: dict[Callable[[Composer], Row], float] = {
    Composer.continuous_talk: 0.45,
    Composer.brief_talk: 0.15,
    Composer.recorded_pause: 0.25,
    Composer.lone_knock: 0.07,
    Composer.ambience: 0.08,
}
