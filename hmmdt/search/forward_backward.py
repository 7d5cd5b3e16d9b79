"""What passes through each cell of the trellis: the sum of all paths, or the best one."""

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
    """The cells of a trellis that matter, in time order.

    Attributes
    ----------
    log_scores : (utterances,)
        Of all paths together, or of the best; minus infinity where there is none.
    cells : Cells
    gaps : (cells,)
        The log score of the paths through each cell, less `log_scores`.
    visits : (states,)
        How often each state is expected to be entered, if paths were summed.
    """

    log_scores: Array
    cells: Cells
    gaps: Array
    visits: Array


def _search(scores: Scores, graph: Graph, beam: Array | float, summed: bool) -> PrunedTrellis:
    graphs = graph_of_each(graph, len(scores.bounds) - 1)
    sizes = trellis_sizes(graph, graphs, np.diff(scores.bounds))
    room = trellis_room(graph, graphs, np.diff(scores.bounds), sweeps=2)
    # Room for every cell. Little of it is touched, and so little is ever really allocated.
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
    """The cells whose posterior, alpha beta / P(x), is at least `smallest`. Gaps are their logs."""
    return _search(scores, graph, -np.log(smallest), summed=True)


def within_beam(scores: Scores, graph: Graph, beam: Array | float) -> PrunedTrellis:
    """The cells on paths that score within `beam` of the best: one beam, or one an utterance."""
    return _search(scores, graph, beam, summed=False)


def as_matrix(pruned: PrunedTrellis, scores: Scores) -> Array:
    """The result of `posteriors` as probabilities, of shape (frames, states)."""
    matrix = np.zeros((len(scores.values), scores.columns.shape[1]), np.float32)
    np.add.at(matrix, tuple(pruned.cells), np.exp(pruned.gaps))  # a state may fill many slots
    return matrix


def word_margins(scores: Scores, graph: Graph, words: Segments) -> Array:
    """Return each word's margin: the best path's score minus that of the best path without it.

    The words are those of one utterance. A path is without a word if it is in something else
    at the frame of that word where this costs it most.
    """
    width = len(graph.states) + len(graph.finals)
    room = np.empty((2, (len(scores.values) + 1) * width), np.float32)
    margins = np.empty(len(words.words), np.float32)
    trellis.word_margins(scores, graph, *words, room, margins)
    return margins
