"""The decoding graph: the one decision rule of a recogniser.

It is built from a model's HMMs, the grammar in use and an operating point. Decoding searches it,
and so do the search for rivals, tuning, calibration and the one-utterance API. That is why MCE
minimises the errors that decoding makes, and not those of some other rule. The search for rivals
leaves out two of its costs, for the reasons that `DecodingGraph.for_training` gives.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND
from hmmdt.acoustic.model import Model
from hmmdt.grammar import automata
from hmmdt.grammar.acceptor import Acceptor
from hmmdt.grammar.automata import Grammar, String
from hmmdt.kernels.beam import Fanout
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.beam import BeamSearch, fanout_of
from hmmdt.search.graph import compile_graph, slot_count, subgraph, with_background_cost
from hmmdt.search.operating_point import OperatingPoint, operating_point
from hmmdt.search.scoring import utterance_scores
from hmmdt.search.viterbi import Paths, best_paths
from hmmdt.support.arrays import Array

# A graph's size is its count of slots: an arc has one for each state, and one at its entry.
DENSE_CELLS = 20_000_000  # frames times slots; a whole trellis of this size takes 80 MB
SHORTLIST_SLOTS = 8_000  # a few hundred words; with more, confidences take longer than the search


@dataclass(frozen=True, eq=False)
class DecodingGraph:
    """The paths that a recogniser chooses among, and what each of them costs.

    A path says any number of the grammar's strings, with silence or background before and after
    each word, and may stop in the middle of the last string. The operating point prices all that.
    Only the HMMs' transitions and lexicon matter, so discriminative training never outdates it.
    """

    hmms: AcousticModel
    grammar: Grammar
    point: OperatingPoint

    @staticmethod
    def of(model: Model, grammar: Grammar | None = None, **options: Any) -> "DecodingGraph":
        """Return a model's graph, by default for its own grammar. See `operating_point`."""
        grammar = grammar or model.default_grammar()
        return DecodingGraph(model.hmms, grammar, operating_point(model, grammar, **options))

    @staticmethod
    def for_training(model: Model, exact: bool = False) -> "DecodingGraph":
        """Return a model's graph without the two costs that would hide rivals from training.

        A bigram was counted on the training transcripts, so it favours them. The cost of a second
        string keeps inserted words so far behind that training would not learn to avoid them.
        """
        return DecodingGraph.of(model, model.flat_grammar(), exact=exact).at(restart_cost=0.0)

    def at(self, **costs: float) -> "DecodingGraph":
        """Return the same graph with some fields of its operating point changed."""
        return replace(self, point=replace(self.point, **costs))

    @cached_property
    def without_homophones(self) -> "DecodingGraph":
        """The same graph, with words that are said alike given as the first of them."""
        words, first = self.grammar.words, self.hmms.lexicon.first_homophones
        return replace(
            self, grammar=self.grammar._replace(words=np.where(words < 0, words, first[words]))
        )

    @cached_property
    def _grammar_of_one_string(self) -> Grammar:
        return self.grammar.weighted(self.point.grammar_scale, self.point.word_penalty)

    @cached_property
    def acceptor(self) -> Acceptor:
        """What answers questions about the grammar's nodes."""
        return Acceptor(self._grammar_of_one_string)

    @cached_property
    def _grammar_of_any_strings(self) -> Grammar:
        if self.grammar.allows_any_string:
            return self._grammar_of_one_string
        return self.acceptor.repeated(self.point.restart_cost, self.point.unfinished_cost)

    @property
    def can_repeat(self) -> bool:
        """Whether a path may say one string after another."""
        return self.point.restart_cost < math.inf

    @property
    def other_string_count(self) -> int | None:
        """How many rivals a word has if the graph only picks one word, and otherwise None."""
        is_a_choice = self.grammar.has_single_words and not self.can_repeat
        return len(self.grammar.words) - 1 if is_a_choice else None

    def _compiled(self, grammar: Grammar) -> Graph:
        graph = compile_graph(grammar, self.hmms)
        return with_background_cost(graph, self.hmms, self.point.background_cost)

    @cached_property
    def states(self) -> Graph:
        """The graph of HMM states, for an utterance that stands between pauses."""
        return self._compiled(self._grammar_of_any_strings)

    @cached_property
    def _with_free_background(self) -> Graph:
        return with_background_cost(self.states, self.hmms, 0.0)

    def states_in(self, continuous_speech: bool) -> Graph:
        """Return `states`, in which the background costs nothing if the speech is continuous.

        Where there are no pauses, other talk is far likelier than a word of the grammar.
        """
        return self._with_free_background if continuous_speech else self.states

    def with_continuous_speech(self, scores: Scores, is_continuous: Array) -> Scores:
        """Return scores that make the background cost nothing in the utterances that are marked.

        The background's cost is added to its scores in those utterances, so that it cancels.
        """
        if not is_continuous.any():
            return scores
        values, frames = scores.values.copy(), is_continuous.repeat(np.diff(scores.bounds))
        for state in np.unique(self.hmms.lexicon.states_used_by([BACKGROUND])):
            values[frames, state] += self.point.background_cost
        return scores._replace(values=values)

    @cached_property
    def one_string(self) -> Graph:
        """The part of `states` whose paths say exactly one whole string. Its arcs are the same."""
        return (
            self.states
            if self.grammar.allows_any_string
            else self._compiled(self._grammar_of_one_string)
        )

    @cached_property
    def for_selection(self) -> list[Graph]:
        """The graphs through which a coarse pass finds the states that a segment may need.

        A segment may begin in the middle of a string, so any string of the words is tried too.
        """
        if self.grammar.allows_any_string:
            return [self.states]
        loop = automata.loop(np.unique(self.grammar.words[self.grammar.words >= 0]).tolist())
        return [self.states, self._compiled(loop.weighted(1.0, self.point.word_penalty))]

    @cached_property
    def _strings_acceptor(self) -> Acceptor:
        return Acceptor(self._grammar_of_any_strings)

    def transcripts(self, strings: Sequence[String]) -> Graph:
        """Return a graph for each string, in which its paths score just as they do in `states`.

        A string that the grammar does not allow pays only for its words.
        """
        log_weights = np.zeros(len(strings))  # what each pays beyond its words' penalties
        for n, string in enumerate(strings if self.grammar.kind != "loop" else []):
            if (total := self._strings_acceptor.log_weight(string)) > -math.inf:
                log_weights[n] = total + self.point.word_penalty * len(string)
        chains = automata.chains(strings, log_weights)
        return self._compiled(chains.weighted(1.0, self.point.word_penalty))

    @cached_property
    def _fanout(self) -> Fanout:
        return fanout_of(self.states)

    def search(self, start: int = 0) -> BeamSearch:
        """Return a new beam search of `states`, from this node."""
        return BeamSearch(self.states, self._fanout, self.point.search_beam, start=start)

    def best_paths(self, scores: Scores) -> Paths:
        """Return each whole utterance's best path, by beam search if the trellis is too large."""
        if np.diff(scores.bounds).max() * slot_count(self.states) <= DENSE_CELLS:
            return best_paths(scores, self.states)
        paths = []
        for one in utterance_scores(scores):
            search = self.search()
            search.advance(one)
            paths.append(search.with_states(search.finish(), one))
        return Paths.join(paths)

    def shortlist(
        self, graph: Graph, scores: Scores, start: int = 0, search: BeamSearch | None = None
    ) -> Graph:
        """Return as much of one of the graphs above as a whole trellis has room for.

        Margins and N-best lists need such a trellis. In a large graph, a beam search of the
        utterance picks the arcs that came nearest to winning. `start` becomes the first node.
        If a `search` of `states` has taken these frames already, it need not be done again.
        """
        room = min(DENSE_CELLS // len(scores.values), SHORTLIST_SLOTS)
        if slot_count(graph) <= room:
            return subgraph(graph, np.arange(len(graph.arcs)), start) if start else graph
        if search is None:
            search = self.search(start)
            search.advance(scores)
        arcs = search.arcs_by_promise()
        slots = np.cumsum(graph.arcs["after"][arcs] - graph.arcs["before"][arcs])
        on_best_paths = np.append(search.best_path().arcs, search.finish().arcs)
        return subgraph(graph, np.union1d(arcs[slots <= room], on_best_paths), start)
