"""One criterion on one training set: its rivals, and an epoch of steps against them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.features.dataset import Chunking, Dataset
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.settings import Discriminative, in_epoch
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Chunk, Workers
from hmmdt.training.discriminative import catalogue
from hmmdt.training.discriminative.extended_baum_welch import ebw_step
from hmmdt.training.discriminative.feature_transform import input_precision, transform_step
from hmmdt.training.discriminative.gradient import Gradient, Loss, Preconditioner, accumulate
from hmmdt.training.discriminative.interface import Criterion, evaluate, horizon
from hmmdt.training.discriminative.optimisers import gpd_step, rprop_step
from hmmdt.training.discriminative.rival_search import RivalSearch
from hmmdt.training.discriminative.rivals import Rivals, kept_on_disk, measure

# GPD takes a step after every two of the 32 chunks, so sixteen times an epoch. On a large set,
# whose chunks reach their most frames, it takes one after every four.
CHUNKING = Chunking(chunks=32, fewest_frames=500, most_frames=24_000)
CHUNKS_A_STEP, LARGE_CHUNKS_A_STEP = 2, 4
SPARES = 2  # extra rivals per utterance, which may overtake the others between searches


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model during training, with the state that its next step needs.

    Attributes
    ----------
    learning_rates
        The learning rate of each epoch that led to this model.
    rprop_steps
        Each parameter's last signed step, if the optimiser is Rprop.
    transform : (dimensions, inputs)
        The projection's matrix, once training has changed it.
    """

    hmms: AcousticModel
    learning_rates: tuple[float, ...] = ()
    rprop_steps: Gradient | None = None
    transform: Array | None = None

    def transform_data(self, data: Dataset) -> Dataset:
        """Return the data with this model's feature transform applied, if it has one."""
        return data if self.transform is None else data.with_matrix(self.transform)

    def transform_rivals(self, rivals: list[Rivals]) -> list[Rivals]:
        """Return each chunk of rivals with this model's feature transform applied to its data."""
        return [replace(chunk, data=self.transform_data(chunk.data)) for chunk in rivals]


class EpochResult(NamedTuple):
    """The model after an epoch, with the mean loss and string error rate (%) during the epoch."""

    candidate: Candidate
    loss: float
    ser: float


class Assessment(NamedTuple):
    """Each utterance's loss, and the d of its best rival."""

    losses: Array
    d: Array


def _assess(mixtures: Mixtures, criterion: Criterion, rivals: Rivals) -> Assessment:
    """Return the loss and the best rival's d for each utterance of one chunk."""
    measures = measure(mixtures, rivals)
    losses, _ = evaluate(criterion, measures)
    by_utterance = np.bincount(rivals.utterances, losses, len(rivals.data))
    return Assessment(by_utterance, rivals.highest(measures.d))


class Objective(NamedTuple):
    """What a worker needs in order to turn rivals into a loss and its gradient."""

    criterion: Criterion
    preconditioner: Preconditioner
    jitter: float
    with_transform: bool

    def features(self, model: Candidate, data: Dataset, seed: int) -> Dataset:
        """Return the data in the model's features, with a random offset added to each utterance.

        The offset imitates a new speaker, so that training does not run out of errors.
        """
        data = model.transform_data(data)
        if not self.jitter:
            return data
        spread = self.jitter * np.sqrt(model.hmms.mixtures.variances.mean(axis=0))
        offsets = np.random.default_rng(seed).normal(size=(len(data), len(spread)))
        return data.shifted(spread * offsets)

    def loss(self, model: Candidate, rivals: Rivals) -> Loss:
        """Return the loss of these rivals, whose data must be in the model's features."""
        mixtures = model.hmms.mixtures
        return accumulate(
            mixtures, self.criterion, rivals, self.preconditioner, self.with_transform
        )


def _loss_of_rivals(objective: Objective, model: Candidate, seeded: tuple[Rivals, int]) -> Loss:
    rivals, seed = seeded
    return objective.loss(model, replace(rivals, data=objective.features(model, rivals.data, seed)))


def update_only(update: str, old: Mixtures, new: Mixtures) -> Mixtures:
    """Return the `new` mixtures, but keep `old` parameters whose initials are not in `update`."""
    kept = {
        name: getattr(old, name)
        for name in ("means", "variances", "weights")
        if name[0] not in update
    }
    return replace(new, **kept)


@dataclass(frozen=True, eq=False)
class Descent:
    """Everything that discriminative training needs, apart from the model.

    Attributes
    ----------
    data
        The utterances: projected, adapted, and all long enough for their transcripts.
    graph
        The decoding graph whose errors training is to reduce.
    utterance_count
        The number of recorded utterances.
    function
        A criterion to use in place of the one that the settings name.
    chosen_shifts
        The shifts to use where the settings give none.
    trainable : (Gaussians,)
        A mask of the only Gaussians that may change. The weights and the features then stay too.
    epoch
        The epoch whose criterion and settings are in use, counted from 1.
    """

    data: Dataset
    graph: DecodingGraph
    settings: Discriminative
    seed: int
    workers: Workers
    utterance_count: int
    function: Criterion | None = None
    chosen_shifts: catalogue.Shifts | None = None
    trainable: Array | None = None
    epoch: int = 1

    USUAL_UPDATE: ClassVar[str] = "mvw"

    @cached_property
    def _changes_with_epoch(self) -> bool:
        return catalogue.changes_with_epoch(self.settings, self.function)

    def in_epoch(self, epoch: int) -> Self:
        """Return the descent with the criterion and the settings of this epoch."""
        return replace(self, epoch=epoch) if self._changes_with_epoch else self

    @property
    def shifts(self) -> catalogue.Shifts:
        """The first and last shift of the criterion."""
        if self.chosen_shifts and not self.settings.shift_pairs:
            return self.chosen_shifts
        return catalogue.shifts_in(self.settings, self.epoch)

    @property
    def h(self) -> float:
        """The width of the criterion's kernel."""
        return catalogue.window_width(self.settings, self.utterance_count, self.epoch)

    @property
    def update(self) -> str:
        """The initials of the parameters to train."""
        update = self.USUAL_UPDATE if self.settings.update == "auto" else self.settings.update
        return update if self.trainable is None else update.replace("f", "").replace("w", "")

    @cached_property
    def criterion(self) -> Criterion:
        """The loss function."""
        return catalogue.make_criterion(
            self.settings, self.utterance_count, self.shifts, self.function, self.epoch
        )

    @cached_property
    def horizon(self) -> float:
        """The d below which a rival matters in no epoch."""
        epochs = range(1, self.settings.epoch_count + 1)
        descents = {self.in_epoch(epoch) for epoch in epochs}  # just one, if nothing changes
        return min(horizon(descent.criterion) for descent in descents)

    @cached_property
    def objective(self) -> Objective:
        """The loss function, with the settings that shape its gradient."""
        preconditioner = Preconditioner.for_criterion(self.criterion)
        jitter = in_epoch(self.settings.jitter, self.epoch)
        return Objective(self.criterion, preconditioner, jitter, "f" in self.update)

    @cached_property
    def search(self) -> RivalSearch:
        """The search for rivals."""
        return RivalSearch(
            self.graph.for_strings(),
            catalogue.rival_count(self.settings, self.graph.other_string_count, self.function),
            divisor=self.settings.scale,
            spares=SPARES,
            horizon=self.horizon,
            stride=self.settings.search_stride,
        )

    @cached_property
    def _input_precision(self) -> Array:
        return input_precision(self.data)

    def find_rivals(self, model: Candidate, pool: Array) -> list[Rivals]:
        """Return the rivals of the utterances in `pool`, in chunks."""
        chunks = model.transform_data(self.data[pool]).split(CHUNKING.frames(self.data))
        find = partial(self.search.find, model.hmms)
        return kept_on_disk(self.workers.map(find, chunks, "Finding rivals"))

    def assess(self, model: Candidate, rivals: list[Rivals]) -> Assessment:
        """Return each utterance's loss and best d, by rescoring the rivals' fixed paths."""
        assess = partial(_assess, model.hmms.mixtures, self.criterion)
        chunks = self.workers.map(assess, model.transform_rivals(rivals))
        return Assessment(*map(np.concatenate, zip(*chunks, strict=True)))

    def search_and_measure(self, model: Candidate, data: Dataset, **changes: Any) -> Array:
        """Return the d of each utterance's best rival, by a new search.

        `changes` replaces fields of the `RivalSearch` for this call.
        """
        search = replace(self.search, **changes)
        chunks = model.transform_data(data).chunks()
        return np.concatenate(
            [*self.workers.map(partial(search.search_and_measure, model.hmms), chunks)]
        )

    def measure_dev(self, model: Candidate, dev: Dataset) -> Array:
        """Return each dev utterance's d, by a search that no setting changes."""
        return self.search_and_measure(model, dev, divisor="differing", stride=1)

    def train_epoch(
        self, start: Candidate, rivals: list[Rivals], learning_rate: float, number: int
    ) -> EpochResult:
        """Train from `start` for one pass over the rivals, in an order that `number` seeds."""
        loss_of = partial(_loss_of_rivals, self.objective)
        return self._descend(start, rivals, loss_of, len(self.data), learning_rate, number)

    def _descend(
        self,
        start: Candidate,
        chunks: Sequence[Chunk],
        loss_of: Callable[[Candidate, tuple[Chunk, int]], Loss],
        utterance_count: int,
        learning_rate: float,
        number: int,
    ) -> EpochResult:
        """Shuffle the chunks, and take a step after each batch of them.

        `loss_of` takes the model, and a chunk together with a seed for its jitter.
        """
        rng = np.random.default_rng([self.seed, number])
        seeded = [(chunks[n], int(rng.integers(2**32))) for n in rng.permutation(len(chunks))]
        model, total_loss, wrong_strings = start, 0.0, 0
        for batch in self._batches(seeded):
            loss = self.workers.sum(partial(loss_of, model), batch)
            total_loss += loss.total
            wrong_strings += loss.wrong_strings
            model = self._step(model, loss, learning_rate)
        model = replace(model, learning_rates=(*start.learning_rates, learning_rate))
        return EpochResult(
            model, total_loss / utterance_count, 100 * wrong_strings / utterance_count
        )

    def _step(self, model: Candidate, loss: Loss, rate: float) -> Candidate:
        """Return the model after one step of the optimiser on a batch's `loss`."""
        old, settings, rprop_steps = model.hmms.mixtures, self.settings, None
        if settings.optimiser == "gpd":
            new = gpd_step(old, loss.statistics, rate)
        elif settings.optimiser == "ebw":
            new = ebw_step(old, loss.statistics, rate, settings.smoothing)
        else:
            new, rprop_steps = rprop_step(old, loss.statistics, rate, model.rprop_steps)
        transform = model.transform
        if "f" in self.update:
            activity = float(loss.statistics.activity.sum())
            slope = np.asarray(loss.transform_slope)
            step = transform_step(old, slope, self._input_precision, activity, rate)
            transform = step + (self.data.projection_matrix if transform is None else transform)
        if self.trainable is not None:
            may_move = self.trainable[:, None]
            means = np.where(may_move, new.means, old.means)
            new = replace(
                new, means=means, variances=np.where(may_move, new.variances, old.variances)
            )
        hmms = model.hmms.with_mixtures(update_only(self.update, old, new))
        return replace(model, hmms=hmms, rprop_steps=rprop_steps, transform=transform)

    def _batches(self, shuffled: list[Chunk]) -> list[list[Chunk]]:
        """Return a batch of the chunks for each step. Only GPD takes several steps."""
        if self.settings.optimiser != "gpd":
            return [shuffled]
        is_large = CHUNKING.frames(self.data) == CHUNKING.most_frames
        size = LARGE_CHUNKS_A_STEP if is_large else CHUNKS_A_STEP
        return [shuffled[first : first + size] for first in range(0, len(shuffled), size)]
