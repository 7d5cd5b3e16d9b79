"""A text with the times that a recording's sounds give it, and the places where the two differ."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmdt.alignment.results import AlignedLine, AlignedWord, Mismatch, MismatchKind
from hmmdt.alignment.sounds import token_edges
from hmmdt.alignment.text import Reading, Unsaid
from hmmdt.corpus.records import Line
from hmmdt.decoding.results import Word
from hmmdt.support.arrays import Array, bounds_of, row_numbers


class _Gap(NamedTuple):
    """What lies between two spoken tokens: any tokens that were skipped, and any unwritten speech.

    Its times are those of the speech or, if there is none, of the pause.
    """

    tokens: range
    has_speech: bool
    start: float
    end: float


def _gaps(sounds: Array, token_count: int, seconds: float) -> Iterator[_Gap]:
    """Yield the gaps that are not empty, with those before the first token and after the last."""
    spoken, first_sounds, last_sounds = token_edges(sounds)
    token_starts, token_ends = np.append(0, spoken + 1), np.append(spoken, token_count)
    sound_starts, sound_ends = np.append(0, last_sounds + 1), np.append(first_sounds, len(sounds))
    pause_starts = np.append(0, sounds["end"][last_sounds])
    pause_ends = np.append(sounds["start"][first_sounds], round(seconds, 3))
    for n in np.flatnonzero((token_ends > token_starts) | (sound_ends > sound_starts)):
        tokens = range(token_starts[n], token_ends[n])
        if len(unwritten := sounds[sound_starts[n] : sound_ends[n]]):
            yield _Gap(tokens, True, unwritten["start"].item(0), unwritten["end"].item(-1))
        else:
            yield _Gap(tokens, False, pause_starts.item(n), pause_ends.item(n))


def _with_none_for_nan(values: Array) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


class Timeline:
    """The tokens of one speaker's lines, with their readings, and the sounds found for them."""

    def __init__(
        self,
        lines: Sequence[Line],
        tokens_by_line: Sequence[Sequence[str]],
        readings: Sequence[Reading],
        sounds: Array,
        seconds: float,
        speaker: str | None,
    ) -> None:
        self._lines = lines
        self._tokens = [token for tokens in tokens_by_line for token in tokens]
        self._token_counts = np.array([len(tokens) for tokens in tokens_by_line], int)
        self._is_marker = np.array([reading is Unsaid.MARKER for reading in readings], bool)
        self._sounds = sounds
        self._speaker = speaker
        self._gaps = list(_gaps(sounds, len(readings), seconds))

    def mismatches(self) -> tuple[Mismatch, ...]:
        """Return a mismatch for each gap, unless it has nothing but markers."""
        # Speech after the last token is put on the last line.
        line_of_token = np.append(row_numbers(self._token_counts), len(self._lines) - 1)
        mismatches = []
        for tokens, has_speech, start, end in self._gaps:
            kind: MismatchKind
            if not self._is_marker[tokens].all():
                kind = "replaced" if has_speech else "unspoken"
            elif has_speech:
                kind = "unwritten"
            else:
                continue
            text = " ".join(self._tokens[tokens.start : tokens.stop])
            line = self._lines[line_of_token[tokens.start]] if self._lines else Line("")
            mismatches.append(
                Mismatch(
                    kind, tokens.start, tokens.stop, text, line.where, start, end, self._speaker
                )
            )
        return tuple(mismatches)

    def _token_times(self) -> tuple[Array, Array]:
        """Return each token's start and end, or NaN. A marker that is alone in a pause fills it."""
        starts, ends = np.full((2, len(self._tokens)), np.nan)
        spoken, firsts, lasts = token_edges(self._sounds)
        starts[spoken], ends[spoken] = self._sounds["start"][firsts], self._sounds["end"][lasts]
        for tokens, has_speech, start, end in self._gaps:
            is_lone_marker = len(tokens) == 1 and self._is_marker[tokens.start]
            if is_lone_marker and not has_speech and end > start:
                starts[tokens], ends[tokens] = start, end
        return starts, ends

    def utterances(self, confidences: Array, phone_names: Sequence[str]) -> Iterator[AlignedLine]:
        """Yield each line that has tokens, with its words and phones."""
        columns = (*self._token_times(), confidences.round(4))
        token_bounds = bounds_of(self._token_counts)
        all_phones = self._sounds[self._sounds["phone"] >= 0]
        phone_bounds = all_phones["token"].searchsorted(token_bounds)
        spans = zip(self._lines, pairwise(token_bounds), pairwise(phone_bounds), strict=True)
        for line, (first, end), (first_phone, end_phone) in spans:
            values = (_with_none_for_nan(column[first:end]) for column in columns)
            words = tuple(map(AlignedWord, self._tokens[first:end], *values))
            rows = all_phones[first_phone:end_phone][["phone", "start", "end"]].tolist()
            phones = tuple(Word(phone_names[phone], *times) for phone, *times in rows)
            if spoken := [word for word in words if word.start is not None]:
                yield AlignedLine(
                    line, spoken[0].start, spoken[-1].end, self._speaker, words, phones
                )
            elif words:
                yield AlignedLine(line, None, None, self._speaker, words, phones)
