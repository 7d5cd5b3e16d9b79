"""Kaldi data directories: wav.scp or feats.scp, text, utt2spk, segments and its channels."""

import io
import math
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hmmdt.corpus.records import Corpus, Placement, Recording, Source, Utterance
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
_MATRIX_PLACE = re.compile(
    r"(?P<name>.+?)(?::(?P<offset>[0-9]{1,18}))?(?P<ranges>\[[^\[\]]*\])?", re.DOTALL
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
    folders = [entry.path.parent, Path()]
    path = locate(name, folders)
    if (archived := re.fullmatch(r"(.+):([0-9]{1,18})", name)) and not os.path.exists(path):
        return Recording(locate(archived[1], folders), wav_offset=int(archived[2]))
    return Recording(path, channel=channel)


def _matrix(entry: Entry) -> Recording:
    """Parse a place in feats.scp: "file.ark:offset", or a file with one matrix, such as a .npy."""
    if not entry.value or entry.value.endswith("|"):
        remedy = "Write the features out with copy-feats, and list file.ark:offset"
        raise refuse(entry.where, "is empty or a command, and not a matrix's place", remedy)
    place = _MATRIX_PLACE.fullmatch(entry.value)
    assert place is not None
    recording = Recording(
        locate(place["name"], [entry.path.parent, Path()]), ranges=place["ranges"] or ""
    )
    if recording.holds_features:
        return recording
    return recording._replace(offset=int(place["offset"] or 0))


class _Segment(NamedTuple):
    """A line of `segments`. An `end` or a `channel` of None takes all that the recording has."""

    source: str
    start: float
    end: float | None
    channel: int | None


def _segment(entry: Entry) -> _Segment:
    try:
        source, start, end, *rest = entry.value.split()
        times = float(start), float(end)
        (channel,) = map(int, rest or ["-1"])
    except ValueError:
        remedy = "Write an id, a recording's id, and two times in seconds such as 1.25"
        raise refuse(entry.where, "is not a segment", remedy) from None
    return _Segment(source, *checked_span(*times, entry.where), channel if channel >= 0 else None)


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
    listed_in = "feats.scp" if "feats.scp" in tables else "wav.scp"
    sources = tables[listed_in]
    parse = _matrix if listed_in == "feats.scp" else partial(_recording, allow_pipes=allow_pipes)
    if key not in tables.get("segments", {}):
        entry = sources.pop(key)
        segment, recording = _Segment(key, 0.0, None, None), parse(entry)
    else:
        entry = tables["segments"].pop(key)
        segment = _segment(entry)
        if listed_in == "feats.scp" and key in sources:  # these features are of just the segment
            recording = parse(sources.pop(key))
        elif segment.source in sources:
            recording = parse(sources[segment.source])
            channel = segment.channel if recording.channel is None else recording.channel
            recording = recording._replace(start=segment.start, end=segment.end, channel=channel)
        else:
            raise refuse(entry.where, f"'{segment.source}' is not in {listed_in}", "Add it there")
    placement = None
    if "segments" in tables or "reco2file_and_channel" in tables:
        placement = _placement(
            segment.source, segment.start, tables.get("reco2file_and_channel", {})
        )
    text = tables.get("text", {}).pop(key, None)
    speaker = tables.get("utt2spk", {}).pop(key, None)
    # Kaldi's way to say that the speaker is unknown is to repeat the utterance's id.
    known = speaker.value if speaker and speaker.value not in ("", key) else None
    utterance = Utterance(key, recording, None, known, entry.where, placement)
    return utterance.saying(text.value) if text else utterance


def _tables_to_read(folder: Path, source: Source) -> list[str]:
    """The one that lists the utterances is first."""
    has = {name for name in FILES if (folder / name).exists()}
    if {"wav.scp", "feats.scp"} <= has:
        used = "the features in feats.scp" if source == "features" else "the audio in wav.scp"
        log.info(f"{folder} has audio and features: using {used}. In training, data.source chooses")
    sources = (
        "feats.scp"
        if "feats.scp" in has and (source == "features" or "wav.scp" not in has)
        else "wav.scp"
    )
    return [n for n in ("segments", sources, "utt2spk", "reco2file_and_channel") if n in has]


def read_directory(folder: Path, allow_pipes: bool, transcribed: bool, source: Source) -> Corpus:
    """The utterances of a data directory, with the options of `reading.read_corpus`."""
    names = _tables_to_read(folder, source)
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
    if {listing, "wav.scp", "feats.scp"} & set(names) - tables.keys():
        return Corpus([], problems)
    if listing == "segments" and tables.get("feats.scp", {}).keys() & tables["segments"].keys():
        listing = "feats.scp"  # as Kaldi's recipes make it, with a matrix for each segment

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
        if recording.shell:
            return recording.path + "|"
        offset = recording.offset if recording.holds_features else recording.wav_offset
        return recording.path + ("" if offset is None else f":{offset}") + recording.ranges

    tables = {"utt2spk": {u.id: u.speaker or u.id for u in utterances}}
    if any(u.words is not None for u in utterances):
        tables["text"] = {u.id: u.text if u.words else "" for u in utterances}
    listed_in = "feats.scp" if all(u.recording.holds_features for u in utterances) else "wav.scp"
    if all(u.recording == u.recording.whole._replace(channel=None) for u in utterances):
        return tables | {listed_in: {u.id: source(u.recording) for u in utterances}}

    # A recording takes the id of its first utterance.
    firsts = {u.recording.whole: u for u in reversed(utterances)}
    # Among features, a line under an utterance's id would be that utterance's alone.
    suffix = "-whole" if listed_in == "feats.scp" else ""
    ids = {recording: u.id + suffix for recording, u in firsts.items()}
    tables[listed_in] = {key: source(recording) for recording, key in ids.items()}
    tables["segments"] = {}
    for u in utterances:
        span = u.recording
        fields = [ids[span.whole], span.start, span.end or -1, span.channel]
        tables["segments"][u.id] = " ".join(str(field) for field in fields if field is not None)
    placements = {ids[whole]: u.placement for whole, u in firsts.items() if u.placement}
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


def utterances_by_speaker(utterances: Sequence[Utterance]) -> str:
    """Return the text of Kaldi's spk2utt."""
    ids: dict[str, list[str]] = {}
    for utterance in sorted(utterances, key=lambda u: u.id):
        ids.setdefault(utterance.speaker or utterance.id, []).append(utterance.id)
    return "".join(f"{speaker} {' '.join(ids[speaker])}\n" for speaker in sorted(ids))


def write_directory(folder: Path, utterances: Sequence[Utterance]) -> None:
    """Make `folder` the data directory of these utterances."""
    files = directory_files(utterances)
    (folder / "wav.scp").unlink(missing_ok=True)
    for name in FILES:
        if name in files:
            write(folder / name, files[name])
        else:
            (folder / name).unlink(missing_ok=True)
