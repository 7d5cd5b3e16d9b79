"""Who trains, who tunes and who is tested. No recording, or copy of one, is on two sides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from hmmdt.acoustic.model import Model
from hmmdt.corpus.records import Corpus, Utterance
from hmmdt.corpus.split import (
    DEV_SHARE,
    Fingerprint,
    Needs,
    speaker_folds,
    split_dev,
    without_copies_of,
)
from hmmdt.support.errors import listing, refuse
from hmmdt.support.progress import log

# With fewer, an error rate of 10% is known only to within six points, and any choice is chance.
FEWEST_DEV_WORDS = 100

Speakers = Literal["new", "shared", "unknown"]
# What a set's error rate means when its speakers may have been trained on.
CAVEATS: dict[str, str] = {
    "unknown": "The speakers are unknown, so {part} may have the voices that the model was trained "
    "on. Its errors then hold for those voices, and new speakers will have more. Name the speakers "
    "with --speaker-pattern or in the DATA.",
    "shared": "Speakers of {part} are in training too. Its errors hold for those voices, and new "
    "speakers will have more.",
}


@dataclass(frozen=True)
class Split:
    """The three sets, of which dev and test may be empty.

    If dev `was_held_out` of the training data, its words belong in the model's vocabulary too.
    """

    train: Sequence[Utterance]
    dev: Sequence[Utterance] = ()
    test: Sequence[Utterance] = ()
    was_held_out: bool = False

    @property
    def can_tune(self) -> bool:
        """Whether dev is large enough to choose anything by."""
        return sum(len(u.words or ()) for u in self.dev) >= FEWEST_DEV_WORDS

    def speakers_of(self, held_out: Sequence[Utterance]) -> Speakers:
        """Return whether the speakers of dev or test are new to the model."""
        if not all(u.speaker for u in (*self.train, *held_out)):
            return "unknown"
        trained_on = {u.speaker for u in self.train}
        return "shared" if any(u.speaker in trained_on for u in held_out) else "new"


def _listed(parts: Mapping[str, Corpus]) -> Split:
    train, dev, test = (parts.get(part, Corpus()).utterances for part in ("train", "dev", "test"))
    return Split(train, dev, test)


def _holding_out(
    utterances: Sequence[Utterance],
    test: Sequence[Utterance],
    fingerprint: Fingerprint,
    needs: Needs,
) -> Split:
    """With a dev set if there is enough for one, and otherwise with everything in training."""
    split = Split(*split_dev(utterances, needs, fingerprint), test, was_held_out=True)
    return split if split.can_tune else Split(utterances, (), test)


def _unheard(
    dev: Sequence[Utterance], heard: set[object], fingerprint: Fingerprint
) -> list[Utterance]:
    """The dev set that the user gave, without the recordings that training hears."""
    kept = [u for u in dev if fingerprint(u) not in heard]
    if not kept:
        remedy = "Give recordings that the model has not been trained on, and will not be"
        raise refuse("The dev set", "has only recordings that training has heard", remedy)
    if left_out := {u.id for u in dev} - {u.id for u in kept}:
        log.warning(f"Left out of dev, as training has heard them: {listing(left_out)}")
    return kept


def _announced(split: Split) -> Split:
    if not split.can_tune:
        log.info(f"Dev has under {FEWEST_DEV_WORDS} words, too few to tune on: using safe defaults")
    elif caveat := CAVEATS.get(split.speakers_of(split.dev)):
        log.warning(caveat.format(part="dev"))
    return split


def single_split(parts: Mapping[str, Corpus], fingerprint: Fingerprint, needs: Needs) -> Split:
    """The parts as they were given, with dev split off the training data if there is none."""
    given = _listed(parts)
    if given.dev:
        dev = _unheard(given.dev, set(map(fingerprint, given.train)), fingerprint)
        return _announced(Split(given.train, dev, given.test))
    split = _holding_out(given.train, given.test, fingerprint, needs)
    if split.dev:
        log.info(f"Holding out {len(split.dev)} of {len(given.train)} utterances as the dev set")
    return _announced(split)


def split_after(
    model: Model, parts: Mapping[str, Corpus], fingerprint: Fingerprint, needs: Needs
) -> Split:
    """For training on from a model: it must not have been trained on dev or test."""
    given = _listed(parts)
    remedy = "Pass --dev with recordings that it has not heard"
    if model.seen is None and not given.dev:
        raise refuse("The model", "does not record what it was trained on", remedy)
    seen: set[object] = set() if model.seen is None else set(model.seen.tolist())
    if leaked := [u.id for u in given.test if fingerprint(u) in seen]:
        cause = f"was trained on test recordings: {listing(leaked)}"
        raise refuse("The model", cause, "Remove them from the test set")
    if given.dev:
        dev = _unheard(given.dev, seen | set(map(fingerprint, given.train)), fingerprint)
        return _announced(Split(given.train, dev, given.test))

    usual = _holding_out(given.train, given.test, fingerprint, needs)
    if not any(fingerprint(u) in seen for u in usual.dev):
        return single_split(parts, fingerprint, needs)
    unseen = [u for u in given.train if fingerprint(u) not in seen]
    dev = unseen[:: max(DEV_SHARE * len(unseen) // len(given.train), 1)]
    split = Split(without_copies_of(dev, given.train, fingerprint), dev, given.test)
    if not split.can_tune:
        cause = "was trained on nearly all of this data, so none is left to judge the training by"
        raise refuse("The model", cause, remedy)
    log.info(f"Holding out {len(dev)} utterances that the model has not heard as the dev set")
    return split


def cross_validation(
    parts: Mapping[str, Corpus], folds: int, fingerprint: Fingerprint, needs: Needs
) -> list[Split]:
    """All parts pooled, with each speaker tested in one fold."""
    pool = sorted(
        (u for part, own in parts.items() if part != "background" for u in own.utterances),
        key=lambda u: u.id,
    )
    return [
        _holding_out(without_copies_of(test, pool, fingerprint), test, fingerprint, needs)
        for test in speaker_folds(pool, folds)
    ]
