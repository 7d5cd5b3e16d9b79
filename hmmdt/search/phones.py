"""The phones along a path, with their times."""

import numpy as np

from hmmdt.acoustic.phones import NO_PHONE
from hmmdt.search.viterbi import CONTINUES, Paths, Segments
from hmmdt.support.arrays import Array


def phone_segments(paths: Paths, state_phones: Array, state_parts: Array) -> Segments:
    """Return every phone of every path, as segments whose `words` are phone numbers.

    `state_phones` and `state_parts` are the two arrays that `Phones.roots` returns.
    """
    phones, parts = state_phones[paths.states], state_parts[paths.states]
    begins = (paths.entered != CONTINUES) | (np.diff(phones, prepend=-2) != 0)
    begins |= np.diff(parts, prepend=0) < 0  # the same phone begins again
    edges = np.union1d(np.flatnonzero(begins), paths.bounds)
    starts, ends = edges[:-1], edges[1:]
    frame_has_path = paths.found.repeat(np.diff(paths.bounds))
    is_phone = (phones[starts] != NO_PHONE) & frame_has_path[starts]
    return Segments(phones[starts[is_phone]], starts[is_phone], ends[is_phone])
