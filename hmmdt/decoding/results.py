"""What decoding returns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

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


@dataclass(frozen=True)
class Result:
    """What was recognised in one utterance.

    Attributes
    ----------
    id : str
    words : tuple of Word
        Their times count from the utterance's start.
    alternatives : tuple of Alternative
        The N best strings, if they were asked for.
    seconds : float
        Where the sound ends.
    placement : Placement or None
        For a segment, where it lies in its recording.
    """

    id: str
    words: tuple[Word, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    seconds: float = 0.0
    placement: Placement | None = None

    @property
    def text(self) -> str:
        """The words, with spaces between them."""
        return " ".join(word.text for word in self.words)

    def __str__(self) -> str:
        return self.text

    def delayed(self, seconds: float) -> "Result":
        """With every time this much later."""
        words = tuple(
            word._replace(start=round(word.start + seconds, 3), end=round(word.end + seconds, 3))
            for word in self.words
        )
        return replace(self, words=words, seconds=round(self.seconds + seconds, 3))
