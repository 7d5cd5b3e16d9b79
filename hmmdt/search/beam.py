"""A beam search that can go on: it takes frames as they come, and gives its best path at any time.

Its memory depends on the graph and the beam, and not on the number of frames. `viterbi` is its
exact twin, which keeps the whole trellis.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.lexicon import SILENCE
from hmmdt.kernels import beam as kernel
from hmmdt.kernels.beam import Fanout, Tokens
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.viterbi import CONTINUES, Paths
from hmmdt.support.arrays import Array, bounds_of, row_numbers

WANTED_ARCS = 300  # while fewer are active, a wider beam costs little
FIRST_LINKS = 4096


def fanout_of(graph: Graph) -> Fanout:
    """Return the arcs and the epsilon arcs that leave each node of the graph."""

    def by_source(arcs: Array, kind: str) -> tuple[Array, Array]:
        graph_of_arc = row_numbers(np.diff(graph.offsets[kind]))
        sources = graph.offsets["node"][graph_of_arc] + arcs["source"]
        counts = np.bincount(sources, minlength=len(graph.finals))
        return np.argsort(sources, kind="stable"), bounds_of(counts)

    return Fanout(*by_source(graph.arcs, "arc"), *by_source(graph.epsilons, "epsilon"))


class ArcPath(NamedTuple):
    """A path as the arcs that it takes.

    Attributes
    ----------
    arcs : (arcs on the path,)
        Their numbers in the graph.
    ends : (arcs on the path,)
        The frame after each one's last.
    log_score
        Minus infinity if no path in the beam may end here. The arcs are then those that the best
        unfinished path has completed.
    """

    arcs: Array
    ends: Array
    log_score: float


class BeamSearch:
    """The search of one utterance through one graph.

    Parameters
    ----------
    graph, fanout, number
        The graphs, what `fanout_of` returns for them, and which of them to search.
    beam
        The narrowest beam, in nats. With infinity the search is exact.
    start
        The node at which all paths begin.
    """

    def __init__(
        self, graph: Graph, fanout: Fanout, beam: float, number: int = 0, start: int = 0
    ) -> None:
        self.graph = graph
        self._fanout = fanout
        self._beam = float(beam)
        self._number = number
        first, beyond = graph.offsets[number : number + 2].tolist()
        nodes, arcs, _, slots = (end - begin for begin, end in zip(first, beyond, strict=True))
        self._tokens = Tokens(
            at_slots=np.empty(slots, kernel.TOKEN),
            at_nodes=np.empty(nodes, kernel.TOKEN),
            reach=np.zeros(arcs, np.int32),
            best_exits=np.full(arcs, -np.inf, np.float32),
            active_arcs=np.empty(arcs, np.int32),
            live_nodes=np.full(nodes, start, np.int32),
            links=np.empty(FIRST_LINKS + nodes, kernel.LINK),
            status=np.zeros(1, kernel.STATUS),
        )
        self._tokens.status["beam"] = beam
        self._tokens.status["nodes"] = 1  # the start node holds the only token
        self._tokens.at_nodes["score"] = -np.inf
        self._tokens.at_nodes[start] = 0, kernel.NO_LINK
        self.frame_count = 0

    def copy(self) -> "BeamSearch":
        """Return a search that can go on from here without changing this one."""
        other = copy(self)
        other._tokens = Tokens(*(array.copy() for array in self._tokens))
        return other

    def advance(self, scores: Scores) -> None:
        """Take the next frames of the utterance."""
        done = 0
        while True:
            done = kernel.advance(
                scores, done, self.graph, self._number, self._fanout, self._tokens,
                self._beam, WANTED_ARCS,
            )  # fmt: skip
            if done == len(scores.values):
                break
            self.free_links()
        self.frame_count += done

    def best_path(self) -> ArcPath:
        """Return the best path so far, whether or not the grammar lets it end where it is."""
        return self._trace_back(np.zeros(len(self.graph.finals), np.float32))

    def best_path_to_a_rest(self) -> ArcPath:
        """Return the best path so far among those that could end here, whatever that would cost."""
        return self._trace_back(np.where(self.graph.finals > -np.inf, np.float32(0), -np.inf))

    def finish(self) -> ArcPath:
        """Return the best path if the utterance ends here. The search can still go on."""
        return self._trace_back(self.graph.finals)

    def arcs_by_promise(self) -> Array:
        """Return the arcs that some path completed, ordered by how near it was to the best."""
        gaps = self._tokens.best_exits
        return np.argsort(-gaps, kind="stable")[: np.isfinite(gaps).sum()]

    def with_states(self, path: ArcPath, scores: Scores) -> Paths:
        """Return a path of this search with each frame's state, given all the frames' scores."""
        frame_count = len(scores.values)
        states, starts = np.zeros(frame_count, np.uint16), np.append(0, path.ends)
        kernel.align_arcs(scores, self.graph, self._number, path.arcs, path.ends, states)
        entered = np.full(frame_count + 1, CONTINUES, np.int32)
        entered[starts[:-1]] = self.graph.arcs["word"][path.arcs]
        entered[starts[-1]] = SILENCE  # for any frames of an unfinished arc
        return Paths(np.array([path.log_score]), scores.bounds, states, entered[:-1])

    def _trace_back(self, finals: Array) -> ArcPath:
        arcs, ends = np.empty((2, self.frame_count), np.int64)
        count, log_score = kernel.trace_back(
            self.graph, self._number, self._tokens, finals, arcs, ends
        )
        return ArcPath(arcs[:count][::-1].copy(), ends[:count][::-1].copy(), log_score)

    def free_links(self) -> None:
        """Free the history of dead paths. `advance` does so whenever it runs out of room."""
        kernel.collect_links(self.graph, self._number, self._tokens)
        needed = self._tokens.status["links"][0] + len(self._tokens.at_nodes)
        if 2 * needed > len(self._tokens.links):
            self._tokens = self._tokens._replace(links=np.resize(self._tokens.links, 4 * needed))
