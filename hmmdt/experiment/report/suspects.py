"""Training utterances whose transcripts are probably wrong."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Model
from hmmdt.corpus.records import references_of
from hmmdt.features.dataset import Dataset
from hmmdt.grammar.automata import String
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.scoring import score_all
from hmmdt.search.viterbi import best_paths, can_align
from hmmdt.support.arrays import row_sums
from hmmdt.training.data import TrainingData

# A transcript is suspect above this d, in nats a frame. A confusion of similar words stays below.
SUSPECT_D = 2.5
MOST_LISTED = 200  # the most suspects that the report lists


class Doubt(NamedTuple):
    """An utterance's best string, and d: how far it outscores the transcript per speech frame."""

    id: str
    string: String
    d: float


def _doubts(hmms: AcousticModel, graph: DecodingGraph, chunk: Dataset) -> list[Doubt]:
    doubts: list[Doubt] = []
    for part, batch in chunk.batches(hmms.state_count):
        scores = score_all(hmms, batch)
        free = graph.best_paths(scores)
        forced = best_paths(scores, graph.transcripts(part.transcripts))
        is_speech = (free.words_by_frame() >= 0) | (forced.words_by_frame() >= 0)
        d = (free.log_scores - forced.log_scores) / np.maximum(row_sums(is_speech, batch.bounds), 1)
        doubts += map(Doubt, part.ids, free.strings(), d.tolist())
    return doubts


def find_suspects(data: TrainingData, model: Model) -> list[dict[str, Any]]:
    """Return the training utterances that another string fits far better, worst first.

    The coarse model judges, as it has too few Gaussians to have learnt a mistake by heart.
    """
    hmms, graph = model.hmms.coarse, DecodingGraph.of(model, model.flat_grammar())
    examples = data.dataset(data.utterances).projected(model.projection)
    chunks = examples[can_align(hmms, examples)].chunks()
    judge = partial(_doubts, hmms, graph)
    by_chunk = data.corpora.workers.map(judge, chunks, "Checking transcripts")
    doubts = [doubt for chunk_doubts in by_chunk for doubt in chunk_doubts]
    references = references_of(data.utterances)
    # An empty best string proves nothing, since silence also fits a faint or drowned word.
    suspects = [doubt for doubt in doubts if doubt.string and doubt.d > SUSPECT_D]
    return [
        {
            "id": key,
            "said": " ".join(references[key]),
            "heard": " ".join(model.spell(string)),
            "d": d,
        }
        for key, string, d in sorted(suspects, key=lambda doubt: -doubt.d)[:MOST_LISTED]
    ]
