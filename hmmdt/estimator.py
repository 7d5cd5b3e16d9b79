"""A scikit-learn classifier of sequences or plain vectors, on the same core as the recogniser."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hmmdt import criteria, grammar, pruning
from hmmdt.arrays import Array, owners
from hmmdt.features.dataset import UNKNOWN, Dataset
from hmmdt.features.store import Index, Store
from hmmdt.features.view import View
from hmmdt.graph import compile_graph
from hmmdt.hmms import Hmms
from hmmdt.parallel import start_workers
from hmmdt.search import best_paths, score_all
from hmmdt.settings import Discriminative, Ml
from hmmdt.training.gpd import Descent
from hmmdt.training.ml import MlTraining
from hmmdt.training.rivals import Contest

DEV_SHARE = 5  # one example in this many guides discriminative training


def _class_scores(hmms: Hmms, chunk: Dataset) -> Array:
    """Each class's best path, less a constant for each example."""
    classes, scores = hmms.silence, []
    for part, batch in chunk.batches(hmms.states):
        graph = compile_graph(grammar.chains([(c,) for c in range(classes)] * len(part)), hmms)
        scores.append(
            best_paths(score_all(hmms, batch), graph, owners(np.full(len(part), classes))).totals
        )
    return np.concatenate(scores).reshape(-1, classes)


def _within_class_axes(rows: Array, labels: Array) -> Array:
    """The rotation that decorrelates features within classes, as diagonal Gaussians assume."""
    sums = np.column_stack([np.bincount(labels, column) for column in rows.T])
    residuals = rows - (sums / np.bincount(labels)[:, None])[labels]
    return np.linalg.eigh(residuals.T @ residuals)[1].T.astype(np.float32, order="C")


class HMMClassifier(ClassifierMixin, BaseEstimator):
    """A left-to-right GMM-HMM for each class, trained by ML and then by `criterion`.

    X is a list of (frames, features) arrays, or one (samples, features) array of plain vectors,
    for which each class has one state. Classes count as equally likely. The parameters are the
    settings of the same names in docs/config.md; `n_jobs` is the number of threads.
    """

    def __init__(
        self,
        states: int | str = "auto",
        mixtures: int = 8,
        criterion: str = "lm-mce",
        shifts: tuple[int, int] | None = None,
        gamma: float = 1.3,
        rivals: int = 0,
        epochs: int = 10,
        variance_floor: float = 0.1,
        variance_prior: float = 30.0,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.states, self.mixtures, self.criterion = states, mixtures, criterion
        self.shifts, self.gamma, self.rivals, self.epochs = shifts, gamma, rivals, epochs
        self.variance_floor, self.variance_prior = variance_floor, variance_prior
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        rows, lengths = self._frames(X, reset=True)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(lengths, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        ml, own = self._settings()
        self.centre_, self.spread_ = rows.mean(axis=0), rows.std(axis=0)
        self.spread_[self.spread_ < 1e-12] = np.inf  # a constant feature says nothing
        self.axes_ = _within_class_axes(
            (rows - self.centre_) / self.spread_, np.repeat(labels, lengths)
        )
        states = 1 if lengths.max() == 1 else 0 if ml.states == "auto" else ml.states
        sizes, seed = np.array([states] * len(self.classes_) + [0]), self.random_state or 0
        data = self._dataset(rows, lengths, int(sizes.max()), labels)

        with start_workers(self._jobs) as workers:

            def descent(train: Dataset) -> tuple[Hmms, Descent]:
                hmms = MlTraining(train, sizes, ml, seed, workers).run(self._view).hmms
                rivals = criteria.rival_count(own, max(len(self.classes_) - 1, 1))
                contest = Contest(
                    grammar.counted(len(self.classes_), 1, 1), 0, pruning.EXACT, rivals
                )
                criterion = criteria.make_criterion(own, criteria.default_shifts(own), len(train))
                return hmms, Descent(train, contest, criterion, own, seed, workers)

            # The rates are chosen on held-out examples, and then used on all of them.
            self.rates_: tuple[float, ...] = ()
            held = np.zeros(len(labels), bool)
            for label in range(len(self.classes_)):
                held[np.flatnonzero(labels == label)[DEV_SHARE // 2 :: DEV_SHARE]] = True
            if own.criterion != "ml" and held.any():
                hmms, trial = descent(data[~held])
                self.rates_ = trial.run(hmms, data[held]).best.rates
            hmms, final = descent(data)
            self.hmms_ = final.replay(hmms, self.rates_)
        return self

    def predict_proba(self, X: Any) -> Array:
        """The softmax of each class's log score per frame."""
        check_is_fitted(self)
        data = self._dataset(*self._frames(X, reset=False), int(self.hmms_.lengths.max()))
        with start_workers(self._jobs) as workers:
            scores = np.vstack([*workers.map(_class_scores, self.hmms_, data.chunks())])
        return softmax(scores / data.lengths[:, None], axis=1)

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def _jobs(self) -> int | None:
        return None if self.n_jobs is not None and self.n_jobs < 0 else self.n_jobs or 1

    @property
    def _view(self) -> View:
        return View(np.zeros(self.n_features_in_), self.axes_)

    def _settings(self) -> tuple[Ml, Discriminative]:
        given = msgspec.to_builtins(self.get_params(), enc_hook=lambda number: number.item())
        given |= {"shifts": given["shifts"] or "default", "silence_states": 0}
        if self.criterion not in criteria.NAMES and ":" not in self.criterion:
            raise ValueError(f"criterion must be one of {criteria.NAMES}, or file.py:function")
        ml, own = (
            {k: v for k, v in given.items() if k in s.__struct_fields__}
            for s in (Ml, Discriminative)
        )
        return msgspec.convert(ml, Ml), msgspec.convert(own, Discriminative)

    def _frames(self, X: Any, reset: bool) -> tuple[Array, Array]:
        """All frames end to end, and how many each example has."""
        listed = isinstance(X, Sequence) or (isinstance(X, np.ndarray) and X.ndim in (1, 3))
        if listed and len(X) and np.ndim(X[0]) == 2:
            lengths, X = np.array([len(sequence) for sequence in X]), np.concatenate(list(X))
            if not lengths.all():
                raise ValueError("X holds a sequence with no frames")
            return validate_data(self, X, reset=reset, dtype=np.float64), lengths
        X = validate_data(self, X, reset=reset, dtype=np.float64)
        return X, np.ones(len(X), np.int64)

    def _dataset(
        self, rows: Array, lengths: Array, fewest: int, labels: Array | None = None
    ) -> Dataset:
        """Standardised. A sequence with fewer frames than a model has states is slowed down."""
        repeats = np.maximum(-(-fewest // lengths), 1)
        rows = np.repeat((rows - self.centre_) / self.spread_, np.repeat(repeats, lengths), axis=0)
        index = Index(
            lengths * repeats,
            np.zeros((len(lengths), rows.shape[1] + 1)),
            np.zeros(len(lengths), "u8"),
        )
        store = Store(np.ascontiguousarray(rows.clip(-1e6, 1e6), np.float32), index)
        words = None if labels is None else [(label,) for label in labels.tolist()]
        return Dataset.of(store, [""] * len(lengths), [UNKNOWN] * len(lengths), words).viewed(
            self._view
        )
