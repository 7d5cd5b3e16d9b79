"""The graph of a text that may only partly fit its recording.

              background            background
                 (  )                  (  )
    text    ----> [n] ---- token n ---> [n + 1] ---->
                  | ^  - - - skip - - >   | ^
                  v |                     v |
    lost    ----> [n] - - - - - - - - > [n + 1] ---->
                 (  )                  (  )
                 lost                  lost

A path along the top says the text. It pays for each token that it skips, and for each stretch of
unwritten speech. That suits a slip of a few words.

For a longer passage, the path pays once to be lost. There it may skip any number of tokens, and its
speech costs a little less. So a few words that fit by chance in such a passage get no times: they
would have to earn the cost of being lost a second time.
"""

from collections.abc import Sequence
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.lexicon import BACKGROUND
from hmmdt.alignment.fit import LOST, Fitter
from hmmdt.alignment.text import Reading, Unsaid
from hmmdt.grammar.automata import EPSILON, Arc, automaton
from hmmdt.kernels.trellis import Graph
from hmmdt.search.graph import compile_graph
from hmmdt.support.arrays import Array

# In nats, on the scale of `fit`. There, a word of 0.3 s that was not said costs about 270.
SKIP_COST = 160.0
BACKGROUND_COST = 80.0
LOST_COST = 300.0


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
        between = [node for node, _ in zip(count(len(token_of_node)), range(step_count - 1))]
        token_of_node.extend([token] * len(between))
        return list(pairwise([source, *between, target]))

    for n in range(lost):
        arcs += [
            Arc(n, n, BACKGROUND, -BACKGROUND_COST),
            Arc(n, lost + n, LOST, -LOST_COST),
            Arc(lost + n, lost + n, LOST),
            Arc(lost + n, n, EPSILON),
        ]
    for n, reading in enumerate(readings):
        arcs += [
            Arc(n, n + 1, EPSILON, 0 if reading is Unsaid.MARKER else -SKIP_COST),
            Arc(n, lost + n + 1, EPSILON, -LOST_COST),
            Arc(lost + n, lost + n + 1, EPSILON),
        ]
        parts = (((fitter.unknown_word,),),) if isinstance(reading, Unsaid) else reading
        for wordings, (source, target) in zip(parts, way(n, n, n + 1, len(parts)), strict=True):
            for wording in wordings:
                words = wording or (EPSILON,)
                steps = way(n, source, target, len(words))
                arcs += [Arc(*nodes, word) for nodes, word in zip(steps, words, strict=True)]

    grammar = automaton(arcs, dict.fromkeys(range(lost), 0.0))
    states = compile_graph(grammar, fitter.hmms, background_cost=np.inf)
    return TextGraph(states, len(readings), np.array(token_of_node))
