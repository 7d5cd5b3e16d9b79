"""Training the features too: x becomes A x, and A follows the same slopes as the Gaussians do.

    dL/dA = sum over cells of w (sum over the state's Gaussians of r (mu - x) / sigma^2) x'

Here w is a cell's weight and r is a Gaussian's posterior.

No Jacobian enters, since reference and rival see the same frames.
"""

from itertools import pairwise

import numpy as np
from scipy.special import softmax

from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.statistics import Cells
from hmmdt.features.dataset import Batch
from hmmdt.support.arrays import Array

RATE = 0.2  # the share of the means' learning rate; it is small because A moves every frame


def transform_gradient(mixtures: Mixtures, batch: Batch, cells: Cells, weights: Array) -> Array:
    """Return the gradient in A, at A = I, of the weighted sum of the cells' log likelihoods.

    The cells must be sorted by state.
    """
    vectors = batch.vectors[cells.times]
    slopes = np.empty(vectors.shape)  # the gradient of each cell's log likelihood in its x
    edges = np.flatnonzero(np.diff(cells.states.astype(int), prepend=-1, append=-1))
    for first, end in pairwise(edges):
        state = int(cells.states[first])
        gaussians = slice(*mixtures.bounds[state : state + 2])
        x = vectors[first:end]
        mu, precision = mixtures.means[gaussians], 1 / mixtures.variances[gaussians]
        log_weights = np.log(mixtures.weights[gaussians])
        constants = log_weights + (np.log(precision) - mu**2 * precision).sum(1) / 2
        r = softmax(constants + x @ (mu * precision).T - x**2 @ precision.T / 2, axis=1)
        slopes[first:end] = r @ (mu * precision) - x * (r @ precision)
    return (weights[:, None] * slopes).T @ vectors


def transform_step(
    mixtures: Mixtures, slope: Array, activity: float, learning_rate: float
) -> Array:
    """Return the matrix A after one step from the identity, down the gradient `slope`.

    The step is damped as in `gpd_step`, and scaled by the spread of the features.
    """
    within = mixtures.variances.mean(axis=0)
    power = within + (mixtures.means**2).mean(axis=0)
    rate = RATE * learning_rate / (1 + learning_rate * activity)
    return np.eye(len(slope)) - rate * within[:, None] * slope / power
