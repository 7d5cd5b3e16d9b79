"""MMI, MWE, soft margins and extended Baum-Welch, against brute force and finite differences."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import hmmdt
from hmmdt import InputError
from hmmdt.acoustic.statistics import Cells, Statistics
from hmmdt.evaluation.error_rates import count_errors
from hmmdt.grammar.automata import loop
from hmmdt.settings import Discriminative
from hmmdt.training.discriminative import baselines, catalogue
from hmmdt.training.discriminative import extended_baum_welch as ebw
from hmmdt.training.discriminative.gradient import Gradient, accumulate, gradient
from hmmdt.training.discriminative.interface import Measures, evaluate
from hmmdt.training.discriminative.optimisers import move
from hmmdt.training.discriminative.rival_search import RivalSearch

NAMES = ["mmi", "bmmi", "mwe", "sme"]


def named(name, **parameters):
    return catalogue.make_criterion(Discriminative(criterion=name, parameters=parameters))


def small_set(rng, frames=25):
    transcripts = [tuple(rng.integers(3, size=2).tolist()) for _ in range(12)]
    return naive.dataset([rng.normal(size=(frames, 3)) for _ in transcripts], transcripts)


@pytest.mark.parametrize("name", NAMES)
def test_slopes_equal_finite_differences(name):
    assert hmmdt.check_gradient(named(name)) < 1e-5


def test_losses_equal_sums_over_every_string():
    rng = np.random.default_rng(1)
    hmms, frames, said = naive.random_hmms(rng), rng.normal(size=(5, 3)), (0, 1)
    paths = sorted(naive.all_paths(loop(range(3)), hmms, frames, 0.5), key=lambda path: path[0])
    best = {words: score for score, words, *_ in paths}
    scores, own = 0.3 * np.array([*best.values()]), 0.3 * best[said]
    errors = np.array([count_errors([said], [words]).errors for words in best])
    expected = {
        named("mmi", acoustic_scale=0.3): logsumexp(scores) - own,
        named("bmmi", acoustic_scale=0.3, boost=0.7): logsumexp(scores + 0.7 * errors) - own,
        named("mwe", acoustic_scale=0.3): softmax(scores) @ errors,
    }
    assert 5 < len(best) < 100
    rivals = RivalSearch(naive.loop_graph(hmms), 100).find(hmms, naive.dataset([frames], [said]))
    for criterion, loss in expected.items():
        assert accumulate(hmms.mixtures, criterion, rivals).total == pytest.approx(loss, abs=1e-4)


@pytest.mark.parametrize("name", NAMES[:3])
def test_the_gradients_of_the_means_and_the_transform_equal_finite_differences(name):
    rng, criterion = np.random.default_rng(2), named(name)
    hmms = naive.random_hmms(rng, (3, 2, 4, 2))
    rivals, mixtures = (
        RivalSearch(naive.loop_graph(hmms), 3).find(hmms, small_set(rng)),
        hmms.mixtures,
    )
    loss = accumulate(mixtures, criterion, rivals, with_transform=True)
    found = gradient(mixtures, loss.statistics)

    def with_means(step):
        moved = move(mixtures, Gradient(*map(np.zeros_like, found))._replace(means=step))
        return accumulate(moved, criterion, rivals).total

    def with_transform(step):
        moved = replace(rivals, data=rivals.data.with_matrix(np.eye(3) + step))
        return accumulate(mixtures, criterion, moved).total

    for total, slope in ((with_means, found.means), (with_transform, loss.transform_slope)):
        way = rng.normal(size=slope.shape)
        measured = (total(0.002 * way) - total(-0.002 * way)) / 0.004
        assert (slope * way).sum() == pytest.approx(measured, rel=0.02, abs=3e-3)


def sums(mixtures, data, states, weights):
    statistics = Statistics.zeros(mixtures)
    statistics.add(mixtures, data.batch(), Cells(np.arange(len(states)), states), weights)
    return statistics


def test_extended_baum_welch_is_the_textbook_update():
    rng = np.random.default_rng(3)
    mixtures = naive.random_hmms(rng, (3, 2, 4, 2)).mixtures
    mixtures = replace(mixtures, variance_floor=np.full(3, 1e-6, "f4"))
    data = small_set(rng)
    states, weights = rng.integers(11, size=300), rng.normal(size=300)
    num, den = (sums(mixtures, data, states, np.maximum(sign * weights, 0)) for sign in (-1, 1))
    new = ebw.ebw_step(mixtures, sums(mixtures, data, states, weights), 1.0, smoothing=200)

    d = (200 + 2 * den.occupancy)[:, None]
    count = (num.occupancy - den.occupancy)[:, None] + d
    means = (num.first_order - den.first_order + d * mixtures.means) / count
    squares = num.second_order - den.second_order + d * (mixtures.variances + mixtures.means**2)
    assert new.means == pytest.approx(means, abs=1e-4)
    assert new.variances == pytest.approx(squares / count - means**2, abs=1e-4)

    def auxiliary(w):
        smoothed = num.occupancy + ebw.WEIGHT_SMOOTHING * mixtures.weights
        return smoothed @ np.log(w) - den.occupancy @ (w / mixtures.weights)

    nearby = [mixtures.normalised(new.weights * rng.uniform(0.95, 1.05, len(d))) for _ in range(20)]
    assert auxiliary(new.weights) > max(map(auxiliary, nearby))

    harsh = ebw.ebw_step(mixtures, sums(mixtures, data, states, 100 * np.abs(weights)), 1.0, 0)
    assert (harsh.variances > 1e-3).all()


def test_a_criterion_gets_what_it_names():
    def criterion(d, lengths, errors, advantage, factor=2):
        return factor * (advantage / lengths * errors).sum(axis=1), d

    measures = Measures(*(np.array([[value]], float) for value in (-3, 10, 2, 60)))
    assert evaluate(criterion, measures)[0] == pytest.approx([2 * -30 / 60 * 2])
    with pytest.raises(InputError, match="nearest is 'boost'"):
        named("bmmi", boots=1)


def retrained(ml, sets, out, criterion, **settings):
    settings = {"epochs": 2, "keep": "last"} | settings
    settings = {f"discriminative.{key}": value for key, value in settings.items()}
    options = {
        "dev": sets["dev"],
        "criterion": criterion,
        "settings": settings | {"decoding.penalty": 40},
    }
    return hmmdt.train_mce(ml["model"], sets["train"], out, **options), hmmdt.load_model(out)


@pytest.mark.parametrize("update", ["m", "vw", "f"])
def test_only_what_update_names_moves(update, ml, sets, tmp_path):
    old, (_, new) = (
        hmmdt.load_model(ml["model"]),
        retrained(ml, sets, tmp_path, "lm-mce", update=update, rate=0.02),
    )
    moved = [
        name[0]
        for name in ("means", "variances", "weights")
        if not np.array_equal(*(getattr(model.hmms.mixtures, name) for model in (old, new)))
    ]
    moved += "f" * (not np.array_equal(old.projection.matrix, new.projection.matrix))
    assert "".join(moved) == update
    assert new.tuning.penalty == 40


def test_a_function_trains_and_a_wrong_sign_shows_its_harm(ml, sets, tmp_path):
    def backwards(advantage):
        losses, slopes = baselines.mmi(advantage)
        return -losses, -slopes

    good, _ = retrained(ml, sets, tmp_path / "a", baselines.boosted_mmi, optimiser="ebw", epochs=4)
    bad, _ = retrained(ml, sets, tmp_path / "b", backwards, rate=0.05)
    assert good["dev"]["wer"] < ml["dev"]["wer"] < bad["dev"]["wer"]


def test_the_classifier_takes_a_function():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    X = rng.normal(size=(300, 4)) + y[:, None]
    by_name, by_function = (
        hmmdt.HMMClassifier(criterion=c).fit(X, y) for c in ("mmi", baselines.mmi)
    )
    assert by_function.rates_
    assert np.array_equal(by_name.predict_proba(X), by_function.predict_proba(X))
