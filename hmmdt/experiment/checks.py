"""The checks on the data that `hmmdt validate` runs, and that every training run begins with.

A problem stops the command. A note is only logged.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hmmdt.corpus.words import canonical, is_unspaced
from hmmdt.features.choice import WIDEBAND, AnyFrontEnd
from hmmdt.features.corpora import Corpora
from hmmdt.settings import Data
from hmmdt.support import limits
from hmmdt.support.errors import InputError, Problem, listing
from hmmdt.support.progress import log

# This many unspaced transcripts that each occur only once must be sentences, and not commands.
MANY_SENTENCES = 20
_UNSPACED_REMEDY = (
    "Put spaces between the words, or pass --set data.units=characters to model each character. "
    "To keep each whole, pass --set data.units=words"
)


def _audio_problems(corpora: Corpora, front_end: AnyFrontEnd) -> Iterator[Problem]:
    for part, corpus in corpora.parts.items():
        yield from corpus.problems
        if corpus.utterances:
            for number, problem in corpora.store(part, front_end).contents.problems.items():
                yield corpus.utterances[number].blame(problem)


def _leaks(corpora: Corpora, front_end: AnyFrontEnd) -> Iterator[Problem]:
    """Yield a problem for each test recording that is also in the training or dev set."""
    if "test" not in corpora.parts:
        return
    train_and_dev = [
        u
        for part, corpus in corpora.parts.items()
        if part in ("train", "dev")
        for u in corpus.utterances
    ]
    fingerprint = corpora.fingerprints(front_end)
    used = {fingerprint(u): u for u in train_and_dev}
    for utterance in corpora.parts["test"].utterances:
        if twin := used.get(fingerprint(utterance)):
            cause = f"is the same recording as '{twin.id}', which is used in training"
            remedy = "Remove it from one of the sets"
            yield utterance.blame(Problem(utterance.recording.path, cause, remedy))


def _vocabulary_problems(corpora: Corpora, data: Data, most_words: int) -> Iterator[Problem]:
    """Yield a problem if the text seems to be unspaced sentences, or has no or too many words."""
    transcribed = [u for u in corpora.parts["train"].utterances if u.words is not None]
    counts = Counter(canonical(word) for u in transcribed for word in u.words or ())
    unspaced = [word for word in counts if is_unspaced(word)]
    short = [u for u in transcribed if not u.is_phrase and len(u.words or ()) <= 2]
    if (
        data.units == "auto"
        and 2 * len(unspaced) > len(counts)
        and 2 * len(short) > len(transcribed)
    ):
        cause = (
            f"has transcripts with no spaces, such as '{unspaced[0]}', so each would be one word"
        )
        problem = Problem("The training data", cause, _UNSPACED_REMEDY)
        said_once = sum(counts[word] == 1 for word in unspaced)
        if said_once >= max(MANY_SENTENCES, len(transcribed) / 2):
            yield problem
        else:
            log.warning(problem)
    if transcribed and not 0 < len(counts) <= most_words:
        remedy = (
            f"Use 1 to {limits.WORDS:,}, up to {limits.PHONE_WORDS:,} with a lexicon, or up to "
            f"{limits.OPEN_WORDS:,} with `hmmdt train --lexicon`"
        )
        yield Problem("The training data", f"has {len(counts):,} different words", remedy)


def _note_sample_rates(corpora: Corpora, front_end: AnyFrontEnd) -> None:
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
        words = {word for u in corpus.utterances for word in u.words or ()}
        if new := {word for word in words if canonical(word) not in known}:
            log.info(f"Words in {part} that training lacks count as errors: {listing(new)}")
        if both := speakers & {u.speaker for u in corpus.utterances}:
            log.info(f"Speakers in both train and {part}: {listing(both)}")


def check(corpora: Corpora, front_end: AnyFrontEnd, data: Data, most_words: int) -> None:
    """Raise InputError with every problem in the lists and the audio, or else log any notes."""
    problems = [
        *_audio_problems(corpora, front_end),
        *_vocabulary_problems(corpora, data, most_words),
    ]
    if not data.folds:  # cross-validation pools the sets, and keeps duplicates together
        problems += _leaks(corpora, front_end)
    if problems:
        raise InputError(*problems)
    _note_sample_rates(corpora, front_end)
    _note_overlaps(corpora)
