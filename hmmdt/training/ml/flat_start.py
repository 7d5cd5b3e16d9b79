"""First models, from transcripts alone: each utterance's speech is shared evenly by its states."""

from functools import partial

import numpy as np

from hmmdt.acoustic.hmms import FIRST_SELF_LOOP, AcousticModel
from hmmdt.acoustic.lexicon import SILENCE, Lexicon
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.statistics import Statistics
from hmmdt.features.dataset import Dataset
from hmmdt.settings import Ml
from hmmdt.support.arrays import Array, ranges
from hmmdt.support.workers import Workers
from hmmdt.training.ml.baum_welch import reestimate
from hmmdt.training.ml.lda import Aligned, aligned_statistics
from hmmdt.training.ml.splitting import grow_silence

EARLY_VARIANCE_PRIOR = 30  # frames; keeps a word with one example from locking on to its first fit
SPEECH_RANGE_DB = 35.0  # dB below the loudest frame that may be speech, such as weak consonants
SPEECH_SHARE = 0.65  # speech's share of the dB range from the loudest frame down to the background
PAUSE_SHARE = 0.1  # the share of an utterance taken as silence at each end, if levels are unknown
LONGEST_GAP = 20  # frames of quiet that may still be inside a word
SILENCE_RUN = 4  # consecutive frames that go to each silence state in turn
SILENCE_PASSES = 3  # re-estimations, in which silence's new Gaussians settle on different noises


def speech_frames(levels: Array) -> Array:
    """Return the frames that are probably speech, given each frame's level in dB.

    They are the frames well above the background, and the short gaps between them.
    """
    if not levels.any():  # all zeros means that the levels are unknown
        pause = int(PAUSE_SHARE * len(levels))
        return np.arange(pause, len(levels) - pause)
    # A recorder's fade or a codec's padding lies far below the rest, and is not the room's noise.
    audible = levels[levels > np.median(levels) - SPEECH_RANGE_DB]
    background = np.partition(audible, len(audible) // 10)[len(audible) // 10]
    loud = np.flatnonzero(levels >= max(SPEECH_SHARE * background, -SPEECH_RANGE_DB))
    gaps = np.diff(loud, append=loud[-1] + 1)
    return ranges(loud, np.where(gaps <= LONGEST_GAP, gaps, 1))


def even_alignment(lexicon: Lexicon, chunk: Dataset) -> Array:
    """Return a state for each frame of the chunk, without using a model.

    The transcript's states take equal shares of the speech, and silence takes the other frames.
    """
    levels = chunk.stored("levels")
    states = np.zeros(len(levels), np.int64)
    if lexicon.has_silence:
        silence = lexicon.spell([SILENCE])
        states = silence[np.arange(len(levels)) // SILENCE_RUN % len(silence)]
    start = 0
    for words, count in zip(chunk.transcripts, chunk.frame_counts, strict=True):
        if words:
            speech = np.arange(count)
            if lexicon.has_silence:
                speech = speech_frames(levels[start : start + count])
            sequence = lexicon.spell(words)
            positions = np.arange(len(speech)) * len(sequence) // len(speech)
            states[start + speech] = sequence[positions]
        start += count
    return states


def _accumulate(mixtures: Mixtures, lexicon: Lexicon, chunk: Dataset) -> Statistics:
    """Return the statistics of a chunk of utterances under their even alignment."""
    return aligned_statistics(mixtures, Aligned(chunk, even_alignment(lexicon, chunk)))


def flat_start(data: Dataset, lexicon: Lexicon, settings: Ml, workers: Workers) -> AcousticModel:
    """Return a first model, with one Gaussian in each speech state and several for silence."""

    def accumulate(mixtures: Mixtures) -> Statistics:
        return workers.sum(partial(_accumulate, mixtures, lexicon), data.chunks())

    count = int(lexicon.states.max()) + 1
    statistics = accumulate(
        Mixtures.single_gaussians(count, np.zeros(1), np.ones(1), np.zeros(data.dims))
    )
    mean = statistics.first_order.sum(axis=0) / statistics.occupancy.sum()
    variance = statistics.second_order.sum(axis=0) / statistics.occupancy.sum() - mean**2
    # A constant feature would otherwise have no variance.
    variance = np.maximum(variance, max(1e-4 * np.median(variance), 1e-8))
    flat = Mixtures.single_gaussians(count, mean, variance, settings.variance_floor * variance)
    mixtures = reestimate(flat, statistics, EARLY_VARIANCE_PRIOR)
    hmms = AcousticModel(mixtures, np.full(count, FIRST_SELF_LOOP), lexicon)
    mixtures = grow_silence(hmms, statistics.occupancy, settings.silence_mixtures).mixtures
    for _ in range(SILENCE_PASSES):
        mixtures = reestimate(mixtures, accumulate(mixtures), EARLY_VARIANCE_PRIOR)
    return hmms.with_mixtures(mixtures)
