"""An experiment's recordings: analysed once, and served as the datasets that each system needs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmmdt.corpus import audio
from hmmdt.corpus.records import UNKNOWN, Corpus, Utterance, speaker_numbers
from hmmdt.corpus.words import canonical, numbering
from hmmdt.features import extraction
from hmmdt.features.augmentation import UNALTERED, Augmentation
from hmmdt.features.cepstra import Cepstra
from hmmdt.features.dataset import Dataset
from hmmdt.features.front_end import FrontEnd
from hmmdt.features.store import MappedFrames, Store
from hmmdt.settings import Features
from hmmdt.support import archive
from hmmdt.support.arrays import bounds_of
from hmmdt.support.errors import InputError
from hmmdt.support.workers import Workers

RATE_SAMPLE = 31  # recordings, whose median rate stands for all
WIDEBAND, HIGHEST_OWN_RATE = 16000, 20000  # Hz; speech needs no more, so studio rates get the first


class _Place(NamedTuple):
    part: str
    number: int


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
        self._save_in = out / extraction.FOLDER if out else None
        folders = [] if redo else [out, *(corpus.folder for corpus in parts.values())]
        self._look_in = [folder / extraction.FOLDER for folder in folders if folder]
        self._stores: dict[tuple[str, FrontEnd, Augmentation], Store] = {}
        self._places = {
            utterance: _Place(part, number)
            for part, corpus in reversed(list(parts.items()))
            for number, utterance in enumerate(corpus.utterances)
        }

    @cached_property
    def _own_rate(self) -> int:
        utterances = next(iter(self.parts.values())).utterances
        rates = []
        for utterance in utterances[:: len(utterances) // RATE_SAMPLE + 1]:
            try:
                rates.append(next(audio.read_blocks(utterance.recording.whole)).sample_rate)
            except InputError:
                continue  # reported when the features are made
        median = sorted(rates)[(len(rates) - 1) // 2] if rates else WIDEBAND
        return int(median) if median <= HIGHEST_OWN_RATE else WIDEBAND

    def front_end(self, settings: Features) -> Cepstra:
        """The one that these settings describe, for these recordings."""
        rate = settings.rate or self._own_rate
        return Cepstra(rate, settings.bands, settings.power, settings.floor_db, settings.energy)

    def store(
        self, part: str, front_end: FrontEnd, augmentation: Augmentation = UNALTERED
    ) -> Store:
        """The frames of one part."""
        key = part, front_end, augmentation
        if key not in self._stores:
            recordings = [utterance.recording for utterance in self.parts[part].utterances]
            job = extraction.Extraction(front_end, augmentation)
            self._stores[key] = job.run(recordings, self.workers, self._save_in, self._look_in)
        return self._stores[key]

    def cache_keys(self) -> list[str]:
        """The names of the feature files that have been used."""
        frames = [store.frames for store in self._stores.values()]
        return [Path(own.stem).name for own in frames if isinstance(own, MappedFrames)]

    def fingerprint(self, front_end: FrontEnd, utterance: Utterance) -> Hashable:
        """Equal for copies of one recording. One with no sound is a copy of nothing."""
        part, number = self._places[utterance]
        return int(self.store(part, front_end).contents.entries["fingerprint"][number]) or utterance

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
        augmentation: Augmentation = UNALTERED,
    ) -> Dataset:
        """These utterances, from any parts, with their words as numbers."""
        places = [self._places[utterance] for utterance in utterances]
        parts = list(dict.fromkeys(place.part for place in places))
        wholes = [Dataset.of(self.store(part, front_end, augmentation)) for part in parts]
        firsts = dict(zip(parts, bounds_of([len(whole) for whole in wholes]), strict=False))
        data = Dataset.join(wholes)
        table = data.table[[firsts[part] + number for part, number in places]]
        numbers = numbering(vocabulary)
        table["words"] = np.fromiter(
            (tuple(numbers.get(canonical(w), UNKNOWN) for w in u.words or ()) for u in utterances),
            object,
        )
        table["id"] = [utterance.id for utterance in utterances]
        table["speaker"] = speaker_numbers(utterances) if use_speakers else UNKNOWN
        return replace(data, table=table)
