"""The records that describe a corpus, whatever form it was read from, and their ids."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from hmmdt.corpus.words import split_words
from hmmdt.support.errors import InputError, Problem

UNKNOWN = -1  # the number given to an unknown speaker or word
Source = Literal["audio", "features"]  # what a front end reads


class Recording(NamedTuple):
    """Where an utterance's sound or features are: a file, or a span of one in seconds."""

    path: str
    start: float = 0.0
    end: float | None = None
    shell: bool = False  # if true, `path` is a shell command that prints the audio
    channel: int | None = None  # counted from 0; None mixes them all
    offset: int | None = None  # the byte at which a feature matrix starts in a Kaldi archive
    ranges: str = ""  # the part of that matrix to take, as Kaldi writes it: [0:99] or [0:99,0:12]
    wav_offset: int | None = None  # the byte at which a WAV file starts in a Kaldi archive

    @property
    def holds_features(self) -> bool:
        """True if the file holds precomputed features instead of audio."""
        return self.offset is not None or self.path.lower().endswith(".npy")

    @property
    def whole(self) -> "Recording":
        """The recording that this is a span of."""
        is_whole = self.start == 0 and self.end is None
        return self if is_whole else self._replace(start=0.0, end=None)


class Placement(NamedTuple):
    """Where an utterance lies in a longer recording, as CTM and STM files name it."""

    file: str
    channel: str
    offset: float  # seconds from the start of the recording to the start of the utterance


class Line(NamedTuple):
    """A line of a transcript, or a cue of subtitles.

    Attributes
    ----------
    text
        What it says, as it was typed.
    file, number
        Where it was read, if that is known.
    markup
        For a cue, its text with the tags of its file's format.
    """

    text: str
    file: str = ""
    number: int | None = None
    markup: str = ""

    @property
    def where(self) -> str:
        """Its place, for a message."""
        return ":".join(map(str, filter(None, [self.file or "text", self.number])))


def lines_of(text: str, file: str = "") -> tuple[Line, ...]:
    """Return the lines of a text that are not blank."""
    numbered = enumerate(text.split("\n"), 1)
    return tuple(Line(line.strip(), file, number) for number, line in numbered if line.strip())


class Utterance(NamedTuple):
    """One item of a corpus: a recording, with its transcript and speaker if they are known."""

    id: str
    recording: Recording
    words: tuple[str, ...] | None = None  # None if it has no transcript
    speaker: str | None = None
    origin: str = ""  # the file and line that list it
    placement: Placement | None = None
    part: str = ""  # train, dev or test, if its folder says so
    is_phrase: bool = False  # its transcript is a folder's name, and so one of a closed set
    written: str = ""  # the transcript as it was typed, if it has punctuation that `words` lacks
    lines: tuple[Line, ...] = ()  # the transcript line by line, if it is from a file of its own

    @property
    def text(self) -> str:
        """The transcript as it was typed."""
        return self.written or " ".join(self.words or ())

    def saying(self, text: str) -> "Utterance":
        """Return a copy of the utterance with `text` as its transcript."""
        words = split_words(text)
        tokens = text.split()
        return self._replace(words=words, written="" if tokens == [*words] else " ".join(tokens))

    def blame(self, problem: Problem) -> Problem:
        """Return the problem, prefixed with the file and line that list this utterance."""
        where = f"{self.origin}: {problem.where}" if self.origin else problem.where
        return Problem(where, problem.cause, problem.remedy)


@dataclass
class Corpus:
    """The utterances read from a DATA, sorted by id, and the problems met in reading it."""

    utterances: list[Utterance] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    background: list[str] = field(default_factory=list)  # audio that holds none of the words
    folder: Path | None = None  # where `hmmdt features` may have left features

    def checked(self) -> list[Utterance]:
        """Return the utterances. Raise InputError if the corpus has any problems."""
        if self.problems:
            raise InputError(*self.problems)
        return self.utterances


def named_after_file(utterance: Utterance, file_id: str) -> Utterance:
    """Return the utterance with `file_id` as its id.

    A span of the file also gets its start in milliseconds after the id, and a placement.
    """
    span = utterance.recording
    if span == span.whole:
        return utterance._replace(id=file_id)
    key = f"{file_id}-{round(1000 * span.start):08d}"
    return utterance._replace(id=key, placement=Placement(file_id, "1", span.start))


def with_distinct_ids(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Return the utterances sorted by id, with a number after each id that repeats."""
    ordered = sorted(utterances, key=lambda utterance: utterance.id)
    ids = distinct([utterance.id for utterance in ordered])
    return [utterance._replace(id=key) for utterance, key in zip(ordered, ids, strict=True)]


def references_of(utterances: Sequence[Utterance]) -> dict[str, tuple[str, ...]]:
    """Return each utterance's words by its id."""
    return {utterance.id: utterance.words or () for utterance in utterances}


def places_of_words(utterances: Sequence[Utterance]) -> dict[str, str]:
    """Return each word of the transcripts, with the place where it is first written."""
    places: dict[str, str] = {}
    for utterance in utterances:
        for word in utterance.words or ():
            places.setdefault(word, utterance.origin or utterance.recording.path)
    return places


def speaker_numbers(utterances: Sequence[Utterance]) -> list[int]:
    """Return each utterance's speaker number, or UNKNOWN. Speakers are numbered in name order."""
    names = sorted({u.speaker for u in utterances if u.speaker})
    numbers = {name: number for number, name in enumerate(names)}
    return [numbers[u.speaker] if u.speaker else UNKNOWN for u in utterances]


def as_id(text: str) -> str:
    """Return the text as one token, with underscores for spaces and invalid Unicode escaped."""
    return "_".join(text.encode(errors="backslashreplace").decode().split())


def distinct(names: Sequence[str]) -> list[str]:
    """Return the names, with ~2, ~3 and so on appended to repeats."""
    uses: Counter[str] = Counter()
    numbered = []
    for name in names:
        uses[name] += 1
        numbered.append(name if uses[name] == 1 else f"{name}~{uses[name]}")
    return numbered


def _path_ids(paths: Sequence[PurePath], depth: int) -> list[str]:
    """Return an id for each path: its parts from `depth` down, joined by '-'.

    The extension is kept only where two ids would otherwise be equal.
    """
    stems = [as_id("-".join([*path.parts[depth:-1], path.stem])) or "_" for path in paths]
    uses = Counter(stems)
    return [
        stem if uses[stem] == 1 else stem + as_id(path.suffix)
        for stem, path in zip(stems, paths, strict=True)
    ]


def file_ids(paths: Sequence[PurePath], root: PurePath | None = None) -> list[str]:
    """Return a distinct id for each file, which is usually its name without the extension.

    If `root` is given, each id is made from the path below it. Otherwise only files that share a
    name get longer ids, from their paths below the folder that all the files share.
    """
    if root is not None:
        return distinct(_path_ids(paths, len(root.parts)))
    names = [as_id(path.stem) or "_" for path in paths]
    uses = Counter(names)
    if len(uses) == len(names):
        return names
    shared_depth = 0
    for folders in zip(*(path.parent.parts for path in paths), strict=False):
        if len(set(folders)) > 1:
            break
        shared_depth += 1
    pairs = zip(names, _path_ids(paths, shared_depth), strict=True)
    return distinct([name if uses[name] == 1 else longer for name, longer in pairs])
