"""The alignment of one recording with its text, from the sound to the result."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import pairwise

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.alignment import confidence
from hmmdt.alignment.boundaries import refined
from hmmdt.alignment.fit import Fitter
from hmmdt.alignment.frames import FrameFile, analyse_into
from hmmdt.alignment.results import AlignedLine, AlignedWord, Alignment, Mismatch
from hmmdt.alignment.search import Settled, search_text
from hmmdt.alignment.sounds import SOUND, UNWRITTEN, sounds_on
from hmmdt.alignment.text import Reading, Unsaid, pronounce, tokens_in
from hmmdt.corpus.records import Line
from hmmdt.decoding.results import Word
from hmmdt.features.streams import Stream
from hmmdt.support.arrays import Array, bounds_of, row_numbers
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import InputError
from hmmdt.support.workers import Workers


def _token_edges(sounds: Array) -> tuple[Array, Array, Array]:
    """Return the tokens that some sounds belong to, and the first and last sound of each."""
    written = np.flatnonzero(sounds["token"] != UNWRITTEN)
    tokens, firsts, counts = np.unique(
        sounds["token"][written], return_index=True, return_counts=True
    )
    return tokens, written[firsts], written[firsts + counts - 1]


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
        tokens_by_line = [tokens_in(line.text, self.model.units) for line in lines]
        readings = [self._readings[token] for tokens in tokens_by_line for token in tokens]
        sounds, confidences = self._sounds(stream, readings, workers)
        for edge in ("start", "end"):
            sounds[edge] = sounds[edge].clip(0, stream.seconds).round(3)

        timeline = _Timeline(lines, tokens_by_line, readings, sounds, stream.seconds)
        phone_names = self.model.phones.names if self.model.phones else ()
        return Alignment(
            stream.id,
            tuple(timeline.utterances(confidences, phone_names, speaker)),
            tuple(mismatch._replace(speaker=speaker) for mismatch in timeline.mismatches),
            round(stream.seconds, 6),
        )

    def _sounds(
        self, stream: Stream, readings: Sequence[Reading], workers: Workers
    ) -> tuple[Array, Array]:
        """Return a SOUND for each sound in the stream, and each token's confidence or NaN."""
        model, all_sounds = self.model, [np.empty(0, SOUND)]
        confidences = np.zeros(len(readings))
        with ExitStack() as stack:
            models = filter(None, [model, model.boundary_model])
            frames, *fine_frames = files = [
                stack.enter_context(closing(FrameFile(m))) for m in models
            ]
            analyse_into(files, stream, workers)
            if stream.problem:
                raise InputError(stream.problem)

            for settled in search_text(model, self._fitter, frames, readings):
                sounds, starts, ends = sounds_on(model, settled)
                tokens, firsts, lasts = _token_edges(sounds)
                confidences[tokens] = confidence.confidences(
                    settled.misfits, starts[firsts], ends[lasts], frames.hop
                )
                all_sounds.append(
                    self._exact(sounds, settled, *fine_frames) if fine_frames else sounds
                )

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


class _Timeline:
    """The tokens of a text, with the times that the sounds of a recording give them.

    Attributes
    ----------
    mismatches : list of Mismatch
        The stretches in which the two differ.
    """

    def __init__(
        self,
        lines: Sequence[Line],
        tokens_by_line: Sequence[Sequence[str]],
        readings: Sequence[Reading],
        sounds: Array,
        seconds: float,
    ) -> None:
        self._lines, self._sounds = lines, sounds
        self._tokens = [token for tokens in tokens_by_line for token in tokens]
        token_counts = np.array([len(tokens) for tokens in tokens_by_line], int)
        self._line_bounds, self._line_of_token = bounds_of(token_counts), row_numbers(token_counts)
        self._is_marker = np.array([reading is Unsaid.MARKER for reading in readings], bool)

        spoken, firsts, lasts = _token_edges(sounds)
        self._starts, self._ends = np.full((2, len(readings)), np.nan)
        self._starts[spoken], self._ends[spoken] = sounds["start"][firsts], sounds["end"][lasts]

        # Gap g lies before the g-th spoken token, and the last gap after them all. One that holds
        # tokens or sounds is a place where the text and the speech differ.
        first_tokens, end_tokens = np.append(0, spoken + 1), np.append(spoken, len(readings))
        first_sounds, end_sounds = np.append(0, lasts + 1), np.append(firsts, len(sounds))
        gap_starts, gap_ends = (
            np.append(0, self._ends[spoken]),
            np.append(self._starts[spoken], seconds),
        )
        self.mismatches: list[Mismatch] = []
        for g in np.flatnonzero((end_tokens > first_tokens) | (end_sounds > first_sounds)):
            unwritten = sounds[first_sounds[g] : end_sounds[g]]
            start, end = gap_starts[g], round(gap_ends[g], 3)
            if len(unwritten):
                start, end = unwritten["start"][0], unwritten["end"][-1]
            tokens = range(first_tokens[g], end_tokens[g])
            self._explain(tokens, bool(len(unwritten)), float(start), float(end))

    def _explain(self, tokens: range, has_speech: bool, start: float, end: float) -> None:
        """Record the mismatch in a gap. If the gap has only a marker, give that its time instead."""
        has_words = not self._is_marker[tokens].all()
        if has_words or has_speech:
            kind = "unwritten" if not has_words else "replaced" if has_speech else "unspoken"
            text = " ".join(self._tokens[tokens.start : tokens.stop])
            nearest_token = min(tokens.start, len(self._tokens) - 1)
            lines = self._lines or [Line("")]
            where = lines[self._line_of_token[nearest_token] if self._tokens else 0].where
            self.mismatches.append(
                Mismatch(kind, tokens.start, tokens.stop, text, where, start, end)
            )
        elif len(tokens) == 1 and end > start:
            self._starts[tokens], self._ends[tokens] = start, end

    def utterances(
        self, confidences: Array, phone_names: Sequence[str], speaker: str | None
    ) -> Iterator[AlignedLine]:
        """Yield each line that has tokens, with its words and phones."""

        def optional(values: Array) -> list[float | None]:
            return [None if math.isnan(value) else value for value in values.tolist()]

        phones = self._sounds[self._sounds["phone"] >= 0]
        phone_bounds = phones["token"].searchsorted(self._line_bounds)
        for line, (first, end), (first_phone, end_phone) in zip(
            self._lines, pairwise(self._line_bounds), pairwise(phone_bounds), strict=True
        ):
            columns = (
                self._starts[first:end],
                self._ends[first:end],
                confidences[first:end].round(4),
            )
            words = tuple(map(AlignedWord, self._tokens[first:end], *map(optional, columns)))
            in_line = phones[first_phone:end_phone][["phone", "start", "end"]].tolist()
            timed_phones = tuple(Word(phone_names[n], start, end) for n, start, end in in_line)
            spoken = [word for word in words if word.start is not None]
            start, stop = (spoken[0].start, spoken[-1].end) if spoken else (None, None)
            if words:
                yield AlignedLine(line, start, stop, speaker, words, timed_phones)
