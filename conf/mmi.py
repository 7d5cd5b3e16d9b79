"""A criterion of one's own. Name it in a config: discriminative.criterion = "mmi.py:mmi"."""

import numpy as np
from scipy.special import logsumexp, softmax


def mmi(advantage: np.ndarray, acoustic_scale: float = 0.1) -> tuple[np.ndarray, np.ndarray]:
    """Maximum mutual information: minus the log posterior of the transcript among its rivals."""
    transcript = np.zeros(len(advantage))  # it has no advantage over itself
    scores = acoustic_scale * np.column_stack([transcript, advantage])
    return logsumexp(scores, axis=1), acoustic_scale * softmax(scores, axis=1)[:, 1:]
