"""From recordings of any length to the frames of their segments, whatever the front end.

Sound is cut by the segmenter and then analysed. Features from elsewhere are frames already, and
each recording of them is one segment. Only this file needs to know the difference.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hmmdt.corpus import audio
from hmmdt.corpus.records import UNKNOWN, Recording
from hmmdt.corpus.samples import Sound, check_sample_rate
from hmmdt.corpus.sources import open_sound
from hmmdt.features.external import External, refuse_audio
from hmmdt.features.extraction import BATCH_SAMPLES
from hmmdt.features.front_end import Frames, FrontEnd
from hmmdt.features.segmenter import Segment, Segmenter, Timing
from hmmdt.support.errors import InputError, Problem

Content = Iterable[Sound] | Iterable[Frames]  # read a block at a time


@dataclass(eq=False)
class Stream:
    """One recording to be read. Reading it fills in its `seconds`, or else its `problem`.

    Its result will carry its `id`, and messages call it by its `name`.
    """

    id: str
    name: str
    content: Content
    speaker: int = UNKNOWN
    seconds: float = 0.0
    problem: Problem | None = None


class Analysed(NamedTuple):
    """The frames of a segment. Their times count from the start of its stream."""

    frames: Frames
    timing: Timing


class Segmentation(NamedTuple):
    """The seconds of quiet that end a segment, and the seconds after which one is cut short."""

    pause: float
    longest: float


def open_stream(
    front_end: FrontEnd, given: Any, rate: int | None, longest: float = math.inf
) -> Stream:
    """Return a stream for whatever a caller passed as one sound, or as one matrix of features.

    Reading audio beyond `longest` seconds raises InputError.
    """
    if not isinstance(front_end, External):
        key, name, blocks = open_sound(given, rate)
        return Stream(key, name, audio.limited(blocks, longest, name))
    if isinstance(given, str | Path):
        return Stream(Path(given).stem, str(given), [front_end.read(Recording(str(given)))])
    return Stream("", "The array", [front_end.frames(given, "The array")])


def contents_of(front_end: FrontEnd, spans: Sequence[Recording]) -> Iterator[Content]:
    """Yield the content of each span of one file. They must be sorted by their starts."""
    reader = audio.SpanReader(spans)
    for span in spans:
        if isinstance(front_end, External):
            yield map(front_end.read, [span])  # lazy, so that errors arise when it is read
        else:
            yield reader.blocks(span)


def live_segmenter(front_end: FrontEnd, sample_rate: int, segmentation: Segmentation) -> Segmenter:
    """Return a segmenter for live sound. Raise InputError if the front end takes no sound."""
    if isinstance(front_end, External):
        raise refuse_audio("The stream")
    check_sample_rate(sample_rate)
    return Segmenter(sample_rate, *segmentation)


def analyse(front_end: FrontEnd, segments: Sequence[Segment]) -> list[Analysed]:
    """Return the front end's frames for each segment. A very short segment may get none."""
    all_frames = front_end.analyse([segment.sound for segment in segments]) if segments else []
    return [
        Analysed(frames._replace(times=frames.times.astype(float) + timing.start), timing)
        for frames, (_, timing) in zip(all_frames, segments, strict=True)
    ]


def segments_of(
    stream: Stream, hop: float, segmentation: Segmentation
) -> Iterator[Segment | Analysed]:
    """Yield the stream's segments, and fill in its `seconds` or its `problem`.

    Features made elsewhere are yielded as already analysed.
    """
    segmenter = None
    try:
        for block in stream.content:
            if isinstance(block, Frames):
                stream.seconds = len(block.times) * hop
                yield Analysed(block, Timing(0.0, stream.seconds, 0.0, 0.0))
            else:
                segmenter = segmenter or Segmenter(block.sample_rate, *segmentation)
                yield from segmenter.feed(block.samples)
    except InputError as error:
        stream.problem = error.problems[0]
        return
    if segmenter:
        stream.seconds = segmenter.seconds
        yield from filter(None, [segmenter.unfinished()])


def analyse_streams(
    front_end: FrontEnd, streams: Iterable[Stream], segmentation: Segmentation
) -> Iterator[tuple[Stream, Analysed]]:
    """Yield each stream with each of its analysed segments. Short ones are analysed in batches."""
    waiting_streams: list[Stream] = []
    waiting: list[Segment] = []
    sample_count = 0
    for stream in streams:
        for segment in segments_of(stream, front_end.hop, segmentation):
            if isinstance(segment, Analysed):
                yield stream, segment
                continue
            waiting_streams.append(stream)
            waiting.append(segment)
            sample_count += len(segment.sound.samples)
            if sample_count > BATCH_SAMPLES:
                yield from zip(waiting_streams, analyse(front_end, waiting), strict=True)
                waiting_streams, waiting, sample_count = [], [], 0
    yield from zip(waiting_streams, analyse(front_end, waiting), strict=True)
