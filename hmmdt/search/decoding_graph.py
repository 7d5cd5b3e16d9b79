"""The decoding graph: the one decision rule of a recogniser.

It is built from a model's HMMs, the grammar in use and an operating point. Decoding searches it,
and so do the search for rivals, tuning, calibration and the one-utterance API. That is why MCE
minimises the errors that decoding makes, and not those of some other rule.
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
from hmmdt.acoustic.vocabulary import no_words
from hmmdt.grammar import automata
from hmmdt.grammar.acceptor import Acceptor
from hmmdt.grammar.automata import Grammar, String
from hmmdt.kernels.beam import Fanout
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.beam import BeamSearch, fanout_of
from hmmdt.search.graph import compile_graph, slot_count, subgraph
from hmmdt.search.operating_point import OperatingPoint, operating_point
from hmmdt.search.scoring import utterance_scores
from hmmdt.search.surroundings import speech_node, surrounded
from hmmdt.search.viterbi import Paths, best_paths

# A graph's size is its count of slots: an arc has one for each state, and one at its entry.
DENSE_CELLS = 20_000_000  # frames times slots; a whole trellis of this size takes 80 MB
SHORTLIST_SLOTS = 8_000  # a few hundred words; with more, confidences take longer than the search


@dataclass(frozen=True, eq=False)
class DecodingGraph:
    """The paths that a recogniser chooses among, and what each of them costs.

    A path says any number of the grammar's strings, among pauses and any other speech, and may stop
    in the middle of the last string. `surroundings` draws it, and the operating point prices it.
    Only the HMMs' transitions and lexicon matter, so discriminative training never outdates it.
    """

    hmms: AcousticModel
    grammar: Grammar
    point: OperatingPoint

    @staticmethod
    def of(model: Model, grammar: Grammar | None = None, **options: Any) -> "DecodingGraph":
        """Return a model's graph, by default for its own grammar. See `operating_point`."""
        if not model.words:
            raise no_words()
        grammar = grammar or model.default_grammar()
        return DecodingGraph(model.hmms, grammar, operating_point(model, grammar, **options))

    @staticmethod
    def for_training(model: Model, exact: bool = False) -> "DecodingGraph":
        """Return a model's graph without its bigram, which favours the training transcripts."""
        return DecodingGraph.of(model, model.flat_grammar(), exact=exact)

    def for_strings(self) -> "DecodingGraph":
        """Return the graph from which training on whole strings takes its rivals.

        It has no other speech, which is no string. A second string costs nothing, or inserted words
        would be so far behind that training would not learn to avoid them.
        """
        hmms = replace(self.hmms, lexicon=self.hmms.lexicon.without(BACKGROUND))
        return replace(self, hmms=hmms).at(costs=replace(self.point.costs, going_on=0.0))

    def at(self, **changes: Any) -> "DecodingGraph":
        """Return the same graph with some fields of its operating point changed."""
        return replace(self, point=replace(self.point, **changes))

    @cached_property
    def without_homophones(self) -> "DecodingGraph":
        """The same graph, with words that are said alike given as the first of them."""
        words, first = self.grammar.words, self.hmms.lexicon.first_homophones
        return replace(
            self, grammar=self.grammar._replace(words=np.where(words < 0, words, first[words]))
        )

    @property
    def _has_other_speech(self) -> bool:
        return self.hmms.lexicon.has_background

    @cached_property
    def _grammar_of_one_string(self) -> Grammar:
        grammar = self.grammar.weighted(self.point.grammar_scale, self.point.word_penalty)
        return grammar.with_separate_start() if self._has_other_speech else grammar

    @cached_property
    def acceptor(self) -> Acceptor:
        """What answers questions about the grammar's nodes."""
        return Acceptor(self._grammar_of_one_string)

    @cached_property
    def _grammar_of_any_strings(self) -> Grammar:
        grammar, costs = self._grammar_of_one_string, self.point.costs
        if self._has_other_speech:
            return surrounded(grammar, self.point, self.hmms.lexicon)
        if self.grammar.allows_any_string:
            return grammar
        return self.acceptor.repeated(costs.going_on, costs.unfinished)

    @property
    def speech_node(self) -> int:
        """The node of `states` at which other speech goes on."""
        return speech_node(self._grammar_of_one_string)

    @property
    def can_repeat(self) -> bool:
        """Whether a path may say one string after another."""
        return self.point.costs.going_on < math.inf

    @property
    def other_string_count(self) -> int | None:
        """How many rivals a word has if the graph only picks one word, and otherwise None."""
        is_a_choice = self.grammar.has_single_words and not self.can_repeat
        return len(self.grammar.words) - 1 if is_a_choice else None

    def _compiled(self, grammar: Grammar) -> Graph:
        return compile_graph(grammar, self.hmms, self.point.costs.unfinished)

    @cached_property
    def states(self) -> Graph:
        """The graph of HMM states. Its grammar has any arcs for other speech already."""
        return compile_graph(self._grammar_of_any_strings, self.hmms, background_cost=math.inf)

    @cached_property
    def without_rejection(self) -> "DecodingGraph":
        """The same arcs at their default weights, so that confidences ignore the sensitivity."""
        return self if self.point.rejection is None else self.at(rejection=None)

    @cached_property
    def for_a_clip(self) -> "DecodingGraph":
        """The graph of a whole short recording, which is assumed to hold one string."""
        costs = replace(self.point.costs, going_on=math.inf)
        if self.hmms.filler_cost is None:
            return self.at(costs=replace(costs, speech=costs.speech + costs.in_clip))
        # An open model loses a faint word to silence as often as to other speech.
        return self.at(costs=replace(costs, entry=costs.entry - costs.in_clip))

    @cached_property
    def one_string(self) -> Graph:
        """The graph whose paths say exactly one whole string. Its nodes are as in `states`."""
        if self.grammar.allows_any_string and not self._has_other_speech:
            return self.states
        return self._compiled(self._grammar_of_one_string)

    @cached_property
    def for_selection(self) -> list[Graph]:
        """The graphs through which a coarse pass finds the states that a segment may need.

        A segment may begin in the middle of a string, so any string of the words is tried too.
        Those strings include all that a list of single words can say.
        """
        if self.grammar.allows_any_string:
            return [self.states]
        loop = automata.loop(np.unique(self.grammar.words[self.grammar.words >= 0]).tolist())
        any_string = self._compiled(loop.weighted(1.0, self.point.word_penalty))
        return [any_string] if self.grammar.has_single_words else [self.states, any_string]

    @cached_property
    def _strings_acceptor(self) -> Acceptor:
        return Acceptor(self._grammar_of_any_strings)

    def transcripts(self, strings: Sequence[String]) -> Graph:
        """Return a graph for each string, in which its paths score just as they do in `states`.

        That holds for the paths without other speech. A string that the grammar does not allow pays
        only for its words.
        """
        log_weights = np.zeros(len(strings))  # what each pays beyond its words' penalties
        pays_more = self.grammar.kind != "loop" or self._has_other_speech
        for n, string in enumerate(strings if pays_more else []):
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
        If a `search` of the same arcs has taken these frames already, it need not be done again.
        """
        room = min(DENSE_CELLS // len(scores.values), SHORTLIST_SLOTS)
        if slot_count(graph) <= room:
            return subgraph(graph, np.arange(len(graph.arcs)), start) if start else graph
        if search is None:
            search = BeamSearch(graph, fanout_of(graph), self.point.search_beam, start=start)
            search.advance(scores)
        arcs = search.arcs_by_promise()
        slots = np.cumsum(graph.arcs["after"][arcs] - graph.arcs["before"][arcs])
        on_best_paths = np.append(search.best_path().arcs, search.finish().arcs)
        return subgraph(graph, np.union1d(arcs[slots <= room], on_best_paths), start)
