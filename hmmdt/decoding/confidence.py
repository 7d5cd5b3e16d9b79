"""The evidence for a recognised word. `training.calibration` learns what it is worth."""

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import NON_WORD
from hmmdt.features.dataset import Batch
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.forward_backward import within_beam
from hmmdt.search.graph import transcript_graphs
from hmmdt.search.scoring import score_own_states
from hmmdt.search.viterbi import Paths, Segments, best_paths
from hmmdt.support.arrays import Array, row_sums

LARGEST_MARGIN = 300.0  # nats; a wider one makes a word no surer
SMALL_MARGIN = 10.0  # nats; above it, only a margin's logarithm counts
NOISE_LEAD, REJECTED_LEAD = 0.14, 0.36  # shares of the usual lead over silence


def _over_words(reduction: np.ufunc, values: Array, segments: Segments) -> Array:
    """A value for each frame, reduced to one for each word."""
    edges = np.column_stack([segments.starts, segments.ends]).ravel()
    return reduction.reduceat(np.append(values, 0), edges)[::2]


def _margins(scores: Scores, graph: Graph, paths: Paths, segments: Segments) -> Array:
    """For each word, how far behind the best path that says none of it must fall, at least."""
    lattice = within_beam(scores, graph, LARGEST_MARGIN)
    times = lattice.cells.times
    elsewhere = lattice.words != paths.words_by_frame()[times]
    nearest = np.full(len(paths.states), -LARGEST_MARGIN, np.float32)
    np.maximum.at(nearest, times[elsewhere], lattice.gaps[elsewhere])
    return np.maximum(-_over_words(np.minimum, nearest, segments), 0)


def evidence(hmms: AcousticModel, scores: Scores, graph: Graph, paths: Paths) -> Array:
    """A row for each word on the paths, of shape (words, 5).

    The columns are its margin over any other word of `graph`; its log likelihood a frame; how far
    that is behind each frame's best state; how unusual its duration is; and a 1, for the bias.
    """
    segments = paths.segments()
    if not len(segments.words):
        return np.empty((0, 5))
    frames = segments.ends - segments.starts
    on_path = scores.values[np.arange(len(paths.states)), paths.states]
    with_transitions = on_path + np.log(hmms.self_loops)[paths.states]
    return np.column_stack(
        [
            np.log1p(_margins(scores, graph, paths, segments) / SMALL_MARGIN),
            _over_words(np.add, with_transitions, segments) / frames,
            _over_words(np.add, scores.peaks - on_path, segments) / frames,
            np.abs(np.log(frames / hmms.expected_frames[segments.words])),
            np.ones(len(frames)),
        ]
    )


def leads_over_silence(hmms: AcousticModel, batch: Batch, paths: Paths) -> Array:
    """How far each path is ahead of silence alone, for each frame of its words.

    Clatter can fit a word better than it fits silence, but only just.
    """
    if not hmms.lexicon.has_silence:
        return np.zeros(len(paths.log_scores))
    graphs = transcript_graphs([()] * len(paths.log_scores), hmms)
    silent = best_paths(score_own_states(hmms, batch, graphs), graphs)
    spoken_frames = row_sums(paths.words_by_frame() != NON_WORD, batch.bounds)
    leads = paths.log_scores - np.where(silent.found, silent.log_scores, -1e9)
    return leads / np.maximum(spoken_frames, 1)
