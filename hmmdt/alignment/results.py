"""What alignment returns. All times are in seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from hmmdt.corpus.records import Line, Placement
from hmmdt.decoding.results import Word

QUOTED_WORDS = 4  # at each end of a passage, in a message

MismatchKind = Literal["unspoken", "unwritten", "replaced"]


class AlignedWord(NamedTuple):
    """A word of the text as it was written, its times, and the probability that it is right.

    A word that was not spoken has None for its times, and a confidence of 0. A marker, or a word
    that the model cannot say, has None for its confidence.
    """

    text: str
    start: float | None
    end: float | None
    confidence: float | None = None


class AlignedLine(NamedTuple):
    """A line of the text, a subtitle, or an utterance of a TextGrid or a list.

    Attributes
    ----------
    line
        Its `text` as it was written, and the `file` and line `number` that it was read from.
    start, end
        When its first spoken word begins and its last one ends, or None if none was spoken.
    speaker
        Its speaker, if that is known.
    words : tuple of AlignedWord
    phones : tuple of Word
    """

    line: Line
    start: float | None
    end: float | None
    speaker: str | None
    words: tuple[AlignedWord, ...]
    phones: tuple[Word, ...]


class Mismatch(NamedTuple):
    """A stretch in which the text and the sound differ.

    Attributes
    ----------
    kind : "unspoken", "unwritten" or "replaced"
        Whether it is words that nobody says, speech that the text lacks, or both in one place.
    first_word, end_word
        Its words are `words[first_word:end_word]`. Unwritten speech comes before `first_word`.
    text
        Those words, with spaces between them.
    where
        The file and line of its place in the text.
    start, end
        The times of its speech. If it has none, they are those of the pause where its words belong.
    speaker
        The speaker of that line, if that is known.
    """

    kind: MismatchKind
    first_word: int
    end_word: int
    text: str
    where: str
    start: float
    end: float
    speaker: str | None = None

    @property
    def summary(self) -> str:
        """Its words, or only the first and last few if there are many."""
        words = self.text.split()
        if len(words) <= 2 * QUOTED_WORDS + 1:
            return self.text
        return " ".join([*words[:QUOTED_WORDS], "...", *words[-QUOTED_WORDS:]])


Timed = TypeVar("Timed", AlignedWord, AlignedLine, Mismatch, Word)


def _later(item: Timed, seconds: float) -> Timed:
    if item.start is None or item.end is None:
        return item
    return item._replace(start=round(item.start + seconds, 3), end=round(item.end + seconds, 3))


@dataclass(frozen=True)
class Alignment:
    """When each word of a text is said in a recording, and where the two differ.

    Attributes
    ----------
    id : str
    utterances : tuple of AlignedLine
        The lines of the text.
    mismatches : tuple of Mismatch
    seconds : float
        Where the sound ends.
    placement : Placement or None
        For a segment that a list names, where it lies in its recording. Its times count from there.
    recording_seconds : float or None
        For such a segment, the length of the whole recording.
    has_phones : bool
        Whether the model has phones.
    """

    id: str
    utterances: tuple[AlignedLine, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()
    seconds: float = 0.0
    placement: Placement | None = None
    recording_seconds: float | None = None
    has_phones: bool = False

    @property
    def words(self) -> tuple[AlignedWord, ...]:
        """Every word of the text, spoken or not."""
        return tuple(word for utterance in self.utterances for word in utterance.words)

    @property
    def phones(self) -> tuple[Word, ...]:
        """The phones of the spoken words, if the model has phones."""
        return tuple(phone for utterance in self.utterances for phone in utterance.phones)

    @property
    def text(self) -> str:
        """The words, with spaces between them."""
        return " ".join(word.text for word in self.words)

    def json_lists(self) -> dict[str, Iterator[dict[str, Any]]]:
        """Return the lists of `as_dict`, as iterators. Those of a long recording are very large."""
        return {
            "words": (
                {"word": w.text, "start": w.start, "end": w.end, "confidence": w.confidence}
                for w in self.words
            ),
            "phones": (
                {"phone": p.text, "start": p.start, "end": p.end}
                for utterance in self.utterances
                for p in utterance.phones
            ),
            "utterances": (
                {"text": u.line.text, "start": u.start, "end": u.end, "speaker": u.speaker}
                for u in self.utterances
            ),
            "mismatches": (mismatch._asdict() for mismatch in self.mismatches),
        }

    def as_dict(self) -> dict[str, Any]:
        """Return what `align --json` prints."""
        lists = {name: list(items) for name, items in self.json_lists().items()}
        return {"id": self.id, "text": self.text} | lists

    def __str__(self) -> str:
        return self.text


def of_whole_recording(segments: Sequence[Alignment]) -> Alignment:
    """Return the alignments of a recording's segments as one, in its own name and time."""
    if segments[0].placement is None:
        (whole,) = segments
        return whole
    utterances: list[AlignedLine] = []
    mismatches: list[Mismatch] = []
    word_count, seconds = 0, 0.0
    placed = [(segment.placement.offset, segment) for segment in segments if segment.placement]
    for offset, segment in sorted(placed, key=lambda pair: pair[0]):
        for utterance in segment.utterances:
            words = tuple(_later(word, offset) for word in utterance.words)
            phones = tuple(_later(phone, offset) for phone in utterance.phones)
            utterances.append(_later(utterance, offset)._replace(words=words, phones=phones))
        for mismatch in segment.mismatches:
            first, end = word_count + mismatch.first_word, word_count + mismatch.end_word
            mismatches.append(_later(mismatch, offset)._replace(first_word=first, end_word=end))
        word_count += len(segment.words)
        seconds = max(seconds, segment.recording_seconds or round(offset + segment.seconds, 6))
    return Alignment(
        segments[0].placement.file,
        tuple(utterances),
        tuple(mismatches),
        seconds,
        has_phones=segments[0].has_phones,
    )
