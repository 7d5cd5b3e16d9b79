"""The log likelihoods of a batch's frames in the model's states: all, or only those needed."""

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.statistics import Cells
from hmmdt.features.dataset import Batch
from hmmdt.kernels import gmm
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.graph import states_in_each
from hmmdt.support.arrays import Array, row_sums

BLOCK_FRAMES = 64  # they stay in the nearest cache while every state reads them
LOWEST = np.finfo(np.float32).min  # the peak of a frame with no scores; infinity would give NaN


def _score_spans(hmms: AcousticModel, batch: Batch, spans: Array, values: Array) -> Scores:
    peaks = np.full(len(values), LOWEST, np.float32)
    gmm.score_spans(hmms.mixtures.packed, batch.columns, spans, values, peaks)
    return Scores(values, peaks, batch.bounds)


def _unset(hmms: AcousticModel, batch: Batch) -> Array:
    return np.empty((batch.bounds[-1], hmms.state_count), np.float32)


def score_all(hmms: AcousticModel, batch: Batch) -> Scores:
    """Every state at every frame."""
    starts = np.arange(0, batch.bounds[-1], BLOCK_FRAMES)
    spans = np.zeros(len(starts), gmm.SPAN)
    spans["end_state"] = hmms.state_count
    spans["first_frame"] = starts
    spans["end_frame"] = np.minimum(starts + BLOCK_FRAMES, batch.bounds[-1])
    return _score_spans(hmms, batch, spans, _unset(hmms, batch))


def score_own_states(hmms: AcousticModel, batch: Batch, graphs: Graph) -> Scores:
    """For each utterance, the states in the graph of the same number. The rest are left unset."""
    used = states_in_each(graphs, hmms.state_count)
    # Where a run of used states begins, and then where it ends.
    utterances, edges = np.nonzero(np.diff(used, prepend=False, append=False))
    spans = np.zeros(len(edges) // 2, gmm.SPAN)
    spans["first_state"], spans["end_state"] = edges[::2], edges[1::2]
    spans["first_frame"] = batch.bounds[utterances[::2]]
    spans["end_frame"] = batch.bounds[utterances[::2] + 1]
    return _score_spans(hmms, batch, spans, _unset(hmms, batch))


def score_near(hmms: AcousticModel, batch: Batch, cells: Cells) -> Scores:
    """These cells, in time order, and the following frames that come free with them.

    All other cells are impossible.
    """
    utterance_ends = np.repeat(batch.bounds[1:], batch.frame_counts)
    spans = np.empty(len(cells.times), gmm.SPAN)
    covered = np.zeros(hmms.state_count, np.int64)
    count = gmm.cover_cells(cells.times, cells.states, utterance_ends, covered, spans)
    values = _unset(hmms, batch)
    values.fill(-np.inf)
    return _score_spans(hmms, batch, spans[:count], values)


def peak_sums(scores: Scores) -> Array:
    """For each utterance, what the kernels leave out of its paths' scores."""
    return row_sums(scores.peaks, scores.bounds)
