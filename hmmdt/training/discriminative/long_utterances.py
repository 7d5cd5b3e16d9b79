"""Cutting long utterances between their words, before any rivals are sought.

A criterion counts strings. The best rival of a hundred words disputes one of them and leaves the
rest untrained, and the search for it takes time that grows with the square of the length.
"""

from functools import partial

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.features.dataset import Dataset
from hmmdt.search.viterbi import align
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Workers

MOST_WORDS = 20  # words in the longest utterance that stays whole
PART_WORDS = 5  # words in each part of a longer one


def _part_edges(hmms: AcousticModel, utterance: Dataset) -> Array:
    """Return the first frame of each part, and then the end. Cuts fall midway between words."""
    _, starts, ends = align(hmms, utterance, utterance.batch()).segments()
    between_words = (ends[:-1] + starts[1:]) // 2
    cuts = between_words[PART_WORDS - 1 :: PART_WORDS]  # after each part's last word
    return np.r_[0, cuts, utterance.frame_counts]


def cut_long_utterances(hmms: AcousticModel, data: Dataset, workers: Workers) -> Dataset:
    """Return the short utterances, and then the parts of the long ones. All must be alignable."""
    is_long = np.array([len(words) > MOST_WORDS for words in data.transcripts])
    if not is_long.any():
        return data
    long_numbers = np.flatnonzero(is_long)
    utterances = [data[n : n + 1] for n in long_numbers]
    all_edges = list(workers.map(partial(_part_edges, hmms), utterances))
    part_counts = [len(edges) - 1 for edges in all_edges]
    cut = data[np.append(np.flatnonzero(~is_long), long_numbers.repeat(part_counts))]
    parts = cut.table[len(data) - len(long_numbers) :]  # so far, copies of the long utterances
    parts["start"] += np.concatenate([edges[:-1] for edges in all_edges])
    parts["frame_count"] = np.concatenate([np.diff(edges) for edges in all_edges])
    transcripts = data[is_long].transcripts
    part_words = (w[n : n + PART_WORDS] for w in transcripts for n in range(0, len(w), PART_WORDS))
    parts["words"] = np.fromiter(part_words, object)
    return cut
