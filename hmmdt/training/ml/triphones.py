"""From monophones to tied word-internal triphones: align, count each context, grow the trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.phones import Phones
from hmmdt.corpus.pronunciations import Pronunciations, lexicon_text
from hmmdt.corpus.words import canonical
from hmmdt.features.dataset import Dataset
from hmmdt.search.phones import phone_segments
from hmmdt.search.viterbi import CONTINUES, align
from hmmdt.support import limits
from hmmdt.support.arrays import Array, ranges, row_sums
from hmmdt.support.errors import listing, refuse
from hmmdt.support.workers import Summable, Workers
from hmmdt.training.ml import tree

FEWEST_FRAMES = 40  # in a tied state, not counting altered copies
LEAVES_PER_ROOT_FRAME = 1.6  # the trees get this many leaves times the square root of the frames
PRIOR_FRAMES = 10  # of its monophone in each new state


def monophones(
    words: Sequence[str], pronunciations: Pronunciations, parts: int, where: str
) -> Phones:
    """Of all the phones that the training words have."""
    ways = [way for word in words for way in pronunciations[canonical(word)].pronunciations]
    names = sorted({phone for way in ways for phone in way.phones})
    if len(names) > limits.PHONES:
        cause = (
            f"has {len(names)} phones, such as {listing(names, 5)}; the limit is {limits.PHONES}"
        )
        raise refuse(where, cause, "Put spaces between the phones, and merge rare ones")
    return Phones.monophones(names, parts, lexicon_text(pronunciations))


def first_lexicon(phones: Phones, words: Sequence[str], silence_states: int) -> Lexicon:
    """With silence's states after the phones'."""
    silence = Lexicon.whole_words([int(phones.tying.max()) + 1], silence_states)
    return phones.lexicon(words, phones.pronunciations, silence)


@dataclass
class _Counts(Summable):
    """Flat indices into `Phones.tying`, each with its sums of 1, x and x^2. They may repeat."""

    keys: Array
    sums: Array

    def __iadd__(self, other: "_Counts") -> "_Counts":
        keys, sums = np.append(self.keys, other.keys), np.vstack([self.sums, other.sums])
        order = np.argsort(keys, kind="stable")
        distinct, firsts = np.unique(keys[order], return_index=True)
        return _Counts(distinct, row_sums(sums[order], np.append(firsts, len(keys))))


def _count(hmms: AcousticModel, phones: Phones, chunk: Dataset) -> _Counts:
    state_phones, state_parts = phones.roots(hmms.state_count)
    total = _Counts(np.empty(0, int), np.empty((0, 1 + 2 * chunk.dims)))
    for part, batch in chunk.batches():
        paths = align(hmms, part, batch)
        centres, starts, ends = phone_segments(paths, state_phones, state_parts)
        is_first = paths.entered[starts] != CONTINUES  # in its word
        left = np.where(is_first, len(phones.names), np.roll(centres, 1))
        right = np.where(np.roll(is_first, -1), len(phones.names), np.roll(centres, -1))
        times = ranges(starts, ends - starts)
        centres, left, right = (own.repeat(ends - starts) for own in (centres, left, right))
        parts, x = state_parts[paths.states[times]], batch.vectors[times]
        keys = np.ravel_multi_index((centres, parts, left, right), phones.tying.shape)
        total += _Counts(keys, np.column_stack([np.ones(len(x)), x, x**2]))
    return total


def _questions(monophone_states: Mixtures, phones: Phones) -> Array:
    """From each part in turn: a left neighbour matters by its end, and a right one by its start."""
    means = monophone_states.means / np.sqrt(monophone_states.variances.mean(axis=0))
    sets = [tree.questions_from(means[phones.tying[:, part, 0, 0]]) for part in range(phones.parts)]
    return np.unique(np.vstack(sets), axis=0)


def tie(
    hmms: AcousticModel, phones: Phones, words: Sequence[str], data: Dataset, workers: Workers
) -> tuple[AcousticModel, Phones, Array]:
    """Single Gaussians for the tied states, their tying, and the old state that each comes from."""
    counts = workers.sum(partial(_count, hmms, phones), data.chunks())
    centres, parts, *neighbours = np.unravel_index(counts.keys, phones.tying.shape)
    everything = tree.Contexts(np.column_stack(neighbours), counts.sums)
    roots = {
        (phone, part): everything.at((centres == phone) & (parts == part))
        for phone, part in np.ndindex(len(phones.names), phones.parts)
    }
    old, copies = hmms.mixtures.merged(), len(data) / len(set(data.ids))
    most = int(LEAVES_PER_ROOT_FRAME * np.sqrt(counts.sums[:, 0].sum() / copies))
    leaves = tree.grow_trees(
        roots, _questions(old, phones), old.variance_floor, FEWEST_FRAMES * copies, most
    )

    tying = np.empty_like(phones.tying)
    for state, leaf in enumerate(leaves):
        tying[leaf.root][leaf.covers] = state
    tied = replace(phones, tying=tying)
    silence = np.flatnonzero(hmms.is_non_word)
    parents = np.array([phones.tying[leaf.root][0, 0] for leaf in leaves])
    means, variances = old.means[parents], old.variances[parents]
    prior = PRIOR_FRAMES * np.column_stack([np.ones(len(leaves)), means, variances + means**2])
    sums = prior + [leaf.contexts.sums.sum(axis=0) for leaf in leaves]
    speech = Mixtures.single_gaussians(
        len(leaves), *tree.moments(sums, old.variance_floor), old.variance_floor
    )
    sources = np.append(parents, silence)
    lexicon = tied.lexicon(
        words, phones.pronunciations, Lexicon.whole_words([len(leaves)], len(silence))
    )
    mixtures = speech.followed_by(hmms.mixtures.of_states(silence))
    return AcousticModel(mixtures, hmms.self_loops[sources], lexicon), tied, sources
