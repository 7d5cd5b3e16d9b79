"""The score of the paths through each cell of the trellis: of all together, or of the best one."""

from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.statistics import Cells
from hmmdt.kernels import trellis
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.graph import graph_of_each, trellis_room, trellis_sizes
from hmmdt.search.scoring import peak_sums
from hmmdt.search.viterbi import Segments
from hmmdt.support.arrays import Array


class PrunedTrellis(NamedTuple):
    """The cells of a trellis that lie within a beam, in time order.

    Attributes
    ----------
    log_scores : (utterances,)
        The log score of all paths together, or of the best. It is minus infinity if there is none.
    cells : Cells
        The frame and the state of each cell that was kept.
    gaps : (cells,)
        The log score of the paths through each cell, minus that utterance's `log_scores`.
    visits : (states,)
        How often each state is expected to be entered, if paths were summed.
    """

    log_scores: Array
    cells: Cells
    gaps: Array
    visits: Array


def _pruned_trellis(
    scores: Scores, graph: Graph, beam: Array | float, summed: bool
) -> PrunedTrellis:
    graphs = graph_of_each(graph, len(scores.bounds) - 1)
    sizes = trellis_sizes(graph, graphs, np.diff(scores.bounds))
    room = trellis_room(graph, graphs, np.diff(scores.bounds), sweeps=2)
    # Reserve room for every cell. That is cheap, since memory is only mapped when it is written.
    times, states, gaps = (np.empty(sizes.sum(), kind) for kind in ("u4", "u2", "f4"))
    totals = np.empty(len(graphs), np.float32)
    beams = np.full(len(graphs), beam, np.float32)
    visits = np.zeros(scores.columns.shape[1])
    count = trellis.forward_backward(
        scores, graph, graphs, summed, beams, room, totals, times, states, gaps, visits
    )
    cells = Cells(times[:count], states[:count])
    return PrunedTrellis(totals + peak_sums(scores), cells, gaps[:count], visits)


def posteriors(scores: Scores, graph: Graph, smallest: float) -> PrunedTrellis:
    """Return the cells whose posterior, alpha beta / P(x), is at least `smallest`.

    The result's `gaps` are the log posteriors.
    """
    return _pruned_trellis(scores, graph, -np.log(smallest), summed=True)


def within_beam(scores: Scores, graph: Graph, beam: Array | float) -> PrunedTrellis:
    """Return the cells on the paths that score within `beam` of the best path.

    `beam` is one number for all the utterances, or one for each.
    """
    return _pruned_trellis(scores, graph, beam, summed=False)


def as_matrix(pruned: PrunedTrellis, scores: Scores) -> Array:
    """Return the result of `posteriors` as probabilities, of shape (frames, states)."""
    matrix = np.zeros((len(scores.values), scores.columns.shape[1]), np.float32)
    np.add.at(matrix, tuple(pruned.cells), np.exp(pruned.gaps))  # a state may fill many slots
    return matrix


def word_margins(scores: Scores, graph: Graph, words: Segments) -> Array:
    """Return each word's margin: the best path's score minus that of the best path without it.

    The words are those of one utterance. At each frame of a word, take the best path that is then
    in another word or a non-word. The margin is the largest shortfall of those paths.
    """
    width = len(graph.states) + len(graph.finals)
    room = np.empty((2, (len(scores.values) + 1) * width), np.float32)
    margins = np.empty(len(words.words), np.float32)
    trellis.word_margins(scores, graph, *words, room, margins)
    return margins
