"""The pipeline for audio that is pushed to it, a chunk at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hmmdt.corpus.samples import Chunks
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.decoding.results import Result, Span
from hmmdt.decoding.stream_search import StreamSearch
from hmmdt.features.segmenter import Segment, Timing
from hmmdt.features.streams import Stream, analyse, live_segmenter
from hmmdt.kernels.trellis import Scores
from hmmdt.support.arrays import Array
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import refuse

# In seconds: how often a partial result is sought, how much of the latest sound it treats as
# provisional, and how much before that it analyses as context.
PARTIAL_INTERVAL, PROVISIONAL, CONTEXT = 0.3, 1.0, 0.5


def _scored(pipeline: Pipeline, segment: Segment) -> Iterator[tuple[Timing, Array, Scores]]:
    """Yield the segment's timing, and its frames' times and scores, unless it has no frames."""
    (analysed,) = analyse(pipeline.model.front_end, [segment])
    for *_, scores in pipeline.scored([(Stream("", "", ()), analysed)], {}):
        yield analysed.timing, analysed.frames.times, scores


class Listener:
    """One live stream. `Recognizer.listen` makes it, and one thread at a time may use it.

    The final results do not depend on how the audio is divided into chunks. Each partial result
    is followed by a final result or a no-match with the same id.
    """

    def __init__(self, pipeline: Pipeline, rate: int, partial: bool) -> None:
        self._segmenter = live_segmenter(pipeline.model.front_end, rate, pipeline.segmentation)
        self._pipeline = pipeline
        # Partial results have no confidences or alternatives, so they need fewer states scored.
        self._partial_pipeline = replace(pipeline, confidence=False, alternatives=0)
        self._decoder = pipeline.online_decoder()
        self._chunks = Chunks()
        self._is_over = False
        self._next_partial = 0.0 if partial else math.inf
        self._shown: Result | None = None  # the last partial result, until a later one replaces it
        # A copy of the decoder's search, which has gone on into the unfinished segment.
        self._ahead: StreamSearch | None = None
        self._ahead_until = 0.0

    @one_blas_thread()
    def feed(self, chunk: Any) -> list[Result]:
        """Take an array of samples, or bytes of 16-bit mono. Return the new results, in order."""
        if self._is_over:
            raise refuse("The listener", "has been flushed", "Call listen() again for a new stream")
        segments = self._segmenter.feed(self._chunks.samples(chunk))
        results = self._hear(segments)
        if self._segmenter.seconds >= self._next_partial:
            self._next_partial = self._segmenter.seconds + PARTIAL_INTERVAL
            results += self._show(self._partial_result())
        return results

    @one_blas_thread()
    def flush(self) -> list[Result]:
        """End the stream, and return the last results."""
        if self._is_over:
            return []
        self._is_over = True
        results = self._hear(list(filter(None, [self._segmenter.unfinished()])))
        return results + self._withdraw()

    def _hear(self, segments: list[Segment]) -> list[Result]:
        results = []
        for segment in segments:  # one at a time, since a batch's rounding would depend on chunks
            for scored in _scored(self._pipeline, segment):
                results += self._decoder.hear(*scored)
        if self._is_over:
            results += self._decoder.end(self._segmenter.seconds)
        else:
            results += self._decoder.wait(self._segmenter.quiet_until)
        if segments or results:
            self._ahead = None
        if self._shown and self._shown.id in [result.id for result in results]:
            self._shown = None
        return self._withdraw() + results if results else []

    def _partial_result(self) -> Result:
        segment = self._segmenter.unfinished() if self._segmenter.is_sounding else None
        if segment is None:
            return self._decoder.partial_result(self._decoder.search)
        if self._ahead is None:
            self._ahead, self._ahead_until = self._decoder.search.copy(), 0.0
        keep_from = max(segment.timing.keep_from, self._ahead_until)
        self._ahead_until = max(segment.timing.end - PROVISIONAL, keep_from)
        timing = segment.timing._replace(keep_from=keep_from, provisional_from=self._ahead_until)
        latest = segment._replace(timing=timing).since(keep_from - CONTEXT)
        for scored in _scored(self._partial_pipeline, latest):
            self._ahead.extend(*scored)
        return self._decoder.partial_result(self._ahead)

    def _show(self, partial: Result) -> list[Result]:
        """Return the partial result if it is new, after withdrawing one that came to nothing."""
        results = self._withdraw() if self._shown and self._shown.id != partial.id else []
        if partial.words and (self._shown is None or self._shown.text != partial.text):
            self._shown = partial
            results.append(partial)
        return results

    def _withdraw(self) -> list[Result]:
        """Return a no-match in place of the partial result that was shown last, if one stands."""
        shown, self._shown = self._shown, None
        if shown is None:
            return []
        span = Span(None, shown.words[0].start, shown.words[-1].end)
        return [Result(shown.id, seconds=span.end, utterances=(span,), kind="no-match")]
