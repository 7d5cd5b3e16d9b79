"""How many states each whole word should have, from how long it lasts."""

from functools import partial

import numpy as np

from hmmdt.acoustic.hmms import FIRST_SELF_LOOP, AcousticModel
from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.features.dataset import Dataset
from hmmdt.search.viterbi import Segments, align
from hmmdt.support import limits
from hmmdt.support.arrays import Array, bounds_of
from hmmdt.support.errors import refuse
from hmmdt.support.workers import Workers

MEASURED = 0  # in place of a word's number of states: its duration decides
PROVISIONAL_STATES = 8  # enough to find where each word is
FEWEST_STATES = 3  # a beginning, a middle and an end
TOO_FAST = 0.02  # the share of examples that may have fewer frames than their word has states


def whole_word_lexicon(word_states: Array, silence_states: int) -> Lexicon:
    """Refused if it is over the limit."""
    if (total := word_states.sum() + silence_states) > limits.STATES:
        cause = f"gives {total:,} states in all; the limit is {limits.STATES:,}"
        raise refuse("ml.states", cause, "Use fewer states a word")
    return Lexicon.whole_words(word_states, silence_states)


def provisional_states(wanted: Array, data: Dataset) -> Array:
    """For each word, the states that are `wanted` or, for MEASURED, enough to measure it."""
    word_counts = np.array([max(len(words), 1) for words in data.transcripts])
    fastest = np.quantile(data.frame_counts / word_counts, TOO_FAST)
    return np.where(wanted == MEASURED, int(np.clip(fastest, 1, PROVISIONAL_STATES)), wanted)


def _segments(hmms: AcousticModel, chunk: Dataset) -> list[Segments]:
    return [align(hmms, part, batch).segments() for part, batch in chunk.batches()]


def measured_states(
    hmms: AcousticModel, data: Dataset, frames_per_state: float, workers: Workers
) -> Array:
    """For each word, a state for every few frames, but no more than its fast examples have."""
    found = workers.sum(partial(_segments, hmms), data.chunks())
    words = np.concatenate([segments.words for segments in found])
    durations = np.concatenate([segments.ends - segments.starts for segments in found])
    durations = durations[np.lexsort((durations, words))]
    bounds = bounds_of(np.bincount(words))
    counts = hmms.lexicon.word_minima(hmms.lexicon.state_counts)
    for word in np.unique(words):
        own = durations[bounds[word] : bounds[word + 1]]
        median, fast = own[len(own) // 2], own[int(len(own) * TOO_FAST)]
        wanted = round(min(median / frames_per_state, fast))
        counts[word] = np.clip(wanted, FEWEST_STATES, limits.STATES_PER_WORD)
    return counts


def stretch(hmms: AcousticModel, lexicon: Lexicon) -> AcousticModel:
    """The model under a lexicon with the same entries, but other numbers of states.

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
