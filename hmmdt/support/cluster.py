"""The same map and reduce as threads, on a Dask cluster that shares the output folder."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from distributed import Client

from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import refuse
from hmmdt.support.progress import track
from hmmdt.support.workers import Chunk, Result, Workers, results_in_order

TASKS_PER_THREAD = 4  # in flight: enough to hide the scheduler's delay


class _Sealed:
    """Keeps Dask from looking inside tuples and dataclasses for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _hold(sealed: _Sealed) -> _Sealed:
    return sealed


def _run(function: _Sealed, chunk: _Sealed) -> Any:
    with one_blas_thread():
        return function.value(chunk.value)


def _add(total: Any, part: Any) -> Any:
    total = deepcopy(total)  # a task may run twice, if a worker is lost
    total += part
    return total


class Cluster(Workers):
    """The workers of a Dask cluster."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @property
    def remote_threads(self) -> int:
        """How many the cluster has now."""
        return sum(self._client.nthreads().values())

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, key=f"hmmdt-{uuid.uuid4().hex}")

    def _futures(self, function: Any, chunks: Sequence[Any]) -> Iterator[Any]:
        # As a task rather than scattered data, the model can be made again if its worker dies.
        held = self._submit(_hold, _Sealed(function))
        return (self._submit(_run, held, _Sealed(chunk)) for chunk in chunks)

    def _results(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        room = TASKS_PER_THREAD * max(self.remote_threads, 1)
        return results_in_order(self._futures(function, chunks), room)

    def sum(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk], task: str = ""
    ) -> Result:
        """Add up on the workers, so that only the total travels to the client."""
        futures = self._futures(function, chunks)
        total = next(futures)
        for future in track(futures, task, len(chunks)) if task else futures:
            total = self._submit(_add, total, future)
        return total.result()


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """The cluster whose scheduler is at this address."""
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError):
        raise refuse(address, "is no Dask scheduler that answers", "Check the address") from None
    with client:
        yield Cluster(client)
