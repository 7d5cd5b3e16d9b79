"""A set of utterances as training and decoding see it: cheap to slice, and to send to a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmdt.arrays import Array, bounds_of
from hmmdt.features.store import Rows, Store, open_rows
from hmmdt.features.view import View
from hmmdt.kernels.lanes import LANES
from hmmdt.kernels.signal import project

CHUNKS = 16  # enough to keep the workers busy
SMALLEST_CHUNK, LARGEST_CHUNK = 2_000, 32_000  # frames
BATCH_FRAMES, BATCH_CELLS = 4_000, 1_500_000  # a batch's scores should stay in the cache

UNKNOWN = -1  # as a speaker, or as a word


class Batch(NamedTuple):
    frames: Array  # a column for each frame, then padding
    bounds: Array


def _for_kernel(matrices: Array) -> Array:
    """With zero rows up to a multiple of four."""
    padding = [(0, 0)] * (matrices.ndim - 2) + [(0, -matrices.shape[-2] % 4), (0, 0)]
    return np.ascontiguousarray(np.pad(matrices, padding), np.float32)


@dataclass(frozen=True, eq=False)
class Dataset:
    stores: tuple[Rows, ...]
    table: Array  # a record for each utterance
    matrix: Array | None = None
    dims: int = 0
    transforms: Array | None = None  # by speaker, and last the identity for unknown speakers

    @staticmethod
    def of(
        store: Store,
        ids: Sequence[str],
        speakers: Sequence[int] | Array,
        transcripts: Sequence[tuple[int, ...]] | None = None,
    ) -> "Dataset":
        index, width = store.contents, store.contents.sums.shape[1] - 1
        columns = [("store", "i4"), ("speaker", "i4"), ("start", "i8"), ("length", "i8")]
        objects = [("id", "O"), ("words", "O"), ("digest", "u8")]
        vectors = [("sums", "f4", (width + 1,)), ("mean", "f4", (width,))]
        table = np.zeros(len(ids), columns + objects + vectors)
        table["start"], table["length"] = bounds_of(index.lengths)[:-1], index.lengths
        table["id"], table["speaker"] = ids, speakers
        table["sums"], table["digest"] = index.sums, index.digests
        table["words"] = np.fromiter(transcripts or [()] * len(ids), object)
        return Dataset((store.rows,), table)

    @staticmethod
    def join(parts: Sequence["Dataset"]) -> "Dataset":
        """The parts share no speakers."""
        if len(parts) == 1:
            return parts[0]
        tables, stores, speakers = [part.table.copy() for part in parts], 0, 0
        for table, part in zip(tables, parts, strict=True):
            table["store"] += stores
            table["speaker"][table["speaker"] != UNKNOWN] += speakers
            stores += len(part.stores)
            speakers = max(speakers, table["speaker"].max(initial=-1) + 1)
        return Dataset(sum((part.stores for part in parts), ()), np.concatenate(tables))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, chosen: Array | slice) -> "Dataset":
        if isinstance(chosen, np.ndarray) and chosen.dtype == bool and chosen.all():
            return self  # spares a copy of what may be a large table
        return replace(self, table=self.table[chosen])

    @property
    def ids(self) -> list[str]:
        return self.table["id"].tolist()

    @property
    def lengths(self) -> Array:
        return self.table["length"]

    @property
    def speakers(self) -> Array:
        return self.table["speaker"]

    @property
    def transcripts(self) -> list[tuple[int, ...]]:
        return self.table["words"].tolist()

    def identity(self) -> object:
        """All that training depends on, for `archive.digest`."""
        return self.ids, self.transcripts, self.speakers, self.table["digest"]

    def with_column(self, name: str, values: Array) -> "Dataset":
        table = self.table.copy()
        table[name] = values
        return replace(self, table=table)

    def viewed(self, view: View) -> "Dataset":
        """Fixes each speaker's mean from the utterances that are now in the set."""
        centred = self.with_column("mean", view.means(self.table["sums"], self.speakers))
        matrix = _for_kernel(np.pad(view.matrix, [(0, 0), (0, 1)]))
        return Dataset(self.stores, centred.table, matrix, view.dims)

    def adapted(self, transforms: Array | None) -> "Dataset":
        """With an affine transform, [A | b], for each speaker."""
        if transforms is not None:
            transforms = _for_kernel(np.concatenate([transforms, [np.eye(*transforms.shape[1:])]]))
        return replace(self, transforms=transforms)

    def split(self, frames: int) -> list["Dataset"]:
        """Consecutive parts of about this many frames."""
        part = bounds_of(self.lengths)[:-1] // frames
        edges = [*np.flatnonzero(np.diff(part, prepend=-1)), len(self)]
        return [self[start:end] for start, end in pairwise(edges)]

    def chunks(self) -> list["Dataset"]:
        """The units of parallel work."""
        return self.split(
            int(np.clip(self.lengths.sum() // CHUNKS + 1, SMALLEST_CHUNK, LARGEST_CHUNK))
        )

    def batches(self, states: int) -> Iterator[tuple["Dataset", Batch]]:
        """The units of search, for a model with this many states."""
        for part in self.split(min(BATCH_FRAMES, BATCH_CELLS // states + 1)):
            yield part, part.batch()

    def rows(self) -> Array:
        """The stored rows of these utterances, end to end."""
        stores = [open_rows(rows) for rows in self.stores]
        places = self.table[["store", "start", "length"]].tolist()
        return np.concatenate([stores[s][start : start + length] for s, start, length in places])

    def batch(self) -> Batch:
        assert self.matrix is not None, "call viewed() first"
        bounds = bounds_of(self.lengths)
        # An odd number of cache lines in a row keeps the rows from competing for cache sets.
        frames = np.empty((len(self.matrix), ((bounds[-1] // LANES + 2) | 1) * LANES), np.float32)
        transforms = np.empty((0, 0, 0), np.float32)
        if self.transforms is not None:
            transforms = self.transforms[self.speakers]
        project(self.rows(), bounds, self.table["mean"].copy(), self.matrix, transforms, frames)
        frames[:, bounds[-1] :] = 0
        return Batch(frames[: self.dims], bounds)
