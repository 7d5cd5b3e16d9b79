"""The beam search of one stream, together with the frames that have not yet given a result.

The search itself needs no past frames. They are kept because confidences, phones and N-best lists
are worked out afterwards, and only for the words that win.
"""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.decoding import confidence
from hmmdt.decoding.results import Word
from hmmdt.features.segmenter import Timing
from hmmdt.kernels.trellis import Scores
from hmmdt.search.beam import ArcPath, BeamSearch
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.nbest import best_strings
from hmmdt.search.phones import phone_segments
from hmmdt.search.scoring import followed_by, frames_between
from hmmdt.support.arrays import Array

# When more than this is held, the words in its older half are settled, and their frames dropped.
MOST_SECONDS, MOST_SCORES = 40.0, 30_000_000


class PathWord(NamedTuple):
    """A word on the best path.

    Attributes
    ----------
    source, target
        The grammar's nodes before and after it.
    first_frame, end_frame
        Its place among the frames that are held.
    margin
        How far it is above the thresholds for rejection, in logits; 0 if none applies.
    """

    word: Word
    source: int
    target: int
    first_frame: int
    end_frame: int
    margin: float = 0.0
    phones: tuple[Word, ...] = ()


class StreamSearch:
    """Takes the scores of a stream's segments, and keeps `words` up to date.

    Parameters
    ----------
    with_confidence
        Whether every word needs one, and not only those that a threshold applies to.
    transcript
        If given, it makes a search of a transcript from a node, in place of a search of `graph`.

    Attributes
    ----------
    words : list of PathWord
        The best path's words. The first `settled` of them can no longer change.
    begins : float
        The time from which the stream has given no result.
    """

    def __init__(
        self,
        model: Model,
        graph: DecodingGraph,
        with_confidence: bool,
        transcript: Callable[[int], BeamSearch] | None = None,
    ) -> None:
        self._model, self._graph, self._with_confidence = model, graph, with_confidence
        self._new_search, self._is_aligning = transcript or graph.search, transcript is not None
        self.words: list[PathWord] = []
        self.settled = 0
        self.begins = 0.0
        self.is_cut_short = False  # whether the last segment's sound goes on
        self._is_continuous = False  # whether the last segment was cut short at either end
        self._node = 0  # at which the search began
        self._dropped_until = 0.0
        self.times = np.empty(0)
        self._scores: Scores | None = None
        self._search: BeamSearch | None = None  # it has taken all frames but the provisional ones
        self._final_frames = 0  # how many frames are not provisional

    def copy(self, with_confidence: bool) -> "StreamSearch":
        """Return a search that can go on from here without changing this one."""
        other = copy(self)
        other._with_confidence = with_confidence
        other._search = self._search and self._search.copy()
        return other

    def extend(
        self, timing: Timing, times: Array, scores: Scores, is_partial: bool = False
    ) -> None:
        """Search the next segment, whose frames replace any provisional ones.

        A segment that `is_partial` is cut short only because its end has not yet been heard.
        """
        keep_from = max(timing.keep_from, self._dropped_until)
        if self.words and not self.is_cut_short:  # its lead-in may repeat the end of a word
            keep_from = max(keep_from, self.words[-1].word.end)
        if not self.words and not len(self.times):
            self.begins = keep_from
        first, final = np.searchsorted(
            times, [keep_from - 1e-4, timing.provisional_from - 1e-4]
        ).tolist()
        times, scores = times[first:], frames_between(scores, first, len(times))
        if self._scores is not None and self._final_frames:
            times = np.append(self.times[: self._final_frames], times)
            scores = followed_by(frames_between(self._scores, 0, self._final_frames), scores)
        self.times, self._scores = times, scores
        self._final_frames += max(final - first, 0)
        if not is_partial:
            self._is_continuous = self.is_cut_short or timing.is_cut_short
        self.is_cut_short = timing.is_cut_short
        self._advance()

    def finish(self) -> bool:
        """Take the best path for a stream that ends here, and return whether there is one."""
        if len(self.times):
            self._take(self._frontier.finish())
        return bool(len(self.times)) and self._path.log_score > -np.inf

    def settle_old_words(self) -> None:
        """Keep memory bounded in a long string, by fixing its words that are long past."""
        if self._scores is None or not len(self.times):
            return
        if self.times[-1] - self.times[0] > MOST_SECONDS or self._scores.values.size > MOST_SCORES:
            cut = min(len(self.times) // 2, self._final_frames)
            later = [word for word in self.words[self.settled :] if word.end_frame > cut]
            settled = self.detailed(len(self.words) - len(later))
            self._restart(settled, min([cut, *(word.first_frame for word in later)]))

    def drop(self, frames: int, since: float | None = None) -> None:
        """Forget all the words and the first `frames`, and search the rest as a new utterance.

        The next segment's lead-in may bring back dropped frames, but only from `since` on.
        """
        if frames and frames < len(self.times):
            since = self._timed("", 0, frames).end
        self.begins = self._dropped_until = since or self._dropped_until
        self._restart([], frames)

    def detailed(self, count: int) -> list[PathWord]:
        """Return the first `count` words, with their confidences, margins and phones as needed."""
        model, point, words = self._model, self._graph.point, self.words[self.settled : count]
        is_tested = not self._is_aligning and (
            point.rejects or (self._is_continuous and point.tests_continuous_speech)
        )
        needs_confidence = self._with_confidence or is_tested
        needs_phones = self._is_aligning and model.phones is not None
        if not (words and self._scores and (needs_confidence or needs_phones)):
            return self.words[:count]
        path = self._frontier.with_states(self._path, self._scores)
        if needs_phones and model.phones:
            phones = phone_segments(path, *model.phone_roots)
            timed = list(
                map(self._timed, [model.phones.names[n] for n in phones.words], *phones[1:])
            )
            for n, word in enumerate(words):
                first, end = np.searchsorted(phones.starts, [word.first_frame, word.end_frame])
                words[n] = word._replace(phones=tuple(timed[first:end]))
        if needs_confidence and (calibration := model.calibration):
            start = 0 if self._is_aligning else self._node
            rows = confidence.features(
                model, self._graph, self._scores, path, start, self._is_continuous
            )
            correct, known = rows @ calibration.correct, rows @ calibration.known
            beliefs = np.exp(-np.logaddexp(0, -correct)).round(4).tolist()  # 1 / (1 + e^-correct)
            margins = point.margins(correct, known, self._is_continuous) if is_tested else 0 * known
            words = [
                word._replace(word=word.word._replace(confidence=belief), margin=margin)
                for word, belief, margin in zip(words, beliefs, margins.tolist(), strict=False)
            ]
        return self.words[: self.settled] + words

    def best_strings(
        self, first_word: int, end_word: int, count: int
    ) -> list[tuple[list[str], float]]:
        """Return the best strings in place of words[first_word:end_word], with their log scores.

        The best one scores 0. All begin with any settled words, since their frames are gone.
        """

        def gap_before(n: int) -> int:
            if n <= self.settled:
                return 0
            if n == len(self.words):
                return len(self.times)
            return (self.words[n - 1].end_frame + self.words[n].first_frame) // 2

        if self._scores is None or end_word <= self.settled:
            return []
        scores = frames_between(self._scores, gap_before(first_word), gap_before(end_word))
        start = self._node if first_word < self.settled else 0
        (ranked,) = best_strings(
            scores, self._graph.shortlist(self._graph.one_string, scores, start), count
        )
        settled = [word.word.text for word in self.words[first_word : self.settled]]
        return [
            ([*settled, *self._model.spell(words)], score - ranked[0].log_score)
            for words, score in ranked
        ]

    def _restart(self, settled: list[PathWord], frames: int) -> None:
        """Drop the first frames, and search the others again from where the settled words lead."""
        self.words, self.settled = settled, len(settled)
        self._node = settled[-1].target if settled else 0
        if frames and self._scores:
            self._scores = frames_between(self._scores, frames, len(self.times))
        self.times, self._search = self.times[frames:], None
        self._final_frames = max(self._final_frames - frames, 0)
        self._advance()

    def _advance(self) -> None:
        """Bring the search up to date. A copy of it takes the provisional frames."""
        if self._scores is None or not len(self.times):
            self.words, self._scores = self.words[: self.settled], None
            return
        search = self._frontier = self._search = self._search or self._new_search(self._node)
        if not self._is_aligning:
            search.graph = (
                self._graph.in_continuous_speech if self._is_continuous else self._graph.states
            )
        search.advance(frames_between(self._scores, search.frame_count, self._final_frames))
        if self._final_frames < len(self.times):
            self._frontier = search.copy()
            self._frontier.advance(
                frames_between(self._scores, self._final_frames, len(self.times))
            )
        may_end_anywhere = self._graph.grammar.is_free and not self._is_aligning
        self._take(self._frontier.finish() if may_end_anywhere else self._frontier.best_path())

    def _take(self, path: ArcPath) -> None:
        self._path, self.words, start = path, self.words[: self.settled], 0
        arcs = self._frontier.graph.arcs[path.arcs].tolist()
        for (source, target, word, *_), end in zip(arcs, path.ends.tolist(), strict=True):
            if word >= 0:
                timed = self._timed(self._model.words[word], start, end)
                self.words.append(PathWord(timed, source, target, start, end))
            start = end

    def _timed(self, text: str, first_frame: int, end_frame: int) -> Word:
        start = self.times.item(first_frame)
        end = self.times.item(end_frame - 1) + self._model.front_end.hop
        return Word(text, round(start + 5e-5, 3), round(end + 5e-5, 3))  # ties all round up
