"""The N best distinct word strings, by tree-trellis search (Soong and Huang, 1991).

A forward Viterbi pass finds the best way to end each word at each time. Strings then grow
backwards, a word at a time and best first. An ending is the last words of a string. Its score plus
that of its best beginning is the exact score of a whole path, and different endings lead to
different strings, so only N candidates need ever be kept.

An ending is described by its backward scores: beta[node, b] is the best score of saying it from
that node, starting at the boundary before frame b.
"""

import numpy as np

from hmmdt.kernels.jit import helper, kernel
from hmmdt.kernels.trellis import IMPOSSIBLE, Graph, Scores, sweep
from hmmdt.support.arrays import Array

ROUNDING = 1.0  # nats; a generous allowance for rounding errors in a path's score
EMPTY_ENDING = -1  # the candidate number that stands for the ending with no words yet


@helper
def _prepend_arcs(
    scores: Scores, u: int, graph: Graph, arcs: Array, after: Array, before: Array, slots: Array
) -> None:
    """Raise the backward scores in `before` to those of taking one of these arcs, then `after`.

    The two may be the same array, for arcs that can follow each other. `slots` is scratch space.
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
    """Pass the backward scores in `beta` from the target of each epsilon arc to its source."""
    for e in range(len(graph.epsilons) - 1, -1, -1):
        arc = graph.epsilons[e]
        at_source, at_target = beta[arc.source], beta[arc.target]
        for b in range(len(at_source)):
            at_source[b] = max(at_source[b], at_target[b] + arc.weight)


@helper
def _score_extensions(
    graph: Graph, alpha: Array, nodes: Array, beta: Array, floor: float, extensions: Array
) -> None:
    """Fill extensions[w] with the score of the best path that has word w just before this ending.

    The last entry is for no word at all: the ending is then the whole string. A boundary is skipped
    if no path through it scores above `floor`, which is true of nearly all of them.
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
                path_score = alpha[b, np.uint32(arc.after - 1)] + beta[np.uint32(arc.target), b]
                extensions[np.uint32(arc.word)] = max(extensions[np.uint32(arc.word)], path_score)
    extensions[-1] = beta[0, 0]


@helper
def _copy(source: Array, target: Array) -> None:
    """Copy `source` into `target`. Numba is slow to compile target[:] = source."""
    for node in range(len(source)):
        for b in range(source.shape[1]):
            target[node, b] = source[node, b]


@helper
def _worst_candidate(totals: Array) -> int:
    worst = 0
    for k in range(len(totals)):
        if totals[k] < totals[worst]:
            worst = k
    return worst


@helper
def _best_unfinished(totals: Array, finished: Array) -> int:
    """Return the best candidate that is not yet a whole string, or EMPTY_ENDING if all are."""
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
        The arcs' numbers, sorted by word. Those of the non-words come before word_bounds[0], and
        word w has those from word_bounds[w] up to word_bounds[w + 1].
    totals : (utterances, N)
        Starts as IMPOSSIBLE, and gets each string's score, less its frames' peaks.
    word_counts : (utterances, N)
        Gets the number of words in each string.
    words : (utterances, N, room)
        Gets the words of each string, from last to first.
    """
    list_size, node_count = totals.shape[1], len(graph.finals)
    no_word = len(word_bounds) - 1
    extensions = np.empty(no_word + 1, np.float32)
    ending = np.empty(words.shape[2], np.int32)
    finished = np.empty(list_size, np.bool_)
    slots = np.empty(len(graph.states), np.float32)
    for u in range(len(totals)):
        alpha, nodes = sweep(scores, u, graph, np.int64(0), np.int64(1), np.bool_(False), room[0])
        boundaries = len(alpha)
        # Each candidate keeps the backward scores of its ending without the word added last.
        betas = np.empty((list_size, node_count, boundaries), np.float32)
        beta = np.empty((node_count, boundaries), np.float32)
        for k in range(list_size):
            finished[k] = True
        chosen = EMPTY_ENDING
        while True:
            floor = totals[u, _worst_candidate(totals[u])] - ROUNDING  # what an extension must beat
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
                word_arcs = arcs_by_word[word_bounds[newest] : word_bounds[newest + 1]]
                _prepend_arcs(scores, u, graph, word_arcs, betas[chosen], beta, slots)
            _follow_epsilons(graph, beta)
            _prepend_arcs(scores, u, graph, arcs_by_word[: word_bounds[0]], beta, beta, slots)

            # Each extension that beats the worst candidate on the list takes its place.
            _score_extensions(graph, alpha, nodes, beta, floor, extensions)
            worst = _worst_candidate(totals[u])
            for word in range(no_word + 1):
                if extensions[word] > totals[u, worst]:
                    totals[u, worst], finished[worst] = extensions[word], word == no_word
                    for i in range(count):
                        words[u, worst, i] = ending[i]
                    words[u, worst, count] = word
                    word_counts[u, worst] = count if word == no_word else count + 1
                    _copy(beta, betas[worst])
                    worst = _worst_candidate(totals[u])

            chosen = _best_unfinished(totals[u], finished)
            if chosen == EMPTY_ENDING:
                break
