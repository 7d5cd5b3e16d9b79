"""A criterion of one's own. Name it in a config: discriminative.criterion = "mmi.py:mmi"."""

import numpy as np
from scipy.special import logsumexp, softmax


def mmi(d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Maximum mutual information: minus the log posterior of the transcript among its rivals."""
    scores = np.column_stack([np.zeros(len(d)), d])  # the transcript's own d is 0
    return logsumexp(scores, axis=1), softmax(scores, axis=1)[:, 1:]
