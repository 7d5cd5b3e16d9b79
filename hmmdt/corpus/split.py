"""Holding utterances out, for a dev set or for cross-validation. Nothing here is random."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from hmmdt.corpus.dictionary import Dictionary
from hmmdt.corpus.records import Utterance
from hmmdt.corpus.words import canonical
from hmmdt.support.errors import refuse

Item = TypeVar("Item")
# A function that gives equal values for utterances that are copies of one recording.
Fingerprint = Callable[[Utterance], Hashable]
# A function that gives an utterance's units, such as words, of which training needs an example.
Needs = Callable[[Utterance], set[str]]

DEV_SHARE = 5  # one speaker or utterance in this many is held out
LARGEST_DEV = 1000  # utterances, roughly; a large corpus holds out a smaller share


def _listed_recording(utterance: Utterance) -> Hashable:
    return utterance.recording


def words_of(utterance: Utterance) -> set[str]:
    """Return what a whole-word model needs an example of: the utterance's words."""
    return {canonical(word) for word in utterance.words or ()}


def phones_of(dictionary: Dictionary, utterance: Utterance) -> set[str]:
    """Return what a phone model needs an example of: the phones of the utterance's words."""
    variants = [each for word in utterance.words or () for each in dictionary.pronunciations(word)]
    return {phone for variant in variants for phone in variant.phones}


def needs_nothing(_: Utterance) -> set[str]:
    """Return no units, so that dev speakers are held out whole even if training loses a word."""
    return set()


def dev_share(items: Sequence[Item], examples: int) -> Sequence[Item]:
    """Return every fifth item, or fewer if the corpus is large.

    `examples` is the number of utterances in the corpus. The share shrinks so that roughly
    LARGEST_DEV of them at most are held out.
    """
    step = max(DEV_SHARE, examples // LARGEST_DEV)
    return items[DEV_SHARE // 2 :: step]


def _dev_candidates(utterances: Sequence[Utterance]) -> Sequence[Utterance]:
    """Return the utterances to hold out: whole speakers, if all are known and there are enough.

    Otherwise they are spread evenly over the transcripts.
    """
    by_speaker: dict[str, list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        by_speaker[utterance.speaker or ""].append(utterance)
    if len(by_speaker) >= DEV_SHARE and "" not in by_speaker:
        speakers = dev_share(sorted(by_speaker), len(utterances))
        return [utterance for speaker in speakers for utterance in by_speaker[speaker]]
    by_transcript = sorted(utterances, key=lambda u: ([canonical(w) for w in u.words or ()], u.id))
    return dev_share(by_transcript, len(utterances))


def split_dev(
    utterances: Sequence[Utterance],
    needs: Needs = words_of,
    fingerprint: Fingerprint = _listed_recording,
) -> tuple[list[Utterance], list[Utterance]]:
    """Split the utterances into a training set and a dev set.

    Every fifth speaker is held out. With fewer than five speakers, or with any unknown, every fifth
    utterance is held out instead. Copies of a recording count as one: they all train, or one of
    them is held out and the rest are dropped.

    Parameters
    ----------
    needs
        Gives the units in an utterance, such as its words. An utterance stays in training if it
        has the last example of any unit.
    fingerprint
        Gives equal values for copies of one recording.

    Returns
    -------
    train, dev
    """

    def needed(utterance: Utterance) -> set[str]:
        # A model of phrases knows only those that it was trained on.
        phrase = {canonical(utterance.text) + " "} if utterance.is_phrase else set()
        return needs(utterance) | phrase

    originals = list({fingerprint(u): u for u in utterances}.values())
    examples_left = Counter(unit for utterance in originals for unit in needed(utterance))
    held_out = set()
    for utterance in _dev_candidates(originals):
        if all(examples_left[unit] > 1 for unit in needed(utterance)):
            examples_left.subtract(needed(utterance))
            held_out.add(utterance)
    dev = [utterance for utterance in utterances if utterance in held_out]
    return without_copies_of(dev, utterances, fingerprint), dev


def without_copies_of(
    held_out: Sequence[Utterance], utterances: Sequence[Utterance], fingerprint: Fingerprint
) -> list[Utterance]:
    """Return the utterances that are neither in `held_out` nor copies of one that is."""
    taken = set(map(fingerprint, held_out))
    return [utterance for utterance in utterances if fingerprint(utterance) not in taken]


def speaker_folds(utterances: Sequence[Utterance], count: int) -> list[list[Utterance]]:
    """Split the utterances into `count` folds that share no speaker.

    An utterance whose speaker is unknown counts as a separate speaker.
    """
    speakers = sorted({u.speaker or u.id for u in utterances})
    if len(speakers) < count:
        cause = f"asks for {count} folds, but there are {len(speakers)} speakers"
        raise refuse("data.folds", cause, "Lower it")
    fold_of = {speaker: number % count for number, speaker in enumerate(speakers)}
    return [[u for u in utterances if fold_of[u.speaker or u.id] == k] for k in range(count)]
