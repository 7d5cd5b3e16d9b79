"""N-best lists of distinct word strings. Paths that differ only in pauses or timing count once."""

from typing import NamedTuple

import numpy as np

from hmmdt.grammar.automata import String
from hmmdt.kernels import nbest
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.graph import graph_of_each, trellis_room
from hmmdt.search.scoring import peak_sums


class Hypothesis(NamedTuple):
    """A string of words, and the log score of its best path."""

    words: String
    log_score: float


def best_strings(scores: Scores, graph: Graph, count: int) -> list[list[Hypothesis]]:
    """Return up to `count` strings for each utterance, best first. `graph` holds one graph."""
    frame_counts = np.diff(scores.bounds)
    shape = (len(frame_counts), count)
    room = trellis_room(graph, graph_of_each(graph, len(frame_counts)), frame_counts)
    arcs_by_word = np.argsort(graph.arcs["word"], kind="stable")
    sorted_words = graph.arcs["word"][arcs_by_word]
    last_word = sorted_words.max(initial=-1)
    word_bounds = np.searchsorted(sorted_words, np.arange(last_word + 2))
    totals = np.full(shape, -np.inf, np.float32)
    word_counts = np.zeros(shape, np.int32)
    reversed_words = np.empty((*shape, frame_counts.max() + 1), np.int32)
    nbest.best_strings(
        scores, graph, arcs_by_word, word_bounds, room, totals, word_counts, reversed_words
    )

    log_scores = (totals + peak_sums(scores)[:, None]).tolist()
    best_first = np.argsort(-totals, axis=1, kind="stable").tolist()
    lengths = word_counts.tolist()
    strings = reversed_words[..., : word_counts.max()].tolist()

    def hypothesis(u: int, k: int) -> Hypothesis:
        last_to_first = strings[u][k][: lengths[u][k]]
        return Hypothesis(tuple(reversed(last_to_first)), log_scores[u][k])

    return [
        [hypothesis(u, k) for k in best_first[u] if log_scores[u][k] > -np.inf]
        for u in range(len(frame_counts))
    ]
