"""Anchors: places at which the sound and the text surely agree, found without aligning them.

A search that could jump to any word at any frame would cost frames times words. So the recording is
first recognised as a string of phones, with no text. Runs of a few phones that also occur in the
text are matches. The longest chain of matches that moves forward in both is then almost all true.
Genomes are aligned in this way too; see Li (2018), "Minimap2".

For a model of whole words, read "word" for "phone".
"""

import math
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hmmdt.acoustic.hmms import FIRST_SELF_LOOP
from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.acoustic.model import Model
from hmmdt.alignment.fit import Fitter
from hmmdt.alignment.frames import FrameFile
from hmmdt.alignment.text import Reading, Wordless
from hmmdt.grammar.automata import loop
from hmmdt.kernels.trellis import Scores
from hmmdt.search.graph import compile_graph
from hmmdt.search.viterbi import best_paths
from hmmdt.support.arrays import Array, ranges, row_numbers

BLOCK_FRAMES = 1000  # frames that are recognised at a time
PHONE_PENALTY = 10.0  # nats for each phone that is recognised
MATCH_BITS = 24  # a run is long enough to carry this much information, so that few match by chance
MOST_OCCURRENCES = 16  # the most places in the text that are tried for one run
DRIFT = 0.25  # between two true matches, the numbers of phones may differ by about this share


class Anchors(NamedTuple):
    """Frames, and the tokens that are being said at them. Neither ever decreases."""

    frames: Array
    tokens: Array


class _PhoneLoop:
    """A loop of monophones. Each of their states scores as the best triphone state in its place."""

    def __init__(self, model: Model) -> None:
        hmms = model.hmms
        self._pooled_states = self._pool_starts = np.arange(hmms.state_count)
        if model.phones:
            phones, parts = model.phone_roots
            phone_count = len(model.phones.names)
            # The states of silence and the background all go into one pool, after the phones'.
            last_pool = phone_count * model.phones.parts
            pools = np.where(hmms.is_non_word, last_pool, phones * model.phones.parts + parts)
            self._pooled_states = np.argsort(pools, kind="stable")
            self._pool_starts = np.unique(pools[self._pooled_states], return_index=True)[1]
            lexicon = Lexicon.whole_words(
                [model.phones.parts] * phone_count, int(last_pool in pools)
            )
            self_loops = np.full(len(self._pool_starts), FIRST_SELF_LOOP)
            hmms = replace(hmms, lexicon=lexicon, self_loops=self_loops)
        grammar = loop(range(hmms.lexicon.vocabulary_size)).weighted(1.0, PHONE_PENALTY)
        self._graph = compile_graph(grammar, hmms)

    def __call__(self, scores: Scores) -> tuple[Array, Array]:
        """Return the phones that are heard in these frames, and the first frame of each."""
        by_pool = scores.values.take(self._pooled_states, axis=1)
        pooled = np.maximum.reduceat(by_pool, self._pool_starts, axis=1)
        phones, starts, _ = best_paths(scores._replace(values=pooled), self._graph).segments()
        return phones, starts


def _heard_phones(model: Model, fitter: Fitter, frames: FrameFile) -> tuple[Array, Array]:
    """Return the phones that are heard in the whole recording, and the first frame of each."""
    recognise, all_phones, all_starts = _PhoneLoop(model), [], []
    for first in range(0, len(frames), BLOCK_FRAMES):
        phones, starts = recognise(fitter(frames.between(first, first + BLOCK_FRAMES)).scores)
        all_phones.append(phones)
        all_starts.append(first + starts)
    return np.concatenate(all_phones), np.concatenate(all_starts)


def _written_phones(model: Model, readings: Sequence[Reading]) -> tuple[Array, Array]:
    """Return the phones of the text, in each token's first wording, and the token of each."""

    def phones_of(reading: Reading) -> list[int]:
        if isinstance(reading, Wordless):
            return []
        words = [word for wordings in reading for word in wordings[0]]
        if not (model.phones and words):
            return words
        states = model.hmms.lexicon.spell(words)[:: model.phones.parts]
        return model.phone_roots[0][states].tolist()

    by_reading = {reading: phones_of(reading) for reading in set(readings)}
    phones = np.fromiter((phone for each in readings for phone in by_reading[each]), np.int64)
    return phones, row_numbers(np.array([len(by_reading[each]) for each in readings]))


def _run_length(phones: Array) -> float:
    """Return how many of the text's phones carry MATCH_BITS, or infinity if all are the same."""
    shares = np.unique(phones, return_counts=True)[1] / len(phones)
    entropy = -float(shares @ np.log2(shares))
    return math.ceil(MATCH_BITS / entropy) if entropy > 0 else math.inf


def _run_hashes(phones: Array, length: int) -> Array:
    """Return a number for each run of `length` phones, which is the same for equal runs."""
    weights = np.random.default_rng(0).integers(2**63, size=length)
    return sliding_window_view(phones.astype(np.int64), length) @ weights  # it may wrap around


def _matches(heard_hashes: Array, written_hashes: Array) -> tuple[Array, Array]:
    """Return the places i and j at which heard_hashes[i] equals written_hashes[j].

    They are sorted by i. For each i, j descends, so that a chain of rising j uses no i twice.

    For a hash that is written very often, only the j that are about as far through the text as i is
    through the sound are returned. So a repetitive text costs no more than any other.
    """
    size = len(written_hashes)
    kinds, kind_of_written = np.unique(written_hashes, return_inverse=True)
    kind_of_heard = kinds.searchsorted(heard_hashes).clip(max=len(kinds) - 1)
    places = np.flatnonzero(kinds[kind_of_heard] == heard_hashes)

    # The key of place j is kind * size + j. Sorted, the keys list each kind's places in text order.
    keys = np.sort(kind_of_written * size + np.arange(size))
    lowest_keys = kind_of_heard[places] * size
    first, end = keys.searchsorted(lowest_keys), keys.searchsorted(lowest_keys + size)
    nearest = keys.searchsorted(lowest_keys + places * size // len(heard_hashes))
    counts = np.minimum(end - first, MOST_OCCURRENCES)
    lasts = (nearest + counts // 2).clip(first + counts, end) - 1
    descending = lasts.repeat(counts) - ranges(0, counts)
    return places.astype(np.int32).repeat(counts), (keys % size).astype(np.int32)[descending]


def longest_rising(values: Array) -> Array:
    """Return the indices of a longest strictly increasing subsequence, by patience sorting."""
    # Of the subsequences so far that have n + 1 values, the one with the smallest last value ends
    # with last_values[n], at the index last_indices[n].
    last_values: list[int] = []
    last_indices: list[int] = []
    previous = array("i")  # the index before each one in its subsequence
    for index, value in enumerate(map(int, values)):
        n = bisect_left(last_values, value)
        last_values[n : n + 1], last_indices[n : n + 1] = [value], [index]
        previous.append(last_indices[n - 1] if n else -1)
    chain = last_indices[-1:]
    while chain and previous[chain[-1]] >= 0:
        chain.append(previous[chain[-1]])
    return np.array(chain[::-1], int)


def _is_confirmed(heard: Array, written: Array, length: int) -> Array:
    """Return which matches of a chain agree with the nearest separate match before or after them.

    `heard` and `written` are the matches' places. Two matches agree if
    about as many phones were heard between them as are written.
    """
    is_confirmed = np.zeros(len(heard), bool)
    before = heard.searchsorted(heard - length, "right") - 1
    after = heard.searchsorted(heard + length)
    for others in (before.clip(min=0), after.clip(max=len(heard) - 1)):
        heard_between, written_between = abs(heard[others] - heard), abs(written[others] - written)
        agrees = abs(heard_between - written_between) <= DRIFT * heard_between
        is_confirmed |= agrees & (heard_between >= length)
    return is_confirmed


def find_anchors(
    model: Model, fitter: Fitter, frames: FrameFile, readings: Sequence[Reading]
) -> Anchors:
    """Return the anchors of a recording and the readings of its text. There may be none."""
    heard, frame_of_heard = _heard_phones(model, fitter, frames)
    written, token_of_written = _written_phones(model, readings)
    if (length := _run_length(written)) > min(len(heard), len(written)):
        return Anchors(*np.empty((2, 0), int))
    length = int(length)
    in_heard, in_written = _matches(_run_hashes(heard, length), _run_hashes(written, length))
    chain = longest_rising(in_written)
    chain = chain[_is_confirmed(in_heard[chain], in_written[chain], length)]
    return Anchors(frame_of_heard[in_heard[chain]], token_of_written[in_written[chain]])
