"""Lists of utterances, in the forms that people keep them."""

from pathlib import Path

from hmmdt.corpus.folders import read_folders
from hmmdt.corpus.kaldi import read_directory
from hmmdt.corpus.records import Corpus
from hmmdt.corpus.table import read_spreadsheet
from hmmdt.errors import InputError, Problem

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
