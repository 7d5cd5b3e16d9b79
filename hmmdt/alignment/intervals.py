"""The intervals on a settled path: its phones or whole words, and its stretches of the filler."""

import numpy as np

from hmmdt.acoustic.lexicon import SILENCE
from hmmdt.acoustic.model import Model
from hmmdt.acoustic.phones import NO_PHONE
from hmmdt.alignment.fit import FILLER_STATES
from hmmdt.alignment.search import Settled
from hmmdt.search.phones import phone_segments
from hmmdt.search.viterbi import CONTINUES
from hmmdt.support.arrays import Array

FILLER = -2  # in place of a phone: speech that is unwritten, or whose word cannot be said
WHOLE_WORD = -3  # in place of a phone: a word of a model that has no phones
UNWRITTEN = -1  # in place of a token

# An interval's phone and token, whether it is the first of a word, and its times in seconds.
INTERVAL = np.dtype(
    [("phone", "i2"), ("begins_word", "?"), ("token", "i4"), ("start", "f8"), ("end", "f8")]
)


def intervals_on(model: Model, settled: Settled) -> tuple[Array, Array, Array]:
    """Return the path's intervals, the first frame of each, and the frame after its last."""
    path = settled.path
    arc_starts = np.flatnonzero(path.entered != CONTINUES)
    arc_ends, words = np.append(arc_starts[1:], len(path.states)), path.entered[arc_starts]
    is_filler = (path.states[arc_starts] >= model.hmms.state_count) & (words != SILENCE)

    if model.phones:
        state_phones, state_parts = model.phone_roots
        state_phones = np.append(state_phones, [NO_PHONE] * FILLER_STATES)
        state_parts = np.append(state_parts, [0] * FILLER_STATES)
        phones, starts, ends = phone_segments(path, state_phones, state_parts)
    else:
        is_word = (words >= 0) & ~is_filler
        starts, ends = arc_starts[is_word], arc_ends[is_word]
        phones = np.full(len(starts), WHOLE_WORD)

    # An arc of the filler may hold pauses too, so it is trimmed to its first and last speech.
    speech = np.flatnonzero(settled.is_speech)
    first, end = speech.searchsorted([arc_starts[is_filler], arc_ends[is_filler]])
    first, end = first[end > first], end[end > first]
    starts, ends = np.append(starts, speech[first]), np.append(ends, speech[end - 1] + 1)
    phones = np.append(phones, np.full(len(first), FILLER))

    order = np.argsort(starts)
    phones, starts, ends = phones[order], starts[order], ends[order]
    arc_of_interval = arc_starts.searchsorted(starts, "right") - 1
    token_of_arc = np.full(len(words), UNWRITTEN)
    token_of_arc[words >= 0] = settled.tokens

    intervals = np.empty(len(phones), INTERVAL)
    intervals["phone"], intervals["token"] = phones, token_of_arc[arc_of_interval]
    intervals["begins_word"] = np.diff(arc_of_interval, prepend=-1) > 0
    intervals["start"] = settled.times[starts]
    intervals["end"] = settled.times[ends - 1] + model.front_end.hop
    return intervals, starts, ends


def token_edges(intervals: Array) -> tuple[Array, Array, Array]:
    """Return the tokens that some intervals belong to, and the first and last interval of each."""
    written = np.flatnonzero(intervals["token"] != UNWRITTEN)
    tokens, firsts, counts = np.unique(
        intervals["token"][written], return_index=True, return_counts=True
    )
    return tokens, written[firsts], written[firsts + counts - 1]
