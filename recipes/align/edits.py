"""Texts that only partly fit their recordings: long readings, and their transcripts with edits."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from hmmdt.corpus.reading import read_corpus

RATE = 16000
WORDS_A_SECOND = 2.7  # the pace at which an added passage would be read
KINDS = ("added", "removed", "replaced")


class Reading(NamedTuple):
    """All of one speaker's recordings end to end, and their words."""

    samples: np.ndarray
    words: list[str]


class Edited(NamedTuple):
    """A text, and each word's place in the true text. A word that was not spoken has -1."""

    words: list[str]
    places: np.ndarray


def readings(data: Path, speakers: list[str]) -> list[Reading]:
    by_speaker = defaultdict(list)
    for utterance in read_corpus(data).checked():
        by_speaker[utterance.speaker].append(utterance)
    return [
        Reading(
            np.concatenate(
                [soundfile.read(u.recording.path, dtype="float32")[0] for u in by_speaker[s]]
            ),
            [word for u in by_speaker[s] for word in u.words],
        )
        for s in speakers
    ]


def with_passages(
    words: list[str],
    others: list[str],
    kinds: Iterator[str],
    seconds: float,
    rng: np.random.Generator,
) -> Edited:
    """Return the text with passages of this length added, removed or replaced, as `kinds` says.

    New words are a run of `others`. A passage may begin within a sentence. There is one in every
    150 words or, if they are long, one in every three times their length, and always at least one.
    """
    size = max(round(seconds * WORDS_A_SECOND), 1)
    text, places = [], []
    for part in np.array_split(np.arange(len(words)), max(len(words) // max(150, 3 * size), 1)):
        kind = next(kinds)
        removed, added = size * (kind != "added"), size * (kind != "removed")
        cut, source = rng.integers(len(part) - removed + 1), rng.integers(len(others) - added)
        before, after = part[:cut].tolist(), part[cut + removed :].tolist()
        text += [words[n] for n in before] + others[source : source + added]
        text += [words[n] for n in after]
        places += before + [-1] * added + after
    return Edited(text, np.array(places))


def with_swaps(words: list[str], share: float, rng: np.random.Generator) -> Edited:
    """Return the text with a share of its words swapped for others that are drawn from it."""
    text, places = list(words), np.arange(len(words))
    for n in rng.choice(len(words), round(share * len(words)), replace=False):
        while text[n] == words[n]:
            text[n] = words[rng.integers(len(words))]
        places[n] = -1
    return Edited(text, places)
