"""From monophones to tied word-internal triphones: align, count each context, grow the trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.phones import Phones
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.features.dataset import Dataset
from hmmdt.search.phones import phone_segments
from hmmdt.search.viterbi import CONTINUES, align
from hmmdt.support import limits
from hmmdt.support.arrays import Array, ranges, row_sums
from hmmdt.support.errors import listing, refuse
from hmmdt.support.workers import Summable, Workers
from hmmdt.training.ml import tree

FEWEST_FRAMES = 40  # frames that a tied state needs
LEAVES_PER_ROOT_FRAME = 1.6  # the trees get this many leaves times the square root of the frames
PRIOR_FRAMES = 10  # frames' worth of its monophone's Gaussian that smooth each tied state


def monophones(words: Sequence[str], dictionary: Dictionary, parts: int, where: str) -> Phones:
    """Return monophones of `parts` states each, for all the phones in the words' pronunciations.

    Raise InputError, naming the lexicon file `where`, if there are too many phones.
    """
    variants = [variant for word in words for variant in dictionary.pronunciations(word)]
    names = sorted({phone for variant in variants for phone in variant.phones})
    if len(names) > limits.PHONES:
        cause = (
            f"has {len(names)} phones, such as {listing(names, 5)}; the limit is {limits.PHONES}"
        )
        raise refuse(where, cause, "Put spaces between the phones, and merge rare ones")
    return Phones.monophones(names, parts, dictionary)


def first_lexicon(phones: Phones, words: Sequence[str], silence_states: int) -> Lexicon:
    """Return the lexicon that builds the words from phones, with silence's states numbered last."""
    silence = Lexicon.whole_words([int(phones.tying.max()) + 1], silence_states)
    return phones.lexicon(words, silence)


@dataclass
class _ContextSums(Summable):
    """The statistics of each part of each phone, between each pair of neighbours.

    Attributes
    ----------
    keys : (contexts,)
        Flat indices into `Phones.tying`. They may repeat, until `+=` merges them.
    sums : (contexts, 1 + 2 dimensions)
        The sums of 1, x and x^2 over each context's frames.
    """

    keys: Array
    sums: Array

    def __iadd__(self, other: "_ContextSums") -> "_ContextSums":
        keys, sums = np.append(self.keys, other.keys), np.vstack([self.sums, other.sums])
        order = np.argsort(keys, kind="stable")
        distinct, firsts = np.unique(keys[order], return_index=True)
        return _ContextSums(distinct, row_sums(sums[order], np.append(firsts, len(keys))))


def _sum_contexts(hmms: AcousticModel, phones: Phones, chunk: Dataset) -> _ContextSums:
    """Align a chunk of utterances, and return the statistics of each triphone context in it."""
    state_phones, state_parts = phones.roots(hmms.state_count)
    total = _ContextSums(np.empty(0, int), np.empty((0, 1 + 2 * chunk.dims)))
    for part, batch in chunk.batches():
        paths = align(hmms, part, batch)
        centres, starts, ends = phone_segments(paths, state_phones, state_parts)
        begins_word = paths.entered[starts] != CONTINUES
        ends_word, word_edge = np.roll(begins_word, -1), len(phones.names)
        left = np.where(begins_word, word_edge, np.roll(centres, 1))
        right = np.where(ends_word, word_edge, np.roll(centres, -1))
        times = ranges(starts, ends - starts)
        centres, left, right = (phone.repeat(ends - starts) for phone in (centres, left, right))
        parts, x = state_parts[paths.states[times]], batch.vectors[times]
        keys = np.ravel_multi_index((centres, parts, left, right), phones.tying.shape)
        total += _ContextSums(keys, np.column_stack([np.ones(len(x)), x, x**2]))
    return total


def _questions(monophone_states: Mixtures, phones: Phones) -> Array:
    """Return the sets of similar phones that the trees may ask about, as masks.

    The phones are clustered by each of their parts in turn, since a left neighbour matters by its
    end and a right one by its start.
    """
    means = monophone_states.means / np.sqrt(monophone_states.variances.mean(axis=0))
    sets = [tree.questions_from(means[phones.tying[:, part, 0, 0]]) for part in range(phones.parts)]
    return np.unique(np.vstack(sets), axis=0)


def tie(
    hmms: AcousticModel,
    phones: Phones,
    words: Sequence[str],
    data: Dataset,
    most_leaves: int,
    workers: Workers,
) -> tuple[AcousticModel, Phones, Array]:
    """Tie the states of triphones by decision trees, which are grown on the aligned `data`.

    Return a model with one Gaussian in each tied state, the phones with their new tying, and the
    old state that each new state comes from. If `most_leaves` is 0, it grows with the data.
    """
    counts = workers.sum(partial(_sum_contexts, hmms, phones), data.chunks())
    centres, parts, *neighbours = np.unravel_index(counts.keys, phones.tying.shape)
    all_contexts = tree.Contexts(np.column_stack(neighbours), counts.sums)
    roots = {
        (phone, part): all_contexts.at((centres == phone) & (parts == part))
        for phone, part in np.ndindex(len(phones.names), phones.parts)
    }
    old = hmms.mixtures.merged()
    most_leaves = most_leaves or int(LEAVES_PER_ROOT_FRAME * np.sqrt(counts.sums[:, 0].sum()))
    leaves = tree.grow_trees(
        roots, _questions(old, phones), old.variance_floor, FEWEST_FRAMES, most_leaves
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
    lexicon = tied.lexicon(words, Lexicon.whole_words([len(leaves)], len(silence)))
    mixtures = speech.followed_by(hmms.mixtures.of_states(silence))
    return AcousticModel(mixtures, hmms.self_loops[sources], lexicon), tied, sources
