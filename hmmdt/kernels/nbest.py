"""The N best distinct word strings, by tree-trellis search (Soong and Huang, 1991).

A forward Viterbi pass knows the best way to end each word at each time. Strings then grow
backwards, a word at a time and best first. An ending plus the best beginning for it is an exact
score, and different endings are different strings, so only N candidates need ever be kept.

An ending is described by its backward scores: beta[node, b] is the best score of saying it from
that node, starting at the boundary before frame b.
"""

import numpy as np

from hmmdt.kernels.jit import helper, kernel
from hmmdt.kernels.trellis import IMPOSSIBLE, Graph, Scores, sweep
from hmmdt.support.arrays import Array

ROUNDING = 1.0  # nats; far more than two ways of adding up one path can differ by
EMPTY_ENDING = -1  # in place of a candidate's number


@helper
def _prepend(
    scores: Scores, u: int, graph: Graph, arcs: Array, after: Array, before: Array, slots: Array
) -> None:
    """Raise `before` to the score of taking one of these arcs and then going on by `after`.

    The two may be one array, for arcs that can follow each other. `slots` is scratch space.
    """
    values, peaks = scores.values, scores.peaks
    states, log_self_loops = graph.states, graph.log_self_loops
    for a in arcs:
        for slot in range(graph.arcs[a].before, graph.arcs[a].after):
            slots[slot] = IMPOSSIBLE
    for b in range(after.shape[1] - 2, -1, -1):
        t = np.uint64(scores.bounds[u] + b)
        for a in arcs:
            arc = graph.arcs[a]
            first, end = np.uint32(arc.before + 1), np.uint32(arc.after)
            slots[end] = after[np.uint32(arc.target), b + 1]
            for slot in range(first, end):
                emitted = (values[t, states[slot]] - peaks[t]) + log_self_loops[0, slot]
                slots[slot] = max(slots[slot], slots[slot + 1]) + emitted
            source = np.uint32(arc.source)
            before[source, b] = max(before[source, b], slots[first] + arc.weight)


@helper
def _follow_epsilons(graph: Graph, beta: Array) -> None:
    for e in range(len(graph.epsilons) - 1, -1, -1):
        arc = graph.epsilons[e]
        near, far = beta[arc.source], beta[arc.target]
        for b in range(len(near)):
            near[b] = max(near[b], far[b] + arc.weight)


@helper
def _score_extensions(
    graph: Graph, alpha: Array, nodes: Array, beta: Array, floor: float, extensions: Array
) -> None:
    """extensions[w] = the best whole path in which word w comes just before this ending.

    The last is for no word at all: the ending is then the whole string. Boundaries through which
    no path at all scores above `floor` are skipped, and those are nearly all.
    """
    for word in range(len(extensions)):
        extensions[word] = IMPOSSIBLE
    for b in range(1, len(alpha)):
        best = IMPOSSIBLE
        for node in range(len(beta)):
            best = max(best, nodes[b, node] + beta[node, b])
        if best <= floor:
            continue
        for a in range(len(graph.arcs)):
            arc = graph.arcs[a]
            if arc.word >= 0:
                whole = alpha[b, np.uint32(arc.after - 1)] + beta[np.uint32(arc.target), b]
                extensions[np.uint32(arc.word)] = max(extensions[np.uint32(arc.word)], whole)
    extensions[-1] = beta[0, 0]


@helper
def _copy(source: Array, target: Array) -> None:
    """target[:] = source, which Numba is slow to compile."""
    for node in range(len(source)):
        for b in range(source.shape[1]):
            target[node, b] = source[node, b]


@helper
def _worst(totals: Array) -> int:
    worst = 0
    for k in range(len(totals)):
        if totals[k] < totals[worst]:
            worst = k
    return worst


@helper
def _best_unfinished(totals: Array, finished: Array) -> int:
    best = EMPTY_ENDING
    for k in range(len(totals)):
        if not finished[k] and (best == EMPTY_ENDING or totals[k] > totals[best]):
            best = k
    return best


@kernel
def best_strings(
    scores: Scores,
    graph: Graph,
    arcs_by_word: Array,
    word_bounds: Array,
    room: Array,
    totals: Array,
    word_counts: Array,
    words: Array,
) -> None:
    """Fill in each utterance's N best strings, in any order. `graph` holds one graph.

    Each state's scores must be in the column of its own number.

    Parameters
    ----------
    arcs_by_word, word_bounds
        The numbers of the arcs: those of non-words up to word_bounds[0], and then word w's up to
        word_bounds[w + 1].
    totals : (utterances, N)
        Starts as IMPOSSIBLE.
    word_counts : (utterances, N)
    words : (utterances, N, room)
        Each string backwards.
    """
    n, node_count = totals.shape[1], len(graph.finals)
    no_word = len(word_bounds) - 1
    extensions = np.empty(no_word + 1, np.float32)
    ending = np.empty(words.shape[2], np.int32)
    finished = np.empty(n, np.bool_)
    slots = np.empty(len(graph.states), np.float32)
    for u in range(len(totals)):
        alpha, nodes = sweep(scores, u, graph, np.int64(0), np.int64(1), np.bool_(False), room[0])
        boundaries = len(alpha)
        # Each candidate keeps the backward scores of its words but the newest.
        betas = np.empty((n, node_count, boundaries), np.float32)
        beta = np.empty((node_count, boundaries), np.float32)
        for k in range(n):
            finished[k] = True
        chosen = EMPTY_ENDING
        while True:
            floor = totals[u, _worst(totals[u])] - ROUNDING  # what an extension must beat
            # Take the chosen candidate off the list, and find its ending's backward scores.
            for node in range(node_count):
                for b in range(boundaries):
                    beta[node, b] = IMPOSSIBLE
            if chosen == EMPTY_ENDING:
                count = 0
                for node in range(node_count):
                    beta[node, -1] = graph.finals[node]
            else:
                count = word_counts[u, chosen]
                totals[u, chosen], finished[chosen] = IMPOSSIBLE, True
                for i in range(count):
                    ending[i] = words[u, chosen, i]
                newest = ending[count - 1]
                own = arcs_by_word[word_bounds[newest] : word_bounds[newest + 1]]
                _prepend(scores, u, graph, own, betas[chosen], beta, slots)
            _follow_epsilons(graph, beta)
            _prepend(scores, u, graph, arcs_by_word[: word_bounds[0]], beta, beta, slots)

            # Put each extension on the list that beats the worst candidate there.
            _score_extensions(graph, alpha, nodes, beta, floor, extensions)
            worst = _worst(totals[u])
            for word in range(no_word + 1):
                if extensions[word] > totals[u, worst]:
                    totals[u, worst], finished[worst] = extensions[word], word == no_word
                    for i in range(count):
                        words[u, worst, i] = ending[i]
                    words[u, worst, count] = word
                    word_counts[u, worst] = count if word == no_word else count + 1
                    _copy(beta, betas[worst])
                    worst = _worst(totals[u])

            chosen = _best_unfinished(totals[u], finished)
            if chosen == EMPTY_ENDING:
                break
