"""Reading and writing Kaldi data directories: wav.scp, feats.scp, text, utt2spk and segments."""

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

from msgspec import Struct

from hmmdt.corpus.records import Corpus, Placement, Recording, Source, Utterance
from hmmdt.corpus.words import split_words
from hmmdt.support.errors import InputError, Problem, refuse
from hmmdt.support.files import read_text, write
from hmmdt.support.progress import log

# Two files that hmmdt adds to Kaldi's. If `phrases` exists, the transcripts are a closed set.
# `background` lists audio that holds none of the words.
PHRASES, BACKGROUND = "phrases", "background"
# In the order of writing. The .scp files come last, so a half-written folder is not taken for DATA.
FILES = ("segments", "reco2file_and_channel", "text", "utt2spk", PHRASES, "feats.scp", "wav.scp")
LATEST_TIME = 1e9  # seconds; a segment must start and end before this

# Pipes that only decompress one file, which can be read without running anything.
_DECOMPRESSING_PIPE = re.compile(
    r"""
    (?:\S*/)?
    (?: sph2pipe (?: \s+ (?: -f\s+(?:wav|rif) | -p | -c\s+(?P<channel>[12]) ) )+
      | flac (?: \s+ (?: -[cds]+ | --silent | --decode | --stdout ) )+ )
    \s+ (?P<file> "[^"$`]+" | '[^']+' | [^\s"'|;&<>$`-][^\s"'|;&<>$`]* )
    \s* \|
    """,
    re.VERBOSE,
)
# An entry of feats.scp: a file, then perhaps a byte offset and ranges, as in a.ark:12[0:99].
_MATRIX_PLACE = re.compile(
    r"(?P<name>.+?)(?::(?P<offset>[0-9]{1,18}))?(?P<ranges>\[[^\[\]]*\])?", re.DOTALL
)


class Entry(Struct, frozen=True, gc=False):  # half the size of a tuple, and there may be millions
    """The text after the id on one line of a Kaldi table, with its file and line number."""

    value: str
    path: Path
    line: int

    @property
    def where(self) -> str:
        """The file and line, for a message."""
        return f"{self.path}:{self.line}"


Table = dict[str, Entry]


def is_directory(folder: Path) -> bool:
    """Return whether the folder is a Kaldi data directory."""
    return (folder / "wav.scp").exists() or (folder / "feats.scp").exists()


def read_table(path: Path, problems: list[Problem]) -> Table:
    """Read a file of "id value" lines into a table. Append a problem for each repeated id."""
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
            # Interning saves memory: ids recur in every table, and speakers on many lines.
            table[sys.intern(key)] = Entry(sys.intern(value), path, number)
    return table


def read_transcripts(path: Path) -> dict[str, tuple[str, ...]]:
    """Read a Kaldi `text` file, and return each utterance's words by its id."""
    problems: list[Problem] = []
    table = read_table(path, problems)
    if problems:
        raise InputError(*problems)
    return {key: split_words(entry.value) for key, entry in table.items()}


def locate(name: str, folders: Sequence[Path]) -> str:
    """Return the absolute path of a listed file, in the first of `folders` that has it.

    If none has it, return the path that it would have in the first folder.
    """
    if os.path.isabs(name := os.path.expanduser(name)):
        return name
    names = (name, name.replace("\\", "/"))  # tables made on Windows
    places = [os.path.abspath(os.path.join(folder, n)) for folder in folders for n in names]
    return next(filter(os.path.exists, places), places[0])


def checked_span(start: float, end: float, where: str) -> tuple[float, float | None]:
    """Return a segment's start and end in seconds. Raise InputError if they are not valid.

    An `end` of -1 means the end of the recording, and is returned as None.
    """
    is_valid_end = math.isfinite(end) and (start < end < LATEST_TIME or end == -1)
    if not (0 <= start < LATEST_TIME and is_valid_end):
        cause = f"runs from {start:g} to {end:g} s"
        raise refuse(where, cause, "Start at 0 or later, and end after the start")
    return start, None if end == -1 else end


def _parse_wav_entry(entry: Entry, allow_pipes: bool) -> Recording:
    """Parse an entry of wav.scp: an audio file, a place in an archive, or a shell command."""
    name, channel = entry.value, None
    if pipe := _DECOMPRESSING_PIPE.fullmatch(name):
        name = shlex.split(pipe["file"], posix=False)[0]
        channel = int(pipe["channel"]) - 1 if pipe["channel"] else None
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


def _parse_feats_entry(entry: Entry) -> Recording:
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
    """A line of `segments`.

    `source` is the recording's id. An `end` of None is the recording's end, and a `channel` of None
    takes all its channels.
    """

    source: str
    start: float
    end: float | None
    channel: int | None


def _parse_segment(entry: Entry) -> _Segment:
    try:
        source, start, end, *rest = entry.value.split()
        times = float(start), float(end)
        (channel,) = map(int, rest or ["-1"])
    except ValueError:
        remedy = "Write an id, a recording's id, and two times in seconds such as 1.25"
        raise refuse(entry.where, "is not a segment", remedy) from None
    return _Segment(source, *checked_span(*times, entry.where), channel if channel >= 0 else None)


def _placement(source: str, offset: float, names: Table) -> Placement:
    """Return a segment's placement. `names` is the reco2file_and_channel table."""
    if source not in names:
        return Placement(source, "1", offset)
    fields = names[source].value.split()
    if len(fields) != 2:
        remedy = "Write a recording's id, a file's name, and a channel such as A"
        raise refuse(names[source].where, "is not a file and a channel", remedy)
    return Placement(fields[0], fields[1], offset)


def _unmatched(table: Table, other: Table, other_name: str) -> Iterator[Problem]:
    """Yield a problem for each id that is in `table` but not in `other`."""
    for key, entry in table.items():
        if key not in other:
            cause = f"'{key}' is not in {other_name}"
            yield Problem(entry.where, cause, "Add it there or remove it here")


def _take_utterance(key: str, tables: dict[str, Table], allow_pipes: bool) -> Utterance:
    """Return the utterance with this id, and remove its entries from the tables.

    Removing them keeps a large corpus from being in memory twice.
    """
    listed_in = "feats.scp" if "feats.scp" in tables else "wav.scp"
    sources = tables[listed_in]
    parse = (
        _parse_feats_entry
        if listed_in == "feats.scp"
        else partial(_parse_wav_entry, allow_pipes=allow_pipes)
    )
    if key not in tables.get("segments", {}):
        entry = sources.pop(key)
        segment, recording = _Segment(key, 0.0, None, None), parse(entry)
    else:
        entry = tables["segments"].pop(key)
        segment = _parse_segment(entry)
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
    known_speaker = speaker.value if speaker and speaker.value not in ("", key) else None
    utterance = Utterance(key, recording, None, known_speaker, entry.where, placement)
    return utterance.saying(text.value) if text else utterance


def _tables_to_read(folder: Path, source: Source) -> list[str]:
    """Return the names of the tables to read. The first is the one that lists the utterances."""
    present = {name for name in FILES if (folder / name).exists()}
    if {"wav.scp", "feats.scp"} <= present:
        used = "the features in feats.scp" if source == "features" else "the audio in wav.scp"
        log.info(f"{folder} has audio and features: using {used}. In training, data.source chooses")
    uses_features = "feats.scp" in present and (source == "features" or "wav.scp" not in present)
    scp_name = "feats.scp" if uses_features else "wav.scp"
    wanted = ("segments", scp_name, "utt2spk", "reco2file_and_channel")
    return [name for name in wanted if name in present]


def read_directory(folder: Path, allow_pipes: bool, transcribed: bool, source: Source) -> Corpus:
    """Read a Kaldi data directory as a corpus. `reading.read_corpus` describes the options."""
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
    main_table = names[0]
    unreadable = set(names) - tables.keys()
    if {main_table, "wav.scp", "feats.scp"} & unreadable:
        return Corpus([], problems)
    if main_table == "segments" and tables.get("feats.scp", {}).keys() & tables["segments"].keys():
        main_table = "feats.scp"  # as Kaldi's recipes make it, with a matrix for each segment

    for name in sorted(tables.keys() & {"text", "utt2spk"}):
        problems += _unmatched(tables[name], tables[main_table], main_table)
        problems += _unmatched(tables[main_table], tables[name], name)
    utterances = []
    for key in sorted(tables[main_table]):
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


def _tables_of(utterances: Sequence[Utterance]) -> dict[str, dict[str, str]]:
    """Return the Kaldi tables that describe these utterances, by file name."""

    def scp_value(recording: Recording) -> str:
        if recording.shell:
            return recording.path + "|"
        offset = recording.offset if recording.holds_features else recording.wav_offset
        return recording.path + ("" if offset is None else f":{offset}") + recording.ranges

    tables = {"utt2spk": {u.id: u.speaker or u.id for u in utterances}}
    if any(u.words is not None for u in utterances):
        tables["text"] = {u.id: u.text if u.words else "" for u in utterances}
    listed_in = "feats.scp" if all(u.recording.holds_features for u in utterances) else "wav.scp"
    if all(u.recording == u.recording.whole._replace(channel=None) for u in utterances):
        return tables | {listed_in: {u.id: scp_value(u.recording) for u in utterances}}

    # A recording takes the id of its first utterance.
    first_utterances = {u.recording.whole: u for u in reversed(utterances)}
    # In feats.scp, an entry under an utterance's id would be read as that segment's features only.
    suffix = "-whole" if listed_in == "feats.scp" else ""
    ids = {recording: u.id + suffix for recording, u in first_utterances.items()}
    tables[listed_in] = {key: scp_value(recording) for recording, key in ids.items()}
    tables["segments"] = {}
    for u in utterances:
        span = u.recording
        fields = [ids[span.whole], span.start, span.end or -1, span.channel]
        tables["segments"][u.id] = " ".join(str(field) for field in fields if field is not None)
    placements = {ids[whole]: u.placement for whole, u in first_utterances.items() if u.placement}
    if placements:
        tables["reco2file_and_channel"] = {
            key: f"{place.file} {place.channel}" for key, place in placements.items()
        }
    return tables


def directory_files(utterances: Sequence[Utterance]) -> dict[str, str]:
    """Return the text of each file of these utterances' data directory, by file name."""
    files = {
        name: "".join(f"{key} {value}".rstrip() + "\n" for key, value in sorted(table.items()))
        for name, table in _tables_of(sorted(utterances, key=lambda u: u.id)).items()
    }
    phrases = {" ".join(u.words or ()) for u in utterances}
    if all(u.is_phrase for u in utterances) and any(" " in phrase for phrase in phrases):
        files[PHRASES] = "".join(f"{phrase}\n" for phrase in sorted(phrases))
    return {name: files[name] for name in FILES if name in files}


def utterances_by_speaker(utterances: Sequence[Utterance]) -> str:
    """Return the text of Kaldi's spk2utt file for these utterances."""
    ids: dict[str, list[str]] = {}
    for utterance in sorted(utterances, key=lambda u: u.id):
        ids.setdefault(utterance.speaker or utterance.id, []).append(utterance.id)
    return "".join(f"{speaker} {' '.join(ids[speaker])}\n" for speaker in sorted(ids))


def write_directory(folder: Path, utterances: Sequence[Utterance]) -> None:
    """Write the utterances to `folder` as a Kaldi data directory, replacing its tables."""
    files = directory_files(utterances)
    (folder / "wav.scp").unlink(missing_ok=True)
    for name in FILES:
        if name in files:
            write(folder / name, files[name])
        else:
            (folder / name).unlink(missing_ok=True)
