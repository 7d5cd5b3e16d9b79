"""From a dataset to words, with their times and, on request, confidences and alternatives."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Model
from hmmdt.corpus.records import UNKNOWN
from hmmdt.decoding import confidence
from hmmdt.decoding.activity import has_speech
from hmmdt.decoding.adaptation import estimate_transforms
from hmmdt.decoding.results import Alternative, Result, Word
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search import pruning
from hmmdt.search.graph import transcript_graphs
from hmmdt.search.nbest import best_strings
from hmmdt.search.scoring import score_all
from hmmdt.search.viterbi import Paths, best_paths
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Workers

BEAM_MARGIN = 1.2  # new speakers can need a wider beam than any in dev did


class Request(NamedTuple):
    """What to decode with, and what to return.

    Attributes
    ----------
    aligning
        Hold each utterance to its transcript. `graph` then serves only the confidences.
    alternatives
        How many of the best strings to list.
    least_lead
        Over silence, as a share of the usual lead. Below it, a sound is noise.
    """

    model: Model
    graph: Graph
    aligning: bool = False
    exact: bool = False
    confidence: bool = False
    reject: bool = False
    alternatives: int = 0
    least_lead: float = 0.14


def _first_pass(hmms: AcousticModel, graph: Graph, _: Dataset, batch: Batch) -> Paths:
    return best_paths(score_all(hmms, batch), graph)


def prepare(model: Model, data: Dataset, graph: Graph, workers: Workers) -> Dataset:
    """The data as the model sees it: projected, and adapted to each known speaker."""
    data = data.projected(model.projection)
    if model.adaptation_target is None or (data.speakers == UNKNOWN).all():
        return data
    # The coarse model's words are nearly as good a guide as the full model's.
    guide = partial(_first_pass, model.hmms.coarse, graph)
    return data.adapted(estimate_transforms(model.adaptation_target, data, guide, workers))


def _audible(request: Request, part: Dataset, batch: Batch, paths: Paths) -> Array:
    """Whether each utterance holds speech, and not just noise."""
    if request.aligning:
        return np.ones(len(part), bool)
    model, audible = request.model, has_speech(part.stored("values"), batch.bounds)
    if model.calibration and (least := request.least_lead * model.calibration.usual_lead):
        audible &= confidence.leads_over_silence(model.hmms, batch, paths) >= least
    return audible


def _alternatives(request: Request, scores: Scores) -> list[tuple[Alternative, ...]]:
    return [
        tuple(
            Alternative(" ".join(request.model.spell(words)), round(score - ranked[0].log_score, 3))
            for words, score in ranked
        )
        for ranked in best_strings(scores, request.graph, request.alternatives)
    ]


def _decode_batch(request: Request, part: Dataset, batch: Batch) -> Iterator[Result]:
    model, hmms = request.model, request.model.hmms
    graph = transcript_graphs(part.transcripts, hmms) if request.aligning else request.graph
    if request.confidence or request.reject or request.alternatives or request.aligning:
        scores = score_all(hmms, batch)
        paths = best_paths(scores, graph)
    else:
        beam = pruning.EXACT if request.exact else BEAM_MARGIN * model.beam
        paths = pruning.search(hmms, batch, graph, beam)
    segments = paths.segments()
    beliefs, accepted = np.full(len(segments.words), None), np.ones(len(segments.words), bool)
    if (request.confidence or request.reject) and (calibration := model.calibration):
        evidence = confidence.evidence(hmms, scores, request.graph, paths)
        beliefs = expit(evidence @ calibration.correct).round(4)
        if request.reject:
            accepted = evidence @ calibration.known >= calibration.reject_below

    times = part.stored("times").astype(float).round(4)  # float32 would round ties either way
    starts = times[segments.starts].round(3).tolist()
    ends = (times[segments.ends - 1] + model.front_end.hop).round(4).round(3).tolist()
    words = list(map(Word, model.spell(segments.words.tolist()), starts, ends, beliefs.tolist()))
    edges = np.searchsorted(segments.starts, batch.bounds).tolist()
    audible = _audible(request, part, batch, paths)
    lists = _alternatives(request, scores) if request.alternatives else [()] * len(part)
    durations = part.table["seconds"].astype(float).round(6).tolist()
    for u, key in enumerate(part.ids):
        own = range(edges[u], edges[u + 1])
        kept = tuple(words[n] for n in own if audible[u] and accepted[n])
        # The list ranks strings of the vocabulary, so it means nothing once a word is rejected.
        alternatives = lists[u] if audible[u] and len(kept) == len(own) else ()
        yield Result(key, kept, alternatives, durations[u])


def _decode_chunk(request: Request, chunk: Dataset) -> list[Result]:
    batches = chunk[chunk.frame_counts > 0].batches(request.model.hmms.state_count)
    results = (result for part, batch in batches for result in _decode_batch(request, part, batch))
    utterances = zip(chunk.ids, chunk.frame_counts, chunk.table["seconds"].tolist(), strict=True)
    return [
        next(results) if frame_count else Result(key, seconds=round(seconds, 6))
        for key, frame_count, seconds in utterances
    ]


def decode(request: Request, data: Dataset, workers: Workers) -> list[Result]:
    """A result for each utterance of prepared data, in order."""
    chunks = workers.map(partial(_decode_chunk, request), data.chunks(), "Decoding")
    return [result for chunk in chunks for result in chunk]
