"""One whole step of MCE training in plain NumPy, written to be read.

Training runs a faster version of the same arithmetic, and a test holds the two equal.
docs/method.md walks through it.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm

from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.support.arrays import Array
from hmmdt.training.discriminative.gradient import Gradient
from hmmdt.training.discriminative.optimisers import LARGEST_STEP, SIGMA_RATE


def mce_gradient(
    model: Mixtures,
    x: Array,
    reference: Array,
    rival: Array,
    offset: float = 0.0,
    shifts: tuple[int, int] = (-3, 7),
    gamma: float = 1.3,
) -> tuple[float, float, Gradient]:
    """Return d, the LM-MCE loss and its gradient. With shifts of (0, 0) it is plain MCE.

    Parameters
    ----------
    x : (frames, dimensions)
        The utterance's feature vectors.
    reference, rival : (frames,)
        The state of each frame on the two paths.
    offset
        The rival's log transition probabilities and word penalties, less the reference's.
    """
    sigmas = np.sqrt(model.variances)
    differing = np.flatnonzero(reference != rival)  # at the other frames, the paths cancel

    def path_score(states: Array) -> tuple[float, Gradient]:
        """Return g, the path's log likelihood over the differing frames, and its gradient."""
        g, slope = 0.0, Gradient(*(np.zeros(a.shape) for a in (sigmas, sigmas, model.weights)))
        for t in differing:
            k = model.state_of_gaussian == states[t]  # this state's Gaussians
            c, mu, sigma = model.weights[k], model.means[k], sigmas[k]
            log_parts = np.log(c) + norm.logpdf(x[t], mu, sigma).sum(axis=1)
            log_b = logsumexp(log_parts)  # the state's log likelihood
            r = np.exp(log_parts - log_b)  # each Gaussian's posterior
            z = (x[t] - mu) / sigma
            g += log_b
            slope.means[k] += r[:, None] * z
            slope.log_sigmas[k] += r[:, None] * (z**2 - 1)
            slope.logits[k] += r - c
        return g, slope

    # 1. How wrong is the utterance?
    g_reference, reference_slope = path_score(reference)
    g_rival, rival_slope = path_score(rival)
    n = max(len(differing), 1)
    d = (g_rival - g_reference + offset) / n

    # 2. The loss is the mean of shifted sigmoids.
    sigmoids = expit(gamma * (d + np.arange(shifts[0], shifts[1] + 1)))
    loss = sigmoids.mean()
    loss_slope = (gamma * sigmoids * (1 - sigmoids)).mean()

    # 3. The chain rule: dL/dθ = dL/dd * (dg_rival/dθ - dg_reference/dθ) / n.
    return d, loss, loss_slope * (rival_slope - reference_slope) / n


def training_step(
    model: Mixtures,
    batch: list[tuple[Array, Array, Array, float]],
    rate: float,
    shifts: tuple[int, int] = (-3, 7),
    gamma: float = 1.3,
) -> Mixtures:
    """Return the model after one step of gradient descent on a batch of utterances.

    Each utterance is (x, reference, rival, offset), as `mce_gradient` takes them.
    """

    def loss_slope(d: Array | float) -> Array:
        """Return the slope of the LM-MCE loss at d."""
        sigmoids = expit(gamma * np.add.outer(d, np.arange(shifts[0], shifts[1] + 1)))
        return (gamma * sigmoids * (1 - sigmoids)).mean(axis=-1)

    sigmas, peak_slope = np.sqrt(model.variances), loss_slope(np.linspace(-100, 100, 4001)).max()
    total = Gradient(*(np.zeros(a.shape) for a in (sigmas, sigmas, model.weights)))
    activity = np.zeros(len(model.weights))  # how many frames pull at each Gaussian
    for x, reference, rival, offset in batch:
        d, _, slope = mce_gradient(model, x, reference, rival, offset, shifts, gamma)
        differing = np.flatnonzero(reference != rival)

        # 4. The preconditioner: times n, so that every differing frame counts alike, and over
        # the loss's steepest slope, so that a rate means the same for any loss.
        factor = len(differing) / peak_slope
        total += factor * slope
        for t in differing:
            log_parts = np.log(model.weights) + norm.logpdf(x[t], model.means, sigmas).sum(axis=1)
            for state in (reference[t], rival[t]):
                k = model.state_of_gaussian == state
                activity[k] += loss_slope(d) / peak_slope * softmax(log_parts[k])

    # 5. The step. A Gaussian that many frames pull at takes a smaller one, or it would overshoot.
    rates = rate / (1 + rate * activity)
    steps = (
        -rates[:, None] * total.means,
        -SIGMA_RATE * rates[:, None] * total.log_sigmas,
        -rates * total.logits,
    )
    means, log_sigmas, logits = (np.clip(step, -LARGEST_STEP, LARGEST_STEP) for step in steps)
    return replace(
        model,
        means=model.means + sigmas * means,
        variances=np.maximum((sigmas * np.exp(log_sigmas)) ** 2, model.variance_floor),
        weights=model.normalised(model.weights * np.exp(logits)),
    )
