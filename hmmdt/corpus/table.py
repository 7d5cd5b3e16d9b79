"""CSV and TSV tables of path, transcript and speaker, as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from hmmdt.corpus.kaldi import locate
from hmmdt.corpus.records import Corpus, Recording, Utterance, as_id, file_ids
from hmmdt.errors import Problem, refuse
from hmmdt.files import read_text
from hmmdt.words import split_words

# Header names, without case, spaces or punctuation. Where a table has two, the earlier wins.
COLUMNS = {
    "path": "path filepath audiopath audiofilepath wavpath wavfilename audiofile wavfile filename "
    "file audio wav recording",
    "transcript": "transcript transcription sentence text words word phrase label",
    "speaker": "speaker speakerid speakername clientid spk spkid",
}
TITLE_LINES = 20


def _rows(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line it starts on."""
    # Common Voice leaves quotation marks unescaped, and its cells never hold a tab.
    quoting: Any = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    line = 1
    for row in reader:
        yield line, [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in row]
        line = reader.line_num + 1


def _columns(row: list[str]) -> dict[str, int]:
    names = [re.sub(r"[\W_]", "", cell).lower() for cell in row]
    return {
        role: names.index(name)
        for role, known in COLUMNS.items()
        for name in reversed(known.split())
        if name in names
    }


def _find_header(path: Path, lines: list[str]) -> tuple[str, int, list[str]]:
    candidates = []
    for delimiter in ",;\t":
        with suppress(csv.Error):
            for line, row in islice(_rows(lines, delimiter), TITLE_LINES):
                if "path" in (columns := _columns(row)):
                    candidates.append((-len(columns), line, delimiter, row))
    if not candidates:
        remedy = "Start it with a row such as: path,transcript,speaker"
        raise refuse(f"{path}:1", "has no header that names a column of audio paths", remedy)
    _, line, delimiter, row = min(candidates)
    return delimiter, line, row


def read_spreadsheet(path: Path, transcribed: bool) -> Corpus:
    lines = [line + "\n" for line in read_text(path).split("\n")]
    delimiter, header_line, header = _find_header(path, lines)
    columns, corpus = _columns(header), Corpus()
    if transcribed and "transcript" not in columns:
        raise refuse(f"{path}:{header_line}", "has no column of words", "Name one 'transcript'")
    width = max(number for number, name in enumerate(header, 1) if name)
    found: dict[str, Utterance] = {}
    line = header_line
    try:
        for line, row in _rows(lines, delimiter):
            if line <= header_line or not any(row):
                continue
            cell = {role: row[n] if n < len(row) else "" for role, n in columns.items()}
            where = f"{path}:{line}"
            audio = locate(cell["path"], [path.parent, path.parent / "clips", Path()])
            words = split_words(cell["transcript"]) if transcribed else None
            if any(row[width:]):
                fault = "has more cells than the header", f"Quote cells that hold '{delimiter}'"
            elif any("\n" in text and delimiter in text for text in row):
                fault = "has a quotation mark that is not closed", "Close it or remove it"
            elif not cell["path"]:
                fault = "has no path", "Fill it in or remove the row"
            elif transcribed and not cell["transcript"]:
                fault = "has no transcript", "Fill it in, or write - if nothing is said"
            elif audio in found:
                fault = f"repeats the file from {found[audio].origin}", "Remove one of the rows"
            else:
                speaker = as_id(cell.get("speaker", "")) or None
                found[audio] = Utterance("", Recording(audio), words, speaker, where)
                continue
            corpus.problems.append(Problem(where, *fault))
    except csv.Error as error:
        remedy = "Check the quotation marks after this line"
        corpus.problems.append(Problem(f"{path}:{line}", f"is not a table ({error})", remedy))
    paths = sorted(found)
    ids = file_ids([Path(audio) for audio in paths])
    corpus.utterances = sorted(found[p]._replace(id=i) for i, p in zip(ids, paths, strict=True))
    return corpus
