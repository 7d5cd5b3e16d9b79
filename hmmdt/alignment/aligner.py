"""The alignment of one recording with its text, from the sound to the result."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.alignment import confidence
from hmmdt.alignment.boundaries import refined
from hmmdt.alignment.fit import Fitter
from hmmdt.alignment.frames import FrameFile, analyse_into
from hmmdt.alignment.intervals import INTERVAL, intervals_on, token_edges
from hmmdt.alignment.results import Alignment
from hmmdt.alignment.search import Settled, search_text
from hmmdt.alignment.text import Reading, Wordless, pronounce, tokens_in
from hmmdt.alignment.timeline import Timeline
from hmmdt.corpus.records import Line
from hmmdt.decoding.stream_search import TIME_TOLERANCE
from hmmdt.features.streams import Stream
from hmmdt.support.arrays import Array
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import InputError
from hmmdt.support.workers import Workers


class Aligner:
    """Aligns recordings with texts.

    Parameters
    ----------
    lines
        The lines of all the texts. Their words are looked up or guessed once, here.
    with_confidence
        Whether the words are to have confidences.
    """

    def __init__(self, model: Model, lines: Sequence[Line], with_confidence: bool) -> None:
        self.model, self._readings = pronounce(model, lines)
        self._fitter = Fitter(self.model.hmms, self.model.front_end.hop)
        self._with_confidence = with_confidence

    @one_blas_thread()
    def align(
        self, stream: Stream, lines: Sequence[Line], speaker: str | None, workers: Workers
    ) -> Alignment:
        """Return the alignment of a stream. Raise InputError if its sound cannot be read."""
        tokens_by_line = [tokens_in(line.text, self.model) for line in lines]
        readings = [self._readings[token] for tokens in tokens_by_line for token in tokens]
        intervals, confidences = self._intervals(stream, readings, workers)
        # The frames of two segments may overlap a little.
        intervals["end"][:-1] = np.minimum(intervals["end"][:-1], intervals["start"][1:])
        for edge in ("start", "end"):  # the nudge makes ties always round up
            intervals[edge] = (
                (intervals[edge] + TIME_TOLERANCE / 2).clip(0, stream.seconds).round(3)
            )

        timeline = Timeline(lines, tokens_by_line, readings, intervals, stream.seconds, speaker)
        phone_names = self.model.phones.names if self.model.phones else ()
        utterances = tuple(timeline.utterances(confidences, phone_names))
        return Alignment(
            stream.id,
            utterances,
            timeline.mismatches(),
            round(stream.seconds, 6),
            has_phones=bool(phone_names),
        )

    def _intervals(
        self, stream: Stream, readings: Sequence[Reading], workers: Workers
    ) -> tuple[Array, Array]:
        """Return the intervals of the whole stream, and each token's confidence or NaN."""
        model, all_intervals = self.model, [np.empty(0, INTERVAL)]
        confidences = np.zeros(len(readings))
        with ExitStack() as stack:
            frames = stack.enter_context(closing(FrameFile(model)))
            fine_frames = None
            if model.boundary_model:
                fine_frames = stack.enter_context(closing(FrameFile(model.boundary_model)))
            analyse_into(
                [frames] if fine_frames is None else [frames, fine_frames], stream, workers
            )
            if stream.problem:
                raise InputError(stream.problem)

            for settled in search_text(model, self._fitter, frames, readings):
                intervals, starts, ends = intervals_on(model, settled)
                tokens, firsts, lasts = token_edges(intervals)
                confidences[tokens] = confidence.confidences(
                    settled.misfits, starts[firsts], ends[lasts], frames.hop
                )
                if fine_frames is not None:
                    intervals = self._refined(intervals, settled, fine_frames)
                all_intervals.append(intervals)

        # The filler fits a word that cannot be said, so its fit is no evidence.
        is_unknown = np.array([reading is Wordless.UNKNOWN for reading in readings], bool)
        confidences[is_unknown & (confidences > 0)] = np.nan
        confidences[[reading is Wordless.MARKER for reading in readings]] = np.nan
        if not self._with_confidence:
            confidences[:] = np.nan
        return np.concatenate(all_intervals), confidences

    def _refined(self, intervals: Array, settled: Settled, frames: FrameFile) -> Array:
        """Return the intervals of a settled path with their times refined by the boundary model."""
        boundary_model = self.model.boundary_model
        assert boundary_model is not None
        intervals["start"] -= boundary_model.lag
        intervals["end"] -= boundary_model.lag
        first = frames.frame_at(settled.start_time - boundary_model.lag)
        end = frames.frame_at(settled.end_time - boundary_model.lag)
        return refined(boundary_model, intervals, frames.between(first, end))
