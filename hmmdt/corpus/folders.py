"""Loose audio files, and trees with a folder for each word."""

import os
from collections.abc import Sequence
from pathlib import Path

from hmmdt.corpus.records import Corpus, Recording, Utterance, as_id, file_ids
from hmmdt.errors import Problem
from hmmdt.words import split_words

AUDIO_SUFFIXES = frozenset(
    [".wav", ".wave", ".flac", ".sph", ".nist", ".mp3", ".m4a", ".mp4", ".aac", ".ogg", ".oga",
     ".opus", ".webm", ".mka", ".aif", ".aiff", ".aifc", ".au", ".caf", ".w64", ".wma", ".amr",
     ".3gp", ".shn", ".wv"]
)  # fmt: skip


def audio_files(root: Path) -> list[Path]:
    """Every audio file under `root`, but for hidden ones."""
    found, visited = [], set()
    for folder, subfolders, names in os.walk(root.absolute(), followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # a link that loops
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(n for n in subfolders if n[0] != "." and n != "__MACOSX")
        here = Path(folder)
        found += [
            here / name
            for name in sorted(names)
            if name[0] != "." and os.path.splitext(name)[1].lower() in AUDIO_SUFFIXES
        ]
    return found


def read_files(paths: Sequence[Path]) -> list[Utterance]:
    paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))
    return [Utterance(i, Recording(str(p))) for i, p in zip(file_ids(paths), paths, strict=True)]


def read_folders(root: Path, transcribed: bool) -> Corpus:
    """A file's words are the name of its top folder. Folders named like _noise_ hold no words."""
    corpus, root = Corpus(), root.absolute()
    paths, depth = audio_files(root), len(root.parts)
    for key, path in zip(file_ids(paths, root), paths, strict=True):
        folder, *below = path.parts[depth:]
        speaker = as_id(path.name.split("_")[0]) if "_nohash_" in path.name else None
        words = split_words(as_id(folder) if not folder.isprintable() else folder)
        if transcribed and not below:
            remedy = "Move it into a folder named after what is said"
            corpus.problems.append(Problem(str(path), "has no transcript", remedy))
        elif not (transcribed and folder.startswith("_")):
            recording = Recording(str(path))
            corpus.utterances.append(
                Utterance(key, recording, words if transcribed else None, speaker)
            )
    corpus.utterances.sort(key=lambda utterance: utterance.id)
    return corpus
