"""Slow, obviously right twins of the fast code, and small random problems to compare them on."""

from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE, Lexicon
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.grammar.automata import EPSILON, loop
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.operating_point import OperatingPoint

dataset = Dataset.of_vectors


def random_hmms(rng, state_counts=(2, 1, 2, 1), dims=3, most=6, lexicon=None):
    """Whole words, of which the last is silence, unless a lexicon is given."""
    lexicon = lexicon or Lexicon.whole_words(state_counts[:-1], state_counts[-1])
    sizes = rng.integers(1, most + 1, lexicon.states.max() + 1)
    self_loops = rng.uniform(0.2, 0.8, len(sizes))
    mixtures = Mixtures(
        sizes=sizes,
        weights=np.concatenate([rng.dirichlet(np.full(size, 3)) for size in sizes]),
        means=rng.normal(size=(sizes.sum(), dims)).astype("f4"),
        variances=rng.uniform(0.5, 2, (sizes.sum(), dims)).astype("f4"),
        clusters=np.concatenate([np.arange(size) // 3 for size in sizes]),
        variance_floor=np.full(dims, 1e-3, "f4"),
    )
    return AcousticModel(mixtures, self_loops, lexicon)


def loop_graph(hmms):
    """Any string, at half a nat a word."""
    return DecodingGraph(hmms, loop(range(hmms.lexicon.vocabulary_size)), OperatingPoint(0.5))


def changed(hmms, **parameters):
    return hmms.with_mixtures(replace(hmms.mixtures, **parameters))


def identity(dims):
    return Projection(np.zeros(dims), np.eye(dims, dtype="f4"))


def gaussian_scores(hmms, frames):
    own = hmms.mixtures
    densities = norm.logpdf(frames[:, None], own.means, np.sqrt(own.variances.astype(float)))
    return densities.sum(axis=2) + np.log(own.weights)


def state_scores(hmms, frames):
    parts = np.split(gaussian_scores(hmms, frames), np.cumsum(hmms.mixtures.sizes)[:-1], axis=1)
    return np.column_stack([logsumexp(part, axis=1) for part in parts])


def entries_of(hmms, word):
    """(states, log weight) of each way to say it."""
    lexicon = hmms.lexicon
    rows = np.split(lexicon.states, np.cumsum(lexicon.state_counts)[:-1])
    return [
        (rows[e].tolist(), lexicon.log_weights[e]) for e in np.flatnonzero(lexicon.words == word)
    ]


def routes(grammar, hmms, room, penalty=0.0):
    """Every (words, row of states, log weight) with at most `room` states."""
    arcs = list(
        zip(grammar.sources, grammar.targets, grammar.words, grammar.log_weights, strict=True)
    )

    def onward(node, words, states, weight, may_pause):
        if len(states) > room:
            return
        if grammar.finals[node] > -np.inf:
            yield words, states, weight + grammar.finals[node]
        for row, own in (
            entries_of(hmms, SILENCE) + entries_of(hmms, BACKGROUND) if may_pause else ()
        ):
            yield from onward(node, words, states + row, weight + own, True)
        for source, target, word, more in arcs:
            if source == node and word == EPSILON:
                yield from onward(target, words, states, weight + more, False)
            elif source == node:
                for row, own in entries_of(hmms, word):
                    total = weight + more + own - penalty
                    yield from onward(target, (*words, int(word)), states + row, total, True)

    return onward(0, (), [], 0.0, True)


class Path(NamedTuple):
    score: float
    words: tuple
    states: np.ndarray  # of each frame
    visited: list  # the states in turn


def all_paths(grammar, hmms, frames, penalty=0.0):
    emissions, length = state_scores(hmms, frames), len(frames)
    for words, chain, weight in routes(grammar, hmms, length, penalty):
        for cuts in combinations(range(1, length), len(chain) - 1) if chain else ():
            stays = np.array([end - start for start, end in pairwise([0, *cuts, length])])
            states, loops = np.repeat(chain, stays), hmms.self_loops[chain]
            moves = (stays - 1) * np.log(loops) + np.log(1 - loops)
            score = weight + moves.sum() + emissions[np.arange(length), states].sum()
            yield Path(score, words, states, chain)


def sample(hmms, words, rng):
    """Frames drawn from the model of these words."""
    frames, own = [], hmms.mixtures
    for state in (state for word in words for state in entries_of(hmms, word)[0][0]):
        gaussians = np.flatnonzero(np.repeat(np.arange(hmms.state_count), own.sizes) == state)
        for g in rng.choice(
            gaussians, rng.geometric(1 - hmms.self_loops[state]), p=own.weights[gaussians]
        ):
            frames.append(rng.normal(own.means[g], np.sqrt(own.variances[g])))
    return np.array(frames)
