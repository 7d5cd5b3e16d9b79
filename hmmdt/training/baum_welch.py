"""Each utterance against its own transcript: expected statistics, or the best alignment."""

import numpy as np

from hmmdt.features.dataset import Batch, Dataset
from hmmdt.grammar import chains
from hmmdt.graph import compile_graph
from hmmdt.hmms import Hmms
from hmmdt.search import Paths, best_paths, forward_backward, log_scores, score_own_words
from hmmdt.statistics import Statistics

SMALLEST_POSTERIOR = 1e-4


def expect(hmms: Hmms, chunk: Dataset) -> Statistics:
    """Baum-Welch's expectation step. An utterance too short for its words adds nothing."""
    statistics = Statistics.empty(hmms)
    for part, batch in chunk.batches(hmms.states):
        graph = compile_graph(chains(part.transcripts), hmms)
        scores = score_own_words(hmms, batch, graph)
        totals, cells = forward_backward(
            scores, graph, -np.log(SMALLEST_POSTERIOR), statistics.visits
        )
        statistics.add(hmms, batch.frames, cells._replace(values=np.exp(cells.values)))
        aligned = np.isfinite(totals)
        statistics.objective += float(log_scores(scores, totals)[aligned].sum())
        statistics.count += float(part.lengths[aligned].sum())
    return statistics


def align(hmms: Hmms, part: Dataset, batch: Batch) -> Paths:
    graph = compile_graph(chains(part.transcripts), hmms)
    return best_paths(score_own_words(hmms, batch, graph), graph)


def fits(hmms: Hmms, data: Dataset) -> np.ndarray:
    """Whether each utterance has a frame for every state of its transcript."""
    lengths = hmms.lengths.tolist()
    needed = [sum(lengths[w] for w in words) or lengths[-1] or np.inf for words in data.transcripts]
    return data.lengths >= np.array(needed)
