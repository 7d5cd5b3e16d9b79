"""Scoring and searching a batch of utterances. The two meet only in a frames-by-states matrix."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmdt import limits
from hmmdt.arrays import Array, bounds_of, owners, row_sums
from hmmdt.errors import refuse
from hmmdt.features.dataset import Batch
from hmmdt.hmms import Hmms
from hmmdt.kernels import gmm, nbest, trellis
from hmmdt.kernels.trellis import Graph, Scores

CONTINUES = -1


class Paths(NamedTuple):
    """Best paths, end to end. Where there is none, the total is minus infinity."""

    totals: Array  # without the frames' peaks: see `log_scores`
    bounds: Array
    states: Array
    entered: Array  # the word or silence that starts at each frame, or CONTINUES

    def strings(self, silence: int) -> list[tuple[int, ...]]:
        starts = np.flatnonzero((self.entered != CONTINUES) & (self.entered != silence))
        words, edges = self.entered[starts].tolist(), np.searchsorted(starts, self.bounds).tolist()
        return [tuple(words[a:b]) for a, b in pairwise(edges)]

    def segments(self, silence: int) -> tuple[Array, Array, Array]:
        """For every word of every path: the word, its first frame, and the frame after its last."""
        starts = np.union1d(np.flatnonzero(self.entered != CONTINUES), self.bounds)
        words = self.entered[starts[:-1]]
        spoken = (words != CONTINUES) & (words != silence)
        return words[spoken], starts[:-1][spoken], starts[1:][spoken]


class Cells(NamedTuple):
    """Sparse entries of a frames-by-states matrix."""

    times: Array
    states: Array
    values: Array


def score_spans(hmms: Hmms, batch: Batch, spans: Array, partial: bool = False) -> Scores:
    """For spans of (first state, end state, first frame, end frame).

    If they hold only part of what the search will read, the other cells are impossible.
    """
    values = np.empty((batch.bounds[-1], hmms.states), np.float32)
    if partial:
        values.fill(-np.inf)
    peaks = np.full(batch.bounds[-1], np.finfo(np.float32).min, np.float32)
    gmm.score_spans(hmms.mixtures, batch.frames, spans, values, peaks)
    return Scores(values, peaks, batch.bounds)


def _word_spans(hmms: Hmms, used: Array, bounds: Array) -> Array:
    """`used` says which words to score in each stretch of frames."""
    part, word = np.nonzero(used & (hmms.lengths > 0))
    edges = hmms.word_bounds[word], hmms.word_bounds[word + 1], bounds[part], bounds[part + 1]
    return np.stack(edges, axis=1)


def score_all(hmms: Hmms, batch: Batch) -> Scores:
    block = 64  # frames that stay in the nearest cache while every word reads them
    bounds = np.append(np.arange(0, batch.bounds[-1], block), batch.bounds[-1])
    spans = _word_spans(hmms, np.ones((len(bounds) - 1, 1), bool), bounds)
    return score_spans(hmms, batch, spans)


def score_own_words(hmms: Hmms, batch: Batch, graph: Graph) -> Scores:
    """For each utterance, only the states in the graph of the same number."""
    used = np.zeros((len(graph.extents) - 1, len(hmms.lengths)), bool)
    used[owners(np.diff(graph.extents["arc"])), graph.arcs["word"]] = True
    return score_spans(hmms, batch, _word_spans(hmms, used, batch.bounds))


def log_scores(scores: Scores, totals: Array) -> Array:
    """The true log score of each utterance, from a search's totals."""
    return totals + row_sums(scores.peaks, scores.bounds)


def _graph_of_each(scores: Scores, graph: Graph) -> Array:
    """One graph serves all utterances; otherwise each has its own."""
    return np.arange(len(scores.bounds) - 1) * (len(graph.extents) > 2)


def _trellis_sizes(lengths: Array, graph: Graph, graphs: Array) -> Array:
    sizes = lengths * np.diff(graph.extents["slot"])[graphs]
    if sizes.max(initial=0) > limits.TRELLIS_CELLS:
        cause = f"needs {sizes.max():,} frames times states; the limit is {limits.TRELLIS_CELLS:,}"
        raise refuse("The search", cause, "Use shorter utterances or a smaller grammar")
    return sizes


def best_paths(scores: Scores, graph: Graph, utterances: Array | None = None) -> Paths:
    """Viterbi search. With `utterances`, graph i is searched with utterance utterances[i]."""
    graphs = _graph_of_each(scores, graph) if utterances is None else np.arange(len(utterances))
    utterances = np.arange(len(graphs)) if utterances is None else utterances
    lengths = np.diff(scores.bounds)[utterances]
    _trellis_sizes(lengths, graph, graphs)
    bounds = bounds_of(lengths)
    states, entered = np.zeros(bounds[-1], np.uint16), np.full(bounds[-1], CONTINUES, np.int32)
    totals = np.empty(len(graphs), np.float32)
    trellis.viterbi(scores, graph, utterances, graphs, totals, states, entered)
    return Paths(totals, bounds, states, entered)


def scored_paths(scores: Scores, graph: Graph) -> Paths:
    """Best paths whose totals are true log scores."""
    paths = best_paths(scores, graph)
    return paths._replace(totals=log_scores(scores, paths.totals))


def forward_backward(
    scores: Scores, graph: Graph, beam: Array | float, visits: Array | None = None
) -> tuple[Array, Cells]:
    """Totals, and the cells within `beam` of them with their log gaps.

    With `visits` to count each word's in, paths are summed and the gaps are log posteriors.
    Without, only the best path through each cell counts.
    """
    graphs = _graph_of_each(scores, graph)
    room = _trellis_sizes(np.diff(scores.bounds), graph, graphs).sum()  # little of it is touched
    found = Cells(np.empty(room, np.uint32), np.empty(room, np.uint16), np.empty(room, np.float32))
    totals, beams = np.empty(len(graphs), np.float32), np.full(len(graphs), beam, np.float32)
    summed, visits = visits is not None, np.empty(0) if visits is None else visits
    count = trellis.forward_backward(scores, graph, graphs, summed, beams, totals, *found, visits)
    return totals, Cells(*(column[:count] for column in found))


def best_strings(
    scores: Scores, graph: Graph, silence: int, count: int
) -> list[list[tuple[tuple[int, ...], float]]]:
    """For each utterance, its best distinct strings with their totals, best first."""
    frames = np.diff(scores.bounds)
    _trellis_sizes(frames, graph, _graph_of_each(scores, graph))
    totals = np.full((len(frames), count), -np.inf, np.float32)
    lengths, words = (
        np.zeros(totals.shape, np.int32),
        np.empty((*totals.shape, frames.max() + 1), "i4"),
    )
    nbest.best_strings(scores, graph, silence, totals, lengths, words)
    rows = zip(totals.tolist(), lengths.tolist(), words[..., : lengths.max()].tolist(), strict=True)
    return [
        sorted(
            [
                (tuple(w[:n][::-1]), total)
                for total, n, w in zip(*row, strict=True)
                if total > -np.inf
            ],
            key=lambda string: -string[1],
        )
        for row in rows
    ]
