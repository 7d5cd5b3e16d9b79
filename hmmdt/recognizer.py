"""A loaded model, put to work on files, arrays, data sets and streams."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from os import PathLike
from pathlib import Path

import numpy as np

from hmmdt import audio, limits
from hmmdt.arrays import Array
from hmmdt.confidence import NOISE_LEAD, REJECTED_LEAD
from hmmdt.corpus import read_corpus, read_inputs
from hmmdt.corpus.folders import read_files
from hmmdt.corpus.records import Corpus, Utterance, speaker_numbers
from hmmdt.decoder import Request, Result, decode, prepare
from hmmdt.errors import InputError, Problem, refuse
from hmmdt.features.dataset import UNKNOWN, Dataset
from hmmdt.features.mfcc import cepstra
from hmmdt.features.store import FOLDER, TOO_LONG, Store, extract
from hmmdt.grammar import loop
from hmmdt.model import Model, load_model
from hmmdt.parallel import Workers, start_workers
from hmmdt.pauses import cut_at_pauses
from hmmdt.usergrammar import GrammarSpec, read_grammar, word_numberer
from hmmdt.words import split_words

Where = str | PathLike[str]

WHOLE_SECONDS = 30  # a longer recording is cut at its pauses
HELD_UTTERANCES = 10_000  # whose cepstra are in memory at once


def _samples(array: Array) -> Array:
    array = np.asarray(array)
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        raise refuse("samples", "are not an array of numbers", "Pass a path, or samples and a rate")
    # librosa and torchaudio put channels first, soundfile and SciPy last.
    return audio.mono(array.T if array.ndim == 2 and len(array) <= 8 < array.shape[1] else array)


def _checked_rate(rate: int | None) -> int:
    if rate is None:
        raise refuse("samples", "come without their sample rate", "Pass rate=, in Hz")
    audio.check_rate(rate)
    return rate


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
        self._graph = model.graph(None if grammar is None else read_grammar(grammar, model.words))
        # A grammar may force words that fit badly, so then a small lead does not show noise.
        lead = REJECTED_LEAD if reject else NOISE_LEAD if grammar is None else 0
        self._request = Request(model, self._graph, exact, True, reject, least_lead=lead)
        # Words said close together share a piece of a stream, even if each was trained alone.
        single = grammar is None and model.grammar == "word"
        self._piece_graph = model.graph(loop(len(model.words))) if single else self._graph

    def recognize(self, sound: Where | Array, rate: int | None = None, *, nbest: int = 0) -> Result:
        """The words in an audio file, or in an array of samples at `rate` Hz."""
        request = self._asking(True, nbest)
        if isinstance(sound, str | PathLike):
            (utterance,) = read_files([Path(sound)])
            whole = audio.read(utterance.recording, WHOLE_SECONDS)
            if whole is None:
                return self._long(request, utterance, Workers())
            return self._clip(request, *whole, utterance.id)
        samples, rate = _samples(sound), _checked_rate(rate)
        if len(samples) <= WHOLE_SECONDS * rate:
            return self._clip(request, samples, rate)
        blocks = np.array_split(samples, len(samples) // audio.BLOCK_FRAMES + 1)
        return self._joined(request, "", blocks, rate, Workers())

    def stream(self, chunks: Iterable[Array], rate: int, *, nbest: int = 0) -> Iterator[Result]:
        """The words of each stretch of live audio, once 0.3 s of pause follows it."""
        request = self._asking(True, nbest)._replace(graph=self._piece_graph)
        for start, piece in cut_at_pauses(map(_samples, chunks), _checked_rate(rate)):
            result = self._clip(request, piece, rate, f"stream-{start:09.2f}")
            if result.words:
                yield result.delayed(start)

    def align(self, sound: Where | Array, text: str, rate: int | None = None) -> Result:
        """When each word of `text` is said."""
        key, name, whole = "", "samples", None
        if isinstance(sound, str | PathLike):
            (utterance,) = read_files([Path(sound)])
            key, name = utterance.id, str(sound)
            whole = audio.read(utterance.recording, limits.UTTERANCE_SECONDS)
        elif len(samples := _samples(sound)) <= limits.UTTERANCE_SECONDS * _checked_rate(rate):
            whole = samples, _checked_rate(rate)
        if whole is None:
            raise refuse(name, TOO_LONG, f"Align at most {limits.UTTERANCE_SECONDS} s at a time")
        number = word_numberer(self.model.words)
        words = tuple(number(word, "text") for word in split_words(text))
        result = self._clip(self._request._replace(graph=None, reject=False), *whole, key, words)
        if len(result.words) != len(words):
            raise InputError(_too_short(name))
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
        self, data: Where, *, jobs: int | None = None, allow_pipes: bool = False
    ) -> Iterator[Result]:
        """Like `decode`, with each utterance held to its transcript."""
        corpus = read_corpus(Path(data), allow_pipes=allow_pipes)
        return self._all(Request(self.model, None), [corpus], jobs, None)

    def _asking(self, confidence: bool, nbest: int) -> Request:
        if not 0 <= nbest <= limits.RIVALS:
            raise refuse("nbest", f"is {nbest}", f"Ask for at most {limits.RIVALS} strings")
        return self._request._replace(confidence=confidence, alternatives=nbest)

    def _clip(
        self,
        request: Request,
        samples: Array,
        rate: int,
        key: str = "",
        words: tuple[int, ...] = (),
    ) -> Result:
        store = Store.of([cepstra(samples, rate, self.model.features)])
        data = Dataset.of(store, [key], [UNKNOWN], [words]).viewed(self.model.view)
        return decode(request, data, Workers())[0]

    def _long(self, request: Request, utterance: Utterance, workers: Workers) -> Result:
        blocks = audio.read_blocks(utterance.recording)
        first, rate = next(blocks)
        chunks = chain([first], (block for block, _ in blocks))
        return self._joined(request, utterance.id, chunks, rate, workers)

    def _joined(
        self, request: Request, key: str, chunks: Iterable[Array], rate: int, workers: Workers
    ) -> Result:
        request = request._replace(alternatives=0, graph=self._piece_graph)
        results: list[Result] = []
        for _, group in groupby(cut_at_pauses(chunks, rate), lambda piece: piece[0] // 300):
            pieces = [
                (start, cepstra(samples, rate, self.model.features)) for start, samples in group
            ]
            starts, matrices = zip(*pieces, strict=True)
            data = Dataset.of(Store.of(matrices), [key] * len(starts), [UNKNOWN] * len(starts))
            heard = decode(request, data.viewed(self.model.view), workers)
            results += map(Result.delayed, heard, starts)
        words = tuple(word for result in results for word in result.words)
        return replace(results[-1], words=words) if results else Result(key)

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
        aligning, number = request.graph is None, word_numberer(self.model.words)
        store = extract(
            utterances,
            self.model.features,
            workers,
            also_in=[corpus.folder / FOLDER] if corpus.folder else [],
            longest=limits.UTTERANCE_SECONDS if aligning else WHOLE_SECONDS,
        )
        faults = {n: utterances[n].blame(p) for n, p in store.contents.problems.items()}
        transcripts: list[tuple[int, ...]] = [()] * len(utterances)
        for n, u in enumerate(utterances if aligning else ()):
            try:
                transcripts[n] = tuple(number(word, u.origin or u.id) for word in u.words or ())
            except InputError as error:
                faults[n] = error.problems[0]
        data = Dataset.of(
            store, [u.id for u in utterances], speaker_numbers(utterances), transcripts
        )
        results = decode(request, prepare(self.model, data, self._graph, workers), workers)
        for n, (utterance, result) in enumerate(zip(utterances, results, strict=True)):
            if n in faults and faults[n].cause == TOO_LONG and not aligning:
                try:
                    yield self._long(request, utterance, workers)
                except InputError as error:
                    problems += map(utterance.blame, error.problems)
            elif n in faults:
                problems.append(faults[n])
            elif aligning and len(result.words) != len(transcripts[n]):
                problems.append(utterance.blame(_too_short(utterance.recording.path)))
            else:
                yield result


def _too_short(name: str) -> Problem:
    return Problem(name, "is too short for its transcript", "Check that the two belong together")


def _portions(corpus: Corpus) -> Iterator[list[Utterance]]:
    """Parts small enough to hold, which keep speakers together as far as that allows."""
    if len(corpus.utterances) <= HELD_UTTERANCES:
        yield from filter(None, [corpus.utterances])
        return
    portion: list[Utterance] = []
    for utterance in sorted(corpus.utterances, key=lambda u: u.speaker or ""):
        new_speaker = portion and (
            not utterance.speaker or utterance.speaker != portion[-1].speaker
        )
        if len(portion) >= (HELD_UTTERANCES // 2 if new_speaker else HELD_UTTERANCES):
            yield portion
            portion = []
        portion.append(utterance)
    yield portion


def load(
    model: Where, *, grammar: GrammarSpec | None = None, reject: bool = False, exact: bool = False
) -> Recognizer:
    """Open a model.npz, or a folder that holds one.

    `grammar` replaces the model's own: "loop", "word", a count such as "4" or "2-7", a list of
    phrases, or a file of phrases or JSGF. `reject` drops speech from outside the vocabulary.
    `exact` turns pruning off.
    """
    return Recognizer(load_model(Path(model)), grammar, reject, exact)
