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

BLOCK_FRAMES = 64  # frames scored together; they stay in the L1 cache for all the states
LOWEST = np.finfo(np.float32).min  # the peak of an unscored frame; -inf would give NaN later


def _score_spans(
    hmms: AcousticModel, batch: Batch, spans: Array, values: Array, columns: Array | None = None
) -> Scores:
    peaks = np.full(len(values), LOWEST, np.float32)
    gmm.score_spans(hmms.mixtures.packed, batch.columns, spans, values, peaks)
    if columns is None:
        columns = np.arange(hmms.state_count, dtype=np.uint16)[None]
    return Scores(values, peaks, batch.bounds, columns)


def _overwritten(hmms: AcousticModel, batch: Batch, spans: Array, scores: Scores) -> Scores:
    new = _score_spans(hmms, batch, spans, scores.values)
    return new._replace(peaks=np.maximum(new.peaks, scores.peaks))


def _empty_values(batch: Batch, column_count: int) -> Array:
    return np.empty((batch.bounds[-1], column_count), np.float32)


def score_all(hmms: AcousticModel, batch: Batch) -> Scores:
    """Return the scores of every state at every frame of the batch."""
    starts = np.arange(0, batch.bounds[-1], BLOCK_FRAMES)
    spans = np.zeros(len(starts), gmm.SPAN)
    spans["end_state"] = hmms.state_count
    spans["first_frame"] = starts
    spans["end_frame"] = np.minimum(starts + BLOCK_FRAMES, batch.bounds[-1])
    scores = _score_spans(hmms, batch, spans, _empty_values(batch, hmms.state_count))
    if (filler := hmms.filler_state) is not None:
        scores.values[:, filler] = scores.values[:, :filler].max(axis=1) - hmms.filler_cost
    return scores


def with_exact_non_words(hmms: AcousticModel, batch: Batch, scores: Scores) -> Scores:
    """Overwrite the scores of silence and other speech with this model's, and return them all."""
    states = np.flatnonzero(hmms.is_non_word)
    spans = np.zeros(len(states), gmm.SPAN)
    spans["first_state"], spans["end_state"], spans["column"] = states, states + 1, states
    spans["end_frame"] = batch.bounds[-1]
    return _overwritten(hmms, batch, spans, scores)


def score_strided(hmms: AcousticModel, batch: Batch, stride: int) -> Scores:
    """Return the scores of every state, computed once for each run of `stride` frames.

    All the frames of a run get the scores of its middle frame.
    """
    if stride == 1:
        return score_all(hmms, batch)
    run_counts = (batch.frame_counts + stride - 1) // stride  # the last run may be short
    starts = batch.bounds[:-1].repeat(run_counts) + stride * ranges(0, run_counts)
    sizes = np.diff(starts, append=batch.bounds[-1])
    middle_frames = starts + sizes // 2
    sampled = score_all(hmms, batch.at(middle_frames, run_counts))
    values, peaks = sampled.values.repeat(sizes, axis=0), sampled.peaks.repeat(sizes)
    return Scores(values, peaks, batch.bounds, sampled.columns)


def score_graph_states(hmms: AcousticModel, batch: Batch, graphs: Graph) -> Scores:
    """Return the scores of each utterance n in only the states that graph n uses."""
    return score_pairs(hmms, batch, *states_in_each(graphs, hmms.state_count))


def score_pairs(hmms: AcousticModel, batch: Batch, utterances: Array, states: Array) -> Scores:
    """Return the scores of utterances[n] in states[n], for each n.

    The pairs must be sorted by utterance and then by state. Each utterance's states fill the first
    columns of its frames.
    """
    pair_columns = ranges(0, np.bincount(utterances))  # each pair's column
    columns = np.zeros((len(batch.frame_counts), hmms.state_count), np.uint16)
    columns[utterances, states] = pair_columns

    # Make a span for each run of consecutive states.
    run_starts = np.flatnonzero((pair_columns == 0) | (np.diff(states, prepend=0) != 1))
    spans = np.zeros(len(run_starts), gmm.SPAN)
    spans["first_state"], spans["column"] = states[run_starts], pair_columns[run_starts]
    spans["end_state"] = states[run_starts] + np.diff(run_starts, append=len(states))
    spans["first_frame"] = batch.bounds[utterances[run_starts]]
    spans["end_frame"] = batch.bounds[utterances[run_starts] + 1]
    values = _empty_values(batch, pair_columns.max(initial=0) + 1)
    return _score_spans(hmms, batch, spans, values, columns)


def score_near(
    hmms: AcousticModel, batch: Batch, cells: Cells, otherwise: Scores | None = None
) -> Scores:
    """Return the scores of these cells, which must be in time order.

    The kernel scores sixteen frames at once, so the frames just after a cell may be scored too. All
    other cells are impossible, or keep their scores in `otherwise`, which is overwritten.
    """
    utterance_ends = np.repeat(batch.bounds[1:], batch.frame_counts)
    spans = np.empty(len(cells.times), gmm.SPAN)
    covered = np.zeros(hmms.state_count, np.int64)
    count = gmm.cover_cells(cells.times, cells.states, utterance_ends, covered, spans)
    if otherwise is None:
        values = _empty_values(batch, hmms.state_count)
        values.fill(-np.inf)
        return _score_spans(hmms, batch, spans[:count], values)
    return _overwritten(hmms, batch, spans[:count], otherwise)


def frames_between(scores: Scores, first: int, end: int, utterance: int = 0) -> Scores:
    """Return the scores of the batch's frames from `first` up to `end`, as one utterance.

    `utterance` is the one that those frames belong to.
    """
    values, peaks = scores.values[first:end], scores.peaks[first:end]
    row = min(utterance, len(scores.columns) - 1)
    return Scores(values, peaks, np.array([0, len(peaks)]), scores.columns[row : row + 1])


def utterance_scores(scores: Scores) -> list[Scores]:
    """Split the scores of a batch into those of each utterance."""
    spans = enumerate(pairwise(scores.bounds.tolist()))
    return [frames_between(scores, first, end, u) for u, (first, end) in spans]


def followed_by(scores: Scores, later: Scores) -> Scores:
    """Return the scores of one utterance, extended by the scores of its `later` frames."""
    width = min(scores.values.shape[1], later.values.shape[1])  # the rest is a batch's padding
    values = np.concatenate([scores.values[:, :width], later.values[:, :width]])
    peaks = np.concatenate([scores.peaks, later.peaks])
    return Scores(values, peaks, np.array([0, len(peaks)]), scores.columns)


def with_unheard_frames(scores: Scores, count: int) -> Scores:
    """Return one utterance's scores, followed by frames that fit every state equally well."""
    peaks = np.full(count, scores.peaks.mean(), np.float32)
    values = np.repeat(peaks[:, None], scores.values.shape[1], axis=1)
    return followed_by(scores, scores._replace(values=values, peaks=peaks))


def peak_sums(scores: Scores) -> Array:
    """Return each utterance's sum of frame peaks, which the kernels leave out of path scores."""
    return row_sums(scores.peaks, scores.bounds)
