"""Training one system on one split of the data. Each stage is named by all that it depends on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from hmmdt.corpus.words import Units
from hmmdt.experiment.cache import Cache
from hmmdt.experiment.discriminative_stage import DiscriminativeStage
from hmmdt.experiment.evaluator import Evaluator
from hmmdt.experiment.ml_stage import train_ml
from hmmdt.experiment.records import Hypotheses, System
from hmmdt.experiment.split_data import SplitData
from hmmdt.experiment.splits import Split
from hmmdt.experiment.stages import Plan, Stage
from hmmdt.settings import Settings
from hmmdt.support import archive
from hmmdt.support.errors import refuse
from hmmdt.training.checkpoint import Checkpoint
from hmmdt.training.discriminative.catalogue import code_digest
from hmmdt.training.discriminative.interface import Criterion


@dataclass(frozen=True)
class Decoded:
    """A test set's words, and the seconds that finding them took."""

    hypotheses: Hypotheses
    seconds: float


@dataclass(frozen=True)
class Trainer:
    """Each method returns its stage's result from the folder, or makes it and keeps it there."""

    data: SplitData
    settings: Settings
    units: Units
    cache: Cache
    plan: Plan
    function: Criterion | None = None  # in place of the one that the settings name

    @property
    def evaluator(self) -> Evaluator:
        """For this system's held-out utterances."""
        own = self.settings.decoding
        return Evaluator(self.data, own.exact, None if own.penalty == "auto" else own.penalty)

    def alone(self) -> "Trainer":
        """One that does all its work in one thread, and can be sent to another machine."""
        return replace(self, data=replace(self.data, corpora=self.data.corpora.alone()))

    def run(self) -> tuple[System, Decoded | None] | None:
        """Every stage of the plan. None if that stops short of the finished system."""
        start = self.ml()
        if self.settings.discriminative.is_on and not self.plan.reaches(Stage.TRAIN_MCE):
            return None
        system = self.final(self.discriminative(start))
        is_tested = self.data.split.test and self.plan.reaches(Stage.DECODE)
        return system, self.test(system) if is_tested else None

    def with_dev(self) -> "Trainer | None":
        """The trainer of the final pass, if there is to be one."""
        split = self.data.split
        if not (self.settings.examples.final_pass and split.dev):
            return None
        return replace(self, data=replace(self.data, split=Split([*split.train, *split.dev])))

    @property
    def last_stage(self) -> Stage:
        """Of its training."""
        return Stage.TRAIN_MCE if self.settings.discriminative.is_on else Stage.TRAIN_ML

    def ml(self, stage: Stage = Stage.TRAIN_ML) -> System:
        """The maximum-likelihood model, tuned on dev."""

        def make(checkpoint: Checkpoint) -> System:
            system = train_ml(self.data, self.settings, self.units, checkpoint)
            model = self.evaluator.tuned(system.model)
            hypotheses = self.evaluator.hypotheses(model, self.data.split.dev)
            return replace(system, model=model, dev_hypotheses=hypotheses)

        own = self.settings
        inputs = own.seed, own.examples, own.ml, own.decoding, self.units, self.data.digest
        code = Stage.TRAIN_ML.code  # the model is the same whichever stage needs it
        return self._stage(stage, "ml", inputs, make, code)

    def discriminative(self, start: System) -> System:
        """The model that the criterion leads to from `start`; with none, `start` itself."""
        own = self.settings
        if not own.discriminative.is_on:
            return start
        criterion = own.discriminative, code_digest(own.discriminative, self.function)
        inputs = start.key, criterion, own.seed, own.decoding, self.data.digest
        train = partial(
            DiscriminativeStage(self.data, own, start, self.function).train, self.evaluator
        )
        return self._stage(Stage.TRAIN_MCE, own.discriminative.criterion, inputs, train)

    def final(self, chosen: System, start: System | None = None) -> System:
        """If the settings ask for it, the same training on train and dev together.

        Every choice stays as it was made for `chosen`. It goes on from `start` if one is given,
        and otherwise trains a new ML model first.
        """
        if (both := self.with_dev()) is None:
            return chosen
        result = start or both.ml(self.last_stage)
        seconds = chosen.seconds + result.seconds
        if chosen.discriminative and chosen.discriminative.rates:
            again = DiscriminativeStage(both.data, self.settings, result, self.function)
            repeat = partial(again.repeat, chosen)
            result = both._stage(self.last_stage, "final", (result.key, chosen.key), repeat)
            seconds += result.seconds
        model = replace(
            result.model,
            tuning=chosen.model.tuning,
            calibration=chosen.model.calibration,
            training=chosen.model.training | {"final_pass_utterances": len(both.data.utterances)},
        )
        return replace(
            chosen, model=model, key=archive.digest(result.key, chosen.key), seconds=seconds
        )

    def test(self, system: System) -> Decoded:
        """The test set's words."""
        test = self.data.split.test

        def make(_: Checkpoint) -> Decoded:
            began = time.perf_counter()
            return Decoded(
                self.evaluator.hypotheses(system.model, test), time.perf_counter() - began
            )

        key = archive.digest(Stage.DECODE.code, system.key, self.data.dataset(test).identity())
        return self.cache.stage(key, Decoded, make, self.plan.redoes(Stage.DECODE))

    def _stage(
        self,
        stage: Stage,
        name: str,
        inputs: object,
        make: Callable[[Checkpoint], System],
        code: str = "",
    ) -> System:
        key = archive.digest(code or stage.code, name, inputs)

        def timed(checkpoint: Checkpoint) -> System:
            if self.plan.skips(stage):
                cause = (
                    f"skips '{name}', which has not been trained with these settings, data and code"
                )
                raise refuse("--stage", cause, f"Start at {stage.value}, or leave --stage out")
            began = time.perf_counter()
            return replace(make(checkpoint), key=key, seconds=time.perf_counter() - began)

        return self.cache.stage(key, System, timed, self.plan.redoes(stage))
