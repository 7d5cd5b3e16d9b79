"""An experiment's recordings: analysed once, and served as the datasets that each system needs."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from hmmdt.corpus.records import UNKNOWN, Corpus, Utterance, speaker_numbers
from hmmdt.corpus.split import Fingerprint
from hmmdt.corpus.words import canonical, numbering
from hmmdt.features import extraction
from hmmdt.features.augmentation import UNALTERED, Augmentation
from hmmdt.features.choice import AnyFrontEnd, choose_front_end
from hmmdt.features.dataset import Dataset
from hmmdt.features.front_end import FrontEnd
from hmmdt.features.store import MappedFrames, Store
from hmmdt.settings import Features
from hmmdt.support import archive
from hmmdt.support.arrays import Array, bounds_of
from hmmdt.support.workers import Workers


class Corpora:
    """The parts of an experiment, with their features.

    Parameters
    ----------
    parts
        By name. The first one's sample rate is the default.
    out
        The folder in which features are cached. With none, they are held in memory.
    redo
        Whether to ignore those that are there already.
    """

    def __init__(
        self, parts: Mapping[str, Corpus], out: Path | None, workers: Workers, redo: bool = False
    ) -> None:
        self.parts = parts
        self.workers = workers
        self._save_in = out.absolute() / extraction.FOLDER if out else None
        folders = [] if redo else [out, *(corpus.folder for corpus in parts.values())]
        self._look_in = [folder.absolute() / extraction.FOLDER for folder in folders if folder]
        self._stores: dict[tuple[str, str, tuple[Augmentation, ...]], Store] = {}
        self._front_ends: dict[Features, AnyFrontEnd] = {}
        # Each utterance's number among those of all the parts, end to end.
        everything = [utterance for corpus in parts.values() for utterance in corpus.utterances]
        self._numbers = {everything[n]: n for n in reversed(range(len(everything)))}
        self._bounds = bounds_of([len(corpus.utterances) for corpus in parts.values()])

    def alone(self) -> "Corpora":
        """The same, with no workers but the calling thread."""
        other = copy(self)
        other.workers = Workers()
        return other

    def front_end(self, settings: Features) -> AnyFrontEnd:
        """The one that these settings describe, for these recordings."""
        if settings not in self._front_ends:
            first = next(iter(self.parts.values()))
            self._front_ends[settings] = choose_front_end(
                settings, [u.recording for u in first.utterances]
            )
        return self._front_ends[settings]

    def store(
        self, part: str, front_end: FrontEnd, copies: tuple[Augmentation, ...] = (UNALTERED,)
    ) -> Store:
        """The frames of one part: each utterance's copies in turn."""
        key = part, front_end.digest, copies
        if key not in self._stores:
            recordings = [utterance.recording for utterance in self.parts[part].utterances]
            job = extraction.Extraction(front_end, copies)
            self._stores[key] = job.run(recordings, self.workers, self._save_in, self._look_in)
        return self._stores[key]

    def cache_keys(self) -> list[str]:
        """The names of the feature files that have been used."""
        frames = [store.frames for store in self._stores.values()]
        return [Path(own.stem).name for own in frames if isinstance(own, MappedFrames)]

    def _all_fingerprints(self, front_end: FrontEnd) -> Array:
        return np.concatenate([
            self.store(part, front_end).contents.entries["fingerprint"]
            for part, corpus in self.parts.items()
            if corpus.utterances
        ])  # fmt: skip

    def fingerprints(self, front_end: FrontEnd) -> Fingerprint:
        """Equal for copies of one recording. One with no sound is a copy of nothing."""
        numbers = self._all_fingerprints(front_end)
        return lambda utterance: int(numbers[self._numbers[utterance]]) or utterance

    def distinct_fingerprints(self, utterances: Sequence[Utterance], front_end: FrontEnd) -> Array:
        """Those of these utterances' recordings, each once and sorted."""
        return np.unique(self._all_fingerprints(front_end)[self._numbers_of(utterances)])

    def _numbers_of(self, utterances: Sequence[Utterance]) -> Array:
        return np.fromiter((self._numbers[utterance] for utterance in utterances), int)

    def digest(self, front_end: FrontEnd) -> str:
        """Of all the lists and the audio."""
        return archive.digest(
            [
                [(u.id, u.words, u.speaker, u.is_phrase) for u in corpus.utterances]
                for corpus in self.parts.values()
            ],
            [self.store(part, front_end).contents.entries["digest"] for part in self.parts],
        )

    def size(self, part: str, front_end: FrontEnd) -> dict[str, float]:
        """How much a part holds."""
        utterances = self.parts[part].utterances
        frames = self.store(part, front_end).contents.entries["frame_count"].sum()
        return {
            "utterances": len(utterances),
            "speakers": len({u.speaker for u in utterances if u.speaker}),
            "words": len({canonical(word) for u in utterances for word in u.words or ()}),
            "seconds": round(float(frames) * front_end.hop, 1),
        }

    def dataset(
        self,
        utterances: Sequence[Utterance],
        front_end: FrontEnd,
        vocabulary: Sequence[str],
        use_speakers: bool = True,
        copies: tuple[Augmentation, ...] = (UNALTERED,),
        copy_number: int = 0,
    ) -> Dataset:
        """One of the `copies` of these utterances, from any parts, with their words as numbers."""
        numbers = self._numbers_of(utterances)
        owners = np.searchsorted(self._bounds, numbers, "right") - 1
        used, which = np.unique(owners, return_inverse=True)
        names = list(self.parts)
        wholes = [Dataset.of(self.store(names[n], front_end, copies)) for n in used]
        firsts = bounds_of([len(whole) for whole in wholes])
        data = Dataset.join(wholes)
        numbers_in_part = numbers - self._bounds[owners]
        table = data.table[firsts[which] + len(copies) * numbers_in_part + copy_number]
        word_numbers = numbering(vocabulary)
        strings = {
            words: tuple(word_numbers.get(canonical(word), UNKNOWN) for word in words or ())
            for words in {utterance.words for utterance in utterances}
        }
        table["words"] = np.fromiter((strings[u.words] for u in utterances), object)
        table["id"] = [utterance.id for utterance in utterances]
        table["speaker"] = speaker_numbers(utterances) if use_speakers else UNKNOWN
        return replace(data, table=table)
