"""The search's settings, chosen on dev: word penalty, bigram scale and beam."""

from collections.abc import Sequence

import numpy as np
from kaldialign import edit_distance

from hmmdt import pruning
from hmmdt.arrays import Array
from hmmdt.features.dataset import Dataset
from hmmdt.grammar import Grammar, loop
from hmmdt.graph import compile_graph
from hmmdt.hmms import Hmms
from hmmdt.kernels.trellis import Graph
from hmmdt.model import Tuning
from hmmdt.parallel import Workers
from hmmdt.search import best_paths, score_all

PENALTIES = (0, 15, 30, 45, 60, 80, 110, 150)
SCALES, BIGRAM_PENALTIES = (7, 13, 20), (5, 30, 55)


def count_errors(said: Sequence[Sequence[int]], heard: Sequence[Sequence[int]]) -> Array:
    """Word errors, and wrong strings."""
    wrong = [edit_distance(a, b)["total"] for a, b in zip(said, heard, strict=True) if a != b]
    return np.array([sum(wrong), len(wrong)])


def _try_graphs(job: tuple[Hmms, list[Graph]], chunk: Dataset) -> list[tuple[Array, Array]]:
    """For each batch: the errors under each graph, and the beams that exact paths needed."""
    hmms, graphs = job
    results = []
    for part, batch in chunk.batches(hmms.states):
        scores = score_all(hmms, batch)
        paths = [best_paths(scores, graph) for graph in graphs]
        errors = [count_errors(part.transcripts, path.strings(hmms.silence))[0] for path in paths]
        usual, beams = len(PENALTIES) // 2, np.empty(0)
        if pruning.worthwhile(hmms):
            beams = pruning.needed_beams(hmms, batch, graphs[usual], paths[usual])
        results.append((np.array(errors), beams))
    return results


def _valley(errors: Array) -> tuple[int, ...]:
    """The middle of the lowest region. Neighbours vote, since single points on dev are noisy."""
    smooth = errors.astype(float)
    for axis in range(errors.ndim):
        padded = np.pad(smooth, [(int(a == axis),) * 2 for a in range(errors.ndim)], "edge")
        smooth = np.apply_along_axis(np.convolve, axis, padded, [1, 2, 1], "valid")
    lowest = np.argwhere(smooth == smooth.min())
    return tuple(lowest[len(lowest) // 2])


def tune(hmms: Hmms, dev: Dataset, bigram: Grammar | None, workers: Workers) -> Tuning:
    graphs = [compile_graph(loop(hmms.silence), hmms, penalty) for penalty in PENALTIES]
    if bigram is not None:
        graphs += [
            compile_graph(bigram, hmms, p, scale) for scale in SCALES for p in BIGRAM_PENALTIES
        ]
    counts, beams = zip(
        *workers.sum(_try_graphs, (hmms, graphs), dev.chunks(), "Tuning"), strict=True
    )
    errors, beam = np.sum(counts, axis=0), pruning.choose_beam(np.concatenate(beams))
    (best,) = _valley(errors[: len(PENALTIES)])
    if bigram is not None:
        grid = errors[len(PENALTIES) :].reshape(len(SCALES), -1)
        row, column = _valley(grid)
        if grid[row, column] < errors[best] - np.sqrt(errors[best]) / 2:  # more than by chance
            return Tuning(PENALTIES[best], SCALES[row], BIGRAM_PENALTIES[column], beam)
    return Tuning(PENALTIES[best], beam=beam)
