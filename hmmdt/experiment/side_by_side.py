"""An experiment's systems, folds and seeds on a cluster: each whole, on a worker of its own.

That sends the settings and the lists once, where spreading each pass over the workers sends a
model and its statistics again and again. The workers leave their stages in the shared folder, and
the experiment then finds them there.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

import msgspec

from hmmdt.experiment.systems import Trainer
from hmmdt.settings import Discriminative
from hmmdt.support import archive
from hmmdt.support.workers import Workers

SPREADING_PAYS = 3  # workers for each job; with fewer, they spend too long on the network

Job = tuple[Trainer, Callable[[Trainer], object]]


def _do(job: Job) -> set[str]:
    trainer, work = job
    work(trainer)
    return trainer.cache.stages_used


def _do_all(jobs: Mapping[Hashable, Job], workers: Workers, task: str) -> None:
    if len(jobs) == 1 or workers.remote_threads >= SPREADING_PAYS * len(jobs):
        for job in jobs.values():
            _do(job)
        return
    for trainer, _ in jobs.values():
        _ = trainer.data.digest  # makes the features here, or each job would make its own
    sent = [(trainer.alone(), work) for trainer, work in jobs.values()]
    for (trainer, _), used in zip(sent, workers.map(_do, sent, task), strict=True):
        trainer.cache.stages_used |= used


def train_side_by_side(trainers: Sequence[Trainer], workers: Workers) -> None:
    """First each ML model, once however many systems start from it; and then the systems."""
    starts: dict[Hashable, Job] = {}
    systems: dict[Hashable, Job] = {}
    for trainer in trainers:
        split, own = id(trainer.data.split), trainer.settings
        ml = archive.digest(msgspec.structs.replace(own, discriminative=Discriminative()))
        starts[split, ml] = trainer, Trainer.ml
        if (both := trainer.with_dev()) and trainer.plan.reaches(stage := trainer.last_stage):
            starts[split, ml, "with dev"] = both, partial(Trainer.ml, stage=stage)
        systems[split, archive.digest(own)] = trainer, Trainer.run
    _do_all(starts, workers, "ML models")
    _do_all(systems, workers, "Systems")
