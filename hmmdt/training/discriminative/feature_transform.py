"""Training the features too: the projection follows the same slopes as the Gaussians do.

A feature vector is x = M y, where y is the front end's frames at their full width, spliced. So

    dL/dM = sum over cells of w (sum over the state's Gaussians of r (mu - x) / sigma^2) y'

Here w is a cell's weight and r is a Gaussian's posterior. No Jacobian enters, since reference and
rival see the same frames.
"""

import numpy as np

from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.statistics import Cells, feature_slopes
from hmmdt.features.dataset import BATCH_FRAMES, Batch, Dataset
from hmmdt.support.arrays import Array

RATE = 0.04  # the share of the means' learning rate; it is small because M moves every frame
RIDGE = 0.01  # the share of the inputs' mean variance that is added to each one's


def transform_gradient(
    mixtures: Mixtures, data: Dataset, batch: Batch, cells: Cells, weights: Array
) -> Array:
    """Return the gradient in M of the weighted sum of the cells' log likelihoods.

    The cells must be sorted by state. `batch` holds the feature vectors of `data`.
    """
    times = np.unique(cells.times)
    return feature_slopes(mixtures, batch, cells, weights)[times].T @ data.inputs(times)


def input_precision(data: Dataset) -> Array:
    """Return the inverse of the covariance of y in some projected data."""
    inputs = (part.inputs(np.arange(part.frame_counts.sum())) for part in data.split(BATCH_FRAMES))
    covariance = sum((y.T @ y).astype(np.float64) for y in inputs) / data.frame_counts.sum()
    ridge = RIDGE * np.maximum(covariance.diagonal(), 1e-10)
    return np.linalg.inv(covariance + np.diag(ridge)).astype(np.float32)


def transform_step(
    mixtures: Mixtures, slope: Array, precision: Array, activity: float, learning_rate: float
) -> Array:
    """Return the change in M for one step down the gradient `slope`.

    Neighbouring frames are much alike, so the plain gradient would only move M along the few
    directions in which y varies most. Multiplying by y's `precision` treats all directions alike.
    The step is damped as in `gpd_step`, and scaled by the spread of the features.
    """
    within = mixtures.variances.mean(axis=0)
    rate = RATE * learning_rate / (1 + learning_rate * activity)
    return np.float32(-rate) * within[:, None] * (slope @ precision)
