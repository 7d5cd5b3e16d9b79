"""The dictionary of a phone model: the pronunciations of its lexicon, and guesses for the rest."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmmdt.corpus import numerals
from hmmdt.corpus.guesser import Guesser
from hmmdt.corpus.pronunciations import (
    Entry,
    Pronunciation,
    Pronunciations,
    from_lexicon_text,
    lexicon_text,
)
from hmmdt.corpus.words import canonical, readings
from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.errors import InputError, Problem, refuse

# The pieces of a compound such as "wi-fi" or "mp3": numerals, and letters between punctuation.
_PARTS = re.compile(r'[0-9]+(?:[.,][0-9]+)*(?:(?:st|nd|rd|th)\b)?|[^-0-9_./,;:!?()"“”–—…]+')
_REMEDY = "Write it as it is said, or give its phones in a lexicon"


class _Lines:
    """A lexicon's text, in which a word is found by bisection. Parsing it all takes a second."""

    def __init__(self, text: Array) -> None:
        self._text = text.tobytes()
        self._starts = np.append(0, np.flatnonzero(text == ord("\n")) + 1)
        self._found: dict[str, Entry | None] = {}

    def _word_on(self, line: int) -> str:
        start = self._starts[line]
        return canonical(self._text[start : self._text.index(b" ", start)].decode())

    def find(self, word: str) -> Entry | None:
        """Return the entry of a word, given its canonical form, if it has one."""
        if word not in self._found:
            lines = range(len(self._starts) - 1)
            first = end = bisect_left(lines, word, key=self._word_on)
            while end in lines and self._word_on(end) == word:
                end += 1
            text = self._text[self._starts[first] : self._starts[end]].decode()
            self._found[word] = from_lexicon_text(text).get(word)
        return self._found[word]


def _without_accents(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The pronunciations of words, whatever their letter case.

    Attributes
    ----------
    text : (bytes,)
        The lexicon that the model was trained with, as `lexicon_text` writes it, in UTF-8.
    guesser
        The letter-to-phone model of that lexicon. If there is none, it is learnt on first use.
    added
        Entries that were given or guessed later, in the same form. They replace those of `text`.
    guessed
        The canonical forms of the added words that were guessed.
    """

    text: Array
    guesser: Guesser | None = None
    added: str = ""
    guessed: tuple[str, ...] = ()

    @staticmethod
    def of(lexicon: Pronunciations) -> "Dictionary":
        """Return the dictionary of a lexicon, with its guesser."""
        text = np.frombuffer(lexicon_text(lexicon).encode(), np.uint8)
        return Dictionary(text, Guesser.learn(lexicon))

    @cached_property
    def _lines(self) -> _Lines:
        return _Lines(self.text)

    @cached_property
    def _added(self) -> Pronunciations:
        return from_lexicon_text(self.added)

    @cached_property
    def _guesser(self) -> Guesser:
        if self.guesser:
            return self.guesser
        return Guesser.learn(from_lexicon_text(self.text.tobytes().decode(errors="replace")))

    def get(self, word: str) -> Entry | None:
        """Return a word's entry, or None if it has none."""
        try:
            return self._added.get(canonical(word)) or self._lines.find(canonical(word))
        except ValueError:
            raise refuse("The model's lexicon", "is damaged", "Copy the model again") from None

    def __contains__(self, word: str) -> bool:
        return self.get(word) is not None

    def pronunciations(self, word: str) -> list[Pronunciation]:
        """Return the ways to say a word. An unknown word has none, and nor has a marker."""
        entry = self.get(word)
        return entry.pronunciations if entry else []

    def lines(self, words: Iterable[str]) -> str:
        """Return the pronunciations of these words as the lines of a lexicon file."""
        return "".join(
            f"{word} {' '.join(phones)}\n"
            for word in words
            for phones in dict.fromkeys(variant.phones for variant in self.pronunciations(word))
        )

    def words_in(self, text: str) -> tuple[str, ...]:
        """Return the words of a text, each with as much of its punctuation as the lexicon has.

        For example, l' and a.m. keep their punctuation if the lexicon lists them so. A numeral
        that it lacks becomes its English words, if it has those. Markers of silence or noise are
        left out, since a pause may come between any two words.
        """
        words: list[str] = []
        for token in text.split():
            *punctuated, bare = readings(token)
            word = next((form for form in punctuated if form in self), bare)
            if word and word not in self:
                words += self._number_words(word) or [word]
            elif self.pronunciations(word):
                words.append(word)
        return tuple(words)

    def with_entries(self, entries: Pronunciations) -> "Dictionary":
        """Return the dictionary with these entries, in place of any that their words had."""
        guessed = tuple(word for word in self.guessed if word not in entries)
        changed = replace(self, added=lexicon_text(self._added | entries), guessed=guessed)
        vars(changed)["_lines"] = self._lines  # fill the cache, since the text is the same
        return changed

    def with_guesses(self, places: Mapping[str, str]) -> "Dictionary":
        """Return the dictionary with a guess for each of some words that it lacks.

        `places` says where each word was written. Raise InputError with every word that cannot be
        guessed, such as one in another script.
        """
        guesses: Pronunciations = {}
        problems = []
        for word, place in places.items():
            if word in self or canonical(word) in guesses:
                continue
            if phones := self.guess(canonical(word)):
                guesses[canonical(word)] = Entry(word, [Pronunciation(phones)])
            else:
                cause = f"the lexicon lacks '{word}', and its pronunciation cannot be guessed"
                problems.append(Problem(place, cause, _REMEDY))

        if problems:
            raise InputError(*problems)
        if not guesses:
            return self
        return replace(self.with_entries(guesses), guessed=(*self.guessed, *sorted(guesses)))

    def _number_words(self, token: str) -> tuple[str, ...]:
        """Return the English words for a numeral, or none unless the lexicon has them all."""
        words = numerals.in_words(token)
        return words if all(map(self.pronunciations, words)) else ()

    def guess(self, word: str) -> tuple[str, ...]:
        """Return the phones of a canonical word: those of its parts, or none if a part has none."""
        if len(word) > limits.GUESSED_LETTERS:
            return ()
        parts = [
            said for part in _PARTS.findall(word) for said in self._number_words(part) or [part]
        ]
        # Without English words for the digits, they count as letters, like the tone in "ma3".
        if any(part[0].isdecimal() for part in parts):
            parts = [word] if any(map(str.isalpha, word)) else []
        phones = [self._guess_part(part) for part in parts]
        return sum(phones, ()) if all(phones) else ()

    def _guess_part(self, part: str) -> tuple[str, ...]:
        for letters in (part, _without_accents(part)):
            if variants := self.pronunciations(letters):
                return variants[0].phones
            if all(map(self._guesser.knows, letters)):
                return self._guesser.guess(letters)
        return ()
