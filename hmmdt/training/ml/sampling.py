"""Samples of the training data for early passes, which need few examples but need every word."""

from itertools import chain

import numpy as np

from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.features.dataset import Dataset
from hmmdt.support.arrays import Array, ranges, row_numbers

EXAMPLES_PER_GAUSSIAN = 20  # examples of each word, for each Gaussian in a state
FEWEST_EXAMPLES = 1000  # examples of all words together; a smaller sample would save no time


class Sampler:
    """A source of samples that hold enough examples of every word.

    It shuffles the utterances once and takes each word's first examples, so a larger sample
    contains every smaller one.
    """

    def __init__(self, data: Dataset, vocabulary_size: int, seed: int) -> None:
        self._word_count = vocabulary_size + 1  # an empty transcript counts as one more word
        order = np.random.default_rng(seed).permutation(len(data))
        transcripts = [words or (vocabulary_size,) for words in data.table["words"][order]]
        words = np.fromiter(chain.from_iterable(transcripts), np.int64)
        earlier_examples = np.empty_like(words)
        earlier_examples[np.argsort(words, kind="stable")] = ranges(0, np.bincount(words))
        utterances = order[row_numbers(np.array([len(words) for words in transcripts]))]
        # An utterance's rank is the fewest earlier examples that any of its words has.
        self._ranks = np.full(len(order), len(words))
        np.minimum.at(self._ranks, utterances, earlier_examples)

    def enough_for(self, gaussians: float) -> Array:
        """Return a mask of the utterances in a sample that suits this many Gaussians per state."""
        per_word = max(EXAMPLES_PER_GAUSSIAN * gaussians, FEWEST_EXAMPLES / self._word_count)
        return self._ranks < per_word


def transcript_visits(lexicon: Lexicon, data: Dataset) -> Array:
    """Return how often the transcripts visit each state. Silence counts once per utterance."""
    words = np.fromiter(chain.from_iterable(data.transcripts), np.int64)
    return lexicon.state_visits(np.bincount(words, minlength=lexicon.vocabulary_size), len(data))
