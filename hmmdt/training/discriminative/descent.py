"""One criterion on one training set: its rivals, and an epoch of steps against them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Language
from hmmdt.features.dataset import Chunking, Dataset
from hmmdt.settings import Discriminative
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Workers
from hmmdt.training.discriminative import catalogue
from hmmdt.training.discriminative.criteria import Criterion, horizon, peak_slope
from hmmdt.training.discriminative.gradient import Gradient, accumulate_direction
from hmmdt.training.discriminative.optimisers import gpd_step, rprop_step
from hmmdt.training.discriminative.rival_search import RivalSearch
from hmmdt.training.discriminative.rivals import Rivals, measure

# GPD steps after every two chunks, so sixteen times an epoch; on a large set, after every four.
CHUNKING = Chunking(chunks=32, fewest_frames=500, most_frames=24_000)
CHUNKS_A_STEP, LARGE_CHUNKS_A_STEP = 2, 4
SPARES = 2  # rivals kept in reserve between searches


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model on the way, the learning rate of each epoch that led to it, and Rprop's steps."""

    hmms: AcousticModel
    learning_rates: tuple[float, ...] = ()
    rprop_steps: Gradient | None = None


class Trained(NamedTuple):
    """After an epoch, with the mean loss and the percentage of wrong strings met on the way."""

    candidate: Candidate
    loss: float
    ser: float


@dataclass(frozen=True, eq=False)
class Descent:
    """All that discriminative training needs but the model. Make one with `set_up`."""

    data: Dataset
    search: RivalSearch
    criterion: Criterion
    settings: Discriminative
    seed: int
    workers: Workers

    @staticmethod
    def set_up(
        data: Dataset,
        language: Language,
        settings: Discriminative,
        seed: int,
        workers: Workers,
        *,
        utterances: int,
        beam: float,
        shifts: catalogue.Shifts | None = None,
    ) -> "Descent":
        """From the settings.

        Parameters
        ----------
        data
            Projected and adapted, and all long enough for their transcripts.
        utterances
            How many of them there are apart from altered copies.
        """
        grammar, other_strings = language.grammar, None
        if grammar.allows_one_word_at_most:
            other_strings = len(grammar.words) + int(np.isfinite(grammar.finals[0])) - 1
        counted = catalogue.rival_count(settings, other_strings)
        criterion = catalogue.make_criterion(settings, utterances, shifts)
        search = RivalSearch(language, counted, beam, settings.scale, SPARES, horizon(criterion))
        return Descent(data, search, criterion, settings, seed, workers)

    def find_rivals(self, hmms: AcousticModel, pool: Array) -> list[Rivals]:
        """For the utterances with these numbers, a chunk at a time."""
        chunks = self.data[pool].split(CHUNKING.frames(self.data))
        return list(self.workers.map(partial(self.search.find, hmms), chunks, "Finding rivals"))

    def measure(self, hmms: AcousticModel, rivals: list[Rivals]) -> Array:
        """d on the rivals' fixed paths, of shape (utterances, counted)."""
        return np.concatenate(list(self.workers.map(partial(measure, hmms.mixtures), rivals)))

    def measure_afresh(self, hmms: AcousticModel, data: Dataset, **changes: str) -> Array:
        """d of each utterance's best rival, by a new search with these changes."""
        search = replace(self.search, **changes)  # type: ignore[arg-type]
        chunks = self.workers.map(partial(search.measure_afresh, hmms), data.chunks())
        return np.concatenate(list(chunks))

    def train_epoch(
        self, start: Candidate, rivals: list[Rivals], learning_rate: float, number: int
    ) -> Trained:
        """One pass over the rivals, in an order that the epoch's `number` seeds."""
        mixtures, rprop_steps = start.hmms.mixtures, start.rprop_steps
        peak = peak_slope(self.criterion)
        total_loss = wrong_strings = 0.0
        for batch in self._batches(rivals, number):
            loss = self.workers.sum(
                partial(accumulate_direction, mixtures, self.criterion, peak), batch
            )
            total_loss += loss.total
            wrong_strings += loss.wrong_strings
            if self.settings.optimiser == "gpd":
                mixtures = gpd_step(mixtures, loss.statistics, learning_rate)
            else:
                mixtures, rprop_steps = rprop_step(
                    mixtures, loss.statistics, learning_rate, rprop_steps
                )
        hmms = start.hmms.with_mixtures(mixtures)
        candidate = Candidate(hmms, (*start.learning_rates, learning_rate), rprop_steps)
        return Trained(candidate, total_loss / len(self.data), 100 * wrong_strings / len(self.data))

    def _batches(self, rivals: list[Rivals], number: int) -> list[list[Rivals]]:
        """The chunks that each step sums over."""
        order = np.random.default_rng([self.seed, number]).permutation(len(rivals))
        shuffled = [rivals[n] for n in order]
        if self.settings.optimiser != "gpd":
            return [shuffled]
        is_large = CHUNKING.frames(self.data) == CHUNKING.most_frames
        size = LARGE_CHUNKS_A_STEP if is_large else CHUNKS_A_STEP
        return [shuffled[first : first + size] for first in range(0, len(shuffled), size)]
