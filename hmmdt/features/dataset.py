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

# A batch's size in frames, and in frames times states. Its scores should fit the processor's cache.
BATCH_FRAMES, BATCH_CELLS = 4_000, 3_000_000


class Chunking(NamedTuple):
    """A rule for cutting data into about `chunks` chunks, within bounds on the frames of each."""

    chunks: int
    fewest_frames: int
    most_frames: int

    def frames(self, data: "Dataset") -> int:
        """Return the number of frames that each chunk of this data should have."""
        even_share = int(data.frame_counts.sum()) // self.chunks + 1
        return min(max(even_share, self.fewest_frames), self.most_frames)


# Enough chunks to keep the workers busy, each large enough to be worth sending.
PARALLEL_WORK = Chunking(chunks=16, fewest_frames=2_000, most_frames=32_000)


class Batch(NamedTuple):
    """The feature vectors of some utterances, laid out for the kernels.

    Attributes
    ----------
    columns : (dimensions, frames + padding)
        The feature vectors, one in each column.
    bounds : (utterances + 1,)
        The column at which each utterance starts, and last the total number of frames.
    """

    columns: Array
    bounds: Array

    @property
    def vectors(self) -> Array:
        """The feature vectors as a (frames, dimensions) array, without the padding."""
        return self.columns[:, : self.bounds[-1]].T

    @property
    def frame_counts(self) -> Array:
        """The number of frames in each utterance."""
        return np.diff(self.bounds)

    def frames_of(self, chosen: Array) -> Array:
        """Return the column numbers of all the frames of the chosen utterances."""
        return ranges(self.bounds[:-1][chosen], self.frame_counts[chosen])

    def at(self, times: Array, frame_counts: Array) -> "Batch":
        """Return a batch of the frames at `times`, divided into utterances of these lengths."""
        padded_times = np.append(times, np.zeros(LANES, int))
        return Batch(self.columns.take(padded_times, axis=1), bounds_of(frame_counts))

    def subset(self, chosen: Array) -> "Batch":
        """Return a batch of the chosen utterances."""
        return self.at(self.frames_of(chosen), self.frame_counts[chosen])


def _for_kernel(matrices: Array) -> Array:
    """Return the matrices in float32, padded with rows of zeros to a multiple of four rows."""
    *leading_shape, rows, columns = matrices.shape
    padded = np.zeros((*leading_shape, rows + -rows % 4, columns), np.float32)
    padded[..., :rows, :] = matrices
    return padded


@dataclass(frozen=True, eq=False)
class Dataset:
    """Utterances, with all that turns their stored frames into feature vectors.

    Attributes
    ----------
    stores
        The stored frames, in memory or in mapped files.
    table : (utterances,)
        Each utterance's entry from its store's index, and its `store`, `id`, `speaker` and `words`.
    means : (utterances, width)
        The mean to subtract from each utterance's frames, once the set has been projected.
    matrix, dims
        The projection matrix, padded for the kernel, and the dimensions of the projected vectors.
    transforms : (speakers + 1, dimensions, dimensions + 1)
        Each speaker's fMLLR transform, and last the identity, for UNKNOWN.
    shifts : (utterances, dimensions)
        An offset for each utterance, which is added to its vectors after all other steps.
    """

    stores: tuple[Frames | MappedFrames, ...]
    table: Array
    means: Array | None = None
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
        """Return a dataset of a whole store. By default it has no ids, speakers or words."""
        entries = store.contents.entries
        label_fields = [("store", "i4"), ("id", "O"), ("speaker", "i4"), ("words", "O")]
        table = np.zeros(len(entries), [*entries.dtype.descr, *label_fields])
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
        """Return a dataset whose vectors are these (frames, dimensions) arrays, unchanged."""
        values = np.concatenate(sequences, dtype=np.float32)
        times, quiet = np.zeros(len(values), "f4"), np.full(len(values), -np.inf, "f4")
        frames = Frames(values, times, quiet)  # with no loud frames, no mean is removed
        bounds = bounds_of([len(sequence) for sequence in sequences])
        store = Store.of([frames.at(slice(start, end)) for start, end in pairwise(bounds)])
        dims = values.shape[1]
        identity = Projection(np.zeros(dims), np.eye(dims, dtype=np.float32))
        return Dataset.of(store, None, speakers, transcripts).projected(identity)

    @staticmethod
    def join(parts: Sequence["Dataset"]) -> "Dataset":
        """Return the datasets end to end. Speakers of different parts count as different people.

        The result of joining several parts is not yet projected.
        """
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
        means = None if self.means is None else self.means[chosen]
        return replace(self, table=self.table[chosen], means=means)

    @property
    def ids(self) -> list[str]:
        """The id of each utterance."""
        return self.table["id"].tolist()

    @property
    def frame_counts(self) -> Array:
        """The number of frames in each utterance."""
        return self.table["frame_count"]

    @property
    def speakers(self) -> Array:
        """Each utterance's speaker, as a number or UNKNOWN."""
        return self.table["speaker"]

    @property
    def transcripts(self) -> list[tuple[int, ...]]:
        """Each utterance's words, as numbers. A word that the model lacks is UNKNOWN."""
        return self.table["words"].tolist()

    @property
    def in_vocabulary(self) -> Array:
        """A mask of the utterances that have only words that the model knows."""
        return np.array([UNKNOWN not in words for words in self.transcripts], bool)

    @property
    def has_words(self) -> Array:
        """A mask of the utterances with words. The rest are examples of silence or background."""
        return self.table["words"].astype(bool)

    @property
    def overall_mean(self) -> Array:
        """The mean of all the loud frames, of shape (width,)."""
        total = self.table["loud_sum"].sum(axis=0, dtype=np.float64)
        return total / max(self.table["loud_count"].sum(dtype=np.float64), 1)

    def identity(self) -> object:
        """Return everything in the data that training depends on, for `archive.digest` to hash."""
        return self.ids, self.transcripts, self.speakers, self.table["digest"]

    def sample(self, most: int) -> "Dataset":
        """Return at most `most` of the utterances, evenly spaced."""
        return self[:: len(self) // most + 1]

    def without_speakers(self) -> "Dataset":
        """Return the same utterances without speaker ids, and not yet projected."""
        table = self.table.copy()
        table["speaker"] = UNKNOWN
        return Dataset(self.stores, table)

    def projected(self, projection: Projection, speaker_means: Array | None = None) -> "Dataset":
        """Return the dataset with this projection, and with no speaker transforms.

        Each speaker's mean is taken from `speaker_means`, or else from the utterances that are now
        in the set. Slicing the result does not change the means.
        """
        means = projection.means(self.table["loud_sum"], self.table["loud_count"], self.speakers)
        if speaker_means is not None:
            known = self.speakers != UNKNOWN
            means[known] = speaker_means[self.speakers[known]]
        return Dataset(self.stores, self.table, means).with_matrix(projection.matrix)

    def adapted(self, transforms: Array | None) -> "Dataset":
        """Return the dataset with an affine transform [A | b] for each speaker, or with none."""
        if transforms is not None:
            identity = np.eye(*transforms.shape[1:])
            transforms = _for_kernel(np.concatenate([transforms, [identity]]))
        return replace(self, transforms=transforms)

    @property
    def projection_matrix(self) -> Array:
        """The projection's matrix, without its padding."""
        assert self.matrix is not None, "call projected() first"
        return self.matrix[: self.dims, :-1]

    def with_matrix(self, matrix: Array) -> "Dataset":
        """Return the dataset with the same means, another projection matrix, and no transforms."""
        with_offset = np.column_stack([matrix, np.zeros(len(matrix), np.float32)])
        return Dataset(self.stores, self.table, self.means, _for_kernel(with_offset), len(matrix))

    def shifted(self, shifts: Array) -> "Dataset":
        """Return the dataset with these `shifts`. It serves for one batch: do not slice it."""
        return replace(self, shifts=shifts.astype(np.float32))

    def split(self, frames: int) -> list["Dataset"]:
        """Return the dataset as consecutive parts of about this many frames each."""
        part_numbers = bounds_of(self.frame_counts)[:-1] // frames
        edges = [*np.flatnonzero(np.diff(part_numbers, prepend=-1)), len(self)]
        return [self[start:end] for start, end in pairwise(edges)]

    def chunks(self) -> list["Dataset"]:
        """Return the dataset in parts of the right size to send to parallel workers."""
        return self.split(PARALLEL_WORK.frames(self))

    def batches(self, state_count: int = 1) -> Iterator[tuple["Dataset", Batch]]:
        """Yield a few utterances at a time, as a dataset and the batch of its feature vectors.

        Give `state_count` if the scores will have a column for every state, so that they fit the
        processor's cache. The scores for an alignment do not need it.
        """
        for part in self.split(min(BATCH_FRAMES, BATCH_CELLS // state_count + 1)):
            yield part, part.batch()

    def frames_of(self, utterance: int) -> Frames:
        """Return one utterance's stored frames, without copying them."""
        store, start, count = self.table[["store", "start", "frame_count"]][utterance].tolist()
        return open_frames(self.stores[store]).at(slice(start, start + count))

    def stored(self, field: str) -> Array:
        """Return one field of the front end's `Frames`, for these utterances end to end."""
        arrays = [getattr(open_frames(frames), field) for frames in self.stores]
        places = self.table[["store", "start", "frame_count"]].tolist()
        return np.concatenate([arrays[n][start : start + count] for n, start, count in places])

    def spliced(self, reach: int, times: Array) -> Array:
        """Return the frames at `times`, each spliced with `reach` neighbours on either side.

        This is what a projection multiplies, so the means have been subtracted. An utterance's
        first and last frames repeat beyond its ends. The shape is (times, (2 * reach + 1) * width).
        """
        assert self.means is not None, "call projected() first"
        centred = self.stored("values") - self.means.repeat(self.frame_counts, axis=0)
        bounds = bounds_of(self.frame_counts)
        utterances = row_numbers(self.frame_counts)[times, None]
        neighbours = times[:, None] + np.arange(-reach, reach + 1)
        neighbours = neighbours.clip(bounds[utterances], bounds[utterances + 1] - 1)
        size = neighbours.shape[1] * centred.shape[1]
        return centred.take(neighbours, axis=0).reshape(len(times), size)

    def inputs(self, times: Array) -> Array:
        """Return what this dataset's projection matrix multiplies at `times`. See `spliced`."""
        spliced_frames = self.projection_matrix.shape[1] // self.table["loud_sum"].shape[1]
        return self.spliced(spliced_frames // 2, times)

    def batch(self) -> Batch:
        """Compute the feature vectors of all these utterances, and return them as one batch."""
        assert self.means is not None and self.matrix is not None, "call projected() first"
        bounds = bounds_of(self.frame_counts)
        # An odd number of cache lines in a row keeps the rows from competing for cache sets.
        cache_lines = (bounds[-1] // LANES + 2) | 1
        columns = np.empty((len(self.matrix), cache_lines * LANES), np.float32)
        transforms = np.empty((0, 0, 0), np.float32)
        if self.transforms is not None:
            transforms = self.transforms[self.speakers]
        means = np.ascontiguousarray(self.means)
        project(self.stored("values"), bounds, means, self.matrix, transforms, columns)
        columns[:, bounds[-1] :] = 0
        if self.shifts is not None:
            columns[: self.dims, : bounds[-1]] += self.shifts.T.repeat(self.frame_counts, axis=1)
        return Batch(columns[: self.dims], bounds)
