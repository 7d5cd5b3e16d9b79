"""Choosing each whole word's number of states from its duration."""

from functools import partial

import numpy as np

from hmmdt.acoustic.hmms import FIRST_SELF_LOOP, AcousticModel
from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.features.dataset import Dataset
from hmmdt.search.viterbi import align
from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.errors import refuse
from hmmdt.support.workers import Workers

MEASURED = 0  # stands for a number of states that the word's duration is to decide
PROVISIONAL_STATES = 8  # states per word until then, which is enough to find where each word is
FEWEST_STATES = 3  # states per word: a beginning, a middle and an end
TOO_FAST = 0.02  # the share of examples that may have fewer frames than their word has states


def whole_word_lexicon(word_states: Array, silence_states: int) -> Lexicon:
    """Return a lexicon with these numbers of states. Raise InputError if they are too many."""
    if (total := word_states.sum() + silence_states) > limits.STATES:
        cause = f"gives {total:,} states in all; the limit is {limits.STATES:,}"
        raise refuse("ml.states", cause, "Use fewer states a word")
    return Lexicon.whole_words(word_states, silence_states)


def provisional_states(wanted: Array, data: Dataset) -> Array:
    """Return each word's `wanted` number of states or, for MEASURED, enough to measure it."""
    word_counts = np.array([max(len(words), 1) for words in data.transcripts])
    fastest = np.quantile(data.frame_counts / word_counts, TOO_FAST)
    return np.where(wanted == MEASURED, int(np.clip(fastest, 1, PROVISIONAL_STATES)), wanted)


def _durations(hmms: AcousticModel, chunk: Dataset) -> list[Array]:
    """Align a chunk, and return rows of (word, its frames, its share of its utterance's frames)."""
    rows = []
    for part, batch in chunk.batches():
        words, starts, ends = align(hmms, part, batch).segments()
        utterances = batch.bounds.searchsorted(starts, "right") - 1
        shares = (ends - starts) / np.bincount(utterances, ends - starts)[utterances]
        rows.append(
            np.column_stack([words, ends - starts, shares * batch.frame_counts[utterances]])
        )
    return rows


def measured_states(
    hmms: AcousticModel, data: Dataset, frames_per_state: float, workers: Workers
) -> Array:
    """Return each word's number of states, from its durations in the aligned `data`.

    A word gets one state for every `frames_per_state` frames of its median duration, but no more
    states than its shortest recordings have room for.
    """
    words, durations, room = np.vstack(workers.sum(partial(_durations, hmms), data.chunks())).T
    counts = hmms.lexicon.word_minima(hmms.lexicon.state_counts)
    for word in np.unique(words).astype(int):
        median = np.quantile(durations[words == word], 0.5, method="higher")
        least_room = np.quantile(room[words == word], TOO_FAST, method="lower")
        wanted = round(min(median / frames_per_state, least_room))
        counts[word] = np.clip(wanted, FEWEST_STATES, limits.STATES_PER_WORD)
    return counts


def stretch(hmms: AcousticModel, lexicon: Lexicon) -> AcousticModel:
    """Return the model under a lexicon with the same entries, but other numbers of states.

    Each new state copies the old one that is active at its time in the word.
    """
    sources = np.empty(len(lexicon.states), np.int64)
    for entry in np.arange(len(lexicon.words))[:, None]:
        old, new = hmms.lexicon.states_of(entry), lexicon.states_of(entry)
        old_ends = np.cumsum(1 / (1 - hmms.self_loops[old]))
        new_middles = (np.arange(len(new)) + 0.5) / len(new) * old_ends[-1]
        sources[new] = old if len(new) == len(old) else old[np.searchsorted(old_ends, new_middles)]
    self_loops = np.where(hmms.is_non_word[sources], hmms.self_loops[sources], FIRST_SELF_LOOP)
    return AcousticModel(hmms.mixtures.of_states(sources), self_loops, lexicon)
