"""An experiment's systems, folds and seeds on a cluster: each whole, on a worker of its own.

That sends the settings and the lists once, where spreading each pass over the workers sends a
model and its statistics again and again. The workers leave their stages in the shared folder, and
the experiment then finds them there.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from hmmdt.experiment.systems import Job, ml_key
from hmmdt.support import archive
from hmmdt.support.workers import Workers

SPREADING_PAYS = 3  # workers for each task; with fewer, they spend too long on the network

Task = tuple[Job, Callable[[Job], object]]


def _do(task: Task) -> set[str]:
    job, work = task
    work(job)
    return job.cache.stages_used


def _do_all(tasks: list[Task], workers: Workers, name: str) -> None:
    if len(tasks) == 1 or workers.remote_threads >= SPREADING_PAYS * len(tasks):
        for task in tasks:
            _do(task)
        return
    sent = [(replace(job, data=job.data.without_workers()), work) for job, work in tasks]
    for (job, _), used in zip(sent, workers.map(_do, sent, name), strict=True):
        job.cache.stages_used |= used


def train_side_by_side(jobs: Sequence[Job], workers: Workers) -> None:
    """Train each ML model once, however many systems start from it, and then the systems."""
    starts: dict[object, Task] = {}
    systems: dict[object, Task] = {}
    for job in jobs:
        key = ml_key(job.data)  # this also makes the features, or each task would make its own
        starts[key] = job, Job.train_ml
        if job.data.with_dev() and job.plan.reaches(job.last_stage):
            starts[key, "final"] = job, partial(Job.train_ml, is_final=True)
        systems[key, archive.digest(job.data.settings)] = job, Job.run
    _do_all(list(starts.values()), workers, "ML models")
    _do_all(list(systems.values()), workers, "Systems")
