"""How far to believe a word: the evidence for it, and regressions that dev calibrates."""

import numpy as np

from hmmdt.arrays import Array, row_sums
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.grammar import chains
from hmmdt.graph import compile_graph
from hmmdt.hmms import Hmms
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.model import Calibration
from hmmdt.scoring import hits
from hmmdt.search import (
    Paths,
    best_paths,
    forward_backward,
    score_all,
    score_own_words,
    scored_paths,
)

LARGEST_MARGIN = 300.0
RIGHT_WORDS_REJECTED = 0.025
ENOUGH_UTTERANCES = 400
NOISE_LEAD, REJECTED_LEAD = 0.14, 0.36  # shares of the usual lead over silence


def _over_words(function: np.ufunc, values: Array, starts: Array, ends: Array) -> Array:
    return function.reduceat(np.append(values, 0), np.stack([starts, ends], axis=1).ravel())[::2]


def evidence(hmms: Hmms, scores: Scores, graph: Graph, paths: Paths) -> Array:
    """A row for each word on the paths: its lead over any other word, its likelihood, how far
    that is behind each frame's best state, and how unusual its duration is; then a 1.
    """
    words, starts, ends = paths.segments(hmms.silence)
    if not len(words):
        return np.empty((0, 5))
    _, cells = forward_backward(scores, graph, LARGEST_MARGIN)
    other = hmms.word_of_state[cells.states] != hmms.word_of_state[paths.states[cells.times]]
    nearest = np.full(len(paths.states), -LARGEST_MARGIN, np.float32)
    np.maximum.at(nearest, cells.times[other], cells.values[other])
    margin = np.maximum(-_over_words(np.minimum, nearest, starts, ends), 0)
    on_path, frames = scores.values[np.arange(len(paths.states)), paths.states], ends - starts
    likelihood = _over_words(np.add, on_path, starts, ends) / frames
    behind = _over_words(np.add, scores.peaks - on_path, starts, ends) / frames
    usual = np.bincount(hmms.word_of_state, 1 / (1 - hmms.stay))[words]
    oddness = np.abs(np.log(frames / usual))
    return np.column_stack(
        [np.log1p(margin / 10), likelihood, behind, oddness, np.ones(len(words))]
    )


def leads(hmms: Hmms, batch: Batch, paths: Paths) -> Array:
    """How far each of the `scored_paths` is ahead of silence alone, for each frame of its words.

    Clatter can fit a word better than it fits silence, but only just.
    """
    if not hmms.lengths[hmms.silence]:
        return np.zeros(len(paths.totals))
    graph = compile_graph(chains([()] * len(paths.totals)), hmms)
    silent = scored_paths(score_own_words(hmms, batch, graph), graph).totals
    spoken = row_sums(hmms.word_of_state[paths.states] != hmms.silence, batch.bounds)
    return (paths.totals - np.where(np.isfinite(silent), silent, -1e9)) / np.maximum(spoken, 1)


def examples(job: tuple[Hmms, Graph], chunk: Dataset) -> list[tuple[Array, ...]]:
    """Evidence for right words, for wrong words and for speech outside the vocabulary; and leads.

    For the third, each utterance is decoded again as if the model lacked its words.
    """
    hmms, graph = job
    found: list[tuple[Array, ...]] = []
    for part, batch in chunk.batches(hmms.states):
        scores = score_all(hmms, batch)
        paths = scored_paths(scores, graph)
        rows = evidence(hmms, scores, graph, paths)
        pairs = zip(part.transcripts, paths.strings(hmms.silence), strict=True)
        right = np.array([hit for said, heard in pairs for hit in hits(said, heard)], bool)
        for words, start, end in zip(
            part.transcripts, batch.bounds, batch.bounds[1:], strict=False
        ):
            scores.values[start:end, np.isin(hmms.word_of_state, words)] = -np.inf
        scores.peaks[:] = scores.values.max(axis=1, initial=np.finfo(np.float32).min)
        unknown = evidence(hmms, scores, graph, best_paths(scores, graph))
        found.append((rows[right], rows[~right], unknown, leads(hmms, batch, paths)))
    return found


def _regress(yes: Array, no: Array, weights: Array) -> Array:
    """Ridge logistic regression by Newton's method. `weights` are those of the rows of `no`."""
    rows, weights = np.vstack([yes, no]), np.append(np.ones(len(yes)), weights)
    # One example of each class at the mean keeps the bias finite.
    mean, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-3
    mean[-1], spread[-1] = 0, 1
    x = np.vstack([(rows - mean) / spread, np.eye(len(mean))[[-1, -1]]])
    y, weights = np.r_[np.ones(len(yes)), np.zeros(len(no)), 1, 0], np.r_[weights, 1, 1]
    ridge, fitted = np.diag([1.0] * (len(mean) - 1) + [1e-3]), np.zeros(len(mean))
    for _ in range(30):
        p = probability(x @ fitted)
        curvature = (x.T * (weights * p * (1 - p))) @ x + ridge
        fitted += np.linalg.solve(curvature, x.T @ (weights * (y - p)) - ridge @ fitted)
    fitted /= spread
    fitted[-1] -= fitted @ mean
    return fitted


def probability(logit: Array) -> Array:
    return (1 + np.tanh(logit / 2)) / 2


def calibrate(found: list[tuple[Array, ...]]) -> Calibration:
    right, wrong, unknown, ahead = (np.concatenate(rows) for rows in zip(*found, strict=True))
    if not len(right):
        return Calibration((0.0,) * 5, (0.0,) * 5, -1.0, 0.0)
    # A dev set may have few errors. Unknown words, with the weight of three, show what one is like.
    borrowed = np.append(np.ones(len(wrong)), np.full(len(unknown), 3 / max(len(unknown), 3)))
    correct = _regress(right, np.vstack([wrong, unknown]), borrowed)
    known = _regress(right, unknown, np.ones(len(unknown)))
    threshold = np.quantile(right @ known, RIGHT_WORDS_REJECTED) - 1e-6
    usual = np.median(ahead[ahead > 0]) if (ahead > 0).any() else 0
    return Calibration(
        tuple(correct.tolist()), tuple(known.tolist()), float(threshold), float(usual)
    )
