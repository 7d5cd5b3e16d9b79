"""The sufficient statistics that every kind of training accumulates.

A cell is one state at one frame. Baum-Welch weighs each cell by its posterior, and a discriminative
criterion by its derivative, which may be negative.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.features.dataset import Batch
from hmmdt.kernels import gmm, transform
from hmmdt.kernels.lanes import LANES
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Summable


class Cells(NamedTuple):
    """Some entries of a (frames, states) matrix. Both fields have the shape (cells,)."""

    times: Array
    states: Array

    def at(self, chosen: Array) -> "Cells":
        """Return the cells that an index array or a mask selects."""
        return Cells(self.times[chosen], self.states[chosen])


def _for_kernel(cells: Cells) -> Cells:
    """Return the cells in the kernels' types, with LANES of padding after the times."""
    padded_times = np.zeros(len(cells.times) + LANES, np.uint32)
    padded_times[: len(cells.times)] = cells.times
    return Cells(padded_times, cells.states.astype(np.uint16, copy=False))


def score_cells(mixtures: Mixtures, batch: Batch, cells: Cells) -> Array:
    """Return the log likelihood of each cell. It is quickest if they are sorted by state."""
    count = len(cells.times)
    scores = np.empty((1, count + LANES), np.float32)
    gmm.score_cells(mixtures.packed, batch.columns, *_for_kernel(cells), scores)
    return scores[0, :count]


def feature_slopes(mixtures: Mixtures, batch: Batch, cells: Cells, weights: Array) -> Array:
    """Return the gradient in each feature vector of the weighted sum of the cells' log likelihoods.

    The result has the shape (frames, dimensions). It is quickest if the cells are sorted by state.
    """
    slopes = np.zeros(batch.vectors.shape, np.float32)
    gmm.add_feature_slopes(
        mixtures.packed, batch.columns, *_for_kernel(cells), weights.astype(np.float64), slopes
    )
    return slopes


def full_moments(batch: Batch, classes: Array, class_count: int, weights: Array) -> Array:
    """Return each class's weighted sum of x x' over its frames, with a 1 appended to each x.

    So the last column holds the sum of the frames, and the last entry their count.

    Returns
    -------
    (classes, dimensions + 1, dimensions + 1)
    """
    width = len(batch.columns) + 1
    products = np.zeros((class_count, width, width), np.float32)
    transform.add_products(batch.columns, classes.astype("i8"), weights.astype("f4"), products)
    return products


@dataclass
class Statistics(Summable):
    """Each Gaussian's weighted sums over cells.

    Below, w is a cell's weight, x its frame and r the Gaussian's posterior within the cell's state.

    Attributes
    ----------
    occupancy : (Gaussians,)
        The sum of w r.
    activity : (Gaussians,)
        The sum of |w| r.
    first_order : (Gaussians, dimensions)
        The sum of w r x.
    second_order : (Gaussians, dimensions)
        The sum of w r x^2.
    """

    occupancy: Array
    activity: Array
    first_order: Array
    second_order: Array

    @staticmethod
    def zeros(mixtures: Mixtures) -> "Statistics":
        """Return empty statistics for these mixtures."""
        count, shape = len(mixtures.weights), mixtures.means.shape
        return Statistics(np.zeros(count), np.zeros(count), np.zeros(shape), np.zeros(shape))

    def about(self, means: Array) -> tuple[Array, Array]:
        """Return the sums of w r (x - mean) and of w r (x - mean)^2, for these means."""
        deviations = self.first_order - self.occupancy[:, None] * means
        return deviations, self.second_order - (self.first_order + deviations) * means

    def add(self, mixtures: Mixtures, batch: Batch, cells: Cells, weights: Array) -> None:
        """Add these cells of the batch to the sums, each with its weight."""
        order = np.argsort(cells.states.astype(np.uint16, copy=False), kind="stable")
        gmm.accumulate_cells(
            mixtures.packed,
            batch.columns,
            *_for_kernel(cells.at(order)),
            weights[order].astype(np.float64, copy=False),
            self.occupancy,
            self.activity,
            self.first_order,
            self.second_order,
        )
