"""The raw material of scenes: aligned recordings, other talk and noises, all as mel energies."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE
from hmmdt.corpus.samples import Sound
from hmmdt.features import synthesis
from hmmdt.features.cepstra import HOP, Cepstra
from hmmdt.features.dataset import Dataset
from hmmdt.features.encoder import Encoder
from hmmdt.features.segmenter import SPOTTING_SEGMENT
from hmmdt.features.store import LOUD_DB
from hmmdt.search.viterbi import Paths, align
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Workers
from hmmdt.training.ml.flat_start import speech_frames


class Strip(NamedTuple):
    """A stretch of sound, with a label for each frame.

    Attributes
    ----------
    energies : (frames, bands)
    states : (frames,)
        The HMM state of each frame of a word. Other frames have SILENCE or BACKGROUND.
    words : (frames,)
        The word that each frame belongs to, or SILENCE or BACKGROUND.
    """

    energies: Array
    states: Array
    words: Array

    @staticmethod
    def without_words(energies: Array, label: int) -> "Strip":
        """Return a strip whose frames all have this label, SILENCE or BACKGROUND."""
        labels = np.full(len(energies), label, np.int32)
        return Strip(energies, labels, labels)

    @staticmethod
    def join(strips: list["Strip"]) -> "Strip":
        """Return the strips end to end."""
        return Strip(*map(np.concatenate, zip(*strips, strict=True)))

    def at(self, frames: Array | slice) -> "Strip":
        """Return the chosen frames, with their labels."""
        return Strip(self.energies[frames], self.states[frames], self.words[frames])

    def at_level(self, decibels: float) -> "Strip":
        """Return the strip with the energy of its loudest frame at this level."""
        peak = self.energies.sum(axis=1).max(initial=1e-20)
        return self._replace(energies=self.energies * np.float32(10 ** (decibels / 10) / peak))


class Take(NamedTuple):
    """One recording, and where its words are.

    Attributes
    ----------
    starts, ends : (words,)
        Each word's first frame, and the frame after its last.
    """

    strip: Strip
    transcript: tuple[int, ...]
    starts: Array
    ends: Array
    sample_rate: float

    def words_between(self, first: int, end: int, margin: int) -> Strip:
        """Return the words from `first` up to `end`, with up to `margin` frames of their pauses."""
        earliest = self.ends[first - 1] if first else 0
        latest = self.starts[end] if end < len(self.starts) else len(self.strip.words)
        start = max(self.starts[first] - margin, earliest)
        return self.strip.at(slice(start, min(self.ends[end - 1] + margin, latest)))


def alignments(hmms: AcousticModel, data: Dataset, workers: Workers) -> list[Paths]:
    """Return each utterance's forced alignment. All of them must be long enough to have one."""
    return workers.sum(partial(_align_chunk, hmms), data.chunks())


def _align_chunk(hmms: AcousticModel, chunk: Dataset) -> list[Paths]:
    return [path for part, batch in chunk.batches() for path in align(hmms, part, batch).split()]


def state_labels(path: Paths) -> Array:
    """Return the `Strip.states` of an alignment."""
    words = path.words_by_frame()
    return np.where(words < 0, words, path.states.astype(np.int32))


def synthetic_noises(
    front_end: Cepstra | Encoder, count: int, seed: list[int]
) -> tuple[list[Array], ...]:
    """Return the mel energies of `count` ambient noises, and those of as many knocks and beeps."""
    rng, rate = np.random.default_rng(seed), front_end.sample_rate
    size = round(2 * SPOTTING_SEGMENT * rate)
    ambiences = (synthesis.ambience(size, rate, rng) for _ in range(count))
    knocks = (np.pad(synthesis.event(rate, rng), rate // 20) for _ in range(count))
    # Each is laid in faint noise, since the front end would trim plain padding.
    knocks = (knock + rng.random(len(knock), np.float32) / 1000 for knock in knocks)
    return tuple(
        [front_end.spectra([Sound(samples, rate)])[0].values for samples in kind]
        for kind in (ambiences, knocks)
    )


@dataclass(frozen=True, eq=False)
class Sources:
    """All that scenes are made of.

    Attributes
    ----------
    recordings, paths
        The mel energies of the recordings with words, and the alignment of each one.
    stride
        The frames of mel energies for each frame of an alignment.
    talk
        The mel energies of the user's recordings that hold none of the words. It may be empty.
    ambiences, knocks
        The mel energies of synthetic noises that go on, and of those that are soon over.
    """

    recordings: Dataset
    paths: list[Paths]
    stride: int
    talk: Dataset
    ambiences: list[Array]
    knocks: list[Array]

    @cached_property
    def talk_seconds(self) -> float:
        """The length of the user's talk."""
        return HOP * float(self.talk.frame_counts.sum())

    @cached_property
    def takes(self) -> list[Take]:
        """The recordings with words. Their energies stay in the store."""
        return [self._take(number, path) for number, path in enumerate(self.paths)]

    def _take(self, number: int, path: Paths) -> Take:
        frames = self.recordings.frames_of(number)
        aligned = np.arange(len(frames.values)) // self.stride
        strip = Strip(frames.values, state_labels(path)[aligned], path.words_by_frame()[aligned])
        # What is nearly as loud as the words is no pause, whatever the alignment says.
        is_talk = (strip.words < 0) & (frames.levels > LOUD_DB / 2)
        strip.states[is_talk] = strip.words[is_talk] = BACKGROUND
        transcript, starts, ends = path.segments()
        return Take(
            strip=strip,
            transcript=tuple(transcript.tolist()),
            starts=starts * self.stride,
            ends=np.minimum(ends * self.stride, len(aligned)),
            sample_rate=float(self.recordings.table["sample_rate"][number]),
        )

    def any_talk(self, rng: np.random.Generator) -> Strip:
        """Return one of the user's recordings without words. Its louder frames count as speech."""
        frames = self.talk.frames_of(int(rng.integers(len(self.talk))))
        labels = np.full(len(frames.values), SILENCE, np.int32)
        labels[speech_frames(frames.levels)] = BACKGROUND
        return Strip(frames.values, labels, labels)
