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

FRAMES_A_SECOND = 100

_TRN_LINE = re.compile(r"(?P<words>(?:.*[\s>])?)\((?P<id>[^()\s]+)(?:\s+-?[\d.]+)?\)\s*")
# Sentence marks, silence, fillers such as ++UM++ and [BREATH], and the (2) of a pronunciation.
_NOT_WORDS = re.compile(r"</?s>|<sil>|\+\+\S+\+\+|\[\S+\]|\(\d+\)", re.IGNORECASE)


def _words(text: str) -> tuple[str, ...]:
    return split_words(_NOT_WORDS.sub(" ", text))


def _lines(path: Path) -> dict[str, str]:
    """Those that are not blank, by "file:number"."""
    numbered = enumerate(read_text(path).split("\n"), 1)
    return {f"{path}:{number}": line for number, line in numbered if line.strip()}


def read_trn(path: Path) -> dict[str, tuple[str, ...]] | None:
    """Words by id; None unless each line ends with an id of its own in parentheses."""
    transcripts = {}
    for line in _lines(path).values():
        match = _TRN_LINE.fullmatch(line)
        if not match or match["id"] in transcripts:
            return None
        transcripts[match["id"]] = _words(match["words"])
    return transcripts


def _control_line(line: str, where: str) -> tuple[Recording, set[str]]:
    """The span that "file [start end [id]]" gives, and the ids that its transcript may bear."""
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
    """The utterances of a .fileids file, and of the .transcription that pairs with it by line."""
    folder = source.absolute() / "wav"
    audio = {path.with_suffix(""): path for path in audio_files(folder)}
    transcription = control.with_suffix(".transcription")
    lines = _lines(transcription)
    recordings = [_control_line(line, where) for where, line in _lines(control).items()]
    first_with = {key: n for n, (_, ids) in reversed([*enumerate(recordings)]) for key in ids}

    utterances = []
    for number, (where, line) in enumerate(lines.items()):
        match = _TRN_LINE.fullmatch(line)
        if not match or match["id"] not in first_with:
            remedy = f"End the line with an id from {control.name}, in parentheses"
            raise refuse(where, "names no recording", remedy)
        in_step = number < len(recordings) and match["id"] in recordings[number][1]
        recording, _ = recordings[number if in_step else first_with[match["id"]]]
        stem = folder / recording.path
        recording = recording._replace(path=str(audio.get(stem, f"{stem}.wav")))
        speaker = None if stem.parent == folder else stem.parent.name
        key = match["id"].replace("/", "-")
        utterances.append(Utterance(key, recording, _words(match["words"]), speaker))

    uses = Counter(u.id for u in utterances)
    ids = [f"{u.speaker}-{u.id}" if uses[u.id] > 1 and u.speaker else u.id for u in utterances]
    return [u._replace(id=key) for u, key in zip(utterances, distinct(ids), strict=True)]
