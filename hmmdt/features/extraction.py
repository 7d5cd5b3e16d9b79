"""Feature extraction: running a front end over a corpus, with a cache that is never stale."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hmmdt.corpus.audio import SpanReader, joined
from hmmdt.corpus.records import Recording
from hmmdt.corpus.samples import Sound
from hmmdt.features.choice import AnyFrontEnd
from hmmdt.features.external import External
from hmmdt.features.front_end import Frames, without_padding
from hmmdt.features.store import Store, find_on_disk, join_in_memory, join_on_disk, short_hash
from hmmdt.support import archive, limits
from hmmdt.support.errors import InputError, Problem
from hmmdt.support.source import source_digest
from hmmdt.support.workers import Workers

FOLDER = "features"  # the cache's subfolder in an output folder
CHUNK_UTTERANCES = 64  # utterances in one unit of parallel work
BATCH_SAMPLES = 400_000  # samples analysed in one call; their spectra should fit the CPU's cache
FINGERPRINT_PARTS = 16  # equal parts of a sound, whose peaks' positions make its fingerprint
HAS_CHANGE_TIMES = os.name != "nt"  # on Windows, st_ctime is when the file was made

_NO_SOUND = Sound(np.empty(0, np.float32), limits.LOWEST_RATE)


def fingerprint(sound: Sound) -> int:
    """Return a hash that is equal for copies of a recording, or 0 if the sound is too short.

    It hashes the length, and where the highest sample lies in each of several equal parts. So a
    copy may be in another format, at another level, or padded.
    """
    samples = without_padding(sound).samples
    part_size = len(samples) // FINGERPRINT_PARTS
    if not part_size:
        return 0
    parts = samples[: part_size * FINGERPRINT_PARTS].reshape(FINGERPRINT_PARTS, part_size)
    return short_hash(np.append(parts.argmax(axis=1), len(samples)).data)


def _file_identity(path: str) -> object:
    """Return a value that changes whenever the file may have changed.

    It includes the ctime, because a file that is copied over this one can keep its mtime.
    """
    try:
        if not HAS_CHANGE_TIMES:
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        status = os.stat(path)
    except (OSError, ValueError):
        return os.urandom(8).hex()  # a command's output or a missing file never matches the cache
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _chunks(recordings: Sequence[Recording], size: int) -> list[list[int]]:
    """Return the recordings' numbers, grouped into units of work of about `size`.

    The spans of one file stay together, in time order.
    """
    spans_of: dict[Recording, list[int]] = defaultdict(list)
    for number, recording in enumerate(recordings):
        spans_of[recording.whole].append(number)
    chunks: list[list[int]] = [[]]
    for numbers in spans_of.values():
        if len(chunks[-1]) >= size:
            chunks.append([])
        chunks[-1] += sorted(numbers, key=lambda number: recordings[number].start)
    return chunks


def _read_features(front_end: External, recordings: Sequence[Recording]) -> Store:
    """Return a store of features made elsewhere, with a problem for each unreadable recording."""
    frames, problems = [], {}
    for number, recording in enumerate(recordings):
        try:
            frames.append(front_end.read(recording))
        except InputError as error:
            problems[number] = error.problems[0]
            frames.append(Frames.none(front_end.width))
    store = Store.of(frames)
    entries = store.contents.entries
    entries["fingerprint"] = np.where(entries["frame_count"] > 0, entries["digest"], 0)
    entries["seconds"] = entries["frame_count"] * front_end.hop
    store.contents.problems.update(problems)
    return store


@dataclass(frozen=True)
class Extraction:
    """The job of turning recordings into frames, without segmenting them.

    A recording that is too long or cannot be read gets no frames, and a problem in the store's
    index. With `as_spectra`, the front end stops at its mel energies, which scenes are made of.
    """

    front_end: AnyFrontEnd
    as_spectra: bool = False

    def run(
        self,
        recordings: Sequence[Recording],
        workers: Workers,
        save_in: Path | None = None,
        look_in: Sequence[Path] = (),
    ) -> Store:
        """Return the recordings' frames, from a cache in one of the `look_in` folders if possible.

        Otherwise compute them, and keep them in the folder `save_in`, or in memory if it is None.
        """
        look_in = [folder for folder in look_in if folder.is_dir()]
        key = self._cache_key(recordings) if save_in or look_in else ""
        for folder in look_in:
            if store := find_on_disk(folder / key):
                return store
        chunks = _chunks(recordings, CHUNK_UTTERANCES)
        numbers = np.concatenate(chunks)
        work = [[recordings[number] for number in chunk] for chunk in chunks]
        parts = workers.for_python().map(self._analyse, work, "Features")
        if save_in is None:
            return join_in_memory(parts, numbers)
        return join_on_disk(parts, numbers, save_in / key)

    def _cache_key(self, recordings: Sequence[Recording]) -> str:
        """Return a hash of all that the frames depend on: the code, settings and files."""
        code = source_digest("corpus", "features", "kernels")
        files = [*map(_file_identity, dict.fromkeys(recording.path for recording in recordings))]
        return archive.digest(code, self.front_end.digest, self.as_spectra, recordings, files)

    def _read(self, recordings: Sequence[Recording]) -> Iterator[Sound | Problem]:
        """Yield each recording's sound, or the problem that kept it from being read."""
        spans_of: dict[Recording, list[Recording]] = defaultdict(list)
        for recording in recordings:
            spans_of[recording.whole].append(recording)
        for spans in spans_of.values():
            reader = SpanReader(spans)
            for span in spans:
                try:
                    yield joined(reader.blocks(span), limits.UTTERANCE_SECONDS, span.path)
                except InputError as error:
                    yield error.problems[0]

    def _analyse(self, recordings: Sequence[Recording]) -> Store:
        if isinstance(self.front_end, External):
            return _read_features(self.front_end, recordings)
        frames: list[Frames] = []
        analyse = self.front_end.spectra if self.as_spectra else self.front_end.analyse
        sound_fields: list[tuple[int, float, float]] = []
        problems, waiting, waiting_samples = {}, [], 0
        for number, sound in enumerate(self._read(recordings)):
            if isinstance(sound, Problem):
                problems[number] = sound
                sound = _NO_SOUND
            sound_fields.append((fingerprint(sound), sound.seconds, sound.sample_rate))
            waiting.append(sound)
            waiting_samples += len(sound.samples)
            if waiting_samples > BATCH_SAMPLES or number == len(recordings) - 1:
                frames += analyse(waiting)
                waiting, waiting_samples = [], 0
        store = Store.of(frames)
        store.contents.entries[["fingerprint", "seconds", "sample_rate"]] = sound_fields
        store.contents.problems.update(problems)
        return store
