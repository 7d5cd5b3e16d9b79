"""A loaded model, put to work on files, arrays, data sets and streams."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from hmmdt.acoustic.model import Language, Model
from hmmdt.acoustic.model_file import load_model
from hmmdt.corpus import audio
from hmmdt.corpus.reading import read_corpus, read_inputs
from hmmdt.corpus.records import Corpus, Utterance, speaker_numbers
from hmmdt.corpus.samples import Sound, from_chunks
from hmmdt.corpus.sources import SoundLike, Source, checked_rate, open_sound
from hmmdt.corpus.words import numberer, split_words
from hmmdt.decoding.batch import Request, decode, prepare
from hmmdt.decoding.confidence import NOISE_LEAD, REJECTED_LEAD
from hmmdt.decoding.pauses import cut_at_pauses
from hmmdt.decoding.results import Result
from hmmdt.features.dataset import Dataset
from hmmdt.features.extraction import FOLDER, Extraction
from hmmdt.features.store import Store
from hmmdt.grammar import automata
from hmmdt.grammar.user import GrammarSpec, read_grammar
from hmmdt.search.graph import compile_graph, too_large, trellis_sizes
from hmmdt.support import limits
from hmmdt.support.errors import InputError, Problem, refuse
from hmmdt.support.files import Where
from hmmdt.support.pools import start_workers
from hmmdt.support.workers import Workers

WHOLE_SECONDS = 30  # a longer recording is cut at its pauses
HELD_SECONDS = 300  # of a long recording, whose pieces are decoded together
HELD_UTTERANCES = 10_000  # whose frames are in memory at once


class Recognizer:
    """Turns audio into words. It never changes, so threads can share one."""

    def __init__(
        self,
        model: Model,
        grammar: GrammarSpec | None = None,
        reject: bool = False,
        exact: bool = False,
    ) -> None:
        self.model = model
        given = None if grammar is None else read_grammar(grammar, model.words, model.units)
        self._graph = compile_graph(model.language(given), model.hmms)
        # A grammar may force words that fit badly, so then a small lead does not show noise.
        lead = REJECTED_LEAD if reject else NOISE_LEAD if grammar is None else 0
        self._request = Request(model, self._graph, False, exact, True, reject, least_lead=lead)
        # Words said close together share a piece of a stream, even if each was trained alone.
        self._piece_graph = self._graph
        if grammar is None and model.grammar != "loop":
            strings = model.phrases or [(word,) for word in range(len(model.words))]
            repeated = automata.phrases([(), *strings], repeated=True)
            self._piece_graph = compile_graph(Language(repeated, model.tuning.penalty), model.hmms)

    def recognize(self, sound: SoundLike, rate: int | None = None, *, nbest: int = 0) -> Result:
        """The words in a sound.

        Parameters
        ----------
        sound
            A path, an open file or a file's bytes; or, with `rate`, an array of samples or the
            bytes of 16-bit mono.
        nbest
            How many of the best strings to list as `alternatives`.
        """
        request, source = self._asking(True, nbest), open_sound(sound, rate)
        held: list[Sound] = []
        for block in source.blocks:
            held.append(block)
            if sum(each.seconds for each in held) > WHOLE_SECONDS:
                return self._long(
                    request, source._replace(blocks=chain(held, source.blocks)), Workers()
                )
        return self._clip(request, audio.joined(held, np.inf, source.name), source.id)

    def stream(
        self, chunks: Iterable[Any], rate: int | None = None, *, nbest: int = 0
    ) -> Iterator[Result]:
        """The words of each stretch of live audio, once 0.3 s of pause follows it.

        `chunks` are arrays or the bytes of 16-bit mono; or it is an open file or pipe.
        """
        request = self._asking(True, nbest)._replace(graph=self._piece_graph)
        if hasattr(chunks, "read"):
            blocks = audio.read_pipe(chunks, rate)
            if (first := next(blocks, None)) is None:
                return
            chunks, rate = (b.samples for b in chain([first], blocks)), int(first.sample_rate)
        for start, piece in cut_at_pauses(from_chunks(chunks), rate := checked_rate(rate)):
            result = self._clip(request, Sound(piece, rate), f"stream-{start:09.2f}")
            if result.words:
                yield result.delayed(start)

    def align(self, sound: SoundLike, text: str, rate: int | None = None) -> Result:
        """When each word of `text` is said."""
        source = open_sound(sound, rate)
        whole = audio.joined(source.blocks, limits.UTTERANCE_SECONDS, source.name)
        words = numberer(self.model.words, self.model.units)(split_words(text), "text")
        result = self._clip(
            self._request._replace(aligning=True, reject=False), whole, source.id, words
        )
        if len(result.words) != len(words):
            raise InputError(_too_short(source.name))
        return result

    def decode(
        self,
        *inputs: Where,
        confidence: bool = True,
        nbest: int = 0,
        jobs: int | None = None,
        scheduler: str | None = None,
        allow_pipes: bool = False,
    ) -> Iterator[Result]:
        """A result for each utterance of DATA or audio files, adapted to each known speaker.

        Input that cannot be read raises one InputError, after the results of all the rest.
        """
        corpora = read_inputs([Path(path) for path in inputs], allow_pipes)
        return self._all(self._asking(confidence, nbest), corpora, jobs, scheduler)

    def align_data(
        self,
        data: Where,
        *,
        confidence: bool = True,
        jobs: int | None = None,
        allow_pipes: bool = False,
    ) -> Iterator[Result]:
        """Like `decode`, with each utterance held to its transcript."""
        corpus = read_corpus(Path(data), allow_pipes=allow_pipes)
        request = Request(self.model, self._graph, aligning=True, confidence=confidence)
        return self._all(request, [corpus], jobs, None)

    def _asking(self, confidence: bool, nbest: int) -> Request:
        if not 0 <= nbest <= limits.RIVALS:
            raise refuse("nbest", f"is {nbest}", f"Ask for at most {limits.RIVALS} strings")
        return self._request._replace(confidence=confidence, alternatives=nbest)

    def _dataset(self, sounds: Sequence[Sound], key: str, words: tuple[int, ...] = ()) -> Dataset:
        store = Store.of(self.model.front_end.analyse(sounds))
        store.contents.entries["seconds"] = [sound.seconds for sound in sounds]
        data = Dataset.of(store, [key] * len(sounds), None, [words] * len(sounds))
        return data.projected(self.model.projection)

    def _clip(
        self, request: Request, sound: Sound, key: str, words: tuple[int, ...] = ()
    ) -> Result:
        return decode(request, self._dataset([sound], key, words), Workers())[0]

    def _long(self, request: Request, source: Source, workers: Workers) -> Result:
        request = request._replace(alternatives=0, graph=self._piece_graph)
        first = next(source.blocks)
        rate = int(first.sample_rate)
        pieces = cut_at_pauses((block.samples for block in chain([first], source.blocks)), rate)
        results: list[Result] = []
        for _, group in groupby(pieces, lambda piece: piece[0] // HELD_SECONDS):
            starts, samples = zip(*group, strict=True)
            data = self._dataset([Sound(own, rate) for own in samples], source.id)
            results += map(Result.delayed, decode(request, data, workers), starts)
        words = tuple(word for result in results for word in result.words)
        return replace(results[-1], words=words) if results else Result(source.id)

    def _all(
        self, request: Request, corpora: list[Corpus], jobs: int | None, scheduler: str | None
    ) -> Iterator[Result]:
        problems = [problem for corpus in corpora for problem in corpus.problems]
        with start_workers(jobs, scheduler) as workers:
            for corpus in corpora:
                for utterances in _portions(corpus):
                    yield from self._portion(request, corpus, utterances, workers, problems)
        if problems:
            raise InputError(*problems)

    def _portion(
        self,
        request: Request,
        corpus: Corpus,
        utterances: Sequence[Utterance],
        workers: Workers,
        problems: list[Problem],
    ) -> Iterator[Result]:
        longest = limits.UTTERANCE_SECONDS if request.aligning else WHOLE_SECONDS
        look_in = [corpus.folder / FOLDER] if corpus.folder else []
        recordings = [utterance.recording for utterance in utterances]
        store = Extraction(self.model.front_end, longest=longest).run(
            recordings, workers, None, look_in
        )
        faults = {n: utterances[n].blame(p) for n, p in store.contents.problems.items()}
        transcripts: list[tuple[int, ...]] = [()] * len(utterances)
        number = numberer(self.model.words, self.model.units)
        for n, u in enumerate(utterances if request.aligning else ()):
            try:
                transcripts[n] = number(u.words or (), u.origin or u.id)
            except InputError as error:
                faults[n] = error.problems[0]
        data = Dataset.of(
            store, [u.id for u in utterances], speaker_numbers(utterances), transcripts
        )
        sizes = trellis_sizes(self._graph, np.zeros(len(data), int), data.frame_counts)
        for n in np.flatnonzero(sizes > limits.TRELLIS_CELLS).tolist():
            faults[n] = utterances[n].blame(too_large(sizes[n], utterances[n].recording.path))
            data.table["frame_count"][n] = 0
        results = decode(request, prepare(self.model, data, self._graph, workers), workers)
        for n, (utterance, result) in enumerate(zip(utterances, results, strict=True)):
            if n in faults and faults[n].cause == audio.TOO_LONG and not request.aligning:
                source = Source(utterance.id, utterance.id, audio.read_blocks(utterance.recording))
                try:
                    yield replace(
                        self._long(request, source, workers), placement=utterance.placement
                    )
                except InputError as error:
                    problems += map(utterance.blame, error.problems)
            elif n in faults:
                problems.append(faults[n])
            elif request.aligning and len(result.words) != len(transcripts[n]):
                problems.append(utterance.blame(_too_short(utterance.recording.path)))
            else:
                yield (
                    replace(result, placement=utterance.placement)
                    if utterance.placement
                    else result
                )


def _too_short(name: str) -> Problem:
    return Problem(name, "is too short for its transcript", "Check that the two belong together")


def _portions(corpus: Corpus) -> Iterator[list[Utterance]]:
    """Parts small enough to hold, which keep speakers together as far as that allows."""
    if len(corpus.utterances) <= HELD_UTTERANCES:
        yield from filter(None, [corpus.utterances])
        return
    portion: list[Utterance] = []
    for utterance in sorted(corpus.utterances, key=lambda u: u.speaker or ""):
        same_speaker = portion and utterance.speaker and utterance.speaker == portion[-1].speaker
        if len(portion) >= (HELD_UTTERANCES if same_speaker else HELD_UTTERANCES // 2):
            yield portion
            portion = []
        portion.append(utterance)
    yield portion


def load(
    model: Where, *, grammar: GrammarSpec | None = None, reject: bool = False, exact: bool = False
) -> Recognizer:
    """Open a model.npz, or a folder that holds one.

    Parameters
    ----------
    grammar
        Replaces the model's own: "loop", "word", a count such as "4" or "2-7", a list of phrases,
        or a file of phrases or JSGF.
    reject
        Drop speech from outside the vocabulary.
    exact
        Turn pruning off.
    """
    return Recognizer(load_model(model), grammar, reject, exact)
