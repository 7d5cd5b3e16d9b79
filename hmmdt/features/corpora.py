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
from hmmdt.features.cepstra import HOP
from hmmdt.features.choice import AnyFrontEnd, choose_front_end
from hmmdt.features.dataset import Dataset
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
        The corpus of each part, by the part's name. The first one sets the default sample rate.
    out
        The folder in which features are cached. With None, they are held in memory.
    redo
        Whether to ignore features that are already cached.
    """

    def __init__(
        self, parts: Mapping[str, Corpus], out: Path | None, workers: Workers, redo: bool = False
    ) -> None:
        self.parts = parts
        self.workers = workers
        self._save_in = out.absolute() / extraction.FOLDER if out else None
        folders = [] if redo else [out, *(corpus.folder for corpus in parts.values())]
        self._look_in = [folder.absolute() / extraction.FOLDER for folder in folders if folder]
        self._stores: dict[tuple[str, str, bool], Store] = {}
        self._front_ends: dict[Features, AnyFrontEnd] = {}
        # Each utterance's number among those of all the parts, end to end.
        everything = [utterance for corpus in parts.values() for utterance in corpus.utterances]
        self._numbers = {everything[n]: n for n in reversed(range(len(everything)))}
        self._bounds = bounds_of([len(corpus.utterances) for corpus in parts.values()])

    def without_workers(self) -> "Corpora":
        """Return a copy that shares these caches, but works only in the calling thread."""
        other = copy(self)
        other.workers = Workers()
        return other

    def front_end(self, settings: Features) -> AnyFrontEnd:
        """Return the front end for these settings, chosen from the first part's recordings."""
        if settings not in self._front_ends:
            first = next(iter(self.parts.values()))
            self._front_ends[settings] = choose_front_end(
                settings, [u.recording for u in first.utterances]
            )
        return self._front_ends[settings]

    def store(self, part: str, front_end: AnyFrontEnd, as_spectra: bool = False) -> Store:
        """Return the frames of one part, or its mel energies. The background needs only those."""
        as_spectra = as_spectra or part == "background"
        key = part, front_end.digest, as_spectra
        if key not in self._stores:
            recordings = [utterance.recording for utterance in self.parts[part].utterances]
            job = extraction.Extraction(front_end, as_spectra)
            self._stores[key] = job.run(recordings, self.workers, self._save_in, self._look_in)
        return self._stores[key]

    def cache_keys(self) -> list[str]:
        """Return the names, without suffixes, of the cached feature files that have been used."""
        frames = [store.frames for store in self._stores.values()]
        return [Path(stored.stem).name for stored in frames if isinstance(stored, MappedFrames)]

    def _all_fingerprints(self, front_end: AnyFrontEnd) -> Array:
        return np.concatenate([
            self.store(part, front_end).contents.entries["fingerprint"]
            for part, corpus in self.parts.items()
            if corpus.utterances
        ])  # fmt: skip

    def fingerprints(self, front_end: AnyFrontEnd) -> Fingerprint:
        """Return a function of an utterance that is equal for copies of one recording.

        An utterance with no sound is its own fingerprint, so it counts as a copy of no other.
        """
        fingerprints = self._all_fingerprints(front_end)
        return lambda utterance: int(fingerprints[self._numbers[utterance]]) or utterance

    def distinct_fingerprints(
        self, utterances: Sequence[Utterance], front_end: AnyFrontEnd
    ) -> Array:
        """Return the fingerprints of these utterances' recordings, sorted and without repeats."""
        return np.unique(self._all_fingerprints(front_end)[self._numbers_of(utterances)])

    def _numbers_of(self, utterances: Sequence[Utterance]) -> Array:
        return np.fromiter((self._numbers[utterance] for utterance in utterances), int)

    def digest(self, front_end: AnyFrontEnd) -> str:
        """Return a hash of every part's ids, transcripts, speakers and frames."""
        return archive.digest(
            [
                [(u.id, u.words, u.speaker, u.is_phrase) for u in corpus.utterances]
                for corpus in self.parts.values()
            ],
            [self.store(part, front_end).contents.entries["digest"] for part in self.parts],
        )

    def size(self, part: str, front_end: AnyFrontEnd) -> dict[str, float]:
        """Return how many utterances, speakers, distinct words and seconds a part holds."""
        utterances = self.parts[part].utterances
        frames = self.store(part, front_end).contents.entries["frame_count"].sum()
        hop = HOP if part == "background" else front_end.hop
        return {
            "utterances": len(utterances),
            "speakers": len({u.speaker for u in utterances if u.speaker}),
            "words": len({canonical(word) for u in utterances for word in u.words or ()}),
            "seconds": round(float(frames) * hop, 1),
        }

    def dataset(
        self,
        utterances: Sequence[Utterance],
        front_end: AnyFrontEnd,
        vocabulary: Sequence[str],
        use_speakers: bool = True,
        as_spectra: bool = False,
    ) -> Dataset:
        """Return a dataset of these utterances, which may come from any of the parts.

        Words become their numbers in `vocabulary`, or UNKNOWN. Without `use_speakers`, every
        speaker is UNKNOWN.
        """
        numbers = self._numbers_of(utterances)
        part_numbers = np.searchsorted(self._bounds, numbers, "right") - 1
        used_parts, place_in_used = np.unique(part_numbers, return_inverse=True)
        names = list(self.parts)
        part_datasets = [
            Dataset.of(self.store(names[n], front_end, as_spectra)) for n in used_parts
        ]
        first_rows = bounds_of([len(part) for part in part_datasets])
        data = Dataset.join(part_datasets)
        numbers_in_part = numbers - self._bounds[part_numbers]
        rows = first_rows[place_in_used] + numbers_in_part
        table = data.table[rows]
        word_numbers = numbering(vocabulary)
        strings = {
            words: tuple(word_numbers.get(canonical(word), UNKNOWN) for word in words or ())
            for words in {utterance.words for utterance in utterances}
        }
        table["words"] = np.fromiter((strings[u.words] for u in utterances), object)
        table["id"] = [utterance.id for utterance in utterances]
        table["speaker"] = speaker_numbers(utterances) if use_speakers else UNKNOWN
        return replace(data, table=table)
