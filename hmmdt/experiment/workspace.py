"""Where a command that trains does its work: an output folder, its caches, and the workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hmmdt.experiment import cache
from hmmdt.experiment.cache import Cache
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.outputs import Outputs, locked, refuse_foreign
from hmmdt.support.pools import start_workers
from hmmdt.support.workers import Workers


class Workspace(NamedTuple):
    """All that a command needs besides its config."""

    outputs: Outputs
    cache: Cache
    workers: Workers
    allow_pipes: bool


@contextmanager
def open_workspace(
    out: Path,
    command: str,
    overwrite: bool,
    jobs: int | None,
    scheduler: str | None,
    allow_pipes: bool,
) -> Iterator[Workspace]:
    """Lock the output folder, start the workers, and yield them as a Workspace."""
    if not overwrite:
        refuse_foreign(out, cache.FOLDERS)
    with (
        locked(out, command, overwrite) as outputs,
        start_workers(jobs, scheduler) as workers,
        one_blas_thread(),
    ):
        yield Workspace(outputs, Cache(out, command), workers, allow_pipes)
