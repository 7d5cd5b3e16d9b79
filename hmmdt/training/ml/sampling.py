"""Samples of the training data for early passes, which need few examples but need every word."""

from itertools import chain

import numpy as np

from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.features.dataset import Dataset
from hmmdt.support.arrays import Array, ranges, row_numbers

EXAMPLES_PER_GAUSSIAN = 20  # of each word: all that an early pass needs
BACKGROUND_WORDS = 10  # the background has as many Gaussians as so many words
FEWEST_EXAMPLES = 1000  # of all words together; a smaller sample would save no time


class Sampler:
    """Takes each word's first examples in one shuffle, so that larger samples hold the smaller."""

    def __init__(self, data: Dataset, vocabulary_size: int, seed: int) -> None:
        self._kinds = vocabulary_size + 1  # an empty transcript counts as one more word
        order = np.random.default_rng(seed).permutation(len(data))
        transcripts = [words or (vocabulary_size,) for words in data.table["words"][order]]
        words = np.fromiter(chain.from_iterable(transcripts), np.int64)
        earlier_examples = np.empty_like(words)
        earlier_examples[np.argsort(words, kind="stable")] = ranges(0, np.bincount(words))
        utterances = order[row_numbers(np.array([len(words) for words in transcripts]))]
        # For each utterance, how many examples of its least served word come before it.
        self._turns = np.full(len(order), len(words))
        np.minimum.at(self._turns, utterances, earlier_examples)
        self._turns[~data.has_words] //= BACKGROUND_WORDS

    def enough_for(self, gaussians: float) -> Array:
        """Whether each utterance is in a sample that suits this many Gaussians a state."""
        return self._turns < max(EXAMPLES_PER_GAUSSIAN * gaussians, FEWEST_EXAMPLES / self._kinds)


def transcript_visits(lexicon: Lexicon, data: Dataset) -> Array:
    """How often the transcripts name each state. Silence counts once an utterance."""
    words = np.fromiter(chain.from_iterable(data.transcripts), np.int64)
    return lexicon.state_visits(np.bincount(words, minlength=lexicon.vocabulary_size), len(data))
