"""HMMClassifier as scikit-learn expects it, on vectors and on sequences."""

import naive
import numpy as np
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
