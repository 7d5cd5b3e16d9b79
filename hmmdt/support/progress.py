"""Showing progress: a bar on a terminal, or else an occasional line in the log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

log = logging.getLogger("hmmdt")

SECONDS_BETWEEN_LINES = 10


def track(items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    """Yield the items, and show how many of `total` are done under the name `task`."""
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        from tqdm import tqdm

        class Bar(tqdm):
            monitor_interval = 0  # no monitor thread, since it would keep workers from forking

        yield from Bar(items, task, total, leave=False, delay=0.3, unit="")
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            log.info("%s: %d%%", task, 100 * done // total)
            last_line = time.monotonic()
