"""Viterbi and forward-backward: one recursion, run in either direction, with max or with sum.

    alpha[t, j] = max or sum of (alpha[t - 1, j], alpha[t - 1, j - 1]) + log a_j + log b_j(x_t)

where b_j is state j's density and a_j its self-loop probability. A path that spends k frames in
a state truly pays (k - 1) log a + log(1 - a). The recursion charges k log a, and the rest,
log((1 - a) / a), is the same for every path through the word, so it is in the weight of the
word's arc. See Rabiner (1989), "A tutorial on hidden Markov models", section III.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hmmdt.kernels.jit import helper, inlined, kernel
from hmmdt.kernels.lanes import LANES, any_at_least, exp, full, gather, load, log, maximum, store
from hmmdt.support.arrays import Array

IMPOSSIBLE = np.float32(-np.inf)  # the log score where there is no path
NO_WORD = -1  # a word number that no arc with states has
NEGLIGIBLE_GAP = 16  # nats; adding a term this much smaller does not change a float32

# A slot is one column of the trellis. An arc's states occupy the slots strictly between `before`
# and `after`. Those two slots are gates: they hold the score of the node at that end of the arc,
# so that the first and last states have a neighbour to read like any other.
ARC = np.dtype(
    [(name, "i4") for name in ("source", "target", "word", "before", "after")] + [("weight", "f4")]
)
# One frame of a path: its slot and state, the word of any arc that begins there, and the log weight
# that the path gains there beyond the frame's likelihood.
STEP = np.dtype([("slot", "i4"), ("entered", "i4"), ("log_weight", "f4"), ("state", "u2")], True)
# Where one graph's nodes, arcs, epsilon arcs and slots start among those of all the graphs.
OFFSETS = np.dtype([(name, "i8") for name in ("node", "arc", "epsilon", "slot")])


class Graph(NamedTuple):
    """Graphs of HMM states, side by side. Each numbers its nodes and slots from 0.

    Node 0 is each graph's start.

    Attributes
    ----------
    offsets : (graphs + 1,) of OFFSETS
        Where each graph starts in the other arrays.
    arcs : (arcs,) of ARC
        The arcs that say a word or a non-word, each through a sequence of states.
    epsilons : (epsilon arcs,) of ARC
        The arcs that take no time, in topological order.
    finals : (nodes,)
        The log weight of ending at each node.
    states : (slots + padding,)
        The state in each slot.
    log_self_loops : (1, slots + padding)
        The log self-loop probability of the state in each slot.
    """

    offsets: Array
    arcs: Array
    epsilons: Array
    finals: Array
    states: Array
    log_self_loops: Array


class Scores(NamedTuple):
    """State log likelihoods, for several utterances end to end.

    Attributes
    ----------
    values : (frames, columns)
        The log likelihood of each frame in the state of each column.
    peaks : (frames,)
        Each frame's best log likelihood. The kernels subtract it, to keep float32 precise.
    bounds : (utterances + 1,)
        Where each utterance's frames start.
    columns : (utterances, states), or one row for all
        The column of each state. It is the state's own number unless few states are scored.
    """

    values: Array
    peaks: Array
    bounds: Array
    columns: Array


@helper
def slot_columns(scores: Scores, u: int, graph: Graph, g: int) -> Array:
    """Return the column of utterance u's scores for each slot of graph g and its padding."""
    column_of_state = scores.columns[min(u, len(scores.columns) - 1)]
    first, end = graph.offsets[g].slot, graph.offsets[g + 1].slot
    columns = np.empty(end - first + LANES + 1, np.uint16)
    for slot in range(len(columns)):
        columns[slot] = column_of_state[graph.states[first + slot]]
    return columns


@inlined
def _combine(a: float, b: float, summed: bool) -> float:
    """Return log(e^a + e^b) if paths are `summed`, or else the larger of a and b."""
    if summed and abs(a - b) < NEGLIGIBLE_GAP:
        return np.float32(max(a, b) + math.log1p(math.exp(-abs(a - b))))  # type: ignore[return-value]
    return a if a > b else b


@helper
def _follow_epsilons(epsilons: Array, nodes: Array, forwards: bool, summed: bool) -> None:
    """Pass the nodes' scores along the arcs that take no time."""
    if forwards:
        for arc in epsilons:
            from_node, to_node = np.uint32(arc.source), np.uint32(arc.target)
            nodes[to_node] = _combine(nodes[to_node], nodes[from_node] + arc.weight, summed)
    else:
        for arc in epsilons[::-1]:
            from_node, to_node = np.uint32(arc.target), np.uint32(arc.source)
            nodes[to_node] = _combine(nodes[to_node], nodes[from_node] + arc.weight, summed)


@helper
def sweep(
    scores: Scores, u: int, graph: Graph, g: int, step: int, summed: bool, room: Array
) -> tuple[Array, Array]:
    """Run utterance u through graph g, forwards (step 1) or backwards (step -1).

    Row b of both results is the boundary before frame b. They are laid out in `room`.

    Returns
    -------
    slots : (frames + 1, slots + padding)
        The score of having just spent a frame in each slot's state: alpha, or beta.
    nodes : (frames + 1, nodes)
        The score of reaching each node.
    """
    here, beyond = graph.offsets[g], graph.offsets[g + 1]
    arcs = graph.arcs[here.arc : beyond.arc]
    epsilons = graph.epsilons[here.epsilon : beyond.epsilon]
    values, peaks = scores.values, scores.peaks
    columns, log_self_loops = slot_columns(scores, u, graph, g), graph.log_self_loops
    first_frame = scores.bounds[u]
    frame_count = scores.bounds[u + 1] - first_frame
    width = beyond.slot - here.slot
    forwards = step > 0
    rows, padded, node_count = frame_count + 1, len(columns), beyond.node - here.node
    slots = room[: rows * padded].reshape((rows, padded))
    nodes = room[rows * padded : rows * (padded + node_count)].reshape((rows, node_count))
    for done in range(frame_count + 1):
        b = np.uint64(done if forwards else frame_count - done)
        for n in range(nodes.shape[1]):
            nodes[b, n] = IMPOSSIBLE
        if done == 0:
            for slot in range(slots.shape[1]):
                slots[b, slot] = IMPOSSIBLE
            for n in range(nodes.shape[1]):
                start = np.float32(0) if n == 0 else IMPOSSIBLE
                nodes[b, n] = start if forwards else graph.finals[here.node + n]
        else:  # Spend a frame: stay in each state, or move on from its neighbour.
            previous = np.int64(b) - step
            t = first_frame + min(np.int64(b), previous)
            slots[b, 0] = IMPOSSIBLE
            store(slots, b, width + 1, full(IMPOSSIBLE))
            for slot in range(1, width + 1, LANES):
                stayed, moved = load(slots, previous, slot), load(slots, previous, slot - step)
                best = maximum(stayed, moved)
                if summed:
                    best = best + log(full(1) + exp((stayed - best) + (moved - best)))
                emitted = gather(values, t, slot, columns) - full(peaks[t])
                store(slots, b, slot, best + (emitted + load(log_self_loops, 0, here.slot + slot)))
        for a in range(len(arcs)):  # Leave each arc for the node at its far end.
            arc = arcs[a]
            if forwards:
                node, leaving = arc.target, slots[b, np.uint32(arc.after - 1)]
            else:
                node, leaving = arc.source, slots[b, np.uint32(arc.before + 1)] + arc.weight
            nodes[b, np.uint32(node)] = _combine(nodes[b, np.uint32(node)], leaving, summed)
        _follow_epsilons(epsilons, nodes[b], forwards, summed)

        for a in range(len(arcs)):  # Wait at each arc's gate for the next frame.
            arc = arcs[a]
            if forwards:
                slots[b, np.uint32(arc.before)] = nodes[b, np.uint32(arc.source)] + arc.weight
            else:
                slots[b, np.uint32(arc.after)] = nodes[b, np.uint32(arc.target)]
    return slots, nodes


@helper
def _trace_back(
    graph: Graph, g: int, slots: Array, nodes: Array, node: int, steps: Array, weight: float
) -> None:
    """Follow the best path back from `node` at the last boundary, where it ends with `weight`.

    No back-pointers were kept: each choice is made again from the scores.
    """
    here, beyond = graph.offsets[g], graph.offsets[g + 1]
    b = len(nodes) - 1
    paying = steps[b - 1]  # an arc that takes no time is charged to the frame after it, if any
    paying.log_weight += weight
    while True:
        best, came_by, is_epsilon = IMPOSSIBLE, graph.arcs[here.arc], False
        for a in range(here.arc, beyond.arc):
            arc = graph.arcs[a]
            if arc.target == node and slots[b, arc.after - 1] > best:
                best, came_by = slots[b, arc.after - 1], arc
        for e in range(here.epsilon, beyond.epsilon):
            arc = graph.epsilons[e]
            if arc.target == node and nodes[b, arc.source] + arc.weight > best:
                best, came_by, is_epsilon = nodes[b, arc.source] + arc.weight, arc, True
        if b == 0 and (node == 0 or best == IMPOSSIBLE):
            return
        node = came_by.source
        if not is_epsilon:
            slot = came_by.after - 1
            while slot > came_by.before:
                b -= 1
                steps[b].slot, steps[b].state = slot, graph.states[here.slot + slot]
                steps[b].log_weight += graph.log_self_loops[0, here.slot + slot]
                if slots[b, slot - 1] >= slots[b, slot]:
                    slot -= 1
            paying = steps[b]
            paying.entered = came_by.word
        paying.log_weight += came_by.weight


@kernel
def viterbi(
    scores: Scores,
    graph: Graph,
    utterances: Array,
    graphs: Array,
    room: Array,
    totals: Array,
    steps: Array,
) -> None:
    """Find the best path of utterances[n] through graphs[n], for each n.

    `totals` gets each path's score, less its frames' peaks. The paths go end to end in `steps`,
    which has a STEP for each frame.
    """
    start = 0
    for n in range(len(utterances)):
        g = graphs[n]
        slots, nodes = sweep(scores, utterances[n], graph, g, np.int64(1), np.bool_(False), room[0])
        finals = graph.finals[graph.offsets[g].node :]
        last_node, totals[n] = np.int64(0), IMPOSSIBLE
        for node in range(nodes.shape[1]):
            if nodes[-1, node] + finals[node] > totals[n]:
                last_node, totals[n] = np.int64(node), nodes[-1, node] + finals[node]
        if totals[n] > IMPOSSIBLE and len(nodes) > 1:
            _trace_back(graph, g, slots, nodes, last_node, steps[start:], finals[last_node])
        start += len(nodes) - 1


@helper
def _log_self_loops(graph: Graph, g: int, left_out: int) -> Array:
    """Return each slot's log self-loop, of shape (1, slots + padding).

    Gates, and the slots of the word `left_out`, get infinity. That puts them outside every beam.
    """
    here, beyond = graph.offsets[g], graph.offsets[g + 1]
    log_self_loops = np.full((1, beyond.slot - here.slot + LANES), np.inf, np.float32)
    for arc in graph.arcs[here.arc : beyond.arc]:
        if arc.word != left_out:
            for slot in range(arc.before + 1, arc.after):
                log_self_loops[0, slot] = graph.log_self_loops[0, here.slot + slot]
    return log_self_loops


@inlined
def _gaps(
    scores: Scores, t: int, columns: Array, log_self_loops: Array,
    alpha: Array, beta: Array, b: int, first: int, total: float,
) -> Any:  # fmt: skip
    """Return alpha + beta - total for LANES slots from `first`, at the frame after boundary b."""
    emitted = gather(scores.values, t, first, columns) - full(scores.peaks[t])
    counted_twice = emitted + load(log_self_loops, 0, first)
    return load(alpha, b + 1, first) + load(beta, b, first) - counted_twice - full(total)


@helper
def _count_visits(
    graph: Graph, g: int, alpha: Array, beta: Array, total: float, lowest: float, visits: Array
) -> None:
    """Add each arc's expected count to its states' visits: with no skips, it enters each once."""
    here, beyond = graph.offsets[g], graph.offsets[g + 1]
    for arc in graph.arcs[here.arc : beyond.arc]:
        taken = 0.0
        for b in range(len(alpha) - 1):
            entering = alpha[b, arc.before] + beta[b, arc.before + 1] - total
            if entering >= lowest:
                taken += math.exp(entering)
        for slot in range(arc.before + 1, arc.after):
            visits[graph.states[here.slot + slot]] += taken


@kernel
def forward_backward(
    scores: Scores,
    graph: Graph,
    graphs: Array,
    summed: bool,
    beams: Array,
    room: Array,
    totals: Array,
    times: Array,
    states: Array,
    gaps: Array,
    visits: Array,
) -> int:
    """Fill `times`, `states` and `gaps` with the cells in each beam, and return their number.

    A cell's gap is alpha + beta - total, and utterance u keeps those of at least -beams[u].
    `totals` gets each utterance's total, less its frames' peaks.

    If paths are `summed`, a gap is the cell's log posterior, and `visits` gains the expected number
    of times that each state is entered. If not, a gap is the score of the best path through the
    cell minus that of the best path of all.
    """
    count = 0
    row = np.empty((1, LANES), np.float32)
    for u in range(len(graphs)):
        g = graphs[u]
        alpha, _ = sweep(scores, u, graph, g, np.int64(1), summed, room[0])
        beta, nodes = sweep(scores, u, graph, g, np.int64(-1), summed, room[1])
        total = totals[u] = nodes[0, 0]
        if total == IMPOSSIBLE:
            continue
        lowest = np.float32(-beams[u])
        if summed:
            _count_visits(graph, g, alpha, beta, total, lowest, visits)

        log_self_loops = _log_self_loops(graph, g, np.int64(NO_WORD))
        slot_states = graph.states[graph.offsets[g].slot :]
        columns = slot_columns(scores, u, graph, g)
        for b in range(len(alpha) - 1):
            t = scores.bounds[u] + b
            for first in range(0, log_self_loops.shape[1] - LANES, LANES):
                gap = _gaps(scores, t, columns, log_self_loops, alpha, beta, b, first, total)
                if not any_at_least(gap, full(lowest)):
                    continue
                store(row, 0, 0, gap)
                for lane in range(LANES):
                    if row[0, lane] >= lowest:
                        slot = np.uint32(first + lane)
                        times[count], gaps[count] = t, row[0, lane]
                        states[count] = slot_states[slot]
                        count += 1
    return count


@kernel
def word_margins(
    scores: Scores,
    graph: Graph,
    words: Array,
    starts: Array,
    ends: Array,
    room: Array,
    margins: Array,
) -> None:
    """Fill margins[n] for each word n of one utterance, which lasts from starts[n] to ends[n].

    At each frame of the word, take the best path that is then in any other word or non-word. The
    margin is how far that path falls short of the best of all, at the frame where it is furthest.
    """
    zero = np.int64(0)
    alpha, _ = sweep(scores, zero, graph, zero, np.int64(1), np.bool_(False), room[0])
    beta, nodes = sweep(scores, zero, graph, zero, np.int64(-1), np.bool_(False), room[1])
    columns, row = slot_columns(scores, zero, graph, zero), np.empty((1, LANES), np.float32)
    for n in range(len(words)):
        log_self_loops = _log_self_loops(graph, zero, np.int64(words[n]))
        margins[n] = 0
        for t in range(starts[n], ends[n]):
            rival_gaps = full(IMPOSSIBLE)
            for first in range(0, log_self_loops.shape[1] - LANES, LANES):
                gap = _gaps(scores, t, columns, log_self_loops, alpha, beta, t, first, nodes[0, 0])
                rival_gaps = maximum(gap, rival_gaps)  # a NaN, from an impossible cell, loses
            store(row, 0, 0, rival_gaps)
            best = IMPOSSIBLE
            for lane in range(LANES):
                best = max(best, row[0, lane])
            margins[n] = max(margins[n], -best)
