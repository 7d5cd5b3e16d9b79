"""The one way from sound to words: cut, analyse, search, and find where each utterance ends.

A file is a stream that has ended. Many files only go through side by side, so that their searches
share batches, and so that a speaker's files can share one adaptation.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hmmdt.acoustic.model import Language, Model
from hmmdt.corpus.records import UNKNOWN
from hmmdt.corpus.samples import Sound
from hmmdt.decoding.adaptation import Speakers
from hmmdt.decoding.cutter import Cutter, Piece
from hmmdt.decoding.decoder import Answer, Decoder, Query
from hmmdt.decoding.endpointing import UNGUARDED_PAUSE, Aligner, Asking, Follower, Heard, Waits
from hmmdt.decoding.results import Result, whole_recording
from hmmdt.features.extraction import BATCH_SAMPLES
from hmmdt.features.front_end import Frames
from hmmdt.grammar.automata import String
from hmmdt.grammar.listening import Listening
from hmmdt.search.graph import too_large
from hmmdt.support import limits
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import InputError, Problem

HELD_FRAMES = 60_000  # analysed and not yet searched: ten minutes of cepstra
# Unbroken sound is cut after so many seconds.
LONGEST_PIECE = 10.0
SPOTTING_PIECE = 1.5  # with the cutter's overlap, a search every 0.4 s


class Stream(NamedTuple):
    """One recording to decode.

    Attributes
    ----------
    name
        For messages.
    content
        Its sound a block at a time; or, for a model of features from elsewhere, its one `Frames`.
    transcript
        If given, it is aligned with these words.
    """

    id: str
    name: str
    content: Iterable[Sound] | Iterable[Frames]
    speaker: int = UNKNOWN
    transcript: String | None = None


@dataclass
class Run:
    """A stream on its way through the pipeline."""

    stream: Stream
    follower: Follower | Aligner
    waiting: list[Heard] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    seconds: float = 0.0
    is_read: bool = False
    problem: Problem | None = None

    def catch_up(self) -> Asking:
        """Pass on the waiting pieces, and then the stream's end if it has come."""
        pieces, self.waiting, results = self.waiting, [], []
        for piece in pieces:
            results += yield from self.follower.hear(piece)
        if self.is_read:
            results += yield from self.follower.wait(math.inf)
        return results


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A decoder, and how long to wait for more words."""

    decoder: Decoder
    waits: Waits
    is_aligning: bool = False

    @staticmethod
    def of(
        model: Model,
        language: Language,
        pause: float | None = None,
        exact: bool = False,
        sensitivity: float | None = None,
    ) -> "Pipeline":
        """With the options of `hmmdt.load`."""
        waits = Waits.of(pause, model.has_background)
        listening = None if language.is_free else Listening(language.grammar)
        decoder = Decoder(model, language, listening, waits.closed, exact, sensitivity=sensitivity)
        return Pipeline(decoder, waits)

    def asking(self, confidence: bool, alternatives: int = 0) -> "Pipeline":
        """The same, with other things to return."""
        decoder = replace(self.decoder, confidence=confidence, alternatives=alternatives)
        return replace(self, decoder=decoder)

    def cutter(self, sample_rate: float) -> Cutter:
        """For a new stream."""
        model = self.decoder.model
        if self.is_aligning:  # with the transcript known, only a long pause is worth cutting at
            return Cutter(sample_rate, UNGUARDED_PAUSE, LONGEST_PIECE)
        pause = self.waits.complete if self.decoder.listening is None else self.waits.closed
        # Lone words were trained on short clips, and a spotted word cannot wait for a pause.
        is_spotting = model.grammar == "word" or self.decoder.sensitivity is not None
        longest = SPOTTING_PIECE if is_spotting and model.has_background else LONGEST_PIECE
        return Cutter(sample_rate, pause, min(max(longest, 2 * pause), limits.UTTERANCE_SECONDS))

    def follower(self) -> Follower:
        """For a new stream."""
        return Follower(self.decoder.listening, self.waits, self.decoder.language.spelling)

    def analyse(self, pieces: Sequence[Piece]) -> list[Heard]:
        """Run the front end."""
        heard = []
        analysed = self.decoder.model.front_end.analyse([p.sound for p in pieces]) if pieces else []
        for piece, frames in zip(pieces, analysed, strict=True):
            timed = frames._replace(times=frames.times.astype(float) + piece.start)
            heard.append(Heard(timed, piece.keep_from, piece.onset, piece.end, piece.is_cut_short))
        return heard

    def serve(
        self, askers: Sequence[Asking], speakers: Sequence[int], known: Speakers
    ) -> list[list[Result] | Problem]:
        """Answer the askers' queries, a round of them all at a time, until each has its results."""
        outcomes: dict[int, list[Result] | Problem] = {}
        answers: dict[int, Answer | None] = dict.fromkeys(range(len(askers)))
        while answers:
            queries = {}
            for n, answer in answers.items():
                try:
                    queries[n] = self._checked(askers[n].send(answer))  # type: ignore[arg-type]
                except StopIteration as finished:
                    outcomes[n] = finished.value
                except InputError as error:
                    outcomes[n] = error.problems[0]
            found = self.decoder.answer(
                list(queries.values()), [speakers[n] for n in queries], known
            )
            answers = dict(zip(queries, found, strict=True))
        return [outcomes[n] for n in range(len(askers))]

    @one_blas_thread()
    def decode(self, streams: Iterable[Stream]) -> list[Result | Problem]:
        """For each stream, all its words or what is wrong with it. They are read one by one."""
        runs: list[Run] = []
        unanalysed: list[tuple[Run, Piece]] = []
        caught_up = 0  # the runs before this one have finished

        def analyse_waiting() -> None:
            heard = self.analyse([piece for _, piece in unanalysed])
            for (run, _), own in zip(unanalysed, heard, strict=True):
                run.waiting.append(own)
            unanalysed.clear()

        samples = seconds = 0.0
        for stream in streams:
            transcript = stream.transcript
            follower = self.follower() if transcript is None else Aligner(transcript, stream.name)
            runs.append(run := Run(stream, follower))
            for piece in self._pieces(run):
                unanalysed.append((run, piece))
                samples += len(piece.sound.samples)
                seconds += piece.sound.seconds
                if samples > BATCH_SAMPLES:
                    analyse_waiting()
                    samples = 0
                    if seconds > HELD_FRAMES * self.decoder.model.front_end.hop:
                        self._catch_up(runs[caught_up:])
                        caught_up, seconds = len(runs) - 1, 0
        analyse_waiting()
        self._catch_up(runs[caught_up:])
        count = self.decoder.alternatives
        return [
            r.problem or whole_recording(r.stream.id, r.results, r.seconds, count) for r in runs
        ]

    def _pieces(self, run: Run) -> Iterator[Piece]:
        cutter = None
        try:
            for block in run.stream.content:
                if isinstance(block, Frames):
                    run.seconds = len(block.times) * self.decoder.model.front_end.hop
                    run.waiting.append(Heard(block, 0.0, 0.0, run.seconds))
                else:
                    cutter = cutter or self.cutter(block.sample_rate)
                    yield from cutter.feed(block.samples)
        except InputError as error:
            run.problem = error.problems[0]
            return
        if cutter:
            run.seconds = cutter.seconds
            yield from filter(None, [cutter.unfinished()])
        run.is_read = True

    def _catch_up(self, runs: Sequence[Run]) -> None:
        runs = [run for run in runs if not run.problem]
        pieces = [(run.stream.speaker, piece.frames) for run in runs for piece in run.waiting]
        usable = [
            (speaker, own) for speaker, own in pieces if speaker != UNKNOWN and self._fits(own)
        ]
        known = Speakers.estimate(self.decoder.model, self.decoder.graph, usable)
        outcomes = self.serve(
            [run.catch_up() for run in runs], [run.stream.speaker for run in runs], known
        )
        for run, outcome in zip(runs, outcomes, strict=True):
            if isinstance(outcome, Problem):
                run.problem = Problem(run.stream.name, outcome.cause, outcome.remedy)
            else:
                run.results += outcome

    def _trellis_size(self, frames: Frames) -> int:
        return len(frames.times) * int(self.decoder.graph.offsets["slot"][-1])

    def _fits(self, frames: Frames) -> bool:
        return 0 < self._trellis_size(frames) <= limits.TRELLIS_CELLS

    def _checked(self, query: Query) -> Query:
        """One search over the limit must not stop the others in its batch."""
        size = self._trellis_size(query.frames)
        if query.transcript is not None:
            lexicon = self.decoder.model.hmms.lexicon
            size = max(size, len(query.frames.times) * lexicon.most_slots(query.transcript))
        if size > limits.TRELLIS_CELLS:
            raise InputError(too_large(size, "The sound"))
        return query
