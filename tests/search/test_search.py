"""Scoring and search against brute force."""

from dataclasses import replace
from itertools import pairwise

import naive
import numpy as np
import pytest
from scipy.special import logsumexp

import hmmdt
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE, Lexicon
from hmmdt.acoustic.model import Costs
from hmmdt.acoustic.statistics import Cells, Statistics, full_moments, score_cells
from hmmdt.corpus.reading import read_corpus
from hmmdt.features.corpora import Corpora
from hmmdt.grammar import automata, ngram
from hmmdt.grammar.automata import Arc
from hmmdt.search import beam, decoding_graph, pruning
from hmmdt.search.beam import BeamSearch, fanout_of
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.forward_backward import as_matrix, posteriors, within_beam, word_margins
from hmmdt.search.graph import compile_graph, transcript_graphs
from hmmdt.search.nbest import best_strings
from hmmdt.search.operating_point import ONE_STRING, OperatingPoint
from hmmdt.search.scoring import (
    frames_between,
    score_all,
    score_graph_states,
    score_strided,
)
from hmmdt.search.viterbi import best_paths
from hmmdt.support.workers import Workers
from hmmdt.training.discriminative.criteria import SmoothedError
from hmmdt.training.discriminative.gradient import Preconditioner, accumulate, gradient
from hmmdt.training.discriminative.rival_search import RivalSearch

PENALTY = 0.7
GRAMMARS = {
    "loop": automata.loop(range(3)),
    "one or two words": automata.counted(3, 1, 2),
    "transcript": automata.chains([(1, 0, 1)]),
    "phrases": automata.phrases([(0, 1), (0, 2), (1,), (1, 1, 2)]),
    "repeated phrases": automata.automaton([Arc(0, 1, 0), Arc(1, 0, 1), Arc(0, 0, 2)], {0: 0}),
    "bigram": ngram.bigram(ngram.count_pairs([(0, 1), (0, 1, 2), (2,)], 3), 3),
}
LEXICONS = {
    "no silence": Lexicon.whole_words((2, 1, 2), 0),
    "short silence": Lexicon.whole_words((2, 1, 2), 1),
    "long silence": Lexicon.whole_words((2, 1, 2), 2),
    "shared states, two non-words and two pronunciations": Lexicon(
        words=np.array([SILENCE, BACKGROUND, 0, 1, 1, 2]),
        state_counts=np.array([1, 2, 2, 1, 2, 2]),
        states=np.array([4, 5, 6, 0, 1, 2, 3, 1, 0, 3]),
        log_weights=np.array([0, -0.3, 0, -0.2, -1.0, 0]),
    ),
}


class Problem:
    def __init__(self, grammar, lexicon):
        rng = np.random.default_rng(len(lexicon))
        self.hmms = naive.random_hmms(rng, lexicon=LEXICONS[lexicon])
        frames = rng.normal(size=(5 if grammar == "bigram" else 6, 3))
        self.graph = compile_graph(GRAMMARS[grammar].weighted(1, PENALTY), self.hmms)
        self.scores = score_all(self.hmms, naive.dataset([frames]).batch())
        paths = naive.all_paths(GRAMMARS[grammar], self.hmms, frames, PENALTY)
        self.paths = sorted(paths, key=lambda path: path.score)


@pytest.fixture(
    scope="module", params=[(g, lexicon) for g in GRAMMARS for lexicon in LEXICONS], ids=str
)
def problem(request):
    return Problem(*request.param)


def test_viterbi_finds_the_best_of_all_paths(problem):
    best, found = problem.paths[-1], best_paths(problem.scores, problem.graph)
    assert found.log_scores == pytest.approx([best.score], abs=1e-3)
    assert found.strings() == [best.words]
    assert found.states.tolist() == best.states.tolist()


def test_forward_backward_sums_all_paths(problem):
    total = logsumexp([path.score for path in problem.paths])
    expected, visits = np.zeros(problem.scores.values.shape), np.zeros(problem.hmms.state_count)
    for path in problem.paths:
        expected[np.arange(len(path.states)), path.states] += np.exp(path.score - total)
        np.add.at(visits, path.visited, np.exp(path.score - total))
    lattice = posteriors(problem.scores, problem.graph, 1e-12)
    assert lattice.log_scores == pytest.approx([total], abs=1e-3)
    assert as_matrix(lattice, problem.scores) == pytest.approx(expected, abs=1e-4)
    assert lattice.visits == pytest.approx(visits, abs=1e-4)


def test_a_beam_keeps_the_cells_of_the_paths_within_it(problem):
    near = [path for path in problem.paths if path.score > problem.paths[-1].score - 3]
    cells = within_beam(problem.scores, problem.graph, 3).cells
    assert set(zip(*cells, strict=True)) == {
        cell for path in near for cell in enumerate(path.states)
    }


@pytest.mark.parametrize("count", [1, 4, 30])
def test_n_best_lists_the_best_distinct_strings(problem, count):
    best = {path.words: path.score for path in problem.paths}
    (found,) = best_strings(problem.scores, problem.graph, count)
    strings, log_scores = zip(*found, strict=True)
    assert len(set(strings)) == len(strings)
    assert log_scores == pytest.approx(sorted(best.values())[::-1][:count], abs=1e-3)
    assert log_scores == pytest.approx([best[string] for string in strings], abs=1e-3)


def with_background(rng):
    lexicon = Lexicon.whole_words((4, 7, 5), 3).with_entry(BACKGROUND, [19, 19])
    return naive.random_hmms(rng, lexicon=lexicon)


@pytest.mark.parametrize("grammar", GRAMMARS.values(), ids=GRAMMARS)
def test_aligning_a_decoded_string_gives_back_its_score(grammar):
    rng = np.random.default_rng(0)
    hmms = with_background(rng)
    batch = naive.dataset([rng.normal(size=(n, 3)) for n in (17, 300, 64, 33)]).batch()
    point = OperatingPoint(PENALTY, 2.0, replace(ONE_STRING, entry=0.3))
    graph = DecodingGraph(hmms, grammar, point)
    decoded = best_paths(score_all(hmms, batch), graph.states)
    graphs = graph.transcripts(decoded.strings())
    aligned = best_paths(score_graph_states(hmms, batch, graphs), graphs)
    assert aligned.log_scores == pytest.approx(decoded.log_scores, abs=1e-2)
    assert (aligned.states == decoded.states).all()


def test_an_utterance_too_short_for_its_words_has_no_path():
    hmms = naive.random_hmms(np.random.default_rng(0), (5, 1))
    scores = score_all(hmms, naive.dataset([np.zeros((4, 3)), np.zeros((5, 3))]).batch())
    assert best_paths(scores, transcript_graphs([(0,), (0,)], hmms)).found.tolist() == [False, True]


@pytest.mark.parametrize(
    ("dims", "most", "length"), [(1, 1, 1), (3, 5, 17), (39, 32, 150), (40, 9, 33), (4, 400, 20)]
)
def test_scores_and_statistics_equal_their_formulas(dims, most, length):
    rng = np.random.default_rng(dims)
    hmms, frames = naive.random_hmms(rng, dims=dims, most=most), rng.normal(size=(length, dims))
    batch, expected = naive.dataset([frames]).batch(), naive.state_scores(hmms, frames)
    assert score_all(hmms, batch).values == pytest.approx(expected, abs=1e-3)

    states, times = np.nonzero(rng.random((hmms.state_count, length)) < 0.6)
    cells = Cells(times, states)
    assert score_cells(hmms.mixtures, batch, cells) == pytest.approx(expected[cells], abs=1e-3)

    weights = np.zeros(expected.shape)
    weights[cells] = rng.normal(size=len(times))
    state = np.repeat(np.arange(hmms.state_count), hmms.mixtures.sizes)
    shares = np.exp(naive.gaussian_scores(hmms, frames) - expected[:, state]) * weights[:, state]
    statistics = Statistics.zeros(hmms.mixtures)
    statistics.add(hmms.mixtures, batch, cells, weights[cells])
    assert statistics.first_order == pytest.approx(shares.T @ frames, abs=5e-3)
    assert statistics.second_order == pytest.approx(shares.T @ frames**2, abs=5e-3)
    assert statistics.occupancy == pytest.approx(shares.sum(axis=0), abs=5e-3)
    assert statistics.activity == pytest.approx(np.abs(shares).sum(axis=0), abs=5e-3)


def test_own_states_take_no_more_columns_than_the_longest_transcript_needs():
    rng = np.random.default_rng(0)
    hmms, frames = naive.random_hmms(rng, (4, 7, 5, 9, 3)), rng.normal(size=(2, 30, 3))
    batch, graphs = naive.dataset([*frames]).batch(), transcript_graphs([(2, 0), (1,)], hmms)
    own, every = score_graph_states(hmms, batch, graphs), score_all(hmms, batch)
    assert own.values.shape[1] == 5 + 4 + 3
    compact, full = (as_matrix(posteriors(s, graphs, 1e-9), s) for s in (own, every))
    assert compact == pytest.approx(full, abs=1e-3)


def test_strided_scores_are_of_the_middle_frames_of_each_utterance():
    rng = np.random.default_rng(0)
    hmms, frames = naive.random_hmms(rng), rng.normal(size=(13, 3))
    batch = naive.dataset([frames[:7], frames[7:8], frames[8:]]).batch()
    middles = [1, 1, 1, 4, 4, 4, 6, 7, 9, 9, 9, 12, 12]
    expected = naive.state_scores(hmms, frames[middles])
    assert score_strided(hmms, batch, 3).values == pytest.approx(expected, abs=1e-3)


def test_full_moments_equal_their_formula():
    rng = np.random.default_rng(0)
    frames, classes, weights = rng.normal(size=(50, 5)), rng.integers(0, 3, 50), rng.random(50)
    extended = np.column_stack([frames, np.ones(50)])
    expected = np.einsum("t,tc,ti,tj->cij", weights, np.eye(4)[classes], extended, extended)
    found = full_moments(naive.dataset([frames]).batch(), classes, 4, weights)
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_beam_search_finds_the_best_of_all_paths(problem):
    search = BeamSearch(problem.graph, fanout_of(problem.graph), np.inf)
    search.advance(problem.scores)
    path, best = search.with_states(search.finish(), problem.scores), problem.paths[-1]
    assert path.log_scores[0] == pytest.approx(best.score, abs=1e-3)
    assert (path.states == best.states).all()


@pytest.mark.parametrize("grammar", GRAMMARS.values(), ids=GRAMMARS)
@pytest.mark.parametrize("chunks", [1, 7, 1500])
def test_the_beam_search_equals_the_dense_one_in_any_chunks(grammar, chunks, monkeypatch):
    monkeypatch.setattr(beam, "FIRST_LINKS", 8)  # so that links are freed again and again
    rng = np.random.default_rng(chunks)
    hmms = with_background(rng)
    graph = DecodingGraph(
        hmms,
        grammar,
        OperatingPoint(PENALTY, 1.0, Costs(0.3, 0.5, 1.5, 0.8, 1.1), search_beam=30, hop=0.02),
    )
    scores, search = (
        score_all(hmms, naive.dataset([rng.normal(size=(1500, 3))]).batch()),
        graph.search(),
    )
    for first, end in pairwise([0, *np.sort(rng.integers(1500, size=chunks - 1)), 1500]):
        search.copy().advance(frames_between(scores, 0, 3))  # a copy goes its own way
        search.advance(frames_between(scores, first, end))
    found, exact = search.with_states(search.finish(), scores), best_paths(scores, graph.states)
    assert found.log_scores == pytest.approx(exact.log_scores, abs=0.05)
    assert found.strings() == exact.strings()
    assert (found.states == exact.states).all()


def test_only_the_links_of_live_paths_are_kept():
    rng = np.random.default_rng(0)
    hmms = with_background(rng)
    search = DecodingGraph(hmms, GRAMMARS["bigram"], OperatingPoint(PENALTY)).search()
    search.advance(score_all(hmms, naive.dataset([rng.normal(size=(20_000, 3))]).batch()))
    search.free_links()
    assert search._tokens.status["links"][0] < 3 * len(search.finish().arcs)  # of some 60,000 made


def test_a_large_graph_is_pruned_and_keeps_its_words_and_margins(monkeypatch):
    rng = np.random.default_rng(0)
    hmms = naive.random_hmms(rng, (*rng.integers(3, 8, 300), 2), dims=6, most=1)
    hmms = naive.changed(hmms, means=2 * hmms.mixtures.means)
    said = [rng.integers(300, size=8).tolist() for _ in range(40)]
    bigram = ngram.bigram(ngram.count_pairs(said, 300), 300)
    graph = DecodingGraph(hmms, bigram, OperatingPoint(PENALTY, search_beam=40))
    scores = score_all(hmms, naive.dataset([naive.sample(hmms, said[0], rng)]).batch())
    exact = graph.best_paths(scores)
    monkeypatch.setattr(beam, "WANTED_ARCS", 100)
    monkeypatch.setattr(decoding_graph, "DENSE_CELLS", len(scores.values) * 1500)
    assert graph.best_paths(scores).strings() == exact.strings() == [tuple(said[0])]
    shortlist = graph.shortlist(graph.states, scores)
    assert len(shortlist.arcs) < len(graph.states.arcs) * 0.7
    assert best_paths(scores, shortlist).log_scores == pytest.approx(exact.log_scores, abs=1e-2)
    whole, short = (word_margins(scores, g, exact.segments()) for g in (graph.states, shortlist))
    assert np.minimum(short, 20) == pytest.approx(np.minimum(whole, 20), abs=0.1)


def test_a_words_margin_is_over_the_best_path_without_it():
    rng = np.random.default_rng(1)
    hmms, grammar = naive.random_hmms(rng, (2, 1, 2, 1)), GRAMMARS["one or two words"]
    frames = rng.normal(size=(6, 3))
    scores, graph = score_all(hmms, naive.dataset([frames]).batch()), compile_graph(grammar, hmms)
    paths, best = list(naive.all_paths(grammar, hmms, frames)), best_paths(scores, graph)
    word_of_state = np.array([0, 0, 1, 2, 2, SILENCE])
    expected = [
        best.log_scores[0]
        - min(
            max(p.score for p in paths if word_of_state[p.states[t]] != word)
            for t in range(start, end)
        )
        for word, start, end in zip(*best.segments(), strict=True)
    ]
    assert word_margins(scores, graph, best.segments()) == pytest.approx(expected, abs=1e-3)


def test_the_bigram_is_a_distribution():
    bigram = GRAMMARS["bigram"]
    backoff = bigram.node_counts[0] - 1
    arcs = dict(
        zip(zip(bigram.sources, bigram.targets, strict=True), bigram.log_weights, strict=True)
    )
    for history in range(4):
        likely = [
            arcs.get((history, 4 + w), arcs[history, backoff] + arcs[backoff, 4 + w])
            for w in range(4)
        ]
        assert np.exp(likely).sum() == pytest.approx(1)


def test_pruning_keeps_the_words_and_the_gradient(sets, tmp_path):
    settings = {"ml.mixtures": 16, "ml.frames_per_gaussian": 8, "ml.states": 10}
    hmmdt.train_ml(sets["train"], tmp_path, dev=sets["dev"], settings=settings)
    model = hmmdt.load_model(tmp_path)
    assert model.tuning.beam != pruning.EXACT
    pruned, exact = (
        [
            result.text
            for result in hmmdt.load(tmp_path, exact=e).decode(sets["test"], confidence=False)
        ]
        for e in (False, True)
    )
    assert pruned == exact

    corpus, mixtures = read_corpus(sets["dev"]), model.hmms.mixtures
    data = Corpora({"dev": corpus}, None, Workers()).dataset(
        corpus.utterances, model.front_end, model.words
    )

    def slope(beam):
        rivals = RivalSearch(DecodingGraph.of(model).at(selection_beam=beam)).find(
            model.hmms, data.projected(model.projection)
        )
        return gradient(
            mixtures,
            accumulate(
                mixtures, SmoothedError((-3, 7)), rivals, Preconditioner(1, True)
            ).statistics,
        ).means

    true = slope(pruning.EXACT)
    assert np.linalg.norm(slope(model.tuning.beam) - true) < 0.05 * np.linalg.norm(true)
