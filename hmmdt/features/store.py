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

LOUD_DB = -25.0  # frames louder than this count towards the mean, so pauses do not move it
SUFFIXES = (".f32", ".times", ".levels")  # of the files for each field of Frames


def short_hash(content: bytes | memoryview) -> int:
    """64 bits that stand for these bytes."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


def _entry(width: int) -> np.dtype:
    return np.dtype(
        [
            ("start", "i8"),  # its first frame in the store
            ("frame_count", "i8"),
            ("loud_sum", "f4", (width,)),  # of the frames louder than LOUD_DB
            ("loud_count", "f4"),
            ("digest", "u8"),  # of its frames
            ("fingerprint", "u8"),  # of its sound: equal for copies of one recording
            ("seconds", "f4"),
            ("sample_rate", "f4"),
        ]
    )


@dataclass(frozen=True, eq=False)
class Index:
    """An entry for each utterance. One that could not be read has no frames, and a problem."""

    entries: Array
    problems: dict[int, Problem]


class MappedFrames(NamedTuple):
    """The name of some frames' files, which is all that a cluster's workers are sent."""

    stem: str
    width: int


@lru_cache(maxsize=64)
def _map(files: MappedFrames) -> Frames:
    paths = [Path(files.stem + suffix) for suffix in SUFFIXES]
    values, times, levels = (
        np.asarray(np.memmap(path, np.float32, "r")) if path.stat().st_size else np.empty(0, "f4")
        for path in paths
    )
    return Frames(values.reshape(-1, files.width), times, levels)


def open_frames(frames: Frames | MappedFrames) -> Frames:
    """As arrays, wherever they are."""
    return _map(frames) if isinstance(frames, MappedFrames) else frames


def close_files() -> None:
    """Unmap every store's files. Windows can neither delete nor replace a mapped one."""
    _map.cache_clear()


class Store(NamedTuple):
    """Frames end to end, and where each utterance's are."""

    frames: Frames | MappedFrames
    contents: Index

    @staticmethod
    def of(utterances: Sequence[Frames], digests: bool = True) -> "Store":
        """In memory. The entries say nothing yet of the sounds."""
        frames = Frames.join(utterances)
        counts = np.array([len(own.values) for own in utterances], np.int64)
        bounds = bounds_of(counts)
        entries = np.zeros(len(counts), _entry(frames.values.shape[1]))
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
    """The index of the parts' frames end to end, where their n-th utterance is numbers[n]."""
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
    """One store from several, whose n-th utterance in all becomes number numbers[n]."""
    frames, indexes = zip(*parts, strict=True)
    return Store(Frames.join(frames), _joined_index(indexes, numbers))


def join_on_disk(parts: Iterable[Store], numbers: Array, stem: Path) -> Store:
    """Like `join_in_memory`, holding one part at a time."""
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
    """What `join_on_disk` left, if all of it is there."""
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
