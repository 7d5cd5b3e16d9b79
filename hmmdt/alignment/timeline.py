"""A text with the times that its recording gives it, and the places where the two differ."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmdt.alignment.intervals import token_edges
from hmmdt.alignment.results import AlignedLine, AlignedWord, Mismatch, MismatchKind
from hmmdt.alignment.text import Reading, Wordless
from hmmdt.corpus.records import Line
from hmmdt.decoding.results import Word
from hmmdt.support.arrays import Array, bounds_of, row_numbers


class _Unmatched(NamedTuple):
    """What lies between two spoken tokens: any tokens that were skipped, and any unwritten speech.

    Its times are those of the speech or, if there is none, of the pause.
    """

    tokens: range
    has_speech: bool
    start: float
    end: float


def _unmatched(intervals: Array, token_count: int, seconds: float) -> Iterator[_Unmatched]:
    """Yield each unmatched stretch, including any before the first token or after the last."""
    spoken, first_intervals, last_intervals = token_edges(intervals)
    token_starts, token_ends = np.append(0, spoken + 1), np.append(spoken, token_count)
    interval_starts, interval_ends = (
        np.append(0, last_intervals + 1),
        np.append(first_intervals, len(intervals)),
    )
    pause_starts = np.append(0, intervals["end"][last_intervals])
    pause_ends = np.append(intervals["start"][first_intervals], round(seconds, 3))
    for n in np.flatnonzero((token_ends > token_starts) | (interval_ends > interval_starts)):
        tokens = range(token_starts[n], token_ends[n])
        if len(unwritten := intervals[interval_starts[n] : interval_ends[n]]):
            yield _Unmatched(tokens, True, unwritten["start"].item(0), unwritten["end"].item(-1))
        else:
            yield _Unmatched(tokens, False, pause_starts.item(n), pause_ends.item(n))


def _with_none_for_nan(values: Array) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


class Timeline:
    """The tokens of one speaker's lines, with their readings, and the intervals found for them."""

    def __init__(
        self,
        lines: Sequence[Line],
        tokens_by_line: Sequence[Sequence[str]],
        readings: Sequence[Reading],
        intervals: Array,
        seconds: float,
        speaker: str | None,
    ) -> None:
        self._lines = lines
        self._tokens = [token for tokens in tokens_by_line for token in tokens]
        self._token_counts = np.array([len(tokens) for tokens in tokens_by_line], int)
        self._is_marker = np.array([reading is Wordless.MARKER for reading in readings], bool)
        self._intervals = intervals
        self._speaker = speaker
        self._unmatched = list(_unmatched(intervals, len(readings), seconds))

    def mismatches(self) -> tuple[Mismatch, ...]:
        """Return a mismatch for each unmatched stretch, unless it has nothing but markers."""
        # Speech after the last token is put on the last line.
        line_of_token = np.append(row_numbers(self._token_counts), len(self._lines) - 1)
        mismatches = []
        for tokens, has_speech, start, end in self._unmatched:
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
        spoken, firsts, lasts = token_edges(self._intervals)
        starts[spoken], ends[spoken] = (
            self._intervals["start"][firsts],
            self._intervals["end"][lasts],
        )
        for tokens, has_speech, start, end in self._unmatched:
            is_lone_marker = len(tokens) == 1 and self._is_marker[tokens.start]
            if is_lone_marker and not has_speech and end > start:
                starts[tokens], ends[tokens] = start, end
        return starts, ends

    def utterances(self, confidences: Array, phone_names: Sequence[str]) -> Iterator[AlignedLine]:
        """Yield each line that has tokens, with its words and phones."""
        columns = (*self._token_times(), confidences.round(4))
        token_bounds = bounds_of(self._token_counts)
        all_phones = self._intervals[self._intervals["phone"] >= 0]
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
