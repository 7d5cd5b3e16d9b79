"""Map, then reduce in a fixed order.

Work is a pure function of a chunk. Chunks never depend on the number of workers, and results are
added from left to right, so neither does any result.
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
    """Their results, with only so many futures taken ahead, as those that wait hold memory."""
    waiting: deque[Any] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) > most_waiting:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


@dataclasses.dataclass
class Summable:
    """A dataclass that `Workers.sum` can add up, field by field. Lists are joined."""

    def __iadd__(self, other: Self) -> Self:
        for field in dataclasses.fields(self):
            total = iadd(getattr(self, field.name), getattr(other, field.name))
            setattr(self, field.name, total)
        return self


class Workers:
    """Does the work in the calling thread. Subclasses spread it out."""

    @property
    def remote_threads(self) -> int:
        """How many a cluster has."""
        return 0

    def for_python(self) -> "Workers":
        """Those for work that spends much of its time in Python, and returns little."""
        return self

    def map(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk], task: str = ""
    ) -> Iterator[Result]:
        """The function of each chunk, in order. With the name of a `task`, progress is shown."""
        results = self._results(function, chunks)
        return track(results, task, len(chunks)) if task else results

    def sum(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk], task: str = ""
    ) -> Result:
        """The results of `map`, added up with +=."""
        return reduce(iadd, self.map(function, chunks, task))

    def _results(
        self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        return map(function, chunks)
