"""Slow, obviously right twins of the fast code, and small random problems to compare them on."""

from itertools import combinations, pairwise

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from hmmdt.features.dataset import UNKNOWN, Dataset
from hmmdt.features.store import Index, Store
from hmmdt.features.view import View
from hmmdt.grammar import EMPTY
from hmmdt.hmms import Hmms


def random_hmms(rng, lengths=(2, 1, 2, 1), dims=3, most=6):
    """The last of `lengths` is silence's."""
    sizes = rng.integers(1, most + 1, sum(lengths))
    return Hmms(
        lengths=np.array(lengths),
        sizes=sizes,
        stay=rng.uniform(0.2, 0.8, len(sizes)),
        weights=np.concatenate([rng.dirichlet(np.full(size, 3)) for size in sizes]),
        means=rng.normal(size=(sizes.sum(), dims)).astype("f4"),
        variances=rng.uniform(0.5, 2, (sizes.sum(), dims)).astype("f4"),
        families=np.concatenate([np.arange(size) // 3 for size in sizes]),
        variance_floor=np.full(dims, 1e-3, "f4"),
    )


def plain_view(dims):
    return View(np.zeros(dims), np.eye(dims, dtype="f4"))


def dataset(sequences, transcripts=None, speakers=None):
    """These very vectors, with no front end."""
    count, dims = len(sequences), sequences[0].shape[1]
    lengths = np.array([len(sequence) for sequence in sequences])
    index = Index(lengths, np.zeros((count, dims + 1)), np.arange(count, dtype="u8"))
    store = Store(np.concatenate(sequences).astype("f4"), index)
    speakers = [UNKNOWN] * count if speakers is None else speakers
    return Dataset.of(store, [*map(str, range(count))], speakers, transcripts).viewed(
        plain_view(dims)
    )


def gaussian_scores(hmms, frames):
    densities = norm.logpdf(frames[:, None], hmms.means, np.sqrt(hmms.variances.astype(float)))
    return densities.sum(axis=2) + np.log(hmms.weights)


def state_scores(hmms, frames):
    parts = np.split(gaussian_scores(hmms, frames), np.cumsum(hmms.sizes)[:-1], axis=1)
    return np.column_stack([logsumexp(part, axis=1) for part in parts])


def states_of(hmms, word):
    first = sum(hmms.lengths[:word])
    return list(range(first, first + hmms.lengths[word]))


def routes(grammar, hmms, room, penalty=0.0):
    """Every (words and silences, grammar weight) with at most `room` states."""
    arcs = list(zip(grammar.source, grammar.target, grammar.word, grammar.weight, strict=True))

    def onward(node, units, weight, may_pause):
        if sum(hmms.lengths[unit] for unit in units) > room:
            return
        if grammar.finals[node] > -np.inf:
            yield units, weight + grammar.finals[node]
        if may_pause and hmms.lengths[-1]:
            yield from onward(node, (*units, hmms.silence), weight, True)
        for source, target, word, more in arcs:
            if source == node and word == EMPTY:
                yield from onward(target, units, weight + more, False)
            elif source == node:
                yield from onward(target, (*units, int(word)), weight + more - penalty, True)

    return onward(0, (), 0.0, True)


def all_paths(grammar, hmms, frames, penalty=0.0):
    """Every (log score, word string, state of each frame)."""
    emissions, length = state_scores(hmms, frames), len(frames)
    for units, weight in routes(grammar, hmms, length, penalty):
        chain = [state for unit in units for state in states_of(hmms, unit)]
        for cuts in combinations(range(1, length), len(chain) - 1) if chain else ():
            stays = np.array([end - start for start, end in pairwise([0, *cuts, length])])
            path = np.repeat(chain, stays)
            moves = (stays - 1) * np.log(hmms.stay[chain]) + np.log(1 - hmms.stay[chain])
            total = weight + moves.sum() + emissions[np.arange(length), path].sum()
            yield total, tuple(unit for unit in units if unit != hmms.silence), path


def sample(hmms, words, rng):
    """Frames drawn from the model of these words."""
    frames = []
    for state in (state for word in words for state in states_of(hmms, word)):
        own = np.flatnonzero(np.repeat(np.arange(hmms.states), hmms.sizes) == state)
        for g in rng.choice(own, rng.geometric(1 - hmms.stay[state]), p=hmms.weights[own]):
            frames.append(rng.normal(hmms.means[g], np.sqrt(hmms.variances[g])))
    return np.array(frames)
