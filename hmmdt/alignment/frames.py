"""The feature vectors of a whole recording, which alignment reads more than once.

They are kept in a temporary file, so that memory does not grow with the recording's length.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.boundary_model import BoundaryModel
from hmmdt.acoustic.model import Model
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.features.segmenter import LONGEST_SEGMENT, Segment
from hmmdt.features.store import Store
from hmmdt.features.streams import Analysed, Segmentation, Stream, analyse, segments_of
from hmmdt.kernels.lanes import LANES
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Workers

SEGMENTATION = Segmentation(pause=1.0, longest=LONGEST_SEGMENT)
SEGMENTS_IN_A_ROUND = 16  # they are analysed in parallel, and their sound is held until then
BYTES_IN_MEMORY = 4_000_000  # a short recording's frames never reach the disk
# Digital silence and steady noise give no frames. Where they last SHORTEST_GAP seconds, GAP_FRAMES
# frames that only a pause can fit stand in for them, so that no word reaches across.
SHORTEST_GAP, GAP_FRAMES = 0.3, 10


class Stretch(NamedTuple):
    """Some consecutive frames: their vectors, their start times, and which stand in for a gap."""

    batch: Batch
    times: Array
    is_gap: Array


class FrameFile:
    """One model's frames of a recording, in time order. Close it after use."""

    def __init__(self, model: Model | BoundaryModel) -> None:
        self.model = model
        self.hop = model.front_end.hop
        self._record = np.dtype(
            [("time", "f8"), ("is_gap", "?"), ("vector", "f4", (model.projection.dims,))],
            align=True,
        )
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        self._count = 0
        self._covered_until = -math.inf  # the end of the last frame

    def __len__(self) -> int:
        return self._count

    def close(self) -> None:
        """Delete the file."""
        self._file.close()

    def records_of(self, segment: Segment | Analysed) -> Array:
        """Return a record for each frame of a segment, without those that are only context."""
        if isinstance(segment, Segment):
            (segment,) = analyse(self.model.front_end, [segment])
        frames, timing = segment
        records = np.zeros(len(frames.times), self._record)
        if len(records):
            data = Dataset.of(Store.of([frames], digests=False)).projected(self.model.projection)
            records["time"], records["vector"] = frames.times, data.batch().vectors
        # The next segment repeats the frames from `provisional_from` on, with more context.
        middles = records["time"] + self.hop / 2
        return records[(timing.keep_from <= middles) & (middles < timing.provisional_from)]

    def append(self, records: Array) -> None:
        """Add a segment's records, without any that repeat the end of the segment before it."""
        records = records[records["time"] + self.hop / 2 > self._covered_until]
        if not len(records):
            return
        starts = records["time"]
        previous_ends = np.append(self._covered_until, starts[:-1] + self.hop)
        gaps = starts - previous_ends
        after_gaps = np.flatnonzero(np.isfinite(gaps) & (gaps >= SHORTEST_GAP))
        self._covered_until = starts[-1] + self.hop
        if len(after_gaps):
            stand_ins = np.zeros(GAP_FRAMES * len(after_gaps), self._record)
            first, beyond = previous_ends[after_gaps], starts[after_gaps]
            stand_ins["time"] = np.linspace(first, beyond, GAP_FRAMES, endpoint=False).T.ravel()
            stand_ins["is_gap"] = True
            records = np.insert(records, after_gaps.repeat(GAP_FRAMES), stand_ins)
        self._file.write(records.tobytes())
        self._count += len(records)

    def _read(self, first: int, end: int) -> Array:
        self._file.seek(first * self._record.itemsize)
        return np.frombuffer(self._file.read((end - first) * self._record.itemsize), self._record)

    def time_of(self, frame: int) -> float:
        """Return when a frame starts, or infinity for the one after the last."""
        return self._read(frame, frame + 1)["time"][0] if frame < len(self) else math.inf

    def frame_at(self, time: float) -> int:
        """Return the number of the first frame that starts at this time or later."""
        return bisect_left(range(len(self)), time, key=self.time_of)

    def between(self, first: int, end: int) -> Stretch:
        """Return the frames from `first` up to `end`, or up to the last one."""
        records = self._read(first, end)
        columns = np.zeros((self.model.projection.dims, len(records) + LANES), np.float32)
        columns[:, : len(records)] = records["vector"].T
        batch = Batch(columns, np.array([0, len(records)]))
        return Stretch(batch, records["time"].copy(), records["is_gap"].copy())


def _records_for(files: Sequence[FrameFile], segment: Segment | Analysed) -> list[Array]:
    return [file.records_of(segment) for file in files]


def analyse_into(files: Sequence[FrameFile], stream: Stream, workers: Workers) -> None:
    """Read a stream once, and add its frames to each of the files."""
    segments: Iterator[Segment | Analysed] = segments_of(stream, files[0].hop, SEGMENTATION)
    while some := list(islice(segments, SEGMENTS_IN_A_ROUND)):
        for each_records in workers.map(partial(_records_for, files), some):
            for file, records in zip(files, each_records, strict=True):
                file.append(records)
