"""The beam search of one stream, together with the frames that have not yet given a result.

The search itself needs no past frames. They are kept because confidences and N-best lists
are worked out afterwards, and only for the words that win. When words have given a result, the
few frames after them are searched again from the grammar's start.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.lexicon import BACKGROUND
from hmmdt.acoustic.model import Model
from hmmdt.decoding import confidence
from hmmdt.decoding.results import Word
from hmmdt.features.segmenter import Timing
from hmmdt.kernels.trellis import Scores
from hmmdt.search.beam import ArcPath, BeamSearch
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.nbest import best_strings
from hmmdt.search.scoring import followed_by, frames_between
from hmmdt.search.surroundings import PAUSE
from hmmdt.search.viterbi import Paths
from hmmdt.support.arrays import Array

# When the frames that are held pass either size, the words in their older half are settled: they
# can no longer change, and their frames are dropped.
MOST_SECONDS = 40.0
MOST_SCORES = 30_000_000  # frames times states
TIME_TOLERANCE = 1e-4  # seconds; far more than the rounding of a frame's time


class PathWord(NamedTuple):
    """A word on the best path.

    Attributes
    ----------
    source, target
        The grammar's nodes before and after it.
    first_frame, end_frame
        Its first frame and the frame after its last, among the frames that are held.
    """

    word: Word
    source: int
    target: int
    first_frame: int
    end_frame: int


class StreamSearch:
    """Takes the scores of a stream's segments, and keeps the best path's words up to date.

    Parameters
    ----------
    with_confidence
        Whether the words need confidences.

    Attributes
    ----------
    words : list of PathWord
        The best path's words. The first `settled` of them can no longer change.
    times : (frames,)
        When each frame that is held begins.
    begins : float
        When the search for the current utterance began.
    is_cut_short : bool
        Whether the last segment's sound goes on in the next one.
    """

    def __init__(self, model: Model, graph: DecodingGraph, with_confidence: bool) -> None:
        self._model = model
        self._graph = graph
        self._with_confidence = with_confidence
        self.words: list[PathWord] = []
        self.settled = 0
        self.times = np.empty(0)
        self.begins = 0.0
        self.is_cut_short = False
        self._dropped_until = 0.0  # no frame before this time is searched again
        self._scores: Scores | None = None
        self._firm_frames = 0  # how many of the frames are not provisional
        self._start_node = 0
        self._search: BeamSearch | None = None  # it has taken no provisional frames
        self._frontier: BeamSearch  # a search that has taken the provisional frames too
        self._path: ArcPath  # the frontier's best path

    def copy(self) -> "StreamSearch":
        """Return a search that can go on from here without changing this one."""
        other = copy(self)
        other._search = self._search and self._search.copy()
        return other

    def anew(self, graph: DecodingGraph) -> "StreamSearch":
        """Return a search of this graph that has taken no frames."""
        return StreamSearch(self._model, graph, self._with_confidence)

    def extend(self, timing: Timing, times: Array, scores: Scores) -> None:
        """Search the frames of the next segment, which replace any provisional ones."""
        keep_from = max(timing.keep_from, self._dropped_until)
        if self.words and not self.is_cut_short:  # the lead-in may repeat the end of a word
            keep_from = max(keep_from, self.words[-1].word.end)
        if not self.words and not len(self.times):
            self.begins = keep_from
        first = int(times.searchsorted(keep_from - TIME_TOLERANCE))
        first_provisional = int(times.searchsorted(timing.provisional_from - TIME_TOLERANCE))
        if first:
            times, scores = times[first:], frames_between(scores, first, len(times))
        if self._scores is not None and self._firm_frames:
            times = np.append(self.times[: self._firm_frames], times)
            scores = followed_by(frames_between(self._scores, 0, self._firm_frames), scores)
        self.times, self._scores = times, scores
        self._firm_frames += max(first_provisional - first, 0)
        self.is_cut_short = timing.is_cut_short
        self._advance()

    def finish(self) -> bool:
        """Take the best path for a stream that ends here, and return whether there is one."""
        if not len(self.times):
            return False
        self._take(self._frontier.finish())
        return self._path.log_score > -np.inf

    def settle_old_words(self) -> None:
        """Keep memory bounded in a long string, by fixing the words that are long past."""
        if self._scores is None:
            return
        if self.times[-1] - self.times[0] > MOST_SECONDS or self._scores.values.size > MOST_SCORES:
            middle = min(len(self.times) // 2, self._firm_frames)
            later = [word for word in self.words[self.settled :] if word.end_frame > middle]
            cut = min(middle, later[0].first_frame) if later else middle
            self._restart(self.detailed(len(self.words) - len(later)), cut)

    def drop(self, frame_count: int, until: float | None = None) -> None:
        """Forget all the words and the first frames, and search the others as a new utterance.

        If all frames are dropped, the next segment's lead-in may repeat those after `until`.
        """
        if 0 < frame_count < len(self.times):
            until = self._timed("", 0, frame_count).end
        self.begins = self._dropped_until = until or self._dropped_until
        self._restart([], frame_count)

    def detailed(self, count: int) -> list[PathWord]:
        """Return the first `count` words, with their confidences if those are needed."""
        words = self.words[self.settled : count]
        if words and self._scores and self._with_confidence:
            path = self._frontier.with_states(self._path, self._scores)
            words = self._with_confidences(words, self._scores, path)
        return self.words[: self.settled] + words

    def best_strings(self, first: int, end: int, count: int) -> list[tuple[list[str], float]]:
        """Return the `count` best strings in place of words[first:end], and their log scores.

        The best one scores 0. All of them begin with any settled words, whose frames are gone.
        """

        def middle_of_pause_before(n: int) -> int:
            if n <= self.settled:
                return 0
            if n == len(self.words):
                return len(self.times)
            return (self.words[n - 1].end_frame + self.words[n].first_frame) // 2

        if self._scores is None or end <= self.settled:
            return []
        scores = frames_between(self._scores, *map(middle_of_pause_before, (first, end)))
        start_node = self._start_node if first < self.settled else PAUSE
        graph = self._graph.shortlist(self._graph.one_string, scores, start_node)
        (ranked,) = best_strings(scores, graph, count)
        settled = [word.word.text for word in self.words[first : self.settled]]
        return [
            ([*settled, *self._model.spell(string)], log_score - ranked[0].log_score)
            for string, log_score in ranked
        ]

    def _with_confidences(
        self, words: list[PathWord], scores: Scores, path: Paths
    ) -> list[PathWord]:
        if self._model.calibration is None:
            return words
        graph = self._graph.without_rejection
        rivals = graph.shortlist(graph.states, scores, self._start_node, self._frontier)
        log_odds = confidence.features(self._model, rivals, scores, path) @ self._model.calibration
        confidences = np.exp(-np.logaddexp(0, -log_odds)).round(4).tolist()  # their sigmoid
        return [
            word._replace(word=word.word._replace(confidence=probability))
            for word, probability in zip(words, confidences, strict=False)
        ]

    def _has_other_speech_after(self, frame: int) -> bool:
        """Return whether the best path is in other speech at this frame, or at any later one."""
        if frame >= len(self.times):
            return False
        later_arcs = self._path.arcs[self._path.ends > frame]
        return BACKGROUND in self._frontier.graph.arcs["word"][later_arcs]

    def _restart(self, settled: list[PathWord], frame_count: int) -> None:
        """Drop the first frames, and search the others again from where the settled words lead."""
        self.words, self.settled = settled, len(settled)
        if settled:
            self._start_node = settled[-1].target
        elif self._has_other_speech_after(frame_count):
            self._start_node = self._graph.speech_node
        else:
            self._start_node = PAUSE
        if self._scores and frame_count < len(self.times):
            self._scores = frames_between(self._scores, frame_count, len(self.times))
        self.times, self._search = self.times[frame_count:], None
        self._firm_frames = max(self._firm_frames - frame_count, 0)
        self._advance()

    def _advance(self) -> None:
        """Bring the search up to date. A copy of it takes the provisional frames."""
        if self._scores is None or not len(self.times):
            self.words, self._scores = self.words[: self.settled], None
            return
        self._search = self._search or self._graph.search(self._start_node)
        self._search.advance(
            frames_between(self._scores, self._search.frame_count, self._firm_frames)
        )
        self._frontier = self._search
        if self._firm_frames < len(self.times):
            provisional = frames_between(self._scores, self._firm_frames, len(self.times))
            self._frontier = self._search.copy()
            self._frontier.advance(provisional)
        if self._graph.grammar.allows_any_string:  # the cost of ending helps to choose a string
            self._take(self._frontier.finish())
        else:
            self._take(self._frontier.best_path_to_a_rest())

    def _take(self, path: ArcPath) -> None:
        """Make this the best path, and list its words after the settled ones."""
        self._path, self.words = path, self.words[: self.settled]
        start = 0
        arcs = self._frontier.graph.arcs[path.arcs].tolist()
        for (source, target, word, *_), end in zip(arcs, path.ends.tolist(), strict=True):
            if word >= 0:
                timed = self._timed(self._model.words[word], start, end)
                self.words.append(PathWord(timed, source, target, start, end))
            start = end

    def _timed(self, text: str, first_frame: int, end_frame: int) -> Word:
        """Return a word with the times of these frames, to the millisecond. Ties round up."""
        start = self.times.item(first_frame) + TIME_TOLERANCE / 2
        end = self.times.item(end_frame - 1) + self._model.front_end.hop + TIME_TOLERANCE / 2
        return Word(text, round(start, 3), round(end, 3))
