"""The cepstra of many utterances, in memory or in a mapped file that is never stale."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmmdt import archive, audio, limits
from hmmdt.arrays import Array, bounds_of, row_sums
from hmmdt.corpus.records import Recording, Utterance
from hmmdt.errors import InputError, Problem, refuse
from hmmdt.features.copies import ORIGINAL, Copy
from hmmdt.features.mfcc import CEPSTRA, COLUMNS, LEVEL, Clip, clip_of, mfcc
from hmmdt.files import replacing
from hmmdt.parallel import Workers
from hmmdt.settings import Features

VERSION = 1  # of what is computed and how it is stored
FOLDER = "features"  # in an output folder
CHUNK, BATCH_SAMPLES = 64, 400_000
SPEECH_DB = -25.0  # frames louder than this count towards the mean, so pauses do not move it
TOO_LONG = "is too long"


@dataclass(frozen=True)
class Index:
    """Per utterance. One that could not be read has no frames, and an entry in `problems`."""

    lengths: Array
    sums: Array  # of the cepstra of its loud frames, then their count
    digests: Array
    problems: dict[int, Problem] = field(default_factory=dict)

    @staticmethod
    def of(matrices: Sequence[Array], problems: dict[int, Problem]) -> "Index":
        lengths, rows = np.array([len(m) for m in matrices], np.int64), np.concatenate(matrices)
        loud = rows[:, LEVEL] > SPEECH_DB
        rows[:, CEPSTRA] = 1
        sums, edges = np.zeros((len(matrices), CEPSTRA + 1), "f4"), np.unique(bounds_of(lengths))
        sums[lengths > 0] = row_sums(rows * loud[:, None], edges)[:, : CEPSTRA + 1]
        digests = b"".join(hashlib.sha256(rows.data).digest()[:8] for rows in matrices)
        return Index(lengths, sums, np.frombuffer(digests, np.uint64), problems)

    @staticmethod
    def join(parts: Sequence["Index"]) -> "Index":
        starts = bounds_of([len(part.lengths) for part in parts])
        problems = {
            int(start) + number: problem
            for start, part in zip(starts, parts, strict=False)
            for number, problem in part.problems.items()
        }
        lengths, sums, digests = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("lengths", "sums", "digests")
        )
        return Index(lengths, sums, digests, problems)


# Rows in memory, or the name of their file, which is all that a cluster's workers are sent.
Rows = Array | str


@lru_cache(maxsize=64)
def _mapped(path: str) -> Array:
    if not os.path.getsize(path):
        return np.empty((0, COLUMNS), np.float32)
    return np.asarray(np.memmap(path, np.float32, "r")).reshape(-1, COLUMNS)


def open_rows(rows: Rows) -> Array:
    return _mapped(rows) if isinstance(rows, str) else rows


class Store(NamedTuple):
    rows: Rows
    contents: Index

    @staticmethod
    def of(matrices: Sequence[Array]) -> "Store":
        return Store(np.concatenate(matrices), Index.of(matrices, {}))


def _clip(recording: Recording, settings: Features, copy: Copy, longest: float) -> Clip:
    if (sound := audio.read(recording, longest)) is None:
        remedy = f"Cut it into utterances of at most {longest} s, with a `segments` file"
        raise refuse(recording.path, TOO_LONG, remedy)
    return clip_of(*copy.apply(*sound), settings)


def _extract(
    job: tuple[Features, Copy, float], recordings: Sequence[Recording]
) -> tuple[Array, Index]:
    matrices: list[Array] = []
    clips, problems = [], {}
    for number, recording in enumerate(recordings):
        try:
            clips.append(_clip(recording, *job))
        except InputError as error:
            clips.append(Clip(np.empty(0, np.float32)))
            problems[number] = error.problems[0]
        if number == len(recordings) - 1 or sum(len(c.samples) for c in clips) > BATCH_SAMPLES:
            matrices += mfcc(clips, job[0])
            clips = []
    return np.concatenate(matrices), Index.of(matrices, problems)


def _identity(recording: Recording) -> object:
    """Changes whenever the audio may have. A copy can keep a file's mtime, but not its ctime."""
    try:
        status = os.stat(recording.path)
    except OSError:
        return os.urandom(8).hex()  # a command's output, or a missing file
    return recording, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def extract(
    utterances: Sequence[Utterance],
    settings: Features,
    workers: Workers,
    *,
    copy: Copy = ORIGINAL,
    folder: Path | None = None,
    also_in: Iterable[Path] = (),
    longest: float = limits.UTTERANCE_SECONDS,
) -> Store:
    """Find the cepstra in `folder` or `also_in`, or make them: in `folder`, if one is given."""
    recordings = [utterance.recording for utterance in utterances]
    chunks = [recordings[start : start + CHUNK] for start in range(0, len(recordings), CHUNK)]
    places = [place.absolute() for place in (folder, *also_in) if place]
    if folder or any(place.is_dir() for place in places):
        files = [archive.digest([*map(_identity, chunk)]) for chunk in chunks]
        key = archive.digest(VERSION, settings, copy, files)
        for place in places:
            if (place / f"{key}.npz").exists() and (place / f"{key}.f32").exists():
                index = archive.load(place / f"{key}.npz", Index)
                if (place / f"{key}.f32").stat().st_size == index.lengths.sum() * COLUMNS * 4:
                    return Store(str(place / f"{key}.f32"), index)
    results = workers.map(_extract, (settings, copy, longest), chunks, "Features")
    if folder is None:
        matrices, indexes = zip(*results, strict=True)
        return Store(np.concatenate(matrices), Index.join(indexes))
    parts = []
    with replacing(places[0] / f"{key}.f32") as file:
        for rows, part in results:
            file.write(rows.data)
            parts.append(part)
    archive.save(places[0] / f"{key}.npz", index := Index.join(parts))
    return Store(str(places[0] / f"{key}.f32"), index)
