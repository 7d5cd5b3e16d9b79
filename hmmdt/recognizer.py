"""The recogniser: a loaded model that decodes and aligns files, arrays, data sets and streams."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.filler import with_filler
from hmmdt.acoustic.model import Model
from hmmdt.acoustic.model_file import load_model
from hmmdt.alignment.results import Alignment
from hmmdt.corpus import audio
from hmmdt.corpus.folders import AUDIO_SUFFIXES, read_pair
from hmmdt.corpus.reading import read_corpus, read_inputs
from hmmdt.corpus.records import Corpus, lines_of
from hmmdt.corpus.sources import SoundLike, checked_rate
from hmmdt.corpus.speakers import with_speakers
from hmmdt.decoding.corpora import decode_utterances
from hmmdt.decoding.grammars import grammar_for
from hmmdt.decoding.live import Listener
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.decoding.results import Result
from hmmdt.features.streams import open_stream
from hmmdt.grammar.acceptor import Acceptor
from hmmdt.grammar.user import GrammarSpec
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.support import limits
from hmmdt.support.errors import refuse, with_problems_last
from hmmdt.support.files import Where
from hmmdt.support.pools import start_workers

USUAL_SENSITIVITY = 0.5  # the sensitivity, from 0 to 1, when `reject` is given without one


class Recognizer:
    """A recogniser that turns audio into words. It never changes, so threads can share one.

    `load` makes one from a file, and its docstring describes the parameters after `model`.

    Attributes
    ----------
    guesses : str
        The pronunciations that were guessed for the grammar, as the lines of a lexicon file.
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
        self.model, self.guesses = model, ""
        self._pipeline: Pipeline | None = None  # an open model can align without a grammar
        if model.words or grammar is not None or lexicon is not None:
            self.model, automaton, interpreter = grammar_for(model, grammar, lexicon)
            self.guesses = vocabulary.log_guesses(model, self.model)
            model = self.model if sensitivity is None else with_filler(self.model)
            pause = pause and min(pause, limits.PAUSE_SECONDS)
            graph = DecodingGraph.of(
                model, automaton, sensitivity=sensitivity, pause=pause, exact=exact
            )
            self._pipeline = Pipeline(model, graph, interpreter, pause)

    def phrases(self, most: int = 100) -> list[str] | None:
        """Return every phrase that the grammar allows, or None if there are more than `most`."""
        if self._pipeline is None:
            return []
        strings = Acceptor(self._pipeline.graph.grammar).strings(most)
        if strings is None:
            return None
        return [" ".join(self._pipeline.interpreter(self.model.spell(s)).words) for s in strings]

    def recognize(
        self,
        sound: SoundLike,
        rate: int | None = None,
        *,
        nbest: int = 0,
        longest: float = math.inf,
    ) -> Result:
        """Return the words in a sound of any length, as one Result.

        Parameters
        ----------
        sound
            A path, an open file or a file's bytes; or, with `rate`, an array of samples or the
            bytes of 16-bit mono. A model trained on precomputed features takes a (frames, width)
            array or a .npy file.
        nbest
            How many of the best strings to list as `alternatives`.
        longest
            The longest sound to accept, in seconds. Even a small file can hold hours.
        """
        pipeline = self._decoding_pipeline(True, nbest)
        stream = open_stream(self.model.front_end, sound, rate, longest)
        (result,) = with_problems_last(pipeline.decode([stream]))
        return result

    def listen(self, rate: int, *, partial: bool = False, nbest: int = 0) -> Listener:
        """Return a listener to `feed` with live audio at the sample rate `rate`.

        With `partial`, it also gives partial results while an utterance is still being spoken.
        """
        return Listener(self._decoding_pipeline(True, nbest), checked_rate(rate), partial)

    def stream(
        self, chunks: Iterable[Any], rate: int | None = None, *, nbest: int = 0
    ) -> Iterator[Result]:
        """Yield the final result of each utterance in live audio, as soon as the utterance ends.

        `chunks` is an open file or pipe, or an iterable of arrays or of bytes of 16-bit mono.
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
        """Yield the results of `stream`, the no-matches and, with `partial`, partial results."""
        if hasattr(chunks, "read"):
            blocks = audio.read_pipe(chunks, rate)
            if (first := next(blocks, None)) is None:
                return
            chunks = (block.samples for block in chain([first], blocks))
            rate = int(first.sample_rate)
        listener = self.listen(checked_rate(rate), partial=partial, nbest=nbest)
        for chunk in chunks:
            yield from listener.feed(chunk)
        yield from listener.flush()

    def align(
        self, sound: SoundLike, text: str, rate: int | None = None, *, jobs: int | None = None
    ) -> Alignment:
        """Return when each word of `text` is said in a sound of any length, and where they differ.

        A model of phones also gives the times of each phone. `sound` is as in `recognize`.
        """
        from hmmdt.alignment.aligner import Aligner  # so that decoding starts without it

        lines = lines_of(text)
        stream = open_stream(self.model.front_end, sound, rate)
        with start_workers(jobs) as workers:
            return Aligner(self.model, lines, True).align(stream, lines, None, workers)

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
        """Yield a result for each utterance of DATA or audio files, adapted to each known speaker.

        Input that cannot be read raises one InputError, after the results of all the rest.
        """
        corpora = read_inputs(
            [Path(path) for path in inputs],
            allow_pipes,
            self.model.front_end.reads,
            speaker_pattern,
        )
        return _corpus_results(self._decoding_pipeline(confidence, nbest), corpora, jobs, scheduler)

    def align_data(
        self,
        data: Where,
        *,
        text: Where | None = None,
        confidence: bool = True,
        lexicon: Where | None = None,
        speaker_pattern: str | None = None,
        jobs: int | None = None,
        allow_pipes: bool = False,
    ) -> Iterator[Alignment]:
        """Yield the alignment of each recording in `data`, which is DATA or one audio file.

        Each segment that a Kaldi directory or a table lists gets an alignment of its own.

        Parameters
        ----------
        text
            The audio file's text, subtitles or TextGrid. By default it is the file beside it.
        lexicon
            A file of more pronunciations, for a model of phones.

        The other options are as in `decode`, and so are the errors.
        """
        from hmmdt.alignment.corpora import align_corpus

        path, source = Path(data), self.model.front_end.reads
        if text is not None or path.suffix.lower() in AUDIO_SUFFIXES:
            corpus = with_speakers(read_pair(path, Path(text) if text else None), speaker_pattern)
        else:
            corpus = read_corpus(
                path, allow_pipes=allow_pipes, source=source, speaker_pattern=speaker_pattern
            )
        model = self.model
        if lexicon is not None:
            model, _ = vocabulary.with_lexicon(model, lexicon)
        return align_corpus(model, corpus, confidence, jobs)

    def _decoding_pipeline(self, confidence: bool, nbest: int) -> Pipeline:
        if not 0 <= nbest <= limits.RIVALS:
            raise refuse("nbest", f"is {nbest}", f"Ask for at most {limits.RIVALS} strings")
        if self._pipeline is None:
            raise vocabulary.no_words()
        return replace(self._pipeline, confidence=confidence, alternatives=nbest)


def _corpus_results(
    pipeline: Pipeline,
    corpora: list[Corpus],
    jobs: int | None,
    scheduler: str | None,
) -> Iterator[Result]:
    """Yield each utterance's result, and then raise one InputError if any input had a problem."""
    problems = [problem for corpus in corpora for problem in corpus.problems]
    with start_workers(jobs, scheduler) as workers:
        outcomes = (decode_utterances(pipeline, corpus.utterances, workers) for corpus in corpora)
        yield from with_problems_last(chain(problems, chain.from_iterable(outcomes)))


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
    """Return a Recognizer for a model.npz, a folder that holds one, or "en", the English model.

    Parameters
    ----------
    grammar
        A grammar to use in place of the model's: "loop", "word", a count such as "4" or "2-7", a
        list of phrases, or a file of phrases, of JSGF or of an ARPA bigram.
    reject
        Spot the words in audio that is mostly something else: a string then needs more evidence.
    exact
        Turn pruning off.
    sensitivity
        A number between 0 and 1. A higher one misses fewer words, and raises more false alarms.
        Giving one implies `reject`, and `reject` alone means 0.5.
    pause
        The seconds without a word that end an utterance.
    lexicon
        A file of more pronunciations, for a model of phones. Unless the grammar names its words,
        they all join the model's vocabulary.
    """
    return Recognizer(load_model(model), grammar, reject, exact, sensitivity, pause, lexicon)
