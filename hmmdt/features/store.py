"""The frames of many utterances, in memory or in mapped files, with an index of them."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmmdt.features.front_end import Frames
from hmmdt.support import archive
from hmmdt.support.arrays import Array, bounds_of, row_sums
from hmmdt.support.errors import Problem
from hmmdt.support.files import replacing

LOUD_DB = -25.0  # only frames above this level count towards a mean, so pauses do not move it
SUFFIXES = (".f32", ".times", ".levels")  # one file for each field of Frames


def short_hash(content: bytes | memoryview) -> int:
    """Return a 64-bit hash of these bytes."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


def _entry_dtype(width: int) -> np.dtype:
    return np.dtype(
        [
            ("start", "i8"),  # the number of the utterance's first frame in the store
            ("frame_count", "i8"),
            ("loud_sum", "f4", (width,)),  # the sum of its frames louder than LOUD_DB
            ("loud_count", "f4"),  # the number of those frames
            ("digest", "u8"),  # a hash of its frames
            ("fingerprint", "u8"),  # a hash of its sound, equal for copies of one recording
            ("seconds", "f4"),
            ("sample_rate", "f4"),
        ]
    )


@dataclass(frozen=True, eq=False)
class Index:
    """A store's index, with an entry for each utterance.

    An utterance that could not be read has no frames, and `problems` gives the reason by its
    number.
    """

    entries: Array
    problems: dict[int, Problem]


class MappedFrames(NamedTuple):
    """A reference to frames in files, which is all that a cluster's workers need to be sent."""

    stem: str
    width: int


@lru_cache(maxsize=64)
def _mapped_frames(files: MappedFrames) -> Frames:
    paths = [Path(files.stem + suffix) for suffix in SUFFIXES]
    values, times, levels = (
        np.asarray(np.memmap(path, np.float32, "r")) if path.stat().st_size else np.empty(0, "f4")
        for path in paths
    )
    return Frames(values.reshape(-1, files.width), times, levels)


def open_frames(frames: Frames | MappedFrames) -> Frames:
    """Return the frames as arrays, mapping their files into memory if they are on disk."""
    return _mapped_frames(frames) if isinstance(frames, MappedFrames) else frames


def close_files() -> None:
    """Unmap every store's files. Windows can neither delete nor replace a mapped one."""
    _mapped_frames.cache_clear()


class Store(NamedTuple):
    """The frames of many utterances end to end, and the index that locates each utterance."""

    frames: Frames | MappedFrames
    contents: Index

    @staticmethod
    def of(utterances: Sequence[Frames], digests: bool = True) -> "Store":
        """Return a store in memory that holds these utterances' frames.

        The caller fills in each entry's `fingerprint`, `seconds` and `sample_rate`.
        """
        frames = Frames.join(utterances)
        counts = np.array([len(utterance.values) for utterance in utterances], np.int64)
        bounds = bounds_of(counts)
        entries = np.zeros(len(counts), _entry_dtype(frames.values.shape[1]))
        entries["start"] = bounds[:-1]
        entries["frame_count"] = counts
        loud = frames.levels > LOUD_DB
        entries["loud_sum"][counts > 0] = row_sums(frames.values * loud[:, None], np.unique(bounds))
        entries["loud_count"][counts > 0] = row_sums(loud, np.unique(bounds))
        if digests:
            entries["digest"] = [
                short_hash(np.ascontiguousarray(u.values).data) for u in utterances
            ]
        return Store(frames, Index(entries, {}))


def _joined_index(parts: Sequence[Index], numbers: Array) -> Index:
    """Return the index of the parts end to end, with their n-th utterance at place numbers[n]."""
    joined = np.concatenate([part.entries for part in parts])
    joined["start"] = bounds_of(joined["frame_count"])[:-1]
    firsts = bounds_of([len(part.entries) for part in parts])
    problems = {
        int(numbers[first + n]): problem
        for first, part in zip(firsts, parts, strict=False)
        for n, problem in part.problems.items()
    }
    return Index(joined[np.argsort(numbers)], dict(sorted(problems.items())))


def join_in_memory(parts: Iterable[Store], numbers: Array) -> Store:
    """Return the parts as one store, in which their n-th utterance overall is number numbers[n]."""
    frames, indexes = zip(*parts, strict=True)
    return Store(Frames.join(frames), _joined_index(indexes, numbers))


def join_on_disk(parts: Iterable[Store], numbers: Array, stem: Path) -> Store:
    """Write the parts to files named after `stem`, and return them as one mapped store.

    Utterances are numbered as in `join_in_memory`. Only one part's frames are held at a time.
    """
    indexes = []
    close_files()
    with ExitStack() as stack:
        files = [stack.enter_context(replacing(stem.with_suffix(suffix))) for suffix in SUFFIXES]
        for frames, index in parts:
            for file, array in zip(files, open_frames(frames), strict=True):
                file.write(array.data)
            indexes.append(index)
    index = _joined_index(indexes, numbers)
    archive.save(stem.with_suffix(".npz"), index)
    return Store(MappedFrames(str(stem), index.entries["loud_sum"].shape[1]), index)


def find_on_disk(stem: Path) -> Store | None:
    """Return the store that `join_on_disk` wrote at `stem`, or None if it is not all there."""
    index = archive.load_cached(stem.with_suffix(".npz"), Index)
    if index is None:
        return None
    width = index.entries["loud_sum"].shape[1]
    frame_count = index.entries["frame_count"].sum()
    for suffix, columns in zip(SUFFIXES, (width, 1, 1), strict=True):
        path = stem.with_suffix(suffix)
        if not path.exists() or path.stat().st_size != 4 * columns * frame_count:
            return None
    return Store(MappedFrames(str(stem), width), index)
