"""The one way from sound to words: segment it, analyse, adapt, score, search and endpoint.

A file is a stream that has ended. Many files go through together only so that they share batches,
and so that a speaker's files share one adaptation. No speaker's files affect another's words.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, starmap

from hmmdt.acoustic.model import Model
from hmmdt.corpus.records import UNKNOWN
from hmmdt.decoding.adaptation import Speaker, estimate_speakers, prepare
from hmmdt.decoding.online import OnlineDecoder
from hmmdt.decoding.results import Result, joined
from hmmdt.decoding.stream_search import StreamSearch
from hmmdt.features.dataset import Batch
from hmmdt.features.segmenter import LONGEST_SEGMENT, SPOTTING_SEGMENT
from hmmdt.features.streams import Analysed, Segmentation, Stream, analyse_streams
from hmmdt.grammar.interpreter import Interpreter
from hmmdt.kernels.trellis import Scores
from hmmdt.search import pruning
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.graph import slot_count
from hmmdt.search.scoring import score_all, utterance_scores
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import Problem

ADAPTING_FRAMES = 60_000  # a speaker is adapted to on so many first frames: ten minutes of cepstra
ROUND_VALUES = 200_000  # values in the frames that are analysed before any of them is scored
BEAM_MARGIN = 1.4  # new speakers can need a wider selection beam than any in dev did

Item = tuple[Stream, Analysed]


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A model and its decoding graph, with the user's options and what the user wants back."""

    model: Model
    graph: DecodingGraph
    interpreter: Interpreter = field(default_factory=Interpreter)
    pause: float | None = None
    confidence: bool = False
    alternatives: int = 0

    @property
    def segmentation(self) -> Segmentation:
        """How streams are cut. The user's pause has no part in it, since it would change words."""
        point = self.graph.point
        is_spotting = point.rejection is not None or self.graph.grammar.has_single_words
        is_short = is_spotting and self.model.has_background
        return Segmentation(point.short_pause, SPOTTING_SEGMENT if is_short else LONGEST_SEGMENT)

    def online_decoder(self) -> OnlineDecoder:
        """Return the decoder of a new stream."""
        search = StreamSearch(self.model, self.graph, self.confidence)
        return OnlineDecoder(search, self.graph, self.interpreter, self.pause, self.alternatives)

    def _score(self, batch: Batch) -> Scores:
        """Score every state, or only those that a coarse pass selects where that saves time."""
        hmms, point = self.model.hmms, self.graph.point
        needs_all = self.confidence or self.alternatives or point.rejection is not None
        # In a larger graph, the coarse pass costs more than it saves.
        is_small = slot_count(self.graph.states) < hmms.gaussian_count
        if needs_all or not (point.selection_beam and is_small):
            return score_all(hmms, batch)
        beam = BEAM_MARGIN * point.selection_beam
        return pruning.score_selected(hmms, batch, self.graph.for_selection, beam)

    def scored(
        self, segments: Sequence[Item], speakers: dict[int, Speaker]
    ) -> Iterator[tuple[Stream, Analysed, Scores]]:
        """Yield each segment with its scores, a batch at a time."""
        segments = [item for item in segments if len(item[1].frames.times)]
        if not segments:
            return
        frames = [segment.frames for _, segment in segments]
        data = prepare(self.model, frames, [speakers.get(stream.speaker) for stream, _ in segments])
        done = 0
        for part, batch in data.batches(self.model.hmms.state_count):
            batched, done = segments[done : done + len(part)], done + len(part)
            for item, scores in zip(batched, utterance_scores(self._score(batch)), strict=True):
                yield *item, scores

    @one_blas_thread()
    def decode(self, streams: Sequence[Stream]) -> list[Result | Problem]:
        """Return all the words of each stream, or what is wrong with it.

        The streams must be sorted by speaker.
        """
        results: dict[Stream, list[Result]] = {stream: [] for stream in streams}
        scored = chain.from_iterable(starmap(self.scored, self.adapted_rounds(streams)))
        for stream, segments in groupby(scored, key=lambda item: item[0]):
            decoder = self.online_decoder()
            for _, (frames, timing), scores in segments:
                results[stream] += decoder.hear(timing, frames.times, scores)
            results[stream] += decoder.end(stream.seconds)
        return [
            s.problem or joined(s.id, results[s], s.seconds, self.alternatives) for s in streams
        ]

    def adapted_rounds(
        self, streams: Sequence[Stream]
    ) -> Iterator[tuple[list[Item], dict[int, Speaker]]]:
        """Yield the streams' analysed segments a list at a time, with all the speakers so far."""
        speakers: dict[int, Speaker] = {}
        for held in _rounds(analyse_streams(self.model.front_end, streams, self.segmentation)):
            of_new_speakers = [
                (stream.speaker, segment.frames)
                for stream, segment in held
                if stream.speaker != UNKNOWN and stream.speaker not in speakers
            ]
            speakers |= estimate_speakers(self.model, self.graph, of_new_speakers)
            yield held, speakers


def _rounds(segments: Iterable[Item]) -> Iterator[list[Item]]:
    """Divide the segments into lists of about ROUND_VALUES values each.

    A known speaker's first ADAPTING_FRAMES are never divided, so that the frames that adapt to a
    speaker do not depend on the files of earlier speakers.
    """
    held: list[Item] = []
    values_held = 0
    for speaker, of_speaker in groupby(segments, key=lambda item: item[0].speaker):
        frames_to_gather = 0 if speaker == UNKNOWN else ADAPTING_FRAMES
        for stream, segment in of_speaker:
            held.append((stream, segment))
            values_held += segment.frames.values.size
            frames_to_gather -= len(segment.frames.times)
            if values_held > ROUND_VALUES and frames_to_gather < 0:
                yield held
                held, values_held = [], 0
        if values_held > ROUND_VALUES:
            yield held
            held, values_held = [], 0
    if held:
        yield held
