"""CSV and TSV tables of path, transcript, speaker and times, as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hmmdt.corpus.kaldi import checked_span, locate
from hmmdt.corpus.records import (
    Corpus,
    Recording,
    Source,
    Utterance,
    as_id,
    file_ids,
    named_after_file,
    with_distinct_ids,
)
from hmmdt.support.errors import InputError, Problem, refuse
from hmmdt.support.files import read_text
from hmmdt.support.progress import log

# The header names accepted for each role, in lower case and without spaces or punctuation.
# If a table has two names for one role, the one listed first here is used.
COLUMNS = {
    "path": "path filepath audiopath audiofilepath wavpath wavfilename audiofile wavfile filename "
    "file audio wav recording",
    "features": "features feats featurefile featurepath npy",
    "transcript": "transcript transcription sentence text words word phrase label",
    "speaker": "speaker speakerid speakername clientid spk spkid",
    "start": "start starttime startsec startseconds begin begintime",
    "end": "end endtime endsec endseconds stop stoptime",
}
TITLE_LINES = 20  # the header must be among this many rows at the top


def _rows(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of the line on which each row starts, and the row's cells."""
    # Common Voice leaves quotation marks unescaped, and its cells never hold a tab.
    quoting: Any = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    line = 1
    for row in reader:
        yield line, [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in row]
        line = reader.line_num + 1


class _Header(NamedTuple):
    delimiter: str
    line: int
    columns: dict[str, int]  # the index of the column for each role in COLUMNS
    width: int  # columns, up to the last that has a name


def _parse_header(row: list[str], delimiter: str, line: int) -> _Header:
    names = [re.sub(r"[\W_]", "", cell).lower() for cell in row]
    columns = {
        role: names.index(name)
        for role, known in COLUMNS.items()
        for name in reversed(known.split())
        if name in names
    }
    width = max((number for number, cell in enumerate(row, 1) if cell), default=0)
    return _Header(delimiter, line, columns, width)


def _find_header(path: Path, lines: list[str]) -> _Header:
    """Return the header: the row near the top that names the most columns, under any delimiter."""
    candidates = []
    for delimiter in ",;\t":
        with suppress(csv.Error):
            for line, row in islice(_rows(lines, delimiter), TITLE_LINES):
                candidates.append(_parse_header(row, delimiter, line))
    candidates = [header for header in candidates if header.columns.keys() & {"path", "features"}]
    if not candidates:
        remedy = "Start it with a row such as: path,transcript,speaker"
        raise refuse(f"{path}:1", "has no header that names a column of audio paths", remedy)
    return min(candidates, key=lambda header: (-len(header.columns), header.line))


def _parse_seconds(cell: str, default: float, where: str) -> float:
    """Parse a time such as 1.25, 1,25 or 0:01.25 into seconds. An empty cell gives `default`."""
    if not cell:
        return default
    try:
        seconds = 0.0
        for field in cell.replace(",", ".").split(":"):
            seconds = 60 * seconds + float(field)
    except ValueError:
        raise refuse(where, f"'{cell}' is not a time", "Write seconds, such as 1.25") from None
    return seconds


def _parse_row(
    row: list[str], header: _Header, path: Path, line: int, transcribed: bool
) -> Utterance:
    """Return the utterance that a row describes, with its id still empty."""
    where = f"{path}:{line}"
    cells = dict.fromkeys(COLUMNS, "")
    cells |= {role: row[column] for role, column in header.columns.items() if column < len(row)}
    if any(row[header.width :]):
        remedy = f"Quote cells that hold '{header.delimiter}'"
        raise refuse(where, "has more cells than the header", remedy)
    if any("\n" in cell and header.delimiter in cell for cell in row):
        raise refuse(where, "has a quotation mark that is not closed", "Close it or remove it")
    if not cells["path"]:
        raise refuse(where, "has no path", "Fill it in or remove the row")
    if transcribed and not cells["transcript"]:
        raise refuse(where, "has no transcript", "Fill it in, or write - if nothing is said")
    audio = locate(cells["path"], [path.parent, path.parent / "clips", Path()])
    start = _parse_seconds(cells["start"], 0, where)
    end = _parse_seconds(cells["end"], -1, where)
    recording = Recording(audio, *checked_span(start, end, where))
    speaker = as_id(cells["speaker"]) or None
    utterance = Utterance("", recording, None, speaker, where)
    return utterance.saying(cells["transcript"]) if transcribed else utterance


def _with_ids(utterances: list[Utterance]) -> list[Utterance]:
    """Return the utterances with ids made from their files' names and their spans' starts."""
    paths = sorted({utterance.recording.path for utterance in utterances})
    names = dict(zip(paths, file_ids([Path(path) for path in paths]), strict=True))
    return with_distinct_ids([named_after_file(u, names[u.recording.path]) for u in utterances])


def read_spreadsheet(path: Path, transcribed: bool, source: Source) -> Corpus:
    """Read a table with one utterance in each row. `reading.read_corpus` describes the options."""
    lines = [line + "\n" for line in read_text(path).split("\n")]
    header = _find_header(path, lines)
    if {"path", "features"} <= header.columns.keys():
        used = "the features" if source == "features" else "the audio"
        log.info(f"{path} has audio and features: using {used}. In training, data.source chooses")
    if "features" in header.columns and (source == "features" or "path" not in header.columns):
        header.columns["path"] = header.columns["features"]
    if transcribed and "transcript" not in header.columns:
        raise refuse(f"{path}:{header.line}", "has no column of words", "Name one 'transcript'")
    found: dict[Recording, Utterance] = {}
    problems: list[Problem] = []
    line = header.line
    try:
        for line, row in _rows(lines, header.delimiter):
            if line <= header.line or not any(row):
                continue
            try:
                utterance = _parse_row(row, header, path, line, transcribed)
            except InputError as error:
                problems += error.problems
                continue
            if (first := found.setdefault(utterance.recording, utterance)) != utterance:
                cause = f"repeats the file from {first.origin}"
                problems.append(Problem(utterance.origin, cause, "Remove one of the rows"))
    except csv.Error as error:
        remedy = "Check the quotation marks after this line"
        problems.append(Problem(f"{path}:{line}", f"is not a table ({error})", remedy))
    return Corpus(_with_ids(list(found.values())), problems)
