"""Scoring and search against brute force."""

import naive
import numpy as np
import pytest
from scipy.special import logsumexp

from hmmdt import grammar, pruning, search
from hmmdt.graph import compile_graph
from hmmdt.statistics import Statistics, score_cells

PENALTY = 0.7
GRAMMARS = {
    "loop": grammar.loop(3),
    "one or two words": grammar.counted(3, 1, 2),
    "transcript": grammar.chains([(1, 0, 1)]),
    "phrases": grammar.phrases([(0, 1), (0, 2), (1,), (1, 1, 2)]),
    "bigram": grammar.bigram(grammar.count_pairs([(0, 1), (0, 1, 2), (2,)], 3), 3),
}


class Problem:
    def __init__(self, name, seed):
        rng = np.random.default_rng(seed)
        self.hmms = naive.random_hmms(rng, (2, 1, 2, seed % 3))
        frames = rng.normal(size=(5 if name == "bigram" else 6, 3))
        self.graph = compile_graph(GRAMMARS[name], self.hmms, PENALTY)
        self.scores = search.score_all(self.hmms, naive.dataset([frames]).batch())
        self.paths = list(naive.all_paths(GRAMMARS[name], self.hmms, frames, PENALTY))

    def log(self, totals):
        return search.log_scores(self.scores, np.asarray(totals))


@pytest.fixture(
    scope="module", params=[(name, seed) for name in GRAMMARS for seed in range(3)], ids=str
)
def problem(request):
    return Problem(*request.param)


def test_viterbi_finds_the_best_of_all_paths(problem):
    total, words, states = max(problem.paths, key=lambda path: path[0])
    found = search.best_paths(problem.scores, problem.graph)
    assert problem.log(found.totals) == pytest.approx([total], abs=1e-3)
    assert found.strings(problem.hmms.silence) == [words]
    assert found.states.tolist() == states.tolist()


def test_forward_backward_sums_all_paths(problem):
    total = logsumexp([path[0] for path in problem.paths])
    expected, visits = np.zeros(problem.scores.values.shape), np.zeros(3)
    for score, words, states in problem.paths:
        expected[np.arange(len(states)), states] += np.exp(score - total)
        visits += np.exp(score - total) * np.bincount(np.array(words, int), minlength=3)
    found, found_visits = np.zeros(expected.shape), np.zeros(4)
    totals, cells = search.forward_backward(problem.scores, problem.graph, 30, found_visits)
    np.add.at(found, (cells.times, cells.states), np.exp(cells.values))
    assert problem.log(totals) == pytest.approx([total], abs=1e-3)
    assert found == pytest.approx(expected, abs=1e-4)
    assert found_visits[:3] == pytest.approx(visits, abs=1e-4)


def test_a_beam_keeps_the_cells_of_the_paths_within_it(problem):
    best = max(path[0] for path in problem.paths)
    expected = {
        cell for score, _, states in problem.paths if score > best - 3 for cell in enumerate(states)
    }
    _, cells = search.forward_backward(problem.scores, problem.graph, 3)
    assert set(zip(cells.times, cells.states, strict=True)) == expected


@pytest.mark.parametrize("count", [1, 4, 30])
def test_n_best_lists_the_best_distinct_strings(problem, count):
    best = {words: score for score, words, _ in sorted(problem.paths, key=lambda path: path[0])}
    (found,) = search.best_strings(problem.scores, problem.graph, problem.hmms.silence, count)
    strings, totals = zip(*found, strict=True)
    assert len(set(strings)) == len(strings)
    assert problem.log(totals) == pytest.approx(sorted(best.values())[::-1][:count], abs=1e-3)
    assert problem.log(totals) == pytest.approx([best[string] for string in strings], abs=1e-3)


def test_aligning_a_decoded_string_gives_back_its_score():
    rng = np.random.default_rng(0)
    hmms = naive.random_hmms(rng, (4, 7, 5, 9, 3))
    batch = naive.dataset([rng.normal(size=(n, 3)) for n in (17, 300, 64, 33)]).batch()
    scores = search.score_all(hmms, batch)
    decoded = search.best_paths(scores, compile_graph(grammar.loop(4), hmms, PENALTY))
    chains = compile_graph(grammar.chains(decoded.strings(4)), hmms, PENALTY)
    own = search.score_own_words(hmms, batch, chains)
    aligned = search.best_paths(own, chains)
    assert search.log_scores(own, aligned.totals) == pytest.approx(
        search.log_scores(scores, decoded.totals), abs=1e-2
    )
    assert (aligned.states == decoded.states).all()


def test_an_utterance_too_short_for_its_words_has_no_path():
    hmms = naive.random_hmms(np.random.default_rng(0), (5, 1))
    scores = search.score_all(hmms, naive.dataset([np.zeros((4, 3)), np.zeros((5, 3))]).batch())
    paths = search.best_paths(scores, compile_graph(grammar.chains([(0,), (0,)]), hmms))
    assert np.isfinite(paths.totals).tolist() == [False, True]


@pytest.mark.parametrize(
    ("dims", "most", "length"), [(1, 1, 1), (3, 5, 17), (39, 32, 150), (40, 9, 33)]
)
def test_scores_and_statistics_equal_their_formulas(dims, most, length):
    rng = np.random.default_rng(dims)
    hmms, frames = naive.random_hmms(rng, dims=dims, most=most), rng.normal(size=(length, dims))
    batch, expected = naive.dataset([frames]).batch(), naive.state_scores(hmms, frames)
    assert search.score_all(hmms, batch).values == pytest.approx(
        expected + np.log(hmms.stay), abs=1e-3
    )

    states, times = np.nonzero(rng.random((hmms.states, length)) < 0.6)
    scores = score_cells(hmms, batch.frames, times, states.astype("u2"))
    assert scores == pytest.approx((expected + np.log(hmms.stay))[times, states], abs=1e-3)

    weights = np.zeros(expected.shape)
    weights[times, states] = rng.normal(size=len(times))
    owner = np.repeat(np.arange(hmms.states), hmms.sizes)
    shares = np.exp(naive.gaussian_scores(hmms, frames) - expected[:, owner]) * weights[:, owner]
    statistics = Statistics.empty(hmms)
    statistics.add(hmms, batch.frames, search.Cells(times, states, weights[times, states]))
    assert statistics.first == pytest.approx(shares.T @ frames, abs=5e-3)
    assert statistics.second == pytest.approx(shares.T @ frames**2, abs=5e-3)
    assert statistics.occupancy == pytest.approx(shares.sum(axis=0), abs=5e-3)
    assert statistics.activity == pytest.approx(np.abs(shares).sum(axis=0), abs=5e-3)


def test_a_beam_that_is_too_narrow_falls_back_to_exact_search():
    rng = np.random.default_rng(0)
    hmms = naive.random_hmms(rng, (4, 7, 5, 9, 3), most=12)
    batch = naive.dataset([rng.normal(size=(200, 3)) for _ in range(20)]).batch()
    graph = compile_graph(grammar.loop(4), hmms)
    exact = pruning.search(hmms, batch, graph, pruning.EXACT)
    assert pruning.search(hmms, batch, graph, 30).strings(4) == exact.strings(4)
    _, cells = search.forward_backward(search.score_all(hmms.coarse, batch), graph, 2)
    unchecked = search.best_paths(pruning.score_near(hmms, batch, cells), graph)
    misses = [
        sum(a != b for a, b in zip(paths.strings(4), exact.strings(4), strict=True))
        for paths in (pruning.search(hmms, batch, graph, 2), unchecked)
    ]
    assert misses[0] < misses[1] / 2


def test_the_bigram_is_a_distribution():
    bigram = GRAMMARS["bigram"]
    backoff = bigram.nodes[0] - 1
    arcs = {(s, t): w for s, t, w in zip(bigram.source, bigram.target, bigram.weight, strict=True)}
    for history in range(4):
        likely = [
            arcs.get((history, 4 + w), arcs[history, backoff] + arcs[backoff, 4 + w])
            for w in range(4)
        ]
        assert np.exp(likely).sum() == pytest.approx(1)
