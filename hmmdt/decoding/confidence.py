"""The evidence for a recognised word. `training.calibration` learns what it is worth."""

import numpy as np

from hmmdt.acoustic.model import EVIDENCE_SIZE, Model
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search.forward_backward import within_beam
from hmmdt.search.viterbi import Paths, Segments
from hmmdt.support.arrays import Array

# In the model's units (see `Model.unit`):
LARGEST_MARGIN = 300.0  # a wider one makes a word no surer
SMALL_MARGIN = 10.0  # above it, only a margin's logarithm counts
WORST_SHARE = 0.25  # of a word's frames: about one phone of it


def _over_words(reduction: np.ufunc, values: Array, segments: Segments) -> Array:
    """A value for each frame, reduced to one for each word."""
    edges = np.column_stack([segments.starts, segments.ends]).ravel()
    return reduction.reduceat(np.append(values, 0), edges)[::2]


def _margins(
    scores: Scores, graph: Graph, paths: Paths, segments: Segments, largest: float
) -> Array:
    """For each word, how far behind the best path that says none of it must fall, at least."""
    lattice = within_beam(scores, graph, largest)
    times = lattice.cells.times
    elsewhere = lattice.words != paths.words_by_frame()[times]
    nearest = np.full(len(paths.states), -largest, np.float32)
    np.maximum.at(nearest, times[elsewhere], lattice.gaps[elsewhere])
    return np.maximum(-_over_words(np.minimum, nearest, segments), 0)


def _worst_stretch(values: Array, segments: Segments) -> Array:
    """For each word, the lowest mean of the values over a share of its frames in a row."""
    running, worst = np.append(0, np.cumsum(values, dtype=np.float64)), []
    for start, end in zip(segments.starts, segments.ends, strict=True):
        size = max(round(WORST_SHARE * (end - start)), 1)
        worst.append(
            (running[start + size : end + 1] - running[start : end + 1 - size]).min() / size
        )
    return np.array(worst)


def evidence(model: Model, scores: Scores, graph: Graph, paths: Paths) -> Array:
    """A row for each word on the paths, of shape (words, EVIDENCE_SIZE).

    Its columns are:

    - the word's margin over any other word of `graph`, or over none;
    - its log likelihood a frame;
    - how far that is behind each frame's best state;
    - how unusual its duration is;
    - its advantage a frame over the best non-word state;
    - the same in its worst stretch, since a word that only rhymes fails in one place;
    - the share of its states that it left at once, as it does in a part that was not said;
    - a 1, for the bias.
    """
    hmms, segments = model.hmms, paths.segments()
    if not len(segments.words):
        return np.empty((0, EVIDENCE_SIZE))
    frames = segments.ends - segments.starts
    on_path = scores.values[np.arange(len(paths.states)), paths.states]
    with_transitions = on_path + np.log(hmms.self_loops)[paths.states]
    advantages = np.zeros(len(on_path))
    if hmms.lexicon.has_silence:
        advantages = on_path - scores.values[:, hmms.is_non_word].max(axis=1)
        advantages[~np.isfinite(advantages)] = 0  # on a path that does not exist
    is_new = np.diff(paths.states.astype(int), prepend=-1, append=-1) != 0
    entries = _over_words(np.add, is_new[:-1], segments)
    margins = _margins(scores, graph, paths, segments, LARGEST_MARGIN * model.unit)
    return np.column_stack(
        [
            np.log1p(margins / (SMALL_MARGIN * model.unit)),
            _over_words(np.add, with_transitions, segments) / frames,
            _over_words(np.add, scores.peaks - on_path, segments) / frames,
            np.abs(np.log(frames / hmms.expected_frames[segments.words])),
            np.arcsinh(_over_words(np.add, advantages, segments) / frames),
            _worst_stretch(advantages, segments),
            _over_words(np.add, is_new[:-1] & is_new[1:], segments) / np.maximum(entries, 1),
            np.ones(len(frames)),
        ]
    )
