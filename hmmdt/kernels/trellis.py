"""Viterbi and forward-backward: one recursion, run in either direction, with max or with sum.

Transitions need no place in it. A path that spends k frames in a state pays
k log(stay) + log(leave / stay): the first term is part of the state's score, and the second is
part of the weight of the word's arc.
"""

import math
from typing import NamedTuple

import numpy as np

from hmmdt.arrays import Array
from hmmdt.kernels.jit import helper, kernel
from hmmdt.kernels.lanes import LANES, exp, full, gather, load, log, maximum, store

IMPOSSIBLE = np.float32(-np.inf)

# An arc's states occupy the slots strictly between `before` and `after`. Those two are gates:
# they hold the score of the node at that end, so that every state can look at its neighbour.
ARC = np.dtype(
    [(name, "i4") for name in ("source", "target", "word", "before", "after")] + [("weight", "f4")]
)
EXTENT = np.dtype([(name, "i8") for name in ("node", "arc", "link", "slot")])


class Graph(NamedTuple):
    """State graphs, side by side. Each numbers its nodes and slots from 0, its start."""

    extents: Array  # graph g owns the items from extents[g] to extents[g + 1]
    arcs: Array  # words and silences
    links: Array  # arcs that take no time, in topological order
    finals: Array  # the weight of ending at each node
    states: Array  # the state in each slot


class Scores(NamedTuple):
    """Log scores of frames by states, for several utterances end to end."""

    values: Array
    peaks: Array  # each frame's best. Searches subtract it, to keep float32 precise
    bounds: Array


@helper
def _plus(a: float, b: float, summed: bool) -> float:
    if summed and abs(a - b) < 16:
        return np.float32(max(a, b) + math.log1p(math.exp(-abs(a - b))))  # type: ignore[return-value]
    return max(a, b)


@helper
def sweep(
    scores: Scores, u: int, graph: Graph, g: int, step: int, summed: bool
) -> tuple[Array, Array]:
    """Run utterance u through graph g, forwards (step 1) or backwards (step -1).

    Row b of both results is the boundary before frame b. `nodes` has the score of reaching each
    node there, and `slots` that of having just spent a frame in each state.
    """
    here, beyond = graph.extents[g], graph.extents[g + 1]
    arcs, links = graph.arcs[here.arc : beyond.arc], graph.links[here.link : beyond.link]
    values, peaks, states = scores.values, scores.peaks, graph.states
    first, length = scores.bounds[u], scores.bounds[u + 1] - scores.bounds[u]
    width, forwards = beyond.slot - here.slot, step > 0
    slots = np.empty((length + 1, width + LANES + 1), np.float32)
    nodes = np.empty((length + 1, beyond.node - here.node), np.float32)
    for done in range(length + 1):
        b = np.uint64(done if forwards else length - done)
        for n in range(nodes.shape[1]):
            nodes[b, n] = IMPOSSIBLE
        if done == 0:
            for slot in range(slots.shape[1]):
                slots[b, slot] = IMPOSSIBLE
            for n in range(nodes.shape[1]):
                start = np.float32(0) if n == 0 else IMPOSSIBLE
                nodes[b, n] = start if forwards else graph.finals[here.node + n]
        else:
            previous = np.int64(b) - step
            t = first + min(np.int64(b), previous)
            slots[b, 0] = IMPOSSIBLE
            store(slots, b, width + 1, full(IMPOSSIBLE))
            for slot in range(1, width + 1, LANES):
                stayed, moved = load(slots, previous, slot), load(slots, previous, slot - step)
                best = maximum(stayed, moved)
                if summed:
                    best = best + log(full(1) + exp((stayed - best) + (moved - best)))
                emitted = gather(values, t, here.slot + slot, states) - full(peaks[t])
                store(slots, b, slot, best + emitted)
        for a in range(len(arcs)):
            arc = arcs[a]
            node = np.uint32(arc.target if forwards else arc.source)
            leaving = slots[b, np.uint32(arc.after - 1 if forwards else arc.before + 1)]
            nodes[b, node] = _plus(
                nodes[b, node], leaving if forwards else leaving + arc.weight, summed
            )
        for i in range(len(links)):
            link = links[i if forwards else len(links) - 1 - i]
            near = np.uint32(link.source if forwards else link.target)
            far = np.uint32(link.target if forwards else link.source)
            nodes[b, far] = _plus(nodes[b, far], nodes[b, near] + link.weight, summed)
        for a in range(len(arcs)):
            arc = arcs[a]
            if forwards:
                slots[b, np.uint32(arc.before)] = nodes[b, np.uint32(arc.source)] + arc.weight
            else:
                slots[b, np.uint32(arc.after)] = nodes[b, np.uint32(arc.target)]
    return slots, nodes


@kernel
def viterbi(
    scores: Scores,
    graph: Graph,
    utterances: Array,
    graphs: Array,
    totals: Array,
    states: Array,
    entered: Array,
) -> None:
    """The best path of each (utterance, graph) pair, end to end in `states`.

    `entered` gets the word, or silence, that begins at each frame where one does.
    """
    offset = 0
    for job in range(len(utterances)):
        slots, nodes = sweep(
            scores, utterances[job], graph, graphs[job], np.int64(1), np.bool_(False)
        )
        here, beyond = graph.extents[graphs[job]], graph.extents[graphs[job] + 1]
        b, node, totals[job] = len(nodes) - 1, 0, IMPOSSIBLE
        for n in range(nodes.shape[1]):
            if nodes[b, n] + graph.finals[here.node + n] > totals[job]:
                node, totals[job] = n, nodes[b, n] + graph.finals[here.node + n]
        while b > 0 and totals[job] > IMPOSSIBLE:
            best, came_by, timeless = IMPOSSIBLE, graph.arcs[here.arc], False
            for a in range(here.arc, beyond.arc):
                arc = graph.arcs[a]
                if arc.target == node and slots[b, arc.after - 1] > best:
                    best, came_by = slots[b, arc.after - 1], arc
            for a in range(here.link, beyond.link):
                link = graph.links[a]
                if link.target == node and nodes[b, link.source] + link.weight > best:
                    best, came_by, timeless = nodes[b, link.source] + link.weight, link, True
            node = came_by.source
            if not timeless:
                slot = came_by.after - 1
                while slot > came_by.before:
                    b -= 1
                    states[offset + b] = graph.states[here.slot + slot]
                    if slots[b, slot - 1] >= slots[b, slot]:
                        slot -= 1
                entered[offset + b] = came_by.word
        offset += len(nodes) - 1


@kernel
def forward_backward(
    scores: Scores,
    graph: Graph,
    graphs: Array,
    summed: bool,
    beams: Array,
    totals: Array,
    times: Array,
    states: Array,
    gaps: Array,
    visits: Array,
) -> int:
    """List the cells through which the paths score within beams[u] of all paths; return how many.

    A gap is the log posterior of its cell or, if not `summed`, how far the best path through
    the cell falls short of the best of all. If `summed`, `visits` gains the expected number of
    times that each word is entered.
    """
    count = 0
    for u in range(len(graphs)):
        here, beyond = graph.extents[graphs[u]], graph.extents[graphs[u] + 1]
        alpha, _ = sweep(scores, u, graph, graphs[u], np.int64(1), summed)
        beta, nodes = sweep(scores, u, graph, graphs[u], np.int64(-1), summed)
        totals[u] = nodes[0, 0]
        values, all_states, width = scores.values, graph.states, beyond.slot - here.slot
        through, lowest = np.empty((1, alpha.shape[1]), np.float32), np.float32(-beams[u])
        for b in range(len(alpha) - 1 if totals[u] > IMPOSSIBLE else 0):
            t = scores.bounds[u] + b
            for slot in range(0, width, LANES):
                # Both directions counted this frame's own score.
                emitted = gather(values, t, here.slot + slot, all_states) - full(scores.peaks[t])
                both = load(alpha, b + 1, slot) + load(beta, b, slot)
                store(through, 0, slot, both - emitted - full(totals[u]))
            for a in range(here.arc, beyond.arc):
                arc = graph.arcs[a]
                entering = alpha[b, arc.before] + beta[b, arc.before + 1] - totals[u]
                if summed and entering >= lowest:
                    visits[arc.word] += math.exp(entering)
                for slot in range(np.uint32(arc.before + 1), np.uint32(arc.after)):
                    if through[0, slot] >= lowest:
                        times[count], gaps[count] = t, through[0, slot]
                        states[count] = all_states[here.slot + slot]
                        count += 1
    return count
