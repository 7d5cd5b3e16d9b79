"""The one compiler from a grammar to a graph of HMM states."""

from collections.abc import Sequence

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import NON_WORD
from hmmdt.acoustic.model import Language
from hmmdt.grammar.automata import EPSILON, Grammar, String, chains
from hmmdt.kernels.lanes import LANES
from hmmdt.kernels.trellis import ARC, OFFSETS, Graph
from hmmdt.support import limits
from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers
from hmmdt.support.errors import InputError, Problem


def _arcs(sources: Array, targets: Array, words: Array | int, weights: Array | float) -> Array:
    arcs = np.zeros(len(sources), ARC)
    arcs["source"], arcs["target"] = sources, targets
    arcs["word"], arcs["weight"] = words, weights
    return arcs


def _pauses(grammar: Grammar) -> tuple[Array, Array]:
    """A NON_WORD loop at each start and wherever a word ends; and the automaton of each."""
    first_nodes = bounds_of(grammar.node_counts)[:-1]
    word_ends = (first_nodes[grammar.automata] + grammar.targets)[grammar.words != EPSILON]
    may_pause = np.union1d(first_nodes, word_ends)
    nodes = ranges(0, grammar.node_counts)[may_pause]
    return _arcs(nodes, nodes, NON_WORD, 0), row_numbers(grammar.node_counts)[may_pause]


def compile_graph(language: Language, hmms: AcousticModel) -> Graph:
    """Put each word's states on its arcs, and optional silence at the start and after each word.

    A path's score is then the sum of its frames' log likelihoods, its log transition
    probabilities and `language.scale` times its log weights, less `language.penalty` a word.
    """
    grammar, lexicon = language.grammar, hmms.lexicon
    given = _arcs(
        grammar.sources, grammar.targets, grammar.words, language.scale * grammar.log_weights
    )
    is_word = grammar.words != EPSILON
    given["weight"][is_word] -= language.penalty
    pauses, pause_automata = _pauses(grammar)
    automata = np.concatenate([grammar.automata[is_word], pause_automata])
    order = np.argsort(automata, kind="stable")
    arcs, automata = np.concatenate([given[is_word], pauses])[order], automata[order]

    # An arc for each of the word's entries in the lexicon.
    first_entries, entry_counts = lexicon.entries_of(arcs["word"])
    entries = ranges(first_entries, entry_counts)
    arcs, automata = arcs.repeat(entry_counts), automata.repeat(entry_counts)
    log_exits = lexicon.entry_sums(np.log(1 / hmms.self_loops - 1))  # see `kernels.trellis`
    arcs["weight"] += (log_exits + lexicon.log_weights)[entries]

    # Each arc takes a gate and its states; each graph takes one more gate at its end.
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

    by_state = np.log(hmms.self_loops).astype(np.float32)
    by_state[-1] -= language.background_cost  # the last state is the background, if there is one
    log_self_loops = by_state[None, states]
    finals = (language.scale * grammar.finals).astype(np.float32)
    return Graph(
        offsets, arcs, given[~is_word], finals, states, np.ascontiguousarray(log_self_loops)
    )


def transcript_graphs(strings: Sequence[String], hmms: AcousticModel, penalty: float = 0) -> Graph:
    """For each string, the graph that allows it alone."""
    return compile_graph(Language(chains(strings), penalty), hmms)


def states_in_each(graph: Graph, state_count: int) -> tuple[Array, Array]:
    """The graph and the state of each pair that occurs, sorted by graph and then by state."""
    arcs = graph.arcs
    graph_of_arc = row_numbers(np.diff(graph.offsets["arc"]))
    sizes = arcs["after"] - arcs["before"] - 1
    slots = ranges(graph.offsets["slot"][graph_of_arc] + arcs["before"] + 1, sizes)
    pairs = np.unique(graph_of_arc.repeat(sizes) * state_count + graph.states[slots])
    return np.divmod(pairs, state_count)


def graph_of_each(graph: Graph, utterance_count: int) -> Array:
    """One graph serves all utterances; otherwise each has its own."""
    if len(graph.offsets) - 1 == 1:
        return np.zeros(utterance_count, np.int64)
    return np.arange(utterance_count)


def trellis_sizes(graph: Graph, graphs: Array, frame_counts: Array) -> Array:
    """Frames times slots, for utterances in these graphs."""
    return frame_counts * np.diff(graph.offsets["slot"])[graphs]


def too_large(trellis_size: int, name: str) -> Problem:
    """Why an utterance over the limit cannot be searched."""
    cause = f"needs {trellis_size:,} frames times states; the limit is {limits.TRELLIS_CELLS:,}"
    return Problem(name, cause, "Use shorter utterances or a smaller grammar")


def trellis_room(graph: Graph, graphs: Array, frame_counts: Array, sweeps: int = 1) -> Array:
    """Memory for the largest of these searches, of shape (sweeps, size). Refused over the limit.

    NumPy asks for huge pages. Memory that a kernel took itself would cost more to map than to fill.
    """
    if (
        largest := trellis_sizes(graph, graphs, frame_counts).max(initial=0)
    ) > limits.TRELLIS_CELLS:
        raise InputError(too_large(largest, "The search"))
    widths = np.diff(graph.offsets["slot"]) + LANES + 1 + np.diff(graph.offsets["node"])
    return np.empty((sweeps, ((frame_counts + 1) * widths[graphs]).max(initial=0)), np.float32)
