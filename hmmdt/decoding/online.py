"""The online decoder, which turns one stream's segments into a result for each utterance."""

import math
from dataclasses import replace

import numpy as np

from hmmdt.decoding.endpointing import Rule, endpoint_rules, is_endpoint
from hmmdt.decoding.results import Alternative, Result, Span, Word, joined, stream_id
from hmmdt.decoding.stream_search import PathWord, StreamSearch
from hmmdt.features.segmenter import STEP, Timing
from hmmdt.grammar.acceptor import Position
from hmmdt.grammar.interpreter import Interpreter, Meaning
from hmmdt.kernels.trellis import Scores
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.scoring import with_unheard_frames
from hmmdt.support.arrays import Array

WORDLESS_SECONDS = 4.0  # when so much continuous sound has held no word, its first half is dropped
CLIP_SECONDS = 5.0  # a stream no longer than this is a clip, which is assumed to hold a word


def _span_of(words: tuple[Word, ...]) -> Span:
    return Span(" ".join(word.text for word in words), words[0].start, words[-1].end)


class OnlineDecoder:
    """Recognises one stream. Each method returns the results that have become final.

    Parameters
    ----------
    pause
        The user's seconds without a word that end an utterance, if any.
    alternatives
        How many of the best strings to list.
    """

    def __init__(
        self,
        search: StreamSearch,
        graph: DecodingGraph,
        interpreter: Interpreter,
        pause: float | None,
        alternatives: int,
    ) -> None:
        self.search = search
        self._acceptor = graph.acceptor
        self._interpret = interpreter
        self._alternatives = alternatives
        self._rules = self._search_rules = endpoint_rules(graph.point, pause)
        # Where any string is allowed, `pause` must change no word. The search then keeps to the
        # default rules, and a result is held back in case the next one follows within the pause.
        self._holds_for = 0.0
        self._held: Result | None = None
        if graph.grammar.allows_any_string and pause:
            self._search_rules, self._holds_for = endpoint_rules(graph.point), pause
        self._graph = graph
        # The segments so far, kept while the stream may yet prove to be a clip that gave no word.
        self._may_be_clip = graph.point.costs.in_clip > 0
        self._clip: list[tuple[Timing, Array, Scores]] = []

    def hear(self, timing: Timing, times: Array, scores: Scores) -> list[Result]:
        """Take the times and scores of the next segment's frames."""
        search, unheard = self.search, self._graph.point.unheard_frames
        is_muted_at_end = times[-1] < timing.end - STEP  # digital silence gets no frames
        if unheard and (timing.is_last or is_muted_at_end):  # a word may have been cut off
            times = np.pad(times, (0, unheard), "edge")
            scores = with_unheard_frames(scores, unheard)
        if self._may_be_clip and timing.end <= CLIP_SECONDS:
            self._clip.append((timing, times, scores))
        results = self.wait(timing.onset)
        search.extend(timing, times, scores)
        results += self._endpoint(timing.end)
        if search.words:
            search.settle_old_words()
        elif not timing.is_cut_short:
            search.drop(len(search.times))
        elif len(search.times) and timing.end - search.times[0] > WORDLESS_SECONDS:
            search.drop(len(search.times) // 2)
        return results

    def wait(self, until: float) -> list[Result]:
        """Learn that no new sound has begun up to this time."""
        return [] if self.search.is_cut_short else self._endpoint(until)

    def end(self, seconds: float) -> list[Result]:
        """Learn that the stream is over, and how long it was.

        If it was a clip and gave no word, it is searched again by a graph that expects one.
        """
        results = self._endpoint(math.inf)
        if self._may_be_clip and seconds <= CLIP_SECONDS:
            self.search = self.search.anew(self._graph.for_a_clip)
            for segment in self._clip:
                self.search.extend(*segment)
            results = self._endpoint(math.inf)
        return results

    def partial_result(self, search: StreamSearch) -> Result:
        """Return the words so far, by this decoder's search or by a copy that has gone ahead."""
        words, _ = self._interpreted(search.words)
        key = self._held.id if self._held else stream_id(search.begins)
        words = (*self._held.words, *words) if self._held else words
        return Result(key, words, seconds=words[-1].end if words else 0.0, kind="partial")

    def _ends_string(
        self, rules: list[Rule], word: PathWord, following: PathWord, length: float = 0
    ) -> bool:
        """Return whether a string ends between these two words of a path."""
        if not self._acceptor.continues(word.target, following.source):
            return True
        position = self._acceptor.position(word.target)
        silence = following.word.start - word.word.end
        return position == Position.COMPLETE and is_endpoint(rules, position, silence, length)

    def _finished_count(self, now: float) -> int:
        """Return how many of the search's words belong to strings that are over."""
        words, rules = self.search.words, self._search_rules
        for count in range(len(words), max(self.search.settled - 1, 0), -1):
            last = words[count - 1]
            silence = now - last.word.end
            length = last.word.end - words[0].word.start
            if count == len(words):
                position = self._acceptor.position(last.target)
            elif self._ends_string(rules, last, words[count], length):
                position = Position.CLOSED  # the next string has begun, so this one cannot grow
            else:
                continue
            if is_endpoint(rules, position, silence, length):
                return count
        return 0

    def _endpoint(self, now: float) -> list[Result]:
        """Return the results that are final at this time."""
        count = self._finished_count(now)
        results = self._take_results(count, now) if count else []
        return self._regrouped(results, now) if self._holds_for else results

    def _take_results(self, count: int, now: float) -> list[Result]:
        """Take the first `count` words out of the search, and return a result for each string."""
        search, self._may_be_clip = self.search, False
        if not self._acceptor.is_complete(search.words[count - 1].target):
            search.finish()  # no more words will come, so a path with a whole string may now win
            count = len(search.words)
        words, begins, first = search.detailed(count), search.begins, 0
        results = []
        for end in range(1, count + 1):
            if end == count or self._ends_string(self._rules, words[end - 1], words[end]):
                results.append(self._result(stream_id(begins), words, first, end))
                begins, first = words[end - 1].word.end, end
        is_more_to_come = now < math.inf and (count < len(search.words) or search.is_cut_short)
        if words and is_more_to_come:
            search.drop(words[-1].end_frame if count > search.settled else 0)
        else:
            search.drop(len(search.times), until=words[-1].word.end if words else None)
        return results

    def _regrouped(self, results: list[Result], now: float) -> list[Result]:
        """Join the results that are less than the user's pause apart, and hold back the last."""
        finished = []
        for result in results:
            if self._held and result.words[0].start - self._held.words[-1].end < self._holds_for:
                parts = [self._held, result]
                both = joined(self._held.id, parts, result.seconds, self._alternatives)
                result = replace(both, utterances=(_span_of(both.words),))
            elif self._held:
                finished.append(self._held)
            self._held = result
        next_start = self.search.words[0].word.start if self.search.words else now
        if self._held and next_start - self._held.words[-1].end >= self._holds_for:
            finished.append(self._held)
            self._held = None
        return finished

    def _interpreted(self, words: list[PathWord]) -> tuple[tuple[Word, ...], Meaning]:
        """Return the words in the grammar's spelling, and their meaning."""
        meaning = self._interpret([word.word.text for word in words])
        pairs = zip(words, meaning.words, strict=True)
        return tuple(word.word._replace(text=text) for word, text in pairs), meaning

    def _result(self, key: str, words: list[PathWord], first: int, end: int) -> Result:
        """Return the result of the string words[first:end]."""
        string = words[first:end]
        seconds = string[-1].word.end
        if not self._acceptor.is_complete(string[-1].target):
            span = Span(None, string[0].word.start, seconds)
            return Result(key, seconds=seconds, utterances=(span,), kind="no-match")
        spelt, meaning = self._interpreted(string)
        span = _span_of(spelt)._replace(rule=meaning.rule, slots=meaning.slots)
        alternatives = self._alternatives_to(first, end) if self._alternatives else ()
        if alternatives and alternatives[0].text != span.text:  # the N-best search chose another
            alternatives = ()
        return Result(key, spelt, alternatives, seconds, utterances=(span,))

    def _alternatives_to(self, first: int, end: int) -> tuple[Alternative, ...]:
        ranked = self.search.best_strings(first, end, self._alternatives)
        return tuple(
            Alternative(" ".join(self._interpret(texts).words), round(log_score, 3))
            for texts, log_score in ranked
        )
