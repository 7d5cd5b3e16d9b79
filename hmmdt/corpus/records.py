"""Utterances, wherever they were listed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from hmmdt.errors import InputError, Problem


class Recording(NamedTuple):
    path: str
    start: float = 0.0
    end: float | None = None
    shell: bool = False  # `path` is a command that prints the audio


class Utterance(NamedTuple):
    id: str
    recording: Recording
    words: tuple[str, ...] | None = None
    speaker: str | None = None
    origin: str = ""  # the file and line that list it

    def blame(self, problem: Problem) -> Problem:
        """A problem with the audio, told from where the audio is listed."""
        where = f"{self.origin}: {problem.where}" if self.origin else problem.where
        return Problem(where, problem.cause, problem.remedy)


@dataclass
class Corpus:
    """What could be read of a DATA, sorted by id, and what could not."""

    utterances: list[Utterance] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    folder: Path | None = None  # where `hmmdt features` may have left features

    def checked(self) -> list[Utterance]:
        if self.problems:
            raise InputError(*self.problems)
        return self.utterances


def speaker_numbers(utterances: Sequence[Utterance]) -> list[int]:
    """In the order of their names; -1 where the speaker is unknown."""
    names = sorted({u.speaker for u in utterances if u.speaker})
    numbers = {name: number for number, name in enumerate(names)}
    return [numbers[u.speaker] if u.speaker else -1 for u in utterances]


def as_id(text: str) -> str:
    """One printable token, also for a file name that is not valid Unicode."""
    return "_".join(text.encode(errors="backslashreplace").decode().split())


def file_ids(paths: Sequence[PurePath], root: PurePath | None = None) -> list[str]:
    """Names without extensions; in a tree, or where names repeat, relative paths joined by '-'."""
    ids = [as_id(path.stem) or "_" for path in paths]
    if root is None and len(set(ids)) == len(ids):
        return ids
    parts = [path.parts for path in paths]
    common = 0 if root is None else len(root.parts)
    while root is None and all(
        len(p) > common + 1 and p[common] == parts[0][common] for p in parts
    ):
        common += 1
    stems = [as_id("-".join([*p.parts[common:-1], p.stem])) or "_" for p in paths]
    uses = Counter(stems)
    named = [s + as_id(p.suffix) * (uses[s] > 1) for s, p in zip(stems, paths, strict=True)]
    if root is None:
        repeats = Counter(ids)
        named = [n if repeats[i] > 1 else i for i, n in zip(ids, named, strict=True)]
    seen: Counter[str] = Counter()
    for number, name in enumerate(named):  # "a b.wav" beside "a_b.wav"
        seen[name] += 1
        named[number] += f"~{seen[name]}" * (seen[name] > 1)
    return named
