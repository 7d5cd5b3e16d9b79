"""Two passes: a coarse model finds the cells that matter, and only those are scored exactly."""

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.statistics import Cells
from hmmdt.features.dataset import Batch
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.forward_backward import PrunedTrellis, within_beam
from hmmdt.search.scoring import score_near, score_own_states, score_strided
from hmmdt.search.viterbi import Paths
from hmmdt.support.arrays import Array

EXACT = 0.0  # as a beam
SAFE_SHARE = 0.6  # of the beam; a path that goes deeper may have had a better one cut off
SMALLEST_SAVING = 3  # Gaussians for each coarse one; with fewer, two passes cost more than one
COARSE_STRIDE = 3  # frames; the windows of so many overlap, and 2 needs no narrower a beam
NARROWEST, WIDEST = 20.0, 1000.0  # nats
SAFE_QUANTILE = 0.98  # of utterances, that should need no second search
FEWEST_UTTERANCES = 50  # to measure that quantile on
ALIGNMENT_BEAM = 40.0  # nats; with the words known, the coarse model is seldom further out


def is_worthwhile(hmms: AcousticModel) -> bool:
    """Whether the coarse model is enough smaller to pay for a second pass."""
    return hmms.gaussian_count >= SMALLEST_SAVING * hmms.coarse.gaussian_count


def score_coarsely(hmms: AcousticModel, batch: Batch) -> Scores:
    """For a first pass: with fewer Gaussians, and at fewer frames."""
    return score_strided(hmms.coarse, batch, COARSE_STRIDE)


def score_transcripts(hmms: AcousticModel, batch: Batch, graphs: Graph) -> Scores:
    """The cells that matter on the way through each utterance's own graph."""
    if not is_worthwhile(hmms):
        return score_own_states(hmms, batch, graphs)
    pruned = within_beam(score_own_states(hmms.coarse, batch, graphs), graphs, ALIGNMENT_BEAM)
    return score_near(hmms, batch, pruned.cells)


def _depths(paths: Paths, pruned: PrunedTrellis) -> Array:
    """For each path, the narrowest beam that keeps all of it; infinite if the pruned trellis does not."""
    times, states = pruned.cells
    on_path = paths.states[times] == states
    gaps = np.full(len(paths.states), -np.inf, np.float32)
    np.maximum.at(gaps, times[on_path], pruned.gaps[on_path])
    return -np.minimum.reduceat(gaps, paths.bounds[:-1])


def needed_beams(hmms: AcousticModel, batch: Batch, graph: Graph, exact: Paths) -> Array:
    """The beam that each of these exact paths needs."""
    pruned = within_beam(score_coarsely(hmms, batch), graph, WIDEST)
    return np.minimum(_depths(exact, pruned), WIDEST)[exact.found]


def choose_beam(needed: Array) -> float:
    """Wide enough that few of the measured utterances would have been searched again."""
    if len(needed) < FEWEST_UTTERANCES:
        return EXACT
    return float(max(np.quantile(needed, SAFE_QUANTILE) / SAFE_SHARE, needed.max(), NARROWEST))


def score_selected(hmms: AcousticModel, batch: Batch, graphs: list[Graph], beam: float) -> Scores:
    """Score exactly the cells that a coarse pass through any of the graphs finds within the beam.

    The other cells keep their coarse scores, so a path through them is misjudged but not lost.
    """
    coarse = score_coarsely(hmms, batch)
    cells, *others = (within_beam(coarse, graph, beam).cells for graph in graphs)
    if others:
        cells = Cells(*map(np.concatenate, zip(cells, *others, strict=True)))
        cells = cells.at(np.argsort(cells.times, kind="stable"))
    return score_near(hmms, batch, cells, otherwise=coarse)
