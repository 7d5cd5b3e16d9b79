"""Kaldi data directories: wav.scp, text, utt2spk and segments."""

import io
import math
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hmmdt.corpus.records import Corpus, Recording, Utterance
from hmmdt.errors import InputError, Problem, refuse
from hmmdt.files import read_text, write
from hmmdt.words import split_words

# Pipes that only decompress one file, which can be read without running anything.
_PLAIN_PIPE = re.compile(
    r"(?:\S*/)?(?:sph2pipe(?:\s+(?:-f\s+(?:wav|rif)|-p))+|flac(?:\s+(?:-[cds]+|--silent|--decode|--stdout))+)"
    r"""\s+(?P<file>"[^"$`]+"|'[^']+'|[^\s"'|;&<>$`-][^\s"'|;&<>$`]*)\s*\|"""
)


class Entry(NamedTuple):
    value: str
    path: Path
    line: int

    @property
    def where(self) -> str:
        return f"{self.path}:{self.line}"


def read_table(path: Path, problems: list[Problem]) -> dict[str, Entry]:
    """Lines of an id and the rest. A repeated id is a problem."""
    table: dict[str, Entry] = {}
    for number, line in enumerate(io.StringIO(read_text(path)), 1):
        # Joining files with cat leaves byte-order marks at the starts of lines.
        key, value, *_ = [*line.lstrip("\ufeff").strip().split(maxsplit=1), "", ""]
        if key in table:
            cause = f"repeats the id '{key}' from {table[key].where}"
            problems.append(Problem(f"{path}:{number}", cause, "Give each line its own id"))
        elif key:
            # Ids recur in every table, and speakers on many lines.
            table[sys.intern(key)] = Entry(sys.intern(value), path, number)
    return table


def read_transcripts(path: Path) -> dict[str, tuple[str, ...]]:
    problems: list[Problem] = []
    table = read_table(path, problems)
    if problems:
        raise InputError(*problems)
    return {key: split_words(entry.value) for key, entry in table.items()}


def locate(name: str, folders: Sequence[Path]) -> str:
    """A listed file's absolute path: in the first of `folders` that has it."""
    if os.path.isabs(name := os.path.expanduser(name)):
        return name
    names = (name, name.replace("\\", "/"))  # tables made on Windows
    places = [os.path.abspath(os.path.join(folder, n)) for folder in folders for n in names]
    return next(filter(os.path.exists, places), places[0])


def _recording(entry: Entry, folder: Path, allow_pipes: bool) -> Recording:
    name = entry.value
    if plain := _PLAIN_PIPE.fullmatch(name):
        name = shlex.split(plain["file"], posix=False)[0]
    elif name.endswith("|"):
        if allow_pipes:
            return Recording(name[:-1], shell=True)
        remedy = "If you trust it, pass --allow-pipes; otherwise list the audio file itself"
        raise refuse(entry.where, "is a shell command", remedy)
    if not name:
        raise refuse(entry.where, "has no path", "Write the id, a space and the audio file's path")
    if name[0] == name[-1] and name[0] in "\"'":
        name = name[1:-1]
    return Recording(locate(name, [folder, Path()]))


def _segment(entry: Entry) -> tuple[str, float, float | None]:
    try:
        recording, *times = entry.value.split()
        start, end = map(float, times)
    except ValueError:
        remedy = "Write an id, a recording's id, and two times in seconds such as 1.25"
        raise refuse(entry.where, "is not a segment", remedy) from None
    if not (0 <= start < 1e9 and math.isfinite(end) and (start < end < 1e9 or end == -1)):
        cause = f"runs from {start:g} to {end:g} s"
        raise refuse(entry.where, cause, "Start at 0 or later, and end after the start")
    return recording, start, None if end == -1 else end


def read_directory(folder: Path, allow_pipes: bool, transcribed: bool) -> Corpus:
    corpus = Corpus(folder=folder)
    problems, tables = corpus.problems, {}
    for name in ("wav.scp", "segments", "utt2spk", *["text"] * transcribed):
        try:
            if name in ("wav.scp", "text") or (folder / name).exists():
                tables[name] = read_table(folder / name, problems)
        except InputError as error:
            problems += error.problems
    listing = "segments" if (folder / "segments").exists() else "wav.scp"
    if "wav.scp" not in tables or listing not in tables:
        return corpus
    listed = tables[listing]
    for name in sorted(tables.keys() & {"text", "utt2spk"}):
        for lacking, has, lacks in ((listing, tables[name], listed), (name, listed, tables[name])):
            problems += [
                Problem(
                    entry.where, f"'{key}' is not in {lacking}", "Add it there or remove it here"
                )
                for key, entry in has.items()
                if key not in lacks
            ]
    for key in sorted(listed):
        entry = listed[key]
        try:
            name, start, end = _segment(entry) if listing == "segments" else (key, 0.0, None)
            if name not in tables["wav.scp"]:
                raise refuse(entry.where, f"'{name}' is not in wav.scp", "Add that recording there")
            path, _, _, shell = _recording(tables["wav.scp"][name], folder, allow_pipes)
        except InputError as error:
            problems += error.problems
            continue
        text, speaker = (tables.get(table, {}).get(key) for table in ("text", "utt2spk"))
        # Kaldi's way to say that the speaker is unknown is to repeat the utterance's id.
        known = speaker.value if speaker and speaker.value not in ("", key) else None
        words = split_words(text.value) if text else None
        recording = Recording(path, start, end, shell)
        corpus.utterances.append(Utterance(key, recording, words, known, entry.where))
    corpus.problems = list(dict.fromkeys(problems))
    return corpus


def directory_files(utterances: Sequence[Utterance]) -> dict[str, str]:
    """The text of each table that describes these utterances."""
    utterances = sorted(utterances, key=lambda u: u.id)
    sources = {u.id: u.recording.path + "|" * u.recording.shell for u in utterances}
    tables = {"wav.scp": sources}
    if any(u.recording.start or u.recording.end for u in utterances):
        names = {source: key for key, source in reversed(sources.items())}
        tables["wav.scp"] = {key: source for source, key in names.items()}
        tables["segments"] = {
            u.id: f"{names[sources[u.id]]} {u.recording.start} {u.recording.end or -1}"
            for u in utterances
        }
    if any(u.words is not None for u in utterances):
        tables["text"] = {u.id: " ".join(u.words or ()) for u in utterances}
    tables["utt2spk"] = {u.id: u.speaker or u.id for u in utterances}
    return {
        name: "".join(f"{key} {value}".rstrip() + "\n" for key, value in sorted(table.items()))
        for name, table in tables.items()
    }


def write_directory(folder: Path, utterances: Sequence[Utterance]) -> None:
    files = directory_files(utterances)
    (folder / "wav.scp").unlink(missing_ok=True)  # without it, a half-written folder is no DATA
    for name in ("segments", "text", "utt2spk", "wav.scp"):
        if name in files:
            write(folder / name, files[name])
        else:
            (folder / name).unlink(missing_ok=True)
