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

ACOUSTIC_SCALE = 0.1  # frames are not independent, so raw likelihoods are far too sure


def _posteriors(scores: Array) -> tuple[Array, Array]:
    """-log P(reference), and each rival's P, from log scores relative to the reference's."""
    log_total = np.logaddexp(0, logsumexp(scores, axis=1))
    return log_total, np.exp(scores - log_total[:, None])


def mmi(advantage: Array, acoustic_scale: float = ACOUSTIC_SCALE) -> tuple[Array, Array]:
    """Maximum mutual information: loss = -log P(reference | sound)."""
    losses, posteriors = _posteriors(acoustic_scale * advantage)
    return losses, acoustic_scale * posteriors


def boosted_mmi(
    advantage: Array, errors: Array, acoustic_scale: float = ACOUSTIC_SCALE, boost: float = 5.0
) -> tuple[Array, Array]:
    """MMI in which each rival gains `boost` for each of its word errors: a margin."""
    losses, posteriors = _posteriors(acoustic_scale * advantage + boost * errors)
    return losses, acoustic_scale * posteriors


def minimum_word_error(
    advantage: Array, errors: Array, acoustic_scale: float = ACOUSTIC_SCALE
) -> tuple[Array, Array]:
    """loss = the word errors that the posteriors lead one to expect."""
    _, posteriors = _posteriors(acoustic_scale * advantage)
    expected = (posteriors * errors).sum(axis=1)
    return expected, acoustic_scale * posteriors * (errors - expected[:, None])


def soft_margin(d: Array, margin: float = 5.0) -> tuple[Array, Array]:
    """Soft-margin estimation: loss = the sum over rivals of max(0, d + margin)."""
    return np.maximum(d + margin, 0).sum(axis=1), (d + margin > 0).astype(float)
