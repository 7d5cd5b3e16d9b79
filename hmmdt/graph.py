"""The one compiler from a grammar to a graph of HMM states."""

import numpy as np

from hmmdt.arrays import Array, bounds_of, owners, ranges
from hmmdt.grammar import EMPTY, Grammar
from hmmdt.hmms import Hmms
from hmmdt.kernels.lanes import LANES
from hmmdt.kernels.trellis import ARC, EXTENT, Graph


def _arcs(source: Array, target: Array, word: Array, weight: Array) -> Array:
    arcs = np.zeros(len(source), ARC)
    arcs["source"], arcs["target"], arcs["word"], arcs["weight"] = source, target, word, weight
    return arcs


def compile_graph(grammar: Grammar, hmms: Hmms, penalty: float = 0, scale: float = 1) -> Graph:
    """Put each word's states on its arcs, and optional silence at the start and after each word.

    A path pays `penalty` for each word, and `scale` times the grammar's weights.
    """
    count, node_bounds = len(grammar.nodes), bounds_of(grammar.nodes)
    spoken, weight = grammar.word != EMPTY, scale * grammar.weight
    pausing = np.zeros(node_bounds[-1], bool)
    if hmms.lengths[hmms.silence]:
        pausing[node_bounds[:-1]] = True
        pausing[(node_bounds[grammar.owner] + grammar.target)[spoken]] = True
    pauses = ranges(0, grammar.nodes)[pausing]

    owner = np.concatenate([grammar.owner[spoken], owners(grammar.nodes)[pausing]])
    order = np.argsort(owner, kind="stable")
    owner = owner[order]
    arcs = _arcs(
        np.concatenate([grammar.source[spoken], pauses])[order],
        np.concatenate([grammar.target[spoken], pauses])[order],
        np.concatenate([grammar.word[spoken], np.full(len(pauses), hmms.silence)])[order],
        np.concatenate([weight[spoken] - penalty, np.zeros(len(pauses))])[order],
    )
    arcs["weight"] += hmms.leaving[arcs["word"]]

    # Each arc takes a gate and its states; each graph takes one more gate at its end.
    lengths = hmms.lengths[arcs["word"]]
    extents = np.zeros(count + 1, EXTENT)
    extents["node"], extents["arc"] = node_bounds, np.searchsorted(owner, np.arange(count + 1))
    extents["link"] = np.searchsorted(grammar.owner[~spoken], np.arange(count + 1))
    gates = bounds_of(lengths + 1)
    extents["slot"] = gates[extents["arc"]] + np.arange(count + 1)
    gates = gates[:-1] + owner
    arcs["before"] = gates - extents["slot"][owner]
    arcs["after"] = arcs["before"] + lengths + 1
    states = np.zeros(extents["slot"][-1] + LANES + 1, np.uint16)
    states[ranges(gates + 1, lengths)] = ranges(hmms.word_bounds[arcs["word"]], lengths)

    links = _arcs(*(a[~spoken] for a in (grammar.source, grammar.target, grammar.word, weight)))
    return Graph(extents, arcs, links, (scale * grammar.finals).astype(np.float32), states)
