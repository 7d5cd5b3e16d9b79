"""Any form of DATA as a corpus, and any list of transcripts as a table."""

from collections.abc import Sequence
from pathlib import Path

from hmmdt.corpus import kaldi, sphinx
from hmmdt.corpus.folders import read_files, read_folders
from hmmdt.corpus.records import Corpus, Source, references_of
from hmmdt.corpus.speakers import with_speakers
from hmmdt.corpus.table import read_spreadsheet
from hmmdt.support.errors import InputError, Problem, refuse

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_FORMS = "Give a Kaldi data directory, a folder of word folders, or a CSV table"


def read_corpus(
    data: Path,
    *,
    transcribed: bool = True,
    allow_pipes: bool = False,
    source: Source = "audio",
    speaker_pattern: str | None = None,
) -> Corpus:
    """Read a Kaldi data directory, a folder of audio or a table. Problems are collected.

    Parameters
    ----------
    transcribed
        Whether every utterance needs its words. If not, none gets them.
    allow_pipes
        Whether the shell commands in a wav.scp may be run.
    source
        Which to take where there are both audio and features from elsewhere.
    speaker_pattern
        A regular expression whose first group, in a file's path, is the speaker.
    """
    root = None
    try:
        if kaldi.is_directory(data):
            corpus = kaldi.read_directory(data, allow_pipes, transcribed, source)
        elif data.is_dir():
            corpus, root = read_folders(data, transcribed), data
        elif data.exists():
            corpus = read_spreadsheet(data, transcribed, source)
        else:
            corpus = Corpus(problems=[Problem(str(data), "does not exist", _FORMS)])
    except InputError as error:
        corpus = Corpus(problems=list(error.problems))
    if not corpus.utterances and not corpus.problems:
        corpus.problems.append(Problem(str(data), "holds no recordings", _FORMS))
    return with_speakers(corpus, speaker_pattern, root)


def read_inputs(
    paths: Sequence[Path], allow_pipes: bool, source: Source, speaker_pattern: str | None = None
) -> list[Corpus]:
    """For decoding: each DATA, then all the loose audio files as one more."""
    data = [path for path in paths if path.is_dir() or path.suffix.lower() in TABLE_SUFFIXES]
    corpora = [
        read_corpus(
            path,
            transcribed=False,
            allow_pipes=allow_pipes,
            source=source,
            speaker_pattern=speaker_pattern,
        )
        for path in data
    ]
    loose = Corpus(read_files([path for path in paths if path not in data]))
    return [*corpora, with_speakers(loose, speaker_pattern)]


def read_transcripts(path: Path) -> dict[str, tuple[str, ...]]:
    """Words by id, from Kaldi's "id words" lines or from Sphinx's and NIST's "words (id)"."""
    return sphinx.read_trn(path) or kaldi.read_transcripts(path)


def read_references(path: Path) -> dict[str, tuple[str, ...]]:
    """Words by id, from a file of transcripts or from any DATA."""
    if (path / "text").is_file():
        references = kaldi.read_transcripts(path / "text")
    elif path.is_dir() or path.suffix.lower() in (".csv", ".tsv"):
        references = references_of(read_corpus(path).checked())
    else:
        references = read_transcripts(path)
    if not references:
        raise refuse(path, "holds no transcripts", 'Give a file of "id word word ..." lines')
    return references


def read_speakers(path: Path, speaker_pattern: str | None = None) -> dict[str, str | None]:
    """By id, where `read_references` takes DATA. A bare file of transcripts names none."""
    if speaker_pattern:
        corpus = read_corpus(path, speaker_pattern=speaker_pattern)
        return {utterance.id: utterance.speaker for utterance in corpus.checked()}
    if (path / "text").is_file():
        table = kaldi.read_table(path / "utt2spk", []) if (path / "utt2spk").is_file() else {}
        return {key: entry.value for key, entry in table.items()}
    if path.is_dir() or path.suffix.lower() in (".csv", ".tsv"):
        return {utterance.id: utterance.speaker for utterance in read_corpus(path).utterances}
    return {}
