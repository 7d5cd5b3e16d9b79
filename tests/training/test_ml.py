"""Baum-Welch, LDA, MLLT and fMLLR recover what is known to be there."""

from functools import partial

import naive
import numpy as np
import pytest
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hmmdt.decoding.adaptation import estimate_transforms
from hmmdt.grammar.automata import chains
from hmmdt.search.viterbi import align
from hmmdt.settings import Ml
from hmmdt.support.workers import Workers
from hmmdt.training.calibration import regress
from hmmdt.training.ml.baum_welch import expect, expect_best_path, maximise
from hmmdt.training.ml.lda import decorrelation, discriminants
from hmmdt.training.ml.loop import MlTraining
from hmmdt.training.tuning import nearest_of_the_best


def spoken(hmms, count, rng):
    transcripts = [
        tuple(rng.integers(hmms.lexicon.vocabulary_size, size=rng.integers(1, 4)).tolist())
        for _ in range(count)
    ]
    return [naive.sample(hmms, words, rng) for words in transcripts], transcripts


@pytest.mark.parametrize("seed", range(4))
def test_baum_welch_never_lowers_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    data = naive.dataset(*spoken(naive.random_hmms(rng, (3, 2, 4, 2)), 150, rng))
    hmms, likelihoods = naive.random_hmms(rng, (3, 2, 4, 2), most=3), []
    for _ in range(15):
        expectation = expect(hmms, data)
        likelihoods.append(expectation.log_likelihood / expectation.frames)
        hmms = maximise(hmms, expectation)
    assert np.diff(likelihoods).min() > -1e-5
    assert likelihoods[-1] > likelihoods[0] + 0.1


def test_training_from_transcripts_alone_recovers_a_known_model():
    rng = np.random.default_rng(0)
    true = naive.random_hmms(rng, (3, 3, 0), dims=4, most=1)
    sides = np.tile([[-2, 0, 0, 0], [2, 0, 0, 0]], (6, 1))
    true = naive.changed(
        true,
        sizes=np.full(6, 2),
        weights=np.tile([0.3, 0.7], 6),
        means=np.repeat(4 * true.mixtures.means, 2, axis=0) + sides,
        variances=np.repeat(true.mixtures.variances, 2, axis=0) / 2,
    )
    settings = Ml(mixtures=2, iterations=40, variance_floor=1e-3, silence_states=0)
    data = naive.dataset(*spoken(true, 1500, rng))
    hmms = MlTraining(data, np.array([3, 3]), settings, 0, Workers()).run(naive.identity(4)).hmms
    found, expected = hmms.mixtures, true.mixtures
    order = np.lexsort((found.means[:, 0], found.state_of_gaussian))
    assert found.means[order] == pytest.approx(expected.means, abs=0.15)
    assert found.variances[order] == pytest.approx(expected.variances, rel=0.25)
    assert found.weights[order] == pytest.approx(expected.weights, abs=0.04)
    assert hmms.self_loops == pytest.approx(true.self_loops, abs=0.04)


def test_the_coarse_model_keeps_each_states_mean_and_variance():
    mixtures = naive.random_hmms(np.random.default_rng(0), most=12).mixtures

    def moments(own):
        both = np.hstack([own.means, own.means**2 + own.variances]) * own.weights[:, None]
        return np.add.reduceat(both, own.bounds[:-1])

    assert len(mixtures.coarse.weights) < len(mixtures.weights) / 2
    assert moments(mixtures.coarse) == pytest.approx(moments(mixtures), abs=1e-5)


def test_lda_finds_scikit_learns_directions():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=4000)
    x = rng.normal(size=(4000, 6)) @ rng.normal(size=(6, 6)) + rng.normal(size=(4, 6))[labels]
    means = np.array([x[labels == label].mean(axis=0) for label in range(4)])
    ours = x @ discriminants(np.bincount(labels), means, x.T @ x, 3).T
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit_transform(x, labels)
    assert np.abs(np.diag(np.corrcoef(ours.T, theirs.T), 3)) == pytest.approx(1, abs=0.01)


def test_mllt_undoes_a_shared_mixing():
    rng = np.random.default_rng(0)
    mixing = np.eye(4) + 0.4 * rng.normal(size=(4, 4))
    covariances = np.array([mixing @ np.diag(rng.uniform(0.1, 3, 4)) @ mixing.T for _ in range(20)])
    transform = decorrelation(np.full(20, 100.0), covariances)
    for covariance in transform @ covariances @ transform.T:
        spread = np.sqrt(np.diag(covariance))
        assert covariance / np.outer(spread, spread) == pytest.approx(np.eye(4), abs=0.05)


def test_fmllr_undoes_a_speakers_distortion():
    rng = np.random.default_rng(0)
    hmms = naive.random_hmms(rng, (4, 4, 4, 0), most=1)
    hmms = naive.changed(hmms, means=4 * hmms.mixtures.means)
    sequences, transcripts = spoken(hmms, 200, rng)
    matrix, offset = np.eye(3) + 0.1 * rng.normal(size=(3, 3)), np.array([0.5, -0.3, 0.2])
    distorted = [np.linalg.solve(matrix, (x - offset).T).T for x in sequences]
    data = naive.dataset(distorted, transcripts, [0] * 200)
    (found,) = estimate_transforms(hmms.mixtures, data, partial(align, hmms), Workers())
    assert found == pytest.approx(np.column_stack([matrix, offset]), abs=0.07)


def test_the_calibrations_regression_is_scikit_learns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3)) * [1, 5, 0.2] + [0, -40, 0]
    y = rng.random(4000) < expit(x @ [1, 0.2, -3] + 9)
    rows = np.column_stack([x, np.ones(4000)])
    theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y).decision_function(x)
    assert rows @ regress(rows[y], rows[~y], np.ones(sum(~y))) == pytest.approx(theirs, abs=0.02)


def test_viterbi_training_counts_the_best_of_all_paths():
    rng = np.random.default_rng(0)
    hmms, frames = naive.random_hmms(rng, (2, 1, 2, 2), most=1), rng.normal(size=(7, 3))
    best = max(naive.all_paths(chains([(0, 2)]), hmms, frames), key=lambda path: path.score)
    found = expect_best_path(hmms, naive.dataset([frames, frames[:2]], [(0, 2), (0, 2)]))
    shares = np.eye(hmms.state_count)[best.states]
    assert found.statistics.first_order == pytest.approx(shares.T @ frames, abs=1e-4)
    assert found.visits.tolist() == np.bincount(best.visited, minlength=hmms.state_count).tolist()
    assert (found.log_likelihood, found.frames) == pytest.approx((best.score, 7), abs=1e-3)


def test_a_penalty_leaves_the_usual_one_only_for_more_than_chance():
    assert nearest_of_the_best(np.array([40, 37, 36, 35, 35, 34, 33, 33]), usual=3) == 3
    assert nearest_of_the_best(np.array([90, 80, 70, 60, 50, 34, 33, 33]), usual=3) == 6
