"""Descent on scenes. Each step searches its own scenes, so its rivals are never out of date."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.support.arrays import Array
from hmmdt.training.discriminative import catalogue
from hmmdt.training.discriminative.descent import Candidate, Descent, EpochResult, Objective
from hmmdt.training.discriminative.gradient import Loss
from hmmdt.training.discriminative.rivals import Rivals
from hmmdt.training.discriminative.stretches import StretchSearch
from hmmdt.training.scenes.reels import Reels

# A wide margin joins an error to the right frames beside it, and their mean d is then below zero.
DEV_MARGIN = 2.0


def _loss_of_reel(
    objective: Objective, search: StretchSearch, model: Candidate, seeded: tuple[Dataset, int]
) -> Loss:
    return objective.loss(model, search.find(model.hmms, objective.features(model, *seeded)))


@dataclass(frozen=True, eq=False, kw_only=True)
class SceneDescent(Descent):
    """A descent whose epochs are reels of scenes. Its `data` is only a sample, to measure on.

    Attributes
    ----------
    projection
        The starting model's projection.
    """

    reels: Reels
    projection: Projection

    USUAL_UPDATE: ClassVar[str] = "mvwf"

    @cached_property
    def search(self) -> StretchSearch:
        """The search for disputed stretches, out to a window's width beyond the last shift."""
        settings = self.settings
        margin = self.shifts[1] + catalogue.window_width(settings, self.utterance_count)
        return StretchSearch(
            self.graph, divisor=settings.scale, stride=settings.search_stride, margin=margin
        )

    def measure_dev(self, model: Candidate, dev: Dataset) -> Array:
        """Return each dev scene's highest d, or -DEV_MARGIN if it is lower than that."""
        d = self.search_and_measure(model, dev, divisor="differing", margin=DEV_MARGIN)
        return np.maximum(d, -DEV_MARGIN)

    def train_epoch(
        self, start: Candidate, rivals: list[Rivals], learning_rate: float, number: int
    ) -> EpochResult:
        """Train from `start` on epoch `number`'s scenes. The sample's `rivals` are not used."""
        reels = [
            reel.projected(self.projection) for reel in self.reels.of_epoch(number, self.workers)
        ]
        loss_of = partial(_loss_of_reel, self.objective, self.search)
        return self._descend(start, reels, loss_of, sum(map(len, reels)), learning_rate, number)
