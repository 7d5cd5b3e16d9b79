"""The sounds on a settled path: its phones or whole words, and its stretches of any speech."""

import numpy as np

from hmmdt.acoustic.lexicon import SILENCE
from hmmdt.acoustic.model import Model
from hmmdt.alignment.search import Settled
from hmmdt.search.phones import phone_segments
from hmmdt.search.viterbi import CONTINUES
from hmmdt.support.arrays import Array

ANY_SPEECH = -2  # in place of a phone: speech that is unwritten, or whose word cannot be said
WHOLE_WORD = -3  # in place of a phone: a word of a model that has no phones
UNWRITTEN = -1  # in place of a token

# A sound's phone and token, whether it is the first of a word, and its times in seconds.
SOUND = np.dtype(
    [("phone", "i2"), ("begins_word", "?"), ("token", "i4"), ("start", "f8"), ("end", "f8")]
)


def sounds_on(model: Model, settled: Settled) -> tuple[Array, Array, Array]:
    """Return a SOUND for each sound on the path, its first frame, and the frame after its last."""
    path = settled.path
    arc_starts = np.flatnonzero(path.entered != CONTINUES)
    arc_ends, words = np.append(arc_starts[1:], len(path.states)), path.entered[arc_starts]
    is_any_speech = (path.states[arc_starts] >= model.hmms.state_count) & (words != SILENCE)

    if model.phones:
        state_phones, state_parts = model.phones.roots(model.hmms.state_count + 2)
        phones, starts, ends = phone_segments(path, state_phones, state_parts)
    else:
        is_word = (words >= 0) & ~is_any_speech
        starts, ends = arc_starts[is_word], arc_ends[is_word]
        phones = np.full(len(starts), WHOLE_WORD)

    # An arc of any speech may hold pauses too, so it is trimmed to its first and last speech.
    speech = np.flatnonzero(settled.is_speech)
    first, end = speech.searchsorted([arc_starts[is_any_speech], arc_ends[is_any_speech]])
    first, end = first[end > first], end[end > first]
    starts, ends = np.append(starts, speech[first]), np.append(ends, speech[end - 1] + 1)
    phones = np.append(phones, np.full(len(first), ANY_SPEECH))

    order = np.argsort(starts)
    phones, starts, ends = phones[order], starts[order], ends[order]
    arc_of_sound = arc_starts.searchsorted(starts, "right") - 1
    token_of_arc = np.full(len(words), UNWRITTEN)
    token_of_arc[words >= 0] = settled.tokens

    sounds = np.empty(len(phones), SOUND)
    sounds["phone"], sounds["token"] = phones, token_of_arc[arc_of_sound]
    sounds["begins_word"] = np.diff(arc_of_sound, prepend=-1) > 0
    sounds["start"] = settled.times[starts]
    sounds["end"] = settled.times[ends - 1] + model.front_end.hop
    return sounds, starts, ends


def token_edges(sounds: Array) -> tuple[Array, Array, Array]:
    """Return the tokens that some sounds belong to, and the first and the last sound of each."""
    written = np.flatnonzero(sounds["token"] != UNWRITTEN)
    tokens, firsts, counts = np.unique(
        sounds["token"][written], return_index=True, return_counts=True
    )
    return tokens, written[firsts], written[firsts + counts - 1]
