"""The best path of each utterance: decoding under a grammar, or alignment under a transcript."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.grammar.automata import String
from hmmdt.kernels import trellis
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.graph import graph_of_each, transcript_graphs, trellis_room
from hmmdt.search.scoring import peak_sums, score_graph_states
from hmmdt.support.arrays import Array, bounds_of

CONTINUES = -1  # the value of `Paths.entered` at a frame where no word or non-word begins


class Segments(NamedTuple):
    """Words on paths, each with its first frame and the frame after its last."""

    words: Array
    starts: Array
    ends: Array


class Paths(NamedTuple):
    """Paths through HMM states, end to end.

    Attributes
    ----------
    log_scores : (paths,)
        Each path's log score, or minus infinity where no path exists.
    bounds : (paths + 1,)
        Where each path's frames start.
    states : (frames,)
        The HMM state at each frame.
    entered : (frames,)
        The word or non-word that begins at each frame, or CONTINUES.
    """

    log_scores: Array
    bounds: Array
    states: Array
    entered: Array

    @staticmethod
    def join(parts: Sequence["Paths"]) -> "Paths":
        """Join these parts, each of which holds a single path, end to end."""
        log_scores, _, states, entered = map(np.concatenate, zip(*parts, strict=True))
        return Paths(log_scores, bounds_of([len(part.states) for part in parts]), states, entered)

    def split(self) -> list["Paths"]:
        """Return each path on its own."""
        return [
            Paths(
                self.log_scores[n : n + 1],
                np.array([0, end - first]),
                self.states[first:end],
                self.entered[first:end],
            )
            for n, (first, end) in enumerate(pairwise(self.bounds.tolist()))
        ]

    @property
    def found(self) -> Array:
        """A mask of the paths that exist."""
        return np.isfinite(self.log_scores)

    def strings(self) -> list[String]:
        """Return the words of each path."""
        starts = np.flatnonzero(self.entered >= 0)
        words = self.entered[starts].tolist()
        edges = np.searchsorted(starts, self.bounds).tolist()
        return [tuple(words[first:end]) for first, end in pairwise(edges)]

    def segments(self) -> Segments:
        """Return every word of every path, with its frames."""
        is_edge = np.zeros(len(self.entered) + 1, bool)
        is_edge[:-1] = self.entered != CONTINUES
        is_edge[self.bounds] = True
        (edges,) = is_edge.nonzero()
        starts, ends = edges[:-1], edges[1:]
        is_word = self.entered[starts] >= 0
        return Segments(self.entered[starts[is_word]], starts[is_word], ends[is_word])

    def words_by_frame(self) -> Array:
        """Return the word or non-word that each frame belongs to."""
        starts = np.where(self.entered != CONTINUES, np.arange(len(self.entered)), 0)
        latest_start = np.maximum.accumulate(starts)
        return self.entered[latest_start]


def best_steps(scores: Scores, graph: Graph, utterances: Array) -> tuple[Array, Array]:
    """Return the log score of each best path, and a `trellis.STEP` for each of their frames.

    The arguments are those of `best_paths`.
    """
    graphs = graph_of_each(graph, len(utterances))
    frame_counts = np.diff(scores.bounds)[utterances]
    room = trellis_room(graph, graphs, frame_counts)
    totals = np.empty(len(graphs), np.float32)
    steps = np.zeros(frame_counts.sum(), trellis.STEP)
    steps["entered"] = CONTINUES
    trellis.viterbi(scores, graph, utterances, graphs, room, totals, steps)
    return totals + peak_sums(scores)[utterances], steps


def best_paths(scores: Scores, graph: Graph, utterances: Array | None = None) -> Paths:
    """Return the best path of each utterance through its graph, by Viterbi search.

    Parameters
    ----------
    graph
        One graph for all the utterances, or one for each.
    utterances : (graphs,), optional
        If given, graph n is searched with utterance utterances[n].
    """
    if utterances is None:
        utterances = np.arange(len(scores.bounds) - 1)
    log_scores, steps = best_steps(scores, graph, utterances)
    bounds = bounds_of(np.diff(scores.bounds)[utterances])
    return Paths(log_scores, bounds, steps["state"].copy(), steps["entered"].copy())


def align(hmms: AcousticModel, part: Dataset, batch: Batch) -> Paths:
    """Return the forced alignment of each utterance: its best path through its transcript."""
    graphs = transcript_graphs(part.transcripts, hmms)
    return best_paths(score_graph_states(hmms, batch, graphs), graphs)


def can_align(hmms: AcousticModel, data: Dataset) -> Array:
    """Return a mask of the utterances whose words are all known and have a frame for each state."""
    possible = data.in_vocabulary
    known = data[possible.copy()]
    possible[possible] = known.frame_counts >= hmms.lexicon.fewest_frames(known.transcripts)
    return possible
