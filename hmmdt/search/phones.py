"""The phones along paths."""

import numpy as np

from hmmdt.acoustic.phones import NO_PHONE
from hmmdt.search.viterbi import CONTINUES, Paths, Segments
from hmmdt.support.arrays import Array


def phone_segments(paths: Paths, state_phones: Array, state_parts: Array) -> Segments:
    """Every phone of every path, in the form of its words. See `Phones.roots` for the arrays."""
    phones, parts = state_phones[paths.states], state_parts[paths.states]
    begins = (paths.entered != CONTINUES) | (np.diff(phones, prepend=-2) != 0)
    begins |= np.diff(parts, prepend=0) < 0  # the same phone twice
    edges = np.union1d(np.flatnonzero(begins), paths.bounds)
    starts, ends = edges[:-1], edges[1:]
    is_phone = (phones[starts] != NO_PHONE) & paths.found.repeat(np.diff(paths.bounds))[starts]
    return Segments(phones[starts[is_phone]], starts[is_phone], ends[is_phone])
