"""The stages of an experiment, and which of them a run is to do."""

from dataclasses import dataclass
from enum import IntEnum

from hmmdt.support.errors import refuse, suggest
from hmmdt.support.source import source_digest


class Stage(IntEnum):
    """A stage of an experiment. Stages count from 1, as recipes use 0 for preparing the data."""

    FEATURES = 1
    TRAIN_ML = 2
    TRAIN_MCE = 3
    DECODE = 4
    REPORT = 5

    @property
    def label(self) -> str:
        """The stage's name on the command line, such as "train-ml"."""
        return self.name.lower().replace("_", "-")

    @property
    def code(self) -> str:
        """A hash of the source code that this stage's results may depend on."""
        later = ("cli.py", "experiment/report/")
        if self <= Stage.TRAIN_ML:
            return source_digest(without=(*later, "training/discriminative"))
        return source_digest(without=later)


def stage_number(stage: int | str) -> int:
    """Return the number of a stage given by number or label. Raise InputError if it is unknown."""
    numbers = {each.label: each.value for each in Stage}
    if str(stage).isdecimal() and int(stage) <= len(numbers):
        return int(stage)
    if stage not in numbers:
        raise refuse(f"stage {stage}", "does not exist", suggest(str(stage), numbers))
    return numbers[str(stage)]


@dataclass(frozen=True)
class Plan:
    """The stages that a run is to do, up to and including `last`.

    As in Kaldi, stages from `first` are done again, and earlier ones must be on disk. With no
    `first`, each stage is done only if it is not on disk.
    """

    first: int | None = None
    last: int = Stage.REPORT

    def redoes(self, stage: Stage) -> bool:
        """Return whether the stage is to be done even if its result is on disk."""
        return self.first is not None and stage >= self.first

    def skips(self, stage: Stage) -> bool:
        """Return whether the stage comes before `first`, so that its result must be on disk."""
        return self.first is not None and stage < self.first

    def reaches(self, stage: Stage) -> bool:
        """Return whether the run goes as far as this stage."""
        return stage <= self.last
