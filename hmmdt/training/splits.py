"""Dividing utterances into train, dev and test, with no recording or copy of one in two sets."""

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

# With fewer words, an error rate of 10% is known only to within six points: too loosely to tune.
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
    """The train, dev and test utterances. Dev and test may be empty.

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
        """Return whether the `held_out` speakers are new, shared with training, or unknown."""
        if not all(u.speaker for u in (*self.train, *held_out)):
            return "unknown"
        trained_on = {u.speaker for u in self.train}
        return "shared" if any(u.speaker in trained_on for u in held_out) else "new"


def _as_given(parts: Mapping[str, Corpus]) -> Split:
    """Return the parts as the user gave them. A missing part is empty."""
    train, dev, test = (parts.get(part, Corpus()).utterances for part in ("train", "dev", "test"))
    return Split(train, dev, test)


def _hold_out_dev(
    utterances: Sequence[Utterance],
    test: Sequence[Utterance],
    fingerprint: Fingerprint,
    needs: Needs,
) -> Split:
    """Return a split with dev held out of `utterances`, or with no dev if it would be too small."""
    split = Split(*split_dev(utterances, needs, fingerprint), test, was_held_out=True)
    return split if split.can_tune else Split(utterances, (), test)


def _without_trained_on(
    dev: Sequence[Utterance], trained_on: set[object], fingerprint: Fingerprint
) -> list[Utterance]:
    """Return the user's dev set without the recordings whose fingerprints are in `trained_on`.

    Raise InputError if none is left.
    """
    kept = [u for u in dev if fingerprint(u) not in trained_on]
    if not kept:
        remedy = "Give recordings that the model has not been trained on, and will not be"
        raise refuse("The dev set", "has only recordings that training has heard", remedy)
    if left_out := {u.id for u in dev} - {u.id for u in kept}:
        log.warning(f"Left out of dev, as training has heard them: {listing(left_out)}")
    return kept


def _log_caveats(split: Split) -> Split:
    """Log a message if dev is too small or may share speakers with training. Return the split."""
    if not split.can_tune:
        log.info(f"Dev has under {FEWEST_DEV_WORDS} words, too few to tune on: using safe defaults")
    elif caveat := CAVEATS.get(split.speakers_of(split.dev)):
        log.warning(caveat.format(part="dev"))
    return split


def single_split(parts: Mapping[str, Corpus], fingerprint: Fingerprint, needs: Needs) -> Split:
    """Return the parts as a split. If no dev set is given, try to hold one out of training."""
    given = _as_given(parts)
    if given.dev:
        dev = _without_trained_on(given.dev, set(map(fingerprint, given.train)), fingerprint)
        return _log_caveats(Split(given.train, dev, given.test))
    split = _hold_out_dev(given.train, given.test, fingerprint, needs)
    if split.dev:
        log.info(f"Holding out {len(split.dev)} of {len(given.train)} utterances as the dev set")
    return _log_caveats(split)


def split_after(
    model: Model,
    parts: Mapping[str, Corpus],
    fingerprint: Fingerprint,
    needs: Needs,
    needs_dev: bool,
) -> Split:
    """Return a split for further training of `model`, with a dev set that is new to the model.

    Raise InputError if the model was trained on test recordings, or if it `needs_dev` and no dev
    set can be shown to be new to it.
    """
    given = _as_given(parts)
    remedy = "Pass --dev with recordings that it has not heard"
    if model.seen is None and needs_dev and not given.dev:
        raise refuse("The model", "does not record what it was trained on", remedy)
    seen: set[object] = set() if model.seen is None else set(model.seen.tolist())
    if leaked := [u.id for u in given.test if fingerprint(u) in seen]:
        cause = f"was trained on test recordings: {listing(leaked)}"
        raise refuse("The model", cause, "Remove them from the test set")
    if given.dev:
        dev = _without_trained_on(given.dev, seen | set(map(fingerprint, given.train)), fingerprint)
        return _log_caveats(Split(given.train, dev, given.test))

    usual = _hold_out_dev(given.train, given.test, fingerprint, needs)
    if not any(fingerprint(u) in seen for u in usual.dev):
        return single_split(parts, fingerprint, needs)
    unseen = [u for u in given.train if fingerprint(u) not in seen]
    dev = unseen[:: max(DEV_SHARE * len(unseen) // len(given.train), 1)]
    split = Split(without_copies_of(dev, given.train, fingerprint), dev, given.test)
    if not split.can_tune:
        if not needs_dev:
            return _log_caveats(given)
        cause = "was trained on nearly all of this data, so none is left to judge the training by"
        raise refuse("The model", cause, remedy)
    log.info(f"Holding out {len(dev)} utterances that the model has not heard as the dev set")
    return _log_caveats(split)


def cross_validation(
    parts: Mapping[str, Corpus], folds: int, fingerprint: Fingerprint, needs: Needs
) -> list[Split]:
    """Pool train, dev and test, and return a split for each fold. Each speaker is tested once."""
    pool = sorted(
        (u for part, corpus in parts.items() if part != "background" for u in corpus.utterances),
        key=lambda u: u.id,
    )
    return [
        _hold_out_dev(without_copies_of(test, pool, fingerprint), test, fingerprint, needs)
        for test in speaker_folds(pool, folds)
    ]
