"""First models, from transcripts alone, and the number of states that each word should have."""

from dataclasses import replace

import numpy as np

from hmmdt import limits
from hmmdt.arrays import Array, bounds_of, ranges
from hmmdt.features.dataset import Dataset
from hmmdt.features.mfcc import LEVEL
from hmmdt.hmms import Hmms, single_gaussians
from hmmdt.parallel import Workers
from hmmdt.search import Cells
from hmmdt.settings import Ml
from hmmdt.statistics import Statistics
from hmmdt.training.baum_welch import align
from hmmdt.updates import grow, reestimate

PROVISIONAL_STATES = 8
FEWEST_STATES = 3
EARLY_SILENCE, FRAMES_PER_SILENCE = 8, 50  # Gaussians in a state, and frames for each
SPEECH_RANGE_DB = 35.0
LONGEST_GAP = 20  # frames of quiet that may still be inside a word


def _speech(levels: Array) -> Array:
    """A rough guess: frames well above the background, and the short gaps between them."""
    background = np.partition(levels, len(levels) // 10)[len(levels) // 10]
    loud = np.flatnonzero(levels >= max(0.65 * background, -SPEECH_RANGE_DB))
    gaps = np.diff(loud, append=loud[-1] + 1)
    return ranges(loud, np.where(gaps <= LONGEST_GAP, gaps, 1))


def _divide_evenly(hmms: Hmms, chunk: Dataset) -> Statistics:
    """Share each utterance's speech among its states, and give the rest to silence."""
    statistics, batch, rows = Statistics.empty(hmms), chunk.batch(), chunk.rows()
    silences = int(hmms.lengths[hmms.silence])
    states = hmms.word_bounds[hmms.silence] + np.arange(len(rows)) // 4 % max(silences, 1)
    for words, start, end in zip(chunk.transcripts, batch.bounds, batch.bounds[1:], strict=False):
        if words:
            speech = _speech(rows[start:end, LEVEL]) if silences else np.arange(end - start)
            chain = ranges(hmms.word_bounds[list(words)], hmms.lengths[list(words)])
            states[start + speech] = chain[np.arange(len(speech)) * len(chain) // len(speech)]
    statistics.add(hmms, batch.frames, Cells(np.arange(len(rows)), states, np.ones(len(rows))))
    return statistics


def flat_start(data: Dataset, lengths: Array, settings: Ml, workers: Workers) -> Hmms:
    blank = single_gaussians(lengths, np.zeros(1), np.ones(1), np.zeros(data.dims))
    statistics = workers.sum(_divide_evenly, blank, data.chunks())
    mean = statistics.first.sum(axis=0) / statistics.occupancy.sum()
    variance = statistics.second.sum(axis=0) / statistics.occupancy.sum() - mean**2
    variance = np.maximum(variance, max(1e-4 * np.median(variance), 1e-8))  # a constant feature
    flat = single_gaussians(lengths, mean, variance, settings.variance_floor * variance)
    statistics.visits = 0.3 * np.bincount(flat.word_of_state, statistics.occupancy, len(lengths))
    statistics.visits /= np.maximum(lengths, 1)
    visits, hmms = statistics.visits, reestimate(flat, statistics, variance_prior=30)
    hmms = grow_silence(hmms, statistics.occupancy, settings)
    for _ in range(3):
        statistics = workers.sum(_divide_evenly, hmms, data.chunks())
        hmms = reestimate(hmms, replace(statistics, visits=visits), variance_prior=30)
    return hmms


def grow_silence(hmms: Hmms, frames: Array, settings: Ml) -> Hmms:
    """Backgrounds differ. If silence cannot cover them all, the ends of words learn to."""
    most = np.where(
        hmms.word_of_state == hmms.silence, min(settings.silence_mixtures, EARLY_SILENCE), 1
    )
    return grow(hmms, np.minimum(most, frames // FRAMES_PER_SILENCE), np.random.default_rng(0))


def _durations(hmms: Hmms, chunk: Dataset) -> list[Array]:
    found = []
    for part, batch in chunk.batches(hmms.states):
        words, starts, ends = align(hmms, part, batch).segments(hmms.silence)
        found.append(np.stack([words, ends - starts]))
    return found


def measured_lengths(hmms: Hmms, data: Dataset, frames_per_state: float, workers: Workers) -> Array:
    """A state for every few frames of the word, but no more than its short examples have frames."""
    words, frames = np.hstack(workers.sum(_durations, hmms, data.chunks()))
    frames = frames[np.lexsort((frames, words))]
    bounds, lengths = bounds_of(np.bincount(words, minlength=hmms.silence)), hmms.lengths.copy()
    for word in np.unique(words):
        own = frames[bounds[word] : bounds[word + 1]]
        wanted = min(own[len(own) // 2] / frames_per_state, own[len(own) // 50])
        lengths[word] = np.clip(round(wanted), FEWEST_STATES, limits.STATES_PER_WORD)
    return lengths


def stretch(hmms: Hmms, lengths: Array) -> Hmms:
    """With new lengths: each state copies the old one at its time in the word."""
    sources = []
    for first, old, new in zip(hmms.word_bounds, hmms.lengths, lengths, strict=False):
        ends = np.cumsum(1 / (1 - hmms.stay[first : first + old]))
        times = (np.arange(new) + 0.5) / max(new, 1) * ends.max(initial=0)
        sources.append(first + (np.arange(new) if new == old else np.searchsorted(ends, times)))
    source = np.concatenate(sources)
    kept = ranges(hmms.state_bounds[source], hmms.sizes[source])
    gaussians = {
        name: getattr(hmms, name)[kept] for name in ("weights", "means", "variances", "families")
    }
    stay = np.where(hmms.word_of_state[source] == hmms.silence, hmms.stay[source], 0.7)
    return replace(hmms, lengths=lengths, sizes=hmms.sizes[source], stay=stay, **gaussians)
