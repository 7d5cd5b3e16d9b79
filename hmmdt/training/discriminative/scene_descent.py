"""Descent on scenes. Each step searches its own scenes, so its rivals are never out of date."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from hmmdt.acoustic.lexicon import SILENCE
from hmmdt.acoustic.phones import Phones
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.support.arrays import Array
from hmmdt.training.discriminative import catalogue
from hmmdt.training.discriminative.descent import Candidate, Descent, EpochResult, Objective
from hmmdt.training.discriminative.gradient import Loss
from hmmdt.training.discriminative.phone_rivals import PhoneSearch, scaled_log_priors
from hmmdt.training.discriminative.rivals import Rivals
from hmmdt.training.discriminative.stretches import StretchSearch
from hmmdt.training.scenes.reels import Reels

# A wide margin joins an error to the right frames beside it, and their mean d is then below zero.
DEV_MARGIN = 2.0
# The share of the learning rate that is used where each frame is an example, since they are many.
FRAME_RATE = 0.2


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

    @property
    def _margin(self) -> float:
        """How far behind a rival may be and still count: a window's width beyond the last shift."""
        return self.shifts[1] + self.h

    @cached_property
    def search(self) -> StretchSearch:
        """The search for disputed stretches."""
        scale, stride = self.settings.scale, self.settings.search_stride
        return StretchSearch(self.graph, divisor=scale, stride=stride, margin=self._margin)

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


@dataclass(frozen=True, eq=False, kw_only=True)
class PhoneDescent(SceneDescent):
    """The descent of an open model, whose examples are frames. See `PhoneSearch`."""

    phones: Phones

    @cached_property
    def search(self) -> PhoneSearch:
        """The search for the states that come near to beating the one that was said."""
        hmms, tying = self.graph.hmms, self.phones.tying
        return PhoneSearch(
            self.graph,
            catalogue.rival_count(self.settings, None, self.function),
            margin=self._margin,
            first_states=np.append(tying.min(axis=(1, 2, 3)), hmms.lexicon.spell([SILENCE])[0]),
            log_priors=scaled_log_priors(hmms, self.reels.of_epoch(0, self.workers)),
        )

    def _step(self, model: Candidate, loss: Loss, rate: float) -> Candidate:
        return super()._step(model, loss, FRAME_RATE * rate)
