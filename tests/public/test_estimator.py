"""HMMClassifier as scikit-learn expects it, on vectors and on sequences."""

import naive
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from hmmdt import HMMClassifier


def test_scikit_learns_checks():
    results = check_estimator(HMMClassifier(mixtures=2, epochs=2), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_a_grid_search_learns_that_order_matters():
    rng = np.random.default_rng(0)
    hmms = naive.random_hmms(rng, (3, 0), dims=6, most=1)
    y = np.array(["forwards", "backwards"] * 60)
    X = [
        np.repeat(naive.sample(hmms, [0], rng), 2, axis=0)[:: 1 - n % 2 * 2] for n in range(len(y))
    ]
    search = GridSearchCV(HMMClassifier(mixtures=1, epochs=2), {"states": [1, 3]}, cv=3).fit(X, y)
    assert search.best_params_ == {"states": 3}
    assert search.best_score_ > 0.9


def test_lm_mce_beats_ml_on_plain_vectors():
    X, y = load_digits(return_X_y=True)
    ml, lm_mce = (
        HMMClassifier(mixtures=1, criterion=name).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for name in ("ml", "lm-mce")
    )
    assert 1 - lm_mce < 1 - ml < 0.08


def test_one_wild_value_costs_nothing():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X, new = (rng.normal(size=(200, 2)) + np.outer(y, [3, 0]) for _ in range(2))
    clean = HMMClassifier(mixtures=1).fit(X, y).score(new, y)
    X[0, 0] = 999
    assert HMMClassifier(mixtures=1).fit(X, y).score(new, y) >= clean - 0.02 > 0.88


def test_ragged_one_dimensional_sequences_and_a_random_state():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = [
        np.linspace(-1, 1, n)[:: 1 - 2 * label] + rng.normal(0, 0.2, n)
        for n, label in enumerate(y, 10)
    ]
    classifier = HMMClassifier(states=3, mixtures=1, random_state=np.random.RandomState(0)).fit(
        X, y
    )
    assert classifier.score(X, y) == 1
    assert classifier.predict(X[3:4]) == [1]


def test_shifts_that_run_backwards_are_refused():
    with pytest.raises(ValueError, match="backwards"):
        HMMClassifier(shifts=(7, -3)).fit([[0], [1]], [0, 1])
