"""Reading the DATA that a config names into the parts of an experiment: train, dev and test."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hmmdt.corpus import kaldi
from hmmdt.corpus.background import read_background
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Corpus, Utterance
from hmmdt.corpus.words import Units, in_units
from hmmdt.settings import Data
from hmmdt.support.errors import refuse
from hmmdt.support.progress import log


def _listed(paths: str | tuple[str, ...]) -> list[str]:
    return [path for path in dict.fromkeys([paths] if isinstance(paths, str) else paths) if path]


def training_paths(data: Data) -> list[str]:
    """Return the path of each training DATA, without repeats."""
    return _listed(data.train)


def _with_distinct_ids(corpora: Mapping[str, Corpus]) -> dict[str, Corpus]:
    """Return the corpora, with the corpus's name in front of any id that is used more than once."""
    uses = Counter(u.id for corpus in corpora.values() for u in corpus.utterances)

    def renamed(name: str, utterance: Utterance) -> Utterance:
        return (
            utterance._replace(id=f"{name}-{utterance.id}") if uses[utterance.id] > 1 else utterance
        )

    return {
        name: replace(corpus, utterances=[renamed(name, u) for u in corpus.utterances])
        for name, corpus in corpora.items()
    }


def _pooled(corpora: list[Corpus]) -> Corpus:
    if len(corpora) == 1:
        return corpora[0]
    numbered = _with_distinct_ids({str(n): corpus for n, corpus in enumerate(corpora, 1)})
    utterances = [utterance for corpus in numbered.values() for utterance in corpus.utterances]
    problems = [problem for corpus in corpora for problem in corpus.problems]
    background = [path for corpus in corpora for path in corpus.background]
    return Corpus(sorted(utterances, key=lambda u: u.id), problems, background)


def _select_part(corpus: Corpus, part: str, unmarked: bool) -> Corpus:
    """Return the utterances in this part's folder and, if `unmarked`, those in no part's folder."""
    wanted = (part, "") if unmarked else (part,)
    return replace(corpus, utterances=[u for u in corpus.utterances if u.part in wanted])


def _with_model_words(corpus: Corpus, units: Units, dictionary: Dictionary | None) -> Corpus:
    """Return the corpus with its transcripts split into the model's words."""
    if units == "words" and not dictionary:
        return corpus

    def words_in(utterance: Utterance) -> tuple[str, ...] | None:
        if utterance.words is None:
            return None
        words = dictionary.words_in(utterance.text) if dictionary else utterance.words
        return in_units(words, units)

    return replace(corpus, utterances=[u._replace(words=words_in(u)) for u in corpus.utterances])


def read_parts(
    data: Data,
    allow_pipes: bool,
    for_training: bool,
    with_background: bool,
    dictionary: Dictionary | None,
) -> dict[str, Corpus]:
    """Read the corpora that `data` names, and return them as train, dev, test and background.

    If no dev or test set is named, a dev/ or test/ folder in the training DATA serves as one.
    """

    def read(path: str) -> Corpus:
        has_no_text = kaldi.is_directory(Path(path)) and not Path(path, "text").exists()
        corpus = read_corpus(
            Path(path),
            transcribed=for_training or not has_no_text,
            allow_pipes=allow_pipes,
            source=data.source,
            speaker_pattern=data.speaker_pattern,
        )
        return _with_model_words(corpus, data.model_units, dictionary)

    if not training_paths(data):
        raise refuse("data.train", "is not set", "Pass --train DATA")
    pooled = _pooled([read(path) for path in training_paths(data)])
    parts = {"train": _select_part(pooled, "train", unmarked=True)}
    for part, path in (("dev", data.dev), ("test", data.test)):
        if path:
            parts[part] = _select_part(read(path), part, unmarked=True)
        elif found := _select_part(pooled, part, unmarked=False).utterances:
            log.info(f"Using the {len(found):,} recordings in the {part} folder as the {part} set")
            parts[part] = Corpus(found)
    for part, corpus in parts.items():
        if not corpus.utterances and not corpus.problems:
            raise refuse(f"data.{part}", f"has no {part} folder", "Give the folder to use itself")
    if with_background and (paths := [*_listed(data.background), *pooled.background]):
        parts["background"] = read_background(paths, allow_pipes)
    return _with_distinct_ids(parts) if data.folds else parts
