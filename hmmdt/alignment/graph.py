"""The graph of a text that may only partly fit its recording.

              background            background
                 (  )                  (  )
    text    ----> [n] ---- token n ---> [n + 1] ---->
                  | ^  - - - skip - - >   | ^
                  v |                     v |
    lost    ----> [n] - - - - - - - - > [n + 1] ---->
                 (  )                  (  )
                 lost                  lost

Each (  ) is a self-loop through a filler, and the dashed arcs take no time. A path along the top
row says the text. It pays for each token that it skips, and for each stretch of unwritten speech.
That suits a slip of a few words.

For a longer passage, the path pays LOST_COST to enter the lower row. There it may skip any number
of tokens, and its speech costs a little less. A word that fits by chance is not worth leaving that
row for, because going back costs LOST_COST again.

With a small vocabulary, such as digits, chance matches are so common that a path could collect them
by following the wrong text. So the lower row may match the same words in any order, at a cost for
each. A word then scores better in its place in the text only by that cost.
"""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.lexicon import BACKGROUND
from hmmdt.alignment.fit import LOST, Fitter
from hmmdt.alignment.text import Reading, Wordless
from hmmdt.grammar.automata import EPSILON, Arc, automaton
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.beam import BeamSearch, fanout_of
from hmmdt.search.graph import compile_graph
from hmmdt.support.arrays import Array, ranges

# In nats, on the scale of `fit`. There, a word of 0.3 s that was not said costs about 270.
SKIP_COST = 160.0
SPEECH_COST = 80.0  # for each stretch of unwritten speech
LOST_COST = 220.0
COST_OF_A_BIT = 25.0  # for the information in a word that is chosen freely


class TextGraph(NamedTuple):
    """The graph of some tokens. Node n is the one before token n, and the lost nodes come next.

    Attributes
    ----------
    states
        The graph of HMM states. It is for the beam search only, whose epsilon arcs may go anywhere.
    token_count
        The number of tokens.
    token_of_node : (nodes,)
        The token that each node lies before or within.
    """

    states: Graph
    token_count: int
    token_of_node: Array

    @property
    def first_lost_node(self) -> int:
        """The node of a path that is lost before the first token."""
        return self.token_count + 1

    def is_between_tokens(self, nodes: Array) -> Array:
        """Return which of these nodes are not in the middle of a token of several words."""
        return nodes < 2 * self.first_lost_node


def text_graph(readings: Sequence[Reading], fitter: Fitter) -> TextGraph:
    """Return the graph of the tokens that have these readings. It may end at any token."""
    lost = len(readings) + 1  # the first lost node
    token_of_node = [*range(lost), *range(lost)]
    arcs: list[Arc] = []

    def way(token: int, source: int, target: int, step_count: int) -> list[tuple[int, int]]:
        """Return the two nodes of each step from `source` to `target`, with new nodes between."""
        between = range(len(token_of_node), len(token_of_node) + step_count - 1)
        token_of_node.extend([token] * len(between))
        return list(pairwise([source, *between, target]))

    for n in range(lost):
        arcs += [
            Arc(n, n, BACKGROUND, -SPEECH_COST),
            Arc(n, lost + n, LOST, -LOST_COST - SPEECH_COST),
            Arc(lost + n, lost + n, LOST, -SPEECH_COST),
            Arc(lost + n, n, EPSILON),
        ]
    for n, reading in enumerate(readings):
        arcs += [
            Arc(n, n + 1, EPSILON, 0 if reading is Wordless.MARKER else -SKIP_COST),
            Arc(n, lost + n + 1, EPSILON, -LOST_COST),
            Arc(lost + n, lost + n + 1, EPSILON),
        ]
        filler_wording = (fitter.unknown_word,)
        parts = [[filler_wording]] if isinstance(reading, Wordless) else reading
        for wordings, (source, target) in zip(parts, way(n, n, n + 1, len(parts)), strict=True):
            for wording in wordings:
                words = wording or (EPSILON,)
                steps = way(n, source, target, len(words))
                arcs += [Arc(*nodes, word) for nodes, word in zip(steps, words, strict=True)]

    grammar = automaton(arcs, dict.fromkeys(range(lost), 0.0))
    states = compile_graph(grammar, fitter.hmms, background_cost=np.inf)
    return TextGraph(states, len(readings), np.array(token_of_node))


def score_lost_words(scores: Scores, readings: Sequence[Reading], fitter: Fitter) -> None:
    """Raise the scores of LOST, in place, where some word of these readings fits better.

    The frames are decoded by a loop of LOST and the words. Each word's cost is spread evenly over
    its frames.
    """
    said = (reading for reading in readings if not isinstance(reading, Wordless))
    words = sorted({word for parts in said for wordings in parts for word in chain(*wordings)})
    word_cost = COST_OF_A_BIT * math.log2(len(words) + 1)
    arcs = [Arc(0, 0, LOST), *(Arc(0, 0, word, -word_cost) for word in words)]
    graph = compile_graph(automaton(arcs, {0: 0.0}), fitter.hmms, background_cost=np.inf)
    search = BeamSearch(graph, fanout_of(graph), 2 * word_cost + LOST_COST)
    search.advance(scores)
    path = search.with_states(search.finish(), scores)

    _, starts, ends = path.segments()  # of the words alone
    lengths = ends - starts
    frames = ranges(starts, lengths)
    costs = (word_cost / lengths).repeat(lengths)
    scores.values[frames, fitter.lost_state] = scores.values[frames, path.states[frames]] - costs
