"""Holding utterances out, for a dev set or for cross-validation. Nothing here is random."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from hmmdt.corpus.pronunciations import Pronunciations
from hmmdt.corpus.records import Utterance
from hmmdt.corpus.words import canonical
from hmmdt.support.errors import refuse

Item = TypeVar("Item")
# Equal for utterances that are copies of one recording.
Fingerprint = Callable[[Utterance], Hashable]
# Gives the things in an utterance of which training needs an example, such as its words.
Needs = Callable[[Utterance], set[str]]

DEV_SHARE = 5  # one in this many
LARGEST_DEV = 1000  # utterances; a large corpus gives up a smaller share


def _listed_recording(utterance: Utterance) -> Hashable:
    return utterance.recording


def words_of(utterance: Utterance) -> set[str]:
    """Return what a whole-word model needs an example of: the utterance's words."""
    return {canonical(word) for word in utterance.words or ()}


def phones_of(lexicon: Pronunciations, utterance: Utterance) -> set[str]:
    """Return what a phone model needs an example of: the phones of the utterance's words."""
    entries = [lexicon[word] for word in words_of(utterance) if word in lexicon]
    return {phone for entry in entries for way in entry.pronunciations for phone in way.phones}


def needs_nothing(_: Utterance) -> set[str]:
    """Let every speaker of dev be held out whole, even if training then lacks a word."""
    return set()


def dev_share(items: Sequence[Item], examples: int) -> Sequence[Item]:
    """Every fifth item or, if there are many `examples` in all, fewer."""
    return items[DEV_SHARE // 2 :: max(DEV_SHARE, examples // LARGEST_DEV)]


def _dev_candidates(utterances: Sequence[Utterance]) -> Sequence[Utterance]:
    by_speaker: dict[str, list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        by_speaker[utterance.speaker or ""].append(utterance)
    if len(by_speaker) >= DEV_SHARE and "" not in by_speaker:
        speakers = dev_share(sorted(by_speaker), len(utterances))
        return [utterance for speaker in speakers for utterance in by_speaker[speaker]]
    alike = sorted(utterances, key=lambda u: ([canonical(w) for w in u.words or ()], u.id))
    return dev_share(alike, len(utterances))


def split_dev(
    utterances: Sequence[Utterance],
    needs: Needs = words_of,
    fingerprint: Fingerprint = _listed_recording,
) -> tuple[list[Utterance], list[Utterance]]:
    """Hold out every fifth speaker or, with fewer than five, every fifth utterance.

    Copies of a recording count as one: they all train, or one of them is held out and the rest
    are dropped.

    Parameters
    ----------
    needs
        An utterance stays in training if it has the last example of one of these things.

    Returns
    -------
    train, dev
    """

    def needed(utterance: Utterance) -> set[str]:
        # A model of phrases knows only those that it was trained on.
        phrase = {canonical(utterance.text) + " "} if utterance.is_phrase else set()
        return needs(utterance) | phrase

    originals = list({fingerprint(u): u for u in utterances}.values())
    examples_left = Counter(thing for utterance in originals for thing in needed(utterance))
    held = set()
    for utterance in _dev_candidates(originals):
        if all(examples_left[thing] > 1 for thing in needed(utterance)):
            examples_left.subtract(needed(utterance))
            held.add(utterance)
    dev = [utterance for utterance in utterances if utterance in held]
    return without_copies_of(dev, utterances, fingerprint), dev


def without_copies_of(
    held_out: Sequence[Utterance], utterances: Sequence[Utterance], fingerprint: Fingerprint
) -> list[Utterance]:
    """The utterances that are neither in `held_out` nor copies of one that is."""
    taken = set(map(fingerprint, held_out))
    return [utterance for utterance in utterances if fingerprint(utterance) not in taken]


def speaker_folds(utterances: Sequence[Utterance], count: int) -> list[list[Utterance]]:
    """`count` parts that share no speaker. An utterance with no speaker is its own."""
    speakers = sorted({u.speaker or u.id for u in utterances})
    if len(speakers) < count:
        cause = f"asks for {count} folds, but there are {len(speakers)} speakers"
        raise refuse("data.folds", cause, "Lower it")
    fold_of = {speaker: number % count for number, speaker in enumerate(speakers)}
    return [[u for u in utterances if fold_of[u.speaker or u.id] == k] for k in range(count)]
