"""The criteria that MCE is usually compared with. `interface` says how they are called.

Their sums run over the reference and its N best rivals, each by its best path.

References
----------
Povey (2003), "Discriminative training for large vocabulary speech recognition": MMI and MWE.

Povey et al. (2008), "Boosted MMI for model and feature-space discriminative training".

Li, Yuan and Lee (2006), "Soft margin estimation of hidden Markov model parameters".
"""

import numpy as np
from scipy.special import logsumexp

from hmmdt.support.arrays import Array

# The factor on log scores. Frames are not independent, so raw likelihoods are far too confident.
ACOUSTIC_SCALE = 0.1


def _posteriors(scores: Array) -> tuple[Array, Array]:
    """Return -log P(reference) and each rival's P, from log scores relative to the reference's."""
    log_total = np.logaddexp(0, logsumexp(scores, axis=1))
    return log_total, np.exp(scores - log_total[:, None])


def mmi(advantage: Array, acoustic_scale: float = ACOUSTIC_SCALE) -> tuple[Array, Array]:
    """Return the maximum mutual information loss, -log P(reference | sound), and its slopes."""
    losses, posteriors = _posteriors(acoustic_scale * advantage)
    return losses, acoustic_scale * posteriors


def boosted_mmi(
    advantage: Array, errors: Array, acoustic_scale: float = ACOUSTIC_SCALE, boost: float = 5.0
) -> tuple[Array, Array]:
    """Return the boosted MMI loss and its slopes.

    Each rival's scaled score gains `boost` for each of its word errors, which acts as a margin.
    """
    losses, posteriors = _posteriors(acoustic_scale * advantage + boost * errors)
    return losses, acoustic_scale * posteriors


def minimum_word_error(
    advantage: Array, errors: Array, acoustic_scale: float = ACOUSTIC_SCALE
) -> tuple[Array, Array]:
    """Return the expected number of word errors under the posteriors, and its slopes."""
    _, posteriors = _posteriors(acoustic_scale * advantage)
    expected = (posteriors * errors).sum(axis=1)
    return expected, acoustic_scale * posteriors * (errors - expected[:, None])


def soft_margin(d: Array, margin: float = 5.0) -> tuple[Array, Array]:
    """Return the soft-margin loss, the sum over rivals of max(0, d + margin), and its slopes."""
    return np.maximum(d + margin, 0).sum(axis=1), (d + margin > 0).astype(float)
