"""A scikit-learn classifier of sequences or plain vectors, on the same core as the recogniser."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any, Self

import msgspec
import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.corpus.split import dev_share
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.grammar.automata import counted
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.graph import transcript_graphs
from hmmdt.search.operating_point import OperatingPoint
from hmmdt.search.scoring import score_all
from hmmdt.search.viterbi import best_paths
from hmmdt.settings import Discriminative, Ml
from hmmdt.support.arrays import Array, bounds_of
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.pools import start_workers
from hmmdt.support.workers import Workers
from hmmdt.training.discriminative import catalogue, loop
from hmmdt.training.discriminative.descent import Descent
from hmmdt.training.discriminative.interface import Criterion
from hmmdt.training.ml.loop import MlTraining
from hmmdt.training.ml.topology import MEASURED

OUTLYING_SHARE = 0.01  # the share of a feature's values, at each end, that its range leaves out
FENCE = 0.25  # how far outside that range a value may lie before it is clipped, as a share of it


def _class_scores(hmms: AcousticModel, chunk: Dataset) -> Array:
    """Return the log score of each class's best path, of shape (examples, classes)."""
    classes, scores = hmms.lexicon.vocabulary_size, []
    for part, batch in chunk.batches(hmms.state_count):
        graphs = transcript_graphs([(label,) for label in range(classes)] * len(part), hmms)
        examples = np.arange(len(part)).repeat(classes)
        scores.append(best_paths(score_all(hmms, batch), graphs, examples).log_scores)
    return np.concatenate(scores).reshape(-1, classes)


def _clipping_limits(rows: Array, labels: Array) -> tuple[Array, Array]:
    """Return the lowest and highest plausible value of each feature.

    Each class is measured separately, so that a rare class is not mistaken for outliers.
    """
    lows, highs = [], []
    for label in range(labels.max() + 1):
        values = np.sort(rows[labels == label], axis=0)
        outlying = min(int(np.ceil(OUTLYING_SHARE * len(values))), (len(values) - 1) // 2)
        lows.append(values[outlying])
        highs.append(values[-1 - outlying])
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    return low - FENCE * (high - low), high + FENCE * (high - low)


def _within_class_axes(rows: Array, labels: Array) -> Array:
    """Return the rotation that decorrelates features within classes, for diagonal Gaussians."""
    sums = np.column_stack([np.bincount(labels, column) for column in rows.T])
    residuals = rows - (sums / np.bincount(labels)[:, None])[labels]
    _, axes = np.linalg.eigh(residuals.T @ residuals)
    return axes.T.astype(np.float32, order="C")


class HMMClassifier(ClassifierMixin, BaseEstimator):
    """A left-to-right GMM-HMM for each class, trained by ML and then by `criterion`.

    X is a list of (frames, features) arrays; a list of one-dimensional sequences of different
    lengths; or one (samples, features) array of plain vectors, for which each class has one state.
    Classes count as equally likely. Features are clipped, standardised and rotated, in that order.

    Parameters
    ----------
    states, mixtures, criterion, shifts, gamma, rivals, epochs, variance_floor, variance_prior
        The settings of the same names in docs/config.md. `criterion` may also be a function, as
        docs/method.md describes.
    random_state
        The seed of every shuffle.
    n_jobs
        The number of threads; -1 is one for each core.

    Attributes
    ----------
    classes_ : (classes,)
        The class labels, sorted.
    low_, high_ : (features,)
        The range to which each feature is clipped.
    centre_, spread_ : (features,)
        The mean and standard deviation by which each clipped feature is standardised.
    axes_ : (features, features)
        The rotation that decorrelates the standardised features within classes.
    hmms_ : AcousticModel
        The trained HMMs, with one word for each class.
    rates_ : tuple of float
        The learning rate of each discriminative epoch that was kept.
    """

    def __init__(
        self,
        states: int | str = "auto",
        mixtures: int = 8,
        criterion: str | Criterion = "lm-mce",
        shifts: tuple[int, int] | None = None,
        gamma: float = 1.3,
        rivals: int = 0,
        epochs: int = 10,
        variance_floor: float = 0.1,
        variance_prior: float = 30.0,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.states = states
        self.mixtures = mixtures
        self.criterion = criterion
        self.shifts = shifts
        self.gamma = gamma
        self.rivals = rivals
        self.epochs = epochs
        self.variance_floor = variance_floor
        self.variance_prior = variance_prior
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the examples X with the labels y, and return the classifier.

        The learning rates are chosen on a held-out fifth of the examples (less, if there are very
        many). The final model is then trained on them all.
        """
        rows, frame_counts = self._frames(X, reset=True)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(frame_counts, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        ml, discriminative = self._settings()
        self._fit_scaling(rows, labels.repeat(frame_counts))
        states = MEASURED if ml.states == "auto" else ml.states
        word_states = np.full(len(self.classes_), 1 if frame_counts.max() == 1 else states)
        data = self._dataset(rows, frame_counts, word_states.max(), labels)
        held_out = np.zeros(len(labels), bool)
        for label in range(len(self.classes_)):
            held_out[dev_share(np.flatnonzero(labels == label).tolist(), len(labels))] = True
        seed = self._seed()

        def train_ml(examples: Dataset, workers: Workers) -> AcousticModel:
            return MlTraining(examples, word_states, ml, seed, workers).run(self._projection).hmms

        def descent(examples: Dataset, hmms: AcousticModel, workers: Workers) -> Descent:
            graph = DecodingGraph(hmms, counted(len(self.classes_), 1, 1), OperatingPoint())
            function = self.criterion if callable(self.criterion) else None
            return Descent(examples, graph, discriminative, seed, workers, len(examples), function)

        with start_workers(self._jobs) as workers, one_blas_thread():
            self.hmms_ = train_ml(data, workers)
            self.rates_: tuple[float, ...] = ()
            if discriminative.is_on and held_out.any():
                start = train_ml(data[~held_out], workers)
                _, trial = loop.choose_on_dev(
                    descent(data[~held_out], start, workers), start, data[held_out]
                )
                self.rates_ = trial.best.learning_rates
            if self.rates_:
                self.hmms_ = loop.repeat(
                    descent(data, self.hmms_, workers), self.hmms_, self.rates_
                ).hmms
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return the softmax of each class's log score per frame, of shape (examples, classes)."""
        check_is_fitted(self)
        data = self._dataset(*self._frames(X, reset=False), self.hmms_.lexicon.state_counts.max())
        with start_workers(self._jobs) as workers, one_blas_thread():
            scores = np.vstack(list(workers.map(partial(_class_scores, self.hmms_), data.chunks())))
        return softmax(scores / data.frame_counts[:, None], axis=1)

    def predict(self, X: Any) -> Array:
        """Return the class of each example in X: the one whose best path scores highest."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def _jobs(self) -> int | None:
        return None if self.n_jobs is not None and self.n_jobs < 0 else self.n_jobs or 1

    @property
    def _projection(self) -> Projection:
        return Projection(np.zeros(self.n_features_in_), self.axes_)

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return 0 if self.random_state is None else int(generator.randint(2**31))

    def _settings(self) -> tuple[Ml, Discriminative]:
        name = catalogue.FUNCTION if callable(self.criterion) else self.criterion
        if not (
            callable(self.criterion) or name in catalogue.NAMES or catalogue.names_a_file(name)
        ):
            raise ValueError(f"criterion must be one of {catalogue.NAMES}, or a function")
        given = self.get_params() | {"silence_states": 0, "criterion": name}
        if self.shifts is None:
            given["shifts"] = "default"

        def section(kind: Any) -> Any:
            values = {name: given[name] for name in kind.__struct_fields__ if name in given}
            try:
                return msgspec.convert(
                    msgspec.to_builtins(values, enc_hook=lambda a: a.tolist()), kind
                )
            except msgspec.ValidationError as error:
                raise ValueError(f"HMMClassifier has a wrong parameter: {error}") from None

        return section(Ml), section(Discriminative)

    def _frames(self, X: Any, reset: bool) -> tuple[Array, Array]:
        """Return all the frames of X end to end, and the number of frames in each example."""
        is_list = isinstance(X, Sequence) or (isinstance(X, np.ndarray) and X.ndim in (1, 3))
        if is_list and len(X) and all(np.ndim(example) == 1 for example in X):
            is_ragged = len({len(example) for example in X}) > 1
            if is_ragged or (not reset and self.n_features_in_ == 1):
                X = [np.asarray(example)[:, None] for example in X]
        if is_list and len(X) and np.ndim(X[0]) == 2:
            frame_counts = np.array([len(sequence) for sequence in X])
            if not frame_counts.all():
                raise ValueError("X holds a sequence with no frames")
            if len({np.shape(sequence)[1:] for sequence in X}) > 1:
                raise ValueError("X holds sequences with different numbers of features")
            return validate_data(
                self, np.concatenate(list(X)), reset=reset, dtype=np.float64
            ), frame_counts
        X = validate_data(self, X, reset=reset, dtype=np.float64)
        return X, np.ones(len(X), np.int64)

    def _fit_scaling(self, rows: Array, labels: Array) -> None:
        self.low_, self.high_ = _clipping_limits(rows, labels)
        clipped = rows.clip(self.low_, self.high_)
        self.centre_, self.spread_ = clipped.mean(axis=0), clipped.std(axis=0)
        self.spread_[self.spread_ < 1e-12] = np.inf  # a constant feature says nothing
        self.axes_ = _within_class_axes(self._standardised(rows), labels)

    def _standardised(self, rows: Array) -> Array:
        return (rows.clip(self.low_, self.high_) - self.centre_) / self.spread_

    def _dataset(
        self, rows: Array, frame_counts: Array, fewest: int, labels: Array | None = None
    ) -> Dataset:
        """Return the examples as a Dataset, repeating the frames of any with fewer than `fewest`.

        A path needs a frame for each state, so a shorter sequence could not be aligned.
        """
        repeats = np.maximum(np.ceil(fewest / frame_counts), 1).astype(int)
        slowed = self._standardised(rows).repeat(repeats.repeat(frame_counts), axis=0)
        sequences = np.split(slowed, bounds_of(frame_counts * repeats)[1:-1])
        transcripts = None if labels is None else [(label,) for label in labels.tolist()]
        return Dataset.of_vectors(sequences, transcripts).projected(self._projection)
