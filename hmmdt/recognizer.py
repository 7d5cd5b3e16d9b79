"""A loaded model, put to work on files, arrays, data sets and streams."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.model import Model
from hmmdt.acoustic.model_file import load_model
from hmmdt.corpus import audio
from hmmdt.corpus.reading import read_corpus, read_inputs
from hmmdt.corpus.records import Corpus
from hmmdt.corpus.sources import SoundLike, checked_rate
from hmmdt.corpus.words import numberer
from hmmdt.decoding.corpora import decode_utterances
from hmmdt.decoding.grammars import grammar_for
from hmmdt.decoding.live import Listener
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.decoding.results import Result
from hmmdt.features.streams import open_stream
from hmmdt.grammar.user import GrammarSpec
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.support import limits
from hmmdt.support.errors import InputError, Problem, refuse
from hmmdt.support.files import Where
from hmmdt.support.pools import start_workers
from hmmdt.warm_up import warm_up

USUAL_SENSITIVITY = 0.5


class Recognizer:
    """Turns audio into words. It never changes, so threads can share one.

    `load` makes one from a file, and describes the other parameters.
    """

    def __init__(
        self,
        model: Model,
        grammar: GrammarSpec | None = None,
        reject: bool = False,
        exact: bool = False,
        sensitivity: float | None = None,
        pause: float | None = None,
        lexicon: Where | None = None,
    ) -> None:
        if sensitivity is not None and not 0 < sensitivity < 1:
            raise refuse("sensitivity", f"is {sensitivity}", "Give a number between 0 and 1")
        if pause is not None and not pause > 0:
            raise refuse("pause", f"is {pause}", "Give a number of seconds above 0")
        if reject and sensitivity is None:
            sensitivity = USUAL_SENSITIVITY
        model, automaton, spelling = grammar_for(model, grammar, lexicon)
        warm_up()
        self.model = model
        pause = pause and min(pause, limits.PAUSE_SECONDS)
        graph = DecodingGraph.of(
            model, automaton, sensitivity=sensitivity, pause=pause, exact=exact
        )
        self._pipeline = Pipeline(model, graph, spelling, pause)

    def recognize(
        self,
        sound: SoundLike,
        rate: int | None = None,
        *,
        nbest: int = 0,
        longest: float = math.inf,
    ) -> Result:
        """All the words in a sound of any length.

        Parameters
        ----------
        sound
            A path, an open file or a file's bytes; or, with `rate`, an array of samples or the
            bytes of 16-bit mono. A model of features from elsewhere takes a (frames, width) array
            or a .npy file.
        nbest
            How many of the best strings to list as `alternatives`.
        longest
            Refuse a sound of more seconds than this. A small file can hold hours.
        """
        return _only(
            self._asking(True, nbest).decode(
                [open_stream(self.model.front_end, sound, rate, longest)]
            )
        )

    def listen(self, rate: int, *, partial: bool = False, nbest: int = 0) -> Listener:
        """A listener to `feed` live audio to. With `partial`, it also guesses as words come."""
        return Listener(self._asking(True, nbest), checked_rate(rate), partial)

    def stream(
        self, chunks: Iterable[Any], rate: int | None = None, *, nbest: int = 0
    ) -> Iterator[Result]:
        """The final result of each utterance in live audio, as soon as it is over.

        `chunks` are arrays or the bytes of 16-bit mono; or it is an open file or pipe.
        """
        return (r for r in self.events(chunks, rate, nbest=nbest) if r.kind == "final")

    def events(
        self,
        chunks: Iterable[Any],
        rate: int | None = None,
        *,
        partial: bool = False,
        nbest: int = 0,
    ) -> Iterator[Result]:
        """Like `stream`, with the no-matches and, on request, the partial results too."""
        if hasattr(chunks, "read"):
            blocks = audio.read_pipe(chunks, rate)
            if (first := next(blocks, None)) is None:
                return
            chunks, rate = (
                (block.samples for block in chain([first], blocks)),
                int(first.sample_rate),
            )
        listener = self.listen(checked_rate(rate), partial=partial, nbest=nbest)
        for chunk in chunks:
            yield from listener.feed(chunk)
        yield from listener.flush()

    def align(self, sound: SoundLike, text: str, rate: int | None = None) -> Result:
        """When each word of `text` is said, and each phone if it has them, at any length."""
        words = self.model.words_in(text)
        model = vocabulary.with_words(self.model, words, "text")
        transcript = numberer(model.words)(words, "text")
        stream = open_stream(model.front_end, sound, rate)
        return _only(self._aligning(model, True).align([stream], [transcript]))

    def decode(
        self,
        *inputs: Where,
        confidence: bool = True,
        nbest: int = 0,
        speaker_pattern: str | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        allow_pipes: bool = False,
    ) -> Iterator[Result]:
        """A result for each utterance of DATA or audio files, adapted to each known speaker.

        Input that cannot be read raises one InputError, after the results of all the rest.
        """
        corpora = read_inputs(
            [Path(path) for path in inputs],
            allow_pipes,
            self.model.front_end.reads,
            speaker_pattern,
        )
        return _all(self._asking(confidence, nbest), corpora, jobs, scheduler)

    def align_data(
        self,
        data: Where,
        *,
        confidence: bool = True,
        lexicon: Where | None = None,
        speaker_pattern: str | None = None,
        jobs: int | None = None,
        allow_pipes: bool = False,
    ) -> Iterator[Result]:
        """Like `decode`, with each utterance held to its transcript. `lexicon` adds words."""
        corpus = read_corpus(
            Path(data),
            allow_pipes=allow_pipes,
            source=self.model.front_end.reads,
            speaker_pattern=speaker_pattern,
        )
        model = self.model
        if lexicon is not None:
            model, _ = vocabulary.with_lexicon(model, lexicon)
        words = dict.fromkeys(word for u in corpus.utterances for word in model.words_in(u.text))
        model = vocabulary.with_words(model, words, data)
        return _all(self._aligning(model, confidence), [corpus], jobs, None, aligning=True)

    def _asking(self, confidence: bool, nbest: int) -> Pipeline:
        if not 0 <= nbest <= limits.RIVALS:
            raise refuse("nbest", f"is {nbest}", f"Ask for at most {limits.RIVALS} strings")
        return replace(self._pipeline, confidence=confidence, alternatives=nbest)

    def _aligning(self, model: Model, confidence: bool) -> Pipeline:
        """For the model itself, or the same with more words."""
        pipeline = self._pipeline
        if model is not self.model:
            pipeline = Recognizer(model)._pipeline
        return replace(pipeline, confidence=confidence)


def _only(outcomes: list[Result | Problem]) -> Result:
    (outcome,) = outcomes
    if isinstance(outcome, Problem):
        raise InputError(outcome)
    return outcome


def _all(
    pipeline: Pipeline,
    corpora: list[Corpus],
    jobs: int | None,
    scheduler: str | None,
    aligning: bool = False,
) -> Iterator[Result]:
    problems = [problem for corpus in corpora for problem in corpus.problems]
    with start_workers(jobs, scheduler) as workers:
        for corpus in corpora:
            for outcome in decode_utterances(pipeline, corpus.utterances, workers, aligning):
                if isinstance(outcome, Problem):
                    problems.append(outcome)
                else:
                    yield outcome
    if problems:
        raise InputError(*problems)


def load(
    model: Where,
    *,
    grammar: GrammarSpec | None = None,
    reject: bool = False,
    exact: bool = False,
    sensitivity: float | None = None,
    pause: float | None = None,
    lexicon: Where | None = None,
) -> Recognizer:
    """Open a model.npz, or a folder that holds one.

    Parameters
    ----------
    grammar
        Replaces the model's own: "loop", "word", a count such as "4" or "2-7", a list of phrases,
        or a file of phrases, of JSGF or of an ARPA bigram.
    reject
        Spot the words in any audio: keep only those that the evidence bears out.
    exact
        Turn pruning off.
    sensitivity
        Between 0 and 1. It implies `reject`, which alone means 0.5. A higher one misses fewer
        words, and raises more false alarms.
    pause
        The seconds without a word that end an utterance.
    lexicon
        More pronunciations, for a model of phones. Unless the grammar names its words, they all
        join the model's own.
    """
    return Recognizer(load_model(model), grammar, reject, exact, sensitivity, pause, lexicon)
