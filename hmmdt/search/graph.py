"""Compiling a grammar into a graph of HMM states. `kernels.trellis` describes the layout."""

from collections.abc import Sequence

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE
from hmmdt.grammar.automata import EPSILON, Grammar, String, chains
from hmmdt.kernels.lanes import LANES
from hmmdt.kernels.trellis import ARC, OFFSETS, Graph
from hmmdt.support import limits
from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers
from hmmdt.support.errors import refuse


def _arc_table(sources: Array, targets: Array, words: Array | int, weights: Array | float) -> Array:
    arcs = np.zeros(len(sources), ARC)
    arcs["source"], arcs["target"] = sources, targets
    arcs["word"], arcs["weight"] = words, weights
    return arcs


def _pause_arcs(grammar: Grammar, non_words: Array, background_cost: float) -> tuple[Array, Array]:
    """Return the arcs that allow pauses, and the automaton that each belongs to.

    Every start node, and every node where a word ends, gets a self-loop for each non-word.
    """
    first_nodes = bounds_of(grammar.node_counts)[:-1]
    targets = first_nodes[grammar.automata] + grammar.targets  # numbered across all the automata
    word_ends = targets[grammar.words >= 0]
    pause_nodes = np.union1d(first_nodes, word_ends)
    loop_words = np.tile(non_words, len(pause_nodes))
    loop_nodes = pause_nodes.repeat(len(non_words))
    local_nodes = ranges(0, grammar.node_counts)[loop_nodes]  # numbered within each automaton
    loop_automata = row_numbers(grammar.node_counts)[loop_nodes]
    weights = np.where(loop_words == BACKGROUND, -background_cost, 0)
    return _arc_table(local_nodes, local_nodes, loop_words, weights), loop_automata


def compile_graph(grammar: Grammar, hmms: AcousticModel, background_cost: float = 0.0) -> Graph:
    """Return a graph of HMM states for each automaton of the grammar.

    Each word arc gets that word's states, and pauses are allowed at the start and after each word.
    A path's score is then the sum of its frames' log likelihoods, its log transition probabilities
    and the grammar's log weights. A pause may hold other speech too, at `background_cost`, unless
    that is infinite.
    """
    lexicon = hmms.lexicon
    grammar_arcs = _arc_table(grammar.sources, grammar.targets, grammar.words, grammar.log_weights)
    is_word = grammar.words != EPSILON
    non_words = lexicon.non_words
    if background_cost == np.inf:
        non_words = non_words[non_words == SILENCE]
    pauses, pause_automata = _pause_arcs(grammar, non_words, background_cost)
    automata = np.concatenate([grammar.automata[is_word], pause_automata])
    order = np.argsort(automata, kind="stable")
    arcs, automata = np.concatenate([grammar_arcs[is_word], pauses])[order], automata[order]

    # Repeat each arc for each of its word's entries in the lexicon.
    first_entries, entry_counts = lexicon.entries_of(arcs["word"])
    entries = ranges(first_entries, entry_counts)
    arcs, automata = arcs.repeat(entry_counts), automata.repeat(entry_counts)
    log_exits = lexicon.entry_sums(np.log(1 / hmms.self_loops - 1))  # see `kernels.trellis`
    arcs["weight"] += (log_exits + lexicon.log_weights)[entries]

    # Lay out the slots: a gate and the states for each arc, and a last gate for each graph.
    graph_numbers = np.arange(len(grammar.node_counts) + 1)
    state_counts = lexicon.state_counts[entries]
    slots_before = bounds_of(state_counts + 1)
    offsets = np.zeros(len(graph_numbers), OFFSETS)
    offsets["node"] = bounds_of(grammar.node_counts)
    offsets["arc"] = np.searchsorted(automata, graph_numbers)
    offsets["epsilon"] = np.searchsorted(grammar.automata[~is_word], graph_numbers)
    offsets["slot"] = slots_before[offsets["arc"]] + graph_numbers
    gates = slots_before[:-1] + automata
    arcs["before"] = gates - offsets["slot"][automata]
    arcs["after"] = arcs["before"] + state_counts + 1
    states = np.zeros(offsets["slot"][-1] + LANES + 1, np.uint16)
    states[ranges(gates + 1, state_counts)] = lexicon.states_of(entries)

    log_self_loops = np.log(hmms.self_loops).astype(np.float32)[states].reshape(1, -1)
    finals = grammar.finals.astype(np.float32)
    return Graph(offsets, arcs, grammar_arcs[~is_word], finals, states, log_self_loops)


def transcript_graphs(strings: Sequence[String], hmms: AcousticModel) -> Graph:
    """Return a graph for each string, which allows that string alone.

    Its pauses may hold the background, unless that is made of phones and would take the words too.
    """
    return compile_graph(chains(strings), hmms, 0.0 if hmms.filler_cost is None else np.inf)


def slot_count(graph: Graph) -> int:
    """Return the number of slots in all the graphs: their gates, and each use of a state."""
    return len(graph.states) - LANES - 1


def subgraph(graph: Graph, kept: Array, start: int) -> Graph:
    """Return the part of one graph that has the arcs numbered `kept` and begins at node `start`."""
    arcs = graph.arcs[kept]
    sizes = arcs["after"] - arcs["before"]
    slots = np.append(ranges(arcs["before"], sizes), np.zeros(LANES + 2, int))
    arcs["before"] = bounds_of(sizes)[:-1]
    arcs["after"] = arcs["before"] + sizes

    # Keep the nodes of the kept arcs, and those that only epsilon arcs touch.
    is_kept = np.ones(len(graph.finals), bool)
    is_kept[graph.arcs["source"]] = is_kept[graph.arcs["target"]] = False
    is_kept[arcs["source"]] = is_kept[arcs["target"]] = is_kept[0] = True
    is_kept[start] = False
    nodes = np.append(start, np.flatnonzero(is_kept))
    new_number = np.full(len(graph.finals), -1)
    new_number[nodes] = np.arange(len(nodes))
    epsilons = graph.epsilons.copy()
    for table in (arcs, epsilons):
        table["source"], table["target"] = new_number[table["source"]], new_number[table["target"]]
    epsilons = epsilons[(epsilons["source"] >= 0) & (epsilons["target"] >= 0)]

    totals = len(nodes), len(arcs), len(epsilons), sizes.sum() + 1
    return Graph(
        offsets=np.array([(0, 0, 0, 0), totals], OFFSETS),
        arcs=arcs,
        epsilons=epsilons,
        finals=graph.finals[nodes],
        states=graph.states[slots],
        log_self_loops=graph.log_self_loops.take(slots, axis=1),
    )


def states_in_each(graph: Graph, state_count: int) -> tuple[Array, Array]:
    """Return the states that each graph uses, as an array of graphs and an array of states.

    Each pair occurs once. They are sorted by graph and then by state.
    """
    arcs = graph.arcs
    graph_of_arc = row_numbers(np.diff(graph.offsets["arc"]))
    sizes = arcs["after"] - arcs["before"] - 1
    first_slots = graph.offsets["slot"][graph_of_arc] + arcs["before"] + 1
    slots = ranges(first_slots, sizes)
    pairs = np.unique(graph_of_arc.repeat(sizes) * state_count + graph.states[slots])
    return np.divmod(pairs, state_count)


def graph_of_each(graph: Graph, utterance_count: int) -> Array:
    """Return each utterance's graph number: 0 if there is only one graph, or else its own."""
    if len(graph.offsets) - 1 == 1:
        return np.zeros(utterance_count, np.int64)
    return np.arange(utterance_count)


def trellis_sizes(graph: Graph, graphs: Array, frame_counts: Array) -> Array:
    """Return the frames times slots of each utterance, where utterance n uses graphs[n]."""
    return frame_counts * np.diff(graph.offsets["slot"])[graphs]


def trellis_room(graph: Graph, graphs: Array, frame_counts: Array, sweeps: int = 1) -> Array:
    """Return scratch memory for the largest of these searches, of shape (sweeps, size).

    Raise InputError if that trellis is over the limit. The memory is allocated here because NumPy
    asks for huge pages. Memory that a kernel allocated would cost more to map than to fill.
    """
    largest = trellis_sizes(graph, graphs, frame_counts).max(initial=0)
    if largest > limits.TRELLIS_CELLS:
        cause = f"needs {largest:,} frames times states; the limit is {limits.TRELLIS_CELLS:,}"
        raise refuse("The search", cause, "Train on shorter utterances, or with fewer words")
    widths = np.diff(graph.offsets["slot"]) + LANES + 1 + np.diff(graph.offsets["node"])
    sizes = (frame_counts + 1) * widths[graphs]
    return np.empty((sweeps, sizes.max(initial=0)), np.float32)
