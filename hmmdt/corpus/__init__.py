"""Lists of utterances, in the forms that people keep them."""

from collections.abc import Sequence
from pathlib import Path

from hmmdt.corpus.folders import read_files, read_folders
from hmmdt.corpus.kaldi import read_directory, read_transcripts
from hmmdt.corpus.records import Corpus
from hmmdt.corpus.table import read_spreadsheet
from hmmdt.errors import InputError, Problem, refuse

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_FORMS = "Give a Kaldi data directory, a folder of word folders, or a CSV table"


def read_corpus(data: Path, *, transcribed: bool = True, allow_pipes: bool = False) -> Corpus:
    """Read a Kaldi data directory, a folder of word folders or a table. Problems are collected."""
    try:
        if (data / "wav.scp").exists():
            corpus = read_directory(data, allow_pipes, transcribed)
        elif data.is_dir():
            corpus = read_folders(data, transcribed)
        elif data.exists():
            corpus = read_spreadsheet(data, transcribed)
        else:
            corpus = Corpus(problems=[Problem(str(data), "does not exist", _FORMS)])
    except InputError as error:
        corpus = Corpus(problems=list(error.problems))
    if not corpus.utterances and not corpus.problems:
        corpus.problems.append(Problem(str(data), "holds no recordings", _FORMS))
    return corpus


def read_inputs(paths: Sequence[Path], allow_pipes: bool) -> list[Corpus]:
    """For decoding: each DATA, then all the loose audio files as one more."""
    data = [path for path in paths if path.is_dir() or path.suffix.lower() in TABLE_SUFFIXES]
    corpora = [read_corpus(path, transcribed=False, allow_pipes=allow_pipes) for path in data]
    return [*corpora, Corpus(read_files([path for path in paths if path not in data]))]


def read_references(path: Path) -> dict[str, tuple[str, ...]]:
    """Transcripts from a file of "id words" lines, or from any DATA."""
    if (path / "text").is_file() or not (path.is_dir() or path.suffix.lower() in (".csv", ".tsv")):
        references = read_transcripts(path / "text" if path.is_dir() else path)
    else:
        references = {u.id: u.words or () for u in read_corpus(path).checked()}
    if not references:
        raise refuse(path, "holds no transcripts", 'Give a file of "id word word ..." lines')
    return references
