"""The probability that an aligned word is the one that was said.

It is a logistic regression on the misfits of `fit`. Those have the same scale for every model, so
one set of weights serves all. They were fitted to held-out speech in which some words had been
swapped for others, and to short recordings with the wrong text. The models were of whole words and
of phones, on cepstra and on the encoder. Wrong words were weighted to be about one in five.
"""

import numpy as np

from hmmdt.support.arrays import Array

EDGE_SECONDS = 0.1  # of sound on each side of a word
# A high median misfit raises the confidences, since it suggests noise. Above this, it may be the
# whole text that is wrong.
WORST_USUAL_MISFIT = 0.25
PRIOR_MISFIT, PRIOR_WORDS = 0.1, 10  # the median of a few words says little, so it is smoothed


def confidences(misfits: Array, starts: Array, ends: Array, hop: float) -> Array:
    """Return the confidence of each of some consecutive words.

    Parameters
    ----------
    misfits : (frames,)
        The misfit of each frame on the path.
    starts, ends : (words,)
        Each word's first frame, and the frame after its last.
    """
    if not len(starts):
        return np.empty(0)
    running = np.append(0, np.cumsum(misfits, dtype=float))

    def total(first: Array, end: Array) -> Array:
        return running[end.clip(max=len(misfits))] - running[first.clip(min=0)]

    of_word = total(starts, ends) / (ends - starts)
    median = min(np.median(of_word), WORST_USUAL_MISFIT)
    usual = np.average([median, PRIOR_MISFIT], weights=[len(of_word), PRIOR_WORDS])
    edge = max(round(EDGE_SECONDS / hop), 1)
    at_edges = np.maximum(total(starts - edge, starts), total(ends, ends + edge)) / edge
    of_neighbours = np.maximum(np.append(0, of_word[:-1]), np.append(of_word[1:], 0))

    log_odds = (
        7.2
        - 14.3 * np.sqrt(of_word)
        + 9.4 * np.sqrt(usual)  # in noise or a strong accent, right words fit worse too
        - 0.6 * np.log((ends - starts) * hop)  # the misfit of a long word is surer evidence
        - 3.5 * at_edges  # a wrong word leaves part of the true one unexplained
        + 1.6 * of_neighbours  # but a wrong neighbour may be to blame for that
    )
    return 1 / (1 + np.exp(-log_odds))
