"""LibriSpeech's layout: SUBSET/SPEAKER/CHAPTER, with one file of transcripts in each chapter."""

from collections.abc import Sequence
from pathlib import Path

from hmmdt.corpus import kaldi
from hmmdt.corpus.records import Corpus, Recording, Utterance, as_id, with_distinct_ids
from hmmdt.support.errors import Problem

SUFFIX = ".trans.txt"


def _part(root: Path, path: Path) -> str:
    """Return the part that a file's subset, such as dev-clean, names. It may name none."""
    name = path.relative_to(root).parts[0].partition("-")[0]
    return name if name in ("train", "dev", "test") else ""


def read_chapters(
    root: Path, chapters: Sequence[Path], audio: Sequence[Path], transcribed: bool
) -> Corpus:
    """Return the corpus of the `audio` under `root`, whose words the `chapters` list."""
    corpus, lines = Corpus(), {}
    for chapter in chapters if transcribed else ():
        for key, line in kaldi.read_table(chapter, corpus.problems).items():
            lines[chapter.parent, key] = line

    for path in audio:
        key = as_id(path.stem)
        speaker, part = key.partition("-")[0], _part(root, path)
        utterance = Utterance(key, Recording(str(path)), speaker=speaker, part=part)
        if not transcribed:
            corpus.utterances.append(utterance)
        elif text := lines.get((path.parent, key)):
            corpus.utterances.append(utterance._replace(origin=text.where).saying(text.value))
        else:
            cause = f"has no line in a {SUFFIX} file beside it"
            corpus.problems.append(Problem(str(path), cause, "Add its line, or remove it"))

    corpus.utterances = with_distinct_ids(corpus.utterances)
    return corpus
