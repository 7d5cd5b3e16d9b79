"""Loose audio files, and trees of them.

In a tree, what a file says is in a transcript beside it or, if none has one, its folder's name.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hmmdt.corpus.records import (
    Corpus,
    Recording,
    Utterance,
    as_id,
    file_ids,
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
TRANSCRIPT_SUFFIXES = (".lab", ".txt", ".textgrid")  # where a file has several, the first counts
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
    """Every audio file under `root`, but for hidden ones."""
    return _with_suffix(_visible_files(root), AUDIO_SUFFIXES)


def read_files(paths: Sequence[Path]) -> list[Utterance]:
    """An utterance for each file, with no words and no speaker."""
    paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))
    return [Utterance(i, Recording(str(p))) for i, p in zip(file_ids(paths), paths, strict=True)]


class _File(NamedTuple):
    """An audio file in a tree."""

    id: str
    path: Path
    folders: tuple[str, ...]  # between the root, or its part's folder, and the file
    transcript: Path | None
    part: str = ""

    @property
    def is_left_out(self) -> bool:
        """Whether it is in a folder such as _background_noise_."""
        return bool(self.folders) and self.folders[0].startswith("_")


def _list_tree(root: Path) -> list[_File]:
    files = _visible_files(root)
    audio = _with_suffix(files, AUDIO_SUFFIXES)
    transcripts = {
        os.path.splitext(path)[0]: path
        for suffix in reversed(TRANSCRIPT_SUFFIXES)
        for path in _with_suffix(files, [suffix])
    }
    depth = len(root.parts)
    return [
        _File(key, path, path.parts[depth:-1], transcripts.get(os.path.splitext(path)[0]))
        for key, path in zip(file_ids(audio, root), audio, strict=True)
    ]


def _in_parts(files: list[_File]) -> list[_File]:
    """If the top folders are train/, test/ and the like, say so and look below them."""

    def is_in_part(file: _File) -> bool:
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


def _text_beside(file: _File) -> str:
    if file.transcript is None:
        remedy = f"Write its words in {file.path.stem}.lab, as other files here have theirs"
        raise refuse(file.path, "has no transcript beside it", remedy)
    text = read_text(file.transcript)
    if not text.strip():
        raise refuse(file.transcript, "is empty", "Write the words, or - if nothing is said")
    if _TIMED_LINE.match(text):
        raise refuse(f"{file.transcript}:1", "starts with two times", "Keep only the words")
    return text


def _turns(file: _File, has_transcripts: bool) -> list[Turn]:
    """Return what a file says. Only a TextGrid can divide it into several utterances."""
    if file.transcript and file.transcript.suffix.lower() == ".textgrid":
        return read_turns(file.transcript)
    if has_transcripts:
        return [Turn(_text_beside(file), None)]
    if not file.folders:
        remedy = "Move it into a folder named after what is said, or write that in a .lab file"
        raise refuse(file.path, "has no transcript", remedy)
    return [Turn(" ".join(_folder_words(file.folders[0])), None)]


def _speaker(file: _File, text: str) -> str | None:
    """Return the speaker as Speech Commands names it or, as forced aligners expect, the folder."""
    if "_nohash_" in file.path.name:
        return as_id(file.path.name.split("_")[0])
    if file.transcript is None or not file.folders:
        return None
    folder = file.folders[-1]
    names_the_words = [*map(canonical, _folder_words(folder))] == [
        *map(canonical, split_words(text))
    ]
    return None if names_the_words else as_id(folder)


def read_folders(root: Path, transcribed: bool) -> Corpus:
    """The audio under `root`. With `transcribed`, folders named like _noise_ are background."""
    files = _in_parts(_list_tree(root.absolute()))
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
        for text, speaker, start, end in turns:
            utterance = Utterance(
                id="",
                recording=Recording(str(file.path), start, end),
                speaker=speaker or _speaker(file, text),
                part=file.part,
                is_phrase=not has_transcripts,
            )
            utterance = utterance.saying(text) if transcribed else utterance
            corpus.utterances.append(named_after_file(utterance, file.id))
    corpus.utterances = with_distinct_ids(corpus.utterances)
    return corpus
