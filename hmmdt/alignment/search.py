"""The search for a text in its recording, a window of frames at a time.

Each window is searched through the graph of only those tokens that it may hold: the next ones of
the text, and those near its anchors. The earlier part of its best path is then settled, and the
next window begins where that part ends. So time grows in step with the length, and memory does not.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.alignment.anchors import Anchors, find_anchors
from hmmdt.alignment.fit import LOST, Fitter
from hmmdt.alignment.frames import FrameFile
from hmmdt.alignment.graph import TextGraph, score_lost_words, text_graph
from hmmdt.alignment.text import Reading
from hmmdt.search.beam import ArcPath, BeamSearch, fanout_of
from hmmdt.search.scoring import frames_between
from hmmdt.search.viterbi import Paths
from hmmdt.support.arrays import Array

WINDOW_SECONDS = 40.0
SETTLED_SHARE = 0.75  # of a window at most; the rest only shows how the path goes on
REACH = 250  # tokens; more than anyone says in a window
ANCHOR_MARGIN = 20  # tokens by which an anchor may be wrong


class Settled(NamedTuple):
    """A part of the best path, with what is known of each of its frames.

    Attributes
    ----------
    path
        The states of its frames, and the words and non-words that begin at them.
    tokens : (words on the path,)
        The token of the text that each word belongs to.
    times, misfits, is_speech : (frames,)
        When each frame starts, the misfit of its state, and whether it sounds like speech.
    start_time, end_time
        When this part and the next one start. Together, the parts cover all time.
    """

    path: Paths
    tokens: Array
    times: Array
    misfits: Array
    is_speech: Array
    start_time: float
    end_time: float


def _candidates(next_token: int, token_count: int, anchors: Anchors, frames: range) -> Array:
    """Return the tokens that may be said in these frames, in order.

    They stop just past the first anchor after this window, or the path might jump ahead to where a
    sentence is repeated. With no such anchor, the text's end takes its place.
    """
    first, end = anchors.frames.searchsorted([frames.start, frames.stop])
    ahead = anchors.tokens[end] if end < len(anchors.tokens) else token_count
    beyond = min(max(ahead, next_token) + ANCHOR_MARGIN, token_count)
    centres = np.unique([next_token, *anchors.tokens[first:end], ahead])
    near = np.unique(np.add.outer(centres, np.arange(-REACH, REACH)))
    return near[(next_token <= near) & (near < beyond)]


def _settled_part(path: ArcPath, graph: TextGraph, most_frames: int) -> ArcPath:
    """Return the start of a path, cut between two tokens.

    The cut is in the last non-word between the frames `most_frames / 2` and `most_frames`. Failing
    that, it is at the next boundary between tokens.
    """
    arcs, starts = graph.states.arcs[path.arcs], np.append(0, path.ends[:-1])
    begins_between_tokens = graph.is_between_tokens(arcs["source"])
    is_late = (starts < most_frames) & (path.ends > most_frames // 2)
    if len(pauses := np.flatnonzero(begins_between_tokens & (arcs["word"] < 0) & is_late)):
        last = pauses[-1]
        cut = np.clip((starts[last] + path.ends[last]) // 2, most_frames // 2, most_frames)
        return ArcPath(path.arcs[: last + 1], np.append(path.ends[:last], cut), path.log_score)
    later = np.flatnonzero(begins_between_tokens & (starts >= most_frames))
    count = later[0] if len(later) else len(arcs)
    return ArcPath(path.arcs[:count], path.ends[:count], path.log_score)


def search_text(
    model: Model, fitter: Fitter, frames: FrameFile, readings: Sequence[Reading]
) -> Iterator[Settled]:
    """Yield the best path of a recording through its text, a part at a time."""
    window_size = math.ceil(WINDOW_SECONDS / frames.hop)
    anchors = Anchors(*np.empty((2, 0), int))
    fits_one_window = len(frames) <= window_size and len(readings) <= REACH
    if len(frames) and readings and not fits_one_window:
        anchors = find_anchors(model, fitter, frames, readings)

    first_frame, start_time, next_token, is_lost = 0, -math.inf, 0, False
    while first_frame < len(frames):
        window = range(first_frame, min(first_frame + window_size, len(frames)))
        is_last = window.stop == len(frames)
        stretch = frames.between(window.start, window.stop)
        scores, is_speech = fitter(stretch)
        tokens = _candidates(next_token, len(readings), anchors, window)
        candidates = [readings[token] for token in tokens]
        graph = text_graph(candidates, fitter)
        score_lost_words(scores, candidates, fitter)
        if is_last:  # the path must now get to the end of the text
            graph.states.finals[: graph.token_count] = -np.inf

        start = graph.first_lost_node if is_lost else 0
        search = BeamSearch(graph.states, fanout_of(graph.states), math.inf, start=start)
        search.advance(scores)
        path = search.finish()
        if path.log_score == -np.inf:  # the frames are too few for even a pause
            return
        if not is_last:
            path = _settled_part(path, graph, int(SETTLED_SHARE * window_size))

        count, arcs = int(path.ends[-1]), graph.states.arcs[path.arcs]
        with_states = search.with_states(path, frames_between(scores, 0, count))
        said = tokens[graph.token_of_node[arcs["source"][arcs["word"] >= 0]]]
        misfits = scores.values[np.arange(count), with_states.states] / -fitter.nats_per_misfit
        first_frame += count
        end_time = frames.time_of(first_frame)
        yield Settled(
            with_states,
            said,
            stretch.times[:count],
            misfits,
            is_speech[:count],
            start_time,
            end_time,
        )
        start_time = end_time
        next_token = said[-1] + 1 if len(said) else next_token
        is_lost = arcs["word"][-1] == LOST
