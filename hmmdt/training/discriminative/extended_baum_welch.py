"""Extended Baum-Welch: re-estimation from the references' sums less the rivals'.

Where both paths are in one state their counts have already cancelled, as in Povey et al. (2008),
whose I-smoothing towards the last model this also follows. The formulas are those of Povey (2003),
"Discriminative training for large vocabulary speech recognition", section 4.5.
"""

from dataclasses import replace

import numpy as np

from hmmdt.acoustic.mixtures import SMALLEST_WEIGHT, Mixtures
from hmmdt.acoustic.statistics import Statistics
from hmmdt.support.arrays import Array

E = 2.0  # D is at least this many times a Gaussian's count on the rivals' paths
WEIGHT_SMOOTHING = 10.0  # frames' worth of a state's old weights that smooth its new ones
WEIGHT_ROUNDS = 50  # fixed-point iterations for the weights


def _smallest_d(count: Array, deviations: Array, squares: Array, variances: Array) -> Array:
    """Return, for each Gaussian, the D above which every new variance is positive.

    It is the larger root of (squares + D variances) (count + D) - deviations^2.
    """
    b = squares + count * variances
    c = squares * count - deviations**2
    roots = (np.sqrt(np.maximum(b**2 - 4 * variances * c, 0)) - b) / (2 * variances)
    return roots.max(axis=1, keepdims=True)


def _new_weights(mixtures: Mixtures, numerator: Array, denominator: Array) -> Array:
    """Return the weights w that maximise the sum of numerator log(w) - denominator w / old w.

    They are found by fixed-point iteration, with smoothing towards the old weights.
    """
    old = mixtures.weights
    ratios = denominator / old
    largest_in_state = np.maximum.reduceat(ratios, mixtures.bounds[:-1])
    slack = largest_in_state[mixtures.state_of_gaussian] - ratios
    weights = old
    for _ in range(WEIGHT_ROUNDS):
        weights = mixtures.normalised(numerator + WEIGHT_SMOOTHING * old + slack * weights)
    return mixtures.normalised(np.maximum(weights, SMALLEST_WEIGHT))


def ebw_step(
    mixtures: Mixtures, statistics: Statistics, learning_rate: float, smoothing: float
) -> Mixtures:
    """Return the mixtures after one update. In `statistics`, rivals add and references subtract.

    With n the references' occupancy less the rivals', and likewise for the sums:

        mean = old mean + sum(x - old mean) / (n + D)
        variance = (sum((x - old mean)^2) + D old variance) / (n + D) - (mean - old mean)^2
        D = max(smoothing + E rivals' occupancy, twice what keeps variances positive) / rate
    """
    denominator = (statistics.activity + statistics.occupancy) / 2
    numerator = (statistics.activity - statistics.occupancy) / 2
    count = (numerator - denominator)[:, None]
    deviations, squares = (-sums for sums in statistics.about(mixtures.means))
    needed = 2 * _smallest_d(count, deviations, squares, mixtures.variances)
    d = np.maximum(smoothing + E * denominator[:, None], needed) / learning_rate + 1e-10
    shift = deviations / (count + d)
    variances = (squares + d * mixtures.variances) / (count + d) - shift**2
    return replace(
        mixtures,
        weights=_new_weights(mixtures, numerator, denominator),
        means=(mixtures.means + shift).astype(np.float32),
        variances=np.maximum(variances, mixtures.variance_floor).astype(np.float32),
    )
