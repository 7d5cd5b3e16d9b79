"""From a dataset to words, with their times and, on request, confidences and alternatives."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmdt import confidence, pruning
from hmmdt.adaptation import estimate_transforms
from hmmdt.arrays import Array
from hmmdt.confidence import NOISE_LEAD
from hmmdt.features.activity import has_speech
from hmmdt.features.dataset import UNKNOWN, Batch, Dataset
from hmmdt.features.mfcc import HOP, TIME, WINDOW
from hmmdt.grammar import chains
from hmmdt.graph import compile_graph
from hmmdt.hmms import Hmms
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.model import Model
from hmmdt.parallel import Workers
from hmmdt.search import Paths, best_strings, score_all, scored_paths

ADAPTATION_PASSES = 2
BEAM_MARGIN = 1.2  # new speakers can need more than any in dev did


class Word(NamedTuple):
    """A word, its times in seconds, and the probability that it is right."""

    text: str
    start: float
    end: float
    confidence: float | None = None


class Alternative(NamedTuple):
    """A word string, and its log score less the best string's."""

    text: str
    score: float


@dataclass(frozen=True)
class Result:
    """What was heard in one utterance."""

    id: str
    words: tuple[Word, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    seconds: float = 0.0  # where the sound ends

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    def __str__(self) -> str:
        return self.text

    def delayed(self, seconds: float) -> "Result":
        words = tuple(
            w._replace(start=round(w.start + seconds, 3), end=round(w.end + seconds, 3))
            for w in self.words
        )
        return replace(self, words=words, seconds=round(self.seconds + seconds, 3))


class Request(NamedTuple):
    model: Model
    graph: Graph | None  # None aligns each utterance with its transcript
    exact: bool = False
    confidence: bool = False
    reject: bool = False
    alternatives: int = 0
    least_lead: float = NOISE_LEAD  # as a share of the usual one; below it, a sound is noise


def _first_pass(hmms: Hmms, graph: Graph, _: Dataset, batch: Batch) -> Paths:
    return pruning.search(hmms, batch, graph, pruning.EXACT)


def prepare(model: Model, data: Dataset, graph: Graph, workers: Workers) -> Dataset:
    """The data in the model's view, adapted to each known speaker from a first decoding."""
    data = data.viewed(model.view)
    if model.target is None or (data.speakers == UNKNOWN).all():
        return data
    # The coarse model's words are nearly as good a guide as the full model's.
    guess = partial(_first_pass, model.hmms.coarse, graph)
    for _ in range(ADAPTATION_PASSES):
        data = data.adapted(estimate_transforms(model.target, data, guess, workers))
    return data


def _audible(request: Request, rows: Array, batch: Batch, paths: Paths) -> Array:
    """Whether each utterance holds speech, and not just noise."""
    if request.graph is None:
        return np.ones(len(paths.totals), bool)
    model, audible = request.model, has_speech(rows, batch.bounds)
    if model.calibration and (least := request.least_lead * model.calibration.usual_lead):
        audible &= confidence.leads(model.hmms, batch, paths) >= least
    return audible


def _alternatives(request: Request, scores: Scores, graph: Graph) -> list[tuple[Alternative, ...]]:
    model = request.model
    return [
        tuple(
            Alternative(" ".join(model.words[w] for w in words), round(total - found[0][1], 3))
            for words, total in found
        )
        for found in best_strings(scores, graph, model.hmms.silence, request.alternatives)
    ]


def _decode_batch(request: Request, part: Dataset, batch: Batch) -> Iterator[Result]:
    model, hmms, rows = request.model, request.model.hmms, part.rows()
    graph = request.graph or compile_graph(chains(part.transcripts), hmms)
    if request.confidence or request.reject or request.alternatives or request.graph is None:
        scores = score_all(hmms, batch)
        paths = scored_paths(scores, graph)
    else:
        beam = pruning.EXACT if request.exact else BEAM_MARGIN * model.beam
        paths = pruning.search(hmms, batch, graph, beam)
    audible = _audible(request, rows, batch, paths)
    words, starts, ends = paths.segments(hmms.silence)
    kept = audible[np.searchsorted(batch.bounds, starts, "right") - 1]
    beliefs = np.full(len(words), None)
    if (request.confidence or request.reject) and (calibration := model.calibration):
        evidence = confidence.evidence(hmms, scores, request.graph or model.graph(), paths)
        beliefs = confidence.probability(evidence @ calibration.correct).round(4)
        if request.reject:
            kept &= evidence @ calibration.known >= calibration.reject_below

    # A frame stands for the hop at the middle of its window.
    times = rows[:, TIME].astype(float) + (WINDOW - HOP) / 2
    columns = words, times[starts].round(3), (times[ends - 1] + HOP).round(3), beliefs
    listed = zip(*(column[kept].tolist() for column in columns), strict=True)
    heard = [Word(model.words[word], *rest) for word, *rest in listed]
    edges = np.searchsorted(starts[kept], batch.bounds).tolist()
    seconds = (times[batch.bounds[1:] - 1] + (WINDOW + HOP) / 2).round(3).tolist()
    others = _alternatives(request, scores, graph) if request.alternatives else [()] * len(part)
    for u, key in enumerate(part.ids):
        own = tuple(heard[edges[u] : edges[u + 1]])
        yield Result(key, own, others[u] if audible[u] else (), seconds[u])


def _decode_chunk(request: Request, chunk: Dataset) -> list[Result]:
    batches = chunk[chunk.lengths > 0].batches(request.model.hmms.states)
    results = (result for part, batch in batches for result in _decode_batch(request, part, batch))
    pairs = zip(chunk.ids, chunk.lengths, strict=True)
    return [next(results) if length else Result(key) for key, length in pairs]


def decode(request: Request, data: Dataset, workers: Workers) -> list[Result]:
    """A result for each utterance of prepared data, in order."""
    chunks = workers.map(_decode_chunk, request, data.chunks(), "Decoding")
    return [result for chunk in chunks for result in chunk]
