"""Holding utterances out, for a dev set or for cross-validation. Nothing here is random."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from hmmdt.corpus.records import Utterance
from hmmdt.errors import refuse
from hmmdt.words import fold

DEV_SHARE = 5  # one in this many
ENOUGH_DEV = 1000  # utterances; a large corpus gives up a smaller share


def _words(utterance: Utterance) -> set[str]:
    return {fold(word) for word in utterance.words or ()}


def split_dev(
    utterances: Sequence[Utterance], keep_words: bool = True
) -> tuple[list[Utterance], list[Utterance]]:
    """Hold out every fifth speaker or, with fewer than five, every fifth utterance.

    With `keep_words`, an utterance stays in training if it has the last example of a word.
    """
    speakers: dict[str, list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        speakers[utterance.speaker or ""].append(utterance)
    stride = max(DEV_SHARE, len(utterances) // ENOUGH_DEV)
    if len(speakers) >= DEV_SHARE and "" not in speakers:
        groups = [speakers[name] for name in sorted(speakers)[2::stride]]
    else:
        alike = sorted(utterances, key=lambda u: ([fold(w) for w in u.words or ()], u.id))
        groups = [[utterance] for utterance in alike[2::stride]]
    left, held = Counter(word for u in utterances for word in _words(u)), set()
    for utterance in (utterance for group in groups for utterance in group):
        if not keep_words or all(left[word] > 1 for word in _words(utterance)):
            left.subtract(_words(utterance))
            held.add(utterance.id)
    return [u for u in utterances if u.id not in held], [u for u in utterances if u.id in held]


def speaker_folds(utterances: Sequence[Utterance], count: int) -> list[list[Utterance]]:
    speakers = sorted({u.speaker or u.id for u in utterances})
    if len(speakers) < count:
        cause = f"asks for {count} folds, but there are {len(speakers)} speakers"
        raise refuse("data.folds", cause, "Lower it")
    fold_of = {speaker: number % count for number, speaker in enumerate(speakers)}
    return [[u for u in utterances if fold_of[u.speaker or u.id] == k] for k in range(count)]
