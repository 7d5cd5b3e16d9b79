"""What decoding returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from hmmdt.corpus.records import Placement


class Word(NamedTuple):
    """A word, its times in seconds, and the probability that it is right."""

    text: str
    start: float
    end: float
    confidence: float | None = None


class Alternative(NamedTuple):
    """A word string, and its log score less the best string's."""

    text: str
    score: float


class Span(NamedTuple):
    """One utterance of a recording: its words, or None if they matched no string of the grammar.

    Under a JSGF grammar, `rule` names the public rule that matched, and its tags fill `slots`.
    """

    text: str | None
    start: float
    end: float
    rule: str | None = None
    slots: Mapping[str, str | int] = {}

    def as_dict(self) -> dict[str, Any]:
        """Return its entry in the JSON of a result."""
        meaning = {"rule": self.rule, "slots": dict(self.slots)} if self.rule else {}
        return {"text": self.text, "start": self.start, "end": self.end} | meaning


@dataclass(frozen=True)
class Result:
    """What was recognised in one recording, or in one utterance of a stream.

    Attributes
    ----------
    id : str
    words : tuple of Word
        Their times count from the start of the recording or the stream.
    alternatives : tuple of Alternative
        The N best strings, if they were asked for.
    seconds : float
        Where the sound ends.
    placement : Placement or None
        For a segment, where it lies in its recording.
    utterances : tuple of Span
        Each whole string of the grammar that the words make up, and each no-match.
    kind : "final", "partial" or "no-match"
        A partial result gives the words so far, and a later result with the same id replaces it.
        A no-match has no words: something was said that no string of the grammar fits.
    """

    id: str
    words: tuple[Word, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    seconds: float = 0.0
    placement: Placement | None = None
    utterances: tuple[Span, ...] = ()
    kind: Literal["final", "partial", "no-match"] = "final"

    @property
    def text(self) -> str:
        """The words, with spaces between them."""
        return " ".join(word.text for word in self.words)

    @property
    def rule(self) -> str | None:
        """The public rule of a JSGF grammar that the first whole string matched, if any."""
        return next((span.rule for span in self.utterances if span.rule), None)

    @property
    def slots(self) -> dict[str, str | int]:
        """The slots that the tags of that rule filled. Each of `utterances` has its own too."""
        return next((dict(span.slots) for span in self.utterances if span.rule), {})

    def as_dict(self, live: bool = False) -> dict[str, Any]:
        """Return what `decode --json` prints. When `live`, only a final result has "words"."""
        if self.kind == "partial":
            return {"id": self.id, "partial": self.text}
        if live and self.kind == "no-match":
            (span,) = self.utterances
            return {"id": self.id, "no_match": True, "start": span.start, "end": span.end}
        words = [
            {"word": w.text, "start": w.start, "end": w.end, "confidence": w.confidence}
            for w in self.words
        ]
        record: dict[str, Any] = {"id": self.id, "text": self.text, "words": words}
        record |= {"rule": self.rule, "slots": self.slots}
        if self.kind == "no-match":
            record["no_match"] = True
        if self.utterances:
            record["utterances"] = [span.as_dict() for span in self.utterances]
        if self.alternatives:
            record["nbest"] = [string._asdict() for string in self.alternatives]
        return record

    def __str__(self) -> str:
        return self.text


def _joined_alternatives(results: Sequence[Result], count: int) -> tuple[Alternative, ...]:
    """Return the `count` best strings that are made of one alternative from each result."""
    best = [Alternative("", 0.0)]
    for result in results:
        scores: dict[str, float] = {}
        for before in best:
            for after in result.alternatives or [Alternative(result.text, 0.0)]:
                text = f"{before.text} {after.text}".strip()
                score = round(before.score + after.score, 3)
                scores[text] = max(score, scores.get(text, score))
        best = sorted(map(Alternative._make, scores.items()), key=lambda each: -each.score)[:count]
    return tuple(best)


def stream_id(seconds: float) -> str:
    """Return the id of the utterance that follows this time in a live stream."""
    return f"stream-{seconds:09.2f}"


def joined(key: str, results: Sequence[Result], seconds: float, alternatives: int) -> Result:
    """Return the results of several utterances as one, with so many alternatives."""
    words = tuple(word for result in results for word in result.words)
    spans = tuple(span for result in results for span in result.utterances)
    listed = _joined_alternatives(results, alternatives) if alternatives and words else ()
    kind: Literal["final", "no-match"] = "no-match" if spans and not words else "final"
    return Result(key, words, listed, round(seconds, 6), utterances=spans, kind=kind)
