"""The one accumulator. Baum-Welch weighs cells by posteriors; a criterion, by signed slopes."""

from dataclasses import dataclass

import numpy as np

from hmmdt.arrays import Array
from hmmdt.hmms import Hmms
from hmmdt.kernels.gmm import visit_cells
from hmmdt.kernels.lanes import LANES
from hmmdt.search import Cells


def _visit(
    hmms: Hmms, frames: Array, times: Array, states: Array, weights: Array, sums: Array
) -> Array:
    padded = np.zeros(len(times) + LANES, np.uint32)
    padded[: len(times)] = times
    scores = np.empty((1, len(padded)), np.float32)
    visit_cells(hmms.mixtures, frames, padded, states, weights, scores, sums)
    return scores[0, : len(times)]


def score_cells(hmms: Hmms, frames: Array, times: Array, states: Array) -> Array:
    """The score of each cell. Cells of one state should be together."""
    return _visit(hmms, frames, times, states, np.empty(0), np.empty((0, 0)))


@dataclass
class Statistics:
    sums: Array  # for each Gaussian: weighted sums of x, x^2, 1, and the sum of |weight|
    visits: Array  # for each word, how often it was entered
    objective: float = 0.0  # log likelihood, or loss
    count: float = 0.0  # of the frames, or the utterances, that `objective` covers
    errors: int = 0

    @staticmethod
    def empty(hmms: Hmms) -> "Statistics":
        gaussians, dims = hmms.means.shape
        return Statistics(np.zeros((gaussians, 2 * dims + 2)), np.zeros(len(hmms.lengths)))

    @property
    def first(self) -> Array:
        return self.sums[:, : self.sums.shape[1] // 2 - 1]

    @property
    def second(self) -> Array:
        return self.sums[:, self.sums.shape[1] // 2 - 1 : -2]

    @property
    def occupancy(self) -> Array:
        return self.sums[:, -2]

    @property
    def activity(self) -> Array:
        """Occupancy with every weight taken as positive."""
        return self.sums[:, -1]

    def add(self, hmms: Hmms, frames: Array, cells: Cells) -> None:
        states = cells.states.astype(np.uint16, copy=False)
        order = np.argsort(states, kind="stable")
        weights = cells.values[order].astype(np.float64, copy=False)
        _visit(hmms, frames, cells.times[order], states[order], weights, self.sums)

    def __iadd__(self, other: "Statistics") -> "Statistics":
        self.sums += other.sums
        self.visits += other.visits
        self.objective += other.objective
        self.count += other.count
        self.errors += other.errors
        return self
