"""Reading any form of DATA as a corpus, and any file of transcripts as words by id."""

from collections.abc import Sequence
from pathlib import Path

from hmmdt.corpus import kaldi, sphinx
from hmmdt.corpus.folders import read_files, read_folders
from hmmdt.corpus.records import Corpus, Source, references_of
from hmmdt.corpus.speakers import with_speakers
from hmmdt.corpus.table import read_spreadsheet
from hmmdt.support.errors import InputError, Problem, refuse

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_DATA_REMEDY = "Give a Kaldi data directory, a folder of word folders, or a CSV table"


def read_corpus(
    data: Path,
    *,
    transcribed: bool = True,
    allow_pipes: bool = False,
    source: Source = "audio",
    speaker_pattern: str | None = None,
) -> Corpus:
    """Read a Kaldi data directory, a folder of audio or a table as a corpus.

    Problems with the data are collected in the corpus. `Corpus.checked` raises them.

    Parameters
    ----------
    transcribed
        If true, every utterance must have a transcript. If false, no utterance gets one.
    allow_pipes
        Whether the shell commands in a wav.scp may be run.
    source
        Which to read if the data has both audio and precomputed features.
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
            corpus = Corpus(problems=[Problem(str(data), "does not exist", _DATA_REMEDY)])
    except InputError as error:
        corpus = Corpus(problems=list(error.problems))
    if not corpus.utterances and not corpus.problems:
        corpus.problems.append(Problem(str(data), "holds no recordings", _DATA_REMEDY))
    return with_speakers(corpus, speaker_pattern, root)


def read_inputs(
    paths: Sequence[Path], allow_pipes: bool, source: Source, speaker_pattern: str | None = None
) -> list[Corpus]:
    """Return an untranscribed corpus for each DATA in `paths`, then one for the loose files."""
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
    """Return each utterance's words by its id, from a file of transcripts.

    The lines may be Kaldi's "id words", or Sphinx's and NIST's "words (id)".
    """
    return sphinx.read_trn(path) or kaldi.read_transcripts(path)


def read_references(path: Path) -> dict[str, tuple[str, ...]]:
    """Return each utterance's words by its id, from a file of transcripts or from any DATA."""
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
    """Return each utterance's speaker by its id, for a path that `read_references` takes.

    A bare file of transcripts names no speakers, so it gives an empty result.
    """
    if speaker_pattern:
        corpus = read_corpus(path, speaker_pattern=speaker_pattern)
        return {utterance.id: utterance.speaker for utterance in corpus.checked()}
    if (path / "text").is_file():
        table = kaldi.read_table(path / "utt2spk", []) if (path / "utt2spk").is_file() else {}
        return {key: entry.value for key, entry in table.items()}
    if path.is_dir() or path.suffix.lower() in (".csv", ".tsv"):
        return {utterance.id: utterance.speaker for utterance in read_corpus(path).utterances}
    return {}
