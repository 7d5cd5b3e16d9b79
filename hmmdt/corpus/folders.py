"""Reading loose audio files, and folder trees of them.

In a tree, each audio file has a transcript file beside it. If no file has one, the name of each
file's folder is its transcript, unless the tree is LibriSpeech's.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hmmdt.corpus import librispeech, subtitles
from hmmdt.corpus.records import (
    Corpus,
    Line,
    Recording,
    Utterance,
    as_id,
    file_ids,
    lines_of,
    named_after_file,
    with_distinct_ids,
)
from hmmdt.corpus.textgrids import Turn, read_turns
from hmmdt.corpus.words import canonical, split_words
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.files import read_text

AUDIO_SUFFIXES = frozenset(
    [".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".sph", ".nist", ".shn", ".wv", ".aif",
     ".aiff", ".aifc", ".au", ".snd", ".caf", ".mp2", ".mp3", ".aac", ".m4a", ".m4b", ".ogg",
     ".oga", ".opus", ".weba", ".mka", ".wma", ".amr",
     ".mp4", ".m4v", ".mov", ".3gp", ".3gpp", ".webm", ".mkv", ".avi", ".wmv"]
)  # fmt: skip
TRANSCRIPT_SUFFIXES = (".lab", ".txt", ".textgrid", *subtitles.SUFFIXES)  # in order of preference
# The part of a corpus that each folder name stands for.
PART_FOLDERS = {
    "train": "train", "training": "train", "test": "test", "testing": "test",
    "dev": "dev", "val": "dev", "valid": "dev", "validation": "dev",
}  # fmt: skip

# A line of HTK, TIMIT or Audacity labels: two times, in samples or seconds, and then words.
_TIMED_LINE = re.compile(r"\s*[\d.]+\s+(\d{4,}|\d+\.\d+)\s+\S")


def _visible_files(root: Path) -> list[Path]:
    found: list[Path] = []
    visited = set()
    for folder, subfolders, names in os.walk(root.absolute(), followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # a link that loops
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(n for n in subfolders if n[0] != "." and n != "__MACOSX")
        here = Path(folder)
        found += [here / name for name in sorted(names) if name[0] != "."]
    return found


def _with_suffix(paths: Sequence[Path], suffixes: Sequence[str] | frozenset[str]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes]


def audio_files(root: Path) -> list[Path]:
    """Return every audio file under `root` that is not hidden."""
    return _with_suffix(_visible_files(root), AUDIO_SUFFIXES)


def read_files(paths: Sequence[Path]) -> list[Utterance]:
    """Return an utterance for each distinct file, with no words and no speaker."""
    paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))
    ids = file_ids(paths)
    return [Utterance(key, Recording(str(path))) for key, path in zip(ids, paths, strict=True)]


class _AudioFile(NamedTuple):
    """An audio file in a tree."""

    id: str
    path: Path
    folders: tuple[str, ...]  # the folders on its path below the root, or below its part's folder
    transcript: Path | None
    part: str = ""  # train, dev or test, if its top folder says so

    @property
    def is_left_out(self) -> bool:
        """True if its top folder starts with an underscore, as _background_noise_ does."""
        return bool(self.folders) and self.folders[0].startswith("_")


def _transcripts(files: Sequence[Path]) -> dict[str, Path]:
    """Return the transcripts among the files, each by its path without the suffix."""
    return {
        os.path.splitext(path)[0]: path
        for suffix in reversed(TRANSCRIPT_SUFFIXES)
        for path in _with_suffix(files, [suffix])
    }


def _list_tree(root: Path, files: list[Path]) -> list[_AudioFile]:
    """Return the audio among the files under `root`, each with any transcript file beside it."""
    audio = _with_suffix(files, AUDIO_SUFFIXES)
    transcripts = _transcripts(files)
    depth = len(root.parts)
    return [
        _AudioFile(key, path, path.parts[depth:-1], transcripts.get(os.path.splitext(path)[0]))
        for key, path in zip(file_ids(audio, root), audio, strict=True)
    ]


def _with_parts(files: list[_AudioFile]) -> list[_AudioFile]:
    """Return the files with their parts set, if all lie under train/, test/ and the like.

    The part's folder is then dropped from each file's `folders`.
    """

    def is_in_part(file: _AudioFile) -> bool:
        has_words_below = len(file.folders) > 1 or (file.folders and file.transcript)
        return bool(has_words_below) and file.folders[0].lower() in PART_FOLDERS

    if not all(is_in_part(file) or file.is_left_out for file in files):
        return files
    return [
        file._replace(folders=file.folders[1:], part=PART_FOLDERS[file.folders[0].lower()])
        if is_in_part(file)
        else file
        for file in files
    ]


def _folder_words(name: str) -> tuple[str, ...]:
    return split_words(name if name.isprintable() else as_id(name))


def read_transcript(path: Path) -> list[Turn]:
    """Return the utterances in a file of text or subtitles, or in a TextGrid.

    Only a TextGrid can give more than one.
    """
    if path.suffix.lower() == ".textgrid":
        return [turn._replace(lines=(Line(turn.text, str(path)),)) for turn in read_turns(path)]
    if path.suffix.lower() in subtitles.SUFFIXES:
        cues = subtitles.read_subtitles(path)
        return [Turn(" ".join(cue.text for cue in cues), None, lines=cues)]
    text = read_text(path)
    if not text.strip():
        raise refuse(path, "is empty", "Write the words, or - if nothing is said")
    if _TIMED_LINE.match(text):
        raise refuse(f"{path}:1", "starts with two times", "Keep only the words")
    return [Turn(text, None, lines=lines_of(text, str(path)))]


def _turns(file: _AudioFile, has_transcripts: bool) -> list[Turn]:
    """Return the utterances in a file."""
    if file.transcript:
        return read_transcript(file.transcript)
    if has_transcripts:
        remedy = f"Write its words in {file.path.stem}.lab, as other files here have theirs"
        raise refuse(file.path, "has no transcript beside it", remedy)
    if not file.folders:
        remedy = "Move it into a folder named after what is said, or write that in a .lab file"
        raise refuse(file.path, "has no transcript", remedy)
    return [Turn(" ".join(_folder_words(file.folders[0])), None)]


def _speaker(file: _AudioFile, text: str) -> str | None:
    """Return the file's speaker, or None if it is unknown.

    Speech Commands puts the speaker in the file's name. Otherwise a file with a transcript takes
    its folder's name, as forced aligners expect, unless that name just repeats the words.
    """
    if "_nohash_" in file.path.name:
        return as_id(file.path.name.split("_")[0])
    if file.transcript is None or not file.folders:
        return None
    folder = file.folders[-1]
    folder_words = [*map(canonical, _folder_words(folder))]
    spoken_words = [*map(canonical, split_words(text))]
    return None if folder_words == spoken_words else as_id(folder)


def _utterances(file: _AudioFile, turns: list[Turn], transcribed: bool) -> list[Utterance]:
    """Return an utterance for each turn in a file."""
    utterances = []
    for text, speaker, start, end, lines in turns:
        utterance = Utterance(
            id="",
            recording=Recording(str(file.path), start, end),
            speaker=speaker or _speaker(file, text),
            part=file.part,
            is_phrase=file.transcript is None,
        )
        if transcribed:
            utterance = utterance.saying(text)._replace(lines=lines)
        utterances.append(named_after_file(utterance, file.id))
    return utterances


def read_pair(audio: Path, transcript: Path | None) -> Corpus:
    """Read one recording as a corpus. Without `transcript`, it has the one that is beside it."""
    if audio.is_dir():
        raise refuse(audio, "is a folder, but --text is for one recording", "Leave --text out")
    if not audio.exists():
        raise refuse(audio, "does not exist", "Check the path")
    if transcript is None:
        beside = [path for path in audio.parent.iterdir() if path.stem == audio.stem]
        transcript = _transcripts(beside).get(os.path.splitext(audio)[0])
    if transcript is None:
        remedy = f"Write its words in {audio.stem}.txt, or give a file of them as --text"
        raise refuse(audio, "has no transcript beside it", remedy)
    (key,) = file_ids([audio])
    file = _AudioFile(key, audio, (), transcript)
    return Corpus(with_distinct_ids(_utterances(file, read_transcript(transcript), True)))


def read_folders(root: Path, transcribed: bool) -> Corpus:
    """Read the audio under `root` as a corpus.

    With `transcribed`, each utterance gets its words, and folders named like _noise_ hold
    background audio.
    """
    paths = _visible_files(root)
    files = _with_parts(_list_tree(root.absolute(), paths))
    chapters = [path for path in paths if path.name.endswith(librispeech.SUFFIX)]
    if chapters and not any(file.transcript for file in files):
        audio = [file.path for file in files]
        return librispeech.read_chapters(root.absolute(), chapters, audio, transcribed)

    corpus = Corpus()
    if transcribed:
        left_out = [file for file in files if file.is_left_out]
        corpus.background = [str(file.path) for file in left_out if file.part in ("", "train")]
        files = [file for file in files if not file.is_left_out]
    has_transcripts = any(file.transcript for file in files)
    for file in sorted(files, key=lambda file: file.id):
        try:
            turns = _turns(file, has_transcripts)
        except InputError as error:
            if transcribed:
                corpus.problems += error.problems
                continue
            turns = [Turn("", None)]
        corpus.utterances += _utterances(file, turns, transcribed)
    corpus.utterances = with_distinct_ids(corpus.utterances)
    return corpus
