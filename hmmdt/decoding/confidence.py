"""The features by which a recognised word is judged. `training.calibration` weighs them."""

import numpy as np

from hmmdt.acoustic.model import CONFIDENCE_FEATURES, Model
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.forward_backward import word_margins
from hmmdt.search.viterbi import Paths
from hmmdt.support.arrays import Array

# In the model's units (see `Model.unit`):
LARGEST_MARGIN = 300.0  # a wider one makes a word no surer
SMALL_MARGIN = 10.0  # above it, only a margin's logarithm counts
WORST_SHARE = 0.25  # of a word's frames, which is about one of its phones


def features(model: Model, rivals: Graph, scores: Scores, path: Paths) -> Array:
    """Return a row for each word on one utterance's path, of shape (words, CONFIDENCE_FEATURES).

    `rivals` is the decoding graph, or a shortlist of its arcs. The columns are:

    - the word's margin: the best path's score minus that of the best path without the word;
    - its log likelihood per frame;
    - how far its states are behind each frame's best state, per frame;
    - how unusual its duration is;
    - its advantage per frame over the best state of silence or the background;
    - that advantage in its worst stretch, since a word that only rhymes fails in one place;
    - the share of its states that it left at once, as it does in a part that was not said;
    - a 1, for the bias.
    """
    hmms, segments = model.hmms, path.segments()
    words, starts, ends = segments
    if not len(words):
        return np.empty((0, CONFIDENCE_FEATURES))
    on_path = scores.values[np.arange(len(path.states)), path.states]
    advantages = np.zeros(len(on_path))
    if len(non_words := hmms.is_non_word.nonzero()[0]):
        advantages = on_path - scores.values.T[non_words].max(axis=0)
    is_new_state = np.ones(len(on_path) + 1, bool)  # with one more frame after the end
    is_new_state[1:-1] = path.states[1:] != path.states[:-1]
    by_frame = [
        on_path + np.log(hmms.self_loops[path.states]),
        scores.peaks - on_path,
        advantages,
        is_new_state[:-1],
        is_new_state[:-1] & is_new_state[1:],
    ]
    # With running sums, the sum over any stretch of frames is the difference of two of them.
    running = np.zeros((len(by_frame), len(on_path) + 1))
    np.cumsum(by_frame, axis=1, out=running[:, 1:])
    log_likelihood, shortfall, advantage, visits, brief_visits = (
        running[:, ends] - running[:, starts]
    )

    running_advantage = running[2]

    def worst_advantage(start: int, end: int) -> float:
        size = max(round(WORST_SHARE * (end - start)), 1)
        sums = running_advantage[start : end + 1]
        return min((sums[size:] - sums[:-size]).tolist()) / size

    margins = np.minimum(word_margins(scores, rivals, segments), LARGEST_MARGIN * model.unit)
    frames = ends - starts
    columns = [
        np.log1p(margins / (SMALL_MARGIN * model.unit)),
        log_likelihood / frames,
        shortfall / frames,
        np.abs(np.log(frames / hmms.expected_frames[words])),
        np.arcsinh(advantage / frames),
        list(map(worst_advantage, starts.tolist(), ends.tolist())),
        brief_visits / np.maximum(visits, 1),
        np.ones(len(words)),
    ]
    return np.array(columns).T
