"""One search of some frames, with words, times and, on request, confidences and alternatives."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.model import Calibration, Language, Model
from hmmdt.decoding import confidence
from hmmdt.decoding.adaptation import Speakers
from hmmdt.decoding.results import Alternative, Word
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.features.front_end import Frames
from hmmdt.grammar.automata import String, chains
from hmmdt.grammar.listening import Listening
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search import pruning
from hmmdt.search.graph import compile_graph
from hmmdt.search.nbest import best_strings
from hmmdt.search.phones import phone_segments
from hmmdt.search.scoring import score_all, score_own_states
from hmmdt.search.viterbi import Paths, Segments, best_paths
from hmmdt.support.arrays import Array

BEAM_MARGIN = 1.2  # new speakers can need a wider beam than any in dev did
# In the model's units (see `Model.unit`):
UNFINISHED_COST = 150.0  # at an utterance's end, a whole string wins unless it fits this much worse
RESTART_COST = 200.0  # for each second of the pause that should have come between two strings
# The confidence that a word needs within unbroken sound: always, and at the usual sensitivity.
CROWDED_CONFIDENCE, SPOTTED_CONFIDENCE = 0.4, 0.85
SENSITIVITY_SCALE = 2.0  # logits of the evidence for each logit of the sensitivity


def logit(probability: float) -> float:
    """The log odds. Importing SciPy's would add a fifth to the time of a short command."""
    return math.log(probability / (1 - probability))


def rejection_threshold(calibration: Calibration, sensitivity: float) -> float:
    """The logit of `known` under which a word is dropped."""
    return calibration.reject_below - SENSITIVITY_SCALE * logit(sensitivity)


class Query(NamedTuple):
    """Frames to search.

    Attributes
    ----------
    is_over
        Whether no more frames will follow these.
    is_crowded
        Whether they lie within unbroken sound, where a word is far less likely than on its own.
    transcript
        If given, the search is held to it or, unless it `is_over`, to some first words of it.
    """

    frames: Frames
    is_over: bool
    is_crowded: bool = False
    transcript: String | None = None


class Token(NamedTuple):
    """A word on the best path, and the grammar's nodes at each end of its arc.

    Attributes
    ----------
    surplus
        How far its evidence is above the threshold for rejection; 0 if nothing is rejected.
    phones
        Only in an alignment.
    """

    word: Word
    source: int
    target: int
    surplus: float
    phones: tuple[Word, ...] = ()


class Answer(NamedTuple):
    """What a search found."""

    tokens: list[Token]
    alternatives: tuple[Alternative, ...] = ()


class _Kind(NamedTuple):
    """Queries of one kind can share a batch."""

    is_over: bool
    is_crowded: bool
    is_aligning: bool


@dataclass(frozen=True, eq=False)
class Decoder:
    """A model and a language, ready to answer queries.

    Attributes
    ----------
    listening
        None if any string is allowed.
    pause_between
        The seconds that are expected between two strings of the grammar.
    sensitivity
        From 0 to 1, if doubtful words are to be rejected.
    alternatives
        How many of the best strings to list.
    """

    model: Model
    language: Language
    listening: Listening | None
    pause_between: float
    exact: bool = False
    confidence: bool = True
    sensitivity: float | None = None
    alternatives: int = 0
    # Copies that differ only in what they return share these.
    graphs: dict[object, Graph] = field(default_factory=dict, repr=False)

    @property
    def graph(self) -> Graph:
        """For frames that may stop in the middle of a string."""
        return self._listening_graph(is_over=False, is_crowded=False)

    def _listening_graph(self, is_over: bool, is_crowded: bool) -> Graph:
        """Within unbroken sound, other talk is the rule, so the background pays nothing."""
        key = is_over and self.listening is not None, is_crowded
        if key not in self.graphs:
            language = self._repeated(UNFINISHED_COST * self.model.unit if is_over else 0)
            if is_crowded:
                language = language._replace(background_cost=0.0)
            self.graphs[key] = compile_graph(language, self.model.hmms)
        return self.graphs[key]

    def _one_string_graph(self) -> Graph:
        if "one string" not in self.graphs:
            self.graphs["one string"] = compile_graph(self.language, self.model.hmms)
        return self.graphs["one string"]

    def _repeated(self, unfinished_cost: float) -> Language:
        if self.listening is None:
            return self.language
        restart_cost = RESTART_COST * self.model.unit * self.pause_between
        # A closed set's word is spared the penalty, but a second one may well be an insertion.
        restart_cost += max(self.model.tuning.penalty - self.language.penalty, 0)
        return self.language._replace(
            grammar=self.listening.repeated(restart_cost, unfinished_cost)
        )

    def answer(
        self, queries: Sequence[Query], speakers: Sequence[int], known: Speakers
    ) -> list[Answer]:
        """Search them all, in batches. Each has some frames, and the number of its speaker."""
        answers: dict[int, Answer] = {}
        kinds = [
            _Kind(q.is_over, q.is_crowded and self.model.has_background, q.transcript is not None)
            for q in queries
        ]
        for kind in set(kinds):
            numbers = [n for n, own in enumerate(kinds) if own == kind]
            frames = [queries[n].frames for n in numbers]
            transcripts = [queries[n].transcript or () for n in numbers]
            data = known.prepare(frames, [speakers[n] for n in numbers], transcripts)
            batches = data.batches(self.model.hmms.state_count)
            found = (a for part, batch in batches for a in self._answer_batch(part, batch, kind))
            answers.update(zip(numbers, found, strict=True))
        return [answers[n] for n in range(len(queries))]

    def _graph_for(self, part: Dataset, kind: _Kind) -> Graph:
        if not kind.is_aligning:
            return self._listening_graph(kind.is_over, kind.is_crowded)
        grammar = chains(part.transcripts)
        if not kind.is_over:
            grammar.finals[:] = 0
        return compile_graph(Language(grammar), self.model.hmms)

    def _answer_batch(self, part: Dataset, batch: Batch, kind: _Kind) -> Iterator[Answer]:
        hmms, graph = self.model.hmms, self._graph_for(part, kind)
        scores = None
        if self.confidence or self.sensitivity is not None or self.alternatives or kind.is_crowded:
            scores = score_all(hmms, batch)
            paths = best_paths(scores, graph)
        elif kind.is_aligning:
            paths = best_paths(score_own_states(hmms, batch, graph), graph)
        else:
            beam = pruning.EXACT if self.exact else BEAM_MARGIN * self.model.beam
            paths = pruning.search(hmms, batch, graph, beam)
        tokens = self._tokens(part, graph, paths, scores, kind)
        edges = np.searchsorted(paths.segments().starts, batch.bounds).tolist()
        lists = self._alternatives(scores) if scores and self.alternatives else [()] * len(part)
        for u in range(len(part)):
            yield Answer(tokens[edges[u] : edges[u + 1]], lists[u])

    def _tokens(
        self, part: Dataset, graph: Graph, paths: Paths, scores: Scores | None, kind: _Kind
    ) -> list[Token]:
        model, segments = self.model, paths.segments()
        beliefs, surpluses = np.full(len(segments.words), None), np.zeros(len(segments.words))
        if scores and (calibration := model.calibration):
            free = self._listening_graph(is_over=False, is_crowded=kind.is_crowded)
            evidence = confidence.evidence(model, scores, free, paths)
            log_odds = evidence @ calibration.correct
            beliefs = np.exp(-np.logaddexp(0, -log_odds)).round(4)  # 1 / (1 + e^-log_odds)
            surpluses = self._surpluses(evidence, calibration, kind.is_crowded)
        times = part.stored("times").astype(float).round(4)  # or ties would round either way
        words = self._timed(model.words, segments, times, beliefs.tolist())
        arcs = graph.arcs[paths.arcs[segments.starts]]
        phones: list[tuple[Word, ...]] = [()] * len(words)
        if kind.is_aligning and model.phones:
            within = phone_segments(paths, *self._phone_roots)
            timed = self._timed(model.phones.names, within, times, [None] * len(within.words))
            edges = np.searchsorted(within.starts, [segments.starts, segments.ends]).T
            phones = [tuple(timed[first:end]) for first, end in edges]
        nodes = arcs["source"].tolist(), arcs["target"].tolist()
        return list(map(Token, words, *nodes, surpluses.tolist(), phones))

    def _surpluses(self, evidence: Array, calibration: Calibration, is_crowded: bool) -> Array:
        """For each word, the least by which it passes a test that applies; 0 if none does."""
        tests, needed = [], logit(CROWDED_CONFIDENCE)
        if self.sensitivity is not None:
            threshold = rejection_threshold(calibration, self.sensitivity)
            tests.append(evidence @ calibration.known - threshold)
            if self.model.grammar != "loop":  # a loop expects its words in unbroken speech
                needed = logit(SPOTTED_CONFIDENCE)
            needed -= SENSITIVITY_SCALE * logit(self.sensitivity)
        if is_crowded:
            tests.append(evidence @ calibration.correct - needed)
        return np.min(tests, axis=0) if tests else np.zeros(len(evidence))

    def _timed(
        self, names: Sequence[str], segments: Segments, times: Array, beliefs: list[float | None]
    ) -> list[Word]:
        starts = times[segments.starts].round(3).tolist()
        ends = (times[segments.ends - 1] + self.model.front_end.hop).round(4).round(3).tolist()
        return list(map(Word, [names[n] for n in segments.words.tolist()], starts, ends, beliefs))

    @cached_property
    def _phone_roots(self) -> tuple[Array, Array]:
        assert self.model.phones is not None
        return self.model.phones.roots(self.model.hmms.state_count)

    def _alternatives(self, scores: Scores) -> list[tuple[Alternative, ...]]:
        return [
            tuple(
                Alternative(
                    " ".join(self.language.spelling(self.model.spell(words))),
                    round(score - ranked[0].log_score, 3),
                )
                for words, score in ranked
            )
            for ranked in best_strings(scores, self._one_string_graph(), self.alternatives)
        ]
