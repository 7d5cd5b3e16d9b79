"""Two passes: a coarse model finds the cells that matter, and only those are scored exactly."""

import numpy as np

from hmmdt.arrays import Array, ranges
from hmmdt.features.dataset import Batch
from hmmdt.hmms import Hmms
from hmmdt.kernels.gmm import cover
from hmmdt.kernels.lanes import LANES
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search import Cells, Paths, forward_backward, score_all, score_spans, scored_paths

EXACT = 0.0  # as a beam
SAFE_SHARE = 0.6  # of the beam; a path that goes deeper may have had a better one cut off
SMALLEST_SAVING = 3  # Gaussians for each coarse one
WIDEST = 1000.0


def worthwhile(hmms: Hmms) -> bool:
    return len(hmms.weights) >= SMALLEST_SAVING * len(hmms.coarse.weights)


def score_near(hmms: Hmms, batch: Batch, cells: Cells) -> Scores:
    """Exact scores of these cells, and of the following frames that come free with them."""
    lengths = np.diff(batch.bounds)
    ends = np.repeat(batch.bounds[1:], lengths)
    spans = np.empty((len(cells.times), 4), np.int64)
    count = cover(cells.times, cells.states, ends, np.zeros(hmms.states, np.int64), spans)
    return score_spans(hmms, batch, spans[:count], partial=True)


def depths(paths: Paths, cells: Cells) -> Array:
    """For each path, the narrowest beam that keeps all of it; infinite if `cells` does not."""
    on_path = paths.states[cells.times] == cells.states
    gaps = np.full(len(paths.states), -np.inf, np.float32)
    np.maximum.at(gaps, cells.times[on_path], cells.values[on_path])
    return -np.minimum.reduceat(gaps, paths.bounds[:-1])


def needed_beams(hmms: Hmms, batch: Batch, graph: Graph, exact: Paths) -> Array:
    """The beam that each utterance's exact path needs."""
    _, cells = forward_backward(score_all(hmms.coarse, batch), graph, WIDEST)
    return np.minimum(depths(exact, cells), WIDEST)[np.isfinite(exact.totals)]


def choose_beam(needed: Array) -> float:
    """Wide enough that few of the measured utterances would have been searched again."""
    if len(needed) < 50:  # too few to tell
        return EXACT
    return float(max(np.quantile(needed, 0.98) / SAFE_SHARE, needed.max(), 20))


def search(hmms: Hmms, batch: Batch, graph: Graph, beam: float) -> Paths:
    """Best paths, with true log scores. One that nears the beam's edge is searched in full."""
    if beam == EXACT:
        return scored_paths(score_all(hmms, batch), graph)
    _, cells = forward_backward(score_all(hmms.coarse, batch), graph, beam)
    paths = scored_paths(score_near(hmms, batch, cells), graph)
    doubtful = depths(paths, cells) > SAFE_SHARE * beam
    if doubtful.any():
        lengths = np.diff(batch.bounds)[doubtful]
        times = ranges(batch.bounds[:-1][doubtful], lengths)
        frames = np.take(batch.frames, np.pad(times, (0, LANES)), axis=1)
        again = search(hmms, Batch(frames, np.append(0, lengths.cumsum())), graph, EXACT)
        paths.totals[doubtful] = again.totals
        paths.states[times], paths.entered[times] = again.states, again.entered
    return paths
