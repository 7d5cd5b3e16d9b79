"""The alignment of one recording with its text, from the sound to the result."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.alignment import confidence
from hmmdt.alignment.boundaries import refined
from hmmdt.alignment.fit import Fitter
from hmmdt.alignment.frames import FrameFile, analyse_into
from hmmdt.alignment.results import Alignment
from hmmdt.alignment.search import Settled, search_text
from hmmdt.alignment.sounds import SOUND, sounds_on, token_edges
from hmmdt.alignment.text import Reading, Unsaid, pronounce, tokens_in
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
        sounds, confidences = self._sounds(stream, readings, workers)
        # The frames of two segments may overlap a little, and a time of x.5 ms must round one way.
        sounds["end"][:-1] = np.minimum(sounds["end"][:-1], sounds["start"][1:])
        for edge in ("start", "end"):
            sounds[edge] = (sounds[edge] + TIME_TOLERANCE / 2).clip(0, stream.seconds).round(3)

        timeline = Timeline(lines, tokens_by_line, readings, sounds, stream.seconds, speaker)
        phone_names = self.model.phones.names if self.model.phones else ()
        utterances = tuple(timeline.utterances(confidences, phone_names))
        return Alignment(stream.id, utterances, timeline.mismatches(), round(stream.seconds, 6))

    def _sounds(
        self, stream: Stream, readings: Sequence[Reading], workers: Workers
    ) -> tuple[Array, Array]:
        """Return a SOUND for each sound in the stream, and each token's confidence or NaN."""
        model, all_sounds = self.model, [np.empty(0, SOUND)]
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
                sounds, starts, ends = sounds_on(model, settled)
                tokens, firsts, lasts = token_edges(sounds)
                confidences[tokens] = confidence.confidences(
                    settled.misfits, starts[firsts], ends[lasts], frames.hop
                )
                if fine_frames is not None:
                    sounds = self._exact(sounds, settled, fine_frames)
                all_sounds.append(sounds)

        confidences[[isinstance(reading, Unsaid) for reading in readings]] = np.nan
        if not self._with_confidence:
            confidences[:] = np.nan
        return np.concatenate(all_sounds), confidences

    def _exact(self, sounds: Array, settled: Settled, frames: FrameFile) -> Array:
        """Return the sounds of a settled path with their times refined by the boundary model."""
        boundary_model = self.model.boundary_model
        assert boundary_model is not None
        sounds["start"] -= boundary_model.lag
        sounds["end"] -= boundary_model.lag
        first = frames.frame_at(settled.start_time - boundary_model.lag)
        end = frames.frame_at(settled.end_time - boundary_model.lag)
        return refined(boundary_model, sounds, frames.between(first, end))
