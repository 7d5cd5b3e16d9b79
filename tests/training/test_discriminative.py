"""The losses against the papers' own equations, and gradients against finite differences."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import hmmdt
from hmmdt import check_gradient
from hmmdt.acoustic.model import Costs
from hmmdt.acoustic.statistics import Cells, Statistics
from hmmdt.grammar.automata import counted, loop
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.nbest import best_strings
from hmmdt.search.operating_point import OperatingPoint
from hmmdt.search.scoring import score_all
from hmmdt.search.viterbi import best_paths
from hmmdt.settings import Discriminative
from hmmdt.support.workers import Workers
from hmmdt.training import held_out
from hmmdt.training.discriminative import catalogue, plain
from hmmdt.training.discriminative.criteria import Hinge, SmoothedError, SoftMaximum
from hmmdt.training.discriminative.descent import Candidate, Descent
from hmmdt.training.discriminative.gradient import Gradient, accumulate, gradient
from hmmdt.training.discriminative.interface import NO_RIVAL
from hmmdt.training.discriminative.long_utterances import cut_long_utterances
from hmmdt.training.discriminative.optimisers import gpd_step, move, rprop_step
from hmmdt.training.discriminative.rival_search import RivalSearch
from hmmdt.training.discriminative.rivals import measure

D = np.linspace(-25, 12, 149)
CRITERIA = [
    SmoothedError(),
    SmoothedError((-3, 7)),
    SmoothedError((-3, 7), 2.0, "gaussian"),
    SoftMaximum(SmoothedError(), 2.0),
    Hinge(7.5, 1.0),
]


@pytest.mark.parametrize(
    ("d", "shifts", "h", "loss", "slopes"),
    [
        ([-1], (0, 0), 1 / 1.3, 0.214165, [0.218788]),
        ([-1], (-3, 7), 1 / 1.3, 0.590735, [0.090649]),
        ([-6], (-3, 7), 1 / 1.3, 0.145139, [0.080117]),
        ([-1, -2, 0.5], (0, 0), 1, 0.756896, [0.065381, 0.028979, 0.151322]),
        ([-1, -2, 0.5], (-3, 7), 1 / 1.3, 0.753385, [0.017150, 0.005668, 0.066096]),
    ],
)
def test_check_values(d, shifts, h, loss, slopes):
    losses, found = SmoothedError(shifts, h)(np.array([d], float))
    assert losses == pytest.approx([loss], abs=1e-6)
    assert found[0] == pytest.approx(slopes, abs=1e-6)


def test_mce_is_one_sigmoid():
    assert SmoothedError()(D[:, None])[0] == pytest.approx(1 / (1 + np.exp(-1.3 * D)))


def test_lm_mce_is_the_mean_of_shifted_sigmoids_and_nearly_a_ramp():
    losses = SmoothedError((-3, 7))(D[:, None])[0]
    assert losses == pytest.approx(
        np.mean([expit(1.3 * (D + rho)) for rho in range(-3, 8)], axis=0)
    )
    ramp = (np.logaddexp(0, 1.3 * (D + 7.5)) - np.logaddexp(0, 1.3 * (D - 3.5))) / (11 * 1.3)
    assert losses == pytest.approx(ramp, abs=0.002)


@pytest.mark.parametrize(("kernel", "cumulative"), [("logistic", expit), ("gaussian", norm.cdf)])
def test_parzen_correctness_is_a_product_over_rivals(kernel, cumulative):
    d = np.random.default_rng(0).normal(-2, 3, (50, 4))
    assert 1 - SmoothedError(h=2, window=kernel)(d)[0] == pytest.approx(
        cumulative(-d / 2).prod(axis=1)
    )


def test_the_soft_maximum_is_classic_mce():
    d = np.random.default_rng(0).normal(-2, 3, (50, 4))
    merged = np.log(np.exp(2 * d).mean(axis=1)) / 2
    assert SoftMaximum(SmoothedError(), 2)(d)[0] == pytest.approx(expit(1.3 * merged))


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
def test_slopes_equal_finite_differences_and_absent_rivals_change_nothing(criterion):
    assert check_gradient(criterion) < 1e-5
    padded = np.column_stack([D, np.full(len(D), NO_RIVAL)])
    assert criterion(padded)[0] == pytest.approx(criterion(D[:, None])[0])


def test_the_checker_catches_a_wrong_slope():
    with pytest.raises(AssertionError, match="slope"):
        check_gradient(lambda d: (expit(d).sum(axis=1), expit(d)))


def test_an_automatic_width_shrinks_with_the_data():
    widths = [catalogue.window_width(Discriminative(h="auto"), n) for n in (100, 3200)]
    assert widths[0] == pytest.approx(2 * widths[1])


@pytest.mark.parametrize("scale", ["differing", "length", "none"])
def test_d_compares_the_best_paths_of_the_transcript_and_its_rivals(scale):
    rng = np.random.default_rng(1)
    hmms, frames = naive.random_hmms(rng), rng.normal(size=(6, 3))
    paths = sorted(naive.all_paths(loop(range(3)), hmms, frames, 0.5), key=lambda path: path[0])
    best = {words: (score, states) for score, words, states, _ in paths}
    score, states = best.pop((0, 1))
    expected = [
        (other - score)
        / {"differing": max((path != states).sum(), 1), "length": 6, "none": 1}[scale]
        for other, path in sorted(best.values(), key=lambda rival: -rival[0])[:3]
    ]
    search = RivalSearch(naive.loop_graph(hmms), 3, divisor=scale, spares=2)
    rivals = search.find(hmms, naive.dataset([frames], [(0, 1)]))
    assert measure(hmms.mixtures, rivals).d[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("part", Gradient._fields)
def test_the_models_gradient_equals_finite_differences(criterion, part):
    rng = np.random.default_rng(2)
    hmms = naive.random_hmms(rng, (3, 2, 4, 2))
    transcripts = [tuple(rng.integers(3, size=2).tolist()) for _ in range(12)]
    data = naive.dataset([rng.normal(size=(25, 3)) for _ in transcripts], transcripts)
    rivals, mixtures = RivalSearch(naive.loop_graph(hmms), 3).find(hmms, data), hmms.mixtures
    found = gradient(mixtures, accumulate(mixtures, criterion, rivals).statistics)

    def loss(step):
        still = Gradient(*map(np.zeros_like, found))
        return accumulate(move(mixtures, still._replace(**{part: step})), criterion, rivals).total

    for _ in range(3):
        way = rng.normal(size=getattr(found, part).shape)
        measured = (loss(0.003 * way) - loss(-0.003 * way)) / 0.006
        assert (getattr(found, part) * way).sum() == pytest.approx(measured, rel=0.01, abs=2e-3)


def unit_gaussians(*means):
    hmms = naive.random_hmms(np.random.default_rng(0), (1,) * len(means) + (0,), dims=1, most=1)
    hmms = naive.changed(
        hmms, means=np.float32(means)[:, None], variances=np.ones((len(means), 1), "f4")
    )
    return replace(hmms, self_loops=np.full(len(means), 0.5))


def test_a_spare_rival_takes_over_when_the_first_is_beaten():
    graph = DecodingGraph(unit_gaussians(0, 1, 2), counted(3, 1, 1), OperatingPoint())
    search = RivalSearch(graph, spares=2)
    rivals = search.find(unit_gaussians(0, 1, 2), naive.dataset([np.zeros((4, 1))], [(0,)]))
    assert measure(unit_gaussians(0, 1, 2).mixtures, rivals).d[0] == pytest.approx([-0.5], abs=1e-4)
    assert measure(unit_gaussians(0, 9, 2).mixtures, rivals).d[0] == pytest.approx([-2], abs=1e-4)


def reference_frames(mixtures, x, count):
    """The statistics of `count` frames at x, on a reference's path through state 0."""
    statistics, cells = Statistics.zeros(mixtures), Cells(np.arange(count), np.zeros(count, int))
    statistics.add(
        mixtures, naive.dataset([np.full((count, 1), x)]).batch(), cells, -np.ones(count)
    )
    return statistics


def test_a_gpd_step_moves_towards_the_references_frames_and_never_past_them():
    mixtures = unit_gaussians(0, 5).mixtures
    stepped = gpd_step(mixtures, reference_frames(mixtures, 2.0, 3), 0.01)
    rate = 0.01 / (1 + 0.01 * 3)
    assert stepped.means[:, 0] == pytest.approx([rate * 3 * 2, 5])
    assert np.log(stepped.variances[:, 0]) / 2 == pytest.approx(
        [0.1 * rate * 3 * (4 - 1), 0], abs=1e-6
    )
    assert 0.29 < gpd_step(mixtures, reference_frames(mixtures, 0.3, 1000), 100).means[0, 0] <= 0.3


def test_an_rprop_step_grows_while_the_sign_holds_and_halves_when_it_turns():
    mixtures, last, moves = unit_gaussians(0, 5).mixtures, None, []
    for x in (2.0, 2.0, -2.0):
        stepped, last = rprop_step(mixtures, reference_frames(mixtures, x, 10), 1.0, last)
        moves.append(stepped.means[0, 0])
        assert stepped.means[1, 0] == 5
    assert moves == pytest.approx(np.array([0.03, 0.036, -0.018]) / 2)  # ten frames earn half


def test_long_utterances_are_cut_between_their_words():
    rng = np.random.default_rng(0)
    hmms = naive.random_hmms(rng, (2, 3, 2, 1), most=1)
    hmms = naive.changed(hmms, means=30 * hmms.mixtures.means)
    words = tuple(rng.integers(3, size=23).tolist())
    said = [naive.sample(hmms, [word], rng) for word in words]
    data = naive.dataset([np.vstack(said), said[0]], [words, words[:1]])
    pieces = cut_long_utterances(hmms, data, Workers())
    assert pieces.transcripts == [words[:1], *(words[n : n + 5] for n in range(0, 23, 5))]
    for number, first in enumerate(range(0, 23, 5), 1):
        vectors = pieces[number : number + 1].batch().vectors
        assert vectors == pytest.approx(np.vstack(said[first : first + 5]), abs=1e-4)


def test_the_search_is_tuned_on_the_transformed_features(ml, sets, tmp_path, monkeypatch):
    tuned_on, tune = [], held_out.tune

    def watched(model, dev, *others):
        tuned_on.append(dev.matrix[: dev.dims, :-1])
        return tune(model, dev, *others)

    monkeypatch.setattr(held_out, "tune", watched)
    own = {"update": "f", "keep": "last", "epochs": 1, "rate": 0.02}
    settings = {f"discriminative.{key}": value for key, value in own.items()}
    hmmdt.train_mce(ml["model"], sets["train"], tmp_path, dev=sets["dev"], settings=settings)
    before, after = (hmmdt.load_model(path).projection.matrix for path in (ml["model"], tmp_path))
    assert np.array_equal(tuned_on[-1], after) and not np.array_equal(before, after)


def test_a_whole_training_step_equals_the_plain_one():
    rng = np.random.default_rng(3)
    hmms = naive.random_hmms(rng, (3, 2, 4, 2))
    transcripts = [tuple(rng.integers(3, size=n).tolist()) for n in (1, 2, 3, 2, 1, 3)]
    vectors = [rng.normal(size=(12 * len(words), 3)) for words in transcripts]
    graph, batch = naive.loop_graph(hmms), []
    for x, words in zip(vectors, transcripts, strict=True):
        scores = score_all(hmms, naive.dataset([x]).batch())
        other = next(h.words for h in best_strings(scores, graph.states, 2)[0] if h.words != words)
        reference, rival = (best_paths(scores, graph.transcripts([s])) for s in (words, other))
        emitted = [
            scores.values[np.arange(len(x)), path.states].sum() for path in (reference, rival)
        ]
        offset = (rival.log_scores[0] - emitted[1]) - (reference.log_scores[0] - emitted[0])
        batch.append((x, reference.states, rival.states, offset))
    assert len({int((reference != rival).sum()) for _, reference, rival, _ in batch}) > 3  # the n

    data, start = naive.dataset(vectors, transcripts), Candidate(hmms)
    descent = Descent(data, graph, Discriminative(criterion="lm-mce"), 0, Workers(), len(data))
    rivals = descent.find_rivals(start, np.arange(len(data)))
    fast = descent.train_epoch(start, rivals, 0.05, 0).candidate.hmms.mixtures
    slow = plain.training_step(hmms.mixtures, batch, 0.05)
    for name in ("means", "variances", "weights"):
        before, moved = (
            getattr(hmms.mixtures, name),
            getattr(slow, name) - getattr(hmms.mixtures, name),
        )
        assert getattr(fast, name) - before == pytest.approx(moved, abs=0.01 * np.abs(moved).max())


def test_in_a_closed_set_the_nearest_different_word_is_a_rival():
    """The right word twice scores best but for the reference. The other word is nearer a frame."""
    hmms, data = unit_gaussians(0, 1, 9), naive.dataset([np.zeros((40, 1))], [(0,)])
    graph = DecodingGraph(
        hmms, counted(3, 1, 1), OperatingPoint(costs=Costs(going_on=3.0, unfinished=np.inf))
    )
    assert best_strings(score_all(hmms, data.batch()), graph.states, 2)[0][1].words == (0, 0)
    rivals = RivalSearch(graph, 2).find(hmms, data)
    assert measure(hmms.mixtures, rivals).d[0, 0] == pytest.approx(-0.5, abs=1e-4)
