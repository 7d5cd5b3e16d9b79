"""Scoring in two passes: a coarse model picks the cells that are worth scoring exactly."""

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.statistics import Cells
from hmmdt.features.dataset import Batch
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.forward_backward import PrunedTrellis, within_beam
from hmmdt.search.scoring import score_graph_states, score_near, score_strided, with_exact_non_words
from hmmdt.search.viterbi import Paths
from hmmdt.support.arrays import Array

EXACT = 0.0  # the beam that stands for no pruning
# The share of the beam that a best path should need. Nearer the edge, a better one may be pruned.
SAFE_SHARE = 0.6
SMALLEST_SAVING = 3  # Gaussians per coarse Gaussian; with fewer, two passes cost more than one
COARSE_STRIDE = 3  # frames that share one coarse score; their windows overlap, so little is lost
NARROWEST, WIDEST = 20.0, 1000.0  # nats; the narrowest beam chosen, and the widest need measured
SAFE_QUANTILE = 0.98  # the share of utterances whose best path should stay within SAFE_SHARE
FEWEST_UTTERANCES = 50  # the number needed to measure that quantile
ALIGNMENT_BEAM = 40.0  # nats; when the words are known, the coarse model seldom errs by more


def is_worthwhile(hmms: AcousticModel) -> bool:
    """Return whether the coarse model is small enough for two passes to be quicker than one."""
    needs_all_states = hmms.filler_cost is not None
    return (
        not needs_all_states and hmms.gaussian_count >= SMALLEST_SAVING * hmms.coarse.gaussian_count
    )


def score_coarsely(hmms: AcousticModel, batch: Batch) -> Scores:
    """Return the batch's scores for a first pass, from fewer Gaussians and fewer frames."""
    return score_strided(hmms.coarse, batch, COARSE_STRIDE)


def score_transcripts(hmms: AcousticModel, batch: Batch, graphs: Graph) -> Scores:
    """Return the scores that are needed to align each utterance with its own graph."""
    if not is_worthwhile(hmms):
        return score_graph_states(hmms, batch, graphs)
    coarse = score_graph_states(hmms.coarse, batch, graphs)
    pruned = within_beam(coarse, graphs, ALIGNMENT_BEAM)
    return score_near(hmms, batch, pruned.cells)


def _narrowest_beams(paths: Paths, pruned: PrunedTrellis) -> Array:
    """Return the narrowest beam that keeps each path, or infinity if `pruned` lacks some of it."""
    times, states = pruned.cells
    on_path = paths.states[times] == states
    gaps = np.full(len(paths.states), -np.inf, np.float32)
    np.maximum.at(gaps, times[on_path], pruned.gaps[on_path])
    return -np.minimum.reduceat(gaps, paths.bounds[:-1])


def needed_beams(hmms: AcousticModel, batch: Batch, graph: Graph, exact: Paths) -> Array:
    """Return the beam, at most WIDEST, that the coarse pass needs to keep each exact path.

    Utterances that have no path are left out.
    """
    pruned = within_beam(score_coarsely(hmms, batch), graph, WIDEST)
    return np.minimum(_narrowest_beams(exact, pruned), WIDEST)[exact.found]


def choose_beam(needed: Array) -> float:
    """Return a beam that covers all these needed beams, and most of them with room to spare.

    Return EXACT if too few utterances were measured.
    """
    if len(needed) < FEWEST_UTTERANCES:
        return EXACT
    safe_for_most = np.quantile(needed, SAFE_QUANTILE) / SAFE_SHARE
    return float(max(safe_for_most, needed.max(), NARROWEST))


def score_selected(hmms: AcousticModel, batch: Batch, graphs: list[Graph], beam: float) -> Scores:
    """Return exact scores for the cells that a coarse pass through any of the graphs keeps.

    The other cells keep their coarse scores, so a path through them is misjudged but not lost.
    Silence and other speech are always scored exactly. The coarse model judges them worst, and a
    lone word often vies with them.
    """
    coarse = score_coarsely(hmms, batch)
    cells, *others = (within_beam(coarse, graph, beam).cells for graph in graphs)
    if others:
        cells = Cells(*map(np.concatenate, zip(cells, *others, strict=True)))
        cells = cells.at(np.argsort(cells.times, kind="stable"))
    in_words = cells.at(~hmms.is_non_word[cells.states])
    return score_near(hmms, batch, in_words, otherwise=with_exact_non_words(hmms, batch, coarse))
