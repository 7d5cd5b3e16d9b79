"""SphinxTrain's lists: .fileids, and transcripts in NIST's trn form, "words (id)"."""

import re
from collections import Counter
from pathlib import Path, PurePosixPath

from hmmdt.corpus.folders import audio_files
from hmmdt.corpus.kaldi import checked_span
from hmmdt.corpus.records import Recording, Utterance, distinct
from hmmdt.corpus.words import split_words
from hmmdt.support.errors import refuse
from hmmdt.support.files import read_text

FRAMES_A_SECOND = 100  # a .fileids file gives times in frames of 10 ms

_TRN_LINE = re.compile(r"(?P<words>(?:.*[\s>])?)\((?P<id>[^()\s]+)(?:\s+-?[\d.]+)?\)\s*")
# Sentence marks, silence, fillers such as ++UM++ and [BREATH], and the (2) of a pronunciation.
_NOT_WORDS = re.compile(r"</?s>|<sil>|\+\+\S+\+\+|\[\S+\]|\(\d+\)", re.IGNORECASE)


def _words(text: str) -> tuple[str, ...]:
    return split_words(_NOT_WORDS.sub(" ", text))


def _lines(path: Path) -> dict[str, str]:
    """Return the file's lines that are not blank, keyed by "file:line"."""
    numbered = enumerate(read_text(path).split("\n"), 1)
    return {f"{path}:{number}": line for number, line in numbered if line.strip()}


def read_trn(path: Path) -> dict[str, tuple[str, ...]] | None:
    """Read a trn file, and return each utterance's words by its id.

    Return None unless every line ends with a distinct id in parentheses.
    """
    transcripts = {}
    for line in _lines(path).values():
        match = _TRN_LINE.fullmatch(line)
        if not match or match["id"] in transcripts:
            return None
        transcripts[match["id"]] = _words(match["words"])
    return transcripts


def _parse_control_line(line: str, where: str) -> tuple[Recording, set[str]]:
    """Parse a "file [start end [id]]" line into a span and the ids that its transcript may use."""
    name, *rest = line.split()
    names = {name, PurePosixPath(name).name}
    if not rest:
        return Recording(name), names
    try:
        start, end = (int(frame) / FRAMES_A_SECOND for frame in rest[:2])
    except ValueError:
        remedy = "Write a file's name, and then perhaps a first frame, a last frame and an id"
        raise refuse(where, "is not a recording", remedy) from None
    span = checked_span(start, -1 if end < 0 else end, where)
    return Recording(name, *span), set(rest[2:]) or names


def read_lists(source: Path, control: Path) -> list[Utterance]:
    """Read the utterances of a .fileids file and of the .transcription file beside it.

    The two files pair up line by line. Where a pair's ids disagree, the transcript goes with the
    first recording that has its id.
    """
    folder = source.absolute() / "wav"
    audio = {path.with_suffix(""): path for path in audio_files(folder)}
    transcription = control.with_suffix(".transcription")
    lines = _lines(transcription)
    recordings = [_parse_control_line(line, where) for where, line in _lines(control).items()]
    last_to_first = reversed([*enumerate(recordings)])
    first_with_id = {key: index for index, (_, ids) in last_to_first for key in ids}

    utterances = []
    for number, (where, line) in enumerate(lines.items()):
        match = _TRN_LINE.fullmatch(line)
        if not match or match["id"] not in first_with_id:
            remedy = f"End the line with an id from {control.name}, in parentheses"
            raise refuse(where, "names no recording", remedy)
        is_paired = number < len(recordings) and match["id"] in recordings[number][1]
        recording, _ = recordings[number if is_paired else first_with_id[match["id"]]]
        stem = folder / recording.path
        recording = recording._replace(path=str(audio.get(stem, f"{stem}.wav")))
        speaker = None if stem.parent == folder else stem.parent.name
        key = match["id"].replace("/", "-")
        utterances.append(Utterance(key, recording, _words(match["words"]), speaker))

    uses = Counter(u.id for u in utterances)
    ids = [f"{u.speaker}-{u.id}" if uses[u.id] > 1 and u.speaker else u.id for u in utterances]
    return [u._replace(id=key) for u, key in zip(utterances, distinct(ids), strict=True)]
