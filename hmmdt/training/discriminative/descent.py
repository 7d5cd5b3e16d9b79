"""One criterion on one training set: its rivals, and an epoch of steps against them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.features.dataset import Chunking, Dataset
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.settings import Discriminative
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Workers
from hmmdt.training.discriminative import catalogue
from hmmdt.training.discriminative.extended_baum_welch import ebw_step
from hmmdt.training.discriminative.feature_transform import transform_step
from hmmdt.training.discriminative.gradient import Gradient, Loss, Preconditioner, accumulate
from hmmdt.training.discriminative.interface import Criterion, evaluate, horizon
from hmmdt.training.discriminative.optimisers import gpd_step, rprop_step
from hmmdt.training.discriminative.rival_search import RivalSearch
from hmmdt.training.discriminative.rivals import Rivals, measure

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
    transform : (dimensions, dimensions)
        The matrix that multiplies the feature vectors, if they are trained too.
    """

    hmms: AcousticModel
    learning_rates: tuple[float, ...] = ()
    rprop_steps: Gradient | None = None
    transform: Array | None = None

    def transform_data(self, data: Dataset) -> Dataset:
        """Return the data with this model's feature transform applied, if it has one."""
        return data if self.transform is None else data.transformed(self.transform)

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
    return Assessment(losses, measures.d.max(axis=1))


def _update_only(update: str, old: Mixtures, new: Mixtures) -> Mixtures:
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
        The number of utterances, not counting augmented copies.
    function
        A criterion to use in place of the one that the settings name.
    chosen_shifts
        The shifts to use in place of those that the settings give.
    """

    data: Dataset
    graph: DecodingGraph
    settings: Discriminative
    seed: int
    workers: Workers
    utterance_count: int
    function: Criterion | None = None
    chosen_shifts: catalogue.Shifts | None = None

    @property
    def shifts(self) -> catalogue.Shifts:
        """The first and last shift of the criterion."""
        return self.chosen_shifts or catalogue.default_shifts(self.settings)

    @cached_property
    def criterion(self) -> Criterion:
        """The loss function."""
        return catalogue.make_criterion(
            self.settings, self.utterance_count, self.shifts, self.function
        )

    @cached_property
    def search(self) -> RivalSearch:
        """The search for rivals."""
        return RivalSearch(
            self.graph,
            catalogue.rival_count(self.settings, self.graph.other_string_count, self.function),
            divisor=self.settings.scale,
            spares=SPARES,
            horizon=horizon(self.criterion),
            stride=self.settings.search_stride,
        )

    def find_rivals(self, model: Candidate, pool: Array) -> list[Rivals]:
        """Return the rivals of the utterances whose numbers are in `pool`, in chunks."""
        chunks = self.data[pool].split(CHUNKING.frames(self.data))
        transformed = [model.transform_data(chunk) for chunk in chunks]
        find = partial(self.search.find, model.hmms)
        found = self.workers.map(find, transformed, "Finding rivals")
        # The rivals keep the untransformed data, since the transform changes at each step.
        return [replace(rivals, data=chunk) for rivals, chunk in zip(found, chunks, strict=True)]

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

    def train_epoch(
        self, start: Candidate, rivals: list[Rivals], learning_rate: float, number: int
    ) -> EpochResult:
        """Train from `start` for one pass over the rivals, in an order that `number` seeds."""
        model, preconditioner = start, Preconditioner.for_criterion(self.criterion)
        total_loss = wrong_strings = 0.0
        rng = np.random.default_rng([self.seed, number])
        for batch in self._batches(rivals, rng):
            accumulate_chunk = partial(
                accumulate, model.hmms.mixtures, self.criterion,
                preconditioner=preconditioner, with_transform="f" in self.settings.update,
            )  # fmt: skip
            loss = self.workers.sum(accumulate_chunk, self._jittered(model, batch, rng))
            total_loss += loss.total
            wrong_strings += loss.wrong_strings
            model = self._step(model, loss, learning_rate)
        model = replace(model, learning_rates=(*start.learning_rates, learning_rate))
        return EpochResult(model, total_loss / len(self.data), 100 * wrong_strings / len(self.data))

    def _jittered(
        self, model: Candidate, batch: list[Rivals], rng: np.random.Generator
    ) -> list[Rivals]:
        """Return the batch in the model's features, with a random offset added to each utterance.

        The offset imitates a new speaker, so that training does not run out of errors.
        """
        batch = model.transform_rivals(batch)
        if not self.settings.jitter:
            return batch
        spread = self.settings.jitter * np.sqrt(model.hmms.mixtures.variances.mean(axis=0))
        jittered = []
        for chunk in batch:
            offsets = spread * rng.normal(size=(len(chunk.data), len(spread)))
            jittered.append(replace(chunk, data=chunk.data.shifted(offsets)))
        return jittered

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
        if "f" in settings.update:
            activity = float(loss.statistics.activity.sum())
            step = transform_step(old, np.asarray(loss.transform_slope), activity, rate)
            transform = step if transform is None else step @ transform
        hmms = model.hmms.with_mixtures(_update_only(settings.update, old, new))
        return replace(model, hmms=hmms, rprop_steps=rprop_steps, transform=transform)

    def _batches(self, rivals: list[Rivals], rng: np.random.Generator) -> list[list[Rivals]]:
        """Shuffle the chunks, and return a batch for each step. Only GPD takes several steps."""
        shuffled = [rivals[n] for n in rng.permutation(len(rivals))]
        if self.settings.optimiser != "gpd":
            return [shuffled]
        is_large = CHUNKING.frames(self.data) == CHUNKING.most_frames
        size = LARGE_CHUNKS_A_STEP if is_large else CHUNKS_A_STEP
        return [shuffled[first : first + size] for first in range(0, len(shuffled), size)]
