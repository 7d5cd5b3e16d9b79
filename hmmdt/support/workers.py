"""Parallel map and sum, with results in a fixed order.

Work is a pure function of a chunk. The chunks never depend on the number of workers, and their
results are added from left to right. So any number of workers gives the same result.
"""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import iadd
from typing import Any, Self, TypeVar

from hmmdt.support.progress import track

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")


def results_in_order(futures: Iterable[Any], most_waiting: int) -> Iterator[Any]:
    """Yield the futures' results in order.

    At most `most_waiting` futures are taken ahead, because waiting results hold memory.
    """
    waiting: deque[Any] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) > most_waiting:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def in_numerical_order(numbered: Iterable[tuple[int, Result]]) -> Iterator[Result]:
    """Yield the results numbered 0, 1, 2 and so on, each as soon as those before it have come."""
    ready: dict[int, Result] = {}
    next_number = 0
    for number, result in numbered:
        ready[number] = result
        while next_number in ready:
            yield ready.pop(next_number)
            next_number += 1


@dataclasses.dataclass
class Summable:
    """A dataclass that `Workers.sum` can add up, field by field. Lists are joined."""

    def __iadd__(self, other: Self) -> Self:
        for field in dataclasses.fields(self):
            total = iadd(getattr(self, field.name), getattr(other, field.name))
            setattr(self, field.name, total)
        return self


class Workers:
    """The base class of workers, which runs in the calling thread. Subclasses run in parallel."""

    @property
    def remote_threads(self) -> int:
        """The number of threads on a cluster, which is 0 for local workers."""
        return 0

    def for_python(self) -> "Workers":
        """Return the workers for tasks that run mostly in Python and have small results."""
        return self

    def map(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk], task: str = ""
    ) -> Iterator[Result]:
        """Yield `function(chunk)` for each chunk, in order. Show progress if `task` is named."""
        results = self._results(function, chunks)
        return track(results, task, len(chunks)) if task else results

    def sum(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk], task: str = ""
    ) -> Result:
        """Return the results of `map`, added up with +=."""
        return reduce(iadd, self.map(function, chunks, task))

    def _results(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        return map(function, chunks)
