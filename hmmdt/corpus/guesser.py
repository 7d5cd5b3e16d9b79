"""Guessing a word's phones from its letters, with a joint-sequence model of a lexicon.

The lexicon's words are written as graphones, and an n-gram model of those says how likely any
sequence of them is. The guess is the most likely sequence that has the word's letters. See Bisani
and Ney (2008), "Joint-sequence models for grapheme-to-phoneme conversion".
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from hmmdt.corpus.graphones import Graphone, align_letters
from hmmdt.corpus.pronunciations import Pronunciations
from hmmdt.support import limits
from hmmdt.support.arrays import Array, bounds_of

ORDER = 7  # the graphones in an n-gram
DISCOUNT = 0.75  # subtracted from each n-gram's count, and left to the shorter n-grams
BEAM = 20  # the sequences that the search keeps after each letter
BOUNDARY = 0  # the graphone before and after a word


class _Counts(NamedTuple):
    """The n-grams of one length, sorted, and the sum of the counts before each one.

    An n-gram is packed into one integer in base G, where G is the number of graphones. So the
    n-grams that share a history lie side by side.
    """

    ngrams: Array
    sums: Array

    def between(self, lowest: Array, beyond: Array) -> tuple[Array, Array]:
        """Return how many different n-grams lie in each of these ranges, and their total count."""
        first, end = self.ngrams.searchsorted(lowest), self.ngrams.searchsorted(beyond)
        return end - first, self.sums[end] - self.sums[first]


@dataclass(frozen=True, eq=False)
class Guesser:
    """A model of how a lexicon's words are said.

    Attributes
    ----------
    graphones
        Each letter with each run of phones that it may stand for.
    text
        The lexicon's words, each written backwards in graphone numbers, with BOUNDARY around each.
        The n-grams would take far more room, and are quick to count again.
    """

    graphones: tuple[Graphone, ...]
    text: Array

    @staticmethod
    def learn(lexicon: Pronunciations) -> "Guesser":
        """Return the model of this lexicon."""
        words = [
            (word[::-1], phones[::-1])  # a word's ending tells most about how the rest is said
            for word, entry in lexicon.items()
            for phones in dict.fromkeys(variant.phones for variant in entry.pronunciations)
            if 0 < len(word) <= limits.GUESSED_LETTERS
        ]
        if not words:
            return Guesser((Graphone("", ()),), np.zeros(1, np.uint32))
        graphones, text = align_letters(words)
        return Guesser(tuple(graphones), text)

    @cached_property
    def _graphones_by_letter(self) -> dict[str, list[int]]:
        by_letter: dict[str, list[int]] = {}
        for number, graphone in enumerate(self.graphones):
            by_letter.setdefault(graphone.letter, []).append(number)
        return by_letter

    def knows(self, letter: str) -> bool:
        """Return whether the lexicon had this letter."""
        return letter in self._graphones_by_letter

    @cached_property
    def _counts(self) -> list[_Counts]:
        """The counts of the n-grams of each length, from 1 up.

        As Kneser and Ney do, a shorter n-gram counts the different graphones that it follows.
        """
        base, text = len(self.graphones), self.text.astype(np.int64)
        order = min(ORDER, int(62 / math.log2(base + 1)))  # so that an n-gram fits in 64 bits
        ngrams, is_in_word = text.copy(), np.ones(len(text), bool)
        for distance in range(1, order):
            earlier = np.roll(text, distance)
            is_in_word &= earlier != BOUNDARY
            ngrams += earlier * is_in_word * base**distance

        tables = []
        for length in range(order, 0, -1):
            ngrams, counts = np.unique(ngrams % base**length, return_counts=True)
            tables.append(_Counts(ngrams, bounds_of(counts)))
        return tables[::-1]

    def _log_probabilities(self, ngrams: Array) -> Array:
        """Return log P(g | h) for each n-gram of a history h and a graphone g.

            P(g | h) = (max(c(h g) - D, 0) + D n(h) P(g | h without its first)) / c(h)

        Here c is a count, D is the discount, and n(h) is how many different graphones follow h.
        """
        base = len(self.graphones)
        probabilities = np.full(ngrams.shape, 1 / base)
        for length, table in enumerate(self._counts, 1):
            ngram = ngrams % base**length
            history = ngram - ngram % base
            _, count = table.between(ngram, ngram + 1)
            followers, total = table.between(history, history + base)
            mass = np.maximum(count - DISCOUNT, 0) + DISCOUNT * followers * probabilities
            probabilities = np.where(total > 0, mass / np.maximum(total, 1), probabilities)
        return np.log(probabilities)

    @lru_cache(maxsize=65536)  # noqa: B019, since a process has few guessers
    def guess(self, word: str) -> tuple[str, ...]:
        """Return the most likely phones of a word whose letters it knows, by beam search."""
        base, order = len(self.graphones), len(self._counts)
        histories, scores = np.array([BOUNDARY]), np.zeros(1)
        spoken: list[tuple[str, ...]] = [()]
        for letter in [*word[::-1], ""]:  # the last graphone is the boundary
            choices = self._graphones_by_letter[letter]
            recent = histories % base ** (order - 1)  # without the oldest graphone
            ngrams = recent[:, None] * base + choices  # (sequences, choices)
            totals = scores[:, None] + self._log_probabilities(ngrams)
            best = np.argsort(-totals, axis=None, kind="stable")[:BEAM]
            histories, scores = ngrams.flat[best], totals.flat[best]
            spoken = [
                spoken[before] + self.graphones[choices[choice]].phones
                for before, choice in zip(*np.divmod(best, len(choices)), strict=True)
            ]
        return next(filter(None, spoken), ())[::-1]
