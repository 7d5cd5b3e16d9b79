"""The map and sum of `Workers`, on a Dask cluster that shares the output folder."""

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

TASKS_PER_THREAD = 4  # tasks submitted ahead, enough to hide the scheduler's delay


class _Sealed:
    """A wrapper that keeps Dask from searching a tuple or dataclass for tasks to run."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _identity(sealed: _Sealed) -> _Sealed:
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
        """The number of worker threads that the cluster has now."""
        return sum(self._client.nthreads().values())

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, key=f"hmmdt-{uuid.uuid4().hex}")

    def _futures(self, function: Any, chunks: Sequence[Any]) -> Iterator[Any]:
        # The function holds the model. Dask can redo a task if its worker dies, but would lose
        # scattered data, so the function is sent as a task.
        function_future = self._submit(_identity, _Sealed(function))
        return (self._submit(_run, function_future, _Sealed(chunk)) for chunk in chunks)

    def _results(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        most_waiting = TASKS_PER_THREAD * max(self.remote_threads, 1)
        return results_in_order(self._futures(function, chunks), most_waiting)

    def sum(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk], task: str = ""
    ) -> Result:
        """Return the sum of the chunks' results, added on the workers so only the total travels."""
        futures = self._futures(function, chunks)
        total = next(futures)
        for future in track(futures, task, len(chunks)) if task else futures:
            total = self._submit(_add, total, future)
        return total.result()


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Connect to the Dask scheduler at `address`, and yield its cluster."""
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError):
        raise refuse(address, "is no Dask scheduler that answers", "Check the address") from None
    with client:
        yield Cluster(client)
