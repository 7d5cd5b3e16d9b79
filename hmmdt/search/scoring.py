"""The log likelihoods of a batch's frames in the model's states: all, or only those needed."""

from itertools import pairwise

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.statistics import Cells
from hmmdt.features.dataset import Batch
from hmmdt.kernels import gmm
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.graph import states_in_each
from hmmdt.support.arrays import Array, ranges, row_sums

BLOCK_FRAMES = 64  # they stay in the nearest cache while every state reads them
LOWEST = np.finfo(np.float32).min  # the peak of a frame with no scores; infinity would give NaN


def _score_spans(
    hmms: AcousticModel, batch: Batch, spans: Array, values: Array, columns: Array | None = None
) -> Scores:
    peaks = np.full(len(values), LOWEST, np.float32)
    gmm.score_spans(hmms.mixtures.packed, batch.columns, spans, values, peaks)
    if columns is None:
        columns = np.arange(hmms.state_count, dtype=np.uint16)[None]
    return Scores(values, peaks, batch.bounds, columns)


def _unset(batch: Batch, column_count: int) -> Array:
    return np.empty((batch.bounds[-1], column_count), np.float32)


def score_all(hmms: AcousticModel, batch: Batch) -> Scores:
    """Every state at every frame."""
    starts = np.arange(0, batch.bounds[-1], BLOCK_FRAMES)
    spans = np.zeros(len(starts), gmm.SPAN)
    spans["end_state"] = hmms.state_count
    spans["first_frame"] = starts
    spans["end_frame"] = np.minimum(starts + BLOCK_FRAMES, batch.bounds[-1])
    return _score_spans(hmms, batch, spans, _unset(batch, hmms.state_count))


def score_strided(hmms: AcousticModel, batch: Batch, stride: int) -> Scores:
    """Every state, at the middle one of each `stride` frames. The others get the same scores."""
    if stride == 1:
        return score_all(hmms, batch)
    run_counts = (batch.frame_counts + stride - 1) // stride  # an utterance's last may be short
    starts = batch.bounds[:-1].repeat(run_counts) + stride * ranges(0, run_counts)
    sizes = np.diff(starts, append=batch.bounds[-1])
    few = score_all(hmms, batch.at(starts + sizes // 2, run_counts))
    values, peaks = few.values.repeat(sizes, axis=0), few.peaks.repeat(sizes)
    return Scores(values, peaks, batch.bounds, few.columns)


def score_own_states(hmms: AcousticModel, batch: Batch, graphs: Graph) -> Scores:
    """Score each utterance only in the states of its own graph, which has the same number."""
    return score_pairs(hmms, batch, *states_in_each(graphs, hmms.state_count))


def score_pairs(hmms: AcousticModel, batch: Batch, utterances: Array, states: Array) -> Scores:
    """Score utterances[n] in states[n], for sorted pairs. Each one's states take the first columns."""
    places = ranges(0, np.bincount(utterances))  # among its utterance's states
    columns = np.zeros((len(batch.frame_counts), hmms.state_count), np.uint16)
    columns[utterances, states] = places

    # A span for each run of consecutive states.
    firsts = np.flatnonzero((places == 0) | (np.diff(states, prepend=0) != 1))
    spans = np.zeros(len(firsts), gmm.SPAN)
    spans["first_state"], spans["column"] = states[firsts], places[firsts]
    spans["end_state"] = states[firsts] + np.diff(firsts, append=len(states))
    spans["first_frame"] = batch.bounds[utterances[firsts]]
    spans["end_frame"] = batch.bounds[utterances[firsts] + 1]
    return _score_spans(hmms, batch, spans, _unset(batch, places.max(initial=0) + 1), columns)


def score_near(
    hmms: AcousticModel, batch: Batch, cells: Cells, otherwise: Scores | None = None
) -> Scores:
    """Score these cells, given in time order, and the next frames, which come free with them.

    All other cells are impossible, or keep their scores in `otherwise`, which is written over.
    """
    utterance_ends = np.repeat(batch.bounds[1:], batch.frame_counts)
    spans = np.empty(len(cells.times), gmm.SPAN)
    covered = np.zeros(hmms.state_count, np.int64)
    count = gmm.cover_cells(cells.times, cells.states, utterance_ends, covered, spans)
    if otherwise is None:
        values = _unset(batch, hmms.state_count)
        values.fill(-np.inf)
        return _score_spans(hmms, batch, spans[:count], values)
    scores = _score_spans(hmms, batch, spans[:count], otherwise.values)
    return scores._replace(peaks=np.maximum(scores.peaks, otherwise.peaks))


def frames_between(scores: Scores, first: int, end: int, utterance: int = 0) -> Scores:
    """Return some frames of one of the utterances, as an utterance of their own."""
    values, peaks = scores.values[first:end], scores.peaks[first:end]
    row = min(utterance, len(scores.columns) - 1)
    return Scores(values, peaks, np.array([0, len(peaks)]), scores.columns[row : row + 1])


def utterance_scores(scores: Scores) -> list[Scores]:
    """Return the scores of each utterance on their own."""
    spans = enumerate(pairwise(scores.bounds.tolist()))
    return [frames_between(scores, first, end, u) for u, (first, end) in spans]


def followed_by(scores: Scores, later: Scores) -> Scores:
    """Return the scores of one utterance with those of its next frames."""
    width = min(scores.values.shape[1], later.values.shape[1])  # the rest is a batch's padding
    values = np.concatenate([scores.values[:, :width], later.values[:, :width]])
    peaks = np.concatenate([scores.peaks, later.peaks])
    return Scores(values, peaks, np.array([0, len(peaks)]), scores.columns)


def peak_sums(scores: Scores) -> Array:
    """For each utterance, what the kernels leave out of its paths' scores."""
    return row_sums(scores.peaks, scores.bounds)
