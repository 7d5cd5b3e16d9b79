"""Training of an experiment's systems, folds and seeds on a cluster, each on a single worker.

This sends the settings and the lists only once, whereas spreading each pass over the workers sends
a model and its statistics again and again. The workers leave their results in the shared cache,
and the experiment then finds them there.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from hmmdt.experiment.systems import Job, ml_key
from hmmdt.support import archive
from hmmdt.support.workers import Workers

# With this many remote threads for each task, spreading every pass is worth its network traffic.
SPREADING_PAYS = 3

Task = tuple[Job, Callable[[Job], object]]


def _run_task(task: Task) -> set[str]:
    """Run a task, and return the keys of the cached stages that it used."""
    job, work = task
    work(job)
    return job.cache.stages_used


def _run_tasks(tasks: list[Task], workers: Workers, name: str) -> None:
    """Run each task on one worker or, if workers are plentiful, each in turn on all of them."""
    if len(tasks) == 1 or workers.remote_threads >= SPREADING_PAYS * len(tasks):
        for task in tasks:
            _run_task(task)
        return
    sent = [(replace(job, data=job.data.without_workers()), work) for job, work in tasks]
    for (job, _), used in zip(sent, workers.map(_run_task, sent, name), strict=True):
        job.cache.stages_used |= used


def train_side_by_side(jobs: Sequence[Job], workers: Workers) -> None:
    """Train each ML model once, however many systems start from it, and then the systems."""
    starts: dict[object, Task] = {}
    systems: dict[object, Task] = {}
    for job in jobs:
        key = ml_key(job.data)  # this also caches the features, so that no task repeats that
        starts[key] = job, Job.train_ml
        if job.data.with_dev() and job.plan.reaches(job.last_stage):
            starts[key, "final"] = job, partial(Job.train_ml, is_final=True)
        systems[key, archive.digest(job.data.settings)] = job, Job.run
    _run_tasks(list(starts.values()), workers, "ML models")
    _run_tasks(list(systems.values()), workers, "Systems")
