"""What `hmmdt validate` does, and every training first: problems stop it, and notes do not."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hmmdt.corpus.words import canonical, is_unspaced
from hmmdt.features.choice import WIDEBAND
from hmmdt.features.corpora import Corpora
from hmmdt.features.front_end import FrontEnd
from hmmdt.settings import Data
from hmmdt.support import limits
from hmmdt.support.errors import InputError, Problem, listing
from hmmdt.support.progress import log

MANY_SENTENCES = 20  # each said once; nobody records so many commands just once each
_BY_CHARACTERS = (
    "Put spaces between the words, or pass --set data.units=characters to model each character. "
    "To keep each whole, pass --set data.units=words"
)


def _audio_problems(corpora: Corpora, front_end: FrontEnd) -> Iterator[Problem]:
    for part, corpus in corpora.parts.items():
        yield from corpus.problems
        if corpus.utterances:
            for number, problem in corpora.store(part, front_end).contents.problems.items():
                yield corpus.utterances[number].blame(problem)


def _leaks(corpora: Corpora, front_end: FrontEnd) -> Iterator[Problem]:
    """Test recordings that training or tuning would also hear."""
    if "test" not in corpora.parts:
        return
    others = [
        u for part, own in corpora.parts.items() if part in ("train", "dev") for u in own.utterances
    ]
    fingerprint = corpora.fingerprints(front_end)
    used = {fingerprint(u): u for u in others}
    for utterance in corpora.parts["test"].utterances:
        if twin := used.get(fingerprint(utterance)):
            cause = f"is the same recording as '{twin.id}', which is used in training"
            remedy = "Remove it from one of the sets"
            yield utterance.blame(Problem(utterance.recording.path, cause, remedy))


def _vocabulary_problems(corpora: Corpora, data: Data, most: int) -> Iterator[Problem]:
    transcribed = [u for u in corpora.parts["train"].utterances if u.words is not None]
    counts = Counter(canonical(word) for u in transcribed for word in u.words or ())
    unspaced = [word for word in counts if is_unspaced(word)]
    lone = [u for u in transcribed if not u.is_phrase and len(u.words or ()) <= 2]
    if (
        data.units == "auto"
        and 2 * len(unspaced) > len(counts)
        and 2 * len(lone) > len(transcribed)
    ):
        cause = (
            f"has transcripts with no spaces, such as '{unspaced[0]}', so each would be one word"
        )
        problem = Problem("The training data", cause, _BY_CHARACTERS)
        said_once = sum(counts[word] == 1 for word in unspaced)
        if said_once >= max(MANY_SENTENCES, len(transcribed) / 2):
            yield problem
        else:
            log.warning(problem)
    if transcribed and not 0 < len(counts) <= most:
        remedy = f"Use 1 to {limits.WORDS:,}, or up to {limits.PHONE_WORDS:,} with a lexicon"
        yield Problem("The training data", f"has {len(counts):,} different words", remedy)


def _note_sample_rates(corpora: Corpora, front_end: FrontEnd) -> None:
    rates = corpora.store("train", front_end).contents.entries["sample_rate"]
    if rates.min() < min(rates.max(), WIDEBAND):
        found = zip(*np.unique(rates.astype(int), return_counts=True), strict=True)
        log.warning(
            "The training audio has several sample rates: "
            + ", ".join(f"{count:,} at {rate} Hz" for rate, count in found)
            + f". The model works at {front_end.sample_rate} Hz"
        )


def _note_overlaps(corpora: Corpora) -> None:
    train = corpora.parts["train"].utterances
    known = {canonical(word) for u in train for word in u.words or ()}
    speakers = {u.speaker for u in train if u.speaker}
    for part, corpus in corpora.parts.items():
        if part == "train":
            continue
        if new := {
            w for u in corpus.utterances for w in u.words or () if canonical(w) not in known
        }:
            log.info(f"Words in {part} that training lacks count as errors: {listing(new)}")
        if both := speakers & {u.speaker for u in corpus.utterances}:
            log.info(f"Speakers in both train and {part}: {listing(both)}")


def check(corpora: Corpora, front_end: FrontEnd, data: Data, has_phones: bool = False) -> None:
    """Raise with all that is wrong with the lists and the audio, or else log what is notable."""
    most = limits.PHONE_WORDS if has_phones else limits.WORDS
    problems = [*_audio_problems(corpora, front_end), *_vocabulary_problems(corpora, data, most)]
    if not data.folds:  # which pools the sets, and keeps copies together itself
        problems += _leaks(corpora, front_end)
    if problems:
        raise InputError(*problems)
    _note_sample_rates(corpora, front_end)
    _note_overlaps(corpora)
