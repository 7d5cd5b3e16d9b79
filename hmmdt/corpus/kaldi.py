"""Kaldi data directories: wav.scp or feats.scp, text, utt2spk, segments and its channels."""

import io
import math
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hmmdt.corpus.records import Corpus, Placement, Recording, Utterance
from hmmdt.corpus.words import split_words
from hmmdt.support.errors import InputError, Problem, refuse
from hmmdt.support.files import read_text, write
from hmmdt.support.progress import log

# Our own additions. With the first, the transcripts are a closed set. The second lists audio.
PHRASES, BACKGROUND = "phrases", "background"
# In the order of writing. Without its last, a half-written folder is no DATA.
FILES = ("segments", "reco2file_and_channel", "text", "utt2spk", PHRASES, "feats.scp", "wav.scp")
LATEST_TIME = 1e9  # seconds

# Pipes that only decompress one file, which can be read without running anything.
_PLAIN_PIPE = re.compile(
    r"""
    (?:\S*/)?
    (?: sph2pipe (?: \s+ (?: -f\s+(?:wav|rif) | -p | -c\s+(?P<channel>[12]) ) )+
      | flac (?: \s+ (?: -[cds]+ | --silent | --decode | --stdout ) )+ )
    \s+ (?P<file> "[^"$`]+" | '[^']+' | [^\s"'|;&<>$`-][^\s"'|;&<>$`]* )
    \s* \|
    """,
    re.VERBOSE,
)


class Entry(NamedTuple):
    """What follows the id on a line of a table."""

    value: str
    path: Path
    line: int

    @property
    def where(self) -> str:
        """The file and line, for a message."""
        return f"{self.path}:{self.line}"


Table = dict[str, Entry]


def is_directory(folder: Path) -> bool:
    """Whether it is a Kaldi data directory."""
    return (folder / "wav.scp").exists() or (folder / "feats.scp").exists()


def read_table(path: Path, problems: list[Problem]) -> Table:
    """Lines of an id and the rest. A repeated id is added to `problems`."""
    table: Table = {}
    for number, line in enumerate(io.StringIO(read_text(path)), 1):
        # Joining files with cat leaves byte-order marks at the starts of lines.
        fields = line.lstrip("\ufeff").strip().split(maxsplit=1)
        if not fields:
            continue
        key, value = fields if len(fields) == 2 else (fields[0], "")
        if key in table:
            cause = f"repeats the id '{key}' from {table[key].where}"
            problems.append(Problem(f"{path}:{number}", cause, "Give each line its own id"))
        else:
            # Ids recur in every table, and speakers on many lines.
            table[sys.intern(key)] = Entry(sys.intern(value), path, number)
    return table


def read_transcripts(path: Path) -> dict[str, tuple[str, ...]]:
    """Words by id, from a `text` file."""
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


def checked_span(start: float, end: float, where: str) -> tuple[float, float | None]:
    """The times of a segment, with None for an `end` of -1, which is the recording's."""
    ends_well = math.isfinite(end) and (start < end < LATEST_TIME or end == -1)
    if not (0 <= start < LATEST_TIME and ends_well):
        cause = f"runs from {start:g} to {end:g} s"
        raise refuse(where, cause, "Start at 0 or later, and end after the start")
    return start, None if end == -1 else end


def _recording(entry: Entry, allow_pipes: bool) -> Recording:
    name, channel = entry.value, None
    if plain := _PLAIN_PIPE.fullmatch(name):
        name = shlex.split(plain["file"], posix=False)[0]
        channel = int(plain["channel"]) - 1 if plain["channel"] else None
    elif name.endswith("|"):
        if allow_pipes:
            return Recording(name[:-1], shell=True)
        remedy = "If you trust it, pass --allow-pipes; otherwise list the audio file itself"
        raise refuse(entry.where, "is a shell command", remedy)
    if not name:
        raise refuse(entry.where, "has no path", "Write the id, a space and the audio file's path")
    if name[0] == name[-1] and name[0] in "\"'":
        name = name[1:-1]
    return Recording(locate(name, [entry.path.parent, Path()]), channel=channel)


def _matrix(entry: Entry) -> Recording:
    """From "file.ark:offset", the name of a file with one matrix, or that of a .npy file."""
    if not entry.value or entry.value.endswith(("|", "]")):
        remedy = "Write the features out with copy-feats, and list file.ark:offset"
        raise refuse(
            entry.where, "is empty, a command or a range, and not a matrix's place", remedy
        )
    place = re.fullmatch(r"(?P<name>.+?)(?::(?P<offset>[0-9]{1,18}))?", entry.value, re.DOTALL)
    assert place is not None
    recording = Recording(locate(place["name"], [entry.path.parent, Path()]))
    if recording.holds_features:
        return recording
    return recording._replace(offset=int(place["offset"] or 0))


def _segment(entry: Entry, sources: Table, allow_pipes: bool) -> tuple[str, Recording]:
    """The id of the recording that a line of `segments` names, and the span of it."""
    try:
        source, start, end, *rest = entry.value.split()
        times = float(start), float(end)
        (channel,) = map(int, rest or ["-1"])
    except ValueError:
        remedy = "Write an id, a recording's id, and two times in seconds such as 1.25"
        raise refuse(entry.where, "is not a segment", remedy) from None
    first, last = checked_span(*times, entry.where)
    if source not in sources:
        raise refuse(entry.where, f"'{source}' is not in wav.scp", "Add that recording there")
    recording = _recording(sources[source], allow_pipes)._replace(start=first, end=last)
    if channel >= 0 and recording.channel is None:
        recording = recording._replace(channel=channel)
    return source, recording


def _placement(source: str, offset: float, names: Table) -> Placement:
    if source not in names:
        return Placement(source, "1", offset)
    fields = names[source].value.split()
    if len(fields) != 2:
        remedy = "Write a recording's id, a file's name, and a channel such as A"
        raise refuse(names[source].where, "is not a file and a channel", remedy)
    return Placement(fields[0], fields[1], offset)


def _unmatched(table: Table, other: Table, other_name: str) -> Iterator[Problem]:
    for key, entry in table.items():
        if key not in other:
            cause = f"'{key}' is not in {other_name}"
            yield Problem(entry.where, cause, "Add it there or remove it here")


def _take_utterance(key: str, tables: dict[str, Table], allow_pipes: bool) -> Utterance:
    """Its entries leave the tables, so that a large corpus is not in memory twice."""
    if "feats.scp" in tables:
        entry = tables["feats.scp"].pop(key)
        source, recording = key, _matrix(entry)
    elif "segments" in tables:
        entry = tables["segments"].pop(key)
        source, recording = _segment(entry, tables["wav.scp"], allow_pipes)
    else:
        entry = tables["wav.scp"].pop(key)
        source, recording = key, _recording(entry, allow_pipes)
    placement = None
    if "segments" in tables or "reco2file_and_channel" in tables:
        placement = _placement(source, recording.start, tables.get("reco2file_and_channel", {}))
    text = tables.get("text", {}).pop(key, None)
    words = split_words(text.value) if text else None
    speaker = tables.get("utt2spk", {}).pop(key, None)
    # Kaldi's way to say that the speaker is unknown is to repeat the utterance's id.
    known = speaker.value if speaker and speaker.value not in ("", key) else None
    return Utterance(key, recording, words, known, entry.where, placement)


def _tables_to_read(folder: Path, features: bool) -> list[str]:
    """The one that lists the utterances is first."""
    has = {name for name in FILES if (folder / name).exists()}
    if {"wav.scp", "feats.scp"} <= has:
        used = "the features in feats.scp" if features else "the audio in wav.scp"
        log.info(f"{folder} has audio and features: using {used}. In training, data.source chooses")
    if "feats.scp" in has and (features or "wav.scp" not in has):
        return [name for name in ("feats.scp", "utt2spk") if name in has]
    return [n for n in ("segments", "wav.scp", "utt2spk", "reco2file_and_channel") if n in has]


def read_directory(folder: Path, allow_pipes: bool, transcribed: bool, features: bool) -> Corpus:
    """The utterances of a data directory, with the options of `reading.read_corpus`."""
    names = _tables_to_read(folder, features)
    if transcribed:
        names.append("text")
    problems: list[Problem] = []
    tables = {}
    for name in names:
        try:
            tables[name] = read_table(folder / name, problems)
        except InputError as error:
            problems += error.problems
    listing = names[0]
    if {listing, "wav.scp"} & set(names) - tables.keys():
        return Corpus([], problems)

    for name in sorted(tables.keys() & {"text", "utt2spk"}):
        problems += _unmatched(tables[name], tables[listing], listing)
        problems += _unmatched(tables[listing], tables[name], name)
    utterances = []
    for key in sorted(tables[listing]):
        try:
            utterances.append(_take_utterance(key, tables, allow_pipes))
        except InputError as error:
            problems += error.problems
    if (folder / PHRASES).exists():
        utterances = [utterance._replace(is_phrase=True) for utterance in utterances]
    background = []
    if transcribed and (folder / BACKGROUND).exists():
        lines = read_text(folder / BACKGROUND).split("\n")
        background = [locate(line.strip(), [folder]) for line in lines if line.strip()]
    return Corpus(utterances, list(dict.fromkeys(problems)), background, folder)


def _tables(utterances: Sequence[Utterance]) -> dict[str, dict[str, str]]:
    def source(recording: Recording) -> str:
        return recording.path + "|" if recording.shell else recording.path

    tables = {"utt2spk": {u.id: u.speaker or u.id for u in utterances}}
    if any(u.words is not None for u in utterances):
        tables["text"] = {u.id: " ".join(u.words or ()) for u in utterances}
    if all(u.recording.holds_features for u in utterances):
        places = {u.id: (u.recording.path, u.recording.offset) for u in utterances}
        lines = {
            key: p if offset is None else f"{p}:{offset}" for key, (p, offset) in places.items()
        }
        return tables | {"feats.scp": lines}
    if all(u.recording == Recording(u.recording.path, shell=u.recording.shell) for u in utterances):
        return tables | {"wav.scp": {u.id: source(u.recording) for u in utterances}}

    # A recording takes the id of its first utterance.
    firsts = {u.recording.whole: u for u in reversed(utterances)}
    tables["wav.scp"] = {u.id: source(recording) for recording, u in firsts.items()}
    tables["segments"] = {}
    for u in utterances:
        span = u.recording
        fields = [firsts[span.whole].id, span.start, span.end or -1, span.channel]
        tables["segments"][u.id] = " ".join(str(field) for field in fields if field is not None)
    placements = {u.id: u.placement for u in firsts.values() if u.placement}
    if placements:
        tables["reco2file_and_channel"] = {
            key: f"{place.file} {place.channel}" for key, place in placements.items()
        }
    return tables


def directory_files(utterances: Sequence[Utterance]) -> dict[str, str]:
    """The text of each file of the directory that describes these utterances."""
    files = {
        name: "".join(f"{key} {value}".rstrip() + "\n" for key, value in sorted(table.items()))
        for name, table in _tables(sorted(utterances, key=lambda u: u.id)).items()
    }
    phrases = {" ".join(u.words or ()) for u in utterances}
    if all(u.is_phrase for u in utterances) and any(" " in phrase for phrase in phrases):
        files[PHRASES] = "".join(f"{phrase}\n" for phrase in sorted(phrases))
    return {name: files[name] for name in FILES if name in files}


def write_directory(folder: Path, utterances: Sequence[Utterance]) -> None:
    """Make `folder` the data directory of these utterances."""
    files = directory_files(utterances)
    (folder / "wav.scp").unlink(missing_ok=True)
    for name in FILES:
        if name in files:
            write(folder / name, files[name])
        else:
            (folder / name).unlink(missing_ok=True)
