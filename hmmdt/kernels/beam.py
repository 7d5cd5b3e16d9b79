"""Viterbi beam search by token passing (Young, Russell and Thornton, 1989).

It computes the recursion of `trellis`, one frame at a time, and keeps only the current frame. A
token is the best path that is now in some state: its score, and a link to its history. A link is
made whenever a token leaves an arc, and records that arc, the frame and the link before it.
Tokens that fall more than a beam behind the best one are dropped, and `collect_links` then frees
the links that no token leads back to.
"""

from typing import Any, NamedTuple

import numpy as np

from hmmdt.kernels.jit import helper, inlined, kernel
from hmmdt.kernels.trellis import IMPOSSIBLE, Graph, Scores
from hmmdt.support.arrays import Array

NO_LINK = -1  # the history of a path that has not yet left an arc
BEAM_STEP = 1.1  # the factor by which the beam widens or narrows in one frame
WIDEST_BEAM = 1e6  # nats

TOKEN = np.dtype([("score", "f4"), ("link", "i4")])
LINK = np.dtype([("arc", "i4"), ("end", "i4"), ("previous", "i4")])
# How many frames are done, how much of `active_arcs`, `live_nodes` and `links` is in use, and how
# many epsilon arcs were tried after the last frame. The tokens' scores are kept near zero for
# precision: `offset` is what has been subtracted from them.
STATUS = np.dtype(
    [(name, "i8") for name in ("frames", "arcs", "nodes", "links", "epsilons")]
    + [(name, "f8") for name in ("beam", "best", "offset")]
)


class Fanout(NamedTuple):
    """The arcs that leave each node of a `Graph`.

    Node n's arcs are arcs[arc_bounds[n] : arc_bounds[n + 1]], and likewise its epsilon arcs. Here
    the nodes and arcs of all the graphs are numbered together.
    """

    arcs: Array
    arc_bounds: Array
    epsilons: Array
    epsilon_bounds: Array


class Tokens(NamedTuple):
    """All that a search needs in order to go on.

    Attributes
    ----------
    at_slots : (slots,) of TOKEN
    at_nodes : (nodes,) of TOKEN
    reach : (arcs,)
        How many of each arc's first states may hold a token. It is 0 if the arc is not active.
    best_exits : (arcs,)
        How near to the frame's best token any token has been when it left each arc.
    active_arcs, live_nodes
        The numbers of the arcs and nodes that hold tokens.
    links : (room,) of LINK
    status : (1,) of STATUS
    """

    at_slots: Array
    at_nodes: Array
    reach: Array
    best_exits: Array
    active_arcs: Array
    live_nodes: Array
    links: Array
    status: Array


@inlined
def _put_token(
    at_nodes: Array, live_nodes: Array, status: Any, node: int, score: float, link: int
) -> None:
    """Put a token on a node, in place of any worse one that is there."""
    token = at_nodes[node]
    if token.score == IMPOSSIBLE:
        live_nodes[np.uint32(status.nodes)] = node
        status.nodes += 1
    token.score, token.link = score, link


@helper
def _follow_epsilons(
    epsilons: Array, order: Array, bounds: Array, at_nodes: Array, live_nodes: Array,
    status: Any, queue: Array, is_queued: Array,
) -> None:  # fmt: skip
    """Pass the nodes' tokens along the arcs that take no time, breadth first."""
    cutoff, waiting, head = np.float32(status.best - status.beam), status.nodes, 0
    status.epsilons = 0
    for n in range(waiting):
        queue[n] = live_nodes[n]
        is_queued[queue[n]] = True
    while waiting:
        node = queue[head]
        head, waiting, is_queued[node] = (head + 1) % len(queue), waiting - 1, False
        token = at_nodes[node]
        status.epsilons += bounds[node + 1] - bounds[node]
        for e in range(np.uint64(bounds[node]), np.uint64(bounds[node + 1])):
            arc = epsilons[np.uint32(order[e])]
            score, target = token.score + arc.weight, np.uint32(arc.target)
            if score > max(cutoff, at_nodes[target].score):
                _put_token(at_nodes, live_nodes, status, target, score, token.link)
                has_epsilons = bounds[target + 1] > bounds[target]
                if has_epsilons and not is_queued[target]:
                    queue[(head + waiting) % len(queue)] = target
                    waiting, is_queued[target] = waiting + 1, True


@kernel
def advance(
    scores: Scores,
    first_frame: int,
    graph: Graph,
    g: int,
    fanout: Fanout,
    tokens: Tokens,
    narrowest: float,
    wanted_arcs: int,
) -> int:
    """Pass the tokens through graph g, over one utterance's frames from `first_frame` on.

    The beam widens while a frame uses fewer than `wanted_arcs`, epsilon arcs included. Otherwise
    it narrows as far as `narrowest`. So in a small graph, pruning stops after the first frames.

    Returns
    -------
    The frame at which it stopped: the end, or an earlier one if the links ran out of room.
    """
    here, beyond = graph.offsets[g], graph.offsets[g + 1]
    arcs, leaving, arc_bounds = graph.arcs[here.arc :], fanout.arcs, fanout.arc_bounds[here.node :]
    epsilon_bounds, has_epsilons = fanout.epsilon_bounds[here.node :], beyond.epsilon > here.epsilon
    states, log_self_loops = graph.states[here.slot :], graph.log_self_loops[0, here.slot :]
    values, columns = scores.values, scores.columns[0]
    at_slots, at_nodes, reach, best_exits, active_arcs, live_nodes, links, _ = tokens
    status = tokens.status[0]
    queue, is_queued = np.empty(len(at_nodes), np.int32), np.zeros(len(at_nodes), np.bool_)

    for t in range(first_frame, len(values) + 1):
        # 1. Follow the epsilon arcs from the nodes that tokens have just reached.
        if has_epsilons and (t > first_frame or status.frames == 0):
            _follow_epsilons(
                graph.epsilons, fanout.epsilons, epsilon_bounds, at_nodes, live_nodes,
                status, queue, is_queued,
            )  # fmt: skip
        if t == len(values) or status.links + len(at_nodes) > len(links):
            return t

        # 2. Move each node's token to the gate of each arc that leaves it. The gate is the slot
        # `before` the arc's first state, and emits no frame.
        cutoff, active_count = np.float32(status.best - status.beam), status.arcs
        for n in range(status.nodes):
            node = np.uint32(live_nodes[n])
            token = at_nodes[node]
            for k in range(np.uint64(arc_bounds[node]), np.uint64(arc_bounds[node + 1])):
                a = np.uint32(leaving[k] - here.arc)
                if token.score + arcs[a].weight > cutoff:
                    gate = at_slots[np.uint32(arcs[a].before)]
                    gate.score, gate.link = token.score + arcs[a].weight, token.link
                    if reach[a] == 0:
                        active_arcs[np.uint32(active_count)] = a
                        active_count += 1
            token.score = IMPOSSIBLE
        status.nodes = 0

        # 3. Spend the frame: each token stays in its state, or moves on to the next one.
        shift, best = scores.peaks[t] + np.float32(status.best), IMPOSSIBLE
        for n in range(active_count):
            a = np.uint32(active_arcs[n])
            before, held = arcs[a].before, reach[a]
            last = min(before + held + 1, arcs[a].after - 1)
            if last > before + held:
                at_slots[np.uint32(last)].score = IMPOSSIBLE
            for k in range(last, before, -1):
                slot = np.uint32(k)
                stayed, moved = at_slots[slot], at_slots[np.uint32(k - 1)]
                has_moved = moved.score >= stayed.score
                score = moved.score if has_moved else stayed.score
                stayed.link = moved.link if has_moved else stayed.link
                emitted = values[np.uint32(t), columns[states[slot]]] - shift
                stayed.score = score + (emitted + log_self_loops[slot])
                best = stayed.score if stayed.score > best else best
            at_slots[np.uint32(before)].score = IMPOSSIBLE
            reach[a] = last - before
        status.frames += 1
        status.best, status.offset = best, status.offset + shift

        # 4. Drop the tokens outside the beam, and move those in last states on to their nodes.
        cutoff, status.arcs = np.float32(best - status.beam), 0
        for n in range(active_count):
            a = np.uint32(active_arcs[n])
            before, last = arcs[a].before, arcs[a].before + reach[a]
            while last > before and not at_slots[np.uint32(last)].score > cutoff:
                last -= 1
            reach[a] = last - before
            if last > before:
                active_arcs[np.uint32(status.arcs)] = a
                status.arcs += 1
            if last == arcs[a].after - 1:
                score = at_slots[np.uint32(last)].score
                best_exits[a] = max(best_exits[a], score - best)
                target = np.uint32(arcs[a].target)
                if score > at_nodes[target].score:
                    _put_token(at_nodes, live_nodes, status, target, score, a)

        # 5. Each node's token holds the arc that it came by. Record that in a new link.
        for n in range(status.nodes):
            token, link = at_nodes[np.uint32(live_nodes[n])], links[np.uint32(status.links)]
            link.arc, link.end = token.link, status.frames
            link.previous = at_slots[np.uint32(arcs[np.uint32(link.arc)].after - 1)].link
            token.link = status.links
            status.links += 1

        if status.arcs + status.epsilons < wanted_arcs:
            status.beam = max(min(status.beam * BEAM_STEP, WIDEST_BEAM), narrowest)
        else:
            status.beam = max(status.beam / BEAM_STEP, narrowest)
    return len(values)


@kernel
def collect_links(graph: Graph, g: int, tokens: Tokens) -> None:
    """Free the links that are in no token's history, and move the others to the front."""
    arcs, links, status = graph.arcs[graph.offsets[g].arc :], tokens.links, tokens.status[0]
    # One more entry stands for NO_LINK, which indexes the last.
    is_live = np.zeros(status.links + 1, np.bool_)
    new_number = np.full(status.links + 1, NO_LINK, np.int32)
    for is_marking in (True, False):  # first mark the tokens' links, and later renumber them
        for n in range(status.arcs + status.nodes):
            if n < status.arcs:
                a = tokens.active_arcs[n]
                held = tokens.at_slots[arcs[a].before + 1 :][: tokens.reach[a]]
            else:
                held = tokens.at_nodes[tokens.live_nodes[n - status.arcs] :][:1]
            for token in held:
                if token.score > IMPOSSIBLE and is_marking:
                    is_live[token.link] = True
                elif token.score > IMPOSSIBLE:
                    token.link = new_number[token.link]
        if is_marking:
            for k in range(status.links - 1, -1, -1):  # a link is newer than the one before it
                is_live[links[k].previous] |= is_live[k]
            old_count, status.links = status.links, 0
            for k in range(old_count):
                if is_live[k]:
                    old, new = links[k], links[status.links]
                    new.arc, new.end, new.previous = old.arc, old.end, new_number[old.previous]
                    new_number[k] = status.links
                    status.links += 1


@kernel
def trace_back(
    graph: Graph, g: int, tokens: Tokens, finals: Array, arcs: Array, ends: Array
) -> tuple[int, float]:
    """Write the arcs of the best path that ends at a node, and their end frames, last one first.

    If the beam has left no token on a final node, the path is that of the best token in any
    state, without the arc that it is in, and its score is IMPOSSIBLE.

    Returns
    -------
    The number of arcs, and the path's log score.
    """
    here, status = graph.offsets[g], tokens.status[0]
    best, link = IMPOSSIBLE, NO_LINK
    for node in tokens.live_nodes[: status.nodes]:
        token = tokens.at_nodes[node]
        if token.score + finals[here.node + node] > best:
            best, link = token.score + finals[here.node + node], token.link
    log_score = status.offset + best
    if best == IMPOSSIBLE:
        for a in tokens.active_arcs[: status.arcs]:
            for token in tokens.at_slots[graph.arcs[here.arc + a].before + 1 :][: tokens.reach[a]]:
                if token.score > best:
                    best, link = token.score, token.link
    count = 0
    while link != NO_LINK:
        arcs[count], ends[count] = here.arc + tokens.links[link].arc, tokens.links[link].end
        count, link = count + 1, tokens.links[link].previous
    return count, log_score


@kernel
def align_arcs(
    scores: Scores, graph: Graph, g: int, arcs: Array, ends: Array, states: Array
) -> None:
    """Fill in the state of each frame, by a small Viterbi search within each arc of a path."""
    first_slot, columns, start = graph.offsets[g].slot, scores.columns[0], 0
    for n in range(len(arcs)):
        arc = graph.arcs[arcs[n]]
        row = graph.states[first_slot + arc.before + 1 : first_slot + arc.after]
        log_self_loops = graph.log_self_loops[0, first_slot + arc.before + 1 :]
        alpha = np.full(len(row) + 1, -np.inf)  # alpha[0] is the gate, and alpha[k + 1] state k
        alpha[0] = 0
        has_moved = np.empty((ends[n] - start, len(row)), np.bool_)
        for t in range(start, ends[n]):
            for k in range(len(row) - 1, -1, -1):
                has_moved[t - start, k] = alpha[k] >= alpha[k + 1]
                emitted = scores.values[t, columns[row[k]]] + log_self_loops[k]
                alpha[k + 1] = max(alpha[k], alpha[k + 1]) + emitted
            alpha[0] = -np.inf
        k = len(row) - 1
        for t in range(ends[n] - 1, start - 1, -1):
            states[t] = row[k]
            k -= int(has_moved[t - start, k] and k > 0)
        start = ends[n]
