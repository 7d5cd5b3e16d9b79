"""A set of utterances as training and decoding see it: cheap to slice, and to send to a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmdt.corpus.records import UNKNOWN
from hmmdt.features.front_end import Frames
from hmmdt.features.projection import Projection
from hmmdt.features.store import MappedFrames, Store, open_frames
from hmmdt.kernels.lanes import LANES
from hmmdt.kernels.signal import project
from hmmdt.support.arrays import Array, bounds_of, ranges, row_numbers

# A batch's scores should stay in the processor's cache.
BATCH_FRAMES, BATCH_CELLS = 4_000, 3_000_000


class Chunking(NamedTuple):
    """A rule for cutting data into about `chunks` chunks, within bounds on the frames of each."""

    chunks: int
    fewest_frames: int
    most_frames: int

    def frames(self, data: "Dataset") -> int:
        """How many frames a chunk of this data gets."""
        even_share = int(data.frame_counts.sum()) // self.chunks + 1
        return min(max(even_share, self.fewest_frames), self.most_frames)


# Enough chunks to keep the workers busy, each large enough to be worth sending.
PARALLEL_WORK = Chunking(chunks=16, fewest_frames=2_000, most_frames=32_000)


class Batch(NamedTuple):
    """The feature vectors of some utterances, laid out for the kernels.

    Attributes
    ----------
    columns : (dimensions, frames + padding)
    bounds : (utterances + 1,)
        Where each utterance's frames start.
    """

    columns: Array
    bounds: Array

    @property
    def vectors(self) -> Array:
        """The same as a plain (frames, dimensions) array."""
        return self.columns[:, : self.bounds[-1]].T

    @property
    def frame_counts(self) -> Array:
        """Of each utterance."""
        return np.diff(self.bounds)

    def times_of(self, chosen: Array) -> Array:
        """The frames of the chosen utterances."""
        return ranges(self.bounds[:-1][chosen], self.frame_counts[chosen])

    def at(self, times: Array, frame_counts: Array) -> "Batch":
        """These frames, as utterances of these lengths."""
        padded_times = np.append(times, np.zeros(LANES, int))
        return Batch(self.columns.take(padded_times, axis=1), bounds_of(frame_counts))

    def subset(self, chosen: Array) -> "Batch":
        """A batch of the chosen utterances."""
        return self.at(self.times_of(chosen), self.frame_counts[chosen])


def _for_kernel(matrices: Array) -> Array:
    """With zero rows up to a multiple of four."""
    *others, rows, columns = matrices.shape
    padded = np.zeros((*others, rows + -rows % 4, columns), np.float32)
    padded[..., :rows, :] = matrices
    return padded


@dataclass(frozen=True, eq=False)
class Dataset:
    """Utterances, with all that turns their stored frames into feature vectors.

    Attributes
    ----------
    stores
        Where the frames are.
    table : (utterances,)
        Each one's entry from its store's index, and its `store`, `id`, `speaker`, `words` and
        the `mean` to subtract.
    matrix, dims
        The projection, as the kernel takes it, and the size of its result.
    transforms : (speakers + 1, dimensions, dimensions + 1)
        Each speaker's fMLLR transform, and last the identity, for UNKNOWN.
    shifts : (utterances, dimensions)
        Added last, to every vector of each utterance.
    """

    stores: tuple[Frames | MappedFrames, ...]
    table: Array
    matrix: Array | None = None
    dims: int = 0
    transforms: Array | None = None
    shifts: Array | None = None

    @staticmethod
    def of(
        store: Store,
        ids: Sequence[str] | None = None,
        speakers: Sequence[int] | None = None,
        transcripts: Sequence[tuple[int, ...]] | None = None,
    ) -> "Dataset":
        """All of a store. By default its utterances have no ids, speakers or words."""
        entries = store.contents.entries
        own = [("store", "i4"), ("id", "O"), ("speaker", "i4"), ("words", "O")]
        table = np.zeros(
            len(entries), [*entries.dtype.descr, *own, ("mean", entries.dtype["loud_sum"])]
        )
        table[list(entries.dtype.names or ())] = entries
        table["id"] = "" if ids is None else ids
        table["speaker"] = UNKNOWN if speakers is None else speakers
        table["words"] = np.fromiter(transcripts or [()] * len(entries), object)
        return Dataset((store.frames,), table)

    @staticmethod
    def of_vectors(
        sequences: Sequence[Array],
        transcripts: Sequence[tuple[int, ...]] | None = None,
        speakers: Sequence[int] | None = None,
    ) -> "Dataset":
        """These very (frames, dimensions) arrays, with no front end and no projection."""
        values = np.concatenate(sequences, dtype=np.float32)
        times, quiet = np.zeros(len(values), "f4"), np.full(len(values), -np.inf, "f4")
        frames = Frames(values, times, quiet)  # with no loud frames, no mean is removed
        bounds = bounds_of([len(sequence) for sequence in sequences])
        store = Store.of([frames.at(slice(*own)) for own in pairwise(bounds)])
        dims = values.shape[1]
        identity = Projection(np.zeros(dims), np.eye(dims, dtype=np.float32))
        return Dataset.of(store, None, speakers, transcripts).projected(identity)

    @staticmethod
    def join(parts: Sequence["Dataset"]) -> "Dataset":
        """The parts one after another. Their speakers count as different people."""
        if len(parts) == 1:
            return parts[0]
        tables, stores, speaker_count = [], (), 0
        for part in parts:
            table = part.table.copy()
            table["store"] += len(stores)
            table["speaker"][table["speaker"] != UNKNOWN] += speaker_count
            tables.append(table)
            stores += part.stores  # type: ignore[assignment]
            speaker_count = max(speaker_count, table["speaker"].max(initial=-1) + 1)
        return Dataset(stores, np.concatenate(tables))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, chosen: Array | slice) -> "Dataset":
        if isinstance(chosen, np.ndarray) and chosen.dtype == bool and chosen.all():
            return self  # spares a copy of what may be a large table
        return replace(self, table=self.table[chosen])

    @property
    def ids(self) -> list[str]:
        """Of each utterance."""
        return self.table["id"].tolist()

    @property
    def frame_counts(self) -> Array:
        """Of each utterance."""
        return self.table["frame_count"]

    @property
    def speakers(self) -> Array:
        """Each utterance's speaker, as a number or UNKNOWN."""
        return self.table["speaker"]

    @property
    def transcripts(self) -> list[tuple[int, ...]]:
        """Each utterance's words, as numbers. One that the model lacks is UNKNOWN."""
        return self.table["words"].tolist()

    @property
    def in_vocabulary(self) -> Array:
        """Whether each utterance has only words that the model knows."""
        return np.array([UNKNOWN not in words for words in self.transcripts], bool)

    @property
    def has_words(self) -> Array:
        """Whether each utterance has any. One with none is an example of silence or background."""
        return self.table["words"].astype(bool)

    @property
    def overall_mean(self) -> Array:
        """Of all the loud frames, of shape (width,)."""
        total = self.table["loud_sum"].sum(axis=0, dtype=np.float64)
        return total / max(self.table["loud_count"].sum(dtype=np.float64), 1)

    def identity(self) -> object:
        """All that training depends on, for `archive.digest`."""
        return self.ids, self.transcripts, self.speakers, self.table["digest"]

    def sample(self, most: int) -> "Dataset":
        """At most this many utterances, evenly spaced."""
        return self[:: len(self) // most + 1]

    def without_speakers(self) -> "Dataset":
        """As lone files, not yet projected."""
        table = self.table.copy()
        table["speaker"] = UNKNOWN
        return Dataset(self.stores, table)

    def projected(self, projection: Projection, speaker_means: Array | None = None) -> "Dataset":
        """Fixes each speaker's mean: as given, or from the utterances that are now in the set."""
        table = self.table.copy()
        table["mean"] = projection.means(table["loud_sum"], table["loud_count"], self.speakers)
        if speaker_means is not None:
            known = self.speakers != UNKNOWN
            table["mean"][known] = speaker_means[self.speakers[known]]
        with_offset = np.column_stack([projection.matrix, np.zeros(projection.dims)])
        return Dataset(self.stores, table, _for_kernel(with_offset), projection.dims)

    def adapted(self, transforms: Array | None) -> "Dataset":
        """With an affine transform, [A | b], for each speaker, or with none."""
        if transforms is not None:
            identity = np.eye(*transforms.shape[1:])
            transforms = _for_kernel(np.concatenate([transforms, [identity]]))
        return replace(self, transforms=transforms)

    def transformed(self, square: Array) -> "Dataset":
        """With its projection multiplied by this matrix."""
        assert self.matrix is not None and self.transforms is None
        return replace(self, matrix=_for_kernel(square @ self.matrix[: self.dims]))

    def shifted(self, shifts: Array) -> "Dataset":
        """With these `shifts`. It serves for one batch, and is not to be sliced."""
        return replace(self, shifts=shifts.astype(np.float32))

    def split(self, frames: int) -> list["Dataset"]:
        """Consecutive parts of about this many frames."""
        part_numbers = bounds_of(self.frame_counts)[:-1] // frames
        edges = [*np.flatnonzero(np.diff(part_numbers, prepend=-1)), len(self)]
        return [self[start:end] for start, end in pairwise(edges)]

    def chunks(self) -> list["Dataset"]:
        """The units of parallel work."""
        return self.split(PARALLEL_WORK.frames(self))

    def batches(self, state_count: int = 1) -> Iterator[tuple["Dataset", Batch]]:
        """The units of search: a few utterances, and their vectors.

        Give the `state_count` if the scores have a column for every state. Alignment's do not.
        """
        for part in self.split(min(BATCH_FRAMES, BATCH_CELLS // state_count + 1)):
            yield part, part.batch()

    def stored(self, field: str) -> Array:
        """One field of the front end's `Frames`, for these utterances end to end."""
        arrays = [getattr(open_frames(frames), field) for frames in self.stores]
        places = self.table[["store", "start", "frame_count"]].tolist()
        return np.concatenate([arrays[n][start : start + count] for n, start, count in places])

    def spliced(self, reach: int, times: Array) -> Array:
        """What a projection multiplies at these times: (times, (2 * reach + 1) * width)."""
        centred = self.stored("values") - self.table["mean"].repeat(self.frame_counts, axis=0)
        bounds = bounds_of(self.frame_counts)
        utterances = row_numbers(self.frame_counts)[times, None]
        neighbours = times[:, None] + np.arange(-reach, reach + 1)
        neighbours = neighbours.clip(bounds[utterances], bounds[utterances + 1] - 1)
        size = neighbours.shape[1] * centred.shape[1]
        return centred.take(neighbours, axis=0).reshape(len(times), size)

    def batch(self) -> Batch:
        """The feature vectors of all these utterances."""
        assert self.matrix is not None, "call projected() first"
        bounds = bounds_of(self.frame_counts)
        # An odd number of cache lines in a row keeps the rows from competing for cache sets.
        cache_lines = (bounds[-1] // LANES + 2) | 1
        columns = np.empty((len(self.matrix), cache_lines * LANES), np.float32)
        transforms = np.empty((0, 0, 0), np.float32)
        if self.transforms is not None:
            transforms = self.transforms[self.speakers]
        means = self.table["mean"].copy()
        project(self.stored("values"), bounds, means, self.matrix, transforms, columns)
        columns[:, bounds[-1] :] = 0
        if self.shifts is not None:
            columns[: self.dims, : bounds[-1]] += self.shifts.T.repeat(self.frame_counts, axis=1)
        return Batch(columns[: self.dims], bounds)
