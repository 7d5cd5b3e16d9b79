"""Each utterance's best distinct word strings. Silence and timing do not make a string differ."""

from typing import NamedTuple

import numpy as np

from hmmdt.grammar.automata import String
from hmmdt.kernels import nbest
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.graph import graph_of_each, trellis_room
from hmmdt.search.scoring import peak_sums


class Hypothesis(NamedTuple):
    """A string, and the log score of its best path."""

    words: String
    log_score: float


def best_strings(scores: Scores, graph: Graph, count: int) -> list[list[Hypothesis]]:
    """For each utterance, up to `count` strings of one graph, best first."""
    frame_counts = np.diff(scores.bounds)
    shape = (len(frame_counts), count)
    room = trellis_room(graph, graph_of_each(graph, len(frame_counts)), frame_counts)
    arcs_by_word = np.argsort(graph.arcs["word"], kind="stable")
    sorted_words = graph.arcs["word"][arcs_by_word]
    word_bounds = np.searchsorted(sorted_words, np.arange(sorted_words.max(initial=-1) + 2))
    totals = np.full(shape, -np.inf, np.float32)
    word_counts = np.zeros(shape, np.int32)
    backwards = np.empty((*shape, frame_counts.max() + 1), np.int32)
    nbest.best_strings(
        scores, graph, arcs_by_word, word_bounds, room, totals, word_counts, backwards
    )

    log_scores = (totals + peak_sums(scores)[:, None]).tolist()
    ranks = np.argsort(-totals, axis=1, kind="stable").tolist()
    sizes = word_counts.tolist()
    strings = backwards[..., : word_counts.max()].tolist()
    return [
        [
            Hypothesis(tuple(reversed(strings[u][k][: sizes[u][k]])), log_scores[u][k])
            for k in ranks[u]
            if log_scores[u][k] > -np.inf
        ]
        for u in range(len(frame_counts))
    ]
