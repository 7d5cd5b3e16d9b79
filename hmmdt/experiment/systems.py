"""Running the recipe for one system, with the result of each step kept in the cache."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from hmmdt.experiment.cache import Cache
from hmmdt.experiment.stages import Plan, Stage
from hmmdt.support import archive
from hmmdt.support.errors import refuse
from hmmdt.training import held_out, recipe
from hmmdt.training.checkpoint import Checkpoint
from hmmdt.training.data import TrainingData
from hmmdt.training.discriminative.catalogue import code_digest
from hmmdt.training.records import Hypotheses, System


def ml_key(data: TrainingData) -> str:
    """Return a hash of all that the data's maximum-likelihood model depends on."""
    settings = data.settings
    relevant = settings.seed, settings.examples, settings.scenes, settings.ml, settings.decoding
    return archive.digest(Stage.TRAIN_ML.code, relevant, data.digest)


@dataclass
class Job:
    """The training and testing of one system on one split. `seconds` records how long each took."""

    data: TrainingData
    cache: Cache
    plan: Plan = field(default_factory=Plan)
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def last_stage(self) -> Stage:
        """The stage in which this system's training ends."""
        return Stage.TRAIN_MCE if self.data.settings.discriminative.is_on else Stage.TRAIN_ML

    def train_ml(self, is_final: bool = False) -> System:
        """Return the maximum-likelihood system or, with `is_final`, that of the final pass."""
        if is_final and (data := self.data.with_dev()):
            return self._step("final ml", data, partial(recipe.untuned, data))
        return self._step("ml", self.data, partial(recipe.maximum_likelihood, self.data))

    def run(self) -> tuple[recipe.Trained, Hypotheses] | None:
        """Return the trained systems and the test hypotheses, or None if training stops short.

        The hypotheses are empty if there is no test set, or if the plan stops before decoding.
        """
        self.seconds = {"train": 0.0}
        if not self.plan.reaches(self.last_stage):
            self.train_ml()
            return None
        trained, test = recipe.train(self.data, self._step), self.data.split.test
        if not (test and self.plan.reaches(Stage.DECODE)):
            return trained, {}
        key = archive.digest(self._key(), self.data.dataset(test).identity())

        def decode(_: Checkpoint) -> Hypotheses:
            return held_out.hypotheses(self.data, trained.final.model, test)

        hypotheses, self.seconds["decode_test"] = self.cache.stage(
            key, Hypotheses, decode, self.plan.redoes(Stage.DECODE)
        )
        return trained, hypotheses

    def _key(self) -> str:
        """Return a hash of all that the finished system depends on."""
        settings = self.data.settings.discriminative
        code = Stage.TRAIN_MCE.code, code_digest(settings, self.data.criterion_function)
        return archive.digest(code, ml_key(self.data), settings)

    def _step(
        self, step: recipe.Step, data: TrainingData, make: Callable[[Checkpoint], System]
    ) -> System:
        """Return the result of one step of the recipe, from the cache or else from `make`."""
        stage = Stage.TRAIN_ML if step == "ml" else self.last_stage

        def unless_skipped(checkpoint: Checkpoint) -> System:
            if self.plan.skips(stage):
                cause = (
                    f"skips '{step}', which has not been trained with these settings, data and code"
                )
                raise refuse("--stage", cause, f"Start at {stage.value}, or leave --stage out")
            return make(checkpoint)

        key = archive.digest(ml_key(data) if step.endswith("ml") else self._key(), step)
        system, seconds = self.cache.stage(key, System, unless_skipped, self.plan.redoes(stage))
        self.seconds["train"] = self.seconds.get("train", 0.0) + seconds
        return system
