"""Scenes as datasets. They come in numbered reels, and a reel's number decides what is on it."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle
from typing import NamedTuple, cast

import numpy as np

from hmmdt.features.cepstra import HOP, Cepstra
from hmmdt.features.dataset import Dataset
from hmmdt.features.encoder import Encoder
from hmmdt.features.front_end import Frames
from hmmdt.features.store import Store, open_frames
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Workers
from hmmdt.training.scenes.composition import Composer
from hmmdt.training.scenes.sources import Sources
from hmmdt.training.scenes.variation import Studio

REEL_SECONDS = 45  # a step of GPD takes two reels
SAMPLE_REELS = 16


class LabelledFrames(NamedTuple):
    """The fields of `Frames`, with the `states` and `words` of a `Strip`."""

    values: Array
    times: Array
    levels: Array
    states: Array
    words: Array


@dataclass(frozen=True, eq=False)
class Reels:
    """A supply of scenes. `talk_share` and `may_split` are as in `Composer`.

    Attributes
    ----------
    count
        How many reels an epoch has. They take the recordings in turn, so that all are heard.
    composer
        The class that makes the scenes.
    """

    front_end: Cepstra | Encoder
    sources: Sources
    talk_share: float
    may_split: bool
    seed: list[int]
    count: int
    composer: type[Composer] = Composer
    _kept: list[Dataset] = field(default_factory=list)

    def of_epoch(self, epoch: int, workers: Workers) -> list[Dataset]:
        """Return an epoch's reels, each as a dataset with an utterance for each scene.

        Cepstra are cheap, so each epoch has new reels. With the encoder, all share the first one's.
        """
        if isinstance(self.front_end, Cepstra):
            numbers = range(epoch * self.count, (epoch + 1) * self.count)
            return list(workers.for_python().map(self._make, numbers))
        if not self._kept:
            self._kept.extend(list(workers.map(self._make, range(self.count), "Scenes")))
        return self._kept

    def sample(self, workers: Workers) -> Dataset:
        """Return a few of the first epoch's reels, as one dataset."""
        numbers = range(0, self.count, self.count // SAMPLE_REELS + 1)
        if isinstance(self.front_end, Cepstra):
            return Dataset.join(list(workers.map(self._make, numbers)))
        return Dataset.join([self.of_epoch(0, workers)[number] for number in numbers])

    @cached_property
    def _studio(self) -> Studio:
        return Studio(self.front_end.band_hertz, self.sources)

    def _make(self, number: int) -> Dataset:
        rng = np.random.default_rng([*self.seed, number])
        # An epoch shuffles the recordings once, and each of its reels starts further along them.
        epoch, place = divmod(number, self.count)
        order = np.random.default_rng([*self.seed, epoch]).permutation(len(self.sources.paths))
        take_numbers = cycle(np.roll(order, -place * len(order) // self.count).tolist())
        composer = self.composer(self._studio, self.talk_share, self.may_split, take_numbers, rng)
        strips, transcripts, seconds = [], [], 0.0
        while seconds < REEL_SECONDS:
            strip, words = composer.scene()
            strips.append(strip)
            transcripts.append(words)
            seconds += len(strip.words) * HOP
        frames = self.front_end.from_spectra([strip.energies for strip in strips])
        store, step = Store.of(frames, digests=False), self.sources.stride
        states = np.concatenate([strip.states[::step] for strip in strips])
        labels = np.concatenate([strip.words[::step] for strip in strips])
        labelled = LabelledFrames(*open_frames(store.frames), states, labels)
        return Dataset.of(store._replace(frames=cast(Frames, labelled)), transcripts=transcripts)
