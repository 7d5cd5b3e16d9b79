"""The N best distinct word strings, by tree-trellis search.

A forward Viterbi pass knows the best way to end each word at each time. Strings then grow
backwards, a word at a time and best first. An ending plus the best beginning for it is an exact
score, and different endings are different strings, so only N candidates need ever be kept.
"""

import numpy as np

from hmmdt.arrays import Array
from hmmdt.kernels.jit import helper, kernel
from hmmdt.kernels.trellis import IMPOSSIBLE, Graph, Scores, sweep


@helper
def _pull_back(
    scores: Scores, u: int, graph: Graph, word: int, after: Array, before: Array
) -> None:
    """Raise before[node, b] to the score of saying `word` from there and going on by `after`."""
    values, peaks, first = scores.values, scores.peaks, scores.bounds[u]
    for a in range(len(graph.arcs)):
        arc = graph.arcs[a]
        if arc.word != word:
            continue
        states = graph.states[arc.before + 1 : arc.after]
        column = np.empty(len(states) + 1, np.float32)
        for k in range(len(column)):
            column[k] = IMPOSSIBLE
        for b in range(after.shape[1] - 2, -1, -1):
            column[-1], t = after[arc.target, b + 1], np.uint64(first + b)
            for k in range(len(states)):
                column[k] = max(column[k], column[k + 1]) + (values[t, states[k]] - peaks[t])
            before[arc.source, b] = max(before[arc.source, b], column[0] + arc.weight)


@helper
def _copy(source: Array, target: Array) -> None:
    for node in range(len(source)):
        for b in range(source.shape[1]):
            target[node, b] = source[node, b]


@kernel
def best_strings(
    scores: Scores, graph: Graph, silence: int, totals: Array, lengths: Array, words: Array
) -> None:
    """Fill totals[u, k], and words[u, k, :lengths[u, k]] with the string backwards, in any order.

    `graph` holds one graph. `totals` starts as IMPOSSIBLE and `lengths` as zeros.
    """
    n, node_count = totals.shape[1], len(graph.finals)
    offers = np.empty(silence + 1, np.float32)  # the last: the string starts here
    ending = np.empty(words.shape[2], np.int32)
    complete = np.empty(n, np.bool_)
    for u in range(len(totals)):
        alpha, _ = sweep(scores, u, graph, np.int64(0), np.int64(1), np.bool_(False))
        last = len(alpha) - 1
        # Each candidate keeps the backward scores of its words but the newest.
        tails = np.empty((n, node_count, last + 1), np.float32)
        tail = np.empty((node_count, last + 1), np.float32)
        for k in range(n):
            complete[k] = True
        chosen = -1  # the empty ending
        while True:
            for node in range(node_count):
                for b in range(last + 1):
                    tail[node, b] = graph.finals[node] if chosen < 0 and b == last else IMPOSSIBLE
            length = 0
            if chosen >= 0:
                length, totals[u, chosen], complete[chosen] = lengths[u, chosen], IMPOSSIBLE, True
                for i in range(length):
                    ending[i] = words[u, chosen, i]
                _pull_back(scores, u, graph, np.int64(ending[length - 1]), tails[chosen], tail)
            for i in range(len(graph.links) - 1, -1, -1):
                link = graph.links[i]
                near, far = tail[link.source], tail[link.target]
                for b in range(last + 1):
                    near[b] = max(near[b], far[b] + link.weight)
            _pull_back(scores, u, graph, silence, tail, tail)

            for word in range(silence):
                offers[word] = IMPOSSIBLE
            for b in range(1, last + 1):
                for a in range(len(graph.arcs)):
                    arc = graph.arcs[a]
                    whole = alpha[b, np.uint32(arc.after - 1)] + tail[np.uint32(arc.target), b]
                    offers[np.uint32(arc.word)] = max(offers[np.uint32(arc.word)], whole)
            offers[silence] = tail[0, 0]
            for word in range(silence + 1):
                worst = 0
                for k in range(n):
                    worst = k if totals[u, k] < totals[u, worst] else worst
                if offers[word] > totals[u, worst]:
                    totals[u, worst], complete[worst] = offers[word], word == silence
                    for i in range(length):
                        words[u, worst, i] = ending[i]
                    words[u, worst, length], lengths[u, worst] = word, length + (word != silence)
                    _copy(tail, tails[worst])

            chosen = -1
            for k in range(n):
                if not complete[k] and (chosen < 0 or totals[u, k] > totals[u, chosen]):
                    chosen = k
            if chosen < 0:
                break
