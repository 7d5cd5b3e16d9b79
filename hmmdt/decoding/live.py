"""The pipeline for audio that is pushed to it, a chunk at a time."""

import math
from dataclasses import replace
from typing import Any

from hmmdt.corpus.records import UNKNOWN
from hmmdt.corpus.samples import Chunks, check_sample_rate
from hmmdt.decoding.adaptation import Speakers
from hmmdt.decoding.cutter import Piece
from hmmdt.decoding.endpointing import CONTEXT, Asking
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.decoding.results import Result
from hmmdt.features.external import refuse_audio
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import InputError, Problem, refuse

PARTIAL_SECONDS = 0.3  # between guesses; each analyses the last second or two again


class Listener:
    """One live stream. `Recognizer.listen` makes it, and one thread at a time may use it.

    The final results and no-matches do not depend on how the audio is divided into chunks.
    """

    def __init__(self, pipeline: Pipeline, rate: int, partial: bool) -> None:
        if not pipeline.decoder.model.front_end.sample_rate:
            raise refuse_audio("The stream")
        check_sample_rate(rate)
        self._pipeline = pipeline
        self._quick_pipeline = pipeline.asking(confidence=False)  # for guesses
        self._nobody = Speakers(pipeline.decoder.model.projection)
        self._chunks = Chunks()
        self._cutter = pipeline.cutter(rate)
        self._follower = pipeline.follower()
        self._next_guess = 0.0 if partial else math.inf
        self._last_guess = ""
        self._is_over = False

    @one_blas_thread()
    def feed(self, chunk: Any) -> list[Result]:
        """Take an array of samples, or bytes of 16-bit mono. Returns what is new, in order."""
        if self._is_over:
            raise refuse("The listener", "has been flushed", "Call listen() again for a new stream")
        results = self._hear(self._cutter.feed(self._chunks.samples(chunk)))
        results += self._ask(self._follower.wait(self._cutter.quiet_until))
        if results:
            self._last_guess = ""
        if self._cutter.seconds >= self._next_guess:
            self._next_guess = self._cutter.seconds + PARTIAL_SECONDS
            results += self._guess()
        return results

    @one_blas_thread()
    def flush(self) -> list[Result]:
        """End the stream. Returns the last results."""
        if self._is_over:
            return []
        self._is_over = True
        results = self._hear(list(filter(None, [self._cutter.unfinished()])))
        return results + self._ask(self._follower.wait(math.inf))

    def _hear(self, pieces: list[Piece]) -> list[Result]:
        results = []
        for piece in pieces:  # one at a time, as a batch's rounding would depend on the chunks
            (heard,) = self._pipeline.analyse([piece])
            results += self._ask(self._follower.hear(heard))
        return results

    def _guess(self) -> list[Result]:
        piece = self._cutter.unfinished()
        since = self._follower.sure_until(self._cutter.seconds)
        heard = self._pipeline.analyse([piece.since(since - CONTEXT)])[0] if piece else None
        found = self._ask(self._follower.guess(heard, since), self._quick_pipeline)
        guesses = [result for result in found if result.text != self._last_guess]
        if guesses:
            self._last_guess = guesses[0].text
        return guesses

    def _ask(self, asking: Asking, pipeline: Pipeline | None = None) -> list[Result]:
        (outcome,) = (pipeline or self._pipeline).serve([asking], [UNKNOWN], self._nobody)
        if isinstance(outcome, Problem):
            raise InputError(outcome)
        starts = [r.words[0].start if r.words else r.utterances[0].start for r in outcome]
        return [
            replace(r, id=f"stream-{start:09.2f}") for r, start in zip(outcome, starts, strict=True)
        ]
