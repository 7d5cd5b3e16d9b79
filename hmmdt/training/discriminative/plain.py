"""One step of MCE for one utterance, in plain NumPy. Training never calls it: it is to be read.

docs/method.md walks through it, and a test holds the fast path equal to it.
"""

import numpy as np
from scipy.special import expit, logsumexp
from scipy.stats import norm

from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.support.arrays import Array
from hmmdt.training.discriminative.gradient import Gradient


def mce_gradient(
    model: Mixtures,
    x: Array,
    reference: Array,
    rival: Array,
    offset: float = 0.0,
    shifts: tuple[int, int] = (-3, 7),
    gamma: float = 1.3,
) -> tuple[float, float, Gradient]:
    """d, the LM-MCE loss and its gradient. With shifts of (0, 0) it is plain MCE.

    Parameters
    ----------
    x : (frames, dimensions)
    reference, rival : (frames,)
        The state of each frame on the two paths.
    offset
        The rival's log transition probabilities and word penalties, less the reference's.
    """
    sigmas = np.sqrt(model.variances)
    differing = np.flatnonzero(reference != rival)  # at the other frames, the paths cancel

    def path_score(states: Array) -> tuple[float, Gradient]:
        """g, the path's log likelihood over those frames, and its gradient."""
        g, slope = 0.0, Gradient(*(np.zeros(a.shape) for a in (sigmas, sigmas, model.weights)))
        for t in differing:
            own = model.state_of_gaussian == states[t]  # this state's Gaussians
            c, mu, sigma = model.weights[own], model.means[own], sigmas[own]
            log_parts = np.log(c) + norm.logpdf(x[t], mu, sigma).sum(axis=1)
            log_b = logsumexp(log_parts)  # the state's log likelihood
            r = np.exp(log_parts - log_b)  # each Gaussian's posterior
            z = (x[t] - mu) / sigma
            g += log_b
            slope.means[own] += r[:, None] * z
            slope.log_sigmas[own] += r[:, None] * (z**2 - 1)
            slope.logits[own] += r - c
        return g, slope

    # 1. How wrong is the utterance?
    g_reference, reference_slope = path_score(reference)
    g_rival, rival_slope = path_score(rival)
    n = len(differing)
    d = (g_rival - g_reference + offset) / n

    # 2. The loss is the mean of shifted sigmoids.
    sigmoids = expit(gamma * (d + np.arange(shifts[0], shifts[1] + 1)))
    loss = sigmoids.mean()
    loss_slope = (gamma * sigmoids * (1 - sigmoids)).mean()

    # 3. The chain rule: dL/dθ = dL/dd * (dg_rival/dθ - dg_reference/dθ) / n.
    pairs = zip(rival_slope, reference_slope, strict=True)
    return d, loss, Gradient(*(loss_slope * (up - down) / n for up, down in pairs))
