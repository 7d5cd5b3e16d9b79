"""From a criterion's slopes back to the parameters, by the chain rule.

    dL/dθ = sum over rivals i of l'(d_i) / n_i * (dg(rival i)/dθ - dg(reference)/dθ)

A path's score g is a sum over its cells. So the whole gradient is that of one weighted sum of
cells' log likelihoods, and Baum-Welch's accumulator collects all that it needs.

Training steps down this gradient after a `Preconditioner` has given each rival a weight.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.statistics import Statistics
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Summable
from hmmdt.training.discriminative.feature_transform import transform_gradient
from hmmdt.training.discriminative.interface import (
    Criterion,
    Measures,
    evaluate,
    is_raw,
    peak_slope,
)
from hmmdt.training.discriminative.rivals import Rivals, misclassification_measure

# A cell is skipped if its weight is under this share of the heaviest rival's, or of 1 if less.
NEGLIGIBLE_WEIGHT = 1e-4


class _Components(NamedTuple):
    means: Array
    log_sigmas: Array
    logits: Array


class Gradient(_Components):
    """A gradient or a step, in units that suit any feature.

    Gradients can be added, also by `sum`, and multiplied or divided by a number.

    Attributes
    ----------
    means : (Gaussians, dimensions)
        The component for each mean, measured in standard deviations: mu / sigma.
    log_sigmas : (Gaussians, dimensions)
        The component for each log standard deviation.
    logits : (Gaussians,)
        The component for each input of the softmax that gives a state's weights.
    """

    __array_ufunc__ = None  # so that a NumPy number leaves the product to `__rmul__`

    def __add__(self, other: Any) -> "Gradient":
        if not isinstance(other, Gradient):  # `sum` starts from 0
            return Gradient(*(part + other for part in self))
        return Gradient(*map(np.add, self, other))

    def __mul__(self, factor: Any) -> "Gradient":
        return Gradient(*(part * float(factor) for part in self))

    def __neg__(self) -> "Gradient":
        return self * -1

    def __sub__(self, other: "Gradient") -> "Gradient":
        return self + -other

    def __truediv__(self, divisor: float) -> "Gradient":
        return self * (1 / divisor)

    __radd__, __rmul__ = __add__, __mul__


@dataclass
class Loss(Summable):
    """A criterion's result on some utterances.

    Attributes
    ----------
    statistics
        The weighted sums from which `gradient` computes the gradient.
    total
        The sum of the examples' losses.
    wrong_strings
        The number of utterances in which a rival has d >= 0.
    transform_slope
        The gradient in the feature transform, or 0 if it was not asked for.
    """

    statistics: Statistics
    total: float
    wrong_strings: int
    transform_slope: Array | float = 0.0


def cell_weights(rivals: Rivals, places: Array, rival_weights: Array) -> Array:
    """Return the weight of each of `rivals.cells` in the gradient.

    Each rival's weight is added along its own path, and subtracted along the reference's. `places`
    says which of its utterance's rivals each entry of `rival_weights` belongs to.
    """
    by_place = np.zeros(rivals.frame_counts.shape)
    np.put_along_axis(by_place, places, rival_weights, axis=1)
    by_frame = np.repeat(by_place.ravel(), rivals.frame_counts.ravel())
    count = len(rivals.cells.times)
    on_rivals = np.bincount(rivals.rival_cells, by_frame, count)
    on_references = np.bincount(rivals.reference_cells, by_frame, count)
    return on_rivals - on_references


class Preconditioner(NamedTuple):
    """The positive factor by which training multiplies each rival's term of the gradient.

    It is n / peak_slope, where n is the divisor in the rival's d. Multiplying by n makes every
    differing frame count alike: in the plain gradient, a frame of a long word would count for less
    than one of a short word. Dividing by the loss's steepest slope makes a learning rate mean the
    same under every criterion. A criterion of raw scores has no n to undo.
    """

    peak_slope: float
    undoes_divisors: bool

    @staticmethod
    def for_criterion(criterion: Criterion) -> "Preconditioner":
        """Return the preconditioner that training uses with this criterion."""
        return Preconditioner(peak_slope(criterion), undoes_divisors=not is_raw(criterion))

    def factors(self, measures: Measures) -> Array | float:
        """Return each rival's factor, of shape (utterances, rivals)."""
        return (measures.divisors if self.undoes_divisors else 1) / self.peak_slope


NO_PRECONDITIONER = Preconditioner(peak_slope=1.0, undoes_divisors=False)


def accumulate(
    mixtures: Mixtures,
    criterion: Criterion,
    rivals: Rivals,
    preconditioner: Preconditioner = NO_PRECONDITIONER,
    with_transform: bool = False,
) -> Loss:
    """Return the loss of some utterances, and the sums from which `gradient` gives its gradient."""
    batch = rivals.data.batch()
    measures, places = misclassification_measure(mixtures, rivals, batch)
    losses, slopes = evaluate(criterion, measures)
    if not is_raw(criterion):
        slopes = slopes / measures.divisors  # d = advantage / n, so dL/d(advantage) = l'(d) / n
    rival_weights = slopes * preconditioner.factors(measures)
    weights = cell_weights(rivals, places, rival_weights)
    heaviest = np.abs(rival_weights).max(initial=0)
    kept = np.abs(weights) > NEGLIGIBLE_WEIGHT * min(heaviest, 1)
    cells, weights = rivals.cells.at(kept), weights[kept]
    statistics = Statistics.zeros(mixtures)
    statistics.add(mixtures, batch, cells, weights)
    wrong_strings = int(np.sum(rivals.highest(measures.d) >= 0))
    loss = Loss(statistics, float(losses.sum()), wrong_strings)
    if with_transform:
        loss.transform_slope = transform_gradient(mixtures, rivals.data, batch, cells, weights)
    return loss


def gradient(mixtures: Mixtures, statistics: Statistics) -> Gradient:
    """Return the gradient of the weighted sum of the accumulated cells' log likelihoods.

    Let z = (x - mu) / sigma, r be a Gaussian's posterior and c its weight. One cell's gradient is
    r z in the mean, r (z^2 - 1) in log sigma, and r - c in the logit.
    """
    count, variances = statistics.occupancy[:, None], mixtures.variances
    deviations, squares = statistics.about(mixtures.means)
    state_counts = mixtures.state_sums(statistics.occupancy)[mixtures.state_of_gaussian]
    return Gradient(
        means=deviations.astype(np.float32) / np.sqrt(variances),
        log_sigmas=(squares / variances - count).astype(np.float32),
        logits=statistics.occupancy - state_counts * mixtures.weights,
    )
