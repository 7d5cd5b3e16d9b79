"""One stream's utterances: which frames to search, and when a string is over.

A follower holds the frames since the last result, and has them searched again with each new
piece. Its methods are generators: they yield each `Query`, are sent its `Answer`, and return the
results. So one caller can batch the queries of many streams, and another can serve just one.
"""

import math
from collections.abc import Generator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from hmmdt.decoding.decoder import Answer, Query, Token
from hmmdt.decoding.results import Alternative, Result, Span, Word
from hmmdt.features.front_end import Frames
from hmmdt.grammar.automata import String
from hmmdt.grammar.listening import Listening
from hmmdt.grammar.spelling import Spelling
from hmmdt.support.errors import refuse

Asking = Generator[Query, Answer, list[Result]]

# In seconds:
SHORT_PAUSE = 0.3  # longer than the closure of a stop, and soon enough to feel prompt
UNGUARDED_PAUSE = 1.0  # for a model with no background, which would hear words in a breath alone
LONG_PAUSE = 3.0  # people hesitate this long in the middle of a number
LONGEST_WORD = 1.0  # kept of sound with no words in it, as one may have begun
CONTEXT = 0.5  # kept before a word
LONGEST_UTTERANCE = 20.0  # each piece has the whole utterance searched again
ALIGNED_AT_ONCE, ALIGNMENT_OVERLAP = 60.0, 15.0
CLOSED_SHARE = 0.1  # of a given pause, that follows a string to which nothing can be added
FASTEST_SPEECH = 8  # words a second


class Waits(NamedTuple):
    """The seconds without a word that end an utterance.

    Attributes
    ----------
    closed
        If the grammar allows no more.
    complete
        If whatever could follow could as well begin the next string.
    incomplete
        Otherwise.
    """

    closed: float
    complete: float
    incomplete: float

    @staticmethod
    def of(pause: float | None, has_background: bool) -> "Waits":
        """From the user's `pause`, or by default."""
        if pause is None:
            short = SHORT_PAUSE if has_background else UNGUARDED_PAUSE
            return Waits(short, short, LONG_PAUSE)
        return Waits(min(max(SHORT_PAUSE, CLOSED_SHARE * pause), pause), pause, pause)


class Heard(NamedTuple):
    """A `cutter.Piece` after the front end. Its frames' times count from the stream's start."""

    frames: Frames
    keep_from: float
    onset: float
    end: float
    is_cut_short: bool = False


def _from(frames: Frames, time: float) -> Frames:
    """Those that start at this time or later, whatever the rounding."""
    return frames.at(slice(int(np.searchsorted(frames.times, time - 1e-4)), None))


def _extended(frames: Frames | None, piece: Heard, since: float) -> Frames:
    """The frames, with the piece's in place of those from its `keep_from` on."""
    new = _from(piece.frames, max(piece.keep_from, since))
    if frames is None:
        return new
    replaced = len(_from(frames, piece.keep_from).times)
    return Frames.join([frames.at(slice(len(frames.times) - replaced)), new])


class Follower:
    """Recognises one stream.

    Parameters
    ----------
    listening
        The grammar's nodes, or None if any string is allowed.
    """

    def __init__(self, listening: Listening | None, waits: Waits, spelling: Spelling) -> None:
        self._spelling = spelling
        self._listening = listening
        self._waits = waits
        self._frames: Frames | None = None
        self._answer = Answer([])
        self._guessed: list[Token] = []  # the answer's, or those of a later guess
        self._settled = 0.0  # the frames before this time have given their results
        self._is_cut_short = False
        self._is_crowded = False  # whether the last piece was cut short at either end

    def hear(self, piece: Heard) -> Asking:
        """Take the next piece."""
        results = [] if self._is_cut_short else (yield from self.wait(piece.onset))
        self._frames = self._with(piece)
        self._is_crowded = self._is_cut_short or piece.is_cut_short
        self._is_cut_short = piece.is_cut_short
        self._answer = yield from self._search(self._frames, is_over=False)
        self._guessed = self._answer.tokens
        results += yield from self._settle(piece.end)
        tokens = self._answer.tokens
        if tokens:
            self._frames = _from(
                self._frames, tokens[0].word.start - CONTEXT - self._waits.complete
            )
        else:
            self._frames = (
                _from(self._frames, piece.end - LONGEST_WORD) if piece.is_cut_short else None
            )
        return results

    def wait(self, until: float) -> Asking:
        """Learn that nothing has begun up to this time. Infinity ends the stream."""
        if self._is_cut_short and until < math.inf:
            return []
        results = yield from self._settle(until)
        if not self._answer.tokens:
            self._frames = None
        return results

    def sure_until(self, now: float) -> float:
        """Up to here a guess keeps the last one's words, so that its cost does not grow with them.

        Under a grammar it keeps none, as the search must begin at a string's start.
        """
        ends = [token.word.end for token in self._guessed if token.word.end < now - LONGEST_WORD]
        return ends[-1] if ends and self._listening is None else 0.0

    def guess(self, piece: Heard | None, sure_until: float) -> Asking:
        """A partial result, with an unfinished piece if there is one. No final one changes."""
        if piece is not None:
            answer = yield from self._search(_from(self._with(piece), sure_until), is_over=False)
            sure = [token for token in self._guessed if token.word.end <= sure_until]
            self._guessed = sure + answer.tokens
        words = self._spelt([token for token in self._guessed if token.surplus >= 0])
        return [Result("", words, seconds=words[-1].end, kind="partial")] if words else []

    def _spelt(self, tokens: Sequence[Token]) -> tuple[Word, ...]:
        texts = self._spelling([token.word.text for token in tokens])
        return tuple(
            token.word._replace(text=text) for token, text in zip(tokens, texts, strict=True)
        )

    def _with(self, piece: Heard) -> Frames:
        """A new sound's lead-in is scaled to that sound, so it does not replace a word's end."""
        if self._answer.tokens and not self._is_cut_short:
            piece = piece._replace(keep_from=max(piece.keep_from, self._answer.tokens[-1].word.end))
        return _extended(self._frames, piece, self._settled)

    def _search(self, frames: Frames, is_over: bool) -> Generator[Query, Answer, Answer]:
        return (yield Query(frames, is_over, self._is_crowded)) if len(frames.times) else Answer([])

    def _wait_after(self, token: Token) -> float:
        if self._listening is None:
            return self._waits.complete
        if self._listening.is_closed(token.target):
            return self._waits.closed
        if self._listening.may_end_early(token.target):
            return self._waits.complete
        return self._waits.incomplete

    def _strings(self, tokens: Sequence[Token]) -> list[list[Token]]:
        """The tokens, split wherever the path began the grammar again."""
        strings: list[list[Token]] = []
        for previous, token in zip([None, *tokens], tokens, strict=False):
            if previous is None or (
                self._listening and not self._listening.continues(previous.target, token.source)
            ):
                strings.append([])
            strings[-1].append(token)
        return strings

    def _is_complete(self, token: Token) -> bool:
        return self._listening is None or self._listening.is_complete(token.target)

    def _finished_count(self, now: float) -> int:
        """How many of the tokens are in strings that are over."""
        tokens, count = self._answer.tokens, 0
        string_ends = set(accumulate(map(len, self._strings(tokens))))
        for n, token in enumerate(tokens, 1):
            wait = self._wait_after(token)
            if n == len(tokens):
                is_over = now - token.word.end >= wait
            elif n in string_ends:
                is_over = now - token.word.end >= self._waits.closed
            else:
                may_split = self._listening is None or self._listening.may_end_early(token.target)
                is_over = may_split and tokens[n].word.start - token.word.end >= wait
            count = n if is_over else count
        if (
            tokens
            and not count
            and now - tokens[0].word.start > max(LONGEST_UTTERANCE, 2 * self._waits.incomplete)
        ):
            settled = [n for n, t in enumerate(tokens, 1) if t.word.end < now - LONGEST_WORD]
            count = settled[-1] if settled and self._listening is None else len(tokens)
        return count

    def _settle(self, now: float) -> Asking:
        """The results of the strings that are over by now."""
        count = self._finished_count(now)
        if not count or self._frames is None:
            return []
        tokens, alternatives = self._answer
        end = tokens[count - 1].word.end
        if not self._is_complete(tokens[count - 1]):  # time is up, so a whole string is likelier
            tokens, alternatives = yield from self._search(self._frames, is_over=True)
            count, end = len(tokens), max(end, tokens[-1].word.end if tokens else 0)
        strings = self._strings(tokens[:count])
        if len(strings) > 1 or count < len(tokens):
            alternatives = ()  # they are of all the frames as one string
        self._settled, self._answer = end, Answer(tokens[count:])
        self._guessed = self._answer.tokens
        self._frames = _from(self._frames, end)
        results = [self._result(string, alternatives) for string in strings]
        return [result for result in results if result is not None]

    def _result(self, string: list[Token], alternatives: tuple[Alternative, ...]) -> Result | None:
        """None if it is rejected. A grammar's string stands or falls as a whole."""
        start, end = string[0].word.start, string[-1].word.end
        kept = [token for token in string if token.surplus >= 0]
        if self._listening is not None:
            kept = string if sum(token.surplus for token in string) >= 0 else []
        if not kept:
            return None
        if not self._is_complete(string[-1]):
            return Result("", seconds=end, utterances=(Span(None, start, end),), kind="no-match")
        words = self._spelt(kept)
        text = " ".join(word.text for word in words)
        if alternatives and alternatives[0].text != text:
            alternatives = ()
        return Result(
            "", words, alternatives, end, utterances=(Span(text, words[0].start, words[-1].end),)
        )


def _aligned(tokens: list[Token]) -> Result:
    phones = tuple(phone for token in tokens for phone in token.phones)
    return Result("", tuple(token.word for token in tokens), phones=phones)


class Aligner:
    """Aligns one stream with its transcript, a minute at a time. It is driven as a Follower is."""

    def __init__(self, transcript: String, name: str) -> None:
        self._left = transcript
        self._name = name
        self._frames: Frames | None = None
        self._settled = 0.0

    def hear(self, piece: Heard) -> Asking:
        """Take the next piece. Words well before its end are settled: later frames move none."""
        self._frames = _extended(self._frames, piece, self._settled)
        times = self._frames.times
        if not len(times) or times[-1] - times[0] < ALIGNED_AT_ONCE:
            return []
        most = int(FASTEST_SPEECH * (times[-1] - times[0]))
        answer = yield Query(self._frames, False, transcript=self._left[:most])
        horizon = piece.end - ALIGNMENT_OVERLAP
        words = tuple(token.word for token in answer.tokens if token.word.end <= horizon)
        next_start = (
            answer.tokens[len(words)].word.start if len(answer.tokens) > len(words) else horizon
        )
        self._settled = max(words[-1].end if words else 0, min(next_start, horizon) - CONTEXT)
        self._frames, self._left = _from(self._frames, self._settled), self._left[len(words) :]
        return [_aligned(answer.tokens[: len(words)])]

    def wait(self, until: float) -> Asking:
        """Infinity ends the stream, and every word that is left must then be placed."""
        if until < math.inf or not self._left:
            return []
        frames = self._frames
        if frames is not None and len(frames.times) >= len(self._left):
            answer = yield Query(frames, True, transcript=self._left)
            if len(answer.tokens) == len(self._left):
                return [_aligned(answer.tokens)]
        raise refuse(
            self._name, "is too short for its transcript", "Check that the two belong together"
        )
