"""Which scenes a system gets: of what recordings, how many, and with how much other speech."""

import math
from collections.abc import Callable
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Model
from hmmdt.features.cepstra import HOP
from hmmdt.features.dataset import Dataset
from hmmdt.features.external import External
from hmmdt.features.projection import Projection
from hmmdt.search.viterbi import Paths, can_align
from hmmdt.support.arrays import Array
from hmmdt.training.data import TrainingData
from hmmdt.training.ml.lda import Aligned
from hmmdt.training.scenes.any_words import AnyWordsComposer
from hmmdt.training.scenes.composition import Composer
from hmmdt.training.scenes.reels import REEL_SECONDS, Reels
from hmmdt.training.scenes.sources import Sources, alignments, synthetic_noises

MOST_COPIES = 50  # hours of scenes in an epoch for each hour that was recorded
ENOUGH_FOR_ML = 10  # hours of scenes; only discriminative training gains from more
MOST_NOISES = 200  # synthetic noises of each kind; more would add little but time


class Purpose(IntEnum):
    """What some scenes are for. No two purposes share a scene."""

    ML = 0
    DISCRIMINATIVE = 1
    HELD_OUT = 2


class AlignedRecordings(NamedTuple):
    """Projected recordings with words, and the forced alignment of each."""

    data: Dataset
    paths: list[Paths]

    def chunks(self, labels: Callable[[Paths], Array]) -> list[Aligned]:
        """Return the recordings in chunks, with their paths' `labels` as the frames' states."""
        paths = iter(self.paths)
        return [
            Aligned(chunk, np.concatenate([labels(path) for path in islice(paths, len(chunk))]))
            for chunk in self.data.chunks()
        ]


def aligned_recordings(
    data: TrainingData, recordings: Dataset, hmms: AcousticModel, projection: Projection
) -> AlignedRecordings:
    """Return those of the recordings that have words and can be aligned, with their alignments."""
    usable = recordings.projected(projection)[recordings.has_words & can_align(hmms, recordings)]
    return AlignedRecordings(usable, alignments(hmms, usable, data.workers))


def epoch_hours(data: TrainingData) -> float:
    """Return the hours of scenes in an epoch.

    A few recordings need more scenes each than many do, so the hours grow only as the fifth root of
    the corpus. On a large corpus they grow with it, so that every recording is still heard.
    On a tiny one they are limited, or the model would learn its few voices by heart.
    """
    parts = data.corpora.parts.keys() & {"train", "background"}
    seconds = {part: data.corpora.size(part, data.front_end)["seconds"] for part in parts}
    half_hours = sum(seconds.values()) / 1800
    hours = data.scene_hours * max(half_hours**0.2, seconds["train"] / 3600)
    return min(hours, MOST_COPIES * half_hours / 2)


def reels_for(
    data: TrainingData,
    purpose: Purpose,
    recordings: AlignedRecordings,
    with_talk: bool,
    may_split: bool,
) -> Reels:
    """Return a supply of scenes made of these recordings, the user's talk and synthetic noises."""
    front_end, is_held_out = data.front_end, purpose == Purpose.HELD_OUT
    assert not isinstance(front_end, External)
    utterances = {u.id: u for u in (*data.split.train, *data.split.dev)}
    spectra = data.dataset([utterances[key] for key in recordings.data.ids], as_spectra=True)
    talk = spectra[:0]
    if wordless := (is_held_out and data.talk(held_out=True)) or data.talk(held_out=False):
        talk = data.dataset(wordless, as_spectra=True)
    hours = epoch_hours(data)
    if is_held_out:  # these are searched many times, and an hour of them is plenty to count in
        hours = min(0.4 * hours, 1)
    elif purpose == Purpose.ML:
        hours = min(hours, ENOUGH_FOR_ML)
    count, seed = max(round(hours * 3600 / REEL_SECONDS), 1), [data.settings.seed, purpose]
    ambiences, knocks = synthetic_noises(front_end, min(2 * count, MOST_NOISES), seed)
    stride = round(front_end.hop / HOP)
    sources = Sources(
        spectra, recordings.paths, stride, talk[talk.frame_counts > 0], ambiences, knocks
    )

    # One word has only other speech to be confused with, while many words have each other.
    talk_share = 1 / (1 + math.sqrt(len(data.words))) if with_talk else 0.0
    composer = AnyWordsComposer if data.is_open else Composer
    return Reels(front_end, sources, talk_share, may_split, seed, count, composer)


def scene_chunks(data: TrainingData, reels: Reels, projection: Projection) -> list[Aligned]:
    """Return the first epoch's scenes in this projection, labelled as in `Strip.states`."""
    return [
        Aligned(reel.projected(projection), reel.stored("states"))
        for reel in reels.of_epoch(0, data.workers)
    ]


def reels_for_model(
    data: TrainingData, purpose: Purpose, model: Model, recordings: Dataset
) -> Reels:
    """Return the scenes that suit a model, made of these recordings as it aligns them."""
    aligned = aligned_recordings(data, recordings, model.hmms, model.projection)
    return reels_for(data, purpose, aligned, model.has_background, model.grammar == "loop")
